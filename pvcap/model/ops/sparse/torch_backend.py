"""The back end in plain torch, which every other back end must agree with.

A key is a cell's scene, x, y and z, packed into one int64 by `cell_key`.

Shapes: N points, M voxels, P pairs, K matrices in a weight (one for each kernel offset and group).
"""

from typing import Any

import torch
from torch import Tensor

from pvcap.model.ops.sparse.grid import Pooling, VoxelGrid, cell_key, mean_by
from pvcap.model.ops.sparse.kernel_map import KernelMap

_MAX_SEARCHES_AT_ONCE = 1 << 21  # offsets times voxels, which bounds a kernel map's memory


class Backend:
    """The operations behind grids and convolutions, in plain torch for any device.

    This is both the `torch` back end and the base class of the others, which override parts of it.
    Networks seldom call it: they use layers, which find the back end on their grid.
    """

    name = "torch"
    """The name by which `choose_backend` knows this back end."""
    uses_triton = False
    """Whether this is a `TritonBackend`, which can be asked without importing Triton."""

    def submanifold_conv(
        self, x: Tensor, weight: Tensor, grid: VoxelGrid, kernel_size: int
    ) -> Tensor:
        """Compute `out[cell] = Σ x[cell + offset] @ weight[offset]`, at the occupied cells only.

        Args:
            x: (M, in_channels) features.
            weight: (K, in_channels, out_channels), with the offsets in x, y, z order.
            grid: The M voxels.
            kernel_size: The side of the kernel, which is odd.

        Returns:
            (M, out_channels) features.
        """
        return self.convolve(x, weight, self.submanifold_map(grid, kernel_size))

    def strided_conv(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        """Compute `out[parent] = Σ x[child] @ weight[the child's offset in its parent]`.

        Args:
            x: (fine voxels, in_channels) features.
            weight: (K, in_channels, out_channels), with the offsets in x, y, z order.
            pooling: The link from the fine grid to the coarse one.

        Returns:
            (coarse voxels, out_channels) features.
        """
        return self.convolve(x, weight, self.pooling_map(pooling))

    def transposed_conv(self, x: Tensor, weight: Tensor, pooling: Pooling) -> Tensor:
        """Compute `out[child] = x[parent] @ weight[the child's offset in its parent]`.

        Args:
            x: (coarse voxels, in_channels) features.
            weight: (K, in_channels, out_channels), with the offsets in x, y, z order.
            pooling: The link from the fine grid to the coarse one.

        Returns:
            (fine voxels, out_channels) features.
        """
        return self.convolve(x, weight, self.pooling_map(pooling).transposed())

    def submanifold_map(self, grid: VoxelGrid, kernel_size: int) -> Any:
        """Get the `ConvolutionMap` that this back end follows from a grid to itself.

        Args:
            grid: The voxels.
            kernel_size: The side of the kernel, which is odd.
        """
        return grid.kernel_map(kernel_size)

    def pooling_map(self, pooling: Pooling) -> Any:
        """Get the `ConvolutionMap` that this back end follows from a fine grid to a coarse one.

        Args:
            pooling: The link between them.
        """
        return pooling.kernel_map

    def convolve(self, x: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
        """Convolve along any kernel map: gather rows, multiply them, and scatter the products.

        Args:
            x: (kernel_map.num_inputs, in_channels) features.
            weight: (K, in_channels, out_channels).
            kernel_map: The pairs of rows that each of the K matrices connects.

        Returns:
            (kernel_map.num_outputs, out_channels) float32 features.
        """
        kernel_map.check_shapes(x, weight)
        gathered = x.index_select(0, kernel_map.input_rows).split(kernel_map.pair_counts)
        products = torch.cat([rows @ matrix for rows, matrix in zip(gathered, weight, strict=True)])
        out = x.new_zeros(kernel_map.num_outputs, weight.shape[2], dtype=torch.float32)
        return out.index_add(0, kernel_map.output_rows.long(), products.float())

    def unique_cells(self, scene: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Find the distinct cells that some points lie in.

        Args:
            scene: (N,) int64 index of each point's scene.
            cells: (N, 3) integer cell of each point.

        Returns:
            The (M,) sorted keys of the distinct cells, and the (N,) row of each point's key there.
        """
        x, y, z = cells.long().unbind(1)
        return torch.unique(cell_key(scene, x, y, z), return_inverse=True)

    def pool_cells(self, grid: VoxelGrid, stride: int) -> tuple[Tensor, Tensor]:
        """Merge each cube of a grid's cells into one.

        Args:
            grid: The M fine voxels.
            stride: The side of the cube.

        Returns:
            The sorted keys of the coarse voxels, and the (M,) row of each fine voxel's parent.
        """
        return self.unique_cells(grid.scene, grid.cells // stride)

    def mean_by(self, values: Tensor, index: Tensor, num_outputs: int) -> Tensor:
        """Average the rows that share an index, for values that need no gradient.

        It is for a network's inputs. The function `mean_by` does the same with gradients.

        Args:
            values: (N, C) rows to average.
            index: (N,) int64 output row of each row of `values`. Every output row must occur.
            num_outputs: The number of output rows.

        Returns:
            (num_outputs, C) means.
        """
        return mean_by(values, index, num_outputs)

    def find_neighbours(
        self, keys: Tensor, offset_keys: list[int]
    ) -> tuple[Tensor, Tensor, list[int]]:
        """Find every pair of voxels with `keys[neighbour] == keys[centre] + offset_key`.

        Args:
            keys: (M,) sorted, distinct keys of the voxels.
            offset_keys: The key of each offset to look at.

        Returns:
            The (P,) int32 rows of the neighbours, the (P,) int32 rows of the centres, and the
            number of pairs of each offset. Pairs are sorted by offset, and then by row.
        """
        neighbour_rows = []
        centre_rows = []
        counts = []
        offsets_at_once = max(_MAX_SEARCHES_AT_ONCE // max(len(keys), 1), 1)
        for chunk in keys.new_tensor(offset_keys).split(offsets_at_once):
            neighbour_keys = keys + chunk[:, None]  # (offsets, M)
            candidates = torch.searchsorted(keys, neighbour_keys, out_int32=True)
            is_occupied = keys[candidates.clamp_(max=len(keys) - 1)] == neighbour_keys
            offsets, centres = is_occupied.nonzero(as_tuple=True)
            neighbour_rows.append(candidates[offsets, centres])
            centre_rows.append(centres.int())
            counts.append(is_occupied.sum(1))
        return torch.cat(neighbour_rows), torch.cat(centre_rows), torch.cat(counts).tolist()
