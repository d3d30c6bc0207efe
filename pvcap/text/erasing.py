"""3DJCG's changes to a sentence, so that grounding leans on no one word."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from pvcap.config import Config

ERASED = ""
"""The token in place of an erased word. No vocabulary has it."""


class ErasingConfig(Config):
    """How often words are erased and sentences reordered."""

    words: float = Field(default=0.2, ge=0, le=1)
    """The share of places that are drawn, with replacement, and erased."""
    subject: float = Field(default=0.5, ge=0, le=1)
    """The chance that the noun for the object is erased."""
    reorder: float = Field(default=0.5, ge=0, le=1)
    """The chance that the first sentence moves to the end."""


def erased(
    tokens: Sequence[str], names: Sequence[str], config: ErasingConfig, random: np.random.Generator
) -> tuple[str, ...]:
    """Erase some of a description's words, and perhaps reorder its sentences.

    Args:
        tokens: The description.
        names: The object's names. The subject is the first token that ends one of them.
        config: How often each change is made.
        random: The source of randomness.

    Returns:
        As many tokens, with `ERASED` in place of the erased ones.
    """
    words = list(tokens)
    if random.random() < config.subject:
        head_nouns = {noun for name in names for noun in name.lower().split()[-1:]}
        subject = next((place for place, word in enumerate(words) if word in head_nouns), None)
        if subject is not None:
            words[subject] = ERASED
    if random.random() < config.reorder and "." in words:
        first_end = words.index(".") + 1
        words = words[first_end:] + words[:first_end]
    for place in random.integers(len(words), size=int(config.words * len(words))):
        words[place] = ERASED
    return tuple(words)
