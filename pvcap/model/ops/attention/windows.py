"""Swin3D's attention within windows, with its contextual relative signal encoding.

Of voxels i and j in one window, each part of the signal picks a table row by its difference. The
rows' sum is (a, b, c). With q scaled, the logit is q_i·k_j + q_i·a + k_j·b, and the value v_j + c.
"""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.utils.checkpoint import checkpoint

from pvcap.model.ops.attention import kernels as window_kernels
from pvcap.model.ops.sparse import Grid
from pvcap.model.ops.sparse.numba_backend import threads

_STEPS_PER_VOXEL, _STEPS_PER_UNIT = 4, 8
VALUES_AT_ONCE = 1 << 26
"""Pairs times channels, in one chunk of the plain way."""


def table_sizes(window: int, looks: int) -> list[int]:
    """The rows for each part of the signal: x, y and z, then colour and normal from -1 to 1."""
    return [2 * window * _STEPS_PER_VOXEL] * 3 + [4 * _STEPS_PER_UNIT] * looks


class Windows(NamedTuple):
    order: Tensor
    """(M,): the voxels, with each window's together."""
    starts: Tensor
    """(windows + 1,), in that order."""
    signal: Tensor
    """(M, parts) float32, in that order, and in table rows."""
    limits: Tensor
    """(parts + 1,): where each part's rows start."""
    fused: bool

    @classmethod
    def of(cls, grid: Grid, xyz: Tensor, looks: Tensor, size: int, shift: int) -> Self:
        """`xyz` is in the grid's own voxels."""
        _, window = Grid.of(grid.scene, (grid.cells + shift) // size, grid.backend)
        order, counts = window.argsort(stable=True), torch.bincount(window)
        signal = torch.cat([xyz * _STEPS_PER_VOXEL, looks * _STEPS_PER_UNIT], 1)[order]
        limits = order.new_tensor([0, *table_sizes(size, looks.shape[1])]).cumsum(0)
        starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        return cls(order, starts, signal, limits, grid.backend.name == "numba")


def attend(qkv: Tensor, tables: Tensor, windows: Windows, heads: int) -> Tensor:
    """(M, 3 × width) -> (M, width). Nothing is kept for a pair: the gradient works it out again."""
    width = qkv.shape[1] // 3
    with torch.autocast(qkv.device.type, enabled=False):
        scale = qkv.new_ones(3 * width, dtype=torch.float32)
        scale[:width] = (width // heads) ** -0.5
        qkv = qkv.index_select(0, windows.order) * scale
        out = (_Fused.apply if windows.fused else _in_chunks)(qkv, tables, windows, heads)
        return torch.empty_like(out).index_copy(0, windows.order, out)


def _in_chunks(qkv: Tensor, tables: Tensor, windows: Windows, heads: int) -> Tensor:
    """The plain way, for any device: whole windows at a time."""
    sizes = windows.starts.diff()
    chunk = sizes.square().cumsum(0) * qkv.shape[1] // VALUES_AT_ONCE
    counts = torch.unique_consecutive(chunk, return_counts=True)[1]
    edges = windows.starts[[0, *counts.cumsum(0).tolist()]].tolist()
    rows = [last - first for first, last in pairwise(edges)]
    parts = zip(
        qkv.split(rows), windows.signal.split(rows), sizes.split(counts.tolist()), strict=True
    )
    return torch.cat(
        [
            checkpoint(
                _plain,
                *part,
                tables,
                windows.limits,
                heads,
                use_reentrant=False,
                preserve_rng_state=False,
            )
            for part in parts
        ]
    )


def _plain(
    qkv: Tensor, signal: Tensor, sizes: Tensor, tables: Tensor, limits: Tensor, heads: int
) -> Tensor:
    size, first = sizes.repeat_interleave(sizes), (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
    i = torch.repeat_interleave(size)
    j = torch.arange(len(i), device=i.device) - (size.cumsum(0) - size - first)[i]
    steps = (signal[i] - signal[j]).floor().long() + limits.diff() // 2
    rows = steps.clamp(min=0).minimum(limits.diff() - 1) + limits[:-1]
    a, b, c = embedding_bag(rows, tables, mode="sum").unflatten(1, (3, heads, -1)).unbind(1)
    q, k, v = qkv.unflatten(1, (3, heads, -1)).unbind(1)
    q, k = q.index_select(0, i), k.index_select(0, j)
    logits = (q * (k + a) + k * b).sum(2)
    zeros, index = logits.new_zeros(len(qkv), heads), i[:, None].expand_as(logits)
    top = zeros.scatter_reduce(0, index, logits.detach(), "amax", include_self=False)
    weights = (logits - top[i]).exp()
    summed = torch.zeros_like(v).index_add(0, i, weights[..., None] * (v.index_select(0, j) + c))
    return (summed / zeros.index_add(0, i, weights)[..., None]).flatten(1)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, tables: Tensor, windows: Windows, heads: int) -> Tensor:
        ctx.save_for_backward(qkv, tables)
        ctx.windows, ctx.heads = windows, heads
        out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
        window_kernels.forward(_given(qkv, tables, windows, heads), threads(), out.numpy())
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        qkv, tables = ctx.saved_tensors
        for_qkv, for_tables = torch.zeros_like(qkv), tables.new_zeros(threads(), *tables.shape)
        outputs = gradient.contiguous().numpy(), for_qkv.numpy(), for_tables.numpy()
        window_kernels.backward(_given(qkv, tables, ctx.windows, ctx.heads), *outputs)
        return for_qkv, for_tables.sum(0), None, None


def _given(qkv: Tensor, tables: Tensor, windows: Windows, heads: int) -> window_kernels.Given:
    tensors = qkv, tables, windows.starts, windows.signal, windows.limits
    return window_kernels.Given._make(
        [*(own.detach().contiguous().numpy() for own in tensors), heads]
    )
