"""The CUDA back end that sorts rows by neighbour mask, sums in registers and writes once.

This is the masked implicit GEMM of spconv and FlexGEMM. The plain twin is `Backend.convolve`.

A Triton program takes a block of output rows with like masks, and a block of channels. It visits
only the offsets that one of those rows has. A coarse level has too few blocks to fill a GPU, so
several programs share a block's offsets (split-K), and a second kernel adds their sums.

Kernels wider than 3, weights for each group, and the weight's gradient use `TritonBackend`'s lists
of pairs. The gradient sums over rows, so masks would only add padding to it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.block_product import add_product, channel_block, product_arguments
from pvcap.model.ops.sparse.epilogue import epilogue_arguments, finish, store_output
from pvcap.model.ops.sparse.neighbour_table import neighbour_table
from pvcap.model.ops.sparse.norms import BatchNorm
from pvcap.model.ops.sparse.stencil import MAX_SMALL_VOLUME, Stencil
from pvcap.model.ops.sparse.triton_backend import TritonBackend

_BLOCK_ROWS = 64
_MASK_BITS = tl.constexpr(32)
_MIN_OFFSETS_PER_SPLIT = 3

MIN_PROGRAMS = 264
"""Offsets are split until a launch has about this many programs: two for each SM of an H100."""


class SortedBackend(TritonBackend):
    """`TritonBackend` without atomic sums in small kernels, and with half-precision activations."""

    name = "triton-sorted"

    def forward_kernel(
        self,
        x: Tensor,
        weight: Tensor,
        kernel_map: Stencil,
        norm: BatchNorm | None = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Convolve `x` with `weight` along `kernel_map`, then apply any `norm` and `residual`.

        See `TritonBackend`. The result has the type of `x`.
        """
        if not _has_masks(kernel_map):
            return super().forward_kernel(x, weight, kernel_map, norm, residual).to(x.dtype)

        table = neighbour_table(kernel_map)
        num_rows = len(table.order)
        volume, _, out_channels = weight.shape
        row_blocks = triton.cdiv(num_rows, _BLOCK_ROWS)
        channel_blocks = triton.cdiv(out_channels, channel_block(out_channels))
        wanted_splits = MIN_PROGRAMS // max(row_blocks * channel_blocks, 1)
        num_splits = max(min(wanted_splits, volume // _MIN_OFFSETS_PER_SPLIT), 1)
        if num_splits > 1:
            out = x.new_empty(num_splits, num_rows, out_channels, dtype=torch.float32)
            epilogue = epilogue_arguments(None, None)
        else:
            out = x.new_empty(num_rows, out_channels)
            epilogue = epilogue_arguments(norm, residual)

        with torch.cuda.device_of(x):
            _sorted_kernel[row_blocks, channel_blocks, num_splits](
                x,
                weight,
                out,
                table.input_rows,
                table.masks,
                table.order,
                **epilogue,
                num_rows=num_rows,
                VOLUME=volume,
                IS_MIRRORED=table.is_mirrored,
                TABLE_ROW_STRIDE=table.input_rows.stride(0),
                TABLE_OFFSET_STRIDE=table.input_rows.stride(1),
                BLOCK_ROWS=_BLOCK_ROWS,
                **product_arguments(weight),
            )
        return finish(out, x.dtype, norm, residual) if num_splits > 1 else out

    @contextmanager
    def temporary_sums(
        self, x: Tensor, weight: Tensor, stencil: Stencil
    ) -> Iterator[tuple[Tensor, bool]]:
        """Lend the convolution of `x` with `weight` along `stencil`. See `TritonBackend`."""
        yield self.forward_kernel(x, weight, stencil), False


def _has_masks(stencil: Stencil) -> bool:
    return stencil.volume <= MAX_SMALL_VOLUME and stencil.num_groups == 1


@triton.jit
def _offsets_of_split(row_masks: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Deal the offsets that any of the rows has among the splits: this one's mask, and count."""
    bit = tl.arange(0, _MASK_BITS)
    is_used = tl.max((row_masks[:, None] >> bit[None, :]) & 1, 0)
    is_dealt = (tl.cumsum(is_used, 0) % tl.num_programs(2) == tl.program_id(2)).to(tl.int32)
    is_used *= is_dealt
    return tl.sum(is_used << bit, 0), tl.sum(is_used, 0)


@triton.jit
def _lowest_bit(mask: tl.tensor) -> tl.tensor:
    """The index of the lowest set bit, which is the exponent of that power of two as a float32."""
    return ((mask & -mask).to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127


@triton.jit(do_not_specialize=["num_rows"])
def _sorted_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    input_rows: tl.tensor,
    masks: tl.tensor,
    order: tl.tensor,
    norm_weight: tl.tensor,
    norm_bias: tl.tensor,
    norm_mean: tl.tensor,
    norm_variance: tl.tensor,
    norm_eps: float,
    residual: tl.tensor,
    num_rows: int,
    VOLUME: tl.constexpr,
    IS_MIRRORED: tl.constexpr,
    TABLE_ROW_STRIDE: tl.constexpr,
    TABLE_OFFSET_STRIDE: tl.constexpr,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    MATRIX_STRIDE: tl.constexpr,
    IN_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Write one split's sums for a block of rows and channels to the (splits, rows, C) `out`."""
    rank = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    row = tl.load(order + rank, mask=rank < num_rows, other=0)
    row_masks = tl.load(masks + rank, mask=rank < num_rows, other=0)
    out_channel = (tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[:, None]
    offsets_left, num_offsets = _offsets_of_split(row_masks)

    # One loop covers offsets and channels, so that Triton can load ahead across both.
    IN_BLOCKS: tl.constexpr = (IN_CHANNELS + BLOCK_IN - 1) // BLOCK_IN
    sums = tl.zeros((BLOCK_OUT, BLOCK_ROWS), tl.float32)
    for step in range(num_offsets * IN_BLOCKS):
        offset = _lowest_bit(offsets_left)
        in_block = step % IN_BLOCKS
        in_channel = (in_block * BLOCK_IN + tl.arange(0, BLOCK_IN))[None, :]
        has_input = ((row_masks >> offset) & 1) != 0
        entry = input_rows + row * TABLE_ROW_STRIDE + offset * TABLE_OFFSET_STRIDE
        input_row = tl.load(entry, mask=has_input, other=0)
        matrix = weight + (VOLUME - 1 - offset if IS_MIRRORED else offset) * MATRIX_STRIDE
        sums = add_product(
            sums,
            x,
            matrix,
            input_row,
            has_input,
            in_channel,
            out_channel,
            IN_CHANNELS,
            OUT_CHANNELS,
            IN_STRIDE,
            OUT_STRIDE,
            PRECISION,
        )
        without_lowest = offsets_left & (offsets_left - 1)
        offsets_left = tl.where(in_block == IN_BLOCKS - 1, without_lowest, offsets_left)

    out_row = tl.program_id(2) * num_rows + row
    store_output(
        sums,
        out_row[None, :] * OUT_CHANNELS + out_channel,
        tl.minimum(out_channel, OUT_CHANNELS - 1),
        (rank < num_rows)[None, :] & (out_channel < OUT_CHANNELS),
        out,
        norm_weight,
        norm_bias,
        norm_mean,
        norm_variance,
        norm_eps,
        residual,
    )
