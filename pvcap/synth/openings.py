"""Placing doors and windows in a room's walls.

Lengths are in metres, and angles in radians. A slot is a free space at a wall. In a slot's `pose`,
x runs along the wall and y into the room. A sill and a lintel are the heights of an opening's lower
and upper edges.
"""

import math

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.furniture import doors_windows
from pvcap.synth.furniture.doors_windows import WALL_THICKNESS
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import SimulatedRoom, WallSlot
from pvcap.synth.spatial import Bounds, Interval, Pose, centred


def _find_exterior_slot(room: SimulatedRoom, width: float, z: Interval) -> WallSlot | None:
    """Search for space for an opening in a wall that has no other room behind it."""
    for _ in range(4):
        slot = room.find_wall_slot(width=width + 0.24, depth=0.12, z=z, corner_chance=0.25)
        if slot is not None and not slot.wall.is_shared:
            return slot
    return None


def cut_doorway(room: SimulatedRoom, slot: WallSlot, width: float, height: float) -> None:
    """Cut a doorway into a wall, and keep the floor in front of it free.

    Args:
        room: The room to add to.
        slot: The wall, and the middle of the doorway.
        width: The doorway's width, in metres.
        height: The doorway's height, in metres.
    """
    slot.wall.openings.append((centred(width, slot.position), (0, height)))
    clearance = Bounds.from_box(slot.pose, centred(width + 0.2), (0, 0.55), (0, height + 0.1))
    room.clearances.append(clearance)


def hang_door(room: SimulatedRoom, pose: Pose, width: float, height: float, is_open: bool) -> None:
    """Put a frame and a door into a doorway.

    A closed door and its frame are one object. An open door's frame is a separate object.

    Args:
        room: The room to add to.
        pose: The middle of the doorway's threshold. y points into the room.
        width: The doorway's width, in metres. A wide one gets a double door.
        height: The doorway's height, in metres.
        is_open: Whether the door swings into the room, or is missing.
    """
    rng = room.rng
    material = materials.furniture_finish(rng)._replace(dropout=0)
    frame_material = rng.choice((material, materials.furniture_finish(rng)._replace(dropout=0)))
    frame = doors_windows.door_frame(rng, width, height, frame_material)
    num_leaves = 2 if width > 1.2 else 1
    leaf = doors_windows.door_leaf(rng, width / num_leaves, height, material)
    if is_open:
        placed_frame = room.add(frame, pose, wall_mounted=True)
        hinge_side = rng.sign()
        swing = rng.uniform(0.5, 2.9) if rng.chance(0.4) else rng.gauss(1.6, 0.15)
        yaw = swing if hinge_side < 0 else math.pi - swing
        hinge = pose.offset(x=hinge_side * width / 2, y=0.04, yaw=yaw)
        # One open doorway in four has no door at all.
        if rng.chance(0.75):
            room.try_place(leaf, hinge.offset(x=leaf.width / 2 + 0.02), may_touch=[placed_frame])
        return

    recess = rng.choice((0.04, 0.05, 0.1, 0.14))  # of the door, behind the wall's face
    mesh = MeshBuilder()
    mesh.add_asset(frame, Pose())
    # A leaf is turned by 0 or 1 half turns, which puts its handle on the right or on the left.
    for half_turns in rng.sample((0, 1), num_leaves):
        x = 0.0 if num_leaves == 1 else (2 * half_turns - 1) * width / 4
        mesh.add_asset(leaf, Pose(x, y=0.045 * half_turns - recess, yaw=math.pi * half_turns))
    room.add(mesh.to_asset("door"), pose, wall_mounted=True)


def add_exit_door(room: SimulatedRoom, rooms: list[SimulatedRoom]) -> None:
    """Add a door that leads out of the scan. Beyond an open one is a closet or a bit of hallway.

    Args:
        room: The room to add to.
        rooms: All the rooms of the scan, which the space beyond the door must not overlap.
    """
    rng = room.rng
    width = rng.uniform(0.66, 1.02) if rng.chance(0.88) else rng.uniform(1.25, 1.8)
    height = rng.uniform(1.97, 2.15)
    slot = _find_exterior_slot(room, width, (0, height))
    if slot is None:
        return
    pose = slot.pose
    hall_depth = rng.uniform(0.7, 2)
    is_open = rng.chance(0.4)
    cut_doorway(room, slot, width, height)
    hang_door(room, pose, width, height, is_open)
    if not is_open:
        return

    hall_x = centred(width + hall_depth)
    hall_z = (0, room.height)
    hall = Bounds.from_box(pose, hall_x, (-hall_depth, -2 * WALL_THICKNESS), hall_z)
    if any(hall.overlaps(other.bounds) for other in rooms):
        return
    floor = MeshBuilder()
    floor.add_box(hall_x, (-hall_depth, 0), (-0.05, -0.002), materials.flooring(rng))
    room.add(floor.to_asset("floor"), pose)
    wall = MeshBuilder()
    wall.add_box(
        x=hall_x,
        y=(-hall_depth - WALL_THICKNESS, -hall_depth),
        z=hall_z,
        material=materials.wall_paint(rng),
    )
    room.add(wall.to_asset("wall"), pose)


def add_windows(room: SimulatedRoom, curtain_chance: float) -> None:
    """Add one window or a row of like ones, perhaps with ornaments, a radiator and curtains.

    Args:
        room: The room to add to.
        curtain_chance: The probability that the row has curtains.
    """
    rng = room.rng
    width = rng.uniform(0.55, 1.6) if rng.chance(0.6) else rng.uniform(1.6, 3.2)
    usual_sill = rng.uniform(0.6, 1.15)
    low_sill = rng.uniform(0.05, 0.4)
    high_sill = rng.uniform(1.2, 1.6)
    sill = rng.weighted_choice({usual_sill: 0.75, low_sill: 0.15, high_sill: 0.13})
    height = min(rng.uniform(max(sill + 0.5, 1.75), 2.5), room.height - 0.12) - sill
    z = (sill, sill + height)
    num_windows = rng.choice((1, 1, 1, 2, 3)) if width < 1.6 else 1
    gap = rng.uniform(0.3, 0.9)
    if room.area > 20 and rng.chance(0.12):  # a wall of glass
        width = rng.uniform(0.5, 0.9) * max(room.size[:2])
        num_windows = 1
    row_width = num_windows * (width + gap) - gap
    slot = _find_exterior_slot(room, row_width, z)
    if slot is None:
        return

    wall, middle = slot  # `middle` is the distance along the wall to the middle of the row
    recess = rng.uniform(0.04, 0.32)  # of the glass, behind the wall's face
    assets = _window_assets(rng, width, recess, height)
    for k in range(num_windows):
        position = middle - row_width / 2 + width / 2 + k * (width + gap)
        wall.openings.append((centred(width, position), z))
        for asset in assets:
            item = room.add(asset, wall.pose.offset(x=position, z=sill), wall_mounted=True)
            # Low furniture may stand in front of the window.
            blocked_z = (rng.choice((0.3, 0.6)), height)
            item.bounds = Bounds.from_box(item.pose, centred(width), (0, 0.1), blocked_z)

    pose = slot.pose
    if recess > 0.15 and num_windows == 1 and rng.chance(0.4):
        for _ in range(rng.randint(0, 4)):
            ornament = room.catalogue.make(rng.choice(("object", "plant", "books")), depth=0.18)
            on_sill = pose.offset(x=rng.uniform(-0.4, 0.4) * width, y=-0.12, z=sill)
            room.add(ornament, on_sill, wall_mounted=True)
    if rng.chance(0.25) and sill > 0.6:
        radiator = room.catalogue.make("radiator", width=min(row_width, 2.5), height=sill - 0.1)
        room.try_place(radiator, pose)
    if rng.chance(curtain_chance):
        # One rail in three runs on to the nearer corner, and as far the other way.
        spare_width = max(min(middle, wall.length - middle) - row_width / 2 - 0.2, 0)
        rail_width = row_width + rng.choice((0, 0, 2)) * spare_width
        _add_curtains(room, pose, min(rail_width + 0.35, wall.length), z)


def _window_assets(rng: ScalarRNG, width: float, recess: float, height: float) -> list[Asset]:
    """Build a window and its reveal, the lining of the opening, as one asset or as two.

    People annotate the reveal sometimes as window, and sometimes as wall.
    """
    window = doors_windows.window(rng, width, recess, height)
    reveal = doors_windows.window_reveal(width, recess, height, materials.wall_paint(rng))
    if not rng.chance(0.6):
        return [window, reveal]
    mesh = MeshBuilder()
    mesh.add_asset(window, Pose())
    mesh.add_asset(reveal, Pose())
    return [mesh.to_asset("window")]


def _add_curtains(room: SimulatedRoom, pose: Pose, rail_width: float, window_z: Interval) -> None:
    """Hang one closed curtain, or an open pair."""
    sill, lintel = window_z
    rng = room.rng
    bottom = rng.uniform(0.02, 0.15) if rng.chance(0.6) else max(sill - rng.uniform(0, 0.3), 0.02)
    height = min(lintel + 0.15, room.height - 0.05) - bottom
    pose = pose.offset(y=rng.uniform(0.05, 0.13), z=bottom)
    if rng.chance(0.6):
        room.add(
            room.catalogue.make("curtain", width=rail_width, height=height), pose, wall_mounted=True
        )
        return
    width = max(0.3, rail_width * rng.uniform(0.15, 0.42))
    curtain = room.catalogue.make("curtain", width=width, height=height)
    for side in (-1, 1):
        room.add(curtain, pose.offset(x=side * (rail_width - width) / 2), wall_mounted=True)
