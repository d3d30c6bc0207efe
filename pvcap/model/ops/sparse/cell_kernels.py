"""Numba kernels that sort points into cells, and find each cell's neighbours."""

from collections.abc import Sequence, Sized

import numba
import numpy as np

from pvcap.model.ops.sparse.grid import BITS, cell_key
from pvcap.runtime import jit

_key = numba.njit(cell_key, inline="always")


def find(keys: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offset by offset, the rows with keys[source] = keys[target] + offset; and their count."""
    # Room for every pair there could be. Memory that is never written is never mapped.
    found = np.empty((2, len(offsets), len(keys)), np.int32)
    counts = np.empty(len(offsets), np.int64)
    _find(keys, offsets, found, counts)
    sources, targets = (
        np.concatenate([rows[:count] for rows, count in zip(side, counts, strict=True)])
        for side in found
    )
    return sources, targets, counts


@jit.kernel(parallel=True)
def _find(keys: np.ndarray, offsets: np.ndarray, found: np.ndarray, counts: np.ndarray) -> None:
    for k in numba.prange(len(offsets)):
        counts[k] = _merge(keys, offsets[k], found[0, k], found[1, k])


@jit.kernel
def _merge(keys: np.ndarray, offset: int, sources: np.ndarray, targets: np.ndarray) -> int:
    """Walk the sorted keys against themselves, shifted, with no branch to mispredict."""
    source = target = count = np.uint64(0)
    while max(source, target) < len(keys):
        have, want = keys[source], keys[target] + offset
        sources[count], targets[count] = source, target
        count += np.uint64(have == want)
        source += np.uint64(have <= want)
        target += np.uint64(have >= want)
    return int(count)


@jit.kernel
def unique(scene: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct cells' keys, sorted, and each cell's place among them.

    A key is four fields, which take few values, so each needs one counting sort.
    """
    order, spare = np.arange(len(cells), dtype=np.int32), np.empty(len(cells), np.int32)
    keys, mask, used = np.empty(len(cells), np.int64), (1 << BITS) - 1, 0
    for i in range(len(keys)):
        keys[i] = _key(scene[i], cells[i, 0], cells[i, 1], cells[i, 2])
        used |= keys[i]
    most = 0
    for shift in range(0, 4 * BITS, BITS):
        most = max(most, used >> shift & mask)
    cursors = np.zeros((4, most + 2), np.uint32)
    for i in range(len(keys)):
        for part in range(4):
            cursors[part, np.uint64((keys[i] >> part * BITS & mask) + 1)] += 1
    for part, cursor in enumerate(cursors):
        if used >> part * BITS & mask:
            for value in range(1, len(cursor)):
                cursor[value] += cursor[value - 1]
            for i in range(len(keys)):
                row = order[i]
                field = np.uint64(keys[np.uint32(row)] >> part * BITS & mask)
                place, cursor[field] = cursor[field], cursor[field] + 1
                spare[place] = row
            order, spare = spare, order
    distinct, places, found, last = np.empty_like(keys), keys, 0, -1  # each key is read once more
    for row in order:
        key = keys[np.uint32(row)]
        found += key != last
        distinct[found - 1], places[np.uint32(row)], last = key, found - 1, key
    return distinct[:found], places


def mean_by(values: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    return _mean_by(values, group, groups, unrolled(np.zeros(values.shape[1])))


def unrolled(row: np.ndarray) -> Sequence[float] | np.ndarray:
    """A short row as a tuple. Numba compiles for its length, and unrolls loops over it."""
    return tuple(row) if 0 < len(row) <= 16 else row


@jit.kernel(error_model="numpy")
def _mean_by(values: np.ndarray, group: np.ndarray, groups: int, columns: Sized) -> np.ndarray:
    means, sizes = np.zeros((groups, values.shape[1]), values.dtype), np.zeros(groups, values.dtype)
    for place in group:
        sizes[np.uint64(place)] += 1
    for row in range(len(values)):
        own = np.uint64(group[row])
        share = np.float32(1) / sizes[own]
        for column in range(len(columns)):
            means[own, column] += share * values[row, column]
    return means
