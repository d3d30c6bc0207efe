"""Sentences about a room's objects, each true of the scanned boxes.

Left and right are as seen by someone in the middle of the room who faces the object.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from pvcap.synth.furniture import COLOURS, KINDS
from pvcap.synth.room import Item, Room

PER_OBJECT = 5

_TOUCHING, _NEXT_TO, _NEARBY = 0.1, 0.45, 1.0  # metres between boxes
_CLEARLY = 0.5  # metres by which a centre is the closest or the farthest

# The subject's name and colour always come before any other's, which `subject_of` relies on.
_TEMPLATES = (
    "this is {a} {colour} {name}. it is {first}.",
    "there is {a} {colour} {name} {first}.",
    "the {name} is {colour}. it is {first}.",
    "{a} {colour} {name} {first}. it is {second}.",
    "the {colour} {name} is {first} and {second}.",
    "it is {a} {colour} {name}. the {name} is {first}.",
    "this {name} is {colour} in color. you can find it {first}.",
)
_SINGLING = (
    "choose the {subject} that is {relation}.",
    "find the {subject} {relation}.",
    "select the {subject} {relation}.",
)
_WORDINGS = {
    "on": ("on the {}", "on top of the {}"),
    "holds": ("under the {}", "beneath the {}"),
    "above": ("above the {}", "over the {}"),
    "below": ("below the {}", "under the {}"),
    "touching": ("right next to the {}", "next to the {}"),
    "next to": ("next to the {}", "beside the {}"),
    "nearby": ("near the {}", "close to the {}"),
    "left": ("to the left of the {}", "on the left side of the {}"),
    "right": ("to the right of the {}", "on the right side of the {}"),
    "hangs": ("on the wall", "mounted on the wall"),
    "corner": ("in the corner of the room", "in a corner"),
    "wall": ("against the wall", "by the wall"),
    "middle": ("in the middle of the room", "away from the walls"),
    "floor": ("on the floor", "standing on the floor"),
    "room": ("in the {}", "inside the {}"),
}
_NAME = re.compile(r"\b(" + "|".join(sorted(KINDS, key=len, reverse=True)) + r")\b")
_ANCHOR = "|".join(
    [f"(?:other )?(?:{'|'.join(KINDS)})", r"(?:living |bed|bath)?room|office|kitchen"]
)
_FORMS = {*chain(*_WORDINGS.values()), "closest to the {}", "farthest from the {}"}
_PHRASE = re.compile(
    "|".join(
        rf"\b{form.format(f'(?:{_ANCHOR})')}\b"
        for form in sorted(_FORMS, key=lambda f: (-len(f), f))
    )
)
_COLOUR = re.compile(r"\b(" + "|".join(COLOURS) + r")\b")


def subject_of(sentence: str) -> tuple[str | None, str | None]:
    """The first kind of furniture and the first colour that a sentence names."""
    name, colour = _NAME.search(sentence), _COLOUR.search(sentence)
    return name[1] if name else None, colour[1] if colour else None


def phrases_in(sentence: str) -> list[str]:
    """Its relations, in the generator's wording."""
    return _PHRASE.findall(sentence)


def true_phrases(room: Room, items: Sequence[Item], boxes: np.ndarray, index: int) -> set[str]:
    """All that is true of an object, in that wording, and not only what is most telling."""
    facts, names = set(_facts(room, items, boxes, index)), [item.name for item in items]
    gaps = np.abs(boxes[:, :3] - boxes[index, :3]) - (boxes[:, 3:] + boxes[index, 3:]) / 2
    reaches = {"touching": _TOUCHING, "next to": _NEXT_TO, "nearby": _NEARBY}
    alike, phrases = [row for row, name in enumerate(names) if name == names[index]], set()
    for row, gap in enumerate(np.linalg.norm(gaps.clip(0), axis=1)):
        if row != index:
            name = f"other {names[row]}" if row in alike else names[row]
            facts |= {(relation, name) for relation, reach in reaches.items() if gap <= reach}
            far = np.linalg.norm(boxes[alike, :3] - boxes[row, :3], axis=1)
            ends = {"closest to": alike[far.argmin()], "farthest from": alike[far.argmax()]}
            phrases |= {f"{end} the {name}" for end, which in ends.items() if which == index}
    if ("corner", "") in facts or ("hangs", "") in facts:
        facts.add(("wall", ""))
    return phrases | {text.format(name) for key, name in facts for text in _WORDINGS[key]}


def describe(room: Room, items: Sequence[Item], boxes: np.ndarray) -> list[list[str]]:
    """For each of `items`: `PER_OBJECT` different sentences, then any that single it out."""
    r = room.random
    described = []
    for index, item in enumerate(items):
        # One relation for each name, or "next to the desk and near the desk" would come up.
        by_name: dict[str, tuple[str, str]] = {}
        for relation, name in _facts(room, items, boxes, index):
            by_name.setdefault(name or relation, (relation, name))
        facts = list(by_name.values())[:4]
        weights = 0.6 ** np.arange(len(facts))  # people mention the most telling facts most
        sentences = []
        for template in r.permutation(len(_TEMPLATES))[:PER_OBJECT]:
            chosen = r.choice(len(facts), 2, replace=False, p=weights / weights.sum())
            first, second = (
                _WORDINGS[facts[i][0]][int(r.random() < 0.35)].format(facts[i][1]) for i in chosen
            )
            a = "an" if item.colour[0] in "aeiou" else "a"
            words = {"a": a, "colour": item.colour, "name": item.name}
            sentences.append(_TEMPLATES[template].format(first=first, second=second, **words))
        described.append(sentences)
    for index, sentences in enumerate(described):
        sentences += _singling_out(room, items, boxes, index)
    return described


def _singling_out(room: Room, items: Sequence[Item], boxes: np.ndarray, index: int) -> list[str]:
    """Up to two sentences in which only a relation tells an object from the others of its name."""
    item, names = items[index], [other.name for other in items]
    alike = [row for row, name in enumerate(names) if name == item.name and row != index]
    relations = []
    for row, name in enumerate(names):
        if alike and names.count(name) == 1:
            distance = np.linalg.norm(boxes[:, :3] - boxes[row, :3], axis=1)
            if distance[index] + _CLEARLY < distance[alike].min():
                relations.append(f"closest to the {name}")
            elif distance[index] - _CLEARLY > distance[alike].max():
                relations.append(f"farthest from the {name}")
    # Their colour is named only if they all have it.
    same = all(items[row].colour == item.colour for row in alike)
    subject = f"{item.colour} {item.name}" if same else item.name
    return [
        str(room.random.choice(_SINGLING)).format(subject=subject, relation=relations[k])
        for k in room.random.permutation(len(relations))[:2]
    ]


def _facts(
    room: Room, items: Sequence[Item], boxes: np.ndarray, index: int
) -> Iterator[tuple[str, str]]:
    """Two or more relations, each with the name that it refers to, the most telling first."""
    item, box = items[index], boxes[index]
    if item.support in items:
        assert item.support is not None
        yield "on", item.support.name

    gaps = np.abs(boxes[:, :3] - box[:3]) - (boxes[:, 3:] + box[3:]) / 2
    distance = np.linalg.norm(gaps.clip(0), axis=1)
    middle = np.array([room.width, room.depth]) / 2
    for row in np.argsort(distance, kind="stable"):
        other = items[row]
        if distance[row] > _NEARBY or other in (item, item.support):
            continue
        name = f"other {other.name}" if other.name == item.name else other.name
        if other.support is item:
            yield "holds", name
        elif (gaps[row, :2] < 0).all() and gaps[row, 2] > 0.05:
            yield "above" if box[2] > boxes[row, 2] else "below", name
        elif gaps[row, 2] < 0:
            near = "touching" if distance[row] < _TOUCHING else "next to"
            side = _side(box[:2] - middle, boxes[row, :2] - middle)
            yield side or (near if distance[row] < _NEXT_TO else "nearby"), name

    to_walls = middle - np.abs(box[:2] - middle) - box[3:5] / 2
    if item.hangs:
        yield "hangs", ""
    elif to_walls.max() < 0.3:
        yield "corner", ""
    elif to_walls.min() < 0.15 and item.name != "door":
        yield "wall", ""
    elif to_walls.min() > 0.8:
        yield "middle", ""
    if item.support is None and not item.hangs:
        yield ("hangs" if item.name == "door" else "floor"), ""
    yield "room", room.kind
    yield "room", "room"


def _side(subject: np.ndarray, other: np.ndarray) -> str | None:
    """On which side of `other` the subject appears from the origin, if that is plain to see."""
    if min(np.hypot(*subject), np.hypot(*other)) < 0.9:
        return None
    turn = np.degrees(np.arctan2(other[0] * subject[1] - other[1] * subject[0], other @ subject))
    return None if not 15 < abs(turn) < 70 else "left" if turn > 0 else "right"
