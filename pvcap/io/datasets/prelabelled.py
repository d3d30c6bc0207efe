"""PLY files that `pvcap caption` labelled, and that a person may have corrected in an editor.

Each is read as `pvcap caption` read its scan: in the same frame, without stray points, sampled if
it is a coarse mesh, and storey by storey.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, first_few, pluralise, reading
from pvcap.geometry.storeys import find_storeys
from pvcap.io import masks, ply, point_labels
from pvcap.io.datasets.classes import CLASS_LIST_FILE, read_class_list
from pvcap.io.datasets.corrections import reconcile_instances
from pvcap.io.datasets.ply_points import INSTANCE_PROPERTY, LABEL_PROPERTY, find_property
from pvcap.io.datasets.prelabel_files import FRAME_SUFFIX, frame_path, is_unedited, read_frame
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.limits import MAX_OBJECT_ID, check_point_count
from pvcap.io.scans.frame_finding import find_frame
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.meshes import surface_from_ply
from pvcap.io.scans.reader import MAX_OFFSET_METRES, sample_if_coarse, to_scene, without_outliers
from pvcap.io.scans.surface import ScanSurface
from pvcap.labels import LabelSet

_TEXT_DIGITS = 6  # that CloudCompare keeps of a coordinate in an ASCII file
_MIN_STEPS_ACROSS = 200  # of the last digit, along a scan's longest side


def prelabelled_scans(path: Path, class_list: Path | None, hints: ScanHints) -> Sequence[ScanFiles]:
    """List the scans of one pre-labelled file: one for each storey.

    Args:
        path: The PLY file.
        class_list: The list of classes that was written with it, if that is there.
        hints: The file's up direction and units, where the user gave them.
    """
    scan = PrelabelledScan(path.stem, path, class_list=class_list, hints=hints)
    frame = read_frame(path)
    if frame is None or not len(frame.storey_cuts):
        return [scan]
    return [
        replace(scan, name=f"{path.stem}-storey{storey + 1}", storey=storey)
        for storey in range(len(frame.storey_cuts) + 1)
    ]


@dataclass(frozen=True, kw_only=True)
class PrelabelledScan(ScanFiles):
    """One storey of a pre-labelled PLY file.

    Attributes:
        class_list: The list of classes that was written with the file, if that is there.
        hints: The file's up direction and units, where the user gave them.
        storey: Which storey, from 0. None if the file has only one.
    """

    class_list: Path | None
    hints: ScanHints
    storey: int | None = None

    def inputs(self) -> ScanInputs:
        """Return the file, its frame file and the settings."""
        return ScanInputs([self.path, frame_path(self.path)], settings=[*self.hints, self.storey])

    def accepts_class_list(self, path: Path) -> bool:
        """Return whether the list at `path` has all the names of the file's own, by number."""
        if self.class_list in (None, path):
            return True
        assert self.class_list is not None
        names = dict(enumerate(read_class_list(path).labels))
        own_names = enumerate(read_class_list(self.class_list).labels)
        return all(names.get(label) == name for label, name in own_names if name)

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the points, upright and in metres, and the objects that `label_set` makes."""
        with reading(self.path, "a readable PLY file"):
            content = ply.read_ply(self.path)
            surface = surface_from_ply(content).checked()
        semantic, instance = self._read_labels(content.vertices, len(surface.xyz), label_set)
        surface = surface.select_points(np.isfinite(surface.xyz).all(axis=1), "without coordinates")
        check_point_count(self.path, len(surface.xyz))
        surface = without_outliers(surface)
        _check_digits(self.path, surface.xyz)
        transform, storey_cuts = self._find_frame(surface)
        surface = sample_if_coarse(self.path, surface, transform)
        scene = replace(to_scene(self.name, surface, transform), aligned=True)
        vertices = surface.find_source().rows

        if self.storey is not None:
            is_kept = np.searchsorted(storey_cuts, scene.xyz[:, 2]) == self.storey
            check_point_count(f"{self.path}: storey {self.storey + 1}", is_kept.sum())
            scene = scene.with_points(is_kept)
            vertices = vertices[is_kept]
        elif not frame_path(self.path).exists() and len(find_storeys(scene.xyz).cuts):
            raise PvcapError(
                f"{self.path}: has several storeys, and no {frame_path(self.path).name} to split "
                f"it by. Give the {FRAME_SUFFIX} file that pvcap wrote with it that name."
            )

        semantic = semantic[vertices]
        classes = label_set.classify(semantic)
        given_instance = instance[vertices]
        instance = reconcile_instances(self.path, scene.xyz, classes, given_instance)
        scene = scene.with_label_set(label_set)
        scene = masks.objects_from_instances(self.path, scene, semantic, instance)
        if is_unedited(self.path):
            return ScanContents(scene, assumption=Assumption.UNCORRECTED)
        if ((instance >= 0) & (instance != given_instance)).any():
            return ScanContents(scene, assumption=Assumption.INSTANCES_FROM_CORRECTIONS)
        return ScanContents(scene)

    def _read_labels(
        self, properties: ply.PlyColumns, num_points: int, label_set: LabelSet
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each vertex's label and instance id. A number without a name is never a slip here."""
        label_name = find_property(self.path, LABEL_PROPERTY, properties)
        instance_name = find_property(self.path, INSTANCE_PROPERTY, properties)
        if label_name is None:
            raise PvcapError(
                f"{self.path}: has lost its labels. When CloudCompare opens the pre-labelled file, "
                "keep scalar_label and scalar_instance among the scalar fields."
            )

        def read_ids(name: str) -> np.ndarray:
            source = f"{self.path}: {name}"
            return point_labels.clean_ids(source, properties[name], num_points, MAX_OBJECT_ID)

        labels = read_ids(label_name)
        named = [label for label, name in enumerate(label_set.labels) if name]
        is_unnamed = (labels >= 0) & ~np.isin(labels, [*named, label_set.no_label])
        if is_unnamed.any():
            unnamed = np.unique(labels[is_unnamed])
            raise PvcapError(
                f"{self.path}: the label {first_few(unnamed.tolist())} of "
                f"{pluralise(is_unnamed.sum(), 'point')} has no name. Add a line such as "
                f"'{unnamed[0]} fire extinguisher' to {self.class_list or CLASS_LIST_FILE}."
            )
        instance = np.full(num_points, -1) if instance_name is None else read_ids(instance_name)
        return point_labels.checked_labels(self.path, labels, label_set), instance

    def _find_frame(self, surface: ScanSurface) -> tuple[np.ndarray, np.ndarray]:
        """The (4, 4) transform and the cuts between storeys: as saved, if those still hold."""
        saved = read_frame(self.path)
        if saved is not None and saved.fits(surface.xyz):
            return saved.transform, saved.storey_cuts
        if self.storey is not None:
            raise PvcapError(
                f"{self.path}: has been moved, turned or scaled, so its storeys are not where they "
                f"were. Undo that, or save each in a file of its own and delete the {FRAME_SUFFIX}."
            )
        try:
            frame = find_frame(
                surface,
                self.hints,
                align=True,
                require_room=True,
                max_offset_metres=MAX_OFFSET_METRES,
            )
        except PvcapError as error:
            raise PvcapError(f"{self.path}: {error}") from None
        assert frame.matrix is not None
        return frame.matrix, np.empty(0)


def _check_digits(path: Path, xyz: np.ndarray) -> None:
    """Refuse a scan far from the origin whose (N, 3) `xyz` have been rounded to few digits."""
    column = xyz[:, abs(xyz[0]).argmax()].astype(float)
    step = 10 ** (np.floor(np.log10(max(abs(column).max(), 1))) + 1 - _TEXT_DIGITS)
    is_coarse = step * _MIN_STEPS_ACROSS > np.ptp(xyz, axis=0).max()
    if is_coarse and np.allclose(column / step, np.rint(column / step), rtol=0, atol=1e-6):
        raise PvcapError(
            f"{path}: its coordinates have only {_TEXT_DIGITS} digits, which so far from the "
            f"origin are steps of {step:g}. In CloudCompare, save it as BINARY and not as ASCII."
        )
