"""What scanning software does to a fused mesh: smoothing, cleaning and simplifying."""

import numba
import numpy as np

from pvcap.geometry import voxel_downsample
from pvcap.runtime import jit


@jit.kernel(error_model="numpy")
def laplacian_smooth(values: np.ndarray, faces: np.ndarray, strength: float) -> np.ndarray:
    """Move each vertex's value towards the mean of its neighbours' values.

    Args:
        values: (V, 3) positions, normals or colours.
        faces: (F, 3) vertex indices.
        strength: How far to move, from 0 (not at all) to 1 (onto the mean).

    Returns:
        (V, 3) smoothed values.
    """
    sums = np.zeros((len(values), 4), np.float32)  # three differences, and their count
    for face in range(len(faces)):
        for corner in range(3):
            start = np.uint32(faces[face, corner])
            end = np.uint32(faces[face, corner - 1])
            for axis in range(3):
                sums[start, axis] += values[end, axis] - values[start, axis]
            sums[start, 3] += 1
    result = np.empty_like(values)
    for vertex in range(len(values)):
        step = strength / max(sums[vertex, 3], 1)
        for axis in range(3):
            result[vertex, axis] = values[vertex, axis] + step * sums[vertex, axis]
    return result


@jit.kernel
def _in_large_components(
    faces: np.ndarray, is_kept: np.ndarray, min_component_size: int
) -> np.ndarray:
    """Return a (V,) mask of the kept vertices in large connected components, by union-find."""
    parent = np.arange(len(is_kept))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if is_kept[a] and is_kept[b] and is_kept[c]:
            a, b, c = _find_root(parent, a), _find_root(parent, b), _find_root(parent, c)
            parent[a] = parent[b] = parent[c] = min(a, b, c)
    # No parent is numbered above its child, so one pass in order links every vertex to its root.
    sizes = np.zeros(len(is_kept), np.int64)
    for vertex in range(len(is_kept)):
        parent[vertex] = parent[parent[vertex]]
        sizes[parent[vertex]] += 1
    return sizes[parent] >= min_component_size


@numba.njit(forceinline=True)
def _find_root(parent: np.ndarray, vertex: int) -> int:
    while parent[vertex] != vertex:
        parent[vertex] = parent[parent[vertex]]
        vertex = parent[vertex]
    return vertex


def cluster_vertices(
    xyz: np.ndarray, faces: np.ndarray, candidates: np.ndarray, cell_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Simplify a mesh by merging vertices that share a grid cell.

    Args:
        xyz: (V, 3) positions, in metres.
        faces: (F, 3) vertex indices.
        candidates: (M,) the vertices that may merge. The first in each cell replaces the others.
        cell_size: The side of a cell, in metres.

    Returns:
        The indices of the vertices that stay, and faces that index those vertices.
    """
    first_in_cell, cell_ids = voxel_downsample(xyz.take(candidates, axis=0), cell_size)
    replacement = np.arange(len(xyz))
    replacement[candidates] = candidates[first_in_cell][cell_ids]
    return _reindex(faces, replacement)


def filter_vertices(
    faces: np.ndarray, is_kept: np.ndarray, min_component_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Remove masked vertices, and then the small connected components that are left.

    Args:
        faces: (F, 3) vertex indices.
        is_kept: (V,) false for the vertices to remove.
        min_component_size: The fewest vertices that a component needs to stay.

    Returns:
        The indices of the vertices that stay, and faces that index those vertices.
    """
    stays = _in_large_components(faces, is_kept, min_component_size)
    replacement = np.where(stays, np.arange(len(is_kept)), -1)
    return _reindex(faces, replacement)


@jit.kernel
def _reindex(faces: np.ndarray, replacement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace each vertex by `replacement[vertex]`, and renumber the vertices that are still used.

    Faces that collapse, or that have a corner whose replacement is -1, are dropped.
    """
    new_index = np.full(len(replacement), -1, np.int32)
    old_index = np.empty(len(replacement), np.int64)
    new_faces = np.empty_like(faces)
    num_vertices = num_faces = 0
    for face in range(len(faces)):
        corners = (
            replacement[faces[face, 0]],
            replacement[faces[face, 1]],
            replacement[faces[face, 2]],
        )
        a, b, c = corners
        if min(a, b, c) < 0 or a in (b, c) or b == c:
            continue
        for corner, vertex in enumerate(corners):
            if new_index[vertex] < 0:
                new_index[vertex] = num_vertices
                old_index[num_vertices] = vertex
                num_vertices += 1
            new_faces[num_faces, corner] = new_index[vertex]
        num_faces += 1
    return old_index[:num_vertices], new_faces[:num_faces]
