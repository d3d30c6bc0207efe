"""Find a scan's unit of length from its height."""

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry.orientation.sample import UniformSample
from pvcap.geometry.orientation.stacks import find_stack

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
"""The length of each unit, under the name that `--units` takes."""

_ROOM_HEIGHT_RANGES = {"m": (1, 6), "cm": (150, 600), "mm": (1000, 6000)}  # in those units
_MIN_HEIGHT_FEET = 3.5  # from this height up, what fits a room in metres may instead be in feet
# Tables and beds are horizontal surfaces at these heights above the floor.
_FURNITURE_RANGE_METRES = (0.55, 1)
_FURNITURE_RANGE_FEET = (1.3, 3.2)
_MIN_FURNITURE_FRACTION = 0.05  # of the points on horizontal surfaces
_FLOOR_PERCENTILE = 20  # of the heights of the points on horizontal surfaces


def find_scale(upright: UniformSample, room_height: float | None) -> float:
    """Estimate how many metres one of a scan's units is.

    Args:
        upright: The scan, rotated so that z is up.
        room_height: The scan's true height in metres. With None, the unit is whichever of m, cm
            and mm gives it, or each of its storeys, the height of a room.

    Raises:
        PvcapError: If no unit fits, or if feet fit as well as metres. The message does not name
            the file.
    """
    bottom, top = upright.robust_bounds()[:, 2]
    height = top - bottom
    if room_height is not None and height > 0:
        return room_height / height

    remedy = "Say which with --units, or give its true height with --room-height."
    stack = find_stack(upright, scale=None)
    if stack is not None:
        if not stack.is_usual:
            raise PvcapError(f"its storeys have no usual height in m, cm or mm. {remedy}")
        return stack.scale
    for unit, (min_height, max_height) in _ROOM_HEIGHT_RANGES.items():
        if not min_height <= height <= max_height:
            continue
        could_be_feet = unit == "m" and height >= _MIN_HEIGHT_FEET
        if could_be_feet and not _furniture_suggests_metres(upright, bottom):
            raise PvcapError(f"it is {height:.3g} high, which could be m or ft. {remedy}")
        return METRES_PER_UNIT[unit]
    raise PvcapError(f"it is {height:.3g} high, which is no usual room in m, cm or mm. {remedy}")


def _furniture_suggests_metres(upright: UniformSample, bottom: float) -> bool:
    """Whether clearly more surfaces are at the height of furniture in metres than in feet."""
    heights = upright.xyz[upright.horizontal_mask(), 2] - bottom
    floor = np.percentile(heights, _FLOOR_PERCENTILE) if len(heights) else 0

    def count_between(low: float, high: float) -> int:
        return int(((heights > floor + low) & (heights < floor + high)).sum())

    votes_for_metres = count_between(*_FURNITURE_RANGE_METRES)
    votes_for_feet = count_between(*_FURNITURE_RANGE_FEET)
    return votes_for_metres > max(2 * votes_for_feet, _MIN_FURNITURE_FRACTION * len(heights))
