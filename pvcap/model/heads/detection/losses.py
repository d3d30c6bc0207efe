"""What the detection heads' losses are made of."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

RARE = -4.595
"""The logit of 1%: where class scores start, so that background does not swamp the first steps."""
FOUND = 0.25
"""The IoU that a proposal needs before it learns its object's words."""


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """(…, 6), (…, 6) -> (…), broadcast, with gradients."""
    reach = (a[..., 3:] + b[..., 3:]) / 2 - (a[..., :3] - b[..., :3]).abs()
    shared = _volume(torch.minimum(reach, torch.minimum(a[..., 3:], b[..., 3:])).clamp(min=0))
    return shared / (_volume(a[..., 3:]) + _volume(b[..., 3:]) - shared + 1e-8)


def _volume(sizes: Tensor) -> Tensor:
    x, y, z = sizes.unbind(-1)  # `prod` has a slow gradient where there are zeros
    return x * y * z


def focal(logits: Tensor, targets: Tensor) -> Tensor:
    """(rows,) sigmoid focal loss with gamma 2 and alpha 0.25, summed over classes."""
    entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (entropy * (logits.sigmoid() - targets).square() * (0.75 - 0.5 * targets)).sum(1)


def scene_mean(losses: Tensor, divisors: Tensor, scene: Tensor, scenes: int) -> Tensor:
    """In each scene the summed `losses` over the summed `divisors`; then the mean over scenes."""
    totals = losses.new_zeros(scenes).index_add_(0, scene, divisors.to(losses.dtype))
    return (losses / torch.where(totals > 0, totals, 1)[scene]).sum() / scenes
