"""A voxel grid with groups, for the tests of convolutions and of norms."""

import torch

from pvcap.model.ops.sparse import VoxelGrid


def grouped_and_separate_grids(backend, device="cpu"):
    """Three groups of two scenes, and the same as three grids."""
    torch.manual_seed(0)
    scene = torch.randint(6, (900,)).to(device)
    cells = torch.randint(7, (900, 3)).to(device)
    grouped, _ = VoxelGrid.from_cells(scene, cells, backend, num_groups=3, scenes_per_group=2)
    masks = [scene // 2 == group for group in range(3)]
    return grouped, [VoxelGrid.from_cells(scene[mask], cells[mask], backend)[0] for mask in masks]
