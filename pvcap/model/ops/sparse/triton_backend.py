"""The CUDA back end, which gathers, multiplies and scatters in one Triton kernel.

The plain twins are `Backend.convolve` and the gradient that autograd derives from it.

A stencil's pairs of an input row and an output row are cut into segments. Each segment lies
within one kernel offset, and so uses one matrix of the weight. A Triton program takes one segment
and one block of channels.

Sums are atomic, so results vary between runs by rounding.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.errors import PvcapError
from pvcap.model.ops.sparse.block_product import (
    DOT_DEPTH,
    add_product,
    channel_block,
    dot_precision,
    product_arguments,
)
from pvcap.model.ops.sparse.epilogue import finish
from pvcap.model.ops.sparse.fused import FusedBackend
from pvcap.model.ops.sparse.gradient_buffer import GradientBuffer
from pvcap.model.ops.sparse.grid import Pooling, VoxelGrid
from pvcap.model.ops.sparse.kernel_map import ConvolutionMap, KernelMap
from pvcap.model.ops.sparse.key_search import parent_keys
from pvcap.model.ops.sparse.norms import BatchNorm
from pvcap.model.ops.sparse.pair_lists import find_segment, pair_lists
from pvcap.model.ops.sparse.stencil import Stencil
from pvcap.model.ops.sparse.torch_backend import Backend
from pvcap.model.ops.sparse.training_layer import TrainingLayer

_FORWARD_SEGMENT_PAIRS = 128
_GRADIENT_SEGMENT_PAIRS = 2048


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
        return torch.unique(parent_keys(grid.keys, stride), return_inverse=True)

    def convolve(self, x: Tensor, weight: Tensor, kernel_map: ConvolutionMap) -> Tensor:
        """Convolve `x` with `weight`. A `kernel_map` that is no stencil runs in plain torch."""
        if isinstance(kernel_map, KernelMap):
            return Backend.convolve(self, x, weight, kernel_map)
        assert isinstance(kernel_map, Stencil)
        _reserve_gradient(weight, kernel_map)
        return super().convolve(x, weight, kernel_map)

    def with_norm_relu(
        self, x: Tensor, weight: Tensor, stencil: Stencil, norm: BatchNorm, residual: Tensor | None
    ) -> Tensor:
        """Compute `relu(norm(convolved) + residual)`.

        Args:
            x: (input rows, in_channels) features.
            weight: (K, in_channels, out_channels).
            stencil: The rows that each of the K matrices connects.
            norm: A norm of out_channels. Only in training mode are there gradients.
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
        if norm.training:
            _reserve_gradient(weight, stencil)
            parameters = weight, norm.weight, norm.bias
            return TrainingLayer.apply(x, *parameters, residual, stencil, norm, self)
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
            (output rows, out_channels) features: float32, or with `norm` of the type of `x`.
        """
        if norm is not None:
            with _shared_sums(x, weight, kernel_map) as sums:
                return finish(sums[None], x.dtype, norm, residual, clears_sums=True)
        _, _, num_outputs = kernel_map.shape
        out = x.new_zeros(num_outputs, weight.shape[2], dtype=torch.float32)
        _add_convolution(x, weight, kernel_map, out)
        return out

    @contextmanager
    def temporary_sums(
        self, x: Tensor, weight: Tensor, stencil: Stencil
    ) -> Iterator[tuple[Tensor, bool]]:
        """Lend the convolution of `x` with `weight` along `stencil`, without autograd.

        Yields:
            (output rows, out_channels) sums, and whether the borrower must leave zeros in them.
        """
        with _shared_sums(x, weight, stencil) as sums:
            yield sums, True

    def weight_gradient_kernel(self, x: Tensor, grad_out: Tensor, kernel_map: Stencil) -> Tensor:
        """Sum the outer products of `x` and `grad_out` along `kernel_map`. See `FusedBackend`."""
        num_matrices, _, _ = kernel_map.shape
        in_channels = x.shape[1]
        out_channels = grad_out.shape[1]
        shape = (num_matrices, in_channels, out_channels)
        grad_weight = _gradient_buffer(kernel_map).take(shape, x.device)
        pairs = pair_lists(kernel_map)
        block_in = channel_block(in_channels)
        block_out = channel_block(out_channels)
        programs = (
            pairs.count_segments(_GRADIENT_SEGMENT_PAIRS),
            triton.cdiv(in_channels, block_in),
            triton.cdiv(out_channels, block_out),
        )
        with torch.cuda.device_of(x):
            _weight_gradient_kernel[programs](
                x,
                grad_out,
                grad_weight,
                *pairs,
                pairs.matrix_starts.stride(0),
                NUM_MATRICES=num_matrices,
                SEGMENT_PAIRS=_GRADIENT_SEGMENT_PAIRS,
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
            inputs.keys,
            outputs.keys,
            size,
            stride,
            outputs.num_groups,
            outputs.scenes_per_group,
            outputs.workspace,
        )
    return outputs.cache[cache_key]


def _gradient_buffer(stencil: Stencil) -> GradientBuffer:
    """The one that all the layers of a U-Net share."""
    if "gradients" not in stencil.workspace:
        stencil.workspace["gradients"] = GradientBuffer()
    return stencil.workspace["gradients"]


def _reserve_gradient(weight: Tensor, stencil: Stencil) -> None:
    if weight.requires_grad and torch.is_grad_enabled():
        _gradient_buffer(stencil).reserve(weight)


@contextmanager
def _shared_sums(x: Tensor, weight: Tensor, stencil: Stencil) -> Iterator[Tensor]:
    """Convolve into the one buffer of a U-Net's layers. The caller leaves zeros in it.

    It is out of the workspace while it holds sums, so an exception cannot leave any there.
    """
    _, _, num_outputs = stencil.shape
    size = num_outputs * weight.shape[2]
    zeros = stencil.workspace.pop("zeros", None)
    if zeros is None or len(zeros) < size:
        zeros = x.new_zeros(size, dtype=torch.float32)
    sums = zeros[:size].view(num_outputs, weight.shape[2])
    _add_convolution(x, weight, stencil, sums)
    yield sums
    stencil.workspace["zeros"] = zeros


def _add_convolution(x: Tensor, weight: Tensor, stencil: Stencil, sums: Tensor) -> None:
    num_matrices, _, out_channels = weight.shape
    pairs = pair_lists(stencil)
    num_segments = pairs.count_segments(_FORWARD_SEGMENT_PAIRS)
    with torch.cuda.device_of(x):
        _forward_kernel[num_segments, triton.cdiv(out_channels, channel_block(out_channels))](
            x,
            weight,
            sums,
            *pairs,
            pairs.matrix_starts.stride(0),
            NUM_MATRICES=num_matrices,
            BLOCK_PAIRS=_FORWARD_SEGMENT_PAIRS,
            **product_arguments(weight),
        )


@triton.jit(do_not_specialize=["starts_stride"])
def _forward_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    input_rows: tl.tensor,
    output_rows: tl.tensor,
    matrix_starts: tl.tensor,
    starts_stride: int,
    NUM_MATRICES: tl.constexpr,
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
    index, first_pair, end_pair = find_segment(
        matrix_starts, starts_stride, NUM_MATRICES, BLOCK_PAIRS
    )
    if first_pair >= end_pair:
        return
    pair = first_pair + tl.arange(0, BLOCK_PAIRS)
    is_pair = pair < end_pair
    input_row = tl.load(input_rows + pair, mask=is_pair, other=0)
    out_channel = (tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[:, None]
    matrix = weight + index * MATRIX_STRIDE
    sums = tl.zeros((BLOCK_OUT, BLOCK_PAIRS), tl.float32)
    for start in range(0, IN_CHANNELS, BLOCK_IN):
        in_channel = (start + tl.arange(0, BLOCK_IN))[None, :]
        sums = add_product(
            sums,
            x,
            matrix,
            input_row,
            is_pair,
            in_channel,
            out_channel,
            IN_CHANNELS,
            OUT_CHANNELS,
            IN_STRIDE,
            OUT_STRIDE,
            PRECISION,
        )
    output_row = tl.load(output_rows + pair, mask=is_pair, other=0).to(tl.int64)[None, :]
    tl.atomic_add(
        out + output_row * OUT_CHANNELS + out_channel,
        sums,
        mask=is_pair[None, :] & (out_channel < OUT_CHANNELS),
        sem="relaxed",
    )


@triton.jit(do_not_specialize=["starts_stride"])
def _weight_gradient_kernel(
    x: tl.tensor,
    grad_out: tl.tensor,
    grad_weight: tl.tensor,
    input_rows: tl.tensor,
    output_rows: tl.tensor,
    matrix_starts: tl.tensor,
    starts_stride: int,
    NUM_MATRICES: tl.constexpr,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    SEGMENT_PAIRS: tl.constexpr,
    BLOCK_PAIRS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Add the outer products of one segment to one block of its matrix in `grad_weight`."""
    index, first_pair, end_pair = find_segment(
        matrix_starts, starts_stride, NUM_MATRICES, SEGMENT_PAIRS
    )
    if first_pair >= end_pair:
        return
    in_channel = (tl.program_id(1) * BLOCK_IN + tl.arange(0, BLOCK_IN))[:, None]
    out_channel = (tl.program_id(2) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[None, :]
    sums = tl.zeros((BLOCK_IN, BLOCK_OUT), tl.float32)
    for start in range(first_pair, end_pair, BLOCK_PAIRS):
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
    matrix = grad_weight + index * (IN_CHANNELS * OUT_CHANNELS)
    tl.atomic_add(
        matrix + in_channel * OUT_CHANNELS + out_channel,
        sums,
        mask=(in_channel < IN_CHANNELS) & (out_channel < OUT_CHANNELS),
        sem="relaxed",
    )
