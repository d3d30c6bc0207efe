"""CAGroup3D's targets: which box each voxel and each cell should predict."""

import torch
from torch import Tensor

from pvcap.model.heads.records import Truth, Voxels

_CELLS_PER_BOX = 18


def smallest_box(voxels: Voxels, truth: Truth) -> Tensor:
    """(M,) the row of the smallest box that holds each voxel's centre, or -1."""
    owner = torch.full_like(truth.owner, -1)
    for scene, run in enumerate(voxels.runs):
        objects = (truth.scene == scene).nonzero()[:, 0]
        if len(objects):
            boxes = truth.boxes[objects]
            inside = _off_centre(voxels.xyz[run], boxes, 0) < 1
            inside &= _off_centre(voxels.xyz[run], boxes, 1) < 1
            inside &= _off_centre(voxels.xyz[run], boxes, 2) < 1
            claimed, column = _smallest(inside, boxes)
            owner[run] = torch.where(claimed, objects[column], -1)
    return owner


def assign_cells(
    xyz: Tensor, scene: Tensor, grid_class: Tensor, truth: Truth, scenes: int
) -> tuple[Tensor, Tensor]:
    """(P,) each cell's box or -1, and its centerness in that box.

    A box claims the most central cells inside it on its class's grid. The smallest box wins a
    cell that several claim.
    """
    owner, target = torch.full_like(scene, -1), torch.zeros_like(xyz[:, 0])
    for index in range(scenes):
        objects, rows = (truth.scene == index).nonzero()[:, 0], (scene == index).nonzero()[:, 0]
        if len(objects) == 0:
            continue
        boxes = truth.boxes[objects]
        squared = (grid_class[rows, None] == truth.classes[objects]).float()
        for axis in range(3):
            off = _off_centre(xyz[rows], boxes, axis)
            squared *= ((1 - off) / (1 + off)).clamp_(min=0)  # the nearer face over the farther
        least = squared.topk(min(_CELLS_PER_BOX, len(rows)), dim=0).values[-1]
        claimed, column = _smallest((squared > 0) & (squared >= least), boxes)
        owner[rows] = torch.where(claimed, objects[column], -1)
        target[rows] = squared.gather(1, column[:, None])[:, 0].sqrt()
    return owner, target


def _off_centre(xyz: Tensor, boxes: Tensor, axis: int) -> Tensor:
    """(points, boxes): 0 at a box's centre, and 1 on its faces."""
    return (xyz[:, axis, None] - boxes[:, axis]).abs_().div_(boxes[:, 3 + axis] / 2 + 1e-9)


def _smallest(claims: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of (points, boxes): whether any box claims it, and the smallest that does."""
    volume, column = torch.where(claims, boxes[:, 3:].prod(1), torch.inf).min(1)
    return volume.isfinite(), column
