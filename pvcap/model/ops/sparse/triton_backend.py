"""The CUDA back end, which gathers, multiplies and scatters in one Triton kernel.

The plain twins are `Backend.convolve` and the gradient that autograd derives from it.

A kernel map's pairs of an input row and an output row are cut into segments. Each segment lies
within one kernel offset, and so uses one matrix of the weight. A Triton program takes one segment
and one block of channels.

Sums are atomic, so results vary between runs by rounding. Like cuDNN's convolutions, products
are in TF32 unless `torch.backends.cudnn.allow_tf32` is off, and under autocast in bf16 or fp16.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.fused import FusedBackend
from pvcap.model.ops.sparse.kernel_map import KernelMap

_FORWARD_SEGMENT_PAIRS = 128
_GRADIENT_SEGMENT_PAIRS = 2048
_DOT_DEPTH = 32  # the size of a block along the axis that a product sums over


class TritonBackend(FusedBackend):
    """Triton kernels for NVIDIA GPUs of the Ampere generation or later."""

    name = "triton"
    half_dtypes = (torch.bfloat16, torch.float16)

    def forward_kernel(self, x: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
        """Convolve `x` with `weight` along `kernel_map`, without autograd. See `FusedBackend`."""
        _, in_channels, out_channels = weight.shape
        out = x.new_zeros(kernel_map.num_outputs, out_channels, dtype=torch.float32)
        transposed_weight = weight.mT.contiguous()  # TF32 products are twice as fast in this order
        segments = _segments(kernel_map, _FORWARD_SEGMENT_PAIRS)
        block_out = _channel_block(out_channels)
        programs = (len(segments), triton.cdiv(out_channels, block_out))
        with torch.cuda.device_of(x):
            _forward_kernel[programs](
                x,
                transposed_weight,
                out,
                kernel_map.input_rows,
                kernel_map.output_rows,
                segments,
                IN_CHANNELS=in_channels,
                OUT_CHANNELS=out_channels,
                BLOCK_PAIRS=_FORWARD_SEGMENT_PAIRS,
                BLOCK_IN=min(_DOT_DEPTH, _channel_block(in_channels)),
                BLOCK_OUT=block_out,
                PRECISION=_dot_precision(),
            )
        return out

    def weight_gradient_kernel(self, x: Tensor, grad_out: Tensor, kernel_map: KernelMap) -> Tensor:
        """Sum the outer products of `x` and `grad_out` along `kernel_map`. See `FusedBackend`."""
        num_offsets = len(kernel_map.pair_counts)
        in_channels = x.shape[1]
        out_channels = grad_out.shape[1]
        grad_weight = x.new_zeros(num_offsets, in_channels, out_channels, dtype=torch.float32)
        segments = _segments(kernel_map, _GRADIENT_SEGMENT_PAIRS)
        block_in = _channel_block(in_channels)
        block_out = _channel_block(out_channels)
        programs = (
            len(segments),
            triton.cdiv(in_channels, block_in),
            triton.cdiv(out_channels, block_out),
        )
        with torch.cuda.device_of(x):
            _weight_gradient_kernel[programs](
                x,
                grad_out,
                grad_weight,
                kernel_map.input_rows,
                kernel_map.output_rows,
                segments,
                IN_CHANNELS=in_channels,
                OUT_CHANNELS=out_channels,
                BLOCK_PAIRS=_DOT_DEPTH,
                BLOCK_IN=block_in,
                BLOCK_OUT=block_out,
                PRECISION=_dot_precision(),
            )
        return grad_weight


def _dot_precision() -> str:
    """TF32, or three TF32 products that together come close to float32."""
    return "tf32" if torch.backends.cudnn.allow_tf32 else "tf32x3"


def _channel_block(num_channels: int) -> int:
    """The widest block of channels that wastes no more than a third of its work on padding."""
    for block in (128, 64, 32):
        padded_channels = block * -(-num_channels // block)
        if 3 * num_channels >= 2 * padded_channels:
            return block
    return 16  # the narrowest that `tl.dot` takes


def _segments(kernel_map: KernelMap, max_pairs: int) -> Tensor:
    """(segments, 3) int64: each segment's kernel offset, first pair, and end of pairs."""
    if max_pairs not in kernel_map.cache:
        pair_counts = np.array(kernel_map.pair_counts)
        offset_ends = pair_counts.cumsum()
        offset_starts = offset_ends - pair_counts
        segment_counts = -(-pair_counts // max_pairs)  # for each offset, rounded up
        first_segments = segment_counts.cumsum() - segment_counts

        offsets = np.arange(len(pair_counts)).repeat(segment_counts)
        index_in_offset = np.arange(len(offsets)) - first_segments[offsets]
        starts = offset_starts[offsets] + index_in_offset * max_pairs
        ends = np.minimum(starts + max_pairs, offset_ends[offsets])
        segments = torch.from_numpy(np.stack([offsets, starts, ends], axis=1))
        kernel_map.cache[max_pairs] = segments.to(kernel_map.input_rows.device, non_blocking=True)
    return kernel_map.cache[max_pairs]


@triton.jit
def _forward_kernel(
    x: tl.tensor,
    transposed_weight: tl.tensor,
    out: tl.tensor,
    input_rows: tl.tensor,
    output_rows: tl.tensor,
    segments: tl.tensor,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    BLOCK_PAIRS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Add the products of one segment, for one block of output channels, to `out`.

    `transposed_weight` is (offsets, OUT_CHANNELS, IN_CHANNELS). A segment is one block of pairs.
    """
    segment = segments + 3 * tl.program_id(0)
    pair = tl.load(segment + 1) + tl.arange(0, BLOCK_PAIRS)
    is_pair = pair < tl.load(segment + 2)
    input_row = tl.load(input_rows + pair, mask=is_pair, other=0).to(tl.int64)[:, None]
    out_channel = (tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[None, :]
    matrix = transposed_weight + tl.load(segment) * (IN_CHANNELS * OUT_CHANNELS)
    sums = tl.zeros((BLOCK_PAIRS, BLOCK_OUT), tl.float32)
    for start in range(0, IN_CHANNELS, BLOCK_IN):
        in_channel = start + tl.arange(0, BLOCK_IN)
        x_block = tl.load(
            x + input_row * IN_CHANNELS + in_channel[None, :],
            mask=in_channel[None, :] < IN_CHANNELS,
            other=0.0,
        )
        is_weight = (in_channel[:, None] < IN_CHANNELS) & (out_channel < OUT_CHANNELS)
        weight_block = tl.load(
            matrix + out_channel * IN_CHANNELS + in_channel[:, None], mask=is_weight, other=0.0
        )
        sums = tl.dot(x_block, weight_block, sums, input_precision=PRECISION)
    output_row = tl.load(output_rows + pair, mask=is_pair, other=0).to(tl.int64)[:, None]
    tl.atomic_add(
        out + output_row * OUT_CHANNELS + out_channel,
        sums,
        mask=is_pair[:, None] & (out_channel < OUT_CHANNELS),
        sem="relaxed",
    )


@triton.jit
def _weight_gradient_kernel(
    x: tl.tensor,
    grad_out: tl.tensor,
    grad_weight: tl.tensor,
    input_rows: tl.tensor,
    output_rows: tl.tensor,
    segments: tl.tensor,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    BLOCK_PAIRS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Add the outer products of one segment to one block of its matrix in `grad_weight`."""
    segment = segments + 3 * tl.program_id(0)
    end_pair = tl.load(segment + 2)
    in_channel = (tl.program_id(1) * BLOCK_IN + tl.arange(0, BLOCK_IN))[:, None]
    out_channel = (tl.program_id(2) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[None, :]
    sums = tl.zeros((BLOCK_IN, BLOCK_OUT), tl.float32)
    for start in range(tl.load(segment + 1), end_pair, BLOCK_PAIRS):
        pair = start + tl.arange(0, BLOCK_PAIRS)
        is_pair = pair < end_pair
        input_row = tl.load(input_rows + pair, mask=is_pair, other=0).to(tl.int64)[None, :]
        output_row = tl.load(output_rows + pair, mask=is_pair, other=0).to(tl.int64)[:, None]
        transposed_x_block = tl.load(
            x + input_row * IN_CHANNELS + in_channel,
            mask=is_pair[None, :] & (in_channel < IN_CHANNELS),
            other=0.0,
        )
        grad_block = tl.load(
            grad_out + output_row * OUT_CHANNELS + out_channel,
            mask=is_pair[:, None] & (out_channel < OUT_CHANNELS),
            other=0.0,
        )
        sums = tl.dot(transposed_x_block, grad_block, sums, input_precision=PRECISION)
    matrix = grad_weight + tl.load(segment) * (IN_CHANNELS * OUT_CHANNELS)
    tl.atomic_add(
        matrix + in_channel * OUT_CHANNELS + out_channel,
        sums,
        mask=(in_channel < IN_CHANNELS) & (out_channel < OUT_CHANNELS),
        sem="relaxed",
    )
