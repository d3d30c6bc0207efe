"""Furniture that goes together, such as a bed and its nightstands.

Lengths are in metres, and angles in radians. An asset is one object's mesh, and an item
(`PlacedAsset`) is an asset that stands in the room. In an item's `pose`, x runs along its width and
y from its back to its front, and `pose.offset` moves along those axes. A placement that finds no
space returns None.
"""

import math

from pvcap.synth import materials
from pvcap.synth.asset import Asset, PlacedAsset
from pvcap.synth.layouts.clutter import (
    DESK_CLUTTER,
    FURNITURE_CLUTTER,
    SEAT_CLUTTER,
    fill_shelves,
    scatter_on,
)
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.spatial import centred, midpoint, subdivide


def place_beside(
    room: SimulatedRoom, item: PlacedAsset, asset: Asset, side: int, gap: float
) -> PlacedAsset | None:
    """Place an asset beside an item, in line with the item's back, if it fits.

    Args:
        room: The room to add to.
        item: The item that stands there already.
        asset: The asset to place.
        side: -1 or 1, the direction along the item's x axis.
        gap: The distance between the two, in metres.
    """
    pose = item.pose.offset(x=side * ((item.asset.width + asset.width) / 2 + gap))
    return room.try_place(asset, pose)


def add_side_table(room: SimulatedRoom, item: PlacedAsset, table: Asset, side: int) -> None:
    """Place a small table beside a bed or a seat, often with a lamp.

    Args:
        room: The room to add to.
        item: The bed or seat.
        table: The table.
        side: -1 or 1, the direction along the item's x axis.
    """
    placed_table = place_beside(room, item, table, side, gap=room.rng.uniform(0.02, 0.15))
    if room.rng.chance(0.5):
        room.place_on(placed_table, room.catalogue.make("lamp"))
    scatter_on(room, placed_table, FURNITURE_CLUTTER, max_count=2)


def add_bed(room: SimulatedRoom, bed: Asset) -> PlacedAsset | None:
    """Place a bed at a wall, with its pillows and nightstands.

    Args:
        room: The room to add to.
        bed: The bed. A single bed usually goes into a corner.

    Returns:
        The placed bed, or None if there was no space.
    """
    placed_bed = room.place_at_wall(
        bed, clearance=0.1, corner_chance=0.7 if bed.width < 1.25 else 0.15
    )
    if placed_bed is not None:
        equip_bed(room, placed_bed)
    return placed_bed


def equip_bed(room: SimulatedRoom, bed: PlacedAsset) -> None:
    """Give a bed its pillows, clutter and nightstands.

    Args:
        room: The room to add to.
        bed: A bed that has been placed.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    pillow = make_asset("pillow", width=rng.uniform(0.5, 0.75))
    num_sleepers = 1 if bed.asset.width < 1.3 else 2
    for span in subdivide(centred(bed.asset.width), num_sleepers):
        for row in range(rng.randint(0, 2)):  # counted from the headboard
            room.place_on(
                bed, pillow, x=midpoint(span), y=0.1 + row * pillow.depth, below=1, yaw_std=0.12
            )
    if rng.chance(0.4):
        scatter_on(room, bed, SEAT_CLUTTER, max_count=3)
    nightstand = make_asset("nightstand")
    for side in (-1, 1):
        if rng.chance(0.55):
            add_side_table(room, bed, nightstand, side)


def add_seating_area(room: SimulatedRoom) -> None:
    """Place a sofa or an armchair, with low tables and more seats round it.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    armchair = make_asset("armchair")
    end_table = make_asset("end table")
    main_asset = make_asset("sofa") if rng.chance(0.75) else armchair
    if rng.chance(0.75):
        main_seat = room.place_at_wall(main_asset, clearance=0.2)
    else:
        main_seat = room.place_freestanding(main_asset, margin=0.3, yaw_std=0.15)
    if main_seat is None:
        return
    if rng.chance(0.6):
        for _ in range(rng.randint(0, round(main_asset.width * 1.3))):
            cushion = make_asset(
                "pillow", width=rng.uniform(0.35, 0.52), depth=0.3, height=rng.uniform(0.28, 0.42)
            )
            room.place_on(main_seat, cushion, y=0.28, below=0.62, yaw_std=0.3)
    for side in (-1, 1):
        if rng.chance(0.5):
            add_side_table(room, main_seat, end_table, side)
    centre = main_seat.pose.offset(
        x=rng.gauss(0, 0.15), y=min(main_asset.depth, 1) + rng.uniform(0.65, 0.95)
    )
    if rng.chance(0.75):
        table = make_asset("coffee table" if rng.chance(0.8) else "ottoman")
        placed_table = room.try_place(
            table, centre.offset(y=-table.depth / 2, yaw=rng.gauss(0, 0.06)), may_touch=[main_seat]
        )
        scatter_on(room, placed_table, FURNITURE_CLUTTER, max_count=2)
    # Further seats face the centre, from either side or from opposite the main seat.
    for quarter_turns in rng.sample((-1, 2, 1), rng.randint(0, 3)):
        seat = armchair if rng.chance(0.75) else main_asset
        facing = centre.offset(
            yaw=quarter_turns * math.pi / 2 + rng.gauss(0, rng.choice((0.1, 0.6)))
        )
        if quarter_turns == 2:
            distance = rng.uniform(0.7, 1)
        else:
            distance = main_asset.width / 2 + rng.uniform(0.1, 0.4)
        room.try_place(seat, facing.offset(y=-distance - seat.depth))


def add_row_at_wall(room: SimulatedRoom, asset: Asset, max_count: int) -> None:
    """Place copies of an asset side by side along a wall, as far as they fit.

    Args:
        room: The room to add to.
        asset: The asset to place.
        max_count: The most copies.
    """
    rng = room.rng
    item = room.place_at_wall(asset)
    side = rng.sign()
    gap = rng.uniform(0.02, 0.3)
    for _ in range(rng.randint(0, max_count - 1)):
        if item is None:
            break
        item = place_beside(room, item, asset, side, gap)


def add_television(room: SimulatedRoom) -> None:
    """Hang a TV on a wall, or stand one on low furniture.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.4):
        width = rng.uniform(0.8, 1.5)
        tv = make_asset(
            "tv", width=width, depth=rng.uniform(0.06, 0.11), height=0.58 * width, procedural=True
        )
        room.hang_on_wall(tv, bottom=rng.uniform(0.9, 1.5))
    else:
        stand_name = rng.weighted_choice({"tv stand": 3, "dresser": 1, "cabinet": 1})
        stand = room.place_at_wall(make_asset(stand_name, height=0.65))
        room.place_on(stand, make_asset("tv"), x=0, yaw_std=0.1)


def add_closet(room: SimulatedRoom) -> None:
    """Add an alcove of hanging clothes below a shelf, open or behind a curtain.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    ceiling_height = room.height
    width = rng.uniform(0.9, 2.8)
    slot = room.find_wall_slot(width=width + 0.2, depth=0.9, z=(0, 2.2), corner_chance=0.9)
    if slot is None:
        return
    pose = slot.pose
    alcove = MeshBuilder()
    paint = materials.wall_paint(rng)
    for end_x in (-width / 2 - 0.05, width / 2 + 0.05):
        alcove.add_box(centred(0.1, end_x), (0, 0.65), (0, ceiling_height), paint)
    alcove.add_box(centred(width), (0, 0.4), (1.72, 1.75), paint)
    room.add(alcove.to_asset("wall"), pose)
    # Clothes on a rail are built as a deep towel, and then renamed.
    clothes = make_asset(
        "towel",
        width=width * rng.uniform(0.4, 0.95),
        depth=0.5,
        height=rng.uniform(0.8, 1.2),
        procedural=True,
    )
    room.add(
        clothes.renamed("clothes"), pose.offset(y=0.05, z=1.68 - clothes.height), wall_mounted=True
    )
    if rng.chance(0.5):
        room.add(
            make_asset("curtain", width=width, height=2.1),
            pose.offset(y=0.62, z=0.05),
            wall_mounted=True,
        )


def add_storage(
    room: SimulatedRoom, frequencies: dict[str, float], min_count: int, max_count: int
) -> None:
    """Place cabinets and shelves at the walls, sometimes in a row, with their clutter.

    Args:
        room: The room to add to.
        frequencies: The relative frequency of each class.
        min_count: The fewest single items or rows to try.
        max_count: The most single items or rows, at a `clutter_level` of 1.
    """
    rng = room.rng
    for _ in range(rng.randint(min_count, round(max_count * room.clutter_level))):
        name = rng.weighted_choice(frequencies)
        cabinet_height = rng.uniform(0.55, 1.1) if rng.chance(0.5) else rng.uniform(1.4, 2.4)
        asset = room.catalogue.make(name, height=cabinet_height if name == "cabinet" else 0)
        item = room.place_at_wall(asset)
        while item is not None:
            if name == "shelf" or asset.shelf_heights:
                fill_shelves(room, item)
            scatter_on(room, item, FURNITURE_CLUTTER, max_count=3 if asset.height < 1.5 else 1)
            if asset.height < 1.5 and rng.chance(0.1):
                room.place_on(
                    item,
                    room.catalogue.make("picture", width=0.3, depth=0.04, height=0.35),
                    y=0.08,
                    yaw_std=0.4,
                )
            item = place_beside(room, item, asset, side=1, gap=0.02) if rng.chance(0.2) else None


def add_occasional_furniture(room: SimulatedRoom, **chances: float) -> None:
    """Stand each of several classes of furniture at a wall, with some probability.

    Args:
        room: The room to add to.
        **chances: Each class's probability, with underscores for the spaces in its name.
            `floor_lamp` and `large_plant` stand for a tall lamp and a tall plant.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    for key, chance in chances.items():
        name = key.replace("_", " ")
        if not rng.chance(chance):
            continue
        if name == "floor lamp":
            room.place_at_wall(
                make_asset("lamp", height=rng.uniform(1.3, 1.85), procedural=True),
                clearance=0,
                corner_chance=0.7,
            )
        elif name == "large plant":
            width = rng.uniform(0.5, 0.9)
            room.place_at_wall(
                make_asset("plant", width=width, depth=width, height=rng.uniform(0.8, 1.8)),
                clearance=0,
                corner_chance=0.6,
            )
        elif room.catalogue.can_make(name):
            item = room.place_at_wall(make_asset(name))
            if "table" in name:
                scatter_on(room, item, DESK_CLUTTER, max_count=4)
