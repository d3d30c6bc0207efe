"""Matching words outside the lexicon to a scene's classes, with a sentence encoder."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pvcap.graph.encoder import SentenceEncoder
from pvcap.graph.naming import NameMatch, match_name
from pvcap.label_names import INDOOR
from pvcap.text.nouns import is_generic, name_words

# A name alone embeds far from a phrase about its use, so common classes also have such phrases.
_USES = {
    "chair": "sit on, sit down, take a seat",
    "sofa": "sit on, sit down, lie down, relax, rest",
    "stool": "sit on",
    "bench": "sit on",
    "bed": "sleep in, lie down, take a nap, rest",
    "table": "eat at, put things on, have dinner",
    "desk": "work at, study, put things on",
    "counter": "prepare food on",
    "cabinet": "store things in, keep dishes",
    "wardrobe": "hang clothes in",
    "dresser": "keep clothes in",
    "shelf": "store things on",
    "bookshelf": "keep books on",
    "book": "read",
    "door": "leave the room, get out, go in",
    "window": "look outside, let in fresh air",
    "curtain": "block the sunlight",
    "mirror": "see my reflection, see myself",
    "picture": "decorate the wall",
    "lamp": "light the room, give light",
    "tv": "watch, watch a film",
    "computer": "browse the internet, check email",
    "laptop": "browse the internet, check email",
    "keyboard": "type on",
    "printer": "print a document",
    "whiteboard": "write on, draw on",
    "telephone": "make a call",
    "clock": "tell the time",
    "refrigerator": "keep food cold, get a cold drink",
    "stove": "cook on, cook a meal",
    "microwave": "heat up food",
    "coffee maker": "make coffee",
    "sink": "wash my hands, wash dishes, get water",
    "toilet": "pee, relieve myself",
    "bathtub": "take a bath, bathe",
    "shower": "take a shower",
    "towel": "dry my hands, dry myself",
    "washing machine": "wash clothes, do the laundry",
    "trash can": "throw away rubbish, throw trash in",
    "radiator": "heat the room, keep warm",
    "pillow": "rest my head on",
    "backpack": "carry things in",
    "bottle": "drink, drink from",
    "cup": "drink from",
    "piano": "play music on",
    "guitar": "play music on",
    "plant": "water, grow",
    "shoes": "wear on my feet",
    "clothes": "wear",
}
_MIN_SIMILARITY = 0.55
_MAX_DEFICIT = 0.06  # of a class's similarity, below that of the best class anywhere
_OPENINGS = frozenset(
    [
        *("something", "somewhere", "someplace", "a", "place", "thing", "where", "what"),
        *("to", "for", "can", "do", "i", "we", "you", "that"),
    ]
)


@lru_cache(1 << 12)
def _embedding(encoder: SentenceEncoder, text: str) -> np.ndarray:
    return encoder.encode([text])[0]


def match_meaning(
    encoder: SentenceEncoder, words: tuple[str, ...], classes: Sequence[str]
) -> list[NameMatch]:
    """Find the classes that some unknown words mean.

    Classes that the scene lacks compete too, so that the nearest of a poor lot is not chosen.

    Args:
        encoder: The sentence encoder.
        words: A noun, or a phrase such as 'something to sit on'.
        classes: The scene's class names.

    Returns:
        For each class, `NameMatch.SYNONYM` if the words mean it, and else `NameMatch.NONE`.
    """
    start = 0
    while start < len(words) - 1 and words[start] in _OPENINGS:
        start += 1
    query = _embedding(encoder, " ".join(words[start:]))
    similarities = {}
    for name in {*INDOOR, *_USES, *classes}:
        texts = [" ".join(name_words(name))]
        if start and name in _USES:
            texts += _USES[name].split(", ")
        if not is_generic(name):
            similarities[name] = max(float(query @ _embedding(encoder, text)) for text in texts)
    least = max(max(similarities.values()) - _MAX_DEFICIT, _MIN_SIMILARITY)
    meant = [name_words(name) for name, similarity in similarities.items() if similarity >= least]
    is_meant = [any(match_name(n, name) <= NameMatch.BROADER for n in meant) for name in classes]
    return [NameMatch.SYNONYM if flag else NameMatch.NONE for flag in is_meant]
