"""Boxes, taken back from a scene's frame to its file's."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from pvcap.geometry import corners
from pvcap.scene import Scene


class FileBoxes(NamedTuple):
    """K boxes, as float64 in the file's units. They need not follow the file's axes."""

    centre: np.ndarray
    """(K, 3)."""
    size: np.ndarray
    """(K, 3): the full length along each of the box's `axes`."""
    axes: np.ndarray
    """(K, 3, 3): rows of unit length, which are the nearest to the file's x, y and z in turn."""
    corners: np.ndarray
    """(K, 8, 3): round the top face, then round the bottom."""


def boxes_in_file(scene: Scene, boxes: np.ndarray) -> FileBoxes:
    back = np.linalg.inv(scene.transform)
    points = corners(boxes, back)
    scale = np.linalg.norm(edges := back[:3, :3].T, axis=1)
    order = list(max(permutations(range(3)), key=lambda own: abs(edges[own, range(3)]).sum()))
    axes = edges[order] / scale[order, None]
    axes *= np.where(axes.diagonal() < 0, -1, 1)[:, None]
    size = (boxes[:, 3:] * scale)[:, order]
    return FileBoxes(points.mean(axis=1), size, np.tile(axes, (len(boxes), 1, 1)), points)
