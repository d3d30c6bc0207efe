"""Read a point cloud from a NumPy array, and work out what a table's unnamed columns are."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pvcap.io.limits import check_point_count
from pvcap.io.scans.column_names import convert_channels
from pvcap.io.scans.surface import ScanSurface

_MAX_NPY_HEADER_BYTES = 1 << 16
_ROWS_TO_INSPECT = 1000  # at most, when looking for normals
_MAX_NORMAL_LENGTH_ERROR = 0.01
_MIN_UNIT_LENGTH_FRACTION = 0.8  # of the rows, for three columns to be normals


def read_npy(path: Path, column_names: Sequence[str] | None = None) -> ScanSurface:
    """Read a point cloud from a NumPy file.

    Args:
        path: A .npy file with an (N, 3 or more) array, or a structured one with named fields.
        column_names: The names of a plain array's first columns. By default they are inferred.

    Raises:
        ValueError: If the file is malformed, or its columns are ambiguous.
    """
    with path.open("rb") as file:  # the header may claim more than the file holds
        np.lib.format.read_magic(file)
        declared_rows = re.search(rb"'shape': \((\d+)", file.readline(_MAX_NPY_HEADER_BYTES))
    if declared_rows:
        check_point_count(path, int(declared_rows[1]))
    table = np.load(path, allow_pickle=False)
    if table.dtype.names:
        return ScanSurface.from_columns({name: table[name].ravel() for name in table.dtype.names})
    if column_names is not None and table.ndim == 2 and table.shape[1] >= len(column_names):
        return ScanSurface.from_columns(dict(zip(column_names, table.T, strict=False)))
    return surface_from_table(table)


def surface_from_table(table: np.ndarray) -> ScanSurface:
    """Build a point cloud from a table whose columns have no names.

    After x, y and z, three columns of unit length are normals, and three others are colours.

    Args:
        table: (N, 3 or more) numbers.

    Raises:
        ValueError: If it has another shape, or if it is not clear which columns are colours.
    """
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind not in "fiu":
        raise ValueError(f"it should have a row of numbers for each point, not {table.shape}")
    attributes = table[:, 3:]

    normal = None
    normal_start = _find_normal_columns(attributes)
    if normal_start is not None:
        normal = attributes[:, normal_start : normal_start + 3]
        attributes = np.delete(attributes, normal_start + np.arange(3), axis=1)

    if attributes.shape[1] > 3:  # an intensity, an opacity or a label, before the colours or after
        colour_starts = _find_colour_columns(attributes)
        if len(colour_starts) != 1:
            raise ValueError(
                f"which of its {table.shape[1]} columns are colours is not clear. "
                "Name them with --columns, as in x,y,z,intensity,r,g,b."
            )
        attributes = attributes[:, colour_starts[0] : colour_starts[0] + 3]
    rgb = convert_channels(list(attributes.T)) if attributes.shape[1] == 3 else None
    return ScanSurface(table[:, :3], rgb, normal)


def _find_normal_columns(attributes: np.ndarray) -> int | None:
    """Find where the first three adjacent columns that form unit vectors start."""
    inspected = attributes[:: 1 + len(attributes) // _ROWS_TO_INSPECT]
    for start in range(attributes.shape[1] - 2):
        lengths = np.linalg.norm(inspected[:, start : start + 3], axis=1)
        if (abs(lengths - 1) < _MAX_NORMAL_LENGTH_ERROR).mean() > _MIN_UNIT_LENGTH_FRACTION:
            return start
    return None


def _find_colour_columns(attributes: np.ndarray) -> list[int]:
    """Find every start of three adjacent columns that hold varying whole numbers up to 255."""
    is_byte = (attributes >= 0) & (attributes <= 255) & (attributes % 1 == 0)
    is_byte_column = (is_byte | np.isnan(attributes)).all(axis=0)
    return [
        start
        for start in range(attributes.shape[1] - 2)
        if is_byte_column[start : start + 3].all()
        and np.nanmin(np.nanstd(attributes[:, start : start + 3], axis=0)) > 0
    ]
