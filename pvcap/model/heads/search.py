"""Turning a caption head's probabilities into captions, for many objects at once.

Shapes: B objects, W beams, T tokens.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pvcap.model.heads.captioning import CaptionHead
from pvcap.model.ops.decoding.top_k import top_k_words
from pvcap.text import Vocabulary

_GPU_PRUNE_INTERVAL = 8  # words between one dropping of finished objects and the next


class SearchResult(NamedTuple):
    """Some captions for each of B objects."""

    word_ids: Tensor
    """(B, captions, T), padded."""
    mean_log_probs: Tensor
    """(B, captions) the mean over each caption's tokens. It is -inf where there is no caption."""


def beam_search(
    head: CaptionHead,
    features: Tensor,
    context: Tensor,
    beams: int,
    keep: int = 1,
    prune_interval: int | None = None,
) -> SearchResult:
    """Each object's best captions. With one beam, this is greedy search.

    Beams grow by summed log-probability. One that ends stops growing, and competes by its mean.

    Args:
        head: In evaluation mode.
        features: (B, feature_width) each object's own feature.
        context: (B, rows, context_width) what each attends to.
        beams: The width of the search.
        keep: How many captions to return for each object, best first.
        prune_interval: After every so many words, objects that are done leave the batch. That
            makes the CPU wait for a GPU, and changes no result. With 0 it never does, and no
            shape depends on the data. By default 1 on a CPU, and 8 on a GPU.
    """
    max_tokens = head.config.max_tokens
    device = features.device
    if prune_interval is None:
        prune_interval = 1 if device.type == "cpu" else _GPU_PRUNE_INTERVAL
    best_words = torch.full((len(features), keep, max_tokens), Vocabulary.PAD, device=device)
    best_means = torch.full((len(features), keep), -torch.inf, device=device)

    decoder = head.start(features, context)
    active = torch.arange(len(features), device=device)  # the objects that are not done
    batch_rows = active[:, None]
    words = best_words[:, :1].clone()  # (B, W, T) each beam's words so far
    sums = torch.zeros(len(features), 1, device=device)  # (B, W) summed log-probabilities
    for position in range(max_tokens):
        log_probs = decoder.log_probabilities().unflatten(0, sums.shape)
        num_beams, vocabulary_size = log_probs.shape[1:]
        highest_id = Vocabulary.END if position == max_tokens - 1 else vocabulary_size - 1
        count = min(beams, num_beams * vocabulary_size)
        sums, choices = _best_extensions(
            log_probs, sums, _lowest_word_id(position), highest_id, count
        )
        # The row, among all the objects' beams, that each new beam continues.
        parents = batch_rows * num_beams + choices // vocabulary_size
        new_words = choices % vocabulary_size
        words = words.flatten(0, 1)[parents]
        words[..., position] = new_words

        # The beams that have just ended compete with the best captions so far.
        has_ended = new_words == Vocabulary.END
        ended_means = sums.masked_fill(~has_ended, -torch.inf) / (position + 1)
        ranking = torch.cat([best_means[active], ended_means], 1).sort(descending=True, stable=True)
        means = ranking.values[:, :keep]
        contenders = torch.cat([best_words[active], words], 1)
        best_words.index_copy_(0, active, contenders[batch_rows, ranking.indices[:, :keep]])
        best_means.index_copy_(0, active, means)
        sums = sums.masked_fill(has_ended, -torch.inf)

        remaining = None
        if prune_interval and (position + 1) % prune_interval == 0:
            # Sums only fall, so no beam can end with a mean above its sum over the longest length.
            can_improve = (sums.amax(1) / max_tokens > means[:, -1]).nonzero()[:, 0]
            if len(can_improve) == 0:
                break
            if len(can_improve) < len(sums):
                remaining = can_improve
                batch_rows = batch_rows[: len(remaining)]
                active = active[remaining]
                words = words[remaining]
                sums = sums[remaining]
                parents = parents[remaining]
                new_words = new_words[remaining]
        decoder.advance(parents.flatten(), new_words.flatten(), remaining)
    return SearchResult(best_words, best_means)


def _lowest_word_id(position: int) -> int:
    """The lowest id that may be chosen. Padding and unknown never are, and no caption is empty."""
    return Vocabulary.END + 1 if position == 0 else Vocabulary.END


def _best_extensions(
    log_probs: Tensor, sums: Tensor, lowest_id: int, highest_id: int, count: int
) -> tuple[Tensor, Tensor]:
    """Each object's `count` best new sums, and for each its beam * vocabulary size + word."""
    if log_probs.is_cpu and not log_probs.requires_grad:
        new_sums = torch.full((len(log_probs), count), -torch.inf)
        choices = torch.zeros_like(new_sums, dtype=torch.int64)
        word_range = lowest_id, highest_id + 1
        top_k_words(log_probs.numpy(), sums.numpy(), *word_range, new_sums.numpy(), choices.numpy())
        return new_sums, choices
    totals = log_probs + sums[..., None]
    totals[..., :lowest_id].fill_(-torch.inf)
    totals[..., highest_id + 1 :].fill_(-torch.inf)
    new_sums, choices = totals.flatten(1).topk(count)
    return new_sums, choices


def sample(
    head: CaptionHead, features: Tensor, context: Tensor, count: int, generator: torch.Generator
) -> SearchResult:
    """Draw captions word by word, by the head's probabilities.

    Args:
        head: In evaluation mode.
        features: (B, feature_width) each object's own feature.
        context: (B, rows, context_width) what each attends to.
        count: How many to draw for each object.
        generator: The source of randomness, on the head's device.
    """
    decoder = head.start(features, context)
    rows = torch.arange(len(features) * count, device=features.device)
    parents = rows // count
    sums = features.new_zeros(len(rows)).float()
    is_unfinished = torch.ones_like(rows, dtype=torch.bool)
    steps = []
    for position in range(head.config.max_tokens):
        log_probs = decoder.log_probabilities()[parents]
        log_probs[:, : _lowest_word_id(position)] = -torch.inf
        new_words = torch.multinomial(log_probs.softmax(1), 1, generator=generator)[:, 0]
        new_words = new_words.where(is_unfinished, Vocabulary.PAD)
        steps.append(new_words)
        sums += log_probs.gather(1, new_words[:, None])[:, 0].where(is_unfinished, 0)
        is_unfinished &= new_words != Vocabulary.END
        if not is_unfinished.any():
            break
        decoder.advance(parents, new_words, None)
        parents = rows
    word_ids = torch.stack(steps, 1)
    means = (sums / word_ids.count_nonzero(1)).masked_fill(is_unfinished, -torch.inf)
    return SearchResult(word_ids.unflatten(0, (-1, count)), means.view(-1, count))


class _RecordedSearch(NamedTuple):
    """A CUDA graph, with the tensors that it reads and writes."""

    graph: "torch.cuda.CUDAGraph"
    features: Tensor
    context: Tensor
    result: SearchResult


class GraphedSearch:
    """`beam_search` as one CUDA graph, which is recorded once for each size of batch.

    It reads the head's weights where they lie, so the head must not move afterwards.
    """

    def __init__(self) -> None:
        self._recordings: dict[object, _RecordedSearch] = {}

    @torch.no_grad()
    @torch.autocast("cuda", enabled=False)
    def __call__(
        self, head: CaptionHead, features: Tensor, context: Tensor, beams: int, keep: int = 1
    ) -> SearchResult:
        """As `beam_search`, with the same `head`, `features`, `context`, `beams` and `keep`."""
        num_objects = len(features)
        # A power of two, so that few graphs are recorded.
        batch_size = max(16, 1 << (num_objects - 1).bit_length())
        key = batch_size, context.shape[1], beams, keep, next(head.parameters()).data_ptr()
        if key not in self._recordings:
            blank_features = features.new_zeros(batch_size, *features.shape[1:]).float()
            blank_context = context.new_zeros(batch_size, *context.shape[1:]).float()
            self._recordings[key] = _record(head, blank_features, blank_context, beams, keep)
        recording = self._recordings[key]
        recording.features[:num_objects] = features
        recording.context[:num_objects] = context
        recording.graph.replay()
        return SearchResult(*(part[:num_objects].clone() for part in recording.result))


def _record(
    head: CaptionHead, features: Tensor, context: Tensor, beams: int, keep: int
) -> _RecordedSearch:
    with torch.cuda.device(features.device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # libraries must set themselves up outside a graph
            beam_search(head, features, context, beams, keep, prune_interval=0)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            result = beam_search(head, features, context, beams, keep, prune_interval=0)
    return _RecordedSearch(graph, features, context, result)
