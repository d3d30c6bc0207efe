"""`model.ground`: the objects that a sentence means, by the grounding head and the scene graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pvcap.errors import PvcapError, first_few
from pvcap.graph import MAX_TOKENS, SceneGraph
from pvcap.graph.storeys import StoreyGraphs
from pvcap.model.inference.grounding_logits import grounding_logits
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.inference.scenes import find_objects
from pvcap.model.inference.tiles import Tile
from pvcap.model.ops.tf32 import in_tf32
from pvcap.model.records import Detections, NetworkOutput, Tokens
from pvcap.results import GroundingResult, log_softmax
from pvcap.runtime.progress import log
from pvcap.scene import Scene
from pvcap.text import tokenize
from pvcap.text.parser import parse

if TYPE_CHECKING:
    from pvcap.model.network import Network
    from pvcap.photos import Photos

_STOP_WORDS = {"a", "an", "the", "this", "that", "it", "is", "there", "of", "to", "and", "find"}
_HEAD_WEIGHT = 1.0  # of its log-probabilities, beside the graph's
_HEAD_DOUBT = 0.02  # the share of its probability that is spread evenly, so that it has no veto


@in_tf32
def ground(
    model: "Network",
    scene: Scene,
    texts: Sequence[str],
    top: int | None,
    min_score: float,
    checked: bool,
    photos: "Photos | None" = None,
) -> list[GroundingResult]:
    """`Network.ground` of `model`: `scene`, `texts`, `top`, `min_score`, `checked`, `photos`."""
    if top is not None and top < 1:
        raise PvcapError(f"Ask for at least one box, not {top}.")
    if top is None and not checked:
        raise PvcapError("Only the scene graph can tell all the objects that a sentence fits.")
    if photos is not None and not checked:
        raise PvcapError("What photos show is grounded by the scene graph, which must be checked.")
    for text in texts:
        if fault := why_unreadable(model, text, checked):
            raise PvcapError(fault)
    if not texts:
        return []
    sentences = [tokenize(text) for text in texts]

    def score(
        output: NetworkOutput, detections: Detections, _objects: FoundObjects, _tile: Tile
    ) -> list[np.ndarray]:
        return list(head_logits(model, output, detections, sentences, checked))

    found = find_objects(model, scene, min_score, score)
    objects = found.objects
    candidates = found.result(model.label_set.classes, captions=[""] * len(objects))
    logits_by_sentence = np.reshape(found.values, (len(objects), len(texts))).T
    graph = candidates.storey_graphs if checked else None
    by_photos = None
    if photos is not None:
        from pvcap.model.inference.photo_grounding import (
            PhotoGrounder,
        )  # on use: few scans have any

        by_photos = PhotoGrounder(scene, photos, found, model.label_set.classes)
    results = []
    for text, tokens, sentence_logits in zip(texts, sentences, logits_by_sentence, strict=True):
        result = by_photos.ground(tokens, top) if by_photos else None
        if result is None:
            result = rank_objects(model, objects, graph, tokens, sentence_logits).best(top)
        if result.unknown_words:
            unknown = first_few(result.unknown_words)
            log.warning("In %r, the model does not know: %s.", text[:80], unknown)
        results.append(result)
    if by_photos:
        candidates = by_photos.candidates()
    return [replace(result, candidates=candidates) for result in results]


def why_unreadable(model: "Network", text: str, checked: bool) -> str | None:
    """Why `model` cannot answer `text` at all, if so. With `checked`, the graph reads it too."""
    tokens = tokenize(text)
    words = {token for token in tokens if token.isalnum()} - _STOP_WORDS
    if checked and len(tokens) > MAX_TOKENS:
        return f"{text[:80]!r} has {len(tokens):,} words, and the limit is {MAX_TOKENS}."
    if not words or (not checked and words <= set(_unknown_to_head(model, tokens))):
        return f"The model knows no word of {text[:80]!r} that could tell objects apart."
    return None


def head_logits(
    model: "Network",
    output: NetworkOutput,
    detections: Detections,
    sentences: Sequence[Tokens],
    checked: bool,
) -> np.ndarray:
    """`grounding_logits` of `model`, `output`, `detections` and `sentences`.

    With `checked`, a model without a grounding head leaves the answer to the graph.
    """
    if checked and model.grounder is None:
        return np.zeros((len(detections), len(sentences)), np.float32)
    return grounding_logits(model, output, detections, sentences)


def rank_objects(
    model: "Network",
    objects: FoundObjects,
    graph: SceneGraph | StoreyGraphs | None,
    tokens: Tokens,
    logits: np.ndarray,
) -> GroundingResult:
    """The objects that a sentence may mean, likeliest first. With a graph, there may be none.

    Args:
        model: The network.
        objects: K objects.
        graph: Their scene graph, or None to go by the network alone.
        tokens: The sentence.
        logits: (K,) from `head_logits`.
    """
    unknown_words = _unknown_to_head(model, tokens)
    log_probs = log_softmax(logits)
    by_head = GroundingResult.from_log_probs(log_probs, objects.boxes, objects.classes)
    if graph is None:
        return replace(by_head, unknown_words=tuple(unknown_words))

    tokens = tuple(tokens[:MAX_TOKENS])
    answer = graph.ground(tokens)
    # Fine-tuning may have added a class that neither the head nor the graph's lexicon has.
    class_words = set(tokenize(" ".join(model.label_set.classes)))
    unknown_to_all = set(unknown_words) - class_words
    answer = answer._replace(
        unknown_words=tuple(word for word in answer.unknown_words if word in unknown_to_all)
    )
    # The head has learned nothing of a word that it never saw, such as "not" or "second".
    if model.grounder is None or unknown_words:
        return GroundingResult.from_graph(answer, objects.boxes, objects.classes)
    evenly_spread = _HEAD_DOUBT / max(len(objects), 1)
    opinion = _HEAD_WEIGHT * np.log(np.exp(log_probs) + evenly_spread)
    result = GroundingResult.from_graph(answer, objects.boxes, objects.classes, opinion)
    subject = parse(tokens).subject
    if not len(result.boxes) and not (subject.noun and subject.is_known):
        return by_head  # the graph cannot read what the head has learned
    return result


def _unknown_to_head(model: "Network", tokens: Tokens) -> list[str]:
    if model.grounder is not None and model.config.grounding.text_encoder:
        return []
    words = (token for token in tokens if token.isalnum())
    return [word for word in words if word not in model.grounding_vocabulary]
