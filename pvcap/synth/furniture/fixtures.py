"""Appliances and plumbing. Each builder takes dice and a width, depth and height in metres."""

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.materials import Material
from pvcap.synth.shapes import Builder, Piece, Pose, centred, divided


def refrigerator(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across, case = Builder(), centred(width), materials.appliance(dice)
    build.block(across, (0.03, depth - 0.08), (0.02, height), case)
    split = height * dice.choice((0.35, 0.66, 0.7))
    if height < 1.1:
        doors = [(across, (0.05, height))]
    elif width > 0.8 and dice.chance(0.5):
        doors = [(half, (0.08, height)) for half in divided(across, 2, 0.008)]
    else:
        doors = [(across, (0.08, split - 0.012)), (across, (split + 0.012, height))]
    grip, radius = dice.choice((case, materials.grey(dice))), dice.uniform(0.01, 0.04)
    for x, z in doors:
        build.cushion(x, (depth - 0.1, depth), z, case, radius)
        edge = x[0] + 0.06 if x[0] > 0 else x[1] - 0.06
        reach = centred(0.6 * (z[1] - z[0]), sum(z) / 2)
        build.block(centred(0.035, edge), (depth, depth + dice.uniform(0.01, 0.05)), reach, grip)
    for _ in dice.times(1, 7) if dice.chance(0.45) else ():  # notes and magnets
        x = centred(dice.uniform(0.06, 0.22), dice.uniform(-0.3, 0.3) * width)
        z = centred(dice.uniform(0.06, 0.25), dice.uniform(0.55, 0.85) * height)
        build.block(x, (depth, depth + 0.004), z, materials.printed(dice))
    return build.piece(adjective="mini" if height < 1.1 else "")


def stove(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across, case = Builder(), centred(width), materials.appliance(dice)
    dark = materials.black(dice)
    build.block(across, (0, depth - 0.04), (0.03, height), case)
    build.block(centred(width * 0.75), (0, depth - 0.03), (0.32, 0.62), materials.screen(dice))
    build.block(centred(width * 0.85), (depth - 0.04, depth + 0.02), (0.72, 0.75), case)
    if dice.chance(0.7):
        build.block(across, (0, 0.09), (height, height + dice.uniform(0.1, 0.25)), case)
    for x in (-width / 4, width / 4):
        for y in (0.33 * depth, 0.72 * depth):
            build.drum((x, y), 0.1, (height, height + 0.02), dark)
    return build.piece()


def dishwasher(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across = Builder(), centred(width)
    build.block(across, (0, depth), (0.1, height), materials.appliance(dice))
    build.block(across, (0, depth + 0.02), (height - 0.13, height), materials.appliance(dice))
    return build.piece()


def washing_machine(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, across, case = Builder(), centred(width), materials.white(dice)
    build.cushion(across, (0, depth), (0, height), case, 0.03)
    if dice.chance(0.6):
        porthole = centred(0.42), (depth - 0.05, depth + 0.06), centred(0.42, height * 0.52)
        build.cushion(*porthole, materials.screen(dice), 0.3)
    else:
        build.block(across, (0.06, 0.16), (height, height + 0.16), case, lean=0.05)
    return build.piece()


def microwave(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    build.block(centred(width), (0, depth), (0.01, height), materials.appliance(dice))
    window = centred(width * 0.6, width * 0.1), (0.1, depth + 0.005), (0.05, height - 0.04)
    build.block(*window, materials.screen(dice))
    return build.piece()


def range_hood(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, case = Builder(), materials.appliance(dice)
    build.block(centred(width), (0.08, depth), (0, height), case, lean=0.08)
    if dice.chance(0.4):
        build.block(centred(0.28), (0, 0.26), (height, height + 0.5), case)
    return build.piece()


def radiator(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build = Builder()
    case = dice.choice((materials.white, materials.white, materials.grey))(dice)
    build.block(centred(width), (0.02, depth - 0.025), (0.08, height), case)
    for fin in divided(centred(width), round(width / 0.08), 0.015) if dice.chance(0.5) else ():
        build.block(fin, (0.02, depth), (0.08, height + 0.01), case)
    return build.piece()


def toilet(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, china = Builder(), materials.white(dice)
    rim, radius = dice.uniform(0.39, 0.45), dice.uniform(0.175, 0.2)
    centre, stretch = (0, depth - 0.24), 0.24 / radius
    outside = [(radius * 0.65, 0), (radius * 0.6, 0.18), (radius, rim - 0.08), (radius, rim)]
    lid_up = dice.chance(0.5)
    inside = [(radius * 0.68, rim), (radius * 0.4, rim - 0.17), (0, rim - 0.2)]
    build.lathe(centre, outside + (inside if lid_up else [(0, rim + 0.025)]), china, stretch)
    build.cushion(centred(0.24), (0.05, depth - 0.3), (0, rim - 0.02), china, 0.05)
    if dice.chance(0.75):
        build.cushion(centred(width), (0.02, 0.22), (rim - 0.04, height), china, 0.04)
        if lid_up:
            build.cushion(centred(0.35), (0.24, 0.28), (rim, rim + 0.42), china, 0.16, lean=0.04)
    else:
        build.rod((0, 0.08, rim), (0, 0.08, rim + 0.3), 0.05, materials.metal(dice))
    return build.piece()


def _tap(build: Builder, dice: Dice, rim: float, rise: float) -> None:
    chrome = materials.metal(dice)
    build.rod((0, 0.03, rim), (0, 0.03, rim + rise), 0.04, chrome)
    build.rod((0, 0.03, rim + rise), (0, 0.17, rim + rise), 0.035, chrome)
    build.block(centred(0.2), (0.01, 0.06), (rim, rim + 0.05), chrome)


def _bowl(
    width: float, depth: float, height: float, squareness: float, material: Material
) -> Piece:
    """A hollow in a flat rectangle."""
    build, half = Builder(), width / 2
    inner = half - 0.035
    profile = [(inner, height), (inner * 0.88, height * 0.35), (inner * 0.6, 0.01), (0, 0)]
    build.lathe((0, depth / 2), profile, material, depth / width, squareness)
    build.collar((0, depth / 2), (inner, half), height, material, depth / width, squareness)
    return build.piece()


def basin(dice: Dice, width: float, depth: float, height: float, in_kitchen: bool) -> Piece:
    """A sink to set into a counter. Its rim is at `height`."""
    build = Builder()
    material = materials.steel(dice) if in_kitchen and dice.chance(0.8) else materials.white(dice)
    squareness = dice.uniform(0.6, 0.9) if in_kitchen else dice.choice((0, 0, 0.7))
    for left, right in divided(centred(width), 2 if width > 0.7 else 1):
        bowl = _bowl(right - left, depth - 0.05, height, squareness, material)
        build.add(bowl, Pose((left + right) / 2, 0.05))
    build.block(centred(width), (0, 0.05), (height - 0.02, height), material)
    _tap(build, dice, height, dice.uniform(0.12, 0.3) if in_kitchen else dice.uniform(0.07, 0.14))
    return build.piece("sink")


def sink(dice: Dice, width: float, depth: float, height: float) -> Piece:
    """One that hangs on a wall, or stands on a pedestal. Its rim is at `height`."""
    build, china, half = Builder(), materials.white(dice), width / 2
    profile = [(0.06, height - 0.24), (half * 0.9, height - 0.12), (half, height)]
    profile += [(half * 0.8, height), (half * 0.55, height - 0.12), (0, height - 0.14)]
    build.lathe((0, depth / 2), profile, china, depth / width, dice.uniform(0.2, 0.9))
    build.cushion(centred(width), (0, 0.12), (height - 0.1, height + 0.02), china, 0.02)
    if dice.chance(0.4):
        build.lathe((0, depth * 0.4), [(0.13, 0), (0.08, 0.2), (0.1, height - 0.15)], china)
    _tap(build, dice, height, dice.uniform(0.08, 0.15))
    return build.piece()


def bathtub(dice: Dice, width: float, depth: float, height: float) -> Piece:
    build, enamel, half = Builder(), materials.white(dice), width / 2
    centre, stretch, squareness = (0, depth / 2), (depth - 0.08) / width, dice.uniform(0.5, 0.8)
    profile = [(half - 0.08, height), (half - 0.13, height * 0.6), (half * 0.68, 0.09), (0, 0.07)]
    build.lathe(centre, profile, enamel, stretch, squareness)
    build.collar(centre, (half - 0.08, half), height, enamel, stretch, squareness)
    for side in (0, 0.05), (depth - 0.05, depth):
        build.cushion(centred(width), side, (0, height), enamel, 0.02)
    for end in (-half, half - 0.03):
        build.block((end, end + 0.03), (0, depth), (0, height), enamel)
    return build.piece()
