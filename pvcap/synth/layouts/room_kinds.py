"""The kinds of room: how common and how large each is, and how it is furnished."""

from collections.abc import Callable
from typing import NamedTuple

from pvcap.synth.layouts.bathrooms import furnish_bathroom, furnish_restroom
from pvcap.synth.layouts.homes import (
    furnish_bedroom,
    furnish_hotel_room,
    furnish_kitchen,
    furnish_living_room,
    furnish_studio,
)
from pvcap.synth.layouts.workplaces import (
    furnish_classroom,
    furnish_corridor,
    furnish_library,
    furnish_lobby,
    furnish_meeting_room,
    furnish_office,
    furnish_utility_room,
)
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.spatial import Interval


class RoomKind(NamedTuple):
    """How the rooms of one kind are generated.

    Attributes:
        furnish: Places the furniture in a room that has its walls, doors and windows.
        frequency: The relative frequency of scans whose main room is of this kind.
        width: The range of widths, in metres.
        depth: The range of depths, in metres.
        window_chance: The probability of each of two rows of windows.
        curtain_chance: The probability that a row of windows has curtains.
        neighbours: The kinds of room that may adjoin. A repeated kind is likelier.
    """

    furnish: Callable[[SimulatedRoom], None]
    frequency: float
    width: Interval
    depth: Interval
    window_chance: float
    curtain_chance: float
    neighbours: tuple[str, ...] = ()


ROOM_KINDS = {
    "bedroom": RoomKind(
        furnish=furnish_bedroom,
        frequency=0.12,
        width=(3.2, 5.6),
        depth=(2.7, 4.4),
        window_chance=0.55,
        curtain_chance=0.4,
        neighbours=("bathroom", "bathroom", "corridor"),
    ),
    "hotel room": RoomKind(
        furnish=furnish_hotel_room,
        frequency=0.06,
        width=(4.5, 7.5),
        depth=(3.4, 4.4),
        window_chance=0.55,
        curtain_chance=0.9,
        neighbours=("bathroom", "bathroom"),
    ),
    "living room": RoomKind(
        furnish=furnish_living_room,
        frequency=0.12,
        width=(3.6, 6.8),
        depth=(3.0, 5.0),
        window_chance=0.65,
        curtain_chance=0.4,
        neighbours=("bathroom", "bathroom", "corridor", "kitchen", "bedroom"),
    ),
    "studio": RoomKind(
        furnish=furnish_studio,
        frequency=0.05,
        width=(5.5, 8.0),
        depth=(4.2, 6.5),
        window_chance=0.8,
        curtain_chance=0.5,
        neighbours=("bathroom", "bathroom"),
    ),
    "kitchen": RoomKind(
        furnish=furnish_kitchen,
        frequency=0.12,
        width=(2.8, 5.8),
        depth=(2.2, 4.2),
        window_chance=0.35,
        curtain_chance=0.15,
        neighbours=("corridor",),
    ),
    "bathroom": RoomKind(
        furnish=furnish_bathroom,
        frequency=0.12,
        width=(2.2, 3.6),
        depth=(1.55, 2.5),
        window_chance=0.1,
        curtain_chance=0.15,
    ),
    "restroom": RoomKind(
        furnish=furnish_restroom,
        frequency=0.04,
        width=(2.4, 5.0),
        depth=(2.0, 3.4),
        window_chance=0.05,
        curtain_chance=0,
    ),
    "office": RoomKind(
        furnish=furnish_office,
        frequency=0.13,
        width=(3.2, 7.0),
        depth=(2.7, 5.0),
        window_chance=0.55,
        curtain_chance=0.08,
        neighbours=("corridor",),
    ),
    "meeting room": RoomKind(
        furnish=furnish_meeting_room,
        frequency=0.07,
        width=(3.8, 7.5),
        depth=(3.0, 5.0),
        window_chance=0.5,
        curtain_chance=0.1,
    ),
    "classroom": RoomKind(
        furnish=furnish_classroom,
        frequency=0.03,
        width=(5.0, 8.5),
        depth=(4.2, 6.5),
        window_chance=0.6,
        curtain_chance=0.1,
    ),
    "lobby": RoomKind(
        furnish=furnish_lobby,
        frequency=0.06,
        width=(4.5, 9.5),
        depth=(3.2, 6.0),
        window_chance=0.7,
        curtain_chance=0.15,
        neighbours=("corridor",),
    ),
    "corridor": RoomKind(
        furnish=furnish_corridor,
        frequency=0.03,
        width=(3.5, 10.0),
        depth=(1.3, 2.8),
        window_chance=0.35,
        curtain_chance=0.05,
        neighbours=("office",),
    ),
    "library": RoomKind(
        furnish=furnish_library,
        frequency=0.025,
        width=(4.0, 7.5),
        depth=(3.2, 5.5),
        window_chance=0.4,
        curtain_chance=0.05,
    ),
    "utility room": RoomKind(
        furnish=furnish_utility_room,
        frequency=0.035,
        width=(2.6, 5.0),
        depth=(2.0, 3.8),
        window_chance=0.15,
        curtain_chance=0,
    ),
}
"""The kinds of room, by the name that sentences use."""
