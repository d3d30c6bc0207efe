"""Sentences as a padded tensor of word ids."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pvcap.model.ops.upload import upload
from pvcap.model.records import Tokens
from pvcap.text import Vocabulary


def padded_word_ids(
    sentences: Sequence[Tokens], vocabulary: Vocabulary, max_tokens: int, device: torch.device
) -> Tensor:
    """(sentences, longest) word ids. Each row ends with `Vocabulary.END`, and then padding.

    Args:
        sentences: At least one.
        vocabulary: It gives the ids. A word that it lacks becomes `Vocabulary.UNKNOWN`.
        max_tokens: A longer sentence is cut to this many, with its end marker.
        device: Where the tensor goes.
    """
    encoded = [vocabulary.encode(sentence, max_tokens) for sentence in sentences]
    longest = max(map(len, encoded))
    padded = [ids + [Vocabulary.PAD] * (longest - len(ids)) for ids in encoded]
    return upload(padded, device)
