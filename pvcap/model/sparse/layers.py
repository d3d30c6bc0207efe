"""Layers on (voxels, channels) features. None has a bias: a norm follows each."""

import torch
from torch import Tensor, nn

from pvcap.model.sparse.grid import Grid, Pooling


class _Kernel(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, std: float = 0.02) -> None:
        super().__init__()
        self.size = size
        self.weight = nn.Parameter(torch.empty(size**3, inputs, outputs).normal_(std=std))


class Conv(_Kernel):
    """Submanifold convolution: its output has its input's voxels."""

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        return grid.backend.submanifold(x, self.weight, grid, self.size)


class Down(_Kernel):
    """A convolution whose stride is its size."""

    def forward(self, x: Tensor, pooling: Pooling) -> Tensor:
        return pooling.coarse.backend.down(x, self.weight, pooling)


class Up(_Kernel):
    """The transpose of `Down`, back onto the fine voxels."""

    def forward(self, x: Tensor, pooling: Pooling) -> Tensor:
        return pooling.coarse.backend.up(x, self.weight, pooling)


class Norm(nn.BatchNorm1d):
    """Batch norm that also takes a single voxel, which has no statistics of its own."""

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1:
            return super().forward(x)
        return nn.functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )
