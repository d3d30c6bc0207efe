"""Numba kernels over pair lists. `starts` holds where each offset's pairs begin.

Every output value has one owner, which sums in a fixed order: nothing races, and results do not
depend on the number of threads. Each `prange` body is one call, which keeps compilation short.
"""

import numba
import numpy as np

from pvcap.model.ops.sparse.tile import COLUMNS, ROWS, add_tile
from pvcap.runtime import jit

_BLOCK = 512  # output rows at a time: their sums stay in cache while the offsets pass
_CACHED = 1 << 17  # floats that stay in a core's own cache
_CHUNK = 128  # pairs at a time, for the weight gradient


@jit.kernel(parallel=True)
def convolve(
    x: np.ndarray,
    panels: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    threads: int,
    norm: np.ndarray,
    residual: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[target] = Σ x[source] @ weight. `panels` is (offsets, column groups, inputs, COLUMNS).

    If `norm` has rows, a scale and a shift, those follow; then any `residual`; then ReLU.
    """
    for thread in numba.prange(threads):
        share = np.int64(thread)
        _convolve_share(x, panels, sources, targets, starts, share, threads, norm, residual, out)


@jit.kernel
def _convolve_share(
    x: np.ndarray,
    panels: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    thread: int,
    threads: int,
    norm: np.ndarray,
    residual: np.ndarray,
    out: np.ndarray,
) -> None:
    offsets, groups, inputs, _ = panels.shape
    width = groups * COLUMNS
    sums = np.empty((_BLOCK + 1, width), np.float32)  # the last row takes a short tile's padding
    reads, writes = np.empty(_BLOCK + ROWS, np.int32), np.empty(_BLOCK + ROWS, np.int32)
    blocks = -(-len(out) // (_BLOCK * threads)) * threads
    for block in range(thread, blocks, threads):
        low, high = len(out) * block // blocks, len(out) * (block + 1) // blocks
        sums.fill(0)
        for k in range(offsets):
            pair = _first_at_least(targets, starts[k], starts[k + 1], low)
            count = _first_at_least(targets, pair, min(pair + _BLOCK, starts[k + 1]), high) - pair
            if count == 0:
                continue
            for i in range(count):
                reads[i], writes[i] = sources[pair + i], targets[pair + i] - low
            for i in range(count, count + ROWS):
                reads[i], writes[i] = reads[0], _BLOCK
            for group in range(groups):
                panel = ((k * groups + group) * inputs * COLUMNS, COLUMNS)
                columns = (group * COLUMNS, width)
                for i in range(0, count, ROWS):
                    add_tile(x, reads, (inputs, 1), panels, panel, sums, writes, columns, i, inputs)
        for row in range(high - low):
            if len(norm) == 0:
                _copy_row(out, low + row, sums, row, out.shape[1])
                continue
            for c in range(np.uint64(out.shape[1])):
                value = sums[row, c] * norm[0, c] + norm[1, c]
                value += residual[low + row, c] if len(residual) else np.float32(0)
                out[low + row, c] = np.float32(0) if value < 0 else value


@jit.kernel(parallel=True)
def weight_gradient(
    x: np.ndarray,
    gradient: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    threads: int,
    operand: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[offset] = Σ outer(x[source], gradient[target]) over the offset's pairs.

    The inputs are float32, or bf16 as uint16. `operand` has the type that the tile multiplies:
    float32, or int32 for pairs of bf16.
    """
    for thread in numba.prange(threads):
        share = np.int64(thread)
        _gradient_share(x, gradient, sources, targets, starts, share, threads, operand, out)


@jit.kernel
def _gradient_share(
    x: np.ndarray,
    gradient: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    thread: int,
    threads: int,
    operand: np.ndarray,
    out: np.ndarray,
) -> None:
    offsets, inputs, outputs = out.shape
    height, width = -(-inputs // ROWS) * ROWS, -(-outputs // COLUMNS) * COLUMNS
    # One spare group of columns, so that rows a power of two long don't share cache sets.
    pitch = width + COLUMNS
    left = np.zeros((_CHUNK, height), operand.dtype)
    right = np.zeros((_CHUNK, pitch), operand.dtype)
    rows = np.arange(height, dtype=np.int32)
    # An offset belongs to the thread in whose share of all the pairs its middle falls.
    owners = (starts[:-1] + starts[1:]) * threads // (2 * starts[-1] + 1)
    first, last = (
        _first_at_least(owners, 0, offsets, thread),
        _first_at_least(owners, 0, offsets, thread + 1),
    )
    # Several offsets go through the rows together, so that each row is fetched from memory once.
    together = max(1, min(27, _CACHED // (height * width)))
    sums = np.empty((together, height, width), np.float32)
    for base in range(first, last, together):
        sums.fill(0)
        done = starts[base : min(base + together, last)].copy()
        for limit in range(_BLOCK, len(gradient) + _BLOCK, _BLOCK):
            for k in range(len(done)):
                while done[k] < starts[base + k + 1] and targets[done[k]] < limit:
                    count, own = min(_CHUNK, starts[base + k + 1] - done[k]), sums[k]
                    _gather(left, x, sources, done[k], count)
                    depth = _gather(right, gradient, targets, done[k], count)
                    for column in range(0, width, COLUMNS):
                        panel, to = (column, pitch), (column, width)
                        for i in range(0, height, ROWS):
                            add_tile(left, rows, (1, height), right, panel, own, rows, to, i, depth)
                    done[k] += count
        for k in range(len(done)):
            for row in range(inputs):
                _copy_row(out[base + k], row, sums[k], row, outputs)


@jit.kernel
def _gather(to: np.ndarray, source: np.ndarray, rows: np.ndarray, first: int, count: int) -> int:
    """Copy `count` rows, and return how many of `to` they fill. Two rows of bf16 share one."""
    if source.itemsize == to.itemsize:
        for i in range(count):
            _copy_row(to, i, source, rows[first + i], source.shape[1])
        return count
    for i in range(count // 2):
        low, high = rows[first + 2 * i], rows[first + 2 * i + 1]
        for column in range(np.uint64(source.shape[1])):
            to[i, column] = np.int32(source[low, column]) + np.int32(source[high, column]) * 65536
    if count % 2:
        _copy_row(to, count // 2, source, rows[first + count - 1], source.shape[1])
    return (count + 1) // 2


@jit.kernel(inline="always")
def _copy_row(to: np.ndarray, to_row: int, source: np.ndarray, row: int, length: int) -> None:
    for column in range(np.uint64(length)):  # unsigned, or the check for -1 stops vectorising
        to[to_row, column] = source[row, column]


@jit.kernel
def _first_at_least(values: np.ndarray, low: int, high: int, value: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low
