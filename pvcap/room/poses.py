"""An object's pose: an upright oriented box, with its kind of support and a map of its top.

In an object's local frame, `along` runs along its width and `offset` to its front, from its centre.
"""

import numpy as np

from pvcap.room.floor_plan import clip_index, kernel
from pvcap.room.local_frame import LocalFrame, heading, local_frame, to_local, to_world

POSE_DTYPE = np.dtype(
    [
        ("x", np.float32),
        ("y", np.float32),
        ("bottom", np.float32),
        ("dx", np.float32),
        ("dy", np.float32),
        ("width", np.float32),
        ("depth", np.float32),
        ("height", np.float32),
        ("elevation", np.float32),
        ("support", np.float32),
        ("host_gap", np.float32),
        ("wall_gap", np.float32),
        ("partner", np.float32),
    ]
)
"""One object's pose. Lengths are in metres. An object's host is the object that it rests on.

- `x`, `y`, `bottom`: the centre of the box's underside.
- `dx`, `dy`: the unit vector along the width. The object's front is to the left of this.
- `width`, `depth`, `height`: the box's size.
- `elevation`: the height of the underside above the local floor.
- `support`: `UNSUPPORTED`, `ON_FLOOR`, `AT_WALL` or `ON_OBJECT`.
- `host_gap`: the gap down to the host's surface.
- `wall_gap`: the gap to a wall behind the object, or infinity.
- `partner`: the row of the host, or of the object that this one faces, or -1.
"""

UNSUPPORTED, ON_FLOOR, AT_WALL, ON_OBJECT = range(4)

MAX_STANDING_ELEVATION = 0.5
"""Metres. An object that starts lower is standing, as chairs are often scanned without legs."""

HEIGHT_MAP_SIZE = 16
"""The most cells along a side of a height map, which is a uint8 grid over an object's footprint.

A cell is 0 if it has no points. Otherwise it holds the height of its highest point, from 1 at the
object's bottom to 255 at its top.
"""
HEIGHT_MAP_STEPS = 254
"""The number of a height map's steps between an object's bottom and its top."""

SAMPLE_POINTS = 96
"""An object's angle is judged by at most this many of its points."""

HeightMapGrid = tuple[int, int, float, float]
"""A height map's cells along the width and the depth, then the cells per metre along each."""

_HEIGHT_MAP_CELL_METRES = 0.08  # about a cell's side, unless the object needs too many cells
_MIN_SIZE_METRES = 1e-3  # of each side of a box
_NUM_ANGLES = 30  # tried in a quarter turn
_FOOTPRINT_PADDING_METRES = 0.02  # added to both sides' lengths before areas are compared
_OBLIQUE_AREA_PENALTY = 1.1  # keeps round objects square with the main wall


@kernel
def height_map_grid(pose: np.record) -> HeightMapGrid:
    """Return the grid of the height map of the object that has this `pose`."""
    num_columns = min(int(pose.width / _HEIGHT_MAP_CELL_METRES) + 1, HEIGHT_MAP_SIZE)
    num_rows = min(int(pose.depth / _HEIGHT_MAP_CELL_METRES) + 1, HEIGHT_MAP_SIZE)
    return num_columns, num_rows, num_columns / pose.width, num_rows / pose.depth


@kernel
def height_map_cell(grid: HeightMapGrid, along: float, offset: float) -> tuple[int, int]:
    """Return the cell of `grid` over the point (`along`, `offset`) of the object's local frame."""
    num_columns, num_rows, columns_per_metre, rows_per_metre = grid
    column = int(along * columns_per_metre + num_columns / 2)
    row = int(offset * rows_per_metre + num_rows / 2)
    return clip_index(column, num_columns), clip_index(row, num_rows)


@kernel
def fill_height_map(height_map: np.ndarray, pose: np.record, points: np.ndarray) -> None:
    """Record the highest point in each cell of an object's footprint.

    Args:
        height_map: (HEIGHT_MAP_SIZE, HEIGHT_MAP_SIZE) uint8 zeros, filled in place.
        pose: The object's `POSE_DTYPE` record.
        points: (N, 3) points of the object.
    """
    frame = local_frame(pose)
    grid = height_map_grid(pose)
    bottom = pose.bottom
    steps_per_metre = HEIGHT_MAP_STEPS / pose.height
    for i in range(len(points)):
        along, offset = to_local(frame, points[i, 0], points[i, 1])
        u, v = height_map_cell(grid, along, offset)
        level = int(1.5 + (points[i, 2] - bottom) * steps_per_metre)  # rounded, and from 1
        height_map[u, v] = max(height_map[u, v], min(level, HEIGHT_MAP_STEPS + 1))


@kernel
def local_extent(
    points: np.ndarray, frame: LocalFrame, stride: int
) -> tuple[float, float, float, float]:
    """Measure the bounds of points in a local frame.

    Args:
        points: (N, 3) points, in metres.
        frame: The local frame.
        stride: The step between the points that are used. 1 uses all.

    Returns:
        (start, end, back, front): the least and greatest `along`, then the same for `offset`.
    """
    start = back = np.inf
    end = front = -np.inf
    for i in range(0, len(points), stride):
        along, offset = to_local(frame, points[i, 0], points[i, 1])
        start = min(start, along)
        end = max(end, along)
        back = min(back, offset)
        front = max(front, offset)
    return start, end, back, front


@kernel
def fit_box(pose: np.record, points: np.ndarray, direction: tuple[float, float]) -> None:
    """Set a pose's box to the smallest one, at a given angle, that holds all the points.

    Args:
        pose: A `POSE_DTYPE` record, changed in place.
        points: (N, 3) points of the object.
        direction: The unit vector along the box's width.
    """
    dx, dy = direction
    frame = np.float64(points[0, 0]), np.float64(points[0, 1]), dx, dy
    start, end, back, front = local_extent(points, frame, np.int64(1))
    low = high = points[0, 2]
    for i in range(len(points)):
        low = min(low, points[i, 2])
        high = max(high, points[i, 2])
    pose.x, pose.y = to_world(frame, (start + end) / 2, (back + front) / 2)
    pose.dx, pose.dy = direction
    pose.bottom = low
    pose.width = max(end - start, _MIN_SIZE_METRES)
    pose.depth = max(front - back, _MIN_SIZE_METRES)
    pose.height = max(high - low, _MIN_SIZE_METRES)


@kernel
def tightest_direction(points: np.ndarray, walls: np.ndarray) -> tuple[float, float]:
    """Return the unit vector along the smallest rectangle round an object's footprint.

    Args:
        points: (N, 3) points of the object.
        walls: (W,) `WALL_DTYPE` records. Being square with the first, the main wall, is preferred.
    """
    main_angle = heading(walls[0]) if len(walls) else 0.0
    stride = len(points) // SAMPLE_POINTS + 1
    best_angle = main_angle
    best_area = np.inf
    for step in range(_NUM_ANGLES):
        angle = main_angle + step * np.pi / (2 * _NUM_ANGLES)
        frame = 0.0, 0.0, np.cos(angle), np.sin(angle)
        start, end, back, front = local_extent(points, frame, stride)
        width = end - start + _FOOTPRINT_PADDING_METRES
        depth = front - back + _FOOTPRINT_PADDING_METRES
        area = width * depth
        if step > 0:
            area *= _OBLIQUE_AREA_PENALTY
        if area < best_area:
            best_angle = angle
            best_area = area
    return np.cos(best_angle), np.sin(best_angle)


@kernel
def nearest_box_axis(pose: np.record, dx: float, dy: float) -> tuple[float, float]:
    """Return whichever quarter turn of `pose`'s direction is nearest to (`dx`, `dy`)."""
    _, _, axis_x, axis_y = local_frame(pose)
    for _ in range(3):
        if axis_x * dx + axis_y * dy >= np.sqrt(0.5):  # within 45 degrees
            break
        axis_x, axis_y = -axis_y, axis_x
    return axis_x, axis_y
