"""The light detection head: every voxel proposes the box of the object that it lies on."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from pvcap.model.config import HeadConfig
from pvcap.model.heads.detection.losses import RARE, paired_iou
from pvcap.model.heads.records import Proposals, Truth, Voxels
from pvcap.model.ops.sparse import Norm


class FlatHead(nn.Module):
    def __init__(self, inputs: int, classes: int, config: HeadConfig) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(inputs, config.width, bias=False), Norm(config.width), nn.ReLU(inplace=True)
        )
        self._parts = [classes, 1, 3, 3]  # class, quality, offset to the centre, log size
        self.out = nn.Linear(config.width, sum(self._parts))
        nn.init.normal_(self.out.weight, std=0.01)
        self.out.bias.data = torch.tensor([RARE] * classes + [0.0] * 4 + [-0.5] * 3)

    def forward(self, voxels: Voxels) -> Proposals:
        features = self.hidden(voxels.features)
        classes, quality, offset, log_size = self.out(features).float().split(self._parts, 1)
        boxes = torch.cat([voxels.xyz + offset, log_size.clamp(max=5).exp()], 1)
        return Proposals(voxels.grid.scene, voxels.xyz, features, boxes, classes, quality[:, 0])

    def losses(self, voxels: Voxels, truth: Truth) -> tuple[Proposals, Tensor, dict[str, Tensor]]:
        """The proposals, the object that each should find (or -1), and the losses.

        All of an object's voxels are positives, which learns far faster than a chosen few.
        They are weighted so that small objects count nearly as much as large ones.
        """
        proposals, owner = self(voxels), truth.owner
        rows, weight = truth.positives(-0.75)

        targets = truth.one_hot(owner, proposals.class_logits.shape[1])
        entropy = binary_cross_entropy_with_logits(
            proposals.class_logits, targets, reduction="none"
        )
        class_weight = torch.full_like(entropy[:, 0], 1 / len(owner)).index_copy(0, rows, weight)

        boxes, wanted = proposals.boxes.index_select(0, rows), truth.boxes[owner[rows]]
        iou = paired_iou(boxes, wanted)
        # IoU has no gradient until boxes overlap, and thin ones seldom do at first.
        error = ((boxes - wanted).abs() / (wanted[:, 3:] + 0.2).repeat(1, 2)).mean(1)
        quality = binary_cross_entropy_with_logits(
            proposals.quality_logits.index_select(0, rows), iou.detach(), reduction="none"
        )
        losses = {
            "class": entropy.sum(1) @ class_weight,
            "box": 2 * (1 - iou + 2 * error) @ weight,
            "quality": quality @ weight,
        }
        return proposals, owner, losses
