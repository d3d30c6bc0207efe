"""The CPU back end, which lays tensors out for `conv_kernels` and `cell_kernels`."""

import numpy as np
import torch
from torch import Tensor

from pvcap.model.ops.matmul_tile import TILE_COLUMNS
from pvcap.model.ops.sparse import cell_kernels, conv_kernels
from pvcap.model.ops.sparse.fused import FusedBackend
from pvcap.model.ops.sparse.kernel_map import KernelMap
from pvcap.model.ops.threads import match_torch_threads
from pvcap.runtime.cpu import HAS_BF16_DOT

# Only a weight with groups has more, and each of its matrices serves too few rows to repay a copy.
_MAX_PACKED_MATRICES = 9**3


class NumbaBackend(FusedBackend):
    """Numba kernels for a CPU. Results are the same, bit for bit, on any number of threads."""

    name = "numba"
    half_dtypes = (torch.bfloat16,) if HAS_BF16_DOT else ()

    def forward_kernel(
        self,
        x: Tensor,
        weight: Tensor,
        kernel_map: KernelMap,
        scale_and_shift: Tensor | None = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Convolve without autograd, and optionally apply a norm, a residual and ReLU.

        Args:
            x: (kernel_map.num_inputs, in_channels) features, float32 or bf16.
            weight: (K, in_channels, out_channels), of the same type.
            kernel_map: The pairs of rows that each of the K matrices connects.
            scale_and_shift: (2, out_channels) float32. If given, the result is
                `relu(convolved * scale + shift + residual)`.
            residual: float32 features of the output's shape. Give it only with `scale_and_shift`.

        Returns:
            (kernel_map.num_outputs, out_channels) float32 features.
        """
        out_channels = weight.shape[2]
        epilogue = np.empty((3, out_channels), np.float32)
        if scale_and_shift is None:
            epilogue.T[:] = 1, 0, -np.inf
        else:
            epilogue[:2] = _to_array(scale_and_shift)
            epilogue[2] = 0
        if residual is None:
            residual = torch.zeros(1, out_channels)
        out = torch.empty(kernel_map.num_outputs, out_channels)
        conv_kernels.convolve(
            x=_to_array(_pack_bf16_pairs(x) if x.dtype == torch.bfloat16 else x),
            panels=_cut_into_panels(weight).detach().numpy(),
            input_rows=kernel_map.input_rows.numpy(),
            output_rows=kernel_map.output_rows.numpy(),
            pair_starts=_pair_starts(kernel_map),
            num_threads=match_torch_threads(),
            epilogue=epilogue,
            residual=_to_array(residual),
            out=out.numpy(),
        )
        return out

    def weight_gradient_kernel(self, x: Tensor, grad_out: Tensor, kernel_map: KernelMap) -> Tensor:
        """Sum the outer products of `x` and `grad_out` along `kernel_map`. See `FusedBackend`."""
        grad_weight = torch.empty(len(kernel_map.pair_counts), x.shape[1], grad_out.shape[1])
        is_bf16 = x.dtype == torch.bfloat16
        if is_bf16:  # NumPy has no such type
            x = x.view(torch.uint16)
            grad_out = grad_out.view(torch.uint16)
        conv_kernels.weight_gradient(
            x=_to_array(x),
            grad_out=_to_array(grad_out),
            input_rows=kernel_map.input_rows.numpy(),
            output_rows=kernel_map.output_rows.numpy(),
            pair_starts=_pair_starts(kernel_map),
            num_threads=match_torch_threads(),
            operand_like=np.empty(0, np.int32 if is_bf16 else np.float32),
            out=grad_weight.numpy(),
        )
        return grad_weight

    def unique_cells(self, scene: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Find the distinct `cells` of each `scene`, as `Backend.unique_cells` does."""
        keys, voxel_of_point = cell_kernels.unique_cells(_to_array(scene), _to_array(cells.int()))
        return torch.from_numpy(keys), torch.from_numpy(voxel_of_point)

    def mean_by(self, values: Tensor, index: Tensor, num_outputs: int) -> Tensor:
        """Average `values` by `index` into `num_outputs` rows, as `Backend.mean_by` does."""
        means = cell_kernels.mean_by(_to_array(values), _to_array(index), num_outputs)
        return torch.from_numpy(means)

    def find_neighbours(
        self, keys: Tensor, offset_keys: list[int]
    ) -> tuple[Tensor, Tensor, list[int]]:
        """Pair the `keys` that differ by `offset_keys`, as `Backend.find_neighbours` does."""
        match_torch_threads()
        neighbour_rows, centre_rows, counts = cell_kernels.find_neighbours(
            keys.numpy(), np.array(offset_keys)
        )
        return torch.from_numpy(neighbour_rows), torch.from_numpy(centre_rows), counts.tolist()


def _cut_into_panels(weight: Tensor) -> Tensor:
    """Rearrange (K, in_channels, out_channels) as the `panels` of `conv_kernels.convolve`."""
    num_offsets, in_channels, out_channels = weight.shape
    is_bf16 = weight.dtype == torch.bfloat16
    if is_bf16 and weight.mT.is_contiguous():  # as for an input's gradient: the pairs are adjacent
        return _cut_into_panels(_pack_bf16_pairs(weight.mT).mT)
    padding = (0, -out_channels % TILE_COLUMNS, 0, in_channels % 2 if is_bf16 else 0)
    if any(padding):
        weight = torch.nn.functional.pad(weight, padding)
    if not is_bf16:
        panels = weight.unflatten(2, (-1, TILE_COLUMNS)).transpose(1, 2)
        is_read_in_place = num_offsets > _MAX_PACKED_MATRICES and weight.is_contiguous()
        return panels if is_read_in_place else panels.contiguous()
    shape = (num_offsets, weight.shape[2] // TILE_COLUMNS, weight.shape[1] // 2, TILE_COLUMNS)
    panels = torch.empty(shape, dtype=torch.int32)
    conv_kernels.pack_bf16_panels(
        _to_array(weight.flatten(0, 1).view(torch.uint16)), panels.numpy()
    )
    return panels


def _pack_bf16_pairs(values: Tensor) -> Tensor:
    """View bf16 (…, C) as int32 (…, C / 2), whose elements each hold two neighbouring values."""
    if values.shape[-1] % 2:
        values = torch.nn.functional.pad(values, (0, 1))
    return values.detach().contiguous().view(torch.int32)


def _to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _pair_starts(kernel_map: KernelMap) -> np.ndarray:
    """(K + 1,) index of each offset's first pair, and then the number of pairs."""
    return np.cumsum([0, *kernel_map.pair_counts])
