"""Sentences that say an object's facts in varied words, and reading those words back."""

import re
from collections.abc import Iterable
from itertools import chain

from pvcap.label_names import INDOOR
from pvcap.synth.dice import Dice
from pvcap.synth.facts import Fact, Facts
from pvcap.synth.layouts import ROOM_KINDS
from pvcap.text.colour_names import COLOUR_NAMES
from pvcap.text.nouns import PLURAL_NAMES

PER_OBJECT = 5

# In each, the subject's name and colour come before any other's, which `subject_of` relies on.
_BARE = ("{thing}", "the {thing}", "{a} {thing}", "find the {thing}.", "{this} {is} {a} {thing}.")
_ONE_FACT = (
    "{this} {is} {a} {thing}. {it} {is} {first}.",
    "there {is} {a} {thing} {first}.",
    "{a} {thing} {first}.",
    "the {thing} {first}",
    "the {thing} {is} {first}.",
    "{it} {is} {a} {thing}. the {name} {is} {first}.",
    "look for the {thing} that {is} {first}.",
    "the {thing}, which {is} located {first}.",
)
_COLOUR_APART = (
    "the {name} {is} {colour}. {it} {is} {first}.",
    "{this} {name} {is} {colour} in color, and {is} {first}.",
)
_TWO_FACTS = (
    "{a} {thing} {first}. {it} {is} {second}.",
    "the {thing} {is} {first} and {second}.",
    "{this} {is} {a} {thing}. {it} {is} {first}, {second}.",
    "there {is} {a} {thing} {first}. {it} {is} also {second}.",
)
_SINGLING = (
    "choose the {name} that {is} {first}.",
    "find the {name} {first}.",
    "select the {name} {first}.",
    "the {name} {first}",
)
_WORDINGS = {
    "on": ("on the {}", "on top of the {}", "sitting on the {}"),
    "in": ("set in the {}", "built into the {}"),
    "holds": ("under the {}", "beneath the {}", "underneath the {}"),
    "above": ("above the {}", "over the {}"),
    "below": ("below the {}", "under the {}", "underneath the {}"),
    "touching": ("next to the {}", "right next to the {}", "adjacent to the {}"),
    "next to": ("next to the {}", "beside the {}", "by the {}"),
    "near": ("near the {}", "close to the {}"),
    "left": ("to the left of the {}", "on the left side of the {}", "left of the {}"),
    "right": ("to the right of the {}", "on the right side of the {}"),
    "between": ("between the {} and the {}", "in between the {} and the {}"),
    "closest": ("closest to the {}", "nearest to the {}"),
    "farthest": ("farthest from the {}", "furthest from the {}"),
    "hangs": ("on the wall", "along the wall"),
    "corner": ("in the corner of the room", "in a corner"),
    "wall": ("against the wall", "by the wall"),
    "middle": ("in the middle of the room", "away from the walls", "in the center of the room"),
    "floor": ("on the floor", "on the ground"),
    "room": ("in the {}", "inside the {}"),
}
_SYNONYMS = {
    "sofa": ("couch",),
    "tv": ("television",),
    "refrigerator": ("fridge",),
    "trash can": ("garbage can", "bin", "wastebasket"),
    "bookshelf": ("bookcase",),
    "picture": ("painting", "poster", "photo"),
    "pillow": ("cushion",),
    "cabinet": ("cupboard",),
    "counter": ("countertop",),
    "end table": ("side table",),
    "nightstand": ("bedside table", "night stand"),
    "office chair": ("desk chair", "swivel chair"),
    "armchair": ("arm chair", "lounge chair"),
    "bathtub": ("tub",),
    "stove": ("oven",),
    "monitor": ("computer screen",),
    "washing machine": ("washer",),
    "door frame": ("doorway",),
    "ottoman": ("footstool",),
    "radiator": ("heater",),
    "file cabinet": ("filing cabinet",),
    "plant": ("potted plant",),
}
_NAME_OF = {name: name for name in INDOOR}
_NAME_OF |= {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}


def _any_of(options: Iterable[str]) -> str:
    """A pattern that prefers the longest."""
    return "(?:" + "|".join(sorted(options, key=lambda text: (-len(text), text))) + r")\b"


_NAME = re.compile(r"\b" + _any_of(_NAME_OF))
_COLOUR = re.compile(r"\b" + _any_of(COLOUR_NAMES))
_ANCHOR = f"(?:other )?{_any_of([*_NAME_OF, *ROOM_KINDS])}"
_PHRASE = re.compile(r"\b" + _any_of({*chain(*_WORDINGS.values())}).replace("{}", _ANCHOR))


def subject_of(sentence: str) -> tuple[str | None, str | None]:
    """The first kind of object and the first colour that a sentence names."""
    name, colour = _NAME.search(sentence), _COLOUR.search(sentence)
    return _NAME_OF[name[0]] if name else None, colour[0] if colour else None


def phrases_in(sentence: str) -> list[str]:
    """Its relations, as a facts file lists them: each object has its kind's own name."""
    return [_NAME.sub(lambda name: _NAME_OF[name[0]], p) for p in _PHRASE.findall(sentence)]


def true_phrases(facts: Facts, row: int) -> list[str]:
    """Every wording of all that is true of an object."""
    everything = facts.everything(row)
    return sorted({form.format(*f.anchors) for f in everything for form in _WORDINGS[f.relation]})


def describe(facts: Facts, row: int, colour: str | None, adjective: str, dice: Dice) -> list[str]:
    """`PER_OBJECT` different sentences, then up to two that single it out by a relation alone.

    The first always has the object's own name, and its colour if it has one.
    """
    name, telling = facts.names[row], facts.telling(row)[:4]
    weights = {fact: 0.6**rank for rank, fact in enumerate(telling)}
    adjectives = [word for word in (facts.size(row), adjective) if word]
    sentences: list[str] = []
    while len(sentences) < PER_OBJECT:
        first = dice.weighted(weights)
        others = [fact for fact in telling if not _overlap(fact, first)]
        forms = {_BARE: 1.0 * bool(sentences), _ONE_FACT: 5.0, _TWO_FACTS: 2.5 * bool(others)}
        template = dice.choice(dice.weighted(forms | {_COLOUR_APART: 1.0 * bool(colour)}))
        noun = _said(name, dice) if sentences else name
        qualities = [word for word in adjectives if dice.chance(0.3)]
        if colour and (not sentences or dice.chance(0.8)):
            qualities.append(colour)
        words = _agreeing(name, noun, qualities) | {"colour": colour, "first": _worded(first, dice)}
        if others:
            words["second"] = _worded(dice.choice(others), dice)
        if (sentence := template.format_map(words)) not in sentences:
            sentences.append(sentence)

    singling = facts.singling(row)
    for fact in dice.sample(singling, min(len(singling), 2)):
        words = _agreeing(name, _said(name, dice), []) | {"first": _worded(fact, dice)}
        sentences.append(dice.choice(_SINGLING).format_map(words))
    return sentences


def _overlap(fact: Fact, other: Fact) -> bool:
    """Whether saying both would repeat something."""
    return fact == other or bool({*fact.anchors} & {*other.anchors})


def _agreeing(name: str, noun: str, qualities: list[str]) -> dict[str, str | None]:
    """The words of a template that depend on its subject."""
    thing = " ".join([*qualities, noun])
    words: dict[str, str | None] = {"name": noun, "thing": thing}
    if name in PLURAL_NAMES:
        return words | {"a": "some", "is": "are", "it": "they", "this": "these"}
    return words | {
        "a": "an" if thing[0] in "aeiou" else "a",
        "is": "is",
        "it": "it",
        "this": "this",
    }


def _said(name: str, dice: Dice) -> str:
    return dice.choice(_SYNONYMS[name]) if name in _SYNONYMS and dice.chance(0.25) else name


def _worded(fact: Fact, dice: Dice) -> str:
    forms = _WORDINGS[fact.relation]
    form = forms[0] if dice.chance(0.4) else dice.choice(forms)
    return form.format(*(_said(anchor, dice) for anchor in fact.anchors))
