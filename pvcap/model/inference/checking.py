"""Keeping captions true: the caption head proposes, and the model's own scene graph decides."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from pvcap.errors import PvcapError
from pvcap.graph import MAX_OBJECTS, MAX_TOKENS, SceneGraph
from pvcap.model.inference.decoding import search_captions
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.records import Detections, NetworkOutput
from pvcap.text import tokenize
from pvcap.text.parser import parse

if TYPE_CHECKING:
    from pvcap.model.network import Network

# Corpora for grounding have sentences that start so. They are requests, and not captions.
_COMMANDS = {"find", "choose", "select", "pick", "look"}


@torch.no_grad()
def checked_captions(
    model: "Network",
    output: NetworkOutput,
    detections: Detections,
    objects: FoundObjects,
    beams: int,
) -> list[tuple[str, ...]]:
    """The tokens of a caption for each box that agrees with its class and with the other boxes.

    Only boxes above the model's default threshold count as other boxes, so that no caption rests
    on a faint one.

    Args:
        model: The network. Without a caption head, every caption is the graph's description.
        output: Its output for a batch of one scene.
        detections: Boxes that came of that.
        objects: The same boxes, with their attributes.
        beams: How many captions the head proposes for each.
    """
    if beams < 1:
        raise PvcapError(f"Search needs at least one beam, not {beams}.")
    candidates: list[list[tuple[str, ...]]] = [[] for _ in range(len(objects))]
    if model.captioner is not None:
        prompt = model.prompt_for(output, detections)
        for row, found in enumerate(search_captions(model, prompt, model.search, beams, beams)):
            candidates[row] = [caption.tokens for caption in found if caption.confidence > 0]

    best_first = np.argsort(-objects.scores, kind="stable")[: MAX_OBJECTS - 1]
    sure = best_first[objects.scores[best_first] > model.config.head.min_score]
    sure_graph = objects.take(sure).graph()
    graph_row = {row: position for position, row in enumerate(sure.tolist())}
    captions = []
    for row, sentences in enumerate(candidates):
        if row in graph_row:
            captions.append(choose_caption(sure_graph, graph_row[row], sentences))
        else:
            graph = objects.take(np.append(sure, row)).graph()
            captions.append(choose_caption(graph, len(sure), sentences))
    return captions


def choose_caption(
    graph: SceneGraph, row: int, candidates: Sequence[tuple[str, ...]]
) -> tuple[str, ...]:
    """The first candidate that the graph confirms; else the first repaired; else its description.

    A sentence that does not say where the object is, such as "a chair", is passed over.

    Args:
        graph: The scene's.
        row: The object's row in it.
        candidates: The tokens of the caption head's sentences, best first.
    """
    candidates = [
        tokens
        for tokens in candidates
        if 0 < len(tokens) <= MAX_TOKENS and tokens[0] not in _COMMANDS
    ]
    for tokens in candidates:
        if _says_where(tokens) and graph.confirms(tokens, row):
            return tokens
    for tokens in candidates[:1]:
        repaired = graph.repair(tokens, row)
        if repaired and _says_where(repaired):
            return repaired
    return tuple(tokenize(graph.describe(row)))


def _says_where(tokens: tuple[str, ...]) -> bool:
    return any(claim.anchors for claim in parse(tokens).subject.claims)
