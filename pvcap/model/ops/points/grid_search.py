"""Exact k nearest neighbours through a grid of cells, in plain torch for a GPU.

Points are sorted by cell, so the cells of a cube that share x and y, a column, hold one run of
them. A query is compared with the points in a cube round its cell. Its answer is final if the
farthest of them is nearer than any point outside the cube could be. If not, the cube grows.

The plain twin is `nearest_in_scene`. Shapes: N points, Q queries.
"""

import math

import torch
from torch import Tensor

from pvcap.model.ops.points.neighbours import nearest_in_scene, squared_distances
from pvcap.model.ops.sparse.grid import FIELD_MASK, cell_key

_MAX_VALUES_AT_ONCE = 1 << 24  # queries times columns, or queries times candidates
_GROWTH = (1, 3, 9)  # each cube's radius, as a multiple of the first
_ROUNDING_MARGIN = 0.05  # cells, by which float32 may misplace a point


@torch.no_grad()
def nearest_by_grid(
    xyz: Tensor, scene: Tensor, queries: Tensor, query_scene: Tensor, count: int, cell_size: float
) -> Tensor:
    """Find what `nearest_in_scene` finds, in a time that grows with N + Q and not with N × Q.

    Args:
        xyz: (N, 3) the points of all a batch's scenes, end to end.
        scene: (N,) each point's scene, in ascending order.
        queries: (Q, 3).
        query_scene: (Q,) each query's scene, in any order.
        count: How many to find.
        cell_size: The usual distance between neighbouring points. It changes only the speed, which
            is best if no coordinate is negative.

    Returns:
        (Q, `count`) the rows of `xyz` nearest to each query in its own scene, nearest first.
    """
    keys, order = cell_key(scene, *_cells_of(xyz, cell_size).unbind(1)).sort(stable=True)
    sorted_xyz = xyz[order]
    nearest = query_scene.new_empty(len(queries), count)
    pending = torch.arange(len(queries), device=xyz.device)
    # On a surface, a disc of this radius holds `count` points, with a little to spare.
    first_radius = math.ceil(math.sqrt(count / math.pi) + 0.5)
    for radius in (first_radius * factor for factor in _GROWTH):
        sure_distance = (radius - _ROUNDING_MARGIN) * cell_size
        is_final = []
        for rows in pending.split(max(_MAX_VALUES_AT_ONCE // (2 * radius + 1) ** 2, 1)):
            chunk = queries[rows]
            runs = _column_runs(keys, query_scene[rows], _cells_of(chunk, cell_size), radius)
            squared, positions = _nearest_in_runs(sorted_xyz, chunk, *runs, count)
            nearest[rows] = order[positions]
            is_final.append(squared[:, -1] < sure_distance**2)
        pending = pending[~torch.cat(is_final)]
        if not len(pending):
            return nearest
    nearest[pending] = nearest_in_scene(xyz, scene, queries[pending], query_scene[pending], count)
    return nearest


def _cells_of(xyz: Tensor, cell_size: float) -> Tensor:
    """(N, 3) cells that fit a key. Clamping only brings points closer, so it loses none."""
    return (xyz / cell_size).long().clamp_(0, FIELD_MASK)


def _column_runs(keys: Tensor, scene: Tensor, cells: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """The (Q, columns) start and length in `keys` of each column of the cubes round `cells`."""
    steps = torch.arange(-radius, radius + 1, device=keys.device)
    x, y, z = cells[:, :, None, None].unbind(1)
    x = x + steps[:, None]
    y = y + steps
    column_keys = cell_key(scene[:, None, None], x, y, 0)
    starts = torch.searchsorted(keys, column_keys + (z - radius).clamp(min=0))
    ends = torch.searchsorted(keys, column_keys + (z + radius).clamp(max=FIELD_MASK), right=True)
    is_inside = (x == x & FIELD_MASK) & (y == y & FIELD_MASK)
    return starts.flatten(1), ((ends - starts) * is_inside).flatten(1)


def _nearest_in_runs(
    xyz: Tensor, queries: Tensor, starts: Tensor, lengths: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """(Q, `count`) squared distances and rows. The distance is infinite where the runs end."""
    # A query's candidates are its runs, laid end to end in a row of slots.
    end_slots = lengths.cumsum(1)
    slot_to_row = starts - (end_slots - lengths)
    num_slots = max(int(end_slots[:, -1].max()), count)
    slots = torch.arange(num_slots, device=xyz.device)
    queries_at_once = max(_MAX_VALUES_AT_ONCE // num_slots, 1)
    distances = []
    nearest = []
    for first in range(0, len(queries), queries_at_once):
        chunk = slice(first, first + queries_at_once)
        ends = end_slots[chunk]
        column = torch.searchsorted(ends, slots.repeat(len(ends), 1), right=True)
        is_empty = column == ends.shape[1]
        rows = slot_to_row[chunk].gather(1, column.masked_fill_(is_empty, 0)) + slots
        squared = squared_distances(queries[chunk, None], xyz[rows.masked_fill_(is_empty, 0)])[:, 0]
        best = squared.masked_fill_(is_empty, torch.inf).topk(count, largest=False)
        distances.append(best.values)
        nearest.append(rows.gather(1, best.indices))
    return torch.cat(distances), torch.cat(nearest)
