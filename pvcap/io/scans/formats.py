"""Choose a scan file's reader by its suffix, and check what that reader returns."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.limits import MAX_SCAN_BYTES, check_point_count
from pvcap.io.scans.clouds import read_las, read_pcd
from pvcap.io.scans.gltf import read_gltf
from pvcap.io.scans.meshes import read_off, read_ply_surface
from pvcap.io.scans.surface import ScanSurface
from pvcap.io.scans.tables import read_npy
from pvcap.io.scans.text import read_text
from pvcap.io.scans.textured_meshes import read_textured_mesh

READER_OF_SUFFIX: dict[str, Callable[..., ScanSurface]] = {
    ".ply": read_ply_surface,
    ".obj": read_textured_mesh,
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".off": read_off,
    ".xyz": read_text,
    ".xyzrgb": read_text,
    ".xyzn": read_text,
    ".pts": read_text,
    ".txt": read_text,
    ".csv": read_text,
    ".pcd": read_pcd,
    ".las": read_las,
    ".laz": read_las,
    ".npy": read_npy,
}
"""The reader of each format. It takes a path, and raises `ValueError` if the file is malformed."""

_READERS_WITH_COLUMN_NAMES = (read_text, read_npy)
_MAX_COORDINATE = 1e15  # in the file's units


def read_scan_file(path: Path, column_names: Sequence[str] | None) -> ScanSurface:
    """Read a mesh or a point cloud in any known format, in the file's own axes and units.

    Args:
        path: The file.
        column_names: The names of a text file's or an array's first columns, if the user gave any.

    Returns:
        The surface, without any points whose coordinates are NaN or infinite.

    Raises:
        PvcapError: If the file is missing, empty, too large, malformed or of an unknown format.
    """
    suffix = path.suffix.lower()
    # `reading` turns the usual parse errors, and the two given here, into a `PvcapError`.
    with reading(path, f"a readable {suffix[1:].upper()} file", EOFError, AttributeError):
        num_bytes = path.stat().st_size
        if num_bytes > MAX_SCAN_BYTES:
            raise PvcapError(f"{path}: has {num_bytes / 2**30:.1f} GiB, and the limit is 4")
        if suffix not in READER_OF_SUFFIX:
            raise PvcapError(f"{path}: a scan's name ends in one of {' '.join(READER_OF_SUFFIX)}")
        if num_bytes == 0:
            raise PvcapError(f"{path}: is empty")
        reader = READER_OF_SUFFIX[suffix]
        if column_names is not None and reader not in _READERS_WITH_COLUMN_NAMES:
            raise PvcapError(f"{path}: names its own columns, so --columns does not apply")
        surface = reader(path, column_names) if column_names else reader(path)
        surface = surface.checked()

    is_finite = np.isfinite(surface.xyz).all(axis=1)
    surface = surface.select_points(is_finite, reason="without coordinates")
    check_point_count(path, len(surface.xyz))
    if max(-surface.xyz.min(), surface.xyz.max()) > _MAX_COORDINATE:
        raise PvcapError(f"{path}: has coordinates past 1e15, so it is probably damaged")
    return surface
