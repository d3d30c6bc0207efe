"""A room's outline and pillars, and the meshes of its walls, floor and ceiling.

Lengths are in metres. A `Pose` is a local frame. The `x`, `y` and `z` of a box are (start, end)
intervals.
"""

import math
from itertools import pairwise

from pvcap.synth import materials
from pvcap.synth.furniture.doors_windows import WALL_THICKNESS
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import SimulatedRoom, Wall
from pvcap.synth.spatial import Bounds, Interval, Pose, centred


def add_walls(room: SimulatedRoom, rectangular: bool) -> None:
    """Choose a room's outline, and fill in `room.walls`. Their meshes come from `add_shell`.

    Args:
        room: The room to add to.
        rectangular: Whether all four corners stay. Otherwise corners may be cut out, as in an
            L-shaped room, or bevelled.
    """
    rng = room.rng
    width, depth, height = room.size
    corner = Pose(*room.bounds.low)  # x runs along the next side, and y along the previous one
    outline = []
    for side in range(4):
        side_length = width if side % 2 == 0 else depth
        previous_length = depth if side % 2 == 0 else width
        if rectangular or rng.chance(0.7):
            outline.append(corner)
        else:
            # The cut takes at most this fraction of each of the two sides that meet here.
            max_fraction = 0.45 if rng.chance(0.45) else 0.15
            cut_x = max(0.15, side_length * rng.uniform(0.3, 1) * max_fraction)
            cut_y = max(0.15, previous_length * rng.uniform(0.3, 1) * max_fraction)
            is_bevelled = min(cut_x, cut_y) > 0.6 and rng.chance(0.2)
            outline.append(corner.offset(y=cut_y))
            if not is_bevelled:
                outline.append(corner.offset(x=cut_x, y=cut_y))
            outline.append(corner.offset(x=cut_x))
            room.obstacles.append(Bounds.from_box(corner, (0, cut_x), (0, cut_y), (0, height)))
        corner = corner.offset(x=side_length, yaw=math.pi / 2)
    for start, end in pairwise([*outline, outline[0]]):
        pose = Pose(x=start.x, y=start.y, z=0, yaw=math.atan2(end.y - start.y, end.x - start.x))
        room.walls.append(Wall(pose, length=math.dist(start[:2], end[:2])))


def add_pillars(room: SimulatedRoom) -> None:
    """Add up to two pillars, against a wall or, in a large room, freestanding.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    if not rng.chance(0.5):
        return
    z = (0, room.height)
    for _ in range(rng.randint(0, 2)):
        width = rng.uniform(0.12, 0.7)
        depth = rng.uniform(0.1, 0.7)
        mesh = MeshBuilder()
        mesh.add_box(centred(width), (0, depth), z, materials.wall_paint(rng))
        pillar = mesh.to_asset("wall")
        if room.area > 30 and rng.chance(0.4):
            room.place_freestanding(pillar, margin=0.8, yaw_std=0)
        elif slot := room.find_wall_slot(width, depth, z, corner_chance=0):
            room.add(pillar, slot.pose)


def add_shell(room: SimulatedRoom) -> None:
    """Add the meshes of the walls, floor and ceiling. Call this after every opening is cut.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    low, high = room.bounds
    paint = materials.wall_paint(rng)
    height = room.height
    skirting_z = (0.0, rng.uniform(0.06, 0.16))
    skirting_material = rng.choice((paint, materials.furniture_finish(rng)))
    # A band is a thin strip along every wall: its extent in z, and its material.
    bands = [(skirting_z, skirting_material)]
    if rng.chance(0.2):  # tiles or panelling, or a rail
        top = rng.uniform(0.85, 1.5)
        bottom = rng.choice((0, top - 0.08))
        bands.append(((bottom, top), materials.wall_paint(rng)))
    for wall in room.walls:
        mesh = MeshBuilder()
        material = materials.wall_paint(rng) if rng.chance(0.1) else paint
        _add_wall_layer(mesh, wall, (-WALL_THICKNESS, 0), (0, height), material)
        for z, band_material in bands:
            _add_wall_layer(mesh, wall, (0, 0.012), z, band_material._replace(dropout=0))
        if wall.length > 1.5 and rng.chance(0.08):  # a bulkhead: a boxed-in beam under the ceiling
            bulkhead_z = (max(height - rng.uniform(0.2, 0.5), 2.2), height)
            mesh.add_box((0, wall.length), (0, rng.uniform(0.2, 0.6)), bulkhead_z, material)
        room.add(mesh.to_asset("wall"), wall.pose)

    floor = MeshBuilder()
    ceiling = MeshBuilder()
    x = (low[0] - WALL_THICKNESS, high[0] + WALL_THICKNESS)
    y = (low[1] - WALL_THICKNESS, high[1] + WALL_THICKNESS)
    floor.add_box(x, y, (-0.05, 0), materials.flooring(rng))
    if rng.chance(0.4):
        for _ in range(rng.randint(0, 2)):
            _add_rug(floor, rng, room.bounds)
    ceiling.add_box(x, y, (height, height + 0.05), materials.white(rng))
    room.add(floor.to_asset("floor"), Pose())
    room.add(ceiling.to_asset("ceiling"), Pose())


def _add_rug(mesh: MeshBuilder, rng: ScalarRNG, bounds: Bounds) -> None:
    """Add a rug that covers the middle of the floor."""
    x, y = (
        (rng.uniform(low, (low + high) / 2), rng.uniform((low + high) / 2, high))
        for low, high in zip(bounds.low[:2], bounds.high[:2], strict=True)
    )
    mesh.add_box(x, y, (0, 0.012), materials.fabric(rng))


def _add_wall_layer(
    mesh: MeshBuilder, wall: Wall, y: Interval, z: Interval, material: Material
) -> None:
    """Add a slab along a whole wall, with holes for its openings. y points into the room."""
    start = 0.0
    for (left, right), (sill, lintel) in sorted(wall.openings):
        mesh.add_box((start, left), y, z, material)
        if sill > z[0]:
            mesh.add_box((left, right), y, (z[0], min(sill, z[1])), material)
        if lintel < z[1]:
            mesh.add_box((left, right), y, (max(lintel, z[0]), z[1]), material)
        start = right
    mesh.add_box((start, wall.length), y, z, material)
