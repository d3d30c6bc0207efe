"""The network's own opinion of which box a sentence means."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from pvcap.errors import PvcapError
from pvcap.model.inference.decoding import caption_log_likelihoods
from pvcap.model.ops.boxes import paired_iou
from pvcap.model.records import Detections, NetworkOutput, PaddedProposals, Tokens

if TYPE_CHECKING:
    from pvcap.model.network import Network

_MAX_PAIRS_AT_ONCE = 1 << 22  # sentences times pairs of boxes, to bound the memory
_VOTERS_PER_GIVEN_BOX = 8


@torch.no_grad()
def grounding_logits(
    model: "Network", output: NetworkOutput, detections: Detections, sentences: Sequence[Tokens]
) -> np.ndarray:
    """(D, S) how well each box fits each sentence.

    Args:
        model: The network. Without a grounding head, its caption head serves.
        output: Its output for a batch of one scene.
        detections: D boxes that came of that.
        sentences: S sentences.

    Raises:
        PvcapError: If the model has neither head.
    """
    if model.grounder is None and model.captioner is None:
        raise PvcapError("This model only detects, so it cannot ground without the scene graph.")
    if not len(detections) or not sentences:
        return np.zeros((len(detections), len(sentences)), np.float32)
    if model.grounder is not None:
        return _head_logits(model, model.grounding_candidates(output, [detections]), sentences)
    # The log-probability that a box is an object, and that its caption is the sentence.
    prompt = model.prompt_for(output, detections)
    likelihoods = [
        caption_log_likelihoods(model, prompt, [sentence] * len(detections))
        for sentence in sentences
    ]
    return np.log(detections.class_scores.max(axis=1))[:, None] + np.stack(likelihoods, axis=1)


@torch.no_grad()
def best_of_all_candidates(
    model: "Network", output: NetworkOutput, sentences: Sequence[Tokens]
) -> np.ndarray:
    """(S, 6) for each of `sentences`, the box of `output` that `model`'s grounding head prefers.

    It chooses among all the proposals that it was trained on, as in 3DJCG's evaluation.
    """
    candidates = model.grounding_candidates(output)
    is_used = candidates.is_foreground if candidates.is_foreground.any() else candidates.is_present
    candidates = PaddedProposals(*(column[:, is_used[0]] for column in candidates))
    best = _head_logits(model, candidates, sentences).argmax(axis=0)
    return candidates.boxes[0].cpu().numpy()[best]


def _head_logits(
    model: "Network", candidates: PaddedProposals, sentences: Sequence[Tokens]
) -> np.ndarray:
    assert model.grounder is not None
    at_once = min(max(_MAX_PAIRS_AT_ONCE // candidates.boxes.shape[1] ** 2, 1), 256)
    logits = []
    for first in range(0, len(sentences), at_once):
        chunk = sentences[first : first + at_once]
        scene = torch.zeros(len(chunk), dtype=torch.int64, device=model.device)
        logits.append(model.grounder(candidates, chunk, scene).proposal)
    return torch.cat(logits).cpu().numpy().T


@torch.no_grad()
def detections_for_boxes(output: NetworkOutput, boxes: np.ndarray) -> Detections:
    """Given boxes, with the classes and features that the network saw there.

    The proposals that overlap a box most vote on its class. No true class or mask is used.

    Args:
        output: The network's output for a batch of one scene.
        boxes: (K, 6) boxes that are known to be objects, so each one's class scores sum to 1.
    """
    proposals = output.proposals
    class_scores = proposals.class_scores()
    confidences = class_scores.sum(1)
    voted_scores = np.zeros((len(boxes), class_scores.shape[1]), np.float32)
    best_proposals = np.zeros(len(boxes), np.int64)
    for row, box in enumerate(proposals.boxes.new_tensor(boxes)):
        # Where no proposal overlaps the box, the nearest ones are taken.
        nearness = 1e-3 / (1 + (proposals.boxes[:, :3] - box[:3]).norm(dim=1))
        overlaps = paired_iou(box, proposals.boxes).square() * confidences.sqrt() + nearness
        weights, voters = overlaps.topk(min(_VOTERS_PER_GIVEN_BOX, len(overlaps)))
        votes = weights @ (class_scores[voters] / confidences[voters, None].clamp(min=1e-9))
        voted_scores[row] = (votes / weights.sum()).cpu().numpy()
        best_proposals[row] = int(voters[0])
    return Detections(np.asarray(boxes, np.float32), voted_scores, best_proposals)
