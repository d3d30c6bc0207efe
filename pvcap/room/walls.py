"""Walls: a line on the floor plan, and a depth map of how the real surface departs from that line.

The depth maps of a room's walls lie end to end in one (columns, NUM_WALL_ROWS) array. Each entry is
the mean offset of the wall's points in front of its line, in metres, or NaN where there are none,
as in a doorway.

A cell of the floor plan has a bit for each occupied height layer (see `floor_plan`). `LOOSE` points
are those of neither the room's surfaces nor an annotated object.
"""

from collections.abc import Sequence

import numpy as np

from pvcap.geometry.shell import WALL
from pvcap.room.floor_plan import (
    CELL_SIZE,
    LAYER_HEIGHT,
    LOOSE,
    OBJECT,
    cell_index,
    clip_index,
    kernel,
)
from pvcap.room.local_frame import local_cell, local_frame, to_local

COLUMN_WIDTH = 0.1
"""The length of wall that one column of a depth map covers, in metres."""
ROW_HEIGHT = 0.2
"""The height that one row of a depth map covers, in metres."""
NUM_WALL_ROWS = 16
"""The number of rows in a depth map."""

WALL_DTYPE = np.dtype(
    [(name, np.float32) for name in ("x", "y", "dx", "dy", "first_column", "num_columns")]
)
"""A wall starts at (x, y), runs along the unit vector (dx, dy), and has the room on its left.

Its depth map is the `num_columns` columns from `first_column`.
"""

_MAX_UNEVENNESS_METRES = 0.06  # by which a wall may be uneven behind an object
_HALF_THICKNESS_CELLS = 3  # wall points this near to a wall's line give a column its height
_OCCLUDER_REACH_CELLS = 10  # furniture up to this far in front of a wall may have hidden it
_MAX_DIP_COLUMNS = 10  # a dip in a wall's height is bridged from this far on each side
_MIN_CAP_LAYERS = 20.0  # a wall that was seen only low down may still be this high


@kernel
def project_onto_walls(
    xyz: np.ndarray, walls: np.ndarray, nearest_wall: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Express points in the local frames of the walls that they lie on.

    Args:
        xyz: (N, 3) float32 points, in metres.
        walls: (W,) `WALL_DTYPE` records.
        nearest_wall: (X, Y) index of the wall in each cell of the plan, or -1.
        origin: (2,) low corner of the plan.

    Returns:
        Three (N,) arrays: each point's wall or -1, how far along that wall the point is, and how
        far in front of it.
    """
    wall_indices = np.empty(len(xyz), np.int32)
    along = np.zeros(len(xyz), np.float32)
    offsets = np.zeros(len(xyz), np.float32)
    for i in range(len(xyz)):
        x, y = xyz[i, 0], xyz[i, 1]
        wall_indices[i] = nearest_wall[cell_index(nearest_wall, origin, x, y)]
        if wall_indices[i] >= 0:
            along[i], offsets[i] = to_local(local_frame(walls[wall_indices[i]]), x, y)
    return wall_indices, along, offsets


def wall_depth_maps(walls: np.ndarray, wall_points: Sequence[np.ndarray]) -> np.ndarray:
    """Average each wall's points into its depth map.

    Args:
        walls: (W,) `WALL_DTYPE` records.
        wall_points: For each wall, (3, N) float32 metres: along the wall, above the floor, and in
            front of the wall.

    Returns:
        (columns, NUM_WALL_ROWS) float32 mean offsets, NaN where there are no points.
    """
    sums, counts = np.zeros((2, int(walls["num_columns"].sum()), NUM_WALL_ROWS), np.float32)
    for wall, points in zip(walls, wall_points, strict=True):
        _accumulate_offsets(sums, counts, wall, points)
    with np.errstate(invalid="ignore"):
        return sums / counts


@kernel
def _accumulate_offsets(
    sums: np.ndarray, counts: np.ndarray, wall: np.record, points: np.ndarray
) -> None:
    for i in range(points.shape[1]):
        along, height, offset = points[0, i], points[1, i], points[2, i]
        column = clip_index(int(along / COLUMN_WIDTH), int(wall.num_columns))
        row = min(max(int(height / ROW_HEIGHT), 0), NUM_WALL_ROWS - 1)
        sums[int(wall.first_column) + column, row] += offset
        counts[int(wall.first_column) + column, row] += 1


@kernel
def wall_surface(
    depth_maps: np.ndarray, wall: np.record, start: float, end: float, low: float, high: float
) -> tuple[float, float]:
    """Find the surface that an object would touch in a rectangle of a wall.

    Args:
        depth_maps: (columns, NUM_WALL_ROWS) depth maps of all the room's walls.
        wall: A `WALL_DTYPE` record.
        start: Where the rectangle starts, in metres along the wall.
        end: Where the rectangle ends.
        low: The rectangle's bottom, in metres above the floor.
        high: The rectangle's top.

    Returns:
        The largest offset of the surface in front of the wall's line, or 0 if there is no surface;
        and the share of the rectangle that is flush with that offset.
    """
    first_column = int(np.floor(start / COLUMN_WIDTH))
    last_column = int(np.floor(end / COLUMN_WIDTH))
    first_row = min(max(int(low / ROW_HEIGHT), 0), NUM_WALL_ROWS - 1)
    rows = range(first_row, min(int(high / ROW_HEIGHT) + 1, NUM_WALL_ROWS))
    max_offset = -np.inf
    num_flush = 0
    for _ in range(2):  # the first pass finds the largest offset, and the second counts against it
        num_flush = 0
        for column in range(max(first_column, 0), min(last_column + 1, int(wall.num_columns))):
            for row in rows:
                offset = depth_maps[int(wall.first_column) + column, row]
                if offset > max_offset - _MAX_UNEVENNESS_METRES:
                    max_offset = max(max_offset, offset)
                    num_flush += 1
    if not num_flush:
        return 0.0, 0.0
    num_entries = (last_column + 1 - first_column) * len(rows)
    return max_offset, num_flush / num_entries


@kernel
def wall_height_profile(wall: np.record, plan: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Estimate how high a wall is along its length, also where furniture hid it.

    A column is as high as the wall's points, or as whatever stands in front of them. Dips of up to
    a metre are then bridged.

    Args:
        wall: A `WALL_DTYPE` record.
        plan: (NUM_ROLES, X, Y) uint32 floor plan.
        origin: (2,) low corner of the plan.

    Returns:
        (num_columns,) heights above the floor, in metres.
    """
    top_layers = np.zeros(int(wall.num_columns))
    wall_layers = 1  # masks of layers start with layer 0 set, so that they have a logarithm
    for column in range(len(top_layers)):
        along = (column + 0.5) * COLUMN_WIDTH
        column_layers = 1
        for step in range(-_HALF_THICKNESS_CELLS, _OCCLUDER_REACH_CELLS):
            cell = local_cell(plan[0], origin, local_frame(wall), along, step * CELL_SIZE)
            column_layers |= plan[OBJECT][cell] | plan[LOOSE][cell]
            if step <= _HALF_THICKNESS_CELLS:
                column_layers |= plan[WALL][cell]
            wall_layers |= plan[WALL][cell]
        top_layers[column] = np.floor(np.log2(column_layers))  # the highest bit that is set

    cap = max(np.floor(np.log2(wall_layers)), _MIN_CAP_LAYERS)
    bridged = np.empty(len(top_layers))
    for column in range(len(top_layers)):
        left = top_layers[max(column - _MAX_DIP_COLUMNS, 0) : column + 1]
        right = top_layers[column : column + _MAX_DIP_COLUMNS + 1]
        bridged[column] = min(left.max(), right.max(), cap)
    return bridged * LAYER_HEIGHT
