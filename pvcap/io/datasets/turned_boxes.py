"""Boxes that are turned with their objects (oriented boxes), and the points that they hold."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

_MAX_AXES_ERROR = 0.01  # in the dot products of a box's axes
_FACE_TOLERANCE_METRES = 1e-4  # so that rounding leaves no point outside a box that was fit to it


class TurnedBox(NamedTuple):
    """A box with axes of its own."""

    centre: np.ndarray
    """(3,) in metres."""
    size: np.ndarray
    """(3,) the full length along each of its axes, in metres."""
    axes: np.ndarray
    """(3, 3): each row is one of its axes, as a unit vector."""

    @classmethod
    def parse(cls, centre: ArrayLike, size: ArrayLike, axes: ArrayLike) -> Self:
        """Make a box of a file's numbers.

        Args:
            centre: Three numbers.
            size: Three numbers.
            axes: Nine numbers, one axis after another.

        Raises:
            ValueError: If they are not those of a box.
        """
        box = cls(
            np.array(centre, float).reshape(3),
            np.array(size, float).reshape(3),
            np.array(axes, float).reshape(3, 3),
        )
        if not (np.isfinite([box.centre, box.size]).all() and (box.size >= 0).all()):
            raise ValueError("a box needs a centre, and sizes that are not negative")
        if not np.allclose(box.axes @ box.axes.T, np.eye(3), atol=_MAX_AXES_ERROR):
            raise ValueError("a box's axes are not unit vectors at right angles")
        return box


def assign_points_to_turned_boxes(xyz: np.ndarray, boxes: Sequence[TurnedBox]) -> np.ndarray:
    """Assign each point to the smallest box that holds it, so that a sink is not its cabinet.

    Args:
        xyz: (N, 3) points.
        boxes: Boxes in the same frame.

    Returns:
        (N,) int32: each point's row in `boxes`, or -1.
    """
    box_of_point = np.full(len(xyz), -1, np.int32)
    columns = np.ascontiguousarray(xyz.T)  # NumPy is far faster on long rows
    volumes = np.array([box.size.prod() for box in boxes])
    for row in np.argsort(-volumes, kind="stable"):
        centre, size, axes = boxes[row]
        half_size = size / 2 + _FACE_TOLERANCE_METRES
        reach_along_x = half_size @ abs(axes[:, 0])
        near = np.flatnonzero(abs(columns[0] - centre[0]) <= reach_along_x)
        offsets_in_box = axes @ (columns[:, near] - centre[:, None])
        is_inside = (abs(offsets_in_box) <= half_size[:, None]).all(axis=0)
        box_of_point[near[is_inside]] = row
    return box_of_point
