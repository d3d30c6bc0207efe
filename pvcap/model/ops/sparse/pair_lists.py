"""Lists a stencil's pairs of rows on a GPU. The plain twin is `VoxelGrid.kernel_map`.

One pass counts the pairs that each block of centres has at each offset. A running sum says where
they go, and a second pass writes them. The counts stay on the device.

Shapes: P pairs, K matrices in a weight (one for each kernel offset and group).
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.grid import cell_key
from pvcap.model.ops.sparse.key_search import find_column, has_key, lower_bound
from pvcap.model.ops.sparse.stencil import MAX_SMALL_VOLUME, Stencil

_BLOCK = 256  # the centres or matrices that one program takes


class PairLists(NamedTuple):
    """The pairs of a stencil, sorted by matrix and then by row."""

    input_rows: Tensor
    """int32 row of the input of each pair. Entries after the last pair are undefined."""
    output_rows: Tensor
    """int32 row of the output, likewise."""
    matrix_starts: Tensor
    """(K + 1,) int64 first pair of each matrix, and then the number of pairs. It may be strided."""

    def count_segments(self, segment_pairs: int) -> int:
        """The number of programs that `find_segment` needs, with so many `segment_pairs` each."""
        return len(self.input_rows) // segment_pairs + len(self.matrix_starts) - 1


def pair_lists(stencil: Stencil) -> PairLists:
    """List the pairs of a `stencil`, or take them from its cache."""
    if "pairs" not in stencil.cache:
        with torch.cuda.device_of(stencil.centre_keys):
            stencil.cache["pairs"] = _find_pairs(stencil)
    neighbour_rows, centre_rows, matrix_starts = stencil.cache["pairs"]
    if stencil.is_transposed:
        return PairLists(centre_rows, neighbour_rows, matrix_starts)
    return PairLists(neighbour_rows, centre_rows, matrix_starts)


def _find_pairs(stencil: Stencil) -> tuple[Tensor, Tensor, Tensor]:
    """The neighbours' rows, the centres' rows, and the (K + 1,) first pair of each matrix."""
    num_neighbours = len(stencil.neighbour_keys)
    num_centres = len(stencil.centre_keys)
    num_blocks = max(triton.cdiv(num_centres, _BLOCK), 1)

    def run_pass(block_starts: Tensor, *rows: Tensor | None) -> None:
        _pairs_kernel[num_blocks, stencil.kernel_size**2](
            stencil.neighbour_keys,
            stencil.centre_keys,
            block_starts,
            *rows,
            num_neighbours,
            num_centres,
            num_neighbours.bit_length(),
            KERNEL_SIZE=stencil.kernel_size,
            STRIDE=stencil.stride,
            BLOCK=_BLOCK,
        )

    counts = stencil.centre_keys.new_empty(stencil.volume * num_blocks + 1)
    run_pass(counts, None, None)
    block_starts = counts.cumsum(0)
    if stencil.stride > 1:
        capacity = num_neighbours  # each has one parent
    elif stencil.volume <= MAX_SMALL_VOLUME:
        capacity = stencil.volume * num_centres
    else:  # room for every pair there could be would take gigabytes, so this waits for the count
        capacity = int(block_starts[-1])
    neighbour_rows = counts.new_empty(capacity, dtype=torch.int32)
    centre_rows = torch.empty_like(neighbour_rows)
    run_pass(block_starts, neighbour_rows, centre_rows)

    starts = block_starts[::num_blocks]
    if stencil.num_groups > 1:
        starts = _divide_by_group(stencil, centre_rows, starts.contiguous())
    return neighbour_rows, centre_rows, starts


def _divide_by_group(stencil: Stencil, centre_rows: Tensor, offset_starts: Tensor) -> Tensor:
    """(K + 1,) the first pair of each offset and group, from the first pair of each offset."""
    keys_per_group = cell_key(stencil.scenes_per_group, 0, 0, 0)
    end_key = stencil.num_groups * keys_per_group
    first_keys = torch.arange(0, end_key, keys_per_group, device=centre_rows.device)
    matrix_starts = offset_starts.new_empty(stencil.volume * stencil.num_groups + 1)
    _group_starts_kernel[(triton.cdiv(len(matrix_starts), _BLOCK),)](
        centre_rows,
        offset_starts,
        torch.searchsorted(stencil.centre_keys, first_keys),
        matrix_starts,
        stencil.volume,
        stencil.num_groups,
        len(stencil.centre_keys).bit_length(),
        BLOCK=_BLOCK,
    )
    return matrix_starts


@triton.jit(do_not_specialize=["num_neighbours", "num_centres", "num_steps"])
def _pairs_kernel(
    neighbour_keys: tl.tensor,
    centre_keys: tl.tensor,
    block_starts: tl.tensor,
    neighbour_rows: tl.tensor,
    centre_rows: tl.tensor,
    num_neighbours: int,
    num_centres: int,
    num_steps: int,
    KERNEL_SIZE: tl.constexpr,
    STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Write the pairs of one block of centres and one column, or count them if the rows are None.

    `block_starts` is (offsets × blocks + 1,). Counts go one place to the right, after a zero, so
    that their running sum is where each block starts.
    """
    block = tl.program_id(0)
    column = tl.program_id(1)
    centre = block * BLOCK + tl.arange(0, BLOCK)
    centre_key = tl.load(centre_keys + centre, mask=centre < num_centres, other=0)
    key, neighbour = find_column(
        neighbour_keys, num_neighbours, num_steps, centre_key, column, KERNEL_SIZE, STRIDE
    )
    if centre_rows is None:
        tl.store(block_starts, 0, mask=(block == 0) & (column == 0))
    for z in range(KERNEL_SIZE):
        is_pair = has_key(neighbour_keys, num_neighbours, neighbour, key + z)
        is_pair &= centre < num_centres
        block_start = block_starts + (column * KERNEL_SIZE + z) * tl.num_programs(0) + block
        if centre_rows is None:
            tl.store(block_start + 1, tl.sum(is_pair.to(tl.int32), 0))
        else:
            pair = tl.load(block_start) + tl.cumsum(is_pair.to(tl.int32), 0) - 1
            tl.store(neighbour_rows + pair, neighbour, mask=is_pair)
            tl.store(centre_rows + pair, centre, mask=is_pair)
        neighbour += is_pair.to(tl.int32)


@triton.jit(do_not_specialize=["num_offsets", "num_groups", "num_steps"])
def _group_starts_kernel(
    centre_rows: tl.tensor,
    offset_starts: tl.tensor,
    first_row_of_group: tl.tensor,
    matrix_starts: tl.tensor,
    num_offsets: int,
    num_groups: int,
    num_steps: int,
    BLOCK: tl.constexpr,
) -> None:
    """Search each offset's pairs, which ascend by row, for the first row of each group."""
    matrix = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    offset = matrix // num_groups
    low = tl.load(offset_starts + tl.minimum(offset, num_offsets))
    high = tl.load(offset_starts + tl.minimum(offset + 1, num_offsets))
    first_row = tl.load(first_row_of_group + matrix % num_groups)
    start = lower_bound(centre_rows, first_row, low, high, num_steps)
    tl.store(matrix_starts + matrix, start, mask=matrix <= num_offsets * num_groups)


@triton.jit
def find_segment(
    matrix_starts: tl.tensor, stride: int, NUM_MATRICES: tl.constexpr, SEGMENT_PAIRS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Find this program's segment, which is a run of the pairs of one matrix.

    Matrix k's segments begin at the program `matrix_starts[k] // SEGMENT_PAIRS + k`, which leaves
    room for all those before them. So the host needs no counts, and some segments are empty.

    Args:
        matrix_starts: Points at `PairLists.matrix_starts`.
        stride: Their stride.
        NUM_MATRICES: K.
        SEGMENT_PAIRS: The most pairs in a segment.

    Returns:
        The segment's int64 matrix, first pair, and end of pairs.
    """
    segment = tl.program_id(0)
    matrix = 0  # becomes the last that begins at or before the segment
    for shift in tl.static_range(25, -1, -5):  # each step finds five bits of it, with one warp
        if 1 << shift < NUM_MATRICES or shift == 0:
            tried = tl.minimum(matrix + (tl.arange(0, 32) << shift), NUM_MATRICES - 1)
            first_segments = tl.load(matrix_starts + tried * stride) // SEGMENT_PAIRS + tried
            matrix = tl.max(tl.where(first_segments <= segment, tried, 0), 0)
    matrix_start = tl.load(matrix_starts + matrix * stride)
    matrix_end = tl.load(matrix_starts + (matrix + 1) * stride)
    start = matrix_start + (segment - matrix_start // SEGMENT_PAIRS - matrix) * SEGMENT_PAIRS
    return tl.cast(matrix, tl.int64), start, tl.minimum(start + SEGMENT_PAIRS, matrix_end)
