"""Bathrooms at home, and restrooms with stalls."""

import math

from pvcap.synth import materials
from pvcap.synth.furniture import wall_things
from pvcap.synth.layouts import clutter, kitchens
from pvcap.synth.room import Bounds, Item, Room
from pvcap.synth.shapes import Builder, Pose, centred, divided

_TOILETRIES = {"bottle": 3, "object": 2, "toilet paper": 0.5}


def _bath_or_shower(room: Room) -> None:
    """In an alcove, usually behind a curtain."""
    dice, make = room.dice, room.catalogue.make
    has_tub = dice.chance(0.75)
    width, depth = (
        dice.uniform(1.35, 1.6) if has_tub else dice.uniform(0.8, 1.2),
        dice.uniform(0.72, 0.84),
    )
    if (found := room.find_wall(width, depth, (0, 1.1), corner=1)) is None:
        return
    pose, alcove = found[0].pose.at(found[1]), Builder()
    tiles = materials.white(dice) if dice.chance(0.6) else materials.stone(dice)
    alcove.block(centred(width), (0, 0.015), (0, 2), tiles)
    for side in (-1, 1) if dice.chance(0.75) else ():
        alcove.block(
            (side * width / 2, side * (width / 2 + 0.1)), (0, depth), (0, room.size[2]), tiles
        )
    if not has_tub:
        alcove.block(centred(width), (depth - 0.08, depth), (0, 0.12), tiles)
    walls = room.add(alcove.piece("wall"), pose)
    room.solids.append(walls.bounds)
    if has_tub:
        tub = room.add(make("bathtub", width, depth), pose)
        for _ in dice.times(0, 2):
            room.add(
                make("bottle"), pose.at(dice.sign() * (width / 2 - 0.08), 0.02, tub.piece.height)
            )
    if dice.chance(0.8):
        drawn = width * dice.choice((dice.uniform(0.17, 0.45), dice.uniform(0.3, 0.95)))
        hem, rail = dice.uniform(0.05, 0.35), dice.uniform(1.85, 2.05)
        curtain = make("shower curtain", drawn, height=rail - hem)
        place = pose.at(dice.sign() * (width - drawn) / 2, depth + dice.uniform(-0.16, 0.02), hem)
        room.add(curtain, place)
        rod = Builder()
        rod.rod((-width / 2, depth, rail), (width / 2, depth, rail), 0.03, materials.metal(dice))
        room.add(rod.piece(), pose)


def _washstand(room: Room, basins: int) -> None:
    """A lone sink, a vanity or a hanging counter, below a mirror."""
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.3):
        item = room.at_wall(make("sink"), 0.35)
        pose, width = item.pose if item else None, 0.6
    else:
        width = basins * dice.uniform(0.55, 1.3)
        pose = _vanity(room, width, basins)
    if pose is not None and dice.chance(0.75):
        above = make("mirror", width * dice.uniform(0.7, 1))
        if dice.chance(0.2):
            above = make(
                "cabinet", 0.55, dice.uniform(0.12, 0.2), dice.uniform(0.5, 0.75), parts=True
            )
        room.add(above, pose.at(z=dice.uniform(1.02, 1.25)), hangs=True)


def _vanity(room: Room, width: float, basins: int) -> Pose | None:
    dice = room.dice
    depth, height = dice.uniform(0.46, 0.6), dice.uniform(0.76, 0.9)
    if (found := room.find_wall(width, depth + 0.3, (0, 1), corner=0.6)) is None:
        return None
    pose, top = found[0].pose.at(found[1]), Builder()
    stone = dice.choice((materials.white, materials.stone))(dice)
    sink, seat = kitchens.inset_sink(room, width / basins, depth, in_kitchen=False)
    slab = kitchens.worktop(
        room, (width / basins, depth, height), stone, kitchens.hole_for(sink, seat)
    )
    bays = [Pose(sum(span) / 2) for span in divided(centred(width), basins)]
    for bay in bays:
        top.add(slab.piece(), bay)

    wood = materials.finish(dice)
    units = kitchens.base_units(room, centred(width), depth - 0.02, height - 0.03, wood)
    if dice.chance(0.2):
        top.block(centred(width), (depth - 0.02, depth), (height - 0.14, height), stone)
        support = room.add(top.piece("counter"), pose, hangs=True)
    elif width > 1.1 and dice.chance(0.5):
        support = room.add(top.piece("counter"), pose, room.add(units.piece("cabinet"), pose))
    else:  # a small vanity's top is a part of it
        units.add(top.piece(), Pose())
        support = room.add(units.piece("cabinet"), pose)
    for bay in bays:
        room.add(sink, pose.at(bay.x, 0, height).at(*seat), support)
    clutter.scatter(room, support, _TOILETRIES, 4)
    return pose


def _paper_beside(room: Room, toilet: Item | None) -> None:
    if toilet is not None and room.dice.chance(0.7):
        pose = toilet.pose.at(room.dice.sign() * room.dice.uniform(0.35, 0.5), 0, 0.65)
        if roll := room.put(room.catalogue.make("toilet paper"), pose):
            roll.hangs = True


def _stalls(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    count, width, depth = dice.randint(1, 3), dice.uniform(0.9, 1.3), dice.uniform(1.35, 1.6)
    if (found := room.find_wall(count * width, depth + 0.3, (0, 2), corner=1)) is None:
        return
    pose, toilet = found[0].pose.at(found[1]), make("toilet")
    panel = make("partition", depth, height=dice.uniform(1.7, 2))
    door = wall_things.door_leaf(dice, 0.7, panel.height - 0.25, panel.materials[0])
    for left, right in divided(centred(count * width), count):
        _paper_beside(room, room.add(toilet, pose.at((left + right) / 2, 0.02)))
        room.add(
            panel,
            pose.at(right if found[1] < found[0].length / 2 else left, depth / 2, 0, math.pi / 2),
        )
        room.add(
            door, pose.at(left + 0.05, depth, 0.25, dice.sign() * dice.uniform(1, 1.6)).at(0.35)
        )
    room.kept_free.append(Bounds.of(pose, centred(count * width), (0, depth), (0, 2)))


def bathroom(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.8):
        _bath_or_shower(room)
    _washstand(room, 1)
    _paper_beside(room, room.at_wall(make("toilet"), 0.2, corner=0))
    for _ in dice.times(0, 4):
        room.hang(make("towel"), dice.uniform(0.6, 1.1))
    if dice.chance(0.15):
        clutter.fill_shelves(room, room.at_wall(make("shelf", dice.uniform(0.35, 0.6), 0.3)))
    clutter.add_trash_cans(room, 1)
    clutter.hang_pictures(room, int(dice.chance(0.4)))


def restroom(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.55):
        _stalls(room)
    else:
        _paper_beside(room, room.at_wall(make("toilet"), 0.3, corner=0))
    _washstand(room, dice.randint(1, 2))
    for _ in dice.times(1, 4):
        room.hang(make("dispenser"), dice.uniform(0.7, 1.25))
    clutter.add_trash_cans(room, 2)
