"""Procedural screens, computers and other small machines.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent.
"""

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import centred


def screen(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a monitor or a TV. One that is under 0.12 m deep has no stand.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    casing = materials.black(rng) if rng.chance(0.8) else materials.plastic(rng)
    stand_height = 0.0 if depth < 0.12 else min(max(height - 0.6 * width, 0.06), 0.18)
    panel_y = centred(min(depth, 0.05), depth / 2)
    mesh.add_frame(centred(width), panel_y, (stand_height, height), border=0.03, material=casing)
    mesh.add_box(
        x=centred(width - 0.04),
        y=panel_y,
        z=(stand_height + 0.02, height - 0.02),
        material=materials.screen(rng),
    )
    if stand_height:
        mesh.add_box(centred(0.08), (panel_y[0] - 0.04, panel_y[0]), (0, height * 0.6), casing)
        mesh.add_rounded_box(centred(width * 0.45), (0, depth), (0, 0.025), casing, radius=0.08)
    return mesh.to_asset()


def laptop(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build an open laptop.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    casing = materials.sample_any(rng, materials.grey, materials.black)
    mesh.add_box(centred(width), (0.07, depth), (0, 0.025), casing)
    mesh.add_box(centred(width), (0.07, 0.09), (0, height), materials.screen(rng), lean=0.07)
    return mesh.to_asset()


def plain_device(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a keyboard, a computer or a dispenser, as little more than a dull block.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    casing = materials.sample_weighted(
        rng, {materials.black: 0.65, materials.grey: 0.15, materials.white: 0.2}
    )
    mesh.add_rounded_box(centred(width), (0, depth), (0, height), casing, radius=0.015)
    return mesh.to_asset()


def printer(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a printer or a copier, with a paper tray.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    casing = materials.sample_any(rng, materials.white, materials.grey, materials.black)
    mesh.add_rounded_box(centred(width), (0, depth), (0, height * 0.65), casing, radius=0.02)
    mesh.add_box(centred(width * 0.8), (0, depth * 0.6), (0, height), materials.black(rng))
    mesh.add_rounded_box(
        x=centred(width),
        y=(0, depth * 0.85),
        z=(height * 0.82, height),
        material=casing,
        radius=0.02,
    )
    mesh.add_box(centred(width / 2), (0, depth + 0.07), centred(0.03, height * 0.7), casing)
    return mesh.to_asset()


def coffee_maker(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a coffee maker with a jug.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    casing = materials.black(rng)
    mesh.add_box(centred(width), (0, depth * 0.45), (0, height), casing)
    mesh.add_rounded_box(centred(width), (0, depth), (height * 0.65, height), casing, radius=0.04)
    mesh.add_cylinder(
        centre=(0, depth * 0.68),
        radius=width * 0.38,
        z=(0, height * 0.5),
        material=materials.steel(rng),
    )
    return mesh.to_asset()
