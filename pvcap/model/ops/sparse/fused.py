"""Autograd for the back ends that gather, multiply and scatter in one kernel.

Shapes: K matrices in a weight.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pvcap.model.ops.sparse.kernel_map import ConvolutionMap
from pvcap.model.ops.sparse.torch_backend import Backend


class FusedBackend(Backend, ABC):
    """A back end that brings two kernels, and gets autograd and autocast from this class.

    A subclass implements `forward_kernel` and `weight_gradient_kernel`, which get contiguous
    features. The input's gradient needs no third kernel: it is `forward_kernel` again, with the
    weight and the kernel map transposed.
    """

    half_dtypes: tuple[torch.dtype, ...] = ()
    """Under autocast to one of these, the kernels get inputs of that type. Otherwise, float32."""
    rounds_weight = False
    """Whether `forward_kernel` takes a weight of any type, and rounds it to that of the input."""

    def convolve(self, x: Tensor, weight: Tensor, kernel_map: ConvolutionMap) -> Tensor:
        """Convolve `x` with `weight` along `kernel_map`, as `Backend.convolve` does."""
        kernel_map.check_shapes(x, weight)
        return _FusedConvolution.apply(x, weight, kernel_map, self, self.operand_dtype(x))

    def operand_dtype(self, x: Tensor) -> torch.dtype:
        """The type in which the kernels multiply the features `x`, which autocast decides."""
        dtype = torch.get_autocast_dtype(x.device.type)
        is_halved = torch.is_autocast_enabled(x.device.type) and dtype in self.half_dtypes
        return dtype if is_halved else torch.float32

    def gradients(
        self,
        x: Tensor,
        weight: Tensor,
        kernel_map: ConvolutionMap,
        grad_out: Tensor,
        is_needed: Sequence[bool],
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradients of the `x` and the `weight` that `forward_kernel` got, from `grad_out`.

        The first two of `is_needed` say which to compute. `kernel_map` is that of the forward pass.
        """
        grad_out = grad_out.to(x.dtype).contiguous()
        grad_x = None
        grad_weight = None
        if is_needed[0]:
            grad_x = self.forward_kernel(grad_out, weight.mT, kernel_map.transposed())
        if is_needed[1]:
            grad_weight = self.weight_gradient_kernel(x, grad_out, kernel_map)
        return grad_x, grad_weight

    @abstractmethod
    def forward_kernel(self, x: Tensor, weight: Tensor, kernel_map: Any) -> Tensor:
        """Compute `out[output_row] = Σ x[input_row] @ weight[k]`, without autograd.

        Args:
            x: (kernel_map.num_inputs, in_channels) features.
            weight: (K, in_channels, out_channels), of the same type unless `rounds_weight`.
            kernel_map: The pairs of rows that each of the K matrices connects.

        Returns:
            (kernel_map.num_outputs, out_channels) features, in float32 or the type of `x`.
        """

    @abstractmethod
    def weight_gradient_kernel(self, x: Tensor, grad_out: Tensor, kernel_map: Any) -> Tensor:
        """Compute `grad_weight[k] = Σ outer(x[input_row], grad_out[output_row])`.

        Args:
            x: (kernel_map.num_inputs, in_channels) features.
            grad_out: (kernel_map.num_outputs, out_channels) gradient, of the same type.
            kernel_map: The pairs of rows that each of the K matrices connects.

        Returns:
            (K, in_channels, out_channels) float32 gradient of the weight.
        """


class _FusedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        kernel_map: ConvolutionMap,
        backend: FusedBackend,
        dtype: torch.dtype,
    ) -> Tensor:
        x = x.to(dtype).contiguous()
        if not backend.rounds_weight:
            weight = weight.to(dtype)
        ctx.save_for_backward(x, weight)
        ctx.kernel_map = kernel_map
        ctx.backend = backend
        return backend.forward_kernel(x, weight, kernel_map)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        gradients = ctx.backend.gradients(x, weight, ctx.kernel_map, grad_out, ctx.needs_input_grad)
        return *gradients, None, None, None
