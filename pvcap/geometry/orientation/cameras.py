"""Find which way is up from how a scan's cameras were held, and from the surfaces that they saw.

A camera turns and pitches, but hardly rolls, and it keeps its height. That gives the vertical. Its
images may be on their side or upside down, as a phone's are, so the surfaces help to tell up from
down: cameras see the tops of furniture, and seldom the undersides.
"""

from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry.orientation.alignment import find_tilt
from pvcap.geometry.orientation.axes import direction_name, rotation_to_z, snap_to_axis
from pvcap.geometry.orientation.sample import ROBUST_MIN_MAX_PERCENTILES, UniformSample
from pvcap.geometry.orientation.up import find_manhattan_axes

_TURN_RIDGE = 0.01  # where the cameras hardly turn, this makes their images' own up the answer
_MIN_SURFACE_COSINE = np.cos(np.radians(25))  # a vertical so near a Manhattan axis becomes that
_MAX_SNAP_DEGREES = 1.5  # and one so near an axis of the file becomes that

# The weights in a vertical's cost, beside the root mean square of the sine of the cameras' roll.
_PITCH_WEIGHT = 0.25  # of 1 minus the mean cosine of their pitch
_CLIMB_WEIGHT = 0.5  # of the share of their movement that is vertical
_STILL_METRES = 0.3  # added to that movement, so that a camera's wobble counts for little
_SIDEWAYS_COST = 0.1  # of images that are on their side
_OFF_SURFACE_COST = 0.1  # of a vertical that no surfaces agree with
_MIN_COST_MARGIN = 0.05  # by which the vertical must beat every direction that is far from it

# A balance, from -1 to 1, is how far surfaces that face a direction outnumber those that face away.
_MIN_UPRIGHT_BALANCE = 0.25  # if both balances are lower, upright images are in doubt
_MIN_SIDEWAYS_BALANCE = 0.25  # their mean must be this far from 0, if images are on their side
_USUAL_UP_AXES = ("y", "z")  # of a tracker that senses gravity. They settle a doubt.
_MIN_HORIZONTAL_COSINE = 0.9
_FURNITURE_HEIGHT_FRACTIONS = (0.1, 0.9)  # of the scan's height
_FEW_POINTS_FRACTION = 0.02  # so few horizontal points are weak evidence


class _Vertical(NamedTuple):
    cost: float
    direction: np.ndarray
    is_sideways: bool


def find_up_from_cameras(poses: np.ndarray, xyz: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Estimate a scan's up direction.

    Args:
        poses: (F, 4, 4) camera-to-world matrices in metres, with x to the right and y down.
        xyz: (N, 3) evenly spaced points that the cameras saw.
        normal: (N, 3) their unit normals, which face the cameras.

    Returns:
        (3,) unit vector.

    Raises:
        PvcapError: If the images, the surfaces and the file's axes do not tell up from down. The
            message does not name the file.
    """
    surface_axes = find_manhattan_axes(normal)
    verticals = _find_verticals(poses, surface_axes, is_sideways=False)
    verticals += _find_verticals(poses, surface_axes, is_sideways=True)
    _, direction, is_sideways = _choose_vertical(verticals)
    sample = UniformSample(xyz, normal, origin=np.zeros(3), voxel_size=0.0)
    rotation = rotation_to_z(direction)
    direction = (find_tilt(sample.rotated(rotation), min_radians=0) @ rotation)[2]
    direction = snap_to_axis(direction, _MAX_SNAP_DEGREES)

    balances = _facing_balances(xyz @ direction, normal @ direction)
    for sign in (1, -1):
        if direction_name(sign * direction) in _USUAL_UP_AXES and sign * balances.mean() > 0:
            return sign * direction
    balances_agree = balances.prod() >= 0
    if not is_sideways and balances_agree and balances.max() >= _MIN_UPRIGHT_BALANCE:
        return direction
    if is_sideways and balances_agree and abs(balances.mean()) >= _MIN_SIDEWAYS_BALANCE:
        return np.sign(balances.mean()) * direction
    for candidate in (direction, -direction):
        if direction_name(candidate) in _USUAL_UP_AXES:
            return candidate
    doubt = "are on their side" if is_sideways else "may be upside down"
    raise PvcapError(
        f"its images {doubt}, and {direction_name(direction)} or {direction_name(-direction)} "
        "could be up. Say which with --up."
    )


def _choose_vertical(verticals: list[_Vertical]) -> _Vertical:
    """Take the vertical of least cost, unless another axis fits the cameras about as well."""
    best, *others = sorted(verticals, key=lambda vertical: vertical.cost)
    for rival in others:
        is_other_axis = abs(rival.direction @ best.direction) < _MIN_SURFACE_COSINE
        if is_other_axis and rival.cost - best.cost < _MIN_COST_MARGIN:
            raise PvcapError(
                "its cameras turn too little to show whether its images are on their side. "
                "Say which way is up with --up."
            )
    return best


def _find_verticals(
    poses: np.ndarray, surface_axes: np.ndarray, is_sideways: bool
) -> list[_Vertical]:
    """List the directions that could be vertical, each pointing the way of the images' tops."""
    lateral = poses[:, :3, 1 if is_sideways else 0]
    top = -poses[:, :3, 0 if is_sideways else 1]
    eyes = poses[:, :3, 3]
    movement = np.linalg.norm(eyes.std(axis=0)) + _STILL_METRES

    def judge(direction: np.ndarray, extra_cost: float) -> _Vertical:
        pitch_cosine = (top @ direction).mean()
        cost = (
            np.sqrt(np.mean((lateral @ direction) ** 2))
            + _PITCH_WEIGHT * (1 - abs(pitch_cosine))
            + _CLIMB_WEIGHT * (eyes @ direction).std() / movement
            + (_SIDEWAYS_COST if is_sideways else 0)
        )
        return _Vertical(cost + extra_cost, np.copysign(1, pitch_cosine) * direction, is_sideways)

    verticals = [judge(axis, 0) for axis in surface_axes]
    # By the cameras alone: near their images' tops, and perpendicular to their lateral axes.
    scatter = lateral.T @ lateral / len(poses) + _TURN_RIDGE * np.eye(3)
    by_cameras = np.linalg.solve(scatter, top.mean(axis=0))
    length = np.linalg.norm(by_cameras)
    if abs(surface_axes @ by_cameras).max() < _MIN_SURFACE_COSINE * length:
        verticals.append(judge(by_cameras / length, _OFF_SURFACE_COST))
    return verticals


def _facing_balances(heights: np.ndarray, normal_cosines: np.ndarray) -> np.ndarray:
    """Compute the balance of all surfaces, and of the furniture's alone.

    Either can mislead: a camera that looks up sees ceiling, and a low one sees undersides.
    """
    facing = np.sign(normal_cosines) * (abs(normal_cosines) > _MIN_HORIZONTAL_COSINE)
    bottom, top = np.percentile(heights, ROBUST_MIN_MAX_PERCENTILES)
    low, high = bottom + (top - bottom) * np.array(_FURNITURE_HEIGHT_FRACTIONS)
    furniture_facing = facing[(heights > low) & (heights < high)]
    few_points = _FEW_POINTS_FRACTION * len(heights)
    parts = (facing, furniture_facing)
    return np.array([part.sum() / (abs(part).sum() + few_points) for part in parts])
