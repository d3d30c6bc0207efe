"""3DJCG's changes to a sentence, so that grounding leans on no one word."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from pvcap.config import Config

ERASED = ""
"""No vocabulary has it."""


class ErasingConfig(Config):
    words: float = Field(default=0.2, ge=0, le=1)
    """The share of places that are drawn, with replacement, and erased."""
    subject: float = Field(default=0.5, ge=0, le=1)
    """The chance that the object's own name is erased."""
    reorder: float = Field(default=0.5, ge=0, le=1)
    """The chance that the first sentence moves to the end."""


def erased(
    tokens: Sequence[str], names: Sequence[str], config: ErasingConfig, random: np.random.Generator
) -> tuple[str, ...]:
    """The subject is the first word that ends one of the object's `names`."""
    words, nouns = list(tokens), {noun for name in names for noun in name.lower().split()[-1:]}
    if random.random() < config.subject:
        for place in [k for k, word in enumerate(words) if word in nouns][:1]:
            words[place] = ERASED
    if random.random() < config.reorder and "." in words:
        end = words.index(".") + 1
        words = words[end:] + words[:end]
    for place in random.integers(len(words), size=int(config.words * len(words))):
        words[place] = ERASED
    return tuple(words)
