"""Where a scanner goes, and where it looks."""

import numpy as np

from pvcap.synth.room import STRUCTURE, Room

_STEP = 0.2  # metres between the places that are tried
_BODY = 0.18  # metres that a person keeps from furniture


def _free_places(room: Room) -> np.ndarray:
    """(P, 2): where someone could stand."""
    low, high = np.array(room.bounds)[:, :2]
    x, y = (np.arange(a + 0.4, b - 0.35, _STEP) for a, b in zip(low, high, strict=True))
    places = np.dstack(np.meshgrid(x, y)).reshape(-1, 1, 2)
    obstacles = [item.bounds for item in room.items if item.name not in STRUCTURE[1:]]
    ends = np.array([*room.solids, *(b for b in obstacles if b.high[2] > 0.45 and b.low[2] < 1.7)])
    inside = (places > ends[:, 0, :2] - _BODY) & (places < ends[:, 1, :2] + _BODY)
    free = places[~inside.all(axis=2).any(axis=1), 0]
    return free if len(free) else (low + high)[None] / 2


def _tour(room: Room, stops: int, random: np.random.Generator) -> np.ndarray:
    """(stops, 2): free places in a loop round the room."""
    places = _free_places(room)
    places = places[random.integers(len(places), size=stops)]
    x, y = (places - places.mean(axis=0)).T
    return places[np.argsort(np.arctan2(y, x))]


def hand_held(room: Room, looks_up: float, random: np.random.Generator) -> np.ndarray:
    """A walk round the room that sweeps its walls and floor, and turns to its objects.

    Args:
        room: A furnished room.
        looks_up: The highest that the camera is pitched, in radians above level.
        random: The source of all choices.

    Returns:
        (frames, 5): each one's x, y and z in metres, and yaw and pitch in radians.
    """
    frames = round((20 + 0.9 * room.area) * random.uniform(0.7, 1.3))
    eyes = np.column_stack([_tour(room, frames, random), random.normal(1.45, 0.13, frames)])
    turn = np.arange(frames) * 0.382 % 1  # the golden angle covers all directions evenly
    covered = 1 if random.random() < 0.75 else random.uniform(0.55, 0.9)
    yaw = 2 * np.pi * (random.random() + covered * turn)
    pitch = -0.75 + (0.75 + looks_up) * random.beta(1.5, 1.5, frames)

    objects = [item.bounds for item in room.items if item.name not in STRUCTURE]
    if objects and covered == 1:
        turned = np.flatnonzero(random.random(frames) < 0.3)
        targets = np.mean(objects, axis=1)[random.integers(len(objects), size=len(turned))]
        x, y, z = (targets - eyes[turned]).T
        yaw[turned] = np.arctan2(y, x)
        pitch[turned] = np.minimum(np.arctan2(z, np.hypot(x, y)), looks_up + 0.1)
    return np.column_stack([eyes, yaw, pitch])


def on_a_tripod(room: Room, random: np.random.Generator) -> np.ndarray:
    """A few stations, each of which sees all round. The result is as `hand_held`'s."""
    stations = _tour(room, 2 + int(room.area / 14), random)
    directions = [(k * np.pi / 3 + pitch, pitch) for k in range(6) for pitch in (-0.5, 0.45)]
    return np.array([(x, y, 1.5, yaw, pitch) for x, y in stations for yaw, pitch in directions])


def rotations(yaw: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """(frames, 3, 3), whose rows are each camera's right, down and forward."""
    level = np.cos(pitch)
    forward = np.column_stack([np.cos(yaw) * level, np.sin(yaw) * level, np.sin(pitch)])
    right = np.column_stack([np.sin(yaw), -np.cos(yaw), np.zeros_like(yaw)])
    return np.stack([right, np.cross(forward, right), forward], axis=1)
