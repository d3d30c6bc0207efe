"""Sentences to tokens and back, in ScanRefer's manner."""

import re
import unicodedata
from collections.abc import Iterable

_TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+|\S")
_NEEDLESS_SPACE = re.compile(r" (?=[.,;:!?)-]|n't\b|'(?:s|re|ve|ll|d|m)\b)|(?<=[(-]) ")


def tokenize(sentence: str) -> tuple[str, ...]:
    """Split a `sentence` into lower-case words, punctuation and clitics such as "'s" and "n't"."""
    sentence = unicodedata.normalize("NFC", sentence)
    return tuple(_TOKEN.findall(sentence.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))


def split_as_vote2cap(sentence: str) -> tuple[str, ...]:
    """Split a `sentence` as Vote2Cap-DETR does for Nr3D.

    A run of a-z and 0-9 is a token, and so is every other character but white space.
    """
    return tuple(re.findall(r"[a-z0-9]+|\S", sentence.lower()))


def detokenize(tokens: Iterable[str]) -> str:
    """Join `tokens` into a sentence, spaced as a person would write it."""
    return _NEEDLESS_SPACE.sub("", " ".join(tokens))
