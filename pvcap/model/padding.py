"""From each scene's detections to one padded batch, for attention."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pvcap.model.ops.points import gather_rows
from pvcap.model.records import Detections, PaddedProposals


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
        return torch.from_numpy(table).to(features.device)

    rows = padded([scene.proposal_indices for scene in detections])
    is_foreground = padded([np.ones(len(scene), bool) for scene in detections])
    proposals = PaddedProposals(
        features=gather_rows(features, rows),
        boxes=padded([scene.boxes for scene in detections]),
        class_scores=padded([scene.class_scores for scene in detections]),
        # The first slot is present even in a scene with no box, or attention would give NaN.
        is_present=is_foreground.index_fill(1, rows.new_zeros(1), True),
        is_foreground=is_foreground,
    )
    return proposals, rows
