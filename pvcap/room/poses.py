"""Each object as an upright box at its own angle, and what holds it up in its scan."""

import numpy as np

from pvcap.geometry.floor import floor_height
from pvcap.room.plan import LOOSE, cell_of, kernel, layer_of
from pvcap.room.walls import COLUMN, Line, at, face_at, line_of, relative_to

POSE = np.dtype(
    [
        (name, np.float32)
        for name in (
            *("x", "y", "bottom"),  # the middle of its underside
            *("dx", "dy"),  # the direction of its width. Its front is to the left of that
            *("width", "depth", "height"),
            "lift",  # of its bottom above the floor
            "support",
            "gap",  # to the object that it rests on
            "behind",  # the gap to a wall behind it, or infinity
            "partner",  # the row of the object that it rests on or faces, or -1
        )
    ]
)
UNSUPPORTED, ON_FLOOR, AT_WALL, ON_OBJECT = range(4)

TOP_CELLS = 16
"""An object's top is a grid of at most this many cells a side: 0 for none, else 1 to 255 high."""

_NEAR_WALL, _NEAR_WALL_IF_RAISED, _NEAR_PARTNER = 0.15, 0.35, 0.25  # metres
RAISED = 0.5
"""Metres above the floor. Chairs that were scanned without their legs start lower."""
_LEVELS = 19  # of 2 cm each, about an object's bottom, in which its host is sought
_SAMPLE = 96  # points of an object that its angle is judged by


@kernel
def frame_of(pose: np.record) -> Line:
    return np.float64(pose.x), np.float64(pose.y), np.float64(pose.dx), np.float64(pose.dy)


@kernel
def top_grid(pose: np.record) -> tuple[int, int, float, float]:
    """The columns and rows of an object's top, and how many of each are in a metre."""
    columns = min(int(pose.width / 0.08) + 1, TOP_CELLS)
    rows = min(int(pose.depth / 0.08) + 1, TOP_CELLS)
    return columns, rows, columns / pose.width, rows / pose.depth


@kernel
def top_cell(grid: tuple[int, int, float, float], along: float, off: float) -> tuple[int, int]:
    """The cell of that grid over a point of the object's own frame."""
    u, v = int(along * grid[2] + grid[0] / 2), int(off * grid[3] + grid[1] / 2)
    return min(max(u, 0), grid[0] - 1), min(max(v, 0), grid[1] - 1)


@kernel
def find_poses(
    xyz: np.ndarray,
    starts: np.ndarray,
    walls: np.ndarray,
    faces: np.ndarray,
    inside: np.ndarray,
    plan: np.ndarray,
    origin: np.ndarray,
    floor: np.ndarray,
    box: np.ndarray,
    poses: np.ndarray,
    tops: np.ndarray,
) -> None:
    """Fill `poses` and `tops` for the objects whose points begin at `starts`."""
    for k in range(len(poses)):
        points, pose = xyz[starts[k] : starts[k + 1]], poses[k]
        pose.partner, pose.behind = -1, np.inf
        if not len(points):
            continue
        _fit(pose, points, _tightest_angle(points, walls))
        pose.lift = pose.bottom - floor_height(floor, box, pose.x, pose.y)
        _find_wall(pose, points, walls, faces)
    for k in range(len(poses)):
        points, pose = xyz[starts[k] : starts[k + 1]], poses[k]
        if not len(points):
            continue
        if pose.lift > 0.1:
            _find_host(k, poses, xyz, starts)
        if pose.support == UNSUPPORTED and pose.lift + pose.height > 1.2:
            _find_unseen_wall(pose, points, inside, origin)
        if pose.support == UNSUPPORTED:
            under = plan[LOOSE][cell_of(inside, origin, pose.x, pose.y)] >> layer_of(
                pose.lift - 0.1
            )
            if pose.lift < RAISED + 0.25 * (pose.width * pose.depth > 0.4):
                pose.support = ON_FLOOR
                _find_partner(k, poses, points)
            elif under & 3 and pose.lift < 1.5:  # on something that nobody annotated
                pose.support = ON_OBJECT
        frame, grid = frame_of(pose), top_grid(pose)
        bottom, per_metre = pose.bottom, 254 / pose.height
        for i in range(len(points)):
            along, off = relative_to(frame, points[i, 0], points[i, 1])
            u, v = top_cell(grid, along, off)
            level = min(int(1.5 + (points[i, 2] - bottom) * per_metre), 255)
            tops[k, u, v] = max(tops[k, u, v], level)


@kernel
def _extent(points: np.ndarray, line: Line, step: int) -> tuple[float, float, float, float]:
    start = back = np.inf
    end = front = -np.inf
    for i in range(0, len(points), step):
        along, off = relative_to(line, points[i, 0], points[i, 1])
        start, end, back, front = (
            min(start, along),
            max(end, along),
            min(back, off),
            max(front, off),
        )
    return start, end, back, front


@kernel
def _fit(pose: np.record, points: np.ndarray, direction: tuple[float, float]) -> None:
    """Make `pose` the box, at this angle, that holds all of `points`."""
    dx, dy = direction
    line = np.float64(points[0, 0]), np.float64(points[0, 1]), dx, dy
    start, end, back, front = _extent(points, line, np.int64(1))
    low = high = points[0, 2]
    for i in range(len(points)):
        low, high = min(low, points[i, 2]), max(high, points[i, 2])
    pose.x, pose.y = at(line, (start + end) / 2, (back + front) / 2)
    pose.dx, pose.dy, pose.bottom = dx, dy, low
    pose.width, pose.depth = max(end - start, 1e-3), max(front - back, 1e-3)
    pose.height = max(high - low, 1e-3)


@kernel
def _tightest_angle(points: np.ndarray, walls: np.ndarray) -> tuple[float, float]:
    """The direction of the smallest footprint. Round things stay square with the main wall."""
    base = np.arctan2(np.float64(walls[0].dy), np.float64(walls[0].dx)) if len(walls) else 0.0
    best, least = base, np.inf
    for k in range(30):
        angle = base + k * np.pi / 60
        line = 0.0, 0.0, np.cos(angle), np.sin(angle)
        start, end, back, front = _extent(points, line, len(points) // _SAMPLE + 1)
        size = (end - start + 0.02) * (front - back + 0.02) * (1.1 if k else 1.0)
        if size < least:
            best, least = angle, size
    return np.cos(best), np.sin(best)


@kernel
def _find_wall(pose: np.record, points: np.ndarray, walls: np.ndarray, faces: np.ndarray) -> None:
    """Of the walls that it touches, its back is to the one that it covers most of."""
    near = _NEAR_WALL_IF_RAISED if pose.lift > RAISED else _NEAR_WALL
    if pose.lift < RAISED and 5 * min(pose.width, pose.depth) < min(max(pose.width, pose.depth), 1):
        near = 0.7  # a sheet cannot stand: it is a cabinet's front, and all that the scan saw of it
    radius, step = np.hypot(pose.width, pose.depth) / 2, len(points) // (4 * _SAMPLE) + 1
    best, most = -1, 0.0
    for w in range(len(walls)):
        line, length = line_of(walls[w]), walls[w].columns * COLUMN
        along, off = relative_to(line, pose.x, pose.y)
        if not (-0.4 < off < radius + near + 0.1 and -radius < along < length + radius):
            continue
        start, end, back, _ = _extent(points, line, step)
        beside = min(end, length + 0.3) - max(start, -0.3)
        face, _ = face_at(faces, walls[w], start, end, pose.lift, pose.lift + pose.height)
        if back - face > near or beside < 0.5 * (end - start):
            continue
        highest = 0.0
        for i in range(0, len(points), step):
            if relative_to(line, points[i, 0], points[i, 1])[1] < back + 0.2:
                highest = max(highest, points[i, 2] - pose.bottom)
        cover = (beside + 0.3) * (highest + 0.01) ** 2 / (0.2 + max(back - face, 0))
        if cover > most:
            best, most = w, cover
    if best < 0:
        return
    wall, line = walls[best], line_of(walls[best])
    dx, dy = _quarter_turn_nearest(pose, line[2], line[3])
    parallel = dx * line[2] + dy * line[3] > np.cos(np.radians(7))  # then the wall is what bends
    _fit(pose, points, (dx, dy) if parallel else (line[2], line[3]))
    start, end, back, _ = _extent(points, line, np.int64(1))
    face, _ = face_at(faces, wall, start, end, pose.lift, pose.lift + pose.height)
    pose.support, pose.behind = AT_WALL, max(back - face, 0.0)


@kernel
def _quarter_turn_nearest(pose: np.record, dx: float, dy: float) -> tuple[float, float]:
    _, _, u, v = frame_of(pose)
    for _ in range(3):
        if u * dx + v * dy >= np.sqrt(0.5):
            break
        u, v = -v, u
    return u, v


@kernel
def _find_unseen_wall(
    pose: np.record, points: np.ndarray, inside: np.ndarray, origin: np.ndarray
) -> None:
    """A curtain or a wardrobe can hide all of its wall. Then the room ends right behind it."""
    _, _, dx, dy = frame_of(pose)
    width, depth = pose.width, pose.depth
    if width < depth:
        dx, dy, width, depth = -dy, dx, depth, width
    line, sides = (np.float64(pose.x), np.float64(pose.y), dx, dy), 0
    for k in range(-2, 3):
        for side in (-1, 1):
            x, y = at(line, k * width / 6, side * (depth / 2 + 0.3))
            sides += side * inside[cell_of(inside, origin, x, y)]
    if abs(sides) >= 3:
        _fit(pose, points, (dx, dy) if sides > 0 else (-dx, -dy))
        pose.support, pose.behind = AT_WALL, 0.0


@kernel
def _find_host(k: int, poses: np.ndarray, xyz: np.ndarray, starts: np.ndarray) -> None:
    """The object, if any, with a surface just under `k` that holds it better than a wall."""
    pose, frame = poses[k], frame_of(poses[k])
    least = 0.25
    if pose.support == AT_WALL:
        # A mirror over a sink hangs, however little is between them.
        flat = 3 * pose.depth < min(pose.width, pose.height) and pose.behind < 0.06
        least = -np.inf if flat else min(max(2 * pose.behind, 0.1), 0.25)
    half_width, half_depth = pose.width / 2 + 0.08, pose.depth / 2 + 0.08
    for j in range(len(poses)):
        host = poses[j]
        along, off = relative_to(frame_of(host), pose.x, pose.y)
        times = host.width * host.depth / (pose.width * pose.depth)
        if (
            max(abs(along) - host.width / 2, abs(off) - host.depth / 2) > 0.08
            or times < 0.7
            or not pose.bottom - host.height - least < host.bottom < pose.bottom - 0.03
        ):
            continue
        # Count the host's points by height, and mark the thirds of the footprint that they are in.
        counts, thirds = np.zeros(_LEVELS, np.int64), np.zeros(_LEVELS, np.int64)
        for i in range(starts[j], starts[j + 1]):
            level = (xyz[i, 2] - pose.bottom + 0.26) / 0.02
            if 0 <= level < _LEVELS:
                along, off = relative_to(frame, xyz[i, 0], xyz[i, 1])
                if abs(along) < half_width and abs(off) < half_depth:
                    u, v = int(1.5 * along / half_width + 1.5), int(1.5 * off / half_depth + 1.5)
                    counts[int(level)] += 1
                    thirds[int(level)] |= (1 << u) | (8 << v)
        best, most = 0, 2.0
        for b in range(1, _LEVELS - 1):  # the fullest level, but rather one near its bottom
            total = (counts[b - 1] + 2 * counts[b] + counts[b + 1]) / (1 + 0.15 * abs(b - 13))
            if total >= most:
                best, most = b, total
        spread = thirds[best - 1] | thirds[best] | thirds[best + 1]
        across, deep, gap = spread & 7, spread >> 3, 0.26 - (best + 0.5) * 0.02
        is_surface = across & (across - 1) > 0 and deep & (deep - 1) > 0
        # Of a shelf's boards, a scan often has only the front edges.
        is_shelf = times > 3 and pose.bottom + pose.height < host.bottom + host.height
        if best and (is_surface or is_shelf) and gap < least:
            least, pose.support, pose.gap, pose.partner = gap, ON_OBJECT, gap, j


@kernel
def _find_partner(k: int, poses: np.ndarray, points: np.ndarray) -> None:
    """Turn object `k`'s front to the nearest much larger thing beside it, as a chair to a table."""
    pose, least, dx, dy = poses[k], _NEAR_PARTNER, 0.0, 0.0
    for j in range(len(poses)):
        other, (_, _, u, v) = poses[j], frame_of(poses[j])
        along, off = relative_to(frame_of(other), pose.x, pose.y)
        beyond_end, beyond_side = abs(along) - other.width / 2, abs(off) - other.depth / 2
        apart = max(beyond_end, beyond_side) - min(pose.width, pose.depth) / 2
        large = other.width * other.depth > 1.5 * pose.width * pose.depth
        if large and other.lift < 0.75 and min(other.width, other.depth) > 0.4 and apart < least:
            least, pose.partner = apart, j
            if beyond_side > beyond_end:
                dx, dy = (-u, -v) if off > 0 else (u, v)
            else:
                dx, dy = (-v, u) if along > 0 else (v, -u)
    if pose.partner >= 0:
        _fit(pose, points, _quarter_turn_nearest(pose, dx, dy))
