"""A scan that is larger than a room, as overlapping squares that the network takes one by one."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError, pluralise
from pvcap.geometry import downsample_to, sort_by_group
from pvcap.geometry.boxes import pair_iou
from pvcap.geometry.storeys import find_storeys
from pvcap.runtime import jit
from pvcap.runtime.progress import track
from pvcap.scene import Scene

MAX_UNTILED_SIDE = 14.0
"""In metres. A scan whose sides are no longer is read in one piece."""
MAX_TILES = 2_000
"""A scan that fills more is refused."""

# Lengths are in metres. An object of up to 4 m is whole in the tile that has its centre.
_OVERLAP = 2.0
_MAX_CORE_SIDE = MAX_UNTILED_SIDE - 2 * _OVERLAP
_CENTRE_TOLERANCE = 0.3  # two tiles may disagree on a centre by this much, and neither lose it
_MAX_POINTS_PER_TILE = 1_000_000
_MIN_POINTS_PER_TILE = 50  # fewer in a square are strays
_BOX_PADDING = np.array([0, 0, 0, 0.15, 0.15, 0.15])  # so that two boxes of a picture overlap
_DUPLICATE_IOU_SAME_CLASS = 0.2
_DUPLICATE_IOU_OTHER_CLASS = 0.5


class Tile(NamedTuple):
    """One square of a scan, with a margin of its neighbours."""

    scene: Scene
    """Its points, downsampled if they are too many."""
    core: np.ndarray
    """(2, 2) the low and the high corner of the square whose objects it reports."""
    point_indices: np.ndarray
    """The rows of the scan's points that it covers."""
    kept_of_point: np.ndarray
    """For each of those, the point of `scene` that stands for it."""
    storey: int = 0
    """The storey that it is in, from 0."""

    def reports(self, boxes: np.ndarray) -> np.ndarray:
        """(K,) which of (K, 6) `boxes` have their centre in its core."""
        centres = boxes[:, :2]
        low = self.core[0] - _CENTRE_TOLERANCE
        high = self.core[1] + _CENTRE_TOLERANCE
        return ((centres >= low) & (centres <= high)).all(axis=1)


def split_into_tiles(scene: Scene) -> Iterator[Tile]:
    """The tiles of a `scene`, storey by storey.

    Raises:
        PvcapError: If a storey fills more than `MAX_TILES`.
    """
    is_usable = len(scene.xyz) and np.isfinite(scene.xyz).all()
    storeys = find_storeys(scene.xyz) if is_usable else None
    if storeys is None or not len(storeys.cuts):
        yield from _split_storey(scene)
        return
    storey_of_point = storeys.storey_of(scene.xyz[:, 2])
    for storey in range(len(storeys.floors)):
        rows = np.flatnonzero(storey_of_point == storey)
        for tile in _split_storey(scene.with_points(rows)):
            yield tile._replace(point_indices=rows[tile.point_indices], storey=storey)


def _split_storey(scene: Scene) -> Iterator[Tile]:
    """Time and memory follow the points, however far apart they lie."""
    xy = np.ascontiguousarray(scene.xyz[:, :2].T)
    is_usable = len(scene.xyz) and np.isfinite(xy).all()  # if not, `prepare_scene` will say why
    if not is_usable or np.ptp(xy, axis=1).max() <= MAX_UNTILED_SIDE:
        yield _make_tile(scene, np.arange(len(scene.xyz)), np.array([[-np.inf], [np.inf]]))
        return

    low, high = np.percentile(xy[:, :: 1 + len(scene.xyz) // 100_000], (0.1, 99.9), axis=1)
    origin = low - 1
    extent = high - low + 2
    sides = extent / np.where(extent <= MAX_UNTILED_SIDE + 2, 1, np.ceil(extent / _MAX_CORE_SIDE))
    points_by_square = _points_by_square(xy, origin, sides)
    if not 0 < len(points_by_square) <= MAX_TILES:
        raise PvcapError(
            f"{scene.name}: its points fill {pluralise(len(points_by_square), 'tile')} of "
            f"{_MAX_CORE_SIDE:.0f} m, and the model takes 1 to {MAX_TILES:,}. "
            "Coordinates must be in metres."
        )
    for i, j in track(points_by_square, "Tiles", len(points_by_square)):
        core = origin + sides * np.array([[i, j], [i + 1, j + 1]])
        around = product((i - 1, i, i + 1), (j - 1, j, j + 1))
        rows = np.concatenate([points_by_square[key] for key in around if key in points_by_square])
        offsets = abs(xy[:, rows] - core.mean(axis=0)[:, None])
        rows = rows[(offsets <= sides[:, None] / 2 + _OVERLAP).all(axis=0)]
        yield _make_tile(scene.with_points(rows), rows, core)


def _points_by_square(
    xy: np.ndarray, origin: np.ndarray, sides: np.ndarray
) -> dict[tuple[float, float], np.ndarray]:
    """The rows of (2, N) `xy` in each square of the lattice that has enough of them."""
    i, j = np.floor((xy - origin[:, None]) / sides[:, None]).clip(-1e9, 1e9)
    keys = (i.astype(np.int64) << 32) + j.astype(np.int64)
    unique_keys, square_of_point = np.unique(keys, return_inverse=True)
    order, starts = sort_by_group(square_of_point, len(unique_keys))
    squares = {}
    for square in np.flatnonzero(np.diff(starts) >= _MIN_POINTS_PER_TILE):
        rows = order[starts[square] : starts[square + 1]]
        squares[i[rows[0]], j[rows[0]]] = rows
    return squares


def _make_tile(part: Scene, point_indices: np.ndarray, core: np.ndarray) -> Tile:
    if len(point_indices) <= _MAX_POINTS_PER_TILE or not np.isfinite(part.xyz).all():
        return Tile(part, core, point_indices, np.arange(len(point_indices)))
    kept, kept_of_point = downsample_to(part.xyz, _MAX_POINTS_PER_TILE)
    return Tile(part.with_points(kept), core, point_indices, kept_of_point)


def merge_tiles(
    boxes: np.ndarray, classes: np.ndarray, scores: np.ndarray, tile_of_box: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Keep one box of an object that several tiles have reported.

    Args:
        boxes: (D, 6) from all the tiles.
        classes: (D,).
        scores: (D,).
        tile_of_box: (D,) the number of the tile that reported each.

    Returns:
        The rows that stay, best first; and (D,) which of those stands for each box.
    """
    order = np.argsort(-scores, kind="stable")
    original = np.arange(len(order))
    if tile_of_box.any():
        original = _first_reports(boxes[order] + _BOX_PADDING, classes[order], tile_of_box[order])
    kept, object_of_box = np.unique(original, return_inverse=True)
    return order[kept], object_of_box[np.argsort(order)]


@jit.kernel
def _first_reports(boxes: np.ndarray, classes: np.ndarray, tile_of_box: np.ndarray) -> np.ndarray:
    """For each box, the earlier one of another tile that it duplicates, or else itself."""
    original = np.arange(len(boxes))
    for i in range(len(boxes)):
        for j in range(i):
            if original[j] != j or tile_of_box[i] == tile_of_box[j]:
                continue
            is_same_class = classes[i] == classes[j]
            max_iou = _DUPLICATE_IOU_SAME_CLASS if is_same_class else _DUPLICATE_IOU_OTHER_CLASS
            if pair_iou(boxes[i], boxes[j]) > max_iou:
                original[i] = j
                break
    return original
