"""A sparse truncated signed distance field (TSDF), and the kernels that fuse depth images into it.

The field is kept in blocks of 4³ voxels near the surfaces, which a hash table finds. A voxel's
index in its block has two bits for each axis, with x highest. Lengths are in voxels, and voxel
(i, j, k) has its centre at those coordinates.
"""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.runtime import jit

BLOCK_SIDE = 4
"""The number of voxels along a block's edge."""
BLOCK_VOXELS = BLOCK_SIDE**3
"""The number of voxels in a block."""
TRUNCATION = 3.0
"""The distance from a surface at which the field is cut off, in voxels."""
SAMPLE_WEIGHT = 3
"""The channel of `Volume.samples` after red, green and blue."""

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_SLOTS_PER_BLOCK = 2  # in the hash table
_LAST_FRAME = 3  # the column of `Volume.blocks` after x, y and z
_UNSEEN_COLOUR_WEIGHT = 1e-4  # a sample outside the colour image takes its edge's colour, faintly


class Volume(NamedTuple):
    """The field's storage, with room for B blocks. Row 0 of each array is no block, and empty."""

    slots: np.ndarray
    """(2 B,) int32: a hash table with linear probing, of rows of `blocks`."""
    blocks: np.ndarray
    """(B, 4) int32: each block's x, y and z, and the number of the last frame that saw it."""
    field: np.ndarray
    """(B, 2, 64) float32: each voxel's weighted sum of signed distances, and sum of weights."""
    samples: np.ndarray
    """(B, 64, 4) float32: the weighted sums of red, green and blue of the depth samples that
    fell in each voxel, and the sum of their weights."""
    num_rows: np.ndarray
    """(1,) the rows in use, or B if the volume is full. An array, so kernels can change it."""

    @classmethod
    def empty(cls, capacity: int) -> "Volume":
        """Make room for `capacity` blocks, a power of two. Unwritten memory costs nothing."""
        return cls(
            slots=np.zeros(_SLOTS_PER_BLOCK * capacity, np.int32),
            blocks=np.zeros((capacity, 4), np.int32),
            field=np.zeros((capacity, 2, BLOCK_VOXELS), np.float32),
            samples=np.zeros((capacity, BLOCK_VOXELS, 4), np.float32),
            num_rows=np.ones(1, np.int64),
        )


@numba.njit(forceinline=True)
def find_slot(slots: np.ndarray, blocks: np.ndarray, i: int, j: int, k: int) -> int:
    """Return the one of the `slots` that holds block (`i`, `j`, `k`) of `blocks`, or would."""
    key = np.uint64((i << 42) + (j << 21) + k) * _HASH_MULTIPLIER
    slot = np.int64(key >> np.uint64(40)) & (len(slots) - 1)
    while True:
        row = slots[slot]
        if row == 0 or (blocks[row, 0] == i and blocks[row, 1] == j and blocks[row, 2] == k):
            return slot
        slot = (slot + 1) & (len(slots) - 1)


@numba.njit(forceinline=True)
def _apply(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@jit.kernel
def find_blocks(volume: Volume, voxels: np.ndarray, frame: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the blocks of some voxels, and allocate those that are new.

    Args:
        volume: It is updated in place. Once it is full, no block is added.
        voxels: (N, 3) int32.
        frame: The number of the frame that saw them, counted from 1.

    Returns:
        The (N,) row of each voxel's block, and the rows that this frame had not seen before.
    """
    slots, blocks, _, _, num_rows = volume
    block_of_voxel = np.empty(len(voxels), np.int32)
    newly_seen = np.empty(len(voxels), np.int32)
    num_seen = 0
    block = 0
    for row in range(len(voxels)):
        i = voxels[row, 0] >> 2
        j = voxels[row, 1] >> 2
        k = voxels[row, 2] >> 2
        change = (i ^ blocks[block, 0]) | (j ^ blocks[block, 1]) | (k ^ blocks[block, 2])
        if change or block == 0:  # neighbours often share a block
            slot = find_slot(slots, blocks, i, j, k)
            block = slots[slot]
            if block == 0 and num_rows[0] < len(blocks):
                block = slots[slot] = num_rows[0]
                num_rows[0] += 1
                blocks[block, 0] = i
                blocks[block, 1] = j
                blocks[block, 2] = k
            if block and blocks[block, _LAST_FRAME] != frame:
                blocks[block, _LAST_FRAME] = frame
                newly_seen[num_seen] = block
                num_seen += 1
        block_of_voxel[row] = block
    return block_of_voxel, newly_seen[:num_seen]


@jit.kernel
def sample_depth(depth: np.ndarray, stride: int, focal: float, spacing: float) -> np.ndarray:
    """Take a grid of samples from a depth image, and a coarser grid where that is dense enough.

    Args:
        depth: (H, W) float32 depths in voxels, or 0.
        stride: The pixels from one sample to the next.
        focal: The focal length, in pixels.
        spacing: Every other row and column is left out where the rest are within so many voxels.

    Returns:
        (N, 3) float32 column × depth, row × depth, and depth.
    """
    height, width = depth.shape
    samples = np.empty(((height // stride + 1) * (width // stride + 1), 3), np.float32)
    near = np.float32(spacing * focal / (2 * stride))
    count = 0
    for row in range(0, height, stride):
        is_odd_row = row // stride & 1
        for number, column in enumerate(range(0, width, stride)):
            z = depth[np.uint32(row), np.uint32(column)]
            samples[np.uint32(count), 0] = np.float32(column) * z
            samples[np.uint32(count), 1] = np.float32(row) * z
            samples[np.uint32(count), 2] = z
            count += z > (near if is_odd_row | number & 1 else np.float32(0))
    return samples[:count]


@jit.kernel(error_model="numpy")
def add_colours(
    volume: Volume,
    voxels: np.ndarray,
    block_of_voxel: np.ndarray,
    projected: np.ndarray,
    colour: np.ndarray,
) -> None:
    """Add depth samples to the voxels that they fell in, with their colours. Near ones weigh more.

    Args:
        volume: It is updated in place.
        voxels: (N, 3) int32, each sample's voxel.
        block_of_voxel: (N,) from `find_blocks`.
        projected: (N, 3) column × depth, row × depth and depth in the colour image.
        colour: (height, width, 3) uint8.
    """
    samples = volume.samples
    last_row = np.float32(colour.shape[0] - 1)
    last_column = np.float32(colour.shape[1] - 1)
    zero = np.float32(0)
    for sample in range(len(voxels)):
        inverse_z = np.float32(1) / max(projected[sample, 2], np.float32(1))
        u = np.rint(projected[sample, 0] * inverse_z)
        v = np.rint(projected[sample, 1] * inverse_z)
        column = min(u, last_column) if u > 0 else zero
        row = min(v, last_row) if v > 0 else zero
        is_seen = (column == u) & (row == v)
        weight = inverse_z * np.float32(1 if is_seen else _UNSEEN_COLOUR_WEIGHT)
        block = np.uint32(block_of_voxel[sample])
        index = (voxels[sample, 0] & 3) << 4 | (voxels[sample, 1] & 3) << 2 | voxels[sample, 2] & 3
        for channel in range(3):
            samples[block, index, channel] += (
                weight * colour[np.uint32(row), np.uint32(column), channel]
            )
        samples[block, index, SAMPLE_WEIGHT] += weight


@jit.kernel(error_model="numpy")
def integrate(
    volume: Volume, block_rows: np.ndarray, depth: np.ndarray, world_to_pixel: np.ndarray
) -> None:
    """Add each voxel's distance to the surface along its camera's z, positive in front of it.

    Args:
        volume: It is updated in place.
        block_rows: The blocks to update, from `find_blocks`.
        depth: (H, W) float32 depths in voxels, or 0.
        world_to_pixel: (4, 4) from voxels to (column × depth, row × depth, depth).
    """
    _, blocks, field, _, _ = volume
    height = np.float32(depth.shape[0])
    width = np.float32(depth.shape[1])
    flat_depth = depth.ravel()
    truncation = np.float32(TRUNCATION)
    half = np.float32(0.5)
    offsets = np.empty((3, BLOCK_VOXELS), np.float32)  # from a block's first voxel to each
    for index in range(BLOCK_VOXELS):
        for axis in range(3):
            steps = world_to_pixel[axis, 0] * (index >> 4) + world_to_pixel[axis, 2] * (index & 3)
            offsets[axis, index] = steps + world_to_pixel[axis, 1] * (index >> 2 & 3)

    # The loops over a block's voxels are apart, so that the first and the last vectorise.
    pixels = np.empty(BLOCK_VOXELS, np.int32)
    measured = np.empty(BLOCK_VOXELS, np.float32)
    for block in block_rows:
        corner = _apply(
            world_to_pixel,
            BLOCK_SIDE * blocks[block, 0],
            BLOCK_SIDE * blocks[block, 1],
            BLOCK_SIDE * blocks[block, 2],
        )
        corner_u = np.float32(corner[0])
        corner_v = np.float32(corner[1])
        corner_z = np.float32(corner[2])
        for index in range(BLOCK_VOXELS):
            inverse_z = np.float32(1) / (corner_z + offsets[2, index])
            u = (corner_u + offsets[0, index]) * inverse_z + half
            v = (corner_v + offsets[1, index]) * inverse_z + half
            in_view = (inverse_z > 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
            pixels[index] = np.int32(v) * depth.shape[1] + np.int32(u) if in_view else -1
        for index in range(BLOCK_VOXELS):
            measured[index] = flat_depth[np.uint32(pixels[index])] if pixels[index] >= 0 else 0
        for index in range(BLOCK_VOXELS):
            distance = measured[index] - (corner_z + offsets[2, index])
            # What is behind a surface is a guess, so its weight falls to 0. Noise grows with depth.
            weight = min(max(np.float32(1) + distance / truncation, np.float32(0)), np.float32(1))
            weight = weight / measured[index] if measured[index] > 0 else np.float32(0)
            field[block, 0, index] += weight * min(distance, truncation)
            field[block, 1, index] += weight
