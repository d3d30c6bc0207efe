"""Procedural tables and desks.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent. A profile lists the (radius, height) of each ring of a surface of revolution.
"""

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Interval, centred


def add_legs(
    mesh: MeshBuilder, x: Interval, y: Interval, height: float, thickness: float, material: Material
) -> None:
    """Add a square leg inside each corner of a rectangle.

    Args:
        mesh: The mesh to add to.
        x: The extent along x.
        y: The extent along y.
        height: The legs' height, in metres.
        thickness: The side of each leg, in metres.
        material: The surface's material.
    """
    for leg_x in (x[0], x[0] + thickness), (x[1] - thickness, x[1]):
        for leg_y in (y[0], y[0] + thickness), (y[1] - thickness, y[1]):
            mesh.add_box(leg_x, leg_y, (0, height), material)


def _add_table_base(
    mesh: MeshBuilder, rng: ScalarRNG, size: tuple[float, ...], top_material: Material
) -> None:
    """Add legs, trestles or end panels under a rectangular top. `size` is width, depth, height."""
    width, depth, height = size
    material = rng.choice((top_material, top_material, materials.metal(rng), materials.black(rng)))
    inset = min(rng.choice((0.01, 0.04, 0.12)), depth / 6)
    x = centred(width - 2 * inset)
    y = (inset, depth - inset)
    style = rng.weighted_choice({"legs": 0.62, "trestles": 0.2, "panels": 0.18})
    if style == "legs":
        add_legs(mesh, x, y, height - 0.02, thickness=rng.uniform(0.035, 0.08), material=material)
        if rng.chance(0.5):
            mesh.add_box(x, y, (height - rng.uniform(0.07, 0.14), height - 0.02), material)
        return
    for end_x in x:
        if style == "panels":
            mesh.add_box(centred(0.04, end_x * 0.96), y, (0, height - 0.02), material)
        else:
            post_x = centred(0.07, end_x * 0.8)
            mesh.add_box(post_x, centred(0.08, depth / 2), (0, height - 0.02), material)
            mesh.add_box(post_x, y, (0, 0.05), material)


def table(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a round, oval or rectangular table.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    top_material = materials.furniture_finish(rng)
    top_z = (height - rng.uniform(0.025, 0.06), height)
    is_squarish = width < 1.3 * depth
    if rng.chance(0.45 if is_squarish else 0.12):  # a round or oval top
        radius = width / 2
        centre = (0, depth / 2)
        profile = [(0, top_z[0]), (radius, top_z[0]), (radius, height), (0, height)]
        mesh.add_lathe(
            centre,
            profile,
            top_material,
            stretch=depth / width,
            squareness=0 if is_squarish else 0.4,
        )
        if rng.chance(0.6):
            foot_material = rng.choice((top_material, materials.metal(rng)))
            pedestal_profile = [(depth * 0.3, 0), (0.06, 0.07), (rng.uniform(0.03, 0.1), top_z[0])]
            mesh.add_lathe(centre, pedestal_profile, foot_material)
        else:
            add_legs(
                mesh,
                x=centred(width * 0.65),
                y=centred(depth * 0.65, depth / 2),
                height=height,
                thickness=0.045,
                material=top_material,
            )
        return mesh.to_asset(adjective="round" if width < 1.15 * depth else "")

    if rng.chance(0.06):  # a tablecloth
        cloth = materials.fabric(rng, bump_height=0.01)
        mesh.add_rounded_box(centred(width), (0, depth), (height * 0.6, height), cloth, radius=0.03)
    mesh.add_box(centred(width), (0, depth), top_z, top_material)
    _add_table_base(mesh, rng, (width, depth, height), top_material)
    if height < 0.65 and rng.chance(0.4):
        shelf_z = (0.12, 0.15) if rng.chance(0.7) else (0.03, height - 0.03)
        mesh.add_box(centred(width - 0.06), (0.03, depth - 0.03), shelf_z, top_material)
    return mesh.to_asset(adjective="long" if width > 2.2 * depth and width > 1.8 else "")


def desk(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a desk, perhaps with drawers, a back panel and a hutch.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    top_material = materials.furniture_finish(rng)
    body_material = rng.choice((top_material, top_material, materials.grey(rng)))
    x_span = centred(width)
    underside = height - 0.035
    mesh.add_box(x_span, (0, depth), (underside, height), top_material)
    _add_table_base(mesh, rng, (width, depth, height), body_material)
    max_pedestals = 2 if width > 1.4 else 1  # a pedestal is a stack of drawers under the top
    num_pedestals = rng.choice((0, 1, 1, max_pedestals))
    for side in rng.sample((-1, 1), num_pedestals):
        drawers_x = side * (width / 2 - rng.uniform(0.36, 0.48)), side * (width / 2 - 0.01)
        mesh.add_box(
            x=drawers_x,
            y=(0.02, depth - 0.02),
            z=(rng.choice((0.02, 0.02, 0.3)), underside),
            material=body_material,
        )
    if rng.chance(0.45):  # a back panel
        mesh.add_box(x_span, (0.03, 0.05), (rng.uniform(0.05, 0.4), underside), body_material)
    if rng.chance(0.3):  # a shallow drawer
        mesh.add_box(x_span, (0.05, depth - 0.02), (underside - 0.1, underside), body_material)
    if rng.chance(0.13):  # a hutch: an open shelf unit on the desktop
        hutch_top = height + rng.uniform(0.3, 0.8)
        mesh.add_frame(
            x=x_span, y=(0, 0.26), z=(underside, hutch_top), border=0.03, material=top_material
        )
        mesh.add_box(x_span, (0, 0.02), (height, hutch_top), top_material)
    return mesh.to_asset()
