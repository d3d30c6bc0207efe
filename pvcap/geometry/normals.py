"""Unit normals: from a mesh's faces, under a rotation, and flipped to face into the room."""

import numpy as np

from pvcap.geometry.vectors import cross, normalise
from pvcap.runtime import jit

# For `orient_normals`, which marches rays through a grid of the occupied voxels.
_MIN_VOXEL_SIZE_METRES = 0.08
_MAX_VOXELS = 1e8
_MAX_VOXELS_PER_AXIS = 1e4
_BORDER_VOXELS = 2  # added on each side of the scan
_MIN_CEILING_HEIGHT_METRES = 2.1  # above the scan's bottom
_COS_45_DEGREES = 0.7  # separates the normals of level surfaces from those of upright ones
_FIRST_RAY_STEP = 2  # voxels: clear of the surface that a ray starts from
_MAX_RAY_STEPS = 30  # of one voxel each


@jit.kernel
def mesh_normals(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Compute vertex normals, as the area-weighted mean of the normals of each vertex's faces.

    Args:
        xyz: (N, 3) vertices.
        faces: (F, 3) each triangle's rows in `xyz`, anticlockwise when seen from its front.

    Returns:
        (N, 3) float32 unit normals. That of a vertex in no face points up.
    """
    normals = np.zeros((len(xyz), 3), np.float32)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        edge_ab = (xyz[b, 0] - xyz[a, 0], xyz[b, 1] - xyz[a, 1], xyz[b, 2] - xyz[a, 2])
        edge_ac = (xyz[c, 0] - xyz[a, 0], xyz[c, 1] - xyz[a, 1], xyz[c, 2] - xyz[a, 2])
        x, y, z = cross(edge_ab, edge_ac)
        for vertex in (a, b, c):
            normals[vertex, 0] += x
            normals[vertex, 1] += y
            normals[vertex, 2] += z
    for i in range(len(xyz)):
        summed = (normals[i, 0], normals[i, 1], normals[i, 2])
        normals[i, 0], normals[i, 1], normals[i, 2] = normalise(summed)
    return normals


def rotate_normals(normals: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Rotate normals, and scale them to unit length.

    Args:
        normals: (N, 3) normals of any length, such as a file holds.
        matrix: (4, 4) rigid transform. Its translation is ignored.

    Returns:
        (N, 3) float32 unit normals. A zero normal comes to point up.
    """
    rotated = (normals @ matrix[:3, :3].T).astype(np.float32)
    rotated[~rotated.any(axis=1), 2] = 1
    return rotated / np.linalg.norm(rotated, axis=1, keepdims=True)


def orient_normals(xyz: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Flip each normal to the side with more open space, where the scanner must have been.

    Unlike facing one viewpoint, this rule holds for a storey of many rooms. Level surfaces face up,
    unless they are high enough to be a ceiling.

    Args:
        xyz: (N, 3) points, in metres with z up.
        normals: (N, 3) unit normals, of either sign.

    Returns:
        (N, 3) unit normals.
    """
    sample = xyz[:: 1 + len(xyz) // 100_000]
    low, high = np.percentile(sample, (0.1, 99.9), axis=0)  # leaves out stray points
    extent = high - low
    voxel_size = max(
        _MIN_VOXEL_SIZE_METRES,
        (np.prod(extent + 0.5) / _MAX_VOXELS) ** (1 / 3),
        extent.max() / _MAX_VOXELS_PER_AXIS,
    )
    occupied = np.zeros((extent / voxel_size).astype(int) + 2 * _BORDER_VOXELS + 1, bool)
    origin = (low - _BORDER_VOXELS * voxel_size).astype(np.float32)
    signs = _open_side_signs((xyz - origin) / np.float32(voxel_size), normals, occupied)

    is_level = abs(normals[:, 2]) > _COS_45_DEGREES
    faces_up = normals[is_level, 2] > 0
    should_face_up = xyz[is_level, 2] < low[2] + _MIN_CEILING_HEIGHT_METRES
    signs[is_level] = np.where(faces_up == should_face_up, 1, -1)
    return normals * signs[:, None]


@jit.kernel
def _open_side_signs(grid_xyz: np.ndarray, normals: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """(N,) float32: -1 for a point on an upright surface with more open space behind it, else 1.

    A level ray marches each way along the normal until it meets a surface, and its steps indoors
    are counted. Indoors is wherever the scan has a point above or below. `grid_xyz` is in voxels
    of the grid `occupied`, which comes empty and is filled here.
    """
    is_indoors = np.zeros(occupied.shape[:2], np.bool_)
    signs = np.ones(len(grid_xyz), np.float32)
    size_x, size_y, size_z = occupied.shape
    for i in range(len(grid_xyz)):
        x, y, z = grid_xyz[i, 0], grid_xyz[i, 1], grid_xyz[i, 2]
        if 0 <= x < size_x and 0 <= y < size_y and 0 <= z < size_z:
            occupied[int(x), int(y), int(z)] = True
            is_indoors[int(x), int(y)] = True

    for i in range(len(grid_xyz)):
        xy_length = np.hypot(normals[i, 0], normals[i, 1])
        if xy_length < _COS_45_DEGREES or not 0 <= grid_xyz[i, 2] < size_z:
            continue
        front_minus_back = 0  # open steps along the normal, less those against it
        for sign in (1, -1):
            for step in range(_FIRST_RAY_STEP, _MAX_RAY_STEPS):
                x = grid_xyz[i, 0] + sign * step * normals[i, 0] / xy_length
                y = grid_xyz[i, 1] + sign * step * normals[i, 1] / xy_length
                if not (0 <= x < size_x and 0 <= y < size_y):
                    break
                if occupied[int(x), int(y), int(grid_xyz[i, 2])]:
                    break
                front_minus_back += sign * is_indoors[int(x), int(y)]
        signs[i] = 1 if front_minus_back >= 0 else -1
    return signs
