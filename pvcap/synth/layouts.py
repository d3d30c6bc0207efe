"""How people furnish each kind of room."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pvcap.synth.furniture import kitchen_units
from pvcap.synth.room import Item, Room


def furnish(random: np.random.Generator, unusual: bool = False) -> Room:
    kind = str(random.choice(list(_ROOMS)))
    fill, width, depth = _ROOMS[kind]
    room = Room(kind, random.uniform(*width), random.uniform(*depth), random)
    room.at_wall("door", clearance=0.6)
    (_jumble if unusual else fill)(room)
    small = kind == "bathroom"
    for _ in room.times(0, 1) if small else room.times(1, 2):
        if window := room.at_wall("window", clearance=0.1, z=random.uniform(0.85, 1.05)):
            _curtains_beside(room, window)
    for _ in room.times(0, 1 if small else 3):
        room.at_wall("picture", clearance=0.4, z=random.uniform(1.1, 1.4))
    for _ in room.times(0, 1):
        room.at_wall("trash can", clearance=0.1)
    if not small and random.random() < 0.4:
        room.in_the_open("box", 0.05)
    return room


def _curtains_beside(room: Room, window: Item) -> None:
    if room.random.random() < 0.6:
        curtain = Item(*room.design("curtain"), window.origin, window.yaw, hangs=True)
        x = window.extent[0, 1] + curtain.extent[0, 1] + 0.01
        z = room.random.uniform(2.1, 2.25) - curtain.extent[2, 1] - window.origin[2]
        for side in (-1, 1):
            room.add(replace(curtain, origin=window.to_room(np.array([side * x, 0, z]))))


def _table_and_chairs(room: Room) -> None:
    if (table := room.in_the_open("table", 0.6)) is None:
        return
    r, chair = room.random, room.design("chair")  # a matching set
    (_, half), (_, depth), _ = table.extent
    places = [0.0] if half < 0.7 else [-half / 2, half / 2]
    seats = [(x, 0.0, 0.0) for x in places] + [(x, depth, np.pi) for x in places]
    for x, y, yaw in [*seats, (-half, depth / 2, -np.pi / 2), (half, depth / 2, np.pi / 2)]:
        if r.random() < 0.8:
            out = r.uniform(0.3, 0.6)  # the seat is pushed part way under the table
            at = x + out * np.sin(yaw), y - out * np.cos(yaw), 0.0
            room.by(table, chair, at, yaw + room.skew(0.15))
    if r.random() < 0.3:
        room.on(table, "box")


def _workplace(room: Room) -> None:
    if (desk := room.at_wall("desk", clearance=0.6)) is None:
        return
    at = room.skew(0.08), desk.extent[1, 1] + room.random.uniform(0.4, 0.7), 0.0
    room.by(desk, room.design("chair"), at, np.pi + room.skew(0.35))
    for _ in room.times(0, 2):
        room.on(desk, "monitor", y=0.1)
    if room.random.random() < 0.4:
        room.on(desk, "lamp", y=0.08)


def _storage(room: Room, cabinets: range, bookshelves: range) -> None:
    for _ in cabinets:
        cabinet = room.at_wall("cabinet")
        if cabinet and cabinet.extent[2, 1] < 1.2 and room.random.random() < 0.5:
            room.on(cabinet, str(room.random.choice(["lamp", "box"])))
    for _ in bookshelves:
        room.at_wall("bookshelf")


def _bedroom(room: Room) -> None:
    if bed := room.at_wall("bed", clearance=0.3):
        for _ in room.times(1, 2):
            room.on(bed, "pillow", y=0.14)
        nightstand = room.design("nightstand")
        for side in (-1, 1):
            at = side * (bed.extent[0, 1] + room.random.uniform(0.3, 0.4)), 0.0, 0.0
            if room.random.random() < 0.7:
                stand = room.by(bed, nightstand, at)
                room.on(stand if room.random.random() < 0.6 else None, "lamp")
    for _ in room.times(0, 1):
        _workplace(room)
    _storage(room, room.times(1, 2), room.times(0, 1))


def _living_room(room: Room) -> None:
    for _ in room.times(1, 2):
        if sofa := room.at_wall("sofa", clearance=0.3):
            for _ in room.times(0, 2):
                room.on(sofa, "pillow", y=0.32)
            if room.random.random() < 0.7:
                at = room.skew(0.1), sofa.extent[1, 1] + room.random.uniform(0.35, 0.55), 0.0
                room.by(sofa, room.design("coffee table"), at, room.skew(0.04))
    _storage(room, room.times(0, 2), room.times(0, 2))
    for _ in room.times(0, 2):
        room.at_wall("chair", clearance=0.3)


def _office(room: Room) -> None:
    for _ in room.times(1, 3):
        _workplace(room)
    if room.random.random() < 0.5:
        _table_and_chairs(room)
    _storage(room, room.times(0, 2), room.times(0, 2))


def _kitchen(room: Room) -> None:
    _table_and_chairs(room)
    for _ in room.times(1, 2):
        units, counter = kitchen_units(room.random)
        if cabinet := room.at_wall("cabinet", clearance=0.3, parts=units):
            top = room.by(cabinet, room.design("counter", counter), (0, 0, cabinet.extent[2, 1]))
            room.on(top if room.random.random() < 0.4 else None, "box", y=0.1)
    room.at_wall("refrigerator", clearance=0.3)
    for _ in room.times(0, 1):
        room.at_wall("sink", clearance=0.3, z=room.random.uniform(0.6, 0.75))


def _bathroom(room: Room) -> None:
    if room.random.random() < 0.85:
        room.at_wall("bathtub", clearance=0.3)
    room.at_wall("toilet", clearance=0.35)
    for _ in room.times(1, 2):
        room.at_wall("sink", clearance=0.35, z=room.random.uniform(0.58, 0.72))
    _storage(room, room.times(0, 1), range(0))


def _jumble(room: Room) -> None:
    """The furniture of any room, in no order, with small things on whatever will hold them."""
    large = "bed sofa desk table cabinet bookshelf refrigerator toilet bathtub nightstand chair"
    names = [*large.split(), "chair", "chair", "coffee table"]
    for name in room.random.choice(names, round(room.width * room.depth / 2.4)).tolist():
        loose = name in ("table", "chair", "coffee table", "nightstand", "desk", "sofa")
        if loose and room.random.random() < 0.4:
            item = room.in_the_open(name, 0.3)
        else:
            item = room.at_wall(name, clearance=0.3)
        if name in ("desk", "table", "coffee table", "nightstand") and room.random.random() < 0.7:
            room.on(item, str(room.random.choice(["lamp", "monitor", "box", "pillow"])))


_Range = tuple[float, float]

_ROOMS: dict[str, tuple[Callable[[Room], None], _Range, _Range]] = {
    "bedroom": (_bedroom, (3.8, 5.6), (3.0, 4.4)),
    "living room": (_living_room, (4.0, 6.2), (3.2, 4.6)),
    "office": (_office, (4.0, 6.4), (3.2, 4.8)),
    "kitchen": (_kitchen, (4.4, 6.0), (3.4, 4.6)),
    "bathroom": (_bathroom, (2.4, 3.6), (2.0, 2.8)),
}
"""How each is filled, and the ranges of its width and depth."""
