"""Caption scores from strings, with the values and scale of pycocoevalcap 1.2."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.metrics import meteor
from pvcap.metrics.ngrams import References, Sentences, bleu
from pvcap.runtime.progress import log

METRICS = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l")

ONE_OBJECT = (
    "CIDEr needs a corpus. It weighs each phrase by how few objects' references use it, "
    "so with one object every weight is 0, and so is the score."
)


class Counts(NamedTuple):
    """A row for each caption. A corpus's scores follow from the sums of its rows."""

    captions: np.ndarray
    """1 for each."""
    cider: np.ndarray
    rouge_l: np.ndarray
    bleu: np.ndarray
    meteor: np.ndarray
    """It has no columns if METEOR was not computed."""

    def scores(self) -> dict[str, np.ndarray]:
        """For each row."""
        found = {f"bleu{n + 1}": column for n, column in enumerate(bleu(self.bleu).T)}
        with np.errstate(invalid="ignore"):
            found |= {"cider": self.cider / self.captions, "rouge_l": self.rouge_l / self.captions}
        return found | ({"meteor": meteor.meteor(self.meteor)} if self.meteor.shape[1] else {})


def score_captions(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = ("cider", "bleu4", "rouge_l"),
) -> dict[str, float]:
    """Score one candidate per object against that object's references, as a corpus.

    Strings are scored as given, split on spaces. CIDEr's weights come from `references`.
    """
    metrics, counts = _counted(candidates, references, metrics)
    scores = Counts(*(column.sum(axis=0, keepdims=True) for column in counts)).scores()
    return {name: float(scores[name][0]) for name in metrics}


def score_sentences(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = ("cider", "bleu4", "rouge_l"),
) -> dict[str, np.ndarray]:
    """As `score_captions`, for each candidate. A corpus's BLEU and METEOR are not their means."""
    metrics, counts = _counted(candidates, references, metrics)
    scores = counts.scores()
    return {name: scores[name] for name in metrics}


def count_captions(
    candidates: Sequence[str], references: Sequence[Sequence[str]], objects: np.ndarray
) -> Counts:
    """Without METEOR. `candidates[k]` is about `references[objects[k]]`."""
    sentences = [*chain(*references), *candidates]
    prepared, said = _prepared([sentence.split() for sentence in sentences], references)
    cider, bleu_counts = prepared.compare(said, objects)
    # ROUGE-L's reference splits on single spaces, so to it an empty string is one empty word.
    joined = " ".join(sentences)
    if not joined.isprintable() or "  " in f" {joined} ":
        prepared, said = _prepared([sentence.split(" ") for sentence in sentences], references)
    rouge_l, size = prepared.rouge_l(said, objects), len(candidates)
    return Counts(np.ones(size), cider, rouge_l, bleu_counts, np.empty((size, 0)))


def _prepared(
    sentences: list[list[str]], references: Sequence[Sequence[str]]
) -> tuple[References, Sentences]:
    """`sentences` are the references' words, and then the candidates'."""
    starts, counts = np.cumsum([0, *map(len, sentences)]), list(map(len, references))
    numbers = map(
        defaultdict[str, int](count().__next__).__getitem__, chain.from_iterable(sentences)
    )
    words, last = np.fromiter(numbers, np.int64, starts[-1]), sum(counts)
    theirs = Sentences(words[: starts[last]], starts[: last + 1])
    said = Sentences(words[starts[last] :], starts[last:] - starts[last])
    return References.packed(theirs, counts), said


def _counted(
    candidates: Sequence[str], references: Sequence[Sequence[str]], metrics: Sequence[str]
) -> tuple[Sequence[str], Counts]:
    metrics = [metrics] if isinstance(metrics, str) else metrics
    if unknown := [name for name in metrics if name not in METRICS]:
        raise PvcapError(f"There is no metric '{unknown[0]}'. Choose from {', '.join(METRICS)}.")
    if isinstance(candidates, Mapping) or isinstance(references, Mapping):
        raise PvcapError("Pass the candidates and references as two lists in one order, not dicts.")
    if len(candidates) != len(references) or len(candidates) == 0:
        raise PvcapError(
            "Scoring needs one list of references for each candidate, and at least one. "
            f"There are {len(candidates)} candidates and {len(references)} lists."
        )
    for index, (said, own) in enumerate(zip(candidates, references, strict=True)):
        if isinstance(own, str) or len(own) == 0 or not all(isinstance(s, str) for s in own):
            raise PvcapError(f"references[{index}] should be a list of one or more strings.")
        if not isinstance(said, str):
            raise PvcapError(f"candidates[{index}] should be one string.")
    if len(candidates) == 1 and "cider" in metrics:
        log.warning(ONE_OBJECT)
    counts = count_captions(candidates, references, np.arange(len(candidates)))
    if "meteor" in metrics:
        counts = counts._replace(meteor=meteor.align(candidates, references))
    return metrics, counts
