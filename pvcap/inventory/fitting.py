"""Upright boxes that are turned to fit an object's points."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry import box_corners
from pvcap.room.poses import tightest_direction
from pvcap.room.walls import WALL_DTYPE

_MIN_POINTS = 20  # an object with fewer keeps its detected box
_EXTENT_PERCENTILES = (0.2, 99.8)  # so that a stray point of a mask does not count
_MIN_SIDE_METRES = 0.01


class FittedBox(NamedTuple):
    """An upright box, in the frame and units of the scan's file."""

    centre: np.ndarray
    """(3,) its middle."""
    size: np.ndarray
    """(3,) its length, width and height. The length is the longer horizontal side."""
    axes: np.ndarray
    """(3, 3) right-handed rows of unit length: along its length, along its width, and up."""

    @property
    def corners(self) -> np.ndarray:
        """(8, 3) round the top face, then round the bottom."""
        [local_corners] = box_corners(np.append(np.zeros(3), self.size)[None])
        return self.centre + local_corners @ self.axes


def fit_box(xyz: np.ndarray, detected_box: np.ndarray, transform: np.ndarray) -> FittedBox:
    """Fit the upright box with the smallest footprint to an object.

    A box that would gain little from being turned stays square with the walls.

    Args:
        xyz: (N, 3) float32: the object's points in the scene's frame. There may be none.
        detected_box: (6,) its centre and size in that frame, for want of enough points.
        transform: (4, 4) from the file's frame to the scene's.
    """
    if len(xyz) < _MIN_POINTS:
        rotation = np.eye(3)
        centre, size = detected_box.astype(float).reshape(2, 3)
    else:
        cos, sin = tightest_direction(np.ascontiguousarray(xyz), np.empty(0, WALL_DTYPE))
        rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        low, high = np.percentile(xyz @ rotation.T, _EXTENT_PERCENTILES, axis=0)
        centre = (low + high) / 2 @ rotation
        size = np.maximum(high - low, _MIN_SIDE_METRES)

    scene_to_file = np.linalg.inv(transform)
    units_per_metre = np.linalg.norm(scene_to_file[:3, 0])
    axes = rotation @ scene_to_file[:3, :3].T / units_per_metre
    order = [0, 1, 2] if size[0] >= size[1] else [1, 0, 2]
    along, _, up = axes[order]
    along = along * np.sign(along[abs(along).argmax()])  # of its two directions, the positive one
    return FittedBox(
        centre=scene_to_file[:3, :3] @ centre + scene_to_file[:3, 3],
        size=size[order] * units_per_metre,
        axes=np.array([along, np.cross(up, along), up]),
    )
