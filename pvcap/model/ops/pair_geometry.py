"""How one box lies relative to another, as features that do not change when the room is turned."""

import torch
from torch import Tensor

PAIR_GEOMETRY_WIDTH = 13
"""The number of features that `pair_geometry` gives."""

_CONTACT_METRES = 0.25  # the gap at which closeness has fallen to 1/e
_MIN_SIDE_METRES = 0.02


def pair_geometry(boxes: Tensor, anchors: Tensor, viewer: Tensor) -> Tensor:
    """(..., 13) distances, gaps, overlaps and directions. The three arguments broadcast.

    Args:
        boxes: (..., 6) the objects that are placed.
        anchors: (..., 6) the objects that they are placed by.
        viewer: (..., 2) the spot on the floor plan from which left and right are judged.
    """
    sizes = boxes[..., 3:].clamp(min=_MIN_SIDE_METRES)
    anchor_sizes = anchors[..., 3:].clamp(min=_MIN_SIDE_METRES)
    offsets = boxes[..., :3] - anchors[..., :3]
    distance = offsets.norm(dim=-1)
    axis_gaps = offsets.abs() - (sizes + anchor_sizes) / 2  # negative where the boxes overlap
    gap = axis_gaps.clamp(min=0).norm(dim=-1)
    overlaps = (-axis_gaps).minimum(sizes.minimum(anchor_sizes)).clamp(min=0)
    shared_footprint = overlaps[..., 0] * overlaps[..., 1]

    to_box = boxes[..., :2] - viewer
    to_anchor = anchors[..., :2] - viewer
    lengths = to_box.norm(dim=-1) * to_anchor.norm(dim=-1) + 0.1
    leftness = (to_anchor[..., 0] * to_box[..., 1] - to_anchor[..., 1] * to_box[..., 0]) / lengths

    features = [
        distance / 2,
        (distance + 0.1).log(),
        gap.clamp(max=2),
        (-gap / _CONTACT_METRES).exp(),
        axis_gaps[..., :2].amax(-1).clamp(-1, 1),
        (4 * axis_gaps[..., 2]).tanh(),
        (2 * offsets[..., 2]).tanh(),
        shared_footprint / (sizes[..., 0] * sizes[..., 1]),
        shared_footprint / (anchor_sizes[..., 0] * anchor_sizes[..., 1]),
        overlaps[..., 2] / sizes[..., 2],
        (sizes / anchor_sizes).log().mean(-1),
        leftness,
        (to_box * to_anchor).sum(-1) / lengths,
    ]
    return torch.stack(features, -1)


def middle_of_boxes(boxes: Tensor, weights: Tensor) -> Tensor:
    """(B, 2) the middle of the floor plan that each scene's boxes span.

    Args:
        boxes: (B, M, 6).
        weights: (B, M) how sure each is. Those under half of the surest do not count.
    """
    is_unsure = (weights < weights.amax(1, keepdim=True) / 2)[..., None]
    low = (boxes[..., :2] - boxes[..., 3:5] / 2).masked_fill(is_unsure, torch.inf).amin(1)
    high = (boxes[..., :2] + boxes[..., 3:5] / 2).masked_fill(is_unsure, -torch.inf).amax(1)
    return (low + high) / 2
