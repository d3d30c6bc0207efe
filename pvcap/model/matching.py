"""Pairing a batch's true objects with proposals. It computes no loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pvcap.model.network import Network
from pvcap.model.ops.upload import upload
from pvcap.model.records import CaptionPrompt, DetectionTargets, NetworkOutput, SceneTensors


class MatchedBatch(NamedTuple):
    """A forward pass on scenes whose K objects are known."""

    output: NetworkOutput
    """The network's output, with P proposals."""
    targets: DetectionTargets
    """The true objects."""
    assignment: Tensor
    """(P,) the object that each proposal should find, or -1."""
    matched_proposals: list[int]
    """For each object, the one proposal that is captioned for it, or -1."""


def match_batch(model: Network, scenes: Sequence[SceneTensors]) -> MatchedBatch:
    """Run `model` on labelled `scenes`, and pair its proposals with their objects."""
    scenes = [scene.to(model.device) for scene in scenes]
    output = model(scenes)
    targets = model.detection_targets(scenes, output)
    assignment = model.head.assign(output, targets)
    matched_proposals = model.match_proposals(output, targets, assignment).tolist()
    return MatchedBatch(output, targets, assignment, matched_proposals)


@torch.no_grad()
def prompts_for_objects(
    model: Network, scenes: Sequence[SceneTensors], objects: Sequence[int]
) -> tuple[list[int], CaptionPrompt]:
    """What the caption head is shown of known objects, as the teacher and SCST need it.

    Args:
        model: The network.
        scenes: A batch with its true objects.
        objects: The ones wanted, numbered through the whole batch.

    Returns:
        Those of `objects` that have a proposal, and the prompt with a row for each.
    """
    batch = match_batch(model, scenes)
    matched = [index for index in objects if batch.matched_proposals[index] >= 0]
    rows = upload([batch.matched_proposals[index] for index in matched], model.device, torch.int64)
    return matched, model.caption_prompt(batch.output, rows)
