"""What the parser knows as it reads: its place, the entities so far, and the clause's topic."""

from dataclasses import replace

from pvcap.text.claims import Claim, Entity, Span
from pvcap.text.nouns import head_nouns, related_nouns, singular
from pvcap.text.phrases import Chunk
from pvcap.text.subjects import find_subject


class ParserState:
    """A cursor over a sentence's chunks, and the entities that they have mentioned.

    Args:
        chunks: The sentence, after `mark_viewpoints`.
        subject_noun: A noun to take as the subject's in any case, or ().
    """

    def __init__(self, chunks: list[Chunk], subject_noun: tuple[str, ...]) -> None:
        self.chunks = chunks
        self.place = 0
        self.subject_phrase, antecedent = find_subject(chunks)
        for phrase in reversed(chunks) if subject_noun else ():
            if phrase.entity and phrase.entity.noun == subject_noun:
                self.subject_phrase = antecedent = phrase.entity
        self.subject = _new_subject(self.subject_phrase, antecedent)
        self.entities = [self.subject]
        self.viewpoint: dict[str, Entity] = {}
        self.is_complete = True

        self.topic = self.subject  # what the clause is about
        self.anchor: Entity | None = None  # the anchor just read, which may take the next claim
        self.holder: Entity | None = None  # the desk in 'a desk with a lamp on it'
        self.fronted: list[Claim] = []  # 'on the desk' in 'on the desk is a lamp'
        self.has_topic = False
        self.is_negated = False

    def peek(self, ahead: int = 0) -> Chunk:
        """Return the next chunk, or one so many further `ahead`. Past the end it is a stop."""
        if self.place + ahead < len(self.chunks):
            return self.chunks[self.place + ahead]
        return Chunk("stop", "stop", (), (0, 0))

    def take(self) -> Chunk:
        """Return the next chunk, and move past it."""
        taken = self.peek()
        self.place += 1
        return taken

    def span_from(self, first: Chunk) -> Span:
        """Return the span from the chunk `first` to the last one that was taken."""
        return first.span[0], self.chunks[min(self.place, len(self.chunks)) - 1].span[1]

    def set_topic(self, entity: Entity) -> None:
        """Start a clause about an `entity`."""
        self.topic = entity
        self.anchor = None
        self.holder = None
        self.has_topic = True
        entity.claims += self.fronted
        self.fronted = []

    def names_subject(self, phrase: Entity) -> bool:
        """Return whether a noun `phrase` has the subject's noun."""
        return bool(head_nouns(phrase.noun) & head_nouns(self.subject.noun))

    def resolve(self, phrase: Entity, may_be_subject: bool) -> Entity:
        """Return the entity that a noun phrase refers to, which may have been mentioned before.

        Args:
            phrase: The noun phrase that was just taken.
            may_be_subject: Whether it stands where the subject could be named again.
        """
        earlier = None
        if phrase is self.subject_phrase or self._repeats_subject(phrase, may_be_subject):
            earlier = self.subject
        elif phrase.determiner in ("the", "this") and not phrase.claims:
            namesakes = [entity for entity in self.entities[1:] if entity.noun == phrase.noun]
            earlier = namesakes[-1] if namesakes else None
        if earlier is None:
            is_definite = phrase.determiner in ("the", "other") or phrase.count > 0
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

    def _repeats_subject(self, phrase: Entity, may_be_subject: bool) -> bool:
        if phrase.determiner == "other" or not (may_be_subject or phrase.determiner == "this"):
            return False
        was_named = bool(self.subject.noun_spans)
        is_complement = self.topic is self.subject and self.chunks[self.place - 2].kind == "be"
        is_second = phrase.determiner == "a" and was_named and not is_complement
        if (not phrase.noun or self.names_subject(phrase)) and not is_second:
            return True
        # 'A nightstand. The stand is by the bed.'
        is_related = bool(head_nouns(phrase.noun) & related_nouns(self.subject.noun))
        is_definite = phrase.determiner in ("the", "this") and was_named
        is_distinct = any(entity.noun == phrase.noun for entity in self.entities[1:])
        return is_related and (is_complement or is_definite) and not is_distinct

    def add_attributes(self, entity: Entity, attributes: list[Claim]) -> None:
        """Claim some `attributes` of an `entity`, or deny them after a negation."""
        for attribute in attributes:
            is_ambiguous = entity is self.anchor and entity is not self.subject
            claim = attribute._replace(is_negated=self.is_negated, is_ambiguous=is_ambiguous)
            entity.claims.append(claim)
        if attributes:
            self.is_negated = False

    def add_relation(
        self, first: Chunk, relation: str, anchors: tuple[Entity, ...], wording: str = ""
    ) -> None:
        """Claim a relation of the last anchor, or else of the topic.

        Args:
            first: The chunk with which the claim starts.
            relation: Its relation.
            anchors: What it relates to.
            wording: Its words before the anchors.
        """
        source = self.anchor or self.topic
        if source in anchors:
            source = self.topic
        claim = Claim(
            relation=relation,
            anchors=anchors,
            wording=wording,
            span=self.span_from(first),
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


def _new_subject(phrase: Entity | None, antecedent: Entity | None) -> Entity:
    """An entity with no claims yet: the noun of `antecedent`, in the number of `phrase`."""
    subject = Entity()
    if antecedent:
        subject = replace(antecedent, claims=[], modifiers=[], noun_spans=[])
    if phrase is None:
        return subject
    if subject.noun and subject.is_plural and not phrase.is_plural:
        subject.noun = (*subject.noun[:-1], singular(subject.noun[-1]))
    if not subject.noun and phrase.placeholder == "object":
        subject.noun = ("object",)  # some detectors have a class of that name
    subject.is_plural = phrase.is_plural
    subject.count = phrase.count
    return subject
