"""Which relations and places hold, by rule: plainly true, plainly false, or neither."""

from functools import cached_property

import numpy as np

from pvcap.graph.layout import SEATS, TABLES, BoxLayout, unit

FALSE, UNSURE, TRUE = range(-1, 2)
"""Verdicts. 'And' is their minimum, 'or' their maximum, and 'not' changes the sign."""


def _nouns(text: str) -> frozenset[str]:
    return frozenset(text.split(", "))


# Things rest on the top of the first kind, and anywhere on the second.
_FLAT_TOPPED = _nouns(
    "table, desk, counter, cabinet, dresser, nightstand, stand, box, refrigerator, ottoman, bench, "
    "stool, wardrobe, stove, machine, vanity, microwave, piano, windowsill, ledge, printer"
)
_STEPPED = _nouns("bed, sofa, chair, armchair, shelf, bookshelf, desk, cart, rack")
_NEVER_RESTING = _nouns(
    "door, door frame, window, curtain, counter, whiteboard, mirror, picture, chair, armchair, "
    "table, desk, cabinet, sink, bed, sofa, radiator, person, dispenser, hood, board, blind"
)
_HUNG = _nouns("picture, whiteboard, blackboard, mirror, window, poster, switch, clock")
_OFTEN_HUNG = _nouns("cabinet, shelf, tv, dispenser, towel, hood, radiator, board, toilet paper")
_DOORS = _nouns("door, door frame")
_AT_WALLS = _HUNG | _nouns(
    "door, door frame, curtain, cabinet, shelf, bookshelf, radiator, counter, refrigerator, "
    "toilet, sink, bathtub, dresser, wardrobe, stove, nightstand, tv, bed"
)
_WITH_A_FRONT = _AT_WALLS - _nouns("door frame, switch, clock, nightstand, bed") | {"sofa", "desk"}

_PLACES = frozenset(["floor", "hung", "wall", "corner", "central"])

TOUCHING_METRES = 0.1
NEXT_TO_METRES = 0.45
NEAR_METRES = 1.0
_MOSTLY = 0.6  # of a footprint
_SIDE_DEGREES = (12, 68)  # between two objects, as seen from the middle of the room
_INNER_DOOR_METRES = 1.0  # from the bounds of the room
_MIN_VIEW_METRES = 0.8  # from the middle of the room, for left and right to be plain
# The gap beyond which each relation is false.
_REACH_METRES = {
    **dict.fromkeys(["on", "supports", "in"], 0.35),
    **dict.fromkeys(["above", "under", "at", "end", "middle"], 0.7),
    **dict.fromkeys(["next", "touching", "around"], 1.0),
    **dict.fromkeys(["near", "by", "with"], 1.7),
    **dict.fromkeys(["left", "right", "front", "behind", "fronted", "backed", "between"], 2.5),
}


def verdicts(is_true: np.ndarray | bool, is_false: np.ndarray | bool) -> np.ndarray:
    """Return `TRUE` where `is_true`, else `FALSE` where `is_false`, else `UNSURE`."""
    return np.where(is_true, TRUE, np.where(is_false, FALSE, UNSURE)).astype(np.int8)


class RelationRules:
    """Judges the relations among the K objects of a `layout`.

    In a (K, K) array, the row is the object and the column is its anchor.
    """

    def __init__(self, layout: BoxLayout) -> None:
        self._layout = layout
        self._has_head = layout.names.has_head
        self._tables: dict[str, np.ndarray] = {}
        self._places: dict[str, np.ndarray] = {}

    def between(self, rows: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Return (C, P) verdicts on C `rows` lying between P pairs of `firsts` and `seconds`."""
        layout = self._layout
        positions, strays = layout.segment_positions(rows, firsts, seconds)
        to_first = rows[:, None], firsts
        to_second = rows[:, None], seconds
        path = layout.distances[to_first] + layout.distances[to_second]
        is_beside = self._is_level & self._is_apart & (layout.gaps < NEXT_TO_METRES)
        is_true = is_beside[to_first] & is_beside[to_second]
        is_true &= layout.distances[firsts, seconds] > 0.93 * path
        is_false = (np.abs(positions - 0.5) > 0.65) | (strays > 1.2)
        is_false |= (rows[:, None] == firsts) | (rows[:, None] == seconds)
        return verdicts(is_true, is_false)

    def holds(self, relation: str) -> np.ndarray:
        """Return (K, K) verdicts on a `relation`. One without a rule is `UNSURE`."""
        if relation not in self._tables:
            table = verdicts(self._is_true(relation), self.is_ruled_out(relation, slack=1))
            if relation in ("left", "right"):
                table[self._is_true(relation).T] = FALSE
            np.fill_diagonal(table, FALSE)
            self._tables[relation] = table
        return self._tables[relation]

    def is_ruled_out(self, relation: str, slack: float) -> np.ndarray:
        """Return (K, K) where a `relation` cannot hold, even at `slack` times its usual reach."""
        layout = self._layout
        if relation == "far":
            return layout.gaps < 0.3 / slack
        is_out = layout.floor_gaps > slack * _REACH_METRES.get(relation, np.inf)
        if relation in ("on", "above", "under", "supports"):
            is_lower = (layout.offsets[..., 2] < 0) & (layout.high[:, 2, None] < layout.high[:, 2])
            is_lower &= layout.low[:, 2, None] < layout.low[:, 2] + 0.02
            is_lower &= ~(
                self._has_head(TABLES)[:, None] & self._has_head(SEATS)
            )  # a chair may be pushed in
            is_out |= is_lower if relation in ("on", "above") else is_lower.T
        return is_out

    def _is_true(self, relation: str) -> np.ndarray:
        layout = self._layout
        is_beside = (layout.axis_gaps[..., 2] < 0.1) & ~self._rests & ~self._rests.T
        match relation:
            case "on":
                return self._rests
            case "supports" | "with":
                return self._rests.T
            case "in":
                return self._is_set_in
            case "above":
                return self._is_above
            case "under":
                return self._is_above.T | self._rests.T | self._is_between_legs
            case "touching":
                return is_beside & (layout.gaps <= TOUCHING_METRES)
            case "next":
                return is_beside & (layout.gaps <= NEXT_TO_METRES)
            case "at" | "around":
                return (
                    self._has_head(SEATS)[:, None] & self._has_head(TABLES) & (layout.gaps <= 0.2)
                )
            case "by":
                return layout.gaps <= NEXT_TO_METRES
            case "near":
                return layout.gaps <= NEAR_METRES
            case "far":
                return layout.gaps > 2 * NEAR_METRES
            case "left":
                return self._is_left
            case "right":
                return self._is_left.T
            case "front":
                return self._is_in_front
            case "fronted":
                return self._is_in_front.T
        return np.zeros_like(is_beside)

    @cached_property
    def _is_level(self) -> np.ndarray:
        return self._layout.axis_gaps[..., 2] < 0

    @cached_property
    def _is_apart(self) -> np.ndarray:
        return self._layout.axis_gaps[..., :2].max(axis=2) > -0.05

    @cached_property
    def _rests(self) -> np.ndarray:
        layout = self._layout
        rise = layout.low[:, 2, None] - layout.low[:, 2]
        clearances = layout.clearances
        on_top = self._has_head(_FLAT_TOPPED) & (clearances > -0.2) & (clearances < 0.1)
        on_top &= rise > np.minimum(0.25, layout.sizes[:, 2] / 3)
        within = self._has_head(_STEPPED) & (rise > 0.25) & (clearances < 0.1)
        within &= ~self._has_head(TABLES) | (layout.elevations[:, None] > 0.6)
        is_loose = ~self._has_head(_NEVER_RESTING)[:, None] & (
            layout.volumes[:, None] < 2 * layout.volumes
        )
        shares = layout.footprint_shares * ((on_top | within) & is_loose)
        # Of two supports whose boxes both hold an object, the nearer top is the true one.
        misfits = np.where(shares > _MOSTLY, np.abs(clearances), np.inf)
        return (shares > _MOSTLY) & (misfits <= misfits.min(axis=1, keepdims=True))

    @cached_property
    def _is_set_in(self) -> np.ndarray:
        is_fitted = self._has_head(_nouns("sink"))[:, None] & self._has_head(
            _nouns("counter, cabinet, vanity")
        )
        is_at_top = np.abs(self._layout.high[:, 2, None] - self._layout.high[:, 2]) < 0.35
        is_set = is_fitted & self._is_level & is_at_top & (self._layout.footprint_shares > _MOSTLY)
        is_counter = self._has_head(_nouns("counter"))
        is_in_counter = (is_set & is_counter).any(axis=1, keepdims=True)
        return is_set & (is_counter | ~is_in_counter)  # the cabinet is then below it

    @cached_property
    def _is_above(self) -> np.ndarray:
        layout = self._layout
        overlaps = np.maximum(layout.footprint_shares, layout.footprint_shares.T) > 0.1
        return overlaps & (layout.clearances > 0.05) & ~self._rests

    @cached_property
    def _is_between_legs(self) -> np.ndarray:
        layout = self._layout
        is_lower = layout.high[:, 2, None] < np.minimum(
            layout.high[:, 2], 0.8 + layout.low[:, 2].min()
        )
        is_within = (
            self._has_head(TABLES)
            & (layout.footprint_shares > 0.8)
            & ~self._has_head(SEATS)[:, None]
        )
        return (
            is_within & is_lower & (layout.clearances < -0.4) & (layout.elevations[:, None] < 0.2)
        )

    @cached_property
    def _is_left(self) -> np.ndarray:
        """As someone in the middle of the room sees it."""
        layout = self._layout
        is_in_view = np.linalg.norm(layout.from_centre, axis=1) > _MIN_VIEW_METRES
        is_aside = (layout.bearings > _SIDE_DEGREES[0]) & (layout.bearings < _SIDE_DEGREES[1])
        is_neighbour = self._is_level & self._is_apart & (layout.gaps <= NEAR_METRES)
        # A door far inside the bounds joins two rooms, and then their middle is nobody's viewpoint.
        if (layout.axis_wall_gaps.min(axis=1)[self._has_head(_DOORS)] > _INNER_DOOR_METRES).any():
            is_in_view &= np.linalg.norm(layout.fronts, axis=1) > 0.85
            is_in_view &= (layout.fronts * unit(layout.from_centre)).sum(axis=1) < -0.5
        return is_aside & is_neighbour & is_in_view & is_in_view[:, None]

    @cached_property
    def _is_in_front(self) -> np.ndarray:
        layout = self._layout
        offsets = layout.offsets[..., :2]
        has_front = self._has_head(_WITH_A_FRONT) & (np.linalg.norm(layout.fronts, axis=1) > 0.85)
        normals = np.abs(unit(layout.fronts))
        depths = (offsets * unit(layout.fronts)).sum(axis=2)
        sideways = np.abs(offsets * normals[:, ::-1]).sum(axis=2)
        is_ahead = depths > (layout.sizes[:, :2] * normals).sum(axis=1) / 2 + 0.1
        is_ahead &= sideways < (layout.sizes[:, :2] * normals[:, ::-1]).sum(axis=1) / 2
        return has_front & is_ahead & self._is_level & (layout.gaps < 0.8)

    def place(self, name: str) -> np.ndarray:
        """Return (K,) verdicts on the place with this `name`.

        The places are 'floor', 'hung', 'wall', 'corner' and 'central'. Any other is `UNSURE`.
        """
        if name not in self._places:
            self._places[name] = self._judge_place(name)
            self._places[name].flags.writeable = False
        return self._places[name]

    def _judge_place(self, name: str) -> np.ndarray:
        if name not in _PLACES:
            return np.zeros(len(self._layout.xy), np.int8)
        layout = self._layout
        wall_gaps = layout.axis_wall_gaps
        is_resting = layout.resting.max(axis=1) > 0.5
        # A side of the bounds is known to be a wall only if something that needs one is there.
        is_wall = (layout.wall_gaps[self._has_head(_AT_WALLS)] < 0.15).any(axis=0)
        known_gaps = np.where(is_wall, layout.wall_gaps, np.inf)
        known_gaps = np.minimum(known_gaps[:, :2], known_gaps[:, 2:])
        is_raised = (layout.elevations > 0.3) & ~is_resting
        is_mounted = self._has_head(_OFTEN_HUNG) & (known_gaps.min(axis=1) < 0.14)
        is_hung = is_raised & (self._has_head(_HUNG) | is_mounted)
        is_across_room = np.array(["shower" in name for name in layout.names.names])
        is_hung |= self._has_head(_nouns("curtain")) & ~is_across_room
        is_door = self._has_head(_DOORS)
        match name:
            case "floor":
                is_down = (
                    (layout.elevations < 0.1)
                    & ~is_resting
                    & ~is_hung
                    & ~is_door
                    & ~self._has_head(_HUNG)
                )
                return verdicts(is_down, layout.elevations > 0.65)
            case "hung":
                return verdicts(is_hung, False)
            case "wall":
                return verdicts(is_hung | (known_gaps.min(axis=1) < 0.14), False)
            case "corner":
                is_central = np.linalg.norm(layout.from_centre, axis=1) < 0.5
                is_cornered = (known_gaps.max(axis=1) < 0.25) & ~is_hung & ~is_door
                return verdicts(is_cornered, is_central & (wall_gaps.min(axis=1) > 0.5))
            case _:  # central
                extent = np.ptp(layout.room_bounds, axis=0)
                is_central = (np.abs(layout.from_centre) < extent / 5).all(axis=1)
                is_clear = (wall_gaps.min(axis=1) > 0.85) & ~self._has_head(_AT_WALLS)
                is_clear &= (layout.elevations < 0.3) & (layout.sizes.max(axis=1) > 0.5)
                is_clear &= ~(layout.floor_gaps[:, self._has_head(_HUNG | {"door"})] < 0.8).any(
                    axis=1
                )
                return verdicts(is_central & is_clear, is_hung)
