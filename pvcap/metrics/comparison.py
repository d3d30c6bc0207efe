"""A paired bootstrap test of whether one set of predictions beats another."""

from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.metrics.scores import (
    LOWER_IS_BETTER,
    TRUTH_SCORES,
    SplitScores,
    percentile_interval,
    score_name,
)

_GAIN_DECIMALS = 9  # gains are rounded to this many, so that rounding errors count as ties


class ScoreDifference(NamedTuple):
    """How one score differs from the baseline's, on the scale of the scores."""

    gain: float
    """The improvement: the score less the baseline's, or the reverse where lower is better."""
    low: float
    """The lower end of the gain's 95% interval."""
    high: float
    """The upper end of the gain's 95% interval."""
    p: float
    """The two-sided p-value: twice the share of resamples where the gain is 0 or changes sign."""


def compare(scores: SplitScores, baseline: SplitScores) -> dict[str, ScoreDifference]:
    """Compare two sets of scores over the same resamples of the same scans.

    Args:
        scores: The scores of the new predictions.
        baseline: The scores to beat, of the same data and under the same protocol.

    Returns:
        The difference in each score that both have, under keys such as `cider@0.5`. A positive gain
        is always the better. The captions' truth is compared only if both were checked against the
        same names and colours.

    Raises:
        PvcapError: If data or protocols differ, there is only one scan, or no score is in both.
    """
    # `data` is the fingerprint of the ground truth.
    same_data = scores.metadata["data"] == baseline.metadata["data"]
    if not same_data or scores.protocol_name != baseline.protocol_name:
        raise PvcapError("Only scores of the same data, under the same protocol, can be compared.")
    if not scores.resampled:
        raise PvcapError("A comparison resamples the scans, so it needs at least two.")
    common_keys = [key for key in scores.resampled if key in baseline.resampled]
    if scores.truth.evidence != baseline.truth.evidence:
        common_keys = [key for key in common_keys if score_name(key) not in TRUTH_SCORES]
    if not common_keys:
        raise PvcapError("The two have no score in common: one lacks captions, the other classes.")

    differences = {}
    for key in common_keys:
        sign = -1 if score_name(key) in LOWER_IS_BETTER else 1
        gains = sign * scores.resampled[key] - sign * baseline.resampled[key]
        gains = gains[~np.isnan(gains)].round(_GAIN_DECIMALS)
        low, high = percentile_interval(gains)
        num_in_tail = min((gains <= 0).sum(), (gains >= 0).sum())
        one_sided_p = float((1 + num_in_tail) / (1 + len(gains)))  # the 1s keep it above 0
        gain = sign * (scores.values[key] or 0) - sign * (baseline.values[key] or 0)
        differences[key] = ScoreDifference(gain, low, high, p=min(2 * one_sided_p, 1.0))
    return differences
