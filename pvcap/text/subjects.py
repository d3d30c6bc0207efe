"""The second stage of parsing: which clauses place the speaker, and which noun is the subject."""

from pvcap.text.claims import Entity
from pvcap.text.nouns import head_nouns
from pvcap.text.phrases import Chunk

_CLAUSE_STARTS = frozenset(["stop", "comma", "if", "you"])
_GOVERNING_KINDS = frozenset(["relation", "of", "from", "facing", "standing", "without", "than"])
_SIDES = frozenset(["left", "right"])

# How strongly each cue marks a noun phrase as the subject.
_CHOSEN = 3.0  # 'choose the lamp', 'this lamp', 'it is the lamp'
_GOVERNED = -6.0  # 'on the desk'
_INTRODUCED = -1.0  # 'there are two lamps'
_NEGATED = -6.0
_UNKNOWN = -3.5
_PER_LATER_PHRASE = -0.3


def mark_viewpoints(chunks: list[Chunk]) -> list[Chunk]:
    """Tell 'facing the bed, the lamp on the left' from 'the chair facing the bed'.

    Args:
        chunks: A sentence's chunks. Their kinds are changed in place.

    Returns:
        The chunks that matter. Those that place the speaker have the kind 'facing' or 'standing'.
    """
    kept: list[Chunk] = []
    is_about_speaker = True
    follows_side = False
    for place, chunk in enumerate(chunks):
        before = kept[-1].kind if kept else "stop"
        after = chunks[place + 1] if place + 1 < len(chunks) else chunk
        if chunk.kind == "look":
            if is_about_speaker or follows_side or chunk.words[0] not in ("facing", "face"):
                chunk.kind = "facing"
            else:
                chunk.kind = "relation"
                chunk.meaning = "facing"
        elif chunk.kind == "stand":
            if not is_about_speaker or (before == "comma" and not _has_side(chunks)):
                continue
            chunk.kind = "standing"
        elif (
            chunk.kind in ("enter", "back_to")
            or (chunk.words == ("from",) and before in (*_CLAUSE_STARTS, "facing"))
            or (chunk.words == ("from",) and len(kept) > 1 and kept[-2].kind == "facing")
            or (chunk.words == ("from",) and follows_side and after.kind != "headless")
        ):
            chunk.kind = "standing"
        elif chunk.kind == "relation" and is_about_speaker and before in ("you", "if"):
            kept.append(Chunk("standing", "stand", chunk.words, chunk.span))
        elif chunk.kind == "be" and before == "you":
            continue

        if chunk.kind in ("if", "you", "stop", "facing", "standing"):
            is_about_speaker = True
        elif chunk.kind == "comma":
            is_about_speaker |= _has_side(chunks)
        elif chunk.kind in ("be", "that", "choose", "there", "it") or (
            chunk.kind == "entity" and before not in _GOVERNING_KINDS
        ):
            is_about_speaker = False
        follows_side = _has_side([chunk])
        kept.append(chunk)
    return kept


def _has_side(chunks: list[Chunk]) -> bool:
    entities = [chunk.entity for chunk in chunks if chunk.entity]
    return any(claim.relation in _SIDES for entity in entities for claim in entity.claims)


def find_subject(chunks: list[Chunk]) -> tuple[Entity | None, Entity | None]:
    """Find the noun phrase that names the described object.

    Args:
        chunks: A sentence's chunks, after `mark_viewpoints`.

    Returns:
        That phrase, and the phrase that gives its noun. They differ in 'of the two lamps, the
        taller one'. Either is None if there is none.
    """
    scores: dict[Entity, float] = {}
    is_governed: dict[Entity, bool] = {}
    kinds = ["stop", "stop", *(chunk.kind for chunk in chunks), "stop", "stop"]
    for place, chunk in enumerate(chunks):
        entity = chunk.entity
        if chunk.kind != "entity" or entity is None:
            continue
        before = kinds[place : place + 2]
        after = kinds[place + 3 : place + 5]
        governed = before[1] in _GOVERNING_KINDS
        if before[1] == "of" and place > 1 and _is_partitive(chunks[place - 2]):
            governed = place > 2 and kinds[place - 1] in _GOVERNING_KINDS
        elif before == ["entity", "and"]:
            governed = is_governed[list(scores)[-1]] and after[0] != "be"
        is_chosen = before[1] == "choose" or before == ["it", "be"] or after == ["you", "choose"]
        score = _PER_LATER_PHRASE * len(scores)
        if entity.determiner == "this":
            score += _CHOSEN if not governed else _CHOSEN - _GOVERNED
        elif is_chosen:
            score += _CHOSEN
        if governed:
            score += _GOVERNED
        if before[1] == "there" and entity.is_plural:
            score += _INTRODUCED
        if before[1] == "not" or entity.determiner == "other":
            score += _NEGATED
        if not entity.is_known and scores:
            score += _UNKNOWN
        scores[entity] = score
        is_governed[entity] = governed
    if not scores:
        return None, None

    subject = max(scores, key=scores.__getitem__)
    named = [entity for entity in scores if entity.noun and entity.is_known]
    first = next(iter(scores))
    is_singled_out = subject.determiner == "this" or "choose" in kinds
    opens_with_topic = first in named and not (is_governed[first] or first.is_plural)
    if opens_with_topic and kinds[2] != "there" and not is_singled_out:
        subject = first  # 'the chair is brown. it is the seat by the door'
    if kinds[2:4] == ["it", "be"] and kinds[4] != "entity" and scores[subject] < _CHOSEN / 2:
        return None, None  # 'it is on the wall. there is a sink below it'
    is_viewed = "facing" in kinds or subject.is_plural
    if is_governed[subject] and subject.determiner != "this" and not is_viewed:
        return None, None  # 'next to the sofa'
    if subject.noun or not named:
        return subject, subject

    def likelihood_of_antecedent(entity: Entity) -> float:
        repeats = sum(bool(head_nouns(entity.noun) & head_nouns(other.noun)) for other in named)
        is_earlier = entity.span < subject.span
        return 2 * entity.is_plural + 3 * (not is_governed[entity]) + 3 * is_earlier + repeats

    antecedent = max(named, key=likelihood_of_antecedent)
    is_anchor = antecedent.span > subject.span and is_governed[antecedent]
    is_shared = antecedent.is_plural and not subject.placeholder  # 'the left one, facing the beds'
    return subject, None if is_anchor and not is_shared else antecedent


def _is_partitive(chunk: Chunk) -> bool:
    """Whether 'of' after this chunk leads to the thing itself: 'a pair of', 'the larger of'."""
    if chunk.kind == "entity":
        return chunk.entity is not None and not chunk.entity.noun
    return chunk.meaning == "group" or chunk.kind in ("headless", "word")
