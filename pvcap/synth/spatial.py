"""Intervals, poses and axis-aligned bounds. Lengths are in metres, and angles in radians."""

import math
from typing import NamedTuple

import numpy as np

Interval = tuple[float, float]
"""A start and an end along one axis."""

Point = tuple[float, float, float]
"""x, y and z."""

# Two boxes may overlap this far in x or y without colliding, and a third as far in z.
_MAX_OVERLAP_METRES = 0.03


def centred(length: float, middle: float = 0.0) -> Interval:
    """Return the interval with a given length and midpoint.

    Args:
        length: The interval's length.
        middle: The interval's midpoint.
    """
    return middle - length / 2, middle + length / 2


def midpoint(interval: Interval) -> float:
    """Return the middle of an interval.

    Args:
        interval: A start and an end.
    """
    return sum(interval) / 2


def subdivide(interval: Interval, count: int, gap: float = 0.0) -> list[Interval]:
    """Split an interval into equal parts.

    Args:
        interval: The interval to split.
        count: The number of parts.
        gap: The length to trim from both ends of each part.
    """
    start, end = interval
    step = (end - start) / count
    return [(start + k * step + gap, start + (k + 1) * step - gap) for k in range(count)]


class Pose(NamedTuple):
    """A local frame: a translation, and a rotation about z.

    Attributes:
        x: The origin's x in the parent frame.
        y: The origin's y in the parent frame.
        z: The origin's z in the parent frame.
        yaw: The rotation, anticlockwise as seen from above.
    """

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def offset(self, x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: float = 0.0) -> "Pose":
        """Return this pose moved along its local axes, and then turned.

        Args:
            x: The distance to move along the local x axis.
            y: The distance to move along the local y axis.
            z: The distance to move up.
            yaw: The angle to turn by.
        """
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        return Pose(
            self.x + cos * x - sin * y, self.y + sin * x + cos * y, self.z + z, self.yaw + yaw
        )

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Map points from the local frame to the parent frame.

        Args:
            points: (N, 3) in the local frame.

        Returns:
            (N, 3) in the parent frame.
        """
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        translation = self[:3]
        return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + translation


class Bounds(NamedTuple):
    """An axis-aligned box, for collision tests.

    Attributes:
        low: The corner with the smallest coordinates.
        high: The corner with the largest coordinates.
    """

    low: Point
    high: Point

    @classmethod
    def from_box(cls, pose: Pose, x: Interval, y: Interval, z: Interval) -> "Bounds":
        """Approximate an oriented box by an axis-aligned one.

        A turned box leaves the corners of its exact bounds empty, so the bounds shrink a little.

        Args:
            pose: The box's frame.
            x: The box's extent along the frame's x axis.
            y: The box's extent along the frame's y axis.
            z: The box's extent along the frame's z axis.
        """
        centre = pose.offset(x=(x[0] + x[1]) / 2, y=(y[0] + y[1]) / 2)
        cos = abs(math.cos(pose.yaw))
        sin = abs(math.sin(pose.yaw))
        width = abs(x[1] - x[0])
        depth = abs(y[1] - y[0])
        divisor = 2 + cos * sin  # 2 gives the exact half sizes, and the rest shrinks a turned box
        half_x = (cos * width + sin * depth) / divisor
        half_y = (sin * width + cos * depth) / divisor
        low = (centre.x - half_x, centre.y - half_y, pose.z + z[0])
        high = (centre.x + half_x, centre.y + half_y, pose.z + z[1])
        return cls(low, high)

    def overlaps(self, other: "Bounds") -> bool:
        """Test whether two boxes overlap by over 3 cm in x and y, and over 1 cm in z.

        Args:
            other: The second box.
        """
        low, high = self
        other_low, other_high = other
        return (
            min(high[0] - other_low[0], other_high[0] - low[0]) > _MAX_OVERLAP_METRES
            and min(high[1] - other_low[1], other_high[1] - low[1]) > _MAX_OVERLAP_METRES
            and min(high[2] - other_low[2], other_high[2] - low[2]) > _MAX_OVERLAP_METRES / 3
        )
