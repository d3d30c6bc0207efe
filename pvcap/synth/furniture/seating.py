"""Chairs, sofas and beds. Each builder takes dice and a width, depth and height in metres."""

import math

import numpy as np

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.furniture.tables import add_legs
from pvcap.synth.materials import Material
from pvcap.synth.shapes import Builder, Piece, Span, centred, divided


def _curved_back(
    build: Builder, width: float, z: Span, curve: float, lean: float, material: Material
) -> None:
    """A shell whose sides come forward by `curve`, with rounded upper corners."""
    across, up = np.meshgrid(np.linspace(-1, 1, 7), np.array([0, 0.5, 0.85, 1]))
    x = across * width / 2 * (1 - 0.2 * up**6)
    y = lean * (1 - up) + curve * abs(across) ** 2.5
    for thickness in (0, 0.035):
        build.sheet(np.dstack([x, y + thickness, z[0] + up * (z[1] - z[0])]), material)


def _thin_arms(build: Builder, dice: Dice, width: float, depth: float, seat: float) -> None:
    material = dice.choice((materials.black, materials.wood, materials.metal))(dice)
    top = seat + dice.uniform(0.17, 0.25)
    for x in (-width / 2, width / 2):
        build.block(centred(0.06, x), (0.08, depth * 0.8), (top - 0.035, top), material)
        build.rod((x, depth * 0.65, seat - 0.03), (x, depth * 0.7, top), 0.035, material)


def _star_base(build: Builder, dice: Dice, y: float, seat: float) -> None:
    material = dice.choice((materials.black, materials.metal))(dice)
    build.rod((0, y, 0.08), (0, y, seat), 0.06, material)
    first, reach = dice.uniform(0, 2), dice.uniform(0.27, 0.34)
    for spoke in range(5):
        angle = first + spoke * 2 * math.pi / 5
        end = reach * math.cos(angle), y + reach * math.sin(angle), 0.05
        build.rod((0, y, 0.12), end, 0.05, material)


def chair(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    seat, lean = dice.uniform(0.42, 0.49), dice.uniform(0.03, 0.12)
    body = dice.choice((materials.wood, materials.fabric, materials.plastic))(dice)
    frame = dice.choice((body, materials.metal(dice), materials.wood(dice)))
    across = centred(width)
    pad = (seat - dice.uniform(0.03, 0.1), seat)
    build.cushion(across, (lean, depth), pad, body, dice.uniform(0.02, 0.1))
    add_legs(build, across, (lean, depth), seat - 0.03, dice.uniform(0.025, 0.05), frame)
    for x in (0.02 - width / 2, width / 2 - 0.02):
        build.rod((x, lean + 0.02, seat), (x, 0.03, height - 0.06), 0.035, frame)

    back = (seat + dice.choice((0, 0, 0.08, 0.18)), height)
    style = dice.weighted({"shell": 0.45, "padded": 0.3, "slats": 0.13, "ladder": 0.12})
    if style == "shell":
        _curved_back(build, width, back, dice.uniform(0.02, 0.16), lean, body)
    elif style == "padded":
        build.cushion(across, (lean, lean + dice.uniform(0.04, 0.09)), back, body, 0.04, lean)
    elif style == "slats":
        build.block(across, (0, 0.04), (height - 0.09, height), frame)
        for slat in divided(across, dice.randint(3, 5), 0.025):
            build.block(slat, (lean, lean + 0.025), (seat, height), frame, lean)
    else:
        for rung in divided((seat + 0.1, height + 0.03), dice.randint(2, 3), 0.03):
            build.block(across, (0.02, 0.06), rung, frame)
    if dice.chance(0.3):
        _thin_arms(build, dice, width, depth, seat)
    return build.piece()


def office_chair(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    seat, lean = dice.uniform(0.45, 0.55), dice.uniform(0.03, 0.13)
    body = dice.choice((materials.black, materials.fabric))(dice)
    build.cushion(centred(width), (lean + 0.03, depth), (seat - 0.09, seat), body, 0.1)
    back_width = width * dice.uniform(0.8, 1)
    back = (seat + dice.uniform(0, 0.15), height)
    if dice.chance(0.5):
        _curved_back(build, back_width, back, dice.uniform(0.04, 0.1), lean, body)
    else:
        build.cushion(centred(back_width), (lean, lean + 0.09), back, body, 0.12, lean)
    build.rod((0, lean + 0.02, seat - 0.08), (0, lean / 2, seat + 0.25), 0.06, body)
    _star_base(build, dice, depth / 2 + 0.03, seat - 0.05)
    if dice.chance(0.7):
        _thin_arms(build, dice, width + 0.08, depth, seat)
    return build.piece()


def _upholstered(build: Builder, dice: Dice, size: tuple[float, ...], cloth: Material) -> float:
    """A sofa or an armchair. Returns the seat's height."""
    width, depth, height = size
    seat, legs = dice.uniform(0.38, 0.5), dice.choice((0.02, 0.06, 0.12, 0.22))
    radius, lean = dice.uniform(0.03, 0.13), dice.uniform(0.02, 0.14)
    arm = min(dice.choice((0, 0.07, 0.12, 0.17, 0.24)), width / 5)
    back = lean + dice.uniform(0.1, 0.2)
    across, inner = centred(width), centred(width - 2 * arm)
    add_legs(build, across, (0.08, depth - 0.03), legs + 0.03, 0.05, materials.wood(dice))
    build.cushion(across, (lean, depth - 0.02), (legs, seat - 0.08), cloth, 0.03)
    build.cushion(across, (lean, back), (legs, height - dice.uniform(0, 0.1)), cloth, radius, lean)
    loose_backs = dice.chance(0.6)
    for place in divided(inner, max(1, round(width / dice.uniform(0.65, 1.1)))):
        build.cushion(place, (back, depth), (seat - 0.16, seat), cloth, radius)
        if loose_backs:
            build.cushion(place, (back, back + 0.17), (seat, height), cloth, radius + 0.03, 0.12)
    arm_top = min(seat + dice.uniform(0.12, 0.32), height)
    arm_material = materials.wood(dice) if arm < 0.1 and dice.chance(0.5) else cloth
    if arm:
        for side in (across[0], inner[0]), (inner[1], across[1]):
            build.cushion(side, (lean, depth - 0.03), (legs, arm_top), arm_material, radius)
    return seat


def armchair(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, cloth = Builder(), materials.fabric(dice, 0.006)
    if dice.chance(0.75):
        _upholstered(build, dice, (width, depth, height), cloth)
        return build.piece()
    # A tub chair, whose back runs round into its arms.
    legs, flare = dice.choice((0.03, 0.15, 0.28)), dice.uniform(0.75, 1)
    angle = np.linspace(-2.1, 2.1, 11)
    top = height - dice.uniform(0, 0.25) * (angle / 2.1) ** 2
    rings = [(flare, legs + 0 * top), (1, top), (0.78, top), (0.7 * flare, 0.4 + 0 * top)]
    grid = [
        np.column_stack([share * np.sin(angle) * width / 2, (1 - share * np.cos(angle)) * 0.4, z])
        for share, z in rings
    ]
    build.sheet(np.array(grid), cloth)
    build.cushion(centred(width * 0.78), (0.1, depth * 0.9), (legs, 0.45), cloth, 0.12)
    add_legs(build, centred(width * 0.7), (0.15, depth * 0.8), legs, 0.04, materials.metal(dice))
    return build.piece()


def sofa(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, cloth = Builder(), materials.fabric(dice, dice.uniform(0.003, 0.015))
    seat = _upholstered(build, dice, (width, depth, height), cloth)
    if width < 2 or dice.chance(0.65):
        return build.piece()
    side, reach = dice.sign(), dice.uniform(1.5, 2.5)
    end = side * width / 2
    build.cushion((end - side * 0.9, end), (depth - 0.2, reach), (0.04, seat), cloth, 0.07)
    if reach > 1.8:
        build.cushion((end - side * 0.3, end), (0.1, reach), (0.04, height), cloth, 0.1)
    return build.piece(adjective="sectional")


def stool(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, top = Builder(), dice.choice((materials.wood, materials.fabric))(dice)
    frame, radius = dice.choice((top, materials.metal(dice))), width / 2
    profile = [(0, height - 0.06), (radius, height - 0.06), (radius, height), (0, height)]
    build.lathe((0, radius), profile, top, squareness=dice.choice((0, 0, 0.8)))
    for x in (-1, 1):
        for y in (-1, 1):
            foot = x * radius * 0.85, radius * (1 + y * 0.85), 0
            build.rod(foot, (x * radius * 0.5, radius * (1 + y * 0.5), height - 0.03), 0.035, frame)
    return build.piece()


def ottoman(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, radius = Builder(), dice.uniform(0.03, 0.16)
    build.cushion(centred(width), (0, depth), (0.03, height), materials.fabric(dice), radius)
    return build.piece()


def bench(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, top = Builder(), dice.choice((materials.wood, materials.fabric))(dice)
    build.cushion(
        centred(width), (0, depth), (height - dice.uniform(0.04, 0.14), height), top, 0.03
    )
    add_legs(build, centred(width), (0, depth), height - 0.03, 0.05, materials.finish(dice))
    return build.piece()


def bed(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """`height` is the headboard's."""
    build, frame, across = Builder(), materials.finish(dice), centred(width)
    top = min(dice.uniform(0.42, 0.78), height)
    cover = materials.fabric(dice, dice.uniform(0.008, 0.035))
    sheets = materials.white(dice)._replace(bumps=0.012)
    cover = sheets if dice.chance(0.25) else cover
    if dice.chance(0.8):
        board = centred(width + dice.uniform(0, 0.15))
        build.cushion(board, (0, dice.uniform(0.04, 0.1)), (0.1, height), frame, 0.03)
    if dice.chance(0.3):
        build.block(across, (depth - 0.04, depth), (0.1, top + dice.uniform(-0.1, 0.25)), frame)
    add_legs(build, across, (0, depth), top - 0.2, 0.06, frame)
    base = (dice.choice((0.02, max(top - 0.35, 0.02))), top - 0.2)
    build.block(centred(width - 0.06), (0.05, depth - 0.05), base, frame)
    build.cushion(across, (0.06, depth - 0.04), (top - 0.25, top), sheets, 0.08)
    hem, turned_down = dice.uniform(0.05, top - 0.15), dice.choice((0.1, 0.5, 0.7))
    duvet = centred(width + 0.07), (turned_down, depth), (hem, top + 0.04)
    build.cushion(*duvet, cover, dice.uniform(0.07, 0.18))
    for _ in dice.times(0, 5) if dice.chance(0.5) else ():  # it was not made
        x = centred(dice.uniform(0.3, 0.7) * width, dice.uniform(-0.15, 0.15) * width)
        y = centred(dice.uniform(0.25, 0.8), dice.uniform(0.8, depth - 0.45))
        build.cushion(x, y, (top - 0.15, top + dice.uniform(0.08, 0.22)), cover, 0.3)
    return build.piece()


def pillow(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """It lies flat if it is low, and else leans back."""
    build = Builder()
    cloth = materials.white(dice) if dice.chance(0.3) else materials.fabric(dice)
    cloth = cloth._replace(bumps=0.012)
    if height < 0.22:
        build.cushion(centred(width), (0, depth), (0, height), cloth, 0.13)
    else:
        build.cushion(centred(width), (depth - 0.2, depth), (0, height), cloth, 0.12, depth - 0.2)
    return build.piece()
