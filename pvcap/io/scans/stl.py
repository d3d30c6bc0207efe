"""Read STL files, which list each triangle's own three corners, and have no colour."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.errors import PvcapError
from pvcap.io.limits import MAX_TRIANGLES
from pvcap.io.scans.surface import ScanSurface
from pvcap.io.scans.welding import unique_value_rows

_TITLE_BYTES = 80  # in a binary file. Like a text file, the title may start with "solid".
_HEADER_BYTES = 84  # the title, and the number of triangles
_TRIANGLE_BYTES = 50
_BYTES_TO_INSPECT = 1024


def read_stl(path: Path) -> ScanSurface:
    """Read an STL file as a mesh whose triangles share their vertices.

    Args:
        path: A binary file, or a text file with any number of solids.

    Raises:
        ValueError: If the file is malformed.
        PvcapError: If it is too large.
    """
    with path.open("rb") as file:
        start = file.read(_BYTES_TO_INSPECT)
    # A binary file's count has a zero byte, or else is followed by attributes that have some.
    is_binary = b"\0" in start
    parsed = _parse_binary(path, start) if is_binary else _parse_text(path)
    solids = parsed["geometry"].values() if "geometry" in parsed else [parsed]
    if not any(len(solid["vertices"]) for solid in solids):
        raise ValueError("it has no triangles")
    corners = np.concatenate([solid["vertices"] for solid in solids])
    first_corners, vertex_of_corner = unique_value_rows(list(corners.T))
    return ScanSurface(corners[first_corners], faces=vertex_of_corner.reshape(-1, 3))


def _parse_binary(path: Path, start: bytes) -> dict[str, Any]:
    from trimesh.exchange.stl import load_stl_binary  # on use: trimesh is slow to import

    num_triangles = int.from_bytes(start[_TITLE_BYTES:_HEADER_BYTES], "little")
    num_bytes = _HEADER_BYTES + num_triangles * _TRIANGLE_BYTES
    if path.stat().st_size < num_bytes:
        raise ValueError("it holds fewer triangles than its header declares")
    if num_triangles > MAX_TRIANGLES:
        raise PvcapError(
            f"{path}: holds {num_triangles:,} triangles, and the limit is {MAX_TRIANGLES:,}"
        )
    with path.open("rb") as file:
        return load_stl_binary(io.BytesIO(file.read(num_bytes)))  # without any padding


def _parse_text(path: Path) -> dict[str, Any]:
    from trimesh.exchange.stl import load_stl_ascii

    text = path.read_text(encoding="utf-8-sig", errors="replace").lower()
    if not text.lstrip().startswith("solid"):
        raise ValueError("as text, it should start with 'solid'")
    if text.rfind("endsolid") < text.rfind("facet"):
        raise ValueError("it is cut short: no 'endsolid' follows its last triangle")
    try:
        return load_stl_ascii(io.StringIO(text))
    except ValueError as error:
        raise ValueError("a triangle should have three vertices of three numbers") from error
