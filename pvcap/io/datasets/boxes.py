"""ScanRefer's box files without their points, which is all that scoring needs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.io.columns import checked_integers
from pvcap.io.datasets.box_tables import (
    ALIGNED_BOXES,
    BOXES,
    ID_COLUMN,
    LABEL_COLUMN,
    has_object_ids,
    read_box_table,
)
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles
from pvcap.io.limits import check_object_ids
from pvcap.io.point_labels import checked_labels
from pvcap.labels import LabelSet
from pvcap.scene import Objects, Scene


class BoxFileReader(DatasetReader):
    """Finds box files in a folder that has no scans with points."""

    looks_for = f"<scan>{ALIGNED_BOXES} alone (enough for scoring)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the aligned box files in `folder`, or if there are none at all, the unaligned."""
        if folder.earlier_scans:
            return []
        for suffix in (ALIGNED_BOXES, BOXES):
            paths = [path for path in folder.files if path.name.endswith(suffix)]
            if paths:
                return [
                    BoxFileScan(path.name.removesuffix(suffix), path, label_set="scanrefer18")
                    for path in paths
                ]
        return []


class BoxFileScan(ScanFiles):
    """A scan that has objects and no points. Its `path` is its box file."""

    def accepts_class_list(self, path: Path) -> bool:
        """Return False for any `path`, since ScanNet's labels are fixed."""
        return False

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the boxes that have a class in `label_set`, in the order of their ids."""
        scene = Scene.unlabelled(self.name, np.empty((0, 3), np.float32), rgb=None, normal=None)
        scene = scene.with_label_set(label_set)
        table = read_box_table(self.path)
        if len(table) and not table.any():  # how ScanRefer writes a test scan
            return ScanContents(scene)
        if len(table) and not has_object_ids(table):
            raise PvcapError(
                f"{self.path}: has no object ids for sentences to refer to. Use ScanRefer's "
                f"{ALIGNED_BOXES}, which has 8 columns, or put the scan's other arrays beside it."
            )
        table = table.reshape(-1, 8)  # an empty table may have come with 7 columns
        labels = checked_integers(self.path, table[:, LABEL_COLUMN], len(table))
        labels = checked_labels(self.path, labels, label_set)
        classes = label_set.classify(labels)
        ids = checked_integers(self.path, table[:, ID_COLUMN], len(table))
        check_object_ids(self.path, ids)
        rows = np.array([row for row in np.argsort(ids) if classes[row] >= 0], int)
        if len(set(ids[rows])) < len(rows):
            raise PvcapError(f"{self.path}: two boxes have the same object id")
        objects = Objects(
            ids=ids[rows].astype(np.int32),
            boxes=table[rows, :6].astype(np.float32),
            classes=classes[rows],
            names=tuple(label_set.labels[label] for label in labels[rows]),
            source=tuple((self.name, object_id) for object_id in ids[rows].tolist()),
        )
        is_aligned = self.path.name.endswith(ALIGNED_BOXES)
        return ScanContents(replace(scene, objects=objects, labelled=True, aligned=is_aligned))
