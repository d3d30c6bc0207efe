"""Runs of cabinets, with their counters, sinks and appliances."""

import math

from pvcap.synth import materials
from pvcap.synth.furniture import fixtures
from pvcap.synth.furniture.storage import add_fronts
from pvcap.synth.layouts import clutter
from pvcap.synth.materials import Material
from pvcap.synth.room import Bounds, Item, Room
from pvcap.synth.shapes import Builder, Piece, Pose, Span, centred

_DEPTH = 0.6


def base_units(room: Room, x: Span, depth: float, height: float, material: Material) -> Builder:
    """Cabinets with no top, so that a sink can hang in them."""
    build, dice = Builder(), room.dice
    build.block(x, (0, depth - 0.09), (0, 0.1), material)
    build.block(x, (depth - 0.05, depth - 0.03), (0.1, height), material)
    for end in (x[0], x[0] + 0.02), (x[1] - 0.02, x[1]):
        build.block(end, (0, depth - 0.03), (0.1, height), material)
    drawers = height - dice.choice((0, 0.17))
    add_fronts(build, dice, x, depth - 0.03, (0.1, drawers), 1, material)
    if drawers < height:
        add_fronts(build, dice, x, depth - 0.03, (drawers, height), 1, material)
    return build


def worktop(
    room: Room, size: tuple[float, float, float], material: Material, hole: tuple[Span, Span] | None
) -> Builder:
    """A slab of that width and depth at that height, with a backsplash."""
    (width, depth, height), build, dice = size, Builder(), room.dice
    x, y, z = centred(width), (0, depth), (height - dice.uniform(0.03, 0.06), height)
    if hole is None:
        build.block(x, y, z, material)
    else:
        across, along = hole
        build.block((x[0], across[0]), y, z, material)
        build.block((across[1], x[1]), y, z, material)
        build.block(across, (0, along[0]), z, material)
        build.block(across, (along[1], depth), z, material)
    build.block(x, (0, 0.025), (height, height + dice.choice((0.01, 0.1, 0.1, 0.15))), material)
    return build


def inset_sink(room: Room, width: float, depth: float, in_kitchen: bool) -> tuple[Piece, Pose]:
    """A sink for a worktop of that size, and its pose below the top's surface."""
    dice = room.dice
    sink_width = min(
        dice.uniform(0.45, 0.85) if in_kitchen else dice.uniform(0.4, 0.58), width - 0.08
    )
    sink_depth, bowl = min(dice.uniform(0.38, 0.52), depth - 0.08), dice.uniform(0.12, 0.21)
    sink = fixtures.basin(dice, sink_width, sink_depth, bowl, in_kitchen)
    x = dice.uniform(-0.8, 0.8) * (width - sink_width) / 2
    return sink, Pose(x, (depth - sink_depth) / 2, 0.008 - bowl)


def hole_for(sink: Piece, pose: Pose) -> tuple[Span, Span]:
    return centred(sink.width - 0.02, pose.x), (pose.y + 0.01, pose.y + sink.depth - 0.01)


def _counter(
    room: Room, pose: Pose, width: float, look: tuple[Material, Material], has_sink: bool, end: int
) -> Item:
    """A counter over cabinets. If `end` is -1 or 1, it may turn a corner there."""
    dice, (wood, stone), height = room.dice, look, 0.91
    units = centred(width)
    if has_sink and width > 1.5 and dice.chance(0.5):
        side = -end or dice.sign()
        machine = room.catalogue.make("dishwasher")
        room.add(machine, pose.at(side * (width - machine.width) / 2))
        units = centred(width - machine.width, -side * machine.width / 2)
    cabinets = base_units(room, units, _DEPTH, height - 0.04, wood)
    sink = inset_sink(room, width, _DEPTH, in_kitchen=True) if has_sink else None
    top = worktop(room, (width, _DEPTH + 0.03, height), stone, sink and hole_for(*sink))

    reach = dice.uniform(0.6, 1.7)
    leg = Pose(end * width / 2, _DEPTH + reach / 2, 0, end * math.pi / 2)
    leg_bounds = Bounds.of(pose.at(*leg), centred(reach), (0, _DEPTH), (0, height))
    is_clear = room.has_space(leg_bounds) and not any(map(leg_bounds.overlaps, room.kept_free))
    if end and width > 1.2 and is_clear and dice.chance(0.35):
        cabinets.add(base_units(room, centred(reach), _DEPTH, height - 0.04, wood).piece(), leg)
        top.add(worktop(room, (reach, _DEPTH + 0.03, height), stone, None).piece(), leg)

    base = room.add(cabinets.piece("cabinet"), pose)
    counter = room.add(top.piece("counter"), pose, support=base)
    if sink is not None:
        room.add(sink[0], pose.at(z=height).at(*sink[1]), support=counter)
    for _ in dice.times(0, round(width * dice.choice((1, 2, 3.5)))):
        thing = room.catalogue.make(dice.weighted(clutter.ON_COUNTERS))
        room.on(counter, thing, y=dice.uniform(0.04, 0.2), skew=0.15)
    return counter


def wall_units(room: Room, pose: Pose, runs: list[tuple[Span, float]], material: Material) -> None:
    """One row of hanging cabinets. Each run has its span, and the height of its underside."""
    build, dice = Builder(), room.dice
    depth, top = dice.uniform(0.3, 0.38), min(dice.uniform(2.05, 2.4), room.size[2])
    for x, bottom in runs:
        build.block(x, (0, depth), (bottom, top), material)
        add_fronts(build, dice, x, depth, (bottom, top), 1, material)
    room.add(build.piece("cabinet"), pose, hangs=True)


def kitchen_run(room: Room, look: tuple[Material, Material], appliances: list[str]) -> list[str]:
    """Along one wall, with any of 'sink', 'stove' and 'refrigerator'. Returns those left out."""
    dice, make = room.dice, room.catalogue.make
    machines = {name: make(name) for name in appliances if name != "sink"}
    modules: list[tuple[str, float]] = [
        ("sink" if "sink" in appliances else "", dice.uniform(1, 2.6))
    ]
    if "stove" in machines:
        modules += [("stove", machines["stove"].width), ("", dice.uniform(0.3, 1.1))]
    if "refrigerator" in machines:
        fridge = ("refrigerator", machines["refrigerator"].width + 0.06)
        modules.insert(dice.choice((0, len(modules))), fridge)
    while modules:
        length = sum(width for _, width in modules)
        if found := room.find_wall(length, _DEPTH + 0.5, (0, 1.05), corner=0.7):
            break
        modules.pop()
    else:
        return appliances

    pose, left = found[0].pose.at(found[1]), -length / 2
    underside, uppers = dice.uniform(1.32, 1.52), []
    for number, (name, width) in enumerate(modules[:: dice.sign()]):
        place, span = pose.at(left + width / 2), (left, left + width)
        left += width
        bottom = {"stove": 1.75, "refrigerator": 1.88}.get(name, underside)
        if room.has_space(Bounds.of(pose, span, (0, 0.35), (bottom + 0.05, 2.1))):
            uppers.append((span, bottom))
        if name in machines:
            room.add(machines[name], place.at(0, 0.03))
        else:
            end = -1 if number == 0 else 1 if number == len(modules) - 1 else 0
            _counter(room, place, width, look, name == "sink", end)
        if name == "stove" and dice.chance(0.75):
            above = make(dice.weighted({"range hood": 2, "microwave": 1}), width, parts=True)
            room.add(above, place.at(z=max(1.75 - above.height, 1.4)), hangs=True)
    if uppers and dice.chance(0.85):
        wall_units(room, pose, uppers, look[0])
    room.kept_free.append(Bounds.of(pose, centred(length), (_DEPTH, _DEPTH + 0.5), (0, 1)))
    return [name for name in appliances if name not in dict(modules)]


def kitchen_look(room: Room) -> tuple[Material, Material]:
    """The materials of the cabinets and of the counters."""
    return materials.finish(room.dice), materials.stone(room.dice)


def fitted_kitchen(room: Room) -> None:
    dice, look = room.dice, kitchen_look(room)
    wanted = ["sink", *(name for name in ("stove", "refrigerator") if dice.chance(0.85))]
    first = [name for name in wanted if name == "sink" or dice.chance(0.6)]
    rest = kitchen_run(room, look, first) + [name for name in wanted if name not in first]
    if rest != ["refrigerator"] and (rest or dice.chance(0.3)):
        rest = kitchen_run(room, look, rest)
    if dice.chance(0.25):  # a pantry
        pantry = Builder()
        add_fronts(pantry, dice, centred(0.7), _DEPTH, (0.1, 2.15), 1, look[0])
        pantry.block(centred(0.7), (0, _DEPTH), (0, 2.15), look[0])
        room.at_wall(pantry.piece("cabinet"), corner=0.7)
    if "refrigerator" in rest:
        fridge = room.at_wall(room.catalogue.make("refrigerator"), corner=0.5)
        clutter.scatter(room, fridge, clutter.ON_SHELVES, 2)


def mini_fridge(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    size = dice.uniform(0.45, 0.56), dice.uniform(0.45, 0.58), dice.uniform(0.6, 0.92)
    fridge = room.at_wall(make("refrigerator", *size, parts=True))
    if dice.chance(0.4):
        room.on(fridge, make("microwave"), skew=0.03)
