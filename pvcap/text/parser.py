"""The last stage of parsing: from chunks to a tree of claims about the subject."""

from dataclasses import replace
from functools import lru_cache

from pvcap.text.claims import INVERSE_RELATIONS, Claim, Description, Entity, Span
from pvcap.text.nouns import ROOM_CONTENTS, ROOMS, head_nouns, related_nouns, singular
from pvcap.text.phrases import Chunk, Nouns, chunk
from pvcap.text.subjects import find_subject, mark_viewpoints

_MAX_DEPTH = 3  # of anchors of anchors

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
_RANKED = ("left", "right", "closest", "farthest", "top", "bottom", "end", "front", "behind")
_RANKED_SIZES = ("large", "small", "tall", "short", "long")
_AWAY = ("far", "farthest", "across")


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
    return _Parser(mark_viewpoints(chunks), subject_noun).run(tuple(unknown_words))


class _Parser:
    """Reads chunks from left to right, and attaches each claim to the entity that it is about."""

    def __init__(self, chunks: list[Chunk], subject_noun: tuple[str, ...]) -> None:
        self.chunks = chunks
        self.place = 0
        self.subject_phrase, antecedent = find_subject(chunks)
        for phrase in reversed(chunks) if subject_noun else ():
            if phrase.entity and phrase.entity.noun == subject_noun:
                self.subject_phrase = antecedent = phrase.entity
        self.subject = Entity()
        if antecedent:
            self.subject = replace(antecedent, claims=[], modifiers=[], noun_spans=[])
        if self.subject_phrase:
            self.subject.is_plural = self.subject_phrase.is_plural
            self.subject.count = self.subject_phrase.count
            if not self.subject.noun and self.subject_phrase.placeholder == "object":
                self.subject.noun = ("object",)  # some detectors have a class of that name
        if antecedent and antecedent.noun and antecedent.is_plural and not self.subject.is_plural:
            self.subject.noun = (*antecedent.noun[:-1], singular(antecedent.noun[-1]))
        self.entities = [self.subject]
        self.viewpoint: dict[str, Entity] = {}
        self.is_complete = True

        self.topic = self.subject  # what the clause is about
        self.anchor: Entity | None = None  # the anchor just read, which may take the next claim
        self.holder: Entity | None = None  # the desk in 'a desk with a lamp on it'
        self.fronted: list[Claim] = []  # 'on the desk' in 'on the desk is a lamp'
        self.has_topic = False
        self.is_negated = False

    def run(self, unknown_words: tuple[str, ...]) -> Description:
        while self.place < len(self.chunks):
            self._read(self._take())
        self._set_topic(self.subject)
        for entity in self.entities:
            _apply_ordinals(entity)
        visited = {self.subject}
        self._orient(self.subject, visited, depth=1)
        for entity in self.viewpoint.values():
            if entity not in visited:
                visited.add(entity)
                self._orient(entity, visited, depth=2)
        unattached = [entity for entity in self.entities if entity not in visited]
        for entity in unattached:
            entity.claims = [claim for claim in entity.claims if not claim.anchors]
        return Description(
            subject=self.subject,
            facing=self.viewpoint.get("facing"),
            standing=self.viewpoint.get("standing"),
            unattached=tuple(entity for entity in unattached if entity.noun),
            nouns=tuple(entity.noun for entity in self.entities if entity.noun),
            unknown_words=unknown_words,
            is_complete=self.is_complete and not unattached,
        )

    def _peek(self, ahead: int = 0) -> Chunk:
        if self.place + ahead < len(self.chunks):
            return self.chunks[self.place + ahead]
        return Chunk("stop", "stop", (), (0, 0))

    def _take(self) -> Chunk:
        taken = self._peek()
        self.place += 1
        return taken

    def _span_from(self, first: Chunk) -> Span:
        return first.span[0], self.chunks[min(self.place, len(self.chunks)) - 1].span[1]

    def _read(self, current: Chunk) -> None:
        kind = current.kind
        if kind in ("facing", "standing"):
            self._read_viewpoint(current)
        elif kind in ("relation", "from", "of", "without"):
            self._read_relation(current)
        elif kind == "attributes":
            self.place -= 1
            self._read_relation(Chunk("none", "", (), current.span))
        elif kind == "entity":
            self._read_topic(current)
        elif kind == "it":
            self._set_topic(self.subject)
        elif kind == "not":
            self.is_negated = True
            self.anchor = None if self.chunks[self.place - 2].kind != "that" else self.anchor
        elif kind == "stop":
            self._set_topic(self.subject)
            self.has_topic = False
            self.is_negated = False
        elif kind in ("be", "and", "comma", "choose", "there"):
            self.anchor = None
            if kind != "be":
                self.is_negated = False
            if kind == "there":
                self.has_topic = False
        elif kind == "than":
            self.is_complete = False
            if self._peek().kind == "entity":
                self._take()
        elif kind == "space" and current.entity and current.meaning == "group":
            self._add_attributes(self.topic, current.entity.claims)
        elif kind == "word" and current.entity:
            (self.anchor or self.topic).modifiers += current.entity.modifiers
        elif kind not in ("that", "you", "its"):
            self.is_complete = False

    def _set_topic(self, entity: Entity) -> None:
        self.topic = entity
        self.anchor = None
        self.holder = None
        self.has_topic = True
        entity.claims += self.fronted
        self.fronted = []

    def _read_topic(self, current: Chunk) -> None:
        phrase = current.entity
        assert phrase is not None
        if self.is_negated and phrase is not self.subject_phrase:  # 'not the white one'
            if not phrase.noun or self._names_subject(phrase):
                self._add_attributes(self.subject, phrase.claims)
                self.is_negated = self._peek().kind == "relation"
            else:
                self.is_complete = False
                self.is_negated = False
            return
        self._set_topic(self._resolve(phrase, may_be_subject=True))

    def _names_subject(self, phrase: Entity) -> bool:
        return bool(head_nouns(phrase.noun) & head_nouns(self.subject.noun))

    def _resolve(self, phrase: Entity, may_be_subject: bool) -> Entity:
        """Return the entity that a noun phrase refers to, which may have been mentioned before."""
        is_new = phrase.determiner == "other"
        is_subject = phrase is self.subject_phrase
        if not is_new and (may_be_subject or phrase.determiner == "this"):
            is_renamed = self.topic is self.subject and self.chunks[self.place - 2].kind == "be"
            is_related = bool(head_nouns(phrase.noun) & related_nouns(self.subject.noun))
            is_second = (
                phrase.determiner == "a" and bool(self.subject.noun_spans) and not is_renamed
            )
            is_subject |= (not phrase.noun or self._names_subject(phrase)) and not is_second
            is_definite = phrase.determiner in ("the", "this") and bool(self.subject.noun_spans)
            is_distinct = any(entity.noun == phrase.noun for entity in self.entities[1:])
            is_subject |= is_related and (is_renamed or is_definite) and not is_distinct
        earlier = self.subject if is_subject else None
        if not is_subject and phrase.determiner in ("the", "this") and not phrase.claims:
            namesakes = [entity for entity in self.entities[1:] if entity.noun == phrase.noun]
            earlier = namesakes[-1] if namesakes else None
        if earlier is None:
            is_definite = is_new or phrase.count or phrase.determiner == "the"
            if not phrase.noun and not phrase.placeholder and is_definite:
                phrase.noun = self.subject.noun  # 'next to the red one'
            self.entities.append(phrase)
            return phrase
        earlier.claims += phrase.claims
        earlier.modifiers += phrase.modifiers
        earlier.noun_spans += phrase.noun_spans
        if earlier.noun == (phrase.placeholder,):
            earlier.noun_spans.append((phrase.span[1] - 1, phrase.span[1]))
        return earlier

    def _read_viewpoint(self, current: Chunk) -> None:
        role = current.kind
        if current.meaning == "enter":
            self.viewpoint.setdefault("standing", Entity(("door",)))
        is_outside = False  # at the foot of a bed one faces it, and on it one faces away
        while self._peek().kind in ("relation", "attributes", "of", "from", "word", "space"):
            skipped = self._peek()
            if skipped.kind == "space" and self._peek(1).kind not in ("of", "relation"):
                self._take()
                return
            if skipped.kind == "attributes" and self._peek(1).kind != "of":
                return
            is_outside |= skipped.meaning in ("front", "at") or "foot" in skipped.words
            is_outside |= "end" in skipped.words or "front" in skipped.words
            self._take()
        if self._peek().kind == "it" and self._peek(1).kind != "be":
            self._take()
            self.viewpoint.setdefault(role, self.subject)
        elif (phrase := self._peek().entity) and phrase is not self.subject_phrase:
            self._take()
            entity = self._resolve(phrase, may_be_subject=phrase.is_plural or not phrase.claims)
            if is_outside and not head_nouns(entity.noun) & {"door", "door frame", "entrance"}:
                role = "facing"
            self.viewpoint.setdefault(role, entity)
            self.anchor = entity
        elif phrase:
            self.viewpoint.setdefault(role, self.subject)

    def _read_relation(self, first: Chunk) -> None:
        """Read a preposition and what it governs: 'on' + 'the left side' + 'of' + 'the bed'."""
        relation = first.meaning if first.kind == "relation" else first.kind
        if relation == "without":
            relation = "with"
            self.is_negated = True
        is_possessed = self._peek().kind == "its"  # 'to its left'
        if is_possessed:
            self._take()
        parts: list[Claim] = []
        while True:
            following = self._peek()
            leads_on = self._peek(1).kind == "of"
            if following.kind == "attributes" and following.entity:
                parts += following.entity.claims
                (self.anchor or self.topic).modifiers += following.entity.modifiers
            elif not (leads_on and _is_quantifier(following, self.subject_phrase)):
                break
            self._take()
            if not leads_on:
                self._attach_parts(first, relation, parts, is_possessed)
                return
            self._take()

        following = self._peek()
        if following.kind == "space":
            self._attach_space(first, relation, parts, self._take())
        elif following.kind == "entity" and relation == "with" and _is_feature(following):
            self._take()
            self.is_negated = False
            self.topic.modifiers += following.words[-1:]
        elif following.kind == "entity":
            self._attach_anchor(first, relation, parts)
        elif following.kind == "nothing":
            self._take()
            self.is_negated = False
            self._add_attributes(
                self.topic, [Claim("empty", (), "nothing", self._span_from(first))]
            )
            if self._peek().kind == "relation" and self._peek(1).kind != "entity":
                self._take()
        elif following.kind == "you" and relation in ("closest", "near", "farthest", "far"):
            side = "behind" if relation in _AWAY else "front"
            self._add_attributes(self.topic, [Claim(side, (), "you", self._span_from(first))])
        elif first.kind == "relation" or parts:
            if following.kind == "it" and (self._peek(1).kind != "be" or not self.has_topic):
                self._take()
            self._attach_to_pronoun(first, _relation_of_parts(parts) or relation)

    def _attach_parts(self, first: Chunk, relation: str, parts: list[Claim], is_its: bool) -> None:
        """Attach attributes that no anchor follows: 'is brown', 'on the left', 'on top'."""
        bare = [
            _BARE_RELATIONS[part.relation] for part in parts if part.relation in _BARE_RELATIONS
        ]
        is_of_other = self.holder is not None or self.topic is not self.subject
        if bare and relation != "none" and (is_its or (is_of_other and bare[0] == "on")):
            self._attach_to_pronoun(first, bare[0])
            return
        if relation == "facing":  # boxes do not show that a chair faces left
            self.is_complete = False
            return
        if relation != "none":
            parts = [part._replace(span=self._span_from(first)) for part in parts]
        if self._peek().kind == "relation" and [part.relation for part in parts] == ["ordinal"]:
            self.anchor = None  # 'second closest to'
        if any(part.relation in ("left", "right") for part in parts):
            parts = [part for part in parts if part.relation not in ("farthest", "side")]
        self._add_attributes(self.anchor or self.topic, parts)

    def _add_attributes(self, entity: Entity, attributes: list[Claim]) -> None:
        for attribute in attributes:
            is_ambiguous = entity is self.anchor and entity is not self.subject
            claim = attribute._replace(is_negated=self.is_negated, is_ambiguous=is_ambiguous)
            entity.claims.append(claim)
        if attributes:
            self.is_negated = False

    def _attach_space(self, first: Chunk, relation: str, parts: list[Claim], space: Chunk) -> None:
        """Attach a relation to a wall, the floor, the room or a row, as attributes."""
        assert space.entity is not None
        span = self._span_from(first)
        parts = [part._replace(wording=f"{part.wording} of {space.meaning}") for part in parts]
        places = [claim for claim in space.entity.claims if claim.relation in _PART_RELATIONS]
        if len(places) < len(space.entity.claims) or space.entity.modifiers:
            self.is_complete = False
        if space.meaning in ROOMS:
            parts = [
                part._replace(relation="central") if part.relation == "middle" else part
                for part in parts
            ]
            if space.meaning in ROOM_CONTENTS:
                nearness = relation if relation in (*_AWAY, "closest") else "near"
                self._add_relation(first, nearness, (space.entity,), "in room")
                self.entities.append(space.entity)
                self.anchor = None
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
            self.is_complete = False
        attributes = [
            part._replace(span=span) for part in parts + places if part.relation != "side"
        ]
        self._add_attributes(self.anchor or self.topic, attributes)

    def _attach_anchor(self, first: Chunk, relation: str, parts: list[Claim]) -> None:
        phrase = self._take().entity
        assert phrase is not None
        part_relation = _relation_of_parts(parts)
        is_group = phrase.is_plural and (not phrase.noun or self._names_subject(phrase))
        is_group &= phrase.determiner != "other"
        is_partitive = relation in ("of", "none") and (not part_relation or is_group)
        is_partitive |= is_group and bool(parts) and first.words != ("to",)
        if is_partitive and (is_group or phrase is self.subject_phrase):  # the taller of the two
            entity = self._resolve(phrase, may_be_subject=True)
            self._set_topic(entity)
            self._add_attributes(entity, parts)
            return

        # 'To the left of the desk is a lamp' may come back to a desk that was the subject.
        is_aside = not self.has_topic or self.topic is not self.subject
        is_back = is_aside and bool(self.subject.noun_spans) and phrase.determiner == "the"
        anchors = [self._resolve(phrase, is_back and self._names_subject(phrase))]
        if relation in ("closest", "farthest", "far", "across") and part_relation:
            part_relation = ""  # closest to the end of the bed
        relation = part_relation or self._complete_relation(relation)
        others = [part for part in parts if _PART_RELATIONS.get(part.relation) != relation]
        others = [part for part in others if part.relation in _ORDERING_PARTS]
        wording = " ".join([*first.words, *(part.wording for part in parts)])
        self._add_attributes(self.topic, others)

        while self._peek().kind == "and" and self._peek(1).kind in ("entity", "space"):
            is_between = relation in ("between", "middle") and len(anchors) == 1
            second = self._peek(1)
            starts_clause = self._peek(2).kind == "be" or second.entity is self.subject_phrase
            if second.entity is None or (starts_clause and not is_between):
                break
            self.place += 2
            if second.kind == "space":
                self._attach_space(second, "next", [], second)
                relation = "next" if is_between else relation
            else:
                anchors.append(self._resolve(second.entity, may_be_subject=False))
        if relation == "middle" and (len(anchors) > 1 or phrase.count):
            relation = "between"
        if relation == "between":
            self._add_relation(first, relation, tuple(anchors[:2]), wording)
            return
        source = self.anchor
        for anchor in anchors:
            self.anchor = source
            self._add_relation(first, relation, (anchor,), wording)

    def _complete_relation(self, relation: str) -> str:
        """Give 'to' and 'from' their meaning, as in 'the closest chair to the door'."""
        if relation not in ("from", "of", "none"):
            return relation
        for entity in (self.anchor, self.topic) if relation == "from" else ():
            for claim in entity.claims if entity else ():
                if entity and not claim.anchors and claim.relation in ("closest", "farthest"):
                    entity.claims.remove(claim)
                    self.anchor = self.anchor if entity is self.anchor else None
                    return claim.relation
                if claim.relation == "ordinal":
                    return "closest"
        return "mentioned"

    def _add_relation(
        self, first: Chunk, relation: str, anchors: tuple[Entity, ...], wording: str = ""
    ) -> None:
        source = self.anchor or self.topic
        if source in anchors:
            source = self.topic
        claim = Claim(
            relation=relation,
            anchors=anchors,
            wording=wording,
            span=self._span_from(first),
            is_negated=self.is_negated,
            is_ambiguous=source is not self.topic and source is not self.subject,
        )
        if not self.has_topic and self.anchor is None:
            self.fronted.append(claim)
        elif source not in anchors:
            source.claims.append(claim)
        self.is_negated = False
        self.holder = source if relation == "with" else None
        self.anchor = anchors[-1] if anchors[-1] is not self.subject else None

    def _attach_to_pronoun(self, first: Chunk, relation: str) -> None:
        """Attach a relation whose anchor is 'it', or is left out: 'with a lamp above'."""
        holder, held = self.holder, self.anchor
        if holder and held and holder.claims and holder.claims[-1].anchors == (held,):
            claim = holder.claims.pop()
            holder.claims.append(
                claim._replace(
                    relation=INVERSE_RELATIONS.get(relation, "near"),
                    span=(claim.span[0], self._span_from(first)[1]),
                    is_inverted=True,
                )
            )
            self.holder = None
            self.anchor = None
            return
        self.anchor = None
        if self.topic is not self.subject or (not self.has_topic and self.subject.noun_spans):
            self._add_relation(first, relation, (self.subject,))
        elif len(self.entities) > 1:
            self._add_relation(first, relation, (self.entities[-1],))
        elif relation in ("above", "under", "front", "behind"):
            side = {"above": "top", "under": "bottom"}.get(relation, relation)
            self._add_attributes(self.topic, [Claim(side, (), relation, self._span_from(first))])
        else:
            self.is_complete = False

    def _orient(self, entity: Entity, visited: set[Entity], depth: int) -> None:
        """Turn the claims into a tree below `entity`, inverting those that point at it."""
        for other in self.entities:
            for claim in other.claims if other not in visited else ():
                if entity in claim.anchors:
                    relation = INVERSE_RELATIONS.get(claim.relation, "near")
                    other.claims = [kept for kept in other.claims if kept is not claim]
                    span = (min(claim.span[0], other.span[0]), max(claim.span[1], other.span[1]))
                    inverted = Claim(relation, (other,), "", span, is_inverted=True)
                    entity.claims.append(inverted._replace(is_negated=claim.is_negated))
        kept = [claim for claim in entity.claims if visited.isdisjoint(claim.anchors)]
        if depth > _MAX_DEPTH:
            kept = [claim for claim in kept if not claim.anchors]
        self.is_complete &= len(kept) == len(entity.claims)
        entity.claims = kept
        anchors = dict.fromkeys(anchor for claim in kept for anchor in claim.anchors)
        visited.update(anchors)
        for anchor in anchors:
            self._orient(anchor, visited, depth + 1)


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


def _apply_ordinals(entity: Entity) -> None:
    """Join 'second' and 'from the left' into one claim."""
    ordinals = [claim for claim in entity.claims if claim.relation == "ordinal"]
    if not ordinals:
        return
    ordinal = ordinals[0]
    claims = [claim for claim in entity.claims if claim.relation != "ordinal"]
    ranked = [
        place
        for relation in (*_RANKED, *_RANKED_SIZES)
        for place, claim in enumerate(claims)
        if claim.relation == relation and (not claim.anchors or relation in _RANKED[2:4])
    ]
    if ranked:
        claims[ranked[0]] = claims[ranked[0]]._replace(rank=ordinal.rank)
    else:
        claims.append(ordinal._replace(relation="end", wording="ordinal"))
    entity.claims = claims
