"""Asking the caption head: for its own captions, or how likely it finds given ones."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from pvcap.errors import PvcapError
from pvcap.model.heads.search import SearchResult
from pvcap.model.heads.word_ids import padded_word_ids
from pvcap.model.records import CaptionPrompt, Detections, NetworkOutput, Tokens
from pvcap.results import ScoredCaption
from pvcap.text import Vocabulary

if TYPE_CHECKING:
    from pvcap.model.network import Network

_OBJECTS_AT_ONCE = 256  # to bound the memory


@torch.no_grad()
def best_captions(
    model: "Network", output: NetworkOutput, detections: Detections, beams: int
) -> list[tuple[str, ...]]:
    """The tokens of the caption head's best caption for each box, unchecked.

    Args:
        model: The network. Without a caption head, every caption is empty.
        output: Its output.
        detections: Boxes that came of that.
        beams: The width of the search.
    """
    if beams < 1:
        raise PvcapError(f"Search needs at least one beam, not {beams}.")
    if model.captioner is None:
        return [()] * len(detections)
    prompt = model.prompt_for(output, detections)
    return [best.tokens for [best] in search_captions(model, prompt, model.search, beams)]


@torch.no_grad()
def search_captions(
    model: "Network", prompt: CaptionPrompt, search: Callable[..., SearchResult], *options: object
) -> list[list[ScoredCaption]]:
    """The captions that a search finds for each object.

    Args:
        model: A network with a caption head.
        prompt: The objects.
        search: Such as `beam_search` or `sample`.
        *options: Its arguments after the head and the prompt.
    """
    captions = []
    for first in range(0, len(prompt.features), _OBJECTS_AT_ONCE):
        chunk = prompt.take(slice(first, first + _OBJECTS_AT_ONCE))
        result = search(model.captioner, *chunk, *options)
        confidences = result.mean_log_probs.exp().tolist()
        for word_ids, object_confidences in zip(result.word_ids.tolist(), confidences, strict=True):
            sentences = map(model.vocabulary.decode, word_ids)
            captions.append(list(map(ScoredCaption, sentences, object_confidences)))
    return captions


@torch.no_grad()
def caption_log_likelihoods(
    model: "Network", prompt: CaptionPrompt, sentences: Sequence[Tokens]
) -> np.ndarray:
    """(S,) how likely `model` finds each of `sentences`, for the same row of `prompt`.

    Words that it does not know are not counted.
    """
    assert model.captioner is not None
    max_tokens = model.config.caption.max_tokens
    word_ids = padded_word_ids(sentences, model.vocabulary, max_tokens, model.device)
    log_probs = model.captioner.token_log_probs(*prompt, word_ids)
    return (log_probs * (word_ids >= Vocabulary.END)).sum(1).cpu().numpy()
