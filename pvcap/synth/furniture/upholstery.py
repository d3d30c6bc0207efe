"""Procedural armchairs, sofas and beds.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent. `lean` is how far a part's top is set back, towards -y.
"""

import numpy as np

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.furniture.tables import add_legs
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import centred, subdivide


def _add_sofa_body(
    mesh: MeshBuilder, rng: ScalarRNG, size: tuple[float, ...], cloth: Material
) -> float:
    """Add the legs, cushions, back and arms of a sofa or armchair. Return the seat's height."""
    width, depth, height = size
    seat_height = rng.uniform(0.38, 0.5)
    leg_height = rng.choice((0.02, 0.06, 0.12, 0.22))
    radius = rng.uniform(0.03, 0.13)
    lean = rng.uniform(0.02, 0.14)
    arm_width = min(rng.choice((0, 0.07, 0.12, 0.17, 0.24)), width / 5)
    back_front = lean + rng.uniform(0.1, 0.2)
    x_span = centred(width)
    inner_x = centred(width - 2 * arm_width)
    add_legs(
        mesh,
        x=x_span,
        y=(0.08, depth - 0.03),
        height=leg_height + 0.03,
        thickness=0.05,
        material=materials.wood(rng),
    )
    mesh.add_rounded_box(
        x=x_span,
        y=(lean, depth - 0.02),
        z=(leg_height, seat_height - 0.08),
        material=cloth,
        radius=0.03,
    )
    mesh.add_rounded_box(
        x=x_span,
        y=(lean, back_front),
        z=(leg_height, height - rng.uniform(0, 0.1)),
        material=cloth,
        radius=radius,
        lean=lean,
    )
    has_back_cushions = rng.chance(0.6)
    for cushion_x in subdivide(inner_x, max(1, round(width / rng.uniform(0.65, 1.1)))):
        mesh.add_rounded_box(
            x=cushion_x,
            y=(back_front, depth),
            z=(seat_height - 0.16, seat_height),
            material=cloth,
            radius=radius,
        )
        if has_back_cushions:
            mesh.add_rounded_box(
                x=cushion_x,
                y=(back_front, back_front + 0.17),
                z=(seat_height, height),
                material=cloth,
                radius=radius + 0.03,
                lean=0.12,
            )
    arm_top = min(seat_height + rng.uniform(0.12, 0.32), height)
    arm_material = materials.wood(rng) if arm_width < 0.1 and rng.chance(0.5) else cloth
    if arm_width:
        for arm_x in (x_span[0], inner_x[0]), (inner_x[1], x_span[1]):
            mesh.add_rounded_box(
                x=arm_x,
                y=(lean, depth - 0.03),
                z=(leg_height, arm_top),
                material=arm_material,
                radius=radius,
            )
    return seat_height


def armchair(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build an armchair: a sofa for one, or a tub chair.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    cloth = materials.fabric(rng, bump_height=0.006)
    if rng.chance(0.75):
        _add_sofa_body(mesh, rng, (width, depth, height), cloth)
        return mesh.to_asset()

    # A tub chair, whose back runs round into its arms.
    leg_height = rng.choice((0.03, 0.15, 0.28))
    base_scale = rng.uniform(0.75, 1)
    angle = np.linspace(-2.1, 2.1, 11)  # radians round the seat, from the middle of the back
    top = height - rng.uniform(0, 0.25) * (angle / 2.1) ** 2
    arcs = [  # each arc's relative radius and heights, up the back's outside and down its inside
        (base_scale, np.full_like(top, leg_height)),
        (1, top),
        (0.78, top),
        (0.7 * base_scale, np.full_like(top, 0.4)),
    ]
    grid = [
        np.column_stack([scale * np.sin(angle) * width / 2, (1 - scale * np.cos(angle)) * 0.4, z])
        for scale, z in arcs
    ]
    mesh.add_grid(np.array(grid), cloth)
    mesh.add_rounded_box(
        x=centred(width * 0.78),
        y=(0.1, depth * 0.9),
        z=(leg_height, 0.45),
        material=cloth,
        radius=0.12,
    )
    add_legs(
        mesh,
        x=centred(width * 0.7),
        y=(0.15, depth * 0.8),
        height=leg_height,
        thickness=0.04,
        material=materials.metal(rng),
    )
    return mesh.to_asset()


def sofa(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a straight sofa or, if it is wide, sometimes an L-shaped one that exceeds `depth`.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    cloth = materials.fabric(rng, bump_height=rng.uniform(0.003, 0.015))
    seat_height = _add_sofa_body(mesh, rng, (width, depth, height), cloth)
    if width < 2 or rng.chance(0.65):
        return mesh.to_asset()
    side = rng.sign()
    wing_depth = rng.uniform(1.5, 2.5)  # the wing is the arm of the L that runs along y
    end_x = side * width / 2
    mesh.add_rounded_box(
        x=(end_x - side * 0.9, end_x),
        y=(depth - 0.2, wing_depth),
        z=(0.04, seat_height),
        material=cloth,
        radius=0.07,
    )
    if wing_depth > 1.8:  # a long wing has a backrest
        mesh.add_rounded_box(
            x=(end_x - side * 0.3, end_x),
            y=(0.1, wing_depth),
            z=(0.04, height),
            material=cloth,
            radius=0.1,
        )
    return mesh.to_asset(adjective="sectional")


def ottoman(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a padded footstool.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    radius = rng.uniform(0.03, 0.16)
    mesh.add_rounded_box(centred(width), (0, depth), (0.03, height), materials.fabric(rng), radius)
    return mesh.to_asset()


def bed(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a bed with a mattress and a duvet. `height` is the headboard's.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    frame_material = materials.furniture_finish(rng)
    x_span = centred(width)
    mattress_top = min(rng.uniform(0.42, 0.78), height)
    cover = materials.fabric(rng, bump_height=rng.uniform(0.008, 0.035))
    sheets = materials.white(rng)._replace(bump_height=0.012)
    if rng.chance(0.25):
        cover = sheets
    if rng.chance(0.8):
        headboard_x = centred(width + rng.uniform(0, 0.15))
        mesh.add_rounded_box(
            x=headboard_x,
            y=(0, rng.uniform(0.04, 0.1)),
            z=(0.1, height),
            material=frame_material,
            radius=0.03,
        )
    if rng.chance(0.3):  # a footboard
        mesh.add_box(
            x=x_span,
            y=(depth - 0.04, depth),
            z=(0.1, mattress_top + rng.uniform(-0.1, 0.25)),
            material=frame_material,
        )
    add_legs(mesh, x_span, (0, depth), mattress_top - 0.2, thickness=0.06, material=frame_material)
    base_z = (rng.choice((0.02, max(mattress_top - 0.35, 0.02))), mattress_top - 0.2)
    mesh.add_box(centred(width - 0.06), (0.05, depth - 0.05), base_z, frame_material)
    mesh.add_rounded_box(
        x=x_span,
        y=(0.06, depth - 0.04),
        z=(mattress_top - 0.25, mattress_top),
        material=sheets,
        radius=0.08,
    )
    duvet_bottom = rng.uniform(0.05, mattress_top - 0.15)
    duvet_start = rng.choice((0.1, 0.5, 0.7))
    duvet_y = (duvet_start, depth)
    duvet_z = (duvet_bottom, mattress_top + 0.04)
    mesh.add_rounded_box(
        x=centred(width + 0.07),
        y=duvet_y,
        z=duvet_z,
        material=cover,
        radius=rng.uniform(0.07, 0.18),
    )
    if rng.chance(0.5):  # the bed is unmade
        for _ in range(rng.randint(0, 5)):
            x = centred(rng.uniform(0.3, 0.7) * width, rng.uniform(-0.15, 0.15) * width)
            y = centred(rng.uniform(0.25, 0.8), rng.uniform(0.8, depth - 0.45))
            mesh.add_rounded_box(
                x=x,
                y=y,
                z=(mattress_top - 0.15, mattress_top + rng.uniform(0.08, 0.22)),
                material=cover,
                radius=0.3,
            )
    return mesh.to_asset()


def pillow(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a pillow, which lies flat if it is low and otherwise leans back.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    cloth = materials.white(rng) if rng.chance(0.3) else materials.fabric(rng)
    cloth = cloth._replace(bump_height=0.012)
    if height < 0.22:
        mesh.add_rounded_box(centred(width), (0, depth), (0, height), cloth, radius=0.13)
    else:
        mesh.add_rounded_box(
            x=centred(width),
            y=(depth - 0.2, depth),
            z=(0, height),
            material=cloth,
            radius=0.12,
            lean=depth - 0.2,
        )
    return mesh.to_asset()
