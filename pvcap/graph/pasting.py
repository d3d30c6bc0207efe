"""Which of a scene's sentences are still true once objects have been pasted into it."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from pvcap.graph.inputs import MAX_OBJECTS, MAX_TOKENS
from pvcap.graph.scene_graph import SceneGraph
from pvcap.scene import Caption
from pvcap.text.nouns import canonical, head_nouns, name_words, related_nouns

_COUNTING = frozenset(
    """only alone lone single sole closest nearest farthest furthest closer nearer farther further
    leftmost rightmost first second third fourth last two three four both largest smallest biggest
    larger smaller bigger tallest shortest taller shorter""".split()  # noqa: SIM905
)
_NEGATIONS = frozenset(["not", "n't", "no", "without", "away", "far"])
_EMPTINESS = frozenset(["nothing", "empty", "bare", "itself"])


def still_true(
    captions: Sequence[Caption], ids: np.ndarray, names: Sequence[str], boxes: np.ndarray, kept: int
) -> tuple[Caption, ...]:
    """Return the captions that the pasted objects cannot have made false.

    A sentence goes if it counts or ranks things of a pasted kind, if it says that a place is
    empty, or if the boxes now contradict it and did not before.

    Args:
        captions: Sentences about the scene's original objects.
        ids: (K,) the ids of all the objects: first the original ones, then the pasted ones.
        names: Their K names.
        boxes: (K, 6) their centres and sizes.
        kept: How many are original.
    """
    if not captions or kept == len(ids):
        return tuple(captions)
    pasted_nouns = frozenset[str]().union(*(related_nouns(name_words(n)) for n in names[kept:]))
    rows = {id_: row for row, id_ in enumerate(ids[:kept].tolist())}
    can_check = len(ids) <= MAX_OBJECTS
    # Many scenes need neither graph, and few need the first.
    graph_before = cache(lambda: SceneGraph(names[:kept], boxes[:kept]))
    graph_after = cache(lambda: SceneGraph(names, boxes))

    def is_still_true(caption: Caption) -> bool:
        row = rows.get(caption.object_id)
        tokens = caption.tokens
        if row is None:
            return True
        if _EMPTINESS.intersection(tokens):
            return False
        if pasted_nouns.isdisjoint(_nouns(tokens) | head_nouns(name_words(names[row]))):
            return True
        if not can_check or len(tokens) > MAX_TOKENS or _COUNTING.intersection(tokens):
            return False
        # More anchors cannot falsify a relation, unless it is denied. A namesake may fit better.
        if names[row] not in names[kept:] and _NEGATIONS.isdisjoint(tokens):
            return True
        after = graph_after()
        if after.holds_despite_namesakes(tokens, row) or after.objection(tokens, row) is None:
            return True
        return graph_before().objection(tokens, row) is not None

    return tuple(filter(is_still_true, captions))


@lru_cache(1 << 16)
def _nouns(tokens: tuple[str, ...]) -> frozenset[str]:
    """The canonical form of every word and pair of words."""
    phrases = [*zip(tokens), *pairwise(tokens)]
    return frozenset(" ".join(canonical(phrase)) for phrase in phrases)
