"""PLY files whose vertices have a label, and perhaps an instance id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import bounds
from pvcap.io import masks
from pvcap.io.columns import FARTHEST, integers, unused_name
from pvcap.io.own import checked_extras
from pvcap.io.ply import TYPES, ply_bytes, read_ply
from pvcap.io.scan import Reading, label_set_by_name
from pvcap.labels import LabelSet
from pvcap.scene import POINT_ARRAYS, Scene

_LABEL = re.compile(
    r"(scalar_)?(sem(antic)?(_?(label|class))?|label|class(ification)?|category)(s|_?id)?", re.I
)
_INSTANCE = re.compile(r"(scalar_)?((ins|inst|instance)(_?label)?|object)(s|_?id)?", re.I)
_STANDARD = {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha"}
_SCANNET = "_vh_clean_2.labels"


def find(files: Sequence[Path]) -> list["PlyScan"]:
    """Every PLY file, if any of them has labels."""
    scans = [
        PlyScan(path.stem.removesuffix(_SCANNET), path, _has_labels(path))
        for path in files
        if path.suffix.lower() == ".ply"
    ]
    return scans if any(scan.labelled for scan in scans) else []


def _has_labels(path: Path) -> bool:
    with reading(path, "a PLY file"), path.open("rb") as file:
        header = file.read(1 << 16).partition(b"end_header")[0].decode("latin-1")
    vertex = re.search(r"element\s+vertex\b(.*?)(?:\belement\b|$)", header, re.S)
    return any(
        map(_LABEL.fullmatch, re.findall(r"property\s+\w+\s+(\S+)", vertex[1] if vertex else ""))
    )


@dataclass(frozen=True)
class PlyScan:
    name: str
    path: Path
    labelled: bool

    @property
    def label_set(self) -> str | None:
        return label_set_by_name(self.name)

    def missing(self) -> list[Path]:
        return []

    def inputs(self) -> tuple[list[Path], object]:
        return [self.path], None

    def read(self, labels: LabelSet) -> Reading:
        transform = np.eye(4)
        xyz, rgb, normal, properties = read_ply(self.path, transform)
        if np.abs(middle := bounds(xyz)[:3]).max() > FARTHEST:  # as on a national grid
            transform[:3, 3] = -middle.round()
            xyz, rgb, normal, properties = read_ply(self.path, transform)
        if self.path.stem.endswith(_SCANNET):
            rgb = None  # these colours only show the labels, and would give them away
        scene = Scene.unlabelled(self.name, xyz, rgb, normal).with_label_set(labels)
        label, instance = self._one(_LABEL, properties), self._one(_INSTANCE, properties)
        others = {n: a for n, a in properties.items() if n not in {label, instance, *_STANDARD}}
        scene = replace(
            scene, transform=transform, extras=checked_extras(self.path, _extras(others), len(xyz))
        )
        if label is None:
            return Reading(scene)
        semantic = integers(f"{self.path}: {label}", properties[label], len(xyz))
        semantic = masks.checked_labels(self.path, semantic, labels)
        if instance is None:
            return Reading(masks.from_labels(self.path, scene, semantic), remark=masks.BY_CLUSTER)
        ids = integers(f"{self.path}: {instance}", properties[instance], len(xyz))
        masks.check_ids_are_unique(self.path, labels.classify(semantic), ids)
        return Reading(masks.from_instances(self.path, scene, semantic, ids))

    def _one(self, pattern: re.Pattern[str], names: Iterable[str]) -> str | None:
        found = list(filter(pattern.fullmatch, names))
        if len(found) > 1:
            raise PvcapError(f"{self.path}: has both {found[0]} and {found[1]}. Rename one.")
        return found[0] if found else None


def _extras(properties: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`feature_0`, `feature_1` and so on are the columns of one array."""
    columns: dict[str, list[np.ndarray]] = defaultdict(list)
    for name, column in properties.items():
        if column.size == len(column) and not column.dtype.hasobject:
            name = re.sub(r"\W", "_", name, flags=re.ASCII)
            stem, _, number = name.rpartition("_")
            in_turn = stem and number == str(len(columns.get(stem, ())))
            columns[stem if in_turn else name].append(column.ravel())
    return {
        name: np.stack(parts, axis=1) if len(parts) > 1 else parts[0].copy()
        for name, parts in columns.items()
        if name not in POINT_ARRAYS
    }


def export(scene: Scene) -> dict[str, bytes]:
    """A binary PLY that `PlyScan` reads back."""
    columns = dict(zip("xyz", scene.xyz.T, strict=True))
    for names, array in (("nx ny nz", scene.normal), ("red green blue", scene.rgb)):
        columns |= {} if array is None else dict(zip(names.split(), array.T, strict=True))
    if scene.labelled:
        columns |= {"label": masks.telling_labels(scene), "instance": scene.instance}
    for name, array in scene.extras.items():
        taken = _LABEL.fullmatch(name) or _INSTANCE.fullmatch(name)
        name = unused_name(name, [*_STANDARD, *[name] * bool(taken)])
        array = array if array.dtype.str[1:] in TYPES else array.astype(np.float64)
        flat = array.reshape(len(array), -1).T
        columns |= (
            {name: array} if array.ndim == 1 else {f"{name}_{k}": c for k, c in enumerate(flat)}
        )
    return {f"{scene.split}/{scene.name}.ply": ply_bytes(columns)}
