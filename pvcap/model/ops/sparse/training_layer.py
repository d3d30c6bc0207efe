"""A Triton convolution, a batch norm, a residual and ReLU, as one step of autograd."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pvcap.model.ops.sparse.norms import BatchNorm
from pvcap.model.ops.sparse.stencil import Stencil
from pvcap.model.ops.sparse.training_norm import NormOutputs, norm_relu, norm_relu_gradients

if TYPE_CHECKING:
    from pvcap.model.ops.sparse.triton_backend import TritonBackend


class TrainingLayer(torch.autograd.Function):
    """`TritonBackend.with_norm_relu` for a norm in training mode, which see.

    The norm's weight and bias are passed beside it, so that they get their gradients.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        _norm_weight: Tensor,
        _norm_bias: Tensor,
        residual: Tensor | None,
        stencil: Stencil,
        norm: BatchNorm,
        backend: "TritonBackend",
    ) -> Tensor:
        """Compute `relu(norm(convolved) + residual)` from `x`, `weight` and `stencil`."""
        x = x.to(backend.operand_dtype(x)).contiguous()
        with backend.temporary_sums(x, weight, stencil) as (sums, must_be_cleared):
            outputs = norm_relu(sums, x.dtype, norm, residual, must_be_cleared)
        ctx.save_for_backward(x, weight, *outputs)
        ctx.has_residual = residual is not None
        ctx.stencil = stencil
        ctx.backend = backend
        return outputs.out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        """The gradient of each argument of `forward`, from `grad_out` and what `ctx` saved."""
        x, weight, *outputs = ctx.saved_tensors
        grad_sums, *others = norm_relu_gradients(grad_out, NormOutputs(*outputs), ctx.has_residual)
        of_convolution = ctx.backend.gradients(
            x, weight, ctx.stencil, grad_sums, ctx.needs_input_grad
        )
        return *of_convolution, *others, None, None, None
