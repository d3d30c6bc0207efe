"""CIDEr-D, BLEU and ROUGE-L, with the values and scale of pycocoevalcap 1.2."""

import logging
from collections.abc import Sequence
from itertools import chain

import numba
import numpy as np

from pvcap.errors import PvcapError

log = logging.getLogger("pvcap")

METRICS = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")

_ORDERS = 4
_SIGMA = 6.0  # of CIDEr-D's length penalty
_BETA = 1.2  # ROUGE-L's weight on recall


def score_captions(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = ("cider", "bleu4", "rouge_l"),
) -> dict[str, float]:
    """Score one candidate per object against that object's references.

    Strings are scored as given, split on spaces. CIDEr's weights come from `references`.
    """
    metrics = [metrics] if isinstance(metrics, str) else metrics
    _check(candidates, references, metrics)
    # Object i owns sentences first[i] to first[i + 1]: its candidate, then its references.
    groups = [(candidate, *refs) for candidate, refs in zip(candidates, references, strict=True)]
    first = np.cumsum([0, *map(len, groups)])
    sentences = list(chain.from_iterable(groups))
    words, starts = _encode([sentence.split() for sentence in sentences])

    scores = {}
    if set(metrics) - {"rouge_l"}:
        cider, matched = np.zeros(len(groups)), np.zeros(_ORDERS)
        for order, grams in enumerate(_grams(words, starts)):
            matched[order] = _compare(grams, starts, first, cider)
        scores["cider"] = 10 * cider.mean() / _ORDERS
        scores |= _bleu(matched, np.diff(starts), first)
    if "rouge_l" in metrics:
        # Its reference splits on single spaces, so an empty string is one empty word.
        if any(not s or " ".join(s.split()) != s for s in sentences):
            words, starts = _encode([sentence.split(" ") for sentence in sentences])
        scores["rouge_l"] = _rouge_l(words, starts, first).mean()
    return {name: float(scores[name]) for name in metrics}


def _check(
    candidates: Sequence[str], references: Sequence[Sequence[str]], metrics: Sequence[str]
) -> None:
    if unknown := [name for name in metrics if name not in METRICS]:
        raise PvcapError(f"There is no metric '{unknown[0]}'. Choose from {', '.join(METRICS)}.")
    if len(candidates) != len(references) or len(candidates) == 0:
        raise PvcapError(
            "Scoring needs one list of references for each candidate, and at least one. "
            f"There are {len(candidates)} candidates and {len(references)} lists."
        )
    for index, refs in enumerate(references):
        if isinstance(refs, str) or len(refs) == 0:
            raise PvcapError(f"references[{index}] should be a list of one or more strings.")
    if len(candidates) == 1 and "cider" in metrics:
        log.warning(
            "CIDEr needs a corpus. It weighs each phrase by how few objects' references use it, "
            "so with one object every weight is 0, and so is the score."
        )


def _encode(sentences: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """All the words as integers, and where each sentence starts among them."""
    words = list(chain.from_iterable(sentences))
    ids = {word: id_ for id_, word in enumerate(dict.fromkeys(words))}
    encoded = np.fromiter(map(ids.__getitem__, words), np.int64, len(words))
    return encoded, np.cumsum([0, *map(len, sentences)])


def _grams(words: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """For n = 1 to 4: the id of the n-gram at each word, or -1 where its sentence ends first."""
    remaining = starts[1:].repeat(np.diff(starts)) - np.arange(len(words))
    grams = [words]
    for n in range(1, _ORDERS):
        at = np.flatnonzero(remaining > n)
        longer = np.full(len(words), -1)
        longer[at] = np.unique(grams[-1][at] * len(words) + words[at + n], return_inverse=True)[1]
        grams.append(longer)
    return grams


@numba.njit(cache=True)
def _compare(grams: np.ndarray, starts: np.ndarray, first: np.ndarray, cider: np.ndarray) -> int:
    """For one n: add each object's CIDEr-D term to `cider`, and return BLEU's clipped matches."""
    size, objects = len(grams) + 1, len(first) - 1  # id -1 lands in the spare last slot
    frequency, last_seen = np.zeros(size), np.full(size, -1)
    for i in range(objects):
        for gram in grams[starts[first[i] + 1] : starts[first[i + 1]]]:
            frequency[gram] += last_seen[gram] != i
            last_seen[gram] = i
    weight = np.zeros(size)
    for gram in range(size - 1):
        weight[gram] = (np.log(objects) - np.log(max(frequency[gram], 1.0))) ** 2

    # Counts by gram. Each is zeroed as it is summed, so that a repeat is not summed again.
    said, wanted, most = np.zeros(size), np.zeros(size), np.zeros(size)
    matched = 0
    for i in range(objects):
        candidate = grams[starts[first[i]] : starts[first[i] + 1]]
        for gram in candidate:
            said[gram] += 1
        norm = 0.0
        for gram in candidate:
            norm += float(said[gram] * weight[gram])
        for s in range(first[i] + 1, first[i + 1]):
            reference = grams[starts[s] : starts[s + 1]]
            for gram in reference:
                wanted[gram] += 1
            product = other_norm = 0.0
            for gram in reference:
                product += float(min(said[gram], wanted[gram]) * wanted[gram] * weight[gram])
                other_norm += float(wanted[gram] ** 2 * weight[gram])
                most[gram] = max(most[gram], min(said[gram], wanted[gram]))
                wanted[gram] = 0
            if product > 0:
                gap = max(len(candidate) - 1, 0) - max(len(reference) - 1, 0)
                penalty = np.exp(-(gap**2) / (2 * _SIGMA**2))
                references = first[i + 1] - first[i] - 1
                cider[i] += product / np.sqrt(norm * other_norm) * penalty / references
        for gram in candidate:
            matched += int(most[gram]) if gram >= 0 else 0
            said[gram] = most[gram] = 0
    return matched


def _bleu(matched: np.ndarray, lengths: np.ndarray, first: np.ndarray) -> dict[str, float]:
    """Corpus BLEU, against each object's closest reference length; the shorter breaks a tie."""
    said, span = lengths[first[:-1]], lengths.max() + 1
    rank = np.abs(lengths - said.repeat(np.diff(first))) * span + lengths
    rank[first[:-1]] = span**2
    wanted = np.minimum.reduceat(rank, first[:-1]) % span
    guessed = (said[:, None] - np.arange(_ORDERS)).clip(0).sum(axis=0)
    ratio = (said.sum() + 1e-15) / (wanted.sum() + 1e-9)
    brevity = np.exp(1 - 1 / ratio) if ratio < 1 else 1.0
    products = np.cumprod((matched + 1e-15) / (guessed + 1e-9))
    return {f"bleu{n}": brevity * products[n - 1] ** (1 / n) for n in range(1, _ORDERS + 1)}


@numba.njit(cache=True)
def _rouge_l(words: np.ndarray, starts: np.ndarray, first: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(first) - 1)
    for i in range(len(scores)):
        candidate = words[starts[first[i]] : starts[first[i] + 1]]
        precision = recall = 0.0
        for s in range(first[i] + 1, first[i + 1]):
            common = np.zeros(len(candidate) + 1, np.int64)
            for word in words[starts[s] : starts[s + 1]]:
                diagonal = 0
                for j in range(len(candidate)):
                    longest = max(common[j], common[j + 1], diagonal + (candidate[j] == word))
                    diagonal, common[j + 1] = common[j + 1], longest
            precision = max(precision, common[-1] / len(candidate))
            recall = max(recall, common[-1] / (starts[s + 1] - starts[s]))
        if precision > 0:
            scores[i] = (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)
    return scores
