"""`model.ground`: the object of a scene that a sentence means."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from pvcap.errors import PvcapError, first_few
from pvcap.geometry import nms
from pvcap.model.inference.decoding import caption_log_likelihoods
from pvcap.model.inference.detection import SAME_OBJECT_IOU, detect
from pvcap.model.inference.tiles import split_into_tiles
from pvcap.model.inputs import prepare_scene
from pvcap.model.records import Detections, NetworkOutput, PaddedProposals, Tokens
from pvcap.model.results import GroundingResult
from pvcap.runtime.progress import log
from pvcap.scene import Scene
from pvcap.text import tokenize

if TYPE_CHECKING:
    from pvcap.model.network import Network

_SENTENCES_AT_ONCE = 256  # to bound the memory
_STOP_WORDS = {"a", "an", "the", "this", "that", "it", "is", "there", "of", "to", "and", "find"}


class ScoredCandidates(NamedTuple):
    """M boxes, scored for S sentences."""

    boxes: np.ndarray
    """(M, 6)."""
    class_scores: np.ndarray
    """(M, C)."""
    logits: np.ndarray
    """(M, S)."""


def ground(model: "Network", scene: Scene, texts: Sequence[str], top: int) -> list[GroundingResult]:
    """`Network.ground`, which describes `scene`, `texts` and `top`, for this `model`."""
    if top < 1:
        raise PvcapError(f"Ask for at least one box, not {top}.")
    for text in texts:
        if fault := why_unreadable(model, text):
            raise PvcapError(fault)
        if warning := unknown_words_warning(model, text):
            log.warning("%s", warning)
    if not texts:
        return []
    sentences = [tokenize(text) for text in texts]
    per_tile = []
    for tile in split_into_tiles(scene):
        output, [detections] = detect(model, [prepare_scene(tile.scene, model.config)])
        candidates = score_candidates(model, output, detections, sentences)
        is_reported = tile.reports(candidates.boxes)
        per_tile.append([column[is_reported] for column in candidates])
    columns = (np.concatenate(column) for column in zip(*per_tile, strict=True))
    return rank_candidates(ScoredCandidates(*columns), top)


def why_unreadable(model: "Network", text: str) -> str | None:
    """Why `text` would tell `model` nothing, if so."""
    words = {token for token in tokenize(text) if token.isalnum()} - _STOP_WORDS
    if model.vocabulary.words and not any(word in model.grounding_vocabulary for word in words):
        return f"The model knows no word of {text[:80]!r} that could tell objects apart."
    return None


def unknown_words_warning(model: "Network", text: str) -> str:
    """A warning that names the words of `text` that `model` does not know. Empty if none."""
    words = (token for token in tokenize(text) if token.isalnum())
    unknown = [word for word in words if word not in model.grounding_vocabulary]
    return f"In {text[:80]!r}, the model does not know: {first_few(unknown)}." if unknown else ""


@torch.no_grad()
def score_candidates(
    model: "Network", output: NetworkOutput, detections: Detections, sentences: Sequence[Tokens]
) -> ScoredCandidates:
    """Score one scene's boxes for each sentence.

    Args:
        model: The network. Without a grounding head, its caption head serves.
        output: Its output for a batch of one scene.
        detections: The boxes that a caption head would choose among.
        sentences: At least one.
    """
    if model.grounder is not None:
        return _score_by_grounder(model, output, sentences)
    if model.captioner is not None:
        return _score_by_captioner(model, output, detections, sentences)
    raise PvcapError("This model only detects, so it cannot ground sentences.")


def _score_by_grounder(
    model: "Network", output: NetworkOutput, sentences: Sequence[Tokens]
) -> ScoredCandidates:
    assert model.grounder is not None
    candidates = model.grounding_candidates(output)
    is_used = candidates.is_foreground if candidates.is_foreground.any() else candidates.is_present
    candidates = PaddedProposals(*(column[:, is_used[0]] for column in candidates))
    logits = []
    for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
        chunk = sentences[first : first + _SENTENCES_AT_ONCE]
        scene = torch.zeros(len(chunk), dtype=torch.int64, device=model.device)
        logits.append(model.grounder(candidates, chunk, scene).proposal)
    return ScoredCandidates(
        boxes=candidates.boxes[0].cpu().numpy(),
        class_scores=candidates.class_scores[0].cpu().numpy(),
        logits=torch.cat(logits).cpu().numpy().T,
    )


def _score_by_captioner(
    model: "Network", output: NetworkOutput, detections: Detections, sentences: Sequence[Tokens]
) -> ScoredCandidates:
    """The log-probability that a box is an object, and that its caption is the sentence."""
    logits = np.tile(np.log(detections.class_scores.max(axis=1)), (len(sentences), 1))
    if len(detections):
        prompt = model.prompt_for(output, detections)
        for box_logits, sentence in zip(logits, sentences, strict=True):
            box_logits += caption_log_likelihoods(model, prompt, [sentence] * len(detections))
    return ScoredCandidates(detections.boxes, detections.class_scores, logits.T)


def rank_candidates(candidates: ScoredCandidates, top: int) -> list[GroundingResult]:
    """The `top` of `candidates` for each sentence. Of boxes on one object, the likeliest stays."""
    classes = candidates.class_scores.argmax(axis=1)
    results = []
    for logits in candidates.logits.T:
        rows = nms(candidates.boxes, logits, np.zeros_like(classes), SAME_OBJECT_IOU)
        weights = np.exp(logits[rows] - logits[rows[:1]])
        best = rows[:top]
        probabilities = weights[:top] / weights.sum()
        results.append(GroundingResult(candidates.boxes[best], classes[best], probabilities))
    return results
