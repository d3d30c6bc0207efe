"""Beam search.

Shapes: B objects, W beams, T tokens, V words in the vocabulary.
"""

import torch
from torch import Tensor

from pvcap.model.heads.captioning import CaptionHead
from pvcap.model.heads.search.state import SearchResult, default_check_interval, lowest_word_id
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
    if prune_interval is None:
        prune_interval = default_check_interval(features.device)
    max_tokens = head.config.max_tokens
    decoder = head.start(features, context)
    search = Beams(len(features), beams, keep, max_tokens, features.device)
    for length in range(1, max_tokens + 1):
        parents, new_words = search.extend(decoder.log_probabilities())
        if length == max_tokens:
            break
        remaining = None
        if prune_interval and length % prune_interval == 0:
            can_improve = search.can_improve.nonzero()[:, 0]
            if len(can_improve) == 0:
                break
            if len(can_improve) < len(parents):
                remaining = can_improve
                search.retain(remaining)
                parents = parents[remaining]
                new_words = new_words[remaining]
        decoder.advance(parents.flatten(), new_words.flatten(), remaining)
    return search.result()


class Beams:
    """The `SearchState` of a beam search.

    Args:
        num_objects: B.
        width: The most beams that an object has.
        keep: How many captions it keeps for each object.
        max_tokens: T.
        device: The decoder's.
        first_width: How many beams the decoder starts with. All but one are blank.

    Attributes:
        can_improve: (B,) for each object still in the batch, whether more words could matter.
    """

    def __init__(
        self,
        num_objects: int,
        width: int,
        keep: int,
        max_tokens: int,
        device: torch.device,
        first_width: int = 1,
    ) -> None:
        self._width = width
        self._position = torch.zeros(1, dtype=torch.int64, device=device)
        self._best_words = self._position.new_full((num_objects, keep, max_tokens), Vocabulary.PAD)
        self._best_means = torch.full((num_objects, keep), -torch.inf, device=device)
        self._active = torch.arange(num_objects, device=device)  # the objects still in the batch
        # Each beam's words so far, and their summed log-probabilities.
        self._words = self._active.new_full((num_objects, first_width, max_tokens), Vocabulary.PAD)
        self._sums = torch.zeros(num_objects, first_width, device=device)
        self._sums[:, 1:].fill_(-torch.inf)
        self.can_improve = torch.ones(num_objects, dtype=torch.bool, device=device)

    def extend(self, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """As `SearchState.extend`, with the same `log_probs`."""
        num_objects, num_beams, max_tokens = self._words.shape
        vocabulary_size = log_probs.shape[1]
        sums, choices = _best_extensions(
            log_probs.unflatten(0, (num_objects, num_beams)),
            self._sums,
            lowest_id=lowest_word_id(self._position),
            must_end=self._position == max_tokens - 1,
            count=min(self._width, num_beams * vocabulary_size),
        )
        batch_rows = torch.arange(num_objects, device=sums.device)[:, None]
        parents = batch_rows * num_beams + choices // vocabulary_size
        new_words = choices % vocabulary_size
        self._words = self._words.flatten(0, 1)[parents]
        self._words.index_copy_(2, self._position, new_words[..., None])
        self._position += 1

        # The beams that have just ended compete with the best captions so far.
        has_ended = new_words == Vocabulary.END
        ended_means = sums.masked_fill(~has_ended, -torch.inf) / self._position
        means = torch.cat([self._best_means[self._active], ended_means], 1)
        means, order = means.sort(descending=True, stable=True)
        keep = self._best_means.shape[1]
        contenders = torch.cat([self._best_words[self._active], self._words], 1)
        self._best_words.index_copy_(0, self._active, contenders[batch_rows, order[:, :keep]])
        self._best_means.index_copy_(0, self._active, means[:, :keep])
        self._sums = sums.masked_fill(has_ended, -torch.inf)
        # Sums only fall, so no beam can end with a mean above its sum over the longest length.
        self.can_improve = self._sums.amax(1) / max_tokens > means[:, keep - 1]
        return parents, new_words

    def retain(self, rows: Tensor) -> None:
        """Go on with only these `rows` of the objects in the batch."""
        self._active = self._active[rows]
        self._words = self._words[rows]
        self._sums = self._sums[rows]

    def result(self) -> SearchResult:
        """The best captions that have ended, of all the objects."""
        return SearchResult(self._best_words, self._best_means)


def _best_extensions(
    log_probs: Tensor, sums: Tensor, lowest_id: Tensor, must_end: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Each object's `count` best new sums, and for each its beam * V + word."""
    vocabulary_size = log_probs.shape[2]
    if log_probs.is_cpu and not log_probs.requires_grad:
        new_sums = torch.full((len(log_probs), count), -torch.inf)
        choices = torch.zeros_like(new_sums, dtype=torch.int64)
        word_range = int(lowest_id), Vocabulary.END + 1 if must_end else vocabulary_size
        top_k_words(log_probs.numpy(), sums.numpy(), *word_range, new_sums.numpy(), choices.numpy())
        return new_sums, choices
    word_ids = torch.arange(vocabulary_size, device=sums.device)
    is_barred = (word_ids < lowest_id) | (must_end & (word_ids > Vocabulary.END))
    totals = (log_probs + sums[..., None]).masked_fill_(is_barred, -torch.inf)
    new_sums, choices = totals.flatten(1).topk(count)
    return new_sums, choices
