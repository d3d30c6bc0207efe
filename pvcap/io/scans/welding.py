"""Find a table's equal rows, to join the vertices that a mesh's file lists more than once.

`np.unique(axis=0)` does the same, and takes several times as long as parsing the file.
"""

from collections.abc import Sequence

import numpy as np

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 over the golden ratio
_HASH_SHIFT = np.uint64(32)


def unique_index_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct rows of a table of indices, in ascending order.

    Args:
        columns: (N,) integer arrays, with N above 0. The first one sorts first.

    Returns:
        (U,) the first use of each distinct row, and (N,) each row's place among those.
    """
    order = np.lexsort(columns[::-1])
    is_new = _differs_from_previous(columns, order)
    places = np.empty(len(order), np.int32)
    places[order] = is_new.cumsum(dtype=np.int32) - 1
    return order[is_new], places


def unique_value_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct rows of a table of values, in the order in which they first appear.

    Args:
        columns: (N,) float arrays, with N above 0.

    Returns:
        (U,) the first use of each distinct row, and (N,) each row's place among those.
    """
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # -0 becomes 0
        hashes ^= hashes >> _HASH_SHIFT
        hashes *= _HASH_MULTIPLIER
    if np.diff(np.sort(hashes)).all():
        rows = np.arange(len(hashes), dtype=np.int32)
        return rows, rows

    order = hashes.argsort()  # equal rows become neighbours
    is_new = _differs_from_previous(columns, order)
    first_uses = np.minimum.reduceat(order, np.flatnonzero(is_new))
    is_first_use = np.zeros(len(order), bool)
    is_first_use[first_uses] = True
    place_of_group = is_first_use.cumsum(dtype=np.int32)[first_uses] - 1
    places = np.empty(len(order), np.int32)
    places[order] = place_of_group[is_new.cumsum(dtype=np.int32) - 1]
    return np.flatnonzero(is_first_use), places


def _differs_from_previous(columns: Sequence[np.ndarray], order: np.ndarray) -> np.ndarray:
    is_new = np.zeros(len(order), bool)
    is_new[0] = True
    for column in columns:
        ordered = column[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    return is_new
