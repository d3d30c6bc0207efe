"""What passes between the backbone and the heads. Rows of all the batch's scenes lie together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from pvcap.model.inputs import Cloud, scene_of_each
from pvcap.model.ops.sparse import Grid


@dataclass(frozen=True, eq=False)
class Voxels:
    """The backbone's output: M voxels, sorted by scene."""

    xyz: Tensor
    """(M, 3) their centres."""
    features: Tensor
    """(M, width)."""
    grid: Grid
    origins: Tensor
    """(scenes, 3): the low corner of each scene's cell (0, 0, 0)."""
    of_point: Tensor
    """(N,) each input point's voxel."""
    looks: Tensor
    """(M, channels): the mean of the inputs in each."""
    centroids: Tensor
    """(M, 3): the mean of the points in each."""

    @cached_property
    def runs(self) -> list[slice]:
        """Each scene's rows."""
        scenes = torch.arange(len(self.origins) + 1, device=self.xyz.device)
        starts = torch.searchsorted(self.grid.scene, scenes).tolist()
        return list(map(slice, starts, starts[1:]))


@dataclass(frozen=True, eq=False)
class Proposals:
    """P boxes, each from one cell."""

    scene: Tensor
    xyz: Tensor
    """(P, 3) the cell's centre."""
    features: Tensor
    """(P, width): what the caption head starts from."""
    boxes: Tensor
    """(P, 6)."""
    class_logits: Tensor
    """(P, classes)."""
    quality_logits: Tensor
    """(P,) how good the box is likely to be."""
    exclusive: bool = field(default=False, kw_only=True)
    """Whether the classes share one softmax with the background, whose logit is 0."""

    def class_probabilities(self) -> Tensor:
        """(P, classes)."""
        logits = self.class_logits.float()
        return pad(logits, (0, 1)).softmax(1)[:, :-1] if self.exclusive else logits.sigmoid()

    def class_scores(self) -> Tensor:
        """(P, classes): each class's probability, times the box's quality."""
        return self.class_probabilities() * self.quality_logits.float().sigmoid()[:, None]


class Truth(NamedTuple):
    """The batch's K objects."""

    scene: Tensor
    boxes: Tensor
    classes: Tensor
    owner: Tensor
    """(M,) the row of the smallest object with a point in each voxel, or -1."""

    @classmethod
    def of(cls, clouds: Sequence[Cloud], voxels: Voxels) -> Self:
        boxes = torch.cat([cloud.boxes for cloud in clouds])
        by_size = boxes[:, 3:].prod(1).argsort(descending=True, stable=True)
        none = by_size.new_full((1,), -1)
        ranks = by_size.argsort().split([len(cloud.boxes) for cloud in clouds])
        rank_of_point = [torch.cat([r, none])[c.owner] for r, c in zip(ranks, clouds, strict=True)]
        rank = none.repeat(len(voxels.xyz))
        rank.scatter_reduce_(0, voxels.of_point, torch.cat(rank_of_point), "amax")
        return cls(
            scene_of_each([cloud.boxes for cloud in clouds]),
            boxes,
            torch.cat([cloud.classes for cloud in clouds]),
            torch.cat([by_size, none])[rank],
        )

    def positives(self, size_power: float) -> tuple[Tensor, Tensor]:
        """The rows of the voxels that lie on objects, and their weights, which sum to 1.

        A voxel's weight goes with its object's number of voxels to the `size_power`.
        """
        rows = (self.owner >= 0).nonzero()[:, 0]
        objects = self.owner[rows]
        weights = torch.bincount(objects)[objects] ** size_power
        return rows, weights / weights.sum()

    def one_hot(self, owner: Tensor, classes: int) -> Tensor:
        """(rows, classes): 1 at the class of each row's owner. All 0 where `owner` is -1."""
        labels = torch.cat([self.classes, self.classes.new_full((1,), -1)])[owner]
        return (labels[:, None] == torch.arange(classes, device=owner.device)).float()
