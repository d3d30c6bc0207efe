"""Average precision and recall for one class, as VoteNet computes them."""

import numpy as np


def average_precision(
    scores: np.ndarray, nearest: np.ndarray, iou: np.ndarray, objects: int, threshold: float
) -> tuple[float, float]:
    """AP and final recall over a class's detections in all scenes.

    `nearest` numbers each detection's best-overlapping object of the class, across scenes, and
    `iou` is that overlap. A detection counts if it is the first over `threshold` to claim its
    object. It gets no second choice.
    """
    order = np.argsort(-scores, kind="stable")
    over = np.flatnonzero(iou[order] > threshold)
    ranks = np.sort(over[np.unique(nearest[order][over], return_index=True)[1]])
    precision = np.arange(1, len(ranks) + 1) / (ranks + 1)
    envelope = np.maximum.accumulate(precision[::-1])
    return float(envelope.sum() / objects), len(ranks) / objects
