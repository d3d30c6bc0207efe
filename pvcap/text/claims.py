"""The parsed form of a description: entities, and claims about them."""

from dataclasses import dataclass, field
from typing import NamedTuple

Span = tuple[int, int]
"""The start and end of a run of tokens, as in a slice."""

INVERSE_RELATIONS = {
    "on": "supports",
    "supports": "on",
    "above": "under",
    "under": "above",
    "left": "right",
    "right": "left",
    "front": "fronted",
    "behind": "backed",
    "in": "with",
    "with": "near",
    "around": "with",
    "next": "next",
    "at": "next",
    "across": "across",
    "far": "far",
    "farthest": "far",
}
"""What B is to A, if A has the key's relation to B. For any other relation, B is near A."""


class Claim(NamedTuple):
    """One thing that a description says about an entity."""

    relation: str
    """A relation such as 'on' or 'closest', or an attribute such as 'tall' or 'colour'."""
    anchors: tuple["Entity", ...] = ()
    """What the entity is related to: nothing for an attribute, and up to two for 'between'."""
    wording: str = ""
    """The words that were used. For a colour, its basic name."""
    span: Span = (0, 0)
    """Where the claim stands, with its anchors."""
    rank: int = 0
    """How many objects come first: 1 in 'the second from the left'."""
    is_negated: bool = False
    """Whether the description denies it."""
    is_ambiguous: bool = False
    """Whether it may be meant of the entity before: 'by the door' in 'on a desk by the door'."""
    is_inverted: bool = False
    """Whether it was said from the anchor's side, as in 'a lamp is on it'."""


@dataclass(eq=False)
class Entity:
    """An object, or several, that a description mentions."""

    noun: tuple[str, ...] = ()
    """The words of its noun, such as ('office', 'chairs'). Empty for 'the red one'."""
    span: Span = (0, 0)
    """Where its noun phrase stands."""
    noun_spans: list[Span] = field(default_factory=list)
    """Where its noun stands, for each mention."""
    placeholder: str = ""
    """A word that stands in for a noun, such as 'object' or 'thing'."""
    determiner: str = ""
    """Such as 'the', 'this' or 'other'."""
    count: int = 0
    """The number in 'three chairs', or 0."""
    is_plural: bool = False
    """Whether several objects are meant."""
    is_known: bool = True
    """Whether the noun is in the lexicon or among the scene's names."""
    modifiers: list[str] = field(default_factory=list)
    """Words about it that make no claim, such as 'leather'."""
    claims: list[Claim] = field(default_factory=list)
    """What is said about it. Anchors have claims too, and so the claims form a tree."""


class Description(NamedTuple):
    """A parsed sentence, or several about one object. It is cached, so do not change it."""

    subject: Entity
    """The object that is described."""
    facing: Entity | None
    """What the speaker looks at, as in 'facing the window'."""
    standing: Entity | None
    """Where the speaker is, as in 'from the door'."""
    unattached: tuple[Entity, ...]
    """Objects that are mentioned with no relation to the subject."""
    nouns: tuple[tuple[str, ...], ...]
    """Every noun for an object, in order."""
    unknown_words: tuple[str, ...]
    """Words outside the lexicon."""
    is_complete: bool
    """Whether the claims hold all that was said."""
