"""The 2D coordinate frames of walls and objects, seen from above.

A point's local coordinates are `along`, in the frame's direction, and `offset`, to the left of that
direction. A positive offset is in front of a wall or an object. Both are in metres.

A wall is a `WALL_DTYPE` record, and an object's pose a `POSE_DTYPE` one. Both have the fields
`x`, `y`, `dx` and `dy`. A wall's origin is its start, and an object's is its centre.
"""

import numpy as np

from pvcap.room.floor_plan import cell_index, kernel

LocalFrame = tuple[float, float, float, float]
"""(x, y, dx, dy): the frame's origin, and the unit vector of its direction."""


@kernel
def local_frame(record: np.record) -> LocalFrame:
    """Return the frame of `record`, a wall or a pose, in float64."""
    return np.float64(record.x), np.float64(record.y), np.float64(record.dx), np.float64(record.dy)


@kernel
def heading(record: np.record) -> float:
    """Return the direction of `record`, a wall or a pose, in radians from the x axis."""
    return np.arctan2(np.float64(record.dy), np.float64(record.dx))


@kernel
def to_world(frame: LocalFrame, along: float, offset: float) -> tuple[float, float]:
    """Return the scan's (x, y) for the point (`along`, `offset`) of a local `frame`."""
    x, y, dx, dy = frame
    return x + along * dx - offset * dy, y + along * dy + offset * dx


@kernel
def to_local(frame: LocalFrame, x: float, y: float) -> tuple[float, float]:
    """Return (along, offset) in a local `frame` for the scan's point (`x`, `y`)."""
    origin_x, origin_y, dx, dy = frame
    relative_x = x - origin_x
    relative_y = y - origin_y
    return relative_x * dx + relative_y * dy, relative_y * dx - relative_x * dy


@kernel
def local_cell(
    grid: np.ndarray, origin: np.ndarray, frame: LocalFrame, along: float, offset: float
) -> tuple[int, int]:
    """Return the floor plan's cell under a point that is given in local coordinates.

    Args:
        grid: Any (X, Y) array over the plan. Only its shape is read.
        origin: (2,) low corner of the plan.
        frame: The local frame.
        along: Metres in the frame's direction.
        offset: Metres to the left of that direction.
    """
    x, y = to_world(frame, along, offset)
    return cell_index(grid, origin, x, y)
