"""ScanNet as VoteNet and ScanRefer preprocess it: a few `.npy` files per scan, in one folder."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import box_iou, estimate_normals, transform_points, turn_normals
from pvcap.io.limits import check_finite, check_object_ids, check_point_count
from pvcap.io.scan import Reading, with_objects
from pvcap.labels import NYU40, LabelSet
from pvcap.scene import Scene

VERTICES = "_vert.npy"
ALIGNED_VERTICES = "_aligned_vert.npy"
SEMANTIC = "_sem_label.npy"
INSTANCE = "_ins_label.npy"

_SLACK = 1e-3  # metres by which a box of the full mesh may miss a point of its subsample


@dataclass(frozen=True)
class ArrayScan:
    """The files `<folder>/<name><suffix>`."""

    name: str
    folder: Path
    labelled: bool

    @property
    def path(self) -> Path:
        aligned = self._file(ALIGNED_VERTICES)
        return aligned if aligned.exists() else self._file(VERTICES)

    def _file(self, suffix: str) -> Path:
        return self.folder / (self.name + suffix)

    def missing(self) -> list[Path]:
        labels = map(self._file, (SEMANTIC, INSTANCE) if self.labelled else ())
        return [path for path in (self.path, *labels) if not path.is_file()]

    def read(self, labels: LabelSet) -> Reading:
        scene = replace(self._points(), label_set=labels)
        if not self.labelled:
            return Reading(scene)
        semantic, instance = (self._labels(name, len(scene.xyz)) for name in (SEMANTIC, INSTANCE))
        if semantic.min() < 0 or semantic.max() >= len(NYU40):
            raise PvcapError(f"{self._file(SEMANTIC)}: labels must be NYU40 ids, from 0 to 40")
        check_object_ids(self._file(INSTANCE), instance)
        if not semantic.any():  # how ScanRefer writes a test scan
            return Reading(scene)

        present = np.flatnonzero(np.bincount(instance)[1:])
        row_of_label = np.full(instance.max() + 1, -1, np.int32)
        row_of_label[present + 1] = np.arange(len(present))
        group = row_of_label.take(instance)
        cells = (group + 1) * len(NYU40) + semantic
        votes = np.bincount(cells, minlength=(len(present) + 1) * len(NYU40))
        majority = votes.reshape(-1, len(NYU40))[1:].argmax(axis=1)
        names = [NYU40[label] for label in majority]
        scene = with_objects(scene, group, semantic, present, majority, names)
        return Reading(replace(scene, objects=replace(scene.objects, boxes=self._boxes(scene))))

    def _points(self) -> Scene:
        table = _vertices(self.path)
        xyz = np.ascontiguousarray(table[:, :3])
        rgb = table[:, 3:6].round().astype(np.uint8)
        # VoteNet aligns its six columns. ScanRefer keeps nine, and aligns only a second copy.
        is_copy = self.path != self._file(VERTICES)
        has_normals = table.shape[1] == 9
        transform = np.eye(4)
        if is_copy and self._file(VERTICES).exists():
            transform = self._alignment(xyz)
        elif is_copy:
            has_normals = False  # they are in the frame of a file that is not here
        normal = turn_normals(table[:, 6:], transform) if has_normals else estimate_normals(xyz)
        scene = Scene.unlabelled(self.name, xyz, rgb, normal)
        return replace(scene, aligned=is_copy or table.shape[1] == 6, transform=transform)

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

    def _labels(self, suffix: str, points: int) -> np.ndarray:
        path = self._file(suffix)
        labels = _load(path)
        if labels.shape != (points,) or labels.dtype.kind not in "iu":
            raise PvcapError(
                f"{path}: holds {labels.dtype} of shape {labels.shape}, "
                f"not one integer for each of the {points:,} points of {self.path.name}"
            )
        return labels.astype(np.int64)

    def _boxes(self, scene: Scene) -> np.ndarray:
        """The box file's boxes, measured before subsampling; the masks' for those it lacks."""
        path = self.path.with_name(self.path.name.removesuffix("vert.npy") + "bbox.npy")
        boxes = scene.objects.boxes.copy()
        if not path.exists() or (listed := _load(path)).size == 0:
            return boxes
        if listed.ndim != 2 or listed.shape[1] not in (7, 8):
            raise PvcapError(f"{path}: has shape {listed.shape}, not (boxes, 7) or (boxes, 8)")
        check_finite(path, listed)
        if listed.shape[1] == 8:
            row, box = np.nonzero(scene.objects.ids[:, None] == listed[:, 7])
            boxes[row] = listed[box, :6]
            return boxes
        # VoteNet's has no ids. A box belongs to the object of its class that best fills it.
        apart = np.abs(boxes[:, None, :3] - listed[:, :3])
        holds = (apart + boxes[:, None, 3:] / 2 <= listed[:, 3:6] / 2 + _SLACK).all(axis=2)
        labels = listed[:, 6].astype(int).clip(0, len(NYU40) - 1)
        holds &= scene.objects.classes[:, None] == scene.label_set.classify(labels)
        fill = box_iou(boxes, listed[:, :6].astype(np.float32)) * holds
        while fill.any():
            best_row, best_box = np.unravel_index(fill.argmax(), fill.shape)
            boxes[best_row] = listed[best_box, :6]
            fill[best_row, :] = fill[:, best_box] = 0
        return boxes


def _load(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array of numbers"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def _vertices(path: Path) -> np.ndarray:
    table = _load(path)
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
