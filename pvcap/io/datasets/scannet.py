"""Raw ScanNet v2: a mesh, its segments, their grouping into objects, and an alignment."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import orjson

from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.columns import rigid_matrix
from pvcap.io.datasets.ply_scan import read_surface, scene_of
from pvcap.io.datasets.reader import SCANNET_NAME, Reading, require_nyu40
from pvcap.io.datasets.segments import read_segments
from pvcap.io.limits import check_object_ids
from pvcap.io.masks import with_objects
from pvcap.label_names import NYU40
from pvcap.labels import LabelSet

MESH = "_vh_clean_2.ply"
LABELLED_MESH = "_vh_clean_2.labels.ply"
SEGMENTS = "_vh_clean_2.0.010000.segs.json"
AGGREGATION = ".aggregation.json"
INFO = ".txt"
LABEL_MAP = "scannetv2-labels.combined.tsv"


_PART = re.compile(f"(.+?)({'|'.join(map(re.escape, (MESH, SEGMENTS, AGGREGATION)))})")


def find(
    files: Sequence[Path], splits: Mapping[str, str], label_map: Path | None
) -> list["RawScan"]:
    """The raw scans among `files`. One that `splits` puts in train or val must have labels."""
    suffixes: dict[tuple[str, Path], set[str]] = defaultdict(set)
    for path in files:
        if (match := _PART.fullmatch(path.name)) and not match[1].endswith("_vh_clean"):
            suffixes[match[1], path.parent].add(match[2])
        elif SCANNET_NAME.fullmatch(path.parent.name) and path.name == path.parent.name + INFO:
            suffixes[path.stem, path.parent].add(INFO)
    present = set(files)
    for (name, folder), found in list(suffixes.items()):
        if AGGREGATION not in found and folder / (name + LABELLED_MESH) in present:
            del suffixes[name, folder]  # `labelled_ply` reads it
    labelled = {
        (name, folder): bool(found & {SEGMENTS, AGGREGATION})
        or splits.get(name, "test") != "test"
        # ScanNet aligns only the scans that it labels.
        or (name not in splits and RawScan(name, folder, False).alignment() is not None)
        for (name, folder), found in suffixes.items()
    }
    label_map = label_map or next((path for path in files if path.name == LABEL_MAP), None)
    mapping = read_label_map(label_map) if label_map and any(labelled.values()) else None
    return [RawScan(*key, has_labels, mapping) for key, has_labels in labelled.items()]


def read_label_map(path: Path) -> dict[str, int]:
    """From each raw name to its NYU40 id. Ids, because copies differ in how they spell names."""
    with reading(path, "ScanNet's tab-separated label map", csv.Error):
        rows = csv.DictReader(io.StringIO(path.read_text("utf-8-sig").strip()), delimiter="\t")
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        if not {"raw_category", "nyu40id"} <= set(rows.fieldnames):
            raise ValueError("its first line should name raw_category and nyu40id, between tabs")
        label_map = {}
        for row in rows:
            name, label = ((row[column] or "").strip() for column in ("raw_category", "nyu40id"))
            label = label.removesuffix(".0")  # as pandas and spreadsheets may save it
            if not name and not label:
                continue
            if not label.isdecimal() or int(label) >= len(NYU40):
                raise ValueError(f"line {rows.line_num} has '{label}' for nyu40id, not 0 to 40")
            label_map[name.lower()] = int(label)
    return label_map


@dataclass(frozen=True)
class RawScan:
    """The files `<folder>/<name><suffix>`."""

    name: str
    folder: Path
    labelled: bool
    label_map: Mapping[str, int] | None = None
    label_set = "scanrefer18"

    @property
    def path(self) -> Path:
        return self._file(MESH)

    def _file(self, suffix: str) -> Path:
        return self.folder / (self.name + suffix)

    def missing(self) -> list[Path]:
        needed = (MESH, SEGMENTS, AGGREGATION, INFO) if self.labelled else (MESH,)
        return [path for path in map(self._file, needed) if not path.is_file()]

    def inputs(self) -> tuple[list[Path], object]:
        return list(map(self._file, (MESH, SEGMENTS, AGGREGATION, INFO))), self.label_map

    def read(self, labels: LabelSet) -> Reading:
        require_nyu40(self.path, labels)
        alignment = self.alignment()
        transform = np.eye(4) if alignment is None else alignment
        scene = scene_of(self.name, read_surface(self.path)[0], transform)
        scene = replace(scene, label_set=labels, aligned=alignment is not None)
        if not self.labelled:
            return Reading(scene)

        assert self.label_map is not None
        segments = self._segments(len(scene.xyz))
        ids, names, members, aliases = self._groups()
        if unknown := sorted({name for name in names if name.lower() not in self.label_map}):
            raise PvcapError(f"{self._file(AGGREGATION)}: the label map lacks {first_few(unknown)}")
        group_of_segment = np.full(segments.max() + 1, -1, np.int32)
        for row, claimed in enumerate(members):  # a segment claimed twice goes to the last group
            group_of_segment[claimed[(claimed >= 0) & (claimed < len(group_of_segment))]] = row
        group = group_of_segment.take(segments)
        group_labels = np.array([self.label_map[name.lower()] for name in names], np.int16)
        semantic = np.append(group_labels, np.int16(0)).take(group)
        classes = labels.classify(group_labels)
        return Reading(with_objects(scene, group, semantic, ids, classes, names), aliases)

    def alignment(self) -> np.ndarray | None:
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
        return rigid_matrix(path, numbers.reshape(4, 4))

    def _segments(self, vertices: int) -> np.ndarray:
        path = self._file(SEGMENTS)
        segments = read_segments(path)
        if len(segments) != vertices:
            raise PvcapError(
                f"{path}: lists {len(segments):,} vertices, but {self.path.name} has {vertices:,}"
            )
        return segments

    def _groups(self) -> tuple[np.ndarray, list[str], list[np.ndarray], dict[int, int]]:
        """Ids, names and segments, with each object once; and the ids of repeats."""
        path = self._file(AGGREGATION)
        first_id: dict[tuple[str, frozenset[int]], int] = {}
        aliases = {}
        with reading(path, "a ScanNet aggregation file"):
            for group in orjson.loads(path.read_text("utf-8-sig"))["segGroups"]:
                id_ = int(group["objectId"])
                key = str(group["label"]).strip(), frozenset(map(int, group["segments"]))
                if first_id.setdefault(key, id_) != id_:
                    aliases[id_] = first_id[key]
            ids = np.array(list(first_id.values()), np.int64)
            members = [np.fromiter(segments, np.int64) for _, segments in first_id]
            if len(set(first_id.values())) != len(ids):
                raise ValueError("two different objects have the same objectId")
        check_object_ids(path, ids)
        return ids, [name for name, _ in first_id], members, aliases
