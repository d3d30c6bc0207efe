"""The voxels round a proposal, which the caption head attends to.

Shapes: Q queries, B scenes.
"""

import torch
from torch import Tensor

from pvcap.model.ops.points import nearest_in_scene, nearest_neighbours
from pvcap.model.records import Voxels

_MAX_DISTANCES_AT_ONCE = 1 << 25


@torch.no_grad()
def nearest_voxels(voxels: Voxels, queries: Tensor, scene: Tensor, count: int) -> Tensor:
    """(Q, `count`) the rows of the voxels nearest to each query, in its own scene.

    If a scene has under `count` voxels, its rows repeat. A CPU goes scene by scene. A GPU would
    wait at each, so it searches the padded batch.

    Args:
        voxels: The backbone's output.
        queries: (Q, 3) places, in metres.
        scene: (Q,) each one's scene, in any order.
        count: How many to find.
    """
    if queries.is_cpu:
        return nearest_in_scene(voxels.xyz, voxels.grid.scene, queries, scene, count)
    most_voxels = voxels.xyz_by_scene.shape[1]
    slots = torch.arange(max(most_voxels, count), device=queries.device)
    sizes = voxels.scene_starts.diff()[:, None]
    is_padding = slots[:most_voxels] >= sizes
    xyz = voxels.xyz_by_scene.masked_fill(is_padding[..., None], torch.inf)
    ranks = slots[:count] % sizes  # (B, count)

    nearest = []
    at_once = max(_MAX_DISTANCES_AT_ONCE // most_voxels, 1)
    for chunk, chunk_scene in zip(queries.split(at_once), scene.split(at_once), strict=True):
        if len(chunk):
            _, rows = nearest_neighbours(xyz[chunk_scene], chunk[:, None], count)
            nearest.append(rows[:, 0].gather(1, ranks[chunk_scene]))
    if not nearest:
        return scene.new_empty(0, count)
    return torch.cat(nearest) + voxels.scene_starts[scene, None]
