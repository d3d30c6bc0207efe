"""A room's outline, doors and windows, and the meshes of its walls, floor and ceiling."""

import math
from itertools import pairwise

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.furniture import wall_things
from pvcap.synth.furniture.wall_things import WALL
from pvcap.synth.materials import Material
from pvcap.synth.room import Bounds, Room, Wall
from pvcap.synth.shapes import Builder, Pose, Span, centred


def add_outline(room: Room, plain: bool) -> None:
    """Give it its walls. Unless it is `plain`, corners may be missing, as in an L, or bevelled."""
    dice, (width, depth, height) = room.dice, room.size
    corner, points = Pose(*room.bounds.low), []
    for side in range(4):
        along, before = (width, depth) if side % 2 == 0 else (depth, width)
        if plain or dice.chance(0.7):
            points.append(corner)
        else:
            most = 0.45 if dice.chance(0.45) else 0.15
            x, y = (max(0.15, length * dice.uniform(0.3, 1) * most) for length in (along, before))
            inner = [] if min(x, y) > 0.6 and dice.chance(0.2) else [corner.at(x, y)]
            points += [corner.at(0, y), *inner, corner.at(x)]
            room.solids.append(Bounds.of(corner, (0, x), (0, y), (0, height)))
        corner = corner.at(along, yaw=math.pi / 2)
    for start, end in pairwise([*points, points[0]]):
        pose = Pose(start.x, start.y, 0, math.atan2(end.y - start.y, end.x - start.x))
        room.walls.append(Wall(pose, math.dist(start[:2], end[:2])))


def add_pillars(room: Room) -> None:
    """Against a wall or, in a large room, free."""
    dice, height = room.dice, room.size[2]
    for _ in dice.times(0, 2) if dice.chance(0.5) else ():
        build = Builder()
        width, depth = dice.uniform(0.12, 0.7), dice.uniform(0.1, 0.7)
        build.block(centred(width), (0, depth), (0, height), materials.paint(dice))
        if room.area > 30 and dice.chance(0.4):
            room.in_the_open(build.piece("wall"), 0.8, skew=0)
        elif found := room.find_wall(width, depth, (0, height), corner=0):
            room.add(build.piece("wall"), found[0].pose.at(found[1]))


def _find_opening(room: Room, width: float, z: Span) -> tuple[Wall, float] | None:
    for _ in range(4):
        found = room.find_wall(width + 0.24, 0.12, z, corner=0.25)
        if found is not None and not found[0].shared:
            return found
    return None


def cut_doorway(room: Room, wall: Wall, along: float, width: float, height: float) -> None:
    wall.openings.append((centred(width, along), (0, height)))
    space = centred(width + 0.2), (0, 0.55), (0, height + 0.1)
    room.kept_free.append(Bounds.of(wall.pose.at(along), *space))


def hang_door(room: Room, pose: Pose, size: tuple[float, float], is_open: bool) -> None:
    """A closed door and its frame are one object. An open one's frame is another."""
    dice, (width, height) = room.dice, size
    material = materials.finish(dice)._replace(loss=0)
    frame_material = dice.choice((material, materials.finish(dice)._replace(loss=0)))
    frame = wall_things.door_frame(dice, width, height, frame_material)
    leaves = 2 if width > 1.2 else 1
    leaf = wall_things.door_leaf(dice, width / leaves, height, material)
    if is_open:
        room.add(frame, pose, hangs=True)
        side, swing = (
            dice.sign(),
            dice.uniform(0.5, 2.9) if dice.chance(0.4) else dice.gauss(1.6, 0.15),
        )
        hinge = pose.at(side * width / 2, 0.04, 0, swing if side < 0 else math.pi - swing)
        if dice.chance(0.75):
            room.put(leaf, hinge.at(leaf.width / 2 + 0.02), touching=[room.items[-1]])
        return
    build, recess = Builder(), dice.choice((0.04, 0.05, 0.1, 0.14))
    build.add(frame, Pose())
    for turn in dice.sample((0, 1), leaves):
        x = (2 * turn - 1) * (leaves - 1) * width / 4
        build.add(leaf, Pose(x, 0.045 * turn - recess, 0, math.pi * turn))
    room.add(build.piece("door"), pose, hangs=True)


def add_door(room: Room, others: list[Room]) -> None:
    """One that leads out of the scan. Beyond an open one is a closet, or a part of a hallway."""
    dice = room.dice
    width = dice.uniform(0.66, 1.02) if dice.chance(0.88) else dice.uniform(1.25, 1.8)
    height = dice.uniform(1.97, 2.15)
    if (found := _find_opening(room, width, (0, height))) is None:
        return
    pose = found[0].pose.at(found[1])
    reach = dice.uniform(0.7, 2)
    beyond = centred(width + reach), (-reach, -2 * WALL), (0, room.size[2])
    is_open = dice.chance(0.4)
    cut_doorway(room, *found, width, height)
    hang_door(room, pose, (width, height), is_open)
    if is_open and not any(Bounds.of(pose, *beyond).overlaps(other.bounds) for other in others):
        floor, wall = Builder(), Builder()
        floor.block(beyond[0], (-reach, 0), (-0.05, -0.002), materials.flooring(dice))
        wall.block(beyond[0], (-reach - WALL, -reach), beyond[2], materials.paint(dice))
        room.add(floor.piece("floor"), pose)
        room.add(wall.piece("wall"), pose)


def add_windows(room: Room, curtains: float) -> None:
    """One, or a row of like ones. `curtains` is the chance that they have any."""
    dice, ceiling = room.dice, room.size[2]
    width = dice.uniform(0.55, 1.6) if dice.chance(0.6) else dice.uniform(1.6, 3.2)
    sill = dice.weighted(
        {dice.uniform(0.6, 1.15): 0.75, dice.uniform(0.05, 0.4): 0.15, dice.uniform(1.2, 1.6): 0.13}
    )
    height = min(dice.uniform(max(sill + 0.5, 1.75), 2.5), ceiling - 0.12) - sill
    count, pier = dice.choice((1, 1, 1, 2, 3)) if width < 1.6 else 1, dice.uniform(0.3, 0.9)
    if room.area > 20 and dice.chance(0.12):  # a wall of glass
        width, count = dice.uniform(0.5, 0.9) * max(room.size[:2]), 1
    span = count * (width + pier) - pier
    if (found := _find_opening(room, span, (sill, sill + height))) is None:
        return
    (wall, middle), recess = found, dice.uniform(0.04, 0.32)
    window = wall_things.window(dice, width, recess, height)
    reveal = wall_things.reveal(width, recess, height, materials.paint(dice))
    if dice.chance(0.6):  # people mark the reveal with the window, or else with the wall
        build = Builder()
        build.add(window, Pose())
        build.add(reveal, Pose())
        pieces = [build.piece("window")]
    else:
        pieces = [window, reveal]
    for number in range(count):
        along = middle - span / 2 + width / 2 + number * (width + pier)
        wall.openings.append((centred(width, along), (sill, sill + height)))
        for piece in pieces:
            item = room.add(piece, wall.pose.at(along, 0, sill), hangs=True)
            # Low furniture may stand in front of it.
            item.bounds = Bounds.of(
                item.pose, centred(width), (0, 0.1), (dice.choice((0.3, 0.6)), height)
            )
    pose = wall.pose.at(middle)
    for _ in dice.times(0, 4) if recess > 0.15 and count == 1 and dice.chance(0.4) else ():
        ornament = room.catalogue.make(dice.choice(("object", "plant", "books")), depth=0.18)
        room.add(ornament, pose.at(dice.uniform(-0.4, 0.4) * width, -0.12, sill), hangs=True)
    if dice.chance(0.25) and sill > 0.6:
        radiator = room.catalogue.make("radiator", width=min(span, 2.5), height=sill - 0.1)
        room.put(radiator, pose)
    if dice.chance(curtains):
        span += dice.choice((0, 0, 2)) * max(min(middle, wall.length - middle) - span / 2 - 0.2, 0)
        _add_curtains(room, pose, min(span + 0.35, wall.length), sill, sill + height)


def _add_curtains(room: Room, pose: Pose, span: float, sill: float, lintel: float) -> None:
    dice = room.dice
    hem = dice.uniform(0.02, 0.15) if dice.chance(0.6) else max(sill - dice.uniform(0, 0.3), 0.02)
    height = min(lintel + 0.15, room.size[2] - 0.05) - hem
    pose = pose.at(0, dice.uniform(0.05, 0.13), hem)
    if dice.chance(0.6):
        room.add(room.catalogue.make("curtain", span, height=height), pose, hangs=True)
        return
    width = max(0.3, span * dice.uniform(0.15, 0.42))
    curtain = room.catalogue.make("curtain", width, height=height)
    for side in (-1, 1):
        room.add(curtain, pose.at(side * (span - width) / 2), hangs=True)


def add_shell(room: Room) -> None:
    """The meshes of its walls, floor and ceiling, once every opening has been cut."""
    dice, (low, high) = room.dice, room.bounds
    paint, height = materials.paint(dice), room.size[2]
    bands = [((0.0, dice.uniform(0.06, 0.16)), dice.choice((paint, materials.finish(dice))))]
    if dice.chance(0.2):  # tiles or panelling, or a rail
        top = dice.uniform(0.85, 1.5)
        bands.append(((dice.choice((0, top - 0.08)), top), materials.paint(dice)))
    for wall in room.walls:
        build = Builder()
        material = materials.paint(dice) if dice.chance(0.1) else paint
        _add_round_openings(build, wall, (-WALL, 0), (0, height), material)
        for z, band in bands:
            _add_round_openings(build, wall, (0, 0.012), z, band._replace(loss=0))
        if wall.length > 1.5 and dice.chance(0.08):  # a bulkhead
            drop = (max(height - dice.uniform(0.2, 0.5), 2.2), height)
            build.block((0, wall.length), (0, dice.uniform(0.2, 0.6)), drop, material)
        room.add(build.piece("wall"), wall.pose)

    floor, ceiling = Builder(), Builder()
    x, y = (low[0] - WALL, high[0] + WALL), (low[1] - WALL, high[1] + WALL)
    floor.block(x, y, (-0.05, 0), materials.flooring(dice))
    for _ in dice.times(0, 2) if dice.chance(0.4) else ():
        _add_rug(floor, dice, room.bounds)
    ceiling.block(x, y, (height, height + 0.05), materials.white(dice))
    room.add(floor.piece("floor"), Pose())
    room.add(ceiling.piece("ceiling"), Pose())


def _add_rug(build: Builder, dice: Dice, room: Bounds) -> None:
    x, y = (
        (dice.uniform(low, (low + high) / 2), dice.uniform((low + high) / 2, high))
        for low, high in zip(room.low[:2], room.high[:2], strict=True)
    )
    build.block(x, y, (0, 0.012), materials.fabric(dice))


def _add_round_openings(build: Builder, wall: Wall, y: Span, z: Span, material: Material) -> None:
    start = 0.0
    for (left, right), (sill, lintel) in sorted(wall.openings):
        build.block((start, left), y, z, material)
        if sill > z[0]:
            build.block((left, right), y, (z[0], min(sill, z[1])), material)
        if lintel < z[1]:
            build.block((left, right), y, (max(lintel, z[0]), z[1]), material)
        start = right
    build.block((start, wall.length), y, z, material)
