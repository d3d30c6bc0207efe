"""Pointcept's folders: one for each scan, with one `.npy` file for each per-point array."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import estimate_normals, turn_normals
from pvcap.io import masks
from pvcap.io.columns import (
    colours,
    coordinates,
    integers,
    load_npy,
    npy_bytes,
    numbers,
    unused_name,
)
from pvcap.io.datasets.reader import S3DIS_NAME, Reading, label_set_by_name
from pvcap.io.from_arrays import checked_extras
from pvcap.label_names import NYU40, SCANNET20, SCANNET200
from pvcap.labels import LabelSet
from pvcap.scene import POINT_ARRAYS, Scene

COORDINATES = "coord.npy"

_SEGMENTS = {NYU40: "segment20", SCANNET200: "segment200"}
_ALL_LABELS = "nyu40"  # an export's, since `segment20` has no label for half of a room's objects
_NYU40_OF_SEGMENT = np.array([*map(NYU40.index, SCANNET20), 0], np.int16)
_SEGMENT_OF_NYU40 = np.array(
    [SCANNET20.index(n) if n in SCANNET20 else -1 for n in NYU40], np.int16
)


def to_segment(semantic: np.ndarray, labels: LabelSet) -> np.ndarray:
    """Our labels as Pointcept numbers them: of NYU40 it keeps 20, and has -1 for the rest."""
    return _SEGMENT_OF_NYU40.take(semantic) if labels.labels == NYU40 else semantic


def from_segment(source: object, segment: np.ndarray, labels: LabelSet) -> np.ndarray:
    if labels.labels != NYU40:
        return masks.checked_labels(source, segment, labels)
    if segment.max() >= len(SCANNET20):
        raise PvcapError(
            f"{source}: has the label {segment.max()}, and ScanNet's 20 end at 19. "
            "For ScanNet200, build the database with --label-set scannet200."
        )
    return _NYU40_OF_SEGMENT[np.maximum(segment, -1)]


def find(files: Sequence[Path], splits: Mapping[str, str]) -> list["PointceptScan"]:
    """The scans among `files`. One that is for training or validation must have labels."""
    scans = []
    for folder in dict.fromkeys(
        p.parent for p in files if re.fullmatch(r"(coord|segment\d*)\.npy", p.name)
    ):
        area = S3DIS_NAME.fullmatch(folder.parent.name)
        name = f"{folder.parent.name}_{folder.name}" if area else folder.name
        segments = [n for n in (*_SEGMENTS.values(), "segment") if (folder / f"{n}.npy").exists()]
        known = {"segment20": "scanrefer18", "segment200": "scannet200"}
        label_set = known.get(segments[0] if segments else "") or label_set_by_name(name)
        labelled = bool(segments) or splits.get(name, folder.parent.name) in ("train", "val")
        scans.append(PointceptScan(name, folder, labelled, label_set))
    return scans


@dataclass(frozen=True)
class PointceptScan:
    name: str
    folder: Path
    labelled: bool
    label_set: str | None

    @property
    def path(self) -> Path:
        return self.folder / COORDINATES

    def missing(self) -> list[Path]:
        lacks_labels = self.labelled and not any(self.folder.glob("segment*.npy"))
        needed = [self.path, *[self.folder / "segment.npy"] * lacks_labels]
        return [path for path in needed if not path.is_file()]

    def inputs(self) -> tuple[list[Path], object]:
        return sorted(self.folder.glob("[!.]*.npy")), None

    def read(self, labels: LabelSet) -> Reading:
        paths = {path.stem: path for path in self.inputs()[0] if path != self.path}
        xyz = coordinates(self.path, load_npy(self.path))
        rgb = (
            colours(path, load_npy(path), len(xyz)) if (path := paths.pop("color", None)) else None
        )
        if path := paths.pop("normal", None):
            normal = turn_normals(numbers(path, load_npy(path), xyz.shape), np.eye(4))
        else:
            normal = estimate_normals(xyz)
        scene = Scene.unlabelled(self.name, xyz, rgb, normal).with_label_set(labels)

        wanted = _SEGMENTS.get(labels.labels, "segment")
        segment = paths.pop(wanted, None) or paths.pop("segment", None)
        instance = paths.pop("instance", None)
        extras = {name: load_npy(path) for name, path in paths.items() if name not in POINT_ARRAYS}
        extras = {n: array for n, array in extras.items() if array.shape[:1] == (len(xyz),)}
        extras = checked_extras(self.folder, extras, len(xyz))
        scene = replace(scene, extras=extras, aligned=self.label_set == "s3dis")
        if not self.labelled:
            return Reading(scene)
        if segment is None:
            raise PvcapError(f"{self.folder}: has no {wanted}.npy, for the label set {labels.name}")
        if labels.labels == NYU40:
            numbers_in_file = masks.ids_or_none(
                segment, load_npy(segment), len(xyz), len(SCANNET20)
            )
            semantic, strays = from_segment(segment, numbers_in_file, labels), 0
        else:
            semantic, strays = masks.usable_labels(segment, load_npy(segment), len(xyz), labels)
        if instance is None:
            return Reading(
                masks.from_labels(segment, scene, semantic), remark=masks.BY_CLUSTER, strays=strays
            )
        ids = integers(instance, load_npy(instance), len(xyz))
        if labels.labels == NYU40 and _ALL_LABELS in extras:
            finer = masks.checked_labels(
                self.folder, integers(self.folder, extras[_ALL_LABELS], len(xyz)), labels
            )
            scene = replace(scene, extras={n: a for n, a in extras.items() if n != _ALL_LABELS})
            return Reading(masks.from_instances(instance, scene, finer, ids))
        if labels.labels == NYU40 and "segment200" in extras:
            fine = self.folder / "segment200.npy"
            return Reading(_with_fine_names(fine, scene, semantic, ids))
        if self.label_set is None:
            masks.check_ids_are_unique(instance, labels.classify(semantic), ids)
        lost = labels.labels == NYU40 and ((ids >= 0) & (semantic == 0)).any()
        return Reading(
            masks.from_instances(instance, scene, semantic, ids),
            remark=masks.UNLABELLED * bool(lost),
            strays=strays,
        )


def _with_fine_names(path: Path, scene: Scene, semantic: np.ndarray, instance: np.ndarray) -> Scene:
    """The 20 classes leave out ceilings and small things, which ScanNet200's names tell apart."""
    fine = integers(path, scene.extras["segment200"], len(semantic)).clip(-1)
    if fine.max() >= len(SCANNET200):
        raise PvcapError(f"{path}: has the label {fine.max()}, and ScanNet200's end at 199")
    semantic[(fine == SCANNET200.index("ceiling")) & (semantic == 0)] = NYU40.index("ceiling")
    ids, group = masks.group_ids(path.with_name("instance.npy"), instance)
    labels = masks.majority(group, semantic, len(ids))
    labels[labels == 0] = NYU40.index("otherprop")
    names = [
        SCANNET200[number] if number >= 0 else NYU40[label]
        for number, label in zip(masks.majority(group, fine, len(ids)), labels, strict=True)
    ]
    return masks.with_objects(scene, group, semantic, ids, scene.label_set.classify(labels), names)


def export(scene: Scene) -> dict[str, bytes]:
    """The contents of a scene's files, by name."""
    normal = estimate_normals(scene.xyz) if scene.normal is None else scene.normal
    arrays = {
        unused_name(n, ("coord", "color", "segment", _ALL_LABELS)): a
        for n, a in scene.extras.items()
    }
    arrays |= {"coord": scene.xyz, "normal": normal}
    if scene.rgb is not None:
        arrays["color"] = scene.rgb
    if scene.labelled:
        name = _SEGMENTS.get(scene.label_set.labels, "segment")
        arrays |= {name: to_segment(scene.semantic, scene.label_set), "instance": scene.instance}
        if scene.label_set.labels == NYU40:
            arrays[_ALL_LABELS] = masks.telling_labels(scene)
    return {f"{scene.split}/{scene.name}/{n}.npy": npy_bytes(array) for n, array in arrays.items()}
