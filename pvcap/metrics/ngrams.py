"""CIDEr-D, BLEU and ROUGE-L on integer tokens, against references that are prepared once.

A candidate is a caption to score. K is the number of candidates, and S a number of sentences.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from pvcap.errors import PvcapError
from pvcap.metrics.ngram_kernels import (
    MAX_ORDER,
    TOKEN_BITS,
    assign_ngram_ids,
    compare_ngrams,
    rouge_l_scores,
    weigh_references,
)

ObjectRows = Sequence[int] | np.ndarray
"""(K,) the object that each candidate describes."""

TokenIds = Sequence[Sequence[int]] | np.ndarray
"""Sentences as lists of token ids, or as a matrix whose rows are padded with negative numbers."""

# What pycocoevalcap adds to both sides of BLEU's ratios, so that none is 0 or undefined.
_NUMERATOR_EPSILON = 1e-15
_DENOMINATOR_EPSILON = 1e-9

_MIN_SLOTS_PER_WORD = MAX_ORDER + 1  # a word starts MAX_ORDER n-grams, so a table never fills


class PackedSentences(NamedTuple):
    """Sentences of different lengths, in one array."""

    words: np.ndarray
    """(W,) int64: the token ids of all sentences, end to end, from 0 to 2**31."""
    starts: np.ndarray
    """(S + 1,): where each sentence starts in `words`, and then W."""

    @classmethod
    def from_token_ids(cls, sentences: "TokenIds | PackedSentences") -> "PackedSentences":
        """Pack sentences, unless they are packed already.

        Args:
            sentences: Lists of token ids, or an (S, L) array or CPU tensor that is padded with
                negative numbers.

        Raises:
            PvcapError: If a token id is out of range.
        """
        if isinstance(sentences, PackedSentences):
            return sentences
        if hasattr(sentences, "shape"):
            matrix = np.asarray(sentences)
            is_word = matrix >= 0
            words = matrix[is_word]
            lengths = is_word.sum(axis=1)
        else:
            lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
            words = np.fromiter(chain.from_iterable(sentences), np.int64, lengths.sum())
        if len(words) and not 0 <= words.min() <= words.max() < 2**TOKEN_BITS:
            raise PvcapError("Tokens run from 0 to 2**31. Only a matrix may be padded.")
        return cls(words.astype(np.int64, copy=False), np.append(0, lengths.cumsum()))


class NgramComparison(NamedTuple):
    """What one pass over the n-grams of K candidates yields."""

    cider: np.ndarray
    """(K,) CIDEr-D."""
    bleu_statistics: np.ndarray
    """(K, NUM_BLEU_STATISTICS), for `bleu_from_statistics`."""


class _NgramTable(NamedTuple):
    """A hash table from an n-gram's key to its id, with open addressing."""

    keys: np.ndarray  # (slots,) int64, 0 in an empty slot. The slots number a power of two.
    ids: np.ndarray  # (slots,) int32, undefined in an empty slot

    @classmethod
    def empty(cls, num_words: int) -> Self:
        """A table with room for every n-gram of a text of `num_words` words."""
        num_slots = 1 << (_MIN_SLOTS_PER_WORD * num_words + 1).bit_length()
        return cls(np.zeros(num_slots, np.int64), np.empty(num_slots, np.int32))


class References:
    """Each object's reference sentences, prepared once for scoring any number of candidates.

    CIDEr's weights come from all the references. The values and scale are those of
    pycocoevalcap 1.2.

    Args:
        references: For each object, one or more sentences as token ids from 0 to 2**31.

    Raises:
        PvcapError: If there is no object, or an object has no reference.
    """

    def __init__(self, references: Sequence[TokenIds]) -> None:
        sentences = PackedSentences.from_token_ids(list(chain(*references)))
        self._prepare(sentences, list(map(len, references)))

    @classmethod
    def from_packed(cls, sentences: PackedSentences, sentences_per_object: Sequence[int]) -> Self:
        """Prepare references that are packed already.

        Args:
            sentences: All the references, object after object.
            sentences_per_object: How many of them each object has.
        """
        references = cls.__new__(cls)
        references._prepare(sentences, sentences_per_object)
        return references

    def _prepare(self, sentences: PackedSentences, sentences_per_object: Sequence[int]) -> None:
        if 0 in sentences_per_object or not sentences_per_object:
            raise PvcapError("Scoring needs at least one object, and a reference for each.")
        self._sentences = sentences
        self._object_starts = np.cumsum([0, *sentences_per_object])
        self._table = _NgramTable.empty(len(sentences.words))
        nothing_known = _NgramTable.empty(0)
        # The 0 is the number of n-grams that have ids already.
        self._ngram_ids, num_ngrams = assign_ngram_ids(*sentences, *nothing_known, 0, *self._table)
        self._squared_idf, self._term_counts, self._squared_norms = weigh_references(
            self._ngram_ids, num_ngrams, sentences.starts, self._object_starts
        )
        self._scratch = np.zeros((num_ngrams, 2), np.int32)  # each use leaves it zeroed

    def __len__(self) -> int:
        """The number of objects."""
        return len(self._object_starts) - 1

    def cider(
        self, candidates: TokenIds | PackedSentences, objects: ObjectRows | None = None
    ) -> np.ndarray:
        """Compute each candidate's CIDEr-D, which is the reward in self-critical training.

        Args:
            candidates: K lists of token ids, or a (K, L) array or CPU tensor padded with -1.
            objects: (K,) the object that each candidate describes. By default there is one
                candidate for each object, in order.

        Returns:
            (K,) float64 scores, from 0 to 10.
        """
        return self.compare(candidates, objects).cider

    def compare(
        self, candidates: TokenIds | PackedSentences, objects: ObjectRows | None = None
    ) -> NgramComparison:
        """Compute each candidate's CIDEr-D and BLEU statistics, in one pass.

        Args:
            candidates: K sentences, as for `cider`.
            objects: (K,) the object that each candidate describes, as for `cider`.
        """
        packed, object_rows = self._pack_and_check(candidates, objects)
        # N-grams that no reference has get a table for this call, so that none is left behind.
        unknown_table = _NgramTable.empty(len(packed.words))
        num_known = len(self._squared_idf)
        ngram_ids, num_ngrams = assign_ngram_ids(*packed, *self._table, num_known, *unknown_table)
        cider, bleu_statistics = compare_ngrams(
            ngram_ids,
            num_ngrams,
            packed.starts,
            object_rows,
            self._squared_idf,
            self._scratch,
            self._ngram_ids,
            self._term_counts,
            self._squared_norms,
            self._sentences.starts,
            self._object_starts,
        )
        return NgramComparison(cider, bleu_statistics)

    def rouge_l(
        self, candidates: TokenIds | PackedSentences, objects: ObjectRows | None = None
    ) -> np.ndarray:
        """Compute each candidate's ROUGE-L.

        Args:
            candidates: K sentences, as for `cider`.
            objects: (K,) the object that each candidate describes, as for `cider`.

        Returns:
            (K,) float64 scores, from 0 to 1.
        """
        packed, object_rows = self._pack_and_check(candidates, objects)
        return rouge_l_scores(*packed, object_rows, *self._sentences, self._object_starts)

    def _pack_and_check(
        self, candidates: TokenIds | PackedSentences, objects: ObjectRows | None
    ) -> tuple[PackedSentences, np.ndarray]:
        """The packed candidates and their objects' rows, which the kernels index unchecked."""
        packed = PackedSentences.from_token_ids(candidates)
        object_rows = np.arange(len(self)) if objects is None else np.array(objects, np.int64)
        num_candidates = len(packed.starts) - 1
        is_out_of_range = (object_rows < 0) | (object_rows >= len(self))
        if object_rows.shape != (num_candidates,) or is_out_of_range.any():
            raise PvcapError(f"Each candidate needs an object, from 0 to {len(self) - 1}.")
        return packed, object_rows


def bleu_from_statistics(statistics: np.ndarray) -> np.ndarray:
    """Compute BLEU-1 to BLEU-4.

    Args:
        statistics: (..., NUM_BLEU_STATISTICS) of one sentence, or their sum over a corpus.

    Returns:
        (..., MAX_ORDER) scores, from 0 to 1.
    """
    matched_ngrams = statistics[..., :MAX_ORDER]
    candidate_ngrams = statistics[..., MAX_ORDER : 2 * MAX_ORDER]
    candidate_length = statistics[..., -2:-1]
    reference_length = statistics[..., -1:]

    precisions = _smoothed_ratio(matched_ngrams, candidate_ngrams)
    geometric_means = np.cumprod(precisions, axis=-1) ** (1 / np.arange(1, MAX_ORDER + 1))
    length_ratio = _smoothed_ratio(candidate_length, reference_length)
    brevity_penalty = np.exp(np.minimum(1 - 1 / length_ratio, 0))
    return brevity_penalty * geometric_means


def _smoothed_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return (numerator + _NUMERATOR_EPSILON) / (denominator + _DENOMINATOR_EPSILON)
