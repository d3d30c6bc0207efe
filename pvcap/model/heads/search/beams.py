"""Beam search.

Shapes: B objects, W beams, T tokens.
"""

import torch
from torch import Tensor

from pvcap.model.heads.captioning import CaptionHead
from pvcap.model.heads.search.results import SearchResult, default_check_interval, lowest_word_id
from pvcap.model.ops.decoding.top_k import top_k_words
from pvcap.text import Vocabulary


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
        prune_interval = default_check_interval(device)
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
            log_probs, sums, lowest_word_id(position), highest_id, count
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
