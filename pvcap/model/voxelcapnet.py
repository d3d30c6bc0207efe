"""VoxelCapNet: a voxel backbone, and a head that proposes a box from each cell."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pvcap.geometry import consensus, nms
from pvcap.geometry.instances import assign_votes, group_votes
from pvcap.labels import LabelSet
from pvcap.model.backbones import make_backbone
from pvcap.model.config import ModelConfig
from pvcap.model.heads import (
    CAGroupHead,
    Enhancement,
    FacesHead,
    FlatHead,
    Proposals,
    Slate,
    Truth,
    Voxels,
)
from pvcap.model.heads.detection.losses import paired_iou
from pvcap.model.inputs import COLOUR_GAIN, Cloud, middles, prepare, voxelise
from pvcap.model.network import FAINTEST, Detections, Network, Tokens
from pvcap.model.ops.sparse import choose_backend
from pvcap.model.views import mirrored, pooled
from pvcap.scene import Scene
from pvcap.text import Vocabulary

_AGREEING_IOU = 0.25
_FOREGROUND = 0.4  # the least probability that a voxel of a mask is on any object
_MASK_MARGIN = 0.03  # metres


class VoxelCapNet(Network[Voxels]):
    def __init__(
        self, config: ModelConfig, label_set: LabelSet, vocabulary: Vocabulary, heard: Tokens = ()
    ) -> None:
        super().__init__(config, label_set, vocabulary, heard)
        self.backbone = make_backbone(config)
        shared = self.backbone.width, len(label_set.classes), config.head
        self.head: FacesHead | FlatHead | CAGroupHead
        if config.head.kind == "faces":
            self.head = FacesHead(*shared)
        elif config.head.kind == "flat":
            self.head = FlatHead(*shared)
        else:
            self.head = CAGroupHead(*shared, 2 * config.voxel)
        extra = 3 * config.caption.colour_shortcut
        self._shortcut = [i for i, name in enumerate(config.channels) if name == "colour"][:extra]
        self._add_heads(config.head.width + extra, self.backbone.width + extra)
        if self.grounder is not None:
            self.enhancement = Enhancement(config.head.width, config.channels, config.joint)

    @torch.no_grad()
    def encode(self, scene: Scene) -> Voxels:
        """The backbone's voxels: their centres `xyz`, and their `features`."""
        return self([prepare(scene, self.config).to(self.device)])

    def forward(self, clouds: Sequence[Cloud]) -> Voxels:
        grid, inputs, voxel = voxelise(clouds, choose_backend(self.backend, self.device))
        features, half = self.backbone(inputs, grid), grid.pooling(2)
        origins = torch.stack([cloud.origin for cloud in clouds])
        xyz = origins[half.coarse.scene] + (half.coarse.cells + 0.5) * (2 * self.config.voxel)
        looks = grid.backend.mean_by(inputs, half.parent, len(xyz))
        of_point = half.parent[voxel]
        points = torch.cat([cloud.xyz for cloud in clouds])
        centroids = grid.backend.mean_by(points, of_point, len(xyz))
        return Voxels(xyz, features, half.coarse, origins, of_point, looks, centroids)

    def _propose(self, clouds: Sequence[Cloud]) -> tuple[Proposals, Voxels]:
        voxels = self(clouds)
        proposals = [self.head(voxels)]
        for view in range(1, self.config.head.views if isinstance(self.head, FacesHead) else 0):
            proposals.append(self.head(self([mirrored(c, view, self.config) for c in clouds])))
        return pooled(proposals) if len(proposals) > 1 else proposals[0], voxels

    def _learn(
        self, clouds: Sequence[Cloud]
    ) -> tuple[Proposals, Voxels, list[int], dict[str, Tensor]]:
        voxels = self(clouds)
        truth = Truth.of(clouds, voxels)
        proposals, owner, losses = self.head.losses(voxels, truth)
        return proposals, voxels, _speakers(proposals, owner, truth, self.training).tolist(), losses

    def _suppress(self, found: Detections[Voxels], xyz: np.ndarray) -> Detections[Voxels]:
        if isinstance(self.head, CAGroupHead):
            return super()._suppress(found, xyz)
        if isinstance(self.head, FacesHead):
            views = 1 if self.training else self.config.head.views
            boxes, class_scores, leaders = group_votes(xyz, found.boxes, found.class_scores, views)
            return replace(found, boxes=boxes, class_scores=class_scores, rows=found.rows[leaders])
        # In the flat head all of an object's voxels propose its box. Their mean is better than
        # the best of them, and a box that the voxels inside it don't agree with is a stray.
        columns = found.boxes, found.class_scores.max(axis=1), found.class_scores.argmax(axis=1)
        kept = nms(*columns, self.config.head.nms_iou)
        boxes, shares = consensus(*columns, xyz, kept, _AGREEING_IOU, self.config.voxel)
        found = found.take(kept)
        return replace(found, boxes=boxes, class_scores=found.class_scores * shares[:, None] ** 0.5)

    def _masks(self, found: Detections[Voxels], xyz: np.ndarray) -> np.ndarray:
        """Where every voxel proposes its own object's box, it goes to the box that agrees."""
        if isinstance(self.head, CAGroupHead) or not len(found.boxes):
            return super()._masks(found, xyz)
        proposals = found.proposals
        first_view = slice(len(found.context.xyz))
        probabilities = proposals.class_probabilities()[first_view].cpu().numpy()
        votes = proposals.boxes[first_view].cpu().numpy()
        of_voxel = assign_votes(votes, probabilities, found.boxes, found.class_scores)
        of_voxel[probabilities.sum(axis=1) < _FOREGROUND] = -1
        rows = of_voxel[found.context.of_point.cpu().numpy()]
        # A voxel on an object's edge also holds points of the floor or the wall.
        boxes = found.boxes[rows]
        inside = (abs(xyz - boxes[:, :3]) <= boxes[:, 3:] / 2 + _MASK_MARGIN).all(axis=1)
        return np.where(inside, rows, -1)

    def _prompt(self, proposals: Proposals, context: Voxels, rows: Tensor) -> tuple[Tensor, Tensor]:
        nearest = _nearest(proposals, context, rows, self.config.caption.context)
        features = context.features.index_select(0, nearest.flatten()).unflatten(0, nearest.shape)
        colours = COLOUR_GAIN * context.looks[:, self._shortcut][nearest]
        own_features = proposals.features.index_select(0, rows)
        return torch.cat([own_features, colours[:, 0]], 1), torch.cat([features, colours], 2)

    def _slate(self, proposals: Proposals, context: Voxels) -> Slate:
        """The best boxes after NMS. In training, as many places again stay free for pasting."""
        found = self._select(proposals, context, len(context.origins), FAINTEST)
        counts = np.array([len(own.rows) for own in found]).clip(max=self.config.head.proposals)
        size = min(max(counts.max(), 1) * (1 + self.training), self.config.head.proposals)

        def table(columns: list[np.ndarray]) -> Tensor:
            padded = np.zeros((len(found), size, *columns[0].shape[1:]), columns[0].dtype)
            for own, column, count in zip(padded, columns, counts, strict=True):
                own[:count] = column[:count]
            return torch.from_numpy(padded).to(self.device)

        rows, foreground = (
            table([own.rows for own in found]),
            table([own.rows >= 0 for own in found]),
        )
        present = foreground.index_fill(1, rows.new_zeros(1), True)
        slate = Slate(
            proposals.features.index_select(0, rows.flatten()).unflatten(0, rows.shape),
            table([own.boxes for own in found]),
            table([own.class_scores for own in found]),
            present,
            foreground,
        )
        looks = context.looks[_nearest(proposals, context, rows.flatten(), 1).view_as(rows)]
        return self.enhancement(slate, looks, middles([context.xyz[run] for run in context.runs]))


@torch.no_grad()
def _nearest(proposals: Proposals, voxels: Voxels, rows: Tensor, wanted: int) -> Tensor:
    """(rows, wanted): the voxels nearest each proposal in its scene, which repeat if too few."""
    xyz, scene, nearest = (
        proposals.xyz[rows],
        proposals.scene[rows],
        rows.new_empty(len(rows), wanted),
    )
    for index in scene.unique().tolist():
        run, own = voxels.runs[index], scene == index
        squared = sum((xyz[own, axis, None] - voxels.xyz[run, axis]) ** 2 for axis in range(3))
        assert isinstance(squared, Tensor)
        found = squared.topk(min(wanted, squared.shape[1]), largest=False).indices
        nearest[own] = run.start + found[:, torch.arange(wanted) % found.shape[1]]
    return nearest


@torch.no_grad()
def _speakers(proposals: Proposals, owner: Tensor, truth: Truth, drawn: bool) -> Tensor:
    """(K,) for each object, the one of its proposals that learns its caption, or -1.

    In training it is `drawn` from the best, since one of those will survive NMS and speak.
    """
    rows = (owner >= 0).nonzero()[:, 0]
    own = owner[rows]
    merit = proposals.class_scores()[rows, truth.classes[own]]
    merit *= paired_iou(proposals.boxes[rows], truth.boxes[own]) + 0.01
    merit *= 1 + torch.rand_like(merit) if drawn else 1
    best = merit.new_zeros(len(truth.boxes)).scatter_reduce_(0, own, merit, "amax")
    winners = torch.where(merit == best[own], rows, -1)
    return torch.full_like(truth.classes, -1).scatter_reduce_(0, own, winners, "amax")
