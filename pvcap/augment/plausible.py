"""Placing objects as a room would hold them: each with the kind of support that it had."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry.floor import floor_height
from pvcap.room.plan import CELL, SOLID, kernel, layer_of, origin_of
from pvcap.room.poses import AT_WALL, ON_OBJECT, POSE, RAISED, frame_of, top_cell, top_grid
from pvcap.room.walls import COLUMN, at, cell_beside, face_at, line_of, relative_to

_DRAWS, _ATTEMPTS = 4, 16  # objects tried for each that is wanted, and places tried for each
_APART = 0.03  # metres between boxes: more than the diagonal of a 2 cm cell
_LEVEL = 0.04  # metres by which a top may be uneven under what rests on it


class Things(NamedTuple):
    """Objects: those of a database, or those that are in a room."""

    poses: np.ndarray
    """(K,) `POSE`s. Here `partner` is a row of these."""
    tops: np.ndarray
    names: np.ndarray
    """(K,) int64: equal for objects of the same name."""


class Site(NamedTuple):
    """The fields of a `Room`, bare or furnished."""

    box: np.ndarray
    ground: np.ndarray
    blocked: np.ndarray
    walls: np.ndarray
    faces: np.ndarray


@kernel
def furnish(
    wanted: np.ndarray,
    pool: np.ndarray,
    starts: np.ndarray,
    stock: Things,
    site: Site,
    own: Things,
    most_yaw: float,
    most_scale: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add an object of each `wanted` class to a room that already has `own`.

    Class c's rows of `stock` are `pool[starts[c] : starts[c + 1]]`. Returns the rows placed; their
    yaw, scale and shift, (K, 5); and whether each wanted object found a place.
    """
    random, origin = np.full(1, seed, np.uint64), origin_of(site.box)
    count = first = len(own.poses)
    size = count + len(wanted)
    placed, unscaled, names = np.empty(size, POSE), np.empty(size, POSE), np.empty(size, np.int64)
    rows, moves = np.empty(size, np.int64), np.empty((size, 5), np.float32)
    for k in range(count):
        placed[k], unscaled[k], names[k], rows[k] = own.poses[k], own.poses[k], own.names[k], -1 - k
    found, drawn = np.zeros(len(wanted), np.bool_), np.empty(len(wanted), np.int64)
    priority = np.empty(len(wanted))
    for _ in range(_DRAWS):
        for k, c in enumerate(wanted):  # large things first, and last what must rest on others
            drawn[k] = pool[starts[c] + int(_uniform(random, 0.0, starts[c + 1] - starts[c]))]
            pose = stock.poses[drawn[k]]
            bulk = pose.width * max(pose.depth, pose.height) * (pose.support != ON_OBJECT)
            priority[k] = -1.0 if found[k] else bulk
        for _ in range(len(wanted)):
            k = int(priority.argmax())
            if priority[k] < 0:
                break
            priority[k], row = -1.0, drawn[k]
            source, scale = stock.poses[row], 1 + _uniform(random, -most_scale, most_scale)
            placed[count] = unscaled[count] = source
            pose = placed[count]
            pose.width, pose.depth = source.width * scale, source.depth * scale
            pose.height = source.height * scale
            partner = stock.poses[int(source.partner) if source.partner >= 0 else row]
            liked = stock.names[int(source.partner)] if source.partner >= 0 else -1
            for attempt in range(_ATTEMPTS):
                name = liked if attempt < _ATTEMPTS // 2 else -1
                yaw, host, clear = _uniform(random, -most_yaw, most_yaw), -1, -pose.depth / 2 - 0.02
                if source.support == AT_WALL:
                    clear = _at_wall(pose, site.walls, site.faces, random)
                    if not np.isfinite(clear):
                        continue
                elif source.support == ON_OBJECT:
                    host = _choose(placed, names, count, name, random)
                    if host < 0:
                        continue
                    top = stock.tops[rows[host]] if host >= first else own.tops[host]
                    yaw += _angle(source) - _angle(partner)
                    backed = source.behind < 0.1 and attempt < _ATTEMPTS - 2
                    if not _on_top(pose, placed[host], unscaled[host], top, yaw, backed, random):
                        continue
                else:
                    beside = _choose(placed, names, count, name, random) if name >= 0 else -1
                    if beside >= 0:
                        _facing(pose, placed[beside], yaw, random)
                    else:
                        _in_the_open(pose, site.blocked, origin, site.walls, yaw, random)
                ground = floor_height(site.ground, site.box, pose.x, pose.y)
                if host < 0:
                    pose.bottom = ground + source.lift
                elif abs(pose.bottom - ground - source.lift) > (0.35 if name >= 0 else 0.2):
                    continue  # a keyboard does not go on top of a wardrobe
                pose.lift = pose.bottom - ground
                if _collides(placed, count, host) or _obstructed(pose, clear, site.blocked, origin):
                    continue
                _record(moves[count], source, pose, scale)
                rows[count], names[count], found[k] = row, stock.names[row], True
                count += 1
                break
    return rows[first:count], moves[first:count], found


@kernel
def _uniform(state: np.ndarray, low: float, high: float) -> float:
    """A 64-bit congruential generator. Handing Numba one of NumPy's costs a tenth of a plan."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return low + (high - low) * (state[0] >> np.uint64(24)) / 2.0**40


@kernel
def _angle(pose: np.record) -> float:
    return np.arctan2(np.float64(pose.dy), np.float64(pose.dx))


@kernel
def _at_wall(pose: np.record, walls: np.ndarray, faces: np.ndarray, random: np.ndarray) -> float:
    """Put its back to a wall. Return where in its own depth that wall's cells end, or NaN."""
    if not len(walls):
        return np.nan
    column, number = _uniform(random, 0.0, len(faces)), 0
    while walls[number].first + walls[number].columns <= column:
        number += 1
    wall, half = walls[number], np.float64(pose.width) / 2
    spare = wall.columns * COLUMN - 2 * half
    if spare < 0:
        return np.nan
    corner = min(0.15, spare / 2)  # draws past the ends go there, since corners are popular
    along = half + min(max(_uniform(random, -0.3, spare + 0.3), corner), spare - corner)
    face, share = face_at(
        faces, wall, along - half, along + half, pose.lift, pose.lift + pose.height
    )
    if share < (0.7 if pose.lift > RAISED else 0.5):
        return np.nan
    off = face + pose.behind + pose.depth / 2
    pose.x, pose.y = at(line_of(wall), along, off)
    pose.dx, pose.dy = wall.dx, wall.dy
    return max(face, 0.0) + 1.6 * CELL - off


@kernel
def _in_the_open(
    pose: np.record,
    blocked: np.ndarray,
    origin: np.ndarray,
    walls: np.ndarray,
    yaw: float,
    random: np.ndarray,
) -> None:
    """Anywhere on the floor, square with the main wall but for `yaw`."""
    u = v = 0.0
    for _ in range(16):
        u, v = _uniform(random, 0.0, blocked.shape[0]), _uniform(random, 0.0, blocked.shape[1])
        if blocked[int(u), int(v)] != SOLID:
            break
    yaw += int(_uniform(random, 0.0, 4.0)) * np.pi / 2 + (_angle(walls[0]) if len(walls) else 0.0)
    pose.x, pose.y = origin[0] + u * CELL, origin[1] + v * CELL
    pose.dx, pose.dy = np.cos(yaw), np.sin(yaw)


@kernel
def _choose(
    placed: np.ndarray, names: np.ndarray, count: int, name: int, random: np.ndarray
) -> int:
    """One of the first `count` objects: larger than the next, and of that `name` unless -1."""
    chosen, total, least = -1, 0.0, 1.2 * placed[count].width * placed[count].depth
    for k in range(count):
        size = placed[k].width * placed[k].depth
        if size >= least and (name < 0 or names[k] == name):
            total += size
            if _uniform(random, 0.0, total) < size:
                chosen = k
    return chosen


@kernel
def _facing(pose: np.record, other: np.record, yaw: float, random: np.ndarray) -> None:
    """At one side of `other`, with its front to it."""
    side, angle = int(_uniform(random, 0.0, 4.0)), _angle(other)
    length, reach = (other.width, other.depth) if side % 2 == 0 else (other.depth, other.width)
    angle += side * np.pi / 2
    line = np.float64(other.x), np.float64(other.y), np.cos(angle), np.sin(angle)
    own = abs(np.cos(yaw)) * pose.depth + abs(np.sin(yaw)) * pose.width
    spare = max(length - pose.width, 0.0) / 2
    away = (reach + own) / 2 + _uniform(random, _APART + 0.005, 0.12)
    pose.x, pose.y = at(line, _uniform(random, -spare, spare), -away)
    pose.dx, pose.dy = np.cos(angle + yaw), np.sin(angle + yaw)


@kernel
def _on_top(
    pose: np.record,
    host: np.record,
    unscaled: np.record,
    top: np.ndarray,
    yaw: float,
    backed: bool,
    random: np.ndarray,
) -> bool:
    """Lower it onto a spot of `host`, at `yaw` to that. Return whether the spot is level.

    If `backed`, it also keeps its back to a wall.
    """
    if backed and host.behind > 0.1:
        return False
    yaw *= not backed
    cos, sin = abs(np.cos(yaw)), abs(np.sin(yaw))
    half_width = (cos * pose.width + sin * pose.depth) / 2
    half_depth = (sin * pose.width + cos * pose.depth) / 2
    spare_width, spare_depth = host.width / 2 - half_width, host.depth / 2 - half_depth
    if min(spare_width, spare_depth) < -0.03:
        return False
    spare_width = max(spare_width - 0.04, 0.0)  # a scan's edges are ragged
    along, off = (
        _uniform(random, -spare_width, spare_width),
        _uniform(random, -spare_depth, spare_depth),
    )
    if backed:
        off = max(pose.behind - host.behind, 0.0) - spare_depth
    shrink = np.float64(unscaled.width) / host.width
    u0, v0 = top_cell(
        top_grid(unscaled), (along - half_width) * shrink, (off - half_depth) * shrink
    )
    u1, v1 = top_cell(
        top_grid(unscaled), (along + half_width) * shrink, (off + half_depth) * shrink
    )
    highest, step = 0, host.height / 254
    for u in range(u0, u1 + 1):
        for v in range(v0, v1 + 1):
            highest = max(highest, top[u, v])
    total = level = 0
    for u in range(u0, u1 + 1):
        for v in range(v0, v1 + 1):
            if top[u, v] > 0 and (highest - top[u, v]) * step <= _LEVEL:
                total, level = total + top[u, v], level + 1
    if level < 0.7 * (u1 + 1 - u0) * (v1 + 1 - v0):
        return False
    pose.x, pose.y = at(frame_of(host), along, off)
    pose.dx, pose.dy = np.cos(_angle(host) + yaw), np.sin(_angle(host) + yaw)
    pose.bottom = host.bottom + (total / level - 1) * step + max(pose.gap, -0.01)
    return True


@kernel
def _reach_down(pose: np.record) -> float:
    """How far below its points it needs room: a chair has legs, even if its scan has none."""
    return max(pose.lift, 0.0) if pose.support != ON_OBJECT and pose.lift < RAISED else 0.0


@kernel
def _collides(placed: np.ndarray, count: int, host: int) -> bool:
    """Whether object `count` comes near any before it but `host`, by separating axes."""
    a = placed[count]
    for k in range(count):
        b = placed[k]
        above = a.bottom - _reach_down(a) - b.bottom - b.height
        below = b.bottom - _reach_down(b) - a.bottom - a.height
        if k != host and max(above, below) < _APART and max(_gap(a, b), _gap(b, a)) < _APART:
            return True
    return False


@kernel
def _gap(a: np.record, b: np.record) -> float:
    """Between two footprints, along the axes of the first."""
    along, off = relative_to(frame_of(a), b.x, b.y)
    cos, sin = abs(a.dx * b.dx + a.dy * b.dy), abs(a.dx * b.dy - a.dy * b.dx)
    return max(
        abs(along) - (a.width + cos * b.width + sin * b.depth) / 2,
        abs(off) - (a.depth + sin * b.width + cos * b.depth) / 2,
    )


@kernel
def _obstructed(pose: np.record, back: float, blocked: np.ndarray, origin: np.ndarray) -> bool:
    """Whether it leaves the outline, or meets a wall or loose points, in front of `back`."""
    low = pose.lift + 0.1 if pose.support == ON_OBJECT else pose.lift - _reach_down(pose)
    top = layer_of(np.float32(max(pose.lift + pose.height, low)))
    layers = (2 << top) - (1 << layer_of(np.float32(low)))
    frame, width = frame_of(pose), pose.width + 0.04
    depth = max(pose.depth / 2 + 0.02 - back, CELL)
    for step in (6 * CELL, 0.7 * CELL):  # most that fail do so at a glance
        columns, rows = int(width / step) + 1, int(depth / step) + 1
        for i in range(columns + 1):
            along = width * (i / columns - 0.5)
            for j in range(rows + 1):
                if (
                    blocked[cell_beside(blocked, origin, frame, along, back + depth / rows * j)]
                    & layers
                ):
                    return True
    return False


@kernel
def _record(move: np.ndarray, source: np.record, pose: np.record, scale: float) -> None:
    """The yaw, scale and shift that take `source` to `pose`."""
    yaw = _angle(pose) - _angle(source)
    x, y = at((0.0, 0.0, np.cos(yaw), np.sin(yaw)), scale * source.x, scale * source.y)
    move[0], move[1], move[2], move[3] = yaw, scale, pose.x - x, pose.y - y
    move[4] = pose.bottom - scale * source.bottom
