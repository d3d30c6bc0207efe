"""Beam search over many objects at once. One beam is greedy search."""

import torch
from torch import Tensor

from pvcap.model.heads.captioning.recurrent import RecurrentHead
from pvcap.model.heads.captioning.transformer import CaptionHead
from pvcap.model.ops.decoding.word_kernels import likeliest
from pvcap.text import Vocabulary

Head = CaptionHead | RecurrentHead


def beam_search(
    head: Head, objects: Tensor, context: Tensor, beams: int, keep: int = 1, look: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each object's best captions as (B, keep, T) padded ids, and their mean log-probabilities.

    Beams grow by summed log-probability. One that ends stops growing, and competes by its mean.
    Every `look` words, the objects that are done leave. That makes the host wait for a GPU, and
    changes no result. With 0 it never does, and no shape depends on the data.
    """
    length, device = head.config.max_tokens, objects.device
    look = (1 if device.type == "cpu" else 8) if look is None else look
    best_words = torch.full((len(objects), keep, length), Vocabulary.PAD, device=device)
    best = torch.full((len(objects), keep), -torch.inf, device=device)

    decoding = head.start(objects, context)
    rows = open_objects = torch.arange(len(objects), device=device)
    words, sums = best_words[:, :1].clone(), torch.zeros(len(objects), 1, device=device)
    for position in range(length):
        scores = decoding.log_probabilities().unflatten(0, sums.shape)
        width, vocabulary = scores.shape[1:]
        low = Vocabulary.END + (position == 0)  # padding and unknown come before it
        high = Vocabulary.END + 1 if position == length - 1 else vocabulary
        sums, chosen = _likeliest(scores, sums, low, high, min(beams, width * vocabulary))
        parent, word = rows[:, None] * width + chosen // vocabulary, chosen % vocabulary
        words = words.flatten(0, 1)[parent]
        words[..., position] = word

        ended = word == Vocabulary.END
        means = torch.cat(
            [best[open_objects], sums.masked_fill(~ended, -torch.inf) / (position + 1)], 1
        )
        means, order = (part[:, :keep] for part in means.sort(descending=True, stable=True))
        pool = torch.cat([best_words[open_objects], words], 1)
        best_words.index_copy_(0, open_objects, pool[rows[:, None], order])
        best.index_copy_(0, open_objects, means)
        sums, remaining = sums.masked_fill(ended, -torch.inf), None

        if look and (position + 1) % look == 0:
            # Sums only fall, so no beam can end with a mean above its sum over the longest length.
            hopeful = (sums.amax(1) / length > means[:, -1]).nonzero()[:, 0]
            if len(hopeful) == 0:
                break
            if len(hopeful) < len(sums):
                remaining, rows = hopeful, rows[: len(hopeful)]
                columns = open_objects, words, sums, parent, word
                open_objects, words, sums, parent, word = (own[hopeful] for own in columns)
        decoding.advance(parent.flatten(), word.flatten(), remaining)
    return best_words, best


def _likeliest(
    scores: Tensor, sums: Tensor, low: int, high: int, count: int
) -> tuple[Tensor, Tensor]:
    """The top of each object's `scores + sums`, among the words from `low` to `high`."""
    if scores.is_cpu and not scores.requires_grad:
        best = torch.full((len(scores), count), -torch.inf)
        chosen = torch.zeros_like(best, dtype=torch.int64)
        likeliest(scores.numpy(), sums.numpy(), low, high, best.numpy(), chosen.numpy())
        return best, chosen
    scores = scores + sums[..., None]
    for barred in (scores[..., :low], scores[..., high:]):
        barred.fill_(-torch.inf)
    best, chosen = scores.flatten(1).topk(count)
    return best, chosen


def draw(
    head: Head, objects: Tensor, context: Tensor, count: int, random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """As `beam_search`, but each of an object's captions is drawn word by word, by its odds."""
    decoding, size, device = head.start(objects, context), len(objects) * count, objects.device
    parents = (rows := torch.arange(size, device=device)) // count
    words, sums, going = (
        [],
        objects.new_zeros(size).float(),
        torch.ones_like(rows, dtype=torch.bool),
    )
    for position in range(head.config.max_tokens):
        scores = decoding.log_probabilities()[parents]
        scores[:, : Vocabulary.END + (position == 0)] = -torch.inf
        words.append(torch.multinomial(scores.softmax(1), 1, generator=random)[:, 0] * going)
        sums += scores.gather(1, words[-1][:, None])[:, 0].where(going, 0)
        going &= words[-1] != Vocabulary.END
        if not going.any():
            break
        decoding.advance(parents, words[-1], None)
        parents = rows
    said = torch.stack(words, 1)
    means = (sums / said.count_nonzero(1)).masked_fill(going, -torch.inf)
    return said.unflatten(0, (-1, count)), means.view(-1, count)


class GraphedSearch:
    """The whole search as one CUDA graph, recorded once for each size of batch.

    It reads the head's weights where they lie, so the head must not move afterwards.
    """

    def __init__(self) -> None:
        self._graphs: dict[
            object, tuple[torch.cuda.CUDAGraph, list[Tensor], tuple[Tensor, ...]]
        ] = {}

    @torch.no_grad()
    @torch.autocast("cuda", enabled=False)
    def __call__(
        self, head: Head, objects: Tensor, context: Tensor, beams: int, keep: int = 1
    ) -> tuple[Tensor, Tensor]:
        size = max(16, 1 << (len(objects) - 1).bit_length())
        key = size, context.shape[1], beams, keep, next(head.parameters()).data_ptr()
        if key not in self._graphs:
            inputs = [own.new_zeros(size, *own.shape[1:]).float() for own in (objects, context)]
            with torch.cuda.device(objects.device):
                (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):  # libraries must set themselves up outside a graph
                    beam_search(head, inputs[0], inputs[1], beams, keep, look=0)
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
                    found = beam_search(head, inputs[0], inputs[1], beams, keep, look=0)
            self._graphs[key] = graph, inputs, found
        graph, inputs, outputs = self._graphs[key]
        for place, own in zip(inputs, (objects, context), strict=True):
            place[: len(own)] = own
        graph.replay()
        return outputs[0][: len(objects)].clone(), outputs[1][: len(objects)].clone()
