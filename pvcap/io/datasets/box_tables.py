"""The `_bbox.npy` files of VoteNet, ScanRefer and mmdetection3d: one row for each box."""

from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.io.columns import checked_integers, load_npy
from pvcap.io.datasets.scan_files import Assumption, ScanContents
from pvcap.io.limits import check_finite, check_object_ids
from pvcap.io.masks import objects_from_boxes
from pvcap.io.point_labels import checked_labels
from pvcap.scene import Scene

BOXES = "_bbox.npy"
"""Ends the name of a scan's box file."""
ALIGNED_BOXES = "_aligned_bbox.npy"
"""Ends the name of a scan's file of boxes that were measured after alignment."""

LABEL_COLUMN = 6
"""The column of each box's label. The centre and the sizes come before it."""
ID_COLUMN = 7
"""The column of each box's object id, which VoteNet's files lack."""


def read_box_table(path: Path) -> np.ndarray:
    """Read the box file at `path`.

    Returns:
        (K, 7) or (K, 8): centre and sizes in metres, label, and perhaps the object's id. It has
        no rows if there is no such file.
    """
    if not path.exists():
        return np.empty((0, 7))
    table = load_npy(path)
    if table.size == 0:
        return np.empty((0, 7))
    if table.ndim != 2 or table.shape[1] not in (7, 8):
        raise PvcapError(f"{path}: has shape {table.shape}, not (boxes, 7) or (boxes, 8)")
    check_finite(path, table)
    return table


def has_object_ids(table: np.ndarray) -> bool:
    """Return whether the box `table` has a column of object ids."""
    return table.shape[1] > ID_COLUMN


def crop_by_box_file(scene: Scene, semantic: np.ndarray | None, path: Path) -> ScanContents:
    """Give a scan without instance masks one object for each box in a file.

    Args:
        scene: The scan's points.
        semantic: (N,) each point's label, if the scan has labels.
        path: The box file.
    """
    table = read_box_table(path)
    table = table[table[:, 3:6].any(axis=1)]  # an object without points keeps a row of zeros
    if not len(table) and semantic is None:
        return ScanContents(scene)
    labels = checked_integers(path, table[:, LABEL_COLUMN], len(table))
    labels = checked_labels(path, labels, scene.label_set)
    if has_object_ids(table):
        ids = checked_integers(path, table[:, ID_COLUMN], len(table))
        assumption = Assumption.CROPPED_BY_BOXES
    else:
        ids = np.arange(len(table))
        assumption = Assumption.CROPPED_BY_BOXES_WITHOUT_IDS
    check_object_ids(path, ids)
    scene = objects_from_boxes(scene, semantic, table[:, :6], labels, ids)
    return ScanContents(scene, assumption=assumption)
