"""Drawing a candidate pose for an object: at a wall, on open floor, facing an object or on one.

Each `sample_*` function writes a position and a direction into a `POSE_DTYPE` record. None of them
checks for collisions. All lengths here are in metres. `@kernel` compiles a function with Numba.

A pose's direction, (`dx`, `dy`), is the unit vector along its width. Its `bottom` is the z of its
underside, and its `elevation` is how far that is above the floor. `wall_gap` and `host_gap` are its
gaps to the wall behind it and to its host, which is the object that it rests on.

In the local frame of a wall or an object, `along` runs along its width and `offset` to its front.
"""

import numpy as np

from pvcap.augment.collisions import MIN_CLEARANCE
from pvcap.room.floor_plan import ALL_LAYERS, CELL_SIZE, kernel
from pvcap.room.local_frame import heading, local_frame, to_world
from pvcap.room.poses import (
    HEIGHT_MAP_STEPS,
    MAX_STANDING_ELEVATION,
    height_map_cell,
    height_map_grid,
)
from pvcap.room.walls import COLUMN_WIDTH, wall_surface

TOUCHING_WALL_GAP = 0.1
"""The gap to a wall, in metres, below which an object counts as having its back to that wall."""

# Knuth's MMIX linear congruential generator.
_LCG_MULTIPLIER = 6364136223846793005
_LCG_INCREMENT = 1442695040888963407

_CORNER_GAP = 0.15  # left between an object and the end of its wall, if there is room
_CORNER_OVERSHOOT = 0.3  # draws this far past a wall's end go to the corner, as corners are popular
_MIN_FLUSH_SHARE = 0.5  # of the wall behind an object, that is even with its foremost point
_MIN_FLUSH_SHARE_IF_HANGING = 0.7
_WALL_CELLS_DEPTH = 1.6 * CELL_SIZE  # how far a wall's blocked cells may reach into the room

_MAX_FLOOR_DRAWS = 16

_MIN_PARTNER_AREA_RATIO = 1.2
_MIN_FACING_GAP = MIN_CLEARANCE + 0.005
_MAX_FACING_GAP = 0.12

_MAX_OVERHANG = 0.03
_EDGE_MARGIN = 0.04  # a scan's edges are ragged
_MAX_UNEVENNESS = 0.04  # of a top, under what rests on it
_MIN_LEVEL_SHARE = 0.7
_MAX_SINKING = 0.01  # of an object into its host


@kernel
def uniform(rng: np.ndarray, low: float, high: float) -> float:
    """Draw a uniform random number with a 64-bit linear congruential generator.

    Handing one of NumPy's generators to Numba would cost a tenth of planning a frame.

    Args:
        rng: (1,) uint64 state of the generator, advanced in place.
        low: The least value.
        high: The upper bound, which is never drawn.
    """
    rng[0] = rng[0] * np.uint64(_LCG_MULTIPLIER) + np.uint64(_LCG_INCREMENT)
    top_40_bits = rng[0] >> np.uint64(24)
    return low + (high - low) * top_40_bits / 2.0**40


@kernel
def choose_partner(
    poses: np.ndarray, name_ids: np.ndarray, num_placed: int, name_id: int, rng: np.ndarray
) -> int:
    """Choose a placed object for a new one to rest on or face, with chances by footprint area.

    Args:
        poses: The placed objects' poses, followed by the new object's.
        name_ids: The id of each placed object's name.
        num_placed: The number of placed objects.
        name_id: The name that the partner must have, or -1 for any.
        rng: (1,) uint64 state for `uniform`.

    Returns:
        The index of an object that is larger than the new one, or -1 if there is none.
    """
    new_pose = poses[num_placed]
    min_area = _MIN_PARTNER_AREA_RATIO * new_pose.width * new_pose.depth
    chosen = -1
    total_area = 0.0
    for k in range(num_placed):  # weighted reservoir sampling
        area = poses[k].width * poses[k].depth
        if area >= min_area and (name_id < 0 or name_ids[k] == name_id):
            total_area += area
            if uniform(rng, 0.0, total_area) < area:
                chosen = k
    return chosen


@kernel
def sample_at_wall(
    pose: np.record, walls: np.ndarray, depth_maps: np.ndarray, rng: np.ndarray
) -> float:
    """Put an object's back to a random stretch of wall, at its old distance from the surface.

    Args:
        pose: The object's pose, changed in place.
        walls: (W,) `WALL_DTYPE` records.
        depth_maps: (columns, NUM_WALL_ROWS) offsets of the real surface from each wall's line. The
            walls lie end to end, and a column covers `COLUMN_WIDTH` of a wall's length.
        rng: (1,) uint64 state for `uniform`.

    Returns:
        How far the wall's own cells of the floor plan reach, as an `offset` from the object's
        centre. Collision checks start there, so that the wall is no obstacle. NaN if the wall is
        too short, or too uneven or open there.
    """
    if not len(walls):
        return np.nan
    column = uniform(rng, 0.0, len(depth_maps))  # so a wall's chance goes by its length
    index = 0
    while walls[index].first_column + walls[index].num_columns <= column:
        index += 1
    wall = walls[index]

    half_width = np.float64(pose.width) / 2
    slack = wall.num_columns * COLUMN_WIDTH - 2 * half_width
    if slack < 0:
        return np.nan
    corner_gap = min(_CORNER_GAP, slack / 2)
    start = uniform(rng, -_CORNER_OVERSHOOT, slack + _CORNER_OVERSHOOT)
    along = half_width + min(max(start, corner_gap), slack - corner_gap)

    top = pose.elevation + pose.height
    surface_offset, flush_share = wall_surface(
        depth_maps, wall, along - half_width, along + half_width, pose.elevation, top
    )
    is_hanging = pose.elevation > MAX_STANDING_ELEVATION
    if flush_share < (_MIN_FLUSH_SHARE_IF_HANGING if is_hanging else _MIN_FLUSH_SHARE):
        return np.nan
    offset = surface_offset + pose.wall_gap + pose.depth / 2
    pose.x, pose.y = to_world(local_frame(wall), along, offset)
    pose.dx = wall.dx
    pose.dy = wall.dy
    return max(surface_offset, 0.0) + _WALL_CELLS_DEPTH - offset


@kernel
def sample_on_floor(
    pose: np.record,
    blocked: np.ndarray,
    origin: np.ndarray,
    walls: np.ndarray,
    yaw: float,
    rng: np.ndarray,
) -> None:
    """Put an object anywhere on the floor, at a random right angle to the main wall.

    Args:
        pose: The object's pose, changed in place.
        blocked: (X, Y) uint32 cells of the floor plan, with a bit set for each occupied height
            layer. A cell outside the room has every bit set, which is `ALL_LAYERS`.
        origin: (2,) low corner of the plan.
        walls: (W,) `WALL_DTYPE` records, with the main wall first.
        yaw: A further turn, in radians.
        rng: (1,) uint64 state for `uniform`.
    """
    u = v = 0.0
    for _ in range(_MAX_FLOOR_DRAWS):
        u = uniform(rng, 0.0, blocked.shape[0])
        v = uniform(rng, 0.0, blocked.shape[1])
        if blocked[int(u), int(v)] != ALL_LAYERS:  # inside the room
            break
    quarter_turns = int(uniform(rng, 0.0, 4.0))
    main_angle = heading(walls[0]) if len(walls) else 0.0
    angle = yaw + (quarter_turns * np.pi / 2 + main_angle)
    pose.x = origin[0] + u * CELL_SIZE
    pose.y = origin[1] + v * CELL_SIZE
    pose.dx = np.cos(angle)
    pose.dy = np.sin(angle)


@kernel
def sample_facing(pose: np.record, partner: np.record, yaw: float, rng: np.ndarray) -> None:
    """Put an object at a random side of a partner and facing it, as a chair at a table.

    Args:
        pose: The object's pose, changed in place.
        partner: The pose of the object to face.
        yaw: A further turn, in radians.
        rng: (1,) uint64 state for `uniform`.
    """
    side = int(uniform(rng, 0.0, 4.0))
    is_front_or_back = side % 2 == 0
    side_length = partner.width if is_front_or_back else partner.depth
    partner_depth = partner.depth if is_front_or_back else partner.width
    angle = heading(partner) + side * np.pi / 2
    frame = np.float64(partner.x), np.float64(partner.y), np.cos(angle), np.sin(angle)

    turned_depth = abs(np.cos(yaw)) * pose.depth + abs(np.sin(yaw)) * pose.width
    distance = (partner_depth + turned_depth) / 2 + uniform(rng, _MIN_FACING_GAP, _MAX_FACING_GAP)
    slack = max(side_length - pose.width, 0.0) / 2
    pose.x, pose.y = to_world(frame, uniform(rng, -slack, slack), -distance)
    pose.dx = np.cos(angle + yaw)
    pose.dy = np.sin(angle + yaw)


@kernel
def sample_on_host(
    pose: np.record,
    host: np.record,
    unscaled_host: np.record,
    height_map: np.ndarray,
    yaw: float,
    back_to_wall: bool,
    rng: np.ndarray,
) -> bool:
    """Lower an object onto a random spot of a host's top. This also sets the pose's `bottom`.

    Args:
        pose: The object's pose, changed in place.
        host: The pose of the object to rest on.
        unscaled_host: The host's pose in its own scan, whose size the height map is made for.
        height_map: A grid over the host's footprint. A cell is 0 if it is empty, or else its top's
            height, from 1 at the host's bottom to `HEIGHT_MAP_STEPS` + 1 at the host's top.
        yaw: The object's angle relative to the host, in radians.
        back_to_wall: Whether the object must have its back to the wall behind the host.
        rng: (1,) uint64 state for `uniform`.

    Returns:
        Whether the object fits on the host, and the spot is level.
    """
    if back_to_wall:
        if host.wall_gap > TOUCHING_WALL_GAP:
            return False
        yaw *= 0.0  # square with the host, and so with its wall

    # Draw a spot at which the turned footprint stays on the host.
    cos = abs(np.cos(yaw))
    sin = abs(np.sin(yaw))
    half_width = (cos * pose.width + sin * pose.depth) / 2
    half_depth = (sin * pose.width + cos * pose.depth) / 2
    width_slack = host.width / 2 - half_width
    depth_slack = host.depth / 2 - half_depth
    if min(width_slack, depth_slack) < -_MAX_OVERHANG:
        return False
    width_slack = max(width_slack - _EDGE_MARGIN, 0.0)
    along = uniform(rng, -width_slack, width_slack)
    offset = uniform(rng, -depth_slack, depth_slack)
    if back_to_wall:
        offset = max(pose.wall_gap - host.wall_gap, 0.0) - depth_slack

    # Find the height map's cells under the footprint.
    grid = height_map_grid(unscaled_host)
    to_unscaled = np.float64(unscaled_host.width) / host.width
    first_u, first_v = height_map_cell(
        grid, (along - half_width) * to_unscaled, (offset - half_depth) * to_unscaled
    )
    last_u, last_v = height_map_cell(
        grid, (along + half_width) * to_unscaled, (offset + half_depth) * to_unscaled
    )

    # The spot is level if most of those cells are nearly as high as the highest.
    metres_per_step = host.height / HEIGHT_MAP_STEPS
    highest = 0
    for u in range(first_u, last_u + 1):
        for v in range(first_v, last_v + 1):
            highest = max(highest, height_map[u, v])
    level_steps_sum = num_level_cells = 0
    for u in range(first_u, last_u + 1):
        for v in range(first_v, last_v + 1):
            drop = (highest - height_map[u, v]) * metres_per_step
            if height_map[u, v] > 0 and drop <= _MAX_UNEVENNESS:
                level_steps_sum += height_map[u, v]
                num_level_cells += 1
    if num_level_cells < _MIN_LEVEL_SHARE * (last_u + 1 - first_u) * (last_v + 1 - first_v):
        return False

    surface_z = host.bottom + (level_steps_sum / num_level_cells - 1) * metres_per_step
    angle = heading(host) + yaw
    pose.x, pose.y = to_world(local_frame(host), along, offset)
    pose.dx = np.cos(angle)
    pose.dy = np.sin(angle)
    pose.bottom = surface_z + max(pose.host_gap, -_MAX_SINKING)
    return True
