"""Grounding's Acc@kIoU: the share of sentences whose chosen box overlaps their object enough."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pvcap.geometry.boxes import pair_iou
from pvcap.label_names import INDOOR
from pvcap.metrics.accumulator import ResampledScores, divide_or_nan, weighted_sum
from pvcap.metrics.protocols import THRESHOLDS, reaches_threshold
from pvcap.metrics.records import SentenceKey, described_objects, sentences_by_key
from pvcap.scene import Objects


class ReferredObject(NamedTuple):
    """An object that grounding sentences refer to."""

    row: int
    """Its row among the scene's objects, or -1 if it has no box."""
    class_id: int
    """Its class, as an index into the label set's classes."""
    is_multiple: bool
    """Whether another described object of the scene has that class: ScanRefer's "multiple"."""


def referred_objects(
    objects: Objects, corpus: str | None, class_names: Sequence[str]
) -> dict[int, ReferredObject]:
    """Find the class and the subset, unique or multiple, of each described object of a scene.

    An object without a box, as in a test scan, takes its class from the label of its sentences. If
    that names no class, it takes the last one.

    Args:
        objects: The scene's objects and sentences.
        corpus: The corpus whose sentences count.
        class_names: The label set's classes.

    Returns:
        A record under the id of each described object.
    """
    rows = {}
    class_ids = {}
    for object_id, row, sentences in described_objects(objects, corpus):
        rows[object_id] = row
        label = sentences[0].label
        class_name = INDOOR.get(label, label)
        if row >= 0:
            class_ids[object_id] = int(objects.classes[row])
        elif class_name in class_names:
            class_ids[object_id] = class_names.index(class_name)
        else:
            class_ids[object_id] = len(class_names) - 1
    class_sizes = Counter(class_ids.values())
    return {
        object_id: ReferredObject(rows[object_id], class_id, is_multiple=class_sizes[class_id] > 1)
        for object_id, class_id in class_ids.items()
    }


class GroundingAccumulator:
    """The IoU of every sentence's predicted box with its object. A sentence without one is wrong.

    Args:
        boxes: For each answered sentence, a (6,) float64 box: centre and full sizes, in metres.
        ground_truth: Each scene's objects and sentences.
        corpus: The corpus whose sentences are scored.
        class_names: The label set's classes.

    Attributes:
        counts: The number of scored `sentences`, and of the `multiple` and `unique` among them.
        excluded_keys: The sentences that ReferIt3D's own loader leaves out, since they do not
            mention their object's class.
        num_unanswered: How many scored sentences have no box.
        unknown_keys: The keys in `boxes` that belong to no sentence, sorted.
    """

    def __init__(
        self,
        boxes: Mapping[SentenceKey, np.ndarray],
        ground_truth: Sequence[Objects],
        corpus: str,
        class_names: Sequence[str],
    ) -> None:
        self.excluded_keys: set[SentenceKey] = set()
        self._keys: list[SentenceKey] = []
        scene_ids = []
        class_ids = []
        is_multiple = []
        ious = []
        for scene, objects in enumerate(ground_truth):
            targets = referred_objects(objects, corpus, class_names)
            true_boxes = objects.boxes.astype(float)
            for key, sentence in sentences_by_key(objects, corpus).items():
                if not sentence.names_class:
                    self.excluded_keys.add(key)
                    continue
                target = targets[sentence.object_id]
                has_both_boxes = key in boxes and target.row >= 0
                self._keys.append(key)
                scene_ids.append(scene)
                class_ids.append(target.class_id)
                is_multiple.append(target.is_multiple)
                ious.append(pair_iou(boxes[key], true_boxes[target.row]) if has_both_boxes else 0.0)
        self._scene_ids = np.array(scene_ids, np.int64)
        self._class_ids = np.array(class_ids, np.int64)
        self._is_multiple = np.array(is_multiple, bool)
        self._ious = np.array(ious, float)

        num_multiple = sum(is_multiple)
        self.counts = {
            "sentences": len(self._keys),
            "multiple": num_multiple,
            "unique": len(self._keys) - num_multiple,
        }
        self.num_unanswered = sum(key not in boxes for key in self._keys)
        self.unknown_keys = sorted(boxes.keys() - set(self._keys) - self.excluded_keys)

    def values(self, weights: np.ndarray, class_id: int | None = None) -> ResampledScores:
        """Compute accuracies, under keys such as `acc_unique@0.5` and `acc@0.5`.

        Args:
            weights: (S, B) how often each scene counts in each resample.
            class_id: Score only the sentences about objects of this class.
        """
        if class_id is None:
            is_selected = np.ones(len(self._keys), bool)
        else:
            is_selected = self._class_ids == class_id
        subsets = {
            "acc_unique": is_selected & ~self._is_multiple,
            "acc_multiple": is_selected & self._is_multiple,
            "acc": is_selected,
        }
        scores = {}
        for name, in_subset in subsets.items():
            num_sentences = weighted_sum(in_subset, self._scene_ids, weights)
            for threshold in THRESHOLDS:
                is_correct = in_subset & reaches_threshold(self._ious, threshold)
                num_correct = weighted_sum(is_correct, self._scene_ids, weights)
                scores[f"{name}@{threshold}"] = divide_or_nan(num_correct, num_sentences)
        return scores

    def rows(self) -> list[dict[str, Any]]:
        """List each scored sentence, with its subset and the IoU of its box."""
        return [
            {
                "scene": int(self._scene_ids[row]),
                "object": object_id,
                "class": int(self._class_ids[row]),
                "sentence": annotation_id,
                "subset": "multiple" if self._is_multiple[row] else "unique",
                "iou": float(self._ious[row]),
            }
            for row, (_, object_id, annotation_id) in enumerate(self._keys)
        ]
