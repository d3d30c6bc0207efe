"""CAGroup3D's label assignment: which box each voxel and each grid cell should predict.

Each class has a grid of its own, whose cells are the proposals. The rows that a box could claim
form one run, so a whole batch is assigned at once from the pairs of a box and a row in its run.

Shapes: V voxels, P proposals, K boxes.
"""

import torch
from torch import Tensor

from pvcap.model.ops.boxes import smallest_claimant
from pvcap.model.ops.sparse.grid import FIELD_MASK, cell_key
from pvcap.model.records import DetectionTargets, Voxels

_CELLS_PER_BOX = 18  # how many of its most central cells a box claims


def assign_voxels(voxels: Voxels, targets: DetectionTargets, voxel_size: float) -> Tensor:
    """(V,) the smallest box that holds the centre of each voxel, or -1.

    Args:
        voxels: The backbone's output.
        targets: The true objects.
        voxel_size: The side of those voxels, in metres.
    """
    # Voxels are sorted by scene and then by x. A box's run is the slab between its two x faces.
    centres = targets.boxes[:, 0] - voxels.origins[targets.scene, 0]
    half_lengths = targets.boxes[:, 3] / 2
    slabs = torch.stack([centres - half_lengths, centres + half_lengths + voxel_size])
    slab_cells = (slabs / voxel_size).clamp_(0, FIELD_MASK).long()
    starts, ends = torch.searchsorted(voxels.grid.keys, cell_key(targets.scene, slab_cells, 0, 0))
    objects, rows, _ = _pairs_in_runs(starts, ends)
    is_inside = _relative_offsets(voxels.xyz[rows], targets.boxes[objects]).amax(1) < 1
    return smallest_claimant(targets.boxes, objects.where(is_inside, -1), rows, len(voxels.xyz))


def assign_cells(
    xyz: Tensor, scene: Tensor, grid_class: Tensor, targets: DetectionTargets, num_scenes: int
) -> Tensor:
    """(P,) each cell's box, or -1.

    A box claims the 18 most central cells inside it on its class's grid. The smallest box wins a
    cell that several claim.

    Args:
        xyz: (P, 3) the cells' centres.
        scene: (P,) each one's scene.
        grid_class: (P,) the class on whose grid it lies.
        targets: The true objects.
        num_scenes: The batch's size.
    """
    # A box's run is its class's grid in its scene.
    grids, cell_order = scene.add(grid_class, alpha=num_scenes).sort()
    grid_of_box = targets.scene.add(targets.classes, alpha=num_scenes)
    starts = torch.searchsorted(grids, grid_of_box)
    ends = torch.searchsorted(grids, grid_of_box, right=True)
    objects, positions, first_pairs = _pairs_in_runs(starts, ends)
    rows = cell_order[positions]
    centrality = squared_centerness(xyz[rows], targets.boxes[objects])

    # This order leaves each box's pairs where they were, and puts its most central first.
    pair_order = (2 * objects - centrality.double()).argsort()
    last_claims = first_pairs + (ends - starts).clamp_(max=_CELLS_PER_BOX) - 1
    thresholds = centrality[pair_order[last_claims[objects]]]
    is_claim = (centrality > 0) & (centrality >= thresholds)
    return smallest_claimant(targets.boxes, objects.where(is_claim, -1), rows, len(xyz))


def squared_centerness(xyz: Tensor, boxes: Tensor) -> Tensor:
    """The square of FCOS's centerness: 1 at a box's centre, and 0 on its faces and outside.

    Args:
        xyz: (..., 3) points.
        boxes: (..., 6). The two broadcast.
    """
    offsets = _relative_offsets(xyz, boxes)
    x, y, z = ((1 - offsets) / (1 + offsets)).clamp_(min=0).unbind(-1)  # nearer over farther face
    return x * y * z


def _relative_offsets(xyz: Tensor, boxes: Tensor) -> Tensor:
    """(..., 3) along each axis, 0 at a box's centre, and 1 on its faces."""
    return (xyz - boxes[..., :3]).abs_().div_(boxes[..., 3:] / 2 + 1e-9)


def _pairs_in_runs(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Pair each box with every row from its start to its end.

    Returns:
        Each pair's box and its row, sorted by box; and (K,) each box's first pair.
    """
    lengths = ends - starts
    first_pairs = lengths.cumsum(0) - lengths
    objects = torch.repeat_interleave(lengths)
    rows = torch.arange(len(objects), device=objects.device) + (starts - first_pairs)[objects]
    return objects, rows, first_pairs
