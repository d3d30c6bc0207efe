"""Recognise coordinates, colours and normals among a file's named columns."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from pvcap.io.colours import to_uint8, to_uint8_unless_black

_CANONICAL_NAMES = {
    "red": "r",
    "green": "g",
    "blue": "b",
    "diffusered": "r",
    "diffusegreen": "g",
    "diffuseblue": "b",
    "rf": "r",
    "gf": "g",
    "bf": "b",
    "normalx": "nx",
    "normaly": "ny",
    "normalz": "nz",
}
# A Gaussian splat's colour is 0.5 plus its f_dc times the spherical harmonic of degree 0.
_SPLAT_COLOUR_COLUMNS = ("f_dc_0", "f_dc_1", "f_dc_2")
_SPHERICAL_HARMONIC_0 = 0.28209479
_ROWS_IN_BLOCK = 1 << 14


def canonical_name(column_name: str) -> str:
    """Reduce a column's name to its lower-case letters, and a known synonym to r, nx and so on.

    Args:
        column_name: The name in the file, such as "X (m)", "diffuse_red" or "Intensity".

    Returns:
        Such as "x", "r" or "intensity".
    """
    letters = re.sub(r"[(\[].*|[^a-z]", "", column_name.lower())  # without units, as in 'X (m)'
    return _CANONICAL_NAMES.get(letters, letters)


def canonical_columns(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Key columns by their canonical names. Of two that share one, the first is kept.

    Args:
        columns: Arrays under their names in the file.
    """
    renamed: dict[str, np.ndarray] = {}
    for name, column in columns.items():
        renamed.setdefault(canonical_name(name), column)
    return renamed


def find_colours(columns: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Extract colours under any of their usual names, or as a Gaussian splat has them.

    Args:
        columns: (N,) arrays under their names in the file.

    Returns:
        (N, 3) uint8, or None if there are no colours or all are black.
    """
    renamed = canonical_columns(columns)
    if all(channel in renamed for channel in "rgb"):
        return convert_channels([renamed[channel] for channel in "rgb"])
    if all(name in columns for name in _SPLAT_COLOUR_COLUMNS):
        coefficients = np.column_stack([columns[name] for name in _SPLAT_COLOUR_COLUMNS])
        return to_uint8_unless_black((0.5 + _SPHERICAL_HARMONIC_0 * coefficients).clip(0, 1))
    return None


def convert_channels(channels: Sequence[np.ndarray]) -> np.ndarray | None:
    """Convert colours as `to_uint8_unless_black` does, without large copies of float columns.

    Args:
        channels: (N,) red, green and blue, in any range that `to_uint8` takes.

    Returns:
        (N, 3) uint8, or None if every point is black.
    """
    num_points = len(channels[0])
    if channels[0].dtype.kind != "f" or num_points <= _ROWS_IN_BLOCK:
        return to_uint8_unless_black(np.column_stack(channels))
    # With the extremes of the whole in each block, all blocks are taken to have the same range.
    extremes = np.array([[np.fmin.reduce(column), np.fmax.reduce(column)] for column in channels])
    rgb = np.empty((num_points, 3), np.uint8)
    for start in range(0, num_points, _ROWS_IN_BLOCK):
        rows = slice(start, start + _ROWS_IN_BLOCK)
        block = np.hstack([extremes, [column[rows] for column in channels]])
        rgb[rows] = to_uint8(block.T)[extremes.shape[1] :]
    return rgb if rgb.any() else None
