"""The rooms of one scan: a main room and any that adjoin it, each furnished by its kind.

Lengths are in metres. A room's shell is the meshes of its walls, floor and ceiling. A slot is a
free space at a wall. In its `pose`, x runs along the wall and y into the room.
"""

import math

from pvcap.synth.architecture import add_pillars, add_shell, add_walls
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.furniture.doors_windows import WALL_THICKNESS
from pvcap.synth.layouts.clutter import add_wall_clutter
from pvcap.synth.layouts.room_kinds import ROOM_KINDS
from pvcap.synth.layouts.unusual import furnish_at_random
from pvcap.synth.openings import add_exit_door, add_windows, cut_doorway, hang_door
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import SimulatedRoom, WallSlot
from pvcap.synth.spatial import Bounds, centred

_MAX_ROOMS = 4
_NEIGHBOUR_CHANCE = 0.2  # times the number of rooms so far, this is the chance of one more
_MAX_NEIGHBOUR_SIDE_METRES = 4.5
_SQUARE_METRES_PER_EXTRA_DOOR = 6


def generate_rooms(
    rng: ScalarRNG, catalogue: AssetCatalogue, unusual: bool = False
) -> list[SimulatedRoom]:
    """Lay out and furnish the rooms of one scan.

    Args:
        rng: The source of random choices.
        catalogue: The source of assets.
        unusual: Whether any furniture may stand anywhere, whatever the kind of room.

    Returns:
        The main room, which has a corner at the origin, then up to three that adjoin it.
    """
    name = rng.weighted_choice({name: kind.frequency for name, kind in ROOM_KINDS.items()})
    kind = ROOM_KINDS[name]
    width = rng.uniform(*kind.width)
    depth = rng.uniform(*kind.depth)
    height = rng.uniform(2.35, 3.1)
    main_room = SimulatedRoom(
        name, Bounds(low=(0, 0, 0), high=(width, depth, height)), rng, catalogue
    )
    add_walls(main_room, rectangular=main_room.area < 8)
    rooms = [main_room]
    while (
        kind.neighbours and len(rooms) < _MAX_ROOMS and rng.chance(_NEIGHBOUR_CHANCE * len(rooms))
    ):
        neighbour = _attach_neighbour(rooms, rng.choice(kind.neighbours))
        if neighbour is None:
            break
        rooms.append(neighbour)
    for room in rooms:
        _complete_room(room, rooms, unusual)
    return rooms


def _complete_room(room: SimulatedRoom, rooms: list[SimulatedRoom], unusual: bool) -> None:
    """Give one of the rooms its doors, windows, pillars, furniture and shell."""
    rng = room.rng
    kind = ROOM_KINDS[room.kind]
    room.clutter_level = rng.choice((0.6, 1, 1.4, 2))
    num_doors = rng.randint(1, 4) if room.kind == "corridor" else rng.choice((1, 1, 1, 1, 2, 3))
    num_doors = min(num_doors, 1 + int(room.area / _SQUARE_METRES_PER_EXTRA_DOOR))
    if room is not rooms[0]:
        num_doors -= 1  # it has the doorway to the main room already
    for _ in range(num_doors):
        add_exit_door(room, rooms)
    for _ in range(2):
        if rng.chance(kind.window_chance):
            add_windows(room, kind.curtain_chance)
    if room.area > 10:
        add_pillars(room)
    if unusual:
        furnish_at_random(room)
    else:
        kind.furnish(room)
    add_wall_clutter(room)
    add_shell(room)


def _attach_neighbour(rooms: list[SimulatedRoom], name: str) -> SimulatedRoom | None:
    """Create a room of the kind `name` behind an open doorway of the main room, if it fits."""
    main_room = rooms[0]
    kind = ROOM_KINDS[name]
    rng = main_room.rng
    door_width = rng.uniform(0.75, 1.0)
    door_height = rng.uniform(1.98, 2.12)
    slot = main_room.find_wall_slot(width=door_width + 0.3, depth=0.5, z=(0, 2))
    if slot is None:
        return None
    pose = slot.pose
    width = min(rng.uniform(*kind.width), _MAX_NEIGHBOUR_SIDE_METRES)
    depth = min(rng.uniform(*kind.depth), _MAX_NEIGHBOUR_SIDE_METRES)
    if rng.sign() < 0:
        width, depth = depth, width
    # The new room's extent in the doorway's frame.
    x = centred(width, rng.uniform(-1, 1) * max(width / 2 - 0.65, 0))
    y = (-2 * WALL_THICKNESS - depth, -2 * WALL_THICKNESS)
    bounds = Bounds.from_box(pose, x, y, (0, main_room.height))
    if any(bounds.overlaps(room.bounds) for room in rooms):
        return None

    neighbour = SimulatedRoom(name, bounds, rng, main_room.catalogue)
    add_walls(neighbour, rectangular=True)
    # The wall behind the doorway is the one that runs the opposite way.
    back_wall = min(neighbour.walls, key=lambda wall: math.cos(wall.pose.yaw - pose.yaw))
    slot.wall.is_shared = True
    back_wall.is_shared = True
    cut_doorway(main_room, slot, door_width, door_height)
    # `back_wall` starts at the high end of `x`, so the doorway is `x[1]` along it.
    cut_doorway(neighbour, WallSlot(back_wall, position=x[1]), door_width, door_height)
    hang_door(main_room, pose, door_width, door_height, is_open=True)
    return neighbour
