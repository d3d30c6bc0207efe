"""Take points from the surface of a fused volume: at most one for each voxel."""

import numba
import numpy as np

from pvcap.geometry.vectors import normalise
from pvcap.io.rgbd.tsdf import BLOCK_SIDE, BLOCK_VOXELS, SAMPLE_WEIGHT, Volume, find_slot
from pvcap.runtime import jit


@numba.njit(forceinline=True)
def _neighbour(
    neighbour_blocks: np.ndarray, block: int, index: int, axis: int, side: int
) -> tuple[int, int]:
    """Return the block and index of the voxel before (`side` 0) or after (1) one, along an axis."""
    shift = 4 - 2 * axis
    position = (index >> shift & 3) + 2 * side - 1
    other_block = block if 0 <= position < BLOCK_SIDE else neighbour_blocks[axis, side]
    return other_block, index & ~(3 << shift) | (position & 3) << shift


@jit.kernel(error_model="numpy")
def extract_points(volume: Volume) -> np.ndarray:
    """Find where the field crosses zero between two voxels, either of which holds a depth sample.

    That condition removes the false surfaces that the field has behind an object's outline.

    Args:
        volume: The fused field.

    Returns:
        (N, 9) float32: each point's position in voxels, its unit normal, which faces the cameras
            that saw it, and its colour from 0 to 255.
    """
    slots, blocks, field, samples, num_rows = volume
    points = np.empty((num_rows[0] * BLOCK_VOXELS, 9), np.float32)
    num_points = 0
    neighbour_blocks = np.empty((3, 2), np.int64)
    gradient = np.empty(3)
    for block in range(1, num_rows[0]):
        for axis in range(3):
            for side in range(2):
                i = blocks[block, 0] + (axis == 0) * (2 * side - 1)
                j = blocks[block, 1] + (axis == 1) * (2 * side - 1)
                k = blocks[block, 2] + (axis == 2) * (2 * side - 1)
                neighbour_blocks[axis, side] = slots[find_slot(slots, blocks, i, j, k)]

        for index in range(BLOCK_VOXELS):
            if field[block, 1, index] == 0:
                continue
            distance = field[block, 0, index] / field[block, 1, index]
            weight = samples[block, index, SAMPLE_WEIGHT]
            # The nearest crossing, as a signed step along an axis. A farther one than half a voxel
            # belongs to the neighbour.
            best_step = np.nextafter(0.5, 1)
            best_axis = -1
            best_block = best_index = 0
            for axis in range(3):
                change = 0.0
                span = 0
                for side in range(2):
                    other_block, other = _neighbour(neighbour_blocks, block, index, axis, side)
                    if field[other_block, 1, other] == 0:
                        continue
                    other_distance = field[other_block, 0, other] / field[other_block, 1, other]
                    change += (2 * side - 1) * (other_distance - distance)
                    span += 1
                    has_sample = weight + samples[other_block, other, SAMPLE_WEIGHT] > 0
                    if not has_sample or (distance < 0) == (other_distance < 0):
                        continue
                    step = (2 * side - 1) * distance / (distance - other_distance)
                    if abs(step) < abs(best_step):
                        best_step = step
                        best_axis = axis
                        best_block = other_block
                        best_index = other
                gradient[axis] = change / max(span, 1)
            if best_axis < 0:
                continue

            normal = normalise((gradient[0], gradient[1], gradient[2]))
            weight += samples[best_block, best_index, SAMPLE_WEIGHT]
            for axis in range(3):
                position = BLOCK_SIDE * blocks[block, axis] + (index >> 4 - 2 * axis & 3)
                points[num_points, axis] = position + (best_step if axis == best_axis else 0.0)
                points[num_points, 3 + axis] = normal[axis]
                colour_sum = samples[block, index, axis] + samples[best_block, best_index, axis]
                points[num_points, 6 + axis] = colour_sum / weight
            num_points += 1
    return points[:num_points]
