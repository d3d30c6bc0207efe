"""Boxes, normals and floors, in Numba.

Every kernel here is serial: they run in loader workers, and parallel ones do not survive a fork.
"""

from pvcap.geometry.boxes import box_iou, consensus, corners, nms, points_in_boxes, smallest_box
from pvcap.geometry.clusters import clusters
from pvcap.geometry.floor import floor_grid, floor_height, floor_heights
from pvcap.geometry.normals import estimate_normals, face_open_space, mesh_normals, turn_normals
from pvcap.geometry.points import (
    bounds,
    downsample_to,
    group_boxes,
    group_order,
    transform_points,
    voxel_downsample,
)
from pvcap.geometry.shell import guess_shell

__all__ = [
    "bounds",
    "box_iou",
    "clusters",
    "consensus",
    "corners",
    "downsample_to",
    "estimate_normals",
    "face_open_space",
    "floor_grid",
    "floor_height",
    "floor_heights",
    "group_boxes",
    "group_order",
    "guess_shell",
    "mesh_normals",
    "nms",
    "points_in_boxes",
    "smallest_box",
    "transform_points",
    "turn_normals",
    "voxel_downsample",
]
