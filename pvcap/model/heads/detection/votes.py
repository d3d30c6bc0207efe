"""VoteNet's head, with each box given as in FCOS: by the distances to its six faces."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, huber_loss, normalize
from torch.nn.utils.rnn import pad_sequence

from pvcap.model.backbones.pointnet import Abstraction, Perceptron, Seeds
from pvcap.model.config import HeadConfig, LevelConfig
from pvcap.model.heads.records import Proposals
from pvcap.model.inputs import Cloud
from pvcap.model.ops.points import gather_points
from pvcap.model.ops.sparse import Backend

_RADIUS, _NEIGHBOURS = 0.3, 16  # of a cluster of votes. One that near a centre is an object's.
_NOWHERE = 1e4  # metres: where the boxes that pad a batch lie


@dataclass(frozen=True, eq=False)
class Clusters(Proposals):
    """Every scene has equally many. The quality is the objectness."""

    votes: Tensor
    """(B, seeds, 3)."""

    def class_scores(self) -> Tensor:
        return self.class_logits.softmax(1) * self.quality_logits.sigmoid()[:, None]


class VoteHead(nn.Module):
    def __init__(self, inputs: int, classes: int, config: HeadConfig) -> None:
        super().__init__()
        width = config.width
        self.vote = nn.Sequential(Perceptron(inputs, inputs, inputs), nn.Linear(inputs, 3 + inputs))
        level = LevelConfig(
            centres=config.proposals, radius=_RADIUS, neighbours=_NEIGHBOURS, widths=(width,) * 3
        )
        self.cluster, self.hidden = Abstraction(inputs, level), Perceptron(width, width, width)
        self._parts = [classes, 1, 6]  # class, objectness, distance to each face
        self.out = nn.Linear(width, sum(self._parts))
        nn.init.normal_(self.out.weight[classes:], std=0.001)
        self.out.bias.data = torch.tensor([0.0] * (classes + 1) + [-1.0] * 6)

    def forward(self, seeds: Seeds, backend: Backend) -> Clusters:
        change = self.vote(seeds.features).float()
        features = normalize(seeds.features + change[..., 3:], dim=2)
        votes = Seeds(seeds.xyz + change[..., :3], features, seeds.rows)
        found = self.cluster(votes, backend)
        xyz, features = found.xyz.flatten(0, 1), found.features.flatten(0, 1)
        classes, objectness, faces = self.out(self.hidden(features)).float().split(self._parts, 1)
        below, above = faces.clamp(max=5).exp().chunk(2, 1)
        boxes = torch.cat([xyz + (above - below) / 2, above + below], 1)
        scene = torch.arange(len(xyz), device=xyz.device) // found.xyz.shape[1]
        return Clusters(scene, xyz, features, boxes, classes, objectness[:, 0], votes.xyz)

    def losses(self, found: Clusters, clouds: Sequence[Cloud], owner: Tensor) -> dict[str, Tensor]:
        """Weighted as in the paper. `owner` is (B, seeds): each seed's object, or -1."""
        boxes = pad_sequence([cloud.boxes for cloud in clouds], True, _NOWHERE)
        boxes = torch.cat([boxes, boxes.new_full((len(boxes), 1, 6), _NOWHERE)], 1)
        classes = pad_sequence([cloud.classes for cloud in clouds], True)
        classes = torch.cat([classes, classes.new_zeros(len(classes), 1)], 1)
        misses = (found.votes - gather_points(boxes, owner.clamp(min=0))[..., :3]).abs().sum(2)

        xyz = found.xyz.detach().unflatten(0, (len(clouds), -1))
        distance, nearest = (xyz[:, :, None] - boxes[:, None, :, :3]).norm(dim=3).min(2)
        positive = (distance < _RADIUS).flatten()
        logits = torch.stack([torch.zeros_like(found.quality_logits), found.quality_logits], 1)
        objectness = cross_entropy(
            logits, positive.long(), logits.new_tensor([0.2, 0.8]), reduction="none"
        )
        category = cross_entropy(
            found.class_logits, classes.gather(1, nearest).flatten(), reduction="none"
        )
        wanted = _faces(gather_points(boxes, nearest).flatten(0, 1))
        faces = huber_loss(_faces(found.boxes), wanted, "none", delta=0.15).mean(1)
        return {
            "vote": 10 * _mean(misses, owner >= 0),
            "quality": objectness.mean(),
            "class": _mean(category, positive),
            "box": 200 * _mean(faces, positive),
        }


def _faces(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[:, :3] - boxes[:, 3:] / 2, boxes[:, :3] + boxes[:, 3:] / 2], 1)


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
