"""Zeros for the weight gradients of a whole backward pass, at the cost of one launch."""

from math import prod

import torch
from torch import Tensor

_ALIGNMENT = 64  # floats. A kernel's wide loads and stores need aligned addresses.


class GradientBuffer:
    """The forward pass reserves room for each weight, and the backward pass takes it."""

    def __init__(self) -> None:
        # By each weight's id, so that many forward passes reserve no more than one does.
        self._reserved_sizes: dict[int, int] = {}
        self._unused = torch.empty(0)

    def reserve(self, weight: Tensor) -> None:
        """Make room for the gradient of `weight`."""
        self._reserved_sizes[id(weight)] = _aligned(weight.numel())

    def take(self, shape: tuple[int, ...], device: torch.device) -> Tensor:
        """float32 zeros of this `shape` on `device`, reserved or not. None is given out twice."""
        size = prod(shape)
        if len(self._unused) < size:
            total = max(sum(self._reserved_sizes.values()), size)
            self._reserved_sizes.clear()
            self._unused = torch.zeros(total, dtype=torch.float32, device=device)
        zeros = self._unused[:size]
        self._unused = self._unused[_aligned(size) :]
        return zeros.view(shape)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
