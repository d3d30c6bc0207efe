"""What the two transformers share: points with positions, their neighbours, and pooling."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from pvcap.model.ops.sparse import Grid

_DISTANCES_AT_ONCE = 1 << 26


class Points(NamedTuple):
    """One for each voxel of `grid`."""

    grid: Grid
    xyz: Tensor
    """(M, 3) float32, in input voxels from the scene's corner."""

    @classmethod
    def of(cls, grid: Grid, x: Tensor, channels: Sequence[str]) -> Self:
        """At the mean of each voxel's points, if the inputs have `offset`, or else its centre."""
        xyz = grid.cells + 0.5
        if columns := [k for k, name in enumerate(channels) if name == "offset"]:
            xyz = xyz + x[:, columns].float() * 0.49
        # On a lattice, many neighbours are equally near. This picks the same ones on any device.
        mixed = (grid.cells * grid.cells.new_tensor([73_856_093, 19_349_663, 83_492_791])).sum(1)
        return cls(grid, xyz + mixed[:, None] % mixed.new_tensor([1009, 1013, 1019]) * 4e-6)

    def nearest(self, queries: "Points", count: int) -> Tensor:
        """(queries, count): the rows nearest each in its own scene, which repeat if too few."""
        scenes = torch.arange(int(self.grid.scene[-1]) + 2, device=self.xyz.device)
        own, theirs = (torch.searchsorted(p.grid.scene, scenes).tolist() for p in (self, queries))
        search = search_tree if self.xyz.device.type == "cpu" else search_all
        found = []
        for k in range(len(own) - 1):
            xyz = self.xyz[own[k] : own[k + 1]]
            rows = search(xyz, queries.xyz[theirs[k] : theirs[k + 1]], min(count, len(xyz)))
            found.append(own[k] + rows[:, torch.arange(count) % rows.shape[1]])
        return torch.cat(found)


def search_tree(xyz: Tensor, queries: Tensor, count: int) -> Tensor:
    from scipy.spatial import KDTree

    tree = KDTree(xyz.numpy(), balanced_tree=False)
    _, rows = tree.query(queries.numpy(), count, workers=torch.get_num_threads())
    return torch.from_numpy(rows).view(len(queries), count)


def search_all(xyz: Tensor, queries: Tensor, count: int) -> Tensor:
    """The plain twin of `search_tree`, and the way on a GPU."""
    found = []
    for chunk in queries.split(max(_DISTANCES_AT_ONCE // len(xyz), 1)):
        squared = (chunk[:, 0, None] - xyz[:, 0]).square_()
        for axis in (1, 2):
            squared += (chunk[:, axis, None] - xyz[:, axis]).square_()
        found.append(squared.topk(count, largest=False).indices)
    return torch.cat(found)


def rows_of(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]`, whose gradient is summed in the same order every time on a CPU."""
    return x.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def max_by(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """(groups, C). No group is empty."""
    index, empty = group[:, None].expand_as(values), values.new_zeros(groups, values.shape[1])
    return empty.scatter_reduce(0, index, values, "amax", include_self=False)


class DropPath(nn.Module):
    """In training, skips a residual branch for some points."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        return x * nn.functional.dropout(x.new_ones(len(x), 1), self.rate)
