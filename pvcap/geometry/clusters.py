"""Objects from labels alone: points of one label that hang together."""

import numpy as np

_BITS = 16  # of a cell's key, per axis


def clusters(xyz: np.ndarray, labels: np.ndarray, side: float) -> np.ndarray:
    """(N,) numbers from 0, equal for points that a chain of touching cells of one label joins."""
    from scipy.sparse import coo_array, csgraph  # on use: it is slow to import

    keys = labels.astype(np.int64)
    for column in xyz.T:
        cell = ((column - column.min()) / side + 1).clip(max=2**_BITS - 2).astype(np.int64)
        keys = (keys << _BITS) + cell
    cells, cell_of_point = np.unique(keys, return_inverse=True)
    steps = ((np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ [1 << 2 * _BITS, 1 << _BITS, 1])[14:]
    sought = cells + steps[:, None]
    found = cells.searchsorted(sought).clip(max=len(cells) - 1)
    step, cell = np.nonzero(cells[found] == sought)
    graph = coo_array((np.ones(len(cell), bool), (cell, found[step, cell])), (len(cells),) * 2)
    return csgraph.connected_components(graph, directed=False)[1][cell_of_point]
