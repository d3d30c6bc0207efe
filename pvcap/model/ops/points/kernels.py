"""Farthest-point sampling and ball query on a CPU, one scene to a thread.

Their plain twins, which compute the same in torch, are in `sampling`.

Shapes: B scenes, N points, S sampled points or centres, K neighbours.
"""

import numba
import numpy as np

from pvcap.runtime import jit

_GRID_SIDE = 128  # cells along x and along y of the ball query's grid
_CELL_MARGIN = 1.001  # a cell is this much wider than the radius, so that rounding loses no point


@jit.kernel(parallel=True)
def farthest_point_sample(coordinates: np.ndarray, out: np.ndarray) -> None:
    """Start from point 0, and then each time pick the point farthest from all those picked.

    Args:
        coordinates: (B, 3, N) float32, with each axis contiguous.
        out: (B, S) int64 zeros, which receive the picked points' rows. Ties go to the lowest.
    """
    for scene in numba.prange(len(coordinates)):
        x = coordinates[scene, 0]
        y = coordinates[scene, 1]
        z = coordinates[scene, 2]
        _sample_scene(x, y, z, out[scene])


@jit.kernel
def _sample_scene(x: np.ndarray, y: np.ndarray, z: np.ndarray, out: np.ndarray) -> None:
    num_points = len(x)
    nearest_squared = np.full(num_points, np.inf, np.float32)  # to any point picked so far
    # Floats that are not negative order as their bits do, and a search of integers is vectorised.
    nearest_bits = nearest_squared.view(np.int32)
    for k in range(1, len(out)):
        last_x = x[out[k - 1]]
        last_y = y[out[k - 1]]
        last_z = z[out[k - 1]]
        for i in range(num_points):
            dx = x[i] - last_x
            dy = y[i] - last_y
            dz = z[i] - last_z
            squared = dx * dx + dy * dy + dz * dz
            nearest_squared[i] = squared if squared < nearest_squared[i] else nearest_squared[i]

        # An argmax in two passes: the largest distance, and then the first point that has it.
        max_bits = np.int32(0)
        for i in range(num_points):
            max_bits = max(max_bits, nearest_bits[i])
        farthest_row = np.int32(num_points - 1)
        for i in range(num_points):
            candidate = np.int32(i) if nearest_bits[i] == max_bits else np.int32(num_points)
            farthest_row = min(farthest_row, candidate)
        out[k] = farthest_row


@jit.kernel(parallel=True)
def ball_query(xyz: np.ndarray, centres: np.ndarray, radius: float, out: np.ndarray) -> None:
    """Find the first K points within a radius of each centre.

    The centres are sorted into a 2D grid over x and y, whose cells are at least as wide as the
    radius. Each point in turn then tries only the centres in the 3 × 3 cells round it.

    Args:
        xyz: (B, N, 3) float32 points.
        centres: (B, S, 3) float32 centres, each of which is one of the points.
        radius: The radius of the balls, in the unit of `xyz`.
        out: (B, S, K) int64, which receives the points' rows, ascending. A ball with under K points
            is padded with its first.
    """
    for scene in numba.prange(len(xyz)):
        _query_scene(xyz[scene], centres[scene], radius, out[scene])


@jit.kernel
def _query_scene(xyz: np.ndarray, centres: np.ndarray, radius: float, out: np.ndarray) -> None:
    min_x = centres[:, 0].min()
    min_y = centres[:, 1].min()
    extent = max(centres[:, 0].max() - min_x, centres[:, 1].max() - min_y)
    cell_size = max(radius * _CELL_MARGIN, extent / (_GRID_SIDE - 1))
    cell_of_centre = np.empty(len(centres), np.int64)
    for c in range(len(centres)):
        cell_of_centre[c] = _cell_index(centres[c, 0] - min_x, cell_size) * _GRID_SIDE
        cell_of_centre[c] += _cell_index(centres[c, 1] - min_y, cell_size)
    order = np.argsort(cell_of_centre)
    cell_starts = np.searchsorted(cell_of_centre[order], np.arange(_GRID_SIDE**2 + 1))
    sorted_centres = centres[order]

    num_inside = np.zeros(len(centres), np.int64)
    squared_radius = np.float32(radius**2)
    for i in range(len(xyz)):
        x = xyz[i, 0]
        y = xyz[i, 1]
        z = xyz[i, 2]
        cell_x = _cell_index(x - min_x, cell_size)
        cell_y = _cell_index(y - min_y, cell_size)
        for near_x in range(max(cell_x - 1, 0), min(cell_x + 2, _GRID_SIDE)):
            # Three cells along y are consecutive, and so are their centres.
            first_cell = near_x * _GRID_SIDE + max(cell_y - 1, 0)
            end_cell = near_x * _GRID_SIDE + min(cell_y + 2, _GRID_SIDE)
            for c in range(cell_starts[first_cell], cell_starts[end_cell]):
                if num_inside[c] < out.shape[1]:
                    dx = sorted_centres[c, 0] - x
                    dy = sorted_centres[c, 1] - y
                    dz = sorted_centres[c, 2] - z
                    # Without a branch: the point is always written, and counts only if inside.
                    out[order[c], num_inside[c]] = i
                    num_inside[c] += dx * dx + dy * dy + dz * dz < squared_radius
    for c in range(len(centres)):
        out[order[c], num_inside[c] :] = out[order[c], 0]


@jit.kernel
def _cell_index(distance: float, cell_size: float) -> int:
    """The cell at a distance from the grid's edge. It is within the grid, even for NaN."""
    cell = distance / cell_size
    return int(min(cell, _GRID_SIDE - 1)) if cell > 0 else 0
