"""Farthest-point sampling and ball query on a CPU, one scene to a thread."""

import numba
import numpy as np

from pvcap.runtime import jit

_MOST_CELLS = 128  # along one axis


@jit.kernel(parallel=True)
def farthest(axes: np.ndarray, rows: np.ndarray) -> None:
    """`axes` is (B, 3, N)."""
    for scene in numba.prange(len(axes)):
        _farthest(axes[scene, 0], axes[scene, 1], axes[scene, 2], rows[scene])


@jit.kernel
def _farthest(x: np.ndarray, y: np.ndarray, z: np.ndarray, rows: np.ndarray) -> None:
    # Floats that are not negative order as their bits do, and a search of integers is vectorised.
    nearest = np.full(len(x), np.inf, np.float32)
    bits = nearest.view(np.int32)
    for k in range(1, len(rows)):
        cx, cy, cz = x[rows[k - 1]], y[rows[k - 1]], z[rows[k - 1]]
        for i in range(len(x)):
            dx, dy, dz = x[i] - cx, y[i] - cy, z[i] - cz
            squared = dx * dx + dy * dy + dz * dz
            nearest[i] = squared if squared < nearest[i] else nearest[i]
        best, first = np.int32(0), np.int32(len(x) - 1)
        for i in range(len(x)):
            best = max(best, bits[i])
        for i in range(len(x)):
            first = min(first, np.int32(i) if bits[i] == best else np.int32(len(x)))
        rows[k] = first


@jit.kernel(parallel=True)
def within(xyz: np.ndarray, centres: np.ndarray, radius: float, rows: np.ndarray) -> None:
    for scene in numba.prange(len(xyz)):
        _within(xyz[scene], centres[scene], radius, rows[scene])


@jit.kernel
def _within(xyz: np.ndarray, centres: np.ndarray, radius: float, rows: np.ndarray) -> None:
    """Each point in turn joins the centres of the 3 × 3 floor cells round it."""
    low_x, low_y = centres[:, 0].min(), centres[:, 1].min()
    span = max(centres[:, 0].max() - low_x, centres[:, 1].max() - low_y)
    side = max(radius * 1.001, span / (_MOST_CELLS - 1))
    cells = np.empty(len(centres), np.int64)
    for c in range(len(centres)):
        cells[c] = _cell(centres[c, 0] - low_x, side) * _MOST_CELLS
        cells[c] += _cell(centres[c, 1] - low_y, side)
    order = np.argsort(cells)
    starts, near = np.searchsorted(cells[order], np.arange(_MOST_CELLS**2 + 1)), centres[order]
    found, limit = np.zeros(len(centres), np.int64), np.float32(radius**2)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        across, along = _cell(x - low_x, side), _cell(y - low_y, side)
        for strip in range(max(across - 1, 0), min(across + 2, _MOST_CELLS)):
            first, last = max(along - 1, 0), min(along + 2, _MOST_CELLS)
            for c in range(starts[strip * _MOST_CELLS + first], starts[strip * _MOST_CELLS + last]):
                if found[c] < rows.shape[1]:
                    dx, dy, dz = near[c, 0] - x, near[c, 1] - y, near[c, 2] - z
                    rows[order[c], found[c]] = i
                    found[c] += dx * dx + dy * dy + dz * dz < limit
    for c in range(len(centres)):
        rows[order[c], found[c] :] = rows[order[c], 0]


@jit.kernel
def _cell(offset: float, side: float) -> int:
    """Within the grid, even for NaN."""
    cell = offset / side
    return int(min(cell, _MOST_CELLS - 1)) if cell > 0 else 0
