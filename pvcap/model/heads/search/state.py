"""What beam search and sampling share.

Shapes: B objects, W beams, T tokens, V words in the vocabulary.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from pvcap.text import Vocabulary

GPU_CHECK_INTERVAL = 8
"""A search on a GPU asks whether it is done after every so many words, since asking is a wait."""


class SearchResult(NamedTuple):
    """Some captions for each of B objects."""

    word_ids: Tensor
    """(B, captions, T), padded."""
    mean_log_probs: Tensor
    """(B, captions) the mean over each caption's tokens. It is -inf where there is no caption."""


class SearchState(Protocol):
    """A search in progress. All that changes is in tensors, even the number of the next word."""

    def extend(self, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """Add a word to each beam, by the (B * W, V) `log_probs`. This waits for no GPU.

        Returns:
            (B, W') the old row that each new beam continues, and (B, W') the word that it adds.
        """

    def result(self) -> SearchResult:
        """The captions so far."""


def lowest_word_id(position: Tensor) -> Tensor:
    """The lowest id at this `position`. It bars padding and unknown, and an empty caption."""
    return torch.add(position == 0, Vocabulary.END)


def default_check_interval(device: torch.device) -> int:
    """After how many words a search on `device` asks whether it is done."""
    return 1 if device.type == "cpu" else GPU_CHECK_INTERVAL
