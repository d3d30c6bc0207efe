"""Unit normals, from a mesh's faces or from the points around."""

import numba
import numpy as np

from pvcap.geometry.points import bounds

_NEIGHBOURS = 12
_POINTS_PER_CELL = 4
_BITS = 20  # of a cell's key, per axis


@numba.njit(cache=True)
def mesh_normals(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(N, 3) float32: the area-weighted mean of each vertex's faces. A lone vertex points up."""
    normal = np.zeros((len(xyz), 3), np.float32)
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        x, y, z = _cross(
            (xyz[b, 0] - xyz[a, 0], xyz[b, 1] - xyz[a, 1], xyz[b, 2] - xyz[a, 2]),
            (xyz[c, 0] - xyz[a, 0], xyz[c, 1] - xyz[a, 1], xyz[c, 2] - xyz[a, 2]),
        )
        for vertex in (a, b, c):
            normal[vertex, 0] += x
            normal[vertex, 1] += y
            normal[vertex, 2] += z
    for i in range(len(xyz)):
        normal[i, 0], normal[i, 1], normal[i, 2] = _unit((normal[i, 0], normal[i, 1], normal[i, 2]))
    return normal


def estimate_normals(xyz: np.ndarray) -> np.ndarray:
    """(N, 3) float32: the normal of the plane through each point's nearest neighbours.

    Each faces a scanner held 1.5 m up in the middle of the room, as a mesh's would.
    """
    if len(xyz) == 0:
        return np.empty((0, 3), np.float32)
    room = bounds(xyz).astype(np.float64)
    low = room[:3] - room[3:] / 2
    smallest = max(room[3:].max(), 1e-3) / 2 ** (_BITS - 1)
    # Points lie on surfaces, so a cell's share of them goes with the square of its side.
    occupied = len(np.unique(_cell_keys(xyz, low, side := max(0.1, smallest))))
    side = max(side * np.sqrt(_POINTS_PER_CELL * occupied / len(xyz)), smallest)
    keys = _cell_keys(xyz, low, side)
    order = np.argsort(keys, kind="stable")
    eye = np.array([room[0], room[1], low[2] + 1.5])
    normal = np.empty((len(xyz), 3), np.float32)
    normal[order] = _fit_planes(xyz.take(order, axis=0), keys[order], eye)
    return normal


def _cell_keys(xyz: np.ndarray, low: np.ndarray, side: float) -> np.ndarray:
    x, y, z = ((xyz - low) / side).astype(np.int64).T
    return (x << 2 * _BITS) + (y << _BITS) + z


@numba.njit(cache=True)
def _fit_planes(xyz: np.ndarray, keys: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """`xyz` is sorted by cell, so the 27 cells round a point are nine runs, which only advance."""
    count = len(xyz)
    normal = np.empty((count, 3), np.float32)
    runs = np.zeros(9, np.int64)
    nearest, distances = np.empty(_NEIGHBOURS, np.int64), np.empty(_NEIGHBOURS, np.float32)
    for i in range(count):
        found = 0
        for run in range(9):
            column = (run + 4) % 9  # the point's own first: it fills the list with near points
            middle = keys[i] + ((column // 3 - 1) << 2 * _BITS) + ((column % 3 - 1) << _BITS)
            while runs[run] < count and keys[runs[run]] < middle - 1:
                runs[run] += 1
            # The cap keeps time linear where points pile up in one spot.
            for j in range(runs[run], min(count, runs[run] + 256)):
                if keys[j] > middle + 1:
                    break
                dx, dy, dz = xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]
                distance = dx * dx + dy * dy + dz * dz
                if found < _NEIGHBOURS or distance < distances[-1]:
                    found = min(found + 1, _NEIGHBOURS)
                    slot = found - 1
                    while slot > 0 and distances[slot - 1] > distance:
                        nearest[slot], distances[slot] = nearest[slot - 1], distances[slot - 1]
                        slot -= 1
                    nearest[slot], distances[slot] = j, distance
        x, y, z = _plane_normal(xyz, nearest, found)
        facing = x * (eye[0] - xyz[i, 0]) + y * (eye[1] - xyz[i, 1]) + z * (eye[2] - xyz[i, 2])
        sign = 1.0 if facing >= 0 else -1.0
        normal[i, 0], normal[i, 1], normal[i, 2] = sign * x, sign * y, sign * z
    return normal


Vector = tuple[float, float, float]


@numba.njit(cache=True)
def _plane_normal(xyz: np.ndarray, rows: np.ndarray, count: int) -> Vector:
    """The direction of least variance, by inverse iteration with the covariance's adjugate."""
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for j in range(count):
        x = np.float64(xyz[rows[j], 0] - xyz[rows[0], 0])
        y = np.float64(xyz[rows[j], 1] - xyz[rows[0], 1])
        z = np.float64(xyz[rows[j], 2] - xyz[rows[0], 2])
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz, yy, yz, zz = (
            xx + x * x,
            xy + x * y,
            xz + x * z,
            yy + y * y,
            yz + y * z,
            zz + z * z,
        )
    u = count * xx - sx * sx, count * xy - sx * sy, count * xz - sx * sz
    v = u[1], count * yy - sy * sy, count * yz - sy * sz
    w = u[2], v[2], count * zz - sz * sz
    a, b, c = _cross(v, w), _cross(w, u), _cross(u, v)
    normal = _unit(a if a[0] >= max(b[1], c[2]) else b if b[1] >= c[2] else c)
    for _ in range(4):
        normal = _unit((_dot(a, normal), _dot(b, normal), _dot(c, normal)))
    return normal


@numba.njit(cache=True)
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@numba.njit(cache=True)
def _dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@numba.njit(cache=True)
def _unit(u: Vector) -> Vector:
    x, y, z = np.float64(u[0]), np.float64(u[1]), np.float64(u[2])
    length = np.sqrt(x * x + y * y + z * z)
    return (x / length, y / length, z / length) if length > 0 else (0.0, 0.0, 1.0)
