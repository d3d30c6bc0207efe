"""The adapter for spconv, and for spconv-triton, which has the same interface."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from pvcap.model.ops.sparse.grid import Grid, Pooling
from pvcap.model.ops.sparse.torch_backend import Backend


class SpconvBackend(Backend):
    name = "spconv"

    def __init__(self, library: ModuleType) -> None:
        self._library = library
        self._layers: dict[tuple[int, int, int], torch.nn.Module] = {}

    def submanifold(self, x: Tensor, weight: Tensor, grid: Grid, size: int) -> Tensor:
        # The library has no weights per group, and reads a 1×1×1 kernel in another layout.
        if grid.groups > 1 or size == 1:
            return super().submanifold(x, weight, grid, size)
        _, inputs, outputs = weight.shape
        # The library skips the maps that gradients need unless its layer is in training mode.
        training = torch.is_grad_enabled()
        key = "spconv", training
        if key not in grid.cache:
            grid.cache[key] = self._tensor(x, grid)
        kernel = weight.permute(2, 0, 1).reshape(outputs, size, size, size, inputs).contiguous()
        layer = self._layer(inputs, outputs, size).train(training)
        sparse = grid.cache[key].replace_feature(x.float())
        out = torch.func.functional_call(layer, {"weight": kernel}, (sparse,))
        grid.cache[key].indice_dict.update(out.indice_dict)
        return out.features

    # The library's strided layers put their output in an order of their own. A kernel as large
    # as its stride is one dense product, though, which keeps ours and needs no map.

    def down(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        if pooling.coarse.groups > 1:
            return super().down(x, weight, pooling)
        children = x.new_zeros(len(pooling.coarse) * pooling.slots, x.shape[1])
        children = children.index_copy_(0, pooling.parent * pooling.slots + pooling.slot, x)
        return children.view(len(pooling.coarse), -1) @ weight.flatten(0, 1)

    def up(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        if pooling.coarse.groups > 1:
            return super().up(x, weight, pooling)
        children = (x @ weight.transpose(0, 1).flatten(1)).view(-1, weight.shape[2])
        return children.index_select(0, pooling.parent * pooling.slots + pooling.slot)

    def _tensor(self, x: Tensor, grid: Grid) -> Any:
        indices = torch.cat([grid.scene[:, None], grid.cells], 1).int()
        scenes, *shape = (indices.amax(0) + 1).tolist()
        return self._library.SparseConvTensor(x.new_empty(len(grid), 1), indices, shape, scenes)

    def _layer(self, inputs: int, outputs: int, size: int) -> torch.nn.Module:
        """A layer without weights of its own."""
        if (inputs, outputs, size) not in self._layers:
            with torch.device("meta"):
                self._layers[inputs, outputs, size] = self._library.SubMConv3d(
                    inputs, outputs, size, bias=False, indice_key=f"size{size}"
                )
        return self._layers[inputs, outputs, size]
