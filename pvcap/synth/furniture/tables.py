"""Tables and desks. Each builder takes dice and a width, depth and height in metres."""

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.materials import Material
from pvcap.synth.shapes import Builder, Piece, Span, centred


def add_legs(
    build: Builder, x: Span, y: Span, height: float, thickness: float, material: Material
) -> None:
    """One in each corner of a rectangle."""
    for across in (x[0], x[0] + thickness), (x[1] - thickness, x[1]):
        for along in (y[0], y[0] + thickness), (y[1] - thickness, y[1]):
            build.block(across, along, (0, height), material)


def _support(build: Builder, dice: Dice, size: tuple[float, ...], top: Material) -> None:
    """Legs, trestles or end panels, under a rectangular top."""
    width, depth, height = size
    material = dice.choice((top, top, materials.metal(dice), materials.black(dice)))
    inset = min(dice.choice((0.01, 0.04, 0.12)), depth / 6)
    x, y = centred(width - 2 * inset), (inset, depth - inset)
    style = dice.weighted({"legs": 0.62, "trestles": 0.2, "panels": 0.18})
    if style == "legs":
        add_legs(build, x, y, height - 0.02, dice.uniform(0.035, 0.08), material)
        if dice.chance(0.5):
            build.block(x, y, (height - dice.uniform(0.07, 0.14), height - 0.02), material)
        return
    for end in x:
        if style == "panels":
            build.block(centred(0.04, end * 0.96), y, (0, height - 0.02), material)
        else:
            post = centred(0.07, end * 0.8)
            build.block(post, centred(0.08, depth / 2), (0, height - 0.02), material)
            build.block(post, y, (0, 0.05), material)


def table(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, top = Builder(), materials.finish(dice)
    slab = (height - dice.uniform(0.025, 0.06), height)
    if dice.chance(0.45 if width < 1.3 * depth else 0.12):
        radius, centre = width / 2, (0, depth / 2)
        profile = [(0, slab[0]), (radius, slab[0]), (radius, height), (0, height)]
        build.lathe(centre, profile, top, depth / width, 0 if width < 1.3 * depth else 0.4)
        if dice.chance(0.6):
            foot = dice.choice((top, materials.metal(dice)))
            stem = [(depth * 0.3, 0), (0.06, 0.07), (dice.uniform(0.03, 0.1), slab[0])]
            build.lathe(centre, stem, foot)
        else:
            add_legs(
                build, centred(width * 0.65), centred(depth * 0.65, depth / 2), height, 0.045, top
            )
        return build.piece(adjective="round" if width < 1.15 * depth else "")

    if dice.chance(0.06):
        cloth = materials.fabric(dice, 0.01)
        build.cushion(centred(width), (0, depth), (height * 0.6, height), cloth, 0.03)
    build.block(centred(width), (0, depth), slab, top)
    _support(build, dice, (width, depth, height), top)
    if height < 0.65 and dice.chance(0.4):
        low_shelf = (0.12, 0.15) if dice.chance(0.7) else (0.03, height - 0.03)
        build.block(centred(width - 0.06), (0.03, depth - 0.03), low_shelf, top)
    return build.piece(adjective="long" if width > 2.2 * depth and width > 1.8 else "")


def desk(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, top = Builder(), materials.finish(dice)
    body = dice.choice((top, top, materials.grey(dice)))
    across, under = centred(width), height - 0.035
    build.block(across, (0, depth), (under, height), top)
    _support(build, dice, (width, depth, height), body)
    for side in dice.sample((-1, 1), dice.choice((0, 1, 1, 2 if width > 1.4 else 1))):
        drawers = side * (width / 2 - dice.uniform(0.36, 0.48)), side * (width / 2 - 0.01)
        build.block(drawers, (0.02, depth - 0.02), (dice.choice((0.02, 0.02, 0.3)), under), body)
    if dice.chance(0.45):
        build.block(across, (0.03, 0.05), (dice.uniform(0.05, 0.4), under), body)
    if dice.chance(0.3):
        build.block(across, (0.05, depth - 0.02), (under - 0.1, under), body)
    if dice.chance(0.13):  # a hutch
        crown = height + dice.uniform(0.3, 0.8)
        build.frame(across, (0, 0.26), (under, crown), 0.03, top)
        build.block(across, (0, 0.02), (height, crown), top)
    return build.piece()
