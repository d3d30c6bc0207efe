"""Furnishing offices and public rooms.

Lengths are in metres, and `room.area` is in square metres. Whatever finds no space is left out.
Each keyword of `add_occasional_furniture` is a class, and its value is the probability of one such
object.
"""

import math

from pvcap.synth.asset import Asset
from pvcap.synth.layouts.clutter import add_floor_clutter, add_pictures, add_trash_cans
from pvcap.synth.layouts.groups import (
    add_occasional_furniture,
    add_row_at_wall,
    add_seating_area,
    add_storage,
    add_television,
)
from pvcap.synth.layouts.homes import HOME_STORAGE
from pvcap.synth.layouts.kitchens import add_kitchen_run, add_mini_fridge, sample_kitchen_style
from pvcap.synth.layouts.table_groups import (
    add_dining_area,
    add_table_and_chairs,
    equip_desk,
    make_desk,
    make_work_chair,
    place_chair,
)
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.spatial import Pose

# The relative frequency of each class of storage furniture.
_OFFICE_STORAGE = {"cabinet": 3.0, "file cabinet": 2.5, "shelf": 2.0, "bookshelf": 2.0}


def _add_whiteboards(room: SimulatedRoom, max_count: int) -> None:
    for _ in range(room.rng.randint(0, max_count)):
        room.hang_on_wall(room.catalogue.make("whiteboard"), bottom=room.rng.uniform(0.8, 1.05))


def furnish_office(room: SimulatedRoom) -> None:
    """Furnish an office with desks, storage and whiteboards.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    chair = make_work_chair(room, swivel_chance=0.85)
    standard_desk = make_desk(room)
    for _ in range(rng.randint(1, 1 + round(room.area / 8))):
        asset = standard_desk if rng.chance(0.7) else make_desk(room, width=rng.uniform(1.2, 3.6))
        if rng.chance(0.75):
            desk = room.place_at_wall(asset)
        else:
            desk = room.place_freestanding(asset, margin=0.3)
        equip_desk(room, desk, chair, computer_chance=0.8)
        if desk is not None and rng.chance(0.12):
            partition_pose = desk.pose.offset(x=asset.width / 2 + 0.06, y=0.6, yaw=math.pi / 2)
            room.try_place(make_asset("partition", width=1.2), partition_pose, may_touch=[desk])
        elif desk is not None and rng.chance(0.12):
            wall_unit = make_asset(
                rng.choice(("cabinet", "shelf")),
                width=asset.width,
                depth=0.35,
                height=0.6,
                procedural=True,
            )
            wall_unit_pose = desk.pose.offset(z=rng.uniform(1.35, 1.55))
            room.try_place(wall_unit, wall_unit_pose, may_touch=[desk], wall_mounted=True)
    if rng.chance(0.4):
        add_table_and_chairs(
            room, make_asset("table"), make_work_chair(room, swivel_chance=0.4), chair_chance=0.5
        )
    add_storage(room, _OFFICE_STORAGE, min_count=1, max_count=4)
    for _ in range(rng.randint(0, 2)):
        room.place_freestanding(chair, yaw_std=1)
    add_occasional_furniture(
        room, sofa=0.12, table=0.4, copier=0.08, large_plant=0.15, armchair=0.1, person=0.05
    )
    if rng.chance(0.08):
        add_mini_fridge(room)
    _add_whiteboards(room, max_count=2)
    add_trash_cans(room, max_count=2)
    add_floor_clutter(room, max_count=5)
    add_pictures(room, max_count=2)


def furnish_meeting_room(room: SimulatedRoom) -> None:
    """Furnish a meeting room with one long table and spare chairs at the walls.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    long_side, short_side = sorted(room.size[:2], reverse=True)
    length = max(1.2, (long_side - 1.8) * rng.uniform(0.55, 1))
    table = make_asset(
        "table", width=length, depth=min(rng.uniform(0.8, 1.6), short_side - 1.7), height=0.74
    )
    chair = make_work_chair(room, swivel_chance=0.55)
    add_table_and_chairs(room, table, chair, chair_chance=0.9)
    for _ in range(rng.randint(0, 2)):
        add_row_at_wall(room, chair, max_count=5)
    if rng.chance(0.4):
        add_television(room)
    add_storage(room, _OFFICE_STORAGE, min_count=0, max_count=1)
    add_occasional_furniture(room, table=0.2, large_plant=0.1, person=0.05)
    _add_whiteboards(room, max_count=2)
    add_trash_cans(room, max_count=2)
    add_pictures(room, max_count=2)


def furnish_classroom(room: SimulatedRoom) -> None:
    """Furnish a classroom with separate tables, or with rows of tables that face one way.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    chair = make_work_chair(room, swivel_chance=0.25)
    table = room.catalogue.make("table")
    if rng.chance(0.35):
        for _ in range(rng.randint(2, 5)):
            add_table_and_chairs(room, table, chair)
    else:
        _add_table_rows(room, chair)
    add_storage(room, _OFFICE_STORAGE, min_count=0, max_count=1)
    add_occasional_furniture(room, desk=0.3)
    _add_whiteboards(room, max_count=3)
    add_trash_cans(room, max_count=2)


def _add_table_rows(room: SimulatedRoom, chair: Asset) -> None:
    """Fill the floor with a grid of narrow tables, with chairs on one side."""
    rng = room.rng
    room_width, room_depth, _ = room.size
    table = room.catalogue.make(
        "table", width=rng.uniform(0.7, 2), depth=rng.uniform(0.45, 0.75), height=0.74
    )
    num_seats = max(1, int(table.width / 0.7))
    corner = Pose(*room.bounds.low)
    column_spacing = table.width + rng.uniform(0.25, 0.8)
    row_spacing = table.depth + rng.uniform(0.9, 1.3)
    for row in range(int((room_depth - 1) / row_spacing)):
        for column in range(int((room_width - 0.5) / column_spacing)):
            pose = corner.offset(
                x=(column + 0.6) * column_spacing, y=1.2 + row * row_spacing, yaw=rng.gauss(0, 0.04)
            )
            placed_table = room.try_place(table, pose) if rng.chance(0.9) else None
            if placed_table is None:
                continue
            for seat in range(num_seats):
                edge = pose.offset(x=((seat + 0.5) / num_seats - 0.5) * table.width)
                place_chair(room, placed_table, chair, edge, untidiness=0.2)


def furnish_lobby(room: SimulatedRoom) -> None:
    """Furnish a lobby with seating areas, rows of seats and small tables.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    for _ in range(rng.randint(1, 1 + round(room.area / 18))):
        add_seating_area(room)
    seat = make_asset(rng.choice(("armchair", "armchair", "chair")))
    for _ in range(rng.randint(0, 2)):
        add_row_at_wall(room, seat, max_count=4)
    for _ in range(rng.randint(0, 2)):
        table_side = rng.uniform(0.6, 1.1)
        add_table_and_chairs(
            room, make_asset("table", width=table_side, depth=table_side), seat, chair_chance=0.6
        )
    if rng.chance(0.3):
        add_television(room)
    add_occasional_furniture(
        room, large_plant=0.4, floor_lamp=0.2, bench=0.2, fireplace=0.08, person=0.08
    )
    add_trash_cans(room, max_count=1)
    add_pictures(room, max_count=3)


def furnish_corridor(room: SimulatedRoom) -> None:
    """Furnish a corridor sparsely, along its walls.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.4):
        add_row_at_wall(room, make_asset(rng.choice(("armchair", "chair"))), max_count=5)
    add_storage(room, HOME_STORAGE, min_count=0, max_count=1)
    add_occasional_furniture(
        room, bench=0.2, table=0.2, end_table=0.2, large_plant=0.15, radiator=0.2
    )
    add_trash_cans(room, max_count=1)
    add_floor_clutter(room, max_count=2)
    add_pictures(room, max_count=4)


def furnish_library(room: SimulatedRoom) -> None:
    """Furnish a library with tall bookshelves and tables.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    height = rng.uniform(1.5, 2.3)
    for _ in range(rng.randint(2, 5)):
        bookshelf = make_asset(
            "bookshelf", width=rng.uniform(0.9, 3.8), height=height, procedural=True
        )
        if rng.chance(0.3):
            freestanding = room.place_freestanding(bookshelf, margin=0.6, yaw_std=0)
        else:
            freestanding = None
        if freestanding is None:
            room.place_at_wall(bookshelf)
    for _ in range(rng.randint(0, 2)):
        add_dining_area(room)
    add_occasional_furniture(room, armchair=0.4, desk=0.2)


def furnish_utility_room(room: SimulatedRoom) -> None:
    """Furnish a room for laundry, copying or storage.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.4):
        add_row_at_wall(room, make_asset("washing machine"), max_count=4)
    else:
        add_occasional_furniture(room, copier=0.7)
        stand = room.place_at_wall(make_asset(rng.choice(("table", "cabinet")), height=0.76))
        room.place_on(stand, make_asset("printer"))
    if rng.chance(0.5):
        style = sample_kitchen_style(rng)
        add_kitchen_run(room, style, fixtures=["sink"] if rng.chance(0.3) else [])
    add_storage(room, {"shelf": 3, "cabinet": 2}, min_count=0, max_count=3)
    add_trash_cans(room, max_count=2)
    add_floor_clutter(room, max_count=6)
