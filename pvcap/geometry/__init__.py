"""Boxes, normals and floors, in Numba.

Every kernel here is serial: they run in loader workers, and parallel ones do not survive a fork.
"""

from pvcap.geometry.boxes import box_iou, consensus, corners, nms, points_in_boxes
from pvcap.geometry.floor import floor_grid, floor_height
from pvcap.geometry.normals import estimate_normals, mesh_normals, turn_normals
from pvcap.geometry.points import bounds, group_boxes, group_order, transform_points

__all__ = [
    "bounds",
    "box_iou",
    "consensus",
    "corners",
    "estimate_normals",
    "floor_grid",
    "floor_height",
    "group_boxes",
    "group_order",
    "mesh_normals",
    "nms",
    "points_in_boxes",
    "transform_points",
    "turn_normals",
]
