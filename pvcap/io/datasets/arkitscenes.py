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
from pvcap.geometry import guess_shell, shell
from pvcap.io.datasets.ply_points import read_surface, scene_from_surface
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.thinning import DENSE_SCAN_THINNING
from pvcap.io.datasets.turned_boxes import TurnedBox, assign_points_to_turned_boxes
from pvcap.io.datasets.wall_alignment import align_with_walls
from pvcap.io.limits import check_object_count
from pvcap.io.masks import with_objects
from pvcap.labels import LABEL_SETS, LabelSet
from pvcap.scene import Scene

MESH = "_3dod_mesh.ply"
"""What follows a video's id in the name of its mesh."""

_ANNOTATION = "_3dod_annotation.json"
_VIDEO_TABLES = ("metadata.csv", "3dod_train_val_splits.csv", "raw_train_val_splits.csv")
_SPLIT_OF_FOLD = {"Training": "train", "Validation": "val"}
_LABEL_SET = LABEL_SETS["arkitscenes"]
_LABEL_OF_SHELL_PART = {shell.FLOOR: "floor", shell.WALL: "wall", shell.CEILING: "ceiling"}
_WORD_SEPARATOR = re.compile(r"[ /-]")  # the benchmark reads each as an underscore


class _Video(NamedTuple):
    visit: str
    fold: str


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
        video_by_id = {}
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
    with reading(path, "ARKitScenes's table of videos, with commas", csv.Error, AttributeError):
        rows = csv.DictReader(path.read_text("utf-8-sig").strip().splitlines())
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        for row in rows:
            # pandas saves ids as 421069.0 if their column has gaps.
            video_id = row["video_id"].strip().removesuffix(".0")
            visit = row["visit_id"].strip().removesuffix(".0")
            fold = row["fold"].strip().capitalize()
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
        box_by_id, names = self._read_boxes()
        surface, _ = read_surface(self.path)
        scene = align_with_walls(scene_from_surface(self.name, surface, np.eye(4)))
        scene = replace(scene, label_set=_LABEL_SET)
        if not box_by_id:
            note = "the annotators drew no boxes or skipped the scan, so it is unlabelled"
            return ScanContents(scene.with_label_set(label_set), notes=[note])

        box_of_point = assign_points_to_turned_boxes(surface.xyz, list(box_by_id.values()))
        scene = _add_objects(scene, box_of_point, np.array(list(box_by_id)), names)
        notes = []
        if len(scene.objects) < len(box_by_id):
            notes.append("some boxes hold no points, and so make no object")
        return ScanContents(
            scene.with_label_set(label_set),
            assumption=Assumption.CROPPED_BY_TURNED_BOXES,
            notes=notes,
        )

    @property
    def _annotation_file(self) -> Path:
        return self.path.with_name(self.name + _ANNOTATION)

    def _read_boxes(self) -> tuple[dict[int, TurnedBox], list[str]]:
        """The boxes of the benchmark's classes, by their place in the file, and their names."""
        path = self._annotation_file
        box_by_id = {}
        names = []
        with reading(path, "an ARKitScenes annotation", AttributeError):
            annotation = orjson.loads(path.read_text("utf-8-sig"))
            entries = [] if annotation.get("skipped") else annotation["data"]
            check_object_count(path, len(entries))
            for object_id, entry in enumerate(entries):
                name = _WORD_SEPARATOR.sub("_", entry["label"])
                if name in _LABEL_SET.classes:
                    box = entry["segments"]["obbAligned"]  # `obb` is in another frame and unit
                    box_by_id[object_id] = TurnedBox.parse(
                        box["centroid"], box["axesLengths"], box["normalizedAxes"]
                    )
                    names.append(name)
        return box_by_id, names


def _add_objects(
    scene: Scene, box_of_point: np.ndarray, ids: np.ndarray, names: Sequence[str]
) -> Scene:
    """Make an object of each box's points but for the floor's, and guess the rest of the room."""
    shell_part = guess_shell(scene.xyz, is_background=box_of_point < 0)
    semantic = np.full(len(scene.xyz), _LABEL_SET.no_label, np.int16)
    for part, label_name in _LABEL_OF_SHELL_PART.items():
        semantic[shell_part == part] = _LABEL_SET.labels.index(label_name)

    box_of_point = np.where(shell_part == shell.FLOOR, -1, box_of_point)
    box_labels = np.array([_LABEL_SET.labels.index(name) for name in names])
    is_in_box = box_of_point >= 0
    semantic[is_in_box] = box_labels[box_of_point[is_in_box]]
    return with_objects(scene, box_of_point, semantic, ids, _LABEL_SET.classify(box_labels), names)
