"""Read Wavefront OBJ files, with the colours of their vertices, materials or textures.

A corner is one face's use of a vertex. It names a position, and perhaps a texture coordinate and a
normal, which the file lists apart under the keywords `v`, `vt` and `vn`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.io.colours import to_uint8_unless_black
from pvcap.io.limits import check_point_count
from pvcap.io.ply import triangulate_fan
from pvcap.io.scans.mesh_parts import (
    MeshPart,
    SidecarFiles,
    count_vertices,
    merge_parts,
    unique_rows,
)
from pvcap.io.scans.obj_statements import ObjStatements, Polygons
from pvcap.io.scans.surface import ScanSurface
from pvcap.io.scans.textured_meshes import with_material

_LIST_KEYWORDS = ("v", "vt", "vn")  # in the order of a corner's indices
_NO_INDEX = -1


def read_obj(path: Path) -> ScanSurface:
    """Read a mesh, merging its parts, which have a material each; or without faces, a point cloud.

    Args:
        path: An OBJ file. Its materials and textures are looked for beside it.

    Raises:
        ValueError: If the file is malformed.
    """
    statements = ObjStatements(path)
    list_lines = [statements.find(keyword) for keyword in _LIST_KEYWORDS]
    vertex_lines, uv_lines, _ = list_lines
    check_point_count(path, len(vertex_lines))
    table = statements.read_numbers(vertex_lines, widths=(6, 3))
    xyz = table[:, :3]
    rgb = to_uint8_unless_black(table[:, 3:]) if table.shape[1] == 6 else None
    sidecars = SidecarFiles(path.parent)
    materials = _read_materials(statements, sidecars)
    uv = None
    if len(uv_lines) and any("image" in material for material in materials.values()):
        uv = statements.read_numbers(uv_lines, widths=(2,))

    parts = []
    for name, face_lines in _split_by_material(statements):
        groups = list(statements.read_faces(face_lines))
        if not groups:
            continue
        indices, faces = _share_vertices(_list_corners(groups, list_lines), len(xyz))
        part_rgb = None if rgb is None else rgb.take(indices[0], axis=0)
        part = MeshPart(np.eye(4), xyz.take(indices[0], axis=0), faces, part_rgb)
        has_uv = len(indices) > 1 and 0 <= indices[1].min() <= indices[1].max() < len(uv_lines)
        part_uv = uv.take(indices[1], axis=0) if uv is not None and has_uv else None
        material = materials.get(name, {})
        parts.append(with_material(part, material.get("image"), part_uv, _plain_colour(material)))
    parts = parts or [MeshPart(np.eye(4), xyz, None, rgb)]
    check_point_count(path, count_vertices(parts))
    return merge_parts(parts, sidecars.missing)


def _read_materials(statements: ObjStatements, sidecars: Any) -> dict[str, dict[str, Any]]:
    """Read the MTL files. A material may have an `image`, and a `diffuse` colour from 0 to 1."""
    materials = {}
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


def _list_corners(groups: Sequence[Polygons], list_lines: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Split faces into T triangles, and count their corners' indices from 0.

    Returns:
        (3 T,) indices of positions; and of texture coordinates and normals, if all corners have any.
    """
    num_lists = min(group.indices.shape[2] for group in groups)
    corners = []
    for list_index, lines in enumerate(list_lines[:num_lists]):
        triangles = []
        for group in groups:
            numbers = group.indices[:, :, list_index]
            indices = numbers - 1
            if numbers.min() < 0:  # these count back from the face's own line
                num_earlier = np.searchsorted(lines, group.lines)[:, None]
                indices = np.where(numbers < 0, num_earlier + numbers, indices)
            triangles.append(triangulate_fan(indices))
        corners.append(np.concatenate(triangles).ravel())
    return corners


def _share_vertices(
    corners: Sequence[np.ndarray], num_positions: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Make one vertex of the corners that agree in all their indices.

    Returns:
        (N,) indices of the vertices in each of the file's lists, and (T, 3) faces.
    """
    positions, *attributes = corners
    if not 0 <= positions.min() <= positions.max() < num_positions:
        raise ValueError("a face names a vertex that it does not have")
    corner_of_position = np.full(num_positions, _NO_INDEX, np.int32)
    corner_of_position[positions] = np.arange(len(positions), dtype=np.int32)
    if all((indices[corner_of_position][positions] == indices).all() for indices in attributes):
        # Each position is used in one way only, so nothing needs sorting.
        is_used = corner_of_position != _NO_INDEX
        kept = corner_of_position[is_used]
        vertex_of_corner = (is_used.cumsum(dtype=np.int32) - 1).take(positions)
    else:
        kept, vertex_of_corner = unique_rows(corners)
    return [indices[kept] for indices in corners], vertex_of_corner.reshape(-1, 3)
