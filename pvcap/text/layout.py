"""How badly boxes fit a relation or a place: 0 if well, and 1 more for each e-fold in the odds.

The numbers were settled on people's sentences, as docs/pseudocap.md tells. No box is a wall, so the
walls are taken to lie round them all.
"""

from typing import NamedTuple

import numpy as np

from pvcap.text.claims import Claim


class _Reach(NamedTuple):
    """Of the gap between two boxes, in metres."""

    free: float
    per_misfit: float
    most: float = np.inf
    """Beyond this, the relation is ruled out."""


_REACH = {
    "on": _Reach(0.05, 0.4, 0.9),
    **dict.fromkeys(["above", "under"], _Reach(0.05, 0.3, 0.9)),
    **dict.fromkeys(["beside", "end"], _Reach(0.2, 0.35, 1.3)),
    **dict.fromkeys(["middle", "corner"], _Reach(0.2, 0.35)),
    **dict.fromkeys(["near", "between"], _Reach(0.3, 0.4, 2.1)),
    **dict.fromkeys(["left", "right"], _Reach(0.2, 0.5, 2.2)),
    **dict.fromkeys(["front", "fronted", "behind"], _Reach(0.2, 0.35, 2.0)),
    **dict.fromkeys(["around", "facing"], _Reach(0.5, 1.5)),
    "with": _Reach(0.1, 0.4),
    "across": _Reach(1.0, 3.0),
}
STRICT = frozenset(relation for relation, reach in _REACH.items() if reach.most < np.inf)
"""The relations that boxes can rule out."""
_WORST_PLACE = 4
_TRIED = 6  # of the things on each side, for `between`


class _Pairs(NamedTuple):
    """Each is (rows, anchors, ...)."""

    offsets: np.ndarray
    """From the anchor's centre."""
    apart: np.ndarray
    """Between the boxes along each axis, and negative where they overlap."""
    gaps: np.ndarray
    """On the floor plan."""


def _flat(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


class Layout:
    def __init__(self, boxes: np.ndarray) -> None:
        self._centres, self._halves = boxes[:, :3], boxes[:, 3:] / 2
        self._low, self._high = self._centres - self._halves, self._centres + self._halves
        self._room = self._low.min(axis=0, initial=np.inf), self._high.max(axis=0, initial=-np.inf)
        low, high, spots = self._room[0][:2], self._room[1][:2], self._centres[:, :2]
        middle = 0.8 * spots.sum(axis=0) / max(len(spots), 1) + 0.1 * (low + high)
        self._gaze = 2 * (spots - middle) / (high - low).clip(0.1)
        self._gaze += 0.4 * (np.exp((spots - high) / 1.5) - np.exp((low - spots) / 1.5))
        """Toward each, from inside the room. It is short where a speaker could be on any side."""

    def nearest(self, row: int) -> np.ndarray:
        """All the others, in order."""
        apart = self._pairs(np.array([row]), np.arange(len(self._low))).apart[0]
        order = np.argsort(np.linalg.norm(apart.clip(0), axis=1), kind="stable")
        return order[order != row]

    def allows(self, relation: str, row: int, sides: list[np.ndarray], slack: float) -> bool:
        """Whether a `STRICT` relation can hold with some anchor of each side. `between` has two.

        The gaps may be `slack` times as wide as they usually may.
        """
        ways = []
        for anchors in sides:
            [offsets], _, [gaps] = self._pairs(np.array([row]), anchors)
            rise, sunk = offsets[:, 2], self._low[anchors, 2] - self._low[row, 2] > 0.15
            wrong = {"on": sunk & (rise < 0), "above": rise < -0.3, "under": rise > 0.5}
            near = (gaps < slack * _REACH[relation].most) > wrong.get(relation, False)
            if not near.any():
                return False
            ways.append(
                (offsets / _flat(offsets)[:, None].clip(1e-6))[near, :2] * (gaps[near, None] > 0)
            )
        return len(ways) < 2 or bool((ways[0] @ ways[1].T < 0.7).any())  # not both the same way

    def misfit(self, relation: str, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """(rows, anchors)."""
        pairs, (free, per_misfit, _) = self._pairs(rows, anchors), _REACH[relation]
        far = pairs.gaps
        if relation not in ("left", "right", "front", "fronted", "behind", "near"):
            far = far + 0.3 * _flat((abs(pairs.offsets) - self._halves[anchors]).clip(0))
        if relation == "on":
            far = far + (self._low[rows, None, 2] - self._high[anchors, 2] - 0.1).clip(0)
        elif relation not in ("above", "under", "with"):
            far = np.hypot(far, 0.4 * pairs.apart[..., 2].clip(0))
        astray = np.maximum(self._astray(relation, rows, anchors, pairs), 0)
        return (far - free).clip(0) / per_misfit + astray

    def remoteness(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """(rows, anchors), in metres, as it counts for closest and farthest."""
        offsets, apart, gaps = self._pairs(rows, anchors)
        return gaps + 0.3 * _flat(offsets) + 0.4 * apart[..., 2].clip(0)

    def between(self, rows: np.ndarray, *sides: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """(rows,). Each of two sides has its anchors, and their (rows, anchors) misfits so far."""
        chosen, each = [], np.arange(len(rows))[:, None]
        for anchors, misfits in sides:
            offsets, _, gaps = self._pairs(rows, anchors)
            misfits = misfits + 2.5 * (gaps - 0.2).clip(0)
            from_edge = np.sign(offsets) * (abs(offsets) - self._halves[anchors]).clip(0)
            ways = (0.3 * offsets + 0.7 * from_edge)[..., :2]
            ways /= _flat(ways)[..., None].clip(1e-6)
            best = misfits.argsort(axis=1, kind="stable")[:, :_TRIED]
            chosen.append((anchors[best], misfits[each, best], ways[each, best]))
        (firsts, first, first_ways), (seconds, second, second_ways) = chosen
        bends = 3.3 * (first_ways @ second_ways.transpose(0, 2, 1) + 0.8).clip(0)
        bends[firsts[..., None] == seconds[:, None]] = np.inf
        return (bends + first[..., None] + second[:, None]).min(axis=(1, 2))

    def place(self, claim: Claim, rows: np.ndarray) -> np.ndarray:
        """(rows,), for a claim that names nothing else. Most compare them with each other."""
        relation = claim.relation
        if relation in ("leftmost", "rightmost"):
            misfit = self._out_of_turn(relation == "leftmost", claim.rank, rows)
        elif relation in ("inner", "outer"):
            misfit = self._in_line(relation == "inner", claim.rank, rows)
        elif relation == "alone":
            gaps = self._pairs(rows, rows).gaps + np.eye(len(rows))
            misfit = 3 * (1 - gaps.min(axis=1))
        elif relation in ("corner", "wall", "wallward", "middle", "floor", "upper", "lower"):
            misfit = self._in_room(relation, rows)
        else:
            misfit = self._misshapen(relation, rows)
        return misfit.clip(0, _WORST_PLACE)

    def _pairs(self, rows: np.ndarray, anchors: np.ndarray) -> _Pairs:
        offsets = self._centres[rows, None] - self._centres[anchors]
        apart = abs(offsets) - self._halves[rows, None] - self._halves[anchors]
        return _Pairs(offsets, apart, _flat(np.maximum(apart, 0)))

    def _astray(
        self, relation: str, rows: np.ndarray, anchors: np.ndarray, pairs: _Pairs
    ) -> np.ndarray | float:
        """The misfit of the direction alone."""
        rise = pairs.offsets[..., 2]
        if relation == "on":
            return 5 * (self._low[anchors, 2] + 0.15 - self._low[rows, None, 2]) * (rise < 0.1)
        if relation == "above":
            return -5 * rise + (rise < 0.1)
        if relation == "under":
            return 5 * (rise - 0.2) + (rise > -0.1)
        if relation == "across":
            return 2 * pairs.apart[..., :2].min(axis=2).clip(0, 1) + (pairs.gaps < 0.3)
        if relation in ("end", "corner", "middle"):
            halves, each = self._halves[anchors, :2], np.arange(len(anchors))
            long = halves.argmax(axis=1)
            along = abs(pairs.offsets[:, each, long]) / halves[each, long].clip(0.1)
            wrong = {"end": 1 - along, "corner": 0.8 - along, "middle": along - 0.2}
            return 3.5 * wrong[relation].clip(0, 1)
        if relation not in ("left", "right", "front", "fronted", "behind"):
            return 0.0
        right, ahead, sure = self._seen(rows, anchors, pairs.offsets)
        if relation in ("left", "right"):
            return 1.6 * sure * (1 + np.tanh(right / (0.15 if relation == "left" else -0.15)))
        return 0.5 * sure * (1 + np.tanh(ahead / (0.3 if relation == "front" else -0.3)))

    def _seen(
        self, rows: np.ndarray, anchors: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How far each is to the right of each anchor, and beyond it; and how sure that is."""
        gaze = (self._gaze[rows, None] + self._gaze[anchors]) / 2
        length, x, y = _flat(gaze).clip(1e-6), offsets[..., 0], offsets[..., 1]
        east, north = gaze[..., 0] / length, gaze[..., 1] / length
        return x * north - y * east, x * east + y * north, np.minimum(length / 0.6, 1)

    def _out_of_turn(self, from_left: bool, rank: int, rows: np.ndarray) -> np.ndarray:
        """Too many of its kind lie farther out, or too few; or none lies farther in."""
        offsets, _, gaps = self._pairs(rows, rows)
        right, _, sure = self._seen(rows, rows, offsets)
        inward, close = right if from_left else -right, gaps < 1.5 * (1 + rank)
        surely = ((inward > 0.1) * close * sure).sum(axis=1)
        maybe = (inward > -0.1).sum(axis=1) - 1
        lone = ~((inward < -0.1) & close).any(axis=1) & (rank == 0 and len(rows) > 1)
        return 1.5 * np.maximum((surely - rank).clip(0, 1), maybe < rank) + lone

    def _in_line(self, inner: bool, rank: int, rows: np.ndarray) -> np.ndarray:
        """Its line is the longer of the two, along x and y, that it forms with others."""
        offsets, apart, _ = self._pairs(rows, rows)
        counts = np.empty((2, 2, len(rows)))
        for axis in range(2):
            along, aside = offsets[..., axis], abs(offsets[..., 1 - axis])
            lined = (aside < np.minimum(abs(along), 0.3)) & (apart[..., 2] < 0.1)
            linked = np.eye(len(rows), dtype=np.float32) + (lined & (apart[..., axis] < 1))
            for _ in range(3):
                linked = np.sign(linked @ linked)
            counts[axis] = [
                (linked * (lined & side)).sum(axis=1) for side in (along > 0, along < 0)
            ]
        others = counts.sum(axis=1)
        if inner:
            lopsided = 0.5 * (abs(counts[:, 0] - counts[:, 1]) > 1)
            misfit = np.where(counts.min(axis=1) > 0, lopsided, np.where(others > 0, 1.5, 0.7))
        else:
            misfit = (3 if rank else 2) * abs(counts - rank).min(axis=1).clip(0, 1.5) + (
                others == 0
            )
        return np.where(others == others.max(axis=0), misfit, np.inf).min(axis=0)

    def _in_room(self, place: str, rows: np.ndarray) -> np.ndarray:
        (low, high), centres = self._room, self._centres[rows]
        to_walls = np.minimum(self._low[rows] - low, high - self._high[rows])[:, :2]
        to_wall, heights = to_walls.min(axis=1), centres[:, 2]
        outward = abs(2 * centres - low - high) / (high - low).clip(0.1)
        return {
            "corner": 3 * (to_walls.max(axis=1) - 0.2),
            "wall": np.minimum(1.6 * (to_wall - 0.2), 2),
            "wallward": np.minimum(1.5 * (to_wall - to_wall.min()), 2),
            "middle": 3.5 * outward[:, :2].max(axis=1),
            "floor": 3 * (self._low[rows, 2] - min(low[2], 0) - 0.3),
            "upper": 4 * (heights.max() - heights - 0.1),
            "lower": 4 * (heights - heights.min() - 0.1),
        }[place]

    def _misshapen(self, shape: str, rows: np.ndarray) -> np.ndarray:
        """By the logarithms of their sizes."""
        halves = self._halves[rows].clip(0.01)
        size, sides = np.log(np.linalg.norm(halves, axis=1)), np.log(halves)
        height, length = sides[:, 2], sides[:, :2].max(axis=1)
        oblong = np.minimum(np.ptp(sides[:, :2], axis=1), np.diff(np.sort(sides))[:, 1])
        return {
            "large": 3.5 * (size.max() - size - 0.15),
            "small": 3.5 * (size - size.min() - 0.15),
            "larger": 6 * (size.max() - size),
            "smaller": 6 * (size - size.min()),
            "tall": np.minimum(3 * (height.max() - height - 0.15), 1.5),
            "short": np.minimum(3 * (height - height.min() - 0.15), 1.5),
            "long": length.max() - length - 0.15,
            "square": 3 * (oblong - oblong.min() - 0.15).clip(0, 1),
        }[shape]
