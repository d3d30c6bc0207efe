"""Searches among sorted keys, and their pooling, for Triton's kernels.

A column is the cells of a kernel that share x and y. Their keys are consecutive integers, so one
binary search finds where a column starts, and the rest of it follows row by row.

The plain twins are `Backend.find_neighbours` and `Backend.pool_cells`.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.grid import FIELD_BITS, FIELD_MASK

_FIELD_BITS = tl.constexpr(FIELD_BITS)
_CELL_MASK = tl.constexpr((1 << (3 * FIELD_BITS)) - 1)  # selects x, y and z, without the scene
_FIELD_MASK = tl.constexpr(FIELD_MASK)
_BLOCK_KEYS = 1024


def parent_keys(keys: Tensor, stride: int) -> Tensor:
    """Divide the cells of some keys by a stride, in one launch.

    Args:
        keys: (M,) int64 keys of the fine voxels, contiguous.
        stride: The side of a coarse cell, in fine ones.

    Returns:
        (M,) the key of each voxel's parent.
    """
    parents = torch.empty_like(keys)
    with torch.cuda.device_of(keys):
        _parent_keys_kernel[(triton.cdiv(len(keys), _BLOCK_KEYS),)](
            keys, parents, len(keys), STRIDE=stride, BLOCK=_BLOCK_KEYS
        )
    return parents


@triton.jit(do_not_specialize=["num_keys"])
def _parent_keys_kernel(
    keys: tl.tensor, parents: tl.tensor, num_keys: int, STRIDE: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    key = tl.load(keys + row, mask=row < num_keys, other=0)
    parent = key - (key & _CELL_MASK)
    for shift in tl.static_range(0, 3 * _FIELD_BITS, _FIELD_BITS):
        parent += (((key >> shift) & _FIELD_MASK) // STRIDE) << shift
    tl.store(parents + row, parent, mask=row < num_keys)


@triton.jit
def lower_bound(
    values: tl.tensor, wanted: tl.tensor, low: tl.tensor, high: tl.tensor, num_steps: int
) -> tl.tensor:
    """Find the first position in a sorted range whose value is not under the wanted one.

    Args:
        values: Points at the values.
        wanted: A block of values to look for.
        low: The range's start for each of them.
        high: Its end, which is the answer if all its values are smaller.
        num_steps: At least the bit length of the longest range's length.
    """
    for _ in range(num_steps):
        is_open = low < high
        middle = low + ((high - low) >> 1)
        is_smaller = tl.load(values + middle, mask=is_open, other=0) < wanted
        low = tl.where(is_open & is_smaller, middle + 1, low)
        high = tl.where(is_smaller, high, middle)
    return low


@triton.jit
def find_column(
    neighbour_keys: tl.tensor,
    num_neighbours: int,
    num_steps: int,
    centre_key: tl.tensor,
    column: tl.tensor,
    KERNEL_SIZE: tl.constexpr,
    STRIDE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Find where a column of the kernel starts, for a block of centres.

    Args:
        neighbour_keys: Points at the sorted keys to search.
        num_neighbours: Their number.
        num_steps: Its bit length.
        centre_key: The keys of the centres.
        column: The column's index, x × KERNEL_SIZE + y. It broadcasts with `centre_key`.
        KERNEL_SIZE: The side of the kernel.
        STRIDE: The stencil's stride.

    Returns:
        The key of the column's first cell, and the first row whose key is not under that.
    """
    RADIUS: tl.constexpr = (KERNEL_SIZE - STRIDE) // 2
    dx = (column // KERNEL_SIZE - RADIUS).to(tl.int64)
    dy = (column % KERNEL_SIZE - RADIUS).to(tl.int64)
    offset_key = (dx << (2 * _FIELD_BITS)) + (dy << _FIELD_BITS) - RADIUS
    key = centre_key + (centre_key & _CELL_MASK) * (STRIDE - 1) + offset_key
    zeros = tl.zeros(key.shape, tl.int32)
    return key, lower_bound(neighbour_keys, key, zeros, zeros + num_neighbours, num_steps)


@triton.jit
def has_key(keys: tl.tensor, num_keys: int, row: tl.tensor, key: tl.tensor) -> tl.tensor:
    """Whether each `row` is among the `num_keys` rows of `keys`, and holds its `key`."""
    return (row < num_keys) & (tl.load(keys + row, mask=row < num_keys, other=0) == key)
