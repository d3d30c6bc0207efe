"""Fitting the linear map from an image model's features to a network's few channels."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Moments:
    """What principal component analysis needs of any number of D-dimensional vectors.

    Attributes:
        count: How many there are.
        sums: (D,) float64.
        products: (D, D) float64: the sum of their outer products.
    """

    count: int
    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        """Return the moments of (M, D) `vectors`."""
        vectors = vectors.astype(np.float64)
        return cls(len(vectors), vectors.sum(axis=0), vectors.T @ vectors)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count, self.sums + other.sums, self.products + other.products
        )


def fit_projection(moments: Moments, channels: int) -> np.ndarray:
    """Fit a map onto the first principal components.

    The result is centred, so a point that no camera saw, whose feature is zero, looks average. One
    factor gives the first channel a variance of 1, which is about the range of the other inputs.

    Args:
        moments: Of the image model's features on the training scans.
        channels: C, at most D.

    Returns:
        (D + 1, C): the weights, and in the last row the bias.
    """
    mean = moments.sums / moments.count
    variances, directions = np.linalg.eigh(moments.products / moments.count - np.outer(mean, mean))
    directions = directions[:, ::-1][:, :channels]
    # An eigenvector's sign is arbitrary, so make its largest entry positive.
    signs = np.sign(directions[abs(directions).argmax(axis=0), np.arange(channels)])
    weights = directions * signs / np.sqrt(variances[-1])
    return np.vstack([weights, -mean @ weights])
