"""CAGroup3D's label assignment: which box each voxel and each grid cell should predict.

Each class has a grid of its own, whose cells are the proposals. Shapes: V voxels, P proposals.
"""

import torch
from torch import Tensor

from pvcap.model.records import DetectionTargets, Voxels

_CELLS_PER_BOX = 18  # how many of its most central cells a box claims


def assign_voxels(voxels: Voxels, targets: DetectionTargets) -> Tensor:
    """(V,) the smallest box of `targets` that holds the centre of each of `voxels`, or -1."""
    assignment = torch.full_like(targets.object_at, -1)
    for scene, rows in enumerate(voxels.scene_slices):
        objects = (targets.scene == scene).nonzero()[:, 0]
        if len(objects) == 0:
            continue
        boxes = targets.boxes[objects]
        xyz = voxels.xyz[rows, None]
        is_inside = _relative_offset(xyz, boxes, axis=0) < 1
        is_inside &= _relative_offset(xyz, boxes, axis=1) < 1
        is_inside &= _relative_offset(xyz, boxes, axis=2) < 1
        assignment[rows] = _smallest_claimant(is_inside, boxes, objects)
    return assignment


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
    assignment = torch.full_like(scene, -1)
    for index in range(num_scenes):
        objects = (targets.scene == index).nonzero()[:, 0]
        if len(objects) == 0:
            continue
        rows = (scene == index).nonzero()[:, 0]
        boxes = targets.boxes[objects]
        centrality = squared_centerness(xyz[rows, None], boxes)
        centrality *= grid_class[rows, None] == targets.classes[objects]
        threshold = centrality.topk(min(_CELLS_PER_BOX, len(rows)), dim=0).values[-1]
        claims = (centrality > 0) & (centrality >= threshold)
        assignment[rows] = _smallest_claimant(claims, boxes, objects)
    return assignment


def squared_centerness(xyz: Tensor, boxes: Tensor) -> Tensor:
    """The square of FCOS's centerness: 1 at a box's centre, and 0 on its faces and outside.

    Args:
        xyz: (..., 3) points.
        boxes: (..., 6). The two broadcast.
    """

    def nearer_over_farther_face(axis: int) -> Tensor:
        offset = _relative_offset(xyz, boxes, axis)
        return ((1 - offset) / (1 + offset)).clamp_(min=0)

    product = nearer_over_farther_face(0)
    product *= nearer_over_farther_face(1)
    product *= nearer_over_farther_face(2)
    return product


def _relative_offset(xyz: Tensor, boxes: Tensor, axis: int) -> Tensor:
    """0 at a box's centre, and 1 on its faces. Whole columns are faster than rows of three."""
    return (xyz[..., axis] - boxes[..., axis]).abs_().div_(boxes[..., 3 + axis] / 2 + 1e-9)


def _smallest_claimant(claims: Tensor, boxes: Tensor, objects: Tensor) -> Tensor:
    """For each row of (rows, boxes) `claims`, the object with the smallest box, or -1."""
    volume, column = torch.where(claims, boxes[:, 3:].prod(1), torch.inf).min(1)
    return torch.where(volume.isfinite(), objects[column], -1)
