"""The records that pass between a network's parts.

Shapes: B scenes, N points, K true objects, V voxels, S seeds, P proposals, C classes.
Lengths are in metres. A box is its centre and its three full sizes. Unless a shape starts with B,
the rows of all the batch's scenes are packed end to end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pvcap.model.ops.boxes import smallest_claimant
from pvcap.model.ops.sparse import Backend, VoxelGrid
from pvcap.model.ops.upload import upload

Tokens = Sequence[str]
"""A sentence, as `pvcap.text.tokenize` splits it."""


class SceneTensors(NamedTuple):
    """One scene as a network takes it. `prepare_scene` makes one."""

    origin: Tensor
    """(3,) the low corner of the voxel (0, 0, 0)."""
    xyz: Tensor
    """(N, 3) the points."""
    cells: Tensor
    """(N, 3) int32: each point's voxel coordinates."""
    features: Tensor
    """(N, channels) the inputs, in the order of `ModelConfig.channels`."""
    object_of_point: Tensor
    """(N,) int32: each point's row among the objects, or -1."""
    boxes: Tensor
    """(K, 6) the true boxes."""
    classes: Tensor
    """(K,) their classes."""

    def to(self, device: torch.device) -> "SceneTensors":
        """The same scene on `device`."""
        is_upload = self.xyz.is_cpu  # the host could read a download before it had ended
        return SceneTensors(*(tensor.to(device, non_blocking=is_upload) for tensor in self))


@dataclass(frozen=True, eq=False)
class Voxels:
    """A voxel backbone's output, sorted by scene."""

    xyz: Tensor
    """(V, 3) the voxels' centres."""
    features: Tensor
    """(V, width)."""
    grid: VoxelGrid
    """Their coordinates and neighbour maps."""
    origins: Tensor
    """(B, 3) the low corner of each scene's voxel (0, 0, 0)."""
    voxel_of_point: Tensor
    """(N,) each input point's voxel."""
    scene_points: Sequence[Tensor]
    """Each scene's input points, of which there are N in all."""
    fine_inputs: Tensor
    """(F, channels) the backbone's inputs, on voxels of half the size."""
    voxel_of_fine: Tensor
    """(F,) the voxel that each of those lies in."""

    @cached_property
    def input_features(self) -> Tensor:
        """(V, channels) the mean of the inputs, such as colour, in each voxel."""
        return self.grid.backend.mean_by(self.fine_inputs, self.voxel_of_fine, len(self.xyz))

    @cached_property
    def centroids(self) -> Tensor:
        """(V, 3) the mean of the points in each voxel."""
        points = torch.cat([*self.scene_points])
        return self.grid.backend.mean_by(points, self.voxel_of_point, len(self.xyz))

    @cached_property
    def scene_starts(self) -> Tensor:
        """(B + 1,) each scene's first row, and then V."""
        scenes = torch.arange(len(self.origins) + 1, device=self.xyz.device)
        return torch.searchsorted(self.grid.scene, scenes)

    @cached_property
    def scene_slices(self) -> list[slice]:
        """The rows of each scene."""
        starts = self.scene_starts.tolist()
        return list(map(slice, starts, starts[1:]))

    @cached_property
    def xyz_by_scene(self) -> Tensor:
        """(B, most voxels, 3) each scene's `xyz`, padded with repeats of its last."""
        if len(self.origins) == 1:
            return self.xyz[None]
        most_voxels = max(rows.stop - rows.start for rows in self.scene_slices)
        starts = self.scene_starts[:, None]
        rows = starts[:-1] + torch.arange(most_voxels, device=self.xyz.device)
        return self.xyz[rows.minimum(starts[1:] - 1)]


class Seeds(NamedTuple):
    """A point backbone's output: some of each scene's points, with their features."""

    xyz: Tensor
    """(B, S, 3)."""
    features: Tensor
    """(B, S, width)."""
    point_indices: Tensor
    """(B, S) each seed's row among the points that went in."""
    backend: Backend
    """The kernels with which to sample and group them further."""


BackboneOutput = TypeVar("BackboneOutput", Voxels, Seeds)


@dataclass(frozen=True, eq=False)
class Proposals:
    """A detection head's boxes, before non-maximum suppression (NMS)."""

    scene: Tensor
    """(P,) each one's scene in the batch."""
    xyz: Tensor
    """(P, 3) the place that it was proposed from."""
    features: Tensor
    """(P, width) what the caption and grounding heads start from."""
    boxes: Tensor
    """(P, 6)."""
    class_logits: Tensor
    """(P, C)."""
    quality_logits: Tensor
    """(P,) how good the box is likely to be: its IoU, centerness or objectness."""
    exclusive_classes: bool = field(default=False, kw_only=True)
    """Whether the classes share a softmax with a background logit of 0, or each has a sigmoid."""

    def class_probabilities(self) -> Tensor:
        """(P, C) each class's probability, whatever the box's quality."""
        logits = self.class_logits.float()
        if self.exclusive_classes:
            return pad(logits, (0, 1)).softmax(1)[:, :-1]
        return logits.sigmoid()

    def class_scores(self) -> Tensor:
        """(P, C) each class's probability, times the box's quality."""
        return self.class_probabilities() * self.quality_logits.float().sigmoid()[:, None]


class PaddedProposals(NamedTuple):
    """Each scene's proposals in M slots, for attention. Only the features have gradients."""

    features: Tensor
    """(B, M, width)."""
    boxes: Tensor
    """(B, M, 6)."""
    class_scores: Tensor
    """(B, M, C)."""
    is_present: Tensor
    """(B, M) which slots are not padding. Every scene's first is present."""
    is_foreground: Tensor
    """(B, M) which of those the detector takes for objects."""


@dataclass(frozen=True, eq=False)
class NetworkOutput(Generic[BackboneOutput]):
    """What one forward pass gives for a batch."""

    backbone_output: BackboneOutput
    """The voxels or the seeds."""
    proposals: Proposals
    """The detection head's."""
    num_scenes: int
    """B."""
    enhanced: PaddedProposals | None = None
    """In 3DJCG, the proposals after feature enhancement, which both language heads use."""
    num_views: int = 1
    """How many mirrored views of each scene the proposals are pooled from."""
    detections: dict[float, "list[Detections]"] = field(default_factory=dict, init=False)
    """`select_detections`' results by threshold, so that several heads share one run of NMS."""


@dataclass(frozen=True, eq=False)
class Detections:
    """D of one scene's boxes, on the CPU."""

    boxes: np.ndarray
    """(D, 6)."""
    class_scores: np.ndarray
    """(D, C)."""
    proposal_indices: np.ndarray
    """(D,) the row among the batch's proposals whose feature stands for each box."""

    def __len__(self) -> int:
        return len(self.boxes)

    def take(self, rows: np.ndarray) -> Self:
        """Only the boxes in these `rows`, in that order."""
        return replace(
            self,
            boxes=self.boxes[rows],
            class_scores=self.class_scores[rows],
            proposal_indices=self.proposal_indices[rows],
        )


class CaptionPrompt(NamedTuple):
    """What a caption head is shown of each of D objects."""

    features: Tensor
    """(D, feature_width) the object's own feature."""
    context: Tensor
    """(D, rows, context_width) the features of what is near it."""

    def take(self, rows: Tensor | slice) -> "CaptionPrompt":
        """Only the objects in these `rows`."""
        return CaptionPrompt(self.features[rows], self.context[rows])


class DetectionTargets(NamedTuple):
    """The true objects of a batch."""

    scene: Tensor
    """(K,) each one's scene in the batch."""
    boxes: Tensor
    """(K, 6)."""
    classes: Tensor
    """(K,)."""
    object_at: Tensor
    """(V,) or (B * S,): the object that each voxel or seed lies on, or -1.

    Where a voxel holds points of several objects, it is the smallest.
    """
    allowed_classes: Tensor | None = None
    """(K + B, C) bool, if the labels are partial: the classes that each object may be of.

    Then comes a row for each scene, of the classes that its unlabelled points may be of.
    """

    @classmethod
    def for_voxels(cls, scenes: Sequence[SceneTensors], voxels: Voxels) -> Self:
        """The objects of `scenes`, and which of them each of `voxels` lies on."""
        rows = torch.cat([scene.object_of_point for scene in scenes])
        targets = cls._of(scenes, rows, voxels.grid.scene[voxels.voxel_of_point])
        object_of_voxel = smallest_claimant(
            targets.boxes, targets.object_at, voxels.voxel_of_point, len(voxels.xyz)
        )
        return targets._replace(object_at=object_of_voxel)

    @classmethod
    def for_seeds(cls, scenes: Sequence[SceneTensors], seeds: Seeds) -> Self:
        """The objects of `scenes`, and which of them each of `seeds` lies on."""
        pairs = zip(scenes, seeds.point_indices, strict=True)
        rows = [scene.object_of_point[point_indices] for scene, point_indices in pairs]
        return cls._of(scenes, torch.cat(rows), scene_indices(rows))

    @classmethod
    def _of(cls, scenes: Sequence[SceneTensors], rows: Tensor, scene_of_row: Tensor) -> Self:
        """`rows` are objects as their own scenes number them, or -1."""
        boxes = [scene.boxes for scene in scenes]
        classes = torch.cat([scene.classes for scene in scenes])
        first_objects = upload(np.cumsum([0, *map(len, boxes)]), rows.device)
        object_at = (first_objects[scene_of_row] + rows).masked_fill_(rows < 0, -1)
        return cls(scene_indices(boxes), torch.cat(boxes), classes, object_at)

    def boxes_of(self, objects: Tensor) -> Tensor:
        """(rows, 6) the box of each of (rows,) `objects`. All 0 for the object -1."""
        return pad(self.boxes, (0, 0, 0, 1))[objects]

    def classes_of(self, objects: Tensor) -> Tensor:
        """(rows,) the class of each of (rows,) `objects`. It is -1 for the object -1."""
        return pad(self.classes, (0, 1), value=-1)[objects]

    def one_hot(self, objects: Tensor, num_classes: int) -> Tensor:
        """(rows, `num_classes`) 1 at the class of each of `objects`. All 0 for the object -1."""
        all_classes = torch.arange(num_classes, device=objects.device)
        return (self.classes_of(objects)[:, None] == all_classes).float()


def scene_indices(per_scene: Sequence[Tensor]) -> Tensor:
    """The scene of each row, once the tensors `per_scene` are concatenated."""
    lengths = [len(rows) for rows in per_scene]
    device = per_scene[0].device
    if len(lengths) == 1:
        return torch.zeros(lengths[0], dtype=torch.int64, device=device)
    return torch.repeat_interleave(upload(lengths, device), output_size=sum(lengths))
