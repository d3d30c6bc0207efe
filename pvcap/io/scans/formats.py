"""Choose a scan file's reader by its suffix, and check what that reader returns."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.limits import MAX_SCAN_BYTES, check_point_count
from pvcap.io.scans.archives import holds_scan, unpacked_scan
from pvcap.io.scans.clouds import read_las, read_pcd
from pvcap.io.scans.e57 import read_e57
from pvcap.io.scans.gltf import read_gltf
from pvcap.io.scans.hints import HintedSurface, ScanHints
from pvcap.io.scans.meshes import read_off, read_ply_surface
from pvcap.io.scans.obj import read_obj
from pvcap.io.scans.stl import read_stl
from pvcap.io.scans.surface import ScanSurface
from pvcap.io.scans.tables import read_npy
from pvcap.io.scans.text import read_text
from pvcap.io.scans.usd import read_usd

READER_OF_SUFFIX: dict[str, Callable[..., ScanSurface | HintedSurface]] = {
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".obj": read_obj,
    ".ply": read_ply_surface,
    ".usdz": read_usd,
    ".usd": read_usd,
    ".usdc": read_usd,
    ".usda": read_usd,
    ".e57": read_e57,
    ".las": read_las,
    ".laz": read_las,
    ".pcd": read_pcd,
    ".pts": read_text,
    ".xyzrgb": read_text,
    ".xyz": read_text,
    ".xyzn": read_text,
    ".off": read_off,
    ".stl": read_stl,
    ".npy": read_npy,
    ".csv": read_text,
    ".txt": read_text,
}
"""The reader of each format. It takes a path, and raises `ValueError` if the file is malformed.

Of one scan in several formats, the earliest here is preferred, as likeliest to have colour.
"""

SCAN_SUFFIXES = tuple(name for name in READER_OF_SUFFIX if name not in (".npy", ".csv", ".txt"))
"""The suffixes that mark a file as a scan. Arrays, tables and text are as often something else."""
ZIP_SUFFIX = ".zip"
"""The suffix of a zipped export, which holds a scan in one of the other formats."""
FRAME_FILE_SUFFIXES = (".sens", ".json")
"""The suffixes of the files that hold or list posed RGB-D frames, which `pvcap.io.rgbd` reads."""

_READERS_WITH_COLUMN_NAMES = (read_text, read_npy)
_MAX_COORDINATE = 1e15  # in the file's units
# A file's stated units are believed if they make its longest side this long.
_MIN_STATED_SIDE_METRES = 0.5
_MAX_STATED_SIDE_METRES = 200


def read_scan_file(path: Path, column_names: Sequence[str] | None) -> ScanSurface:
    """Read a mesh or a point cloud in any known format, in the file's own axes and units.

    Args:
        path: The file, or a zip file that holds it.
        column_names: The names of a text file's or an array's first columns, if the user gave any.

    Returns:
        The surface, without any points whose coordinates are NaN or infinite.

    Raises:
        PvcapError: If the file is missing, empty, too large, malformed or of an unknown format.
    """
    return _read_checked(path, column_names).surface


def read_hinted_scan(path: Path, hints: ScanHints) -> HintedSurface:
    """Read a scan as `read_scan_file` does, and complete the user's hints with the file's own.

    Args:
        path: The file, or a zip file that holds it.
        hints: What the user has said about the file, which overrules what the file states.
    """
    surface, stated = _read_checked(path, hints.columns)
    taken = []
    if hints.up is None and stated.up is not None:
        hints = hints._replace(up=stated.up)
        taken.append("up axis")
    if hints.scale is None and hints.room_height is None and stated.scale is not None:
        longest_side = stated.scale * max(np.ptp(column) for column in surface.xyz.T)
        if _MIN_STATED_SIDE_METRES <= longest_side <= _MAX_STATED_SIDE_METRES:
            hints = hints._replace(scale=stated.scale)
            taken.append("units")
    if taken:
        note = f"The file states its {' and '.join(taken)}."
        surface = surface._replace(notes=[note, *surface.notes])
    return HintedSurface(surface, hints)


def _read_checked(path: Path, column_names: Sequence[str] | None) -> HintedSurface:
    suffix = path.suffix.lower()
    # `reading` turns the usual parse errors, and the two given here, into a `PvcapError`.
    with reading(path, f"a readable {suffix[1:].upper()} file", EOFError, AttributeError):
        num_bytes = path.stat().st_size
        if num_bytes > MAX_SCAN_BYTES:
            raise PvcapError(f"{path}: has {num_bytes / 2**30:.1f} GiB, and the limit is 4")
        known_suffixes = [*READER_OF_SUFFIX, ZIP_SUFFIX]
        if suffix not in known_suffixes:
            raise PvcapError(f"{path}: a scan's name ends in one of {' '.join(known_suffixes)}")
        if num_bytes == 0:
            raise PvcapError(f"{path}: is empty")
        if suffix == ZIP_SUFFIX:
            return _read_zipped(path, column_names)
        reader = READER_OF_SUFFIX[suffix]
        if column_names is not None and reader not in _READERS_WITH_COLUMN_NAMES:
            raise PvcapError(f"{path}: names its own columns, so --columns does not apply")
        result = reader(path, column_names) if column_names else reader(path)
        surface, stated = result if isinstance(result, HintedSurface) else (result, ScanHints())
        surface = surface.checked()

    if not np.isfinite(surface.xyz).all():
        is_finite = np.isfinite(surface.xyz).all(axis=1)
        surface = surface.select_points(is_finite, reason="without coordinates")
    check_point_count(path, len(surface.xyz))
    if max(-surface.xyz.min(), surface.xyz.max()) > _MAX_COORDINATE:
        raise PvcapError(f"{path}: has coordinates past 1e15, so it is probably damaged")
    return HintedSurface(surface, stated)


def _read_zipped(path: Path, column_names: Sequence[str] | None) -> HintedSurface:
    """Arrays, tables and text are considered only if the zip file has nothing else."""
    suffixes = SCAN_SUFFIXES if holds_scan(path, SCAN_SUFFIXES) else tuple(READER_OF_SUFFIX)
    with unpacked_scan(path, suffixes) as scan:
        surface, stated = _read_checked(scan.path, column_names)
    return HintedSurface(surface._replace(notes=[scan.note, *surface.notes]), stated)
