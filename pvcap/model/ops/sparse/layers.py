"""Sparse convolutions, and a linear layer, on features with a row for each voxel.

Shapes: M voxels.
"""

from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn

from pvcap.model.ops.sparse.grid import Pooling, VoxelGrid
from pvcap.model.ops.sparse.kernel_map import KernelMap
from pvcap.model.ops.sparse.norms import BatchNorm
from pvcap.model.ops.sparse.numba_backend import NumbaBackend
from pvcap.model.ops.unmodified import is_hooked

if TYPE_CHECKING:
    from pvcap.model.ops.sparse.triton_backend import TritonBackend


class SparseConv(nn.Module):
    """The base class of the three sparse convolutions. None has a bias, since a norm follows each.

    Args:
        in_channels: The number of channels of the input.
        out_channels: The number of channels of the output.
        kernel_size: The side of the cubic kernel, in voxels.
        num_groups: The number of groups of scenes that have separate weights. It must be the
            grid's `num_groups`. Channels are never grouped.
        std: The standard deviation of the initial weights, which are normally distributed.

    Attributes:
        weight: (kernel_size³ × num_groups, in_channels, out_channels), a matrix for each kernel
            offset and group. Offsets are in x, y, z order, and the groups of one are together.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        num_groups: int = 1,
        std: float = 0.02,
    ) -> None:
        super().__init__()
        self.kernel_size: int = kernel_size
        weight = torch.empty(kernel_size**3 * num_groups, in_channels, out_channels)
        self.weight: nn.Parameter = nn.Parameter(weight.normal_(std=std))

    def with_norm_relu(
        self,
        x: Tensor,
        grid_or_pooling: VoxelGrid | Pooling,
        norm: BatchNorm,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Compute `relu(norm(self(x, grid_or_pooling)) + residual)`.

        On the Numba and Triton back ends, in evaluation mode and without gradients, all of that is
        fused. On Triton it is also fused in training mode, in a job of one process. The layers run
        one by one otherwise, and also if this layer or the norm has a hook, or the norm is not
        exactly a `BatchNorm` with weights and running statistics.

        Args:
            x: (input voxels, in_channels) features.
            grid_or_pooling: The second argument of this layer's `forward`.
            norm: The norm of the convolution's output.
            residual: (output voxels, out_channels) features to add before the ReLU, if any.

        Returns:
            (output voxels, out_channels) features.
        """
        if isinstance(grid_or_pooling, Pooling):
            backend = grid_or_pooling.coarse.backend
        else:
            backend = grid_or_pooling.backend

        is_inference = not (norm.training or torch.is_grad_enabled())
        if isinstance(backend, NumbaBackend) and is_inference and self._can_fuse(norm):
            kernel_map = self._kernel_map(grid_or_pooling)
            kernel_map.check_shapes(x, self.weight)
            assert norm.running_mean is not None and norm.running_var is not None
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            shift = norm.bias - scale * norm.running_mean
            dtype = backend.operand_dtype(x)
            return backend.forward_kernel(
                x.to(dtype),
                self.weight.to(dtype),
                kernel_map,
                scale_and_shift=torch.stack([scale, shift]).float(),
                residual=None if residual is None else residual.float(),
            )

        if backend.uses_triton and self._can_fuse(norm):
            stencil = self._kernel_map(grid_or_pooling)
            _, _, num_outputs = stencil.shape
            if is_inference or norm.uses_own_batch(num_outputs):
                fused_layer = cast("TritonBackend", backend).with_norm_relu
                return fused_layer(x, self.weight, stencil, norm, residual)

        x = norm(self(x, grid_or_pooling))
        if residual is not None:
            x.add_(residual)
        return x.relu_()

    def _can_fuse(self, norm: BatchNorm) -> bool:
        """Whether the norm is a plain one, and nothing needs the layers called."""
        if type(norm) is not BatchNorm:
            return False
        return norm.affine and norm.track_running_stats and not is_hooked(self, norm)

    def _kernel_map(self, grid_or_pooling: Any, /) -> Any:
        """The `ConvolutionMap` that `forward` follows."""
        raise NotImplementedError


class SubmanifoldConv(SparseConv):
    """A convolution of stride 1 whose output has the same voxels as its input.

    It equals a dense, zero-padded `conv3d` that is read only at the occupied voxels, so the grid
    stays as sparse as it was. The arguments are those of `SparseConv`, with an odd `kernel_size`.
    """

    def forward(self, x: Tensor, grid: VoxelGrid) -> Tensor:
        """Convolve features on a grid.

        Args:
            x: (M, in_channels) features.
            grid: Their M voxels.

        Returns:
            (M, out_channels) features on the same voxels.
        """
        return grid.backend.submanifold_conv(x, self.weight, grid, self.kernel_size)

    def _kernel_map(self, grid: VoxelGrid, /) -> Any:
        return grid.backend.submanifold_map(grid, self.kernel_size)


class StridedConv(SparseConv):
    """A convolution that downsamples, with a stride equal to its kernel size.

    The arguments are those of `SparseConv`.
    """

    def forward(self, x: Tensor, pooling: Pooling) -> Tensor:
        """Convolve features from a fine grid onto a coarse one.

        Args:
            x: (len(grid), in_channels) features on the fine grid.
            pooling: `grid.pooling(kernel_size)`.

        Returns:
            (len(pooling.coarse), out_channels) features.
        """
        return pooling.coarse.backend.strided_conv(x, self.weight, pooling)

    def _kernel_map(self, pooling: Pooling, /) -> Any:
        return pooling.coarse.backend.pooling_map(pooling)


class TransposedConv(SparseConv):
    """The transpose of `StridedConv`, which upsamples onto the voxels that were pooled.

    The arguments are those of `SparseConv`.
    """

    def forward(self, x: Tensor, pooling: Pooling) -> Tensor:
        """Convolve features from a coarse grid back onto the fine one.

        Args:
            x: (len(pooling.coarse), in_channels) features.
            pooling: `grid.pooling(kernel_size)`, where `grid` is the fine grid.

        Returns:
            (len(grid), out_channels) features.
        """
        return pooling.coarse.backend.transposed_conv(x, self.weight, pooling)

    def _kernel_map(self, pooling: Pooling, /) -> Any:
        return pooling.coarse.backend.pooling_map(pooling).transposed()


class Linear(nn.Linear):
    """`torch.nn.Linear` for inputs whose number of rows changes with every batch.

    In bf16 on a CPU, torch compiles a new kernel for every number of rows, which takes longer than
    the product. So under autocast on a CPU this layer runs as a sparse convolution of size 1.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layer to each row.

        Args:
            x: (M, in_features) features.

        Returns:
            (M, out_features) features.
        """
        if not (x.is_cpu and torch.is_autocast_enabled("cpu")):
            return super().forward(x)
        num_rows = len(x)
        rows = torch.arange(num_rows, dtype=torch.int32)
        identity = KernelMap(
            rows, rows, pair_counts=[num_rows], num_inputs=num_rows, num_outputs=num_rows
        )
        out = NumbaBackend().convolve(x, self.weight.T[None], identity)
        return out if self.bias is None else out + self.bias
