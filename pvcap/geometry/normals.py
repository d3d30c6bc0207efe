"""Unit normals, from a mesh's faces or from the points around."""

import numba
import numpy as np

from pvcap.geometry.points import bounds, group_order, transform_points, voxel_downsample
from pvcap.runtime import jit

_POINTS_PER_CELL = 4
_RUN = 256  # the most points from three cells, which keeps time linear where they pile up
_BLOCK = 256
_BITS = 20  # of a cell's key, per axis


@jit.kernel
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


def turn_normals(normal: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A file's own normals under a rigid 4×4 matrix, at unit length. A zero one points up."""
    turned = (normal @ matrix[:3, :3].T).astype(np.float32)
    turned[~turned.any(axis=1), 2] = 1
    return turned / np.linalg.norm(turned, axis=1, keepdims=True)


def estimate_normals(xyz: np.ndarray) -> np.ndarray:
    """(N, 3) float32: the normal of the plane through the points around each, the nearest foremost.

    Each faces a scanner held 1.5 m up in the middle of the room, as a mesh's would.
    """
    if len(xyz) == 0:
        return np.empty((0, 3), np.float32)
    room = bounds(xyz).astype(np.float64)
    low = room[:3] - room[3:] / 2
    smallest = max(room[3:].max(), 1e-3) / 2 ** (_BITS - 1)
    # Points lie on surfaces, so a cell's share of them goes with the square of its side.
    side = max(0.1, smallest)
    shift = np.column_stack([np.eye(3), -low])  # NumPy is slow over rows as short as these
    occupied = len(voxel_downsample(transform_points(xyz, shift), side)[0])
    side = max(side * np.sqrt(_POINTS_PER_CELL * occupied / len(xyz)), smallest)
    keys = _cell_keys(xyz, low, side)
    order = np.arange(len(xyz))
    for axis in range(3):  # three counting sorts take half the time of one by comparison
        cells = keys.take(order) >> axis * _BITS & (1 << _BITS) - 1
        order = order.take(group_order(cells, cells.max() + 1)[0])
    eye = np.array([room[0], room[1], low[2] + 1.5])
    return _fit_planes(xyz.take(order, axis=0), keys.take(order), order, side, eye)


def face_open_space(xyz: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Each normal turned to the side with more room, where the scanner must have been.

    Unlike one viewpoint, that holds for a floor of many rooms. Level surfaces face up, unless
    they are high enough to be a ceiling.
    """
    low, high = np.percentile(xyz[:: 1 + len(xyz) // 100_000], (0.1, 99.9), axis=0)
    side = max(0.08, (np.prod(high - low + 0.5) / 1e8) ** (1 / 3), (high - low).max() / 1e4)
    filled = np.zeros(((high - low) / side).astype(int) + 5, bool)
    signs = _open_sides(
        (xyz - (low - 2 * side).astype(np.float32)) / np.float32(side), normal, filled
    )
    level = abs(normal[:, 2]) > 0.7
    signs[level] = np.where((normal[level, 2] > 0) == (xyz[level, 2] < low[2] + 2.1), 1, -1)
    return normal * signs[:, None]


@jit.kernel
def _open_sides(cells: np.ndarray, normal: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Walks both ways from each point until it meets a surface, and counts the steps indoors."""
    indoors, signs = np.zeros(filled.shape[:2], np.bool_), np.ones(len(cells), np.float32)
    wide, deep, high = filled.shape
    for i in range(len(cells)):
        x, y, z = cells[i, 0], cells[i, 1], cells[i, 2]
        if 0 <= x < wide and 0 <= y < deep and 0 <= z < high:
            filled[int(x), int(y), int(z)] = indoors[int(x), int(y)] = True
    for i in range(len(cells)):
        length, lead = np.hypot(normal[i, 0], normal[i, 1]), 0
        if length < 0.7 or not 0 <= cells[i, 2] < high:
            continue
        for sign in (1, -1):
            for step in range(2, 30):
                x = cells[i, 0] + sign * step * normal[i, 0] / length
                y = cells[i, 1] + sign * step * normal[i, 1] / length
                if (
                    not (0 <= x < wide and 0 <= y < deep)
                    or filled[int(x), int(y), int(cells[i, 2])]
                ):
                    break
                lead += sign * indoors[int(x), int(y)]
        signs[i] = 1 if lead >= 0 else -1
    return signs


@jit.kernel(error_model="numpy")
def _cell_keys(xyz: np.ndarray, low: np.ndarray, side: float) -> np.ndarray:
    keys = np.zeros(len(xyz), np.int64)
    for i in range(len(xyz)):
        for axis in range(3):
            keys[i] = (keys[i] << _BITS) + np.int64((xyz[i, axis] - low[axis]) / side)
    return keys


@jit.kernel(fastmath={"contract"})
def _fit_planes(
    xyz: np.ndarray, keys: np.ndarray, order: np.ndarray, side: float, eye: np.ndarray
) -> np.ndarray:
    """`xyz` is sorted by cell, so the 27 cells round a point are nine runs, which only advance.

    The normals go back to the rows that `order` took the points from.
    """
    count, falloff = len(xyz), np.float32(4 / side**2)
    normal, near, size = np.empty((count, 3), np.float32), np.empty((3, 9 * _RUN), np.float32), 0
    starts, stops = np.zeros(9, np.int64), np.zeros(9, np.int64)
    spreads = np.empty((6, _BLOCK))
    for i in range(count):
        if i == 0 or keys[i] != keys[i - 1]:
            size = 0
            for run in range(9):
                middle = keys[i] + ((run // 3 - 1) << 2 * _BITS) + ((run % 3 - 1) << _BITS)
                while starts[run] < count and keys[starts[run]] < middle - 1:
                    starts[run] += 1
                while stops[run] < count and keys[stops[run]] <= middle + 1:
                    stops[run] += 1
                for j in range(
                    np.uint64(starts[run]), np.uint64(min(stops[run], starts[run] + _RUN))
                ):
                    at, size = np.uint64(size), size + 1
                    near[0, at], near[1, at], near[2, at] = xyz[j, 0], xyz[j, 1], xyz[j, 2]
        px, py, pz = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        total, sx, sy, sz, xx, xy, xz, yy, yz, zz = _moments(near, size, px, py, pz, falloff)
        k = i % _BLOCK
        spreads[0, k], spreads[1, k] = total * xx - sx * sx, total * xy - sx * sy
        spreads[2, k], spreads[3, k] = total * xz - sx * sz, total * yy - sy * sy
        spreads[4, k], spreads[5, k] = total * yz - sy * sz, total * zz - sz * sz
        if k == _BLOCK - 1 or i == count - 1:
            _solve(spreads, xyz[i - k : i + 1], order[i - k : i + 1], eye, normal)
    return normal


@jit.kernel(fastmath={"contract"}, error_model="numpy")
def _solve(
    spreads: np.ndarray, xyz: np.ndarray, order: np.ndarray, eye: np.ndarray, normal: np.ndarray
) -> None:
    """A block of covariances at a time, since each alone is one long chain of waiting."""
    xx, xy, xz, yy, yz, zz = spreads[0], spreads[1], spreads[2], spreads[3], spreads[4], spreads[5]
    for k in range(len(xyz)):
        u, v, w = (xx[k], xy[k], xz[k]), (xy[k], yy[k], yz[k]), (xz[k], yz[k], zz[k])
        xx[k], xy[k], xz[k] = _least_variance(u, v, w)
    for k, own in enumerate(order):
        found = xx[k], xy[k], xz[k]
        facing = _dot(found, (eye[0] - xyz[k, 0], eye[1] - xyz[k, 1], eye[2] - xyz[k, 2])) >= 0
        for axis in range(3):
            normal[own, axis] = found[axis] if facing else -found[axis]


# Inlined, or a fresh compilation and the cache could each call a copy with another order of sums.
@numba.njit(fastmath={"contract", "reassoc", "nsz"}, error_model="numpy", forceinline=True)
def _moments(
    near: np.ndarray, size: int, px: float, py: float, pz: float, falloff: float
) -> tuple[float, ...]:
    """The weighted sums of the offsets and their products. In float32, this is a vector loop."""
    total = sx = sy = sz = xx = xy = xz = yy = yz = zz = np.float32(0)
    for j in range(np.uint64(size)):
        x, y, z = near[0, j] - px, near[1, j] - py, near[2, j] - pz
        root = np.float32(1) / (np.float32(1) + falloff * (x * x + y * y + z * z))
        weight = root * root * root * root
        wx, wy, wz = weight * x, weight * y, weight * z
        total, sx, sy, sz = total + weight, sx + wx, sy + wy, sz + wz
        xx, xy, xz = xx + wx * x, xy + wx * y, xz + wx * z
        yy, yz, zz = yy + wy * y, yz + wy * z, zz + wz * z
    wide = np.float64
    return (
        wide(total),
        wide(sx),
        wide(sy),
        wide(sz),
        wide(xx),
        wide(xy),
        wide(xz),
        wide(yy),
        wide(yz),
        wide(zz),
    )


Vector = tuple[float, float, float]


@jit.kernel(error_model="numpy", inline="always")
def _least_variance(u: Vector, v: Vector, w: Vector) -> Vector:
    """For the rows of a covariance, by inverse iteration with its adjugate."""
    a, b, c = _cross(v, w), _cross(w, u), _cross(u, v)
    normal = a if a[0] >= max(b[1], c[2]) else b if b[1] >= c[2] else c
    scale = 1 / np.sqrt(_dot(a, a) + _dot(b, b) + _dot(c, c) + 1e-300)  # against underflow
    for _ in range(3):
        normal = scale * normal[0], scale * normal[1], scale * normal[2]
        normal = _dot(a, normal), _dot(b, normal), _dot(c, normal)
    return _unit(normal)


@jit.kernel
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@jit.kernel
def _dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@jit.kernel(error_model="numpy")
def _unit(u: Vector) -> Vector:
    x, y, z = np.float64(u[0]), np.float64(u[1]), np.float64(u[2])
    length = np.sqrt(x * x + y * y + z * z)
    return (x / length, y / length, z / length) if length > 0 else (0.0, 0.0, 1.0)
