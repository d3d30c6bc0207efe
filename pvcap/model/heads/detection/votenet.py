"""3DJCG's detector: VoteNet's head, with boxes as in FCOS, by the distances to their six faces.

Seeds are the points that the backbone keeps. Shapes: B scenes, S seeds, P proposals, C classes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, huber_loss, normalize, pad

from pvcap.model.backbones import PointBackbone
from pvcap.model.backbones.pointnet2 import SetAbstraction, SetAbstractionConfig, SharedMLP
from pvcap.model.heads.detection.interface import DetectionHead, DetectionSpec, NMSHeadConfig
from pvcap.model.heads.detection.losses import MAX_LOG_SIZE, masked_mean
from pvcap.model.ops.boxes import box_faces, boxes_from_face_distances
from pvcap.model.ops.upload import upload
from pvcap.model.records import DetectionTargets, NetworkOutput, Proposals, Seeds

_CLUSTER_RADIUS = 0.3  # metres. A cluster that is this near an object's centre is a positive.
_VOTES_PER_CLUSTER = 16
_HUBER_DELTA = 0.15  # metres, where the loss of a face turns from squared to linear
_OBJECTNESS_WEIGHTS = [0.2, 0.8]  # of negatives, and of positives
_VOTE_WEIGHT = 10  # of the vote loss
_BOX_WEIGHT = 200  # of the box loss


class VoteNetConfig(NMSHeadConfig):
    """VoteNet's settings."""

    kind: str = "votenet"


@dataclass(frozen=True, eq=False)
class VoteClusters(Proposals):
    """VoteNet's proposals. Every scene has equally many, and the quality is the objectness."""

    votes: Tensor
    """(B, S, 3) where each seed takes its object's centre to be."""

    def class_scores(self) -> Tensor:
        """(P, C) each class's probability among the classes, times the objectness."""
        return self.class_logits.softmax(1) * self.quality_logits.sigmoid()[:, None]


class VoteNetHead(DetectionHead):
    """Seeds vote for centres, and each cluster of votes proposes a box.

    Args:
        config: Its width and its number of clusters.
        spec: The width of the seeds' features and the number of classes.
    """

    config_class = VoteNetConfig
    backbone_type = PointBackbone

    def __init__(self, config: VoteNetConfig, spec: DetectionSpec) -> None:
        super().__init__(config, spec)
        in_width = spec.in_width
        width = config.width
        self.vote = nn.Sequential(
            SharedMLP(in_width, in_width, in_width), nn.Linear(in_width, 3 + in_width)
        )
        clustering = SetAbstractionConfig(
            centres=config.proposals,
            radius=_CLUSTER_RADIUS,
            neighbours=_VOTES_PER_CLUSTER,
            widths=(width, width, width),
        )
        self.cluster = SetAbstraction(in_width, clustering)
        self.hidden = SharedMLP(width, width, width)
        self._output_widths = [spec.num_classes, 1, 6]  # class, objectness, log face distances
        self.out = nn.Linear(width, sum(self._output_widths))
        nn.init.normal_(self.out.weight[spec.num_classes :], std=0.001)
        self.out.bias.data = torch.tensor([0.0] * (spec.num_classes + 1) + [-1.0] * 6)

    def forward(self, seeds: Seeds) -> VoteClusters:
        """`config.proposals` boxes for each scene of `seeds`."""
        residuals = self.vote(seeds.features).float()
        vote_features = normalize(seeds.features + residuals[..., 3:], dim=2)
        votes = seeds._replace(xyz=seeds.xyz + residuals[..., :3], features=vote_features)
        clusters = self.cluster(votes)
        xyz = clusters.xyz.flatten(0, 1)
        features = clusters.features.flatten(0, 1)
        outputs = self.out(self.hidden(features)).float()
        class_logits, objectness, log_distances = outputs.split(self._output_widths, 1)
        return VoteClusters(
            scene=torch.arange(len(xyz), device=xyz.device) // self.config.proposals,
            xyz=xyz,
            features=features,
            boxes=boxes_from_face_distances(xyz, log_distances.clamp(max=MAX_LOG_SIZE).exp()),
            class_logits=class_logits,
            quality_logits=objectness[:, 0],
            votes=votes.xyz,
        )

    def assign(self, output: NetworkOutput, targets: DetectionTargets) -> Tensor:
        """(P,) for each cluster of `output`, the nearest of `targets` within 0.3 m, or -1."""
        clusters = output.proposals
        distances = (clusters.xyz.detach()[:, None] - targets.boxes[:, :3]).norm(dim=2)
        distances = distances.masked_fill(clusters.scene[:, None] != targets.scene, torch.inf)
        distance, nearest = pad(distances, (0, 1), value=torch.inf).min(1)  # there may be no object
        return nearest.where(distance < _CLUSTER_RADIUS, -1)

    def losses(
        self, output: NetworkOutput, targets: DetectionTargets, assignment: Tensor
    ) -> dict[str, Tensor]:
        """The paper's weighted losses of `output`, for `targets` by `assignment`."""
        clusters = output.proposals
        assert isinstance(clusters, VoteClusters)
        true_centres = targets.boxes_of(targets.object_at)[:, :3]
        vote_error = (clusters.votes.flatten(0, 1) - true_centres).abs().sum(1)

        is_positive = assignment >= 0
        objectness = clusters.quality_logits
        objectness_error = cross_entropy(
            torch.stack([torch.zeros_like(objectness), objectness], 1),
            is_positive.long(),
            weight=upload(_OBJECTNESS_WEIGHTS, objectness.device),
            reduction="none",
        )
        true_classes = targets.classes_of(assignment).clamp(min=0)
        class_error = cross_entropy(clusters.class_logits, true_classes, reduction="none")
        true_faces = box_faces(targets.boxes_of(assignment))
        face_error = huber_loss(
            box_faces(clusters.boxes), true_faces, reduction="none", delta=_HUBER_DELTA
        )
        return {
            "vote": _VOTE_WEIGHT * masked_mean(vote_error, targets.object_at >= 0),
            "quality": objectness_error.mean(),
            "class": masked_mean(class_error, is_positive),
            "box": _BOX_WEIGHT * masked_mean(face_error.mean(1), is_positive),
        }
