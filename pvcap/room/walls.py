"""Straight walls at any angle, found on the floor plan and followed behind the furniture."""

from collections.abc import Sequence

import numpy as np

from pvcap.geometry.shell import FLOOR, WALL
from pvcap.room.plan import CELL, LAYER, LAYERS, LOOSE, OBJECT, cell_of, kernel

COLUMN = 0.1
"""Metres of a wall's length for each column of its face."""
ROW, ROWS = 0.2, 16
"""Metres of height for each row of its face, and their number."""

LINE = np.dtype([(name, np.float32) for name in ("x", "y", "dx", "dy", "first", "columns")])
"""A wall starts at (x, y), and has the room on its left. Its face starts at column `first`."""

_ANGLES = 90
_THICKNESS = 0.15  # metres either side of a line, in which points are of that wall
_FLUSH = 0.06  # metres by which a wall may be uneven behind an object
_LEAST_VOTES, _LEAST_COLUMNS, _MOST_MISSES = 20, 4, 2
_MOST_LINES = 2000
_SQUARE = 0.1  # the `_skew` up to which a wall counts as square with the first, and strongest

Line = tuple[float, float, float, float]


def find_walls(plan: np.ndarray, origin: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, ...]:
    """The walls, as `LINE`s; and for each cell, the nearest wall or -1, and how far that is."""
    u, v = np.nonzero(plan[WALL])
    layers = np.unpackbits(plan[WALL, u, v].view(np.uint8)).reshape(-1, LAYERS).sum(axis=1)
    upright = layers >= 3
    cells = (np.stack([u, v], axis=1)[upright] + 0.5) * CELL + origin
    nearest = np.full(area.shape, -1, np.int16)
    distance = np.full(area.shape, _THICKNESS, np.float32)
    weight = layers[upright].clip(max=10).astype(np.float64)
    lines = np.zeros(_MOST_LINES, LINE)
    count = _follow_lines(cells, weight, plan, origin, area, lines, nearest, distance)
    return lines[:count].copy(), nearest, distance


@kernel
def _follow_lines(
    cells: np.ndarray,
    weight: np.ndarray,
    plan: np.ndarray,
    origin: np.ndarray,
    area: np.ndarray,
    lines: np.ndarray,
    nearest: np.ndarray,
    distance: np.ndarray,
) -> int:
    """Take the strongest line of a Hough transform, spend its cells' weights, and repeat."""
    reach = int(np.hypot(area.shape[0], area.shape[1]) * CELL / COLUMN) + 2
    votes, seen = np.zeros((_ANGLES, 2 * reach)), np.zeros(2 * reach)
    normals, peaks = np.empty((_ANGLES, 2)), np.full(_ANGLES, np.inf)  # votes only ever fall
    for a in range(_ANGLES):
        normals[a, 0], normals[a, 1] = np.cos(a * np.pi / _ANGLES), np.sin(a * np.pi / _ANGLES)
    for i in range(len(cells)):
        _vote(votes, normals, cells[i, 0] - origin[0], cells[i, 1] - origin[1], weight[i])
    count = columns = 0
    for _ in range(_MOST_LINES):
        a, r, most = 0, 0, np.float64(_LEAST_VOTES)
        for angle in range(_ANGLES):
            skew = _skew(normals[angle, 0], normals[angle, 1], lines[0])
            favour = 1.0 if abs(skew) < _SQUARE else 0.4
            for offset in range(2 * reach if peaks[angle] * favour > most else 0):
                peaks[angle] = max(peaks[angle] if offset else 0.0, votes[angle, offset])
                if votes[angle, offset] * favour > most:
                    a, r, most = angle, offset, votes[angle, offset] * favour
        if most == _LEAST_VOTES:
            break
        votes[a, r] = 0
        nx, ny, away = normals[a, 0], normals[a, 1], (r - reach) * COLUMN
        line = origin[0] + away * nx, origin[1] + away * ny, -ny, nx
        first = last = 0
        for turn in range(3):
            _count_along(seen, line, cells, weight)
            first, last = _heaviest_run(seen)
            skew = _skew(line[2], line[3], lines[0])
            if turn > 0 and abs(skew) < _SQUARE:
                first = _extend(first, -1, seen, line, plan, origin, area, nearest)
                last = _extend(last, 1, seen, line, plan, origin, area, nearest)
            if turn < 2:
                span = (first - reach) * COLUMN, (last + 1 - reach) * COLUMN
                line = _refit(line, span, skew, cells, weight, plan, origin, area)
        x, y = at(line, (first - reach) * COLUMN, 0.0)
        line, length = (x, y, line[2], line[3]), (last + 1 - first) * COLUMN
        for i in range(len(cells)):
            along, off = relative_to(line, cells[i, 0], cells[i, 1])
            if weight[i] > 0 and abs(off) < _THICKNESS and 0 <= along <= length:
                _vote(votes, normals, cells[i, 0] - origin[0], cells[i, 1] - origin[1], -weight[i])
                weight[i] = 0
        if np.count_nonzero(seen[first : last + 1]) >= _LEAST_COLUMNS:
            wall = lines[count]
            wall.x, wall.y, wall.dx, wall.dy = line
            wall.first, wall.columns = columns, last + 1 - first
            _paint(line, length, count, origin, nearest, distance)
            count, columns = count + 1, columns + last + 1 - first
    return count


@kernel
def at(line: Line, along: float, off: float) -> tuple[float, float]:
    """The point so far along a line, and so far to its left."""
    x, y, dx, dy = line
    return x + along * dx - off * dy, y + along * dy + off * dx


@kernel
def relative_to(line: Line, x: float, y: float) -> tuple[float, float]:
    """The inverse of `at`."""
    x, y = x - line[0], y - line[1]
    return x * line[2] + y * line[3], y * line[2] - x * line[3]


@kernel
def cell_beside(
    grid: np.ndarray, origin: np.ndarray, line: Line, along: float, off: float
) -> tuple[int, int]:
    x, y = at(line, along, off)
    return cell_of(grid, origin, x, y)


@kernel
def line_of(wall: np.record) -> Line:
    return np.float64(wall.x), np.float64(wall.y), np.float64(wall.dx), np.float64(wall.dy)


@kernel
def _skew(dx: float, dy: float, main: np.record) -> float:
    """The tangent of the angle by which a direction is not square with the main wall."""
    along, off = dx * main.dx + dy * main.dy, dy * main.dx - dx * main.dy
    return off / along if abs(along) > abs(off) else -along / (off + 1e-12)


@kernel
def _vote(votes: np.ndarray, normals: np.ndarray, x: float, y: float, weight: float) -> None:
    for a in range(_ANGLES):
        r = (x * normals[a, 0] + y * normals[a, 1]) * (1 / COLUMN) + votes.shape[1] // 2
        votes[a, int(r)] += weight * (1 - (r - int(r)))
        votes[a, int(r) + 1] += weight * (r - int(r))


@kernel
def _count_along(seen: np.ndarray, line: Line, cells: np.ndarray, weight: np.ndarray) -> None:
    seen.fill(0)
    for i in range(len(cells)):
        along, off = relative_to(line, cells[i, 0], cells[i, 1])
        if abs(off) < 0.1:
            seen[min(max(int(along / COLUMN + len(seen) // 2), 0), len(seen) - 1)] += weight[i]


@kernel
def _heaviest_run(seen: np.ndarray) -> tuple[int, int]:
    best, most, first, last, total = (0, 0), 0.0, 0, -len(seen), 0.0
    for column in range(len(seen)):
        if seen[column] > 0:
            if column - last > _MOST_MISSES + 1:
                first, total = column, 0.0
            last, total = column, total + seen[column]
            if total > most:
                best, most = (first, last), total
    return best


@kernel
def _refit(
    line: Line,
    span: tuple[float, float],
    skew: float,
    cells: np.ndarray,
    weight: np.ndarray,
    plan: np.ndarray,
    origin: np.ndarray,
    area: np.ndarray,
) -> Line:
    """The least-squares line through a span's cells, with the room on its left.

    A short wall says little of its own angle, so it is drawn towards being square.
    """
    total = 1e-9
    sa = so = saa = sao = side = 0.0
    for i in range(len(cells)):
        along, off = relative_to(line, cells[i, 0], cells[i, 1])
        if weight[i] > 0 and abs(off) < 0.1 and span[0] <= along <= span[1]:
            w = weight[i]
            total, sa, so = total + w, sa + w * along, so + w * off
            saa, sao = saa + w * along * along, sao + w * along * off
            for step in (-0.45, -0.25, 0.25, 0.45):
                cell = cell_beside(area, origin, line, along, step)
                side += step * (int(area[cell]) + int(plan[FLOOR][cell] > 0))
    pull = 0.1 * total if abs(skew) < 3 * _SQUARE else 1e-3
    slope = (sao - sa * so / total - pull * skew) / (saa - sa * sa / total + pull)
    x, y = at(line, sa / total, so / total)
    scale = (1.0 if side >= 0 else -1.0) / np.hypot(1, slope)
    return x, y, scale * (line[2] - slope * line[3]), scale * (line[3] + slope * line[2])


@kernel
def _extend(
    end: int,
    step: int,
    seen: np.ndarray,
    line: Line,
    plan: np.ndarray,
    origin: np.ndarray,
    area: np.ndarray,
    nearest: np.ndarray,
) -> int:
    """Go on while the wall is seen, or things hide it and there is no room behind them."""
    column = end + step
    while 0 <= column < len(seen) and abs(column - end) <= _MOST_MISSES + 1:
        along = (column + 0.5 - len(seen) // 2) * COLUMN
        hidden = False
        for k in range(-5, 13):
            cell = cell_beside(area, origin, line, along, k * CELL)
            hidden |= (plan[OBJECT][cell] | plan[LOOSE][cell]) > 1
        hidden &= area[cell_beside(area, origin, line, along, 0.3)]
        hidden &= area[cell_beside(area, origin, line, along, CELL)]
        hidden &= not area[cell_beside(area, origin, line, along, -0.45)]
        hidden &= nearest[cell_beside(area, origin, line, along, 0.0)] < 0
        if hidden or seen[column] > 0:
            end = column
        column += step
    return end


@kernel
def _paint(
    line: Line,
    length: float,
    number: int,
    origin: np.ndarray,
    nearest: np.ndarray,
    distance: np.ndarray,
) -> None:
    step = CELL / 2
    for i in range(-2, int(length / step) + 3):
        for j in range(-6, 7):
            u, v = cell_beside(nearest, origin, line, i * step, j * step)
            x, y = origin[0] + (u + 0.5) * CELL, origin[1] + (v + 0.5) * CELL
            _, off = relative_to(line, x, y)
            if abs(off) < distance[u, v]:
                nearest[u, v], distance[u, v] = number, abs(off)


@kernel
def unroll(
    xyz: np.ndarray, walls: np.ndarray, nearest: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point: the wall that it lies on or -1, how far along that, and how far before it."""
    wall = np.empty(len(xyz), np.int32)
    along, off = np.zeros(len(xyz), np.float32), np.zeros(len(xyz), np.float32)
    for i in range(len(xyz)):
        wall[i] = nearest[cell_of(nearest, origin, xyz[i, 0], xyz[i, 1])]
        if wall[i] >= 0:
            along[i], off[i] = relative_to(line_of(walls[wall[i]]), xyz[i, 0], xyz[i, 1])
    return wall, along, off


def faces(walls: np.ndarray, points: Sequence[np.ndarray]) -> np.ndarray:
    """(columns, ROWS): how far each wall's `points` stand before its line, or NaN if none do.

    Each wall's are (3, N): how far along it, how high, and how far before it.
    """
    sums = np.zeros((2, int(walls["columns"].sum()), ROWS), np.float32)
    for wall, uvw in zip(walls, points, strict=True):
        _add_up(sums, wall, uvw)
    with np.errstate(invalid="ignore"):
        return sums[0] / sums[1]


@kernel
def _add_up(sums: np.ndarray, wall: np.record, uvw: np.ndarray) -> None:
    for i in range(uvw.shape[1]):
        column = int(wall.first) + min(max(int(uvw[0, i] / COLUMN), 0), int(wall.columns) - 1)
        row = min(max(int(uvw[1, i] / ROW), 0), ROWS - 1)
        sums[0, column, row] += uvw[2, i]
        sums[1, column, row] += 1


@kernel
def face_at(
    faces: np.ndarray, wall: np.record, start: float, end: float, low: float, high: float
) -> tuple[float, float]:
    """How far a stretch of wall stands before its line at most, and the share that is flush so."""
    first, last = int(np.floor(start / COLUMN)), int(np.floor(end / COLUMN))
    rows = range(min(max(int(low / ROW), 0), ROWS - 1), min(int(high / ROW) + 1, ROWS))
    most, flush = -np.inf, 0
    for _ in range(2):  # the first pass finds the most
        flush = 0
        for column in range(max(first, 0), min(last + 1, int(wall.columns))):
            for row in rows:
                off = faces[int(wall.first) + column, row]
                if off > most - _FLUSH:
                    most, flush = max(most, off), flush + 1
    return (most if flush else 0.0), flush / max((last + 1 - first) * len(rows), 1)


@kernel
def skyline(wall: np.record, plan: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(columns,): the height of the wall, or of what hides it, with dips of a metre bridged."""
    tops, tallest = np.zeros(int(wall.columns)), 1
    for column in range(len(tops)):
        bits = 1
        for k in range(-3, 10):
            cell = cell_beside(plan[0], origin, line_of(wall), (column + 0.5) * COLUMN, k * CELL)
            bits |= plan[OBJECT][cell] | plan[LOOSE][cell] | (plan[WALL][cell] if k <= 3 else 0)
            tallest |= plan[WALL][cell]
        tops[column] = np.floor(np.log2(bits))
    bridged = np.empty(len(tops))
    for column in range(len(tops)):
        left, right = tops[max(column - 10, 0) : column + 1], tops[column : column + 11]
        bridged[column] = min(left.max(), right.max(), max(np.floor(np.log2(tallest)), 20.0))
    return bridged * LAYER
