"""Keeping captions true: the caption head proposes, and the model's own scene graph decides."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from pvcap.errors import PvcapError
from pvcap.model.inference.caption_choice import CaptionChooser
from pvcap.model.inference.decoding import search_captions
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.records import Detections, NetworkOutput

if TYPE_CHECKING:
    from pvcap.model.network import Network


@torch.no_grad()
def checked_captions(
    model: "Network",
    output: NetworkOutput,
    detections: Detections,
    objects: FoundObjects,
    xyz: np.ndarray,
    beams: int,
    is_wanted: np.ndarray | None = None,
) -> list[tuple[str, ...]]:
    """The tokens of a caption for each box that agrees with its class and with the other boxes.

    Only boxes above the model's default threshold count as other boxes, so that no caption rests
    on a faint one.

    Args:
        model: The network. Without a caption head, every caption is the graph's description.
        output: Its output for a batch of one scene.
        detections: Boxes that came of that.
        objects: The same boxes, with their attributes.
        xyz: (N, 3) the scene's points, in metres.
        beams: How many captions the head proposes for each.
        is_wanted: (K,) which boxes need a caption. The others get no tokens. By default all do.
    """
    if beams < 1:
        raise PvcapError(f"Search needs at least one beam, not {beams}.")
    candidates: list[list[tuple[str, ...]]] = [[] for _ in range(len(objects))]
    if model.captioner is not None:
        prompt = model.prompt_for(output, detections)
        for row, found in enumerate(search_captions(model, prompt, beams, beams)):
            candidates[row] = [caption.tokens for caption in found if caption.confidence > 0]
    chooser = CaptionChooser(objects, xyz, model.config.head.min_score)
    return [
        chooser.choose(row, sentences) if is_wanted is None or is_wanted[row] else ()
        for row, sentences in enumerate(candidates)
    ]
