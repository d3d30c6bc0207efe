"""Tabulates each output row's inputs on a GPU, and sorts the rows by which inputs they have.

A row's mask has bit k set if it has an input at offset k. Rows with like masks sort together, so a
block of them lacks many offsets altogether, and a convolution skips those.

The plain twin is `VoxelGrid.kernel_map`. Shapes: M output rows, K kernel offsets.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.key_search import find_column, has_key
from pvcap.model.ops.sparse.stencil import Stencil

_BLOCK_CENTRES = 32


class NeighbourTable(NamedTuple):
    """The inputs of each output row of a small kernel."""

    input_rows: Tensor
    """(M, K) int32 input at each offset. It is undefined where the row's mask lacks that bit."""
    masks: Tensor
    """(M,) int32 masks, ascending."""
    order: Tensor
    """(M,) int64 output row of each mask."""
    is_mirrored: bool = False
    """Whether offset k takes the weight's matrix K − 1 − k."""


def neighbour_table(stencil: Stencil) -> NeighbourTable:
    """Build a stencil's table, or take it from its cache. Nothing waits for the device.

    Args:
        stencil: The voxels to connect. Its volume is at most `MAX_SMALL_VOLUME`.
    """
    cache = stencil.cache
    if "unsorted" not in cache:
        cache["unsorted"] = _search(stencil)
    is_upward = stencil.is_transposed and stencil.stride > 1
    cache_key = ("table", is_upward)
    if cache_key not in cache:
        input_rows, masks = cache["unsorted"][is_upward]
        cache[cache_key] = NeighbourTable(input_rows, *masks.sort(stable=True))
    # On one grid, a voxel is at the opposite offset from each of its neighbours.
    return cache[cache_key]._replace(is_mirrored=stencil.is_transposed and not is_upward)


def _search(stencil: Stencil) -> list[tuple[Tensor, Tensor]]:
    """The inputs and masks of the centres, and then for a pooling those of their children."""
    keys = stencil.neighbour_keys
    num_centres = len(stencil.centre_keys)
    neighbours = keys.new_empty(num_centres, stencil.volume, dtype=torch.int32)
    masks = neighbours.new_empty(num_centres)
    tables = [(neighbours, masks)]
    parents = None
    child_masks = None
    if stencil.stride > 1:
        parents = neighbours.new_empty(len(keys), 1)
        child_masks = neighbours.new_empty(len(keys))
        tables.append((parents.expand(-1, stencil.volume), child_masks))
    with torch.cuda.device_of(keys):
        _table_kernel[(triton.cdiv(num_centres, _BLOCK_CENTRES),)](
            keys,
            stencil.centre_keys,
            neighbours,
            masks,
            parents,
            child_masks,
            len(keys),
            num_centres,
            len(keys).bit_length(),
            KERNEL_SIZE=stencil.kernel_size,
            STRIDE=stencil.stride,
            BLOCK_CENTRES=_BLOCK_CENTRES,
            BLOCK_COLUMNS=triton.next_power_of_2(stencil.kernel_size**2),
        )
    return tables


@triton.jit(do_not_specialize=["num_neighbours", "num_centres", "num_steps"])
def _table_kernel(
    neighbour_keys: tl.tensor,
    centre_keys: tl.tensor,
    neighbours: tl.tensor,
    masks: tl.tensor,
    parents: tl.tensor,
    child_masks: tl.tensor,
    num_neighbours: int,
    num_centres: int,
    num_steps: int,
    KERNEL_SIZE: tl.constexpr,
    STRIDE: tl.constexpr,
    BLOCK_CENTRES: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
) -> None:
    """Search all the columns of a block of centres. `parents` and `child_masks` may be None."""
    centres = tl.program_id(0) * BLOCK_CENTRES + tl.arange(0, BLOCK_CENTRES)
    centre = centres[:, None]
    column = tl.arange(0, BLOCK_COLUMNS)[None, :]
    is_wanted = (centre < num_centres) & (column < KERNEL_SIZE * KERNEL_SIZE)
    centre_key = tl.load(centre_keys + centre, mask=centre < num_centres, other=0)
    key, neighbour = find_column(
        neighbour_keys, num_neighbours, num_steps, centre_key, column, KERNEL_SIZE, STRIDE
    )
    table_row = neighbours + centre.to(tl.int64) * (KERNEL_SIZE * KERNEL_SIZE * KERNEL_SIZE)
    bits = tl.zeros((BLOCK_CENTRES, BLOCK_COLUMNS), tl.int32)
    for z in tl.static_range(KERNEL_SIZE):
        offset = column * KERNEL_SIZE + z
        is_pair = is_wanted & has_key(neighbour_keys, num_neighbours, neighbour, key + z)
        bit = is_pair.to(tl.int32) << (offset % 32)
        tl.store(table_row + offset, neighbour, mask=is_pair)
        if parents is not None:
            tl.store(parents + neighbour, centre, mask=is_pair)
            tl.store(child_masks + neighbour, bit, mask=is_pair)
        bits += bit
        neighbour += is_pair.to(tl.int32)
    tl.store(masks + centres, tl.sum(bits, 1), mask=centres < num_centres)
