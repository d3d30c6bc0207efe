"""The interface through which every task gives its scores, on any resample of the scenes.

Shapes: S scenes and B bootstrap resamples. A `weights` array is (S, B), and says how often each
scene was drawn in each resample. A single column of ones stands for the split as it is.
"""

from typing import Any, Protocol

import numpy as np

ResampledScores = dict[str, np.ndarray]
"""For each key, such as `map@0.5`, (B,) scores as fractions. NaN where nothing can be scored."""


class MetricAccumulator(Protocol):
    """A task's outcome on each scene, from which its scores on any resample follow."""

    def values(self, weights: np.ndarray, class_id: int | None = None) -> ResampledScores:
        """Compute the task's scores on each resample.

        Args:
            weights: (S, B) float64, how often each scene counts in each resample.
            class_id: Score only the objects of this class. By default, all objects.
        """

    def rows(self) -> list[dict[str, Any]]:
        """List each scored object or sentence, with its `scene`, `object`, `class` and results."""


def weighted_sum(values: np.ndarray, scene_ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum rows over each resample, counting a row as often as its scene was drawn.

    Args:
        values: (N, ...) one row for each object or sentence.
        scene_ids: (N,) the scene of each row, from 0 to S - 1.
        weights: (S, B) how often each scene counts in each resample.

    Returns:
        (B, ...) float64 sums.
    """
    scene_sums = np.zeros((len(weights), *values.shape[1:]))
    np.add.at(scene_sums, scene_ids, values)
    return weights.T @ scene_sums


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide `numerator` by `denominator`, giving NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
