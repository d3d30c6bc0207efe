"""What is true of a scan's objects, judged from their scanned boxes and from how they were placed.

Left and right are as seen by someone in the middle of the room who faces the object.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from pvcap.synth.room import Item, Room

NAMELESS = ("object", "equipment")
"""Nobody would find a thing by being told that it is near one of these."""

_REACHES = {"touching": 0.1, "next to": 0.45, "near": 1.0}  # metres between boxes
_CLEARLY = 0.5  # metres by which a centre is the closest or the farthest
_CLEARLY_LARGER = 1.6  # times the volume
_SIDE_ANGLES = (15, 70)  # degrees apart, as seen from the middle of the room


class Fact(NamedTuple):
    relation: str
    anchors: tuple[str, ...] = ()
    """The names that it refers to."""


class Facts:
    """The objects of one scan.

    Args:
        items: The K objects that were seen.
        rooms: Each one's room.
        boxes: (K, 6) their scanned boxes, in the rooms' frame.
    """

    def __init__(self, items: Sequence[Item], rooms: Sequence[Room], boxes: np.ndarray) -> None:
        self.names = ["object" if item.name in NAMELESS else item.name for item in items]
        self._items, self._rooms, self._boxes = items, rooms, boxes.tolist()
        offsets = boxes[:, None, :3] - boxes[:, :3]
        gaps = np.abs(offsets) - (boxes[:, None, 3:] + boxes[:, 3:]) / 2
        self._gaps = gaps.tolist()
        self._gap = np.linalg.norm(gaps.clip(0), axis=2).tolist()
        self._apart = np.linalg.norm(offsets, axis=2).tolist()

    def telling(self, row: int) -> list[Fact]:
        """At least one fact, the most telling first. No two refer to the same name."""
        by_anchor: dict[object, Fact] = {}
        for fact in self._facts(row):
            by_anchor.setdefault(fact.anchors or fact.relation, fact)
        return list(by_anchor.values())

    def singling(self, row: int, margin: float = _CLEARLY) -> list[Fact]:
        """Those that tell it from all the others of its name, by `margin` metres."""
        rivals = [k for k, name in enumerate(self.names) if name == self.names[row] and k != row]
        facts = []
        for anchor, name in enumerate(self.names) if rivals else ():
            if self.names.count(name) == 1 and name not in NAMELESS:
                distances = self._apart[anchor]
                if distances[row] + margin < min(distances[k] for k in rivals):
                    facts.append(Fact("closest", (name,)))
                elif distances[row] - margin > max(distances[k] for k in rivals):
                    facts.append(Fact("farthest", (name,)))
        return facts

    def size(self, row: int) -> str | None:
        """'large' or 'small', if it is clearly so beside all the others of its name."""
        volumes = [
            math.prod(box[3:])
            for k, box in enumerate(self._boxes)
            if self.names[k] == self.names[row] and k != row
        ]
        volume = math.prod(self._boxes[row][3:])
        if volumes and volume > _CLEARLY_LARGER * max(volumes):
            return "large"
        return "small" if volumes and volume * _CLEARLY_LARGER < min(volumes) else None

    def everything(self, row: int) -> set[Fact]:
        """All that is true of it, and not only what is telling."""
        facts = {*self._facts(row), *self.singling(row, margin=0)}
        for other in self._neighbours(row):
            reached = (name for name, reach in _REACHES.items() if self._gap[row][other] <= reach)
            facts |= {Fact(relation, (self._anchor(row, other),)) for relation in reached}
        if facts & {Fact("corner"), Fact("hangs")}:
            facts.add(Fact("wall"))
        return facts

    def _anchor(self, row: int, other: int) -> str:
        name = self.names[other]
        return f"other {name}" if name == self.names[row] else name

    def _neighbours(self, row: int) -> list[int]:
        """In its room, nearest first. Small things count as farther, since they tell less."""
        near = [
            other
            for other, gap in enumerate(self._gap[row])
            if gap <= _REACHES["near"]
            and other != row
            and self._rooms[other] is self._rooms[row]
            and self.names[other] not in NAMELESS
        ]
        return sorted(near, key=lambda k: self._gap[row][k] - 0.3 * min(max(self._boxes[k][3:]), 1))

    def _facts(self, row: int) -> Iterator[Fact]:
        item, neighbours = self._items[row], self._neighbours(row)
        for other in neighbours:
            if self._items[other] is item.support:
                yield Fact("in" if item.name == "sink" else "on", (self._anchor(row, other),))
        for other in neighbours:
            if self._items[other] is not item.support and (relation := self._relation(row, other)):
                yield Fact(relation, (self._anchor(row, other),))
        beside = [k for k in neighbours if self._gap[row][k] < 0.45 and self._gaps[row][k][2] < 0]
        for first, second in permutations(beside[:4], 2):
            names = self._anchor(row, first), self._anchor(row, second)
            if names[0] != names[1] and self._is_between(row, first, second):
                yield Fact("between", names)
        yield from self._places(row)

    def _relation(self, row: int, other: int) -> str | None:
        gap_x, gap_y, gap_z = self._gaps[row][other]
        if self._items[other].support is self._items[row]:
            return None if self.names[other] == "sink" else "holds"
        if gap_z >= 0:
            if max(gap_x, gap_y) < 0 and gap_z > 0.05:
                return "above" if self._boxes[row][2] > self._boxes[other][2] else "below"
            return None
        reached = (name for name, reach in _REACHES.items() if self._gap[row][other] <= reach)
        return (max(gap_x, gap_y) > -0.05 and self._side(row, other)) or next(reached)

    def _side(self, row: int, other: int) -> str | None:
        """On which side of `other` it appears, if that is plain to see."""
        low, high = self._rooms[row].bounds
        middle = complex(low[0] + high[0], low[1] + high[1]) / 2
        subject, anchor = (complex(*self._boxes[k][:2]) - middle for k in (row, other))
        if min(abs(subject), abs(anchor)) < 0.9:
            return None
        ratio = subject / anchor
        turn = math.degrees(math.atan2(ratio.imag, ratio.real))
        if not _SIDE_ANGLES[0] < abs(turn) < _SIDE_ANGLES[1]:
            return None
        return "left" if turn > 0 else "right"

    def _is_between(self, row: int, first: int, second: int) -> bool:
        if any(max(self._gaps[row][k][:2]) < -0.05 for k in (first, second)):
            return False
        return self._apart[first][second] > 0.93 * (
            self._apart[row][first] + self._apart[row][second]
        )

    def _places(self, row: int) -> Iterator[Fact]:
        item, room, box = self._items[row], self._rooms[row], self._boxes[row]
        low, high = room.bounds
        to_walls = [min(box[k] - low[k], high[k] - box[k]) - box[3 + k] / 2 for k in range(2)]
        if item.hangs:
            yield Fact("hangs")
        elif max(to_walls) < 0.3:
            yield Fact("corner")
        elif min(to_walls) < 0.15:
            yield Fact("wall")
        elif min(to_walls) > 0.8 and not room.solids:
            yield Fact("middle")
        if item.support is None and not item.hangs and item.bounds.low[2] < 0.15:
            yield Fact("floor")
        yield Fact("room", (room.kind,))
