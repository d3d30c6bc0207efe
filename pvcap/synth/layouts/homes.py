"""Furnishing the rooms of homes and hotels.

Lengths are in metres, and `room.area` is in square metres. Whatever finds no space is left out.
Each keyword of `add_occasional_furniture` is a class, and its value is the probability of one such
object.
"""

from pvcap.synth.layouts.clutter import add_floor_clutter, add_pictures, add_trash_cans
from pvcap.synth.layouts.groups import (
    add_bed,
    add_closet,
    add_occasional_furniture,
    add_seating_area,
    add_side_table,
    add_storage,
    add_television,
    equip_bed,
    place_beside,
)
from pvcap.synth.layouts.kitchens import add_fitted_kitchen, add_mini_fridge
from pvcap.synth.layouts.table_groups import (
    add_dining_area,
    add_table_and_chairs,
    equip_desk,
    make_desk,
    make_work_chair,
)
from pvcap.synth.room import SimulatedRoom

# The relative frequency of each class of storage furniture.
HOME_STORAGE = {"cabinet": 3.0, "shelf": 2.5, "bookshelf": 2.0, "dresser": 0.5}


def furnish_kitchen(room: SimulatedRoom) -> None:
    """Furnish a kitchen with fitted units and, if it is large, a dining area.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    add_fitted_kitchen(room)
    if room.area > 10 and rng.chance(0.85):
        add_dining_area(room)
    if rng.chance(0.2):
        for _ in range(rng.randint(0, 3)):
            room.place_freestanding(make_asset("stool"), yaw_std=0.7)
    add_storage(room, {"cabinet": 2, "shelf": 1}, min_count=0, max_count=1)
    add_trash_cans(room, max_count=2)
    add_pictures(room, max_count=1)


def furnish_bedroom(room: SimulatedRoom) -> None:
    """Furnish a bedroom with a double bed or one or two singles, desks and storage.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    single_width = rng.uniform(0.92, 1.2)
    double_width = rng.uniform(1.4, 1.95)
    bed = make_asset("bed", width=rng.choice((single_width, double_width)))
    num_beds = 2 if bed.width < 1.25 and rng.chance(0.35) else 1
    for _ in range(num_beds):
        add_bed(room, bed)
        if rng.chance(0.65):
            desk = room.place_at_wall(make_desk(room))
            equip_desk(room, desk, make_work_chair(room, swivel_chance=0.5), computer_chance=0.35)
    if rng.chance(0.25):
        add_closet(room)
    add_storage(room, HOME_STORAGE | {"dresser": 3, "wardrobe": 0.8}, min_count=1, max_count=3)
    add_occasional_furniture(room, armchair=0.15, floor_lamp=0.2, ottoman=0.08, end_table=0.15)
    if rng.chance(0.15):
        add_mini_fridge(room)
    if rng.chance(0.2):
        room.hang_on_wall(make_asset("mirror"), bottom=rng.uniform(0.6, 1.1))
    add_trash_cans(room, max_count=1)
    add_floor_clutter(room, max_count=5)
    add_pictures(room, max_count=3)


def furnish_hotel_room(room: SimulatedRoom) -> None:
    """Furnish a hotel room with one or two beds, a desk, a TV and a seat.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    bed = make_asset("bed", width=rng.uniform(1.4, 2), height=rng.uniform(1.1, 1.55))
    first_bed = add_bed(room, bed)
    if first_bed is not None and rng.chance(0.6):
        for side in (-1, 1):
            if second_bed := place_beside(room, first_bed, bed, side, gap=rng.uniform(0.7, 0.9)):
                equip_bed(room, second_bed)
                break
    desk = room.place_at_wall(make_desk(room, width=rng.uniform(1.1, 2.8)))
    room.place_on(desk, make_asset(rng.choice(("lamp", "tv"))), y=0.05, below=1, yaw_std=0.05)
    equip_desk(room, desk, make_work_chair(room, swivel_chance=0.6), computer_chance=0)
    add_television(room)
    if rng.chance(0.3):
        width = rng.uniform(0.6, 0.9)
        add_table_and_chairs(
            room,
            make_asset("table", width=width, depth=width),
            make_asset("armchair", width=0.65, depth=0.68),
            chair_chance=0.5,
        )
    elif chair := room.place_at_wall(make_asset("armchair"), corner_chance=0.6):
        add_side_table(room, chair, make_asset("end table"), side=rng.sign())
    add_occasional_furniture(
        room, floor_lamp=0.4, sofa=0.2, ottoman=0.2, suitcase=0.4, table=0.2, bench=0.15
    )
    if rng.chance(0.3):
        add_mini_fridge(room)
    room.hang_on_wall(make_asset("mirror"), bottom=rng.uniform(0.7, 1.1))
    add_trash_cans(room, max_count=1)
    add_pictures(room, max_count=3)


def furnish_living_room(room: SimulatedRoom) -> None:
    """Furnish a living room with seating areas, a TV and storage.

    Args:
        room: A room with its walls, doors and windows.
    """
    num_seating_areas = 2 if room.area > 24 and room.rng.chance(0.5) else 1
    for _ in range(num_seating_areas):
        add_seating_area(room)
    if room.rng.chance(0.6):
        add_television(room)
    if room.area > 20 and room.rng.chance(0.3):
        add_dining_area(room)
    add_storage(room, HOME_STORAGE, min_count=0, max_count=3)
    add_occasional_furniture(
        room, floor_lamp=0.4, large_plant=0.3, piano=0.07, fireplace=0.12, armchair=0.3
    )
    add_occasional_furniture(room, end_table=0.4, chair=0.4, table=0.3, ottoman=0.15)
    add_floor_clutter(room, max_count=3)
    add_pictures(room, max_count=4)


def furnish_studio(room: SimulatedRoom) -> None:
    """Furnish one room as a kitchen, a living room and usually a bedroom.

    Args:
        room: A room with its walls, doors and windows.
    """
    add_fitted_kitchen(room)
    if room.rng.chance(0.6):
        furnish_bedroom(room)
    furnish_living_room(room)
    add_trash_cans(room, max_count=2)
