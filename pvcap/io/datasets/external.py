"""Checks on the scans of a reader that comes from another package."""

import sys
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from pvcap.errors import PvcapError, reading
from pvcap.io.datasets.reader import DatasetReader
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs, WrappedScan
from pvcap.io.datasets.scan_names import is_valid_scan_name
from pvcap.io.from_arrays import checked_scene
from pvcap.labels import LabelSet
from pvcap.runtime.files import file_digest
from pvcap.scene import SPLITS


@dataclass(frozen=True, kw_only=True)
class ExternalScan(WrappedScan):
    """A scan from another package's reader. Its scene is checked before it is stored.

    Attributes:
        reader_version: Changes with the reader's source and settings, so that a build reads the
            scan again after either is edited.
    """

    reader_version: Any

    def inputs(self) -> ScanInputs:
        """Return the wrapped scan's inputs, and the version of its reader."""
        files, settings = self.inner.inputs()
        return ScanInputs(files, [settings, self.reader_version])

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the wrapped scan with `label_set`, and convert its arrays to pvcap's types."""
        class_name = type(self.inner).__name__
        with reading(self.path, f"a scan that {class_name} can read", EOFError, BadZipFile):
            contents = self.inner.read(label_set)
        source = f"{self.path}: {class_name}.read"
        if not isinstance(contents, ScanContents):
            raise PvcapError(
                f"{source} must return ScanContents(scene), not {type(contents).__name__}."
            )
        scene = checked_scene(contents.scene)
        if scene.name != self.name:
            raise PvcapError(f"{source} must name its scene '{self.name}', not '{scene.name}'.")
        if scene.label_set != label_set:
            raise PvcapError(f"{source} must give its scene the label set that it was passed.")
        if scene.labelled and scene.split not in ("train", self.split):
            # Splits are settled before any scan is read, so this scan would be trained on.
            raise PvcapError(
                f"{source} puts its scene in {scene.split}. "
                f"Pass split='{scene.split}' to {class_name} in find_scans instead."
            )
        return replace(contents, scene=scene)


def wrap_external_scans(reader: DatasetReader, scans: list[ScanFiles]) -> list[ScanFiles]:
    """Wrap each of `scans` in an `ExternalScan`, unless `reader` is one of pvcap's own.

    Raises:
        PvcapError: If one of them is no `ScanFiles`, or has an unusable name or split.
    """
    if type(reader).__module__.startswith("pvcap."):
        return scans
    source = f"{type(reader).__name__}.find_scans"
    for scan in scans:
        if not isinstance(scan, ScanFiles):
            raise PvcapError(f"{source} must return ScanFiles, not {type(scan).__name__}.")
        if not is_valid_scan_name(scan.name):
            raise PvcapError(f"{source}: the scan name '{scan.name}' is not fit for a file.")
        if not isinstance(scan.path, Path):
            raise PvcapError(f"{source}: the path of {scan.name} must be a pathlib.Path.")
        if scan.split not in (None, *SPLITS):
            raise PvcapError(
                f"{source}: the split of {scan.name} is '{scan.split}', "
                f"not one of {', '.join(SPLITS)}."
            )
    classes = dict.fromkeys([type(reader), *map(type, scans)])
    version = [reader.config.model_dump_json(), *map(_source_version, classes)]
    return [ExternalScan.wrap(scan, reader_version=version) for scan in scans]


def _source_version(cls: type) -> Any:
    """A class's name and source checksum. With no file, as in a notebook, the latter is random."""
    source_file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    source_digest = file_digest(Path(source_file)) if source_file else None
    return [cls.__qualname__, source_digest or uuid.uuid4().hex]
