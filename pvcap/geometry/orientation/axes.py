"""The six signed coordinate axes, and rotations that take a direction to +z."""

import numpy as np

AXES = {
    "z": (0, 0, 1),
    "y": (0, 1, 0),
    "x": (1, 0, 0),
    "-z": (0, 0, -1),
    "-y": (0, -1, 0),
    "-x": (-1, 0, 0),
}
"""The unit vector of each axis, under the name that `--up` takes."""

# For each axis, a rotation matrix that takes it to +z.
_AXIS_TO_Z = {
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]],
}


def direction_name(direction: np.ndarray) -> str:
    """Spell a direction as `--up` takes it.

    Args:
        direction: (3,) unit vector.

    Returns:
        An axis such as "-y", or else three components such as "0.60,0.00,0.80".
    """
    axis = _nearest_axis(direction)
    if direction @ AXES[axis] > 1 - 1e-9:
        return axis
    # Adding 0 turns -0.0 into 0.0.
    return ",".join(f"{component + 0:.2f}" for component in direction.round(2))


def snap_to_axis(direction: np.ndarray, max_degrees: float = 15) -> np.ndarray:
    """Replace a direction with the coordinate axis near it, if there is one.

    Args:
        direction: (3,) unit vector.
        max_degrees: How far the axis may be from it.

    Returns:
        (3,) unit vector: that axis, or else `direction` unchanged.
    """
    axis = np.array(AXES[_nearest_axis(direction)], float)
    return axis if direction @ axis > np.cos(np.radians(max_degrees)) else direction


def rotation_to_z(up: np.ndarray) -> np.ndarray:
    """Build a rotation that takes any direction to +z. For an axis, it only permutes and flips.

    Args:
        up: (3,) unit vector.

    Returns:
        (3, 3) rotation matrix.
    """
    axis_rotation = np.array(_AXIS_TO_Z[_nearest_axis(up)], float)
    return smallest_rotation_to_z(axis_rotation @ up) @ axis_rotation


def smallest_rotation_to_z(up: np.ndarray) -> np.ndarray:
    """Build the rotation of least angle that takes a direction to +z, by Rodrigues' formula.

    Args:
        up: (3,) unit vector, which must not be -z.

    Returns:
        (3, 3) rotation matrix.
    """
    skew = np.array([[0, 0, -up[0]], [0, 0, -up[1]], [up[0], up[1], 0]])
    return np.eye(3) + skew + skew @ skew / (1 + up[2])


def _nearest_axis(direction: np.ndarray) -> str:
    return max(AXES, key=lambda axis: direction @ AXES[axis])
