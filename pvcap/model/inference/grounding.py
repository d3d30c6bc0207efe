"""`model.ground`: the objects that a sentence means, by the grounding head and the scene graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pvcap.errors import PvcapError, first_few
from pvcap.graph import MAX_TOKENS, SceneGraph
from pvcap.model.inference.grounding_logits import grounding_logits
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.inference.scenes import find_objects
from pvcap.model.records import Detections, NetworkOutput, Tokens
from pvcap.model.results import GroundingResult
from pvcap.runtime.progress import log
from pvcap.scene import Scene
from pvcap.text import tokenize
from pvcap.text.parser import parse

if TYPE_CHECKING:
    from pvcap.model.network import Network

_STOP_WORDS = {"a", "an", "the", "this", "that", "it", "is", "there", "of", "to", "and", "find"}
_HEAD_WEIGHT = 1.0  # of its log-probabilities, beside the graph's
_HEAD_DOUBT = 0.02  # the share of its probability that is spread evenly, so that it has no veto
_MATCH_BONUS = 1.0  # in log-probability, for an object that the sentence is true of


def ground(
    model: "Network",
    scene: Scene,
    texts: Sequence[str],
    top: int | None,
    min_score: float,
    checked: bool,
) -> list[GroundingResult]:
    """`Network.ground` for `model`. See there for `scene`, `texts`, `top`, `min_score`, `checked`."""
    if top is not None and top < 1:
        raise PvcapError(f"Ask for at least one box, not {top}.")
    if top is None and not checked:
        raise PvcapError("Only the scene graph can tell all the objects that a sentence fits.")
    for text in texts:
        if fault := why_unreadable(model, text, checked):
            raise PvcapError(fault)
    if not texts:
        return []
    sentences = [tokenize(text) for text in texts]

    def score(output: NetworkOutput, detections: Detections, _: FoundObjects) -> list[np.ndarray]:
        return list(head_logits(model, output, detections, sentences, checked))

    objects, logits, _ = find_objects(model, scene, min_score, score)
    logits_by_sentence = np.reshape(logits, (len(objects), len(texts))).T
    graph = objects.graph() if checked else None
    results = []
    for text, tokens, sentence_logits in zip(texts, sentences, logits_by_sentence, strict=True):
        result = rank_objects(model, objects, graph, tokens, sentence_logits)
        if result.unknown_words:
            log.warning("%s", unknown_words_warning(text, result.unknown_words))
        results.append(result.take(result.is_match if top is None else slice(top)))
    return results


def why_unreadable(model: "Network", text: str, checked: bool) -> str | None:
    """Why `model` cannot answer `text` at all, if so. With `checked`, the graph reads it too."""
    tokens = tokenize(text)
    words = {token for token in tokens if token.isalnum()} - _STOP_WORDS
    if checked and len(tokens) > MAX_TOKENS:
        return f"{text[:80]!r} has {len(tokens):,} words, and the limit is {MAX_TOKENS}."
    if not words or (not checked and words <= set(_unknown_to_head(model, tokens))):
        return f"The model knows no word of {text[:80]!r} that could tell objects apart."
    return None


def unknown_words_warning(text: str, unknown_words: Sequence[str]) -> str:
    """A warning that names the `unknown_words` of `text`. Empty if there are none."""
    if not unknown_words:
        return ""
    return f"In {text[:80]!r}, the model does not know: {first_few(unknown_words)}."


def head_logits(
    model: "Network",
    output: NetworkOutput,
    detections: Detections,
    sentences: Sequence[Tokens],
    checked: bool,
) -> np.ndarray:
    """`grounding_logits` of `model`, `output`, `detections` and `sentences`.

    With `checked`, the graph will answer too, and a model without a grounding head leaves it to that.
    """
    if checked and model.grounder is None:
        return np.zeros((len(detections), len(sentences)), np.float32)
    return grounding_logits(model, output, detections, sentences)


def rank_objects(
    model: "Network",
    objects: FoundObjects,
    graph: SceneGraph | None,
    tokens: Tokens,
    logits: np.ndarray,
) -> GroundingResult:
    """All of a scene's objects, likeliest first; or none, if the sentence's subject is absent.

    Args:
        model: The network.
        objects: K objects.
        graph: Their scene graph, or None to go by the network alone.
        tokens: The sentence.
        logits: (K,) from `head_logits`.
    """
    unknown_words = _unknown_to_head(model, tokens)
    log_probs = _log_softmax(logits)
    is_match = np.zeros(len(objects), bool)
    reason = ""
    is_absent = False
    if graph is not None:
        tokens = tuple(tokens[:MAX_TOKENS])
        answer = graph.ground(tokens)
        is_match[answer.matches] = True
        reason = answer.reason
        # The head has learned nothing of a word that it never saw, such as "not" or "second".
        trusts_head = model.grounder is not None and not unknown_words
        evenly = _HEAD_DOUBT / max(len(objects), 1)
        log_probs = trusts_head * _HEAD_WEIGHT * np.log(np.exp(log_probs) + evenly)
        log_probs = _log_softmax(log_probs + answer.log_likelihoods + _MATCH_BONUS * is_match)
        unknown_words = [word for word in answer.unknown_words if word in unknown_words]
        has_no_candidate = not is_match.any() and len(np.unique(answer.scores)) <= 1
        subject = parse(tokens).subject
        is_absent = has_no_candidate and (
            not trusts_head or bool(subject.noun and subject.is_known)
        )

    order = np.argsort(-log_probs, kind="stable")[: 0 if is_absent else None]
    return GroundingResult(
        boxes=objects.boxes[order],
        classes=objects.classes[order],
        scores=np.exp(log_probs[order]),
        ids=order,
        is_match=is_match[order],
        reason=reason,
        unknown_words=tuple(unknown_words),
    )


def _unknown_to_head(model: "Network", tokens: Tokens) -> list[str]:
    if model.grounder is not None and model.config.grounding.text_encoder:
        return []
    words = (token for token in tokens if token.isalnum())
    return [word for word in words if word not in model.grounding_vocabulary]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, initial=-np.inf)
