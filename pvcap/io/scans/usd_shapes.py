"""Read one USD mesh, cube or set of points, with its colours.

A corner is one polygon's use of a vertex. A primvar is an array of values on a shape, such as
colours: one in all, or one for each polygon, vertex or corner. pxr is imported on use.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pvcap.io.colours import linear_to_srgb_uint8
from pvcap.io.ply import triangulate_fan
from pvcap.io.scans.mesh_parts import MeshPart
from pvcap.io.scans.surface import sample_texture
from pvcap.io.scans.usd_materials import TIME, Material, MaterialReader
from pvcap.io.scans.welding import unique_index_rows, unique_value_rows

SHAPE_TYPES = ("Mesh", "Cube", "Points")
"""The types of prim that are read. RoomPlan's parametric exports are made of cubes."""

_CUBE_VERTICES = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
_CUBE_SIDES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


class _Polygons(NamedTuple):
    """A shape's geometry. A point without a mesh counts as a polygon with one corner."""

    xyz: np.ndarray
    """(N, 3) vertices."""
    sizes: np.ndarray
    """(P,) the number of corners of each polygon."""
    vertex_of_corner: np.ndarray
    """(C,) for one polygon after another."""


def read_shape(prim: Any, transform: np.ndarray, materials: MaterialReader) -> Iterator[MeshPart]:
    """Yield a shape's parts, one for each of its materials that is not wholly transparent.

    Args:
        prim: A prim whose type is among `SHAPE_TYPES`.
        transform: (4, 4) matrix from its frame to the stage's.
        materials: The stage's materials.

    Raises:
        ValueError: If its arrays do not fit together.
    """
    polygons = _read_polygons(prim)
    is_cloud = prim.GetTypeName() == "Points"
    is_left_handed = prim.GetAttribute("orientation").Get() == "leftHanded"
    for owner, polygon_rows in _split_by_material(prim, len(polygons.sizes)):
        material = materials.read_bound(owner)
        corners = polygon_rows if is_cloud else _triangulate(polygons.sizes, polygon_rows).ravel()
        if material.is_transparent or not len(corners):
            continue
        values, value_of_corner = _read_colour_source(prim, material, polygons)
        vertex_rows = polygons.vertex_of_corner[corners]
        value_rows = value_of_corner[corners]
        # A vertex is duplicated for the corners that colour it differently.
        kept, new_vertex_of_corner = unique_index_rows([vertex_rows, value_rows])
        faces = None if is_cloud else new_vertex_of_corner.reshape(-1, 3)
        if faces is not None and is_left_handed:
            faces = faces[:, ::-1]
        part = MeshPart(transform, polygons.xyz[vertex_rows[kept]], faces, rgb=None)
        yield part if values is None else _coloured(part, material, values[value_rows[kept]])


def _read_array(prim: Any, name: str, dtype: type) -> np.ndarray:
    """Read an attribute. One that is absent is empty."""
    values = prim.GetAttribute(name).Get(TIME) if prim.HasAttribute(name) else None
    return np.array(() if values is None else values, dtype)


def _read_polygons(prim: Any) -> _Polygons:
    if prim.GetTypeName() == "Cube":
        xyz = _CUBE_VERTICES * prim.GetAttribute("size").Get(TIME)
        return _Polygons(xyz, np.full(len(_CUBE_SIDES), 4), np.ravel(_CUBE_SIDES))
    xyz = _read_array(prim, "points", np.float32).reshape(-1, 3)
    if prim.GetTypeName() == "Points":
        return _Polygons(xyz, np.ones(len(xyz), int), np.arange(len(xyz)))
    sizes = _read_array(prim, "faceVertexCounts", np.int64)
    vertex_of_corner = _read_array(prim, "faceVertexIndices", np.int64)
    if (sizes < 0).any() or sizes.sum() != len(vertex_of_corner):
        raise ValueError(f"the faces of {prim.GetPath()} do not match their sizes")
    if ((vertex_of_corner < 0) | (vertex_of_corner >= len(xyz))).any():
        raise ValueError(f"a face of {prim.GetPath()} names a vertex that it does not have")
    return _Polygons(xyz, sizes, vertex_of_corner)


def _split_by_material(prim: Any, num_polygons: int) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each subset of polygons that binds a material, and then the shape with the rest."""
    from pxr import UsdShade

    is_left = np.ones(num_polygons, bool)
    is_left[_read_array(prim, "holeIndices", np.int64)] = False
    for subset in UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets():
        rows = _read_array(subset.GetPrim(), "indices", np.int64)
        yield subset.GetPrim(), rows[is_left[rows]]
        is_left[rows] = False
    yield prim, np.flatnonzero(is_left)


def _triangulate(sizes: np.ndarray, polygon_rows: np.ndarray) -> np.ndarray:
    """Split the chosen polygons into (T, 3) triangles of corner indices."""
    first_corners = (sizes.cumsum() - sizes)[polygon_rows]
    sizes = sizes[polygon_rows]
    triangles = [np.empty((0, 3), np.int32)]
    for size in np.unique(sizes):
        triangles.append(triangulate_fan(first_corners[sizes == size, None] + np.arange(size)))
    return np.concatenate(triangles)


def _read_colour_source(
    prim: Any, material: Material, polygons: _Polygons
) -> tuple[np.ndarray | None, np.ndarray]:
    """Find what colours a shape: a texture, its vertices, its material, or its display colour.

    Returns:
        (V, 2) texture coordinates, (V, 3) linear colours or None; and each corner's row in them.
    """
    all_first = np.zeros(len(polygons.vertex_of_corner), int)
    if material.image is not None and (uv := _read_primvar(prim, material.primvar, polygons)):
        return uv[0][:, :2], uv[1]
    is_from_primvar = material.image is None and material.primvar
    display = _read_primvar(prim, material.primvar if is_from_primvar else "displayColor", polygons)
    if display and (len(display[0]) > 1 or material.colour is None):
        return display[0][:, :3], display[1]
    return (None if material.colour is None else material.colour[None]), all_first


def _read_primvar(
    prim: Any, name: str, polygons: _Polygons
) -> tuple[np.ndarray, np.ndarray] | None:
    """Read a primvar's distinct values, and each corner's row in them. None if it has no values."""
    from pxr import UsdGeom

    primvar = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance(name)
    values = primvar.ComputeFlattened(TIME) if primvar else None
    if values is None or not len(values):
        return None
    values = np.atleast_2d(np.array(values, float))
    num_corners = len(polygons.vertex_of_corner)
    match primvar.GetInterpolation():
        case "constant":
            rows = np.zeros(num_corners, int)
        case "uniform":
            rows = np.arange(len(polygons.sizes)).repeat(polygons.sizes)
        case "faceVarying":
            rows = np.arange(num_corners)
        case _:
            rows = polygons.vertex_of_corner
    if rows.max() >= len(values):
        raise ValueError(f"{prim.GetPath()} has too few values of {name}")
    distinct, distinct_row = unique_value_rows(list(values.T))
    return values[distinct], distinct_row[rows]


def _coloured(part: MeshPart, material: Material, values: np.ndarray) -> MeshPart:
    """Give a part its vertices' (N, 2) texture coordinates or (N, 3) linear colours."""
    if material.image is None or values.shape[1] == 3:
        return part._replace(rgb=linear_to_srgb_uint8(values))
    uv = values @ material.uv_transform[:, :2].T + material.uv_transform[:, 2]
    return part._replace(rgb=sample_texture(material.image, uv), uv=uv, image=material.image)
