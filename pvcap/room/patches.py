"""New points for the holes that removed furniture leaves in a floor or a wall."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pvcap.room.plan import kernel, widen

_TILE = 0.25  # metres; the scale at which density, height and colour are measured
_MOST_TILES = 12
_DONORS, _OFFERS = 256, 4  # points that a surface's patch may copy, and those tried for each point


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
    """New points, as dense as the old, where a grid of `cell`s wants the surface and it has none."""
    (rows, uvw), size = surface, np.multiply(wanted.shape, cell)
    if not len(rows):
        return surface
    tiles = _counts(uvw, _TILE, *(size / _TILE + 1).astype(int))
    tiles = np.sort(tiles[tiles > 0])
    sparsest = np.sqrt(size.prod() / (4 * len(arrays["xyz"])))  # bounds the patch by the scan
    spacing = min(max(_TILE / np.sqrt(tiles[len(tiles) * 2 // 3]), sparsest), *size)
    steps = [np.arange(spacing / 2, length, spacing) for length in size]
    # A cell of one point's share is often empty by chance, but hardly ever nine together.
    holes = widen(~widen(_counts(uvw, spacing, *map(len, steps)) > 0, 3), 3)
    for axis in range(2):
        wanted = wanted.take((steps[axis] / cell[axis]).astype(int), axis, mode="clip")
    holes &= wanted

    random = np.random.default_rng(len(rows))
    donors = random.integers(len(rows), size=_DONORS)
    if "normal" in arrays:  # not the points of a skirting board, or whose normals were turned over
        agreement = arrays["normal"].take(rows[donors], axis=0) @ facing
        donors = donors[agreement >= min(0.9, agreement.max() - 0.05)]
    rgb = arrays["rgb"].take(rows, axis=0) if "rgb" in arrays else np.zeros((len(rows), 3), np.uint8)
    tile = np.maximum(size / _MOST_TILES, _TILE)
    field = _smooth_field(uvw, rgb, tile, *np.ceil(size / tile + 1).astype(int))
    chance = random.random((np.count_nonzero(holes), 3), np.float32)
    points, taken = _sample(holes, spacing, chance, field, tile, donors, uvw, rgb)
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
    uvw: np.ndarray, rgb: np.ndarray, tile: np.ndarray, columns: int, rows: int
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
                    depth, near = depth + w * w * w * sums[u, v, 0], near + w * w * w * sums[u, v, 4]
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
    holes: np.ndarray,
    spacing: float,
    chance: np.ndarray,
    field: np.ndarray,
    tile: np.ndarray,
    donors: np.ndarray,
    uvw: np.ndarray,
    rgb: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A point in each hole. Of a few donors it takes the one nearest the field's colour."""
    points, taken = np.empty((3, len(chance)), np.float32), np.empty(len(chance), np.int32)
    rough, colour = np.empty(len(donors)), np.empty((len(donors) + _OFFERS, 3))
    for k in range(len(colour)):
        for channel in range(3):
            colour[k, channel] = rgb[donors[k % len(donors)], channel]
    for k, j in enumerate(donors):
        off = uvw[2, j] - _depth(field, uvw[0, j] / tile[0], uvw[1, j] / tile[1])
        rough[k] = min(max(off, -0.005), 0.005)
    i = 0
    for u in range(holes.shape[0]):
        for v in range(holes.shape[1]):
            if not holes[u, v]:
                continue
            points[0, i], points[1, i] = (u + chance[i, 0]) * spacing, (v + chance[i, 1]) * spacing
            x, y = points[0, i] / tile[0], points[1, i] / tile[1]
            a = min(int(x + chance[i, 1]), field.shape[0] - 1)  # dithered, so that no tile shows
            b = min(int(y + chance[i, 0]), field.shape[1] - 1)
            red, green, blue = field[a, b, 1], field[a, b, 2], field[a, b, 3]
            first, least = np.uint32(chance[i, 2] * len(donors)), np.uint32(2**31)
            for offer in range(_OFFERS):  # the distance, with the offer in its low bits
                k = np.uint32(first + offer)
                apart = abs(colour[k, 0] - red) + abs(colour[k, 1] - green) + abs(colour[k, 2] - blue)
                least = min(least, np.uint32(np.uint32(apart) * _OFFERS + offer))
            best = np.uint32(first + least % _OFFERS) % np.uint32(len(donors))
            points[2, i], taken[i] = _depth(field, x, y) + rough[best], donors[best]
            i += 1
    return points, taken
