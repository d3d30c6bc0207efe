"""A batch norm in training mode, with a residual and ReLU, in two Triton kernels each way.

The plain twin is the unfused path of `SparseConv.with_norm_relu`. The first kernel of each pair
sums over the rows, and leaves one partial sum for each program. Every program of the second adds
those up, and then writes its rows. So nothing is atomic, and nothing needs clearing beforehand.

Shapes: M rows, C channels, P programs along the rows.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.block_product import channel_block
from pvcap.model.ops.sparse.norms import BatchNorm

_BLOCK_VALUES = 4096
_NUM_WARPS = 8
_MAX_ROW_PROGRAMS = 264  # two for each SM of an H100


class NormOutputs(NamedTuple):
    """The result of the forward pass, with what the backward pass needs."""

    out: Tensor
    """(M, C) `relu(norm(sums) + residual)`."""
    standardised: Tensor
    """(M, C) the sums, with each channel at a mean of 0 and a variance of 1."""
    scale: Tensor
    """(C,) float32: the norm's weight, over each channel's standard deviation."""


def norm_relu(
    sums: Tensor, dtype: torch.dtype, norm: BatchNorm, residual: Tensor | None, clears_sums: bool
) -> NormOutputs:
    """Normalise by the batch's statistics, and update the norm's running ones.

    Args:
        sums: (M, C) contiguous, with M above 1.
        dtype: The output's type.
        norm: It has weights, running statistics and a momentum.
        residual: (M, C) features to add before the ReLU, if any.
        clears_sums: Whether to leave zeros in `sums`.
    """
    programs, sizes = _launch_sizes(sums)
    num_channels = sums.shape[1]
    partial_sums = sums.new_empty(programs[0], 2, num_channels, dtype=torch.float32)
    pivot = partial_sums.new_empty(num_channels)
    outputs = NormOutputs(
        out=torch.empty_like(sums, dtype=dtype),
        standardised=torch.empty_like(sums, dtype=dtype),
        scale=torch.empty_like(pivot),
    )
    with torch.cuda.device_of(sums):
        _moments_kernel[programs](sums, partial_sums, pivot, **sizes)
        _norm_relu_kernel[programs](
            sums,
            partial_sums,
            pivot,
            None if residual is None else residual.contiguous(),
            *outputs,
            norm.weight,
            norm.bias,
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.momentum,
            CLEARS_SUMS=clears_sums,
            **sizes,
        )
    return outputs


def norm_relu_gradients(
    grad_out: Tensor, outputs: NormOutputs, has_residual: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The gradients of the sums, the norm's weight, its bias and any residual.

    Args:
        grad_out: (M, C) the gradient of `outputs.out`.
        outputs: From `norm_relu`.
        has_residual: Whether that had one.
    """
    out, standardised, scale = outputs
    programs, sizes = _launch_sizes(out)
    inputs = grad_out.contiguous(), out, standardised
    partial_sums = scale.new_empty(programs[0], 2, len(scale))
    gradients = (
        torch.empty_like(out),
        torch.empty_like(scale),
        torch.empty_like(scale),
        torch.empty_like(out) if has_residual else None,
    )
    with torch.cuda.device_of(out):
        _gradient_sums_kernel[programs](*inputs, partial_sums, **sizes)
        _norm_gradient_kernel[programs](*inputs, partial_sums, scale, *gradients, **sizes)
    return gradients


def _launch_sizes(features: Tensor) -> tuple[tuple[int, int], dict[str, Any]]:
    """The programs along the rows and the channels, and the sizes that all four kernels take."""
    num_rows, num_channels = features.shape
    block_channels = channel_block(num_channels)
    block_rows = _BLOCK_VALUES // block_channels
    programs = (
        min(triton.cdiv(num_rows, block_rows), _MAX_ROW_PROGRAMS),
        triton.cdiv(num_channels, block_channels),
    )
    return programs, {
        "num_rows": num_rows,
        "CHANNELS": num_channels,
        "BLOCK_ROWS": block_rows,
        "BLOCK_CHANNELS": block_channels,
        "num_warps": _NUM_WARPS,
    }


@triton.jit
def _channels(BLOCK_CHANNELS: tl.constexpr) -> tl.tensor:
    """(1, BLOCK_CHANNELS) this program's channels, which may run past the last."""
    return (tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS))[None, :]


@triton.jit
def _block_at(
    first_row: int,
    num_rows: int,
    channel: tl.tensor,
    CHANNELS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The flat positions of a block of a (`num_rows`, CHANNELS) table, and which are within it."""
    row = (first_row + tl.arange(0, BLOCK_ROWS))[:, None]
    return row.to(tl.int64) * CHANNELS + channel, (row < num_rows) & (channel < CHANNELS)


@triton.jit
def _store_partial_sums(
    partial_sums: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    channel: tl.tensor,
    CHANNELS: tl.constexpr,
) -> None:
    """Write the column sums of two blocks to this program's row of the (P, 2, C) `partial_sums`."""
    target = partial_sums + tl.program_id(0) * 2 * CHANNELS + channel
    tl.store(target, tl.sum(first, 0)[None, :], mask=channel < CHANNELS)
    tl.store(target + CHANNELS, tl.sum(second, 0)[None, :], mask=channel < CHANNELS)


@triton.jit
def _total_sums(
    partial_sums: tl.tensor, channel: tl.tensor, CHANNELS: tl.constexpr, BLOCK_ROWS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The two sums of each `channel`, over all that `_store_partial_sums` wrote."""
    first = tl.zeros(channel.shape, tl.float32)
    second = tl.zeros(channel.shape, tl.float32)
    for start in range(0, tl.num_programs(0), BLOCK_ROWS):
        program = (start + tl.arange(0, BLOCK_ROWS))[:, None]
        source = partial_sums + program * 2 * CHANNELS + channel
        is_sum = (program < tl.num_programs(0)) & (channel < CHANNELS)
        first += tl.sum(tl.load(source, mask=is_sum, other=0.0), 0)[None, :]
        second += tl.sum(tl.load(source + CHANNELS, mask=is_sum, other=0.0), 0)[None, :]
    return first, second


@triton.jit(do_not_specialize=["num_rows"])
def _moments_kernel(
    sums: tl.tensor,
    partial_sums: tl.tensor,
    pivot: tl.tensor,
    num_rows: int,
    CHANNELS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Sum each row's offset from the `pivot`, and its square.

    The pivot is the first row. Offsets from zero would lose a small variance beside a large mean.
    """
    channel = _channels(BLOCK_CHANNELS)
    first_row = tl.load(sums + channel, mask=channel < CHANNELS, other=0.0).to(tl.float32)
    offsets = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    squares = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    for start in range(tl.program_id(0) * BLOCK_ROWS, num_rows, tl.num_programs(0) * BLOCK_ROWS):
        position, is_value = _block_at(start, num_rows, channel, CHANNELS, BLOCK_ROWS)
        values = tl.load(sums + position, mask=is_value, other=0.0).to(tl.float32)
        offset = tl.where(is_value, values - first_row, 0.0)
        offsets += offset
        squares += offset * offset
    _store_partial_sums(partial_sums, offsets, squares, channel, CHANNELS)
    tl.store(pivot + channel, first_row, mask=(channel < CHANNELS) & (tl.program_id(0) == 0))


@triton.jit
def _move_towards(
    average: tl.tensor, value: tl.tensor, momentum: float, is_written: tl.tensor
) -> None:
    """Update the running `average` that is pointed at."""
    old = tl.load(average, mask=is_written, other=0.0)
    tl.store(average, old + momentum * (value - old), mask=is_written)


@triton.jit(do_not_specialize=["num_rows"])
def _norm_relu_kernel(
    sums: tl.tensor,
    partial_sums: tl.tensor,
    pivot: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    standardised: tl.tensor,
    scale: tl.tensor,
    norm_weight: tl.tensor,
    norm_bias: tl.tensor,
    running_mean: tl.tensor,
    running_variance: tl.tensor,
    eps: float,
    momentum: float,
    num_rows: int,
    CLEARS_SUMS: tl.constexpr,
    CHANNELS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Write the fields of `NormOutputs`. `residual` may be None."""
    channel = _channels(BLOCK_CHANNELS)
    is_channel = channel < CHANNELS
    offsets, squares = _total_sums(partial_sums, channel, CHANNELS, BLOCK_ROWS)
    mean_offset = offsets / num_rows
    first_row = tl.load(pivot + channel, mask=is_channel, other=0.0)
    variance = tl.abs(squares / num_rows - mean_offset * mean_offset)  # rounding may give < 0
    inverse_std = tl.rsqrt(variance + eps)
    weight = tl.load(norm_weight + channel, mask=is_channel, other=0.0)
    bias = tl.load(norm_bias + channel, mask=is_channel, other=0.0)

    is_written = is_channel & (tl.program_id(0) == 0)
    tl.store(scale + channel, weight * inverse_std, mask=is_written)
    _move_towards(running_mean + channel, first_row + mean_offset, momentum, is_written)
    unbiased_variance = variance * num_rows / (num_rows - 1)
    _move_towards(running_variance + channel, unbiased_variance, momentum, is_written)

    for start in range(tl.program_id(0) * BLOCK_ROWS, num_rows, tl.num_programs(0) * BLOCK_ROWS):
        position, is_value = _block_at(start, num_rows, channel, CHANNELS, BLOCK_ROWS)
        values = tl.load(sums + position, mask=is_value, other=0.0).to(tl.float32)
        if CLEARS_SUMS:
            tl.debug_barrier()  # the thread that clears a sum need not be the one that reads it
            tl.store(sums + position, 0.0, mask=is_value)
        values = (values - first_row - mean_offset) * inverse_std
        tl.store(standardised + position, values, mask=is_value)
        values = values * weight + bias
        if residual is not None:
            values += tl.load(residual + position, mask=is_value, other=0.0).to(tl.float32)
        tl.store(out + position, tl.where(values < 0, 0.0, values), mask=is_value)


@triton.jit
def _load_through_relu(
    grad_out: tl.tensor,
    out: tl.tensor,
    standardised: tl.tensor,
    position: tl.tensor,
    is_value: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """A float32 block of the gradient before the ReLU, and that block of `standardised`."""
    gradient = tl.load(grad_out + position, mask=is_value, other=0.0).to(tl.float32)
    is_cut_off = tl.load(out + position, mask=is_value, other=0.0) <= 0
    values = tl.load(standardised + position, mask=is_value, other=0.0).to(tl.float32)
    return tl.where(is_cut_off, 0.0, gradient), values


@triton.jit(do_not_specialize=["num_rows"])
def _gradient_sums_kernel(
    grad_out: tl.tensor,
    out: tl.tensor,
    standardised: tl.tensor,
    partial_sums: tl.tensor,
    num_rows: int,
    CHANNELS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Sum the gradients of the norm's weight and of its bias."""
    channel = _channels(BLOCK_CHANNELS)
    of_weight = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    of_bias = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    for start in range(tl.program_id(0) * BLOCK_ROWS, num_rows, tl.num_programs(0) * BLOCK_ROWS):
        position, is_value = _block_at(start, num_rows, channel, CHANNELS, BLOCK_ROWS)
        gradient, values = _load_through_relu(grad_out, out, standardised, position, is_value)
        of_weight += gradient * values
        of_bias += gradient
    _store_partial_sums(partial_sums, of_weight, of_bias, channel, CHANNELS)


@triton.jit(do_not_specialize=["num_rows"])
def _norm_gradient_kernel(
    grad_out: tl.tensor,
    out: tl.tensor,
    standardised: tl.tensor,
    partial_sums: tl.tensor,
    scale: tl.tensor,
    grad_sums: tl.tensor,
    grad_weight: tl.tensor,
    grad_bias: tl.tensor,
    grad_residual: tl.tensor,
    num_rows: int,
    CHANNELS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Write the four gradients. `grad_residual` may be None."""
    channel = _channels(BLOCK_CHANNELS)
    is_channel = channel < CHANNELS
    of_weight, of_bias = _total_sums(partial_sums, channel, CHANNELS, BLOCK_ROWS)
    is_written = is_channel & (tl.program_id(0) == 0)
    tl.store(grad_weight + channel, of_weight, mask=is_written)
    tl.store(grad_bias + channel, of_bias, mask=is_written)

    factor = tl.load(scale + channel, mask=is_channel, other=0.0)
    through_mean = of_bias / num_rows
    through_variance = of_weight / num_rows
    for start in range(tl.program_id(0) * BLOCK_ROWS, num_rows, tl.num_programs(0) * BLOCK_ROWS):
        position, is_value = _block_at(start, num_rows, channel, CHANNELS, BLOCK_ROWS)
        gradient, values = _load_through_relu(grad_out, out, standardised, position, is_value)
        if grad_residual is not None:
            tl.store(grad_residual + position, gradient, mask=is_value)
        gradient -= through_mean + values * through_variance
        tl.store(grad_sums + position, gradient * factor, mask=is_value)
