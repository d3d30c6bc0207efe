"""Numba kernels for a sparse convolution and for its weight's gradient.

The plain twins are `Backend.convolve` and the gradient that autograd derives from it.

Every output value belongs to one thread, which sums in a fixed order: nothing races, and results do
not depend on the number of threads. Each `prange` body is one call, which keeps compilation short.
Loops over channels count in unsigned integers, or the check for a negative index would stop them
from being vectorised.

A pair is an input row and an output row that one kernel offset connects (see `KernelMap`). A tile
is the block of a matrix product, `TILE_ROWS` by `TILE_COLUMNS`, that one `add_tile` computes.

Shapes: K kernel offsets, P pairs.
"""

import numba
import numpy as np
import torch

from pvcap.model.ops.matmul_tile import TILE_COLUMNS, TILE_ROWS, add_tile
from pvcap.runtime import jit

_BLOCK_ROWS = 512  # output rows at a time: their sums stay in cache while the offsets pass
_CACHE_FLOATS = 1 << 17  # floats that stay in a core's own cache
_CHUNK_PAIRS = 128  # pairs at a time, for the weight gradient
_MAX_OFFSETS_PER_PASS = 27  # all of a 3 × 3 × 3 kernel
_UPPER_HALF = 1 << 16  # a factor that moves a bf16 value into the upper half of an int32


def convolve(
    x: np.ndarray,
    panels: np.ndarray,
    input_rows: np.ndarray,
    output_rows: np.ndarray,
    pair_starts: np.ndarray,
    num_threads: int,
    epilogue: np.ndarray,
    residual: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute `out[output_row] = Σ x[input_row] @ weight[k]` over the pairs of every offset k.

    A thread takes a block of output rows at a time. For each offset it finds the pairs that end in
    the block by binary search, and adds their products to the block's sums, a tile at a time.

    Args:
        x: (inputs, in_channels) float32, or int32 with two bf16 channels in each element.
        panels: (K, panels, in_channels, TILE_COLUMNS), of the same type. This is the weight, cut
            into panels of as many output channels as a tile is wide, and padded with zeros. Its
            first three axes may lie in memory in any order, without gaps.
        input_rows: (P,) int32 row of `x` of each pair.
        output_rows: (P,) int32 row of `out` of each pair, ascending within an offset.
        pair_starts: (K + 1,) index of each offset's first pair, and then P.
        num_threads: How many threads share the work.
        epilogue: (3, out_channels) float32 scale, shift and lower limit. The result is
            `max(sums * scale + shift + residual, limit)`.
        residual: (outputs, out_channels) float32, or one row that stands for all.
        out: (outputs, out_channels) float32, which is overwritten.
    """
    # Each thread's workspace. The last row of its sums takes the products that pad a short tile.
    # Unlike NumPy, torch starts an array on a cache line.
    shape = (num_threads, _BLOCK_ROWS + 1, panels.shape[1] * TILE_COLUMNS)
    sums = torch.zeros(shape, dtype=torch.float32).numpy()
    tile_rows = np.empty((2, num_threads, _BLOCK_ROWS + TILE_ROWS), np.int32)
    panel_strides = tuple(stride // panels.itemsize for stride in panels.strides[:3])
    _convolve_on_threads(
        x,
        panels.ravel("K"),  # as it lies, so that every order shares one compiled kernel
        panel_strides,
        input_rows,
        output_rows,
        pair_starts,
        epilogue,
        residual,
        sums,
        *tile_rows,
        out,
    )


@jit.kernel(parallel=True)
def _convolve_on_threads(
    x: np.ndarray,
    panels: np.ndarray,
    panel_strides: tuple[int, ...],
    input_rows: np.ndarray,
    output_rows: np.ndarray,
    pair_starts: np.ndarray,
    epilogue: np.ndarray,
    residual: np.ndarray,
    sums: np.ndarray,
    read_rows: np.ndarray,
    write_rows: np.ndarray,
    out: np.ndarray,
) -> None:
    for thread in numba.prange(len(sums)):
        _convolve_on_thread(
            x,
            panels,
            panel_strides,
            input_rows,
            output_rows,
            pair_starts,
            np.int64(thread),
            len(sums),
            epilogue,
            residual,
            sums[thread],
            read_rows[thread],
            write_rows[thread],
            out,
        )


@jit.inner_kernel(allocates=False, error_model="numpy")
def _convolve_on_thread(
    x: np.ndarray,
    panels: np.ndarray,
    panel_strides: tuple[int, ...],
    input_rows: np.ndarray,
    output_rows: np.ndarray,
    pair_starts: np.ndarray,
    thread: int,
    num_threads: int,
    epilogue: np.ndarray,
    residual: np.ndarray,
    sums: np.ndarray,
    read_rows: np.ndarray,
    write_rows: np.ndarray,
    out: np.ndarray,
) -> None:
    num_offsets = len(pair_starts) - 1
    num_panels = sums.shape[1] // TILE_COLUMNS
    in_channels = x.shape[1]
    offset_stride, panel_stride, channel_stride = panel_strides
    blocks_per_thread = -(-len(out) // (_BLOCK_ROWS * num_threads))  # rounded up
    num_blocks = blocks_per_thread * num_threads

    for block in range(thread, num_blocks, num_threads):
        block_start = len(out) * block // num_blocks
        block_end = len(out) * (block + 1) // num_blocks
        for k in range(num_offsets):
            pair = _lower_bound(output_rows, pair_starts[k], pair_starts[k + 1], block_start)
            end_pair = min(pair + _BLOCK_ROWS, pair_starts[k + 1])
            num_pairs = 0
            while pair < end_pair and output_rows[pair] < block_end:
                read_rows[num_pairs] = input_rows[pair]
                write_rows[num_pairs] = output_rows[pair] - block_start
                num_pairs += 1
                pair += 1
            while num_pairs % TILE_ROWS:
                read_rows[num_pairs] = read_rows[0]
                write_rows[num_pairs] = _BLOCK_ROWS
                num_pairs += 1
            for panel in range(num_panels):
                panel_start = k * offset_stride + panel * panel_stride
                for first_row in range(0, num_pairs, TILE_ROWS):
                    add_tile(
                        a=x,
                        a_rows=read_rows,
                        a_strides=(in_channels, 1),
                        b=panels,
                        b_layout=(panel_start, channel_stride),
                        out=sums,
                        out_rows=write_rows,
                        out_layout=(panel * TILE_COLUMNS, sums.shape[1]),
                        first_row=first_row,
                        depth=in_channels,
                        columns_left=out.shape[1] - panel * TILE_COLUMNS,
                    )

        for row in range(block_end - block_start):
            residual_row = min(block_start + row, len(residual) - 1)
            for c in range(np.uint64(out.shape[1])):
                value = sums[row, c] * epilogue[0, c] + epilogue[1, c] + residual[residual_row, c]
                out[block_start + row, c] = epilogue[2, c] if value < epilogue[2, c] else value
                sums[row, c] = 0


@jit.kernel(parallel=True)
def weight_gradient(
    x: np.ndarray,
    grad_out: np.ndarray,
    input_rows: np.ndarray,
    output_rows: np.ndarray,
    pair_starts: np.ndarray,
    num_threads: int,
    operand_like: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute `out[k] = Σ outer(x[input_row], grad_out[output_row])` over the pairs of offset k.

    Each thread takes whole offsets. It gathers a chunk of pairs into two dense matrices, and adds
    `x_chunk.T @ grad_chunk` to the offset's sums, a tile at a time.

    Args:
        x: (inputs, in_channels) float32, or bf16 viewed as uint16.
        grad_out: (outputs, out_channels), of the same type.
        input_rows: (P,) int32 row of `x` of each pair.
        output_rows: (P,) int32 row of `grad_out` of each pair, ascending within an offset.
        pair_starts: (K + 1,) index of each offset's first pair, and then P.
        num_threads: How many threads share the work.
        operand_like: Any array of the type that a tile multiplies: float32, or int32 for bf16.
        out: (K, in_channels, out_channels) float32, which is overwritten.
    """
    for thread in numba.prange(num_threads):
        _weight_gradient_on_thread(
            x,
            grad_out,
            input_rows,
            output_rows,
            pair_starts,
            np.int64(thread),
            num_threads,
            operand_like,
            out,
        )


@jit.inner_kernel
def _weight_gradient_on_thread(
    x: np.ndarray,
    grad_out: np.ndarray,
    input_rows: np.ndarray,
    output_rows: np.ndarray,
    pair_starts: np.ndarray,
    thread: int,
    num_threads: int,
    operand_like: np.ndarray,
    out: np.ndarray,
) -> None:
    num_offsets, in_channels, out_channels = out.shape
    height = -(-in_channels // TILE_ROWS) * TILE_ROWS  # both are rounded up to whole tiles
    width = -(-out_channels // TILE_COLUMNS) * TILE_COLUMNS
    # One spare tile of columns, so that rows a power of two long don't share cache sets.
    grad_stride = width + TILE_COLUMNS
    x_chunk = np.zeros((_CHUNK_PAIRS, height), operand_like.dtype)
    grad_chunk = np.zeros((_CHUNK_PAIRS, grad_stride), operand_like.dtype)
    channels = np.arange(height, dtype=np.int32)

    # An offset belongs to the thread in whose share of all the pairs its middle falls.
    twice_middles = pair_starts[:-1] + pair_starts[1:]
    thread_of_offset = twice_middles * num_threads // (2 * pair_starts[-1] + 1)
    first_offset = _lower_bound(thread_of_offset, 0, num_offsets, thread)
    end_offset = _lower_bound(thread_of_offset, 0, num_offsets, thread + 1)

    # Several offsets pass through the rows together, so that each row is fetched from memory once.
    offsets_per_pass = max(1, min(_MAX_OFFSETS_PER_PASS, _CACHE_FLOATS // (height * width)))
    sums = np.empty((offsets_per_pass, height, width), np.float32)
    for pass_start in range(first_offset, end_offset, offsets_per_pass):
        sums.fill(0)
        next_pair = pair_starts[pass_start : min(pass_start + offsets_per_pass, end_offset)].copy()
        for block_end in range(_BLOCK_ROWS, len(grad_out) + _BLOCK_ROWS, _BLOCK_ROWS):
            for k in range(len(next_pair)):
                end_pair = pair_starts[pass_start + k + 1]
                while next_pair[k] < end_pair and output_rows[next_pair[k]] < block_end:
                    num_pairs = min(_CHUNK_PAIRS, end_pair - next_pair[k])
                    offset_sums = sums[k]
                    _gather_rows(x_chunk, x, input_rows, next_pair[k], num_pairs)
                    depth = _gather_rows(grad_chunk, grad_out, output_rows, next_pair[k], num_pairs)
                    for first_column in range(0, width, TILE_COLUMNS):
                        for first_row in range(0, height, TILE_ROWS):
                            add_tile(
                                a=x_chunk,
                                a_rows=channels,
                                a_strides=(1, height),  # which transposes it
                                b=grad_chunk,
                                b_layout=(first_column, grad_stride),
                                out=offset_sums,
                                out_rows=channels,
                                out_layout=(first_column, width),
                                first_row=first_row,
                                depth=depth,
                                columns_left=out_channels - first_column,
                            )
                    next_pair[k] += num_pairs
        for k in range(len(next_pair)):
            for row in range(in_channels):
                _copy_row(out[pass_start + k], row, sums[k], row, out_channels)


@jit.inner_kernel
def _gather_rows(
    out: np.ndarray, source: np.ndarray, rows: np.ndarray, first: int, count: int
) -> int:
    """Copy `source[rows[first : first + count]]` to the top of `out`, and return the rows filled.

    Two rows of bf16 are interleaved into one row of int32, since a tile sums over such pairs.
    """
    if source.itemsize == out.itemsize:
        for i in range(count):
            _copy_row(out, i, source, rows[first + i], source.shape[1])
        return count
    for i in range(count // 2):
        even_row = rows[first + 2 * i]
        odd_row = rows[first + 2 * i + 1]
        for c in range(np.uint64(source.shape[1])):
            out[i, c] = _bf16_pair(source[even_row, c], source[odd_row, c])
    if count % 2:
        _copy_row(out, count // 2, source, rows[first + count - 1], source.shape[1])
    return (count + 1) // 2


@jit.kernel(allocates=False)
def pack_bf16_panels(weight: np.ndarray, panels: np.ndarray) -> None:
    """Lay a bf16 weight out for `convolve`.

    Args:
        weight: (K × in_channels, panels × TILE_COLUMNS) bf16, viewed as uint16.
        panels: (K, panels, in_channels / 2, TILE_COLUMNS) int32, which is overwritten. Each element
            gets the weights of two neighbouring input channels.
    """
    num_offsets, num_panels, depth, _ = panels.shape
    for k in range(num_offsets):
        for t in range(depth):
            even_row = 2 * (k * depth + t)
            for panel in range(num_panels):
                first = np.uint64(panel * TILE_COLUMNS)
                for c in range(np.uint64(panels.shape[3])):
                    pair = _bf16_pair(weight[even_row, first + c], weight[even_row + 1, first + c])
                    panels[k, panel, t, c] = pair


@jit.kernel(inline="always")
def _bf16_pair(low: np.uint16, high: np.uint16) -> np.int32:
    return np.int32(low) + np.int32(high) * _UPPER_HALF


@jit.kernel(inline="always")
def _copy_row(
    out: np.ndarray, out_row: int, source: np.ndarray, source_row: int, num_columns: int
) -> None:
    for column in range(np.uint64(num_columns)):
        out[out_row, column] = source[source_row, column]


@jit.inner_kernel
def _lower_bound(values: np.ndarray, start: int, end: int, value: int) -> int:
    """The first index from `start` at which ascending `values` reach `value`, or else `end`."""
    while start < end:
        middle = (start + end) // 2
        if values[middle] < value:
            start = middle + 1
        else:
            end = middle
    return start
