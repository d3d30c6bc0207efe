"""The parts of a counter, which kitchens and bathrooms share.

Lengths are in metres. x runs along the wall, and y from the wall into the room. A box is given by
its (start, end) extents in x, y and z.
"""

from pvcap.synth.asset import Asset
from pvcap.synth.furniture import plumbing
from pvcap.synth.furniture.storage import add_cabinet_fronts
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Interval, Pose, centred


def build_base_cabinets(
    rng: ScalarRNG, x: Interval, depth: float, height: float, material: Material
) -> MeshBuilder:
    """Build a row of floor cabinets with no top, so that a sink can hang in them.

    Args:
        rng: The source of random choices.
        x: The extent along x.
        depth: The size along y, in metres.
        height: The size along z, in metres.
        material: The surface's material.
    """
    mesh = MeshBuilder()
    mesh.add_box(x, (0, depth - 0.09), (0, 0.1), material)
    mesh.add_box(x, (depth - 0.05, depth - 0.03), (0.1, height), material)
    for side_x in (x[0], x[0] + 0.02), (x[1] - 0.02, x[1]):
        mesh.add_box(side_x, (0, depth - 0.03), (0.1, height), material)
    door_top = height - rng.choice((0, 0.17))
    add_cabinet_fronts(mesh, rng, x, depth - 0.03, (0.1, door_top), num_rows=1, material=material)
    if door_top < height:  # a row of drawers
        add_cabinet_fronts(
            mesh, rng, x=x, y=depth - 0.03, z=(door_top, height), num_rows=1, material=material
        )
    return mesh


def build_worktop(
    rng: ScalarRNG,
    size: tuple[float, float, float],
    material: Material,
    cutout: tuple[Interval, Interval] | None,
) -> MeshBuilder:
    """Build a counter's slab, with a backsplash.

    Args:
        rng: The source of random choices.
        size: The slab's width and depth and the height of its top, in metres.
        material: The surface's material.
        cutout: The extent in x and y of a hole for a sink, or None.
    """
    width, depth, height = size
    mesh = MeshBuilder()
    x = centred(width)
    y = (0, depth)
    z = (height - rng.uniform(0.03, 0.06), height)
    if cutout is None:
        mesh.add_box(x, y, z, material)
    else:
        cutout_x, cutout_y = cutout
        mesh.add_box((x[0], cutout_x[0]), y, z, material)
        mesh.add_box((cutout_x[1], x[1]), y, z, material)
        mesh.add_box(cutout_x, (0, cutout_y[0]), z, material)
        mesh.add_box(cutout_x, (cutout_y[1], depth), z, material)
    mesh.add_box(x, (0, 0.025), (height, height + rng.choice((0.01, 0.1, 0.1, 0.15))), material)
    return mesh


def make_inset_sink(
    rng: ScalarRNG, width: float, depth: float, in_kitchen: bool
) -> tuple[Asset, Pose]:
    """Make a sink that fits into a worktop.

    Args:
        rng: The source of random choices.
        width: The worktop's width, in metres.
        depth: The worktop's depth, in metres.
        in_kitchen: Whether the sink is for a kitchen, and not a bathroom.

    Returns:
        The sink, and its pose relative to the middle of the back edge of the worktop's surface.
    """
    preferred_width = rng.uniform(0.45, 0.85) if in_kitchen else rng.uniform(0.4, 0.58)
    sink_width = min(preferred_width, width - 0.08)
    sink_depth = min(rng.uniform(0.38, 0.52), depth - 0.08)
    bowl_height = rng.uniform(0.12, 0.21)
    sink = plumbing.inset_basin(rng, sink_width, sink_depth, bowl_height, in_kitchen)
    x = rng.uniform(-0.8, 0.8) * (width - sink_width) / 2
    return sink, Pose(x, y=(depth - sink_depth) / 2, z=0.008 - bowl_height)


def sink_cutout(sink: Asset, pose: Pose) -> tuple[Interval, Interval]:
    """Return the extent in x and y of the hole that a sink needs in its worktop.

    Args:
        sink: A sink from `make_inset_sink`.
        pose: The sink's pose, from the same call.
    """
    return centred(sink.width - 0.02, pose.x), (pose.y + 0.01, pose.y + sink.depth - 0.01)
