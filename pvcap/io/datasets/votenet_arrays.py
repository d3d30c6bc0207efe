"""ScanNet as VoteNet, ScanRefer and mmdetection3d preprocess it: a few `.npy` files per scan."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import box_iou, estimate_normals, rotate_normals, transform_points
from pvcap.io.colours import to_uint8
from pvcap.io.columns import checked_integers, checked_rigid_matrix, load_npy
from pvcap.io.datasets.box_tables import (
    ALIGNED_BOXES,
    BOXES,
    ID_COLUMN,
    LABEL_COLUMN,
    crop_by_box_file,
    has_object_ids,
    read_box_table,
)
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs
from pvcap.io.limits import check_finite, check_object_ids, check_point_count
from pvcap.io.masks import objects_from_instances
from pvcap.io.point_labels import clean_labels
from pvcap.labels import LabelSet
from pvcap.scene import Scene

# A scan's files are named by these suffixes, after its own name.
VERTICES = "_vert.npy"
ALIGNED_VERTICES = "_aligned_vert.npy"
SEMANTIC = "_sem_label.npy"
INSTANCE = "_ins_label.npy"
ALIGNMENT = "_axis_align_matrix.npy"

_PER_POINT_SUFFIXES = (ALIGNED_VERTICES, VERTICES, SEMANTIC, INSTANCE)
SUFFIXES = (*_PER_POINT_SUFFIXES, BOXES, ALIGNED_BOXES, ALIGNMENT)
"""The suffix of every file that a scan may have."""

_PER_POINT_FILE = re.compile(f"(.+?)({'|'.join(map(re.escape, _PER_POINT_SUFFIXES))})")
_TOLERANCE_METRES = 1e-3  # by which a box of the full mesh may miss a point of its subsample
_ALIGNMENT_SAMPLE_POINTS = 1000  # roughly how many the alignment is fitted to


class VoteNetReader(DatasetReader):
    """Finds scans that are stored as VoteNet's or ScanRefer's arrays."""

    looks_for = f"<scan>{VERTICES} (VoteNet, ScanRefer)"
    matches_multiview = True

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the scans in `folder`. One that is listed for train or val must have labels."""
        suffixes_by_scan: dict[tuple[str, Path], set[str]] = defaultdict(set)
        for path in folder.files:
            if match := _PER_POINT_FILE.fullmatch(path.name):
                suffixes_by_scan[match[1], path.parent].add(match[2])

        scans = []
        for (name, scan_folder), suffixes in suffixes_by_scan.items():
            path = scan_folder / (name + ALIGNED_VERTICES)
            if not path.exists():
                path = scan_folder / (name + VERTICES)
            scan = VoteNetScan(name, path, label_set="scanrefer18")
            has_masks = SEMANTIC in suffixes or INSTANCE in suffixes
            has_only_boxes = not has_masks and scan.box_file.exists()
            labelled = has_masks or has_only_boxes or folder.requires_labels(name)
            scans.append(replace(scan, labelled=labelled, has_only_boxes=has_only_boxes))
        return scans


@dataclass(frozen=True, kw_only=True)
class VoteNetScan(ScanFiles):
    """A scan as `.npy` files. Its `path` is its aligned vertices, or else its plain ones.

    Attributes:
        has_only_boxes: Whether it has a box file and no masks, so that boxes crop its objects.
    """

    has_only_boxes: bool = False

    @property
    def box_file(self) -> Path:
        """The box file that is in the same coordinate frame as the scene's points."""
        is_aligned = self._file(ALIGNED_VERTICES).exists() or self._file(ALIGNMENT).exists()
        return self._file(ALIGNED_BOXES if is_aligned else BOXES)

    def missing_files(self) -> list[Path]:
        """Return the vertex and mask files that the scan lacks."""
        needed = [self.path]
        if self.labelled and not self.has_only_boxes:
            needed += [self._file(SEMANTIC), self._file(INSTANCE)]
        return [path for path in needed if not path.is_file()]

    def inputs(self) -> ScanInputs:
        """Return every file that the scan may have."""
        return ScanInputs([self._file(suffix) for suffix in SUFFIXES])

    def accepts_class_list(self, path: Path) -> bool:
        """Return whether `path` lies among the arrays. Otherwise their labels are NYU40's."""
        return path.parent == self.path.parent

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the scan's points, and its objects with the classes of `label_set`."""
        scene = self._read_points().with_label_set(label_set)
        if not self.labelled:
            return ScanContents(scene)
        if self.has_only_boxes:
            return crop_by_box_file(scene, semantic=None, path=self.box_file)

        num_points = len(scene.xyz)
        semantic_file = self._file(SEMANTIC)
        semantic, num_invalid = clean_labels(
            semantic_file, load_npy(semantic_file), num_points, label_set
        )
        instance_file = self._file(INSTANCE)
        instance = checked_integers(instance_file, load_npy(instance_file), num_points)
        check_object_ids(instance_file, instance)
        if (semantic == label_set.no_label).all():  # how ScanRefer writes a test scan
            return ScanContents(scene)
        # The file counts instances from 1, and has 0 for none.
        scene = objects_from_instances(instance_file, scene, semantic, instance - 1)
        objects = replace(scene.objects, boxes=self._read_boxes(scene))
        return ScanContents(replace(scene, objects=objects), num_invalid_labels=num_invalid)

    def _file(self, suffix: str) -> Path:
        return self.path.parent / (self.name + suffix)

    def _read_points(self) -> Scene:
        vertices = _read_vertices(self.path)
        xyz = np.ascontiguousarray(vertices[:, :3])
        rgb = to_uint8(vertices[:, 3:6])
        # VoteNet aligns its six columns. ScanRefer keeps nine, and aligns only a second copy.
        is_aligned_copy = self.path != self._file(VERTICES)
        has_normals = vertices.shape[1] == 9
        alignment_file = self._file(ALIGNMENT)
        is_aligned = is_aligned_copy or not has_normals or alignment_file.exists()

        transform = np.eye(4)
        if is_aligned_copy and self._file(VERTICES).exists():
            transform = self._recover_alignment(xyz)
        elif is_aligned_copy:
            has_normals = False  # they are in the frame of a file that is not here
        elif alignment_file.exists():  # mmdetection3d aligns as it loads
            transform = checked_rigid_matrix(alignment_file, load_npy(alignment_file))
            xyz = transform_points(xyz, transform)
        normal = (
            rotate_normals(vertices[:, 6:], transform) if has_normals else estimate_normals(xyz)
        )
        scene = Scene.unlabelled(self.name, xyz, rgb, normal)
        return replace(scene, aligned=is_aligned, transform=transform)

    def _recover_alignment(self, aligned_xyz: np.ndarray) -> np.ndarray:
        """The (4, 4) rigid matrix between the two vertex files, by the Kabsch algorithm."""
        path = self._file(VERTICES)
        original_xyz = _read_vertices(path)[:, :3]
        if len(original_xyz) == len(aligned_xyz):
            step = max(1, len(aligned_xyz) // _ALIGNMENT_SAMPLE_POINTS)
            before = original_xyz[::step].astype(float)
            after = aligned_xyz[::step].astype(float)
            u, _, vt = np.linalg.svd((after - after.mean(0)).T @ (before - before.mean(0)))
            matrix = np.eye(4)
            matrix[:3, :3] = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
            matrix[:3, 3] = after.mean(0) - matrix[:3, :3] @ before.mean(0)
            if np.abs(transform_points(before, matrix) - after).max() < _TOLERANCE_METRES:
                return matrix
        raise PvcapError(f"{path}: does not hold the same points as {self.path.name}")

    def _read_boxes(self, scene: Scene) -> np.ndarray:
        """(K, 6): the box file's boxes, measured before subsampling, or else the masks' boxes."""
        boxes = scene.objects.boxes.copy()
        table = read_box_table(self.box_file)
        if has_object_ids(table):
            object_rows, table_rows = np.nonzero(scene.objects.ids[:, None] == table[:, ID_COLUMN])
            boxes[object_rows] = table[table_rows, :6]
            return boxes

        # VoteNet's file has no ids. A box belongs to the object of its class that best fills it.
        # The rows below are the masks' boxes, and the columns are the file's.
        centre_offsets = np.abs(boxes[:, None, :3] - table[:, :3])
        extents = centre_offsets + boxes[:, None, 3:] / 2
        is_inside = (extents <= table[:, 3:6] / 2 + _TOLERANCE_METRES).all(axis=2)
        labels = table[:, LABEL_COLUMN].astype(int).clip(0, len(scene.label_set.labels) - 1)
        is_same_class = scene.objects.classes[:, None] == scene.label_set.classify(labels)
        iou = box_iou(boxes, table[:, :6].astype(np.float32)) * (is_inside & is_same_class)
        while iou.any():
            object_row, table_row = np.unravel_index(iou.argmax(), iou.shape)
            boxes[object_row] = table[table_row, :6]
            iou[object_row, :] = 0
            iou[:, table_row] = 0
        return boxes


def _read_vertices(path: Path) -> np.ndarray:
    """(N, 6) or (N, 9) float32: coordinates, colours from 0 to 255, and perhaps normals."""
    vertices = load_npy(path)
    if vertices.ndim != 2 or vertices.shape[1] not in (6, 9) or vertices.dtype.kind != "f":
        raise PvcapError(
            f"{path}: holds {vertices.dtype} of shape {vertices.shape}, "
            "not floats of shape (points, 6) or (points, 9)"
        )
    check_point_count(path, len(vertices))
    check_finite(path, vertices)
    if vertices[:, 3:6].min() < 0 or vertices[:, 3:6].max() > 255:
        raise PvcapError(f"{path}: columns 3 to 5 must be colours from 0 to 255")
    return vertices.astype(np.float32)
