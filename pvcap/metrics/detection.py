"""Average precision and recall, as VoteNet computes them.

Shapes: S scenes and B bootstrap resamples of them, as in `pvcap.metrics.accumulator`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pvcap.geometry import box_iou
from pvcap.metrics.accumulator import ResampledScores, divide_or_nan
from pvcap.metrics.protocols import THRESHOLDS
from pvcap.metrics.records import Predictions
from pvcap.runtime import jit
from pvcap.scene import Objects


class _RankedDetections(NamedTuple):
    """One class's D detections, best first, down to the last true positive."""

    order: np.ndarray  # (D,) positions among the boxes of all scenes
    is_true_positive: np.ndarray  # (thresholds, D) bool


class DetectionAccumulator:
    """Every class's ranked detections, from which mAP and average recall follow.

    Each box counts as a detection of every class, with its score for that class. A class that has
    no objects is left out of the means.

    Args:
        predictions: Each scene's boxes and class scores.
        ground_truth: Each scene's objects.
    """

    def __init__(self, predictions: Sequence[Predictions], ground_truth: Sequence[Objects]) -> None:
        num_classes = predictions[0].class_scores.shape[1]
        self._ground_truth = ground_truth
        self._object_counts = np.array(  # (scenes, classes)
            [
                np.bincount(objects.classes.astype(int), minlength=num_classes)
                for objects in ground_truth
            ]
        )
        self._box_scene_ids = np.arange(len(ground_truth)).repeat(list(map(len, predictions)))

        self._best_iou_per_object = []
        scene_targets = []
        scene_target_ious = []
        first_object = 0  # objects are numbered through all scenes
        for predicted, objects in zip(predictions, ground_truth, strict=True):
            iou = box_iou(predicted.boxes, objects.boxes)
            self._best_iou_per_object.append(iou.max(axis=0, initial=0))
            class_ids = objects.classes.astype(np.int64)
            best_iou, best_row = _best_overlap_per_class(iou, class_ids, num_classes)
            scene_targets.append(best_row + first_object)
            scene_target_ious.append(best_iou)
            first_object += len(objects)

        # A box's target in a class is the object of that class which it overlaps most.
        # All three are (boxes, classes).
        scores = np.concatenate([predicted.class_scores for predicted in predictions])
        targets = np.concatenate(scene_targets)
        target_ious = np.concatenate(scene_target_ious)
        self._detections = {
            class_id: _rank(scores[:, class_id], targets[:, class_id], target_ious[:, class_id])
            for class_id in range(num_classes)
            if self._object_counts[:, class_id].any()
        }

    def values(self, weights: np.ndarray, class_id: int | None = None) -> ResampledScores:
        """Compute mAP and average recall, under keys such as `map@0.5` and `ar@0.5`.

        Args:
            weights: (S, B) float64, how often each scene counts in each resample.
            class_id: Score only this class. By default, take the mean over the classes.
        """
        num_resamples = weights.shape[1]
        scores = {}
        for threshold_index, threshold in enumerate(THRESHOLDS):
            sum_of_precisions = np.zeros(num_resamples)
            sum_of_recalls = np.zeros(num_resamples)
            num_classes = np.zeros(num_resamples)
            for detected_class, detections in self._detections.items():
                if class_id not in (None, detected_class):
                    continue
                num_objects = self._object_counts[:, detected_class] @ weights
                area, num_true_positives = _area_under_envelope(
                    self._box_scene_ids[detections.order],
                    detections.is_true_positive[threshold_index],
                    weights,
                )
                sum_of_precisions += area / np.maximum(num_objects, 1)
                sum_of_recalls += num_true_positives / np.maximum(num_objects, 1)
                num_classes += num_objects > 0
            scores[f"map@{threshold}"] = divide_or_nan(sum_of_precisions, num_classes)
            scores[f"ar@{threshold}"] = divide_or_nan(sum_of_recalls, num_classes)
        return scores

    def rows(self) -> list[dict[str, Any]]:
        """List each object, with the IoU of the box that overlaps it most."""
        rows = []
        for scene, objects in enumerate(self._ground_truth):
            ious = self._best_iou_per_object[scene].tolist()
            columns = zip(objects.ids.tolist(), objects.classes.tolist(), ious, strict=True)
            for object_id, class_id, iou in columns:
                rows.append({"scene": scene, "object": object_id, "class": class_id, "iou": iou})
        return rows


def _rank(scores: np.ndarray, targets: np.ndarray, target_ious: np.ndarray) -> _RankedDetections:
    """Sort one class's detections, and mark the true positives at each threshold.

    A detection's target is the object of the class that it overlaps most. The first detection over
    the threshold to claim a target is a true positive. The others get no second choice.
    """
    order = np.argsort(-scores, kind="stable")
    is_true_positive = np.zeros((len(THRESHOLDS), len(scores)), bool)
    for threshold_index, threshold in enumerate(THRESHOLDS):
        overlapping = np.flatnonzero(target_ious[order] > threshold)
        _, first_claims = np.unique(targets[order][overlapping], return_index=True)
        is_true_positive[threshold_index, overlapping[first_claims]] = True
    # What follows the last true positive changes neither precision's envelope nor recall.
    num_needed = np.flatnonzero(is_true_positive.any(axis=0)).max(initial=-1) + 1
    return _RankedDetections(order[:num_needed], is_true_positive[:, :num_needed].copy())


@jit.kernel
def _best_overlap_per_class(
    iou: np.ndarray, class_ids: np.ndarray, num_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each box and class, the highest IoU with an object of that class, and that object's row.

    `iou` is (boxes, objects), and both results are (boxes, classes).
    """
    best_iou = np.zeros((len(iou), num_classes))
    best_row = np.zeros((len(iou), num_classes), np.int64)
    for box in range(len(iou)):
        for row, class_id in enumerate(class_ids):
            if iou[box, row] > best_iou[box, class_id]:
                best_iou[box, class_id] = iou[box, row]
                best_row[box, class_id] = row
    return best_iou, best_row


@jit.kernel(error_model="numpy")
def _area_under_envelope(
    scene_ids: np.ndarray, is_true_positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The precision envelope summed over the true positives, and their number: both (B,).

    `scene_ids` and `is_true_positive` are (D,), for one class's detections, best first. Divided by
    the number of objects, the results are average precision and recall.
    """
    num_resamples = weights.shape[1]
    num_detections = np.zeros(num_resamples)
    num_true_positives = np.zeros(num_resamples)
    for i, scene in enumerate(scene_ids):
        for b in range(num_resamples):
            num_detections[b] += weights[scene, b]
        if is_true_positive[i]:
            for b in range(num_resamples):
                num_true_positives[b] += weights[scene, b]
    total_true_positives = num_true_positives.copy()

    # The envelope is the best precision at this rank or any later one, so walk back up the ranks.
    area = np.zeros(num_resamples)
    envelope = np.zeros(num_resamples)
    for i in range(len(scene_ids) - 1, -1, -1):
        scene_weights = weights[scene_ids[i]]
        if is_true_positive[i]:
            for b in range(num_resamples):
                precision = num_true_positives[b] / max(num_detections[b], 1.0)
                envelope[b] = max(envelope[b], precision)
                area[b] += envelope[b] * scene_weights[b]
                num_true_positives[b] -= scene_weights[b]
        for b in range(num_resamples):
            num_detections[b] -= scene_weights[b]
    return area, total_true_positives
