"""Procedural cabinets and shelves.

Each asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y. Lengths are in
metres. A box is given by its (start, end) extents in x, y and z, and `centred(length, middle=0)`
makes such an extent. A `size` is a width, a depth and a height.
"""

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.furniture.tables import add_legs
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Interval, Pose, centred, midpoint, subdivide


def add_cabinet_fronts(
    mesh: MeshBuilder,
    rng: ScalarRNG,
    x: Interval,
    y: float,
    z: Interval,
    num_rows: int,
    material: Material,
) -> None:
    """Add a cabinet's doors or drawer fronts, with their handles. They face +y.

    Args:
        mesh: The mesh to add to.
        rng: The source of random choices.
        x: The extent along x.
        y: The position of the cabinet's front.
        z: The extent along z.
        num_rows: 1 for doors, or the number of drawers above each other.
        material: The surface's material.
    """
    has_doors = num_rows == 1
    front_width = 0.45 if has_doors else 0.75
    num_columns = max(1, round((x[1] - x[0]) / front_width))
    handle_material = materials.sample_any(rng, materials.grey, materials.black)
    has_handles = rng.chance(0.7)
    is_panelled = rng.chance(0.35)
    for column, front_x in enumerate(subdivide(x, num_columns, gap=0.008)):
        for front_z in subdivide(z, num_rows, gap=0.008):
            if is_panelled and has_doors:
                mesh.add_frame(front_x, (y, y + 0.02), front_z, border=0.06, material=material)
            else:
                mesh.add_box(front_x, (y, y + 0.02), front_z, material)
            if not has_handles:
                continue
            if has_doors:  # pairs of doors have their handles together
                near_edge_x = front_x[0] + 0.05 if column % 2 else front_x[1] - 0.05
                handle_x = centred(0.025, middle=near_edge_x)
                handle_z = centred(0.14, midpoint(front_z))
            else:
                handle_x = centred(0.14, midpoint(front_x))
                handle_z = centred(0.025, midpoint(front_z))
            mesh.add_box(handle_x, (y, y + 0.045), handle_z, handle_material)


def _closed_cabinet(
    rng: ScalarRNG, size: tuple[float, ...], num_rows: int, material: Material
) -> Asset:
    """Build a cabinet on legs or a plinth, with doors or `num_rows` rows of drawers."""
    width, depth, height = size
    mesh = MeshBuilder()
    x_span = centred(width)
    plinth_height = rng.choice((0, 0.06, 0.08, 0.15))
    if plinth_height > 0.1:
        add_legs(mesh, x_span, (0, depth - 0.02), plinth_height, thickness=0.05, material=material)
    else:
        mesh.add_box(x_span, (0, depth - 0.06), (0, plinth_height), material)
    mesh.add_box(x_span, (0, depth - 0.03), (plinth_height, height), material)
    add_cabinet_fronts(
        mesh,
        rng,
        x=x_span,
        y=depth - 0.03,
        z=(plinth_height, height - 0.03),
        num_rows=num_rows,
        material=material,
    )
    if rng.chance(0.5):
        mesh.add_box(centred(width + 0.03), (0, depth + 0.01), (height - 0.03, height), material)
    return mesh.to_asset()


def cabinet(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a cabinet with doors or, if it is tall, sometimes a hutch.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    material = materials.furniture_finish(rng)
    if height < 1.4 or rng.chance(0.75):
        return _closed_cabinet(rng, (width, depth, height), num_rows=1, material=material)
    # A hutch: open, between cupboards below and perhaps above.
    mesh = MeshBuilder()
    base_height = rng.uniform(0.6, 0.95)
    num_rows = rng.choice((1, 3))
    mesh.add_asset(_closed_cabinet(rng, (width, depth, base_height), num_rows, material), Pose())
    x_span = centred(width)
    upper_y = (0, depth * rng.uniform(0.6, 1))
    upper_z = (base_height, height)
    mesh.add_frame(x_span, upper_y, upper_z, border=0.04, material=material)
    mesh.add_box(x_span, (0, 0.02), upper_z, material)
    mesh.add_box(x_span, upper_y, (height - rng.uniform(0.1, 0.6), height), material)
    return mesh.to_asset(shelf_heights=[base_height])


def chest_of_drawers(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a chest of drawers.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    num_rows = max(2, round(height / rng.uniform(0.18, 0.26)))
    return _closed_cabinet(
        rng, (width, depth, height), num_rows, material=materials.furniture_finish(rng)
    )


def file_cabinet(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a file cabinet with deep drawers.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    material = materials.sample_any(rng, materials.grey, materials.white, materials.black)
    return _closed_cabinet(
        rng, (width, depth, height), num_rows=max(2, round(height / 0.32)), material=material
    )


def low_unit(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a nightstand or a TV stand: closed, or open below a drawer.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    if rng.chance(0.55):
        return chest_of_drawers(rng, width, depth, height)
    mesh = MeshBuilder()
    material = materials.furniture_finish(rng)
    mesh.add_frame(centred(width), (0, depth), (0.03, height), border=0.035, material=material)
    mesh.add_box(centred(width), (0, 0.02), (0, height), material)
    mesh.add_box(centred(width), (0, depth), (height * rng.uniform(0.5, 0.75), height), material)
    return mesh.to_asset()


def _add_shelving(
    mesh: MeshBuilder, rng: ScalarRNG, size: tuple[float, ...], open_sided: bool
) -> list[float]:
    """Add empty shelves, and return their heights, without that of the unit's top."""
    width, depth, height = size
    x_span = centred(width)
    material = materials.furniture_finish(rng)
    num_shelves = max(1, round(height / rng.uniform(0.3, 0.45)))
    levels = [low for low, _ in subdivide((0.07, height), num_shelves)]
    for level in (*levels, height):
        mesh.add_box(x_span, (0, depth), (level - 0.03, level), material)
    if open_sided:
        add_legs(
            mesh,
            x=x_span,
            y=(0, depth),
            height=height,
            thickness=0.04,
            material=rng.choice((material, materials.metal(rng))),
        )
        return levels
    for bay_x in subdivide(x_span, max(1, round(width / rng.uniform(0.45, 1)))):
        mesh.add_frame(bay_x, (0, depth), (0, height), border=0.025, material=material)
    if rng.chance(0.75):
        mesh.add_box(x_span, (0, 0.02), (0, height), material)
    return levels


def shelf(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a set of empty shelves.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    levels = _add_shelving(mesh, rng, (width, depth, height), open_sided=rng.chance(0.45))
    return mesh.to_asset(shelf_heights=levels)


def bookshelf(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a bookshelf, whose books are a part of the same asset.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    fill_fraction = rng.uniform(0.55, 0.97)
    for level in _add_shelving(mesh, rng, (width, depth, height), open_sided=rng.chance(0.1)):
        for books_x in subdivide(centred(width - 0.06), max(2, round(width / 0.17))):
            if rng.chance(fill_fraction):
                top = min(level + rng.uniform(0.14, 0.28), height - 0.03)
                front = depth * rng.uniform(0.6, 0.98)
                spines = materials.printed(rng)._replace(pattern_size=0.04, bump_height=0.008)
                mesh.add_box(books_x, (0.02, front), (level, top), spines)
    return mesh.to_asset()


def piano(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build an upright piano.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    material = materials.sample_any(rng, materials.wood, materials.black)
    mesh.add_box(x_span, (0, depth - 0.26), (0, height), material)
    mesh.add_box(x_span, (0, depth), (0.6, 0.73), material)
    mesh.add_box(centred(width - 0.12), (depth - 0.17, depth), (0.7, 0.745), materials.white(rng))
    add_legs(mesh, x_span, (0, depth), height=0.62, thickness=0.07, material=material)
    return mesh.to_asset()
