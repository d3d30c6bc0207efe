"""Swin3D's attention within windows, with its contextual relative signal encoding (cRSE).

A voxel attends to the voxels in its window, which is a cube of cells. Each voxel has a signal: its
position, and optionally its appearance, which is its colour and normal. For a query voxel i and a
key voxel j, the difference in each component of the signal is quantised, and picks a row of a
learned table. The sum of those rows is three encodings, which change the attention like this:

    logit = q_i · (k_j + query_encoding) + k_j · key_encoding
    value = v_j + value_encoding

Here q is already scaled. `_attend_plain` does this in torch, and is the twin of `kernels`.

Shapes: M voxels, S components of the signal, D the width, H heads, P pairs of voxels.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.utils.checkpoint import checkpoint

from pvcap.model.ops.attention import kernels
from pvcap.model.ops.sparse import VoxelGrid
from pvcap.model.ops.threads import match_torch_threads

_BINS_PER_VOXEL = 4  # table rows for each voxel of difference in position
_BINS_PER_UNIT = 8  # table rows for a difference of 1 in colour or normal
_APPEARANCE_SPAN = 4  # a channel lies from -1 to 1, so a difference lies from -2 to 2

VALUES_AT_ONCE = 1 << 26
"""The number of pairs times channels in one chunk of the plain form, which bounds its memory."""


def table_sizes(window_size: int, appearance_channels: int) -> list[int]:
    """Count the table rows that each component of the signal needs.

    Args:
        window_size: The side of a window, in voxels.
        appearance_channels: The number of channels of colour and normal: 0, 3 or 6.

    Returns:
        The number of rows for x, y and z, and then for each channel of appearance.
    """
    position_rows = 2 * window_size * _BINS_PER_VOXEL
    appearance_rows = _APPEARANCE_SPAN * _BINS_PER_UNIT
    return [position_rows] * 3 + [appearance_rows] * appearance_channels


@dataclass(frozen=True, eq=False)
class Windows:
    """A grid's voxels, divided into windows. All attention layers on those windows can share it.

    Attributes:
        order: (M,) int64 rows of the voxels, sorted by window.
        starts: (windows + 1,) int64 start of each window in `order`, and then M.
        signal: (M, S) float32 signal of the voxels in `order`, scaled so that 1 is one table row.
        table_starts: (S + 1,) int64 first table row of each component, and then the total.
        use_numba: Whether attention runs on the Numba kernels, and not in plain torch.
    """

    order: Tensor
    starts: Tensor
    signal: Tensor
    table_starts: Tensor
    use_numba: bool

    @classmethod
    def from_grid(
        cls, grid: VoxelGrid, xyz: Tensor, appearance: Tensor, window_size: int, shift: int
    ) -> Self:
        """Divide a grid into windows.

        Args:
            grid: The M voxels.
            xyz: (M, 3) float32 position of a point in each voxel, counted in this grid's voxels.
            appearance: (M, 0), (M, 3) or (M, 6) float32 colour and normal, from -1 to 1.
            window_size: The side of a window, in voxels.
            shift: How many voxels to add to each cell first. Swin alternates 0 and half a window.
        """
        window_cells = (grid.cells + shift) // window_size
        _, window_of_voxel = VoxelGrid.from_cells(grid.scene, window_cells, grid.backend)
        order = window_of_voxel.argsort(stable=True)
        voxel_counts = torch.bincount(window_of_voxel)
        signal = torch.cat([xyz * _BINS_PER_VOXEL, appearance * _BINS_PER_UNIT], dim=1)
        row_counts = table_sizes(window_size, appearance.shape[1])
        return cls(
            order=order,
            starts=torch.cat([voxel_counts.new_zeros(1), voxel_counts.cumsum(0)]),
            signal=signal[order],
            table_starts=order.new_tensor([0, *row_counts]).cumsum(0),
            use_numba=grid.backend.name == "numba",
        )


def window_attention(qkv: Tensor, tables: Tensor, windows: Windows, num_heads: int) -> Tensor:
    """Apply multi-head self-attention within each window, in float32.

    Nothing is saved for each pair of voxels: the backward pass computes the pairs again.

    Args:
        qkv: (M, 3 × D) queries, keys and values, in the grid's order. Queries are not yet scaled.
        tables: (sum of `table_sizes`, 3 × D) float32 query, key and value encodings.
        windows: The windows of the M voxels.
        num_heads: The number of heads, which divides D.

    Returns:
        (M, D) float32 features, in the grid's order.
    """
    width = qkv.shape[1] // 3
    with torch.autocast(qkv.device.type, enabled=False):
        scale = qkv.new_ones(3 * width, dtype=torch.float32)
        scale[:width] = (width // num_heads) ** -0.5
        qkv = qkv.index_select(0, windows.order) * scale
        if windows.use_numba:
            out = _NumbaAttention.apply(qkv, tables, windows, num_heads)
        else:
            out = _attend_in_chunks(qkv, tables, windows, num_heads)
        return torch.empty_like(out).index_copy(0, windows.order, out)


def _attend_in_chunks(qkv: Tensor, tables: Tensor, windows: Windows, num_heads: int) -> Tensor:
    """Run `_attend_plain` on a few whole windows at a time, with gradient checkpointing."""
    voxel_counts = windows.starts.diff()
    chunk_of_window = voxel_counts.square().cumsum(0) * qkv.shape[1] // VALUES_AT_ONCE
    _, windows_per_chunk = torch.unique_consecutive(chunk_of_window, return_counts=True)
    chunk_starts = windows.starts[[0, *windows_per_chunk.cumsum(0).tolist()]].tolist()
    voxels_per_chunk = [end - start for start, end in pairwise(chunk_starts)]
    chunks = zip(
        qkv.split(voxels_per_chunk),
        windows.signal.split(voxels_per_chunk),
        voxel_counts.split(windows_per_chunk.tolist()),
        strict=True,
    )
    outputs = [
        checkpoint(
            _attend_plain,
            chunk_qkv,
            chunk_signal,
            chunk_voxel_counts,
            tables,
            windows.table_starts,
            num_heads,
            use_reentrant=False,
            preserve_rng_state=False,
        )
        for chunk_qkv, chunk_signal, chunk_voxel_counts in chunks
    ]
    return torch.cat(outputs)


def _pairs_within_windows(voxel_counts: Tensor) -> tuple[Tensor, Tensor]:
    """The (P,) query and (P,) key rows of all pairs, in consecutive windows of these sizes."""
    keys_per_query = voxel_counts.repeat_interleave(voxel_counts)
    first_key = (voxel_counts.cumsum(0) - voxel_counts).repeat_interleave(voxel_counts)
    first_pair = keys_per_query.cumsum(0) - keys_per_query
    query_rows = torch.repeat_interleave(keys_per_query)
    pairs = torch.arange(len(query_rows), device=query_rows.device)
    return query_rows, pairs - (first_pair - first_key)[query_rows]


def _attend_plain(
    qkv: Tensor,
    signal: Tensor,
    voxel_counts: Tensor,
    tables: Tensor,
    table_starts: Tensor,
    num_heads: int,
) -> Tensor:
    """Attend within consecutive windows of `voxel_counts` voxels, with all pairs in memory."""
    i, j = _pairs_within_windows(voxel_counts)

    num_bins = table_starts.diff()
    bins = (signal[i] - signal[j]).floor().long() + num_bins // 2  # (P, S)
    table_rows = bins.clamp(min=0).minimum(num_bins - 1) + table_starts[:-1]
    encodings = embedding_bag(table_rows, tables, mode="sum").unflatten(1, (3, num_heads, -1))
    query_encoding, key_encoding, value_encoding = encodings.unbind(1)  # each (P, H, D / H)

    q, k, v = qkv.unflatten(1, (3, num_heads, -1)).unbind(1)
    q_i = q.index_select(0, i)
    k_j = k.index_select(0, j)
    logits = (q_i * (k_j + query_encoding) + k_j * key_encoding).sum(2)  # (P, H)

    # A softmax over each query's pairs, whose division comes after the sum of the values.
    zeros = logits.new_zeros(len(qkv), num_heads)
    query_of_logit = i[:, None].expand_as(logits)
    max_logit = zeros.scatter_reduce(0, query_of_logit, logits.detach(), "amax", include_self=False)
    weights = (logits - max_logit[i]).exp()
    weighted_values = weights[..., None] * (v.index_select(0, j) + value_encoding)
    value_sums = torch.zeros_like(v).index_add(0, i, weighted_values)
    weight_sums = zeros.index_add(0, i, weights)
    return (value_sums / weight_sums[..., None]).flatten(1)


class _NumbaAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, tables: Tensor, windows: Windows, num_heads: int) -> Tensor:
        ctx.save_for_backward(qkv, tables)
        ctx.windows = windows
        ctx.num_heads = num_heads
        out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
        inputs = _kernel_inputs(qkv, tables, windows, num_heads)
        kernels.forward(inputs, match_torch_threads(), out.numpy())
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        qkv, tables = ctx.saved_tensors
        grad_qkv = torch.zeros_like(qkv)
        grad_tables = tables.new_zeros(match_torch_threads(), *tables.shape)
        inputs = _kernel_inputs(qkv, tables, ctx.windows, ctx.num_heads)
        grad_out = grad_out.contiguous()
        kernels.backward(inputs, grad_out.numpy(), grad_qkv.numpy(), grad_tables.numpy())
        return grad_qkv, grad_tables.sum(0), None, None


def _kernel_inputs(
    qkv: Tensor, tables: Tensor, windows: Windows, num_heads: int
) -> kernels.AttentionInputs:
    return kernels.AttentionInputs(
        qkv=qkv.detach().contiguous().numpy(),
        tables=tables.detach().contiguous().numpy(),
        window_starts=windows.starts.contiguous().numpy(),
        signal=windows.signal.detach().contiguous().numpy(),
        table_starts=windows.table_starts.contiguous().numpy(),
        num_heads=num_heads,
    )
