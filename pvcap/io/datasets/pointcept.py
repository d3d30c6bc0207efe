"""Pointcept's folders: one for each scan, with one `.npy` file for each per-point array.

Pointcept calls a point's semantic label its segment. `segment20` and `segment200` hold ScanNet's 20
and 200 benchmark labels. Extras are a scene's further per-point arrays.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import estimate_normals, rotate_normals
from pvcap.io import masks, point_labels
from pvcap.io.columns import (
    checked_colours,
    checked_coordinates,
    checked_integers,
    checked_numbers,
    load_npy,
    npy_bytes,
    unreserved_name,
)
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.scan_names import S3DIS_NAME, infer_label_set
from pvcap.io.from_arrays import checked_extras
from pvcap.label_names import NYU40, SCANNET20, SCANNET200
from pvcap.labels import LabelSet
from pvcap.scene import POINT_ARRAYS, Scene

NUM_LABEL_COLUMNS = 3
"""The labels and instance ids that a point has in ScanNet++. The first is the main one."""

_COORDINATES_FILE = "coord.npy"
_SCAN_FILE = re.compile(r"(coord|segment\d*)\.npy")
# By a label set's tuple of label names, the array that holds its labels.
_SEGMENT_ARRAY_OF_LABELS = {NYU40: "segment20", SCANNET200: "segment200"}
_LABEL_SET_OF_SEGMENT_ARRAY = {
    "segment20": "scanrefer18",
    "segment200": "scannet200",
    "segment": None,
}
# An export adds this array, since `segment20` has no label for half of a room's objects.
_NYU40_ARRAY = "nyu40"
_NYU40_OF_SEGMENT = np.array([*map(NYU40.index, SCANNET20), 0], np.int16)  # the last is for -1
_SEGMENT_OF_NYU40 = np.array(
    [SCANNET20.index(name) if name in SCANNET20 else -1 for name in NYU40], np.int16
)


def to_segment(semantic: np.ndarray, label_set: LabelSet) -> np.ndarray:
    """Number labels as Pointcept does: of NYU40 it keeps 20, and has -1 for the rest.

    Args:
        semantic: (N,) each point's label.
        label_set: The label set that the labels belong to.
    """
    return _SEGMENT_OF_NYU40.take(semantic) if label_set.labels == NYU40 else semantic


def _segment20_to_nyu40(path: Path, segment: np.ndarray) -> np.ndarray:
    if segment.max() >= len(SCANNET20):
        raise PvcapError(
            f"{path}: has the label {segment.max()}, and ScanNet's 20 end at 19. "
            "For ScanNet200, build the database with --label-set scannet200."
        )
    return _NYU40_OF_SEGMENT[np.maximum(segment, -1)]


def _load_main_column(path: Path) -> np.ndarray:
    array = load_npy(path)
    return array[:, 0] if array.shape[1:] == (NUM_LABEL_COLUMNS,) else array


class PointceptReader(DatasetReader):
    """Finds scans that are stored as Pointcept's folders."""

    looks_for = f"<scan>/{_COORDINATES_FILE} (Pointcept)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the scans in `folder`. One that is for training or validation must have labels."""
        if any(isinstance(scan, PointceptScan) for scan in folder.earlier_scans):
            return []  # they are of ScanNet++, whose reader left its chunks out
        scan_folders = [path.parent for path in folder.files if _SCAN_FILE.fullmatch(path.name)]
        scans = []
        for scan_folder in dict.fromkeys(scan_folders):
            parent_name = scan_folder.parent.name  # a split, or an area of S3DIS
            name = scan_folder.name
            if S3DIS_NAME.fullmatch(parent_name):
                name = f"{parent_name}_{name}"
            segment_arrays = [
                array_name
                for array_name in _LABEL_SET_OF_SEGMENT_ARRAY
                if (scan_folder / f"{array_name}.npy").exists()
            ]
            label_set = _LABEL_SET_OF_SEGMENT_ARRAY[segment_arrays[0]] if segment_arrays else None
            requires_labels = folder.splits.get(name, parent_name) in ("train", "val")
            scan = PointceptScan(
                name,
                scan_folder / _COORDINATES_FILE,
                labelled=bool(segment_arrays) or requires_labels,
                label_set=label_set or infer_label_set(name),
            )
            scans.append(scan)
        return scans


class PointceptScan(ScanFiles):
    """A scan as a folder of arrays. Its `path` is the folder's `coord.npy`."""

    @property
    def folder(self) -> Path:
        """The folder of the scan's arrays."""
        return self.path.parent

    def missing_files(self) -> list[Path]:
        """Return the coordinate and label files that the scan lacks."""
        needed = [self.path]
        if self.labelled and not any(self.folder.glob("segment*.npy")):
            needed.append(self.folder / "segment.npy")
        return [path for path in needed if not path.is_file()]

    def inputs(self) -> ScanInputs:
        """Return every array in the scan's folder."""
        return ScanInputs(sorted(self.folder.glob("[!.]*.npy")))

    def accepts_class_list(self, path: Path) -> bool:
        """Return False for any `path` if the scan has ScanNet's 20 or 200 labels."""
        return not any(self.folder.glob("segment20*.npy"))

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the scan with the labels of `label_set`. Other per-point arrays become extras."""
        files = {path.stem: path for path in self.inputs().files if path != self.path}
        segment_name = _SEGMENT_ARRAY_OF_LABELS.get(label_set.labels, "segment")
        segment_file = files.pop(segment_name, None) or files.pop("segment", None)
        instance_file = files.pop("instance", None)
        scene = self._read_points(files).with_label_set(label_set)
        if not self.labelled:
            return ScanContents(scene)
        if segment_file is None:
            raise PvcapError(
                f"{self.folder}: has no {segment_name}.npy, for the label set {label_set.name}"
            )
        return self._add_objects(scene, segment_file, instance_file)

    def _read_points(self, files: dict[str, Path]) -> Scene:
        """An unlabelled scene. Per-point `files` other than colours and normals are extras."""
        xyz = checked_coordinates(self.path, load_npy(self.path))
        rgb = None
        if "color" in files:
            rgb = checked_colours(files["color"], load_npy(files["color"]), len(xyz))
        if "normal" in files:
            normal = checked_numbers(files["normal"], load_npy(files["normal"]), xyz.shape)
            normal = rotate_normals(normal, np.eye(4))  # makes them unit vectors
        else:
            normal = estimate_normals(xyz)

        extras = {}
        for name, path in files.items():
            if name != "color" and name not in POINT_ARRAYS:
                array = load_npy(path)
                if array.shape[:1] == (len(xyz),):
                    extras[name] = array
        return replace(
            Scene.unlabelled(self.name, xyz, rgb, normal),
            extras=checked_extras(self.folder, extras, len(xyz)),
            aligned=self.label_set == "s3dis",
        )

    def _add_objects(
        self, scene: Scene, segment_file: Path, instance_file: Path | None
    ) -> ScanContents:
        label_set = scene.label_set
        num_points = len(scene.xyz)
        is_nyu40 = label_set.labels == NYU40
        segment = _load_main_column(segment_file)
        if is_nyu40:
            segment = point_labels.clean_ids(
                segment_file, segment, num_points, keep_below=len(SCANNET20)
            )
            semantic = _segment20_to_nyu40(segment_file, segment)
            num_invalid = 0
        else:
            semantic, num_invalid = point_labels.clean_labels(
                segment_file, segment, num_points, label_set
            )
        if instance_file is None:
            return ScanContents(
                masks.objects_from_labels(segment_file, scene, semantic),
                assumption=Assumption.CLUSTERED_BY_LABEL,
                num_invalid_labels=num_invalid,
            )

        instance = checked_integers(instance_file, _load_main_column(instance_file), num_points)
        if is_nyu40 and _NYU40_ARRAY in scene.extras:
            extras = dict(scene.extras)
            semantic = checked_integers(self.folder, extras.pop(_NYU40_ARRAY), num_points)
            semantic = point_labels.checked_labels(self.folder, semantic, label_set)
            scene = replace(scene, extras=extras)
            return ScanContents(
                masks.objects_from_instances(instance_file, scene, semantic, instance)
            )
        if is_nyu40 and "segment200" in scene.extras:
            return ScanContents(self._add_scannet200_objects(scene, semantic, instance))
        if self.label_set is None:
            masks.check_ids_are_unique(instance_file, label_set.classify(semantic), instance)
        assumption = None
        if is_nyu40 and ((instance >= 0) & (semantic == 0)).any():
            assumption = Assumption.UNLABELLED_INSTANCES_DROPPED
        scene = masks.objects_from_instances(instance_file, scene, semantic, instance)
        return ScanContents(scene, assumption=assumption, num_invalid_labels=num_invalid)

    def _add_scannet200_objects(
        self, scene: Scene, semantic: np.ndarray, instance: np.ndarray
    ) -> Scene:
        """Make objects that are named by their `segment200` labels.

        The 20 classes leave out ceilings and small things, which ScanNet200 tells apart. In
        `semantic`, which has NYU40's labels, their points are 0.
        """
        path = self.folder / "segment200.npy"
        segment200 = checked_integers(path, scene.extras["segment200"], len(semantic)).clip(-1)
        if segment200.max() >= len(SCANNET200):
            raise PvcapError(
                f"{path}: has the label {segment200.max()}, and ScanNet200's end at 199"
            )
        is_ceiling = (segment200 == SCANNET200.index("ceiling")) & (semantic == 0)
        semantic[is_ceiling] = NYU40.index("ceiling")
        ids, group_of_point = masks.unique_instances(self.folder / "instance.npy", instance)
        nyu40_labels = masks.majority_labels(group_of_point, semantic, len(ids))
        nyu40_labels[nyu40_labels == 0] = NYU40.index("otherprop")
        scannet200_labels = masks.majority_labels(group_of_point, segment200, len(ids))
        names = [
            SCANNET200[fine_label] if fine_label >= 0 else NYU40[nyu40_label]
            for fine_label, nyu40_label in zip(scannet200_labels, nyu40_labels, strict=True)
        ]
        classes = scene.label_set.classify(nyu40_labels)
        return masks.with_objects(scene, group_of_point, semantic, ids, classes, names)


def encode_scene(scene: Scene) -> dict[str, bytes]:
    """Return the contents of Pointcept's files for `scene`, by file name."""
    reserved_names = ("coord", "color", "segment", _NYU40_ARRAY)
    arrays = {unreserved_name(name, reserved_names): extra for name, extra in scene.extras.items()}
    arrays["coord"] = scene.xyz
    arrays["normal"] = estimate_normals(scene.xyz) if scene.normal is None else scene.normal
    if scene.rgb is not None:
        arrays["color"] = scene.rgb
    if scene.labelled:
        segment_name = _SEGMENT_ARRAY_OF_LABELS.get(scene.label_set.labels, "segment")
        arrays[segment_name] = to_segment(scene.semantic, scene.label_set)
        arrays["instance"] = scene.instance
        if scene.label_set.labels == NYU40:
            arrays[_NYU40_ARRAY] = masks.completed_labels(scene)
    folder = f"{scene.split}/{scene.name}"
    return {f"{folder}/{name}.npy": npy_bytes(array) for name, array in arrays.items()}
