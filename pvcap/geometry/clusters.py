"""Instances from semantic labels alone: the connected components of each label's points."""

import numpy as np

_BITS_PER_AXIS = 16  # of a voxel's key


def cluster_points(xyz: np.ndarray, labels: np.ndarray, voxel_size: float) -> np.ndarray:
    """Cluster the points that a chain of touching voxels with the same label joins.

    Args:
        xyz: (N, 3) points, at least one.
        labels: (N,) integer labels.
        voxel_size: In metres. Voxels touch if they share a face, an edge or a corner.

    Returns:
        (N,) each point's cluster, numbered from 0.
    """
    from scipy.sparse import coo_array, csgraph  # on use: it is slow to import

    # A key packs the label, x, y and z. Each axis has a spare voxel at both ends, so that a step
    # to a neighbour never carries into the next field.
    keys = labels.astype(np.int64)
    for coordinates in xyz.T:
        indices = (coordinates - coordinates.min()) / voxel_size + 1
        keys = (keys << _BITS_PER_AXIS) + indices.clip(max=2**_BITS_PER_AXIS - 2).astype(np.int64)
    voxel_keys, voxel_of_point = np.unique(keys, return_inverse=True)
    num_voxels = len(voxel_keys)

    offsets = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    key_offsets = offsets @ [1 << 2 * _BITS_PER_AXIS, 1 << _BITS_PER_AXIS, 1]
    # Offset 13 is the voxel itself. Edges have no direction, so the 13 after it are enough.
    forward_offsets = key_offsets[14:]
    neighbour_keys = voxel_keys + forward_offsets[:, None]
    neighbours = voxel_keys.searchsorted(neighbour_keys).clip(max=num_voxels - 1)
    directions, sources = np.nonzero(voxel_keys[neighbours] == neighbour_keys)
    targets = neighbours[directions, sources]

    edges = np.ones(len(sources), bool)
    graph = coo_array((edges, (sources, targets)), shape=(num_voxels, num_voxels))
    _, cluster_of_voxel = csgraph.connected_components(graph, directed=False)
    return cluster_of_voxel[voxel_of_point]
