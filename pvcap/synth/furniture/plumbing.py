"""Procedural toilets, sinks and bathtubs.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent. A profile lists the (radius, height) of each ring of a surface of revolution.
"""

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Pose, centred, subdivide


def toilet(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a toilet with its lid up or down, and a tank or a flush pipe.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    porcelain = materials.white(rng)
    rim_height = rng.uniform(0.39, 0.45)
    radius = rng.uniform(0.175, 0.2)
    centre = (0, depth - 0.24)
    stretch = 0.24 / radius  # the bowl's length over its width
    outer_profile = [
        (radius * 0.65, 0),
        (radius * 0.6, 0.18),
        (radius, rim_height - 0.08),
        (radius, rim_height),
    ]
    is_lid_up = rng.chance(0.5)
    inner_profile = [
        (radius * 0.68, rim_height),
        (radius * 0.4, rim_height - 0.17),
        (0, rim_height - 0.2),
    ]
    top_profile = inner_profile if is_lid_up else [(0, rim_height + 0.025)]
    mesh.add_lathe(centre, outer_profile + top_profile, porcelain, stretch)
    mesh.add_rounded_box(
        x=centred(0.24),
        y=(0.05, depth - 0.3),
        z=(0, rim_height - 0.02),
        material=porcelain,
        radius=0.05,
    )
    if rng.chance(0.75):  # a tank
        mesh.add_rounded_box(
            x=centred(width),
            y=(0.02, 0.22),
            z=(rim_height - 0.04, height),
            material=porcelain,
            radius=0.04,
        )
        if is_lid_up:
            mesh.add_rounded_box(
                x=centred(0.35),
                y=(0.24, 0.28),
                z=(rim_height, rim_height + 0.42),
                material=porcelain,
                radius=0.16,
                lean=0.04,
            )
    else:
        mesh.add_rod(
            start=(0, 0.08, rim_height),
            end=(0, 0.08, rim_height + 0.3),
            thickness=0.05,
            material=materials.metal(rng),
        )
    return mesh.to_asset()


def _add_tap(mesh: MeshBuilder, rng: ScalarRNG, rim_height: float, rise: float) -> None:
    """Add a tap at the back of a basin, with its spout `rise` above the rim."""
    chrome = materials.metal(rng)
    mesh.add_rod(
        start=(0, 0.03, rim_height),
        end=(0, 0.03, rim_height + rise),
        thickness=0.04,
        material=chrome,
    )
    mesh.add_rod(
        start=(0, 0.03, rim_height + rise),
        end=(0, 0.17, rim_height + rise),
        thickness=0.035,
        material=chrome,
    )
    mesh.add_box(centred(0.2), (0.01, 0.06), (rim_height, rim_height + 0.05), chrome)


def _bowl(
    width: float, depth: float, height: float, squareness: float, material: Material
) -> Asset:
    """Build a hollow in a flat rectangle."""
    mesh = MeshBuilder()
    half_width = width / 2
    inner_radius = half_width - 0.035
    profile = [
        (inner_radius, height),
        (inner_radius * 0.88, height * 0.35),
        (inner_radius * 0.6, 0.01),
        (0, 0),
    ]
    mesh.add_lathe((0, depth / 2), profile, material, stretch=depth / width, squareness=squareness)
    mesh.add_rim(
        centre=(0, depth / 2),
        radii=(inner_radius, half_width),
        height=height,
        material=material,
        stretch=depth / width,
        squareness=squareness,
    )
    return mesh.to_asset()


def inset_basin(
    rng: ScalarRNG, width: float, depth: float, height: float, in_kitchen: bool
) -> Asset:
    """Build a single or double sink to set into a counter.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The height of the rim above the bowl's bottom, in metres.
        in_kitchen: Whether the sink is for a kitchen, and not a bathroom.
    """
    mesh = MeshBuilder()
    material = materials.steel(rng) if in_kitchen and rng.chance(0.8) else materials.white(rng)
    squareness = rng.uniform(0.6, 0.9) if in_kitchen else rng.choice((0, 0, 0.7))
    for left, right in subdivide(centred(width), 2 if width > 0.7 else 1):
        bowl = _bowl(right - left, depth - 0.05, height, squareness, material)
        mesh.add_asset(bowl, Pose(x=(left + right) / 2, y=0.05))
    mesh.add_box(centred(width), (0, 0.05), (height - 0.02, height), material)
    _add_tap(
        mesh, rng, height, rise=rng.uniform(0.12, 0.3) if in_kitchen else rng.uniform(0.07, 0.14)
    )
    return mesh.to_asset("sink")


def sink(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a sink that hangs on a wall or stands on a pedestal, with its rim at `height`.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    porcelain = materials.white(rng)
    half_width = width / 2
    profile = [(0.06, height - 0.24), (half_width * 0.9, height - 0.12), (half_width, height)]
    profile += [(half_width * 0.8, height), (half_width * 0.55, height - 0.12), (0, height - 0.14)]
    mesh.add_lathe(
        centre=(0, depth / 2),
        profile=profile,
        material=porcelain,
        stretch=depth / width,
        squareness=rng.uniform(0.2, 0.9),
    )
    mesh.add_rounded_box(
        x=centred(width),
        y=(0, 0.12),
        z=(height - 0.1, height + 0.02),
        material=porcelain,
        radius=0.02,
    )
    if rng.chance(0.4):  # a pedestal
        mesh.add_lathe((0, depth * 0.4), [(0.13, 0), (0.08, 0.2), (0.1, height - 0.15)], porcelain)
    _add_tap(mesh, rng, height, rise=rng.uniform(0.08, 0.15))
    return mesh.to_asset()


def bathtub(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a rectangular bathtub.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    enamel = materials.white(rng)
    half_width = width / 2
    centre = (0, depth / 2)
    stretch = (depth - 0.08) / width
    squareness = rng.uniform(0.5, 0.8)
    profile = [
        (half_width - 0.08, height),
        (half_width - 0.13, height * 0.6),
        (half_width * 0.68, 0.09),
        (0, 0.07),
    ]
    mesh.add_lathe(centre, profile, enamel, stretch, squareness)
    mesh.add_rim(centre, (half_width - 0.08, half_width), height, enamel, stretch, squareness)
    for side_y in (0, 0.05), (depth - 0.05, depth):
        mesh.add_rounded_box(centred(width), side_y, (0, height), enamel, radius=0.02)
    for end_x in (-half_width, half_width - 0.03):
        mesh.add_box((end_x, end_x + 0.03), (0, depth), (0, height), enamel)
    return mesh.to_asset()
