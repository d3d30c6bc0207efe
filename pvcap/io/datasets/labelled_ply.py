"""PLY files whose vertices have a label, and perhaps an instance id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry.orientation import snapped
from pvcap.io import masks
from pvcap.io.columns import FARTHEST, unused_name
from pvcap.io.datasets import scannet
from pvcap.io.datasets.ply_scan import read_surface, scene_of
from pvcap.io.datasets.reader import Reading, label_set_by_name
from pvcap.io.from_arrays import checked_extras
from pvcap.io.ply import TYPES, ply_bytes, read_header
from pvcap.io.scans.frame_finding import find_frame
from pvcap.io.scans.hints import Hints
from pvcap.io.scans.surface import Surface
from pvcap.labels import LabelSet
from pvcap.scene import POINT_ARRAYS, Scene

_LABEL = re.compile(
    r"(scalar_)?(sem(antic)?(_?(label|class))?|label|class(ification)?|category)(s|_?id)?", re.I
)
_INSTANCE = re.compile(r"(scalar_)?((ins|inst|instance)(_?label)?|object)(s|_?id)?", re.I)
_STANDARD = {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha"}
_LEAST_FLOOR = 50  # points, to tell which way is up


def find(files: Sequence[Path], hints: Hints) -> list["PlyScan"]:
    """Every PLY file, if any of them has labels. ScanNet's two meshes of a scan count once."""
    meshes = {path for path in files if path.suffix.lower() == ".ply"}
    scans = []
    for path in sorted(meshes):
        if path.name.endswith(scannet.LABELLED_MESH):
            scans.append(PlyScan(path.name.removesuffix(scannet.LABELLED_MESH), path, True, hints))
        elif path.with_name(f"{path.stem}.labels.ply") not in meshes:
            scans.append(PlyScan(path.stem, path, _has_labels(path), hints))
    return scans if any(scan.labelled for scan in scans) else []


def _has_labels(path: Path) -> bool:
    with path.open("rb") as file, suppress(ValueError, PvcapError):  # reading it will say why
        return any(map(_LABEL.fullmatch, read_header(file).vertex_properties))
    return False


@dataclass(frozen=True)
class PlyScan:
    name: str
    path: Path
    labelled: bool
    hints: Hints

    @property
    def label_set(self) -> str | None:
        return label_set_by_name(self.name)

    def missing(self) -> list[Path]:
        return []

    def inputs(self) -> tuple[list[Path], object]:
        if raw := self._raw_scan():
            return [self.path, *raw.inputs()[0]], None
        return [self.path], list(self.hints)

    def _raw_scan(self) -> scannet.RawScan | None:
        """For ScanNet's labelled mesh, the files beside it."""
        is_scannets = self.path.name.endswith(scannet.LABELLED_MESH)
        return scannet.RawScan(self.name, self.path.parent, False) if is_scannets else None

    def read(self, labels: LabelSet) -> Reading:
        surface, properties = read_surface(self.path)
        label, instance = self._one(_LABEL, properties), self._one(_INSTANCE, properties)
        points, semantic, strays = len(surface.xyz), None, 0
        if label is not None:
            semantic, strays = masks.usable_labels(
                f"{self.path}: {label}", properties[label], points, labels
            )
        if raw := self._raw_scan():
            scene = self._scannet_points(raw, surface)
        else:
            floor = (
                surface.xyz[:0]
                if semantic is None
                else surface.xyz[np.isin(semantic, labels.floor)]
            )
            scene = scene_of(self.name, surface, self._upright(surface, floor))
        others = {n: a for n, a in properties.items() if n not in {label, instance, *_STANDARD}}
        scene = replace(scene, extras=checked_extras(self.path, _extras(others), points))
        scene = scene.with_label_set(labels)
        if semantic is None:
            return Reading(scene)
        if instance is None:
            return Reading(
                masks.from_labels(self.path, scene, semantic), {}, masks.BY_CLUSTER, strays
            )
        ids = masks.ids_or_none(f"{self.path}: {instance}", properties[instance], points, 1 << 16)
        masks.check_ids_are_unique(self.path, labels.classify(semantic), ids)
        return Reading(masks.from_instances(self.path, scene, semantic, ids), strays=strays)

    def _scannet_points(self, raw: scannet.RawScan, surface: Surface) -> Scene:
        """Its own colours only show the labels. The true ones are in the plain mesh."""
        rgb = read_surface(raw.path)[0].rgb if raw.path.exists() else None
        if rgb is not None and len(rgb) != len(surface.xyz):
            raise PvcapError(f"{self.path}: does not have the vertices of {raw.path.name}")
        alignment = raw.alignment()
        scene = scene_of(
            self.name, surface._replace(rgb=rgb), np.eye(4) if alignment is None else alignment
        )
        return replace(scene, aligned=alignment is not None)

    def _upright(self, surface: Surface, floor: np.ndarray) -> np.ndarray:
        """The matrix to metres with z up, as `read_scan` finds it. A labelled floor shows up."""
        hints = self.hints
        if hints.up is None and len(floor) >= _LEAST_FLOOR:
            normal = np.linalg.eigh(np.cov(floor.T))[1][:, 0]
            rise = (
                surface.xyz.mean(axis=0, dtype=float) - floor.mean(axis=0, dtype=float)
            ) @ normal
            hints = hints._replace(up=tuple(snapped(-normal if rise < 0 else normal)))
        try:
            matrix = find_frame(surface, hints, align=False, insist=False, far=FARTHEST).matrix
        except PvcapError as error:
            raise PvcapError(f"{self.path}: {error}") from None
        return np.eye(4) if matrix is None else matrix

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
