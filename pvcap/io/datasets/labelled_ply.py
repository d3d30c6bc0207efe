"""PLY files whose vertices have a label, and perhaps an instance id.

Other vertex properties become extras, which are a scene's further per-point arrays.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.config import Config
from pvcap.errors import PvcapError
from pvcap.geometry.orientation import snap_to_axis
from pvcap.io import masks, point_labels
from pvcap.io.columns import MAX_COORDINATE_METRES, unreserved_name
from pvcap.io.datasets.ply_points import read_surface, scene_from_surface
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.scan_names import infer_label_set
from pvcap.io.datasets.scannet import LABELLED_MESH, ScanNetScan
from pvcap.io.from_arrays import checked_extras
from pvcap.io.ply import PLY_TYPE_NAMES, ply_bytes, read_header
from pvcap.io.scans.frame_finding import find_frame
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.surface import ScanSurface
from pvcap.labels import LabelSet
from pvcap.scene import POINT_ARRAYS, Scene

_LABEL_PROPERTY = re.compile(
    r"(scalar_)?(sem(antic)?(_?(label|class))?|label|class(ification)?|category)(s|_?id)?", re.I
)
_INSTANCE_PROPERTY = re.compile(r"(scalar_)?((ins|inst|instance)(_?label)?|object)(s|_?id)?", re.I)
_STANDARD_PROPERTIES = {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha"}
_MIN_FLOOR_POINTS = 50  # to tell which way is up
_PLAUSIBLE_ID_LIMIT = 1 << 16  # below it, a type's largest value may be a real instance id


class LabelledPlyReaderConfig(Config):
    """Settings of the reader of labelled PLY files."""

    hints: ScanHints = ScanHints()
    """The files' up direction and units, from `ScanHints.parse`. By default, worked out."""


class LabelledPlyReader(DatasetReader):
    """Finds PLY files with labelled vertices."""

    config_class = LabelledPlyReaderConfig
    looks_for = "PLY files whose vertices have a property named label"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List every PLY file in `folder`, if any of them has labels.

        ScanNet's plain and labelled meshes of a scan count once.
        """
        paths = {path for path in folder.files if path.suffix.lower() == ".ply"}
        if any(not scan.missing_files() for scan in folder.earlier_scans):
            # Beside other scans, PLY files are by-products, unless they are ScanNet's own.
            paths = {path for path in paths if path.name.endswith(LABELLED_MESH)}
        scans = []
        for path in sorted(paths):
            if path.name.endswith(LABELLED_MESH):
                name = path.name.removesuffix(LABELLED_MESH)
                labelled = True
            elif path.with_name(f"{path.stem}.labels.ply") in paths:
                continue
            else:
                name = path.stem
                labelled = _has_label_property(path)
            label_set = infer_label_set(name)
            scans.append(
                PlyScan(name, path, labelled, label_set=label_set, hints=self.config.hints)
            )
        return scans if any(scan.labelled for scan in scans) else []


def _has_label_property(path: Path) -> bool:
    with path.open("rb") as file, suppress(ValueError, PvcapError):  # reading it will say why
        return any(map(_LABEL_PROPERTY.fullmatch, read_header(file).vertex_properties))
    return False


@dataclass(frozen=True, kw_only=True)
class PlyScan(ScanFiles):
    """A scan that is one PLY file.

    Attributes:
        hints: The file's up direction and units, where the user gave them.
    """

    hints: ScanHints

    def inputs(self) -> ScanInputs:
        """Return the file and the hints, or for ScanNet's labelled mesh, the scan's other files."""
        scannet_scan = self._scannet_scan()
        if scannet_scan is not None:
            return ScanInputs([self.path, *scannet_scan.inputs().files])
        return ScanInputs([self.path], settings=list(self.hints))

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the vertices, upright and in metres, and the objects that `label_set` makes."""
        surface, properties = read_surface(self.path)
        num_points = len(surface.xyz)
        label_name = self._find_property(_LABEL_PROPERTY, properties)
        instance_name = self._find_property(_INSTANCE_PROPERTY, properties)
        semantic = None
        num_invalid = 0
        if label_name is not None:
            semantic, num_invalid = point_labels.clean_labels(
                f"{self.path}: {label_name}", properties[label_name], num_points, label_set
            )

        scannet_scan = self._scannet_scan()
        if scannet_scan is not None:
            scene = self._make_scannet_scene(scannet_scan, surface)
        else:
            floor_xyz = surface.xyz[:0]
            if semantic is not None:
                floor_xyz = surface.xyz[np.isin(semantic, label_set.floor)]
            scene = scene_from_surface(self.name, surface, self._find_transform(surface, floor_xyz))
        used_names = {label_name, instance_name, *_STANDARD_PROPERTIES}
        unused = {name: column for name, column in properties.items() if name not in used_names}
        extras = checked_extras(self.path, _stack_extras(unused), num_points)
        scene = replace(scene, extras=extras).with_label_set(label_set)

        if semantic is None:
            return ScanContents(scene)
        if instance_name is None:
            return ScanContents(
                masks.objects_from_labels(self.path, scene, semantic),
                assumption=Assumption.CLUSTERED_BY_LABEL,
                num_invalid_labels=num_invalid,
            )
        source = f"{self.path}: {instance_name}"
        instance = point_labels.clean_ids(
            source, properties[instance_name], num_points, keep_below=_PLAUSIBLE_ID_LIMIT
        )
        masks.check_ids_are_unique(self.path, label_set.classify(semantic), instance)
        scene = masks.objects_from_instances(self.path, scene, semantic, instance)
        return ScanContents(scene, num_invalid_labels=num_invalid)

    def _scannet_scan(self) -> ScanNetScan | None:
        """If this file is ScanNet's labelled mesh, the raw scan that lies beside it."""
        if not self.path.name.endswith(LABELLED_MESH):
            return None
        return ScanNetScan.in_folder(self.name, self.path.parent, labelled=False)

    def _make_scannet_scene(self, scannet_scan: ScanNetScan, surface: ScanSurface) -> Scene:
        """The labelled mesh's colours only show its labels. The true ones are in the plain mesh."""
        rgb = None
        if scannet_scan.path.exists():
            plain_surface, _ = read_surface(scannet_scan.path)
            rgb = plain_surface.rgb
        if rgb is not None and len(rgb) != len(surface.xyz):
            raise PvcapError(f"{self.path}: does not have the vertices of {scannet_scan.path.name}")
        alignment = scannet_scan.read_alignment()
        transform = np.eye(4) if alignment is None else alignment
        scene = scene_from_surface(self.name, surface._replace(rgb=rgb), transform)
        return replace(scene, aligned=alignment is not None)

    def _find_transform(self, surface: ScanSurface, floor_xyz: np.ndarray) -> np.ndarray:
        """The matrix to metres with z up, as in `read_scan`. Floor points show which way is up."""
        hints = self.hints
        if hints.up is None and len(floor_xyz) >= _MIN_FLOOR_POINTS:
            _, principal_axes = np.linalg.eigh(np.cov(floor_xyz.T))
            floor_normal = principal_axes[:, 0]
            scan_centre = surface.xyz.mean(axis=0, dtype=float)
            floor_centre = floor_xyz.mean(axis=0, dtype=float)
            if (scan_centre - floor_centre) @ floor_normal < 0:
                floor_normal = -floor_normal
            hints = hints._replace(up=tuple(snap_to_axis(floor_normal)))
        try:
            matrix = find_frame(
                surface,
                hints,
                align=False,
                require_room=False,
                max_offset_metres=MAX_COORDINATE_METRES,
            ).matrix
        except PvcapError as error:
            raise PvcapError(f"{self.path}: {error}") from None
        return np.eye(4) if matrix is None else matrix

    def _find_property(self, pattern: re.Pattern[str], names: Iterable[str]) -> str | None:
        matches = [name for name in names if pattern.fullmatch(name)]
        if len(matches) > 1:
            raise PvcapError(f"{self.path}: has both {matches[0]} and {matches[1]}. Rename one.")
        return matches[0] if matches else None


def _stack_extras(properties: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Make extras of vertex properties. `feature_0`, `feature_1` and so on become one array."""
    columns_by_extra: dict[str, list[np.ndarray]] = defaultdict(list)
    for name, column in properties.items():
        is_scalar = column.size == len(column) and not column.dtype.hasobject
        if not is_scalar:
            continue
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        stem, _, number = name.rpartition("_")
        is_next_column = stem and number == str(len(columns_by_extra.get(stem, ())))
        columns_by_extra[stem if is_next_column else name].append(column.ravel())
    return {
        name: np.stack(columns, axis=1) if len(columns) > 1 else columns[0].copy()
        for name, columns in columns_by_extra.items()
        if name not in POINT_ARRAYS
    }


def encode_scene(scene: Scene) -> dict[str, bytes]:
    """Return `scene` as a binary PLY file that `PlyScan` reads back, by file name."""
    columns = dict(zip("xyz", scene.xyz.T, strict=True))
    if scene.normal is not None:
        columns.update(zip(("nx", "ny", "nz"), scene.normal.T, strict=True))
    if scene.rgb is not None:
        columns.update(zip(("red", "green", "blue"), scene.rgb.T, strict=True))
    if scene.labelled:
        columns["label"] = masks.completed_labels(scene)
        columns["instance"] = scene.instance
    for name, extra in scene.extras.items():
        reserved_names = set(_STANDARD_PROPERTIES)
        if _LABEL_PROPERTY.fullmatch(name) or _INSTANCE_PROPERTY.fullmatch(name):
            reserved_names.add(name)
        name = unreserved_name(name, reserved_names)
        if extra.dtype.str[1:] not in PLY_TYPE_NAMES:  # without the byte order, as in "f4"
            extra = extra.astype(np.float64)
        if extra.ndim == 1:
            columns[name] = extra
        else:
            for index, column in enumerate(extra.reshape(len(extra), -1).T):
                columns[f"{name}_{index}"] = column
    return {f"{scene.split}/{scene.name}.ply": ply_bytes(columns)}
