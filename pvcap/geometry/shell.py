"""A guess at floor, walls and ceiling, for points that nobody has labelled so."""

import numpy as np

FLOOR, WALL, CEILING, OTHER = range(4)


def guess_shell(xyz: np.ndarray, free: np.ndarray) -> np.ndarray:
    """(N,) uint8: what each point is. Only `free` ones, outside every box, can be above the floor.

    The floor is the lowest crowded height. Walls are columns that are well filled and rise above
    most furniture. The ceiling is whatever else is overhead.
    """
    z = xyz[:, 2]
    low = np.quantile(z[:: len(z) // 10_000 + 1], 0.002)
    counts, edges = np.histogram(z, 20, (low - 0.05, low + 0.95))
    height = z - edges[np.argmax(counts >= counts.max() / 2)] - 0.025

    near, tile = np.abs(height) < 0.15, _cells(xyz, 0.5)  # no floor is level across a room
    lowest = np.full(tile.max() + 1, np.inf, np.float32)
    np.minimum.at(lowest, tile[near], height[near].astype(np.float32))
    floor = near & (height < lowest[tile] + 0.04)

    column, layer = _cells(xyz, 0.1), (height / 0.15).astype(np.int64).clip(0, 15)
    filled = np.zeros((column.max() + 1, 16), bool)
    filled[column[free], layer[free]] = True
    wall = (filled[:, 1:14].sum(axis=1) >= 3) & filled[:, 10:14].any(axis=1)
    kinds = [floor, free & wall[column], free & (height > 2.1)]
    return np.select(kinds, [FLOOR, WALL, CEILING], OTHER).astype(np.uint8)


def _cells(xyz: np.ndarray, side: float) -> np.ndarray:
    """A small number for each square of the floor plan."""
    x, y = (((column - column.min()) / side).astype(np.int64) for column in xyz.T[:2])
    keys = x * (y.max() + 1) + y
    return keys if keys.max() < 4 * len(keys) else np.unique(keys, return_inverse=True)[1]
