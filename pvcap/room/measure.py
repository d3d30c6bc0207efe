"""Measuring a scan's `Room`: its floor, walls, free space and object poses.

The floor plan is a grid seen from above, with a bit for each height layer (see `floor_plan`). It is
kept for each role that a point can have: `FLOOR`, `WALL`, `CEILING`, `OBJECT`, or `LOOSE` for the
rest. A wall's depth map says how far its real surface is in front of its straight line.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pvcap.geometry import bounding_box, floor_heights, sort_by_group
from pvcap.geometry.shell import CEILING, FLOOR, WALL, guess_shell
from pvcap.labels import LabelSet
from pvcap.room.floor_plan import (
    ALL_LAYERS,
    CELL_SIZE,
    LAYER_HEIGHT,
    LOOSE,
    NUM_LAYERS,
    NUM_ROLES,
    OBJECT,
    dilate,
    find_interior,
    find_scanned_area,
    median_floor_grid,
    plan_origin,
    rasterise,
)
from pvcap.room.hole_filling import PlanarPoints, fill_holes
from pvcap.room.poses import HEIGHT_MAP_SIZE, POSE_DTYPE
from pvcap.room.supports import estimate_poses
from pvcap.room.wall_detection import find_walls
from pvcap.room.walls import COLUMN_WIDTH, project_onto_walls, wall_depth_maps, wall_height_profile

MAX_SIDE = 100
"""Metres. A scan that is longer gets no outline, so the plausible mode puts nothing in it."""

_MARGIN_METRES = 0.5  # of empty plan round the scan
_WALL_LINE_METRES = 0.75 * CELL_SIZE  # cells this near to a wall's line form an unbroken barrier


class Room(NamedTuple):
    """A scan's geometry, as plain arrays that a database stores under these names.

    The bare room is the scan's floor, walls and ceiling, with their holes filled. The furnished
    room is the whole scan as it is. Lengths are in metres.
    """

    box: np.ndarray
    """(6,) float32 centre and size of what the floor plan covers. Its z values mean nothing."""
    ground: np.ndarray
    """A 2D float32 grid of floor heights across `box`."""
    blocked: np.ndarray
    """(2, X, Y) uint32 occupancy of the bare room, then of the furnished room.

    A cell is 5 cm wide, and has a bit for each 10 cm layer that walls, ceiling or (if furnished)
    points of no object take up. A cell outside the room has every bit set.
    """
    walls: np.ndarray
    """(W, 6) float32 walls, with the columns of `pvcap.room.walls.WALL_DTYPE`."""
    faces: np.ndarray
    """(2, columns, 16) float32 depth maps of the walls: in the bare room, then the furnished."""
    poses: np.ndarray
    """(K, 13) float32 object poses, with the columns of `pvcap.room.poses.POSE_DTYPE`."""
    tops: np.ndarray
    """(K, 16, 16) uint8 height map of each object: 0 for no points, else 1 (bottom) to 255."""
    patch: np.ndarray
    """(M, 3) float32 new points that fill the holes in the bare room."""
    donors: np.ndarray
    """(M,) int32 point of the bare room from which each new point copies all but its position."""


def measure_room(
    arrays: Mapping[str, np.ndarray],
    starts: np.ndarray,
    label_set: LabelSet,
    scan_box: np.ndarray,
    coarse_floor: np.ndarray,
    patched: bool = True,
) -> Room:
    """Measure the room of a scan whose points are sorted into groups.

    Args:
        arrays: Per-point arrays by name: `xyz`, `semantic`, and any of `rgb` and `normal`.
        starts: (K + 3,) offsets of the groups: the bare room, the loose points (those of no
            object), and each of the K objects. The last is the number of points.
        label_set: What `semantic` means.
        scan_box: (6,) centre and size of the scan.
        coarse_floor: A coarse grid of floor heights across `scan_box`.
        patched: Whether to fill the holes in the bare room's floor and walls.
    """
    xyz = arrays["xyz"]
    _, num_bare_points, first_object_point = starts[:3]
    roles = _point_roles(xyz, arrays["semantic"], num_bare_points, first_object_point, label_set)

    # The floor plan, and on it the walls and the room's interior.
    box = _plan_box(xyz, scan_box)
    origin = plan_origin(box)
    plan = np.zeros((NUM_ROLES, *np.ceil(box[3:5] / CELL_SIZE).astype(int)), np.uint32)
    heights = rasterise(xyz, roles, origin, plan, coarse_floor, scan_box)
    is_scanned = find_scanned_area(plan)
    walls, nearest_wall, wall_distance = find_walls(plan, origin, is_scanned)
    is_inside = find_interior(plan, is_scanned, wall_distance < _WALL_LINE_METRES)

    # The surfaces of the walls and the floor, as scanned.
    wall_indices = np.flatnonzero(roles[:first_object_point] == WALL)
    wall_surfaces = _split_by_wall(xyz, heights, wall_indices, walls, nearest_wall, origin)
    scanned_depth_maps = wall_depth_maps(walls, [surface.coords for surface in wall_surfaces])
    floor_indices = np.flatnonzero(roles[:first_object_point] == FLOOR)
    floor_xyz = xyz.take(floor_indices, axis=0)

    # The same with their holes filled.
    patches = [np.empty((0, 3), np.float32)]
    donors = [np.empty(0, np.int32)]
    filled_depth_maps = scanned_depth_maps
    if patched and num_bare_points:
        patch_xyz, patch_donors = _fill_floor(floor_xyz, floor_indices, arrays, is_inside, origin)
        patches.append(patch_xyz)
        donors.append(patch_donors)
        floor_xyz = np.concatenate([floor_xyz, patch_xyz])
        filled_coords = []
        for wall, surface in zip(walls, wall_surfaces, strict=True):
            patch = _fill_wall(wall, surface, arrays, plan, origin)
            patches.append(_wall_points_to_world(wall, patch.coords, coarse_floor, scan_box))
            donors.append(patch.indices)
            filled_coords.append(np.hstack([surface.coords, patch.coords]))
        filled_depth_maps = wall_depth_maps(walls, filled_coords)
    floor_grid = median_floor_grid(floor_xyz, box, coarse_floor.mean())

    # The objects.
    object_starts = starts[2:]
    poses = np.zeros(len(object_starts) - 1, POSE_DTYPE)
    height_maps = np.zeros((len(poses), HEIGHT_MAP_SIZE, HEIGHT_MAP_SIZE), np.uint8)
    estimate_poses(
        xyz,
        object_starts,
        walls,
        filled_depth_maps,
        is_inside,
        plan,
        origin,
        floor_grid,
        box,
        poses,
        height_maps,
    )

    blocked_if_bare = np.where(is_inside, plan[WALL] | plan[CEILING], np.uint32(ALL_LAYERS))
    loose_above_floor = plan[LOOSE] & np.uint32(ALL_LAYERS - 1)  # all but layer 0
    return Room(
        box=box,
        ground=floor_grid,
        blocked=np.stack([blocked_if_bare, blocked_if_bare | loose_above_floor]),
        walls=_as_table(walls),
        faces=np.stack([filled_depth_maps, scanned_depth_maps]),
        poses=_as_table(poses),
        tops=height_maps,
        patch=np.concatenate(patches, dtype=np.float32),
        donors=np.concatenate(donors, dtype=np.int32),
    )


def _point_roles(
    xyz: np.ndarray, semantic: np.ndarray, bare_end: int, loose_end: int, label_set: LabelSet
) -> np.ndarray:
    """Return (N,) uint8 roles: from the labels where those tell, and else from the geometry.

    The bare room's points end at `bare_end`, and the loose ones at `loose_end`. Objects follow.
    """
    role_of_label = np.full(len(label_set.labels), WALL, np.uint8)
    role_of_label[list(label_set.floor)] = FLOOR
    role_of_label[list(label_set.ceiling)] = CEILING
    roles = np.full(len(xyz), OBJECT, np.uint8)
    roles[:bare_end] = role_of_label.take(semantic[:bare_end])
    roles[bare_end:loose_end] = LOOSE
    if not bare_end:
        roles[:loose_end] = guess_shell(xyz, roles != OBJECT)[:loose_end]
    elif not label_set.floor:
        guessed = guess_shell(xyz, roles != OBJECT)[:bare_end]
        roles[:bare_end] = np.where(guessed == LOOSE, WALL, guessed)
    return roles


def _plan_box(xyz: np.ndarray, scan_box: np.ndarray) -> np.ndarray:
    """Return the box that the floor plan covers. For too large a scan it is only the margin."""
    box = scan_box.copy()
    if box[3:5].max() > MAX_SIDE:  # perhaps only for a few stray points
        box = bounding_box(np.quantile(xyz, [0.001, 0.999], axis=0))
    if box[3:5].max() > MAX_SIDE:
        box[3:5] = 0
    box[3:5] += 2 * _MARGIN_METRES
    return box


def _split_by_wall(
    xyz: np.ndarray,
    heights: np.ndarray,
    indices: np.ndarray,
    walls: np.ndarray,
    nearest_wall: np.ndarray,
    origin: np.ndarray,
) -> list[PlanarPoints]:
    """Group the points at `indices` by their wall, and leave out those that are on none.

    Their coordinates become metres along the wall, above the floor, and in front of the wall.
    """
    points = xyz.take(indices, axis=0)
    wall_of_point, along, offsets = project_onto_walls(points, walls, nearest_wall, origin)
    order, starts = sort_by_group(wall_of_point + 1, len(walls) + 1)  # group 0 is on no wall
    coords = np.stack([along, heights.take(indices), offsets]).take(order, axis=1)
    indices = indices.take(order)
    return [
        PlanarPoints(indices[start:end], coords[:, start:end].copy())
        for start, end in pairwise(starts[1:])
    ]


def _fill_floor(
    floor_xyz: np.ndarray,
    floor_indices: np.ndarray,
    arrays: Mapping[str, np.ndarray],
    is_inside: np.ndarray,
    origin: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (M, 3) new points for the floor's holes, and their (M,) donors."""
    corner = np.append(origin, 0).astype(np.float32)
    surface = PlanarPoints(floor_indices, np.ascontiguousarray((floor_xyz - corner).T))
    region = dilate(is_inside, size=3)
    patch = fill_holes(
        surface, arrays, normal=(0, 0, 1), region=region, cell_size=(CELL_SIZE, CELL_SIZE)
    )
    return patch.coords.T + corner, patch.indices


def _fill_wall(
    wall: np.void,
    surface: PlanarPoints,
    arrays: Mapping[str, np.ndarray],
    plan: np.ndarray,
    origin: np.ndarray,
) -> PlanarPoints:
    """Return new points for a wall's holes, up to the wall's height."""
    wall_heights = wall_height_profile(wall, plan, origin)
    region = np.arange(NUM_LAYERS) * LAYER_HEIGHT < wall_heights[:, None]
    _, _, dx, dy, _, _ = wall.item()
    return fill_holes(
        surface, arrays, normal=(-dy, dx, 0), region=region, cell_size=(COLUMN_WIDTH, LAYER_HEIGHT)
    )


def _wall_points_to_world(
    wall: np.void, coords: np.ndarray, floor_grid: np.ndarray, floor_box: np.ndarray
) -> np.ndarray:
    """Turn (3, M) coordinates on a wall into (M, 3) points of the scan."""
    start_x, start_y, dx, dy, _, _ = wall.item()
    along, height, offset = coords
    x = start_x + along * dx - offset * dy
    y = start_y + along * dy + offset * dx
    return np.stack([x, y, height + floor_heights(floor_grid, floor_box, x, y)], axis=1)


def _as_table(records: np.ndarray) -> np.ndarray:
    """View records of float32 fields as a 2D array, with a column for each field."""
    return records.view(np.float32).reshape(len(records), records.itemsize // 4)
