"""The light detection head: every voxel proposes the box of the object that it lies on."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from pvcap.geometry import box_voting, nms
from pvcap.model.heads.detection.interface import DetectionHead, DetectionSpec, NMSHeadConfig
from pvcap.model.heads.detection.losses import MAX_LOG_SIZE, PRIOR_LOGIT, weighted_positives
from pvcap.model.heads.detection.masks import masks_from_votes
from pvcap.model.ops.boxes import paired_iou
from pvcap.model.ops.sparse import BatchNorm
from pvcap.model.records import Detections, DetectionTargets, NetworkOutput, Proposals, Voxels

# A voxel's weight, as a power of its object's number of voxels, so that small objects count nearly
# as much as large ones.
_SIZE_POWER = -0.75
_AGREEING_IOU = 0.25  # the overlap at which a proposal agrees with a kept box, in box voting
_SIZE_FLOOR = 0.2  # metres, added to a side before an error is measured against it


class FlatHeadConfig(NMSHeadConfig):
    """The flat head's settings."""

    kind: str = "flat"


class FlatHead(DetectionHead):
    """Predicts a class, a box and that box's IoU at each voxel.

    All of an object's voxels are positives, which learns far faster than a chosen few.

    Args:
        config: Its width and its NMS threshold.
        spec: The width of its input, the number of classes and the voxel size.
    """

    config_class = FlatHeadConfig

    def __init__(self, config: FlatHeadConfig, spec: DetectionSpec) -> None:
        super().__init__(config, spec)
        self.hidden = nn.Sequential(
            nn.Linear(spec.in_width, config.width, bias=False),
            BatchNorm(config.width),
            nn.ReLU(inplace=True),
        )
        self._output_widths = [spec.num_classes, 1, 3, 3]  # class, IoU, centre offset, log size
        self.out = nn.Linear(config.width, sum(self._output_widths))
        nn.init.normal_(self.out.weight, std=0.01)
        # Boxes start on their voxels, with sides of exp(-0.5), or 0.6 m.
        self.out.bias.data = torch.tensor([PRIOR_LOGIT] * spec.num_classes + [0.0] * 4 + [-0.5] * 3)

    def forward(self, voxels: Voxels) -> Proposals:
        """One proposal for each of `voxels`."""
        features = self.hidden(voxels.features)
        outputs = self.out(features).float()
        class_logits, iou_logits, offsets, log_sizes = outputs.split(self._output_widths, 1)
        return Proposals(
            scene=voxels.grid.scene,
            xyz=voxels.xyz,
            features=features,
            boxes=torch.cat([voxels.xyz + offsets, log_sizes.clamp(max=MAX_LOG_SIZE).exp()], 1),
            class_logits=class_logits,
            quality_logits=iou_logits[:, 0],
        )

    def losses(
        self, output: NetworkOutput, targets: DetectionTargets, assignment: Tensor
    ) -> dict[str, Tensor]:
        """The `class`, `box` and `quality` losses of `output`, for `targets` by `assignment`."""
        proposals = output.proposals
        positives, weights = weighted_positives(assignment, len(targets.boxes), _SIZE_POWER)

        one_hot = targets.one_hot(assignment, self.spec.num_classes)
        entropy = binary_cross_entropy_with_logits(
            proposals.class_logits, one_hot, reduction="none"
        )
        class_weights = torch.full_like(entropy[:, 0], 1 / len(assignment))
        class_weights = class_weights.index_copy(0, positives, weights)

        boxes = proposals.boxes.index_select(0, positives)
        true_boxes = targets.boxes[assignment[positives]]
        iou = paired_iou(boxes, true_boxes)
        # IoU has no gradient until boxes overlap, and thin ones seldom do at first.
        scales = (true_boxes[:, 3:] + _SIZE_FLOOR).repeat(1, 2)
        relative_error = ((boxes - true_boxes).abs() / scales).mean(1)
        quality_error = binary_cross_entropy_with_logits(
            proposals.quality_logits.index_select(0, positives), iou.detach(), reduction="none"
        )
        return {
            "class": entropy.sum(1) @ class_weights,
            "box": 2 * (1 - iou + 2 * relative_error) @ weights,
            "quality": quality_error @ weights,
        }

    def suppress(self, candidates: Detections, xyz: np.ndarray, num_views: int) -> Detections:
        """NMS among `candidates` from `xyz` in any `num_views`, and then box voting.

        The mean of the boxes that agree is better than the best of them, and a box that the voxels
        inside it do not agree with is a stray, so its score falls.
        """
        scores = candidates.class_scores.max(axis=1)
        classes = candidates.class_scores.argmax(axis=1)
        kept = nms(candidates.boxes, scores, classes, self.config.nms_iou)
        boxes, agreeing_share = box_voting(
            candidates.boxes, scores, classes, xyz, kept, _AGREEING_IOU, self.spec.voxel_size
        )
        class_scores = candidates.class_scores[kept] * agreeing_share[:, None] ** 0.5
        return Detections(boxes, class_scores, candidates.proposal_indices[kept])

    def point_masks(
        self, output: NetworkOutput, detections: Detections, xyz: np.ndarray
    ) -> np.ndarray:
        """(N,) for each of `xyz`, the row of `detections` that its voxel in `output` voted for."""
        return masks_from_votes(output, detections, xyz)
