"""The CPU back end: forward and both gradients on Numba kernels."""

import numba
import numpy as np
import torch
from torch import Tensor

from pvcap.model.ops.sparse import cell_kernels, kernels
from pvcap.model.ops.sparse.fused import FusedBackend
from pvcap.model.ops.sparse.grid import Pairs
from pvcap.model.ops.sparse.tile import BF16_DOT, COLUMNS

_NONE = torch.empty(0, 0)


class NumbaBackend(FusedBackend):
    name = "numba"
    half_types = (torch.bfloat16,) if BF16_DOT else ()

    def product(
        self,
        x: Tensor,
        weight: Tensor,
        pairs: Pairs,
        norm: Tensor = _NONE,
        residual: Tensor = _NONE,
    ) -> Tensor:
        """With `norm`, a scale over a shift, it also applies that, the `residual` and ReLU."""
        if x.dtype == torch.bfloat16:
            x, weight = _paired(x), _paired(weight.mT).mT
        offsets, inputs, outputs = weight.shape
        if outputs % COLUMNS:
            weight = torch.nn.functional.pad(weight, (0, -outputs % COLUMNS))
        panels = weight.reshape(offsets, inputs, -1, COLUMNS).transpose(1, 2)
        out = torch.empty(pairs.outputs, outputs)
        ending = _array(norm), _array(residual), out.numpy()
        kernels.convolve(_array(x), _array(panels), *_lists(pairs), threads(), *ending)
        return out

    def weight_gradient(self, x: Tensor, gradient: Tensor, pairs: Pairs) -> Tensor:
        out = torch.empty(len(pairs.counts), x.shape[1], gradient.shape[1])
        operand = np.empty(0, np.float32)
        if x.dtype == torch.bfloat16:
            x, gradient = x.view(torch.uint16), gradient.view(torch.uint16)
            operand = np.empty(0, np.int32)
        kernels.weight_gradient(
            _array(x), _array(gradient), *_lists(pairs), threads(), operand, out.numpy()
        )
        return out

    def unique(self, scene: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        distinct, places = cell_kernels.unique(_array(scene), _array(cells))
        return torch.from_numpy(distinct), torch.from_numpy(places)

    def mean_by(self, values: Tensor, group: Tensor, groups: int) -> Tensor:
        return torch.from_numpy(cell_kernels.mean_by(_array(values), _array(group), groups))

    def find(self, keys: Tensor, offsets: list[int]) -> tuple[Tensor, Tensor, list[int]]:
        threads()
        sources, targets, counts = cell_kernels.find(keys.numpy(), np.array(offsets))
        return torch.from_numpy(sources), torch.from_numpy(targets), counts.tolist()


def _paired(halves: Tensor) -> Tensor:
    """bf16 (…, C) -> int32 (…, C / 2), whose elements each hold two neighbouring values."""
    if halves.shape[-1] % 2:
        halves = torch.nn.functional.pad(halves, (0, 1))
    return halves.detach().contiguous().view(torch.int32)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _lists(pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return pairs.sources.numpy(), pairs.targets.numpy(), np.cumsum([0, *pairs.counts])


def threads() -> int:
    """Follow `torch.set_num_threads`.

    The two share one OpenMP pool, since torch loads first, and Numba resets its size on starting.
    """
    wanted = torch.get_num_threads()
    most = min(wanted, numba.config.NUMBA_NUM_THREADS)
    if numba.get_num_threads() != most:
        numba.set_num_threads(most)
    if torch.get_num_threads() != wanted:
        torch.set_num_threads(wanted)
    return most
