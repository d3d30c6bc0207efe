"""A network's supervised losses on a batch: detection, captioning and grounding."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pvcap.model.heads.grounding.losses import GroundingTargets, grounding_losses
from pvcap.model.heads.word_ids import padded_word_ids
from pvcap.model.matching import MatchedBatch, match_batch
from pvcap.model.network import Network
from pvcap.model.ops.upload import upload
from pvcap.model.records import SceneTensors, Tokens


class GroundingQuery(NamedTuple):
    """A sentence that should find one object."""

    row: int
    """The object's row in its scene."""
    tokens: Tokens
    """The sentence."""


class PartialLabels(NamedTuple):
    """Labels that are coarser than a model's C classes, or that leave some of those out."""

    objects: np.ndarray
    """(K, C) bool: the classes that each of a scene's objects may be of."""
    background: np.ndarray
    """(C,) bool: the classes that are not labelled, so that any other point may be of them."""


def compute_losses(
    model: Network,
    scenes: Sequence[SceneTensors],
    captions: Sequence[Sequence[Tokens]],
    queries: Sequence[Sequence[GroundingQuery]] = (),
    partial_labels: Sequence[PartialLabels] = (),
) -> dict[str, Tensor]:
    """The unweighted losses of one batch.

    Args:
        model: The network.
        scenes: The batch, with its true objects.
        captions: For each scene and each of its objects, the caption to learn, or no tokens.
        queries: For each scene, the sentences for the grounding head.
        partial_labels: For each scene, or for none, what its labels leave open.

    Returns:
        The detection head's losses, unless it is frozen; `caption`; and the grounding head's
        `place` and `subject`. A language head's are absent if it had nothing to learn from.
    """
    batch = match_batch(model, scenes)
    losses = {}
    if any(weight.requires_grad for weight in model.head.parameters()):
        targets = batch.targets
        if partial_labels:
            rows = [labels.objects for labels in partial_labels]
            rows += [labels.background[None] for labels in partial_labels]
            allowed_classes = upload(np.concatenate(rows), model.device)
            targets = targets._replace(allowed_classes=allowed_classes)
        losses = model.head.losses(batch.output, targets, batch.assignment)
    # On a CPU, half precision would compile a kernel for every new length of sentence.
    with torch.autocast("cpu", enabled=False):
        proposals = batch.output.proposals
        proposals = replace(proposals, features=proposals.features.float())
        batch = batch._replace(output=replace(batch.output, proposals=proposals))
        losses |= _caption_loss(model, batch, captions)
        losses |= _grounding_losses(model, batch, scenes, queries)
    return losses


def _caption_loss(
    model: Network, batch: MatchedBatch, captions: Sequence[Sequence[Tokens]]
) -> dict[str, Tensor]:
    all_captions = [tokens for scene_captions in captions for tokens in scene_captions]
    caption_of_proposal = {
        proposal: tokens
        for proposal, tokens in zip(batch.matched_proposals, all_captions, strict=True)
        if proposal >= 0 and tokens
    }
    if model.captioner is None or not caption_of_proposal:
        return {}
    rows = upload(list(caption_of_proposal), model.device)
    prompt = model.caption_prompt(batch.output, rows)
    max_tokens = model.config.caption.max_tokens
    sentences = list(caption_of_proposal.values())
    word_ids = padded_word_ids(sentences, model.vocabulary, max_tokens, model.device)
    loss = model.captioner.loss(prompt.features.float(), prompt.context.float(), word_ids)
    return {"caption": loss}


def _grounding_losses(
    model: Network,
    batch: MatchedBatch,
    scenes: Sequence[SceneTensors],
    queries: Sequence[Sequence[GroundingQuery]],
) -> dict[str, Tensor]:
    sentences = []
    objects = []
    first_object = 0
    for scene, scene_queries in zip(scenes, queries, strict=False):
        for row, tokens in scene_queries:
            sentences.append(tokens)
            objects.append(first_object + row)
        first_object += len(scene.boxes)
    if model.grounder is None or not sentences:
        return {}
    rows = upload(objects, model.device)
    truth = batch.targets
    targets = GroundingTargets(sentences, truth.scene[rows], truth.boxes[rows], truth.classes[rows])
    candidates = model.grounding_candidates(batch.output)
    candidates = candidates._replace(features=candidates.features.float())
    return grounding_losses(model.grounder, candidates, targets)
