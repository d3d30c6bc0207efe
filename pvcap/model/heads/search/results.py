"""What beam search and sampling share.

Shapes: B objects, T tokens.
"""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from pvcap.text import Vocabulary

Position = TypeVar("Position", int, Tensor)

_GPU_CHECK_INTERVAL = 8  # words. On a GPU, to ask whether a search is done is to wait.


class SearchResult(NamedTuple):
    """Some captions for each of B objects."""

    word_ids: Tensor
    """(B, captions, T), padded."""
    mean_log_probs: Tensor
    """(B, captions) the mean over each caption's tokens. It is -inf where there is no caption."""


def lowest_word_id(position: Position) -> Position:
    """The lowest id at this `position`. It bars padding and unknown, and an empty caption."""
    return (position == 0) + Vocabulary.END


def default_check_interval(device: torch.device) -> int:
    """After how many words a search on `device` asks whether it is done."""
    return 1 if device.type == "cpu" else _GPU_CHECK_INTERVAL
