"""Raw ScanNet v2: a mesh, its segments, their grouping into objects, and an alignment.

A segment is a small patch of the mesh's vertices. The aggregation file lists groups of segments,
and each group is one annotated instance, with a raw name such as 'office chair'.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import orjson

from pvcap.config import Config
from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.columns import checked_rigid_matrix
from pvcap.io.datasets.ply_points import read_surface, scene_from_surface
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.scan_names import SCANNET_NAME
from pvcap.io.datasets.segments import read_segments
from pvcap.io.limits import check_object_ids
from pvcap.io.masks import with_objects
from pvcap.label_names import NYU40
from pvcap.labels import LabelSet

# A scan's files are named by these suffixes, after its own name.
MESH = "_vh_clean_2.ply"
LABELLED_MESH = "_vh_clean_2.labels.ply"
SEGMENTS = "_vh_clean_2.0.010000.segs.json"
AGGREGATION = ".aggregation.json"
INFO = ".txt"

LABEL_MAP = "scannetv2-labels.combined.tsv"
"""The name of the table from ScanNet's raw object names to NYU40 labels."""

# Group 1 is the scan's name, and group 2 the suffix.
_SCAN_FILE = re.compile(f"(.+?)({'|'.join(map(re.escape, (MESH, SEGMENTS, AGGREGATION)))})")


class ScanNetReaderConfig(Config):
    """Settings of the reader of raw ScanNet."""

    label_map: Path | None = None
    """ScanNet's `scannetv2-labels.combined.tsv`. By default, the one in the dataset's folder."""


class ScanNetReader(DatasetReader):
    """Finds raw ScanNet v2 scans."""

    config_class = ScanNetReaderConfig
    looks_for = f"<scan>{MESH} (raw ScanNet)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the raw scans in `folder`. One that is listed for train or val must have labels."""
        all_files = set(folder.files)
        scans = []
        for (name, scan_folder), suffixes in _group_files(folder.files).items():
            if AGGREGATION not in suffixes and scan_folder / (name + LABELLED_MESH) in all_files:
                continue  # the PLY reader reads it
            scan = ScanNetScan.in_folder(name, scan_folder, labelled=False)
            labelled = (
                SEGMENTS in suffixes
                or AGGREGATION in suffixes
                or folder.requires_labels(name)
                # ScanNet aligns only the scans that it labels.
                or (name not in folder.splits and scan.read_alignment() is not None)
            )
            scans.append(replace(scan, labelled=labelled))

        label_map_path = self.config.label_map or find_label_map(folder.files)
        if label_map_path is None or not any(scan.labelled for scan in scans):
            return scans
        label_map = read_label_map(label_map_path)
        return [replace(scan, label_map=label_map) for scan in scans]

    def check_scans(self, folder: DatasetFolder, scans: Sequence[ScanFiles]) -> None:
        """Refuse labelled `scans` if there is no label map, in `folder` or in the settings."""
        has_label_map = self.config.label_map or find_label_map(folder.files)
        if not has_label_map and any(scan.labelled for scan in scans):
            raise PvcapError(
                f"{folder.root}: raw scans need ScanNet's {LABEL_MAP}. "
                "Put it in this folder, or name it with --label-map."
            )


def _group_files(files: Sequence[Path]) -> dict[tuple[str, Path], set[str]]:
    """For each scan's name and folder, the suffixes of the files that it has."""
    suffixes: dict[tuple[str, Path], set[str]] = defaultdict(set)
    for path in files:
        match = _SCAN_FILE.fullmatch(path.name)
        if match and not match[1].endswith("_vh_clean"):
            suffixes[match[1], path.parent].add(match[2])
        elif SCANNET_NAME.fullmatch(path.parent.name) and path.name == path.parent.name + INFO:
            suffixes[path.stem, path.parent].add(INFO)
    return suffixes


def find_label_map(files: Sequence[Path]) -> Path | None:
    """Return the first of `files` that is named as ScanNet's label map, if any."""
    return next((path for path in files if path.name == LABEL_MAP), None)


def read_label_map(path: Path) -> dict[str, int]:
    """Read ScanNet's label map at `path`.

    Returns:
        The NYU40 id of each raw name, in lower case. Ids, because copies of the file differ in
        how they spell NYU40's names.
    """
    with reading(path, "ScanNet's tab-separated label map", csv.Error):
        rows = csv.DictReader(io.StringIO(path.read_text("utf-8-sig").strip()), delimiter="\t")
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        if not {"raw_category", "nyu40id"} <= set(rows.fieldnames):
            raise ValueError("its first line should name raw_category and nyu40id, between tabs")
        label_map = {}
        for row in rows:
            name = (row["raw_category"] or "").strip()
            label = (row["nyu40id"] or "").strip()
            label = label.removesuffix(".0")  # as pandas and spreadsheets may save it
            if not name and not label:
                continue
            if not label.isdecimal() or int(label) >= len(NYU40):
                raise ValueError(f"line {rows.line_num} has '{label}' for nyu40id, not 0 to 40")
            label_map[name.lower()] = int(label)
    return label_map


class _Aggregation(NamedTuple):
    """The groups of an aggregation file, each once.

    Attributes:
        ids: (G,) each group's object id.
        names: Each group's raw name.
        segments: The numbers of each group's segments.
        duplicate_ids: For each group that is listed twice, from the id dropped to the id kept.
    """

    ids: np.ndarray
    names: list[str]
    segments: list[np.ndarray]
    duplicate_ids: dict[int, int]


@dataclass(frozen=True, kw_only=True)
class ScanNetScan(ScanFiles):
    """A raw ScanNet scan. Its `path` is its mesh, and its other files lie beside that.

    Attributes:
        label_map: The NYU40 id of each raw name. A labelled scan needs it.
    """

    label_map: Mapping[str, int] | None = None

    @classmethod
    def in_folder(cls, name: str, folder: Path, labelled: bool) -> Self:
        """Return the scan called `name` in `folder`, with objects if it is `labelled`."""
        return cls(name, folder / (name + MESH), labelled, label_set="scanrefer18")

    def missing_files(self) -> list[Path]:
        """Return the files that the scan lacks. An unlabelled scan needs only its mesh."""
        needed = self._all_files() if self.labelled else [self.path]
        return [path for path in needed if not path.is_file()]

    def inputs(self) -> ScanInputs:
        """Return the scan's four files, and the label map."""
        return ScanInputs(self._all_files(), self.label_map)

    def accepts_class_list(self, path: Path) -> bool:
        """Return False for any `path`, since ScanNet's labels are fixed."""
        return False

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the aligned mesh and its objects. `label_set` must be one over NYU40's labels."""
        label_set.require_nyu40(self.path)
        alignment = self.read_alignment()
        transform = np.eye(4) if alignment is None else alignment
        surface, _ = read_surface(self.path)
        scene = scene_from_surface(self.name, surface, transform)
        scene = replace(scene, label_set=label_set, aligned=alignment is not None)
        if not self.labelled:
            return ScanContents(scene)

        assert self.label_map is not None
        segment_of_point = self._read_segments(len(scene.xyz))
        groups = self._read_aggregation()
        unknown_names = {name for name in groups.names if name.lower() not in self.label_map}
        if unknown_names:
            raise PvcapError(
                f"{self._file(AGGREGATION)}: the label map lacks {first_few(sorted(unknown_names))}"
            )
        group_of_segment = np.full(segment_of_point.max() + 1, -1, np.int32)
        for row, segments in enumerate(groups.segments):
            # A segment that several groups claim goes to the last.
            group_of_segment[segments[(segments >= 0) & (segments < len(group_of_segment))]] = row
        group_of_point = group_of_segment.take(segment_of_point)
        group_labels = np.array([self.label_map[name.lower()] for name in groups.names], np.int16)
        # The appended 0, NYU40's label for none, is for the points of group -1.
        semantic = np.append(group_labels, np.int16(0)).take(group_of_point)
        classes = label_set.classify(group_labels)
        scene = with_objects(scene, group_of_point, semantic, groups.ids, classes, groups.names)
        return ScanContents(scene, duplicate_ids=groups.duplicate_ids)

    def read_alignment(self) -> np.ndarray | None:
        """Read the (4, 4) matrix that aligns the walls with the axes, if the scan has one."""
        path = self._file(INFO)
        if not path.exists():
            return None
        with reading(path, "a scan's info file"):
            line = re.search(r"axisAlignment\s*=(.*)", path.read_text("utf-8-sig"), re.IGNORECASE)
            if line is None:
                return None
            numbers = np.array(line[1].split(), np.float64)
            if len(numbers) != 16:
                raise ValueError(f"axisAlignment has {len(numbers)} numbers, not 16")
        return checked_rigid_matrix(path, numbers.reshape(4, 4))

    def _file(self, suffix: str) -> Path:
        return self.path.parent / (self.name + suffix)

    def _all_files(self) -> list[Path]:
        return [self._file(suffix) for suffix in (MESH, SEGMENTS, AGGREGATION, INFO)]

    def _read_segments(self, num_vertices: int) -> np.ndarray:
        path = self._file(SEGMENTS)
        segments = read_segments(path)
        if len(segments) != num_vertices:
            raise PvcapError(
                f"{path}: lists {len(segments):,} vertices, "
                f"but {self.path.name} has {num_vertices:,}"
            )
        return segments

    def _read_aggregation(self) -> _Aggregation:
        """Groups with the same name and segments are one object, which keeps the first id."""
        path = self._file(AGGREGATION)
        first_id: dict[tuple[str, frozenset[int]], int] = {}
        duplicate_ids = {}
        with reading(path, "a ScanNet aggregation file"):
            for group in orjson.loads(path.read_text("utf-8-sig"))["segGroups"]:
                object_id = int(group["objectId"])
                name = str(group["label"]).strip()
                segments = frozenset(map(int, group["segments"]))
                kept_id = first_id.setdefault((name, segments), object_id)
                if kept_id != object_id:
                    duplicate_ids[object_id] = kept_id
            ids = np.array(list(first_id.values()), np.int64)
            group_segments = [np.fromiter(segments, np.int64) for _, segments in first_id]
            if len(set(first_id.values())) != len(ids):
                raise ValueError("two different objects have the same objectId")
        check_object_ids(path, ids)
        names = [name for name, _ in first_id]
        return _Aggregation(ids, names, group_segments, duplicate_ids)
