"""Read Wavefront OBJ files, with the colours of their vertices, materials or textures.

A corner is one face's use of a vertex. It names a position, and perhaps a texture coordinate and a
normal, which the file lists apart under the keywords `v`, `vt` and `vn`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.io.limits import check_point_count
from pvcap.io.ply import triangulate_fan
from pvcap.io.scans.column_names import convert_channels
from pvcap.io.scans.mesh_parts import (
    MeshPart,
    SidecarFiles,
    count_vertices,
    merge_parts,
)
from pvcap.io.scans.obj_statements import ObjStatements, Polygons
from pvcap.io.scans.surface import ScanSurface
from pvcap.io.scans.textured_meshes import with_material
from pvcap.io.scans.welding import unique_index_rows, unique_value_rows

_LIST_KEYWORDS = ("v", "vt", "vn")  # in the order of a corner's indices
_WELDING_DECIMALS = {"v": 8, "vt": 4, "vn": 2}  # to which values must agree, as in trimesh
_NO_INDEX = -1

_Indices = dict[str, np.ndarray]
"""For some corners or vertices, their (N,) indices from 0 into each list, by its keyword."""


def read_obj(path: Path) -> ScanSurface:
    """Read a mesh, merging its parts, which have a material each; or without faces, a point cloud.

    Args:
        path: An OBJ file. Its materials and textures are looked for beside it.

    Raises:
        ValueError: If the file is malformed.
    """
    statements = ObjStatements(path)
    list_lines = [statements.find(keyword) for keyword in _LIST_KEYWORDS]
    vertex_lines, uv_lines, normal_lines = list_lines
    check_point_count(path, len(vertex_lines))
    table = statements.read_numbers(vertex_lines, widths=(6, 3))
    xyz = table[:, :3]
    rgb = convert_channels(list(table.T[3:])) if table.shape[1] == 6 else None
    sidecars = SidecarFiles(path.parent)
    materials = _read_materials(statements, sidecars)
    uv = statements.read_numbers(uv_lines, widths=(2, 1)) if len(uv_lines) else np.empty((0, 2))
    if uv.shape[1] == 1:  # v is optional
        uv = np.pad(uv, ((0, 0), (0, 1)))
    read_normals = cache(partial(statements.read_numbers, normal_lines, widths=(3,)))

    parts = []
    for name, face_lines in _split_by_material(statements):
        groups = list(statements.read_faces(face_lines))
        if not groups:
            continue
        corners = _list_corners(groups, list_lines)
        vertices, faces = _share_vertices(corners)
        vertices, faces = _weld(vertices, faces, xyz, uv, read_normals)
        part_rgb = None if rgb is None else rgb.take(vertices["v"], axis=0)
        part_uv = uv.take(vertices["vt"], axis=0) if "vt" in vertices else None
        part = MeshPart(np.eye(4), xyz.take(vertices["v"], axis=0), faces, part_rgb)
        material = materials.get(name, {})
        parts.append(with_material(part, material.get("image"), part_uv, _plain_colour(material)))
    parts = parts or [MeshPart(np.eye(4), xyz, None, rgb)]
    check_point_count(path, count_vertices(parts))
    return merge_parts(parts, sidecars.missing)


def _read_materials(statements: ObjStatements, sidecars: Any) -> dict[str, dict[str, Any]]:
    """Read the MTL files. A material may have an `image`, and a `diffuse` colour from 0 to 1."""
    materials: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys(map(statements.argument, statements.find("mtllib"))):
        from trimesh.exchange.obj import parse_mtl  # on use: trimesh is slow to import

        with suppress(OSError):  # `sidecars` keeps the name, for a note
            text = sidecars.get(name).decode("utf-8-sig", errors="replace")
            materials |= parse_mtl(text, resolver=sidecars)
    return materials


def _plain_colour(material: Mapping[str, Any]) -> np.ndarray | None:
    """A material's colour as (3,) uint8. One number stands for a grey."""
    if "diffuse" not in material:
        return None
    colour = np.resize(material["diffuse"], 3)
    return (colour * 255).round().clip(0, 255).astype(np.uint8)


def _split_by_material(statements: ObjStatements) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each material's name, with the indices of the lines of all the faces that use it."""
    switch_lines = statements.find("usemtl")
    names = ["", *(" ".join(statements.argument(line).split()) for line in switch_lines)]
    face_lines = statements.find("f")
    runs = np.split(face_lines, np.searchsorted(face_lines, switch_lines))
    runs_by_name: dict[str, list[np.ndarray]] = {}
    for name, run in zip(names, runs, strict=True):
        if len(run):
            runs_by_name.setdefault(name, []).append(run)
    for name, material_runs in reversed(runs_by_name.items()):  # the order that trimesh gives
        yield name, np.concatenate(material_runs)


def _list_corners(groups: Sequence[Polygons], list_lines: Sequence[np.ndarray]) -> _Indices:
    """Split faces into triangles, and list their corners' indices, three for each triangle.

    Texture coordinates and normals are left out unless every corner names one that exists.
    """
    num_lists = min(group.indices.shape[2] for group in groups)
    corners = {}
    for column, lines in enumerate(list_lines[:num_lists]):
        triangles = []
        for group in groups:
            numbers = group.indices[:, :, column]
            indices = numbers - 1
            if indices.min() < _NO_INDEX:  # negative numbers count back from the face's own line
                num_earlier = np.searchsorted(lines, group.lines)[:, None]
                indices = np.where(numbers < 0, num_earlier + numbers, indices)
            triangles.append(triangulate_fan(indices))
        indices = np.concatenate(triangles).ravel()
        if 0 <= indices.min() <= indices.max() < len(lines):
            corners[_LIST_KEYWORDS[column]] = indices
    if "v" not in corners:
        raise ValueError("a face names a vertex that it does not have")
    return corners


def _share_vertices(corners: _Indices) -> tuple[_Indices, np.ndarray]:
    """Make one vertex of the corners that agree in all their indices. Also return (T, 3) faces."""
    positions = corners["v"] - corners["v"].min()
    corner_of_position = np.full(positions.max() + 1, _NO_INDEX, np.int32)
    corner_of_position[positions] = np.arange(len(positions), dtype=np.int32)
    attributes = [indices for keyword, indices in corners.items() if keyword != "v"]
    if all(
        (indices[corner_of_position].take(positions) == indices).all() for indices in attributes
    ):
        # Each position is used in one way only, so nothing needs sorting.
        is_used = corner_of_position != _NO_INDEX
        kept = corner_of_position[is_used]
        vertex_of_corner = (is_used.cumsum(dtype=np.int32) - 1).take(positions)
    else:
        kept, vertex_of_corner = unique_index_rows(list(corners.values()))
    return _select(corners, kept), vertex_of_corner.reshape(-1, 3)


def _weld(
    vertices: _Indices,
    faces: np.ndarray,
    xyz: np.ndarray,
    uv: np.ndarray,
    read_normals: Callable[[], np.ndarray],
) -> tuple[_Indices, np.ndarray]:
    """Join vertices whose values agree, as where each triangle lists its own three."""

    def rounded_columns(keyword: str, values: np.ndarray) -> list[np.ndarray]:
        scaled = values.take(vertices[keyword], axis=0) * 10.0 ** _WELDING_DECIMALS[keyword]
        return list(scaled.round().T)

    columns = rounded_columns("v", xyz)
    if "vt" in vertices:
        columns += rounded_columns("vt", uv)
    kept, places = unique_value_rows(columns)
    if "vn" in vertices and (vertices["vn"][kept][places] != vertices["vn"]).any():
        # The normals may mark a sharp edge. Otherwise they are not needed, and are never parsed.
        kept, places = unique_value_rows(columns + rounded_columns("vn", read_normals()))
    return _select(vertices, kept), places.take(faces)


def _select(indices: _Indices, rows: np.ndarray) -> _Indices:
    return {keyword: column[rows] for keyword, column in indices.items()}
