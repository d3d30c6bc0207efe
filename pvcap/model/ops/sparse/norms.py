"""Batch norms for features with a row for each voxel, in one process or across several.

Shapes: M voxels, C channels, G groups.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pvcap.model.ops.sparse.grid import VoxelGrid


class BatchNorm(nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`, with the same arguments, that also trains on a single voxel.

    It can take its statistics over all the processes of a job, on any device, where
    `torch.nn.SyncBatchNorm` needs GPUs. `synchronise_batch_norms` turns that on.

    Leave `affine` and `track_running_stats` on, and give `momentum` as a number. Synchronising
    relies on them, and `SparseConv.with_norm_relu` fuses only such a norm. It leaves
    `num_batches_tracked` alone, since only `momentum=None` needs that count.
    """

    sum_over_processes: Callable[[Tensor], Tensor] | None = None
    """A differentiable all-reduce that sums a tensor over all processes. None means one process."""

    def forward(self, x: Tensor) -> Tensor:
        """Normalise each channel.

        Args:
            x: (M, C) features.

        Returns:
            (M, C) features.
        """
        if self.training and self.sum_over_processes is not None:
            return self._normalise_across_processes(x.float(), self.sum_over_processes)
        has_variance = len(x) > 1  # for a single voxel, the running statistics stand in
        if has_variance and (self.momentum is None or not self.track_running_stats):
            return super().forward(x)
        return nn.functional.batch_norm(
            x,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            training=self.training and has_variance,
            momentum=self.momentum or 0.0,
            eps=self.eps,
        )

    def uses_own_batch(self, num_rows: int) -> bool:
        """Whether `num_rows` would be normalised by their statistics alone, with a set momentum."""
        is_alone = self.sum_over_processes is None
        return self.training and is_alone and num_rows > 1 and self.momentum is not None

    def _normalise_across_processes(
        self, x: Tensor, sum_over_processes: Callable[[Tensor], Tensor]
    ) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        # One all-reduce carries all three moments. They are float64, since the variance is then
        # the difference of two numbers that may be close.
        local_variance, local_mean = torch.var_mean(x, 0, correction=0)
        local_variance = local_variance.double()
        local_mean = local_mean.double()
        moments = [torch.ones_like(local_mean), local_mean, local_variance + local_mean.square()]
        count, sums, sums_of_squares = sum_over_processes(torch.stack(moments) * len(x))
        mean = (sums / count).float()
        variance = (sums_of_squares / count - (sums / count).square()).float()

        unbiased_variance = variance * count / (count - 1)
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(unbiased_variance.detach().float(), self.momentum)

        scale = self.weight * (variance + self.eps).rsqrt()
        return torch.addcmul(self.bias - mean * scale, x, scale)


class GroupedBatchNorm(nn.Module):
    """A separate batch norm for each group of a `VoxelGrid`, all computed in one pass.

    A group is a run of the batch's scenes that has weights of its own. Channels are not grouped.

    Args:
        num_features: The number of channels, C.
        num_groups: The grid's `num_groups`.
        momentum: The weight of each batch in the running statistics.
        eps: Added to the variance before its square root is taken.
    """

    running_mean: Tensor
    """(num_groups, C). A group with under two voxels in a batch leaves its row unchanged."""
    running_var: Tensor
    """(num_groups, C), likewise."""
    sum_over_processes: Callable[[Tensor], Tensor] | None = None
    """A differentiable all-reduce that sums a tensor over all processes. None means one process."""

    def __init__(
        self, num_features: int, num_groups: int, momentum: float = 0.1, eps: float = 1e-5
    ) -> None:
        super().__init__()
        self.momentum = momentum
        self.eps = eps
        # Flat, like any norm's, so that the optimiser spares them weight decay.
        self.weight = nn.Parameter(torch.ones(num_groups * num_features))
        self.bias = nn.Parameter(torch.zeros(num_groups * num_features))
        self.register_buffer("running_mean", torch.zeros(num_groups, num_features))
        self.register_buffer("running_var", torch.ones(num_groups, num_features))

    def forward(self, x: Tensor, grid: VoxelGrid) -> Tensor:
        """Normalise each channel within each group.

        Args:
            x: (M, C) features.
            grid: Their M voxels.

        Returns:
            (M, C) features.
        """
        return _NormaliseGroups.apply(x.float(), self.weight, self.bias, self, grid)

    def _sum(self, *local: Tensor) -> tuple[Tensor, ...]:
        """Sum some (G, any) tensors over all processes, of which there may be just this one."""
        if self.sum_over_processes is None:
            return local
        widths = [part.shape[1] for part in local]
        return self.sum_over_processes(torch.cat(local, dim=1)).split(widths, dim=1)

    def _update_running_statistics(self, mean: Tensor, squares: Tensor, counts: Tensor) -> None:
        """`squares` is each group's sum of squared deviations from its `mean`."""
        momentum = self.momentum * (counts > 1)  # 0 for a group too small to have a variance
        unbiased_variance = squares / (counts - 1).clamp_(min=1)
        self.running_mean.lerp_(mean, momentum)
        self.running_var.lerp_(unbiased_variance, momentum)


class _NormaliseGroups(torch.autograd.Function):
    """`GroupedBatchNorm`, with a gradient that takes a third of the operators that autograd would.

    `one_hot.T @` sums over each group's voxels, and `one_hot @` copies back to them. The plain twin
    is one `torch.nn.BatchNorm1d` for each group.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: GroupedBatchNorm, grid: VoxelGrid
    ) -> Tensor:
        one_hot = grid.group_one_hot
        with torch.autocast(x.device.type, enabled=False):
            if norm.training:
                sums, counts = norm._sum(one_hot.T @ x, grid.group_sizes[:, None])
                counts = counts.clamp(min=1)
                mean = sums / counts
                centred = x - one_hot @ mean
                [squares] = norm._sum(one_hot.T @ centred.square())
                variance = squares / counts
                norm._update_running_statistics(mean, squares, counts)
            else:
                counts = None
                centred = x - one_hot @ norm.running_mean
                variance = norm.running_var
            inverse_std = (variance + norm.eps).rsqrt_()
            scale = one_hot @ (weight.view_as(variance) * inverse_std)
            ctx.save_for_backward(one_hot, centred, inverse_std, scale, counts)
            ctx.norm = norm
            return (one_hot @ bias.view_as(variance)).addcmul_(centred, scale)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        one_hot, centred, inverse_std, scale, counts = ctx.saved_tensors
        with torch.autocast(grad_out.device.type, enabled=False):
            grad_bias = one_hot.T @ grad_out
            grad_weight = one_hot.T @ (grad_out * centred) * inverse_std
            if counts is not None:  # the statistics were the batch's, so they depend on `x` too
                total_grad_bias, total_grad_weight = ctx.norm._sum(grad_bias, grad_weight)
                through_mean = one_hot @ (total_grad_bias / counts)
                through_variance = one_hot @ (total_grad_weight * inverse_std / counts)
                grad_out = (grad_out - through_mean).addcmul_(centred, through_variance, value=-1)
        return grad_out * scale, grad_weight.flatten(), grad_bias.flatten(), None, None


def synchronise_batch_norms(
    module: nn.Module, sum_over_processes: Callable[[Tensor], Tensor] | None
) -> None:
    """Make a network's batch norms train on the statistics of all the processes of a job.

    This changes every `BatchNorm` and `GroupedBatchNorm` in place, and none of torch's own norms.
    In training mode, every process must then call the same norms in the same order.

    Args:
        module: The network, or a single norm.
        sum_over_processes: Returns the sum of a tensor over all processes, with gradients. None
            goes back to the statistics of this process alone.
    """
    for layer in module.modules():
        if isinstance(layer, BatchNorm | GroupedBatchNorm):
            layer.sum_over_processes = sum_over_processes
