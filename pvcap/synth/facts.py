"""What is true of a scan's objects, judged from their scanned boxes and from how they were placed.

This shares no code with pvcap's scene graph, so that it can serve as the graph's ground truth.
Left and right are as seen by someone in the middle of the room who faces the object.

An anchor is what a fact relates an object to: the sofa, in "next to the sofa". A distractor is
another object of the same class. An object's support is the item that it rests on.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from pvcap.synth.asset import PlacedAsset
from pvcap.synth.room import SimulatedRoom

# Nobody would find an object by being told that it is near one of these.
_GENERIC_NAMES = ("object", "equipment")

_MAX_GAP_METRES = {"touching": 0.1, "next to": 0.45, "near": 1.0}  # between boxes, tightest first
_SUPERLATIVE_MARGIN_METRES = 0.5  # by which a centre is clearly the closest or the farthest
_MIN_VOLUME_RATIO = 1.6  # by which an object is clearly larger than another
_MIN_VERTICAL_GAP_METRES = 0.05  # for "above" and "below"
_MAX_FOOTPRINT_OVERLAP_METRES = 0.05  # for "left", "right" and "between"

# For "left" and "right", from the middle of the room: the angle between an object and its anchor,
# and the distance to each of the two.
_MIN_SIDE_DEGREES = 15
_MAX_SIDE_DEGREES = 70
_MIN_VIEWING_DISTANCE_METRES = 0.9

_MAX_BETWEEN_CANDIDATES = 4  # neighbours that are tried, in pairs, as the anchors of "between"
_MIN_BETWEEN_STRAIGHTNESS = 0.93  # distance between the anchors / length of path via the object

_MAX_CORNER_GAP_METRES = 0.3  # to both walls
_MAX_WALL_GAP_METRES = 0.15  # to the nearest wall
_MIN_MIDDLE_GAP_METRES = 0.8  # to every wall
_MAX_FLOOR_GAP_METRES = 0.15  # under an object that is "on the floor"


class SpatialFact(NamedTuple):
    """One true statement about an object.

    Attributes:
        relation: The kind of statement, such as "on", "between" or "corner".
        anchors: The names of the objects, or of the room, that the statement refers to.
    """

    relation: str
    anchors: tuple[str, ...] = ()


class GroundTruthFacts:
    """The spatial facts about the K objects of one scan.

    Args:
        items: The K objects that the scanner saw.
        rooms: Each object's room.
        boxes: (K, 6) the scanned boxes' centres and sizes, in metres, in the rooms' frame.

    Attributes:
        names: Each object's class name.
    """

    def __init__(
        self, items: Sequence[PlacedAsset], rooms: Sequence[SimulatedRoom], boxes: np.ndarray
    ) -> None:
        self.names = ["object" if item.name in _GENERIC_NAMES else item.name for item in items]
        self._items = items
        self._rooms = rooms
        self._boxes = boxes.tolist()
        offsets = boxes[:, None, :3] - boxes[:, :3]
        axis_gaps = np.abs(offsets) - (boxes[:, None, 3:] + boxes[:, 3:]) / 2
        self._axis_gaps = axis_gaps.tolist()  # (K, K, 3), negative where two boxes overlap
        self._box_distances = np.linalg.norm(axis_gaps.clip(0), axis=2).tolist()
        self._centre_distances = np.linalg.norm(offsets, axis=2).tolist()

    def salient_facts(self, row: int) -> list[SpatialFact]:
        """List the facts that best describe an object, the most informative first.

        Args:
            row: The object's index, from 0 to K - 1.

        Returns:
            At least one fact. No two have the same anchors.
        """
        first_by_anchor: dict[object, SpatialFact] = {}
        for fact in self._ranked_facts(row):
            first_by_anchor.setdefault(fact.anchors or fact.relation, fact)
        return list(first_by_anchor.values())

    def discriminative_facts(
        self, row: int, margin: float = _SUPERLATIVE_MARGIN_METRES
    ) -> list[SpatialFact]:
        """List the "closest" and "farthest" facts that tell an object from the rest of its class.

        Args:
            row: The object's index, from 0 to K - 1.
            margin: The metres by which the object must be closer or farther than all the rest.
        """
        distractors = self._distractors(row)
        if not distractors:
            return []
        facts = []
        for anchor, name in enumerate(self.names):
            if self.names.count(name) > 1 or name in _GENERIC_NAMES:
                continue
            distances = self._centre_distances[anchor]
            distractor_distances = [distances[other] for other in distractors]
            if distances[row] + margin < min(distractor_distances):
                facts.append(SpatialFact("closest", (name,)))
            elif distances[row] - margin > max(distractor_distances):
                facts.append(SpatialFact("farthest", (name,)))
        return facts

    def size_adjective(self, row: int) -> str | None:
        """Return "large" or "small" if an object is clearly so beside the rest of its class.

        Args:
            row: The object's index, from 0 to K - 1.
        """
        other_volumes = [math.prod(self._boxes[other][3:]) for other in self._distractors(row)]
        if not other_volumes:
            return None
        volume = math.prod(self._boxes[row][3:])
        if volume > _MIN_VOLUME_RATIO * max(other_volumes):
            return "large"
        if volume * _MIN_VOLUME_RATIO < min(other_volumes):
            return "small"
        return None

    def all_facts(self, row: int) -> set[SpatialFact]:
        """Return every fact about an object, including those that stronger facts imply.

        Args:
            row: The object's index, from 0 to K - 1.
        """
        facts = {*self._ranked_facts(row), *self.discriminative_facts(row, margin=0)}
        for other in self._neighbours(row):
            anchors = (self._anchor_name(row, other),)
            facts |= {SpatialFact(relation, anchors) for relation in self._proximities(row, other)}
        if SpatialFact("corner") in facts or SpatialFact("wall-mounted") in facts:
            facts.add(SpatialFact("wall"))
        return facts

    def _distractors(self, row: int) -> list[int]:
        """List the other objects of the same class."""
        name = self.names[row]
        return [k for k, other_name in enumerate(self.names) if other_name == name and k != row]

    def _anchor_name(self, row: int, other: int) -> str:
        """Return what a sentence about the object `row` calls the object `other`."""
        name = self.names[other]
        return f"other {name}" if name == self.names[row] else name

    def _neighbours(self, row: int) -> list[int]:
        """List the nearby objects in the same room, nearest first."""
        distances = self._box_distances[row]

        def rank(other: int) -> float:
            # Small objects count as farther, since they are worse landmarks.
            longest_side = max(self._boxes[other][3:])
            return distances[other] - 0.3 * min(longest_side, 1)

        neighbours = [
            other
            for other, distance in enumerate(distances)
            if distance <= _MAX_GAP_METRES["near"]
            and other != row
            and self._rooms[other] is self._rooms[row]
            and self.names[other] not in _GENERIC_NAMES
        ]
        return sorted(neighbours, key=rank)

    def _proximities(self, row: int, other: int) -> list[str]:
        """List which of "touching", "next to" and "near" hold, tightest first."""
        distance = self._box_distances[row][other]
        return [relation for relation, max_gap in _MAX_GAP_METRES.items() if distance <= max_gap]

    def _ranked_facts(self, row: int) -> Iterator[SpatialFact]:
        """Yield an object's support, then its relations to neighbours, then its location."""
        item = self._items[row]
        neighbours = self._neighbours(row)
        for other in neighbours:
            if self._items[other] is item.support:
                preposition = "in" if item.name == "sink" else "on"
                yield SpatialFact(preposition, (self._anchor_name(row, other),))
        for other in neighbours:
            if self._items[other] is not item.support:
                relation = self._pairwise_relation(row, other)
                if relation is not None:
                    yield SpatialFact(relation, (self._anchor_name(row, other),))

        beside = [
            other
            for other in neighbours
            if self._box_distances[row][other] < _MAX_GAP_METRES["next to"]
            and self._axis_gaps[row][other][2] < 0
        ]
        for first, second in permutations(beside[:_MAX_BETWEEN_CANDIDATES], 2):
            anchors = (self._anchor_name(row, first), self._anchor_name(row, second))
            if anchors[0] != anchors[1] and self._is_between(row, first, second):
                yield SpatialFact("between", anchors)
        yield from self._location_facts(row)

    def _pairwise_relation(self, row: int, other: int) -> str | None:
        """Return the most informative relation to a neighbour, if any is clear."""
        if self._items[other].support is self._items[row]:
            return None if self.names[other] == "sink" else "supports"
        gap_x, gap_y, gap_z = self._axis_gaps[row][other]
        horizontal_gap = max(gap_x, gap_y)
        if gap_z >= 0:
            if horizontal_gap < 0 and gap_z > _MIN_VERTICAL_GAP_METRES:
                return "above" if self._boxes[row][2] > self._boxes[other][2] else "below"
            return None
        if horizontal_gap > -_MAX_FOOTPRINT_OVERLAP_METRES:
            side = self._left_or_right(row, other)
            if side is not None:
                return side
        return self._proximities(row, other)[0]

    def _left_or_right(self, row: int, other: int) -> str | None:
        """Return the side of `other` on which the object appears, if that is plain to see."""
        # Floor positions are complex numbers, so that a quotient holds the angle between two.
        low, high = self._rooms[row].bounds
        viewer = complex(low[0] + high[0], low[1] + high[1]) / 2
        subject = complex(*self._boxes[row][:2]) - viewer
        anchor = complex(*self._boxes[other][:2]) - viewer
        if min(abs(subject), abs(anchor)) < _MIN_VIEWING_DISTANCE_METRES:
            return None
        quotient = subject / anchor
        angle = math.degrees(math.atan2(quotient.imag, quotient.real))
        if not _MIN_SIDE_DEGREES < abs(angle) < _MAX_SIDE_DEGREES:
            return None
        return "left" if angle > 0 else "right"

    def _is_between(self, row: int, first: int, second: int) -> bool:
        for anchor in (first, second):
            if max(self._axis_gaps[row][anchor][:2]) < -_MAX_FOOTPRINT_OVERLAP_METRES:
                return False
        distances = self._centre_distances
        path_through_object = distances[row][first] + distances[row][second]
        return distances[first][second] > _MIN_BETWEEN_STRAIGHTNESS * path_through_object

    def _location_facts(self, row: int) -> Iterator[SpatialFact]:
        """Yield where the object is in its room. The last fact is the room's kind."""
        item = self._items[row]
        room = self._rooms[row]
        box = self._boxes[row]
        low, high = room.bounds
        wall_gaps = [
            min(box[axis] - low[axis], high[axis] - box[axis]) - box[3 + axis] / 2
            for axis in range(2)
        ]
        if item.wall_mounted:
            yield SpatialFact("wall-mounted")
        elif max(wall_gaps) < _MAX_CORNER_GAP_METRES:
            yield SpatialFact("corner")
        elif min(wall_gaps) < _MAX_WALL_GAP_METRES:
            yield SpatialFact("wall")
        # `wall_gaps` knows only the bounding rectangle, not the walls of a cut-out corner or an
        # alcove.
        elif min(wall_gaps) > _MIN_MIDDLE_GAP_METRES and not room.obstacles:
            yield SpatialFact("middle")
        is_standing = item.support is None and not item.wall_mounted
        if is_standing and item.bounds.low[2] < _MAX_FLOOR_GAP_METRES:
            yield SpatialFact("floor")
        yield SpatialFact("room", (room.kind,))
