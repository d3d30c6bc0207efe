"""Layers on (voxels, channels) features. None has a bias: a norm follows each."""

from typing import Any

import torch
from torch import Tensor, nn

from pvcap.model import ranks
from pvcap.model.ops.sparse.grid import Grid, Pairs, Pooling
from pvcap.model.ops.sparse.numba_backend import NumbaBackend
from pvcap.model.ops.stock import is_hooked


class _Kernel(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, size: int, groups: int = 1, std: float = 0.02
    ) -> None:
        super().__init__()
        self.size = size
        self.weight = nn.Parameter(torch.empty(size**3 * groups, inputs, outputs).normal_(std=std))

    def pairs(self, where: Any) -> Pairs:
        raise NotImplementedError

    def activated(self, x: Tensor, where: Any, norm: "Norm", *residual: Tensor) -> Tensor:
        """relu(norm(self(x)) + residual). For inference on a CPU, that is one kernel."""
        backend = getattr(where, "coarse", where).backend
        is_plain = norm.training or torch.is_grad_enabled() or type(norm) is not Norm
        if is_plain or not isinstance(backend, NumbaBackend) or is_hooked(self, norm):
            x = norm(self(x, where))
            return (x.add_(*residual) if residual else x).relu_()
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        ending = torch.stack([scale, norm.bias - scale * norm.running_mean]), *residual
        return backend.product(
            x.float(), self.weight, self.pairs(where), *map(Tensor.float, ending)
        )


class Conv(_Kernel):
    """Submanifold convolution: its output has its input's voxels."""

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        return grid.backend.submanifold(x, self.weight, grid, self.size)

    def pairs(self, where: Grid) -> Pairs:
        return where.neighbours(self.size)


class Down(_Kernel):
    """A convolution whose stride is its size."""

    def forward(self, x: Tensor, pooling: Pooling) -> Tensor:
        return pooling.coarse.backend.down(x, self.weight, pooling)

    def pairs(self, where: Pooling) -> Pairs:
        return where.pairs


class Up(_Kernel):
    """The transpose of `Down`, back onto the fine voxels."""

    def forward(self, x: Tensor, pooling: Pooling) -> Tensor:
        return pooling.coarse.backend.up(x, self.weight, pooling)

    def pairs(self, where: Pooling) -> Pairs:
        return where.pairs.transposed()


class Linear(nn.Linear):
    """For one row for each voxel. In bf16 on a CPU, it is a convolution of size 1.

    There torch compiles a new kernel for every number of rows, which takes longer than the product.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and torch.is_autocast_enabled("cpu")):
            return super().forward(x)
        rows = torch.arange(len(x), dtype=torch.int32)
        pairs = Pairs(rows, rows, [len(x)], len(x), len(x))
        product = NumbaBackend().convolve(x, self.weight.T[None], pairs)
        return product if self.bias is None else product + self.bias


class Norm(nn.BatchNorm1d):
    """Batch norm that also takes a single voxel, which has no statistics of its own.

    Its statistics are those of all the job's processes. torch's own does that only on a GPU.
    """

    def forward(self, x: Tensor) -> Tensor:
        if self.training and ranks.world() > 1:
            return self._synchronised(x.float())
        if len(x) > 1:
            return super().forward(x)
        return nn.functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )

    def _synchronised(self, x: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        variance, mean = (moment.double() for moment in torch.var_mean(x, 0, correction=0))
        moments = torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
        size, sums, squares = ranks.total(moments * len(x))
        mean, variance = (sums / size).float(), (squares / size - (sums / size).square()).float()
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_((variance * size / (size - 1)).detach().float(), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        return torch.addcmul(self.bias - mean * scale, x, scale)


class GroupedNorm(nn.Module):
    """A batch norm of its own for each of a grid's groups, all in one pass."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, groups: int, momentum: float = 0.1, eps: float = 1e-5) -> None:
        super().__init__()
        self.momentum, self.eps = momentum, eps
        # Flat, like any norm's, so that the optimiser spares them weight decay.
        self.weight = nn.Parameter(torch.ones(groups * width))
        self.bias = nn.Parameter(torch.zeros(groups * width))
        self.register_buffer("running_mean", torch.zeros(groups, width))
        self.register_buffer("running_var", torch.ones(groups, width))

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        # Products with the membership matrix sum over a group, and spread a group's value.
        with torch.autocast(x.device.type, enabled=False):
            member, mean, variance = grid.membership, self.running_mean, self.running_var
            sizes = member.sum(0)[:, None]
            if self.training:
                sums = ranks.total(torch.cat([member.T @ x.float(), sizes], 1))
                sizes = sums[:, -1:].detach()
                mean = sums[:, :-1] / sizes.clamp(min=1)
            centred = x - member @ mean
            if self.training:
                variance = ranks.total(member.T @ centred.square()) / sizes.clamp(min=1)
                rate, unbiased = self.momentum * (sizes > 1), sizes / (sizes - 1).clamp(min=1)
                self.running_mean.lerp_(mean.detach(), rate)
                self.running_var.lerp_(variance.detach() * unbiased, rate)
            scale = self.weight.view_as(mean) * (variance + self.eps).rsqrt()
            return torch.addcmul(member @ self.bias.view_as(mean), centred, member @ scale)
