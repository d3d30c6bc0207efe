"""Compiled loops for CIDEr-D, BLEU and ROUGE-L. `References` is their public face.

Sentences are packed: `words` is (W,) int64 token ids, end to end, and `starts` is (S + 1,) offsets
into it. References are grouped by object: object k has the reference sentences from
`object_starts[k]` up to `object_starts[k + 1]`. The loop index `n` is an n-gram's length less one.

An order is a length of n-gram. G is the number of distinct n-grams in the references, and K the
number of candidates, which are the captions to score.
"""

import numpy as np

from pvcap.runtime import jit

MAX_ORDER = 4
"""The length of the longest n-grams, in words."""

NUM_BLEU_STATISTICS = 2 * MAX_ORDER + 2
"""For each order the n-grams matched; for each order the candidate's n-grams; the candidate's
length; and the length of the reference that is closest in length."""

TOKEN_BITS = 31
"""A token id takes this many low bits of an n-gram's hash key."""

_CIDER_SIGMA = 6.0  # the width of CIDEr-D's Gaussian length penalty, in words
_CIDER_SCALE = 10  # CIDEr-D's factor on the mean similarity
_ROUGE_BETA = 1.2  # ROUGE-L's weight on recall

_EMPTY_KEY = 0
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_HASH_SHIFT = 33  # the product's high bits are the well-mixed ones
_LONGER_THAN_ANY_SENTENCE = 1 << 40

# The columns of `compare_ngrams`' scratch array.
_CANDIDATE_COUNT = 0
_CLIPPED_COUNT = 1


@jit.kernel
def _find_slot(keys: np.ndarray, key: int) -> int:
    """The slot that holds `key`, or the empty one where it would go, by linear probing."""
    slot = np.int64((np.uint64(key) * np.uint64(_HASH_MULTIPLIER)) >> np.uint64(_HASH_SHIFT))
    while keys[slot & (len(keys) - 1)] not in (_EMPTY_KEY, key):
        slot += 1
    return int(slot & (len(keys) - 1))


@jit.kernel
def assign_ngram_ids(
    words: np.ndarray,
    starts: np.ndarray,
    known_keys: np.ndarray,
    known_ids: np.ndarray,
    num_ngrams: int,
    new_keys: np.ndarray,
    new_ids: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Give each distinct n-gram a number, through two hash tables.

    An n-gram's key combines the id of its first n - 1 words with its last word.

    Args:
        words: (W,) token ids.
        starts: (S + 1,) where each sentence starts.
        known_keys: The keys of a table of n-grams that have ids already. It is only read.
        known_ids: The id in each slot of that table.
        num_ngrams: How many n-grams that table holds.
        new_keys: The keys of an empty table, which receives the other n-grams.
        new_ids: The id in each slot of the new table.

    Returns:
        (MAX_ORDER, W) int32, the id of the n-gram that starts at each word, undefined where it
        would overrun its sentence; and the number of n-grams in both tables together.
    """
    ngram_ids = np.empty((MAX_ORDER, len(words)), np.int32)
    for n in range(MAX_ORDER):
        for sentence in range(len(starts) - 1):
            for i in range(starts[sentence], starts[sentence + 1] - n):
                # 0 is left for empty slots, and 1 for unigrams, which have no prefix.
                prefix = np.int64(ngram_ids[n - 1, i]) + 2 if n else 1
                key = (prefix << TOKEN_BITS) + words[i + n]
                slot = _find_slot(known_keys, key)
                if known_keys[slot] == key:
                    ngram_ids[n, i] = known_ids[slot]
                    continue
                slot = _find_slot(new_keys, key)
                if new_keys[slot] != key:
                    new_keys[slot] = key
                    new_ids[slot] = num_ngrams
                    num_ngrams += 1
                ngram_ids[n, i] = new_ids[slot]
    return ngram_ids, num_ngrams


@jit.kernel
def weigh_references(
    ngram_ids: np.ndarray, num_ngrams: int, starts: np.ndarray, object_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the references' TF-IDF vectors. One object's references count as one document.

    Args:
        ngram_ids: (MAX_ORDER, W) the references' n-grams.
        num_ngrams: G, the number of distinct n-grams.
        starts: (S + 1,) where each reference starts.
        object_starts: (objects + 1,) each object's first reference.

    Returns:
        (G,) each n-gram's squared inverse document frequency; (MAX_ORDER, W) its count in the
        sentence, at its first place there and 0 at the others; and (MAX_ORDER, S) each
        sentence's squared norm.
    """
    num_objects = len(object_starts) - 1
    num_sentences = len(starts) - 1

    document_frequency = np.zeros(num_ngrams)
    last_object = np.full(num_ngrams, -1, np.int32)
    for row in range(num_objects):
        for sentence in range(object_starts[row], object_starts[row + 1]):
            for n in range(MAX_ORDER):
                for ngram in ngram_ids[n, starts[sentence] : max(starts[sentence + 1] - n, 0)]:
                    document_frequency[ngram] += last_object[ngram] != row
                    last_object[ngram] = row

    # Both arrays have done their job, so their memory is used again.
    squared_idf = document_frequency
    pending_counts = last_object
    for ngram in range(num_ngrams):
        squared_idf[ngram] = (np.log(num_objects) - np.log(document_frequency[ngram])) ** 2
        pending_counts[ngram] = 0

    term_counts = np.zeros(ngram_ids.shape, np.int32)
    squared_norms = np.zeros((MAX_ORDER, num_sentences))
    for n in range(MAX_ORDER):
        for sentence in range(num_sentences):
            for i in range(starts[sentence], starts[sentence + 1] - n):
                pending_counts[ngram_ids[n, i]] += 1
            for i in range(starts[sentence], starts[sentence + 1] - n):
                ngram = ngram_ids[n, i]
                term_counts[n, i] = pending_counts[ngram]
                pending_counts[ngram] = 0
                squared_norms[n, sentence] += term_counts[n, i] ** 2 * squared_idf[ngram]
    return squared_idf, term_counts, squared_norms


@jit.kernel
def compare_ngrams(
    ngram_ids: np.ndarray,
    num_ngrams: int,
    starts: np.ndarray,
    object_rows: np.ndarray,
    squared_idf: np.ndarray,
    scratch: np.ndarray,
    reference_ngram_ids: np.ndarray,
    reference_term_counts: np.ndarray,
    reference_squared_norms: np.ndarray,
    reference_starts: np.ndarray,
    object_starts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute CIDEr-D and BLEU's statistics, in one pass over the n-grams.

    Args:
        ngram_ids: (MAX_ORDER, W) the candidates' n-grams. Ids from G up occur in no reference.
        num_ngrams: The number of distinct n-grams in references and candidates together.
        starts: (K + 1,) where each candidate starts.
        object_rows: (K,) the object that each candidate describes.
        squared_idf: (G,) from `weigh_references`.
        scratch: (G, 2) int32 zeros, and left so. In between it holds each n-gram's count in the
            candidate, and the most of those that one reference matches.
        reference_ngram_ids: The references' n-grams, from `assign_ngram_ids`.
        reference_term_counts: From `weigh_references`.
        reference_squared_norms: From `weigh_references`.
        reference_starts: (S + 1,) where each reference starts.
        object_starts: (objects + 1,) each object's first reference.

    Returns:
        (K,) CIDEr-D, and (K, NUM_BLEU_STATISTICS).
    """
    cider = np.zeros(len(object_rows))
    bleu_statistics = np.zeros((len(object_rows), NUM_BLEU_STATISTICS))
    num_known = len(squared_idf)
    unknown_squared_idf = np.log(len(object_starts) - 1) ** 2  # as if one object had the n-gram
    unknown_counts = np.zeros(num_ngrams - num_known, np.int32)

    for k, row in enumerate(object_rows):
        length = starts[k + 1] - starts[k]
        closest_length = _LONGER_THAN_ANY_SENTENCE
        for n in range(MAX_ORDER):
            candidate_ngrams = ngram_ids[n, starts[k] : max(starts[k + 1] - n, 0)]

            # The square of a count c is the sum of the first c odd numbers.
            squared_norm = 0.0
            for ngram in candidate_ngrams:
                if ngram < num_known:
                    scratch[ngram, _CANDIDATE_COUNT] += 1
                    squared_norm += (2 * scratch[ngram, _CANDIDATE_COUNT] - 1) * squared_idf[ngram]
                else:
                    unknown = ngram - num_known
                    unknown_counts[unknown] += 1
                    squared_norm += (2 * unknown_counts[unknown] - 1) * unknown_squared_idf

            for reference in range(object_starts[row], object_starts[row + 1]):
                reference_length = reference_starts[reference + 1] - reference_starts[reference]
                dot_product = 0.0
                for i in range(reference_starts[reference], reference_starts[reference + 1] - n):
                    ngram = reference_ngram_ids[n, i]
                    if scratch[ngram, _CANDIDATE_COUNT]:
                        reference_count = reference_term_counts[n, i]
                        clipped = min(scratch[ngram, _CANDIDATE_COUNT], reference_count)
                        dot_product += clipped * reference_count * squared_idf[ngram]
                        scratch[ngram, _CLIPPED_COUNT] = max(
                            scratch[ngram, _CLIPPED_COUNT], clipped
                        )
                if dot_product > 0:
                    # pycocoevalcap measures these lengths in bigrams.
                    length_gap = max(length - 1, 0) - max(reference_length - 1, 0)
                    length_penalty = np.exp(-(length_gap**2) / (2 * _CIDER_SIGMA**2))
                    norms = np.sqrt(squared_norm * reference_squared_norms[n, reference])
                    cider[k] += dot_product / norms * length_penalty
                # Of two references that are equally close in length, BLEU takes the shorter.
                distance = abs(reference_length - length)
                if (distance, reference_length) < (abs(closest_length - length), closest_length):
                    closest_length = reference_length

            for ngram in candidate_ngrams:
                if ngram < num_known:
                    bleu_statistics[k, n] += scratch[ngram, _CLIPPED_COUNT]
                    scratch[ngram, _CANDIDATE_COUNT] = 0
                    scratch[ngram, _CLIPPED_COUNT] = 0
                else:
                    unknown_counts[ngram - num_known] = 0
            bleu_statistics[k, MAX_ORDER + n] = len(candidate_ngrams)

        num_references = object_starts[row + 1] - object_starts[row]
        cider[k] *= _CIDER_SCALE / MAX_ORDER / num_references
        bleu_statistics[k, -2] = length
        bleu_statistics[k, -1] = closest_length
    return cider, bleu_statistics


@jit.kernel
def rouge_l_scores(
    words: np.ndarray,
    starts: np.ndarray,
    object_rows: np.ndarray,
    reference_words: np.ndarray,
    reference_starts: np.ndarray,
    object_starts: np.ndarray,
) -> np.ndarray:
    """Compute ROUGE-L, from the longest common subsequence (LCS) with each reference.

    Args:
        words: (W,) the candidates' token ids.
        starts: (K + 1,) where each candidate starts.
        object_rows: (K,) the object that each candidate describes.
        reference_words: The references' token ids.
        reference_starts: (S + 1,) where each reference starts.
        object_starts: (objects + 1,) each object's first reference.

    Returns:
        (K,) the F-measure of the best precision and the best recall over the references.
    """
    scores = np.zeros(len(object_rows))
    lcs_row = np.empty(len(words) + 1, np.int64)  # one row of the dynamic programme's table
    for k, row in enumerate(object_rows):
        candidate = words[starts[k] : starts[k + 1]]
        precision = 0.0
        recall = 0.0
        for sentence in range(object_starts[row], object_starts[row + 1]):
            reference = reference_words[reference_starts[sentence] : reference_starts[sentence + 1]]
            lcs_row[: len(candidate) + 1].fill(0)
            for word in reference:
                diagonal = 0
                longest = 0
                for j in range(len(candidate)):
                    above = lcs_row[j + 1]
                    longest = max(longest, above, diagonal + (candidate[j] == word))
                    lcs_row[j + 1] = longest
                    diagonal = above
            lcs_length = lcs_row[len(candidate)]
            if lcs_length:
                precision = max(precision, lcs_length / len(candidate))
                recall = max(recall, lcs_length / len(reference))
        if precision > 0:
            numerator = (1 + _ROUGE_BETA**2) * precision * recall
            scores[k] = numerator / (recall + _ROUGE_BETA**2 * precision)
    return scores
