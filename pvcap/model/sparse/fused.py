"""Autograd for back ends that bring their own kernels."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from pvcap.model.sparse.grid import Pairs
from pvcap.model.sparse.torch_backend import Backend


class FusedBackend(Backend, ABC):
    """Two kernels suffice: the input gradient is the product again, with everything transposed.

    They get float32, and contiguous features.
    """

    def convolve(self, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        return _Convolve.apply(x.float().contiguous(), weight.float(), pairs, self)

    @abstractmethod
    def product(self, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        """out[target] = Σ x[source] @ weight[offset]."""

    @abstractmethod
    def weight_gradient(self, x: Tensor, gradient: Tensor, pairs: Pairs) -> Tensor:
        """out[offset] = Σ outer(x[source], gradient[target])."""


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, pairs: Pairs, kernels: FusedBackend) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pairs, ctx.kernels = pairs, kernels
        return kernels.product(x, weight, pairs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), pairs, gradient = ctx.saved_tensors, ctx.pairs, gradient.contiguous()
        for_x = for_weight = None
        if ctx.needs_input_grad[0]:
            for_x = ctx.kernels.product(gradient, weight.mT, pairs.transposed())
        if ctx.needs_input_grad[1]:
            for_weight = ctx.kernels.weight_gradient(x, gradient, pairs)
        return for_x, for_weight, None, None
