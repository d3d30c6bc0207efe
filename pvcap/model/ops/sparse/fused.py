"""Autograd for back ends that bring their own kernels."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from pvcap.model.ops.sparse.grid import Pairs
from pvcap.model.ops.sparse.torch_backend import Backend


class FusedBackend(Backend, ABC):
    """Two kernels suffice: the input gradient is the product again, with everything transposed.

    They get contiguous features, and give float32.
    """

    half_types: tuple[torch.dtype, ...] = ()
    """Under autocast to one of these, their inputs have that type, and not float32."""

    def convolve(self, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        dtype = torch.get_autocast_dtype(x.device.type)
        if not torch.is_autocast_enabled(x.device.type) or dtype not in self.half_types:
            dtype = torch.float32
        return _Convolve.apply(x, weight, pairs, self, dtype)

    @abstractmethod
    def product(self, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        """out[target] = Σ x[source] @ weight[offset]."""

    @abstractmethod
    def weight_gradient(self, x: Tensor, gradient: Tensor, pairs: Pairs) -> Tensor:
        """out[offset] = Σ outer(x[source], gradient[target])."""


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, pairs: Pairs, kernels: FusedBackend, dtype: torch.dtype
    ) -> Tensor:
        x, weight = x.to(dtype).contiguous(), weight.to(dtype)
        ctx.save_for_backward(x, weight)
        ctx.pairs, ctx.kernels = pairs, kernels
        return kernels.product(x, weight, pairs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), pairs = ctx.saved_tensors, ctx.pairs
        gradient = gradient.to(x.dtype).contiguous()
        for_x = for_weight = None
        if ctx.needs_input_grad[0]:
            for_x = ctx.kernels.product(gradient, weight.mT, pairs.transposed())
        if ctx.needs_input_grad[1]:
            for_weight = ctx.kernels.weight_gradient(x, gradient, pairs)
        return for_x, for_weight, None, None, None
