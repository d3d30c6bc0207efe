"""The adapter for spconv, and for spconv-triton, which has the same interface."""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from pvcap.model.ops.sparse.grid import Pooling, VoxelGrid
from pvcap.model.ops.sparse.torch_backend import Backend
from pvcap.model.ops.tf32 import allows_tf32


class SpconvBackend(Backend):
    """Runs submanifold convolutions on spconv's layers, with our weights.

    spconv's strided layers put their output in an order of their own, so they are not used. A
    kernel as large as its stride is one dense product, which keeps our order and needs no map.

    Like cuDNN's convolutions, spconv's are in TF32 unless `torch.backends.cudnn.allow_tf32` is off.
    The dense products follow torch's setting for matrix products, as linear layers do.

    Args:
        library: The module `spconv.pytorch` or `spconv_triton.pytorch`.
    """

    name = "spconv"

    def __init__(self, library: ModuleType) -> None:
        self._library = library
        self._settings: Any = import_module("..constants", library.__name__)
        self._layers: dict[tuple[int, int, int], torch.nn.Module] = {}

    def submanifold_conv(
        self, x: Tensor, weight: Tensor, grid: VoxelGrid, kernel_size: int
    ) -> Tensor:
        """Convolve `x` on `grid` with a `weight` of `kernel_size`. See `Backend`."""
        # spconv has no weights per group, and reads a 1×1×1 kernel in another layout.
        if grid.num_groups > 1 or kernel_size == 1:
            return super().submanifold_conv(x, weight, grid, kernel_size)

        self._settings.SPCONV_ALLOW_TF32 = allows_tf32()

        # spconv skips the maps that gradients need unless its layer is in training mode.
        needs_gradients = torch.is_grad_enabled()
        cache_key = ("spconv", needs_gradients)
        if cache_key not in grid.cache:
            grid.cache[cache_key] = self._empty_sparse_tensor(x, grid)
        template = grid.cache[cache_key]  # spconv's tensor of this grid, without real features

        _, in_channels, out_channels = weight.shape
        spconv_shape = (out_channels, kernel_size, kernel_size, kernel_size, in_channels)
        spconv_weight = weight.permute(2, 0, 1).reshape(spconv_shape).contiguous()
        layer = self._weightless_layer(in_channels, out_channels, kernel_size)
        layer.train(needs_gradients)
        sparse_x = template.replace_feature(x.float())
        out = torch.func.functional_call(layer, {"weight": spconv_weight}, (sparse_x,))
        template.indice_dict.update(out.indice_dict)  # later layers reuse spconv's kernel maps
        return out.features

    def strided_conv(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        """Convolve `x` with `weight` down a `pooling`, as one dense product. See `Backend`."""
        if pooling.coarse.num_groups > 1:
            return super().strided_conv(x, weight, pooling)
        num_parents = len(pooling.coarse)
        children = x.new_zeros(num_parents * pooling.kernel_volume, x.shape[1])
        children = children.index_copy_(0, _dense_child_rows(pooling), x)
        return children.view(num_parents, -1) @ weight.flatten(0, 1)

    def transposed_conv(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        """Convolve `x` with `weight` up a `pooling`, as one dense product. See `Backend`."""
        if pooling.coarse.num_groups > 1:
            return super().transposed_conv(x, weight, pooling)
        children = (x @ weight.transpose(0, 1).flatten(1)).view(-1, weight.shape[2])
        return children.index_select(0, _dense_child_rows(pooling))

    def _empty_sparse_tensor(self, like: Tensor, grid: VoxelGrid) -> Any:
        """A `SparseConvTensor` with the grid's voxels, whose features are still to be set."""
        indices = torch.cat([grid.scene[:, None], grid.cells], dim=1).int()
        batch_size, *spatial_shape = (indices.amax(0) + 1).tolist()
        features = like.new_empty(len(grid), 1)
        return self._library.SparseConvTensor(features, indices, spatial_shape, batch_size)

    def _weightless_layer(
        self, in_channels: int, out_channels: int, kernel_size: int
    ) -> torch.nn.Module:
        """A `SubMConv3d` on the meta device, which is made once for each shape."""
        shape = (in_channels, out_channels, kernel_size)
        if shape not in self._layers:
            with torch.device("meta"):
                self._layers[shape] = self._library.SubMConv3d(
                    *shape, bias=False, indice_key=f"size{kernel_size}"
                )
        return self._layers[shape]


def _dense_child_rows(pooling: Pooling) -> Tensor:
    """Each fine voxel's row in a table of all the children of each parent, occupied or not."""
    return pooling.parent * pooling.kernel_volume + pooling.kernel_offset
