"""The plausible mode's kernel: it places each object with the kind of support that it had.

This is rejection sampling. An object is drawn from each wanted pool, and the largest go first. Each
tries random poses that suit its support (see `pose_sampling`) until one is free of collisions. The
pools whose object found no place then give another, for a few rounds. A pool is the objects of one
class, or of one name.

A pose is an upright box in metres (see `POSE_DTYPE`), and its elevation is the height of its
underside above the floor. An object's host is the object that it rests on. Its partner is its host,
or else the object that it faces. "Old" and `source` refer to the object's own scan.
"""

from typing import NamedTuple

import numpy as np

from pvcap.augment.collisions import ROOM_CLEARANCE, collides_with_objects, collides_with_room
from pvcap.augment.pose_sampling import (
    TOUCHING_WALL_GAP,
    choose_partner,
    sample_at_wall,
    sample_facing,
    sample_on_floor,
    sample_on_host,
    uniform,
)
from pvcap.geometry.floor import floor_height
from pvcap.room.floor_plan import kernel, plan_origin
from pvcap.room.local_frame import heading, to_world
from pvcap.room.poses import AT_WALL, ON_OBJECT, POSE_DTYPE

_NUM_ROUNDS = 4  # the most objects tried for each wanted one
_NUM_ATTEMPTS = 16  # the most poses tried for each object
_SAME_PARTNER_ATTEMPTS = 8  # this many attempts ask for a partner of the old partner's name
_BACK_TO_WALL_ATTEMPTS = 14  # on a host, this many keep to a wall if the object was at one

# Metres by which a host may change an object's elevation. A keyboard does not go on a wardrobe.
_MAX_ELEVATION_CHANGE = 0.2
_MAX_ELEVATION_CHANGE_ON_LIKE_HOST = 0.35  # a like host has the old host's name

_SKIP = -1.0  # the priority of an object that is placed, or has been tried in this round


class ObjectPoses(NamedTuple):
    """What placement needs to know of some objects: a database's, or those in a room."""

    poses: np.ndarray
    """(K,) `POSE_DTYPE` records. Their `partner` is a row of this array."""
    height_maps: np.ndarray
    """(K, HEIGHT_MAP_SIZE, HEIGHT_MAP_SIZE) uint8 map of each object's top."""
    name_ids: np.ndarray
    """(K,) int64, equal for objects of the same name. -1 for a name that the database lacks."""


class RoomGeometry(NamedTuple):
    """What placement needs from a `pvcap.room.Room`, in one state: bare or furnished."""

    box: np.ndarray
    """(6,) float32 centre and size of what the floor plan covers."""
    floor_grid: np.ndarray
    """A 2D float32 grid of floor heights across `box`."""
    blocked: np.ndarray
    """(X, Y) uint32 cells of the floor plan, with a bit for each occupied height layer."""
    walls: np.ndarray
    """(W,) `WALL_DTYPE` records."""
    depth_maps: np.ndarray
    """(columns, NUM_WALL_ROWS) float32 metres by which the walls' surfaces are off their lines."""


@kernel
def place_plausibly(
    wanted_pools: np.ndarray,
    rows_by_pool: np.ndarray,
    pool_starts: np.ndarray,
    database: ObjectPoses,
    room: RoomGeometry,
    existing: ObjectPoses,
    max_yaw: float,
    max_scale: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Try to add one object from each wanted pool to a room.

    Args:
        wanted_pools: (M,) pool of each object to add.
        rows_by_pool: The rows of `database` that may be used, one pool after another.
        pool_starts: (P + 1,) offsets of each pool in `rows_by_pool`.
        database: The objects to draw from.
        room: The room to furnish.
        existing: The objects that are in the room already.
        max_yaw: The largest random turn of an object, in radians.
        max_scale: The largest random change in an object's size, as a share.
        seed: Seeds the random draws.

    Returns:
        For the K placed objects: (K,) rows of `database`, (K,) yaws, (K,) scales and (K, 3) shifts,
        as in a `FrameLayout`. Then (M,) bool, whether each wanted object found a place.
    """
    rng = np.full(1, seed, np.uint64)  # the state of `uniform`
    origin = plan_origin(room.box)
    num_wanted = len(wanted_pools)
    num_existing = len(existing.poses)

    # The room's objects: the existing ones, then the new. The candidate is at `num_placed`.
    capacity = num_existing + num_wanted
    poses = np.empty(capacity, POSE_DTYPE)
    name_ids = np.empty(capacity, np.int64)
    rows = np.empty(capacity, np.int64)
    yaws = np.empty(capacity, np.float32)
    scales = np.empty(capacity, np.float32)
    shifts = np.empty((capacity, 3), np.float32)
    for k in range(num_existing):
        poses[k] = existing.poses[k]
        name_ids[k] = existing.name_ids[k]
    num_placed = num_existing

    is_placed = np.zeros(num_wanted, np.bool_)
    drawn_rows = np.empty(num_wanted, np.int64)
    priorities = np.empty(num_wanted)
    for _ in range(_NUM_ROUNDS):
        for k, pool in enumerate(wanted_pools):
            start, end = pool_starts[pool], pool_starts[pool + 1]
            drawn_rows[k] = rows_by_pool[start + int(uniform(rng, 0.0, end - start))]
            priorities[k] = _SKIP if is_placed[k] else _priority(database.poses[drawn_rows[k]])

        for _ in range(num_wanted):
            k = int(priorities.argmax())
            if priorities[k] == _SKIP:
                break
            priorities[k] = _SKIP
            row = drawn_rows[k]
            source = database.poses[row]
            scale = 1 + uniform(rng, -max_scale, max_scale)

            rows[num_placed] = row
            name_ids[num_placed] = database.name_ids[row]
            poses[num_placed] = source
            pose = poses[num_placed]
            pose.width = source.width * scale
            pose.depth = source.depth * scale
            pose.height = source.height * scale
            if _find_free_pose(
                poses, name_ids, rows, num_placed, database, existing, room, origin, max_yaw, rng
            ):
                yaws[num_placed] = _solve_transform(source, pose, scale, shifts[num_placed])
                scales[num_placed] = scale
                is_placed[k] = True
                num_placed += 1

    new = slice(num_existing, num_placed)
    return rows[new], yaws[new], scales[new], shifts[new], is_placed


@kernel
def _priority(pose: np.record) -> float:
    """Large objects go first, and last go those that must rest on others."""
    if pose.support == ON_OBJECT:
        return 0.0
    return pose.width * max(pose.depth, pose.height)


@kernel
def _find_free_pose(
    poses: np.ndarray,
    name_ids: np.ndarray,
    rows: np.ndarray,
    num_placed: int,
    database: ObjectPoses,
    existing: ObjectPoses,
    room: RoomGeometry,
    origin: np.ndarray,
    max_yaw: float,
    rng: np.ndarray,
) -> bool:
    """Move the candidate `poses[num_placed]` about, and return whether it found a free place."""
    pose = poses[num_placed]
    source = database.poses[rows[num_placed]]  # its pose in its own scan
    old_partner = source
    old_partner_name = -1
    if source.partner >= 0:
        old_partner = database.poses[int(source.partner)]
        old_partner_name = database.name_ids[int(source.partner)]

    for attempt in range(_NUM_ATTEMPTS):
        partner_name = old_partner_name if attempt < _SAME_PARTNER_ATTEMPTS else -1
        yaw = uniform(rng, -max_yaw, max_yaw)
        # The test against the room starts this far in front of the centre: behind the back.
        back_offset = -pose.depth / 2 - ROOM_CLEARANCE
        host = -1

        # 1. Draw a position that suits the object's support.
        if source.support == AT_WALL:
            back_offset = sample_at_wall(pose, room.walls, room.depth_maps, rng)
            if not np.isfinite(back_offset):
                continue
        elif source.support == ON_OBJECT:
            host = choose_partner(poses, name_ids, num_placed, partner_name, rng)
            if host < 0:
                continue
            if host < len(existing.poses):
                unscaled_host = existing.poses[host]
                height_map = existing.height_maps[host]
            else:
                unscaled_host = database.poses[rows[host]]
                height_map = database.height_maps[rows[host]]
            yaw += heading(source) - heading(old_partner)
            back_to_wall = source.wall_gap < TOUCHING_WALL_GAP and attempt < _BACK_TO_WALL_ATTEMPTS
            if not sample_on_host(
                pose, poses[host], unscaled_host, height_map, yaw, back_to_wall, rng
            ):
                continue
        else:
            partner = -1
            if partner_name >= 0:
                partner = choose_partner(poses, name_ids, num_placed, partner_name, rng)
            if partner >= 0:
                sample_facing(pose, poses[partner], yaw, rng)
            else:
                sample_on_floor(pose, room.blocked, origin, room.walls, yaw, rng)

        # 2. Keep its old elevation: exactly, or roughly if a host sets its height.
        floor_z = floor_height(room.floor_grid, room.box, pose.x, pose.y)
        if host < 0:
            pose.bottom = floor_z + source.elevation
        else:
            change = abs(pose.bottom - floor_z - source.elevation)
            is_like_host = partner_name >= 0
            limit = _MAX_ELEVATION_CHANGE_ON_LIKE_HOST if is_like_host else _MAX_ELEVATION_CHANGE
            if change > limit:
                continue
        pose.elevation = pose.bottom - floor_z

        # 3. Accept the pose if nothing is in the way.
        if collides_with_objects(poses, num_placed, host):
            continue
        if not collides_with_room(pose, back_offset, room.blocked, origin):
            return True
    return False


@kernel
def _solve_transform(source: np.record, pose: np.record, scale: float, shift: np.ndarray) -> float:
    """Return the yaw, and fill the (3,) `shift`, that with `scale` take `source` to `pose`."""
    yaw = heading(pose) - heading(source)
    rotation = 0.0, 0.0, np.cos(yaw), np.sin(yaw)  # a local frame at the origin
    turned_x, turned_y = to_world(rotation, scale * source.x, scale * source.y)
    shift[0] = pose.x - turned_x
    shift[1] = pose.y - turned_y
    shift[2] = pose.bottom - scale * source.bottom
    return yaw
