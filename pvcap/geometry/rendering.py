"""A pinhole depth camera: x to the right, y down, and z forward."""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.runtime import jit

_NEAR_PLANE = 0.05  # in the mesh's units, which are voxels in a simulated scan

# A projected vertex is its x, y and z in the camera's frame, then its position in the image.
_PIXEL_COLUMN = 3
_PIXEL_ROW = 4

Vector = tuple[float, float, float]
"""x, y and z."""


class WorldMesh(NamedTuple):
    """The mesh of all that a scanner could see, joined from the meshes of K placed items.

    An item, such as a chair or a wall, has consecutive rows of `vertices` and of `faces`.

    Attributes:
        vertices: (V, 3) float32 positions.
        faces: (F, 3) int32 vertex indices.
        offsets: (K + 1, 2) each item's first vertex and first face, then V and F.
        spheres: (K, 4) the centre and radius of each item's bounding sphere.
    """

    vertices: np.ndarray
    faces: np.ndarray
    offsets: np.ndarray
    spheres: np.ndarray


@jit.kernel(error_model="numpy")
def render_depth(
    world: WorldMesh, eye: np.ndarray, rotation: np.ndarray, focal: float, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Render a depth image with a z-buffer.

    Args:
        world: The mesh to render.
        eye: (3,) the camera's position.
        rotation: (3, 3) from the world's frame to the camera's.
        focal: The focal length, in pixels.
        shape: The image's rows and columns.

    Returns:
        Two images: each pixel's float32 inverse depth, or 0 where it shows nothing; and the int32
        row of `world.faces` that it shows, or -1.
    """
    inverse_depth = np.zeros(shape, np.float32)
    face_ids = np.full(shape, -1, np.int32)
    projected = np.empty((len(world.vertices), 5), np.float32)
    centre_row = (shape[0] - 1) / 2
    centre_column = (shape[1] - 1) / 2
    for item in range(len(world.spheres)):
        # Skip items that are outside the viewing frustum.
        x, y, z = to_camera(world.spheres[item], eye, rotation)
        radius = world.spheres[item, 3]
        if abs(x) * focal - z * centre_column > radius * np.hypot(focal, centre_column):
            continue
        if abs(y) * focal - z * centre_row > radius * np.hypot(focal, centre_row):
            continue
        for vertex in range(world.offsets[item, 0], world.offsets[item + 1, 0]):
            x, y, z = to_camera(world.vertices[vertex], eye, rotation)
            projected[vertex, 0] = x
            projected[vertex, 1] = y
            projected[vertex, 2] = z
            projected[vertex, _PIXEL_COLUMN] = x * focal / z + centre_column
            projected[vertex, _PIXEL_ROW] = y * focal / z + centre_row
        for face in range(world.offsets[item, 1], world.offsets[item + 1, 1]):
            a, b, c = world.faces[face, 0], world.faces[face, 1], world.faces[face, 2]
            if max(projected[a, 2], projected[b, 2], projected[c, 2]) < _NEAR_PLANE:
                continue
            # A face that crosses the near plane may cover any pixel.
            left = 0.0
            right = shape[1] - 1.0
            top = 0.0
            bottom = shape[0] - 1.0
            if min(projected[a, 2], projected[b, 2], projected[c, 2]) > _NEAR_PLANE:
                columns = (
                    projected[a, _PIXEL_COLUMN],
                    projected[b, _PIXEL_COLUMN],
                    projected[c, _PIXEL_COLUMN],
                )
                rows = (
                    projected[a, _PIXEL_ROW],
                    projected[b, _PIXEL_ROW],
                    projected[c, _PIXEL_ROW],
                )
                left = max(left, np.ceil(min(*columns)))
                right = min(right, np.floor(max(*columns)))
                top = max(top, np.ceil(min(*rows)))
                bottom = min(bottom, np.floor(max(*rows)))
            if left <= right and top <= bottom:
                corners = (
                    _camera_position(projected, a),
                    _camera_position(projected, b),
                    _camera_position(projected, c),
                )
                window = (left, right, top, bottom)
                _rasterise_triangle(corners, window, focal, face, inverse_depth, face_ids)
    return inverse_depth, face_ids


@numba.njit(forceinline=True)
def to_camera(point: np.ndarray | Vector, eye: np.ndarray, rotation: np.ndarray) -> Vector:
    """Map a point from the world's frame to a camera's.

    Args:
        point: (3,) in the world's frame.
        eye: (3,) the camera's position.
        rotation: (3, 3) from the world's frame to the camera's.
    """
    x = point[0] - eye[0]
    y = point[1] - eye[1]
    z = point[2] - eye[2]
    return (
        rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z,
        rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z,
        rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z,
    )


@numba.njit(forceinline=True)
def _camera_position(projected: np.ndarray, vertex: int) -> Vector:
    return float(projected[vertex, 0]), float(projected[vertex, 1]), float(projected[vertex, 2])


@numba.njit(forceinline=True)
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@jit.kernel(error_model="numpy")
def _rasterise_triangle(
    corners: tuple[Vector, Vector, Vector],
    window: tuple[float, float, float, float],
    focal: float,
    face: int,
    inverse_depth: np.ndarray,
    face_ids: np.ndarray,
) -> None:
    """Draw a triangle in homogeneous coordinates, which need no clipping (Olano and Greer, 1997).

    A ray meets the triangle if it is on the inner side of the three planes through the eye and an
    edge. `window` is the left, right, top and bottom of the pixels to test.
    """
    a, b, c = corners
    edge_normals = _cross(b, c), _cross(c, a), _cross(a, b)
    determinant = a[0] * edge_normals[0][0] + a[1] * edge_normals[0][1] + a[2] * edge_normals[0][2]
    if abs(determinant) < 1e-12:
        return
    centre_row = (face_ids.shape[0] - 1) / 2
    centre_column = (face_ids.shape[1] - 1) / 2
    scale = 1 / (determinant * focal)
    for row in range(int(window[2]), int(window[3]) + 1):
        # Each edge function is linear along a row. Their sum is the inverse depth.
        left = window[0]
        right = window[1]
        slope = 0.0
        intercept = 0.0
        for x, y, z in edge_normals:
            edge_slope = x * scale
            edge_intercept = (y * (row - centre_row) + z * focal - x * centre_column) * scale
            if edge_slope > 0:
                left = max(left, -edge_intercept / edge_slope)
            elif edge_slope < 0:
                right = min(right, -edge_intercept / edge_slope)
            elif edge_intercept < 0:
                right = -1.0
            slope += edge_slope
            intercept += edge_intercept
        if left > right:
            continue
        for column in range(np.uint32(np.ceil(left)), np.uint32(right) + np.uint32(1)):
            pixel_inverse_depth = np.float32(intercept + slope * column)
            if pixel_inverse_depth > inverse_depth[row, column]:
                inverse_depth[row, column] = pixel_inverse_depth
                face_ids[row, column] = face
