"""Fusing depth images into a truncated signed distance field, and a mesh of its zero level.

The field is kept in blocks of 4³ voxels, and only near surfaces. Lengths are in voxels.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from pvcap.runtime import jit
from pvcap.synth.scanner.camera import to_camera

_SIDE = 4
_VOXELS = _SIDE**3
_GRAZING = 0.15  # the least cosine at which a surface returns depth
_DISTANCE, _WEIGHT, _CLOSEST, _FACE = range(4)


class Sensor(NamedTuple):
    focal: float
    """In pixels."""
    near: float
    far: float
    truncation: float
    carving: float
    """The weight of seeing past a voxel. The more it is, the more thin parts are lost."""


class Volume(NamedTuple):
    table: np.ndarray
    """(X, Y, Z) int32: each block's row in `voxels`, or 0. Row 0 stays empty."""
    blocks: np.ndarray
    """(rows, 4) int32: each block's place in `table`, and the last frame that touched it."""
    voxels: np.ndarray
    """(rows, 64, 4) float32: the weighted sum of distances, the sum of weights, and the nearness
    and number of the nearest face that was seen."""
    used: np.ndarray
    """(1,) the number of rows in use."""


def empty_volume(size: np.ndarray) -> Volume:
    """For points from 0 to `size`. Memory that is never written costs nothing."""
    table = np.zeros(np.ceil(size / _SIDE).astype(int) + 1, np.int32)
    voxels = np.zeros((table.size + 1, _SIDE**3, 4), np.float32)
    return Volume(table, np.zeros((table.size + 1, 4), np.int32), voxels, np.ones(1, np.int64))


@jit.kernel(error_model="numpy")
def integrate(
    volume: Volume,
    image: tuple[np.ndarray, np.ndarray],
    normals: np.ndarray,
    camera: tuple[np.ndarray, np.ndarray, np.ndarray],
    sensor: Sensor,
    frame: int,
) -> None:
    """Add one image from `render`. `normals` are the (F, 3) unit normals of the world's faces.

    `camera` is the eye and the rotation that the scanner believes it had, and its true rotation.
    Frames count from 1.
    """
    inverse_depth, shown = image
    eye, rotation, true_rotation = camera
    planes = _pixel_planes(inverse_depth, shown, normals, true_rotation, sensor)
    touched = _touched_blocks(volume, planes, eye, rotation, sensor, frame)
    rows, columns = shown.shape
    voxels, blocks, faces = volume.voxels, volume.blocks, shown.ravel()
    pixel_planes = planes.reshape(-1, 6)
    truncation, carving = np.float32(sensor.truncation), np.float32(sensor.carving)
    offsets = np.zeros((3, _VOXELS), np.float32)  # of a block's voxels from its corner
    for index in range(_VOXELS):
        for axis in range(3):
            for step, steps in enumerate((index >> 4, index >> 2 & 3, index & 3)):
                offsets[axis, index] += rotation[axis, step] * steps
    points, pixels = np.empty((3, _VOXELS), np.float32), np.empty(_VOXELS, np.int32)
    for block in touched:
        corner = _SIDE * blocks[block, 0], _SIDE * blocks[block, 1], _SIDE * blocks[block, 2]
        _project(
            to_camera(corner, eye, rotation), offsets, sensor.focal, rows, columns, points, pixels
        )
        for index in range(_VOXELS):
            if pixels[index] < 0:
                continue
            pixel = np.uint32(pixels[index])
            ahead = pixel_planes[pixel, 4] - points[2, index]
            distance = pixel_planes[pixel, 3]
            for axis in range(3):
                distance += pixel_planes[pixel, axis] * points[axis, index]
            if min(distance, ahead * np.float32(0.4)) < -truncation:
                continue
            # What is behind a surface is a guess, and what is seen past counts by `carving`.
            weight = pixel_planes[pixel, 5]
            weight *= np.float32(1) + np.float32(0.8) * min(distance, np.float32(0)) / truncation
            weight *= (
                carving if min(distance, ahead / np.float32(3)) > truncation else np.float32(1)
            )
            voxels[block, index, _DISTANCE] += weight * min(distance, truncation)
            voxels[block, index, _WEIGHT] += weight
            nearness = np.float32(1e3) - abs(distance) - np.float32(0.3) * abs(ahead)
            nearer = nearness > voxels[block, index, _CLOSEST]
            voxels[block, index, _CLOSEST] = max(nearness, voxels[block, index, _CLOSEST])
            voxels[block, index, _FACE] = (
                np.float32(faces[pixel]) if nearer else voxels[block, index, _FACE]
            )


@numba.njit(error_model="numpy", forceinline=True)
def _project(
    corner: tuple[float, float, float],
    offsets: np.ndarray,
    focal: float,
    rows: int,
    columns: int,
    points: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """Fill in a block's `points` in the camera's frame, and their `pixels` or -1. It vectorises."""
    for axis, start in enumerate(corner):
        for index in range(_VOXELS):
            points[axis, index] = np.float32(start) + offsets[axis, index]
    height, width = np.float32(rows), np.float32(columns)
    for index in range(_VOXELS):
        zoom = np.float32(focal) / points[2, index]
        u = points[0, index] * zoom + width * np.float32(0.5)
        v = points[1, index] * zoom + height * np.float32(0.5)
        in_view = (zoom > 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
        pixels[index] = np.floor(v) * width + np.floor(u) if in_view else np.float32(-1)


@jit.kernel(error_model="numpy")
def _pixel_planes(
    inverse_depth: np.ndarray,
    shown: np.ndarray,
    normals: np.ndarray,
    rotation: np.ndarray,
    sensor: Sensor,
) -> np.ndarray:
    """(rows, columns, 6): each pixel's plane, facing the camera; its depth; and its weight.

    A pixel that returns nothing has a depth of minus infinity.
    """
    rows, columns = shown.shape
    planes, pitch, fading = (
        np.zeros((rows, columns, 6), np.float32),
        1 / sensor.focal,
        1 / sensor.far,
    )
    origin, last_face = np.zeros(3, np.float32), -1
    nx = ny = nz = np.float32(0)
    for row in range(rows):
        for column in range(columns):
            planes[row, column, 4] = -np.inf
            depth, face = np.float32(1) / inverse_depth[row, column], shown[row, column]
            if not sensor.near < depth < sensor.far:
                continue
            x, y = (column - (columns - 1) / 2) * pitch, (row - (rows - 1) / 2) * pitch
            if face != last_face:
                normal = normals[face, 0], normals[face, 1], normals[face, 2]
                nx, ny, nz = to_camera(normal, origin, rotation)
                last_face = face
            along = nx * x + ny * y + nz
            if abs(along) < _GRAZING:
                continue
            for axis, part in enumerate((nx, ny, nz)):
                planes[row, column, axis] = -part if along > 0 else part
            planes[row, column, 3] = abs(along) * depth
            planes[row, column, 4] = depth
            planes[row, column, 5] = abs(along) * (1.3 - depth * fading)
    return planes


@jit.kernel(error_model="numpy")
def _touched_blocks(
    volume: Volume,
    planes: np.ndarray,
    eye: np.ndarray,
    rotation: np.ndarray,
    sensor: Sensor,
    frame: int,
) -> np.ndarray:
    """The rows of the blocks on both sides of the image's surfaces, which are made if need be."""
    rows, columns, _ = planes.shape
    table, blocks, used = volume.table, volume.blocks, volume.used
    touched, count = np.empty(rows * columns, np.int32), 0
    back, origin, pitch = rotation.T.copy(), np.zeros(3, np.float32), 1 / sensor.focal
    for row in range(rows):
        side = 1.3 if row % 2 else -1.3
        for column in range(row % 2, columns, 2):
            depth = planes[row, column, 4]
            if depth < 0:
                continue
            x = (column - (columns - 1) / 2) * pitch * depth + side * planes[row, column, 0]
            y = (row - (rows - 1) / 2) * pitch * depth + side * planes[row, column, 1]
            x, y, z = to_camera((x, y, depth + side * planes[row, column, 2]), origin, back)
            i, j, k = (
                int(x + eye[0] + 0.5) >> 2,
                int(y + eye[1] + 0.5) >> 2,
                int(z + eye[2] + 0.5) >> 2,
            )
            if (
                min(i, j, k, table.shape[0] - 1 - i, table.shape[1] - 1 - j, table.shape[2] - 1 - k)
                < 1
            ):
                continue
            block = table[i, j, k]
            if block == 0:
                block = table[i, j, k] = used[0]
                used[0] += 1
                blocks[block, 0], blocks[block, 1], blocks[block, 2] = i, j, k
            if blocks[block, 3] != frame:
                blocks[block, 3] = frame
                touched[count] = block
                count += 1
    return touched[:count]


@numba.njit(forceinline=True)
def _locate(table: np.ndarray, x: int, y: int, z: int) -> tuple[Any, Any]:
    """A voxel's block and its index there. They are unsigned, which makes indexing quicker."""
    block = table[np.uint32(x >> 2), np.uint32(y >> 2), np.uint32(z >> 2)]
    return np.uint32(block), np.uint32((x & 3) << 4 | (y & 3) << 2 | z & 3)


@jit.kernel(error_model="numpy")
def extract(volume: Volume, min_weight: float, max_jump: float) -> tuple[np.ndarray, ...]:
    """The zero level, by surface nets: one vertex in each cell that it passes through.

    An edge counts if both its ends have `min_weight`, and differ by under `max_jump`.
    Returns (V, 3) vertices, the (V,) face of the world that each is on, and (T, 3) triangles that
    face the open side.
    """
    table, blocks, voxels, used = volume.table, volume.blocks, volume.voxels, volume.used[0]
    vertex_of = np.full((used, _VOXELS), -1, np.int32)
    sums = np.empty((used * _VOXELS, 5), np.float32)  # x, y, z, edges, and the best nearness
    on_face = np.empty(used * _VOXELS, np.int32)
    triangles = np.empty((used * _VOXELS * 6, 3), np.int32)
    quad = np.empty(4, np.int32)
    vertices = count = 0
    for block in range(1, used):
        for index in range(_VOXELS):
            if voxels[block, index, _WEIGHT] < min_weight:
                continue
            a = voxels[block, index, _DISTANCE] / voxels[block, index, _WEIGHT]
            x = _SIDE * blocks[block, 0] + (index >> 4)
            y = _SIDE * blocks[block, 1] + (index >> 2 & 3)
            z = _SIDE * blocks[block, 2] + (index & 3)
            for axis in range(3):
                dx, dy, dz = int(axis == 0), int(axis == 1), int(axis == 2)
                other, at = _locate(table, x + dx, y + dy, z + dz)
                if (a < 0) == (voxels[other, at, _DISTANCE] < 0):
                    continue
                b = voxels[other, at, _DISTANCE] / voxels[other, at, _WEIGHT]
                if voxels[other, at, _WEIGHT] < min_weight or abs(a - b) > max_jump:
                    continue
                if voxels[block, index, _CLOSEST] > voxels[other, at, _CLOSEST]:
                    other, at = np.uint32(block), np.uint32(index)
                share, nearness = a / (a - b), voxels[other, at, _CLOSEST]
                complete = True
                for corner in range(4):  # the four cells round the edge, anticlockwise
                    s, t = int(corner in (1, 2)), corner >> 1
                    cell = _locate(
                        table, x - s * dz - t * dy, y - s * dx - t * dz, z - s * dy - t * dx
                    )
                    if cell[0] == 0:
                        complete = False
                        continue
                    if vertex_of[cell] < 0:
                        vertex_of[cell] = vertices
                        sums[vertices] = 0
                        vertices += 1
                    vertex = quad[corner] = vertex_of[cell]
                    sums[vertex, 0] += x + share * dx
                    sums[vertex, 1] += y + share * dy
                    sums[vertex, 2] += z + share * dz
                    sums[vertex, 3] += 1
                    if nearness > sums[vertex, 4]:
                        sums[vertex, 4] = nearness
                        on_face[vertex] = voxels[other, at, _FACE]
                for half in range(2 if complete else 0):
                    triangles[count, 0] = quad[0]
                    triangles[count, 1] = quad[half + (1 if a < 0 else 2)]
                    triangles[count, 2] = quad[half + (2 if a < 0 else 1)]
                    count += 1
    return sums[:vertices, :3] / sums[:vertices, 3:4], on_face[:vertices], triangles[:count]
