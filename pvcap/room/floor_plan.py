"""A scan's floor plan: an occupancy grid, seen from above, with one bit for each height layer.

A plan is a (NUM_ROLES, X, Y) uint32 array. Bit `k` of `plan[role, u, v]` is set if the scan has a
point of that role (floor, wall, ceiling, loose or object) in cell (u, v) and height layer `k`.
Heights are measured from the local floor, so a sloping floor stays in layer 0.
"""

import numpy as np

from pvcap.geometry.floor import floor_height
from pvcap.geometry.shell import FLOOR, OTHER, WALL
from pvcap.runtime import jit

CELL_SIZE = 0.05
"""The side of a cell of the plan, in metres."""
LAYER_HEIGHT = 0.1
"""The height of a layer, in metres. The top layer also takes everything above it."""
NUM_LAYERS = 32
"""The number of layers: one for each bit of a cell."""
ALL_LAYERS = 2**NUM_LAYERS - 1
"""The value of a cell that is occupied at every height."""

LOOSE = OTHER
"""The role of a point that is not floor, wall or ceiling, and belongs to no annotated object."""
OBJECT = OTHER + 1
"""The role of a point of an annotated object."""
NUM_ROLES = OBJECT + 1
"""The number of roles: `FLOOR`, `WALL`, `CEILING`, `LOOSE` and `OBJECT`."""

_FLOOR_TILE_METRES = 0.25  # the floor's height is measured in tiles of this size
_FLOOR_POINTS_PER_SQUARE_METRE = 200  # a dozen for each tile will do
_MIN_TILE_POINTS = 3  # a tile with fewer takes its height from another
_MAX_FLOOR_RELIEF_METRES = 3  # heights are clipped to this far from the floor's mean
_TILE_KEY_SPACING = 8  # over twice the relief, so that two tiles' sort keys never interleave

_MIN_GAP_CELLS = 9  # narrower gaps between points are taken as scanned
_MIN_PASSAGE_CELLS = 5  # a narrower strip is a ledge, and no part of the room
_FURNITURE_LAYERS = 2**12 - 1  # a mask of the lowest 1.2 m, where objects stand on a floor
_MIN_FLOOR_SQUARE_METRES = 0.5  # that a region needs to count as part of the room

kernel = jit.kernel(error_model="numpy", fastmath={"arcp"})
"""Compiles a function with Numba, without checks for division by zero.

Those checks would keep every call's reference counting alive.
"""


@kernel
def rasterise(
    xyz: np.ndarray,
    roles: np.ndarray,
    origin: np.ndarray,
    plan: np.ndarray,
    floor_grid: np.ndarray,
    floor_box: np.ndarray,
) -> np.ndarray:
    """Mark the cell and layer of every point in a plan.

    Args:
        xyz: (N, 3) float32 points, in metres.
        roles: (N,) uint8 role of each point.
        origin: (2,) low corner of the plan.
        plan: (NUM_ROLES, X, Y) uint32 plan, changed in place.
        floor_grid: Floor heights across `floor_box`.
        floor_box: (6,) centre and size of what `floor_grid` covers.

    Returns:
        (N,) float32 height of each point above the floor.
    """
    heights = np.empty(len(xyz), np.float32)
    for i in range(len(xyz)):
        x, y = xyz[i, 0], xyz[i, 1]
        heights[i] = xyz[i, 2] - floor_height(floor_grid, floor_box, x, y)
        u, v = cell_index(plan[0], origin, x, y)
        plan[roles[i], u, v] |= np.uint32(1 << layer_index(heights[i]))
    return heights


@kernel
def clip_index(index: int, length: int) -> int:
    """Clip `index` into the valid range for an axis of this `length`."""
    return min(max(index, 0), length - 1)


@kernel
def cell_index(grid: np.ndarray, origin: np.ndarray, x: float, y: float) -> tuple[int, int]:
    """Return the cell under a point, or the nearest border cell if the point is off the plan.

    Args:
        grid: Any (X, Y) array over the plan. Only its shape is read.
        origin: (2,) low corner of the plan.
        x: The point's x, in metres.
        y: The point's y, in metres.
    """
    u = int((x - origin[0]) * (1 / CELL_SIZE))
    v = int((y - origin[1]) * (1 / CELL_SIZE))
    return clip_index(u, grid.shape[0]), clip_index(v, grid.shape[1])


@kernel
def layer_index(height: float) -> int:
    """Return the layer that holds `height`, which is in metres above the floor."""
    return min(max(int(height * (1 / LAYER_HEIGHT)), 0), NUM_LAYERS - 1)


@kernel
def plan_origin(box: np.ndarray) -> np.ndarray:
    """Return the (2,) float64 low corner of the plan that covers `box`, a (6,) centre and size."""
    origin = np.empty(2)
    origin[0] = box[0] - box[3] / 2
    origin[1] = box[1] - box[4] / 2
    return origin


def median_floor_grid(floor_xyz: np.ndarray, box: np.ndarray, mean_height: float) -> np.ndarray:
    """Measure the floor's height as the median of its points in each tile of a grid.

    Args:
        floor_xyz: (N, 3) points of the floor, in metres.
        box: (6,) centre and size of what the grid covers.
        mean_height: The floor's rough height. Without points, every tile gets this.

    Returns:
        A 2D float32 grid of heights. A tile with too few points copies the nearest with enough.
    """
    from scipy import ndimage  # on use: mixing from a store never needs it

    shape = np.ceil(box[3:5] / _FLOOR_TILE_METRES).astype(int)
    if not len(floor_xyz):
        return np.full(shape, mean_height, np.float32)
    stride = len(floor_xyz) // int(_FLOOR_POINTS_PER_SQUARE_METRE * box[3] * box[4]) + 1
    points = floor_xyz[::stride]
    u = ((points[:, 0] - box[0]) / box[3] + 0.5) * shape[0]
    v = ((points[:, 1] - box[1]) / box[4] + 0.5) * shape[1]
    tiles = u.astype(int).clip(0, shape[0] - 1) * shape[1] + v.astype(int).clip(0, shape[1] - 1)
    counts = np.bincount(tiles, minlength=shape.prod())

    # One sort, of keys that combine tile and height, puts every tile's heights in order.
    relief = (points[:, 2] - mean_height).clip(-_MAX_FLOOR_RELIEF_METRES, _MAX_FLOOR_RELIEF_METRES)
    keys = np.sort(_TILE_KEY_SPACING * tiles + relief)
    middles = (counts.cumsum() - (counts + 1) // 2).clip(max=len(points) - 1)
    medians = keys[middles] - _TILE_KEY_SPACING * np.arange(len(counts)) + mean_height

    is_sparse = counts.reshape(shape) < min(_MIN_TILE_POINTS, counts.max())
    nearest = ndimage.distance_transform_edt(is_sparse, return_distances=False, return_indices=True)
    return medians.reshape(shape)[tuple(nearest)].astype(np.float32)


def find_scanned_area(plan: np.ndarray) -> np.ndarray:
    """Find the cells that have floor, or furniture or a wall that would hide the floor.

    Args:
        plan: (NUM_ROLES, X, Y) uint32 plan.

    Returns:
        (X, Y) bool mask, with narrow gaps closed and enclosed holes filled.
    """
    from scipy import ndimage

    furniture = (plan[LOOSE] | plan[OBJECT]) & _FURNITURE_LAYERS
    is_occupied = (plan[FLOOR] | plan[WALL] | furniture) > 0
    # The border cells have collected every point that lies beyond the plan.
    is_occupied[[0, -1]] = False
    is_occupied[:, [0, -1]] = False
    empty_regions, _ = ndimage.label(open_complement(is_occupied, _MIN_GAP_CELLS))
    outside_region = max(empty_regions[0, 0], 1)
    return empty_regions != outside_region


def find_interior(plan: np.ndarray, is_scanned: np.ndarray, is_wall: np.ndarray) -> np.ndarray:
    """Find the part of the scanned area that is reached from its floor without crossing a wall.

    Args:
        plan: (NUM_ROLES, X, Y) uint32 plan.
        is_scanned: (X, Y) bool mask from `find_scanned_area`.
        is_wall: (X, Y) bool mask of the cells that a wall's line runs through.

    Returns:
        (X, Y) bool mask of the room's interior.
    """
    from scipy import ndimage

    regions, num_regions = ndimage.label(open_complement(~is_scanned | is_wall, _MIN_PASSAGE_CELLS))
    has_floor = dilate(plan[FLOOR] > 0, size=3)
    floor_areas = np.bincount(regions[has_floor], minlength=num_regions + 1) * CELL_SIZE**2
    if not floor_areas[1:].any():  # no floor was labelled
        floor_areas = np.bincount(regions.ravel()) * CELL_SIZE**2
    floor_areas[0] = 0  # region 0 is the walls and the outside
    min_area = max(min(_MIN_FLOOR_SQUARE_METRES, floor_areas.max()), CELL_SIZE**2)
    return (floor_areas >= min_area).take(regions)


def open_complement(mask: np.ndarray, size: int) -> np.ndarray:
    """Return the morphological opening of `~mask`: the gaps that a whole square fits into.

    Args:
        mask: 2D bool array.
        size: The square's side in cells, which must be odd.
    """
    return dilate(~dilate(mask, size), size)


def dilate(mask: np.ndarray, size: int) -> np.ndarray:
    """Dilate a mask by a square. Shifting the flattened array is far faster than SciPy's way.

    Args:
        mask: 2D bool array.
        size: The square's side in cells, which must be odd.
    """
    radius = size // 2
    num_rows, num_columns = mask.shape
    padded = np.zeros((num_rows, num_columns + radius), bool)  # so that no row spills into the next
    padded[:, :num_columns] = mask
    flat = padded.ravel()
    for stride in (1, num_columns + radius):  # along the rows, then along the columns
        before = flat.copy()
        for shift in range(stride, (radius + 1) * stride, stride):
            flat[shift:] |= before[:-shift]
            flat[:-shift] |= before[shift:]
    return padded[:, :num_columns].copy()
