"""The height of an uneven floor, as a small grid over the room's footprint."""

import numpy as np

from pvcap.runtime import jit

CELLS = 16


def floor_grid(xyz: np.ndarray, is_floor: np.ndarray, room: np.ndarray) -> np.ndarray:
    """(CELLS, CELLS) float32 heights across the box `room`.

    Where furniture hid the floor, the height comes from the cells around. A scan with no floor
    at all gets a flat one at the first percentile of its heights.
    """
    if not is_floor.any():
        return np.full((CELLS, CELLS), np.percentile(xyz[:, 2], 1) if len(xyz) else 0, np.float32)
    return _filled_means(xyz, is_floor, room)


@jit.kernel
def floor_height(grid: np.ndarray, room: np.ndarray, x: float, y: float) -> float:
    """The floor's height under (x, y)."""
    return grid[_cell(room, 0, x, grid.shape[0]), _cell(room, 1, y, grid.shape[1])]


@jit.kernel
def floor_heights(grid: np.ndarray, room: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`floor_height` for many points."""
    heights = np.empty(len(x), np.float32)
    for i in range(len(x)):
        heights[i] = floor_height(grid, room, x[i], y[i])
    return heights


@jit.kernel
def _cell(room: np.ndarray, axis: int, value: float, cells: int) -> int:
    share = (value - room[axis]) / max(room[3 + axis], 1e-6) + 0.5
    return min(max(int(share * cells), 0), cells - 1)


@jit.kernel
def _filled_means(xyz: np.ndarray, is_floor: np.ndarray, room: np.ndarray) -> np.ndarray:
    sums, counts = np.zeros((CELLS, CELLS)), np.zeros((CELLS, CELLS))
    for i in range(len(xyz)):
        if is_floor[i]:
            cell = _cell(room, 0, xyz[i, 0], CELLS), _cell(room, 1, xyz[i, 1], CELLS)
            sums[cell] += xyz[i, 2]
            counts[cell] += 1
    grid = np.empty((CELLS, CELLS), np.float32)
    for i in range(CELLS):
        for j in range(CELLS):
            total = points = 0.0
            for u in range(CELLS):
                for v in range(CELLS):
                    # Steep, so that a cell with floor of its own keeps its own height.
                    weight = 1 / (0.25 + (i - u) ** 2 + (j - v) ** 2) ** 3
                    total += weight * sums[u, v]
                    points += weight * counts[u, v]
            grid[i, j] = total / points
    return grid
