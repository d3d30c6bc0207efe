"""Asking the caption head: for its own captions, or how likely it finds given ones."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from pvcap.errors import PvcapError
from pvcap.model.heads.search import GraphedSearch, RandomStream, SearchResult, beam_search, sample
from pvcap.model.heads.word_ids import padded_word_ids
from pvcap.model.ops.download import download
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
    if model.captioner is None or not len(detections):
        return [()] * len(detections)
    prompt = model.prompt_for(output, detections)
    return [best.tokens for [best] in search_captions(model, prompt, beams)]


def search_captions(
    model: "Network", prompt: CaptionPrompt, beams: int, keep: int = 1
) -> list[list[ScoredCaption]]:
    """As `search_words` on `model`, `prompt`, `beams` and `keep`, but as sentences."""
    if not len(prompt.features):
        return []
    found = search_words(model, prompt, beams, keep)
    return scored_captions(*to_arrays(found), model.vocabulary)


@torch.no_grad()
def search_words(model: "Network", prompt: CaptionPrompt, beams: int, keep: int) -> SearchResult:
    """Each object's best captions, by beam search.

    Args:
        model: A network with a caption head.
        prompt: The objects, of which there is at least one.
        beams: The width of the search.
        keep: How many captions to return for each, best first.
    """
    assert model.captioner is not None
    search = _search_of(model)
    chunks = zip(*(part.split(_OBJECTS_AT_ONCE) for part in prompt), strict=True)
    return _concatenate([search(model.captioner, *chunk, beams, keep) for chunk in chunks])


@torch.no_grad()
def sample_words(
    model: "Network", prompt: CaptionPrompt, count: int, groups: Sequence[tuple[int, int]]
) -> SearchResult:
    """Random captions for each object. What a group draws does not depend on the other groups.

    Args:
        model: A network with a caption head.
        prompt: The objects, of which there is at least one.
        count: How many to draw for each.
        groups: For each run of objects, such as a scene's: its seed, and its number of objects.
    """
    assert model.captioner is not None
    search = _search_of(model)
    draw = search.sample if isinstance(search, GraphedSearch) else sample
    results = []
    first = 0
    for streams in _batched_streams(groups, model.device):
        end = first + sum(stream.num_objects for stream in streams)
        results.append(draw(model.captioner, *prompt.take(slice(first, end)), count, streams))
        first = end
    return _concatenate(results)


def to_arrays(result: SearchResult) -> list[np.ndarray]:
    """The word ids of `result`, and each caption's geometric mean probability, after one wait."""
    return download(result.word_ids, result.mean_log_probs.exp())


def scored_captions(
    word_ids: np.ndarray, confidences: np.ndarray, vocabulary: Vocabulary
) -> list[list[ScoredCaption]]:
    """Each object's captions, from the `word_ids` and `confidences` of `to_arrays`.

    The ids are those of `vocabulary`.
    """
    return [
        list(map(ScoredCaption, map(vocabulary.decode, object_ids), object_confidences))
        for object_ids, object_confidences in zip(
            word_ids.tolist(), confidences.tolist(), strict=True
        )
    ]


def _search_of(model: "Network") -> Callable[..., SearchResult]:
    """The `torch` back end is the plain reference, so it has no CUDA graphs either."""
    is_plain = model.backend == "torch" and isinstance(model.search, GraphedSearch)
    return beam_search if is_plain else model.search


def _batched_streams(
    groups: Sequence[tuple[int, int]], device: torch.device
) -> list[list[RandomStream]]:
    """The groups' streams, in batches. A CPU takes each alone, so none waits for a longer one."""
    batches: list[list[RandomStream]] = []
    room = 0  # for more objects in the last batch
    for seed, num_objects in groups:
        for first in range(0, num_objects, _OBJECTS_AT_ONCE):
            size = min(num_objects - first, _OBJECTS_AT_ONCE)
            if size > room or device.type == "cpu":
                batches.append([])
                room = _OBJECTS_AT_ONCE
            generator = torch.Generator(device).manual_seed(seed + first)
            batches[-1].append(RandomStream(generator, size))
            room -= size
    return batches


def _concatenate(results: list[SearchResult]) -> SearchResult:
    if len(results) == 1:
        return results[0]
    return SearchResult(*map(torch.cat, zip(*results, strict=True)))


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
