"""Reading a preposition and what it governs, such as 'on the left side of the bed'."""

from pvcap.text.claims import INVERSE_RELATIONS, Claim, Entity
from pvcap.text.nouns import ROOM_CONTENTS, ROOMS
from pvcap.text.parser_state import ParserState
from pvcap.text.phrases import Chunk

# What 'the PART of X' says about X.
_PART_RELATIONS = {
    "left": "left",
    "right": "right",
    "front": "front",
    "behind": "behind",
    "top": "on",
    "bottom": "in",
    "middle": "middle",
    "end": "end",
    "corner": "end",
    "side": "next",
}
# What 'with a lamp on top' says about the lamp.
_BARE_RELATIONS = {part: _PART_RELATIONS[part] for part in ("left", "right", "top", "side")}
_ORDERING_PARTS = ("left", "right", "front", "behind", "top", "bottom", "middle", "ordinal")
_AWAY = ("far", "farthest", "across")


def read_relation(state: ParserState, first: Chunk) -> None:
    """Read one prepositional phrase, and add its claims.

    Args:
        state: The parser, just past the preposition.
        first: The preposition. Its kind is 'none' before bare attributes, as in 'left of the bed'.
    """
    relation = first.meaning if first.kind == "relation" else first.kind
    if relation == "without":
        relation = "with"
        state.is_negated = True
    is_possessed = state.peek().kind == "its"  # 'to its left'
    if is_possessed:
        state.take()
    parts: list[Claim] = []
    while True:
        following = state.peek()
        leads_on = state.peek(1).kind == "of"
        if following.kind == "headless" and following.entity:
            parts += following.entity.claims
            (state.anchor or state.topic).modifiers += following.entity.modifiers
        elif not (leads_on and _is_quantifier(following, state.subject_phrase)):
            break
        state.take()
        if not leads_on:
            _attach_parts(state, first, relation, parts, is_possessed)
            return
        state.take()

    following = state.peek()
    if following.kind == "space":
        _attach_space(state, first, relation, parts, state.take())
    elif following.kind == "entity" and relation == "with" and _is_feature(following):
        state.take()
        state.is_negated = False
        state.topic.modifiers += following.words[-1:]
    elif following.kind == "entity":
        _attach_anchor(state, first, relation, parts)
    elif following.kind == "nothing":
        state.take()
        state.is_negated = False
        state.add_attributes(state.topic, [Claim("empty", (), "nothing", state.span_from(first))])
        if state.peek().kind == "relation" and state.peek(1).kind != "entity":
            state.take()
    elif following.kind == "you" and relation in ("closest", "near", "farthest", "far"):
        side = "behind" if relation in _AWAY else "front"
        state.add_attributes(state.topic, [Claim(side, (), "you", state.span_from(first))])
    elif first.kind == "relation" or parts:
        if following.kind == "it" and (state.peek(1).kind != "be" or not state.has_topic):
            state.take()
        _attach_to_pronoun(state, first, _relation_of_parts(parts) or relation)


def _attach_parts(
    state: ParserState, first: Chunk, relation: str, parts: list[Claim], is_its: bool
) -> None:
    """Attach attributes that no anchor follows: 'is brown', 'on the left', 'on top'."""
    bare = [_BARE_RELATIONS[part.relation] for part in parts if part.relation in _BARE_RELATIONS]
    is_of_other = state.holder is not None or state.topic is not state.subject
    if bare and relation != "none" and (is_its or (is_of_other and bare[0] == "on")):
        _attach_to_pronoun(state, first, bare[0])
        return
    if relation == "facing":  # boxes do not show that a chair faces left
        state.is_complete = False
        return
    if relation != "none":
        parts = [part._replace(span=state.span_from(first)) for part in parts]
    if state.peek().kind == "relation" and [part.relation for part in parts] == ["ordinal"]:
        state.anchor = None  # 'second closest to'
    if any(part.relation in ("left", "right") for part in parts):
        parts = [part for part in parts if part.relation not in ("farthest", "side")]
    state.add_attributes(state.anchor or state.topic, parts)


def _attach_space(
    state: ParserState, first: Chunk, relation: str, parts: list[Claim], space: Chunk
) -> None:
    """Attach a relation to a wall, the floor, the room or a row, as attributes."""
    assert space.entity is not None
    span = state.span_from(first)
    parts = [
        part
        if part.relation == "colour"
        else part._replace(wording=f"{part.wording} of {space.meaning}")
        for part in parts
    ]
    places = [claim for claim in space.entity.claims if claim.relation in _PART_RELATIONS]
    if len(places) < len(space.entity.claims) or space.entity.modifiers:
        state.is_complete = False
    if space.meaning in ROOMS:
        parts = [
            part._replace(relation="central") if part.relation == "middle" else part
            for part in parts
        ]
        if space.meaning in ROOM_CONTENTS:
            nearness = relation if relation in (*_AWAY, "closest") else "near"
            state.add_relation(first, nearness, (space.entity,), "in room")
            state.entities.append(space.entity)
            state.anchor = None
        elif space.meaning != "room" or not parts:
            parts.append(Claim("room", (), space.meaning))
    elif space.meaning == "wall":
        parts.append(Claim("central" if relation in _AWAY else "wall", (), f"{relation} wall"))
    elif space.meaning == "ceiling":
        parts.append(Claim("top", (), "ceiling"))
    elif space.meaning != "group":
        name = {"on": "floor", "above": "top", "from": "top"}.get(relation, "bottom")
        parts.append(Claim("top" if relation in _AWAY else name, (), f"{relation} floor"))
    else:
        state.is_complete = False
    attributes = [part._replace(span=span) for part in parts + places if part.relation != "side"]
    state.add_attributes(state.anchor or state.topic, attributes)


def _attach_anchor(state: ParserState, first: Chunk, relation: str, parts: list[Claim]) -> None:
    phrase = state.take().entity
    assert phrase is not None
    part_relation = _relation_of_parts(parts)
    is_group = phrase.is_plural and (not phrase.noun or state.names_subject(phrase))
    is_group &= phrase.determiner != "other"
    is_partitive = relation in ("of", "none") and (not part_relation or is_group)
    is_partitive |= is_group and bool(parts) and first.words != ("to",)
    if is_partitive and (is_group or phrase is state.subject_phrase):  # the taller of the two
        entity = state.resolve(phrase, may_be_subject=True)
        state.set_topic(entity)
        state.add_attributes(entity, parts)
        return

    # 'To the left of the desk is a lamp' may come back to a desk that was the subject.
    is_aside = not state.has_topic or state.topic is not state.subject
    is_back = is_aside and bool(state.subject.noun_spans) and phrase.determiner == "the"
    anchors = [state.resolve(phrase, is_back and state.names_subject(phrase))]
    if relation in ("closest", "farthest", "far", "across") and part_relation:
        part_relation = ""  # closest to the end of the bed
    relation = part_relation or _complete_relation(state, relation)
    others = [part for part in parts if _PART_RELATIONS.get(part.relation) != relation]
    others = [part for part in others if part.relation in _ORDERING_PARTS]
    wording = " ".join([*first.words, *(part.wording for part in parts)])
    state.add_attributes(state.topic, others)

    while state.peek().kind == "and" and state.peek(1).kind in ("entity", "space"):
        is_between = relation in ("between", "middle") and len(anchors) == 1
        second = state.peek(1)
        starts_clause = state.peek(2).kind == "be" or second.entity is state.subject_phrase
        if second.entity is None or (starts_clause and not is_between):
            break
        state.place += 2
        if second.kind == "space":
            _attach_space(state, second, "next", [], second)
            relation = "next" if is_between else relation
        else:
            anchors.append(state.resolve(second.entity, may_be_subject=False))
    if relation == "middle" and (len(anchors) > 1 or phrase.count):
        relation = "between"
    if relation == "between":
        state.add_relation(first, relation, tuple(anchors[:2]), wording)
        return
    source = state.anchor
    for anchor in anchors:
        state.anchor = source
        state.add_relation(first, relation, (anchor,), wording)


def _complete_relation(state: ParserState, relation: str) -> str:
    """Give 'to' and 'from' their meaning, as in 'the closest chair to the door'."""
    if relation not in ("from", "of", "none"):
        return relation
    entities = [entity for entity in (state.anchor, state.topic) if entity and relation == "from"]
    for entity in entities:
        attributes = {claim.relation: claim for claim in entity.claims if not claim.anchors}
        for superlative in ("closest", "farthest"):
            if superlative in attributes:
                entity.claims.remove(attributes[superlative])
                state.anchor = state.anchor if entity is state.anchor else None
                return superlative
        if "ordinal" in attributes:  # the second chair from the door
            return "closest"
    return "mentioned"


def _attach_to_pronoun(state: ParserState, first: Chunk, relation: str) -> None:
    """Attach a relation whose anchor is 'it', or is left out: 'with a lamp above'."""
    holder = state.holder
    held = state.anchor
    if holder and held and holder.claims and holder.claims[-1].anchors == (held,):
        claim = holder.claims.pop()
        holder.claims.append(
            claim._replace(
                relation=INVERSE_RELATIONS.get(relation, "near"),
                span=(claim.span[0], state.span_from(first)[1]),
                is_inverted=True,
            )
        )
        state.holder = None
        state.anchor = None
        return
    state.anchor = None
    if state.topic is not state.subject or (not state.has_topic and state.subject.noun_spans):
        state.add_relation(first, relation, (state.subject,))
    elif len(state.entities) > 1:
        state.add_relation(first, relation, (state.entities[-1],))
    elif relation in ("above", "under", "front", "behind"):
        side = {"above": "top", "under": "bottom"}.get(relation, relation)
        state.add_attributes(state.topic, [Claim(side, (), relation, state.span_from(first))])
    else:
        state.is_complete = False


def _is_feature(current: Chunk) -> bool:
    """Whether a chunk after 'with' names no object: 'with five legs'."""
    entity = current.entity
    return entity is not None and not entity.noun and bool(entity.modifiers)


def _is_quantifier(current: Chunk, subject_phrase: Entity | None) -> bool:
    """Whether a chunk before 'of' only counts what follows: 'one of', 'a row of'."""
    if current.kind == "entity" and current.entity is not subject_phrase:
        return current.entity is not None and not current.entity.noun
    return current.meaning == "group" or current.kind == "word"


def _relation_of_parts(parts: list[Claim]) -> str:
    """The relation that 'the far left side of' expresses, or '' if there is none."""
    names = [part.relation for part in parts]
    return next((relation for part, relation in _PART_RELATIONS.items() if part in names), "")
