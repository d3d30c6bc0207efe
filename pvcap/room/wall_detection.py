"""Finding straight walls at any angle on a floor plan, and following them behind the furniture.

Every cell with wall points votes in a Hough transform. The strongest line is refined by least
squares and cut to the stretch that has wall. Its cells then withdraw their votes, and the search
repeats. The first wall is the main wall, and lines that are square with it are preferred.

A line is a local frame, (x, y, dx, dy): `along` is metres in its direction, and `offset` metres to
its left. A column is `COLUMN_WIDTH` of a line's length. A cell of the plan has a bit for each
occupied height layer, and `LOOSE` points are of neither the room's surfaces nor an object.
"""

import numpy as np

from pvcap.geometry.shell import FLOOR, WALL
from pvcap.room.floor_plan import CELL_SIZE, LOOSE, NUM_LAYERS, OBJECT, clip_index, kernel
from pvcap.room.local_frame import LocalFrame, local_cell, to_local, to_world
from pvcap.room.walls import COLUMN_WIDTH, WALL_DTYPE

_NUM_ANGLES = 90  # in half a turn
_MAX_WALLS = 2000
_MIN_CELL_LAYERS = 3  # a cell votes if its wall points fill this many layers
_MAX_CELL_WEIGHT = 10  # a cell's vote weighs its number of layers, up to this
_MIN_VOTES = 20  # the summed weight that a line must exceed
_MIN_WALL_COLUMNS = 4  # that have wall points, for a line to be kept
_MAX_GAP_COLUMNS = 2  # a longer gap ends a wall
_NUM_REFITS = 2

_HALF_THICKNESS_METRES = 0.15  # points this near to a wall's line belong to that wall
_INLIER_METRES = 0.1  # cells this near to a line take part in its fit

_MAX_SQUARE_SKEW = 0.1  # the `_skew` up to which a line counts as square with the main wall
_OBLIQUE_VOTE_FACTOR = 0.4  # scales the votes of any other line

# Metres in front of a line (or behind, if negative) at which to look for the room.
_SIDE_PROBES = (-0.45, -0.25, 0.25, 0.45)
_FRONT_PROBE = 0.3
_BACK_PROBE = -0.45
# The cells behind and in front of a line in which furniture may have hidden the wall.
_OCCLUDER_CELLS_BEHIND = 5
_OCCLUDER_CELLS_IN_FRONT = 12


def find_walls(
    plan: np.ndarray, origin: np.ndarray, is_scanned: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the walls on a floor plan.

    Args:
        plan: (NUM_ROLES, X, Y) uint32 floor plan.
        origin: (2,) low corner of the plan.
        is_scanned: (X, Y) bool mask from `find_scanned_area`.

    Returns:
        (W,) `WALL_DTYPE` records, with the main wall first; (X, Y) int16 index of the wall that
        each cell belongs to, or -1; and (X, Y) float32 metres from each cell to that wall's line.
    """
    u, v = np.nonzero(plan[WALL])
    layer_bits = np.unpackbits(plan[WALL, u, v].view(np.uint8)).reshape(-1, NUM_LAYERS)
    num_layers = layer_bits.sum(axis=1)
    is_upright = num_layers >= _MIN_CELL_LAYERS
    cell_xy = (np.stack([u, v], axis=1)[is_upright] + 0.5) * CELL_SIZE + origin
    weights = num_layers[is_upright].clip(max=_MAX_CELL_WEIGHT).astype(np.float64)

    walls = np.zeros(_MAX_WALLS, WALL_DTYPE)
    nearest_wall = np.full(is_scanned.shape, -1, np.int16)
    wall_distance = np.full(is_scanned.shape, _HALF_THICKNESS_METRES, np.float32)
    num_walls = _extract_walls(
        cell_xy, weights, plan, origin, is_scanned, walls, nearest_wall, wall_distance
    )
    return walls[:num_walls].copy(), nearest_wall, wall_distance


@kernel
def _extract_walls(
    cell_xy: np.ndarray,
    weights: np.ndarray,
    plan: np.ndarray,
    origin: np.ndarray,
    is_scanned: np.ndarray,
    walls: np.ndarray,
    nearest_wall: np.ndarray,
    wall_distance: np.ndarray,
) -> int:
    """Fill `walls`, `nearest_wall` and `wall_distance`, and return the number of walls.

    `cell_xy` is the (N, 2) centres of the cells that vote. Their (N,) `weights` are set to 0 as the
    votes are withdrawn.
    """
    # Distances to a line, and along it, are binned in columns. Bin `zero_bin` starts at 0 metres.
    diagonal = np.hypot(is_scanned.shape[0], is_scanned.shape[1]) * CELL_SIZE
    zero_bin = int(diagonal / COLUMN_WIDTH) + 2
    histogram = np.zeros(2 * zero_bin)
    votes = np.zeros((_NUM_ANGLES, 2 * zero_bin))
    vote_bounds = np.full(_NUM_ANGLES, np.inf)
    normals = np.empty((_NUM_ANGLES, 2))
    for angle in range(_NUM_ANGLES):
        normals[angle, 0] = np.cos(angle * np.pi / _NUM_ANGLES)
        normals[angle, 1] = np.sin(angle * np.pi / _NUM_ANGLES)
    for i in range(len(cell_xy)):
        _vote(votes, normals, cell_xy[i, 0] - origin[0], cell_xy[i, 1] - origin[1], weights[i])

    main_wall = walls[0]  # all zeros until the first wall is written, so that any line is square
    num_walls = total_columns = 0
    for _ in range(_MAX_WALLS):
        # 1. Take the strongest line.
        angle, distance_bin = _strongest_line(votes, vote_bounds, normals, main_wall)
        if angle < 0:
            break
        votes[angle, distance_bin] = 0
        normal_x, normal_y = normals[angle, 0], normals[angle, 1]
        distance = (distance_bin - zero_bin) * COLUMN_WIDTH
        line = origin[0] + distance * normal_x, origin[1] + distance * normal_y, -normal_y, normal_x

        # 2. Alternate between finding the bins `first` to `last` that have wall, and refitting.
        first = last = 0
        for refits in range(_NUM_REFITS + 1):
            _histogram_along(histogram, line, cell_xy, weights)
            first, last = _heaviest_run(histogram)
            skew = _skew(line[2], line[3], main_wall)
            if refits > 0 and abs(skew) < _MAX_SQUARE_SKEW:
                first = _extend(first, -1, histogram, line, plan, origin, is_scanned, nearest_wall)
                last = _extend(last, 1, histogram, line, plan, origin, is_scanned, nearest_wall)
            if refits < _NUM_REFITS:
                span = (first - zero_bin) * COLUMN_WIDTH, (last + 1 - zero_bin) * COLUMN_WIDTH
                line = _refit(line, span, skew, cell_xy, weights, plan, origin, is_scanned)
        start_x, start_y = to_world(line, (first - zero_bin) * COLUMN_WIDTH, 0.0)
        line = start_x, start_y, line[2], line[3]
        num_columns = last + 1 - first
        length = num_columns * COLUMN_WIDTH

        # 3. Withdraw the votes of the cells on that stretch.
        for i in range(len(cell_xy)):
            x, y = cell_xy[i, 0], cell_xy[i, 1]
            along, offset = to_local(line, x, y)
            if weights[i] > 0 and abs(offset) < _HALF_THICKNESS_METRES and 0 <= along <= length:
                _vote(votes, normals, x - origin[0], y - origin[1], -weights[i])
                weights[i] = 0

        # 4. Keep it as a wall, if enough of it was seen.
        if np.count_nonzero(histogram[first : last + 1]) >= _MIN_WALL_COLUMNS:
            wall = walls[num_walls]
            wall.x, wall.y, wall.dx, wall.dy = line
            wall.first_column = total_columns
            wall.num_columns = num_columns
            _claim_cells(line, length, num_walls, origin, nearest_wall, wall_distance)
            num_walls += 1
            total_columns += num_columns
    return num_walls


@kernel
def _skew(dx: float, dy: float, main_wall: np.record) -> float:
    """Return the tangent of the angle by which a direction is not square with the main wall."""
    cos = dx * main_wall.dx + dy * main_wall.dy
    sin = dy * main_wall.dx - dx * main_wall.dy
    return sin / cos if abs(cos) > abs(sin) else -cos / (sin + 1e-12)


@kernel
def _vote(votes: np.ndarray, normals: np.ndarray, x: float, y: float, weight: float) -> None:
    """Vote for every line through (x, y), sharing the weight between two distance bins."""
    for angle in range(_NUM_ANGLES):
        distance = x * normals[angle, 0] + y * normals[angle, 1]
        position = distance * (1 / COLUMN_WIDTH) + votes.shape[1] // 2
        lower_bin = int(position)
        fraction = position - lower_bin
        votes[angle, lower_bin] += weight * (1 - fraction)
        votes[angle, lower_bin + 1] += weight * fraction


@kernel
def _strongest_line(
    votes: np.ndarray, vote_bounds: np.ndarray, normals: np.ndarray, main_wall: np.record
) -> tuple[int, int]:
    """Return the angle and distance bins of the best line, or -1s if none has enough votes.

    Votes only ever fall, so an angle's last maximum, kept in `vote_bounds`, can rule it out.
    """
    best_angle = best_bin = -1
    best_score = np.float64(_MIN_VOTES)
    for angle in range(_NUM_ANGLES):
        skew = _skew(normals[angle, 0], normals[angle, 1], main_wall)
        factor = 1.0 if abs(skew) < _MAX_SQUARE_SKEW else _OBLIQUE_VOTE_FACTOR
        if vote_bounds[angle] * factor <= best_score:
            continue
        max_votes = 0.0
        for distance_bin in range(votes.shape[1]):
            max_votes = max(max_votes, votes[angle, distance_bin])
            score = votes[angle, distance_bin] * factor
            if score > best_score:
                best_angle = angle
                best_bin = distance_bin
                best_score = score
        vote_bounds[angle] = max_votes
    return best_angle, best_bin


@kernel
def _histogram_along(
    histogram: np.ndarray, line: LocalFrame, cell_xy: np.ndarray, weights: np.ndarray
) -> None:
    """Fill `histogram` with the weights of a line's inliers, by their position along the line."""
    histogram.fill(0)
    for i in range(len(cell_xy)):
        along, offset = to_local(line, cell_xy[i, 0], cell_xy[i, 1])
        if abs(offset) < _INLIER_METRES:
            column = int(along / COLUMN_WIDTH + len(histogram) // 2)
            histogram[clip_index(column, len(histogram))] += weights[i]


@kernel
def _heaviest_run(histogram: np.ndarray) -> tuple[int, int]:
    """Return the first and last bin of the heaviest run that has only short gaps."""
    best_run = (0, 0)
    best_weight = run_weight = 0.0
    first = 0
    last = -len(histogram)
    for column in range(len(histogram)):
        if histogram[column] > 0:
            if column - last > _MAX_GAP_COLUMNS + 1:
                first = column
                run_weight = 0.0
            last = column
            run_weight += histogram[column]
            if run_weight > best_weight:
                best_run = (first, last)
                best_weight = run_weight
    return best_run


@kernel
def _refit(
    line: LocalFrame,
    span: tuple[float, float],
    skew: float,
    cell_xy: np.ndarray,
    weights: np.ndarray,
    plan: np.ndarray,
    origin: np.ndarray,
    is_scanned: np.ndarray,
) -> LocalFrame:
    """Fit a line to the inliers in `span` by weighted least squares, with the room on its left.

    `span` is the least and greatest `along`, and `skew` is the `_skew` of `line`.
    """
    total_weight = 1e-9
    sum_along = sum_offset = sum_squares = sum_products = 0.0
    room_side = 0.0  # positive if there is more room on the left
    for i in range(len(cell_xy)):
        along, offset = to_local(line, cell_xy[i, 0], cell_xy[i, 1])
        if weights[i] > 0 and abs(offset) < _INLIER_METRES and span[0] <= along <= span[1]:
            weight = weights[i]
            total_weight += weight
            sum_along += weight * along
            sum_offset += weight * offset
            sum_squares += weight * along * along
            sum_products += weight * along * offset
            for probe in _SIDE_PROBES:
                cell = local_cell(is_scanned, origin, line, along, probe)
                room_side += probe * (int(is_scanned[cell]) + int(plan[FLOOR][cell] > 0))

    # A short wall's points hardly fix its angle, so a ridge term draws it towards being square.
    ridge = 0.1 * total_weight if abs(skew) < 3 * _MAX_SQUARE_SKEW else 1e-3
    covariance = sum_products - sum_along * sum_offset / total_weight
    variance = sum_squares - sum_along * sum_along / total_weight
    slope = (covariance - ridge * skew) / (variance + ridge)
    x, y = to_world(line, sum_along / total_weight, sum_offset / total_weight)
    sign = 1.0 if room_side >= 0 else -1.0
    scale = sign / np.hypot(1, slope)
    _, _, dx, dy = line
    return x, y, scale * (dx - slope * dy), scale * (dy + slope * dx)


@kernel
def _extend(
    end: int,
    direction: int,
    histogram: np.ndarray,
    line: LocalFrame,
    plan: np.ndarray,
    origin: np.ndarray,
    is_scanned: np.ndarray,
    nearest_wall: np.ndarray,
) -> int:
    """Move a wall's `end` bin on while the wall is seen, or is hidden by furniture.

    `direction` is -1 for the wall's first bin, and 1 for its last. The new end is returned.
    """
    column = end + direction
    while 0 <= column < len(histogram) and abs(column - end) <= _MAX_GAP_COLUMNS + 1:
        along = (column + 0.5 - len(histogram) // 2) * COLUMN_WIDTH
        has_occluder = False
        for step in range(-_OCCLUDER_CELLS_BEHIND, _OCCLUDER_CELLS_IN_FRONT + 1):
            cell = local_cell(is_scanned, origin, line, along, step * CELL_SIZE)
            has_occluder |= (plan[OBJECT][cell] | plan[LOOSE][cell]) > 1  # above layer 0
        room_in_front = is_scanned[local_cell(is_scanned, origin, line, along, _FRONT_PROBE)]
        room_in_front &= is_scanned[local_cell(is_scanned, origin, line, along, CELL_SIZE)]
        room_behind = is_scanned[local_cell(is_scanned, origin, line, along, _BACK_PROBE)]
        meets_wall = nearest_wall[local_cell(is_scanned, origin, line, along, 0.0)] >= 0
        is_hidden = has_occluder and room_in_front and not room_behind and not meets_wall
        if is_hidden or histogram[column] > 0:
            end = column
        column += direction
    return end


@kernel
def _claim_cells(
    line: LocalFrame,
    length: float,
    wall_index: int,
    origin: np.ndarray,
    nearest_wall: np.ndarray,
    wall_distance: np.ndarray,
) -> None:
    """Give a new wall the cells around it that are nearer to its line than to any earlier wall."""
    step = CELL_SIZE / 2  # so that no cell is skipped at any angle
    for i in range(-2, int(length / step) + 3):  # one cell past each end
        for j in range(-6, 7):  # the wall's thickness
            u, v = local_cell(nearest_wall, origin, line, i * step, j * step)
            centre_x = origin[0] + (u + 0.5) * CELL_SIZE
            centre_y = origin[1] + (v + 0.5) * CELL_SIZE
            _, offset = to_local(line, centre_x, centre_y)
            if abs(offset) < wall_distance[u, v]:
                nearest_wall[u, v] = wall_index
                wall_distance[u, v] = abs(offset)
