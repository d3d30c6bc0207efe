"""New points for the holes that removed furniture leaves in a floor or a wall."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pvcap.room.plan import kernel, widen

_TILE = 0.25  # metres; the scale at which density, height and colour are measured
_MOST_TILES = 10
_OFFERS = 4  # donors that the points round one node of the field share
_CHANCE = np.random.default_rng(0).random((8191, 3), np.float32)  # far cheaper than drawing afresh
_DONORS = _CHANCE[:160, 0].astype(float)


class Surface(NamedTuple):
    rows: np.ndarray
    """(N,): the scan's points that it has, or that its points take all but their place from."""
    uvw: np.ndarray
    """(3, N) float32: where those lie on its plane, and how far off that."""


def fill_holes(
    surface: Surface,
    arrays: Mapping[str, np.ndarray],
    facing: tuple[float, float, float],
    wanted: np.ndarray,
    cell: tuple[float, float],
) -> Surface:
    """New points, as dense as the old, where a grid of `cell`s wants some and has none."""
    (rows, uvw), width, height = surface, len(wanted) * cell[0], wanted.shape[1] * cell[1]
    if not len(rows):
        return surface
    tiles = _counts(uvw, _TILE, int(width / _TILE) + 1, int(height / _TILE) + 1)
    tiles = np.sort(tiles[tiles > 0])
    sparsest = math.sqrt(width * height / (4 * len(arrays["xyz"])))  # bounds the patch by the scan
    spacing = min(max(_TILE / math.sqrt(tiles[len(tiles) * 2 // 3]), sparsest), width, height)
    counts = _counts(uvw, spacing, round(width / spacing), round(height / spacing))
    # A cell of one point's share is often empty by chance, but hardly ever nine together.
    holes = widen(~widen(counts > 0, 3), 3)
    for axis, length in enumerate(holes.shape):
        middles = np.arange(0.5, length) * (spacing / cell[axis])
        wanted = wanted.take(middles.astype(int), axis, mode="clip")
    holes &= wanted

    donors = (_DONORS * len(rows)).astype(int)
    if "normal" in arrays:  # not the points of a skirting board, or whose normals were turned over
        agreement = arrays["normal"].take(rows[donors], axis=0).dot(facing)
        donors = donors[agreement >= min(0.9, agreement.max() - 0.05)]
    rgb = arrays["rgb"].take(rows, axis=0) if "rgb" in arrays else np.zeros((len(rows), 3), "u1")
    tile = max(width / _MOST_TILES, _TILE), max(height / _MOST_TILES, _TILE)
    field = _smooth_field(uvw, rgb, tile, int(width / tile[0]) + 2, int(height / tile[1]) + 2)
    points = np.empty((3, np.count_nonzero(holes)), np.float32)
    taken = _sample(points, holes, spacing, _CHANCE, field, tile, donors, uvw, rgb)
    return Surface(rows.take(taken), points)


@kernel
def _counts(uvw: np.ndarray, side: float, columns: int, rows: int) -> np.ndarray:
    counts, per_metre = np.zeros((columns, rows), np.int32), 1 / side
    for i in range(uvw.shape[1]):
        u, v = int(uvw[0, i] * per_metre), int(uvw[1, i] * per_metre)
        counts[min(max(u, 0), columns - 1), min(max(v, 0), rows - 1)] += 1
    return counts


@kernel
def _smooth_field(
    uvw: np.ndarray, rgb: np.ndarray, tile: tuple[float, float], columns: int, rows: int
) -> np.ndarray:
    """(columns, rows, 4): depth and colour at the corners of tiles, by inverse distance.

    Colour is gathered from further off, because a hole's rim lies in its furniture's shadow.
    """
    sums, field = np.zeros((columns, rows, 5)), np.empty((columns, rows, 4))
    for i in range(len(rgb)):
        u, v = int(uvw[0, i] / tile[0] + 0.5), int(uvw[1, i] / tile[1] + 0.5)
        u, v = min(max(u, 0), columns - 1), min(max(v, 0), rows - 1)
        sums[u, v, 0] += uvw[2, i]
        for channel in range(3):
            sums[u, v, 1 + channel] += rgb[i, channel]
        sums[u, v, 4] += 1
    for i in range(columns):
        for j in range(rows):
            depth = red = green = blue = near = far = 0.0
            for u in range(columns):
                for v in range(rows):
                    w = 1 / (0.5 + (i - u) * (i - u) + (j - v) * (j - v))
                    depth, near = (
                        depth + w * w * w * sums[u, v, 0],
                        near + w * w * w * sums[u, v, 4],
                    )
                    red, green = red + w * sums[u, v, 1], green + w * sums[u, v, 2]
                    blue, far = blue + w * sums[u, v, 3], far + w * sums[u, v, 4]
            field[i, j, 0], field[i, j, 1] = depth / near, red / far
            field[i, j, 2], field[i, j, 3] = green / far, blue / far
    return field


@kernel
def _depth(field: np.ndarray, x: float, y: float) -> float:
    u, v = min(max(int(x), 0), field.shape[0] - 2), min(max(int(y), 0), field.shape[1] - 2)
    near = field[u, v, 0] + (y - v) * (field[u, v + 1, 0] - field[u, v, 0])
    far = field[u + 1, v, 0] + (y - v) * (field[u + 1, v + 1, 0] - field[u + 1, v, 0])
    return near + (x - u) * (far - near)


@kernel
def _sample(
    points: np.ndarray,
    holes: np.ndarray,
    spacing: float,
    chance: np.ndarray,
    field: np.ndarray,
    tile: tuple[float, float],
    donors: np.ndarray,
    uvw: np.ndarray,
    rgb: np.ndarray,
) -> np.ndarray:
    """Put one of `points` in each hole. Return its donor, which has about the field's colour."""
    taken, rough = np.empty(points.shape[1], np.int32), np.empty(len(donors))
    for k, j in enumerate(donors):
        off = uvw[2, j] - _depth(field, uvw[0, j] / tile[0], uvw[1, j] / tile[1])
        rough[k] = min(max(off, -0.005), 0.005)
    likest, i, n = _likest(field, donors, rgb), 0, 0
    for u in range(holes.shape[0]):
        for v in range(holes.shape[1]):
            if not holes[u, v]:
                continue
            points[0, i], points[1, i] = (u + chance[n, 0]) * spacing, (v + chance[n, 1]) * spacing
            x, y = points[0, i] / tile[0], points[1, i] / tile[1]
            a = min(int(x + chance[n, 1]), field.shape[0] - 1)  # dithered, so that no tile shows
            b = min(int(y + chance[n, 0]), field.shape[1] - 1)
            k = likest[a, b, int(chance[n, 2] * _OFFERS)]
            points[2, i], taken[i] = _depth(field, x, y) + rough[k], donors[k]
            i, n = i + 1, n + 1 if n + 1 < len(chance) else 0
    return taken


@kernel
def _likest(field: np.ndarray, donors: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """For each node of the field, and each of a few shares of `donors`: the nearest in colour."""
    likest = np.empty((field.shape[0], field.shape[1], _OFFERS), np.int32)
    share, colour = len(donors) // _OFFERS + 1, np.empty((3, len(donors) + _OFFERS), np.int32)
    for k in range(colour.shape[1]):
        for channel in range(3):
            colour[channel, k] = rgb[donors[k % len(donors)], channel]
    for a in range(field.shape[0]):
        for b in range(field.shape[1]):
            red, green, blue = int(field[a, b, 1]), int(field[a, b, 2]), int(field[a, b, 3])
            for offer in range(_OFFERS):
                least = 1 << 30  # the distance, with the donor in its low bits
                for k in range(np.uint32(offer * share), np.uint32((offer + 1) * share)):
                    apart = abs(colour[0, k] - red) + abs(colour[1, k] - green)
                    least = min(least, (apart + abs(colour[2, k] - blue)) * 1024 + k)
                likest[a, b, offer] = least % 1024 % len(donors)
    return likest
