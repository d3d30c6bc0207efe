"""S3DIS as Stanford releases it: `Area_1/office_1/Annotations/chair_1.txt`, and so on.

Each file in `Annotations` has the points of one instance, and is named for its label. The file
`office_1.txt` beside that folder has the room's points again, without labels, and is not read.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.geometry import estimate_normals
from pvcap.io.datasets.point_lines import read_point_lines
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.scan_names import S3DIS_NAME
from pvcap.io.datasets.thinning import DENSE_SCAN_THINNING
from pvcap.io.datasets.wall_alignment import align_with_walls
from pvcap.io.limits import check_object_count, check_point_count
from pvcap.io.masks import with_objects
from pvcap.labels import LabelSet
from pvcap.scene import Scene

_ANNOTATIONS = "Annotations"
_ALIGNED_RELEASE = "Aligned_Version"  # ends the name of that release's folder
_INSTANCE_NUMBER = re.compile(r"_\d+$")
_COPY_NUMBER = re.compile(r" \(\d+\)$")  # as in `wall_3 (1).txt`, a second copy in Area_5/office_36
_MISSPELT_NAMES = {"ceiiling": "ceiling", "foor": "floor"}  # in releases before July 2017
_CATCH_ALL_LABEL = "clutter"  # which `stairs` get, as in the usual 13-class benchmark


class S3DISReader(DatasetReader):
    """Finds the rooms of S3DIS, in either of its releases."""

    looks_for = f"Area_<n>/<room>/{_ANNOTATIONS}/*.txt (S3DIS)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the rooms in `folder`, under names such as `Area_1_office_1`."""
        files_by_room: dict[Path, list[Path]] = {}
        for path in folder.files:
            if path.suffix != ".txt":
                continue
            if path.parent.name == _ANNOTATIONS:
                files_by_room.setdefault(path.parent.parent, []).append(path)
            elif path.stem == path.parent.name:  # the room's points, so it should have annotations
                files_by_room.setdefault(path.parent, [])
        return [
            S3DISScan(
                f"{room_folder.parent.name}_{room_folder.name}",
                room_folder / _ANNOTATIONS,
                label_set="s3dis",
                thinning=DENSE_SCAN_THINNING,
                instance_files=_without_copies(files),
            )
            for room_folder, files in files_by_room.items()
            if S3DIS_NAME.fullmatch(room_folder.parent.name)
        ]


def _without_copies(files: Sequence[Path]) -> tuple[Path, ...]:
    stems = {path.stem for path in files}
    return tuple(
        path
        for path in files
        if not (_COPY_NUMBER.search(path.stem) and _COPY_NUMBER.sub("", path.stem) in stems)
    )


@dataclass(frozen=True, kw_only=True)
class S3DISScan(ScanFiles):
    """A room of S3DIS. Its `path` is its `Annotations` folder.

    Attributes:
        instance_files: The file of each instance, by name. An object's id is its place here.
    """

    instance_files: tuple[Path, ...]

    def missing_files(self) -> list[Path]:
        """Return the pattern of the room's annotations, if it has none."""
        return [] if self.instance_files else [self.path / "*.txt"]

    def inputs(self) -> ScanInputs:
        """Return the instances' files, and which release they are from."""
        return ScanInputs(list(self.instance_files), settings=self._is_aligned_release)

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the room. Each file takes the label of its name in `label_set`, or else clutter."""
        check_object_count(self.path, len(self.instance_files))
        scene, point_counts, num_damaged = self._read_points()
        scene = replace(scene, label_set=label_set, aligned=True)
        if not self._is_aligned_release:
            scene = align_with_walls(scene)

        names = [_instance_name(path) for path in self.instance_files]
        labels = np.array([_find_label(name, label_set) for name in names], np.int16)
        ids = np.arange(len(names), dtype=np.int32)
        semantic = labels.repeat(point_counts)
        classes = label_set.classify(labels)
        scene = with_objects(scene, ids.repeat(point_counts), semantic, ids, classes, names)
        if self.thinning is not None:  # already here, since normals take most of the time
            scene = self.thinning.apply(scene)

        has_unlabelled = (labels == label_set.no_label).any()
        return ScanContents(
            replace(scene, normal=estimate_normals(scene.xyz)),
            assumption=Assumption.UNLABELLED_INSTANCES_DROPPED if has_unlabelled else None,
            notes=["a few damaged lines were left out"] if num_damaged else [],
        )

    @property
    def _is_aligned_release(self) -> bool:
        release_folder = self.path.parents[2]
        return release_folder.name.endswith(_ALIGNED_RELEASE)

    def _read_points(self) -> tuple[Scene, list[int], int]:
        """The unlabelled scene, each file's number of points, and the number of damaged lines."""
        instances = []
        num_points = 0
        for path in self.instance_files:
            instances.append(read_point_lines(path))
            num_points += len(instances[-1].xyz)
            if num_points or path == self.instance_files[-1]:  # single files may be empty
                check_point_count(self.path, num_points)
        xyz = np.concatenate([instance.xyz for instance in instances])
        rgb = np.concatenate([instance.rgb for instance in instances])
        return (
            Scene.unlabelled(self.name, xyz, rgb, normal=None),
            [len(instance.xyz) for instance in instances],
            sum(instance.num_damaged for instance in instances),
        )


def _instance_name(path: Path) -> str:
    """`chair`, for `chair_12.txt`."""
    name = _INSTANCE_NUMBER.sub("", _COPY_NUMBER.sub("", path.stem))
    return _MISSPELT_NAMES.get(name, name)


def _find_label(name: str, label_set: LabelSet) -> int:
    for label_name in (name, _CATCH_ALL_LABEL):
        if label_name in label_set.labels:
            return label_set.labels.index(label_name)
    return label_set.no_label
