"""Greedy non-maximum suppression of a whole batch on a GPU, in one launch and with no wait.

The plain twin is `pvcap.geometry.nms`. Shapes: P boxes.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK_BOXES = 1024


def grouped_nms(boxes: Tensor, groups: Tensor, num_groups: int, max_iou: float) -> Tensor:
    """(P,) bool: which boxes are kept. Only boxes of one group suppress each other.

    Args:
        boxes: (P, 6) float32 centres and sizes, best first.
        groups: (P,) int64 group of each, such as its scene and class. A box of the group
            `num_groups` takes no part, and is not kept.
        num_groups: The number of groups.
        max_iou: A box is dropped if its IoU with a better box that was kept is above this.
    """
    sorted_groups, order = groups.sort(stable=True)
    starts = torch.searchsorted(sorted_groups, torch.arange(num_groups + 1, device=groups.device))
    is_kept = sorted_groups < num_groups
    with torch.cuda.device_of(boxes):
        _nms_kernel[(num_groups,)](
            boxes.index_select(0, order), starts, is_kept, max_iou, BLOCK=_BLOCK_BOXES
        )
    return torch.empty_like(is_kept).scatter_(0, order, is_kept)


@triton.jit
def _iou(box: tl.tensor, others: tl.tensor, is_box: tl.tensor) -> tl.tensor:
    """The IoU of one `box` with a block of `others`, given pointers to their first values."""
    intersection = tl.full(is_box.shape, 1.0, tl.float32)
    other_volumes = intersection
    volume = 1.0
    for axis in tl.static_range(3):
        size = tl.load(box + 3 + axis)
        other_sizes = tl.load(others + 3 + axis, mask=is_box, other=0.0)
        distances = tl.abs(tl.load(others + axis, mask=is_box, other=0.0) - tl.load(box + axis))
        overlaps = tl.minimum((size + other_sizes) / 2 - distances, tl.minimum(size, other_sizes))
        intersection *= tl.maximum(overlaps, 0.0)
        other_volumes *= other_sizes
        volume *= size
    return intersection / (volume + other_volumes - intersection + 1e-8)


@triton.jit
def _nms_kernel(
    boxes: tl.tensor, starts: tl.tensor, is_kept: tl.tensor, max_iou: float, BLOCK: tl.constexpr
) -> None:
    """One program takes a group. Each box that it keeps strikes out the later ones it overlaps."""
    best = tl.load(starts + tl.program_id(0))
    end = tl.load(starts + tl.program_id(0) + 1)
    while best < end:
        next_best = end
        for first in range(best + 1, end, BLOCK):
            rows = first + tl.arange(0, BLOCK)
            is_box = rows < end
            is_left = tl.load(is_kept + rows, mask=is_box, other=0) != 0
            is_left &= _iou(boxes + 6 * best, boxes + 6 * rows, is_box) <= max_iou
            tl.store(is_kept + rows, is_left, mask=is_box)
            next_best = tl.minimum(next_best, tl.min(tl.where(is_left, rows, end), 0))
        tl.debug_barrier()  # the next round reads what this one stored
        best = next_best
