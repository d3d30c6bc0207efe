"""Sentences without their colours, for a scan that has none."""

from collections.abc import Sequence

_COLOURS = frozenset(
    """red orange yellow green blue purple violet pink brown black white gray grey beige tan silver
    gold golden cream ivory navy teal turquoise maroon burgundy bronze reddish yellowish greenish
    bluish blueish brownish whitish grayish greyish pinkish multicolored multicoloured colorful
    colourful dark darker darkest lighter lightest""".split()  # noqa: SIM905
)
_ABOUT_COLOUR = frozenset(["color", "colour", "colors", "colours", "colored", "coloured"])
_SHADES = frozenset(["light", "bright", "pale", "off"])
_JOINS = frozenset(["and", "or", ",", "-", "/"])
_BEFORE_A_NOUN = frozenset(
    ["a", "an", "the", "this", "that", "two", "three", "some", "another", "of", "with"]
)
_NOT_A_NOUN = frozenset(["one", "ones", "in", "on", "and", "with", "is", "are", "to", "of", "that"])


def without_colours(tokens: Sequence[str]) -> tuple[str, ...] | None:
    """Remove the colours from a sentence: 'a dark brown chair' becomes 'a chair'.

    Args:
        tokens: The sentence.

    Returns:
        The remaining tokens, or None if a colour cannot be removed, as in 'it is brown'.
    """
    kept: list[str] = []
    position = 0
    while position < len(tokens):
        end = _end_of_colours(tokens, position)
        if end == position:
            kept.append(tokens[position])
            position += 1
            continue
        after = tokens[end] if end < len(tokens) else "."
        precedes_noun = after.isalpha() and after not in _NOT_A_NOUN
        if not precedes_noun or not _is_in_noun_phrase(kept):
            return None
        if kept and kept[-1] in ("a", "an"):
            kept[-1] = "an" if after[0] in "aeiou" else "a"
        position = end
    return None if _ABOUT_COLOUR & set(kept) else tuple(kept)


def _is_in_noun_phrase(before: list[str]) -> bool:
    """Whether the tokens `before` a colour open a noun phrase."""
    if not before:
        return True
    return before[-1] not in ("is", "are") and not _BEFORE_A_NOUN.isdisjoint(before[-2:])


def _end_of_colours(tokens: Sequence[str], start: int) -> int:
    """Where a run such as 'light blue and white' ends."""
    end = start
    for position in range(start, len(tokens)):
        word = tokens[position]
        if word in _COLOURS or (end > start and word in _ABOUT_COLOUR - {"color", "colour"}):
            end = position + 1
        elif word not in _SHADES and not (position > start and word in _JOINS):
            break
    return end
