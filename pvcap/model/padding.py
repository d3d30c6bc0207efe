"""From each scene's detections to one padded batch, for attention."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pvcap.model.heads.detection import DetectionHead
from pvcap.model.inference.detection import MIN_SCORE, select_detections
from pvcap.model.ops.points import gather_rows
from pvcap.model.ops.upload import upload
from pvcap.model.records import Detections, NetworkOutput, PaddedProposals, Voxels


def pad_detections(
    detections: Sequence[Detections], features: Tensor, num_slots: int | None = None
) -> tuple[PaddedProposals, Tensor]:
    """Put B scenes' detections into M slots each.

    Args:
        detections: Each scene's, best first. Those past the last slot are left out.
        features: (P, width) of all the batch's proposals.
        num_slots: M. By default, enough for all.

    Returns:
        The padded proposals, and (B, M) each slot's row among the batch's proposals.
    """
    slots = num_slots or max(*map(len, detections), 1)

    def padded(per_scene: list[np.ndarray]) -> Tensor:
        first = per_scene[0]
        table = np.zeros((len(per_scene), slots, *first.shape[1:]), first.dtype)
        for scene_slots, values in zip(table, per_scene, strict=True):
            scene_slots[: len(values)] = values[:slots]
        return upload(table, features.device)

    rows = padded([scene.proposal_indices for scene in detections])
    boxes = padded([scene.boxes for scene in detections])
    class_scores = padded([scene.class_scores for scene in detections])
    is_box = padded([np.ones(len(scene), bool) for scene in detections])
    return _in_slots(gather_rows(features, rows), boxes, class_scores, is_box), rows


def pad_survivors(
    head: DetectionHead,
    output: NetworkOutput[Voxels],
    slots_per_box: int = 1,
    max_slots: int | None = None,
) -> tuple[PaddedProposals, Tensor]:
    """`pad_detections` of all the boxes that survive a head's suppression, however faint.

    On the Triton back ends, plain NMS runs on the GPU. A head's own `suppress` runs on the host.

    Args:
        head: The detection head.
        output: The network's output.
        slots_per_box: The slots for each box of the fullest scene.
        max_slots: The most slots, if they are limited.
    """

    def num_slots(most_boxes: int) -> int:
        wanted = slots_per_box * max(most_boxes, 1)
        return min(wanted, max_slots or wanted)

    proposals = output.proposals
    has_plain_nms = type(head).suppress is DetectionHead.suppress
    if not (has_plain_nms and output.backbone_output.grid.backend.uses_triton):
        detections = select_detections(head, output, MIN_SCORE)
        return pad_detections(detections, proposals.features, num_slots(max(map(len, detections))))

    with torch.no_grad():
        class_scores = proposals.class_scores()
        survivors, starts = _nms_on_device(output, class_scores, head.config.nms_iou)
        slots = torch.arange(num_slots(int(starts.diff().max())), device=starts.device)
        positions = starts[:-1, None] + slots
        is_box = positions < starts[1:, None]
        rows = survivors[positions * is_box] * is_box  # padding is all zeros
        boxes = proposals.boxes[rows] * is_box[..., None]
        class_scores = class_scores[rows] * is_box[..., None]
    return _in_slots(gather_rows(proposals.features, rows), boxes, class_scores, is_box), rows


def _nms_on_device(
    output: NetworkOutput, class_scores: Tensor, max_iou: float
) -> tuple[Tensor, Tensor]:
    """Proposals' rows, and (B + 1,) where each scene's survivors start among them, best first."""
    from pvcap.model.ops.nms import grouped_nms

    num_classes = class_scores.shape[1]
    num_groups = output.num_scenes * num_classes
    scores, classes = class_scores.max(1)
    groups = classes.add(output.proposals.scene, alpha=num_classes)
    groups = groups.where(scores > MIN_SCORE, num_groups)
    best_first = scores.argsort(descending=True, stable=True)
    boxes = output.proposals.boxes[best_first].float()
    is_kept = grouped_nms(boxes, groups[best_first], num_groups, max_iou)
    # The suppressed ones go after the last scene's.
    scene = output.proposals.scene[best_first].where(is_kept, output.num_scenes)
    scene, by_scene = scene.sort(stable=True)
    starts = torch.searchsorted(scene, torch.arange(output.num_scenes + 1, device=scene.device))
    return best_first[by_scene], starts


def _in_slots(
    features: Tensor, boxes: Tensor, class_scores: Tensor, is_box: Tensor
) -> PaddedProposals:
    is_present = is_box.clone()
    is_present[:, 0].fill_(True)  # even in a scene with no box, or attention would give NaN
    return PaddedProposals(features, boxes, class_scores, is_present, is_foreground=is_box)
