"""The parser from a description to its claims.

`phrases` cuts the tokens into chunks, and `subjects` finds the subject and the viewpoint. This
module and `prepositions` then read the chunks from left to right, attaching each claim to the
entity that it is about. Last, `claim_tree` roots the claims at the subject.
"""

from functools import lru_cache

from pvcap.text.claim_tree import build_description
from pvcap.text.claims import Description, Entity
from pvcap.text.nouns import head_nouns
from pvcap.text.parser_state import ParserState
from pvcap.text.phrases import Chunk, Nouns, chunk
from pvcap.text.prepositions import read_relation
from pvcap.text.subjects import mark_viewpoints

# A sentence that ends in one of these has broken off.
_UNFINISHED_KINDS = frozenset(["be", "and", "that", "of", "from", "not", "it", "there"])


@lru_cache(1 << 14)
def parse(
    tokens: tuple[str, ...], scene_nouns: Nouns = frozenset(), subject_noun: tuple[str, ...] = ()
) -> Description:
    """Parse an English description of one object in a room.

    Args:
        tokens: The description, as from `tokenize`.
        scene_nouns: Class names to know beside the lexicon's nouns, each as its words.
        subject_noun: One of the description's nouns, to take as the subject's in any case.

    Returns:
        Its subject, with the claims about it. Any sequence of tokens has a result.
    """
    chunks, unknown_words = chunk(tokens, scene_nouns)
    state = ParserState(mark_viewpoints(chunks), subject_noun)
    while state.place < len(state.chunks):
        current = state.take()
        is_bare = current.kind == "word" and current.words[-1] in ("the", "a", "an")
        if is_bare or (current.kind in _UNFINISHED_KINDS and state.peek().kind == "stop"):
            state.is_complete = False
        _read(state, current)
    state.set_topic(state.subject)
    return build_description(state, tuple(unknown_words))


def _read(state: ParserState, current: Chunk) -> None:
    kind = current.kind
    if kind in ("facing", "standing"):
        _read_viewpoint(state, current)
    elif kind in ("relation", "from", "of", "without"):
        read_relation(state, current)
    elif kind == "headless":
        state.place -= 1
        read_relation(state, Chunk("none", "", (), current.span))
    elif kind == "entity":
        _read_topic(state, current)
    elif kind == "it":
        state.set_topic(state.subject)
    elif kind == "not":
        state.is_negated = True
        state.anchor = None if state.chunks[state.place - 2].kind != "that" else state.anchor
    elif kind == "stop":
        state.set_topic(state.subject)
        state.has_topic = False
        state.is_negated = False
    elif kind in ("be", "and", "comma", "choose", "there"):
        state.anchor = None
        if kind != "be":
            state.is_negated = False
        if kind == "there":
            state.has_topic = False
    elif kind == "than":
        state.is_complete = False
        if state.peek().kind == "entity":
            state.take()
    elif kind == "space" and current.entity and current.meaning == "group":
        state.add_attributes(state.topic, current.entity.claims)
    elif kind == "word" and current.entity:
        (state.anchor or state.topic).modifiers += current.entity.modifiers
    elif kind not in ("that", "you", "its"):
        state.is_complete = False


def _read_topic(state: ParserState, current: Chunk) -> None:
    phrase = current.entity
    assert phrase is not None
    if state.is_negated and phrase is not state.subject_phrase:  # 'not the white one'
        if not phrase.noun or state.names_subject(phrase):
            state.add_attributes(state.subject, phrase.claims)
            state.is_negated = state.peek().kind == "relation"
        else:
            state.is_complete = False
            state.is_negated = False
        return
    state.set_topic(state.resolve(phrase, may_be_subject=True))


def _read_viewpoint(state: ParserState, current: Chunk) -> None:
    role = current.kind
    if current.meaning == "enter":
        state.viewpoint.setdefault("standing", Entity(("door",)))
    is_outside = False  # at the foot of a bed one faces it, and on it one faces away
    while state.peek().kind in ("relation", "headless", "of", "from", "word", "space"):
        skipped = state.peek()
        if skipped.kind == "space" and state.peek(1).kind not in ("of", "relation"):
            state.take()
            return
        if skipped.kind == "headless" and state.peek(1).kind != "of":
            return
        is_outside |= skipped.meaning in ("front", "at") or "foot" in skipped.words
        is_outside |= "end" in skipped.words or "front" in skipped.words
        state.take()
    if state.peek().kind == "it" and state.peek(1).kind != "be":
        state.take()
        state.viewpoint.setdefault(role, state.subject)
    elif (phrase := state.peek().entity) and phrase is not state.subject_phrase:
        state.take()
        entity = state.resolve(phrase, may_be_subject=phrase.is_plural or not phrase.claims)
        if is_outside and not head_nouns(entity.noun) & {"door", "door frame", "entrance"}:
            role = "facing"
        state.viewpoint.setdefault(role, entity)
        state.anchor = entity
    elif phrase:
        state.viewpoint.setdefault(role, state.subject)
