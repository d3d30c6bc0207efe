"""The CUDA back end, which gathers, multiplies and scatters in one Triton kernel.

The plain twins are `Backend.convolve` and the gradient that autograd derives from it.

A stencil's pairs of an input row and an output row are cut into segments. Each segment lies
within one kernel offset, and so uses one matrix of the weight. A Triton program takes one segment
and one block of channels.

Sums are atomic, so results vary between runs by rounding. Like cuDNN's convolutions, products
are in TF32 unless `torch.backends.cudnn.allow_tf32` is off, and under autocast in bf16 or fp16.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.errors import PvcapError
from pvcap.model.ops.sparse.epilogue import finish
from pvcap.model.ops.sparse.fused import FusedBackend
from pvcap.model.ops.sparse.grid import Pooling, VoxelGrid
from pvcap.model.ops.sparse.kernel_map import KernelMap
from pvcap.model.ops.sparse.key_search import halve_keys
from pvcap.model.ops.sparse.norms import BatchNorm
from pvcap.model.ops.sparse.pair_lists import pair_lists
from pvcap.model.ops.sparse.stencil import Stencil
from pvcap.model.ops.sparse.torch_backend import Backend

_FORWARD_SEGMENT_PAIRS = 128
_GRADIENT_SEGMENT_PAIRS = 2048

DOT_DEPTH = 32
"""The size of a block along the axis that a product sums over."""


class TritonBackend(FusedBackend):
    """Triton kernels for NVIDIA GPUs of the Ampere generation or later."""

    name = "triton"
    half_dtypes = (torch.bfloat16, torch.float16)
    rounds_weight = True
    uses_triton = True

    def submanifold_map(self, grid: VoxelGrid, kernel_size: int) -> Stencil:
        """Get the stencil of `kernel_size` from `grid` to itself. See `Backend`."""
        odd_size = kernel_size | 1  # the weight of an even size then fails `check_shapes`
        return _cached_stencil(grid, grid, odd_size, stride=1)

    def pooling_map(self, pooling: Pooling) -> Stencil:
        """Get the stencil down a `pooling`. See `Backend`."""
        return _cached_stencil(pooling.fine, pooling.coarse, pooling.stride, pooling.stride)

    def pool_cells(self, grid: VoxelGrid, stride: int) -> tuple[Tensor, Tensor]:
        """Merge cubes of `stride` cells of `grid`, as `Backend.pool_cells` does."""
        return halve_keys(grid.keys) if stride == 2 else super().pool_cells(grid, stride)

    def convolve(self, x: Tensor, weight: Tensor, kernel_map: KernelMap | Stencil) -> Tensor:
        """Convolve `x` with `weight`. A `kernel_map` that is no stencil runs in plain torch."""
        if isinstance(kernel_map, KernelMap):
            return Backend.convolve(self, x, weight, kernel_map)
        return super().convolve(x, weight, kernel_map)

    def infer(
        self, x: Tensor, weight: Tensor, stencil: Stencil, norm: BatchNorm, residual: Tensor | None
    ) -> Tensor:
        """Compute `relu(norm(convolved) + residual)`, without autograd.

        Args:
            x: (input rows, in_channels) features.
            weight: (K, in_channels, out_channels).
            stencil: The rows that each of the K matrices connects.
            norm: A norm of out_channels, in evaluation mode.
            residual: Features that broadcast to the output's shape, if any.

        Returns:
            (output rows, out_channels) features.

        Raises:
            PvcapError: If the shapes do not fit, since the kernels check no bounds.
        """
        stencil.check_shapes(x, weight)
        _, _, num_outputs = stencil.shape
        out_channels = weight.shape[2]
        if norm.num_features != out_channels:
            raise PvcapError(
                f"A norm of {norm.num_features} channels follows a sparse convolution of "
                f"{out_channels}. Give both the same width."
            )
        if residual is not None:
            residual = residual.expand(num_outputs, out_channels)
        x = x.to(self.operand_dtype(x)).contiguous()
        return self.forward_kernel(x, weight, stencil, norm, residual)

    def forward_kernel(
        self,
        x: Tensor,
        weight: Tensor,
        kernel_map: Stencil,
        norm: BatchNorm | None = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Convolve without autograd, and optionally apply a norm, a residual and ReLU.

        Args:
            x: (input rows, in_channels) features.
            weight: (K, in_channels, out_channels), of any floating type and strides.
            kernel_map: The rows that each of the K matrices connects.
            norm: If given, the result is `relu(norm(convolved) + residual)`.
            residual: Features of the output's shape. They count only with `norm`.

        Returns:
            (output rows, out_channels) float32 features.
        """
        _, in_channels, out_channels = weight.shape
        _, _, num_outputs = kernel_map.shape
        out = x.new_zeros(num_outputs, out_channels, dtype=torch.float32)
        # TF32 products are twice as fast with the input channels adjacent. But weights for each
        # group run to hundreds of megabytes, each read by few segments, so they are not copied.
        is_ready = weight.stride(1) == 1 and weight.dtype == x.dtype
        if kernel_map.num_groups == 1 and not is_ready:
            weight = weight.mT.to(x.dtype, copy=True, memory_format=torch.contiguous_format).mT
        pairs = pair_lists(kernel_map, _FORWARD_SEGMENT_PAIRS)
        block_out = channel_block(out_channels)
        programs = (len(pairs.segments), triton.cdiv(out_channels, block_out))
        with torch.cuda.device_of(x):
            _forward_kernel[programs](
                x,
                weight,
                out,
                *pairs,
                IN_CHANNELS=in_channels,
                OUT_CHANNELS=out_channels,
                MATRIX_STRIDE=weight.stride(0),
                IN_STRIDE=weight.stride(1),
                OUT_STRIDE=weight.stride(2),
                BLOCK_PAIRS=_FORWARD_SEGMENT_PAIRS,
                BLOCK_IN=min(DOT_DEPTH, channel_block(in_channels)),
                BLOCK_OUT=block_out,
                PRECISION=dot_precision(),
            )
        return out if norm is None else finish(out[None], out.dtype, norm, residual)

    def weight_gradient_kernel(self, x: Tensor, grad_out: Tensor, kernel_map: Stencil) -> Tensor:
        """Sum the outer products of `x` and `grad_out` along `kernel_map`. See `FusedBackend`."""
        num_matrices, _, _ = kernel_map.shape
        in_channels = x.shape[1]
        out_channels = grad_out.shape[1]
        grad_weight = x.new_zeros(num_matrices, in_channels, out_channels, dtype=torch.float32)
        pairs = pair_lists(kernel_map, _GRADIENT_SEGMENT_PAIRS)
        block_in = channel_block(in_channels)
        block_out = channel_block(out_channels)
        programs = (
            len(pairs.segments),
            triton.cdiv(in_channels, block_in),
            triton.cdiv(out_channels, block_out),
        )
        with torch.cuda.device_of(x):
            _weight_gradient_kernel[programs](
                x,
                grad_out,
                grad_weight,
                *pairs,
                IN_CHANNELS=in_channels,
                OUT_CHANNELS=out_channels,
                BLOCK_PAIRS=DOT_DEPTH,
                BLOCK_IN=block_in,
                BLOCK_OUT=block_out,
                PRECISION=dot_precision(),
            )
        return grad_weight


def _cached_stencil(inputs: VoxelGrid, outputs: VoxelGrid, size: int, stride: int) -> Stencil:
    cache_key = ("stencil", size, stride)
    if cache_key not in outputs.cache:
        outputs.cache[cache_key] = Stencil(
            inputs.keys, outputs.keys, size, stride, outputs.num_groups, outputs.scenes_per_group
        )
    return outputs.cache[cache_key]


def dot_precision() -> str:
    """TF32, or three TF32 products that together come close to float32."""
    return "tf32" if torch.backends.cudnn.allow_tf32 else "tf32x3"


def channel_block(num_channels: int) -> int:
    """The widest block that wastes at most a third of its work on padding `num_channels`."""
    for block in (128, 64, 32):
        padded_channels = block * -(-num_channels // block)
        if 3 * num_channels >= 2 * padded_channels:
            return block
    return 16  # the narrowest that `tl.dot` takes


@triton.jit
def _forward_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    input_rows: tl.tensor,
    output_rows: tl.tensor,
    segments: tl.tensor,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    MATRIX_STRIDE: tl.constexpr,
    IN_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    BLOCK_PAIRS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Add the products of one segment, for one block of output channels, to `out`.

    A segment is one block of pairs.
    """
    segment = segments + 3 * tl.program_id(0)
    if tl.load(segment + 1) >= tl.load(segment + 2):
        return
    pair = tl.load(segment + 1) + tl.arange(0, BLOCK_PAIRS)
    is_pair = pair < tl.load(segment + 2)
    input_row = tl.load(input_rows + pair, mask=is_pair, other=0).to(tl.int64)[:, None]
    out_channel = (tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[None, :]
    matrix = weight + tl.load(segment) * MATRIX_STRIDE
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
            matrix + out_channel * OUT_STRIDE + in_channel[:, None] * IN_STRIDE,
            mask=is_weight,
            other=0.0,
        ).to(x_block.dtype)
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
    if tl.load(segment + 1) >= tl.load(segment + 2):
        return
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
