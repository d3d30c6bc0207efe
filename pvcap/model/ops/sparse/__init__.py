"""Sparse 3D convolution. A network is written once, and its weights suit every back end.

There is no sparse tensor class. Features are a plain (M, C) tensor with a row for each occupied
voxel, and a `VoxelGrid` says where those M voxels are. Any torch layer that works row by row
applies to the features as they are. A convolution takes the grid, or a `Pooling` between two
grids, as its second argument.

| Layer | Second argument | From | To | In spconv |
|---|---|---|---|---|
| `SubmanifoldConv` | `grid` | `grid` | `grid` | `SubMConv3d` |
| `StridedConv` | `grid.pooling(n)` | `grid` | `pooling.coarse` | `SparseConv3d` |
| `TransposedConv` | `grid.pooling(n)` | `pooling.coarse` | `grid` | `SparseInverseConv3d` |

Examples:
    Voxelise points in cells of 5 cm, and go down one level and up again:

    >>> import torch
    >>> from pvcap.model.ops import sparse
    >>> xyz = torch.rand(1000, 3)  # metres, none negative
    >>> colours = torch.rand(1000, 3)
    >>> scene = torch.zeros(1000, dtype=torch.int64)  # a batch of one scene
    >>> backend = sparse.choose_backend("auto", xyz.device)
    >>> grid, voxel_of_point = sparse.VoxelGrid.from_cells(scene, (xyz / 0.05).long(), backend)
    >>> x = sparse.mean_by(colours, voxel_of_point, len(grid))
    >>> x = sparse.SubmanifoldConv(3, 16, 3).with_norm_relu(x, grid, sparse.BatchNorm(16))
    >>> pooling = grid.pooling(2)
    >>> coarse_x = sparse.StridedConv(16, 32, 2)(x, pooling)  # a row per voxel of pooling.coarse
    >>> x = x + sparse.TransposedConv(32, 16, 2)(coarse_x, pooling)
    >>> x[voxel_of_point].shape  # back on the points
    torch.Size([1000, 16])
"""

from pvcap.model.ops.sparse.backends import choose_backend
from pvcap.model.ops.sparse.grid import Pooling, VoxelGrid, mean_by
from pvcap.model.ops.sparse.kernel_map import KernelMap
from pvcap.model.ops.sparse.layers import (
    Linear,
    SparseConv,
    StridedConv,
    SubmanifoldConv,
    TransposedConv,
)
from pvcap.model.ops.sparse.norms import BatchNorm, GroupedBatchNorm, synchronise_batch_norms
from pvcap.model.ops.sparse.torch_backend import Backend

__all__ = [
    "Backend",
    "BatchNorm",
    "GroupedBatchNorm",
    "KernelMap",
    "Linear",
    "Pooling",
    "SparseConv",
    "StridedConv",
    "SubmanifoldConv",
    "TransposedConv",
    "VoxelGrid",
    "choose_backend",
    "mean_by",
    "synchronise_batch_norms",
]
