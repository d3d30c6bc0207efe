"""Collision tests for a candidate pose: against the placed objects, and against the room.

A pose is a `POSE_DTYPE` record: an upright box in metres. Its `bottom` is the z of its underside,
and its `elevation` is how far that is above the floor. (`dx`, `dy`) is the unit vector along its
width. In its local frame, `along` runs along the width and `offset` to the front.
"""

import numpy as np

from pvcap.room.floor_plan import CELL_SIZE, LAYER_HEIGHT, kernel, layer_index
from pvcap.room.local_frame import local_cell, local_frame, to_local
from pvcap.room.poses import MAX_STANDING_ELEVATION, ON_OBJECT

MIN_CLEARANCE = 0.03
"""The least gap between two objects' boxes, in metres: more than the diagonal of a 2 cm cell."""
ROOM_CLEARANCE = 0.02
"""The margin round an object's footprint that must be free in the floor plan, in metres."""

# The spacings, in metres, at which a footprint is probed. Most bad poses fail at the coarse one.
_PROBE_SPACINGS = (6 * CELL_SIZE, 0.7 * CELL_SIZE)


@kernel
def collides_with_objects(poses: np.ndarray, num_placed: int, host: int) -> bool:
    """Test whether a new object comes too near to a placed one, by separating axes.

    Args:
        poses: The placed objects' poses, followed by the new object's.
        num_placed: The number of placed objects.
        host: The index of the object that the new one rests on and so may touch, or -1.
    """
    pose = poses[num_placed]
    for k in range(num_placed):
        other = poses[k]
        gap_if_above = pose.bottom - _leg_height(pose) - other.bottom - other.height
        gap_if_below = other.bottom - _leg_height(other) - pose.bottom - pose.height
        if (
            k != host
            and max(gap_if_above, gap_if_below) < MIN_CLEARANCE
            and max(_footprint_gap(pose, other), _footprint_gap(other, pose)) < MIN_CLEARANCE
        ):
            return True
    return False


@kernel
def collides_with_room(
    pose: np.record, back_offset: float, blocked: np.ndarray, origin: np.ndarray
) -> bool:
    """Test whether an object leaves the room, or meets a wall or points of no object.

    Args:
        pose: The object's pose.
        back_offset: The offset in the object's local frame at which the test starts. What lies
            behind that is ignored, so that an object can touch its wall.
        blocked: (X, Y) uint32 cells of the floor plan, with a bit for each occupied height layer.
        origin: (2,) low corner of the plan.
    """
    if pose.support == ON_OBJECT:
        low = pose.elevation + LAYER_HEIGHT  # clear of the surface that it rests on
    else:
        low = pose.elevation - _leg_height(pose)
    high = max(pose.elevation + pose.height, low)
    first_layer = layer_index(np.float32(low))
    last_layer = layer_index(np.float32(high))
    layer_mask = (2 << last_layer) - (1 << first_layer)  # the bits from first to last

    frame = local_frame(pose)
    width = pose.width + 2 * ROOM_CLEARANCE
    depth = max(pose.depth / 2 + ROOM_CLEARANCE - back_offset, CELL_SIZE)
    for spacing in _PROBE_SPACINGS:
        width_steps = int(width / spacing) + 1
        depth_steps = int(depth / spacing) + 1
        for i in range(width_steps + 1):
            along = width * (i / width_steps - 0.5)
            for j in range(depth_steps + 1):
                offset = back_offset + depth / depth_steps * j
                if blocked[local_cell(blocked, origin, frame, along, offset)] & layer_mask:
                    return True
    return False


@kernel
def _leg_height(pose: np.record) -> float:
    """Return the room needed below an object's points: a chair has legs, even if unscanned."""
    is_standing = pose.support != ON_OBJECT and pose.elevation < MAX_STANDING_ELEVATION
    return max(pose.elevation, 0.0) if is_standing else 0.0


@kernel
def _footprint_gap(pose: np.record, other: np.record) -> float:
    """Return the larger gap between two footprints along the two axes of the first."""
    along, offset = to_local(local_frame(pose), other.x, other.y)
    cos = abs(pose.dx * other.dx + pose.dy * other.dy)
    sin = abs(pose.dx * other.dy - pose.dy * other.dx)
    return max(
        abs(along) - (pose.width + cos * other.width + sin * other.depth) / 2,
        abs(offset) - (pose.depth + sin * other.width + cos * other.depth) / 2,
    )
