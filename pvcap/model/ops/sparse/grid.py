"""The occupied voxels of a batch, and the maps between voxels that convolutions follow.

A cell is an integer position (x, y, z) in a scene, and a voxel is a cell that is occupied. A kernel
map lists the pairs of an input voxel and an output voxel that each offset of a kernel connects.

Shapes: N points, M voxels, C channels.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from pvcap.model.ops.sparse.kernel_map import KernelMap

if TYPE_CHECKING:
    from pvcap.model.ops.sparse.torch_backend import Backend

FIELD_BITS = 16
"""The width of each of a key's four fields: scene, x, y and z."""
FIELD_MASK = (1 << FIELD_BITS) - 1
"""Selects a key's lowest field."""
MAX_CELL = (1 << FIELD_BITS) - 16
"""The largest coordinate of a cell. The gap above it keeps neighbours from wrapping round."""


def cell_key(scene: Any, x: Any, y: Any, z: Any) -> Any:
    """Pack a cell into one int64, such that keys sort by scene, then x, then y, then z.

    Keys are linear: a neighbour's key is the cell's key plus the key of the offset between them.
    The arguments may be integers or int64 tensors.

    Args:
        scene: The scene's index in the batch.
        x: The cell's first coordinate.
        y: Its second.
        z: Its third.
    """
    return (scene << (3 * FIELD_BITS)) + (x << (2 * FIELD_BITS)) + (y << FIELD_BITS) + z


class VoxelGrid:
    """The M occupied voxels of a batch of scenes, sorted by scene, x, y and z.

    Row i of a feature tensor belongs to voxel i, and `len(grid)` is M. Make a grid with
    `from_cells`. It builds each kernel map and pooling once, and all layers then share them.

    Most networks can ignore groups. With several, the scenes are divided into equal runs, and each
    run is convolved with separate weights. CAGroup3D's head has a group for each class. Unlike the
    `groups` of `torch.nn.Conv3d`, they divide voxels and not channels.

    Args:
        keys: (M,) int64 sorted, distinct keys, as `cell_key` packs them.
        backend: Runs every convolution on this grid.
        num_groups: The number of groups.
        scenes_per_group: The number of scenes in each group. It matters only if there are several.

    Attributes:
        cache: Kernel maps and poolings, by their kind and size. A back end may add entries.
        workspace: A back end's buffers. The grids that are pooled from this one share them.
    """

    def __init__(
        self, keys: Tensor, backend: "Backend", num_groups: int = 1, scenes_per_group: int = 1
    ) -> None:
        self.keys: Tensor = keys
        self.backend: Backend = backend
        self.num_groups: int = num_groups
        self.scenes_per_group: int = scenes_per_group
        self.cache: dict[Any, Any] = {}
        self.workspace: dict[str, Any] = {}

    @classmethod
    def from_cells(
        cls,
        scene: Tensor,
        cells: Tensor,
        backend: "Backend",
        num_groups: int = 1,
        scenes_per_group: int = 1,
    ) -> tuple[Self, Tensor]:
        """Make the grid of the cells that some points lie in.

        Args:
            scene: (N,) int64 index of each point's scene in the batch.
            cells: (N, 3) integer cell of each point, from 0 to `MAX_CELL` along each axis. They may
                repeat, and come in any order.
            backend: Runs every convolution on the grid. `choose_backend` gives one.
            num_groups: The number of groups of scenes that have separate weights.
            scenes_per_group: The number of scenes in each group.

        Returns:
            The grid, and the (N,) int64 row of each point's voxel in it.
        """
        keys, voxel_of_point = backend.unique_cells(scene, cells)
        return cls(keys, backend, num_groups, scenes_per_group), voxel_of_point

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def scene(self) -> Tensor:
        """(M,) int64 index of each voxel's scene in the batch, ascending."""
        return self.keys >> (3 * FIELD_BITS)

    @cached_property
    def cells(self) -> Tensor:
        """(M, 3) int64 x, y and z of each voxel, counted in this grid's voxels."""
        shifted = [self.keys >> (2 * FIELD_BITS), self.keys >> FIELD_BITS, self.keys]
        return torch.stack(shifted, dim=1) & FIELD_MASK

    @cached_property
    def group(self) -> Tensor:
        """(M,) int64 index of each voxel's group, ascending."""
        if self.num_groups > 1:
            return self.scene // self.scenes_per_group
        return torch.zeros_like(self.keys)

    @cached_property
    def group_one_hot(self) -> Tensor:
        """(M, num_groups) float32, which is 1 at each voxel's group and 0 elsewhere."""
        groups = torch.arange(self.num_groups, device=self.keys.device)
        return (self.group[:, None] == groups).float()

    @cached_property
    def group_sizes(self) -> Tensor:
        """(num_groups,) float32 number of voxels in each group."""
        return self.group_one_hot.sum(0)

    def kernel_map(self, kernel_size: int) -> KernelMap:
        """Pair each voxel with its occupied neighbours, for a submanifold convolution.

        Args:
            kernel_size: The side of the cube that is centred on each voxel. It must be odd.

        Returns:
            The map from this grid to itself, with its offsets in x, y, z order: z changes fastest.
        """
        cache_key = ("kernel_map", kernel_size)
        if cache_key not in self.cache:
            self.cache[cache_key] = self._build_kernel_map(kernel_size)
        return self.cache[cache_key]

    def pooling(self, stride: int) -> "Pooling":
        """Merge each cube of cells into one, which gives the next level of a U-Net.

        Args:
            stride: The side of the cube, in this grid's voxels.

        Returns:
            The coarser grid, and each voxel's parent in it. Every call gives the same object.
        """
        cache_key = ("pooling", stride)
        if cache_key not in self.cache:
            keys, parent = self.backend.pool_cells(self, stride)
            coarse = VoxelGrid(keys, self.backend, self.num_groups, self.scenes_per_group)
            coarse.workspace = self.workspace
            # A twin with a cache of its own, since a cycle of references would hold GPU memory.
            fine = copy(self)
            fine.cache = {}
            self.cache[cache_key] = Pooling(coarse, parent, fine, stride)
        return self.cache[cache_key]

    def _build_kernel_map(self, kernel_size: int) -> KernelMap:
        num_voxels = len(self)
        all_rows = torch.arange(num_voxels, dtype=torch.int32, device=self.keys.device)
        if kernel_size <= 1:
            return self._map_onto(all_rows, all_rows, [num_voxels], num_inputs=num_voxels)

        # Only the offsets before the centre are searched. The centre pairs each voxel with itself,
        # and the offsets after it mirror those before it, with input and output swapped.
        radius = kernel_size // 2
        offsets = list(product(range(-radius, radius + 1), repeat=3))
        offset_keys = [cell_key(0, *offset) for offset in offsets[: kernel_size**3 // 2]]
        neighbour_rows, centre_rows, counts = self.backend.find_neighbours(self.keys, offset_keys)
        input_rows = torch.cat([neighbour_rows, all_rows, *reversed(centre_rows.split(counts))])
        output_rows = torch.cat([centre_rows, all_rows, *reversed(neighbour_rows.split(counts))])
        pair_counts = [*counts, num_voxels, *reversed(counts)]
        return self._map_onto(input_rows, output_rows, pair_counts, num_inputs=num_voxels)

    def _map_onto(
        self, input_rows: Tensor, output_rows: Tensor, pair_counts: list[int], num_inputs: int
    ) -> KernelMap:
        """Make a kernel map whose outputs are this grid's voxels.

        With several groups, a weight has a matrix for each offset and group, with the groups of one
        offset together. An offset's pairs already ascend by group, so only the counts are divided.
        """
        if self.num_groups > 1:
            device = output_rows.device
            num_offsets = len(pair_counts)
            matrices = torch.arange(
                num_offsets * self.num_groups + 1, dtype=torch.int32, device=device
            )
            matrix_of_pair = matrices[: -1 : self.num_groups].repeat_interleave(
                output_rows.new_tensor(pair_counts), output_size=len(output_rows)
            )
            matrix_of_pair += self.group.int().index_select(0, output_rows)
            pair_counts = torch.searchsorted(matrix_of_pair, matrices).diff().tolist()
        return KernelMap(input_rows, output_rows, pair_counts, num_inputs, num_outputs=len(self))


@dataclass(frozen=True, eq=False)
class Pooling:
    """The link from a fine grid of M voxels to a coarse one, as `VoxelGrid.pooling` makes it.

    `StridedConv` follows it down and `TransposedConv` follows it up. Without weights,
    `mean_by(x, pooling.parent, len(pooling.coarse))` is average pooling, and
    `coarse_x[pooling.parent]` is nearest-neighbour upsampling.

    Attributes:
        coarse: The grid with the larger cells.
        parent: (M,) int64 row in `coarse` of the voxel that contains each fine voxel.
        fine: The voxels of the grid with the smaller cells.
        stride: The side of a coarse cell, in fine ones.
    """

    coarse: VoxelGrid
    parent: Tensor
    fine: VoxelGrid
    stride: int

    @property
    def kernel_volume(self) -> int:
        """The number of fine cells in a coarse one."""
        return self.stride**3

    @cached_property
    def kernel_offset(self) -> Tensor:
        """(M,) int64 position of each fine voxel in its parent, in x, y, z order."""
        x, y, z = (self.fine.cells % self.stride).unbind(1)
        return (x * self.stride + y) * self.stride + z

    @cached_property
    def kernel_map(self) -> KernelMap:
        """The map that pairs each fine voxel, as input, with its parent, as output."""
        sort_keys = self.kernel_offset
        if self.kernel_volume <= 256:
            sort_keys = sort_keys.to(torch.uint8)  # bytes sort faster
        fine_rows = torch.argsort(sort_keys, stable=True)
        pair_counts = torch.bincount(self.kernel_offset, minlength=self.kernel_volume).tolist()
        return self.coarse._map_onto(
            fine_rows.int(), self.parent[fine_rows].int(), pair_counts, num_inputs=len(fine_rows)
        )


def mean_by(values: Tensor, index: Tensor, num_outputs: int) -> Tensor:
    """Average the rows that share an index, with gradients. Other libraries call it scatter-mean.

    Args:
        values: (N, C) rows to average.
        index: (N,) int64 output row of each row of `values`. Every output row must occur.
        num_outputs: The number of output rows.

    Returns:
        (num_outputs, C) means.
    """
    sums = values.new_zeros(num_outputs, values.shape[1])
    sums.scatter_add_(0, index[:, None].expand_as(values), values)
    counts = index.new_zeros(num_outputs).scatter_add_(0, index, torch.ones_like(index))
    return sums / counts[:, None]
