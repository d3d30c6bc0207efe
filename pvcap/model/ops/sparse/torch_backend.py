"""The plain back end, for any device. The others override parts of it, and are tested against it.

A weight is (offsets, inputs, outputs), with the offsets in x, y, z order.
"""

import torch
from torch import Tensor

from pvcap.model.ops.sparse.grid import Grid, Pairs, Pooling, cell_key, mean_by


class Backend:
    name = "torch"

    def submanifold(self, x: Tensor, weight: Tensor, grid: Grid, size: int) -> Tensor:
        """out[p] = Σ x[p + offset] @ weight[offset], at the occupied cells only."""
        return self.convolve(x, weight, grid.neighbours(size))

    def down(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        """out[parent] = Σ x[child] @ weight[slot]."""
        return self.convolve(x, weight, pooling.pairs)

    def up(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        """out[child] = x[parent] @ weight[slot]."""
        return self.convolve(x, weight, pooling.pairs.transposed())

    def convolve(self, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        gathered = x.index_select(0, pairs.sources).split(pairs.counts)
        products = torch.cat([rows @ w for rows, w in zip(gathered, weight, strict=True)])
        out = x.new_zeros(pairs.outputs, weight.shape[2], dtype=torch.float32)
        return out.index_add(0, pairs.targets.long(), products.float())

    def unique(self, scene: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct cells' keys, sorted, and each cell's place among them."""
        return torch.unique(cell_key(scene, *cells.long().unbind(1)), return_inverse=True)

    def mean_by(self, values: Tensor, group: Tensor, groups: int) -> Tensor:
        """For inputs, which need no gradient."""
        return mean_by(values, group, groups)

    def find(self, keys: Tensor, offsets: list[int]) -> tuple[Tensor, Tensor, list[int]]:
        """Offset by offset, the rows with keys[source] = keys[target] + offset; and their count."""
        wanted = keys + keys.new_tensor(offsets)[:, None]
        rows = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        found = keys[rows] == wanted
        offset, targets = found.nonzero(as_tuple=True)
        return rows[offset, targets].int(), targets.int(), found.sum(1).tolist()
