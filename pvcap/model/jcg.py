"""3DJCG: VoteNet's proposals, enhanced once for both the caption head and the grounding head."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pvcap.labels import LabelSet
from pvcap.model.backbones.pointnet import PointNet, Seeds
from pvcap.model.config import ModelConfig, PointNetConfig
from pvcap.model.heads import Enhancement, Proposals, Slate
from pvcap.model.heads.detection.losses import FOUND, paired_iou
from pvcap.model.heads.detection.votes import Clusters, VoteHead
from pvcap.model.inputs import Cloud, middles, prepare
from pvcap.model.network import Network, Tokens
from pvcap.model.ops.points import gather_points
from pvcap.model.ops.sparse import choose_backend
from pvcap.scene import Scene
from pvcap.text import Vocabulary

_LAST = 1e3  # metres, added to a proposal's distance to put it behind all others


class JCG(Network[Slate]):
    def __init__(
        self, config: ModelConfig, label_set: LabelSet, vocabulary: Vocabulary, heard: Tokens = ()
    ) -> None:
        super().__init__(config, label_set, vocabulary, heard)
        assert isinstance(config.backbone, PointNetConfig)
        self._points = config.backbone.points
        self.backbone = PointNet(len(config.channels), config.backbone)
        self.head = VoteHead(self.backbone.width, len(label_set.classes), config.head)
        self.enhancement = Enhancement(config.head.width, config.channels, config.joint)
        self._add_heads(config.joint.width, config.joint.width)

    @torch.no_grad()
    def encode(self, scene: Scene) -> Seeds:
        """The backbone's seeds: their places `xyz`, and their `features`."""
        cloud = prepare(scene, self.config).to(self.device)
        rows, backend = self._sample(cloud), choose_backend(self.backend, self.device)
        seeds = self.backbone(cloud.xyz[None, rows], cloud.features[None, rows], backend)
        return Seeds(seeds.xyz[0], seeds.features[0], rows[seeds.rows[0]])

    def _sample(self, cloud: Cloud) -> Tensor:
        """The rows that the backbone gets. Outside training they are always the same."""
        generator = None if self.training else torch.Generator().manual_seed(0)
        order = torch.randperm(len(cloud.xyz), generator=generator)
        return order[torch.arange(self._points) % len(order)].to(self.device)

    def forward(self, clouds: Sequence[Cloud]) -> tuple[Clusters, Slate, Tensor]:
        """Also (B, seeds): each seed's object, or -1."""
        backend, rows = choose_backend(self.backend, self.device), map(self._sample, clouds)
        parts = [(c.xyz[r], c.features[r], c.owner[r]) for c, r in zip(clouds, rows, strict=True)]
        xyz, inputs, owner = map(torch.stack, zip(*parts, strict=True))
        seeds = self.backbone(xyz, inputs, backend)
        found = self.head(seeds, backend)
        columns = found.features, found.boxes.detach(), found.class_scores().detach()
        features, boxes, scores = (column.unflatten(0, (len(xyz), -1)) for column in columns)
        foreground = found.quality_logits.view(len(xyz), -1) > 0
        slate = Slate(features, boxes, scores, torch.ones_like(foreground), foreground)
        looks = _mean_inside(boxes, seeds.xyz, gather_points(inputs, seeds.rows))
        slate = self.enhancement(slate, looks, middles(xyz.unbind()))
        return found, slate, owner.gather(1, seeds.rows).long()

    def _propose(self, clouds: Sequence[Cloud]) -> tuple[Proposals, Slate]:
        return self(clouds)[:2]

    def _learn(
        self, clouds: Sequence[Cloud]
    ) -> tuple[Proposals, Slate, list[int], dict[str, Tensor]]:
        (found, slate, owner), speakers = self(clouds), []
        for scene, (cloud, boxes) in enumerate(zip(clouds, slate.boxes, strict=True)):
            iou, best = paired_iou(cloud.boxes[:, None], boxes).max(1)
            speakers.append((scene * len(boxes) + best).where(iou > FOUND, -1))
        return found, slate, torch.cat(speakers).tolist(), self.head.losses(found, clouds, owner)

    def _prompt(self, proposals: Proposals, context: Slate, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A proposal is its own nearest. Background and its own duplicates come last."""
        size, scene = context.boxes.shape[1], proposals.scene[rows]
        own, others = proposals.boxes[rows, None].detach(), context.boxes[scene]
        distance = (others[..., :3] - own[..., :3]).norm(dim=2)
        distance += _LAST * (~context.foreground[scene] | (paired_iou(own, others) >= 0.5))
        distance.scatter_(1, rows[:, None] % size, -1)
        nearest = distance.topk(min(self.config.caption.context, size), largest=False).indices
        nearest, features = nearest + size * scene[:, None], context.features.flatten(0, 1)
        near = features.index_select(0, nearest.flatten()).unflatten(0, nearest.shape)
        return near[:, 0], near

    def _slate(self, proposals: Proposals, context: Slate) -> Slate:
        return context


def _mean_inside(boxes: Tensor, xyz: Tensor, values: Tensor) -> Tensor:
    """(B, M, C): for each box, of the points' `values` in it. An empty one takes the nearest's."""
    outside = ((xyz[:, None] - boxes[:, :, None, :3]).abs() - boxes[:, :, None, 3:] / 2).amax(3)
    inside = (outside <= outside.amin(2, True).clamp(min=0)).to(values.dtype)
    return inside @ values / inside.sum(2, True)
