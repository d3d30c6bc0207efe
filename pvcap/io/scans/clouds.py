"""Read PCD, LAS and LAZ point clouds, through the libraries of the `formats` pip extra."""

import re
import struct
from pathlib import Path

import numpy as np

from pvcap.io.limits import check_point_count
from pvcap.io.scans.surface import ScanSurface
from pvcap.runtime.extras import import_optional

_MAX_PCD_HEADER_BYTES = 1 << 16


def read_pcd(path: Path) -> ScanSurface:
    """Read a point cloud in the Point Cloud Library's format.

    Args:
        path: A text, binary or compressed PCD file.

    Raises:
        ValueError: If the file is malformed.
        PvcapError: If it is empty or too large, or if pypcd4 is not installed.
    """
    pypcd4 = import_optional("pypcd4", extra="formats", purpose=f"{path}: reading PCD")
    with path.open("rb") as file:
        points_line = re.search(rb"^POINTS\s+(\d+)", file.read(_MAX_PCD_HEADER_BYTES), re.MULTILINE)
    if not points_line:
        raise ValueError("its header has no POINTS line")
    num_points = int(points_line[1])
    check_point_count(path, num_points)
    try:
        table = np.atleast_1d(pypcd4.PointCloud.from_path(path).pc_data)
    except (struct.error, RuntimeError, ValueError) as error:
        raise ValueError("it is cut short, or damaged") from error
    if len(table) < num_points:
        raise ValueError("it holds fewer points than its header declares")

    columns = {name: table[name] for name in table.dtype.names or ()}
    for name in {"rgb", "rgba"} & set(columns):  # three bytes in one number, which may be a float
        colour_bytes = np.ascontiguousarray(columns[name]).view(np.uint8).reshape(len(table), -1)
        columns |= dict(zip("bgr", colour_bytes.T, strict=False))
    return ScanSurface.from_columns(columns)


def read_las(path: Path) -> ScanSurface:
    """Read a lidar point cloud, with its colours if it has any.

    Args:
        path: A LAS file, or a compressed LAZ one.

    Raises:
        ValueError: If the file is malformed.
        PvcapError: If it is empty or too large, or if laspy or lazrs is not installed.
    """
    laspy = import_optional("laspy", extra="formats", purpose=f"{path}: reading LAS")
    if path.suffix.lower() == ".laz":
        import_optional("lazrs", extra="formats", purpose=f"{path}: reading LAZ")
    try:
        with laspy.open(path) as file:
            num_points = file.header.point_count
            check_point_count(path, num_points)
            points = file.read_points(num_points)
    except (laspy.LaspyException, RuntimeError, ValueError) as error:
        raise ValueError(f"it is cut short, or damaged ({error})") from error
    if len(points) < num_points:
        raise ValueError("it holds fewer points than its header declares")
    colour_names = {"red", "green", "blue"} & set(points.point_format.dimension_names)
    columns = {name: np.asarray(points[name]) for name in ("x", "y", "z", *colour_names)}
    return ScanSurface.from_columns(columns)
