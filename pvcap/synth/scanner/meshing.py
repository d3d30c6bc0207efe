"""What scanning software does to a fused mesh: smoothing, cleaning and simplifying."""

import numba
import numpy as np

from pvcap.geometry import voxel_downsample
from pvcap.runtime import jit


@jit.kernel(error_model="numpy")
def smoothed(values: np.ndarray, faces: np.ndarray, strength: float) -> np.ndarray:
    """(V, 3) values, each moved by `strength` towards the mean of its neighbours'."""
    sums = np.zeros((len(values), 4), np.float32)
    for face in range(len(faces)):
        for corner in range(3):
            start, end = np.uint32(faces[face, corner]), np.uint32(faces[face, corner - 1])
            for axis in range(3):
                sums[start, axis] += values[end, axis] - values[start, axis]
            sums[start, 3] += 1
    result = np.empty_like(values)
    for vertex in range(len(values)):
        share = strength / max(sums[vertex, 3], 1)
        for axis in range(3):
            result[vertex, axis] = values[vertex, axis] + share * sums[vertex, axis]
    return result


@jit.kernel
def _in_large_parts(faces: np.ndarray, kept: np.ndarray, fewest: int) -> np.ndarray:
    """(V,) which of the `kept` vertices hang together with at least `fewest`."""
    parent = np.arange(len(kept))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if kept[a] and kept[b] and kept[c]:
            a, b, c = _root(parent, a), _root(parent, b), _root(parent, c)
            parent[a] = parent[b] = parent[c] = min(a, b, c)
    sizes = np.zeros(len(kept), np.int64)
    for vertex in range(len(kept)):
        parent[vertex] = parent[parent[vertex]]
        sizes[parent[vertex]] += 1
    return sizes[parent] >= fewest


@numba.njit(forceinline=True)
def _root(parent: np.ndarray, vertex: int) -> int:
    while parent[vertex] != vertex:
        parent[vertex] = parent[parent[vertex]]
        vertex = parent[vertex]
    return vertex


def simplified(
    xyz: np.ndarray, faces: np.ndarray, merging: np.ndarray, side: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of the vertices `merging`, keep the first in each cell of that `side`.

    Returns the rows of the vertices that stay, and faces that index those.
    """
    firsts, places = voxel_downsample(xyz.take(merging, axis=0), side)
    survivor = np.arange(len(xyz))
    survivor[merging] = merging[firsts][places]
    return _reindexed(faces, survivor)


def cleaned(faces: np.ndarray, kept: np.ndarray, fewest: int) -> tuple[np.ndarray, np.ndarray]:
    """Only the `kept` vertices, in parts of at least `fewest`. The result is as `simplified`'s."""
    survivor = np.where(_in_large_parts(faces, kept, fewest), np.arange(len(kept)), -1)
    return _reindexed(faces, survivor)


@jit.kernel
def _reindexed(faces: np.ndarray, survivor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    new_row, rows = np.full(len(survivor), -1, np.int32), np.empty(len(survivor), np.int64)
    result = np.empty_like(faces)
    vertices = count = 0
    for face in range(len(faces)):
        corners = survivor[faces[face, 0]], survivor[faces[face, 1]], survivor[faces[face, 2]]
        a, b, c = corners
        if min(a, b, c) < 0 or a in (b, c) or b == c:
            continue
        for corner, vertex in enumerate(corners):
            if new_row[vertex] < 0:
                new_row[vertex] = vertices
                rows[vertices] = vertex
                vertices += 1
            result[count, corner] = new_row[vertex]
        count += 1
    return rows[:vertices], result[:count]
