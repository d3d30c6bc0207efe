"""What people leave on furniture, on the floor and on the walls."""

from collections.abc import Mapping

from pvcap.synth import materials
from pvcap.synth.room import Item, Room
from pvcap.synth.shapes import Builder, centred

ON_FURNITURE = {
    "object": 6,
    "books": 2,
    "box": 2,
    "bottle": 1,
    "plant": 0.8,
    "lamp": 0.7,
    "bag": 0.4,
}
ON_DESKS = {
    "object": 5,
    "books": 3,
    "box": 1.2,
    "bottle": 1,
    "laptop": 1,
    "lamp": 0.6,
    "printer": 0.4,
}
ON_COUNTERS = {"object": 6, "bottle": 2, "coffee maker": 1.2, "box": 1, "microwave": 1.2}
ON_SHELVES = {"box": 4, "object": 3, "books": 3, "clothes": 1, "basket": 0.6, "shoes": 0.4}
ON_SEATS = {"clothes": 3, "backpack": 1.5, "bag": 1, "pillow": 1}
_ON_THE_FLOOR = {"box": 4, "backpack": 3, "bag": 2, "shoes": 2.5, "suitcase": 1, "basket": 1.2}
_ON_THE_FLOOR |= {"clothes": 1, "object": 3, "equipment": 3, "stool": 0.7}


def scatter(room: Room, support: Item | None, kinds: Mapping[str, float], most: int) -> None:
    """Things on top of `support`: up to `most`, in a room of usual tidiness."""
    for _ in room.dice.times(0, round(most * room.mess)) if support is not None else ():
        room.on(support, room.catalogue.make(room.dice.weighted(kinds)), skew=0.3)


def fill_shelves(room: Room, shelf: Item | None) -> None:
    if shelf is None:
        return
    dice, piece = room.dice, shelf.piece
    for level in piece.shelves or (0.5, 1.0):
        for _ in dice.times(0, round(1 + 1.2 * piece.width)):
            name = dice.weighted(ON_SHELVES)
            thing = room.catalogue.make(
                name, 0, piece.depth * dice.uniform(0.6, 1), dice.uniform(0.12, 0.27)
            )
            room.on(shelf, thing, below=level + 0.02, skew=0.05)


def litter_floor(room: Room, most: int) -> None:
    dice = room.dice
    for _ in dice.times(0, round(most * room.mess**2)):
        if not room.catalogue.has(name := dice.weighted(_ON_THE_FLOOR)):
            continue
        piece = room.catalogue.make(name)
        item = room.at_wall(piece, 0) if dice.chance(0.7) else room.in_the_open(piece, skew=0.7)
        while item is not None and name == "box" and dice.chance(0.4):
            item = room.on(item, room.catalogue.make(name))


def add_trash_cans(room: Room, most: int) -> None:
    can = room.catalogue.make("trash can")
    for _ in room.dice.times(0, most):
        item = room.at_wall(can, 0)
        if item is not None and room.dice.chance(0.25):
            room.put(room.catalogue.make("trash can"), item.pose.at(can.width + 0.1), [item])


def hang_pictures(room: Room, most: int) -> None:
    """Alone, or in groups of like ones."""
    dice = room.dice
    for _ in dice.times(0, most):
        grouped = dice.chance(0.25)
        width, height = (dice.uniform(0.22, 0.45), dice.uniform(0.22, 0.5)) if grouped else (0, 0)
        picture = room.catalogue.make("picture", width, 0, height)
        first = room.hang(picture, dice.uniform(1.3, 1.85) - picture.height / 2)
        if first is None or not grouped:
            continue
        gap, wall = dice.uniform(0.06, 0.25), first.pose
        for across, up in dice.sample([(1, 0), (0, 1), (1, 1), (-1, 0)], dice.randint(1, 3)):
            pose = wall.at(across * (picture.width + gap), 0, up * (picture.height + gap))
            like = room.catalogue.make("picture", picture.width, picture.depth, picture.height)
            if other := room.put(like, pose, [first]):
                other.hangs = True


def hang_oddments(room: Room) -> None:
    """Coats, clocks, boxes and ledges; and switches and pipes, which nobody annotates."""
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.15):
        coats = make(
            "towel", dice.uniform(0.35, 0.9), dice.uniform(0.14, 0.28), dice.uniform(0.6, 1)
        )
        room.hang(coats.named("clothes"), dice.uniform(0.7, 1))
    if dice.chance(0.3):
        room.hang(make("object", depth=dice.uniform(0.05, 0.18)), dice.uniform(0.9, 1.9))
    if dice.chance(0.12):
        ledge = make(
            "shelf", depth=dice.uniform(0.2, 0.35), height=dice.uniform(0.1, 0.8), parts=True
        )
        item = room.hang(ledge, dice.uniform(1.1, 1.5))
        scatter(room, item, ON_SHELVES, 3)
    for _ in dice.times(0, 3):
        build = Builder()
        if dice.chance(0.2):
            build.drum((0, 0.06), dice.uniform(0.02, 0.06), (0, 2.2), materials.paint(dice))
            room.hang(build.piece(), 0)
        else:
            size = centred(dice.uniform(0.07, 0.16)), (0, dice.uniform(0.01, 0.05)), (0, 0.12)
            build.block(*size, materials.plastic(dice))
            room.hang(build.piece("wall"), dice.choice((0.3, 1.1, 1.4)))
