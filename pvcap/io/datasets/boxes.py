"""ScanRefer's box files without their points, which is all that scoring needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.io.columns import integers
from pvcap.io.datasets.arrays import ALIGNED_BOXES, BOXES, box_table
from pvcap.io.datasets.reader import Reading
from pvcap.io.limits import check_object_ids
from pvcap.io.masks import checked_labels
from pvcap.labels import LabelSet
from pvcap.scene import Objects, Scene


def find(files: Sequence[Path]) -> list["BoxScan"]:
    """Aligned files, or if there are none at all, the unaligned."""
    for suffix in (ALIGNED_BOXES, BOXES):
        if paths := [path for path in files if path.name.endswith(suffix)]:
            return [BoxScan(path.name.removesuffix(suffix), path) for path in paths]
    return []


@dataclass(frozen=True)
class BoxScan:
    name: str
    path: Path
    labelled = True
    label_set = "scanrefer18"

    def missing(self) -> list[Path]:
        return []

    def inputs(self) -> tuple[list[Path], object]:
        return [self.path], None

    def read(self, labels: LabelSet) -> Reading:
        scene = Scene.unlabelled(self.name, np.empty((0, 3), np.float32), None, None)
        scene, listed = scene.with_label_set(labels), box_table(self.path)
        if len(listed) and not listed.any():  # how ScanRefer writes a test scan
            return Reading(scene)
        if len(listed) and listed.shape[1] != 8:
            raise PvcapError(
                f"{self.path}: has no object ids for sentences to refer to. Use ScanRefer's "
                f"{ALIGNED_BOXES}, which has 8 columns, or put the scan's other arrays beside it."
            )
        listed = listed.reshape(-1, 8)
        own = checked_labels(self.path, integers(self.path, listed[:, 6], len(listed)), labels)
        ids, classes = integers(self.path, listed[:, 7], len(listed)), labels.classify(own)
        check_object_ids(self.path, ids)
        rows = np.array([row for row in np.argsort(ids) if classes[row] >= 0], int)
        if len(set(ids[rows])) < len(rows):
            raise PvcapError(f"{self.path}: two boxes have the same object id")
        objects = Objects(
            ids[rows].astype(np.int32),
            listed[rows, :6].astype(np.float32),
            classes[rows],
            tuple(labels.labels[label] for label in own[rows]),
            tuple((self.name, id_) for id_ in ids[rows].tolist()),
        )
        aligned = self.path.name.endswith(ALIGNED_BOXES)
        return Reading(replace(scene, objects=objects, labelled=True, aligned=aligned))
