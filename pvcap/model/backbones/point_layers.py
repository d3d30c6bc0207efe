"""What PTv2 and Swin3D share: a point for each voxel, pooling, and stochastic depth."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from torch import Tensor, nn

from pvcap.model.ops.points import nearest_by_grid, nearest_in_scene
from pvcap.model.ops.sparse import VoxelGrid

# A voxel's jitter along each axis is the hash of its cell, modulo that axis's jitter prime, times
# the step. It stays under 0.005 voxels.
_HASH_PRIMES = [73_856_093, 19_349_663, 83_492_791]
_JITTER_PRIMES = [1009, 1013, 1019]
_JITTER_STEP = 4e-6  # voxels


class VoxelPoints(NamedTuple):
    """One point for each of a grid's V voxels."""

    grid: VoxelGrid
    """The voxels."""
    xyz: Tensor
    """(V, 3) float32, in input voxels from the scene's corner."""
    cell_size: float = 1
    """The side of the grid's voxels, in input voxels."""

    @classmethod
    def of(cls, grid: VoxelGrid, features: Tensor, channels: Sequence[str]) -> Self:
        """Points at each voxel's centroid if the inputs have `offset`, and else at its centre.

        Args:
            grid: The input voxels.
            features: (V, channels) their inputs.
            channels: The input that each channel belongs to.
        """
        xyz = grid.cells + 0.5
        offset_columns = [column for column, name in enumerate(channels) if name == "offset"]
        if offset_columns:
            # An offset runs from -1 to 1. Under 0.5, the jittered point stays in its voxel.
            xyz = xyz + features[:, offset_columns].float() * 0.49
        # On a lattice, many neighbours are equally near. A fixed jitter breaks most of those ties
        # the same way on any device.
        hashes = (grid.cells * grid.cells.new_tensor(_HASH_PRIMES)).sum(1)
        return cls(grid, xyz + hashes[:, None] % hashes.new_tensor(_JITTER_PRIMES) * _JITTER_STEP)

    def nearest(self, queries: "VoxelPoints", count: int) -> Tensor:
        """(Q, `count`) the rows nearest to each of `queries` in its own scene."""
        search = (self.xyz, self.grid.scene, queries.xyz, queries.grid.scene, count)
        if self.xyz.is_cpu:
            return nearest_in_scene(*search, use_tree=True)
        return nearest_by_grid(*search, self.cell_size)


def max_by(values: Tensor, group: Tensor, num_groups: int) -> Tensor:
    """(`num_groups`, C) the maximum of the (V, C) `values` in each group.

    `group` is (V,), the group of each row. Every group must have a row.
    """
    index = group[:, None].expand_as(values)
    maxima = values.new_zeros(num_groups, values.shape[1])
    return maxima.scatter_reduce(0, index, values, "amax", include_self=False)


def drop_path_rates(last_rate: float, num_blocks: int) -> Iterator[float]:
    """A rate for each of `num_blocks`, rising evenly from 0 to `last_rate`."""
    return (last_rate * block / max(num_blocks - 1, 1) for block in range(num_blocks))


class DropPath(nn.Module):
    """Stochastic depth: in training, each point skips a residual branch with the chance `rate`."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, branch: Tensor) -> Tensor:
        """The (V, C) `branch`, with some rows set to 0 and the others scaled up."""
        if not self.training or not self.rate:
            return branch
        return branch * nn.functional.dropout(branch.new_ones(len(branch), 1), self.rate)
