"""Transform boxes from a scene's frame back to the frame of its file.

A frame here is a coordinate frame. The scene's is in metres, with z up.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from pvcap.geometry import box_corners
from pvcap.scene import Scene


class FileBoxes(NamedTuple):
    """K oriented boxes in a file's frame and units. They need not follow the file's axes."""

    centre: np.ndarray
    """(K, 3) float64: the middle of each box."""
    size: np.ndarray
    """(K, 3) float64: the full length along each of the box's `axes`."""
    axes: np.ndarray
    """(K, 3, 3) float64: rows of unit length, nearest to the file's x, y and z in turn."""
    corners: np.ndarray
    """(K, 8, 3) float64: round the top face, then round the bottom."""


def boxes_in_file(scene: Scene, boxes: np.ndarray) -> FileBoxes:
    """Transform boxes into the frame and units of the file that a scene was read from.

    Args:
        scene: The scene, whose `transform` is undone.
        boxes: (K, 6) centres and full sizes in metres, axis-aligned in the scene's frame.
    """
    scene_to_file = np.linalg.inv(scene.transform)
    corners = box_corners(boxes, scene_to_file)
    scene_axes = scene_to_file[:3, :3].T  # rows, in the file's frame
    units_per_metre = np.linalg.norm(scene_axes, axis=1)

    # Reorder and flip the scene's axes to match the file's x, y and z as closely as they can.
    def agreement(axis_order: tuple[int, ...]) -> float:
        return abs(scene_axes[axis_order, range(3)]).sum()

    order = list(max(permutations(range(3)), key=agreement))
    axes = scene_axes[order] / units_per_metre[order, None]
    axes *= np.where(axes.diagonal() < 0, -1, 1)[:, None]
    return FileBoxes(
        centre=corners.mean(axis=1),
        size=(boxes[:, 3:] * units_per_metre)[:, order],
        axes=np.tile(axes, (len(boxes), 1, 1)),
        corners=corners,
    )
