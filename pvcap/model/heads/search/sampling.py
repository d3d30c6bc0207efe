"""Drawing captions at random, by a caption head's probabilities.

Shapes: B objects, W captions for each, T tokens, V words in the vocabulary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pvcap.model.heads.captioning import CaptionHead
from pvcap.model.heads.search.state import SearchResult, default_check_interval, lowest_word_id
from pvcap.text import Vocabulary


class RandomStream(NamedTuple):
    """The randomness of some consecutive objects. Their captions do not depend on any others."""

    generator: torch.Generator
    """On the head's device."""
    num_objects: int
    """How many objects draw from it."""


def sample(
    head: CaptionHead,
    features: Tensor,
    context: Tensor,
    count: int,
    streams: Sequence[RandomStream],
) -> SearchResult:
    """Draw captions word by word, by the head's probabilities.

    Args:
        head: In evaluation mode.
        features: (B, feature_width) each object's own feature.
        context: (B, rows, context_width) what each attends to.
        count: How many to draw for each object.
        streams: The sources of randomness, which cover the B objects in order.
    """
    check_interval = default_check_interval(features.device)
    max_tokens = head.config.max_tokens
    decoder = head.start(features, context)
    draws = Draws(len(features), count, max_tokens, head.vocabulary_size, features.device)
    for length in range(1, max_tokens + 1):
        draws.draw_noise(streams)
        parents, new_words = draws.extend(decoder.log_probabilities())
        if length == max_tokens or (length % check_interval == 0 and draws.has_ended.all()):
            break
        decoder.advance(parents.flatten(), new_words.flatten(), None)
    return draws.result()


class Draws:
    """The `SearchState` of sampling. Call `draw_noise` before each word.

    A word is drawn as `torch.multinomial` does it: its probability over exponential noise is the
    highest. With the noise made apart, objects that share a batch need not share a generator.

    Args:
        num_objects: B.
        count: W.
        max_tokens: T.
        vocabulary_size: V.
        device: The decoder's.

    Attributes:
        has_ended: (B, W) which captions have their end marker.
    """

    def __init__(
        self,
        num_objects: int,
        count: int,
        max_tokens: int,
        vocabulary_size: int,
        device: torch.device,
    ) -> None:
        self._position = torch.zeros(1, dtype=torch.int64, device=device)
        self._words = self._position.new_full((num_objects, count, max_tokens), Vocabulary.PAD)
        self._sums = torch.zeros(num_objects, count, device=device)
        self._noise = torch.ones(num_objects, count, vocabulary_size, device=device)
        self.has_ended = torch.zeros(num_objects, count, dtype=torch.bool, device=device)

    def draw_noise(self, streams: Sequence[RandomStream]) -> None:
        """Take the next word's randomness from `streams`, which may leave out the last objects."""
        first = 0
        for generator, num_objects in streams:
            self._noise[first : first + num_objects].exponential_(generator=generator)
            first += num_objects

    def extend(self, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """As `SearchState.extend`, with the same `log_probs`."""
        num_objects, count, vocabulary_size = self._noise.shape
        # At first, all of an object's captions may continue one row.
        rows = torch.arange(len(log_probs), device=log_probs.device)
        parents = rows.view(num_objects, -1).expand(-1, count)
        log_probs = log_probs.unflatten(0, (num_objects, -1))
        word_ids = torch.arange(vocabulary_size, device=log_probs.device)
        log_probs = log_probs.masked_fill(word_ids < lowest_word_id(self._position), -torch.inf)
        new_words = (log_probs.softmax(2) / self._noise).argmax(2)
        new_words.masked_fill_(self.has_ended, Vocabulary.PAD)

        self._words.index_copy_(2, self._position, new_words[..., None])
        self._position += 1
        chosen = log_probs.expand(-1, count, -1).gather(2, new_words[..., None])[..., 0]
        self._sums += chosen.masked_fill(self.has_ended, 0)
        self.has_ended |= new_words == Vocabulary.END
        return parents, new_words

    def result(self) -> SearchResult:
        """The captions. One that has not ended has a mean of -inf."""
        means = self._sums / (self._words != Vocabulary.PAD).sum(2)
        return SearchResult(self._words, means.masked_fill(~self.has_ended, -torch.inf))
