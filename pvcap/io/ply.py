"""PLY meshes and point clouds."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import estimate_normals, mesh_normals, transform_points, turn_normals
from pvcap.io.limits import check_finite, check_point_count

TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
TYPES |= {"f4": "float", "f8": "double"}


class Vertices(NamedTuple):
    xyz: np.ndarray
    rgb: np.ndarray | None
    normal: np.ndarray
    properties: Mapping[str, np.ndarray]
    """All that the file has for a vertex, as it has them."""


def load_ply(path: Path) -> dict[str, Any]:
    """What trimesh makes of it, with every vertex in the file's order."""
    from trimesh.exchange import ply  # on use: it takes longer than all of pvcap

    with path.open("rb") as file:
        header = file.read(1 << 16)
        if (declared := re.search(rb"element\s+vertex\s+(\d+)", header)) is None:
            raise ValueError("no header declares its vertices")
        check_point_count(path, int(declared[1]))
        file.seek(0)
        head = header.partition(b"end_header")[0]
        plain: Any = file  # a comment may be in any encoding
        if not head.isascii():
            plain = io.BytesIO(head.decode("ascii", "ignore").encode() + file.read()[len(head) :])
        mesh = ply.load_ply(plain, fix_texture=False, skip_materials=True, prefer_color="vertex")
    vertices = np.ascontiguousarray(mesh["vertices"])
    if vertices.shape != (int(declared[1]), 3) or vertices.dtype.hasobject:
        raise ValueError("it holds fewer vertices than its header declares")
    return mesh | {"vertices": vertices.astype(vertices.dtype.newbyteorder("="), copy=False)}


def read_ply(path: Path, matrix: np.ndarray) -> Vertices:
    """In the file's order, after a rigid 4×4 `matrix`."""
    with reading(path, "a readable PLY file"):
        mesh = load_ply(path)
    check_finite(path, mesh["vertices"])
    xyz = transform_points(mesh["vertices"], matrix)
    rgb = mesh.get("vertex_colors")
    if rgb is not None:
        if rgb.dtype.kind == "f" and rgb.max() <= 1:
            rgb = (rgb * 255).round()
        elif rgb.dtype != np.uint8 and rgb.max() > 255:
            rgb = rgb / 257
        rgb = _packed(rgb[:, :3], np.uint8)
    if (given := mesh.get("vertex_normals")) is not None and given.any():
        check_finite(path, given)
        normal = turn_normals(given.astype(np.float32), matrix)
    else:
        normal = _normals(path, xyz, mesh.get("faces"))
    raw = mesh["metadata"]["_ply_raw"]["vertex"]
    return Vertices(xyz, rgb, normal, {name: raw["data"][name] for name in raw["properties"]})


def ply_bytes(columns: Mapping[str, np.ndarray], *comments: str) -> bytes:
    """A binary cloud, with a property for each column."""
    body = np.rec.fromarrays(list(columns.values()))
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {own}" for own in comments)]
    header += [f"element vertex {len(body)}"]
    header += [f"property {TYPES[c.dtype.str[1:]]} {name}" for name, c in columns.items()]
    return "\n".join([*header, "end_header\n"]).encode() + body.tobytes()


def _packed(table: np.ndarray, dtype: type) -> np.ndarray:
    """A contiguous copy, made by column: NumPy is slow at copying short, unaligned rows."""
    return np.stack(list(table.T), axis=1, dtype=dtype, casting="unsafe")


def _normals(path: Path, xyz: np.ndarray, faces: np.ndarray | None) -> np.ndarray:
    if faces is None or len(faces) == 0:
        return estimate_normals(xyz)
    faces = _packed(faces, np.uint32)  # so a negative index is too large, and the kernel faster
    if faces.max() >= len(xyz):
        raise PvcapError(f"{path}: a face names a vertex that the file does not have")
    if faces.shape[1] == 4:
        faces = np.concatenate([faces[:, :3], faces[:, [0, 2, 3]]])
    return mesh_normals(xyz, faces)
