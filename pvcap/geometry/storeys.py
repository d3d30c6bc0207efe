"""Find the storeys of a scan, from its geometry alone.

An upper floor is a horizontal surface that is a room's height above the floor below, has a room on
it, and closes off the space beneath. A ceiling has no room on it. A loft bed, a shelf or a gallery
leaves most of the space beneath it open.
"""

from typing import NamedTuple

import numpy as np

from pvcap.geometry.normal_estimation import estimate_normals
from pvcap.geometry.points import voxel_downsample

_MIN_STOREY_METRES = 2.1  # from one floor to the next
_MIN_HEADROOM_METRES = 1.3  # that is scanned above a floor
MIN_STACK_METRES = _MIN_STOREY_METRES + _MIN_HEADROOM_METRES
"""A scan that is less high has one storey."""

_MAX_STACK_METRES = 300  # above the lowest floor. Higher points are strays.
_SPACING_METRES = 0.08  # of the points that are looked at
_MAX_POINTS_FOR_HEIGHT = 20_000
_ROBUST_PERCENTILES = (0.5, 99.5)
# Bounds on |z| of the unit normal of a horizontal surface, and of a vertical one.
_MIN_HORIZONTAL_NORMAL_Z = 0.85
_MAX_VERTICAL_NORMAL_Z = 0.3

_BIN_METRES = 0.05  # of the histogram of heights
_FLOOR_BINS = 5  # that an uneven floor spreads over
_MIN_FLOOR_SQUARE_METRES = 0.8
_MIN_LOWEST_FLOOR_SHARE = 0.15  # of the fullest level in the lowest metre
_MAX_THIN_SLAB_METRES = 0.35  # a level this near above another is a floor over its ceiling
_MIN_SLAB_TOP_SHARE = 0.35  # of that ceiling's area
_CUT_DEPTHS_METRES = np.arange(0.05, 0.61, _BIN_METRES)  # below a floor
_MAX_SLAB_DENSITY_SHARE = 0.25  # of the points that a height within the room has

_WALL_BANDS_METRES = np.linspace(0.1, _MIN_HEADROOM_METRES, 8)  # the edges, above a floor
_MIN_BAND_SHARE = 0.2  # of the vertical surface that a band has on average
_MIN_WALL_TO_FLOOR_AREA = 0.1
_FURNITURE_METRES = 1.2  # above a floor. Lower tops hide the floor, and so stand in for it.
_PLAN_CELL_METRES = 0.25
_MAX_WARP_METRES = 0.25  # of a scanned floor, up or down
_MAX_SLAB_METRES = 0.6  # from a ceiling to the floor above
_MIN_ROOM_SQUARE_METRES = 2.0  # a narrower space is a shaft or a chimney
_MIN_CLOSED_SHARE = 0.6  # of the plan within the walls
_MIN_BARE_FLOOR_SHARE = 0.2  # of the closed part
_OUTLINE_ANGLES = np.arange(8) * np.pi / 8  # the walls' outline has two sides across each


class Storeys(NamedTuple):
    """The S storeys of a scan, from the lowest."""

    floors: np.ndarray
    """(S,) the height of each floor, in metres."""
    cuts: np.ndarray
    """(S - 1,) the heights at which one storey ends and the next begins."""

    def storey_of(self, heights: np.ndarray) -> np.ndarray:
        """Return the (N,) storey, counted from 0, at each of (N,) `heights` in metres."""
        return np.searchsorted(self.cuts, heights)


def find_storeys(xyz: np.ndarray) -> Storeys:
    """Find the storeys of a scan. A single room has one, however tall it is.

    Args:
        xyz: (N, 3) finite points in metres, with z up. There is at least one.
    """
    heights = xyz[:: 1 + len(xyz) // _MAX_POINTS_FOR_HEIGHT, 2]
    bottom, top = np.percentile(heights, _ROBUST_PERCENTILES)
    if top - bottom < MIN_STACK_METRES:
        return Storeys(np.array([bottom]), np.empty(0))
    kept_rows, _ = voxel_downsample(xyz, _SPACING_METRES)
    sample = xyz[kept_rows]
    return find_storeys_in_sample(sample, estimate_normals(sample), _SPACING_METRES)


def find_storeys_in_sample(xyz: np.ndarray, normal: np.ndarray, spacing: float) -> Storeys:
    """Find the storeys of a scan that has been downsampled to one point in each voxel.

    Args:
        xyz: (N, 3) points in metres, with z up.
        normal: (N, 3) unit normals, each of which may face either way.
        spacing: The side of a voxel, in metres.
    """
    bottom = np.percentile(xyz[:, 2], _ROBUST_PERCENTILES[0])
    tops = xyz[abs(normal[:, 2]) > _MIN_HORIZONTAL_NORMAL_Z]
    sides = xyz[abs(normal[:, 2]) < _MAX_VERTICAL_NORMAL_Z]
    levels, areas = _find_levels(tops[:, 2], bottom, spacing)

    is_low = levels < bottom + 1
    is_large = areas >= _MIN_LOWEST_FLOOR_SHARE * areas[is_low].max(initial=0)
    floors = [levels[is_low & is_large].min() if is_low.any() else bottom]
    cuts = []
    has_room = np.array(
        [
            _has_walls(sides[:, 2] - level, area / spacing**2)
            for level, area in zip(levels, areas, strict=True)
        ],
        bool,
    )
    levels = levels[has_room]
    areas = areas[has_room]
    for level, area in zip(levels, areas, strict=True):
        is_just_above = (levels > level) & (levels <= level + _MAX_THIN_SLAB_METRES)
        is_ceiling = (areas[is_just_above] > _MIN_SLAB_TOP_SHARE * area).any()
        if is_ceiling or level < floors[-1] + _MIN_STOREY_METRES:
            continue
        if _closes_off(tops, sides, level, floors[-1], spacing):
            floors.append(level)
            cuts.append(_find_cut(xyz[:, 2], level))
    return Storeys(np.array(floors), np.array(cuts))


def _find_levels(
    heights: np.ndarray, bottom: float, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rising heights at which horizontal surfaces crowd, and the square metres at each."""
    start = bottom - _FLOOR_BINS * _BIN_METRES
    heights = heights[(heights > start) & (heights < bottom + _MAX_STACK_METRES)]
    bins = ((heights - start) / _BIN_METRES).astype(int)
    counts = np.bincount(bins, minlength=bins.max(initial=0) + _FLOOR_BINS)
    smoothed = np.convolve(counts, [1, 2, 1], "same")
    is_peak = (smoothed > np.roll(smoothed, 1)) & (smoothed >= np.roll(smoothed, -1))
    areas = np.convolve(counts, np.ones(_FLOOR_BINS), "same") * spacing**2
    peaks = np.flatnonzero(is_peak & (areas >= _MIN_FLOOR_SQUARE_METRES))
    return start + (peaks + 0.5) * _BIN_METRES, areas[peaks]


def _has_walls(side_heights: np.ndarray, num_floor_points: float) -> bool:
    """Whether vertical surfaces, at these heights above a level, rise from it as in a room."""
    counts, _ = np.histogram(side_heights, _WALL_BANDS_METRES)
    is_unbroken = counts.min() > _MIN_BAND_SHARE * counts.mean()
    return is_unbroken and counts.sum() > _MIN_WALL_TO_FLOOR_AREA * num_floor_points


def _closes_off(
    tops: np.ndarray, sides: np.ndarray, level: float, floor_below: float, spacing: float
) -> bool:
    """Whether, within the walls that rise from a level, little of the floor below is in view."""
    side_heights = sides[:, 2] - level
    walls = sides[(side_heights > _WALL_BANDS_METRES[0]) & (side_heights < _MIN_STOREY_METRES)]
    directions = np.array([np.cos(_OUTLINE_ANGLES), np.sin(_OUTLINE_ANGLES)])
    low, high = np.percentile(walls[:, :2] @ directions, _ROBUST_PERCENTILES, axis=0)
    tops = tops[tops[:, 2] > floor_below - _MAX_WARP_METRES]
    tops = tops[tops[:, 2] < level + _FURNITURE_METRES]
    along = tops[:, :2] @ directions
    tops = tops[((along > low) & (along < high)).all(axis=1)]

    cell_size = max(_PLAN_CELL_METRES, 2 * spacing)
    _, cell_of_point = voxel_downsample(tops * [1, 1, 0], cell_size)
    heights = tops[:, 2] - level
    num_seen = len(np.unique(cell_of_point))
    num_closed = len(np.unique(cell_of_point[heights > -_MAX_SLAB_METRES]))
    num_bare = len(np.unique(cell_of_point[abs(heights) < _MAX_WARP_METRES]))
    return (
        num_closed * cell_size**2 > _MIN_ROOM_SQUARE_METRES
        and num_closed > _MIN_CLOSED_SHARE * num_seen
        and num_bare > _MIN_BARE_FLOOR_SHARE * num_closed
    )


def _find_cut(heights: np.ndarray, floor: float) -> float:
    """The first nearly empty height under a floor, which is within the slab."""
    candidates = floor - _CUT_DEPTHS_METRES
    counts = np.array([(abs(heights - cut) < _BIN_METRES / 2).sum() for cut in candidates])
    is_in_room = (heights > floor + _WALL_BANDS_METRES[0]) & (
        heights < floor + _MIN_HEADROOM_METRES
    )
    usual_count = is_in_room.sum() * _BIN_METRES / _MIN_HEADROOM_METRES
    is_empty = counts <= max(counts.min(), _MAX_SLAB_DENSITY_SHARE * usual_count)
    return candidates[is_empty.argmax()]
