"""Smooth random fields over space, for patterns, wrinkles, holes and uneven light."""

from typing import Any

import numba
import numpy as np

from pvcap.runtime import jit

_PERIOD = 32
_LATTICE = np.random.default_rng(0).standard_normal((_PERIOD,) * 3).astype(np.float32) * 1.5


def noise(xyz: np.ndarray, size: float | np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(N,) values that are roughly standard normal, and change over `size` metres.

    `size` is one length, or one for each of the (N, 3) points.
    """
    sizes = np.full(len(xyz), size, np.float32)
    return _interpolate(_LATTICE, xyz, sizes, random.uniform(1e3, 2e3, 3).astype(np.float32))


@jit.kernel(error_model="numpy")
def _interpolate(
    lattice: np.ndarray, xyz: np.ndarray, sizes: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    values = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        scale = np.float32(1) / sizes[row]
        x0, x1, u = _cell(xyz[row, 0] * scale + shift[0])
        y0, y1, v = _cell(xyz[row, 1] * scale + shift[1])
        z0, z1, w = _cell(xyz[row, 2] * scale + shift[2])
        near = _mix(_mix(lattice[x0, y0, z0], lattice[x0, y0, z1], w),
                    _mix(lattice[x0, y1, z0], lattice[x0, y1, z1], w), v)  # fmt: skip
        far = _mix(_mix(lattice[x1, y0, z0], lattice[x1, y0, z1], w),
                   _mix(lattice[x1, y1, z0], lattice[x1, y1, z1], w), v)  # fmt: skip
        values[row] = _mix(near, far, u)
    return values


@numba.njit(forceinline=True)
def _cell(position: float) -> tuple[np.uint32, np.uint32, Any]:
    """The lattice's two planes round a position, and the second one's eased share."""
    low = int(position)
    share = position - np.float32(low)
    eased = share * share * (np.float32(3) - np.float32(2) * share)
    return np.uint32(low & _PERIOD - 1), np.uint32(low + 1 & _PERIOD - 1), eased


@numba.njit(forceinline=True)
def _mix(first: float, second: float, share: float) -> float:
    return first + (second - first) * share
