"""A sparse truncated signed distance field (TSDF), kept in blocks of 4³ voxels near surfaces.

A voxel at (x, y, z) is in the block (x >> 2, y >> 2, z >> 2). Its index in that block has two bits
for each axis, with x highest. Lengths are in voxels.
"""

from typing import NamedTuple

import numpy as np

BLOCK_SIDE = 4
"""The number of voxels along a block's edge."""

BLOCK_VOXELS = BLOCK_SIDE**3
"""The number of voxels in a block."""

# The channels of `TSDFVolume.voxels`.
DISTANCE_SUM = 0
WEIGHT_SUM = 1
NEAREST_FACE_SCORE = 2  # about 1,000 minus the voxel's distance to that face, or 0 if unseen
NEAREST_FACE = 3
_NUM_CHANNELS = 4
_NUM_BLOCK_COLUMNS = 4  # x, y, z, and the last image


class TSDFVolume(NamedTuple):
    """The field's storage, with room for B blocks.

    Attributes:
        block_table: (X, Y, Z) int32, each block's row in `blocks` and `voxels`, or 0 if it is not
            allocated. Row 0 stays empty.
        blocks: (B, 4) int32, each block's place in `block_table`, and the number of the last depth
            image that touched the block.
        voxels: (B, 64, 4) float32. The channels are the weighted sum of the signed distances to a
            surface; the sum of the weights; a score that is higher the nearer a surface was seen;
            and the index of that nearest surface's face in the rendered mesh.
        next_free_row: (1,) the row for the next new block. An array, so kernels can change it.
    """

    block_table: np.ndarray
    blocks: np.ndarray
    voxels: np.ndarray
    next_free_row: np.ndarray


def empty_volume(size: np.ndarray) -> TSDFVolume:
    """Create a volume with room for every block, since memory that is never written costs nothing.

    Args:
        size: (3,) the largest coordinates that the volume must hold, in voxels. The smallest are 0.
    """
    block_table = np.zeros(np.ceil(size / BLOCK_SIDE).astype(int) + 1, np.int32)
    capacity = block_table.size + 1
    return TSDFVolume(
        block_table=block_table,
        blocks=np.zeros((capacity, _NUM_BLOCK_COLUMNS), np.int32),
        voxels=np.zeros((capacity, BLOCK_VOXELS, _NUM_CHANNELS), np.float32),
        next_free_row=np.ones(1, np.int64),
    )
