"""Beam search over many objects at once. One beam is greedy search."""

import torch
from torch import Tensor

from pvcap.model.heads.caption import CaptionHead
from pvcap.model.heads.recurrent import RecurrentHead
from pvcap.text import Vocabulary


def beam_search(
    head: CaptionHead | RecurrentHead, objects: Tensor, context: Tensor, beams: int, keep: int = 1
) -> tuple[Tensor, Tensor]:
    """Each object's best captions as (B, keep, T) padded ids, and their mean log-probabilities.

    Beams grow by summed log-probability. One that ends stops growing, and competes by its mean.
    """
    length, device = head.config.max_tokens, objects.device
    best_words = torch.full((len(objects), keep, length), Vocabulary.PAD, device=device)
    best = torch.full((len(objects), keep), -torch.inf, device=device)

    decoding = head.start(objects, context)
    open_objects = torch.arange(len(objects), device=device)
    words, sums = best_words[:, :1].clone(), torch.zeros(len(objects), 1, device=device)
    for position in range(length):
        scores = decoding.log_probabilities().unflatten(0, sums.shape) + sums[..., None]
        scores[..., [Vocabulary.PAD, Vocabulary.UNKNOWN]] = -torch.inf
        if position == 0:
            scores[..., Vocabulary.END] = -torch.inf
        elif position == length - 1:
            scores[..., Vocabulary.END + 1 :] = -torch.inf
        width, vocabulary = scores.shape[1:]
        sums, chosen = scores.flatten(1).topk(min(beams, width * vocabulary))
        rows = torch.arange(len(sums), device=device)
        parent, word = rows[:, None] * width + chosen // vocabulary, chosen % vocabulary
        words = words.flatten(0, 1)[parent]
        words[..., position] = word

        ended = word == Vocabulary.END
        means = torch.cat(
            [best[open_objects], sums.masked_fill(~ended, -torch.inf) / (position + 1)], 1
        )
        means, order = (part[:, :keep] for part in means.sort(descending=True, stable=True))
        best_words[open_objects] = torch.cat([best_words[open_objects], words], 1)[
            rows[:, None], order
        ]
        best[open_objects] = means
        sums = sums.masked_fill(ended, -torch.inf)

        # Sums only fall, so no beam can end with a mean above its sum over the longest length.
        hopeful = (sums.amax(1) / length > best[open_objects, -1]).nonzero()[:, 0]
        if len(hopeful) == 0:
            break
        remaining = hopeful if len(hopeful) < len(sums) else None
        open_objects, words, sums = open_objects[hopeful], words[hopeful], sums[hopeful]
        decoding.advance(parent[hopeful].flatten(), word[hopeful].flatten(), remaining)
    return best_words, best
