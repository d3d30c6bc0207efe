"""GloVe's text files: on each line a word, and then its numbers."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading

MAX_WIDTH = 4096
_MAX_LINE = 32 * MAX_WIDTH


def read_glove(path: Path, wanted: Container[str], commonest: int) -> dict[str, np.ndarray]:
    """The vectors of the `wanted` words, and of the file's first `commonest` plain ones.

    A first line with two counts, as word2vec and fastText write, is passed over.
    """
    if path.suffix.lower() in (".zip", ".gz", ".bin", ".p", ".pkl"):
        raise PvcapError(f"{path}: name a text file of vectors, such as glove.6B.300d.txt")
    vectors, width = dict[str, np.ndarray](), 0
    with reading(path, "a text file of word vectors"), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            word, *rest = line.split(None, 1) or [""]
            if not rest or (not width and word.isdigit() and rest[0].strip().isdigit()):
                continue
            if not 0 < (width := width or len(rest[0].split())) <= MAX_WIDTH:
                raise ValueError(f"line {number} has more than {MAX_WIDTH:,} numbers")
            plain = commonest > 0 and word.isalpha() and word.islower()
            if word in vectors or not (plain or word in wanted):
                continue
            if len(numbers := rest[0].split()) > width:
                continue  # a few of the Common Crawl file's words have spaces in them
            with reading(f"{path}: line {number}", f"a word and {width} numbers"):
                vectors[word] = np.array(numbers, np.float32).reshape(width)
                if not np.isfinite(vectors[word]).all():
                    raise ValueError("one is not finite")
            commonest -= plain
    if not any(word in wanted for word in vectors):
        raise PvcapError(f"{path}: has a vector for none of the training sentences' words")
    return vectors
