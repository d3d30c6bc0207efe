"""Tokens, the vocabulary, mirroring, and the parser from a sentence to its claims."""

from pvcap.text.colours import without_colours
from pvcap.text.contradictions import contradicts
from pvcap.text.mirroring import mirror_tokens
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
