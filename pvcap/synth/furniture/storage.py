"""Cabinets and shelves. Each builder takes dice and a width, depth and height in metres."""

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.furniture.tables import add_legs
from pvcap.synth.materials import Material
from pvcap.synth.shapes import Builder, Piece, Pose, Span, centred, divided


def add_fronts(
    build: Builder, dice: Dice, x: Span, y: float, z: Span, rows: int, material: Material
) -> None:
    """Doors, or with several `rows` drawers, with their handles. They face +y."""
    columns = max(1, round((x[1] - x[0]) / (0.45 if rows == 1 else 0.75)))
    handle = dice.choice((materials.grey, materials.black))(dice)
    has_handles, panelled = dice.chance(0.7), dice.chance(0.35)
    for column, across in enumerate(divided(x, columns, 0.008)):
        for level in divided(z, rows, 0.008):
            if panelled and rows == 1:
                build.frame(across, (y, y + 0.02), level, 0.06, material)
            else:
                build.block(across, (y, y + 0.02), level, material)
            if not has_handles:
                continue
            middle = sum(level) / 2
            if rows > 1:
                grip = centred(0.14, sum(across) / 2), (y, y + 0.045), centred(0.025, middle)
            else:
                edge = across[0] + 0.05 if column % 2 else across[1] - 0.05
                grip = centred(0.025, edge), (y, y + 0.045), centred(0.14, middle)
            build.block(*grip, handle)


def _carcass(dice: Dice, size: tuple[float, ...], rows: int, material: Material) -> Piece:
    width, depth, height = size
    build, across = Builder(), centred(width)
    plinth = dice.choice((0, 0.06, 0.08, 0.15))
    if plinth > 0.1:
        add_legs(build, across, (0, depth - 0.02), plinth, 0.05, material)
    else:
        build.block(across, (0, depth - 0.06), (0, plinth), material)
    build.block(across, (0, depth - 0.03), (plinth, height), material)
    add_fronts(build, dice, across, depth - 0.03, (plinth, height - 0.03), rows, material)
    if dice.chance(0.5):
        build.block(centred(width + 0.03), (0, depth + 0.01), (height - 0.03, height), material)
    return build.piece()


def cabinet(dice: Dice, width: float, depth: float, height: float) -> Piece:
    material = materials.finish(dice)
    if height < 1.4 or dice.chance(0.75):
        return _carcass(dice, (width, depth, height), 1, material)
    # A hutch: open, between cupboards below and perhaps above.
    build, waist = Builder(), dice.uniform(0.6, 0.95)
    build.add(_carcass(dice, (width, depth, waist), dice.choice((1, 3)), material), Pose())
    upper = centred(width), (0, depth * dice.uniform(0.6, 1)), (waist, height)
    build.frame(*upper, 0.04, material)
    build.block(upper[0], (0, 0.02), upper[2], material)
    build.block(*upper[:2], (height - dice.uniform(0.1, 0.6), height), material)
    return build.piece(shelves=[waist])


def drawers(dice: Dice, width: float, depth: float, height: float) -> Piece:
    rows = max(2, round(height / dice.uniform(0.18, 0.26)))
    return _carcass(dice, (width, depth, height), rows, materials.finish(dice))


def file_cabinet(dice: Dice, width: float, depth: float, height: float) -> Piece:
    material = dice.choice((materials.grey, materials.white, materials.black))(dice)
    return _carcass(dice, (width, depth, height), max(2, round(height / 0.32)), material)


def low_unit(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A nightstand or a TV stand: closed, or open below a drawer."""
    if dice.chance(0.55):
        return drawers(dice, width, depth, height)
    build, material = Builder(), materials.finish(dice)
    build.frame(centred(width), (0, depth), (0.03, height), 0.035, material)
    build.block(centred(width), (0, 0.02), (0, height), material)
    build.block(centred(width), (0, depth), (height * dice.uniform(0.5, 0.75), height), material)
    return build.piece()


def _shelving(build: Builder, dice: Dice, size: tuple[float, ...], open_sided: bool) -> list[float]:
    """Returns the height of each shelf but the top."""
    width, depth, height = size
    across, material = centred(width), materials.finish(dice)
    count = max(1, round(height / dice.uniform(0.3, 0.45)))
    levels = [low for low, _ in divided((0.07, height), count)]
    for level in (*levels, height):
        build.block(across, (0, depth), (level - 0.03, level), material)
    if open_sided:
        add_legs(
            build, across, (0, depth), height, 0.04, dice.choice((material, materials.metal(dice)))
        )
        return levels
    for bay in divided(across, max(1, round(width / dice.uniform(0.45, 1)))):
        build.frame(bay, (0, depth), (0, height), 0.025, material)
    if dice.chance(0.75):
        build.block(across, (0, 0.02), (0, height), material)
    return levels


def shelf(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    levels = _shelving(build, dice, (width, depth, height), dice.chance(0.45))
    return build.piece(shelves=levels)


def bookshelf(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """Its books are a part of it."""
    build, fullness = Builder(), dice.uniform(0.55, 0.97)
    for level in _shelving(build, dice, (width, depth, height), dice.chance(0.1)):
        for run in divided(centred(width - 0.06), max(2, round(width / 0.17))):
            if dice.chance(fullness):
                top = min(level + dice.uniform(0.14, 0.28), height - 0.03)
                front = depth * dice.uniform(0.6, 0.98)
                spines = materials.printed(dice)._replace(grain=0.04, bumps=0.008)
                build.block(run, (0.02, front), (level, top), spines)
    return build.piece()


def piano(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across = Builder(), centred(width)
    case = dice.choice((materials.wood, materials.black))(dice)
    build.block(across, (0, depth - 0.26), (0, height), case)
    build.block(across, (0, depth), (0.6, 0.73), case)
    build.block(centred(width - 0.12), (depth - 0.17, depth), (0.7, 0.745), materials.white(dice))
    add_legs(build, across, (0, depth), 0.62, 0.07, case)
    return build.piece()
