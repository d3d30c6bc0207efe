"""The included model's detection head: every voxel says how far its object's six faces are.

A voxel near a face knows well where that face is. `pvcap.geometry.instances` gathers the voxels
into objects, and takes each face from the voxels nearest to it.
"""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from pvcap.geometry.instances import group_votes
from pvcap.model.heads.detection.interface import DetectionHead, DetectionHeadConfig, DetectionSpec
from pvcap.model.heads.detection.losses import MAX_LOG_SIZE, PRIOR_LOGIT, weighted_positives
from pvcap.model.heads.detection.masks import masks_from_votes
from pvcap.model.ops.boxes import boxes_from_face_distances, paired_iou
from pvcap.model.ops.sparse import BatchNorm, Linear
from pvcap.model.records import Detections, DetectionTargets, NetworkOutput, Proposals, Voxels

# Distances are predicted as log((distance + _MAX_OUTSIDE) / _TYPICAL_DISTANCE), in metres.
_MAX_OUTSIDE = 0.06  # a voxel's centroid may lie this far outside its object's box
_TYPICAL_DISTANCE = 0.3  # what an output of 0 stands for
_MIN_SIDE = 0.01  # metres: the least side of a box, and the least value under the log
_BACKGROUND_WEIGHT = 0.9  # the class loss's total weight, if every voxel were background
_SIZE_POWER = -0.45  # a voxel's weight, as a power of its object's number of voxels


class FacesHeadConfig(DetectionHeadConfig):
    """The faces head's settings."""

    kind: str = "faces"
    views: int = Field(default=1, ge=1, le=4)
    """In how many mirrored views a scene is read outside training. Their voxels vote together."""


@dataclass(frozen=True, eq=False)
class _FaceProposals(Proposals):
    log_distances: Tensor
    """(P, 6) to the low and the high faces, as they were predicted."""


class FacesHead(DetectionHead):
    """Its classes exclude each other, so the scores of like classes can be added up.

    Args:
        config: Its width and its number of views.
        spec: The width of its input and the number of classes.
    """

    config_class = FacesHeadConfig
    takes_partial_labels = True
    per_class_weights = ("out.weight", "out.bias")

    def __init__(self, config: FacesHeadConfig, spec: DetectionSpec) -> None:
        super().__init__(config, spec)
        self.num_views = config.views
        self.hidden = nn.Sequential(
            Linear(spec.in_width, config.width, bias=False),
            BatchNorm(config.width),
            nn.ReLU(inplace=True),
        )
        self._output_widths = [spec.num_classes, 1, 6]  # class, IoU, log distance to each face
        self.out = Linear(config.width, sum(self._output_widths))
        nn.init.normal_(self.out.weight, std=0.01)
        # The seven zeros are for the IoU and the six distances.
        self.out.bias.data = torch.tensor([PRIOR_LOGIT] * spec.num_classes + [0.0] * 7)

    def forward(self, voxels: Voxels) -> Proposals:
        """One proposal for each of `voxels`."""
        features = self.hidden(voxels.features)
        outputs = self.out(features).float()
        class_logits, iou_logits, log_distances = outputs.split(self._output_widths, 1)
        distances = log_distances.clamp(max=MAX_LOG_SIZE).exp() * _TYPICAL_DISTANCE - _MAX_OUTSIDE
        return _FaceProposals(
            scene=voxels.grid.scene,
            xyz=voxels.centroids,
            features=features,
            boxes=boxes_from_face_distances(voxels.centroids, distances, _MIN_SIDE),
            class_logits=class_logits,
            quality_logits=iou_logits[:, 0],
            exclusive_classes=True,
            log_distances=log_distances,
        )

    def losses(
        self, output: NetworkOutput, targets: DetectionTargets, assignment: Tensor
    ) -> dict[str, Tensor]:
        """The `class`, `box` and `quality` losses of `output`, for `targets` by `assignment`."""
        proposals = output.proposals
        assert isinstance(proposals, _FaceProposals)
        positives, weights = weighted_positives(assignment, len(targets.boxes), _SIZE_POWER)
        objects = assignment[positives]

        entropy = self._class_entropy(proposals, targets, assignment)
        class_weights = torch.full_like(entropy, _BACKGROUND_WEIGHT / len(entropy))
        class_weights = class_weights.index_copy(0, positives, weights)

        true_boxes = targets.boxes[objects]
        offsets = proposals.xyz[positives] - true_boxes[:, :3]
        true_distances = torch.cat([offsets, -offsets], 1) + true_boxes[:, 3:].repeat(1, 2) / 2
        true_logs = ((true_distances + _MAX_OUTSIDE).clamp(min=_MIN_SIDE) / _TYPICAL_DISTANCE).log()
        predicted_logs = proposals.log_distances.index_select(0, positives)
        distance_error = (predicted_logs - true_logs).abs().mean(1)
        iou = paired_iou(proposals.boxes.index_select(0, positives), true_boxes)
        quality_error = binary_cross_entropy_with_logits(
            proposals.quality_logits.index_select(0, positives), iou.detach(), reduction="none"
        )
        return {
            "class": entropy @ class_weights,
            "box": (1 - iou + 3 * distance_error) @ weights,
            "quality": quality_error @ weights,
        }

    def _class_entropy(
        self, proposals: Proposals, targets: DetectionTargets, assignment: Tensor
    ) -> Tensor:
        """(P,) minus the log of the probability of each proposal's class, or allowed classes."""
        # The background is one more class, whose logit is always 0.
        logits = pad(proposals.class_logits, (0, 1))
        is_background = assignment < 0
        if targets.allowed_classes is None:
            labels = targets.classes_of(assignment).masked_fill(
                is_background, self.spec.num_classes
            )
            return cross_entropy(logits, labels, reduction="none")
        rows = torch.where(is_background, len(targets.classes) + proposals.scene, assignment)
        is_allowed = torch.cat([targets.allowed_classes[rows], is_background[:, None]], 1)
        return logits.logsumexp(1) - logits.masked_fill(~is_allowed, -torch.inf).logsumexp(1)

    def suppress(self, candidates: Detections, xyz: np.ndarray, num_views: int) -> Detections:
        """Gather the `candidates` from `xyz`, in `num_views`, that agree on a box and a class."""
        boxes, class_scores, best_voters = group_votes(
            xyz, candidates.boxes, candidates.class_scores, num_views
        )
        return Detections(boxes, class_scores, candidates.proposal_indices[best_voters])

    def point_masks(
        self, output: NetworkOutput, detections: Detections, xyz: np.ndarray
    ) -> np.ndarray:
        """(N,) for each of `xyz`, the row of `detections` that its voxel in `output` voted for."""
        return masks_from_votes(output, detections, xyz)
