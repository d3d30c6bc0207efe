"""mmdetection3d's `.bin` files: points and masks without headers, in three folders.

Its `.pkl` files, which have the boxes and the alignment, are pickles, and are never opened.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import estimate_normals, transform_points
from pvcap.io import masks
from pvcap.io.columns import colours, coordinates, load_npy, rigid_matrix
from pvcap.io.datasets import arrays
from pvcap.io.datasets.reader import Reading, label_set_by_name
from pvcap.io.limits import check_point_count
from pvcap.labels import LabelSet
from pvcap.scene import Scene

_POINTS, _SEMANTIC, _INSTANCE = _FOLDERS = "points", "semantic_mask", "instance_mask"


def find(files: Sequence[Path], splits: Mapping[str, str]) -> list["BinScan"]:
    """The scans among `files`. One that `splits` puts in train or val must have labels."""
    by_name = {path.name: path for path in files if path.suffix == ".npy"}
    found = [path for path in files if path.suffix == ".bin" and path.parent.name in _FOLDERS]
    masked = {(path.stem, path.parents[1]) for path in found if path.parent.name != _POINTS}
    has_instances = {path.parents[1] for path in found if path.parent.name == _INSTANCE}
    scans = []
    for name, root in dict.fromkeys((path.stem, path.parents[1]) for path in found):
        alignment = by_name.get(name + arrays.ALIGNMENT)
        boxes = by_name.get(name + arrays.ALIGNED_BOXES) if alignment else None
        labelled = (name, root) in masked or bool(boxes) or splits.get(name, "test") != "test"
        scans.append(BinScan(name, root, labelled, root in has_instances, alignment, boxes))
    return scans


@dataclass(frozen=True)
class BinScan:
    name: str
    root: Path
    labelled: bool
    has_instances: bool
    """Whether the dataset has instance masks, and so this scan should."""
    alignment: Path | None
    boxes: Path | None

    @property
    def path(self) -> Path:
        return self._file(_POINTS)

    @property
    def label_set(self) -> str | None:
        return label_set_by_name(self.name)

    def _file(self, folder: str) -> Path:
        return self.root / folder / f"{self.name}.bin"

    def missing(self) -> list[Path]:
        needed = 1 if not self.labelled else 3 if self.has_instances else 1 if self.boxes else 2
        return [path for path in map(self._file, _FOLDERS[:needed]) if not path.is_file()]

    def inputs(self) -> tuple[list[Path], object]:
        others = [path for path in (self.alignment, self.boxes) if path]
        return [*map(self._file, _FOLDERS), *others], self.has_instances

    def read(self, labels: LabelSet) -> Reading:
        table = _numbers(self.path, "<f4")
        has_labels = self._file(_SEMANTIC).exists()
        semantic = _numbers(self._file(_SEMANTIC), "<i8") if has_labels else None
        points = len(table) // 6 if semantic is None else len(semantic)
        check_point_count(self.path, points)
        if len(table) not in (3 * points, 6 * points):
            masked = f" for the {points:,} labels of {self._file(_SEMANTIC)}" if has_labels else ""
            raise PvcapError(
                f"{self.path}: holds {len(table):,} floats, not xyz and colour in rows{masked}"
            )
        table = table.reshape(points, -1)
        transform = np.eye(4)
        if self.alignment:
            transform = rigid_matrix(self.alignment, load_npy(self.alignment))
        xyz = transform_points(coordinates(self.path, table[:, :3]), transform)
        rgb = colours(self.path, table[:, 3:], points) if table.shape[1] == 6 else None
        scene = Scene.unlabelled(self.name, xyz, rgb, estimate_normals(xyz)).with_label_set(labels)
        aligned = bool(self.alignment) or self.label_set == "s3dis"
        scene = replace(scene, transform=transform, aligned=aligned)
        if not self.labelled:
            return Reading(scene)
        strays = 0
        if semantic is not None:
            semantic, strays = masks.usable_labels(self._file(_SEMANTIC), semantic, points, labels)
        if self.boxes and not self.has_instances:
            return arrays.crop_by_box_file(scene, semantic, self.boxes)
        assert semantic is not None
        if not self.has_instances:
            return Reading(
                masks.from_labels(self.path, scene, semantic),
                remark=masks.BY_CLUSTER,
                strays=strays,
            )
        instance = _numbers(path := self._file(_INSTANCE), "<i8")
        if len(instance) != points:
            raise PvcapError(f"{path}: holds {len(instance):,} ids for {points:,} points")
        return Reading(masks.from_instances(path, scene, semantic, instance - 1), strays=strays)


def _numbers(path: Path, dtype: str) -> np.ndarray:
    with reading(path, f"a file of {np.dtype(dtype).name}"):
        return np.asarray(np.memmap(path, dtype, "r"))
