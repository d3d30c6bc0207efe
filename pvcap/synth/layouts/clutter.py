"""What people leave on furniture, on the floor and on the walls.

Lengths are in metres, and angles in radians. An asset is one object's mesh, and an item
(`PlacedAsset`) is an asset that stands in the room. A room's `clutter_level` is its amount of
clutter, as a multiple of the usual amount. A placement that finds no space returns None.
"""

from collections.abc import Mapping

from pvcap.synth import materials
from pvcap.synth.asset import PlacedAsset
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.spatial import centred

# Each table gives the relative frequency of each class of object in one kind of place.
FURNITURE_CLUTTER = {
    "object": 6,
    "books": 2,
    "box": 2,
    "bottle": 1,
    "plant": 0.8,
    "lamp": 0.7,
    "bag": 0.4,
}
DESK_CLUTTER = {
    "object": 5,
    "books": 3,
    "box": 1.2,
    "bottle": 1,
    "laptop": 1,
    "lamp": 0.6,
    "printer": 0.4,
}
COUNTER_CLUTTER = {"object": 6, "bottle": 2, "coffee maker": 1.2, "box": 1, "microwave": 1.2}
SHELF_CLUTTER = {"box": 4, "object": 3, "books": 3, "clothes": 1, "basket": 0.6, "shoes": 0.4}
SEAT_CLUTTER = {"clothes": 3, "backpack": 1.5, "bag": 1, "pillow": 1}
_FLOOR_CLUTTER = {
    "box": 4,
    "backpack": 3,
    "bag": 2,
    "shoes": 2.5,
    "suitcase": 1,
    "basket": 1.2,
    "clothes": 1,
    "object": 3,
    "equipment": 3,
    "stool": 0.7,
}


def scatter_on(
    room: SimulatedRoom,
    support: PlacedAsset | None,
    frequencies: Mapping[str, float],
    max_count: int,
) -> None:
    """Put random small objects on top of an item.

    Args:
        room: The room to add to.
        support: The item underneath. With None, nothing is placed.
        frequencies: The relative frequency of each class.
        max_count: The most objects, at a `clutter_level` of 1.
    """
    if support is None:
        return
    rng = room.rng
    for _ in range(rng.randint(0, round(max_count * room.clutter_level))):
        asset = room.catalogue.make(rng.weighted_choice(frequencies))
        room.place_on(support, asset, yaw_std=0.3)


def fill_shelves(room: SimulatedRoom, shelf: PlacedAsset | None) -> None:
    """Put random small objects on each of an item's shelves.

    Args:
        room: The room to add to.
        shelf: The item to fill. With None, nothing is placed.
    """
    if shelf is None:
        return
    rng = room.rng
    # An imported model lists no shelves, so two heights are tried.
    for shelf_height in shelf.asset.shelf_heights or (0.5, 1.0):
        for _ in range(rng.randint(0, round(1 + 1.2 * shelf.asset.width))):
            name = rng.weighted_choice(SHELF_CLUTTER)
            asset = room.catalogue.make(
                name, depth=shelf.asset.depth * rng.uniform(0.6, 1), height=rng.uniform(0.12, 0.27)
            )
            room.place_on(shelf, asset, below=shelf_height + 0.02, yaw_std=0.05)


def add_floor_clutter(room: SimulatedRoom, max_count: int) -> None:
    """Leave boxes, bags and the like on the floor. Boxes may be stacked.

    Args:
        room: The room to add to.
        max_count: The most objects or stacks, at a `clutter_level` of 1.
    """
    rng = room.rng
    for _ in range(rng.randint(0, round(max_count * room.clutter_level**2))):
        name = rng.weighted_choice(_FLOOR_CLUTTER)
        if not room.catalogue.can_make(name):
            continue
        asset = room.catalogue.make(name)
        if rng.chance(0.7):
            item = room.place_at_wall(asset, clearance=0)
        else:
            item = room.place_freestanding(asset, yaw_std=0.7)
        while item is not None and name == "box" and rng.chance(0.4):
            item = room.place_on(item, room.catalogue.make(name))


def add_trash_cans(room: SimulatedRoom, max_count: int) -> None:
    """Stand trash cans at the walls, alone or in pairs.

    Args:
        room: The room to add to.
        max_count: The most single cans or pairs.
    """
    can = room.catalogue.make("trash can")
    for _ in range(room.rng.randint(0, max_count)):
        item = room.place_at_wall(can, clearance=0)
        if item is not None and room.rng.chance(0.25):
            room.try_place(
                room.catalogue.make("trash can"),
                item.pose.offset(x=can.width + 0.1),
                may_touch=[item],
            )


def add_pictures(room: SimulatedRoom, max_count: int) -> None:
    """Hang pictures, alone or in groups of one size.

    Args:
        room: The room to add to.
        max_count: The most single pictures or groups.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    for _ in range(rng.randint(0, max_count)):
        is_group = rng.chance(0.25)
        if is_group:
            picture = make_asset(
                "picture", width=rng.uniform(0.22, 0.45), height=rng.uniform(0.22, 0.5)
            )
        else:
            picture = make_asset("picture")
        first = room.hang_on_wall(picture, bottom=rng.uniform(1.3, 1.85) - picture.height / 2)
        if first is None or not is_group:
            continue
        gap = rng.uniform(0.06, 0.25)
        # The group's other pictures are on a grid, with the first at (0, 0).
        for column, row in rng.sample([(1, 0), (0, 1), (1, 1), (-1, 0)], rng.randint(1, 3)):
            pose = first.pose.offset(
                x=column * (picture.width + gap), z=row * (picture.height + gap)
            )
            same_size = make_asset(
                "picture", width=picture.width, depth=picture.depth, height=picture.height
            )
            room.try_place(same_size, pose, may_touch=[first], wall_mounted=True)


def add_wall_clutter(room: SimulatedRoom) -> None:
    """Hang coats, clocks, boxes and ledges; and switches and pipes, which nobody annotates.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.15):
        # Coats are shaped as a thick towel, and then renamed.
        coats = make_asset(
            "towel",
            width=rng.uniform(0.35, 0.9),
            depth=rng.uniform(0.14, 0.28),
            height=rng.uniform(0.6, 1),
        )
        room.hang_on_wall(coats.renamed("clothes"), bottom=rng.uniform(0.7, 1))
    if rng.chance(0.3):
        room.hang_on_wall(
            make_asset("object", depth=rng.uniform(0.05, 0.18)), bottom=rng.uniform(0.9, 1.9)
        )
    if rng.chance(0.12):
        ledge = make_asset(
            "shelf", depth=rng.uniform(0.2, 0.35), height=rng.uniform(0.1, 0.8), procedural=True
        )
        item = room.hang_on_wall(ledge, bottom=rng.uniform(1.1, 1.5))
        scatter_on(room, item, SHELF_CLUTTER, max_count=3)
    for _ in range(rng.randint(0, 3)):
        mesh = MeshBuilder()
        if rng.chance(0.2):  # a pipe
            mesh.add_cylinder(
                centre=(0, 0.06),
                radius=rng.uniform(0.02, 0.06),
                z=(0, 2.2),
                material=materials.wall_paint(rng),
            )
            room.hang_on_wall(mesh.to_asset(), bottom=0)
        else:  # a switch or a socket
            x = centred(rng.uniform(0.07, 0.16))
            y = (0, rng.uniform(0.01, 0.05))
            mesh.add_box(x, y, (0, 0.12), materials.plastic(rng))
            room.hang_on_wall(mesh.to_asset("wall"), bottom=rng.choice((0.3, 1.1, 1.4)))
