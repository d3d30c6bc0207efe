"""Procedural chairs, stools and benches.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent. `lean` is how far a part's top is set back, towards -y.
"""

import math

import numpy as np

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.furniture.tables import add_legs
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Interval, centred, subdivide


def _add_curved_back(
    mesh: MeshBuilder, width: float, z: Interval, curve: float, lean: float, material: Material
) -> None:
    """Add a backrest with rounded upper corners, whose sides come forward by `curve`."""
    # u runs from side to side (-1 to 1), and v from the bottom to the top (0 to 1).
    u, v = np.meshgrid(np.linspace(-1, 1, 7), np.array([0, 0.5, 0.85, 1]))
    x = u * width / 2 * (1 - 0.2 * v**6)
    y = lean * (1 - v) + curve * abs(u) ** 2.5
    for thickness in (0, 0.035):
        mesh.add_grid(np.dstack([x, y + thickness, z[0] + v * (z[1] - z[0])]), material)


def _add_thin_arms(
    mesh: MeshBuilder, rng: ScalarRNG, width: float, depth: float, seat_height: float
) -> None:
    material = materials.sample_any(rng, materials.black, materials.wood, materials.metal)
    top = seat_height + rng.uniform(0.17, 0.25)
    for x in (-width / 2, width / 2):
        mesh.add_box(centred(0.06, x), (0.08, depth * 0.8), (top - 0.035, top), material)
        mesh.add_rod(
            start=(x, depth * 0.65, seat_height - 0.03),
            end=(x, depth * 0.7, top),
            thickness=0.035,
            material=material,
        )


def _add_star_base(mesh: MeshBuilder, rng: ScalarRNG, y: float, seat_height: float) -> None:
    """Add an office chair's column, which stands at (0, `y`), and its five spokes."""
    material = materials.sample_any(rng, materials.black, materials.metal)
    mesh.add_rod((0, y, 0.08), (0, y, seat_height), thickness=0.06, material=material)
    first_angle = rng.uniform(0, 2)
    spoke_length = rng.uniform(0.27, 0.34)
    for spoke in range(5):
        angle = first_angle + spoke * 2 * math.pi / 5
        end = spoke_length * math.cos(angle), y + spoke_length * math.sin(angle), 0.05
        mesh.add_rod((0, y, 0.12), end, thickness=0.05, material=material)


def chair(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a four-legged chair, with a shell, padded, slatted or ladder back.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    seat_height = rng.uniform(0.42, 0.49)
    lean = rng.uniform(0.03, 0.12)
    body_material = materials.sample_any(rng, materials.wood, materials.fabric, materials.plastic)
    frame_material = rng.choice((body_material, materials.metal(rng), materials.wood(rng)))
    x_span = centred(width)
    seat_z = (seat_height - rng.uniform(0.03, 0.1), seat_height)
    mesh.add_rounded_box(
        x=x_span, y=(lean, depth), z=seat_z, material=body_material, radius=rng.uniform(0.02, 0.1)
    )
    add_legs(
        mesh,
        x=x_span,
        y=(lean, depth),
        height=seat_height - 0.03,
        thickness=rng.uniform(0.025, 0.05),
        material=frame_material,
    )
    for x in (0.02 - width / 2, width / 2 - 0.02):
        mesh.add_rod(
            start=(x, lean + 0.02, seat_height),
            end=(x, 0.03, height - 0.06),
            thickness=0.035,
            material=frame_material,
        )

    back_z = (seat_height + rng.choice((0, 0, 0.08, 0.18)), height)
    style = rng.weighted_choice({"shell": 0.45, "padded": 0.3, "slats": 0.13, "ladder": 0.12})
    if style == "shell":
        _add_curved_back(
            mesh, width, back_z, curve=rng.uniform(0.02, 0.16), lean=lean, material=body_material
        )
    elif style == "padded":
        mesh.add_rounded_box(
            x=x_span,
            y=(lean, lean + rng.uniform(0.04, 0.09)),
            z=back_z,
            material=body_material,
            radius=0.04,
            lean=lean,
        )
    elif style == "slats":
        mesh.add_box(x_span, (0, 0.04), (height - 0.09, height), frame_material)
        for slat_x in subdivide(x_span, rng.randint(3, 5), gap=0.025):
            mesh.add_box(slat_x, (lean, lean + 0.025), (seat_height, height), frame_material, lean)
    else:
        for rung_z in subdivide((seat_height + 0.1, height + 0.03), rng.randint(2, 3), gap=0.03):
            mesh.add_box(x_span, (0.02, 0.06), rung_z, frame_material)
    if rng.chance(0.3):
        _add_thin_arms(mesh, rng, width, depth, seat_height)
    return mesh.to_asset()


def office_chair(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a swivel chair.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    seat_height = rng.uniform(0.45, 0.55)
    lean = rng.uniform(0.03, 0.13)
    body_material = materials.sample_any(rng, materials.black, materials.fabric)
    mesh.add_rounded_box(
        x=centred(width),
        y=(lean + 0.03, depth),
        z=(seat_height - 0.09, seat_height),
        material=body_material,
        radius=0.1,
    )
    back_width = width * rng.uniform(0.8, 1)
    back_z = (seat_height + rng.uniform(0, 0.15), height)
    if rng.chance(0.5):
        _add_curved_back(
            mesh,
            back_width,
            back_z,
            curve=rng.uniform(0.04, 0.1),
            lean=lean,
            material=body_material,
        )
    else:
        mesh.add_rounded_box(
            x=centred(back_width),
            y=(lean, lean + 0.09),
            z=back_z,
            material=body_material,
            radius=0.12,
            lean=lean,
        )
    mesh.add_rod(
        start=(0, lean + 0.02, seat_height - 0.08),
        end=(0, lean / 2, seat_height + 0.25),
        thickness=0.06,
        material=body_material,
    )
    _add_star_base(mesh, rng, y=depth / 2 + 0.03, seat_height=seat_height - 0.05)
    if rng.chance(0.7):
        _add_thin_arms(mesh, rng, width + 0.08, depth, seat_height)
    return mesh.to_asset()


def stool(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a stool with four splayed legs.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: Unused: the width sets the depth too.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    seat_material = materials.sample_any(rng, materials.wood, materials.fabric)
    frame_material = rng.choice((seat_material, materials.metal(rng)))
    radius = width / 2
    profile = [(0, height - 0.06), (radius, height - 0.06), (radius, height), (0, height)]
    mesh.add_lathe((0, radius), profile, seat_material, squareness=rng.choice((0, 0, 0.8)))
    for sign_x in (-1, 1):
        for sign_y in (-1, 1):
            foot = sign_x * radius * 0.85, radius * (1 + sign_y * 0.85), 0
            mesh.add_rod(
                start=foot,
                end=(sign_x * radius * 0.5, radius * (1 + sign_y * 0.5), height - 0.03),
                thickness=0.035,
                material=frame_material,
            )
    return mesh.to_asset()


def bench(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a bench with no back.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    seat_material = materials.sample_any(rng, materials.wood, materials.fabric)
    mesh.add_rounded_box(
        x=centred(width),
        y=(0, depth),
        z=(height - rng.uniform(0.04, 0.14), height),
        material=seat_material,
        radius=0.03,
    )
    add_legs(
        mesh,
        x=centred(width),
        y=(0, depth),
        height=height - 0.03,
        thickness=0.05,
        material=materials.furniture_finish(rng),
    )
    return mesh.to_asset()
