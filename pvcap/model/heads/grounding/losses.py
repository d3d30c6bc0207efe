"""3DJCG's two grounding losses, and its copy-paste of proposals. They suit any grounding head."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from pvcap.model.heads.detection.losses import MATCH_IOU
from pvcap.model.heads.grounding.interface import GroundingHead
from pvcap.model.ops.boxes import paired_iou
from pvcap.model.ops.points import gather_rows
from pvcap.model.records import PaddedProposals, Tokens


class GroundingTargets(NamedTuple):
    """S sentences, each with the object that it means."""

    sentences: Sequence[Tokens]
    """Their tokens."""
    scene: Tensor
    """(S,) each one's scene in the batch."""
    boxes: Tensor
    """(S, 6) its object's box."""
    classes: Tensor
    """(S,) its object's class."""


def grounding_losses(
    head: GroundingHead, proposals: PaddedProposals, targets: GroundingTargets
) -> dict[str, Tensor]:
    """The losses of a grounding `head` that chooses among `proposals` for the `targets`.

    Returns:
        `place`, the cross-entropy of the proposal that overlaps the object most, which is 0 for a
        sentence whose object was missed; and `subject`, that of the sentence's class.
    """
    can_be_answer = proposals.is_present
    if torch.rand(()) < head.config.paste:
        proposals, is_pasted = paste_proposals(proposals)
        can_be_answer = can_be_answer & ~is_pasted
    scene = targets.scene
    logits = head(proposals, targets.sentences, scene)
    ious = paired_iou(proposals.boxes[scene], targets.boxes[:, None]) * can_be_answer[scene]
    best_iou, best_slot = ious.max(1)
    proposal_logits = logits.proposal.masked_fill(~proposals.is_present[scene], -torch.inf)
    place = cross_entropy(proposal_logits, best_slot, reduction="none") * (best_iou >= MATCH_IOU)
    return {"place": place.mean(), "subject": cross_entropy(logits.subject_class, targets.classes)}


def paste_proposals(proposals: PaddedProposals) -> tuple[PaddedProposals, Tensor]:
    """Fill each scene's background slots with the other scenes' objects, until either runs out.

    Returns:
        The new `proposals`, and (B, M) which slots were filled.
    """
    is_object = proposals.is_foreground
    num_scenes, num_slots = is_object.shape
    # For each slot, the flat index of the slot that it is copied from: at first, itself.
    sources = torch.arange(num_scenes * num_slots, device=is_object.device).view_as(is_object)
    donors = sources[is_object]  # every scene's objects, in order of scene
    num_objects = is_object.sum(1)
    rank_among_free = (~is_object).cumsum(1) - 1
    is_pasted = ~is_object & (rank_among_free < len(donors) - num_objects[:, None])
    if len(donors):
        first_donor = num_objects.cumsum(0)[:, None]  # each scene takes from the next one on
        sources = donors[(first_donor + rank_among_free) % len(donors)].where(is_pasted, sources)
    pasted = PaddedProposals(
        features=gather_rows(proposals.features.flatten(0, 1), sources),
        boxes=gather_rows(proposals.boxes.flatten(0, 1), sources),
        class_scores=gather_rows(proposals.class_scores.flatten(0, 1), sources),
        is_present=proposals.is_present | is_pasted,
        is_foreground=is_object | is_pasted,
    )
    return pasted, is_pasted
