"""Which of a scene's sentences are still true once objects have been pasted into it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from pvcap.scene import Caption
from pvcap.text.facts import MAX_OBJECTS, Facts
from pvcap.text.nouns import KNOWN, callings, heads, singular

_COUNTING = frozenset(
    """only alone lone single sole closest nearest farthest furthest closer nearer farther further
    leftmost rightmost first second third fourth last two three four both largest smallest biggest
    larger smaller bigger tallest shortest taller shorter""".split()  # noqa: SIM905
)
_EMPTINESS = frozenset(["nothing", "empty", "bare", "itself"])


def still_true(
    captions: Sequence[Caption], ids: np.ndarray, names: Sequence[str], boxes: np.ndarray, kept: int
) -> tuple[Caption, ...]:
    """The `captions` that the pasted objects cannot have made false.

    A sentence goes if it counts or ranks things of a pasted kind, if it says that a place is
    empty, or if the boxes now contradict it and did not before.

    Args:
        captions: Of the scene's own objects.
        ids: (K,) of all the objects: first its own, then the pasted ones.
        names: Their K names.
        boxes: (K, 6).
        kept: How many are its own.
    """
    if not captions or kept == len(ids):
        return tuple(captions)
    pasted = frozenset[str]().union(*map(callings, names[kept:]))
    rows = {id_: row for row, id_ in enumerate(ids[:kept].tolist())}
    can_check = len(ids) <= MAX_OBJECTS
    if can_check:
        before, after = Facts(names[:kept], boxes[:kept]), Facts(names, boxes)

    def holds(caption: Caption) -> bool:
        if (row := rows.get(caption.object_id)) is None:
            return True
        if _EMPTINESS.intersection(caption.tokens):
            return False
        if (
            pasted.isdisjoint(_nouns(caption.tokens) | heads(names[row]))
            and names[row] not in names[kept:]
        ):
            return True
        if not can_check or _COUNTING.intersection(caption.tokens):
            return False
        return not after.objection(caption.tokens, row) or bool(
            before.objection(caption.tokens, row)
        )

    return tuple(filter(holds, captions))


@lru_cache(1 << 16)
def _nouns(tokens: tuple[str, ...]) -> frozenset[str]:
    words = [singular(token) for token in tokens]
    return KNOWN.intersection([*words, *map("_".join, pairwise(words))])
