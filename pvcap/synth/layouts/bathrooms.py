"""Furnishing bathrooms at home, and restrooms with stalls.

Lengths are in metres, and angles in radians. An asset is one object's mesh, and an item
(`PlacedAsset`) is an asset that stands in the room. In an item's `pose`, x runs along its width and
y from its back to its front, and `pose.offset` moves along those axes. A slot is a free space at a
wall, and y in its `pose` points into the room. A placement that finds no space returns None.
"""

import math

from pvcap.synth import materials
from pvcap.synth.asset import PlacedAsset
from pvcap.synth.furniture import doors_windows
from pvcap.synth.layouts.clutter import add_pictures, add_trash_cans, fill_shelves, scatter_on
from pvcap.synth.layouts.counters import (
    build_base_cabinets,
    build_worktop,
    make_inset_sink,
    sink_cutout,
)
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.spatial import Bounds, Pose, centred, midpoint, subdivide

_TOILETRIES = {"bottle": 3, "object": 2, "toilet paper": 0.5}  # relative frequencies


def _add_bath_or_shower(room: SimulatedRoom) -> None:
    """Add a bathtub or a shower in a tiled alcove, usually behind a curtain."""
    rng = room.rng
    make_asset = room.catalogue.make
    has_tub = rng.chance(0.75)
    width = rng.uniform(1.35, 1.6) if has_tub else rng.uniform(0.8, 1.2)
    depth = rng.uniform(0.72, 0.84)
    slot = room.find_wall_slot(width, depth, z=(0, 1.1), corner_chance=1)
    if slot is None:
        return
    pose = slot.pose
    alcove = MeshBuilder()
    tiles = materials.white(rng) if rng.chance(0.6) else materials.stone(rng)
    alcove.add_box(centred(width), (0, 0.015), (0, 2), tiles)
    if rng.chance(0.75):  # a wall at each end
        for side in (-1, 1):
            alcove.add_box(
                x=(side * width / 2, side * (width / 2 + 0.1)),
                y=(0, depth),
                z=(0, room.height),
                material=tiles,
            )
    if not has_tub:  # the shower's kerb
        alcove.add_box(centred(width), (depth - 0.08, depth), (0, 0.12), tiles)
    alcove_walls = room.add(alcove.to_asset("wall"), pose)
    room.obstacles.append(alcove_walls.bounds)
    if has_tub:
        tub = room.add(make_asset("bathtub", width=width, depth=depth), pose)
        for _ in range(rng.randint(0, 2)):
            room.add(
                make_asset("bottle"),
                pose.offset(x=rng.sign() * (width / 2 - 0.08), y=0.02, z=tub.asset.height),
            )
    if rng.chance(0.8):
        curtain_width = width * rng.choice((rng.uniform(0.17, 0.45), rng.uniform(0.3, 0.95)))
        curtain_bottom = rng.uniform(0.05, 0.35)
        rail_height = rng.uniform(1.85, 2.05)
        curtain = make_asset(
            "shower curtain", width=curtain_width, height=rail_height - curtain_bottom
        )
        curtain_pose = pose.offset(
            x=rng.sign() * (width - curtain_width) / 2,
            y=depth + rng.uniform(-0.16, 0.02),
            z=curtain_bottom,
        )
        room.add(curtain, curtain_pose)
        rod = MeshBuilder()
        rod.add_rod(
            start=(-width / 2, depth, rail_height),
            end=(width / 2, depth, rail_height),
            thickness=0.03,
            material=materials.metal(rng),
        )
        room.add(rod.to_asset(), pose)


def _add_washing_area(room: SimulatedRoom, num_basins: int) -> None:
    """Add a lone sink, a vanity or a hanging counter, usually below a mirror or a cabinet."""
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.3):
        width = 0.6
        sink = room.place_at_wall(make_asset("sink"), clearance=0.35)
        pose = None if sink is None else sink.pose
    else:
        width = num_basins * rng.uniform(0.55, 1.3)
        pose = _add_vanity(room, width, num_basins)
    if pose is not None and rng.chance(0.75):
        wall_asset = make_asset("mirror", width=width * rng.uniform(0.7, 1))
        if rng.chance(0.2):
            wall_asset = make_asset(
                "cabinet",
                width=0.55,
                depth=rng.uniform(0.12, 0.2),
                height=rng.uniform(0.5, 0.75),
                procedural=True,
            )
        room.add(wall_asset, pose.offset(z=rng.uniform(1.02, 1.25)), wall_mounted=True)


def _add_vanity(room: SimulatedRoom, width: float, num_basins: int) -> Pose | None:
    """Add a counter with inset sinks, and return its pose if there was space."""
    rng = room.rng
    depth = rng.uniform(0.46, 0.6)
    height = rng.uniform(0.76, 0.9)
    slot = room.find_wall_slot(width=width, depth=depth + 0.3, z=(0, 1), corner_chance=0.6)
    if slot is None:
        return None
    pose = slot.pose
    counter = MeshBuilder()
    counter_material = materials.sample_any(rng, materials.white, materials.stone)
    sink, sink_pose = make_inset_sink(rng, width / num_basins, depth, in_kitchen=False)
    # A bay is the stretch of the counter that holds one basin.
    bay_size = (width / num_basins, depth, height)
    slab = build_worktop(rng, bay_size, counter_material, sink_cutout(sink, sink_pose))
    bay_poses = [Pose(x=midpoint(bay_x)) for bay_x in subdivide(centred(width), num_basins)]
    for bay_pose in bay_poses:
        counter.add_asset(slab.to_asset(), bay_pose)

    cabinet_material = materials.furniture_finish(rng)
    cabinets = build_base_cabinets(
        rng, centred(width), depth - 0.02, height - 0.03, cabinet_material
    )
    if rng.chance(0.2):  # a hanging counter, with no cabinets
        counter.add_box(
            x=centred(width),
            y=(depth - 0.02, depth),
            z=(height - 0.14, height),
            material=counter_material,
        )
        support = room.add(counter.to_asset("counter"), pose, wall_mounted=True)
    elif width > 1.1 and rng.chance(0.5):
        base = room.add(cabinets.to_asset("cabinet"), pose)
        support = room.add(counter.to_asset("counter"), pose, support=base)
    else:  # a small vanity's top is a part of it
        cabinets.add_asset(counter.to_asset(), Pose())
        support = room.add(cabinets.to_asset("cabinet"), pose)
    for bay_pose in bay_poses:
        room.add(sink, pose.offset(x=bay_pose.x, z=height).offset(*sink_pose), support=support)
    scatter_on(room, support, _TOILETRIES, max_count=4)
    return pose


def _add_toilet_paper(room: SimulatedRoom, toilet: PlacedAsset | None) -> None:
    if toilet is not None and room.rng.chance(0.7):
        pose = toilet.pose.offset(x=room.rng.sign() * room.rng.uniform(0.35, 0.5), z=0.65)
        room.try_place(room.catalogue.make("toilet paper"), pose, wall_mounted=True)


def _add_stalls(room: SimulatedRoom) -> None:
    """Add a row of toilets in a corner, each with a partition and an open door."""
    rng = room.rng
    num_stalls = rng.randint(1, 3)
    row_width = num_stalls * rng.uniform(0.9, 1.3)
    depth = rng.uniform(1.35, 1.6)
    slot = room.find_wall_slot(width=row_width, depth=depth + 0.3, z=(0, 2), corner_chance=1)
    if slot is None:
        return
    pose = slot.pose
    toilet = room.catalogue.make("toilet")
    partition = room.catalogue.make("partition", width=depth, height=rng.uniform(1.7, 2))
    door = doors_windows.door_leaf(
        rng, width=0.7, height=partition.height - 0.25, material=partition.materials[0]
    )
    is_at_wall_start = slot.position < slot.wall.length / 2
    for left, right in subdivide(centred(row_width), num_stalls):
        placed_toilet = room.add(toilet, pose.offset(x=(left + right) / 2, y=0.02))
        _add_toilet_paper(room, placed_toilet)
        partition_x = right if is_at_wall_start else left
        room.add(partition, pose.offset(x=partition_x, y=depth / 2, yaw=math.pi / 2))
        hinge = pose.offset(x=left + 0.05, y=depth, z=0.25, yaw=rng.sign() * rng.uniform(1, 1.6))
        room.add(door, hinge.offset(x=0.35))
    room.clearances.append(Bounds.from_box(pose, centred(row_width), (0, depth), (0, 2)))


def furnish_bathroom(room: SimulatedRoom) -> None:
    """Furnish a bathroom with a bath or shower, a sink, a toilet and towels.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.8):
        _add_bath_or_shower(room)
    _add_washing_area(room, num_basins=1)
    _add_toilet_paper(
        room, room.place_at_wall(make_asset("toilet"), clearance=0.2, corner_chance=0)
    )
    for _ in range(rng.randint(0, 4)):
        room.hang_on_wall(make_asset("towel"), bottom=rng.uniform(0.6, 1.1))
    if rng.chance(0.15):
        shelf = make_asset("shelf", width=rng.uniform(0.35, 0.6), depth=0.3)
        fill_shelves(room, room.place_at_wall(shelf))
    add_trash_cans(room, max_count=1)
    add_pictures(room, max_count=1 if rng.chance(0.4) else 0)


def furnish_restroom(room: SimulatedRoom) -> None:
    """Furnish a public restroom with stalls or one toilet, sinks and dispensers.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.55):
        _add_stalls(room)
    else:
        _add_toilet_paper(
            room, room.place_at_wall(make_asset("toilet"), clearance=0.3, corner_chance=0)
        )
    _add_washing_area(room, num_basins=rng.randint(1, 2))
    for _ in range(rng.randint(1, 4)):
        room.hang_on_wall(make_asset("dispenser"), bottom=rng.uniform(0.7, 1.25))
    add_trash_cans(room, max_count=2)
