"""The CPU back end: forward and both gradients on Numba kernels."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from pvcap.model.sparse import kernels
from pvcap.model.sparse.grid import Pairs
from pvcap.model.sparse.tile import COLUMNS
from pvcap.model.sparse.torch_backend import Backend


class NumbaBackend(Backend):
    name = "numba"

    def convolve(self, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        return _Convolve.apply(x.float(), weight.float(), pairs)

    def find(self, keys: Tensor, offsets: list[int]) -> tuple[Tensor, Tensor, list[int]]:
        _threads()
        sources, targets, counts = kernels.find(keys.numpy(), np.array(offsets))
        return torch.from_numpy(sources), torch.from_numpy(targets), counts.tolist()


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pairs = pairs
        return _convolve(x, weight, pairs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, weight), pairs = ctx.saved_tensors, ctx.pairs
        gradient = gradient.contiguous()
        for_x = for_weight = None
        if ctx.needs_input_grad[0]:
            for_x = _convolve(gradient, weight.mT, pairs.transposed())
        if ctx.needs_input_grad[1]:
            for_weight = x.new_empty(weight.shape)
            arrays = _array(x), _array(gradient), *_lists(pairs)
            kernels.weight_gradient(*arrays, _threads(), for_weight.numpy())
        return for_x, for_weight, None


def _convolve(x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
    offsets, inputs, outputs = weight.shape
    if outputs % COLUMNS:
        weight = torch.nn.functional.pad(weight, (0, -outputs % COLUMNS))
    panels = weight.reshape(offsets, inputs, -1, COLUMNS).transpose(1, 2)
    out = x.new_empty(pairs.outputs, outputs)
    kernels.convolve(_array(x), _array(panels), *_lists(pairs), _threads(), out.numpy())
    return out


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _lists(pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return pairs.sources.numpy(), pairs.targets.numpy(), np.cumsum([0, *pairs.counts])


def _threads() -> int:
    """Follow `torch.set_num_threads`.

    The two share one OpenMP pool, since torch loads first, and Numba resets its size on starting.
    """
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)
    if numba.get_num_threads() != threads:
        numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:
        torch.set_num_threads(wanted)
    return threads
