"""CIDEr-D, BLEU and ROUGE-L as caption metrics, with the values and scale of pycocoevalcap 1.2.

They have no settings, since published scores can be compared only under the standard parameters.
"""

from typing import ClassVar

import numpy as np

from pvcap.metrics.caption_batch import CaptionBatch
from pvcap.metrics.caption_metric import CaptionMetric
from pvcap.metrics.ngrams import bleu_from_statistics


class CiderMetric(CaptionMetric):
    """CIDEr-D: the similarity of TF-IDF vectors of n-grams, from 0 to 10."""

    def measure(self, batch: CaptionBatch) -> np.ndarray:
        """Compute the (K,) scores of `batch`, with weights from all of its references."""
        return batch.ngram_comparison.cider

    def caveats(self, batch: CaptionBatch) -> list[str]:
        """Explain the score of 0 if `batch` has only one object."""
        if len(batch.object_references) > 1:
            return []
        return [
            "CIDEr needs a corpus. It weighs each phrase by how few objects' references use it, "
            "so with one object every weight is 0, and so is the score."
        ]


class BleuMetric(CaptionMetric):
    """BLEU: the geometric mean of n-gram precisions, times a brevity penalty, from 0 to 1."""

    order: ClassVar[int]
    """The length of the longest n-grams that count, in words. Each subclass sets it."""

    def measure(self, batch: CaptionBatch) -> np.ndarray:
        """Count the matched n-grams and the lengths in `batch`: (K, NUM_BLEU_STATISTICS)."""
        return batch.ngram_comparison.bleu_statistics

    def score(self, sums: np.ndarray, num_captions: np.ndarray) -> np.ndarray:
        """Compute (B,) scores from the pooled counts in `sums`. `num_captions` plays no part."""
        return bleu_from_statistics(sums)[:, self.order - 1]


class Bleu1Metric(BleuMetric):
    """BLEU on single words."""

    order = 1


class Bleu2Metric(BleuMetric):
    """BLEU on n-grams of up to two words."""

    order = 2


class Bleu3Metric(BleuMetric):
    """BLEU on n-grams of up to three words."""

    order = 3


class Bleu4Metric(BleuMetric):
    """BLEU on n-grams of up to four words, which is the one that papers report."""

    order = 4


class RougeLMetric(CaptionMetric):
    """ROUGE-L: an F-measure of the longest common subsequence, from 0 to 1."""

    def measure(self, batch: CaptionBatch) -> np.ndarray:
        """Compute the (K,) scores of `batch`."""
        # pycocoevalcap's ROUGE-L splits at single spaces, so to it an empty string is one empty
        # word. The shared encoding serves wherever that makes no difference.
        text = " ".join(batch.sentences)
        has_irregular_spacing = not text.isprintable() or "  " in f" {text} "
        references, candidates = batch.encode(" ") if has_irregular_spacing else batch.encoded
        return references.rouge_l(candidates, batch.object_rows)
