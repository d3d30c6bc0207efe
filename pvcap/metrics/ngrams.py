"""CIDEr-D, BLEU and ROUGE-L on integer tokens, against references that are prepared once."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from pvcap.errors import PvcapError
from pvcap.runtime import jit

ORDERS = 4
BLEU_COUNTS = 2 * ORDERS + 2
"""For each n the n-grams matched, then those said; the length; the closest reference's length."""

_SIGMA = 6.0  # of CIDEr-D's length penalty
_BETA = 1.2  # ROUGE-L's weight on recall

Rows = Sequence[int] | np.ndarray | None
Tokens = Sequence[Sequence[int]] | np.ndarray


class Sentences(NamedTuple):
    words: np.ndarray
    """All of them, end to end: int64, from 0 to 2**31."""
    starts: np.ndarray
    """(sentences + 1,)."""

    @classmethod
    def of(cls, sentences: "Tokens | Sentences") -> "Sentences":
        """From lists of ids, or from a matrix whose rows are padded with negative numbers."""
        if isinstance(sentences, Sentences):
            return sentences
        if hasattr(sentences, "shape"):  # an array, or a tensor on the CPU
            matrix = np.asarray(sentences)
            words, lengths = matrix[matrix >= 0], (matrix >= 0).sum(axis=1)
        else:
            lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
            words = np.fromiter(chain.from_iterable(sentences), np.int64, lengths.sum())
        if len(words) and not 0 <= words.min() <= words.max() < 2**31:
            raise PvcapError("Tokens run from 0 to 2**31. Only a matrix may be padded.")
        return cls(words.astype(np.int64, copy=False), np.append(0, lengths.cumsum()))


class _Table(NamedTuple):
    """Numbers n-grams by open addressing. A key is the first n - 1 words' number, and the last."""

    keys: np.ndarray
    numbers: np.ndarray

    @classmethod
    def holding(cls, words: int) -> Self:
        size = 1 << (5 * words + 1).bit_length()
        return cls(np.zeros(size, np.int64), np.empty(size, np.int32))


_NO_TABLE = _Table.holding(0)


class References:
    """Each object's reference sentences. CIDEr's weights come from all of them.

    Each method scores `candidates`, of which the k-th is about `objects[k]`. By default there is
    one for each object, in order. The values and scale are those of pycocoevalcap 1.2.
    """

    def __init__(self, references: Sequence[Tokens]) -> None:
        self._prepare(Sentences.of(list(chain(*references))), list(map(len, references)))

    @classmethod
    def packed(cls, sentences: Sentences, counts: Sequence[int]) -> Self:
        """From all the sentences, and how many each object has."""
        (made := cls.__new__(cls))._prepare(sentences, counts)
        return made

    def _prepare(self, sentences: Sentences, counts: Sequence[int]) -> None:
        if 0 in counts or not counts:
            raise PvcapError("Scoring needs at least one object, and a reference for each.")
        self._sentences, self._first = sentences, np.cumsum([0, *counts])
        self._table = _Table.holding(len(sentences.words))
        self._grams, known = _number(*sentences, *_NO_TABLE, 0, *self._table)
        self._weights, self._repeats, self._norms = _weigh(
            self._grams, known, sentences.starts, self._first
        )
        self._said = np.zeros((known, 2), np.int32)  # scratch, which each use leaves zeroed

    def __len__(self) -> int:
        return len(self._first) - 1

    def cider(self, candidates: Tokens | Sentences, objects: Rows = None) -> np.ndarray:
        """(K,): CIDEr-D, as SCST's reward."""
        return self.compare(candidates, objects)[0]

    def compare(
        self, candidates: Tokens | Sentences, objects: Rows = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(K,) CIDEr-D, and (K, BLEU_COUNTS) for `bleu`."""
        said, rows = self._checked(candidates, objects)
        unknown = _Table.holding(len(said.words))
        grams, total = _number(*said, *self._table, len(self._weights), *unknown)
        prepared = self._grams, self._repeats, self._norms, self._sentences.starts, self._first
        return _compare(grams, total, said.starts, rows, self._weights, self._said, *prepared)

    def rouge_l(self, candidates: Tokens | Sentences, objects: Rows = None) -> np.ndarray:
        """(K,)."""
        said, rows = self._checked(candidates, objects)
        return _rouge_l(*said, rows, *self._sentences, self._first)

    def _checked(
        self, candidates: Tokens | Sentences, objects: Rows
    ) -> tuple[Sentences, np.ndarray]:
        said = Sentences.of(candidates)
        rows = np.arange(len(self)) if objects is None else np.array(objects, np.int64)
        if rows.shape != (len(said.starts) - 1,) or ((rows < 0) | (rows >= len(self))).any():
            raise PvcapError(f"Each candidate needs an object, from 0 to {len(self) - 1}.")
        return said, rows


def bleu(counts: np.ndarray) -> np.ndarray:
    """(…, ORDERS): BLEU-1 to 4, from a sentence's counts or from their sum over a corpus."""
    matched, said = counts[..., :ORDERS], counts[..., ORDERS : 2 * ORDERS]
    ratio = (counts[..., -2:-1] + 1e-15) / (counts[..., -1:] + 1e-9)
    products = np.cumprod((matched + 1e-15) / (said + 1e-9), axis=-1)
    return np.exp(np.minimum(1 - 1 / ratio, 0)) * products ** (1 / np.arange(1, ORDERS + 1))


@jit.kernel
def _slot(keys: np.ndarray, key: int) -> int:
    """Where `key` is, or would go."""
    slot = np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33))
    while keys[slot & (len(keys) - 1)] not in (0, key):
        slot += 1
    return int(slot & (len(keys) - 1))


@jit.kernel
def _number(
    words: np.ndarray,
    starts: np.ndarray,
    known_keys: np.ndarray,
    known_numbers: np.ndarray,
    total: int,
    new_keys: np.ndarray,
    new_numbers: np.ndarray,
) -> tuple[np.ndarray, int]:
    """(ORDERS, words): the n-gram that starts at each word; and how many n-grams there are now."""
    grams = np.empty((ORDERS, len(words)), np.int32)
    for n in range(ORDERS):
        for s in range(len(starts) - 1):
            for i in range(starts[s], starts[s + 1] - n):
                key = ((np.int64(grams[n - 1, i]) + 2 if n else 1) << 31) + words[i + n]
                slot = _slot(known_keys, key)
                if known_keys[slot] == key:
                    grams[n, i] = known_numbers[slot]
                    continue
                slot = _slot(new_keys, key)
                if new_keys[slot] != key:
                    new_keys[slot], new_numbers[slot], total = key, total, total + 1
                grams[n, i] = new_numbers[slot]
    return grams, total


@jit.kernel
def _weigh(
    grams: np.ndarray, total: int, starts: np.ndarray, first: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each n-gram's squared weight; its count at its first place in a sentence; the norms."""
    weights, last = np.zeros(total), np.full(total, -1, np.int32)
    for k in range(len(first) - 1):
        for s in range(first[k], first[k + 1]):
            for n in range(ORDERS):
                for gram in grams[n, starts[s] : max(starts[s + 1] - n, 0)]:
                    weights[gram], last[gram] = weights[gram] + (last[gram] != k), k
    for gram in range(total):
        weights[gram], last[gram] = (np.log(len(first) - 1) - np.log(weights[gram])) ** 2, 0
    repeats, norms = np.zeros(grams.shape, np.int32), np.zeros((ORDERS, len(starts) - 1))
    for n in range(ORDERS):
        for s in range(len(starts) - 1):
            for i in range(starts[s], starts[s + 1] - n):
                last[grams[n, i]] += 1
            for i in range(starts[s], starts[s + 1] - n):
                repeats[n, i], last[grams[n, i]] = last[grams[n, i]], 0
                norms[n, s] += repeats[n, i] ** 2 * weights[grams[n, i]]
    return weights, repeats, norms


@jit.kernel
def _compare(
    grams: np.ndarray,
    total: int,
    starts: np.ndarray,
    objects: np.ndarray,
    weights: np.ndarray,
    said: np.ndarray,
    their_grams: np.ndarray,
    repeats: np.ndarray,
    norms: np.ndarray,
    their_starts: np.ndarray,
    first: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`said` has, for each known n-gram, its count in the candidate and its best match so far."""
    cider, counts = np.zeros(len(objects)), np.zeros((len(objects), BLEU_COUNTS))
    known, rarest = len(weights), np.log(len(first) - 1) ** 2
    unknown = np.zeros(total - known, np.int32)
    for k, row in enumerate(objects):
        length, closest = starts[k + 1] - starts[k], 1 << 40
        for n in range(ORDERS):
            own, norm = grams[n, starts[k] : max(starts[k + 1] - n, 0)], 0.0
            for gram in own:  # a count's square is the sum of the first odd numbers
                if gram < known:
                    said[gram, 0] += 1
                    norm += (2 * said[gram, 0] - 1) * weights[gram]
                else:
                    unknown[gram - known] += 1
                    norm += (2 * unknown[gram - known] - 1) * rarest
            for s in range(first[row], first[row + 1]):
                product, theirs = 0.0, their_starts[s + 1] - their_starts[s]
                for i in range(their_starts[s], their_starts[s + 1] - n):
                    gram = their_grams[n, i]
                    if said[gram, 0]:
                        shared = min(said[gram, 0], repeats[n, i])
                        product += shared * repeats[n, i] * weights[gram]
                        said[gram, 1] = max(said[gram, 1], shared)
                if product > 0:
                    gap = max(length - 1, 0) - max(theirs - 1, 0)
                    cider[k] += (
                        product / np.sqrt(norm * norms[n, s]) * np.exp(-(gap**2) / (2 * _SIGMA**2))
                    )
                if (abs(theirs - length), theirs) < (abs(closest - length), closest):
                    closest = theirs
            for gram in own:
                if gram < known:
                    counts[k, n] += said[gram, 1]
                    said[gram, 0] = said[gram, 1] = 0
                else:
                    unknown[gram - known] = 0
            counts[k, ORDERS + n] = len(own)
        cider[k] *= 10 / ORDERS / (first[row + 1] - first[row])
        counts[k, -2], counts[k, -1] = length, closest
    return cider, counts


@jit.kernel
def _rouge_l(
    words: np.ndarray,
    starts: np.ndarray,
    objects: np.ndarray,
    their_words: np.ndarray,
    their_starts: np.ndarray,
    first: np.ndarray,
) -> np.ndarray:
    scores, common = np.zeros(len(objects)), np.empty(len(words) + 1, np.int64)
    for k, row in enumerate(objects):
        candidate, precision, recall = words[starts[k] : starts[k + 1]], 0.0, 0.0
        for s in range(first[row], first[row + 1]):
            common[: len(candidate) + 1].fill(0)
            for word in their_words[their_starts[s] : their_starts[s + 1]]:
                diagonal = longest = 0
                for j in range(len(candidate)):
                    longest = max(longest, common[j + 1], diagonal + (candidate[j] == word))
                    diagonal, common[j + 1] = common[j + 1], longest
            if common[len(candidate)]:
                precision = max(precision, common[len(candidate)] / len(candidate))
                recall = max(
                    recall, common[len(candidate)] / (their_starts[s + 1] - their_starts[s])
                )
        if precision > 0:
            scores[k] = (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)
    return scores
