"""New points for the holes that removed furniture leaves in a floor or a wall.

The surface is cut into cells that hold about one point each, and every cell of a hole gets a point
at a random spot. Its depth comes from a smooth field that is fitted to the real points. All else
(colour, normal, label and extras) is copied from a donor: a real point of the surface with about
the field's colour there. The field is kept at nodes, which are the corners of coarse tiles.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pvcap.room.floor_plan import clip_index, kernel, open_complement

_TILE_METRES = 0.25  # the scale at which density, depth and colour are measured
_MAX_TILES_PER_SIDE = 10  # of the field, whose tiles grow on a larger surface
_MAX_PATCH_RATIO = 4  # a surface gets at most this many cells for each point of the whole scan
_MAX_ROUGHNESS_METRES = 0.005  # how far a new point may lie off the smooth field
# A donor's normal has at least this cosine with the plane's, or is within the slack of the best.
_MIN_NORMAL_COSINE = 0.9
_NORMAL_COSINE_SLACK = 0.05

_NUM_DONORS = 160  # for each surface
_DONORS_PER_NODE = 4  # that the new points round one node of the field share
_DONOR_INDEX_RANGE = 1024  # above any donor's index

_RANDOM_TABLE = np.random.default_rng(0).random((8191, 3), np.float32)  # cheaper than fresh draws
_DONOR_DRAWS = _RANDOM_TABLE[:_NUM_DONORS, 0].astype(float)  # in [0, 1): which points are donors

_DEPTH, _RED, _GREEN, _BLUE, _COUNT = range(5)  # a field's channels; `_COUNT` is only in its sums


class PlanarPoints(NamedTuple):
    """Points of a floor or a wall, in that plane's coordinates."""

    indices: np.ndarray
    """(N,) each point's row in the scan. For a new point, its donor's row."""
    coords: np.ndarray
    """(3, N) float32 metres: u and v in the plane, then the depth along the plane's normal."""


def fill_holes(
    surface: PlanarPoints,
    arrays: Mapping[str, np.ndarray],
    normal: tuple[float, float, float],
    region: np.ndarray,
    cell_size: tuple[float, float],
) -> PlanarPoints:
    """Make new points, as dense as the old, wherever a surface should have points and has none.

    Args:
        surface: The real points of a floor or a wall.
        arrays: The scan's per-point arrays by name: `xyz`, and any of `rgb` and `normal`.
        normal: The plane's unit normal, pointing into the room.
        region: (U, V) bool grid from the plane's origin, of where the surface should be.
        cell_size: The size of a cell of `region` along u and v, in metres.

    Returns:
        Only the new points.
    """
    indices, coords = surface
    if not len(indices):
        return surface
    width = region.shape[0] * cell_size[0]
    height = region.shape[1] * cell_size[1]
    spacing = _point_spacing(coords, width, height, len(arrays["xyz"]))

    counts = _count_points(coords, spacing, round(width / spacing), round(height / spacing))
    # A cell of one point's share is often empty by chance, but hardly ever nine together.
    is_hole = open_complement(counts > 0, size=3)
    for axis, length in enumerate(is_hole.shape):  # resample `region` to the cells of `is_hole`
        centres = np.arange(0.5, length) * (spacing / cell_size[axis])
        region = region.take(centres.astype(int), axis, mode="clip")
    is_hole &= region

    donors = (_DONOR_DRAWS * len(indices)).astype(int)
    if "normal" in arrays:  # not the points of a skirting board, or whose normals were turned over
        cosines = arrays["normal"].take(indices[donors], axis=0).dot(normal)
        donors = donors[cosines >= min(_MIN_NORMAL_COSINE, cosines.max() - _NORMAL_COSINE_SLACK)]
    if "rgb" in arrays:
        rgb = arrays["rgb"].take(indices, axis=0)
    else:
        rgb = np.zeros((len(indices), 3), np.uint8)

    tile_u = max(width / _MAX_TILES_PER_SIDE, _TILE_METRES)
    tile_v = max(height / _MAX_TILES_PER_SIDE, _TILE_METRES)
    tile_size = tile_u, tile_v
    field = _smooth_field(coords, rgb, tile_size, int(width / tile_u) + 2, int(height / tile_v) + 2)
    new_coords = np.empty((3, np.count_nonzero(is_hole)), np.float32)
    chosen_donors = _sample_points(
        new_coords, is_hole, spacing, _RANDOM_TABLE, field, tile_size, donors, coords, rgb
    )
    return PlanarPoints(indices.take(chosen_donors), new_coords)


def _point_spacing(coords: np.ndarray, width: float, height: float, num_scan_points: int) -> float:
    """Return the side of the square that holds one point, where the surface was scanned well."""
    num_u = int(width / _TILE_METRES) + 1
    num_v = int(height / _TILE_METRES) + 1
    counts = _count_points(coords, _TILE_METRES, num_u, num_v)
    counts = np.sort(counts[counts > 0])
    spacing = _TILE_METRES / math.sqrt(counts[len(counts) * 2 // 3])  # a fairly full tile
    min_spacing = math.sqrt(width * height / (_MAX_PATCH_RATIO * num_scan_points))
    return min(max(spacing, min_spacing), width, height)


@kernel
def _count_points(coords: np.ndarray, cell_size: float, num_u: int, num_v: int) -> np.ndarray:
    counts = np.zeros((num_u, num_v), np.int32)
    cells_per_metre = 1 / cell_size
    for i in range(coords.shape[1]):
        u = clip_index(int(coords[0, i] * cells_per_metre), num_u)
        v = clip_index(int(coords[1, i] * cells_per_metre), num_v)
        counts[u, v] += 1
    return counts


@kernel
def _smooth_field(
    coords: np.ndarray, rgb: np.ndarray, tile_size: tuple[float, float], num_u: int, num_v: int
) -> np.ndarray:
    """Return (num_u, num_v, 4) depth and colour at the tiles' corners, by inverse distance.

    Colour is gathered from further off, because a hole's rim lies in its furniture's shadow.
    """
    sums = np.zeros((num_u, num_v, 5))
    for i in range(len(rgb)):
        u = clip_index(int(coords[0, i] / tile_size[0] + 0.5), num_u)
        v = clip_index(int(coords[1, i] / tile_size[1] + 0.5), num_v)
        sums[u, v, _DEPTH] += coords[2, i]
        for channel in range(3):
            sums[u, v, _RED + channel] += rgb[i, channel]
        sums[u, v, _COUNT] += 1

    field = np.empty((num_u, num_v, 4))
    for i in range(num_u):
        for j in range(num_v):
            depth = red = green = blue = depth_total = colour_total = 0.0
            for u in range(num_u):
                for v in range(num_v):
                    colour_weight = 1 / (0.5 + (i - u) * (i - u) + (j - v) * (j - v))
                    depth_weight = colour_weight * colour_weight * colour_weight
                    depth += depth_weight * sums[u, v, _DEPTH]
                    depth_total += depth_weight * sums[u, v, _COUNT]
                    red += colour_weight * sums[u, v, _RED]
                    green += colour_weight * sums[u, v, _GREEN]
                    blue += colour_weight * sums[u, v, _BLUE]
                    colour_total += colour_weight * sums[u, v, _COUNT]
            field[i, j, _DEPTH] = depth / depth_total
            field[i, j, _RED] = red / colour_total
            field[i, j, _GREEN] = green / colour_total
            field[i, j, _BLUE] = blue / colour_total
    return field


@kernel
def _interpolate_depth(field: np.ndarray, x: float, y: float) -> float:
    """Interpolate the field's depth bilinearly at (x, y), which are measured in tiles."""
    u = clip_index(int(x), field.shape[0] - 1)
    v = clip_index(int(y), field.shape[1] - 1)
    left = field[u, v, _DEPTH]
    left += (y - v) * (field[u, v + 1, _DEPTH] - left)
    right = field[u + 1, v, _DEPTH]
    right += (y - v) * (field[u + 1, v + 1, _DEPTH] - right)
    return left + (x - u) * (right - left)


@kernel
def _sample_points(
    new_coords: np.ndarray,
    is_hole: np.ndarray,
    spacing: float,
    random_table: np.ndarray,
    field: np.ndarray,
    tile_size: tuple[float, float],
    donors: np.ndarray,
    coords: np.ndarray,
    rgb: np.ndarray,
) -> np.ndarray:
    """Put one of `new_coords` in each cell of a hole, and return each new point's donor.

    `donors` and the result index the surface's real points, which `coords` and `rgb` describe.
    """
    roughness = np.empty(len(donors))  # how far each donor is off the smooth field
    for k, donor in enumerate(donors):
        x = coords[0, donor] / tile_size[0]
        y = coords[1, donor] / tile_size[1]
        residual = coords[2, donor] - _interpolate_depth(field, x, y)
        roughness[k] = min(max(residual, -_MAX_ROUGHNESS_METRES), _MAX_ROUGHNESS_METRES)
    node_donors = _match_donors_by_colour(field, donors, rgb)

    chosen_donors = np.empty(new_coords.shape[1], np.int32)
    point = draw = 0
    for u in range(is_hole.shape[0]):
        for v in range(is_hole.shape[1]):
            if not is_hole[u, v]:
                continue
            jitter_u, jitter_v = random_table[draw, 0], random_table[draw, 1]
            choice = int(random_table[draw, 2] * _DONORS_PER_NODE)
            new_coords[0, point] = (u + jitter_u) * spacing
            new_coords[1, point] = (v + jitter_v) * spacing
            x = new_coords[0, point] / tile_size[0]
            y = new_coords[1, point] / tile_size[1]
            node_u = min(int(x + jitter_v), field.shape[0] - 1)  # dithered, so that no tile shows
            node_v = min(int(y + jitter_u), field.shape[1] - 1)
            k = node_donors[node_u, node_v, choice]
            new_coords[2, point] = _interpolate_depth(field, x, y) + roughness[k]
            chosen_donors[point] = donors[k]
            point += 1
            draw = draw + 1 if draw + 1 < len(random_table) else 0
    return chosen_donors


@kernel
def _match_donors_by_colour(field: np.ndarray, donors: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Split the donors into groups, and give each node the nearest in colour from every group.

    Returns:
        (num_u, num_v, _DONORS_PER_NODE) int32 indices into `donors`.
    """
    group_size = len(donors) // _DONORS_PER_NODE + 1
    colours = np.empty((3, len(donors) + _DONORS_PER_NODE), np.int32)  # the last group wraps round
    for k in range(colours.shape[1]):
        for channel in range(3):
            colours[channel, k] = rgb[donors[k % len(donors)], channel]

    node_donors = np.empty((field.shape[0], field.shape[1], _DONORS_PER_NODE), np.int32)
    for u in range(field.shape[0]):
        for v in range(field.shape[1]):
            red = int(field[u, v, _RED])
            green = int(field[u, v, _GREEN])
            blue = int(field[u, v, _BLUE])
            for group in range(_DONORS_PER_NODE):
                best_key = 1 << 30  # a key is a distance, with the donor in its low bits
                for k in range(np.uint32(group * group_size), np.uint32((group + 1) * group_size)):
                    distance = abs(colours[0, k] - red)
                    distance += abs(colours[1, k] - green)
                    distance += abs(colours[2, k] - blue)
                    best_key = min(best_key, distance * _DONOR_INDEX_RANGE + k)
                node_donors[u, v, group] = best_key % _DONOR_INDEX_RANGE % len(donors)
    return node_donors
