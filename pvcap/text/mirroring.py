"""Rewriting a sentence so that it stays true of a mirrored scene."""

import re
from collections.abc import Sequence
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPPOSITE = {"left": "right", "right": "left"}
_COMPOUND = re.compile(r"(left|right)(-?(?:most|hand|handed|wards?|side))")
_COUNTER = _words("counter anti")
_COUNTERCLOCKWISE = re.compile(r"(counter|anti)-?clockwise")
# Misspellings and run-together words, such as "lefter" or "theright", may still name a side.
_MAY_NAME_SIDE = re.compile(r"left(?!over)|(?<![bfw])(?<!up)right|clockwise|o'?clock")

# Before "left" or "right", these show that it is a side: "on the right next to the bed".
_LEADS_TO_SIDE = _words(
    "the your its their his her my our to from far farthest furthest very immediate direct "
    "upper lower"
)
# These too, unless "right" could mean "directly": "on top right beside the tv".
_PLACES = _words("top bottom mid middle facing")
# After it, these show the same: "just left of", "back right corner".
_FOLLOWS_SIDE = _words("of side sides hand corner most end edge wall half one")
# After "right", these show that it means "directly": "right next to".
_FOLLOWS_DIRECTLY = _words(
    "next beside by behind below beneath under underneath above over against near opposite "
    "between across inside outside in on at up before after along adjacent"
)
# Before "right" and one of those, these leave both readings open: "front right by the door".
_DOUBTFUL = _words("front back rear and or on") | _PLACES


def mirror_tokens(tokens: Sequence[str]) -> tuple[str, ...] | None:
    """Swap left and right, and the two senses of rotation, in a sentence.

    Args:
        tokens: The sentence.

    Returns:
        The mirrored sentence, or None if a word may or may not name a side.
    """
    return _mirrored(tuple(tokens))


@lru_cache(1 << 17)  # training meets each sentence in every epoch
def _mirrored(tokens: tuple[str, ...]) -> tuple[str, ...] | None:
    mirrored: list[str] = []
    padded = ("", "", *map(str.lower, tokens), "", "")
    for i, token in enumerate(tokens, 2):
        word = padded[i]
        before = padded[i - 2] if padded[i - 1] == "-" else padded[i - 1]
        after = padded[i + 2] if padded[i + 1] == "-" else padded[i + 1]
        if padded[i : i + 3] == ("right", "side", "up"):
            pass
        elif word in _OPPOSITE:
            is_side = _is_side(before, word, after)
            if is_side is None:
                return None
            word = _OPPOSITE[word] if is_side else word
        elif compound := _COMPOUND.fullmatch(word):
            word = _OPPOSITE[compound[1]] + compound[2]
        elif word == "clockwise" and before in _COUNTER:
            if before == "counter" and padded[i - 2] == "the":  # perhaps the kitchen's
                return None
            prefix_length = 2 if padded[i - 1] == "-" else 1
            del mirrored[-prefix_length:]
        elif word == "clockwise":
            word = "counterclockwise"
        elif _COUNTERCLOCKWISE.fullmatch(word):
            word = "clockwise"
        elif _MAY_NAME_SIDE.search(word) or (word == "clock" and before in ("o", "'", "o'")):
            return None
        mirrored.append(token if word == padded[i] else word)
    return tuple(mirrored)


def _is_side(before: str, word: str, after: str) -> bool | None:
    """Whether this "left" or "right" names a side. None if its neighbours do not tell."""
    if word == "right" and after in ("angle", "angles", "angled"):
        return False
    if before in _LEADS_TO_SIDE or after in _FOLLOWS_SIDE:
        return True
    if word == "right" and after in _FOLLOWS_DIRECTLY and before not in _DOUBTFUL:
        return False
    may_mean_directly = word == "right" and after in _FOLLOWS_DIRECTLY
    return True if before in _PLACES and not may_mean_directly else None
