"""Boxes, point clouds, normals and floors, in NumPy and Numba.

Lengths are in metres, and z is up. A box is a row (x, y, z, dx, dy, dz): its centre, then its full
size along each axis.

Every kernel here is serial: they run in loader workers, and parallel ones do not survive a fork.
"""

from pvcap.geometry.boxes import (
    assign_points_to_boxes,
    box_corners,
    box_from_min_max,
    box_iou,
    box_to_min_max,
    count_points_in_boxes,
)
from pvcap.geometry.clusters import cluster_points
from pvcap.geometry.floor import floor_grid, floor_height, floor_heights
from pvcap.geometry.normal_estimation import estimate_normals
from pvcap.geometry.normals import mesh_normals, orient_normals, rotate_normals
from pvcap.geometry.points import (
    bounding_box,
    downsample_to,
    group_boxes,
    mean_colours,
    sort_by_group,
    transform_points,
    voxel_downsample,
)
from pvcap.geometry.shell import guess_shell
from pvcap.geometry.suppression import box_voting, nms

__all__ = [
    "assign_points_to_boxes",
    "bounding_box",
    "box_corners",
    "box_from_min_max",
    "box_iou",
    "box_to_min_max",
    "box_voting",
    "cluster_points",
    "count_points_in_boxes",
    "downsample_to",
    "estimate_normals",
    "floor_grid",
    "floor_height",
    "floor_heights",
    "group_boxes",
    "guess_shell",
    "mean_colours",
    "mesh_normals",
    "nms",
    "orient_normals",
    "rotate_normals",
    "sort_by_group",
    "transform_points",
    "voxel_downsample",
]
