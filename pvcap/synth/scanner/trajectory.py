"""Where a scanner goes, and where it looks.

A frame is one depth image. An item is anything placed in a room, and its `bounds` are the low and
high corners of its box.
"""

import numpy as np

from pvcap.synth.room import NON_OBJECT_NAMES, SimulatedRoom

_GRID_STEP_METRES = 0.2  # between the standing positions that are tried
_BODY_RADIUS_METRES = 0.18  # that a person keeps from furniture
_STEP_OVER_METRES = 0.45  # a lower item is no obstacle
_HEADROOM_METRES = 1.7  # nor is an item that hangs higher
_GOLDEN_ANGLE_TURNS = 0.382  # of a full turn. Steps of this size cover all directions evenly.
_MIN_PITCH_RADIANS = -0.75  # the lowest that a hand-held camera looks as it sweeps the room
_TRIPOD_HEIGHT_METRES = 1.5
_TRIPOD_PITCHES_RADIANS = (-0.5, 0.45)


def _standing_positions(room: SimulatedRoom) -> np.ndarray:
    """Return the (P, 2) floor positions where someone could stand, or else the room's middle."""
    low, high = np.array(room.bounds)[:, :2]
    x = np.arange(low[0] + 0.4, high[0] - 0.35, _GRID_STEP_METRES)
    y = np.arange(low[1] + 0.4, high[1] - 0.35, _GRID_STEP_METRES)
    positions = np.dstack(np.meshgrid(x, y)).reshape(-1, 1, 2)
    blocking_bounds = [
        item.bounds
        for item in room.items
        if item.name not in ("floor", "ceiling", "")
        and item.bounds.high[2] > _STEP_OVER_METRES
        and item.bounds.low[2] < _HEADROOM_METRES
    ]
    obstacles = np.array([*room.obstacles, *blocking_bounds])
    obstacle_low = obstacles[:, 0, :2] - _BODY_RADIUS_METRES
    obstacle_high = obstacles[:, 1, :2] + _BODY_RADIUS_METRES
    is_inside = ((positions > obstacle_low) & (positions < obstacle_high)).all(axis=2)
    free_positions = positions[~is_inside.any(axis=1), 0]
    return free_positions if len(free_positions) else (low + high)[None] / 2


def _sample_loop(room: SimulatedRoom, num_stops: int, np_rng: np.random.Generator) -> np.ndarray:
    """Return (num_stops, 2) free positions, ordered in a loop round the room."""
    positions = _standing_positions(room)
    positions = positions[np_rng.integers(len(positions), size=num_stops)]
    x, y = (positions - positions.mean(axis=0)).T
    return positions[np.argsort(np.arctan2(y, x))]


def hand_held_poses(
    room: SimulatedRoom,
    max_pitch: float,
    np_rng: np.random.Generator,
    num_frames: int | None = None,
) -> np.ndarray:
    """Sample a walk round a room that sweeps its walls and floor, and turns to its objects.

    Args:
        room: A furnished room.
        max_pitch: The highest that the camera is pitched, in radians above level.
        np_rng: The source of random choices.
        num_frames: How many poses to give. By default, more for a larger room.

    Returns:
        (frames, 5) each frame's x, y and z in metres, and yaw and pitch in radians.
    """
    if num_frames is None:
        num_frames = round((20 + 0.9 * room.area) * np_rng.uniform(0.7, 1.3))
    positions = _sample_loop(room, num_frames, np_rng)
    heights = np_rng.normal(1.45, 0.13, num_frames)
    eyes = np.column_stack([positions, heights])

    turns = np.arange(num_frames) * _GOLDEN_ANGLE_TURNS % 1
    sees_all_round = np_rng.random() < 0.75
    yaw_coverage = 1 if sees_all_round else np_rng.uniform(0.55, 0.9)
    yaw = 2 * np.pi * (np_rng.random() + yaw_coverage * turns)
    pitch_range = max_pitch - _MIN_PITCH_RADIANS
    pitch = _MIN_PITCH_RADIANS + pitch_range * np_rng.beta(1.5, 1.5, num_frames)

    object_bounds = [item.bounds for item in room.items if item.name not in NON_OBJECT_NAMES]
    if object_bounds and sees_all_round:
        aimed_frames = np.flatnonzero(np_rng.random(num_frames) < 0.3)
        centres = np.mean(object_bounds, axis=1)
        targets = centres[np_rng.integers(len(centres), size=len(aimed_frames))]
        x, y, z = (targets - eyes[aimed_frames]).T
        yaw[aimed_frames] = np.arctan2(y, x)
        pitch[aimed_frames] = np.minimum(np.arctan2(z, np.hypot(x, y)), max_pitch + 0.1)
    return np.column_stack([eyes, yaw, pitch])


def tripod_poses(room: SimulatedRoom, np_rng: np.random.Generator) -> np.ndarray:
    """Sample a few tripod stations, each of which sees all round.

    Args:
        room: A furnished room.
        np_rng: The source of random choices.

    Returns:
        (frames, 5) each frame's x, y and z in metres, and yaw and pitch in radians.
    """
    stations = _sample_loop(room, 2 + int(room.area / 14), np_rng)
    # Six yaws at each pitch. The pitch is added to the yaw, which staggers the two rings of views.
    directions = [
        (k * np.pi / 3 + pitch, pitch) for k in range(6) for pitch in _TRIPOD_PITCHES_RADIANS
    ]
    return np.array(
        [
            (x, y, _TRIPOD_HEIGHT_METRES, yaw, pitch)
            for x, y in stations
            for yaw, pitch in directions
        ]
    )


def camera_rotations(yaw: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Compute the rotations from the world's frame to those of cameras with no roll.

    Args:
        yaw: (N,) radians anticlockwise from +x.
        pitch: (N,) radians above level.

    Returns:
        (N, 3, 3) matrices whose rows are each camera's right, down and forward.
    """
    cos_pitch = np.cos(pitch)
    forward = np.column_stack([np.cos(yaw) * cos_pitch, np.sin(yaw) * cos_pitch, np.sin(pitch)])
    right = np.column_stack([np.sin(yaw), -np.cos(yaw), np.zeros_like(yaw)])
    return np.stack([right, np.cross(forward, right), forward], axis=1)
