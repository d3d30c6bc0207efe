"""Small things. Each builder takes dice and a width, depth and height in metres."""

import math

import numpy as np

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.shapes import Builder, Piece, Pose, centred, divided


def screen(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A monitor or a TV. One that is under 0.12 m deep has no stand."""
    build = Builder()
    case = materials.black(dice) if dice.chance(0.8) else materials.plastic(dice)
    bottom = 0.0 if depth < 0.12 else min(max(height - 0.6 * width, 0.06), 0.18)
    y = centred(min(depth, 0.05), depth / 2)
    build.frame(centred(width), y, (bottom, height), 0.03, case)
    build.block(centred(width - 0.04), y, (bottom + 0.02, height - 0.02), materials.screen(dice))
    if bottom:
        build.block(centred(0.08), (y[0] - 0.04, y[0]), (0, height * 0.6), case)
        build.cushion(centred(width * 0.45), (0, depth), (0, 0.025), case, 0.08)
    return build.piece()


def laptop(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, case = Builder(), dice.choice((materials.grey, materials.black))(dice)
    build.block(centred(width), (0.07, depth), (0, 0.025), case)
    build.block(centred(width), (0.07, 0.09), (0, height), materials.screen(dice), lean=0.07)
    return build.piece()


def device(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A keyboard, a computer or a dispenser: little more than a dull block."""
    build = Builder()
    case = dice.weighted({materials.black: 0.65, materials.grey: 0.15, materials.white: 0.2})(dice)
    build.cushion(centred(width), (0, depth), (0, height), case, 0.015)
    return build.piece()


def printer(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    case = dice.choice((materials.white, materials.grey, materials.black))(dice)
    build.cushion(centred(width), (0, depth), (0, height * 0.65), case, 0.02)
    build.block(centred(width * 0.8), (0, depth * 0.6), (0, height), materials.black(dice))
    build.cushion(centred(width), (0, depth * 0.85), (height * 0.82, height), case, 0.02)
    build.block(centred(width / 2), (0, depth + 0.07), centred(0.03, height * 0.7), case)
    return build.piece()


def coffee_maker(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, case = Builder(), materials.black(dice)
    build.block(centred(width), (0, depth * 0.45), (0, height), case)
    build.cushion(centred(width), (0, depth), (height * 0.65, height), case, 0.04)
    build.drum((0, depth * 0.68), width * 0.38, (0, height * 0.5), materials.steel(dice))
    return build.piece()


def lamp(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, radius = Builder(), width / 2
    centre, stand = (0, radius), dice.choice((materials.metal, materials.finish))(dice)
    shade = materials.white(dice)._replace(glow=dice.choice((0, 0.5, 1)), bumps=0.006)
    hem = height - min(dice.uniform(0.18, 0.32), height * 0.55)
    belly = dice.uniform(0.02, 0.1) if height < 1 else 0.02
    stem = [(0, 0.03), (radius * 0.6, 0), (0.025, 0.04), (belly, hem * 0.4), (0.02, hem + 0.05)]
    build.lathe(centre, stem, stand)
    cone = [(radius, hem), (radius * dice.uniform(0.5, 1), height), (0, height - 0.05)]
    build.lathe(centre, cone, shade, squareness=dice.choice((0, 0, 0, 0.9)))
    return build.piece()


def plant(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, green, centre = Builder(), materials.leaves(dice), (0, width / 2)
    pot, pot_radius = min(height * 0.35, 0.4), width * dice.uniform(0.2, 0.3)
    build.lathe(centre, [(pot_radius * 0.7, 0), (pot_radius, pot), (0, pot)], materials.stone(dice))
    build.rod((*centre, pot), (*centre, height * 0.8), 0.035, green)
    random = dice.numpy()
    leaves = random.uniform((-0.4, 0.1, pot / height), (0.4, 0.9, 0.95), (70, 1, 3))
    corners = leaves * (width, width, height) + random.normal(0, 0.035 + width / 20, (70, 3, 3))
    build.mesh(corners.reshape(-1, 3), np.arange(210, dtype=np.int32).reshape(-1, 3), green)
    return build.piece()


def container(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A trash can or a basket."""
    build, half, case = Builder(), width / 2, materials.plastic(dice)
    profile = [(half * dice.uniform(0.7, 1), 0), (half, height)]
    if dice.chance(0.3):
        profile += [(half * 0.7, height + 0.04), (0, height + 0.05)]
    else:
        contents = height * dice.uniform(0.1, 0.85)
        profile += [(half - 0.025, height), (half * 0.75, contents), (0, contents)]
    build.lathe((0, depth / 2), profile, case, depth / width, dice.choice((0, 0.6, 0.85)))
    return build.piece()


def box(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    card = dice.weighted({materials.cardboard: 5, materials.printed: 3, materials.white: 2})(dice)
    if dice.chance(0.75):
        build.block(centred(width), (0, depth), (0, height), card)
        return build.piece()
    profile = [(width / 2, 0), (width / 2, height), (width / 2 - 0.02, height)]
    profile += [(width / 2 - 0.02, height / 2), (0, height / 2)]
    build.lathe((0, depth / 2), profile, card, depth / width, squareness=1)
    return build.piece(adjective="open")


def books(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A row or a pile."""
    build = Builder()
    if height > 0.17:
        for run in divided(centred(width), 4):
            top = height * dice.uniform(0.75, 1)
            build.block(run, (0, depth * dice.uniform(0.8, 1)), (0, top), materials.printed(dice))
    else:
        for layer in divided((0, height), 3):
            across = centred(width * dice.uniform(0.8, 1), dice.about(0.015))
            build.block(across, (0, depth), layer, materials.printed(dice))
    return build.piece()


def backpack(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, cloth = Builder(), materials.fabric(dice, 0.018)
    build.cushion(centred(width), (0.05, depth * 0.85), (0, height), cloth, 0.13, lean=0.05)
    build.cushion(centred(width * 0.75), (0.1, depth), (0.03, height * 0.6), cloth, 0.07)
    return build.piece()


def suitcase(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, cloth = Builder(), materials.fabric(dice)
    if dice.chance(0.3):
        depth, height = height, depth
    build.cushion(centred(width), (0, depth), (0.02, height), cloth, 0.05)
    build.block(centred(0.15), centred(0.03, depth / 2), (height, height + 0.04), cloth)
    return build.piece()


def heap(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A bag, or clothes that were dropped."""
    build, cloth = Builder(), materials.fabric(dice, 0.025)
    for _ in dice.times(2, 4):
        x = centred(width * dice.uniform(0.55, 0.85), dice.uniform(-0.15, 0.15) * width)
        y = centred(depth * dice.uniform(0.55, 0.85), dice.uniform(0.35, 0.65) * depth)
        build.cushion(x, y, (0, height * dice.uniform(0.6, 1)), cloth, 0.12)
        cloth = materials.fabric(dice, 0.025) if dice.chance(0.3) else cloth
    return build.piece()


def hanging_cloth(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A towel, or clothes on hooks or on a rail."""
    build = Builder()
    for run in divided(centred(width), math.ceil(width / 0.45 if depth < 0.3 else width / 0.12)):
        cloth = materials.fabric(dice, depth / 12)
        if depth < 0.13 and dice.chance(0.5):
            cloth = materials.white(dice)._replace(bumps=0.01)
        hem = height * dice.uniform(0, 0.3)
        build.cushion(run, (0, depth * dice.uniform(0.8, 1)), (hem, height), cloth, depth / 2)
    return build.piece()


def shoes(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, one, leather = Builder(), Builder(), materials.fabric(dice)
    one.cushion(centred(0.1), (0, depth), (0, 0.07), leather, 0.04)
    one.cushion(centred(0.09), (0, depth * 0.55), (0, height), leather, 0.04)
    for side in (-1, 1):
        build.add(one.piece(), Pose(side * (width / 2 - 0.05), yaw=dice.about(0.2)))
    return build.piece()


def bottle(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, radius = Builder(), width / 2
    profile = [(radius, 0), (radius, height * 0.65), (0.02, height * 0.85), (0.02, height)]
    build.lathe((0, radius), [*profile, (0, height)], materials.plastic(dice))
    return build.piece()


def toilet_paper(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    build.cushion(centred(width), (0, depth), (0, height), materials.white(dice), 0.05)
    return build.piece()


def oddment(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """Something of no kind: a few solids stuck together."""
    build = Builder()
    for _ in dice.times(1, 3 + round(3 * height)):
        material = dice.choice((materials.plastic, materials.printed, materials.finish))(dice)
        material = material._replace(bumps=dice.choice((0, 0.01, 0.025)))
        x = centred(width * dice.uniform(0.4, 1), dice.about(width / 8))
        y = centred(depth * dice.uniform(0.4, 1), depth / 2)
        top = height * dice.uniform(0.4, 1)
        if height > 0.45 and dice.chance(0.5):  # a frame or a stand
            for _ in dice.times(2, 5):
                foot = dice.uniform(*x), dice.uniform(*y), 0
                build.rod(foot, (dice.uniform(*x), dice.uniform(*y), top), 0.05, material)
        elif dice.chance(0.6):
            build.cushion(x, y, (0, top), material, dice.uniform(0.005, 0.1), dice.about(0.03))
        else:
            rings = [(width * dice.uniform(0.12, 0.5), top * share) for share in (0, 0.4, 1)]
            build.lathe((sum(x) / 2, depth / 2), [*rings, (0, top * 0.8)], material)
    return build.piece()
