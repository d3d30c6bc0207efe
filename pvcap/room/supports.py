"""Working out what holds each object up in its scan: the floor, a wall or another object.

Only geometry decides, never the object's class. All lengths here are in metres, and all areas in
square metres.

A pose is an upright box (see `POSE_DTYPE`), and its elevation is the height of its underside above
the floor. An object's host is the object that it rests on. Its partner is its host, or else the
object that it faces. In the local frame of a wall or an object, `along` runs along its width and
`offset` to its front.
"""

import numpy as np

from pvcap.geometry.floor import floor_height
from pvcap.room.floor_plan import LAYER_HEIGHT, LOOSE, cell_index, kernel, layer_index
from pvcap.room.local_frame import local_cell, local_frame, to_local
from pvcap.room.poses import (
    AT_WALL,
    MAX_STANDING_ELEVATION,
    ON_FLOOR,
    ON_OBJECT,
    SAMPLE_POINTS,
    UNSUPPORTED,
    fill_height_map,
    fit_box,
    local_extent,
    nearest_box_axis,
    tightest_direction,
)
from pvcap.room.walls import COLUMN_WIDTH, wall_surface

# On the floor, or on something that nobody annotated.
_LARGE_FOOTPRINT_AREA = 0.4
_MAX_LARGE_STANDING_ELEVATION = 0.75  # of a large object, such as a table scanned without legs
_MAX_ELEVATION_ON_CLUTTER = 1.5  # clutter is `LOOSE` points: those of no annotated object

# At a wall.
_MAX_WALL_GAP = 0.15
_MAX_WALL_GAP_IF_RAISED = 0.35  # too high above the floor to be standing
_MAX_WALL_GAP_IF_SHEET = 0.7  # standing, with a very thin footprint
_MAX_DEPTH_BEHIND_WALL = 0.4  # of an object's centre, behind the wall's line
_WALL_END_MARGIN = 0.3  # a wall counts as this much longer at each end
_BACK_THICKNESS = 0.2  # the part of an object that counts as its back
_MAX_PARALLEL_DEGREES = 7
_MIN_TOP_TO_HIDE_WALL = 1.2  # the height of an object's top above the floor
_HIDDEN_WALL_PROBE = 0.3  # how far beyond an object to look for the room

# On a host.
_MIN_HOSTED_ELEVATION = 0.1
_MAX_HOST_GAP = 0.25
_MAX_HANGING_WALL_GAP = 0.06  # a flat object nearer to its wall hangs, and has no host
_FOOTPRINT_MARGIN = 0.08  # by which a footprint is widened on each side
_MIN_HOST_AREA_RATIO = 0.7  # the host's footprint over the object's
_MIN_SHELF_AREA_RATIO = 3  # likewise, for a host that encloses the object
_MIN_HOST_DROP = 0.03  # by which a host's bottom is below that of what it carries
# A host's surface is sought in a histogram of heights about the object's bottom.
_NUM_HEIGHT_BINS = 19
_HEIGHT_BIN_SIZE = 0.02
_BOTTOM_BIN = 13  # the bin that starts at the object's bottom
_SEARCH_DEPTH = 0.26  # the height of all the bins below `_BOTTOM_BIN`

# Facing a partner.
_MAX_PARTNER_GAP = 0.25
_MIN_PARTNER_AREA_RATIO = 1.5  # the partner's footprint over the object's
_MIN_PARTNER_SIDE = 0.4  # of the partner's footprint


@kernel
def estimate_poses(
    xyz: np.ndarray,
    starts: np.ndarray,
    walls: np.ndarray,
    depth_maps: np.ndarray,
    is_inside: np.ndarray,
    plan: np.ndarray,
    origin: np.ndarray,
    floor_grid: np.ndarray,
    box: np.ndarray,
    poses: np.ndarray,
    height_maps: np.ndarray,
) -> None:
    """Fit every object's box, decide its support, and map its top.

    Args:
        xyz: (N, 3) float32 points, sorted by object.
        starts: (K + 1,) offsets. Object k's points are `xyz[starts[k] : starts[k + 1]]`.
        walls: (W,) `WALL_DTYPE` records.
        depth_maps: (columns, NUM_WALL_ROWS) depth maps of the walls.
        is_inside: (X, Y) bool mask of the room's interior.
        plan: (NUM_ROLES, X, Y) uint32 floor plan.
        origin: (2,) low corner of the plan.
        floor_grid: Floor heights across `box`.
        box: (6,) centre and size of what the plan covers.
        poses: (K,) zeroed `POSE_DTYPE` records, filled in place.
        height_maps: (K, HEIGHT_MAP_SIZE, HEIGHT_MAP_SIZE) uint8 zeros, filled in place.
    """
    for k in range(len(poses)):
        points = xyz[starts[k] : starts[k + 1]]
        pose = poses[k]
        pose.partner = -1
        pose.wall_gap = np.inf
        if not len(points):
            continue
        fit_box(pose, points, tightest_direction(points, walls))
        pose.elevation = pose.bottom - floor_height(floor_grid, box, pose.x, pose.y)
        _attach_to_wall(pose, points, walls, depth_maps)

    # Hosts and partners can be found only once every object has its box.
    for k in range(len(poses)):
        points = xyz[starts[k] : starts[k + 1]]
        pose = poses[k]
        if not len(points):
            continue
        if pose.elevation > _MIN_HOSTED_ELEVATION:
            _attach_to_host(pose, poses, xyz, starts)
        if pose.support == UNSUPPORTED and pose.elevation + pose.height > _MIN_TOP_TO_HIDE_WALL:
            _attach_to_hidden_wall(pose, points, is_inside, origin)
        if pose.support == UNSUPPORTED:
            is_large = pose.width * pose.depth > _LARGE_FOOTPRINT_AREA
            max_elevation = _MAX_LARGE_STANDING_ELEVATION if is_large else MAX_STANDING_ELEVATION
            loose_layers = plan[LOOSE][cell_index(is_inside, origin, pose.x, pose.y)]
            two_layers_under = (loose_layers >> layer_index(pose.elevation - LAYER_HEIGHT)) & 0b11
            if pose.elevation < max_elevation:
                pose.support = ON_FLOOR
                _face_partner(pose, poses, points)
            elif two_layers_under and pose.elevation < _MAX_ELEVATION_ON_CLUTTER:
                pose.support = ON_OBJECT  # on something that nobody annotated
        fill_height_map(height_maps[k], pose, points)


@kernel
def _max_wall_gap(pose: np.record) -> float:
    """Return how far from a wall an object may be, and still count as being at that wall."""
    is_sheet = 5 * min(pose.width, pose.depth) < min(max(pose.width, pose.depth), 1)
    if pose.elevation < MAX_STANDING_ELEVATION and is_sheet:
        # A sheet cannot stand: it is a cabinet's front, and all that the scan saw of the cabinet.
        return _MAX_WALL_GAP_IF_SHEET
    if pose.elevation > MAX_STANDING_ELEVATION:
        return _MAX_WALL_GAP_IF_RAISED
    return _MAX_WALL_GAP


@kernel
def _attach_to_wall(
    pose: np.record, points: np.ndarray, walls: np.ndarray, depth_maps: np.ndarray
) -> None:
    """If an object touches walls, turn its back to the wall that it covers most of."""
    max_gap = _max_wall_gap(pose)
    radius = np.hypot(pose.width, pose.depth) / 2
    stride = len(points) // (4 * SAMPLE_POINTS) + 1
    best_wall = -1
    best_score = 0.0
    for index in range(len(walls)):
        wall = walls[index]
        frame = local_frame(wall)
        length = wall.num_columns * COLUMN_WIDTH
        along, offset = to_local(frame, pose.x, pose.y)
        is_near = -_MAX_DEPTH_BEHIND_WALL < offset < radius + max_gap + 0.1
        if not (is_near and -radius < along < length + radius):
            continue
        start, end, back, _ = local_extent(points, frame, stride)
        overlap = min(end, length + _WALL_END_MARGIN) - max(start, -_WALL_END_MARGIN)
        top = pose.elevation + pose.height
        surface_offset, _ = wall_surface(depth_maps, wall, start, end, pose.elevation, top)
        gap = back - surface_offset
        if gap > max_gap or overlap < 0.5 * (end - start):
            continue
        back_height = 0.0
        for i in range(0, len(points), stride):
            _, point_offset = to_local(frame, points[i, 0], points[i, 1])
            if point_offset < back + _BACK_THICKNESS:
                back_height = max(back_height, points[i, 2] - pose.bottom)
        # Height counts most, so that in a corner a bed's back is its headboard.
        score = (overlap + 0.3) * (back_height + 0.01) ** 2 / (0.2 + max(gap, 0))
        if score > best_score:
            best_wall = index
            best_score = score
    if best_wall < 0:
        return

    wall = walls[best_wall]
    frame = local_frame(wall)
    _, _, wall_dx, wall_dy = frame
    dx, dy = nearest_box_axis(pose, wall_dx, wall_dy)
    # If the two are nearly parallel, it is the wall that bends, and the object keeps its angle.
    is_parallel = dx * wall_dx + dy * wall_dy > np.cos(np.radians(_MAX_PARALLEL_DEGREES))
    fit_box(pose, points, (dx, dy) if is_parallel else (wall_dx, wall_dy))
    start, end, back, _ = local_extent(points, frame, np.int64(1))
    top = pose.elevation + pose.height
    surface_offset, _ = wall_surface(depth_maps, wall, start, end, pose.elevation, top)
    pose.support = AT_WALL
    pose.wall_gap = max(back - surface_offset, 0.0)


@kernel
def _attach_to_hidden_wall(
    pose: np.record, points: np.ndarray, is_inside: np.ndarray, origin: np.ndarray
) -> None:
    """Put an object at a wall if the room ends right behind it.

    A curtain or a wardrobe can hide all of its wall from the scanner.
    """
    x, y, dx, dy = local_frame(pose)
    width = pose.width
    depth = pose.depth
    if width < depth:  # the long side would be the one at the wall
        dx, dy = -dy, dx
        width, depth = depth, width
    frame = x, y, dx, dy
    balance = 0  # five probes a side: those in the room in front, less those in the room behind
    for probe in range(-2, 3):
        for side in (-1, 1):
            offset = side * (depth / 2 + _HIDDEN_WALL_PROBE)
            cell = local_cell(is_inside, origin, frame, probe * width / 6, offset)
            balance += side * is_inside[cell]
    if abs(balance) >= 3:
        fit_box(pose, points, (dx, dy) if balance > 0 else (-dx, -dy))
        pose.support = AT_WALL
        pose.wall_gap = 0.0


@kernel
def _attach_to_host(
    pose: np.record, poses: np.ndarray, xyz: np.ndarray, starts: np.ndarray
) -> None:
    """Rest an object on the nearest surface under it, if that holds it better than a wall does."""
    max_gap = _MAX_HOST_GAP
    if pose.support == AT_WALL:
        is_flat = 3 * pose.depth < min(pose.width, pose.height)
        if is_flat and pose.wall_gap < _MAX_HANGING_WALL_GAP:
            return  # a mirror over a sink hangs, however little is between them
        max_gap = min(max(2 * pose.wall_gap, 0.1), _MAX_HOST_GAP)
    for row in range(len(poses)):
        host = poses[row]
        along, offset = to_local(local_frame(host), pose.x, pose.y)
        overhang = max(abs(along) - host.width / 2, abs(offset) - host.depth / 2)
        area_ratio = host.width * host.depth / (pose.width * pose.depth)
        lowest_bottom = pose.bottom - host.height - max_gap
        is_below = lowest_bottom < host.bottom < pose.bottom - _MIN_HOST_DROP
        if overhang > _FOOTPRINT_MARGIN or area_ratio < _MIN_HOST_AREA_RATIO or not is_below:
            continue
        gap, is_spread_out = _surface_under(pose, xyz[starts[row] : starts[row + 1]])
        # Of a shelf's boards, a scan often has only the front edges.
        is_enclosed = pose.bottom + pose.height < host.bottom + host.height
        is_shelf = area_ratio > _MIN_SHELF_AREA_RATIO and is_enclosed
        if (is_spread_out or is_shelf) and gap < max_gap:
            max_gap = gap
            pose.support = ON_OBJECT
            pose.host_gap = gap
            pose.partner = row


@kernel
def _surface_under(pose: np.record, host_points: np.ndarray) -> tuple[float, bool]:
    """Find the height, near an object's bottom, at which a host has the most points under it.

    Returns:
        The gap from there up to the object, or infinity; and whether those points spread over the
        footprint both ways, as a surface does and an edge does not.
    """
    frame = local_frame(pose)
    half_width = pose.width / 2 + _FOOTPRINT_MARGIN
    half_depth = pose.depth / 2 + _FOOTPRINT_MARGIN
    counts = np.zeros(_NUM_HEIGHT_BINS, np.int64)
    # Bits 0 to 2 mark the thirds of the width that have points, and 3 to 5 those of the depth.
    thirds = np.zeros(_NUM_HEIGHT_BINS, np.int64)
    for i in range(len(host_points)):
        level = (host_points[i, 2] - pose.bottom + _SEARCH_DEPTH) / _HEIGHT_BIN_SIZE
        if 0 <= level < _NUM_HEIGHT_BINS:
            along, offset = to_local(frame, host_points[i, 0], host_points[i, 1])
            if abs(along) < half_width and abs(offset) < half_depth:
                width_third = int(1.5 * along / half_width + 1.5)
                depth_third = int(1.5 * offset / half_depth + 1.5)
                counts[int(level)] += 1
                thirds[int(level)] |= (1 << width_third) | (0b1000 << depth_third)

    best_bin = 0
    best_score = 2.0  # the least that counts: one point, in the bin at the object's bottom
    for k in range(1, _NUM_HEIGHT_BINS - 1):  # the fullest bin, but rather one near the bottom
        smoothed_count = counts[k - 1] + 2 * counts[k] + counts[k + 1]
        score = smoothed_count / (1 + 0.15 * abs(k - _BOTTOM_BIN))
        if score >= best_score:
            best_bin = k
            best_score = score
    if not best_bin:
        return np.inf, False
    occupied = thirds[best_bin - 1] | thirds[best_bin] | thirds[best_bin + 1]
    is_spread_out = _has_several_bits(occupied & 0b111) and _has_several_bits(occupied >> 3)
    return _SEARCH_DEPTH - (best_bin + 0.5) * _HEIGHT_BIN_SIZE, is_spread_out


@kernel
def _has_several_bits(mask: int) -> bool:
    return mask & (mask - 1) > 0


@kernel
def _face_partner(pose: np.record, poses: np.ndarray, points: np.ndarray) -> None:
    """Turn an object's front to the nearest much larger object beside it, as a chair to a table."""
    best_gap = _MAX_PARTNER_GAP
    direction = 0.0, 0.0
    for row in range(len(poses)):
        other = poses[row]
        frame = local_frame(other)
        along, offset = to_local(frame, pose.x, pose.y)
        beyond_end = abs(along) - other.width / 2
        beyond_side = abs(offset) - other.depth / 2
        gap = max(beyond_end, beyond_side) - min(pose.width, pose.depth) / 2
        is_larger = other.width * other.depth > _MIN_PARTNER_AREA_RATIO * pose.width * pose.depth
        is_standing = other.elevation < _MAX_LARGE_STANDING_ELEVATION
        is_broad = min(other.width, other.depth) > _MIN_PARTNER_SIDE
        if is_larger and is_standing and is_broad and gap < best_gap:
            best_gap = gap
            pose.partner = row
            _, _, dx, dy = frame
            if beyond_side > beyond_end:
                direction = (-dx, -dy) if offset > 0 else (dx, dy)
            else:
                direction = (-dy, dx) if along > 0 else (dy, -dx)
    if pose.partner >= 0:
        fit_box(pose, points, nearest_box_axis(pose, direction[0], direction[1]))
