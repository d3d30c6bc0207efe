"""ARKitScenes: for each video, a mesh without labels, and turned boxes round its furniture.

A visit is a trip to one room, on which several videos were taken. A table gives each video's visit
and its fold, which is its split.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from pvcap.errors import reading
from pvcap.io.datasets.ply_points import read_surface, scene_from_surface
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.thinning import DENSE_SCAN_THINNING
from pvcap.io.datasets.turned_boxes import TurnedBox, objects_from_turned_boxes
from pvcap.io.datasets.wall_alignment import align_with_walls
from pvcap.io.limits import check_object_count
from pvcap.labels import LABEL_SETS, LabelSet

MESH = "_3dod_mesh.ply"
"""What follows a video's id in the name of its mesh."""

_ANNOTATION = "_3dod_annotation.json"
_VIDEO_TABLES = ("metadata.csv", "3dod_train_val_splits.csv", "raw_train_val_splits.csv")
_SPLIT_OF_FOLD = {"Training": "train", "Validation": "val"}
_LABEL_SET = LABEL_SETS["arkitscenes"]
_WORD_SEPARATOR = re.compile(r"[ /-]")  # the benchmark reads each as an underscore


class _Video(NamedTuple):
    visit: str
    fold: str


class _Annotation(NamedTuple):
    """The K boxes of a video that are of the benchmark's classes."""

    ids: list[int]  # each box's place in the file
    names: list[str]
    boxes: list[TurnedBox]
    has_other_classes: bool


class ARKitScenesReader(DatasetReader):
    """Finds the videos of ARKitScenes, in its `3dod` or its `raw` download."""

    looks_for = f"<video>{MESH} (ARKitScenes)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the videos in `folder` that have a mesh or an annotation."""
        meshes = dict.fromkeys(
            path.with_name(path.name.removesuffix(suffix) + MESH)
            for path in folder.files
            for suffix in (MESH, _ANNOTATION)
            if path.name.endswith(suffix)
        )
        if not meshes:
            return []
        video_by_id: dict[str, _Video] = {}
        for table in folder.find_files(*_VIDEO_TABLES):
            video_by_id |= _read_video_table(table)

        scans = []
        for mesh in meshes:
            video_id = mesh.name.removesuffix(MESH)
            video = video_by_id.get(video_id)
            fold = video.fold if video else mesh.parent.parent.name
            scan = ARKitScenesScan(
                video_id,
                mesh,
                label_set=_LABEL_SET,
                split=_SPLIT_OF_FOLD.get(fold),
                room=video.visit if video else None,
                missing_room_list=None if video_by_id else _VIDEO_TABLES[0],
                thinning=DENSE_SCAN_THINNING,
            )
            scans.append(scan)
        return scans


def _read_video_table(path: Path) -> dict[str, _Video]:
    video_by_id = {}
    with reading(path, "ARKitScenes's table of videos, with commas", csv.Error):
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip(" \t,")]
        rows = csv.DictReader(lines, restval="")
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        for row in rows:
            # pandas saves ids as 421069.0 if their column has gaps.
            video_id = row["video_id"].strip().removesuffix(".0")
            visit = row["visit_id"].strip().removesuffix(".0")
            fold = row["fold"].strip().capitalize()
            if fold not in _SPLIT_OF_FOLD:
                raise ValueError(f"the fold of {video_id} is {fold!r}, not Training or Validation")
            if not visit.isdecimal():  # NA. Any two of these videos may show the same room.
                visit = f"unknown ({fold})"
            video_by_id[video_id] = _Video(f"visit {visit}", fold)
    return video_by_id


class ARKitScenesScan(ScanFiles):
    """One video's scan. Its `path` is its mesh, and its annotation lies beside that."""

    def missing_files(self) -> list[Path]:
        """Return whichever of the mesh and the annotation the scan lacks."""
        return [path for path in self.inputs().files if not path.is_file()]

    def inputs(self) -> ScanInputs:
        """Return the mesh and the annotation."""
        return ScanInputs([self.path, self._annotation_file])

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the aligned mesh and its objects. Labels carry over to `label_set` by name."""
        annotation = _read_annotation(self._annotation_file)
        surface, _ = read_surface(self.path)
        scene = align_with_walls(scene_from_surface(self.name, surface, np.eye(4)))
        scene = replace(scene, label_set=_LABEL_SET)
        notes = []
        if annotation.has_other_classes:
            notes.append("boxes that are of none of the benchmark's classes were left out")
        if not annotation.boxes:
            notes.append("the annotation is empty or marked as skipped, so there are no labels")
            return ScanContents(scene.with_label_set(label_set), notes=notes)

        boxes = [box.transformed(scene.transform) for box in annotation.boxes]
        scene = objects_from_turned_boxes(scene, boxes, annotation.ids, annotation.names)
        if len(scene.objects) < len(annotation.boxes):
            notes.append("some boxes hold no points, and so make no object")
        return ScanContents(
            scene.with_label_set(label_set),
            assumption=Assumption.CROPPED_BY_TURNED_BOXES,
            notes=notes,
        )

    @property
    def _annotation_file(self) -> Path:
        return self.path.with_name(self.name + _ANNOTATION)


def _read_annotation(path: Path) -> _Annotation:
    ids = []
    names = []
    boxes = []
    with reading(path, "an ARKitScenes annotation", AttributeError):
        content = orjson.loads(path.read_text("utf-8-sig"))
        entries = [] if content.get("skipped") else content["data"]
        check_object_count(path, len(entries))
        for object_id, entry in enumerate(entries):
            name = _WORD_SEPARATOR.sub("_", str(entry["label"]).strip().lower())
            if name not in _LABEL_SET.classes:
                continue
            box = entry["segments"]["obbAligned"]  # in the mesh's frame, unlike `obb`
            ids.append(object_id)
            names.append(name)
            boxes.append(
                TurnedBox.parse(box["centroid"], box["axesLengths"], box["normalizedAxes"])
            )
    return _Annotation(ids, names, boxes, has_other_classes=len(boxes) < len(entries))
