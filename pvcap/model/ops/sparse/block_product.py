"""The product of a block of gathered rows and a block of a weight, on tensor cores.

Like cuDNN's convolutions, products are in TF32 unless `torch.backends.cudnn.allow_tf32` is off, and
under autocast in bf16 or fp16.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.tf32 import allows_tf32

DOT_DEPTH = 32
"""The size of a block along the axis that a product sums over."""

_TF32_BITS = tl.constexpr(-1 << 13)  # the bits of a float32 that tensor cores read


def dot_precision() -> str:
    """TF32, or three TF32 products that together come close to float32."""
    return "tf32" if allows_tf32() else "tf32x3"


def channel_block(num_channels: int) -> int:
    """The widest block that wastes at most a third of its work on padding `num_channels`."""
    for block in (128, 64, 32):
        padded_channels = block * -(-num_channels // block)
        if 3 * num_channels >= 2 * padded_channels:
            return block
    return 16  # the narrowest that `tl.dot` takes


def product_arguments(weight: Tensor) -> dict[str, Any]:
    """Name the constants of a kernel that calls `add_product` with a (K, in, out) `weight`."""
    _, in_channels, out_channels = weight.shape
    return {
        "IN_CHANNELS": in_channels,
        "OUT_CHANNELS": out_channels,
        "MATRIX_STRIDE": weight.stride(0),
        "IN_STRIDE": weight.stride(1),
        "OUT_STRIDE": weight.stride(2),
        "BLOCK_IN": min(DOT_DEPTH, channel_block(in_channels)),
        "BLOCK_OUT": channel_block(out_channels),
        "PRECISION": dot_precision(),
    }


@triton.jit
def add_product(
    sums: tl.tensor,
    x: tl.tensor,
    matrix: tl.tensor,
    input_row: tl.tensor,
    has_input: tl.tensor,
    in_channel: tl.tensor,
    out_channel: tl.tensor,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    IN_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """Add the transpose of `x[input_row] @ matrix` to `sums`, for a block of input channels.

    From shared memory, Hopper reads a TF32 operand only with the summed axis adjacent, which a
    weight's is not. But it takes the left operand from registers too. So the weight goes on the
    left, and is rounded on the way, which puts it in registers. It then needs no transposed copy.

    Args:
        sums: (output channels, rows) float32.
        x: Points at contiguous features.
        matrix: Points at one matrix of the weight, of any floating type.
        input_row: (rows,) rows of `x`.
        has_input: (rows,) which of them count.
        in_channel: (1, input channels) indices, which may run past the last channel.
        out_channel: (output channels, 1) indices, likewise.
        IN_CHANNELS: The number of the matrix's rows.
        OUT_CHANNELS: The number of its columns.
        IN_STRIDE: The stride between its rows.
        OUT_STRIDE: The stride between its columns.
        PRECISION: What `dot_precision` gave.
    """
    x_block = tl.load(
        x + input_row.to(tl.int64)[:, None] * IN_CHANNELS + in_channel,
        mask=has_input[:, None] & (in_channel < IN_CHANNELS),
        other=0.0,
    )
    weight_block = tl.load(
        matrix + out_channel * OUT_STRIDE + in_channel * IN_STRIDE,
        mask=(out_channel < OUT_CHANNELS) & (in_channel < IN_CHANNELS),
        other=0.0,
    ).to(x_block.dtype)
    if x_block.dtype == tl.float32:  # noqa: SIM102 (Triton 3.3 and older refuse a chain of three)
        if PRECISION == "tf32" and IN_STRIDE != 1:
            bits = weight_block.to(tl.int32, bitcast=True) & _TF32_BITS
            weight_block = bits.to(tl.float32, bitcast=True)
    return tl.dot(weight_block, tl.trans(x_block), sums, input_precision=PRECISION)
