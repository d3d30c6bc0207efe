"""A Numba kernel that picks the beams for beam search to continue.

Shapes: B objects, W beams, V words in the vocabulary, K continuations to keep.
"""

import numpy as np

from pvcap.model.ops.decoding.layer_kernels import KERNEL_OPTIONS
from pvcap.runtime import jit

_BLOCK_WORDS = 128  # words that are tested together against the worst score kept


@jit.kernel(allocates=False, **KERNEL_OPTIONS)
def top_k_words(
    log_probs: np.ndarray,
    beam_scores: np.ndarray,
    first_word: int,
    end_word: int,
    top_scores: np.ndarray,
    top_indices: np.ndarray,
) -> None:
    """Find each object's K best continuations of any of its beams by any allowed word.

    The plain twin is `(log_probs + beam_scores[..., None]).flatten(1).topk(K)`, with the other
    words set to -inf. This kernel keeps a sorted list, and skips each block of words that has
    nothing to add to it.

    Args:
        log_probs: (B, W, V) float32 log-probabilities of each beam's next word.
        beam_scores: (B, W) float32 summed log-probabilities of each beam so far.
        first_word: The lowest word id that is allowed.
        end_word: One more than the highest word id that is allowed.
        top_scores: (B, K) float32, filled with -inf. It receives the best sums, descending.
        top_indices: (B, K) int64, which receives `beam * V + word` for each of those sums.
    """
    vocabulary_size = log_probs.shape[2]
    for i in range(len(log_probs)):
        for beam in range(log_probs.shape[1]):
            word_log_probs = log_probs[i, beam]
            beam_score = beam_scores[i, beam]
            for block_start in range(first_word, end_word, _BLOCK_WORDS):
                block_end = min(block_start + _BLOCK_WORDS, end_word)
                words = range(np.uint64(block_start), np.uint64(block_end))
                worst_kept = top_scores[i, -1]
                has_better = False
                for word in words:  # this loop is vectorised, and most blocks stop after it
                    has_better |= word_log_probs[word] + beam_score > worst_kept
                if not has_better:
                    continue
                for word in words:  # an insertion sort
                    score = word_log_probs[word] + beam_score
                    rank = top_scores.shape[1] - 1
                    if score > top_scores[i, rank]:
                        while rank > 0 and score > top_scores[i, rank - 1]:
                            top_scores[i, rank] = top_scores[i, rank - 1]
                            top_indices[i, rank] = top_indices[i, rank - 1]
                            rank -= 1
                        top_scores[i, rank] = score
                        top_indices[i, rank] = beam * vocabulary_size + np.int64(word)
