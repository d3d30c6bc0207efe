"""Load and check per-point arrays as other programs save them, and convert them to our types.

A `checked_` function returns its array in the type that a `Scene` uses, or raises a `PvcapError`.
"""

import io
from collections.abc import Container
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.colours import to_uint8
from pvcap.io.limits import check_finite, check_point_count

MAX_COORDINATE_METRES = 30_000
"""How far a scan may lie from the origin. Beyond that, float32 rounds to more than 2 mm."""

_MAX_DETERMINANT_ERROR = 0.01  # from 1, which is a rigid transform's


def load_npy(path: Path) -> np.ndarray:
    """Memory-map a NumPy array, read-only. Pickled objects are refused.

    Args:
        path: A .npy file.
    """
    with reading(path, "a NumPy array of numbers"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def npy_bytes(array: np.ndarray) -> bytes:
    """Encode an array as the contents of a .npy file.

    Args:
        array: Numbers of any shape.
    """
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def unreserved_name(name: str, reserved_names: Container[str]) -> str:
    """Choose the name under which to export one of a scene's further per-point arrays.

    Args:
        name: The array's name in `Scene.extras`.
        reserved_names: Names that already have a meaning in the format.

    Returns:
        `name`, with "extra_" in front if it is reserved.
    """
    return f"extra_{name}" if name in reserved_names else name


def checked_numbers(source: object, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Check that an array holds finite numbers in a given shape, and return it in its own type.

    Args:
        source: The file or array to name in an error.
        array: Floats or integers.
        shape: The shape that it must have.
    """
    array = np.asarray(array)
    if array.shape != shape or array.dtype.kind not in "fiu":
        raise PvcapError(
            f"{source}: holds {array.dtype} of shape {array.shape}, not numbers of shape {shape}"
        )
    check_finite(source, array)
    return array


def checked_coordinates(source: object, xyz: np.ndarray) -> np.ndarray:
    """Check a scan's point positions.

    Args:
        source: The file or array to name in an error.
        xyz: (N, 3) positions in metres, of any numeric type.

    Returns:
        (N, 3) float32, contiguous and writable.
    """
    xyz = np.atleast_1d(xyz)
    check_point_count(source, len(xyz))
    checked_numbers(source, xyz, (len(xyz), 3))
    is_wider_than_float32 = xyz.itemsize > 4
    if is_wider_than_float32 and np.abs(xyz[0]).max() > MAX_COORDINATE_METRES:
        raise PvcapError(
            f"{source}: lies too far from the origin for float32. Subtract its middle."
        )
    return np.require(xyz, np.float32, ["C", "W"])


def checked_colours(source: object, rgb: np.ndarray, num_points: int) -> np.ndarray:
    """Check a scan's point colours.

    Args:
        source: The file or array to name in an error.
        rgb: (N, 3) values from 0 to 255, or floats from 0 to 1.
        num_points: N.

    Returns:
        (N, 3) uint8.
    """
    rgb = checked_numbers(source, rgb, (num_points, 3))
    if rgb.dtype == np.uint8:
        return rgb
    if rgb.min() < -0.01 or rgb.max() > 256:  # with some room for rounding
        raise PvcapError(f"{source}: colours must lie between 0 and 255, or 0 and 1")
    return to_uint8(rgb)


def checked_integers(source: object, array: np.ndarray, length: int) -> np.ndarray:
    """Check a column of whole numbers, such as labels or ids.

    Args:
        source: The file or array to name in an error.
        array: (N,) or (N, 1) integers, or floats without fractions.
        length: N.

    Returns:
        (N,) int64, always a copy.
    """
    array = np.asarray(array)
    if array.shape == (length, 1):
        array = array[:, 0]
    array = checked_numbers(source, array, (length,))
    if array.dtype.kind == "f" and (array != array.round()).any():
        raise PvcapError(f"{source}: holds fractions, not whole numbers")
    return array.astype(np.int64)


def checked_rigid_matrix(source: object, matrix: np.ndarray) -> np.ndarray:
    """Check that an alignment matrix has the determinant of a rotation and a translation.

    Args:
        source: The file to name in an error.
        matrix: (4, 4) numbers.

    Returns:
        (4, 4) float64.
    """
    matrix = checked_numbers(source, matrix, (4, 4)).astype(np.float64)
    if abs(np.linalg.det(matrix) - 1) >= _MAX_DETERMINANT_ERROR:
        raise PvcapError(f"{source}: the alignment is not a rotation and a shift")
    return matrix
