"""Tokens, the vocabulary, and what a mirror does to a sentence."""

from pvcap.text.colours import without_colours
from pvcap.text.sides import mirror_tokens
from pvcap.text.tokens import detokenize, tokenize
from pvcap.text.vocabulary import Vocabulary

__all__ = ["Vocabulary", "detokenize", "mirror_tokens", "tokenize", "without_colours"]
