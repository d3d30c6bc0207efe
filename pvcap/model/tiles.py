"""A scan that is larger than a room, as overlapping squares that the network takes one by one."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError, pluralise
from pvcap.geometry import downsample_to, group_order
from pvcap.geometry.boxes import pair_iou
from pvcap.runtime import jit
from pvcap.runtime.progress import track
from pvcap.scene import Scene

ROOM = 14.0
"""Metres. A scan whose sides are no longer is read in one piece."""
MAX_TILES = 2_000

_CORE, _MARGIN = 7.0, 2.0  # so an object of up to 4 m is whole in the tile that has its centre
_SLACK = 0.3  # two tiles may disagree on that centre by this much, and neither lose the object
_MOST_POINTS = 1_000_000
_FEWEST_POINTS = 50  # fewer in a square are strays
_PADDING = np.array([0, 0, 0, 0.15, 0.15, 0.15])  # so that two boxes of a picture overlap


class Tile(NamedTuple):
    scene: Scene
    core: np.ndarray
    """(2, 2): the low and the high corner of the square whose objects it reports."""
    rows: np.ndarray
    """The scan's points that it covers."""
    places: np.ndarray
    """For each of those, the point of `scene` that stands for it."""

    def owns(self, boxes: np.ndarray) -> np.ndarray:
        centres = boxes[:, :2]
        return ((centres >= self.core[0] - _SLACK) & (centres <= self.core[1] + _SLACK)).all(axis=1)


def tiles(scene: Scene) -> Iterator[Tile]:
    """Time and memory follow the points, however far apart they lie."""
    plan = np.ascontiguousarray(scene.xyz[:, :2].T)
    if not len(scene.xyz) or not np.isfinite(plan).all() or np.ptp(plan, axis=1).max() <= ROOM:
        yield _tile(scene, np.arange(len(scene.xyz)), np.array([[-np.inf], [np.inf]]))
        return
    low, high = np.percentile(plan[:, :: 1 + len(scene.xyz) // 100_000], (0.1, 99.9), axis=1)
    low, sides = low - 1, high - low + 2
    sides /= np.where(sides <= ROOM + 2, 1, np.ceil(sides / _CORE))
    x, y = np.floor((plan - low[:, None]) / sides[:, None]).clip(-1e9, 1e9)
    squares, square = np.unique(
        (x.astype(np.int64) << 32) + y.astype(np.int64), return_inverse=True
    )
    order, starts = group_order(square, len(squares))
    full = np.flatnonzero(np.diff(starts) >= _FEWEST_POINTS)
    if not 0 < len(full) <= MAX_TILES:
        raise PvcapError(
            f"{scene.name}: its points fill {pluralise(len(full), 'tile')} of {_CORE:.0f} m, and the "
            f"model takes 1 to {MAX_TILES:,}. Coordinates must be in metres."
        )
    members = {
        (x[order[starts[k]]], y[order[starts[k]]]): order[starts[k] : starts[k + 1]] for k in full
    }
    for i, j in track(members, "Tiles", len(members)):
        core = low + sides * np.array([[i, j], [i + 1, j + 1]])
        around = product((i - 1, i, i + 1), (j - 1, j, j + 1))
        rows = np.concatenate([members[near] for near in around if near in members])
        apart = abs(plan[:, rows] - core.mean(axis=0)[:, None])
        rows = rows[(apart <= sides[:, None] / 2 + _MARGIN).all(axis=0)]
        yield _tile(scene.with_points(rows), rows, core)


def once(
    boxes: np.ndarray, classes: np.ndarray, scores: np.ndarray, tile: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows, best first, without those that another tile has already reported.

    Also returns, for every row, the place among those of the one that stands for it.
    """
    order = np.argsort(-scores, kind="stable")
    first = np.arange(len(order))
    if tile.any():
        first = _first_reports(boxes[order] + _PADDING, classes[order], tile[order])
    kept, places = np.unique(first, return_inverse=True)
    return order[kept], places[np.argsort(order)]


@jit.kernel
def _first_reports(boxes: np.ndarray, classes: np.ndarray, tile: np.ndarray) -> np.ndarray:
    first = np.arange(len(boxes))
    for i in range(len(boxes)):
        for j in range(i):
            most = 0.2 if classes[i] == classes[j] else 0.5
            if first[j] == j and tile[i] != tile[j] and pair_iou(boxes[i], boxes[j]) > most:
                first[i] = j
                break
    return first


def _tile(part: Scene, rows: np.ndarray, core: np.ndarray) -> Tile:
    """`part` is those `rows` of the scan. It is thinned if it has too many points."""
    if len(rows) <= _MOST_POINTS or not np.isfinite(part.xyz).all():
        return Tile(part, core, rows, np.arange(len(rows)))
    kept, places = downsample_to(part.xyz, _MOST_POINTS)
    return Tile(part.with_points(kept), core, rows, places)
