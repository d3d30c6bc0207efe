"""The height of an uneven floor, as a small grid over the room's footprint."""

import numpy as np

from pvcap.runtime import jit

_GRID_SIZE = 16  # cells along x, and along y


def floor_grid(xyz: np.ndarray, is_floor: np.ndarray, room_box: np.ndarray) -> np.ndarray:
    """Estimate the floor's height in each cell of a grid over the room.

    Where furniture hid the floor, the height comes from the cells around. A scan with no floor
    at all gets a flat one at the first percentile of its heights.

    Args:
        xyz: (N, 3) points.
        is_floor: (N,) bool: which points are on the floor.
        room_box: (6,) centre and size of the box that the grid spans.

    Returns:
        (16, 16) float32 heights in metres, indexed by x and then y.
    """
    if not is_floor.any():
        height = np.percentile(xyz[:, 2], 1) if len(xyz) else 0
        return np.full((_GRID_SIZE, _GRID_SIZE), height, np.float32)
    return _interpolate_heights(xyz, is_floor, room_box)


@jit.kernel
def floor_height(grid: np.ndarray, room_box: np.ndarray, x: float, y: float) -> float:
    """Look up the floor's height under one location. Outside the room, the nearest cell is used.

    Args:
        grid: Heights from `floor_grid`.
        room_box: (6,) centre and size of the box that the grid spans.
        x: The location's x, in metres.
        y: The location's y, in metres.
    """
    row = _cell_index(room_box, 0, x, grid.shape[0])
    column = _cell_index(room_box, 1, y, grid.shape[1])
    return grid[row, column]


@jit.kernel
def floor_heights(
    grid: np.ndarray, room_box: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Look up the floor's height under many locations.

    Args:
        grid: Heights from `floor_grid`.
        room_box: (6,) centre and size of the box that the grid spans.
        x: (N,) the locations' x, in metres.
        y: (N,) the locations' y, in metres.

    Returns:
        (N,) float32 heights in metres.
    """
    heights = np.empty(len(x), np.float32)
    for i in range(len(x)):
        heights[i] = floor_height(grid, room_box, x[i], y[i])
    return heights


@jit.kernel
def _cell_index(room_box: np.ndarray, axis: int, coordinate: float, num_cells: int) -> int:
    """Which of `num_cells` along one axis of the room holds a coordinate, clamped to the grid."""
    fraction = (coordinate - room_box[axis]) / max(room_box[3 + axis], 1e-6) + 0.5
    return min(max(int(fraction * num_cells), 0), num_cells - 1)


@jit.kernel
def _interpolate_heights(xyz: np.ndarray, is_floor: np.ndarray, room_box: np.ndarray) -> np.ndarray:
    """Each cell's mean of the floor points' heights, by inverse distance weighting."""
    height_sums = np.zeros((_GRID_SIZE, _GRID_SIZE))
    point_counts = np.zeros((_GRID_SIZE, _GRID_SIZE))
    for i in range(len(xyz)):
        if is_floor[i]:
            row = _cell_index(room_box, 0, xyz[i, 0], _GRID_SIZE)
            column = _cell_index(room_box, 1, xyz[i, 1], _GRID_SIZE)
            height_sums[row, column] += xyz[i, 2]
            point_counts[row, column] += 1

    grid = np.empty((_GRID_SIZE, _GRID_SIZE), np.float32)
    for i in range(_GRID_SIZE):
        for j in range(_GRID_SIZE):
            weighted_sum = weighted_count = 0.0
            for u in range(_GRID_SIZE):  # the points of cell (u, v) count towards cell (i, j)
                for v in range(_GRID_SIZE):
                    # Steep, so that a cell that has floor points keeps their height.
                    weight = 1 / (0.25 + (i - u) ** 2 + (j - v) ** 2) ** 3
                    weighted_sum += weight * height_sums[u, v]
                    weighted_count += weight * point_counts[u, v]
            grid[i, j] = weighted_sum / weighted_count
    return grid
