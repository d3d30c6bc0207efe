"""PCD, LAS and LAZ, and tables of points as NumPy arrays."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pvcap.io.colours import eight_bit
from pvcap.io.limits import check_point_count
from pvcap.io.scans.surface import Surface
from pvcap.runtime.extras import import_optional


def read_pcd(path: Path) -> Surface:
    pypcd4 = import_optional("pypcd4", "formats", f"{path}: reading PCD")
    with path.open("rb") as file:
        if not (declared := re.search(rb"^POINTS\s+(\d+)", file.read(1 << 16), re.MULTILINE)):
            raise ValueError("its header has no POINTS line")
    check_point_count(path, int(declared[1]))
    try:
        table = np.atleast_1d(pypcd4.PointCloud.from_path(path).pc_data)
    except (struct.error, RuntimeError, ValueError) as error:
        raise ValueError("it is cut short, or damaged") from error
    if len(table) < int(declared[1]):
        raise ValueError("it holds fewer points than its header declares")
    columns = {name: table[name] for name in table.dtype.names or ()}
    for name in {"rgb", "rgba"} & set(columns):  # three bytes in one number, which may be a float
        packed = np.ascontiguousarray(columns[name]).view(np.uint8).reshape(len(table), -1)
        columns |= dict(zip("bgr", packed.T, strict=False))
    return Surface.of_columns(columns)


def read_las(path: Path) -> Surface:
    laspy = import_optional("laspy", "formats", f"{path}: reading LAS")
    if path.suffix.lower() == ".laz":
        import_optional("lazrs", "formats", f"{path}: reading LAZ")
    try:
        with laspy.open(path) as file:
            check_point_count(path, size := file.header.point_count)
            points = file.read_points(size)
    except (laspy.LaspyException, RuntimeError, ValueError) as error:
        raise ValueError(f"it is cut short, or damaged ({error})") from error
    if len(points) < size:
        raise ValueError("it holds fewer points than its header declares")
    colours = {"red", "green", "blue"} & set(points.point_format.dimension_names)
    return Surface.of_columns({name: np.asarray(points[name]) for name in (*"xyz", *colours)})


def read_npy(path: Path, names: Sequence[str] | None = None) -> Surface:
    with path.open("rb") as file:  # the header may claim more than the file holds
        np.lib.format.read_magic(file)
        if shape := re.search(rb"'shape': \((\d+)", file.readline(1 << 16)):
            check_point_count(path, int(shape[1]))
    table = np.load(path, allow_pickle=False)
    if table.dtype.names:
        return Surface.of_columns({name: table[name].ravel() for name in table.dtype.names})
    if names is not None and table.ndim == 2 and table.shape[1] >= len(names):
        return Surface.of_columns(dict(zip(names, table.T, strict=False)))
    return of_table(table)


def of_table(table: np.ndarray) -> Surface:
    """After x, y and z, three columns of unit length are normals, and three others colours."""
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind not in "fiu":
        raise ValueError(f"it should have a row of numbers for each point, not {table.shape}")
    rest, normal = table[:, 3:], None
    for first in range(rest.shape[1] - 2):
        lengths = np.linalg.norm(rest[:: 1 + len(rest) // 1000, first : first + 3], axis=1)
        if (abs(lengths - 1) < 0.01).mean() > 0.8:
            normal, rest = rest[:, first : first + 3], np.delete(rest, first + np.arange(3), 1)
            break
    if rest.shape[1] > 3:  # an intensity, an opacity or a label, before the colours or after
        whole = ((rest >= 0) & (rest <= 255) & (rest % 1 == 0) | np.isnan(rest)).all(axis=0)
        runs = [k for k in range(rest.shape[1] - 2) if whole[k : k + 3].all()]
        runs = [k for k in runs if np.nanmin(np.nanstd(rest[:, k : k + 3], axis=0)) > 0]
        if len(runs) != 1:
            raise ValueError(
                f"which of its {table.shape[1]} columns are colours is not clear. "
                "Name them with --columns, as in x,y,z,intensity,r,g,b."
            )
        rest = rest[:, runs[0] : runs[0] + 3]
    return Surface(table[:, :3], eight_bit(rest) if rest.shape[1] == 3 else None, normal)
