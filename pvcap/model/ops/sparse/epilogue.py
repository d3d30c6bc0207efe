"""What a Triton convolution does with its sums: norm, residual, ReLU, and the one write.

The plain twin is the unfused path of `SparseConv.with_norm_relu`. Shapes: M rows, C channels.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.norms import BatchNorm

_BLOCK_VALUES = 1024


def epilogue_arguments(norm: BatchNorm | None, residual: Tensor | None) -> dict[str, Any]:
    """Name the arguments that a kernel passes on to `store_output`.

    Args:
        norm: A norm in evaluation mode, or None to write the sums as they are.
        residual: (M, C) features to add after the norm, if any.
    """
    return {
        "norm_weight": norm and norm.weight,
        "norm_bias": norm and norm.bias,
        "norm_mean": norm and norm.running_mean,
        "norm_variance": norm and norm.running_var,
        "norm_eps": norm.eps if norm else 0.0,
        "residual": None if residual is None else residual.contiguous(),
    }


def finish(
    partial_sums: Tensor,
    dtype: torch.dtype,
    norm: BatchNorm | None,
    residual: Tensor | None,
    clears_sums: bool = False,
) -> Tensor:
    """Add up partial sums and apply the epilogue, in one launch.

    Args:
        partial_sums: (parts, M, C) float32, contiguous.
        dtype: The output's type.
        norm: If given, the result is `relu(norm(sums) + residual)`.
        residual: (M, C) features, if any.
        clears_sums: Whether to leave zeros in `partial_sums`.

    Returns:
        (M, C) features.
    """
    num_parts, num_rows, num_channels = partial_sums.shape
    out = partial_sums.new_empty(num_rows, num_channels, dtype=dtype)
    with torch.cuda.device_of(out):
        _finish_kernel[(triton.cdiv(out.numel(), _BLOCK_VALUES),)](
            partial_sums,
            out,
            **epilogue_arguments(norm, residual),
            num_parts=num_parts,
            num_rows=num_rows,
            CHANNELS=num_channels,
            CLEARS_SUMS=clears_sums,
            BLOCK=_BLOCK_VALUES,
        )
    return out


@triton.jit
def store_output(
    sums: tl.tensor,
    position: tl.tensor,
    channel: tl.tensor,
    is_output: tl.tensor,
    out: tl.tensor,
    norm_weight: tl.tensor,
    norm_bias: tl.tensor,
    norm_mean: tl.tensor,
    norm_variance: tl.tensor,
    norm_eps: float,
    residual: tl.tensor,
) -> None:
    """Write `relu(norm(sums) + residual)`, or just the sums if the norm's pointers are None.

    Args:
        sums: A block of float32 sums.
        position: The index of each in the flattened output.
        channel: The channel of each, which is a valid one even where there is no output.
        is_output: Which of them to write.
        out: Points at the output.
        norm_weight: Points at the norm's (C,) weight.
        norm_bias: At its bias.
        norm_mean: At its running mean.
        norm_variance: At its running variance.
        norm_eps: Added to the variance.
        residual: Points at features of the output's shape, or is None.
    """
    if norm_weight is not None:
        variance = tl.load(norm_variance + channel).to(tl.float32)
        scale = tl.load(norm_weight + channel) * tl.rsqrt(variance + norm_eps)
        sums = (sums - tl.load(norm_mean + channel)) * scale + tl.load(norm_bias + channel)
        if residual is not None:
            sums += tl.load(residual + position, mask=is_output, other=0.0).to(tl.float32)
        sums = tl.where(sums < 0, 0.0, sums)  # NaN stays, as in torch
    tl.store(out + position, sums.to(out.dtype.element_ty), mask=is_output)


@triton.jit(do_not_specialize=["num_parts", "num_rows"])
def _finish_kernel(
    partial_sums: tl.tensor,
    out: tl.tensor,
    norm_weight: tl.tensor,
    norm_bias: tl.tensor,
    norm_mean: tl.tensor,
    norm_variance: tl.tensor,
    norm_eps: float,
    residual: tl.tensor,
    num_parts: int,
    num_rows: int,
    CHANNELS: tl.constexpr,
    CLEARS_SUMS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    position = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    num_values = tl.cast(num_rows, tl.int64) * CHANNELS
    is_output = position < num_values
    sums = tl.zeros((BLOCK,), tl.float32)
    for part in range(num_parts):
        part_sums = partial_sums + part * num_values + position
        sums += tl.load(part_sums, mask=is_output, other=0.0)
        if CLEARS_SUMS:
            tl.debug_barrier()  # the thread that clears a sum need not be the one that reads it
            tl.store(part_sums, 0.0, mask=is_output)
    store_output(
        sums,
        position,
        position % CHANNELS,
        is_output,
        out,
        norm_weight,
        norm_bias,
        norm_mean,
        norm_variance,
        norm_eps,
        residual,
    )
