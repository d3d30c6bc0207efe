"""What a description says: things, and claims about where they are."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pvcap.text.nouns import ROOMS, singular

NUMBERS = frozenset(["two", "2", "both", "pair", "three", "3", "four", "4"])


@dataclass(eq=False)
class Thing:
    noun: str = ""
    words: tuple[str, ...] = ()
    """Its whole phrase."""
    end: int = 0
    """That phrase's place among the tokens."""
    claims: list["Claim"] = field(default_factory=list)

    @property
    def plural(self) -> bool:
        return any(singular(word) != word or word in NUMBERS for word in self.words[-1:])


class Claim(NamedTuple):
    relation: str
    things: tuple[Thing, ...] = ()
    """What it relates to: none for a place or a shape, and perhaps two for `between`."""
    rank: int = 0
    """In a row, or among the closest: how many of its kind come first."""
    loose: bool = False
    """In 'on a desk by the door', it may be said of the desk, or of what is on that."""


_QUALITIES = {
    "large": "large big huge",
    "larger": "larger largest bigger biggest wider widest longer longest",
    "small": "small little mini tiny",
    "smaller": "smaller smallest",
    "tall": "tall taller tallest",
    "short": "short shorter shortest low",
    "long": "long",
    "square": "square round circular",
    "upper": "upper higher highest topmost top overhead",
    "lower": "lower lowest bottom",
    "inner": "middle center centre",
    "outer": "first last end 1st outermost",
    "leftmost": "left leftmost",
    "rightmost": "right rightmost",
    "alone": "alone itself lone isolated",
}
QUALITY_OF = {word: quality for quality, words in _QUALITIES.items() for word in words.split()}
RANKS = {"second": 1, "2nd": 1, "third": 2, "3rd": 2, "fourth": 3, "4th": 3, "fifth": 4, "5th": 4}
SIDES = {"leftmost": "left", "rightmost": "right"}
INVERSE = {"on": "under", "above": "under", "under": "above", "left": "right", "right": "left"}
INVERSE |= {"beside": "beside", "facing": "facing", "across": "across", "front": "fronted"}

_OF_A_ROW = {"middle": "inner", "end": "outer", "left": "leftmost", "right": "rightmost"}
_OF_A_FLOOR = {"on": "floor", "closest": "lower"}
_PLACES = {
    "wall": dict.fromkeys(["on", "beside", "near", "front", "between"], "wall")
    | {"farthest": "middle", "closest": "wallward", "left": "leftmost", "right": "rightmost"},
    **dict.fromkeys(["floor", "ground"], _OF_A_FLOOR),
    **dict.fromkeys(["row", "line", "group"], _OF_A_ROW),
    **{room: {"middle": "middle"} for room in ROOMS},
}


def place_in(relation: str, space: str) -> str | None:
    """What a relation to a wall, a floor, a room or a row comes down to."""
    return "corner" if relation == "corner" else _PLACES.get(space, {}).get(relation)
