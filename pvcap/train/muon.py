"""Muon (Jordan et al., 2024): momentum, with each weight matrix's update made orthogonal.

torch has its own from version 2.9, but for matrices alone, and a sparse kernel has three axes.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the authors' coefficients of x, x**3 and x**5
_NEWTON_SCHULZ_STEPS = 5
_ADAM_RMS = 0.2  # the usual size of Adam's updates, so that the two share a learning rate


class Muon(torch.optim.Optimizer):
    """For weights whose last axis is one side of a matrix, and whose other axes are the other.

    Args:
        groups: Parameter groups, each with `params` and `weight_decay`.
        dtype: The precision in which updates are made orthogonal.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every weight from its gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                # Nesterov's momentum, as a matrix.
                lookahead = weight.grad.lerp(state["momentum"], _MOMENTUM).flatten(0, -2)
                update = orthogonalise(lookahead.to(self._dtype))
                step_size = group["lr"] * _ADAM_RMS * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=step_size)


def orthogonalise(matrix: Tensor) -> Tensor:
    """A matrix with the singular vectors of `matrix`, and singular values near 1."""
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix.T @ matrix
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        matrix = torch.addmm(matrix, matrix, polynomial, beta=a)
    return matrix
