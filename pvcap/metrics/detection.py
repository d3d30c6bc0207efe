"""Average precision and recall, as VoteNet computes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pvcap.geometry import box_iou
from pvcap.metrics.protocols import THRESHOLDS
from pvcap.metrics.records import Predictions
from pvcap.metrics.tally import Values, share
from pvcap.runtime import jit
from pvcap.scene import Objects


class Detection:
    """Each box is a detection of every class. A class with no objects is left out of the mean."""

    def __init__(self, predictions: Sequence[Predictions], truths: Sequence[Objects]) -> None:
        self._truths, size = truths, predictions[0].class_scores.shape[1]
        self._objects = np.array(
            [np.bincount(t.classes.astype(int), minlength=size) for t in truths]
        )
        # For each box and class: the object of that class that it overlaps most, and by how much.
        nearest, overlap, first = [], [], 0
        self._best = []
        for said, truth in zip(predictions, truths, strict=True):
            iou = box_iou(said.boxes, truth.boxes)
            self._best.append(iou.max(axis=0, initial=0))
            best, row = _nearest_by_class(iou, truth.classes.astype(np.int64), size)
            nearest.append(row + first)
            overlap.append(best)
            first += len(truth)
        self._scenes = np.arange(len(truths)).repeat(list(map(len, predictions)))
        scores = np.concatenate([said.class_scores for said in predictions]).T
        columns = zip(scores, np.concatenate(nearest).T, np.concatenate(overlap).T, strict=True)
        self._ranked = {
            category: _ranked(*column)
            for category, column in enumerate(columns)
            if self._objects[:, category].any()
        }

    def values(self, weights: np.ndarray, category: int | None = None) -> Values:
        found: Values = {}
        for number, threshold in enumerate(THRESHOLDS):
            sums, classes = np.zeros((2, weights.shape[1])), np.zeros(weights.shape[1])
            for own, (order, hits) in self._ranked.items():
                if category in (None, own):
                    objects = self._objects[:, own] @ weights
                    sums += _area(self._scenes[order], hits[number], weights) / np.maximum(
                        objects, 1
                    )
                    classes += objects > 0
            found[f"map@{threshold}"], found[f"ar@{threshold}"] = share(sums, classes)
        return found

    def rows(self) -> list[dict[str, Any]]:
        """Each object, with the IoU of the box that overlaps it most."""
        return [
            {"scene": scene, "object": id_, "class": category, "iou": iou}
            for scene, (truth, best) in enumerate(zip(self._truths, self._best, strict=True))
            for id_, category, iou in zip(
                *(a.tolist() for a in (truth.ids, truth.classes, best)), strict=True
            )
        ]


def _ranked(
    scores: np.ndarray, nearest: np.ndarray, iou: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One class's detections, best first, and whether each is a hit at each threshold.

    A hit is the first over the threshold to claim its object. It gets no second choice.
    """
    order, hits = np.argsort(-scores, kind="stable"), np.zeros((len(THRESHOLDS), len(scores)), bool)
    for own, threshold in zip(hits, THRESHOLDS, strict=True):
        over = np.flatnonzero(iou[order] > threshold)
        own[over[np.unique(nearest[order][over], return_index=True)[1]]] = True
    needed = np.flatnonzero(hits.any(axis=0)).max(initial=-1) + 1
    return order[:needed], hits[:, :needed].copy()


@jit.kernel
def _nearest_by_class(
    iou: np.ndarray, classes: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    best, rows = np.zeros((len(iou), size)), np.zeros((len(iou), size), np.int64)
    for i in range(len(iou)):
        for j, category in enumerate(classes):
            if iou[i, j] > best[i, category]:
                best[i, category], rows[i, category] = iou[i, j], j
    return best, rows


@jit.kernel(error_model="numpy")
def _area(scenes: np.ndarray, hits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(2, resamples): the sum of the precision envelope over the hits, and their number."""
    size = weights.shape[1]
    result, envelope = np.zeros((2, size)), np.zeros(size)
    found, ranks = np.zeros(size), np.zeros(size)
    for i, scene in enumerate(scenes):
        for b in range(size):
            ranks[b] += weights[scene, b]
        for b in range(size if hits[i] else 0):
            found[b] += weights[scene, b]
            result[1, b] = found[b]
    for i in range(len(scenes) - 1, -1, -1):
        own = weights[scenes[i]]
        for b in range(size if hits[i] else 0):
            envelope[b] = max(envelope[b], found[b] / max(ranks[b], 1.0))
            result[0, b] += envelope[b] * own[b]
            found[b] -= own[b]
        for b in range(size):
            ranks[b] -= own[b]
    return result
