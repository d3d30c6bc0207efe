"""Template sentences that state an object's facts, and the parsing of such sentences.

A fact is a relation, such as "next to", and its anchors: the names of what the object is related
to. A discriminative fact tells an object from the others of its class.
"""

import re
from collections.abc import Iterable
from itertools import chain

from pvcap.label_names import INDOOR
from pvcap.synth.facts import GroundTruthFacts, SpatialFact
from pvcap.synth.layouts import ROOM_KINDS
from pvcap.synth.rng import ScalarRNG
from pvcap.text.colour_names import COLOUR_NAMES
from pvcap.text.nouns import PLURAL_NAMES

SENTENCES_PER_OBJECT = 5
"""The number of sentences that every object gets, besides any discriminative ones."""

_MAX_DISCRIMINATIVE_SENTENCES = 2
_MAX_FACTS = 4  # one object's sentences draw from this many of its most informative facts
_FACT_WEIGHT_DECAY = 0.6  # a fact's chance of being drawn, relative to the fact ranked above it
_ADJECTIVE_CHANCE = 0.3
_COLOUR_CHANCE = 0.8
_SYNONYM_CHANCE = 0.25
_PLAINEST_PHRASE_CHANCE = 0.4

# {name} is the object's noun, {subject} the noun with its adjectives, and {first} and {second} are
# facts. {a}, {is}, {it} and {this} agree with the noun. In every template the subject's name and
# colour come before any other object's, which `subject_of` relies on.
_NO_FACT_TEMPLATES = (
    "{subject}",
    "the {subject}",
    "{a} {subject}",
    "find the {subject}.",
    "{this} {is} {a} {subject}.",
)
_ONE_FACT_TEMPLATES = (
    "{this} {is} {a} {subject}. {it} {is} {first}.",
    "there {is} {a} {subject} {first}.",
    "{a} {subject} {first}.",
    "the {subject} {first}",
    "the {subject} {is} {first}.",
    "{it} {is} {a} {subject}. the {name} {is} {first}.",
    "look for the {subject} that {is} {first}.",
    "the {subject}, which {is} located {first}.",
)
_COLOUR_CLAUSE_TEMPLATES = (
    "the {name} {is} {colour}. {it} {is} {first}.",
    "{this} {name} {is} {colour} in color, and {is} {first}.",
)
_TWO_FACT_TEMPLATES = (
    "{a} {subject} {first}. {it} {is} {second}.",
    "the {subject} {is} {first} and {second}.",
    "{this} {is} {a} {subject}. {it} {is} {first}, {second}.",
    "there {is} {a} {subject} {first}. {it} {is} also {second}.",
)
_DISCRIMINATIVE_TEMPLATES = (
    "choose the {name} that {is} {first}.",
    "find the {name} {first}.",
    "select the {name} {first}.",
    "the {name} {first}",
)
# Each relation's plainest phrase comes first.
_RELATION_PHRASES = {
    "on": ("on the {}", "on top of the {}", "sitting on the {}"),
    "in": ("set in the {}", "built into the {}"),
    "supports": ("under the {}", "beneath the {}", "underneath the {}"),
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
    "wall-mounted": ("on the wall", "along the wall"),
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
# From each class name of the label set `indoor`, and each synonym, to the class name.
_CANONICAL_NAMES = {name: name for name in INDOOR}
_CANONICAL_NAMES |= {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}


def _alternation(options: Iterable[str]) -> str:
    """Return a regular expression that matches any of the options, and prefers the longest."""
    return "(?:" + "|".join(sorted(options, key=lambda text: (-len(text), text))) + r")\b"


_NAME_PATTERN = re.compile(r"\b" + _alternation(_CANONICAL_NAMES))
_COLOUR_PATTERN = re.compile(r"\b" + _alternation(COLOUR_NAMES))
_ANCHOR_REGEX = f"(?:other )?{_alternation([*_CANONICAL_NAMES, *ROOM_KINDS])}"
_PHRASE_PATTERN = re.compile(
    r"\b" + _alternation({*chain(*_RELATION_PHRASES.values())}).replace("{}", _ANCHOR_REGEX)
)


def subject_of(sentence: str) -> tuple[str | None, str | None]:
    """Find which object a simulated sentence is about.

    Args:
        sentence: Lower-case text.

    Returns:
        The first class name and the first colour that the sentence mentions. Either may be None.
    """
    name_match = _NAME_PATTERN.search(sentence)
    colour_match = _COLOUR_PATTERN.search(sentence)
    name = _CANONICAL_NAMES[name_match[0]] if name_match else None
    colour = colour_match[0] if colour_match else None
    return name, colour


def names_in(sentence: str) -> list[str]:
    """List the classes that a lower-case `sentence` names, in order, with synonyms replaced."""
    return [_CANONICAL_NAMES[name] for name in _NAME_PATTERN.findall(sentence)]


def phrases_in(sentence: str) -> list[str]:
    """Find the relation phrases of a simulated sentence, such as "next to the sofa".

    Args:
        sentence: Lower-case text.

    Returns:
        The phrases as `true_phrases` lists them, with class names in place of synonyms.
    """
    return [
        _NAME_PATTERN.sub(lambda match: _CANONICAL_NAMES[match[0]], phrase)
        for phrase in _PHRASE_PATTERN.findall(sentence)
    ]


def true_phrases(facts: GroundTruthFacts, row: int) -> list[str]:
    """List every wording of every fact about an object, in alphabetical order.

    Args:
        facts: The facts about a scan's K objects.
        row: The object's index, from 0 to K - 1.
    """
    phrases = {
        phrase.format(*fact.anchors)
        for fact in facts.all_facts(row)
        for phrase in _RELATION_PHRASES[fact.relation]
    }
    return sorted(phrases)


def describe_object(
    facts: GroundTruthFacts, row: int, colour: str | None, adjective: str, rng: ScalarRNG
) -> list[str]:
    """Write true sentences about an object.

    Args:
        facts: The facts about a scan's K objects.
        row: The object's index, from 0 to K - 1.
        colour: The name of the object's colour, or None if it has no clear colour.
        adjective: A word that is true of the object, such as "round", or an empty string.
        rng: The source of random choices.

    Returns:
        `SENTENCES_PER_OBJECT` different sentences, then up to two that tell the object from the
        rest of its class by a relation alone. The first always has the class name, and the colour
        if there is one.
    """
    name = facts.names[row]
    salient_facts = facts.salient_facts(row)[:_MAX_FACTS]
    fact_weights = {fact: _FACT_WEIGHT_DECAY**rank for rank, fact in enumerate(salient_facts)}
    adjectives = [word for word in (facts.size_adjective(row), adjective) if word]
    sentences: list[str] = []
    while len(sentences) < SENTENCES_PER_OBJECT:
        is_first_sentence = not sentences
        first_fact = rng.weighted_choice(fact_weights)
        other_facts = [fact for fact in salient_facts if not _is_redundant(fact, first_fact)]
        template_weights = {
            _NO_FACT_TEMPLATES: 0.0 if is_first_sentence else 1.0,
            _ONE_FACT_TEMPLATES: 5.0,
            _TWO_FACT_TEMPLATES: 2.5 if other_facts else 0.0,
            _COLOUR_CLAUSE_TEMPLATES: 1.0 if colour else 0.0,
        }
        template = rng.choice(rng.weighted_choice(template_weights))
        noun = name if is_first_sentence else _sample_noun(name, rng)
        modifiers = [word for word in adjectives if rng.chance(_ADJECTIVE_CHANCE)]
        if colour and (is_first_sentence or rng.chance(_COLOUR_CHANCE)):
            modifiers.append(colour)
        slots = _subject_slots(name, noun, modifiers)
        slots["colour"] = colour
        slots["first"] = _sample_phrase(first_fact, rng)
        if other_facts:
            slots["second"] = _sample_phrase(rng.choice(other_facts), rng)
        sentence = template.format_map(slots)
        if sentence not in sentences:
            sentences.append(sentence)

    discriminative_facts = facts.discriminative_facts(row)
    count = min(len(discriminative_facts), _MAX_DISCRIMINATIVE_SENTENCES)
    for fact in rng.sample(discriminative_facts, count):
        slots = _subject_slots(name, _sample_noun(name, rng), modifiers=[])
        slots["first"] = _sample_phrase(fact, rng)
        sentences.append(rng.choice(_DISCRIMINATIVE_TEMPLATES).format_map(slots))
    return sentences


def _is_redundant(fact: SpatialFact, other: SpatialFact) -> bool:
    """Test whether stating both facts would repeat a fact or an anchor."""
    return fact == other or bool({*fact.anchors} & {*other.anchors})


def _subject_slots(name: str, noun: str, modifiers: list[str]) -> dict[str, str | None]:
    """Fill the subject's template slots. `name` is its class, and `noun` that or a synonym."""
    subject = " ".join([*modifiers, noun])
    slots: dict[str, str | None] = {"name": noun, "subject": subject}
    if name in PLURAL_NAMES:
        return slots | {"a": "some", "is": "are", "it": "they", "this": "these"}
    return slots | {
        "a": "an" if subject[0] in "aeiou" else "a",
        "is": "is",
        "it": "it",
        "this": "this",
    }


def _sample_noun(name: str, rng: ScalarRNG) -> str:
    """Return a class name, or sometimes a synonym."""
    return (
        rng.choice(_SYNONYMS[name]) if name in _SYNONYMS and rng.chance(_SYNONYM_CHANCE) else name
    )


def _sample_phrase(fact: SpatialFact, rng: ScalarRNG) -> str:
    """Put a fact into words."""
    phrases = _RELATION_PHRASES[fact.relation]
    phrase = phrases[0] if rng.chance(_PLAINEST_PHRASE_CHANCE) else rng.choice(phrases)
    return phrase.format(*(_sample_noun(anchor, rng) for anchor in fact.anchors))
