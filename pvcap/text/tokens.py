"""Sentences to tokens and back, in ScanRefer's manner."""

import re
import unicodedata
from collections.abc import Iterable

_TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+|\S")
_NEEDLESS_SPACE = re.compile(r" (?=[.,;:!?)-]|n't\b|'(?:s|re|ve|ll|d|m)\b)|(?<=[(-]) ")


def tokenize(sentence: str) -> tuple[str, ...]:
    """Lower case, with punctuation and clitics such as `'s` and `n't` apart."""
    sentence = unicodedata.normalize("NFC", sentence)
    return tuple(_TOKEN.findall(sentence.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))


def split_characters(sentence: str) -> tuple[str, ...]:
    """Vote2Cap-DETR's tokens for Nr3D: runs of a-z and 0-9, and every other character alone."""
    return tuple(re.findall(r"[a-z0-9]+|\S", sentence.lower()))


def detokenize(tokens: Iterable[str]) -> str:
    """A sentence as a person would space it."""
    return _NEEDLESS_SPACE.sub("", " ".join(tokens))
