"""Numba kernels that sort points into cells, and find each cell's neighbours.

The plain twins are the methods of `Backend` with the same names. Indices are cast to unsigned
integers, which spares Numba its check for a negative index.

A key is a cell's scene, x, y and z, packed into four fields of one int64 by `cell_key`. An offset
is the step from a kernel's centre to one of its cells.

Shapes: N points, M voxels, K kernel offsets, P pairs, C channels.
"""

from collections.abc import Sequence, Sized

import numba
import numpy as np

from pvcap.model.ops.sparse.grid import FIELD_BITS, FIELD_MASK, cell_key
from pvcap.runtime import jit

_NUM_FIELDS = 4  # of a key, from its lowest bits: z, y, x and scene
_MAX_UNROLLED_LENGTH = 16  # the longest row that `as_fixed_length` makes a tuple of

_compiled_cell_key = numba.njit(cell_key, inline="always")


def find_neighbours(
    keys: np.ndarray, offset_keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find every pair of voxels with `keys[neighbour] == keys[centre] + offset_key`.

    Adding an offset leaves the keys sorted, so each offset takes one merge of two sorted lists.

    Args:
        keys: (M,) int64 sorted, distinct keys of the voxels.
        offset_keys: (K,) int64 key of each offset to look at.

    Returns:
        The (P,) int32 rows of the neighbours, the (P,) int32 rows of the centres, and the (K,)
        number of pairs of each offset.
    """
    # Room for every pair there could be. Memory that is never written is never mapped.
    neighbour_rows, centre_rows = np.empty((2, len(offset_keys), len(keys)), np.int32)
    counts = np.empty(len(offset_keys), np.int64)
    _merge_all_offsets(keys, offset_keys, neighbour_rows, centre_rows, counts)
    return _join_prefixes(neighbour_rows, counts), _join_prefixes(centre_rows, counts), counts


def _join_prefixes(table: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate the first `lengths[k]` entries of each row k."""
    return np.concatenate([row[:length] for row, length in zip(table, lengths, strict=True)])


@jit.kernel(parallel=True)
def _merge_all_offsets(
    keys: np.ndarray,
    offset_keys: np.ndarray,
    neighbour_rows: np.ndarray,
    centre_rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    for k in numba.prange(len(offset_keys)):
        counts[k] = _merge_offset(keys, offset_keys[k], neighbour_rows[k], centre_rows[k])


@jit.inner_kernel(allocates=False)
def _merge_offset(
    keys: np.ndarray, offset_key: int, neighbour_rows: np.ndarray, centre_rows: np.ndarray
) -> int:
    """Walk the keys against their shifted copy, list the matches, and return their number.

    There is no branch to mispredict: every candidate is written, and the next overwrites it unless
    it matched.
    """
    neighbour = np.uint64(0)
    centre = np.uint64(0)
    num_pairs = np.uint64(0)
    while max(neighbour, centre) < len(keys):
        key = keys[neighbour]
        shifted_key = keys[centre] + offset_key
        neighbour_rows[num_pairs] = neighbour
        centre_rows[num_pairs] = centre
        num_pairs += np.uint64(key == shifted_key)
        neighbour += np.uint64(key <= shifted_key)
        centre += np.uint64(key >= shifted_key)
    return int(num_pairs)


def unique_cells(scene: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct cells that some points lie in, by a radix sort of their keys.

    Args:
        scene: (N,) index of each point's scene.
        cells: (N, 3) int32 cell of each point.

    Returns:
        The (M,) sorted keys of the distinct cells, and the (N,) row of each point's key there.
    """
    keys = np.empty(len(cells), np.int64)
    used_bits = _pack_keys(scene, cells, keys)

    # A key's fields take few values, so each needs one counting sort, and none if it is always 0.
    order = np.arange(len(keys), dtype=np.int32)
    next_order = np.empty_like(order)
    for shift in range(0, _NUM_FIELDS * FIELD_BITS, FIELD_BITS):
        if max_value := (used_bits >> shift) & FIELD_MASK:
            _sort_by_field(keys, shift, np.zeros(max_value + 2, np.uint32), order, next_order)
            order, next_order = next_order, order

    distinct_keys = np.empty_like(keys)
    num_voxels = _number_voxels(keys, order, distinct_keys)
    return distinct_keys[:num_voxels], keys


@jit.kernel(allocates=False)
def _pack_keys(scene: np.ndarray, cells: np.ndarray, keys: np.ndarray) -> int:
    """Write each point's key, and return the bitwise OR of them all."""
    used_bits = 0
    for i in range(len(keys)):
        keys[i] = _compiled_cell_key(scene[i], cells[i, 0], cells[i, 1], cells[i, 2])
        used_bits |= keys[i]
    return used_bits


@jit.kernel(allocates=False)
def _sort_by_field(
    keys: np.ndarray, shift: int, next_position: np.ndarray, order: np.ndarray, out: np.ndarray
) -> None:
    """Sort `order` stably by one field of its keys. `next_position` starts as zeros."""
    # Each value is counted one place to the right, so that a running sum gives where it starts.
    for i in range(len(keys)):
        next_position[np.uint64(((keys[i] >> shift) & FIELD_MASK) + 1)] += 1
    for j in range(1, len(next_position)):
        next_position[j] += next_position[j - 1]
    for i in range(len(keys)):
        point = order[i]
        value = np.uint64((keys[np.uint32(point)] >> shift) & FIELD_MASK)
        position = next_position[value]
        next_position[value] = position + 1
        out[position] = point


@jit.kernel(allocates=False)
def _number_voxels(keys: np.ndarray, order: np.ndarray, distinct_keys: np.ndarray) -> int:
    """List and count the distinct keys, and replace each of `keys` by its row in that list."""
    num_voxels = 0
    previous_key = -1
    for i in range(len(order)):
        point = np.uint32(order[i])
        key = keys[point]
        num_voxels += key != previous_key
        distinct_keys[num_voxels - 1] = key
        keys[point] = num_voxels - 1
        previous_key = key
    return num_voxels


def as_fixed_length(row: np.ndarray) -> Sequence[float] | np.ndarray:
    """Turn a short row into a tuple, so that Numba knows its length and unrolls loops over it.

    Args:
        row: (C,) values. If it is long or empty, it is returned as it is.
    """
    return tuple(row) if 0 < len(row) <= _MAX_UNROLLED_LENGTH else row


def mean_by(values: np.ndarray, index: np.ndarray, num_outputs: int) -> np.ndarray:
    """Average the rows that share an index.

    Args:
        values: (N, C) rows to average.
        index: (N,) output row of each row of `values`.
        num_outputs: The number of output rows.

    Returns:
        (num_outputs, C) means.
    """
    means = np.zeros((num_outputs, values.shape[1]), values.dtype)
    counts = np.zeros(num_outputs, values.dtype)
    _add_means(values, index, as_fixed_length(np.zeros(values.shape[1])), counts, means)
    return means


@jit.kernel(allocates=False, error_model="numpy")
def _add_means(
    values: np.ndarray, index: np.ndarray, columns: Sized, counts: np.ndarray, means: np.ndarray
) -> None:
    """Only the length of `columns` is used, which is C. `counts` and `means` start as zeros."""
    for entry in index:
        counts[np.uint64(entry)] += 1
    for row in range(len(values)):
        out_row = np.uint64(index[row])
        weight = np.float32(1) / counts[out_row]
        for column in range(len(columns)):
            means[out_row, column] += weight * values[row, column]
