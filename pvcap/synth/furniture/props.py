"""Procedural small objects, such as lamps, boxes and bags.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent. A profile lists the (radius, height) of each ring of a surface of revolution.
"""

import math

import numpy as np

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Pose, centred, midpoint, subdivide

_NUM_LEAVES = 70  # of a plant


def lamp(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a table lamp or a floor lamp, with a shade that may glow.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: Unused: the width sets the depth too.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    radius = width / 2
    centre = (0, radius)
    stem_material = materials.sample_any(rng, materials.metal, materials.furniture_finish)
    shade_material = materials.white(rng)._replace(
        emission=rng.choice((0, 0.5, 1)), bump_height=0.006
    )
    shade_bottom = height - min(rng.uniform(0.18, 0.32), height * 0.55)
    stem_radius = rng.uniform(0.02, 0.1) if height < 1 else 0.02
    stem_profile = [
        (0, 0.03),
        (radius * 0.6, 0),
        (0.025, 0.04),
        (stem_radius, shade_bottom * 0.4),
        (0.02, shade_bottom + 0.05),
    ]
    mesh.add_lathe(centre, stem_profile, stem_material)
    shade_profile = [
        (radius, shade_bottom),
        (radius * rng.uniform(0.5, 1), height),
        (0, height - 0.05),
    ]
    mesh.add_lathe(centre, shade_profile, shade_material, squareness=rng.choice((0, 0, 0, 0.9)))
    return mesh.to_asset()


def plant(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a potted plant, whose leaves are random triangles.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: Unused: the width sets the depth too.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    foliage = materials.foliage(rng)
    centre = (0, width / 2)
    pot_height = min(height * 0.35, 0.4)
    pot_radius = width * rng.uniform(0.2, 0.3)
    pot_profile = [(pot_radius * 0.7, 0), (pot_radius, pot_height), (0, pot_height)]
    mesh.add_lathe(centre, pot_profile, materials.stone(rng))
    mesh.add_rod((*centre, pot_height), (*centre, height * 0.8), thickness=0.035, material=foliage)
    np_rng = rng.spawn_numpy()
    # Each leaf's centre, as fractions of the plant's size.
    relative_centres = np_rng.uniform(
        (-0.4, 0.1, pot_height / height), (0.4, 0.9, 0.95), (_NUM_LEAVES, 1, 3)
    )
    corner_offsets = np_rng.normal(0, 0.035 + width / 20, (_NUM_LEAVES, 3, 3))
    corners = relative_centres * (width, width, height) + corner_offsets
    faces = np.arange(3 * _NUM_LEAVES, dtype=np.int32).reshape(-1, 3)
    mesh.add_triangles(corners.reshape(-1, 3), faces, foliage)
    return mesh.to_asset()


def container(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a trash can or a basket, with a lid or partly filled.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    half_width = width / 2
    plastic = materials.plastic(rng)
    profile = [(half_width * rng.uniform(0.7, 1), 0), (half_width, height)]
    if rng.chance(0.3):  # a lid
        profile += [(half_width * 0.7, height + 0.04), (0, height + 0.05)]
    else:
        fill_height = height * rng.uniform(0.1, 0.85)
        profile += [
            (half_width - 0.025, height),
            (half_width * 0.75, fill_height),
            (0, fill_height),
        ]
    mesh.add_lathe(
        centre=(0, depth / 2),
        profile=profile,
        material=plastic,
        stretch=depth / width,
        squareness=rng.choice((0, 0.6, 0.85)),
    )
    return mesh.to_asset()


def box(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a closed or open box.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    material = materials.sample_weighted(
        rng, {materials.cardboard: 5, materials.printed: 3, materials.white: 2}
    )
    if rng.chance(0.75):
        mesh.add_box(centred(width), (0, depth), (0, height), material)
        return mesh.to_asset()
    profile = [(width / 2, 0), (width / 2, height), (width / 2 - 0.02, height)]
    profile += [(width / 2 - 0.02, height / 2), (0, height / 2)]
    mesh.add_lathe((0, depth / 2), profile, material, stretch=depth / width, squareness=1)
    return mesh.to_asset(adjective="open")


def books(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a row of books or, if `height` is small, a pile.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    if height > 0.17:
        for section_x in subdivide(centred(width), 4):
            top = height * rng.uniform(0.75, 1)
            mesh.add_box(
                x=section_x,
                y=(0, depth * rng.uniform(0.8, 1)),
                z=(0, top),
                material=materials.printed(rng),
            )
    else:
        for book_z in subdivide((0, height), 3):
            book_x = centred(width * rng.uniform(0.8, 1), rng.gauss(0, 0.015))
            mesh.add_box(book_x, (0, depth), book_z, materials.printed(rng))
    return mesh.to_asset()


def backpack(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a backpack with a front pocket.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    cloth = materials.fabric(rng, bump_height=0.018)
    mesh.add_rounded_box(
        x=centred(width),
        y=(0.05, depth * 0.85),
        z=(0, height),
        material=cloth,
        radius=0.13,
        lean=0.05,
    )
    mesh.add_rounded_box(
        x=centred(width * 0.75), y=(0.1, depth), z=(0.03, height * 0.6), material=cloth, radius=0.07
    )
    return mesh.to_asset()


def suitcase(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a suitcase that stands or lies flat.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    cloth = materials.fabric(rng)
    if rng.chance(0.3):  # it lies flat
        depth, height = height, depth
    mesh.add_rounded_box(centred(width), (0, depth), (0.02, height), cloth, radius=0.05)
    mesh.add_box(centred(0.15), centred(0.03, depth / 2), (height, height + 0.04), cloth)
    return mesh.to_asset()


def cloth_heap(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a bag, or clothes that were dropped.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    cloth = materials.fabric(rng, bump_height=0.025)
    for _ in range(rng.randint(2, 4)):
        x = centred(width * rng.uniform(0.55, 0.85), rng.uniform(-0.15, 0.15) * width)
        y = centred(depth * rng.uniform(0.55, 0.85), rng.uniform(0.35, 0.65) * depth)
        mesh.add_rounded_box(x, y, (0, height * rng.uniform(0.6, 1)), cloth, radius=0.12)
        if rng.chance(0.3):
            cloth = materials.fabric(rng, bump_height=0.025)
    return mesh.to_asset()


def hanging_cloth(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a towel, or clothes on hooks or on a rail.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    garment_width = 0.45 if depth < 0.3 else 0.12  # on a rail, clothes are seen edge on
    for section_x in subdivide(centred(width), math.ceil(width / garment_width)):
        cloth = materials.fabric(rng, bump_height=depth / 12)
        if depth < 0.13 and rng.chance(0.5):
            cloth = materials.white(rng)._replace(bump_height=0.01)
        bottom = height * rng.uniform(0, 0.3)
        mesh.add_rounded_box(
            x=section_x,
            y=(0, depth * rng.uniform(0.8, 1)),
            z=(bottom, height),
            material=cloth,
            radius=depth / 2,
        )
    return mesh.to_asset()


def shoes(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a pair of shoes.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    shoe = MeshBuilder()
    leather = materials.fabric(rng)
    shoe.add_rounded_box(centred(0.1), (0, depth), (0, 0.07), leather, radius=0.04)
    shoe.add_rounded_box(centred(0.09), (0, depth * 0.55), (0, height), leather, radius=0.04)
    for side in (-1, 1):
        mesh.add_asset(shoe.to_asset(), Pose(x=side * (width / 2 - 0.05), yaw=rng.gauss(0, 0.2)))
    return mesh.to_asset()


def bottle(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a plastic bottle.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: Unused: the width sets the depth too.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    radius = width / 2
    profile = [(radius, 0), (radius, height * 0.65), (0.02, height * 0.85), (0.02, height)]
    mesh.add_lathe((0, radius), [*profile, (0, height)], materials.plastic(rng))
    return mesh.to_asset()


def toilet_paper(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a roll of toilet paper.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    mesh.add_rounded_box(centred(width), (0, depth), (0, height), materials.white(rng), radius=0.05)
    return mesh.to_asset()


def generic_object(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build an object of no particular class, from a few random solids.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    for _ in range(rng.randint(1, 3 + round(3 * height))):
        material = materials.sample_any(
            rng, materials.plastic, materials.printed, materials.furniture_finish
        )
        material = material._replace(bump_height=rng.choice((0, 0.01, 0.025)))
        x = centred(width * rng.uniform(0.4, 1), rng.gauss(0, width / 8))
        y = centred(depth * rng.uniform(0.4, 1), depth / 2)
        top = height * rng.uniform(0.4, 1)
        if height > 0.45 and rng.chance(0.5):  # a frame or a stand
            for _ in range(rng.randint(2, 5)):
                foot = rng.uniform(*x), rng.uniform(*y), 0
                mesh.add_rod(
                    start=foot,
                    end=(rng.uniform(*x), rng.uniform(*y), top),
                    thickness=0.05,
                    material=material,
                )
        elif rng.chance(0.6):
            mesh.add_rounded_box(
                x=x,
                y=y,
                z=(0, top),
                material=material,
                radius=rng.uniform(0.005, 0.1),
                lean=rng.gauss(0, 0.03),
            )
        else:
            rings = [(width * rng.uniform(0.12, 0.5), top * fraction) for fraction in (0, 0.4, 1)]
            mesh.add_lathe((midpoint(x), depth / 2), [*rings, (0, top * 0.8)], material)
    return mesh.to_asset()
