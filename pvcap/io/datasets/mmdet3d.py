"""mmdetection3d's `.bin` files: points and masks without headers, in three folders.

Its `.pkl` files, which have the boxes and the alignment, are pickles, and are never opened.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import estimate_normals, transform_points
from pvcap.io import masks, point_labels
from pvcap.io.columns import checked_colours, checked_coordinates, checked_rigid_matrix, load_npy
from pvcap.io.datasets.box_tables import ALIGNED_BOXES, crop_by_box_file
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.scan_names import infer_label_set
from pvcap.io.datasets.votenet_arrays import ALIGNMENT
from pvcap.io.limits import check_point_count
from pvcap.labels import LabelSet
from pvcap.scene import Scene

_POINTS_FOLDER = "points"
_SEMANTIC_FOLDER = "semantic_mask"
_INSTANCE_FOLDER = "instance_mask"
_FOLDERS = (_POINTS_FOLDER, _SEMANTIC_FOLDER, _INSTANCE_FOLDER)


class MMDet3DReader(DatasetReader):
    """Finds scans that are stored as mmdetection3d's `.bin` files."""

    looks_for = "points/<scan>.bin (mmdetection3d)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the scans in `folder`. One that is listed for train or val must have labels."""
        npy_by_name = {path.name: path for path in folder.files if path.suffix == ".npy"}
        bin_files = [
            path for path in folder.files if path.suffix == ".bin" and path.parent.name in _FOLDERS
        ]
        # A scan is known by its name and its root: the folder that holds the three.
        scans_with_masks = {
            (path.stem, path.parents[1]) for path in bin_files if path.parent.name != _POINTS_FOLDER
        }
        roots_with_instances = {
            path.parents[1] for path in bin_files if path.parent.name == _INSTANCE_FOLDER
        }
        scans = []
        for name, root in dict.fromkeys((path.stem, path.parents[1]) for path in bin_files):
            alignment_file = npy_by_name.get(name + ALIGNMENT)
            box_file = npy_by_name.get(name + ALIGNED_BOXES) if alignment_file else None
            has_labels = (name, root) in scans_with_masks or box_file is not None
            scan = MMDet3DScan(
                name,
                root / _POINTS_FOLDER / f"{name}.bin",
                labelled=has_labels or folder.requires_labels(name),
                label_set=infer_label_set(name),
                has_instances=root in roots_with_instances,
                alignment_file=alignment_file,
                box_file=box_file,
            )
            scans.append(scan)
        return scans


@dataclass(frozen=True, kw_only=True)
class MMDet3DScan(ScanFiles):
    """A scan as `.bin` files. Its `path` is the file of its points.

    Attributes:
        has_instances: Whether the dataset has instance masks, and so this scan should.
        alignment_file: Its `_axis_align_matrix.npy`, if there is one.
        box_file: Its `_aligned_bbox.npy`, if there is one and the scan can be aligned.
    """

    has_instances: bool
    alignment_file: Path | None
    box_file: Path | None

    def missing_files(self) -> list[Path]:
        """Return the point and mask files that the scan lacks."""
        needed = [self.path]
        if self.labelled and self.has_instances:
            needed += [self._file(_SEMANTIC_FOLDER), self._file(_INSTANCE_FOLDER)]
        elif self.labelled and self.box_file is None:
            needed.append(self._file(_SEMANTIC_FOLDER))
        return [path for path in needed if not path.is_file()]

    def inputs(self) -> ScanInputs:
        """Return every file that the scan may have."""
        files = [self._file(folder) for folder in _FOLDERS]
        files += [path for path in (self.alignment_file, self.box_file) if path]
        return ScanInputs(files, settings=self.has_instances)

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the scan's points, and its objects with the classes of `label_set`."""
        values = _map_binary(self.path, "<f4")
        semantic_file = self._file(_SEMANTIC_FOLDER)
        semantic = _map_binary(semantic_file, "<i8") if semantic_file.exists() else None
        scene = self._make_scene(values, semantic).with_label_set(label_set)
        if not self.labelled:
            return ScanContents(scene)

        num_points = len(scene.xyz)
        num_invalid = 0
        if semantic is not None:
            semantic, num_invalid = point_labels.clean_labels(
                semantic_file, semantic, num_points, label_set
            )
        if self.box_file and not self.has_instances:
            return crop_by_box_file(scene, semantic, self.box_file)
        assert semantic is not None
        if not self.has_instances:
            return ScanContents(
                masks.objects_from_labels(self.path, scene, semantic),
                assumption=Assumption.CLUSTERED_BY_LABEL,
                num_invalid_labels=num_invalid,
            )
        instance_file = self._file(_INSTANCE_FOLDER)
        instance = _map_binary(instance_file, "<i8")
        if len(instance) != num_points:
            raise PvcapError(
                f"{instance_file}: holds {len(instance):,} ids for {num_points:,} points"
            )
        # The file counts instances from 1, and has 0 for none.
        scene = masks.objects_from_instances(instance_file, scene, semantic, instance - 1)
        return ScanContents(scene, num_invalid_labels=num_invalid)

    def _file(self, folder: str) -> Path:
        return self.path.parents[1] / folder / self.path.name

    def _make_scene(self, values: np.ndarray, semantic: np.ndarray | None) -> Scene:
        """Make an unlabelled scene of `values`, the flat floats of the points' file.

        The file has no header, so only the number of labels tells 3 columns from 6.
        """
        num_points = len(values) // 6 if semantic is None else len(semantic)
        check_point_count(self.path, num_points)
        if len(values) not in (3 * num_points, 6 * num_points):
            message = f"{self.path}: holds {len(values):,} floats, not xyz and colour in rows"
            if semantic is not None:
                message += f" for the {num_points:,} labels of {self._file(_SEMANTIC_FOLDER)}"
            raise PvcapError(message)
        table = values.reshape(num_points, -1)
        transform = np.eye(4)
        if self.alignment_file:
            transform = checked_rigid_matrix(self.alignment_file, load_npy(self.alignment_file))
        xyz = transform_points(checked_coordinates(self.path, table[:, :3]), transform)
        rgb = checked_colours(self.path, table[:, 3:], num_points) if table.shape[1] == 6 else None
        scene = Scene.unlabelled(self.name, xyz, rgb, estimate_normals(xyz))
        is_aligned = self.alignment_file is not None or self.label_set == "s3dis"
        return replace(scene, transform=transform, aligned=is_aligned)


def _map_binary(path: Path, dtype: str) -> np.ndarray:
    with reading(path, f"a file of {np.dtype(dtype).name}"):
        return np.asarray(np.memmap(path, dtype, "r"))
