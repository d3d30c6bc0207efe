"""Smooth random fields over space, for patterns, wrinkles, holes and uneven light."""

from typing import Any

import numba
import numpy as np

from pvcap.runtime import jit

# A cube of random values that repeats in space. Its side must be a power of two, for `wrap_mask`.
_LATTICE_SIZE = 32
_LATTICE = np.random.default_rng(0).standard_normal((_LATTICE_SIZE,) * 3).astype(np.float32) * 1.5


def value_noise(
    xyz: np.ndarray, feature_size: float | np.ndarray, np_rng: np.random.Generator
) -> np.ndarray:
    """Sample a new smooth random field, by interpolating a randomly shifted lattice.

    Args:
        xyz: (N, 3) positions, in metres.
        feature_size: The metres over which the field changes: one length, or (N,) lengths.
        np_rng: The source of random choices.

    Returns:
        (N,) float32 values that are roughly standard normal.
    """
    feature_sizes = np.full(len(xyz), feature_size, np.float32)
    shift = np_rng.uniform(1e3, 2e3, 3).astype(np.float32)  # large, to keep coordinates positive
    return _interpolate(_LATTICE, xyz, feature_sizes, shift)


@jit.kernel(error_model="numpy")
def _interpolate(
    lattice: np.ndarray, xyz: np.ndarray, feature_sizes: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    values = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        scale = np.float32(1) / feature_sizes[row]
        x0, x1, u = _lattice_cell(xyz[row, 0] * scale + shift[0])
        y0, y1, v = _lattice_cell(xyz[row, 1] * scale + shift[1])
        z0, z1, w = _lattice_cell(xyz[row, 2] * scale + shift[2])
        x0_y0 = _lerp(lattice[x0, y0, z0], lattice[x0, y0, z1], w)
        x0_y1 = _lerp(lattice[x0, y1, z0], lattice[x0, y1, z1], w)
        x1_y0 = _lerp(lattice[x1, y0, z0], lattice[x1, y0, z1], w)
        x1_y1 = _lerp(lattice[x1, y1, z0], lattice[x1, y1, z1], w)
        values[row] = _lerp(_lerp(x0_y0, x0_y1, v), _lerp(x1_y0, x1_y1, v), u)
    return values


@numba.njit(forceinline=True)
def _lattice_cell(position: float) -> tuple[np.uint32, np.uint32, Any]:
    """Return the lattice's two planes round a position, and the second one's smoothstep weight."""
    low = int(position)
    fraction = position - np.float32(low)
    eased = fraction * fraction * (np.float32(3) - np.float32(2) * fraction)
    wrap_mask = _LATTICE_SIZE - 1
    return np.uint32(low & wrap_mask), np.uint32((low + 1) & wrap_mask), eased


@numba.njit(forceinline=True)
def _lerp(first: float, second: float, fraction: float) -> float:
    return first + (second - first) * fraction
