"""Procedural doors and windows. The wall's inner face is at y = 0.

x runs along the wall, y into the room, and z up. Lengths are in metres. A box is given by its
(start, end) extents in x, y and z, and `centred(length, middle=0)` makes such an extent.
"""

import numpy as np

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Interval, centred, subdivide

WALL_THICKNESS = 0.06
"""The thickness of each room's walls, in metres. Two adjoining rooms are twice that apart."""

_SLAT_SPACING_METRES = 0.04  # in a blind


def door_frame(rng: ScalarRNG, width: float, height: float, material: Material) -> Asset:
    """Build the jambs and head round a doorway, through both rooms' walls.

    Args:
        rng: The source of random choices.
        width: The doorway's width, in metres.
        height: The doorway's height, in metres.
        material: The surface's material.
    """
    mesh = MeshBuilder()
    casing_width = rng.uniform(0.04, 0.11)
    protrusion = rng.uniform(0.008, 0.035)
    y_span = (-2 * WALL_THICKNESS - protrusion, protrusion)
    for side in (-1, 1):
        jamb_x = side * (width / 2 - 0.015), side * (width / 2 + casing_width)
        mesh.add_box(jamb_x, y_span, (0, height), material)
    mesh.add_box(
        x=centred(width + 2 * casing_width),
        y=y_span,
        z=(height - 0.015, height + casing_width),
        material=material,
    )
    return mesh.to_asset("door frame")


def door_leaf(rng: ScalarRNG, width: float, height: float, material: Material) -> Asset:
    """Build a flush, panelled or glazed door, with its hinge at the low end of x.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        height: The size along z, in metres.
        material: The surface's material.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    style = rng.weighted_choice({"flush": 0.55, "panelled": 0.3, "glazed": 0.15})
    if style == "glazed":
        glass_bottom = rng.uniform(0.2, 1.1)
        border = rng.uniform(0.1, 0.3)
        mesh.add_box(x_span, (0, 0.045), (0.01, glass_bottom), material)
        mesh.add_frame(x_span, (0, 0.045), (glass_bottom, height), border, material)
        mesh.add_box(x_span, (0.02, 0.025), (glass_bottom, height), materials.window_glass(rng))
    elif style == "panelled":
        mesh.add_box(x_span, (0.012, 0.033), (0.01, height), material)
        for half_x in subdivide(x_span, 2):
            for level_z in subdivide((0.01, height), 3):
                mesh.add_frame(half_x, (0, 0.045), level_z, border=0.07, material=material)
    else:
        mesh.add_box(x_span, (0, 0.045), (0.01, height), material)
    handle_material = materials.grey(rng)
    handle_height = rng.uniform(0.9, 1.08)
    handle_x = (width / 2 - rng.uniform(0.11, 0.2), width / 2 - 0.05)
    mesh.add_rounded_box(
        x=handle_x,
        y=(-0.06, 0.105),
        z=centred(0.06, handle_height),
        material=handle_material,
        radius=0.025,
    )
    if rng.chance(0.12):  # a kick plate
        mesh.add_box(centred(width - 0.04), (-0.003, 0.048), (0.02, 0.27), handle_material)
    if rng.chance(0.2):  # a notice
        notice_x = centred(rng.uniform(0.2, 0.4))
        mesh.add_box(notice_x, (-0.003, 0.048), centred(0.3, 1.5), materials.printed(rng))
    return mesh.to_asset("door")


def window_reveal(width: float, recess: float, height: float, material: Material) -> Asset:
    """Build the four faces that line a window's opening, as a part of the wall.

    Args:
        width: The size along x, in metres.
        recess: How far the glass is behind the wall's face, in metres.
        height: The size along z, in metres.
        material: The surface's material.
    """
    mesh = MeshBuilder()
    mesh.add_frame(
        x=centred(width + 0.05),
        y=(-recess - 0.04, 0.002),
        z=(-0.025, height + 0.025),
        border=0.03,
        material=material,
    )
    return mesh.to_asset("wall")


def window(rng: ScalarRNG, width: float, recess: float, height: float) -> Asset:
    """Build a window of several panes, perhaps with a casing, a sill and a blind.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        recess: How far the glass is behind the wall's face, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    frame = materials.sample_weighted(
        rng, {materials.white: 6, materials.wood: 2, materials.grey: 2}
    )
    glass = materials.window_glass(rng)
    bar_width = rng.uniform(0.035, 0.08)
    sash_y = (-recess - 0.03, 0.025 - recess)
    rows = subdivide((0, height), rng.choice((1, 1, 2)))
    num_columns = max(1, round(width / rng.uniform(0.55, 1.3)))
    for pane_x in subdivide(x_span, num_columns):
        for pane_z in rows:
            mesh.add_frame(pane_x, sash_y, pane_z, bar_width, frame)
    mesh.add_box(x_span, (-recess - 0.02, -recess - 0.015), (0, height), glass)
    if rng.chance(0.5):
        casing_width = rng.uniform(0.05, 0.1)
        casing_z = (-casing_width, height + casing_width)
        mesh.add_frame(
            x=centred(width + 2 * casing_width),
            y=(-0.01, 0.02),
            z=casing_z,
            border=casing_width,
            material=frame,
        )
    if rng.chance(0.6):
        sill_y = (-recess, rng.uniform(0.02, 0.1))
        mesh.add_box(centred(width + 0.1), sill_y, (-0.03, 0.01), frame)
    if rng.chance(0.35):
        raised_fraction = rng.choice((0, 0, rng.uniform(0.1, 0.7)))
        blind_y = rng.uniform(0.05 - recess, 0.04)
        _add_blind(mesh, rng, x_span, blind_y, (height * raised_fraction, height))
    return mesh.to_asset("window")


def _add_blind(mesh: MeshBuilder, rng: ScalarRNG, x: Interval, y: float, z: Interval) -> None:
    material = materials.sample_any(
        rng, materials.white, materials.white, materials.furniture_finish
    )
    material = material._replace(
        contrast=0.12,
        dropout=rng.choice((0, 0, 0.15, 0.4)),
        bump_height=rng.uniform(0.003, 0.018),
        emission=rng.uniform(0, 0.8),
    )
    num_slats = max(2, round((z[1] - z[0]) / _SLAT_SPACING_METRES))
    zigzag_y = y + rng.choice((0, 0.008, 0.018)) * (np.arange(num_slats) % 2)
    heights = np.linspace(*z, num_slats)
    edges = [np.column_stack([np.full(num_slats, edge_x), zigzag_y, heights]) for edge_x in x]
    mesh.add_grid(np.array(edges), material)
    mesh.add_box(x, (y - 0.03, y + 0.03), (z[1] - 0.06, z[1]), material)
