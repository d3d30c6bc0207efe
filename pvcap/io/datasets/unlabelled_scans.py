"""A folder of the user's own scans without labels, in the formats that `pvcap caption` reads."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from pvcap.config import Config
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs
from pvcap.io.scans.archives import holds_scan
from pvcap.io.scans.formats import SCAN_SUFFIXES, ZIP_SUFFIX
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.mesh_parts import SUFFIXES_WITH_SIDECARS, is_sidecar
from pvcap.io.scans.reader import read_scan_with_notes
from pvcap.labels import LabelSet

_SUFFIXES = (*SCAN_SUFFIXES, ZIP_SUFFIX)  # of one scan in several formats, the first is read


class UnlabelledScanReaderConfig(Config):
    """Settings of the reader of scans without labels."""

    hints: ScanHints = ScanHints()
    """The files' up direction and units, from `ScanHints.parse`. By default, worked out."""


class UnlabelledScanReader(DatasetReader):
    """Finds meshes, point clouds and zipped exports, in a folder that has no other scans."""

    config_class = UnlabelledScanReaderConfig
    looks_for = "scans without labels, such as OBJ, E57, USDZ or zipped exports"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the scans in `folder`. Those that share a name get their subfolders' too."""
        if folder.earlier_scans:  # beside a dataset, these files are its by-products or downloads
            return []
        paths = [path for path in folder.files if _is_scan(path)]
        path_by_stem: dict[Path, Path] = {}
        for path in sorted(paths, key=lambda path: _SUFFIXES.index(path.suffix.lower())):
            path_by_stem.setdefault(path.relative_to(folder.root.absolute()).with_suffix(""), path)
        name_counts = Counter(stem.name for stem in path_by_stem)
        stamps = _stamp_sidecars(folder.files)
        return [
            UnlabelledScan(
                stem.name if name_counts[stem.name] == 1 else "_".join(stem.parts),
                path,
                labelled=False,
                hints=self.config.hints,
                sidecar_stamp=stamps[path.parent].hexdigest(),
            )
            for stem, path in path_by_stem.items()
        ]


def _is_scan(path: Path) -> bool:
    suffix = path.suffix.lower()
    return holds_scan(path, SCAN_SUFFIXES) if suffix == ZIP_SUFFIX else suffix in SCAN_SUFFIXES


def _stamp_sidecars(files: Sequence[Path]) -> Mapping[Path, xxhash.xxh64]:
    """For each folder, hash the names, sizes and times of the sidecar files in and below it.

    Their contents are not hashed, or each of a folder's scans would read all the others' textures.
    """
    stamps: dict[Path, xxhash.xxh64] = defaultdict(xxhash.xxh64)
    for path in files:
        if is_sidecar(path.as_posix()):
            status = path.stat()
            for folder in path.parents:
                stamps[folder].update(
                    ascii((path.name, status.st_size, status.st_mtime_ns)).encode()
                )
    return stamps


@dataclass(frozen=True, kw_only=True)
class UnlabelledScan(ScanFiles):
    """A scan that is one file, with any materials and textures beside it.

    Attributes:
        hints: The file's up direction and units, where the user gave them.
        sidecar_stamp: It changes when a material or a texture near the file does.
    """

    hints: ScanHints
    sidecar_stamp: str

    def inputs(self) -> ScanInputs:
        """Return the file, the hints, and for a format that has sidecar files, their stamp."""
        has_sidecars = self.path.suffix.lower() in SUFFIXES_WITH_SIDECARS
        stamp = self.sidecar_stamp if has_sidecars else None
        return ScanInputs([self.path], settings=[*self.hints, stamp])

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the scan as `pvcap caption` does, and give it `label_set`."""
        scene, _ = read_scan_with_notes(self.path, self.hints)
        return ScanContents(replace(scene, name=self.name).with_label_set(label_set))
