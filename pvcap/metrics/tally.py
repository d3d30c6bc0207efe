"""A task's outcome on each scene, from which its scores on any resample of the scenes follow."""

from typing import Any, Protocol

import numpy as np

Values = dict[str, np.ndarray]
"""(resamples,) for each key, from 0 to 1, or NaN where there is nothing to score."""


class MetricAccumulator(Protocol):
    def values(self, weights: np.ndarray, category: int | None = None) -> Values:
        """`weights` is (scenes, resamples): how often each scene counts. It may be of one class."""

    def rows(self) -> list[dict[str, Any]]:
        """One for each thing that is scored, from 0 to 100."""


def totals(rows: np.ndarray, scenes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(resamples, …): the weighted sum of `rows`, each of which is of one of `scenes`."""
    by_scene = np.zeros((len(weights), *rows.shape[1:]))
    np.add.at(by_scene, scenes, rows)
    return weights.T @ by_scene


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
