"""Read the vertices and faces of a PLY file."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.io.ply.body import PlyColumns, read_body
from pvcap.io.ply.header import read_header


class PlyMesh(NamedTuple):
    """The V vertices of a PLY file, and its faces as T triangles."""

    vertices: PlyColumns
    """(V,) for each vertex property that is not a list, in the file's order and types."""
    triangles: np.ndarray | None
    """(T, 3) int32 vertex indices. None for a point cloud."""
    triangle_properties: PlyColumns
    """(T,) for each face property that is not a list. A polygon's triangles share its value."""
    has_texture: bool
    """Whether the header names a texture file."""


def read_ply(path: Path) -> PlyMesh:
    """Read a PLY file, and triangulate its faces.

    Args:
        path: A text or binary PLY file.

    Raises:
        ValueError: If the file is malformed. The message does not name the file.
        PvcapError: If it declares no vertices, or too many.
    """
    with path.open("rb") as file:
        header = read_header(file)
        last_needed = max(
            index
            for index, element in enumerate(header.elements)
            if element.name in ("vertex", "face")
        )
        elements = [
            element
            for element in header.elements[: last_needed + 1]
            if element.num_rows and element.properties
        ]
        # An element's rows come grouped by the lengths of their lists, such as 3 for triangles.
        row_groups = read_body(file, elements, header.byte_order)
    if len(row_groups["vertex"]) > 1:
        raise ValueError("its vertices have lists of several lengths")

    triangles = []
    triangle_properties = defaultdict(list)
    for faces in row_groups.get("face", ()):
        polygons = _vertex_indices(faces)
        if polygons is None:
            continue
        triangles.append(triangulate_fan(polygons))
        triangles_per_polygon = max(polygons.shape[1] - 2, 0)
        for name, column in _scalar_columns(faces).items():
            triangle_properties[name].append(np.tile(column, triangles_per_polygon))
    has_triangles = any(len(group) for group in triangles)
    return PlyMesh(
        vertices=_scalar_columns(row_groups["vertex"][0]),
        triangles=np.concatenate(triangles) if has_triangles else None,
        triangle_properties={
            name: np.concatenate(columns) for name, columns in triangle_properties.items()
        },
        has_texture=header.has_texture,
    )


def triangulate_fan(polygons: np.ndarray) -> np.ndarray:
    """Split polygons into triangles that share each polygon's first corner.

    Args:
        polygons: (F, C) vertex indices of polygons with C corners each.

    Returns:
        (F * (C - 2), 3) int32: every polygon's first triangle, then every second, and so on.
    """
    if polygons.shape[1] < 3:
        return np.empty((0, 3), np.int32)
    corners = list(polygons.T)  # by column: NumPy is slow at copying short, unaligned rows
    triangles = [
        np.stack([corners[0], corners[k], corners[k + 1]], axis=1, dtype=np.int32, casting="unsafe")
        for k in range(1, len(corners) - 1)
    ]
    return triangles[0] if len(triangles) == 1 else np.concatenate(triangles)


def _vertex_indices(faces: PlyColumns) -> np.ndarray | None:
    """Pick the list of corners: vertex_indices or vertex_index, or else the first integer list."""
    integer_lists = {
        name: column
        for name, column in faces.items()
        if column.ndim == 2 and column.dtype.kind in "iu"
    }
    for name, column in integer_lists.items():
        if name.startswith("vertex_ind"):
            return column
    return next(iter(integer_lists.values()), None)


def _scalar_columns(columns: PlyColumns) -> PlyColumns:
    """Keep the properties that are not lists, in this machine's byte order."""
    return {
        name: column.astype(column.dtype.newbyteorder("="), copy=False)
        for name, column in columns.items()
        if column.ndim == 1
    }
