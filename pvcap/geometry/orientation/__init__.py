"""Estimate a scan's up direction, units, tilt and yaw from its geometry, or its cameras."""

from pvcap.geometry.orientation.alignment import find_tilt, find_yaw
from pvcap.geometry.orientation.axes import AXES, direction_name, rotation_to_z, snap_to_axis
from pvcap.geometry.orientation.cameras import find_up_from_cameras
from pvcap.geometry.orientation.outliers import inlier_mask
from pvcap.geometry.orientation.sample import UniformSample
from pvcap.geometry.orientation.units import METRES_PER_UNIT, find_scale
from pvcap.geometry.orientation.up import find_up

__all__ = [
    "AXES",
    "METRES_PER_UNIT",
    "UniformSample",
    "direction_name",
    "find_scale",
    "find_tilt",
    "find_up",
    "find_up_from_cameras",
    "find_yaw",
    "inlier_mask",
    "rotation_to_z",
    "snap_to_axis",
]
