"""k nearest neighbours: by comparing all pairs, or on a CPU with a k-d tree."""

import torch
from torch import Tensor

_MAX_DISTANCES_AT_ONCE = 1 << 26


def squared_distances(queries: Tensor, xyz: Tensor) -> Tensor:
    """(..., Q, N) from each of (..., Q, 3) `queries` to each of (..., N, 3) `xyz`."""
    squared = (queries[..., :, None, 0] - xyz[..., None, :, 0]).square_()
    for axis in (1, 2):
        squared += (queries[..., :, None, axis] - xyz[..., None, :, axis]).square_()
    return squared


@torch.no_grad()
def nearest_neighbours(xyz: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The points nearest to each query, by comparing all pairs.

    Args:
        xyz: (..., N, 3) the points.
        queries: (..., Q, 3).
        count: How many to find, k. If there are fewer points, k is N.

    Returns:
        (..., Q, k) squared distances and (..., Q, k) rows of `xyz`, nearest first.
    """
    count = min(count, xyz.shape[-2])
    queries_at_once = max(_MAX_DISTANCES_AT_ONCE // xyz[..., 0].numel(), 1)
    chunks = [
        squared_distances(chunk, xyz).topk(count, largest=False)
        for chunk in queries.split(queries_at_once, -2)
    ]
    distances = torch.cat([chunk.values for chunk in chunks], -2)
    return distances, torch.cat([chunk.indices for chunk in chunks], -2)


@torch.no_grad()
def nearest_in_scene(
    xyz: Tensor,
    scene: Tensor,
    queries: Tensor,
    query_scene: Tensor,
    count: int,
    use_tree: bool = False,
) -> Tensor:
    """(Q, `count`) the rows of `xyz` nearest to each query, in the query's own scene.

    If a scene has under `count` points, its rows repeat.

    Args:
        xyz: (N, 3) the points of all a batch's scenes, end to end.
        scene: (N,) each point's scene, in ascending order.
        queries: (Q, 3).
        query_scene: (Q,) each query's scene, in any order.
        count: How many to find.
        use_tree: Whether to build a k-d tree on a CPU, which pays for many queries.
    """
    num_scenes = int(scene[-1]) + 1
    starts = torch.searchsorted(scene, torch.arange(num_scenes + 1, device=xyz.device)).tolist()
    nearest = query_scene.new_empty(len(queries), count)
    for index in range(num_scenes):
        points = xyz[starts[index] : starts[index + 1]]
        is_in_scene = query_scene == index
        if use_tree and xyz.is_cpu:
            rows = _search_tree(points, queries[is_in_scene], min(count, len(points)))
        else:
            _, rows = nearest_neighbours(points, queries[is_in_scene], count)
        nearest[is_in_scene] = starts[index] + rows[:, torch.arange(count) % rows.shape[1]]
    return nearest


def _search_tree(xyz: Tensor, queries: Tensor, count: int) -> Tensor:
    from scipy.spatial import KDTree

    tree = KDTree(xyz.numpy(), balanced_tree=False)
    _, rows = tree.query(queries.numpy(), count, workers=torch.get_num_threads())
    return torch.from_numpy(rows).view(len(queries), count)
