"""Read E57 files, as laser scanners and their software write them, through pye57.

An E57 file holds one or more stations. A station is the points that were measured from one
position, in the scanner's own frame, with a pose that leads from there to the file's frame.
"""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pvcap.errors import pluralise
from pvcap.io.colours import to_uint8_unless_black
from pvcap.io.limits import check_point_count
from pvcap.io.scans.hints import HintedSurface, ScanHints
from pvcap.io.scans.mesh_parts import DEFAULT_GREY, MeshPart, count_vertices, merge_parts
from pvcap.runtime.extras import import_optional

_CARTESIAN_FIELDS = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL_FIELDS = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_COLOUR_FIELDS = ("colorRed", "colorGreen", "colorBlue")
_INVALID_COLOUR_FIELD = "isColorInvalid"


def read_e57(path: Path) -> HintedSurface:
    """Read all of a file's stations as one point cloud, without the points marked invalid.

    Args:
        path: An E57 file, with Cartesian or spherical coordinates.

    Returns:
        The points, and the standard's unit, which is the metre.

    Raises:
        ValueError: If the file is malformed.
        PvcapError: If it is empty or too large, or if pye57 is not installed.
    """
    libe57 = import_optional("pye57", extra="e57", purpose=f"{path}: reading E57").libe57
    try:
        file = libe57.ImageFile(str(path), "r")
        try:
            root = file.root()
            listed = root["data3D"] if root.isDefined("data3D") else ()
            stations = [listed[index] for index in range(len(listed))]
            stations = [station for station in stations if station["points"].childCount()]
            num_points = sum(station["points"].childCount() for station in stations)
            check_point_count(path, num_points)
            parts = [_read_station(libe57, file, station) for station in stations]
        finally:
            file.close()
    except libe57.E57Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"it is cut short, or damaged ({cause})") from error

    notes = []
    if len(parts) > 1:
        notes.append(f"Joined {len(parts):,} stations.")
    num_invalid = num_points - count_vertices(parts)
    if num_invalid:
        notes.append(f"Left out {pluralise(num_invalid, 'point')} marked as invalid.")
    surface = merge_parts(parts, missing_files=())._replace(notes=notes)
    return HintedSurface(surface, ScanHints(scale=1.0))


def _read_station(libe57: ModuleType, file: Any, station: Any) -> MeshPart:
    """Read a station's valid points, with their colours and its pose."""
    prototype = libe57.StructureNode(station["points"].prototype())
    is_cartesian = all(map(prototype.isDefined, _CARTESIAN_FIELDS))
    position_fields = _CARTESIAN_FIELDS if is_cartesian else _SPHERICAL_FIELDS
    if not all(map(prototype.isDefined, position_fields)):
        raise ValueError("a station has neither Cartesian nor spherical coordinates")
    state_field = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    wanted = [*position_fields, state_field, *_COLOUR_FIELDS, _INVALID_COLOUR_FIELD]
    fields = list(filter(prototype.isDefined, wanted))
    columns = _read_columns(libe57, file, station["points"], fields)

    if state_field in columns:
        is_valid = columns[state_field] == 0  # 1 is a direction without a range, and 2 is nothing
        columns = {field: column[is_valid] for field, column in columns.items()}
    xyz = np.column_stack([columns[field] for field in position_fields])
    if not is_cartesian:
        xyz = _spherical_to_cartesian(*xyz.T)
    return MeshPart(_read_pose(station), xyz, faces=None, rgb=_convert_colours(station, columns))


def _read_columns(
    libe57: ModuleType, file: Any, points: Any, fields: list[str]
) -> dict[str, np.ndarray]:
    """Read fields as (N,) float64. pye57's own `read_scan` cannot take colours past 255."""
    num_points = points.childCount()
    columns = {field: np.empty(num_points) for field in fields}
    buffers = libe57.VectorSourceDestBuffer()
    for field, column in columns.items():
        # The two flags convert integers to floats, and apply their scale and offset.
        buffers.append(libe57.SourceDestBuffer(file, field, column, num_points, True, True))
    reader = points.reader(buffers)
    try:
        if reader.read() < num_points:
            raise ValueError("it holds fewer points than its header declares")
    finally:
        reader.close()
    return columns


def _spherical_to_cartesian(
    distance: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray
) -> np.ndarray:
    """Azimuths run from x towards y, and elevations from the xy plane towards z, in radians."""
    horizontal = distance * np.cos(elevation)
    return np.column_stack(
        [horizontal * np.cos(azimuth), horizontal * np.sin(azimuth), distance * np.sin(elevation)]
    )


def _read_pose(station: Any) -> np.ndarray:
    """Build the (4, 4) matrix from a station's frame to the file's. Either half may be absent."""
    pose = np.eye(4)
    quaternion = [_read_number(station, f"pose/rotation/{axis}") for axis in "xyzw"]
    if any(quaternion):
        pose[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    pose[:3, 3] = [_read_number(station, f"pose/translation/{axis}") for axis in "xyz"]
    return pose


def _convert_colours(station: Any, columns: dict[str, np.ndarray]) -> np.ndarray | None:
    """Scale colours by the station's limits, or without any, by their own values."""
    if not all(field in columns and len(columns[field]) for field in _COLOUR_FIELDS):
        return None
    colours = np.column_stack([columns[field] for field in _COLOUR_FIELDS])
    low, high = (
        np.array([_read_number(station, f"colorLimits/{field}{end}") for field in _COLOUR_FIELDS])
        for end in ("Minimum", "Maximum")
    )
    if (high > low).all():
        colours = ((colours - low) / (high - low)).clip(0, 1)
    rgb = to_uint8_unless_black(colours)
    if rgb is not None and _INVALID_COLOUR_FIELD in columns:
        is_invalid = columns[_INVALID_COLOUR_FIELD] != 0
        rgb[is_invalid] = DEFAULT_GREY
        return None if is_invalid.all() else rgb
    return rgb


def _read_number(station: Any, name: str) -> float:
    """Read a number at a path such as `pose/rotation/w`. One that is absent counts as 0."""
    if not station.isDefined(name):
        return 0.0
    node = station[name]
    return float(node.scaledValue() if hasattr(node, "scaledValue") else node.value())
