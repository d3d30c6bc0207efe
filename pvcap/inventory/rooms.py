"""The storeys of a scan: their floors, walls and ceilings, and their sizes."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry import estimate_normals, voxel_downsample
from pvcap.geometry.shell import FLOOR, OTHER, label_shell
from pvcap.geometry.storeys import find_storeys
from pvcap.room.floor_plan import CELL_SIZE, open_complement

_VOXEL_METRES = 0.02  # finer detail is mostly noise
_MAX_FLOOR_SHARE = 0.5  # of an object's points. A flatter object, such as a mat, keeps them.
_TOP_PERCENTILE = 99.9
_MAX_FOOTPRINT_HEIGHT_METRES = 2.0  # higher points may overhang what is outside
_MAX_PLAN_CELLS = 2000  # along a side
_MIN_GAP_CELLS = 9  # narrower gaps between points are taken as scanned
_MIN_PASSAGE_CELLS = 7  # a narrower strip is a wall or a ledge


class Storey(NamedTuple):
    """The scanned part of one storey. Lengths are in metres, whatever the file's units."""

    number: int
    """From 1 for the lowest."""
    elevation: float
    """The height of its floor above the lowest floor."""
    size: tuple[float, float, float]
    """Its length and width along the walls, and the height from its floor to its highest points."""
    floor_area: float
    """In square metres, with the floor under furniture."""


class Building(NamedTuple):
    """What a scan of N points shows besides its objects."""

    storeys: list[Storey]
    """From the lowest."""
    floors: np.ndarray
    """(S,) the height of each storey's floor, in the scene's frame."""
    shell: np.ndarray
    """(N,) uint8: each point's `FLOOR`, `WALL`, `CEILING` or `OTHER`, as in `geometry.shell`."""
    instance: np.ndarray
    """(N,) int32: each point's object or -1, without the floor that a mask took in."""


def survey_building(xyz: np.ndarray, instance: np.ndarray) -> Building:
    """Find and measure a scan's storeys, and tell their floors, walls and ceilings.

    Args:
        xyz: (N, 3) float32 points in metres, with z up and the walls along the axes.
        instance: (N,) each point's object, or -1.
    """
    levels = find_storeys(xyz)
    kept_rows, voxel_of_point = voxel_downsample(xyz, _VOXEL_METRES)
    storey_of_voxel = levels.storey_of(xyz[kept_rows, 2])
    shell = np.empty(len(kept_rows), np.uint8)
    floors = levels.floors.astype(float)
    storeys = []
    for storey in range(len(floors)):
        voxels = np.flatnonzero(storey_of_voxel == storey)
        points = xyz[kept_rows[voxels]]
        shell[voxels] = label_shell(points, estimate_normals(points))
        is_floor = shell[voxels] == FLOOR
        if is_floor.any():
            floors[storey] = np.median(points[is_floor, 2])
        heights = points[:, 2] - floors[storey]
        length, width, area = _measure_footprint(points[heights < _MAX_FOOTPRINT_HEIGHT_METRES, :2])
        size = (length, width, float(np.percentile(heights, _TOP_PERCENTILE)))
        storeys.append(Storey(storey + 1, float(floors[storey] - floors[0]), size, area))

    shell = shell[voxel_of_point]
    is_floor = shell == FLOOR
    floor_shares = np.bincount(instance + 1, is_floor) / np.bincount(instance + 1).clip(1)
    is_spill = is_floor & (floor_shares < _MAX_FLOOR_SHARE)[instance + 1]
    instance = np.where(is_spill, np.int32(-1), instance)
    return Building(storeys, floors, np.where(instance < 0, shell, np.uint8(OTHER)), instance)


def _measure_footprint(xy: np.ndarray) -> tuple[float, float, float]:
    """The length, width and area of the region that (N, 2) points cover or enclose."""
    from scipy import ndimage  # on use: it is slow to import

    low, high = np.percentile(xy, (100 - _TOP_PERCENTILE, _TOP_PERCENTILE), axis=0)
    xy = xy.clip(low, high)
    cell_size = max(CELL_SIZE, float((high - low).max()) / _MAX_PLAN_CELLS)
    cells = np.rint((xy - low) / cell_size).astype(int) + _MIN_GAP_CELLS
    is_occupied = np.zeros(cells.max(axis=0) + 1 + _MIN_GAP_CELLS, bool)
    is_occupied[tuple(cells.T)] = True
    is_enclosed = ndimage.binary_fill_holes(~open_complement(is_occupied, _MIN_GAP_CELLS))
    is_inside = open_complement(~is_enclosed, _MIN_PASSAGE_CELLS)
    # A wall runs through the middle of its cells, so count the squares between cells' centres.
    squares = is_inside[1:, 1:] & is_inside[:-1, 1:] & is_inside[1:, :-1] & is_inside[:-1, :-1]
    sides = np.ptp(np.argwhere(is_inside), axis=0) * cell_size if squares.any() else high - low
    return float(sides.max()), float(sides.min()), float(squares.sum() * cell_size**2)
