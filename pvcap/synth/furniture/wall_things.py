"""What is set into a wall or hangs on one. Sizes are in metres, and the wall's face is y = 0."""

import numpy as np

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.materials import Material
from pvcap.synth.shapes import Builder, Piece, Span, centred, divided

WALL = 0.06
"""The thickness of each room's own walls. Two rooms are twice that apart."""


def door_frame(dice: Dice, width: float, height: float, material: Material) -> Piece:
    build, casing = Builder(), dice.uniform(0.04, 0.11)
    proud = dice.uniform(0.008, 0.035)
    through = (-2 * WALL - proud, proud)
    for side in (-1, 1):
        jamb = side * (width / 2 - 0.015), side * (width / 2 + casing)
        build.block(jamb, through, (0, height), material)
    build.block(centred(width + 2 * casing), through, (height - 0.015, height + casing), material)
    return build.piece("door frame")


def door_leaf(dice: Dice, width: float, height: float, material: Material) -> Piece:
    """Its hinge is at the low end of x."""
    build, across = Builder(), centred(width)
    style = dice.weighted({"flush": 0.55, "panelled": 0.3, "glazed": 0.15})
    if style == "glazed":
        rail, stile = dice.uniform(0.2, 1.1), dice.uniform(0.1, 0.3)
        build.block(across, (0, 0.045), (0.01, rail), material)
        build.frame(across, (0, 0.045), (rail, height), stile, material)
        build.block(across, (0.02, 0.025), (rail, height), materials.pane(dice))
    elif style == "panelled":
        build.block(across, (0.012, 0.033), (0.01, height), material)
        for half in divided(across, 2):
            for level in divided((0.01, height), 3):
                build.frame(half, (0, 0.045), level, 0.07, material)
    else:
        build.block(across, (0, 0.045), (0.01, height), material)
    brass, grip = materials.grey(dice), dice.uniform(0.9, 1.08)
    handle = (width / 2 - dice.uniform(0.11, 0.2), width / 2 - 0.05)
    build.cushion(handle, (-0.06, 0.105), centred(0.06, grip), brass, 0.025)
    if dice.chance(0.12):
        build.block(centred(width - 0.04), (-0.003, 0.048), (0.02, 0.27), brass)
    if dice.chance(0.2):
        notice = centred(dice.uniform(0.2, 0.4)), (-0.003, 0.048), centred(0.3, 1.5)
        build.block(*notice, materials.printed(dice))
    return build.piece("door")


def reveal(width: float, recess: float, height: float, material: Material) -> Piece:
    """The four faces that line a window's opening."""
    build = Builder()
    build.frame(
        centred(width + 0.05), (-recess - 0.04, 0.002), (-0.025, height + 0.025), 0.03, material
    )
    return build.piece("wall")


def window(dice: Dice, width: float, recess: float, height: float) -> Piece:
    build, across = Builder(), centred(width)
    frame = dice.weighted({materials.white: 6, materials.wood: 2, materials.grey: 2})(dice)
    glass, bar = materials.pane(dice), dice.uniform(0.035, 0.08)
    sash = (-recess - 0.03, 0.025 - recess)
    rows = divided((0, height), dice.choice((1, 1, 2)))
    for light in divided(across, max(1, round(width / dice.uniform(0.55, 1.3)))):
        for row in rows:
            build.frame(light, sash, row, bar, frame)
    build.block(across, (-recess - 0.02, -recess - 0.015), (0, height), glass)
    if dice.chance(0.5):
        casing = dice.uniform(0.05, 0.1)
        outer = centred(width + 2 * casing), (-0.01, 0.02), (-casing, height + casing)
        build.frame(*outer, casing, frame)
    if dice.chance(0.6):
        build.block(centred(width + 0.1), (-recess, dice.uniform(0.02, 0.1)), (-0.03, 0.01), frame)
    if dice.chance(0.35):
        drawn = (height * dice.choice((0, 0, dice.uniform(0.1, 0.7))), height)
        _add_blind(build, dice, across, dice.uniform(0.05 - recess, 0.04), drawn)
    return build.piece("window")


def _add_blind(build: Builder, dice: Dice, x: Span, y: float, z: Span) -> None:
    material = dice.choice((materials.white, materials.white, materials.finish))(dice)
    material = material._replace(
        contrast=0.12,
        loss=dice.choice((0, 0, 0.15, 0.4)),
        bumps=dice.uniform(0.003, 0.018),
        glow=dice.uniform(0, 0.8),
    )
    slats = max(2, round((z[1] - z[0]) / 0.04))
    ripple = y + dice.choice((0, 0.008, 0.018)) * (np.arange(slats) % 2)
    heights = np.linspace(*z, slats)
    build.sheet(
        np.array([np.column_stack([0 * heights + e, ripple, heights]) for e in x]), material
    )
    build.block(x, (y - 0.03, y + 0.03), (z[1] - 0.06, z[1]), material)


def curtain(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """Its folds are `depth` deep."""
    build, random = Builder(), dice.numpy()
    cloth = materials.fabric(dice, 0.008)._replace(glow=dice.choice((0, 0, 0.4)))
    cloth = materials.white(dice)._replace(glow=cloth.glow) if dice.chance(0.25) else cloth
    cloth = cloth._replace(streaks=dice.uniform(0.04, 0.3))
    columns = max(8, round(width / 0.025))
    pace = 2 * np.pi * 0.025 / dice.uniform(0.11, 0.45)
    phase = np.cumsum(pace * random.uniform(0.3, 1.7, columns))
    down = np.linspace(0, 1, 5)[:, None]
    across = np.linspace(-0.5, 0.5, columns)
    gathered = 1 - dice.choice((0, 0, 0.1, 0.35)) * np.sin(np.pi * down * 0.8)
    folds = np.sin(phase + dice.about(1) * down) * (0.55 + 0.45 * down)
    sway = dice.uniform(0, 0.09) * down * (1 + np.sin(across * width * 3 + dice.uniform(0, 6)))
    x, y = across * width * gathered, depth / 2 * (1 + folds) + sway
    build.sheet(np.dstack(np.broadcast_arrays(x, y, height * (1 - down))), cloth)
    return build.piece()


def picture(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across = Builder(), centred(width)
    art = materials.printed(dice)._replace(loss=dice.choice((0, 0, 0, 0, 0.15, 0.6)))
    if dice.chance(0.3):
        build.block(across, (0, depth), (0, height), art)
        return build.piece()
    border = dice.uniform(0.02, 0.07)
    frame = dice.choice((materials.black, materials.wood, materials.finish))(dice)
    build.frame(across, (0, depth), (0, height), border, frame._replace(loss=0))
    mount = border + dice.choice((0, 0.15)) * min(width, height)
    build.block(across, (0, depth * 0.7), (0, height), materials.white(dice))
    build.block(centred(width - 2 * mount), (0, depth * 0.8), (mount, height - mount), art)
    return build.piece(adjective="framed")


def whiteboard(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across, frame = Builder(), centred(width), materials.grey(dice)
    face = materials.white(dice)._replace(contrast=dice.uniform(0.02, 0.1), grain=0.06, glow=0.2)
    build.block(across, (0, depth * 0.7), (0, height), face)
    build.frame(across, (0, depth), (0, height), 0.025, frame)
    build.block(across, (0, depth + dice.uniform(0, 0.07)), (0, 0.025), frame)
    return build.piece()


def mirror(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across = Builder(), centred(width)
    glass = materials.steel(dice)._replace(loss=dice.uniform(0.6, 1), bumps=0.025, contrast=0.4)
    build.frame(across, (0, depth), (0, height), dice.uniform(0.025, 0.08), materials.finish(dice))
    build.block(across, (0, depth * 0.8), (0, height), glass)
    return build.piece()


def panel(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """A partition between desks or toilets."""
    build = Builder()
    material = dice.choice((materials.grey, materials.fabric, materials.finish))(dice)
    build.block(centred(width), (0, depth), (dice.choice((0, 0.25)), height), material)
    return build.piece()
