"""How people furnish each kind of room, besides kitchens' and bathrooms' fittings."""

import math

from pvcap.synth.layouts import clutter, groups, kitchens
from pvcap.synth.room import Room
from pvcap.synth.shapes import Piece, Pose

_AT_HOME = {"cabinet": 3.0, "shelf": 2.5, "bookshelf": 2.0, "dresser": 0.5}
_AT_WORK = {"cabinet": 3.0, "file cabinet": 2.5, "shelf": 2.0, "bookshelf": 2.0}


def _work_chair(room: Room, on_wheels: float) -> Piece:
    return room.catalogue.make("office chair" if room.dice.chance(on_wheels) else "chair")


def _sometimes(room: Room, **chances: float) -> None:
    """Each of these kinds may stand at a wall. So may a `floor_lamp` and a `large_plant`."""
    dice, make = room.dice, room.catalogue.make
    for key, chance in chances.items():
        name = key.replace("_", " ")
        if not dice.chance(chance):
            continue
        if name == "floor lamp":
            room.at_wall(make("lamp", height=dice.uniform(1.3, 1.85), parts=True), 0, corner=0.7)
        elif name == "large plant":
            width = dice.uniform(0.5, 0.9)
            room.at_wall(make("plant", width, width, dice.uniform(0.8, 1.8)), 0, corner=0.6)
        elif room.catalogue.has(name):
            item = room.at_wall(make(name))
            clutter.scatter(room, item if "table" in name else None, clutter.ON_DESKS, 4)


def _whiteboards(room: Room, most: int) -> None:
    for _ in room.dice.times(0, most):
        room.hang(room.catalogue.make("whiteboard"), room.dice.uniform(0.8, 1.05))


def kitchen(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    kitchens.fitted_kitchen(room)
    if room.area > 10 and dice.chance(0.85):
        dining_room(room)
    for _ in dice.times(0, 3) if dice.chance(0.2) else ():
        room.in_the_open(make("stool"), skew=0.7)
    groups.storage(room, {"cabinet": 2, "shelf": 1}, 0, 1)
    clutter.add_trash_cans(room, 2)
    clutter.hang_pictures(room, 1)


def dining_room(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.12):  # a bar
        size = dice.uniform(1.2, 2.4), dice.uniform(0.45, 0.7), dice.uniform(0.9, 1.15)
        groups.table_and_chairs(room, make("table", *size), make("stool", height=0.75), 0.5)
    else:
        groups.table_and_chairs(room, make("table"), make("chair"))


def bedroom(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    bed = make("bed", dice.choice((dice.uniform(0.92, 1.2), dice.uniform(1.4, 1.95))))
    for _ in range(2 if bed.width < 1.25 and dice.chance(0.35) else 1):
        groups.bed_group(room, bed)
        if dice.chance(0.65):
            groups.equip_desk(
                room, room.at_wall(groups.make_desk(room)), _work_chair(room, 0.5), 0.35
            )
    if dice.chance(0.25):
        groups.closet(room)
    groups.storage(room, _AT_HOME | {"dresser": 3, "wardrobe": 0.8}, 1, 3)
    _sometimes(room, armchair=0.15, floor_lamp=0.2, ottoman=0.08, end_table=0.15)
    if dice.chance(0.15):
        kitchens.mini_fridge(room)
    if dice.chance(0.2):
        room.hang(make("mirror"), dice.uniform(0.6, 1.1))
    clutter.add_trash_cans(room, 1)
    clutter.litter_floor(room, 5)
    clutter.hang_pictures(room, 3)


def hotel_room(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    bed = make("bed", dice.uniform(1.4, 2), height=dice.uniform(1.1, 1.55))
    first = groups.bed_group(room, bed)
    for side in (-1, 1) if first is not None and dice.chance(0.6) else ():
        assert first is not None
        if second := groups.beside(room, first, bed, side, dice.uniform(0.7, 0.9)):
            groups.dress_bed(room, second)
            break
    desk = room.at_wall(groups.make_desk(room, dice.uniform(1.1, 2.8)))
    room.on(desk, make(dice.choice(("lamp", "tv"))), y=0.05, below=1, skew=0.05)
    groups.equip_desk(room, desk, _work_chair(room, 0.6), 0)
    groups.television(room)
    if dice.chance(0.3):
        width = dice.uniform(0.6, 0.9)
        groups.table_and_chairs(
            room, make("table", width, width), make("armchair", 0.65, 0.68), 0.5
        )
    elif chair := room.at_wall(make("armchair"), corner=0.6):
        groups.side_table(room, chair, make("end table"), dice.sign())
    _sometimes(room, floor_lamp=0.4, sofa=0.2, ottoman=0.2, suitcase=0.4, table=0.2, bench=0.15)
    if dice.chance(0.3):
        kitchens.mini_fridge(room)
    room.hang(make("mirror"), dice.uniform(0.7, 1.1))
    clutter.add_trash_cans(room, 1)
    clutter.hang_pictures(room, 3)


def living_room(room: Room) -> None:
    for _ in range(1 + int(room.area > 24 and room.dice.chance(0.5))):
        groups.sitting_group(room)
    if room.dice.chance(0.6):
        groups.television(room)
    if room.area > 20 and room.dice.chance(0.3):
        dining_room(room)
    groups.storage(room, _AT_HOME, 0, 3)
    _sometimes(room, floor_lamp=0.4, large_plant=0.3, piano=0.07, fireplace=0.12, armchair=0.3)
    _sometimes(room, end_table=0.4, chair=0.4, table=0.3, ottoman=0.15)
    clutter.litter_floor(room, 3)
    clutter.hang_pictures(room, 4)


def studio(room: Room) -> None:
    kitchens.fitted_kitchen(room)
    if room.dice.chance(0.6):
        bedroom(room)
    living_room(room)
    clutter.add_trash_cans(room, 2)


def office(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    chair, shared = _work_chair(room, 0.85), groups.make_desk(room)
    for _ in dice.times(1, 1 + round(room.area / 8)):
        piece = shared if dice.chance(0.7) else groups.make_desk(room, dice.uniform(1.2, 3.6))
        desk = room.at_wall(piece) if dice.chance(0.75) else room.in_the_open(piece, 0.3)
        groups.equip_desk(room, desk, chair, 0.8)
        if desk is not None and dice.chance(0.12):
            side = desk.pose.at(piece.width / 2 + 0.06, 0.6, 0, math.pi / 2)
            room.put(make("partition", 1.2), side, [desk])
        elif desk is not None and dice.chance(0.12):
            above = make(dice.choice(("cabinet", "shelf")), piece.width, 0.35, 0.6, parts=True)
            if hung := room.put(above, desk.pose.at(z=dice.uniform(1.35, 1.55)), [desk]):
                hung.hangs = True
    if dice.chance(0.4):
        groups.table_and_chairs(room, make("table"), _work_chair(room, 0.4), 0.5)
    groups.storage(room, _AT_WORK, 1, 4)
    for _ in dice.times(0, 2):
        room.in_the_open(chair, skew=1)
    _sometimes(room, sofa=0.12, table=0.4, copier=0.08, large_plant=0.15, armchair=0.1, person=0.05)
    if dice.chance(0.08):
        kitchens.mini_fridge(room)
    _whiteboards(room, 2)
    clutter.add_trash_cans(room, 2)
    clutter.litter_floor(room, 5)
    clutter.hang_pictures(room, 2)


def meeting_room(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    long_side, short_side = sorted(room.size[:2], reverse=True)
    length = max(1.2, (long_side - 1.8) * dice.uniform(0.55, 1))
    table = make("table", length, min(dice.uniform(0.8, 1.6), short_side - 1.7), 0.74)
    chair = _work_chair(room, 0.55)
    groups.table_and_chairs(room, table, chair, 0.9)
    for _ in dice.times(0, 2):
        groups.row_of_seats(room, chair, 5)
    if dice.chance(0.4):
        groups.television(room)
    groups.storage(room, _AT_WORK, 0, 1)
    _sometimes(room, table=0.2, large_plant=0.1, person=0.05)
    _whiteboards(room, 2)
    clutter.add_trash_cans(room, 2)
    clutter.hang_pictures(room, 2)


def classroom(room: Room) -> None:
    """Rows of tables that face one way, or tables apart."""
    dice, make, (width, depth, _) = room.dice, room.catalogue.make, room.size
    chair, table = _work_chair(room, 0.25), make("table")
    if dice.chance(0.35):
        for _ in dice.times(2, 5):
            groups.table_and_chairs(room, table, chair)
    else:
        table = make("table", dice.uniform(0.7, 2), dice.uniform(0.45, 0.75), 0.74)
        seats, corner = max(1, int(table.width / 0.7)), Pose(*room.bounds.low)
        pitch = table.width + dice.uniform(0.25, 0.8), table.depth + dice.uniform(0.9, 1.3)
        for row in range(int((depth - 1) / pitch[1])):
            for column in range(int((width - 0.5) / pitch[0])):
                pose = corner.at(
                    (column + 0.6) * pitch[0], 1.2 + row * pitch[1], 0, dice.about(0.04)
                )
                placed = room.put(table, pose) if dice.chance(0.9) else None
                for seat in range(seats) if placed is not None else ():
                    assert placed is not None
                    edge = pose.at(((seat + 0.5) / seats - 0.5) * table.width)
                    groups.seat_at(room, placed, chair, edge, 0.2)
    groups.storage(room, _AT_WORK, 0, 1)
    _sometimes(room, desk=0.3)
    _whiteboards(room, 3)
    clutter.add_trash_cans(room, 2)


def lobby(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    for _ in dice.times(1, 1 + round(room.area / 18)):
        groups.sitting_group(room)
    seat = make(dice.choice(("armchair", "armchair", "chair")))
    for _ in dice.times(0, 2):
        groups.row_of_seats(room, seat, 4)
    for _ in dice.times(0, 2):
        side = dice.uniform(0.6, 1.1)
        groups.table_and_chairs(room, make("table", side, side), seat, 0.6)
    if dice.chance(0.3):
        groups.television(room)
    _sometimes(room, large_plant=0.4, floor_lamp=0.2, bench=0.2, fireplace=0.08, person=0.08)
    clutter.add_trash_cans(room, 1)
    clutter.hang_pictures(room, 3)


def corridor(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.4):
        groups.row_of_seats(room, make(dice.choice(("armchair", "chair"))), 5)
    groups.storage(room, _AT_HOME, 0, 1)
    _sometimes(room, bench=0.2, table=0.2, end_table=0.2, large_plant=0.15, radiator=0.2)
    clutter.add_trash_cans(room, 1)
    clutter.litter_floor(room, 2)
    clutter.hang_pictures(room, 4)


def library(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    height = dice.uniform(1.5, 2.3)
    for _ in dice.times(2, 5):
        shelves = make("bookshelf", dice.uniform(0.9, 3.8), height=height, parts=True)
        stack = room.in_the_open(shelves, 0.6, 0) if dice.chance(0.3) else None
        if stack is None:
            room.at_wall(shelves)
    for _ in dice.times(0, 2):
        dining_room(room)
    _sometimes(room, armchair=0.4, desk=0.2)


def utility_room(room: Room) -> None:
    """For laundry, copying or storage."""
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.4):
        groups.row_of_seats(room, make("washing machine"), 4)
    else:
        _sometimes(room, copier=0.7)
        room.on(room.at_wall(make(dice.choice(("table", "cabinet")), height=0.76)), make("printer"))
    if dice.chance(0.5):
        kitchens.kitchen_run(
            room, kitchens.kitchen_look(room), ["sink"] if dice.chance(0.3) else []
        )
    groups.storage(room, {"shelf": 3, "cabinet": 2}, 0, 3)
    clutter.add_trash_cans(room, 2)
    clutter.litter_floor(room, 6)


def jumble(room: Room) -> None:
    """The furniture of any room, in no order, with small things on whatever will hold them."""
    dice, make = room.dice, room.catalogue.make
    loose = (
        "table",
        "chair",
        "chair",
        "office chair",
        "coffee table",
        "nightstand",
        "desk",
        "sofa",
    )
    fixed = ("bed", "cabinet", "bookshelf", "refrigerator", "toilet", "bathtub", "trash can")
    for name in dice.choices(loose + fixed, k=round(room.area / 2)):
        in_the_open = name in loose and dice.chance(0.4)
        item = room.in_the_open(make(name), 0.3) if in_the_open else room.at_wall(make(name))
        if name in ("desk", "table", "coffee table", "nightstand"):
            clutter.scatter(room, item, dict.fromkeys(("lamp", "monitor", "box", "pillow"), 1), 2)
    clutter.hang_pictures(room, 3)
