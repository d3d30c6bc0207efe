"""PointNet++'s sampling and grouping, for B scenes of N points each.

Each function has a plain torch form here, a Numba one for a CPU, and a Triton one for a GPU. The
sparse convolution's back end decides which form runs.
"""

import torch
from torch import Tensor

from pvcap.model.ops.points import kernels
from pvcap.model.ops.points.gathering import gather_points
from pvcap.model.ops.points.neighbours import squared_distances
from pvcap.model.ops.sparse import Backend
from pvcap.model.ops.threads import match_torch_threads

_MAX_DISTANCES_AT_ONCE = 1 << 24


@torch.no_grad()
def farthest_point_sample(xyz: Tensor, count: int, backend: Backend) -> Tensor:
    """(B, `count`) rows: the first point, and then each time the one farthest from those so far.

    Args:
        xyz: (B, N, 3) the points.
        count: How many to choose.
        backend: Whose kernel to use.
    """
    rows = torch.zeros(len(xyz), count, dtype=torch.int64, device=xyz.device)
    by_axis = xyz.detach().float().mT.contiguous()
    if backend.name == "numba":
        match_torch_threads()
        kernels.farthest_point_sample(by_axis.numpy(), rows.numpy())
    elif backend.uses_triton:
        from pvcap.model.ops.points import triton_kernels

        triton_kernels.farthest_point_sample(by_axis, rows)
    else:
        xyz = by_axis.mT
        to_nearest_chosen = torch.full_like(xyz[..., 0], torch.inf)
        for step in range(1, count):
            newest = gather_points(xyz, rows[:, step - 1, None])
            to_nearest_chosen = to_nearest_chosen.minimum(squared_distances(newest, xyz)[:, 0])
            rows[:, step] = to_nearest_chosen.argmax(1)
    return rows


@torch.no_grad()
def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int, backend: Backend) -> Tensor:
    """(B, M, `count`) the first rows of `xyz` that lie in the ball round each centre.

    A ball with too few points is padded with its first.

    Args:
        xyz: (B, N, 3) the points.
        centres: (B, M, 3). Each is one of the points, so no ball is empty.
        radius: In metres.
        count: The rows in each group.
        backend: Whose kernel to use.
    """
    rows = torch.zeros(*centres.shape[:2], count, dtype=torch.int64, device=xyz.device)
    xyz = xyz.detach().float().contiguous()
    centres = centres.detach().float().contiguous()
    if backend.name == "numba":
        match_torch_threads()
        kernels.ball_query(xyz.numpy(), centres.numpy(), radius, rows.numpy())
    elif backend.uses_triton:
        from pvcap.model.ops.points import triton_kernels

        triton_kernels.ball_query(xyz.mT.contiguous(), centres, radius, rows)
    else:
        num_points = xyz.shape[1]
        centres_at_once = max(_MAX_DISTANCES_AT_ONCE // xyz[..., 0].numel(), 1)
        for groups, chunk in zip(
            rows.split(centres_at_once, 1), centres.split(centres_at_once, 1), strict=True
        ):
            is_inside = squared_distances(chunk, xyz) < radius**2
            row_if_inside = torch.arange(num_points, device=xyz.device).where(is_inside, num_points)
            first_rows = row_if_inside.topk(min(count, num_points), largest=False).values
            # `num_points` marks a point outside the ball. Pad every place, then fill what is found.
            groups[:] = first_rows[..., :1] % num_points
            filled = groups[..., :num_points]
            filled[:] = first_rows.where(first_rows < num_points, filled)
    return rows
