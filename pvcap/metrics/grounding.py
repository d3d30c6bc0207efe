"""Grounding: the share of sentences whose chosen box overlaps their object enough."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pvcap.geometry.boxes import pair_iou
from pvcap.label_names import INDOOR
from pvcap.metrics.protocols import THRESHOLDS, reaches
from pvcap.metrics.records import SentenceKey, described, keyed
from pvcap.metrics.tally import Values, share, totals
from pvcap.scene import Objects

SUBSETS = ("unique", "multiple", "")


def kinds(
    truth: Objects, corpus: str | None, class_names: Sequence[str]
) -> dict[int, tuple[int, int, bool]]:
    """For each described id: its row or -1, its class, and whether another described has that.

    One without a box has the class of its sentences' label, as in a test scan, or else the last.
    """
    rows, classes = {}, {}
    for id_, row, [caption, *_] in described(truth, corpus):
        rows[id_] = row
        name = INDOOR.get(caption.label, caption.label)
        by_name = class_names.index(name) if name in class_names else len(class_names) - 1
        classes[id_] = int(truth.classes[row]) if row >= 0 else by_name
    counts = Counter(classes.values())
    return {id_: (rows[id_], own, counts[own] > 1) for id_, own in classes.items()}


class Grounding:
    """A sentence without a box is wrong."""

    def __init__(
        self,
        boxes: Mapping[SentenceKey, np.ndarray],
        truths: Sequence[Objects],
        corpus: str,
        class_names: Sequence[str],
    ) -> None:
        self._keys, rows = list[SentenceKey](), []
        self.filtered = set[SentenceKey]()
        """Those that ReferIt3D's own loader leaves out."""
        for scene, truth in enumerate(truths):
            kind, true_boxes = kinds(truth, corpus, class_names), truth.boxes.astype(float)
            for key, caption in keyed(truth, corpus).items():
                if not caption.names_class:
                    self.filtered.add(key)
                    continue
                row, category, multiple = kind[key[1]]
                iou = pair_iou(boxes[key], true_boxes[row]) if key in boxes and row >= 0 else 0.0
                self._keys.append(key)
                rows.append((scene, category, multiple, iou))
        self._scenes, self._classes, self._multiple, self._iou = map(
            np.array, zip(*rows, strict=True)
        )
        self.counts = {"sentences": len(rows), "multiple": int(self._multiple.sum())}
        self.counts["unique"] = len(rows) - self.counts["multiple"]
        self.unanswered = sum(key not in boxes for key in self._keys)
        self.strays = sorted(boxes.keys() - set(self._keys) - self.filtered)

    def values(self, weights: np.ndarray, category: int | None = None) -> Values:
        own, found = (
            np.ones(len(self._iou), bool) if category is None else self._classes == category,
            {},
        )
        for subset, members in zip(SUBSETS, (~self._multiple, self._multiple, True), strict=True):
            sentences = totals(own & members, self._scenes, weights)
            for threshold in THRESHOLDS:
                right = totals(own & members & reaches(self._iou, threshold), self._scenes, weights)
                found[f"acc_{subset}".rstrip("_") + f"@{threshold}"] = share(right, sentences)
        return found

    def rows(self) -> list[dict[str, Any]]:
        """Each sentence, with the IoU of its box."""
        columns = (a.tolist() for a in (self._scenes, self._classes, self._multiple, self._iou))
        return [
            {"scene": scene, "object": id_, "class": category, "sentence": annotation}
            | {"subset": SUBSETS[multiple], "iou": iou}
            for (_, id_, annotation), scene, category, multiple, iou in zip(
                self._keys, *columns, strict=True
            )
        ]
