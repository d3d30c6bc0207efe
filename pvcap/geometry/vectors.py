"""3D vectors as tuples, which Numba kernels keep in registers."""

import numpy as np

from pvcap.runtime import jit

Vector = tuple[float, float, float]
"""x, y and z."""


@jit.kernel
def cross(u: Vector, v: Vector) -> Vector:
    """Compute the cross product u × v.

    Args:
        u: The left vector.
        v: The right vector.
    """
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@jit.kernel
def dot(u: Vector, v: Vector) -> float:
    """Compute the dot product u · v.

    Args:
        u: One vector.
        v: The other vector.
    """
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@jit.kernel(error_model="numpy")
def normalise(vector: Vector) -> Vector:
    """Scale a vector to unit length, in float64.

    Args:
        vector: Any vector. A zero one becomes (0, 0, 1), which is up.
    """
    x = np.float64(vector[0])
    y = np.float64(vector[1])
    z = np.float64(vector[2])
    length = np.sqrt(x * x + y * y + z * z)
    return (x / length, y / length, z / length) if length > 0 else (0.0, 0.0, 1.0)
