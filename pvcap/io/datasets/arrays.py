"""ScanNet as VoteNet, ScanRefer and mmdetection3d preprocess it: a few `.npy` files per scan."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import box_iou, estimate_normals, transform_points, turn_normals
from pvcap.io.colours import to_bytes
from pvcap.io.columns import integers, load_npy, rigid_matrix
from pvcap.io.datasets.reader import Reading
from pvcap.io.limits import check_finite, check_object_ids, check_point_count
from pvcap.io.masks import (
    BY_BOX,
    BY_UNNUMBERED_BOX,
    checked_labels,
    from_boxes,
    from_instances,
    usable_labels,
)
from pvcap.labels import LabelSet
from pvcap.scene import Scene

VERTICES, ALIGNED_VERTICES = "_vert.npy", "_aligned_vert.npy"
BOXES, ALIGNED_BOXES = "_bbox.npy", "_aligned_bbox.npy"
SEMANTIC, INSTANCE = "_sem_label.npy", "_ins_label.npy"
ALIGNMENT = "_axis_align_matrix.npy"

SUFFIXES = ALIGNED_VERTICES, VERTICES, SEMANTIC, INSTANCE, BOXES, ALIGNED_BOXES, ALIGNMENT
_PART = re.compile(f"(.+?)({'|'.join(map(re.escape, SUFFIXES[:4]))})")
_SLACK = 1e-3  # metres by which a box of the full mesh may miss a point of its subsample


def find(files: Sequence[Path], splits: Mapping[str, str]) -> list["ArrayScan"]:
    """The scans among `files`. One that `splits` puts in train or val must have labels."""
    suffixes: dict[tuple[str, Path], set[str]] = defaultdict(set)
    for path in files:
        if match := _PART.fullmatch(path.name):
            suffixes[match[1], path.parent].add(match[2])
    scans = []
    for (name, folder), found in suffixes.items():
        masks = bool(found & {SEMANTIC, INSTANCE})
        by_box = not masks and ArrayScan(name, folder, False).box_file.exists()
        labelled = masks or by_box or splits.get(name, "test") != "test"
        scans.append(ArrayScan(name, folder, labelled, by_box))
    return scans


@dataclass(frozen=True)
class ArrayScan:
    """The files `<folder>/<name><suffix>`."""

    name: str
    folder: Path
    labelled: bool
    by_box: bool = False
    label_set = "scanrefer18"

    @property
    def path(self) -> Path:
        aligned = self._file(ALIGNED_VERTICES)
        return aligned if aligned.exists() else self._file(VERTICES)

    @property
    def box_file(self) -> Path:
        aligned = self._file(ALIGNED_VERTICES).exists() or self._file(ALIGNMENT).exists()
        return self._file(ALIGNED_BOXES if aligned else BOXES)

    def _file(self, suffix: str) -> Path:
        return self.folder / (self.name + suffix)

    def missing(self) -> list[Path]:
        labels = map(self._file, (SEMANTIC, INSTANCE) if self.labelled and not self.by_box else ())
        return [path for path in (self.path, *labels) if not path.is_file()]

    def inputs(self) -> tuple[list[Path], object]:
        return list(map(self._file, SUFFIXES)), None

    def read(self, labels: LabelSet) -> Reading:
        scene = self._points().with_label_set(labels)
        if not self.labelled:
            return Reading(scene)
        if self.by_box:
            return crop_by_box_file(scene, None, self.box_file)
        label_file, id_file = self._file(SEMANTIC), self._file(INSTANCE)
        semantic, strays = usable_labels(label_file, load_npy(label_file), len(scene.xyz), labels)
        instance = integers(id_file, load_npy(id_file), len(scene.xyz))
        check_object_ids(self._file(INSTANCE), instance)
        if (semantic == labels.no_label).all():  # how ScanRefer writes a test scan
            return Reading(scene)
        scene = from_instances(self._file(INSTANCE), scene, semantic, instance - 1)
        objects = replace(scene.objects, boxes=self._boxes(scene))
        return Reading(replace(scene, objects=objects), strays=strays)

    def _points(self) -> Scene:
        table = _vertices(self.path)
        xyz = np.ascontiguousarray(table[:, :3])
        rgb = to_bytes(table[:, 3:6])
        # VoteNet aligns its six columns. ScanRefer keeps nine, and aligns only a second copy.
        is_copy = self.path != self._file(VERTICES)
        has_normals = table.shape[1] == 9
        transform = np.eye(4)
        if is_copy and self._file(VERTICES).exists():
            transform = self._alignment(xyz)
        elif not is_copy and self._file(ALIGNMENT).exists():  # mmdetection3d aligns as it loads
            transform = rigid_matrix(self._file(ALIGNMENT), load_npy(self._file(ALIGNMENT)))
            xyz = transform_points(xyz, transform)
        elif is_copy:
            has_normals = False  # they are in the frame of a file that is not here
        normal = turn_normals(table[:, 6:], transform) if has_normals else estimate_normals(xyz)
        scene = Scene.unlabelled(self.name, xyz, rgb, normal)
        aligned = is_copy or table.shape[1] == 6 or self._file(ALIGNMENT).exists()
        return replace(scene, aligned=aligned, transform=transform)

    def _alignment(self, aligned: np.ndarray) -> np.ndarray:
        """The matrix that the two vertex files imply."""
        path = self._file(VERTICES)
        original = _vertices(path)[:, :3]
        if len(original) == len(aligned):
            step = max(1, len(aligned) // 1000)
            before, after = original[::step].astype(float), aligned[::step].astype(float)
            u, _, vt = np.linalg.svd((after - after.mean(0)).T @ (before - before.mean(0)))
            matrix = np.eye(4)
            matrix[:3, :3] = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
            matrix[:3, 3] = after.mean(0) - matrix[:3, :3] @ before.mean(0)
            if np.abs(transform_points(before, matrix) - after).max() < _SLACK:
                return matrix
        raise PvcapError(f"{path}: does not hold the same points as {self.path.name}")

    def _boxes(self, scene: Scene) -> np.ndarray:
        """The box file's boxes, measured before subsampling; the masks' for those it lacks."""
        boxes, listed = scene.objects.boxes.copy(), box_table(self.box_file)
        if listed.shape[1] == 8:
            row, box = np.nonzero(scene.objects.ids[:, None] == listed[:, 7])
            boxes[row] = listed[box, :6]
            return boxes
        # VoteNet's has no ids. A box belongs to the object of its class that best fills it.
        apart = np.abs(boxes[:, None, :3] - listed[:, :3])
        holds = (apart + boxes[:, None, 3:] / 2 <= listed[:, 3:6] / 2 + _SLACK).all(axis=2)
        labels = listed[:, 6].astype(int).clip(0, len(scene.label_set.labels) - 1)
        holds &= scene.objects.classes[:, None] == scene.label_set.classify(labels)
        fill = box_iou(boxes, listed[:, :6].astype(np.float32)) * holds
        while fill.any():
            best_row, best_box = np.unravel_index(fill.argmax(), fill.shape)
            boxes[best_row] = listed[best_box, :6]
            fill[best_row, :] = fill[:, best_box] = 0
        return boxes


def crop_by_box_file(scene: Scene, semantic: np.ndarray | None, path: Path) -> Reading:
    listed = box_table(path)
    listed = listed[listed[:, 3:6].any(axis=1)]  # an object without points keeps a row of zeros
    if not len(listed) and semantic is None:
        return Reading(scene)
    labels = checked_labels(path, integers(path, listed[:, 6], len(listed)), scene.label_set)
    ids = (
        integers(path, listed[:, 7], len(listed))
        if listed.shape[1] == 8
        else np.arange(len(listed))
    )
    check_object_ids(path, ids)
    return Reading(
        from_boxes(scene, semantic, listed[:, :6], labels, ids),
        remark=BY_BOX if listed.shape[1] == 8 else BY_UNNUMBERED_BOX,
    )


def box_table(path: Path) -> np.ndarray:
    """Rows of centre, size and label, and perhaps the object's id."""
    if not path.exists() or (listed := load_npy(path)).size == 0:
        return np.empty((0, 7))
    if listed.ndim != 2 or listed.shape[1] not in (7, 8):
        raise PvcapError(f"{path}: has shape {listed.shape}, not (boxes, 7) or (boxes, 8)")
    check_finite(path, listed)
    return listed


def _vertices(path: Path) -> np.ndarray:
    table = load_npy(path)
    if table.ndim != 2 or table.shape[1] not in (6, 9) or table.dtype.kind != "f":
        raise PvcapError(
            f"{path}: holds {table.dtype} of shape {table.shape}, "
            "not floats of shape (points, 6) or (points, 9)"
        )
    check_point_count(path, len(table))
    check_finite(path, table)
    if table[:, 3:6].min() < 0 or table[:, 3:6].max() > 255:
        raise PvcapError(f"{path}: columns 3 to 5 must be colours from 0 to 255")
    return table.astype(np.float32)
