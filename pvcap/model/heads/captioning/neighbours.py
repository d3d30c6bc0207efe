"""Showing a caption head an object's class, and its neighbours' classes and places."""

import torch
from torch import Tensor, nn

from pvcap.model.ops.boxes import paired_iou
from pvcap.model.ops.pair_geometry import PAIR_GEOMETRY_WIDTH, middle_of_boxes, pair_geometry
from pvcap.model.records import CaptionPrompt, PaddedProposals

_DUPLICATE_IOU = 0.4  # a detection that overlaps the object by more is taken for the object
_GAP_COLUMN = 2  # the feature of `pair_geometry` that is the gap between the boxes, in metres
_METRES_PER_CONFIDENCE = 1.5  # a sure neighbour counts as this much nearer than a faint one
_CLASS_GAIN = 4  # so that one class among many is not lost beside the geometry
_HIDDEN_WIDTH = 128


class NeighbourContext(nn.Module):
    """Adds a row to a caption's context for each of the nearest detections.

    Args:
        num_neighbours: How many rows it adds.
        num_classes: The detector's classes.
        feature_width: The width of a prompt's features.
        context_width: The width of its context.
    """

    def __init__(
        self, num_neighbours: int, num_classes: int, feature_width: int, context_width: int
    ) -> None:
        super().__init__()
        self._num_neighbours = num_neighbours
        self.subject = nn.Linear(num_classes, feature_width, bias=False)
        self.neighbour = nn.Sequential(
            nn.Linear(num_classes + PAIR_GEOMETRY_WIDTH + 1, _HIDDEN_WIDTH),
            nn.GELU(),
            nn.Linear(_HIDDEN_WIDTH, context_width),
        )

    def forward(
        self,
        prompt: CaptionPrompt,
        boxes: Tensor,
        class_scores: Tensor,
        scene: Tensor,
        detections: PaddedProposals,
    ) -> CaptionPrompt:
        """The prompt, with the objects' classes in its features, and neighbours in its context.

        Args:
            prompt: For D objects.
            boxes: (D, 6) their boxes.
            class_scores: (D, C) their class scores.
            scene: (D,) their scenes.
            detections: Each scene's boxes after NMS.
        """
        confidences = detections.class_scores.sum(2)
        # Left and right are judged from the middle of the room.
        viewer = middle_of_boxes(detections.boxes, confidences)[scene, None]
        other_boxes = detections.boxes[scene]
        geometry = pair_geometry(boxes[:, None], other_boxes, viewer)
        is_itself = paired_iou(boxes[:, None], other_boxes) > _DUPLICATE_IOU
        is_neighbour = detections.is_foreground[scene] & ~is_itself
        remoteness = geometry[..., _GAP_COLUMN] - _METRES_PER_CONFIDENCE * confidences[scene]
        order = remoteness.masked_fill(~is_neighbour, torch.inf).argsort(dim=1, stable=True)
        # With fewer slots than neighbours wanted, they repeat.
        nearest = order[:, torch.arange(self._num_neighbours, device=order.device) % order.shape[1]]

        other_classes = detections.class_scores[scene]
        class_agreement = (other_classes * class_scores[:, None]).sum(2, keepdim=True).sqrt()
        rows = torch.cat([_CLASS_GAIN * other_classes, geometry, class_agreement], 2)
        rows = (rows * is_neighbour[..., None]).take_along_dim(nearest[..., None], 1)
        return CaptionPrompt(
            features=prompt.features + self.subject(_CLASS_GAIN * class_scores),
            context=torch.cat([prompt.context, self.neighbour(rows)], 1),
        )
