"""Tokens, the vocabulary, what a sentence claims, and what a mirror does to it."""

from pvcap.text.colours import without_colours
from pvcap.text.facts import contradicts
from pvcap.text.sides import mirror_tokens
from pvcap.text.tokens import detokenize, tokenize
from pvcap.text.vocabulary import Vocabulary

__all__ = [
    "Vocabulary",
    "contradicts",
    "detokenize",
    "mirror_tokens",
    "tokenize",
    "without_colours",
]
