"""Sampling and grouping among points, for batches of the shape (scenes, points, 3).

Each has a plain torch form, a Numba one for a CPU, and a Triton one for a GPU. They follow the
choice of the sparse convolution's back end.
"""

import torch
from torch import Tensor

from pvcap.model.ops.points import kernels
from pvcap.model.ops.sparse import Backend
from pvcap.model.ops.sparse.numba_backend import threads

_DISTANCES_AT_ONCE = 1 << 24


@torch.no_grad()
def farthest_point_sample(xyz: Tensor, count: int, backend: Backend) -> Tensor:
    """(B, count) rows: the first point, and then each time the one farthest from those so far."""
    rows, axes = _rows(xyz, count), xyz.detach().float().mT.contiguous()
    if backend.name == "numba":
        threads()
        kernels.farthest(axes.numpy(), rows.numpy())
    elif backend.name == "triton":
        from pvcap.model.ops.points import triton_kernels

        triton_kernels.farthest(axes, rows)
    else:
        nearest = torch.full_like(axes[:, 0], torch.inf)
        for k in range(1, count):
            nearest = nearest.minimum(
                _squared(gather_points(axes.mT, rows[:, k - 1, None]), axes.mT)[:, 0]
            )
            rows[:, k] = nearest.argmax(1)
    return rows


@torch.no_grad()
def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int, backend: Backend) -> Tensor:
    """(B, centres, count): the first rows within `radius`. The very first fills any gap.

    Each centre is one of the points.
    """
    rows = _rows(xyz, centres.shape[1], count)
    xyz, centres = xyz.detach().float().contiguous(), centres.detach().float().contiguous()
    if backend.name == "numba":
        threads()
        kernels.within(xyz.numpy(), centres.numpy(), radius, rows.numpy())
    elif backend.name == "triton":
        from pvcap.model.ops.points import triton_kernels

        triton_kernels.within(xyz.mT.contiguous(), centres, radius, rows)
    else:
        size, step = xyz.shape[1], max(_DISTANCES_AT_ONCE // xyz[..., 0].numel(), 1)
        for own, part in zip(rows.split(step, 1), centres.split(step, 1), strict=True):
            inside = _squared(part, xyz) < radius**2
            order = torch.arange(size, device=xyz.device).where(inside, size)
            first = order.topk(min(count, size), largest=False).values
            own[:] = first[..., :1] % size
            own[..., :size] = first.where(first < size, own[..., :size])
    return rows


def interpolate(xyz: Tensor, features: Tensor, queries: Tensor) -> Tensor:
    """(B, queries, C): the mean of the three nearest points' features, by inverse distance."""
    squared, rows = _squared(queries, xyz).topk(min(3, xyz.shape[1]), largest=False)
    weights = 1 / (squared.sqrt() + 1e-8)
    return (gather_points(features, rows) * (weights / weights.sum(2, True))[..., None]).sum(2)


def gather_points(values: Tensor, rows: Tensor) -> Tensor:
    """(B, N, C) and (B, …) -> (B, …, C). On a CPU its gradient is summed in a fixed order."""
    firsts = values.shape[1] * torch.arange(len(rows), device=rows.device)
    flat = (rows.flatten(1) + firsts[:, None]).flatten()
    return values.flatten(0, 1).index_select(0, flat).unflatten(0, rows.shape)


def _rows(xyz: Tensor, *shape: int) -> Tensor:
    return torch.zeros(len(xyz), *shape, dtype=torch.int64, device=xyz.device)


def _squared(a: Tensor, b: Tensor) -> Tensor:
    """(B, A, N) squared distances."""
    x, y, z = ((a[:, :, None, axis] - b[:, None, :, axis]).square() for axis in range(3))
    return x + y + z
