"""Read word vectors from GloVe's text format: on each line a word, and then its numbers."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading

_MAX_DIMENSION = 4096  # numbers in a vector
_MAX_LINE_CHARACTERS = 32 * _MAX_DIMENSION  # 32 for each number
_BINARY_SUFFIXES = (".zip", ".gz", ".bin", ".p", ".pkl")


def read_glove(
    path: Path, vocabulary: Container[str], num_common_words: int
) -> dict[str, np.ndarray]:
    """Read the vectors of a vocabulary's words, and of the commonest words.

    A first line with two counts, as word2vec and fastText write, is skipped.

    Args:
        path: A text file such as glove.6B.300d.txt, which lists common words first.
        vocabulary: The words whose vectors are wanted.
        num_common_words: How many of the file's first words of lower-case letters to read, whether
            or not they are in the vocabulary.

    Returns:
        A (D,) float32 vector for each of those words that the file has, in the file's order.

    Raises:
        PvcapError: If the file is malformed, or has none of the vocabulary's words.
    """
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise PvcapError(f"{path}: name a text file of vectors, such as glove.6B.300d.txt")
    vectors: dict[str, np.ndarray] = {}
    dimension = 0  # until the first vector shows it
    common_words_left = num_common_words
    with reading(path, "a text file of word vectors"), path.open(encoding="utf-8-sig") as file:
        lines = iter(lambda: file.readline(_MAX_LINE_CHARACTERS), "")
        for line_number, line in enumerate(lines, 1):
            fields = line.split(maxsplit=1)
            if len(fields) < 2:
                continue
            word, vector_text = fields
            if not dimension:
                if word.isdigit() and vector_text.strip().isdigit():
                    continue
                dimension = len(vector_text.split())
                if dimension > _MAX_DIMENSION:
                    raise ValueError(f"line {line_number} has more than {_MAX_DIMENSION:,} numbers")

            is_common = common_words_left > 0 and word.isalpha() and word.islower()
            if word in vectors or not (is_common or word in vocabulary):
                continue
            components = vector_text.split()
            if len(components) > dimension:
                continue  # a few of the Common Crawl file's words have spaces in them
            with reading(f"{path}: line {line_number}", f"a word and {dimension} numbers"):
                vectors[word] = np.array(components, np.float32).reshape(dimension)
                if not np.isfinite(vectors[word]).all():
                    raise ValueError("one is not finite")
            if is_common:
                common_words_left -= 1
    if not any(word in vocabulary for word in vectors):
        raise PvcapError(f"{path}: has a vector for none of the training sentences' words")
    return vectors
