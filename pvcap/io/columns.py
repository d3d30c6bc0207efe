"""Per-point arrays as other programs save them, checked and in our types."""

import io
from collections.abc import Container
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.colours import to_bytes
from pvcap.io.limits import check_finite, check_point_count

FARTHEST = 30_000
"""Metres from the origin. Beyond, float32 rounds to more than 2 mm."""


def load_npy(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array of numbers"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def npy_bytes(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def unused_name(extra: str, taken: Container[str]) -> str:
    """For an extra in a format that has its own use for some names."""
    return f"extra_{extra}" if extra in taken else extra


def numbers(source: object, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`array`, if it has finite numbers in this `shape`."""
    array = np.asarray(array)
    if array.shape != shape or array.dtype.kind not in "fiu":
        raise PvcapError(
            f"{source}: holds {array.dtype} of shape {array.shape}, not numbers of shape {shape}"
        )
    check_finite(source, array)
    return array


def coordinates(source: object, array: np.ndarray) -> np.ndarray:
    array = np.atleast_1d(array)
    check_point_count(source, len(array))
    numbers(source, array, (len(array), 3))
    if array.itemsize > 4 and np.abs(array[0]).max() > FARTHEST:
        raise PvcapError(
            f"{source}: lies too far from the origin for float32. Subtract its middle."
        )
    return np.require(array, np.float32, ["C", "W"])


def colours(source: object, array: np.ndarray, points: int) -> np.ndarray:
    """From 0 to 255, or floats from 0 to 1."""
    array = numbers(source, array, (points, 3))
    if array.dtype == np.uint8:
        return array
    if array.min() < -0.01 or array.max() > 256:
        raise PvcapError(f"{source}: colours must lie between 0 and 255, or 0 and 1")
    return to_bytes(array)


def integers(source: object, array: np.ndarray, rows: int) -> np.ndarray:
    """(rows,) int64, from a column or from whole floats too."""
    array = np.asarray(array)
    array = numbers(source, array[:, 0] if array.shape == (rows, 1) else array, (rows,))
    if array.dtype.kind == "f" and (array != array.round()).any():
        raise PvcapError(f"{source}: holds fractions, not whole numbers")
    return array.astype(np.int64)


def rigid_matrix(source: object, matrix: np.ndarray) -> np.ndarray:
    matrix = numbers(source, matrix, (4, 4)).astype(np.float64)
    if abs(np.linalg.det(matrix) - 1) >= 0.01:
        raise PvcapError(f"{source}: the alignment is not a rotation and a shift")
    return matrix
