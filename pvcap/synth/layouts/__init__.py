"""Furnished rooms: one, or several that adjoin."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pvcap.synth import architecture
from pvcap.synth.dice import Dice
from pvcap.synth.furniture import Catalogue
from pvcap.synth.furniture.wall_things import WALL
from pvcap.synth.layouts import bathrooms, clutter, rooms
from pvcap.synth.room import Bounds, Room
from pvcap.synth.shapes import Span, centred


class RoomKind(NamedTuple):
    furnish: Callable[[Room], None]
    share: float
    """Of all scans."""
    width: Span
    depth: Span
    windows: float
    """The chance of each of two sets."""
    curtains: float
    """The chance that a set has them."""
    neighbours: tuple[str, ...] = ()
    """The kinds of room that may be scanned with it."""


_HOME = ("bathroom", "bathroom", "corridor", "kitchen", "bedroom")
ROOM_KINDS = {
    "bedroom": RoomKind(rooms.bedroom, 0.12, (3.2, 5.6), (2.7, 4.4), 0.55, 0.4, _HOME[:3]),
    "hotel room": RoomKind(rooms.hotel_room, 0.06, (4.5, 7.5), (3.4, 4.4), 0.55, 0.9, _HOME[:2]),
    "living room": RoomKind(rooms.living_room, 0.12, (3.6, 6.8), (3.0, 5.0), 0.65, 0.4, _HOME),
    "studio": RoomKind(rooms.studio, 0.05, (5.5, 8.0), (4.2, 6.5), 0.8, 0.5, _HOME[:2]),
    "kitchen": RoomKind(rooms.kitchen, 0.12, (2.8, 5.8), (2.2, 4.2), 0.35, 0.15, ("corridor",)),
    "bathroom": RoomKind(bathrooms.bathroom, 0.12, (2.2, 3.6), (1.55, 2.5), 0.1, 0.15),
    "restroom": RoomKind(bathrooms.restroom, 0.04, (2.4, 5.0), (2.0, 3.4), 0.05, 0),
    "office": RoomKind(rooms.office, 0.13, (3.2, 7.0), (2.7, 5.0), 0.55, 0.08, ("corridor",)),
    "meeting room": RoomKind(rooms.meeting_room, 0.07, (3.8, 7.5), (3.0, 5.0), 0.5, 0.1),
    "classroom": RoomKind(rooms.classroom, 0.03, (5.0, 8.5), (4.2, 6.5), 0.6, 0.1),
    "lobby": RoomKind(rooms.lobby, 0.06, (4.5, 9.5), (3.2, 6.0), 0.7, 0.15, ("corridor",)),
    "corridor": RoomKind(rooms.corridor, 0.03, (3.5, 10.0), (1.3, 2.8), 0.35, 0.05, ("office",)),
    "library": RoomKind(rooms.library, 0.025, (4.0, 7.5), (3.2, 5.5), 0.4, 0.05),
    "utility room": RoomKind(rooms.utility_room, 0.035, (2.6, 5.0), (2.0, 3.8), 0.15, 0),
}
_NEIGHBOUR_CHANCE = 0.2


def furnish(dice: Dice, catalogue: Catalogue, unusual: bool = False) -> list[Room]:
    """The rooms of one scan. If they are `unusual`, any furniture stands anywhere."""
    name = dice.weighted({name: kind.share for name, kind in ROOM_KINDS.items()})
    kind = ROOM_KINDS[name]
    size = dice.uniform(*kind.width), dice.uniform(*kind.depth), dice.uniform(2.35, 3.1)
    main = Room(name, Bounds((0, 0, 0), size), dice, catalogue)
    architecture.add_outline(main, plain=main.area < 8)
    suite = [main]
    while kind.neighbours and len(suite) < 4 and dice.chance(_NEIGHBOUR_CHANCE * len(suite)):
        if not _add_neighbour(suite, dice.choice(kind.neighbours)):
            break

    for room in suite:
        kind, room.mess = ROOM_KINDS[room.kind], dice.choice((0.6, 1, 1.4, 2))
        doors = dice.randint(1, 4) if room.kind == "corridor" else dice.choice((1, 1, 1, 1, 2, 3))
        for _ in range(min(doors, 1 + int(room.area / 6)) - (room is not main)):
            architecture.add_door(room, suite)
        for _ in range(2):
            if dice.chance(kind.windows):
                architecture.add_windows(room, kind.curtains)
        if room.area > 10:
            architecture.add_pillars(room)
        (rooms.jumble if unusual else kind.furnish)(room)
        clutter.hang_oddments(room)
        architecture.add_shell(room)
    return suite


def _add_neighbour(suite: list[Room], name: str) -> bool:
    """Behind one of the first room's walls, through an open doorway, if there is space."""
    main, kind = suite[0], ROOM_KINDS[name]
    dice, height = main.dice, main.size[2]
    doorway = dice.uniform(0.75, 1.0), dice.uniform(1.98, 2.12)
    if (found := main.find_wall(doorway[0] + 0.3, 0.5, (0, 2))) is None:
        return False
    wall, along = found
    pose = wall.pose.at(along)
    sides = [min(dice.uniform(*span), 4.5) for span in (kind.width, kind.depth)]
    width, depth = sides[:: dice.sign()]
    across = centred(width, dice.uniform(-1, 1) * max(width / 2 - 0.65, 0))
    bounds = Bounds.of(pose, across, (-2 * WALL - depth, -2 * WALL), (0, height))
    if any(bounds.overlaps(room.bounds) for room in suite):
        return False

    room = Room(name, bounds, dice, main.catalogue)
    architecture.add_outline(room, plain=True)
    back = min(room.walls, key=lambda other: math.cos(other.pose.yaw - pose.yaw))
    wall.shared = back.shared = True
    architecture.cut_doorway(main, wall, along, *doorway)
    architecture.cut_doorway(room, back, across[1], *doorway)
    architecture.hang_door(main, pose, doorway, is_open=True)
    suite.append(room)
    return True
