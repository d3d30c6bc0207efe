"""What the detection heads' losses are made of."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

PRIOR_LOGIT = -4.595
"""The logit of 1%: where class scores start, so that background does not swamp the first steps."""
MATCH_IOU = 0.25
"""The IoU that a proposal needs with an object before it learns that object's sentences."""
MAX_LOG_SIZE = 5
"""Predicted log distances are cut off here, so that their exponential stays finite."""

_FOCAL_ALPHA = 0.25  # the weight of a positive. A negative has the rest of 1.


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """(rows,) the sigmoid focal loss with gamma 2 and alpha 0.25, summed over the classes.

    Args:
        logits: (rows, classes).
        targets: (rows, classes), each 0 or 1.
    """
    entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    alpha = (1 - _FOCAL_ALPHA) - (1 - 2 * _FOCAL_ALPHA) * targets
    squared_error = mse_loss(logits.sigmoid(), targets, reduction="none")
    return (entropy * squared_error * alpha).sum(1)


class RowLosses(NamedTuple):
    """One term of a loss, before it is normalised."""

    losses: Tensor
    """(rows,)."""
    divisors: Tensor
    """(rows,). A scene's summed losses are divided by its summed divisors, if it has any."""
    scene: Tensor
    """(rows,) each row's scene."""


def mean_over_scenes(terms: Mapping[str, RowLosses], num_scenes: int) -> dict[str, Tensor]:
    """Normalise each term of a loss within each scene, and then take its mean over the scenes.

    Args:
        terms: By name. They are normalised together, which saves a GPU launches.
        num_scenes: The batch's size.
    """
    rows = terms.values()
    losses = torch.cat([term.losses for term in rows])
    divisors = torch.cat([term.divisors.to(losses.dtype) for term in rows])
    slots = torch.cat([term.scene + index * num_scenes for index, term in enumerate(rows)])
    totals = losses.new_zeros(len(terms) * num_scenes).index_add_(0, slots, divisors)
    totals.masked_fill_(totals == 0, 1)
    shares = (losses / (totals * num_scenes)[slots]).split([len(term.losses) for term in rows])
    return {name: share.sum() for name, share in zip(terms, shares, strict=True)}


def masked_mean(values: Tensor, is_counted: Tensor) -> Tensor:
    """The mean of `values` where `is_counted`, or 0 if that is nowhere."""
    return (values * is_counted).sum() / is_counted.sum().clamp(min=1)


def weighted_positives(
    assignment: Tensor, num_objects: int, size_power: float
) -> tuple[Tensor, Tensor]:
    """The rows that are assigned to an object, and their weights, which sum to 1.

    Args:
        assignment: (P,) each proposal's object, or -1.
        num_objects: The batch's true objects.
        size_power: A row's weight goes with its object's number of rows to this power. With -1,
            every object counts alike.
    """
    rows = (assignment >= 0).nonzero()[:, 0]
    objects = assignment[rows]
    sizes = objects.new_zeros(num_objects).scatter_add_(0, objects, torch.ones_like(objects))
    weights = sizes[objects] ** size_power
    return rows, weights / weights.sum()
