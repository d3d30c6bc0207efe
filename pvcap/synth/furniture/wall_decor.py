"""Procedural objects that hang on a wall, and partitions. The wall's face is at y = 0.

x runs along the wall, y into the room, and z up. Lengths are in metres. A box is given by its
(start, end) extents in x, y and z, and `centred(length, middle=0)` makes such an extent.
"""

import numpy as np

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import centred

_CURTAIN_STEP_METRES = 0.025  # between columns of vertices


def curtain(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a hanging curtain, whose folds are `depth` deep.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    np_rng = rng.spawn_numpy()
    cloth = materials.fabric(rng, bump_height=0.008)
    emission = rng.choice((0, 0, 0.4))  # daylight may shine through
    if rng.chance(0.25):
        cloth = materials.white(rng)
    cloth = cloth._replace(emission=emission, stripe_contrast=rng.uniform(0.04, 0.3))

    num_columns = max(8, round(width / _CURTAIN_STEP_METRES))
    fold_width = rng.uniform(0.11, 0.45)
    phase_step = 2 * np.pi * _CURTAIN_STEP_METRES / fold_width
    phase = np.cumsum(phase_step * np_rng.uniform(0.3, 1.7, num_columns))
    u = np.linspace(-0.5, 0.5, num_columns)  # from side to side
    v = np.linspace(0, 1, 5)[:, None]  # from the rail to the hem
    width_factor = 1 - rng.choice((0, 0, 0.1, 0.35)) * np.sin(np.pi * v * 0.8)
    folds = np.sin(phase + rng.gauss(0, 1) * v) * (0.55 + 0.45 * v)
    sway = rng.uniform(0, 0.09) * v * (1 + np.sin(u * width * 3 + rng.uniform(0, 6)))
    x = u * width * width_factor
    y = depth / 2 * (1 + folds) + sway
    z = height * (1 - v)
    mesh = MeshBuilder()
    mesh.add_grid(np.dstack(np.broadcast_arrays(x, y, z)), cloth)
    return mesh.to_asset()


def picture(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a framed or frameless picture.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    art = materials.printed(rng)._replace(dropout=rng.choice((0, 0, 0, 0, 0.15, 0.6)))
    if rng.chance(0.3):
        mesh.add_box(x_span, (0, depth), (0, height), art)
        return mesh.to_asset()
    border = rng.uniform(0.02, 0.07)
    frame = materials.sample_any(rng, materials.black, materials.wood, materials.furniture_finish)
    mesh.add_frame(x_span, (0, depth), (0, height), border, material=frame._replace(dropout=0))
    margin = border + rng.choice((0, 0.15)) * min(width, height)
    mesh.add_box(x_span, (0, depth * 0.7), (0, height), materials.white(rng))
    mesh.add_box(centred(width - 2 * margin), (0, depth * 0.8), (margin, height - margin), art)
    return mesh.to_asset(adjective="framed")


def whiteboard(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a whiteboard with a tray for pens.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    frame = materials.grey(rng)
    board = materials.white(rng)._replace(
        contrast=rng.uniform(0.02, 0.1), pattern_size=0.06, emission=0.2
    )
    mesh.add_box(x_span, (0, depth * 0.7), (0, height), board)
    mesh.add_frame(x_span, (0, depth), (0, height), border=0.025, material=frame)
    mesh.add_box(x_span, (0, depth + rng.uniform(0, 0.07)), (0, 0.025), frame)
    return mesh.to_asset()


def mirror(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a framed mirror, whose glass returns little depth.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    x_span = centred(width)
    glass = materials.steel(rng)._replace(
        dropout=rng.uniform(0.6, 1), bump_height=0.025, contrast=0.4
    )
    mesh.add_frame(
        x=x_span,
        y=(0, depth),
        z=(0, height),
        border=rng.uniform(0.025, 0.08),
        material=materials.furniture_finish(rng),
    )
    mesh.add_box(x_span, (0, depth * 0.8), (0, height), glass)
    return mesh.to_asset()


def partition(rng: ScalarRNG, width: float, depth: float, height: float) -> Asset:
    """Build a partition between desks or toilets.

    Args:
        rng: The source of random choices.
        width: The size along x, in metres.
        depth: The size along y, in metres.
        height: The size along z, in metres.
    """
    mesh = MeshBuilder()
    material = materials.sample_any(
        rng, materials.grey, materials.fabric, materials.furniture_finish
    )
    mesh.add_box(centred(width), (0, depth), (rng.choice((0, 0.25)), height), material)
    return mesh.to_asset()
