"""A guess at a room's shell (its floor, walls and ceiling), for points that have no labels."""

import numpy as np

FLOOR = 0
"""The code of a point on the floor."""
WALL = 1
"""The code of a point on a wall."""
CEILING = 2
"""The code of a point on the ceiling."""
OTHER = 3
"""The code of a point that is no part of the shell."""

_MAX_FLOOR_OFFSET_METRES = 0.15  # from the floor's overall height
_FLOOR_TILE_METRES = 0.5  # the side of a square on the floor plan
_FLOOR_THICKNESS_METRES = 0.04  # above the lowest point of its tile
_MIN_CEILING_HEIGHT_METRES = 2.1

# To find walls, space is cut into upright square columns, and each column into layers from the
# floor up. A layer is filled if it holds a background point.
_COLUMN_WIDTH_METRES = 0.1
_LAYER_HEIGHT_METRES = 0.15
_NUM_LAYERS = 16
_WALL_LAYERS = slice(1, 14)  # clear of the floor and the ceiling
_LAYERS_ABOVE_FURNITURE = slice(10, 14)
_MIN_FILLED_LAYERS = 3  # of `_WALL_LAYERS`, for a column to be wall

# For `label_shell`.
_MIN_HORIZONTAL_NORMAL_Z = 0.7
_MAX_VERTICAL_NORMAL_Z = 0.6
_MAX_WARP_METRES = 0.3  # of a scanned floor, from its overall height
_FLOOR_NOISE_METRES = 0.09  # above the lowest point of its tile
_WIDE_COLUMN_METRES = 0.2
_MIN_WALL_TOP_METRES = 1.2
_MIN_WALL_SPAN_METRES = 0.3


def guess_shell(xyz: np.ndarray, is_background: np.ndarray) -> np.ndarray:
    """Label each point as floor, wall, ceiling or other, from geometry alone.

    The floor is the lowest crowded height. Walls are vertical columns that are well filled and
    rise above most furniture. The ceiling is whatever else is overhead.

    Args:
        xyz: (N, 3) points in metres, at least one.
        is_background: (N,) bool: which points are outside every object's box. Only those can be
            wall or ceiling, but any point can be floor.

    Returns:
        (N,) uint8: `FLOOR`, `WALL`, `CEILING` or `OTHER`.
    """
    heights = _heights_above_floor(xyz[:, 2])
    is_floor = _find_floor(xyz, heights)
    is_wall = _find_walls(xyz, heights, is_background)
    is_ceiling = is_background & (heights > _MIN_CEILING_HEIGHT_METRES)
    codes = np.select([is_floor, is_wall, is_ceiling], [FLOOR, WALL, CEILING], OTHER)
    return codes.astype(np.uint8)


def label_shell(xyz: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Label the points of one storey as `guess_shell` does, but with the help of their normals.

    Tall furniture counts as wall, so leave out the objects afterwards.

    Args:
        xyz: (N, 3) points in metres, at least one.
        normal: (N, 3) unit normals, each of which may face either way.

    Returns:
        (N,) uint8: `FLOOR`, `WALL`, `CEILING` or `OTHER`.
    """
    heights = _heights_above_floor(xyz[:, 2])
    is_horizontal = abs(normal[:, 2]) > _MIN_HORIZONTAL_NORMAL_Z
    is_vertical = abs(normal[:, 2]) < _MAX_VERTICAL_NORMAL_Z

    is_low = is_horizontal & (abs(heights) < _MAX_WARP_METRES)
    tile_bottoms, _ = _ranges_by_cell(xyz, heights, is_low, _FLOOR_TILE_METRES)
    is_floor = is_low & (heights < tile_bottoms + _FLOOR_NOISE_METRES)

    bottoms, tops = _ranges_by_cell(xyz, heights, is_vertical, _WIDE_COLUMN_METRES)
    is_tall = (tops > _MIN_WALL_TOP_METRES) & (tops > bottoms + _MIN_WALL_SPAN_METRES)
    is_wall = is_vertical & is_tall
    is_ceiling = is_horizontal & (heights > _MIN_CEILING_HEIGHT_METRES)
    codes = np.select([is_floor, is_wall, is_ceiling], [FLOOR, WALL, CEILING], OTHER)
    return codes.astype(np.uint8)


def _ranges_by_cell(
    xyz: np.ndarray, heights: np.ndarray, is_counted: np.ndarray, cell_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the lowest and the highest counted height in its square of the plan."""
    cells = _xy_cell_ids(xyz, cell_size)
    lowest = np.full(cells.max() + 1, np.inf, heights.dtype)
    highest = -lowest
    np.minimum.at(lowest, cells[is_counted], heights[is_counted])
    np.maximum.at(highest, cells[is_counted], heights[is_counted])
    return lowest[cells], highest[cells]


def _heights_above_floor(z: np.ndarray) -> np.ndarray:
    """(N,) metres above the floor's overall height.

    The lowest metre is cut into 5 cm bins. The floor is at the middle of the lowest bin that holds
    at least half as many points as the fullest.
    """
    sample = z[:: len(z) // 10_000 + 1]
    lowest = np.quantile(sample, 0.002)  # leaves out stray points
    counts, bin_edges = np.histogram(z, bins=20, range=(lowest - 0.05, lowest + 0.95))
    floor_bin = np.argmax(counts >= counts.max() / 2)
    half_bin = 0.025
    return z - bin_edges[floor_bin] - half_bin


def _find_floor(xyz: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """(N,) bool: the floor's points. No floor is quite level, so each tile has its own height."""
    is_low = np.abs(heights) < _MAX_FLOOR_OFFSET_METRES
    tiles = _xy_cell_ids(xyz, _FLOOR_TILE_METRES)
    tile_heights = np.full(tiles.max() + 1, np.inf, np.float32)
    np.minimum.at(tile_heights, tiles[is_low], heights[is_low].astype(np.float32))
    return is_low & (heights < tile_heights[tiles] + _FLOOR_THICKNESS_METRES)


def _find_walls(xyz: np.ndarray, heights: np.ndarray, is_background: np.ndarray) -> np.ndarray:
    """(N,) bool: the background points in columns that are well filled and tall."""
    columns = _xy_cell_ids(xyz, _COLUMN_WIDTH_METRES)
    layers = (heights / _LAYER_HEIGHT_METRES).astype(np.int64).clip(0, _NUM_LAYERS - 1)
    occupied = np.zeros((columns.max() + 1, _NUM_LAYERS), bool)
    occupied[columns[is_background], layers[is_background]] = True
    is_filled = occupied[:, _WALL_LAYERS].sum(axis=1) >= _MIN_FILLED_LAYERS
    is_tall = occupied[:, _LAYERS_ABOVE_FURNITURE].any(axis=1)
    return is_background & (is_filled & is_tall)[columns]


def _xy_cell_ids(xyz: np.ndarray, cell_size: float) -> np.ndarray:
    """(N,) the id of each point's square on the floor plan, small enough to index an array."""
    x, y = (((axis - axis.min()) / cell_size).astype(np.int64) for axis in xyz.T[:2])
    cell_ids = x * (y.max() + 1) + y
    if cell_ids.max() < 4 * len(cell_ids):
        return cell_ids
    return np.unique(cell_ids, return_inverse=True)[1]
