"""A scan from above: for each cell of the floor plan, the heights at which it has points."""

import numpy as np

from pvcap.geometry.floor import floor_height
from pvcap.geometry.shell import FLOOR, OTHER, WALL
from pvcap.runtime import jit

CELL = 0.05
"""Metres across a cell of the plan."""
LAYER = 0.1
"""Metres of height, above the local floor, for each bit of a cell. The last bit has the rest."""
LAYERS = 32
SOLID = 2**LAYERS - 1

LOOSE, OBJECT = OTHER, OTHER + 1
"""The roles of points, after floor, wall and ceiling. A loose one is of no object either."""

_TILE = 0.25  # metres; the floor's height is measured in tiles of this size
_GAPS = 9  # cells; narrower gaps between points are taken as scanned
_NARROWEST = 5  # cells; a narrower strip is a ledge, and no part of the room
_LOW = 2**12 - 1  # the layers of things that stand on a floor
_LEAST_FLOOR = 0.5  # square metres

kernel = jit.kernel(error_model="numpy", fastmath={"arcp"})
"""Without checks for division by zero, which would keep every call's reference counting alive."""


@kernel
def rasterise(
    xyz: np.ndarray,
    role: np.ndarray,
    origin: np.ndarray,
    plan: np.ndarray,
    floor: np.ndarray,
    box: np.ndarray,
) -> np.ndarray:
    """Set the bits of `plan`, (roles, X, Y) uint32. Return each point's height above the floor."""
    height = np.empty(len(xyz), np.float32)
    for i in range(len(xyz)):
        x, y = xyz[i, 0], xyz[i, 1]
        height[i] = xyz[i, 2] - floor_height(floor, box, x, y)
        u, v = cell_of(plan[0], origin, x, y)
        plan[role[i], u, v] |= np.uint32(1 << layer_of(height[i]))
    return height


@kernel
def cell_of(grid: np.ndarray, origin: np.ndarray, x: float, y: float) -> tuple[int, int]:
    """The cell under (x, y), or the nearest at the rim."""
    u, v = int((x - origin[0]) * (1 / CELL)), int((y - origin[1]) * (1 / CELL))
    return min(max(u, 0), grid.shape[0] - 1), min(max(v, 0), grid.shape[1] - 1)


@kernel
def layer_of(height: float) -> int:
    return min(max(int(height * (1 / LAYER)), 0), LAYERS - 1)


@kernel
def origin_of(box: np.ndarray) -> np.ndarray:
    """(2,): the low corner of the plan that covers `box`."""
    origin = np.empty(2)
    origin[0], origin[1] = box[0] - box[3] / 2, box[1] - box[4] / 2
    return origin


def ground_heights(floor: np.ndarray, box: np.ndarray, otherwise: float) -> np.ndarray:
    """A grid across `box`: the median of the `floor`'s points in each tile, or the nearest."""
    from scipy import ndimage

    floor = floor[:: len(floor) // int(200 * box[3] * box[4]) + 1]  # a dozen for each tile will do
    shape = np.ceil(box[3:5] / _TILE).astype(int)
    u, v = (((floor[:, k] - box[k]) / box[3 + k] + 0.5) * shape[k] for k in range(2))
    tile = u.astype(int).clip(0, shape[0] - 1) * shape[1] + v.astype(int).clip(0, shape[1] - 1)
    counts = np.bincount(tile, minlength=shape.prod())
    if not len(floor):
        return np.full(shape, otherwise, np.float32)
    by_height = np.sort(8 * tile + (floor[:, 2] - otherwise).clip(-3, 3))
    medians = by_height[(counts.cumsum() - (counts + 1) // 2).clip(max=len(floor) - 1)]
    medians = (medians - 8 * np.arange(len(counts)) + otherwise).reshape(shape)
    unsure = counts.reshape(shape) < min(3, counts.max())
    nearest = ndimage.distance_transform_edt(unsure, return_distances=False, return_indices=True)
    return medians[tuple(nearest)].astype(np.float32)


def scanned_area(plan: np.ndarray) -> np.ndarray:
    """(X, Y) bool: where there is floor, or furniture or a wall that would hide it."""
    from scipy import ndimage  # on use: mixing from a store never needs it

    seen = (plan[FLOOR] | plan[WALL] | (plan[LOOSE] | plan[OBJECT]) & _LOW) > 0
    seen[[0, -1]] = seen[:, [0, -1]] = False  # the rim has all that lies beyond the plan
    parts, _ = ndimage.label(widen(~widen(seen, _GAPS), _GAPS))
    return parts != max(parts[0, 0], 1)


def outline(plan: np.ndarray, area: np.ndarray, barrier: np.ndarray) -> np.ndarray:
    """(X, Y) bool: the part of `area` that is reached from its floor without crossing a wall."""
    from scipy import ndimage

    parts, count = ndimage.label(widen(~widen(~area | barrier, _NARROWEST), _NARROWEST))
    floor = np.bincount(parts[widen(plan[FLOOR] > 0, 3)], minlength=count + 1) * CELL**2
    if not floor[1:].any():  # no floor was labelled
        floor = np.bincount(parts.ravel()) * CELL**2
    floor[0] = 0
    return (floor >= max(min(_LEAST_FLOOR, floor.max()), CELL**2)).take(parts)


def widen(mask: np.ndarray, size: int) -> np.ndarray:
    """Dilate by a square of an odd `size`, by shifting whole rows: far faster than SciPy's way."""
    reach, (rows, columns) = size // 2, mask.shape
    padded = np.zeros((rows, columns + reach), bool)
    padded[:, :columns] = mask
    flat = padded.ravel()
    for stride in (1, columns + reach):
        before = flat.copy()
        for step in range(stride, (reach + 1) * stride, stride):
            flat[step:] |= before[:-step]
            flat[:-step] |= before[step:]
    return padded[:, :columns].copy()
