"""Fusing depth images into a TSDF volume. Lengths are in voxels.

TSDF stands for truncated signed distance field. The volume holds it in cubic blocks of 4³ voxels. A
voxel's `index` in its block has two bits for each axis, with x highest. A frame number identifies
one depth image.
"""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.geometry.rendering import to_camera
from pvcap.runtime import jit
from pvcap.synth.scanner.volume import (
    BLOCK_SIDE,
    BLOCK_VOXELS,
    DISTANCE_SUM,
    NEAREST_FACE,
    NEAREST_FACE_SCORE,
    WEIGHT_SUM,
    TSDFVolume,
)

_MIN_INCIDENCE_COSINE = 0.15  # a surface at a more grazing angle returns no depth
_ALLOCATION_OFFSET_VOXELS = 1.3  # blocks are allocated this far before and behind a surface
_LAST_FRAME = 3  # the column of `TSDFVolume.blocks` with the last image to touch the block

# The channels of a pixel's tangent plane, after the three of its normal.
_PLANE_OFFSET = 3  # the plane's distance from the camera
_PLANE_DEPTH = 4  # the pixel's depth
_PLANE_WEIGHT = 5  # higher for a near surface that is seen head on
_PLANE_CHANNELS = 6


class DepthSensor(NamedTuple):
    """The parameters of a depth camera, and of fusing its images.

    Attributes:
        focal: The focal length, in pixels.
        near: The smallest depth that is measured, in voxels.
        far: The largest depth that is measured, in voxels.
        truncation: The distance at which the field is cut off, in voxels.
        carving_weight: The relative weight of a measurement that sees a surface well behind a
            voxel. The higher it is, the more thin parts are lost.
    """

    focal: float
    near: float
    far: float
    truncation: float
    carving_weight: float


@jit.kernel(error_model="numpy")
def integrate(
    volume: TSDFVolume,
    image: tuple[np.ndarray, np.ndarray],
    face_normals: np.ndarray,
    camera: tuple[np.ndarray, np.ndarray, np.ndarray],
    sensor: DepthSensor,
    frame: int,
) -> None:
    """Fuse one depth image into a volume, by each voxel's distance to its pixel's tangent plane.

    Args:
        volume: The field to update in place.
        image: The inverse depths and face ids from `render_depth`.
        face_normals: (F, 3) the unit normals of the world's faces.
        camera: The (3,) position and (3, 3) rotation that the scanner believes it had, then its
            true rotation.
        sensor: The camera's parameters.
        frame: The image's number, counted from 1.
    """
    inverse_depth, face_ids = image
    eye, rotation, true_rotation = camera
    planes = _pixel_planes(inverse_depth, face_ids, face_normals, true_rotation, sensor)
    visible_blocks = _allocate_blocks(volume, planes, eye, rotation, sensor, frame)
    rows, columns = face_ids.shape
    voxels = volume.voxels
    blocks = volume.blocks
    flat_face_ids = face_ids.ravel()
    flat_planes = planes.reshape(-1, _PLANE_CHANNELS)
    truncation = np.float32(sensor.truncation)
    carving_weight = np.float32(sensor.carving_weight)

    # Each voxel's offset from its block's corner, in the camera's frame.
    offsets = np.zeros((3, BLOCK_VOXELS), np.float32)
    for index in range(BLOCK_VOXELS):
        for axis in range(3):
            for world_axis, steps in enumerate((index >> 4, index >> 2 & 3, index & 3)):
                offsets[axis, index] += rotation[axis, world_axis] * steps

    points = np.empty((3, BLOCK_VOXELS), np.float32)
    pixels = np.empty(BLOCK_VOXELS, np.int32)
    for block in visible_blocks:
        corner = (
            BLOCK_SIDE * blocks[block, 0],
            BLOCK_SIDE * blocks[block, 1],
            BLOCK_SIDE * blocks[block, 2],
        )
        camera_corner = to_camera(corner, eye, rotation)
        _project_block(camera_corner, offsets, sensor.focal, rows, columns, points, pixels)
        for index in range(BLOCK_VOXELS):
            if pixels[index] < 0:
                continue
            pixel = np.uint32(pixels[index])
            # The voxel's distance to the surface, along the camera's z and along the surface's
            # normal. Both are positive in front of the surface.
            depth_gap = flat_planes[pixel, _PLANE_DEPTH] - points[2, index]
            distance = flat_planes[pixel, _PLANE_OFFSET]
            for axis in range(3):
                distance += flat_planes[pixel, axis] * points[axis, index]
            if min(distance, depth_gap * np.float32(0.4)) < -truncation:
                continue

            # What is behind a surface is a guess, so it weighs less.
            weight = flat_planes[pixel, _PLANE_WEIGHT]
            weight *= np.float32(1) + np.float32(0.8) * min(distance, np.float32(0)) / truncation
            is_seen_past = min(distance, depth_gap / np.float32(3)) > truncation
            weight *= carving_weight if is_seen_past else np.float32(1)
            voxels[block, index, DISTANCE_SUM] += weight * min(distance, truncation)
            voxels[block, index, WEIGHT_SUM] += weight

            # A voxel remembers the face that it was seen nearest to, by this score. The 1e3 makes
            # every score beat an untouched voxel's 0.
            nearness = np.float32(1e3) - abs(distance) - np.float32(0.3) * abs(depth_gap)
            is_nearer = nearness > voxels[block, index, NEAREST_FACE_SCORE]
            voxels[block, index, NEAREST_FACE_SCORE] = max(
                nearness, voxels[block, index, NEAREST_FACE_SCORE]
            )
            voxels[block, index, NEAREST_FACE] = (
                np.float32(flat_face_ids[pixel])
                if is_nearer
                else voxels[block, index, NEAREST_FACE]
            )


@numba.njit(error_model="numpy", forceinline=True)
def _project_block(
    corner: tuple[float, float, float],
    offsets: np.ndarray,
    focal: float,
    rows: int,
    columns: int,
    points: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """Fill in a block's `points` in the camera's frame, and their flat `pixels` or -1.

    `corner` is the block's first voxel, and `offsets` the (3, 64) steps from there to each voxel,
    both in the camera's frame. The loops are written so that they vectorise.
    """
    for axis, start in enumerate(corner):
        for index in range(BLOCK_VOXELS):
            points[axis, index] = np.float32(start) + offsets[axis, index]
    height = np.float32(rows)
    width = np.float32(columns)
    for index in range(BLOCK_VOXELS):
        scale = np.float32(focal) / points[2, index]
        u = points[0, index] * scale + width * np.float32(0.5)
        v = points[1, index] * scale + height * np.float32(0.5)
        in_view = (scale > 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
        pixels[index] = np.floor(v) * width + np.floor(u) if in_view else np.float32(-1)


@jit.kernel(error_model="numpy")
def _pixel_planes(
    inverse_depth: np.ndarray,
    face_ids: np.ndarray,
    face_normals: np.ndarray,
    rotation: np.ndarray,
    sensor: DepthSensor,
) -> np.ndarray:
    """Return (rows, columns, 6): each pixel's tangent plane, facing the camera, depth and weight.

    A pixel that returns nothing has a depth of minus infinity.
    """
    rows, columns = face_ids.shape
    planes = np.zeros((rows, columns, _PLANE_CHANNELS), np.float32)
    inverse_focal = 1 / sensor.focal
    inverse_far = 1 / sensor.far
    origin = np.zeros(3, np.float32)
    last_face = -1
    normal_x = normal_y = normal_z = np.float32(0)
    for row in range(rows):
        for column in range(columns):
            planes[row, column, _PLANE_DEPTH] = -np.inf
            depth = np.float32(1) / inverse_depth[row, column]
            face = face_ids[row, column]
            if not sensor.near < depth < sensor.far:
                continue
            ray_x = (column - (columns - 1) / 2) * inverse_focal
            ray_y = (row - (rows - 1) / 2) * inverse_focal
            if face != last_face:
                normal = face_normals[face, 0], face_normals[face, 1], face_normals[face, 2]
                normal_x, normal_y, normal_z = to_camera(normal, origin, rotation)
                last_face = face
            incidence = normal_x * ray_x + normal_y * ray_y + normal_z
            if abs(incidence) < _MIN_INCIDENCE_COSINE:
                continue
            for axis, component in enumerate((normal_x, normal_y, normal_z)):
                planes[row, column, axis] = -component if incidence > 0 else component
            planes[row, column, _PLANE_OFFSET] = abs(incidence) * depth
            planes[row, column, _PLANE_DEPTH] = depth
            planes[row, column, _PLANE_WEIGHT] = abs(incidence) * (1.3 - depth * inverse_far)
    return planes


@jit.kernel(error_model="numpy")
def _allocate_blocks(
    volume: TSDFVolume,
    planes: np.ndarray,
    eye: np.ndarray,
    rotation: np.ndarray,
    sensor: DepthSensor,
    frame: int,
) -> np.ndarray:
    """Return the `volume.blocks` rows on both sides of an image's surfaces, allocating new ones."""
    rows, columns, _ = planes.shape
    block_table = volume.block_table
    blocks = volume.blocks
    next_free_row = volume.next_free_row
    size_x, size_y, size_z = block_table.shape
    visible_blocks = np.empty(rows * columns, np.int32)
    num_visible = 0
    camera_to_world = rotation.T.copy()
    origin = np.zeros(3, np.float32)
    inverse_focal = 1 / sensor.focal
    for row in range(rows):
        # Pixels are visited as a chequerboard. Odd rows look before the surface, even rows behind.
        offset = _ALLOCATION_OFFSET_VOXELS if row % 2 else -_ALLOCATION_OFFSET_VOXELS
        for column in range(row % 2, columns, 2):
            depth = planes[row, column, _PLANE_DEPTH]
            if depth < 0:
                continue
            x = (column - (columns - 1) / 2) * inverse_focal * depth + offset * planes[
                row, column, 0
            ]
            y = (row - (rows - 1) / 2) * inverse_focal * depth + offset * planes[row, column, 1]
            z = depth + offset * planes[row, column, 2]
            # With the inverse rotation, `to_camera` turns the point back to the world's axes.
            x, y, z = to_camera((x, y, z), origin, camera_to_world)
            i = int(x + eye[0] + 0.5) >> 2
            j = int(y + eye[1] + 0.5) >> 2
            k = int(z + eye[2] + 0.5) >> 2
            # The outermost blocks stay empty, so that every voxel has neighbours to look up.
            if min(i, j, k, size_x - 1 - i, size_y - 1 - j, size_z - 1 - k) < 1:
                continue
            block = block_table[i, j, k]
            if block == 0:
                block = next_free_row[0]
                next_free_row[0] += 1
                block_table[i, j, k] = block
                blocks[block, 0] = i
                blocks[block, 1] = j
                blocks[block, 2] = k
            if blocks[block, _LAST_FRAME] != frame:
                blocks[block, _LAST_FRAME] = frame
                visible_blocks[num_visible] = block
                num_visible += 1
    return visible_blocks[:num_visible]
