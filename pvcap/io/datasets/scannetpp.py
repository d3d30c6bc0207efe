"""ScanNet++ as Pointcept's preprocessing leaves it.

The folders are like Pointcept's others, but a point may be in up to three instances. So
`segment.npy` and `instance.npy` have three columns, of which the first is the main one.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pvcap.errors import PvcapError
from pvcap.io.columns import load_npy
from pvcap.io.datasets.pointcept import NUM_LABEL_COLUMNS, PointceptReader, PointceptScan
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanFiles
from pvcap.io.datasets.thinning import DENSE_SCAN_THINNING
from pvcap.io.datasets.wall_alignment import align_with_walls
from pvcap.scene import Scene

_LABEL_FILE = "segment.npy"
# Such as `train_grid1mm_chunk6x6_stride3x3`, which has overlapping pieces of the scans in `train`.
_CHUNK_FOLDER = re.compile(r".*_chunk\d+x\d+_stride\d+x\d+")


class ScanNetPPReader(DatasetReader):
    """Finds Pointcept's folders of ScanNet++."""

    looks_for = "<scan>/segment.npy with three columns (Pointcept's ScanNet++)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the scans in `folder`, or if it has none that is whole, their chunks."""
        label_files = (path for path in folder.files if path.name == _LABEL_FILE)
        if not any(map(_has_several_columns, label_files)):
            return []
        scans = PointceptReader().find_scans(folder)
        whole_scans = [scan for scan in scans if not _is_chunk(scan)]
        return [_as_scannetpp(scan) for scan in whole_scans or scans]


def _as_scannetpp(scan: ScanFiles) -> ScanFiles:
    is_whole_and_labelled = scan.labelled and not scan.missing_files()
    if is_whole_and_labelled and not _has_several_columns(scan.path.with_name(_LABEL_FILE)):
        return scan  # another dataset's, whose labels must not be taken for these
    return ScanNetPPScan(
        scan.name,
        scan.path,
        scan.labelled,
        label_set="scannetpp",
        room=scan.name.rpartition("_")[0] if _is_chunk(scan) else None,
        thinning=DENSE_SCAN_THINNING,
    )


def _has_several_columns(path: Path) -> bool:
    with suppress(PvcapError):  # reading the scan will say why
        return load_npy(path).shape[1:] == (NUM_LABEL_COLUMNS,)
    return False


def _is_chunk(scan: ScanFiles) -> bool:
    return _CHUNK_FOLDER.fullmatch(scan.path.parents[1].name) is not None


class ScanNetPPScan(PointceptScan):
    """A scan of ScanNet++. Its `path` is its folder's `coord.npy`."""

    def _read_points(self, files: dict[str, Path]) -> Scene:
        return align_with_walls(super()._read_points(files))
