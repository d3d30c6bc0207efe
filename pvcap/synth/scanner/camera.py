"""A pinhole depth camera: x to the right, y down, and z forward."""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.runtime import jit

_NEAR = 0.05  # metres


class World(NamedTuple):
    """The mesh of all that a scanner could see, with each item's rows together."""

    vertices: np.ndarray
    """(V, 3) float32."""
    faces: np.ndarray
    """(F, 3) int32."""
    starts: np.ndarray
    """(items + 1, 2): each item's first vertex and first face."""
    spheres: np.ndarray
    """(items, 4): the centre and radius of a ball round each item."""


@jit.kernel(error_model="numpy")
def render(
    world: World, eye: np.ndarray, rotation: np.ndarray, focal: float, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse depth of each pixel, or 0; and the face that it shows, or -1.

    `eye` is (3,), `rotation` (3, 3) from the world to the camera, `focal` in pixels, and `shape`
    the image's rows and columns.
    """
    inverse_depth = np.zeros(shape, np.float32)
    shown = np.full(shape, -1, np.int32)
    seen = np.empty((len(world.vertices), 5), np.float32)  # x, y and z, then column and row
    middle_row, middle_column = (shape[0] - 1) / 2, (shape[1] - 1) / 2
    for item in range(len(world.spheres)):
        x, y, z = to_camera(world.spheres[item], eye, rotation)
        radius = world.spheres[item, 3]
        if abs(x) * focal - z * middle_column > radius * np.hypot(focal, middle_column):
            continue
        if abs(y) * focal - z * middle_row > radius * np.hypot(focal, middle_row):
            continue
        for vertex in range(world.starts[item, 0], world.starts[item + 1, 0]):
            x, y, z = to_camera(world.vertices[vertex], eye, rotation)
            seen[vertex, 0], seen[vertex, 1], seen[vertex, 2] = x, y, z
            seen[vertex, 3] = x * focal / z + middle_column
            seen[vertex, 4] = y * focal / z + middle_row
        for face in range(world.starts[item, 1], world.starts[item + 1, 1]):
            a, b, c = world.faces[face, 0], world.faces[face, 1], world.faces[face, 2]
            if max(seen[a, 2], seen[b, 2], seen[c, 2]) < _NEAR:
                continue
            left, right, top, bottom = 0.0, shape[1] - 1.0, 0.0, shape[0] - 1.0
            if min(seen[a, 2], seen[b, 2], seen[c, 2]) > _NEAR:
                left = max(left, np.ceil(min(seen[a, 3], seen[b, 3], seen[c, 3])))
                right = min(right, np.floor(max(seen[a, 3], seen[b, 3], seen[c, 3])))
                top = max(top, np.ceil(min(seen[a, 4], seen[b, 4], seen[c, 4])))
                bottom = min(bottom, np.floor(max(seen[a, 4], seen[b, 4], seen[c, 4])))
            if left <= right and top <= bottom:
                corners = _corner(seen, a), _corner(seen, b), _corner(seen, c)
                _fill(corners, (left, right, top, bottom), focal, face, inverse_depth, shown)
    return inverse_depth, shown


Vector = tuple[float, float, float]


@numba.njit(forceinline=True)
def to_camera(point: np.ndarray | Vector, eye: np.ndarray, rotation: np.ndarray) -> Vector:
    x, y, z = point[0] - eye[0], point[1] - eye[1], point[2] - eye[2]
    return (
        rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z,
        rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z,
        rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z,
    )


@numba.njit(forceinline=True)
def _corner(seen: np.ndarray, vertex: int) -> Vector:
    return float(seen[vertex, 0]), float(seen[vertex, 1]), float(seen[vertex, 2])


@numba.njit(forceinline=True)
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@jit.kernel(error_model="numpy")
def _fill(
    corners: tuple[Vector, Vector, Vector],
    window: tuple[float, float, float, float],
    focal: float,
    face: int,
    inverse_depth: np.ndarray,
    shown: np.ndarray,
) -> None:
    """Draw a triangle in homogeneous coordinates, which need no clipping (Olano and Greer, 1997).

    A ray meets it if the ray is on the inner side of the three planes through the eye and an edge.
    """
    a, b, c = corners
    edges = _cross(b, c), _cross(c, a), _cross(a, b)
    volume = a[0] * edges[0][0] + a[1] * edges[0][1] + a[2] * edges[0][2]
    if abs(volume) < 1e-12:
        return
    middle_row, middle_column = (shown.shape[0] - 1) / 2, (shown.shape[1] - 1) / 2
    scale = 1 / (volume * focal)
    for row in range(int(window[2]), int(window[3]) + 1):
        left, right, slope, start = window[0], window[1], 0.0, 0.0
        for x, y, z in edges:
            edge_slope = x * scale
            edge_start = (y * (row - middle_row) + z * focal - x * middle_column) * scale
            if edge_slope > 0:
                left = max(left, -edge_start / edge_slope)
            elif edge_slope < 0:
                right = min(right, -edge_start / edge_slope)
            elif edge_start < 0:
                right = -1.0
            slope += edge_slope
            start += edge_start
        if left > right:
            continue
        for column in range(np.uint32(np.ceil(left)), np.uint32(right) + np.uint32(1)):
            nearness = np.float32(start + slope * column)
            if nearness > inverse_depth[row, column]:
                inverse_depth[row, column] = nearness
                shown[row, column] = face
