"""Averaging a fine-tuned detector with the one that it started from.

It keeps much of the gain on the rooms that were trained on, and undoes the loss on other rooms.
"""

import torch

from pvcap.label_names import INDOOR
from pvcap.model import Network


@torch.no_grad()
def average_with_start(model: Network, start: Network, share: float) -> None:
    """Move a detector's weights part of the way back. Those of added classes stay as they are.

    Args:
        model: The fine-tuned network, which is changed.
        start: The same network, before its first step.
        share: The weight of `start` in the average, from 0 to 1.
    """
    added_classes = slice(len(INDOOR), len(model.label_set.classes))
    per_class_weights = {f"head.{name}" for name in model.head.per_class_weights}
    for name, weight in model.named_parameters():
        if not name.startswith(("backbone.", "head.")):
            continue
        target = start.get_parameter(name).to(weight.device, copy=True)
        if name in per_class_weights:
            target[added_classes] = weight[added_classes]
        weight.lerp_(target, share)
