"""Normals for a bare point cloud, by fitting a plane to each point's neighbours (weighted PCA).

Points are sorted by a key that packs their voxel's x, y and z indices. A point's neighbours are the
points in the 3 × 3 × 3 voxels round it.
"""

import numba
import numpy as np

from pvcap.geometry.boxes import box_to_min_max
from pvcap.geometry.points import bounding_box, sort_by_group, transform_points, voxel_downsample
from pvcap.geometry.vectors import Vector, cross, dot, normalise
from pvcap.runtime import jit

_POINTS_PER_VOXEL = 4  # on average, which decides the voxel size
_TRIAL_VOXEL_SIZE_METRES = 0.1  # at which the density is measured
_VIEWPOINT_HEIGHT_METRES = 1.5  # above the lowest point
_BITS_PER_AXIS = 20  # of a voxel's key
# A run is the points of three voxels above one another. The cap keeps time linear in dense spots.
_MAX_POINTS_PER_RUN = 256
_BLOCK_SIZE = 256  # covariance matrices that are solved together


def estimate_normals(xyz: np.ndarray) -> np.ndarray:
    """Estimate each point's normal from a plane through its neighbours, the nearest counting most.

    Each normal faces a scanner held 1.5 m up in the middle of the room, as a mesh's would.

    Args:
        xyz: (N, 3) points, in metres with z up.

    Returns:
        (N, 3) float32 unit normals.
    """
    if len(xyz) == 0:
        return np.empty((0, 3), np.float32)
    room_box = bounding_box(xyz).astype(np.float64)
    low, _ = box_to_min_max(room_box)
    voxel_size = _choose_voxel_size(xyz, low, room_box[3:].max())

    order = np.arange(len(xyz))
    keys = np.zeros(len(xyz), np.int64)
    for field, axis in enumerate((2, 1, 0)):  # three counting sorts are faster than `argsort`
        indices = ((xyz[:, axis].astype(np.float64) - low[axis]) / voxel_size).astype(np.int32)
        keys += indices.astype(np.int64) << (field * _BITS_PER_AXIS)
        field_order, _ = sort_by_group(indices.take(order), indices.max() + 1)
        order = order.take(field_order)

    normals = np.empty((len(xyz), 3), np.float32)
    _fit_planes(
        xyz=xyz.take(order, axis=0),
        keys=keys.take(order),
        original_rows=order,
        voxel_size=voxel_size,
        viewpoint=np.array([room_box[0], room_box[1], low[2] + _VIEWPOINT_HEIGHT_METRES]),
        neighbours=np.empty((3, 9 * _MAX_POINTS_PER_RUN), np.float32),
        run_starts=np.zeros(9, np.int64),
        run_stops=np.zeros(9, np.int64),
        covariances=np.empty((6, _BLOCK_SIZE)),
        normals=normals,
    )
    return normals


def _choose_voxel_size(xyz: np.ndarray, low: np.ndarray, longest_side: float) -> float:
    """A size that puts `_POINTS_PER_VOXEL` in a voxel, or the smallest whose keys still fit."""
    min_size = max(longest_side, 1e-3) / 2 ** (_BITS_PER_AXIS - 1)
    trial_size = max(_TRIAL_VOXEL_SIZE_METRES, min_size)
    to_origin = np.column_stack([np.eye(3), -low])  # NumPy is slow over rows as short as these
    kept_rows, _ = voxel_downsample(transform_points(xyz, to_origin), trial_size)
    # Points lie on surfaces, so a voxel's share of them goes with the square of its size.
    return max(trial_size * np.sqrt(_POINTS_PER_VOXEL * len(kept_rows) / len(xyz)), min_size)


@jit.kernel(allocates=False, fastmath={"contract"})
def _fit_planes(
    xyz: np.ndarray,
    keys: np.ndarray,
    original_rows: np.ndarray,
    voxel_size: float,
    viewpoint: np.ndarray,
    neighbours: np.ndarray,
    run_starts: np.ndarray,
    run_stops: np.ndarray,
    covariances: np.ndarray,
    normals: np.ndarray,
) -> None:
    """Write the `normals` of points that are sorted by voxel key, at their `original_rows`.

    In key order, three voxels above one another are one run of consecutive rows. So the 27 voxels
    round a point are nine runs, whose ends only ever advance. The four arrays before `normals` are
    workspace. `covariances` holds xx, xy, xz, yy, yz and zz, up to a common factor.
    """
    num_points = len(xyz)
    falloff = np.float32(4 / voxel_size**2)  # a neighbour half a voxel away weighs 1/16
    num_neighbours = np.int64(0)  # for a literal, Numba would compile `_weighted_moments` twice
    for i in range(num_points):
        if i == 0 or keys[i] != keys[i - 1]:  # the points of one voxel share their neighbours
            num_neighbours = np.int64(0)
            for run in range(9):
                x_offset = (run // 3 - 1) << (2 * _BITS_PER_AXIS)
                y_offset = (run % 3 - 1) << _BITS_PER_AXIS
                middle_key = keys[i] + x_offset + y_offset
                while run_starts[run] < num_points and keys[run_starts[run]] < middle_key - 1:
                    run_starts[run] += 1
                while run_stops[run] < num_points and keys[run_stops[run]] <= middle_key + 1:
                    run_stops[run] += 1
                stop = min(run_stops[run], run_starts[run] + _MAX_POINTS_PER_RUN)
                # Unsigned indices spare Numba's test for negative ones.
                for j in range(np.uint64(run_starts[run]), np.uint64(stop)):
                    slot = np.uint64(num_neighbours)
                    x, y, z = xyz[j, 0], xyz[j, 1], xyz[j, 2]
                    neighbours[0, slot] = x
                    neighbours[1, slot] = y
                    neighbours[2, slot] = z
                    num_neighbours += 1

        total_weight, sum_x, sum_y, sum_z, xx, xy, xz, yy, yz, zz = _weighted_moments(
            neighbours, num_neighbours, xyz[i, 0], xyz[i, 1], xyz[i, 2], falloff
        )
        k = i % _BLOCK_SIZE  # the point's place in the current block
        covariances[0, k] = total_weight * xx - sum_x * sum_x
        covariances[1, k] = total_weight * xy - sum_x * sum_y
        covariances[2, k] = total_weight * xz - sum_x * sum_z
        covariances[3, k] = total_weight * yy - sum_y * sum_y
        covariances[4, k] = total_weight * yz - sum_y * sum_z
        covariances[5, k] = total_weight * zz - sum_z * sum_z
        if k == _BLOCK_SIZE - 1 or i == num_points - 1:
            start = i - k
            _solve_block(
                covariances, xyz[start : i + 1], original_rows[start : i + 1], viewpoint, normals
            )


# Inlined, or a fresh compilation and the cache could each call a copy with another order of sums.
@numba.njit(fastmath={"contract", "reassoc", "nsz"}, error_model="numpy", forceinline=True)
def _weighted_moments(
    neighbours: np.ndarray,
    num_neighbours: int,
    point_x: float,
    point_y: float,
    point_z: float,
    falloff: float,
) -> tuple[float, ...]:
    """The total weight, and the weighted sums of the neighbours' offsets and of their products.

    A neighbour at distance d weighs 1 / (1 + falloff d²)⁴. In float32, this is a vector loop.
    """
    total_weight = sum_x = sum_y = sum_z = xx = xy = xz = yy = yz = zz = np.float32(0)
    for j in range(np.uint64(num_neighbours)):
        x = neighbours[0, j] - point_x
        y = neighbours[1, j] - point_y
        z = neighbours[2, j] - point_z
        fourth_root = np.float32(1) / (np.float32(1) + falloff * (x * x + y * y + z * z))
        weight = fourth_root * fourth_root * fourth_root * fourth_root
        weighted_x = weight * x
        weighted_y = weight * y
        weighted_z = weight * z
        total_weight += weight
        sum_x += weighted_x
        sum_y += weighted_y
        sum_z += weighted_z
        xx += weighted_x * x
        xy += weighted_x * y
        xz += weighted_x * z
        yy += weighted_y * y
        yz += weighted_y * z
        zz += weighted_z * z
    return (
        np.float64(total_weight),
        np.float64(sum_x),
        np.float64(sum_y),
        np.float64(sum_z),
        np.float64(xx),
        np.float64(xy),
        np.float64(xz),
        np.float64(yy),
        np.float64(yz),
        np.float64(zz),
    )


@jit.inner_kernel(allocates=False, fastmath={"contract"}, error_model="numpy")
def _solve_block(
    covariances: np.ndarray,
    xyz: np.ndarray,
    original_rows: np.ndarray,
    viewpoint: np.ndarray,
    normals: np.ndarray,
) -> None:
    """Write the normals of a block of points into `normals`, each facing the viewpoint.

    One matrix alone is a long chain of dependent steps, whereas a block is a vector loop. The
    eigenvectors overwrite the first three rows of `covariances`.
    """
    xx, xy, xz = covariances[0], covariances[1], covariances[2]
    yy, yz, zz = covariances[3], covariances[4], covariances[5]
    for k in range(len(xyz)):
        row_x = (xx[k], xy[k], xz[k])
        row_y = (xy[k], yy[k], yz[k])
        row_z = (xz[k], yz[k], zz[k])
        xx[k], xy[k], xz[k] = _smallest_eigenvector(row_x, row_y, row_z)
    for k, row in enumerate(original_rows):
        normal = (xx[k], xy[k], xz[k])
        sight_line = (viewpoint[0] - xyz[k, 0], viewpoint[1] - xyz[k, 1], viewpoint[2] - xyz[k, 2])
        faces_viewpoint = dot(normal, sight_line) >= 0
        for axis in range(3):
            normals[row, axis] = normal[axis] if faces_viewpoint else -normal[axis]


@jit.kernel(error_model="numpy", inline="always")
def _smallest_eigenvector(row_x: Vector, row_y: Vector, row_z: Vector) -> Vector:
    """The direction of least variance of a covariance matrix, by inverse iteration.

    The adjugate, whose rows are a, b and c, stands in for the inverse. The iteration starts from
    the row with the largest diagonal element.
    """
    a = cross(row_y, row_z)
    b = cross(row_z, row_x)
    c = cross(row_x, row_y)
    if a[0] >= max(b[1], c[2]):
        vector = a
    elif b[1] >= c[2]:
        vector = b
    else:
        vector = c
    scale = 1 / np.sqrt(dot(a, a) + dot(b, b) + dot(c, c) + 1e-300)  # against underflow
    for _ in range(3):
        vector = (scale * vector[0], scale * vector[1], scale * vector[2])
        vector = (dot(a, vector), dot(b, vector), dot(c, vector))
    return normalise(vector)
