"""Procedural household appliances.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent.
"""

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import centred, midpoint, subdivide

_MAX_MINI_FRIDGE_HEIGHT_METRES = 1.1


def refrigerator(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a refrigerator with one door, or with two side by side or stacked.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    casing = materials.appliance(rng)
    mesh.add_box(x_span, (0.03, depth - 0.08), (0.02, height), casing)
    # Where two stacked doors meet.
    split_height = height * rng.choice((0.35, 0.66, 0.7))
    is_mini = height < _MAX_MINI_FRIDGE_HEIGHT_METRES
    if is_mini:
        doors = [(x_span, (0.05, height))]
    elif width > 0.8 and rng.chance(0.5):
        doors = [(half_x, (0.08, height)) for half_x in subdivide(x_span, 2, gap=0.008)]
    else:
        doors = [(x_span, (0.08, split_height - 0.012)), (x_span, (split_height + 0.012, height))]
    handle_material = rng.choice((casing, materials.grey(rng)))
    radius = rng.uniform(0.01, 0.04)
    for x, z in doors:
        mesh.add_rounded_box(x, (depth - 0.1, depth), z, casing, radius)
        handle_x = centred(0.035, x[0] + 0.06 if x[0] > 0 else x[1] - 0.06)
        handle_y = (depth, depth + rng.uniform(0.01, 0.05))
        handle_z = centred(0.6 * (z[1] - z[0]), midpoint(z))
        mesh.add_box(handle_x, handle_y, handle_z, handle_material)
    if rng.chance(0.45):  # notes and magnets
        for _ in range(rng.randint(1, 7)):
            x = centred(rng.uniform(0.06, 0.22), rng.uniform(-0.3, 0.3) * width)
            z = centred(rng.uniform(0.06, 0.25), rng.uniform(0.55, 0.85) * height)
            mesh.add_box(x, (depth, depth + 0.004), z, materials.printed(rng))
    return mesh.to_asset(adjective="mini" if is_mini else "")


def stove(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a stove with an oven door and four burners.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    casing = materials.appliance(rng)
    burner_material = materials.black(rng)
    mesh.add_box(x_span, (0, depth - 0.04), (0.03, height), casing)
    mesh.add_box(centred(width * 0.75), (0, depth - 0.03), (0.32, 0.62), materials.screen(rng))
    mesh.add_box(centred(width * 0.85), (depth - 0.04, depth + 0.02), (0.72, 0.75), casing)
    if rng.chance(0.7):  # a raised panel at the back
        mesh.add_box(x_span, (0, 0.09), (height, height + rng.uniform(0.1, 0.25)), casing)
    for x in (-width / 4, width / 4):
        for y in (0.33 * depth, 0.72 * depth):
            mesh.add_cylinder(
                centre=(x, y), radius=0.1, z=(height, height + 0.02), material=burner_material
            )
    return mesh.to_asset()


def dishwasher(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a dishwasher with a control panel.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    mesh.add_box(x_span, (0, depth), (0.1, height), materials.appliance(rng))
    mesh.add_box(x_span, (0, depth + 0.02), (height - 0.13, height), materials.appliance(rng))
    return mesh.to_asset()


def washing_machine(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a front-loading or top-loading washing machine.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    casing = materials.white(rng)
    mesh.add_rounded_box(x_span, (0, depth), (0, height), casing, radius=0.03)
    if rng.chance(0.6):  # front-loading
        door_y = (depth - 0.05, depth + 0.06)
        door_z = centred(0.42, height * 0.52)
        mesh.add_rounded_box(centred(0.42), door_y, door_z, materials.screen(rng), radius=0.3)
    else:
        mesh.add_box(x_span, (0.06, 0.16), (height, height + 0.16), casing, lean=0.05)
    return mesh.to_asset()


def microwave(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a microwave oven.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    mesh.add_box(centred(width), (0, depth), (0.01, height), materials.appliance(rng))
    window_x = centred(width * 0.6, width * 0.1)
    mesh.add_box(window_x, (0.1, depth + 0.005), (0.05, height - 0.04), materials.screen(rng))
    return mesh.to_asset()


def range_hood(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a range hood, perhaps with a chimney.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    casing = materials.appliance(rng)
    mesh.add_box(centred(width), (0.08, depth), (0, height), casing, lean=0.08)
    if rng.chance(0.4):
        mesh.add_box(centred(0.28), (0, 0.26), (height, height + 0.5), casing)
    return mesh.to_asset()


def radiator(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a flat or finned radiator.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    casing = materials.sample_any(rng, materials.white, materials.white, materials.grey)
    mesh.add_box(centred(width), (0.02, depth - 0.025), (0.08, height), casing)
    if rng.chance(0.5):
        for fin_x in subdivide(centred(width), round(width / 0.08), gap=0.015):
            mesh.add_box(fin_x, (0.02, depth), (0.08, height + 0.01), casing)
    return mesh.to_asset()
