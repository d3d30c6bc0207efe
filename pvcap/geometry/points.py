"""Moving points, and cropping them into groups by a mask."""

import numpy as np

from pvcap.runtime import jit


@jit.kernel
def transform_points(xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(N, 3) float32: `xyz` under a 4×4 matrix, computed in the matrix's precision."""
    given = xyz.ravel().reshape(3 * len(xyz))  # flat and unsigned, so that the loop is vectorised
    moved, one, two = np.empty(len(given), np.float32), np.uint64(1), np.uint64(2)
    (a, b, c, d), (e, f, g, h), (p, q, r, s) = matrix[0], matrix[1], matrix[2]  # in registers
    for row in range(np.uint64(len(xyz))):
        i = np.uint64(3) * row
        x, y, z = given[i], given[i + one], given[i + two]
        moved[i] = a * x + b * y + c * z + d
        moved[i + one] = e * x + f * y + g * z + h
        moved[i + two] = p * x + q * y + r * z + s
    return moved.reshape(len(xyz), 3)


@jit.kernel
def group_boxes(xyz: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """(groups, 6) float32: the box of each group's points, or zeros. Group -1 is skipped."""
    low = np.full((groups, 3), np.inf, np.float32)
    high = np.full((groups, 3), -np.inf, np.float32)
    for i in range(len(xyz)):
        g = group[i]
        if g >= 0:
            for axis in range(3):
                low[g, axis] = min(low[g, axis], xyz[i, axis])
                high[g, axis] = max(high[g, axis], xyz[i, axis])
    boxes = np.zeros((groups, 6), np.float32)
    for g in range(groups):
        if low[g, 0] <= high[g, 0]:
            for axis in range(3):
                boxes[g, axis] = (low[g, axis] + high[g, axis]) / 2
                boxes[g, 3 + axis] = high[g, axis] - low[g, axis]
    return boxes


def bounds(xyz: np.ndarray) -> np.ndarray:
    """(6,) float32: the box of one or more points."""
    columns = np.ascontiguousarray(xyz.T, np.float32)  # NumPy reduces long rows far faster
    low, high = columns.min(axis=1), columns.max(axis=1)
    return np.concatenate([(low + high) / 2, high - low])


@jit.kernel
def group_order(group: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: the (N,) order, and where each group starts in it, (groups + 1,)."""
    starts = np.zeros(groups + 1, np.int64)
    for g in group:
        starts[g + 1] += 1
    for g in range(groups):
        starts[g + 1] += starts[g]
    cursor = starts.copy()
    order = np.empty(len(group), np.int32)
    for i in range(len(group)):
        order[cursor[group[i]]] = i
        cursor[group[i]] += 1
    return order, starts


@jit.kernel
def voxel_downsample(xyz: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The row of the first point in each cell, and each point's place among those rows."""
    size = 1
    while size < 1.5 * len(xyz):
        size *= 2
    table, rows = np.full(size, -1, np.int32), np.empty(len(xyz), np.int32)
    keys, places, found = np.empty(len(xyz), np.uint64), np.empty(len(xyz), np.int32), 0
    for i in range(len(xyz)):
        key = np.uint64(0)
        for axis in range(3):  # 64 well-mixed bits stand for the cell
            key += np.uint64(np.int64(np.floor(xyz[i, axis] / side)))
            key = (key ^ key >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(key >> np.uint64(32)) & (size - 1)
        while table[slot] >= 0 and keys[table[slot]] != key:
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], keys[found], rows[found], found = found, key, i, found + 1
        places[i] = table[slot]
    return rows[:found], places


def downsample_to(xyz: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """As `voxel_downsample`, with cells so large that at most `most` points stay."""
    rows = places = np.arange(len(xyz), dtype=np.int32)
    side = 0.01
    while len(rows) > most:
        kept, merged = voxel_downsample(xyz.take(rows, axis=0), side)
        rows, places = rows[kept], merged[places]
        side *= max(np.sqrt(len(rows) / most), 1.1)  # they lie on surfaces
    return rows, places
