"""The plain Zarr group that `pvcap-mix export --format zarr` writes: its layout, and its reader.

All scenes' points lie end to end, and so do their objects. With S scenes:

    point_offsets, object_offsets   (S + 1,) int64: scene i has the rows offsets[i]:offsets[i + 1]
    points/<name>                   xyz, rgb, normal, instance, semantic
    extras/<name>                   further per-point arrays
    objects/<name>                  id, box, class, name, source_scan, source_id
    scenes/<name>                   transform, labelled, aligned
    present/<path of an array>      (S,) bool, only for a per-point array that some scene lacks

An array of text holds indices into its attribute `strings`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import xxhash
from pydantic import TypeAdapter

from pvcap.errors import PvcapError, reading
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.scan_names import is_valid_scan_name
from pvcap.io.from_arrays import checked_scene
from pvcap.labels import LabelSet
from pvcap.runtime.files import DRAFT_PREFIX
from pvcap.scene import SPLITS, Objects, Scene

FORMAT_NAME = "pvcap-scenes"
"""The value of the group's attribute `format`."""
FORMAT_VERSION = 1
"""The value of the group's attribute `format_version`."""
METADATA_FILE = "zarr.json"
"""The file in which Zarr describes a group or an array."""
GROUP_MEMBERS = (
    "point_offsets",
    "object_offsets",
    "points",
    "extras",
    "objects",
    "scenes",
    "present",
)
"""The arrays and groups that may lie directly in the group."""

_DESCRIPTION_IN_ERRORS = "a Zarr group as pvcap exports it"


class ZarrGroupReader(DatasetReader):
    """Finds the scenes of Zarr groups that pvcap exported."""

    looks_for = "a group from `pvcap-mix export --format zarr`"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the scenes of every finished export in `folder`, or of `folder` itself."""
        scans: list[ScanFiles] = []
        for path in folder.files:
            is_group = path.name == METADATA_FILE and path.with_name("point_offsets").is_dir()
            if is_group and not path.parent.name.startswith(DRAFT_PREFIX):
                with _reading_group(path.parent):
                    scans += _list_scenes(path)
        return scans


@contextmanager
def _reading_group(folder: Path) -> Iterator[None]:
    with reading(folder, _DESCRIPTION_IN_ERRORS, RuntimeError):  # which a damaged chunk raises
        yield


def _list_scenes(metadata_path: Path) -> list["ZarrScan"]:
    attributes = orjson.loads(metadata_path.read_bytes()).get("attributes", {})
    if attributes.get("format") != FORMAT_NAME:
        return []
    if attributes["format_version"] != FORMAT_VERSION:
        raise PvcapError(
            f"{metadata_path.parent}: has export format {attributes['format_version']}, and this "
            f"release reads format {FORMAT_VERSION}. Upgrade pvcap."
        )
    arrays = {name: _open_array(metadata_path.parent, name) for name in attributes["arrays"]}
    for name, array in arrays.items():
        if array.size and array.nchunks_initialized < array.nchunks:  # Zarr would read zeros
            raise PvcapError(f"{metadata_path.parent / name}: lacks chunks. Export it again.")

    label_set = TypeAdapter(LabelSet).validate_python(attributes["label_set"])
    point_offsets = arrays["point_offsets"][:].tolist()
    object_offsets = arrays["object_offsets"][:].tolist()
    labelled = arrays["scenes/labelled"][:].tolist()
    is_present = {
        name.removeprefix("present/"): array[:]
        for name, array in arrays.items()
        if name.startswith("present/")
    }
    data_arrays = [
        name for name in arrays if name.startswith(("points/", "extras/", "objects/", "scenes/"))
    ]
    scans = []
    names_and_splits = zip(attributes["scene_names"], attributes["splits"], strict=True)
    for row, (scene_name, split) in enumerate(names_and_splits):
        if not is_valid_scan_name(scene_name) or split not in SPLITS:
            raise ValueError(f"it has a scene '{scene_name}' in the split '{split}'")
        scan = ZarrScan(
            scene_name,
            metadata_path,
            labelled[row],
            label_set=label_set,
            split=split,
            row=row,
            point_rows=slice(point_offsets[row], point_offsets[row + 1]),
            object_rows=slice(object_offsets[row], object_offsets[row + 1]),
            array_names=tuple(
                name for name in data_arrays if name not in is_present or is_present[name][row]
            ),
        )
        scans.append(scan)
    return scans


def _open_array(folder: Path, name: str) -> Any:
    import zarr  # on use: it is slow to import

    return zarr.open_array(folder, path=name, mode="r", zarr_format=3)


@dataclass(frozen=True, kw_only=True)
class ZarrScan(ScanFiles):
    """One scene of an exported group. Its `path` is the group's `zarr.json`.

    Attributes:
        row: The scene's position in the group.
        point_rows: Its rows of the per-point arrays.
        object_rows: Its rows of the per-object arrays.
        array_names: The paths of the arrays that hold its data.
    """

    row: int
    point_rows: slice
    object_rows: slice
    array_names: tuple[str, ...]

    def accepts_class_list(self, path: Path) -> bool:
        """Return False for any `path`, since the group names its own labels."""
        return False

    def inputs(self) -> ScanInputs:
        """Return checksums of the scene's own rows, since scenes share the group's files."""
        contents: dict[str, Any] = {"label_set": self.label_set}
        for name, array in self._read_arrays().items():
            contents[name] = [
                array.dtype.str,
                array.shape,
                xxhash.xxh3_64_hexdigest(array.tobytes()),
            ]
        return ScanInputs(files=[], settings=contents)

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the scene. If `label_set` is not the group's, labels carry over by their names."""
        assert isinstance(self.label_set, LabelSet)
        arrays = self._read_arrays()
        with _reading_group(self.path.parent):
            source_scans = arrays["objects/source_scan"].tolist()
            objects = Objects(
                ids=arrays["objects/id"],
                boxes=arrays["objects/box"],
                classes=arrays["objects/class"],
                names=tuple(arrays["objects/name"].tolist()),
                source=tuple(zip(source_scans, arrays["objects/source_id"].tolist(), strict=True)),
            )
            scene = Scene(
                name=self.name,
                xyz=arrays["points/xyz"],
                rgb=arrays.get("points/rgb"),
                normal=arrays.get("points/normal"),
                instance=arrays["points/instance"],
                semantic=arrays["points/semantic"],
                objects=objects,
                extras={
                    name.removeprefix("extras/"): array
                    for name, array in arrays.items()
                    if name.startswith("extras/")
                },
                label_set=self.label_set,
                labelled=self.labelled,
                aligned=bool(arrays["scenes/aligned"][0]),
                transform=arrays["scenes/transform"][0],
            )
        scene = checked_scene(scene)
        if label_set != scene.label_set:
            scene = scene.with_label_set(label_set)
        return ScanContents(scene)

    def _read_arrays(self) -> dict[str, np.ndarray]:
        """The scene's rows of each of its arrays, with text in place of indices."""
        rows_by_group = {
            "points": self.point_rows,
            "extras": self.point_rows,
            "objects": self.object_rows,
            "scenes": slice(self.row, self.row + 1),
        }
        arrays = {}
        for name in self.array_names:
            with _reading_group(self.path.parent / name):
                array = _open_array(self.path.parent, name)
                values = array[rows_by_group[name.partition("/")[0]]]
                if "strings" in array.attrs:
                    values = np.array(array.attrs["strings"], str)[values]
            arrays[name] = values
        return arrays
