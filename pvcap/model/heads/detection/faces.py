"""The included model's detection head: every voxel says how far its object's six faces are.

A voxel near a face knows well where that face is. `pvcap.geometry.instances` gathers the voxels
into objects, and takes each face from the voxels nearest to it.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from pvcap.model.config import HeadConfig
from pvcap.model.heads.detection.losses import RARE, paired_iou
from pvcap.model.heads.records import Proposals, Truth, Voxels
from pvcap.model.ops.sparse import Linear, Norm

# Distances are predicted as log((distance + _OUTSIDE) / _TYPICAL), in metres.
_OUTSIDE = 0.06  # a voxel's centroid may lie this far outside its object's box
_TYPICAL = 0.3
_MIN_SIDE = 0.01
_BACKGROUND = 0.9  # the weight of all voxels together, if all were background
_SIZE_POWER = -0.45  # a voxel's weight, as a power of its object's number of voxels


class FacesHead(nn.Module):
    """Its classes exclude each other, so the scores of like classes can be added up.

    Args:
        inputs: The width of the backbone's features.
        classes: The number of object classes.
        config: Only `width` is used.
    """

    def __init__(self, inputs: int, classes: int, config: HeadConfig) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            Linear(inputs, config.width, bias=False), Norm(config.width), nn.ReLU(inplace=True)
        )
        self._parts = [classes, 1, 6]  # class, quality, and the low and the high faces
        self.out = Linear(config.width, sum(self._parts))
        nn.init.normal_(self.out.weight, std=0.01)
        self.out.bias.data = torch.tensor([RARE] * classes + [0.0] * 7)

    def forward(self, voxels: Voxels) -> Proposals:
        """One proposal for each voxel."""
        return self._predict(voxels)[0]

    def _predict(self, voxels: Voxels) -> tuple[Proposals, Tensor]:
        """The proposals, and their (M, 6) log distances to the low and the high faces."""
        features = self.hidden(voxels.features)
        class_logits, quality, log_distances = self.out(features).float().split(self._parts, 1)
        distances = log_distances.clamp(max=5).exp() * _TYPICAL - _OUTSIDE
        below, above = distances.chunk(2, 1)
        centres = voxels.centroids + (above - below) / 2
        sizes = (above + below).clamp(min=_MIN_SIDE)
        proposals = Proposals(
            scene=voxels.grid.scene,
            xyz=voxels.centroids,
            features=features,
            boxes=torch.cat([centres, sizes], 1),
            class_logits=class_logits,
            quality_logits=quality[:, 0],
            exclusive=True,
        )
        return proposals, log_distances

    def losses(self, voxels: Voxels, truth: Truth) -> tuple[Proposals, Tensor, dict[str, Tensor]]:
        """The proposals, the (M,) object that each should find or -1, and the losses."""
        proposals, log_distances = self._predict(voxels)
        rows, weights = truth.positives(_SIZE_POWER)
        objects = truth.owner[rows]

        # The background is one more class, whose logit is always 0.
        background = proposals.class_logits.shape[1]
        labels = torch.full_like(truth.owner, background)
        labels[rows] = truth.classes[objects]
        entropy = cross_entropy(pad(proposals.class_logits, (0, 1)), labels, reduction="none")
        class_weights = torch.full_like(entropy, _BACKGROUND / len(labels)).index_copy(
            0, rows, weights
        )

        true_boxes = truth.boxes[objects]
        offsets = voxels.centroids[rows] - true_boxes[:, :3]
        true_distances = torch.cat([offsets, -offsets], 1) + true_boxes[:, 3:].repeat(1, 2) / 2
        targets = ((true_distances + _OUTSIDE).clamp(min=_MIN_SIDE) / _TYPICAL).log()
        distance_error = (log_distances.index_select(0, rows) - targets).abs().mean(1)
        iou = paired_iou(proposals.boxes.index_select(0, rows), true_boxes)
        quality_error = binary_cross_entropy_with_logits(
            proposals.quality_logits.index_select(0, rows), iou.detach(), reduction="none"
        )
        losses = {
            "class": entropy @ class_weights,
            "box": (1 - iou + 3 * distance_error) @ weights,
            "quality": quality_error @ weights,
        }
        return proposals, truth.owner, losses
