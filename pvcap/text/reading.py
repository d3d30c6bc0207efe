"""From a description's phrases to its claims, by a small grammar that passes over all else."""

from functools import lru_cache
from typing import NamedTuple

from pvcap.text.claims import INVERSE, NUMBERS, QUALITY_OF, RANKS, SIDES, Claim, Thing, place_in
from pvcap.text.nouns import PARTS, SPACES, callings, singular
from pvcap.text.phrases import RELATIONS, Phrase, sentences

_INDEFINITE = {"a", "an", "another", "other", "similar", "identical", "some", "one", "more"}
_MOVING = {"enter", "entering", "enters", "walk", "walking", "come", "coming", "turn", "sit"}
_PARTS_OF = "corner", "left", "right", "end", "middle", "near", "front", "on"
_OUTWEIGHS = {"closest": ("beside", "on"), "across": ("end", "front", "near")}
_LEVEL = "door", "rack", "rod", "bar", "rail", "rug", "mat"  # what is on these is no higher
_DEEPEST = 6


class Reading(NamedTuple):
    subject: Thing
    """With all that is said of it. Its noun is empty if it is never named."""
    topics: set[str]
    """The other nouns that a clause is about, or opens with."""


@lru_cache(4096)
def read(tokens: tuple[str, ...], noun: str = "") -> Reading:
    """The subject is the first thing named, unless its `noun` is given."""
    reading, moving = Reading(Thing(noun), set()), not _MOVING.isdisjoint(tokens)
    for number, sentence in enumerate(sentences(tokens)):
        _Sentence(reading, number == 0, moving).read(sentence)
    return reading


class _Sentence:
    """Takes phrase after phrase, and adds each claim to the thing that it is about."""

    def __init__(self, reading: Reading, first: bool, moving: bool) -> None:
        """A speaker who is `moving` has a left and a right that cannot be told."""
        (self._subject, self._topics), self._first, self._moving = reading, first, moving
        self._topic: Thing | None = None  # what the clause is about, once it has said
        self._last: Thing | None = None  # just named, so the next phrase may go on about it
        self._holder = self._subject  # what `last` was said of
        self._strangers = list[Thing]()  # topics that have not been placed against the subject
        self._walls = list[Thing]()  # as in 'the wall with the window'
        self._relation = ""  # waits for its noun
        self._previous = ""  # the relation that an 'and' would repeat
        self._fronted = ""  # after 'on it', this waits for 'is a lamp'
        self._side = ""  # as in 'the left corner of'
        self._sure = False  # after 'that is', the next claim is of `last` alone
        self._denied = self._joined = False
        self._rank = self._depth = 0
        self._ahead = list[Phrase]()

    def read(self, sentence: list[Phrase]) -> None:
        for phrase in sentence if self._first else ():
            if phrase.words[0] == "this" and phrase.noun not in SPACES and not self._subject.noun:
                self._name_subject(Thing(phrase.noun, phrase.words))
        for k, phrase in enumerate(sentence):
            self._ahead = sentence[k + 1 : k + 2] or [phrase]
            self._take(phrase)
        for claim in (claim for wall in self._walls for claim in wall.claims):
            self._strangers += claim.things
        self._subject.claims += [Claim("around", (thing,)) for thing in self._strangers]

    def _take(self, phrase: Phrase) -> None:
        kind = phrase.kind
        if kind == "noun":
            self._noun(phrase)
        elif kind == "words":
            self._words(phrase)
        elif kind in RELATIONS:
            self._relate(phrase)
        elif kind == "its":
            self._of_it("left" if "left" in phrase.words else "right")
        elif kind == "it" and self._relation:
            self._of_it(self._relation)
        elif kind == "from":
            self._relation = self._relation or "around"
        elif kind == "not":
            self._denied = True
        elif kind == "that":
            self._sure = self._last is not None
        else:
            self._turn(kind)

    def _relate(self, phrase: Phrase) -> None:
        """Of relations in a row, as in 'at the end of', the last mostly counts."""
        if self._relation in ("corner", "end"):
            self._dangle()
        self._denied |= self._relation == "farthest" and phrase.kind in ("corner", "middle", "end")
        if phrase.kind not in _OUTWEIGHS.get(self._relation, ()):
            self._relation = phrase.kind
        if phrase.words[0] in ("has", "have") and not self._sure:
            self._last = None
        if phrase.kind == "corner" and phrase.words[-1] != "of":
            self._dangle()

    def _turn(self, kind: str) -> None:
        """At 'and', 'is', 'it', 'there' or a stop, the talk goes back to the topic."""
        self._dangle()
        if kind == "it":
            self._topic = self._subject
        elif kind == "there" and not self._fronted:
            self._topic = None
        if kind != "is" or not self._sure:
            self._previous = self._previous if kind == "and" else ""
            self._last, self._sure = None, False
        self._denied &= kind == "is"

    def _dangle(self) -> None:
        """A relation that no noun follows."""
        relation, self._relation = self._relation, ""
        if relation == "corner":
            self._say(Claim("corner"))
        elif relation in ("above", "under", "left", "right", "behind", "near", "front") or (
            relation == "on" and self._unplaced()
        ):
            self._of_it(relation)

    def _unplaced(self) -> Thing | None:
        """The lamp of 'with a lamp' or 'there is a lamp', which 'on it' may follow."""
        held = self._last if self._previous == "with" else None
        return held or (self._topic if self._topic in self._strangers else None)

    def _say(self, claim: Claim) -> None:
        if not self._denied and not (self._moving and claim.relation in SIDES):
            loose = self._last is not None and not self._sure and claim.relation != "with"
            (self._last or self._topic or self._subject).claims.append(claim._replace(loose=loose))

    def _of_it(self, relation: str) -> None:
        """As in 'a lamp on it', or 'on it is a lamp'."""
        inverse, self._relation = INVERSE.get(relation, "near"), ""
        thing = self._unplaced() or (self._last if self._joined else None)
        if thing is None:
            self._fronted = inverse if self._last is None else self._fronted
            return
        holder = self._subject if thing is self._topic else self._holder
        self._strangers = [own for own in self._strangers if own is not thing]
        holder.claims = [claim for claim in holder.claims if thing not in claim.things]
        if thing.noun and not self._denied:
            holder.claims.append(Claim(inverse, (thing,)))
        self._last, self._previous = None, "with"

    def _qualities(self, words: tuple[str, ...]) -> list[Claim]:
        found = [QUALITY_OF[word] for word in words if word in QUALITY_OF]
        if SIDES.keys() & found:  # 'the top left' may be as the room looks from above
            found = [own for own in found if own not in ("upper", "lower", "outer", "inner")]
        if ranks := [RANKS[word] for word in words if word in RANKS]:
            self._rank = ranks[0]
        claims = [Claim(own, rank=self._rank * (own in SIDES)) for own in found]
        if ranks and self._ahead[0].kind not in ("closest", "farthest"):
            claims.append(Claim("outer", rank=self._rank))
        return [claim for claim in claims if not (self._moving and claim.relation in SIDES)]

    def _words(self, phrase: Phrase) -> None:
        """Adjectives, a side, or a noun that is not known."""
        relation, words, [ahead] = self._relation, phrase.words, self._ahead
        modify = ahead.kind in _PARTS_OF and ahead.words[0] not in ("on", "near", "by", "in")
        if relation and modify and len(words) < 4 and words[0] in ("the", "a"):  # the far corner
            self._side = next((word for word in words if word in ("left", "right")), "")
            return
        listed = not relation and self._previous == "with" and words[0] in _INDEFINITE
        if listed or words[-1] in ("the", "a"):
            return
        thing = Thing(singular(words[-1]), words, phrase.end, self._qualities(words))
        placed = words[-1] in ("side", "one", "most", "far", *QUALITY_OF)
        head = words[-2] if len(words) > 1 and words[-1] in ("one", "ones") else words[-1]
        another = head in ("other", "another", "others") or (relation and head in NUMBERS)
        if another and self._subject.noun:
            self._noun(phrase._replace(words=("other", *words), noun=self._subject.noun))
            return
        if relation and not placed:
            self._ground(thing)
            return
        self._relation, sides = "", [SIDES[c.relation] for c in thing.claims if c.relation in SIDES]
        opens = self._last is None and ahead.kind in ("is", "there")
        if relation in ("facing", "with", "across"):
            return
        if relation and sides and (opens or self._unplaced()):
            self._of_it(sides[0])
        elif relation and words[-1] == "top" and self._unplaced():
            self._of_it("on")
        else:
            for claim in thing.claims:
                self._say(claim)

    def _noun(self, phrase: Phrase) -> None:
        subject, words, ahead = self._subject, phrase.words, self._ahead[0].kind
        adjectives = self._qualities(words[: -1 - phrase.noun.count("_")])
        thing = Thing(phrase.noun, words, phrase.end, adjectives)
        same = thing.noun in callings(subject.noun) and _INDEFINITE.isdisjoint(words)
        same = same and (not thing.plural or (subject.plural and NUMBERS.isdisjoint(words)))
        opens = self._topic is None and ahead in ("is", "there", "and")
        if self._relation == "closest" and ahead == "from" and words[0] not in ("the", "a"):
            self._new_topic(thing, same)  # the closest chair to
        elif self._relation and same and (opens or self._unplaced() or "this" in words):
            self._of_it(self._relation)
        elif self._relation == "near" and same and self._topic is None:  # the back of the chair
            self._relation, self._topic = "", subject
        elif self._relation:
            self._ground(thing)
        elif self._fronted:
            self._topics.add(thing.noun)
            self._relation, self._fronted = self._fronted, ""
            self._topic, self._last = subject, None
            self._ground(thing)
        elif self._last is not None and "of" in words:
            self._relation = "with"
            self._ground(thing)
        elif self._previous and ahead != "is" and (not same or self._previous == "between"):
            self._relation = self._previous
            self._ground(thing, joined=True)
        elif thing.noun not in SPACES:
            self._new_topic(thing, same)
        elif self._topic is None and ahead == "is":
            self._topic = Thing()
        elif "of" in words:  # the leftmost of a row
            subject.claims += thing.claims

    def _new_topic(self, thing: Thing, same: bool) -> None:
        subject, self._last = self._subject, None
        names = not subject.noun and (self._first or thing.words[0] in ("the", "this"))
        called = self._topic is subject and self._ahead[0].kind != "is"  # it is a chair
        if same or called or (names and self._topic is None):
            self._topic = subject
            if not self._denied:
                self._name_subject(thing)
                subject.claims += thing.claims
            return
        self._topic = thing
        self._topics.add(thing.noun)
        if not self._denied and thing.noun not in PARTS:
            self._strangers.append(thing)

    def _name_subject(self, thing: Thing) -> None:
        if not self._subject.noun:
            self._subject.noun, self._subject.words = thing.noun, thing.words

    def _ground(self, thing: Thing, joined: bool = False) -> None:
        """The thing that the waiting relation leads to. It may be `joined` to the last by 'and'."""
        relation, self._relation, ahead = self._relation, "", self._ahead[0].kind
        relation = "beside" if relation == "on" and thing.noun in _LEVEL else relation
        if joined:
            self._last = None if self._holder in (self._topic, self._subject) else self._holder
        self._depth = self._depth + 1 if self._last else 0
        self._holder = holder = self._last or self._topic or self._subject
        if thing.noun in SPACES:
            if place := place_in(relation, thing.noun):
                self._say(Claim(place))
            lists = thing.noun == "wall" and relation in ("between", "beside", "near")
            self._previous = relation if lists else ""
            self._denied = self._sure = self._joined = False
            if ahead in ("with", "that"):
                self._last = Thing()
                self._walls.append(self._last)
            return
        if (
            joined
            and holder.claims
            and (open_ := holder.claims[-1]).relation == relation == "between"
        ):
            holder.claims[-1] = open_._replace(things=(open_.things[0], thing))
        elif self._depth < _DEEPEST and not (relation == "with" and thing.noun in PARTS):
            if self._side and relation in ("corner", "end", "near"):
                self._say(Claim(self._side, (Thing(thing.noun, thing.words, thing.end),)))
            self._say(Claim(relation, (thing,), self._rank * (relation == "closest")))
        if self._topic is None:
            self._topics.add(thing.noun)
        self._last, self._previous, self._joined = thing, relation, joined
        self._side, self._sure = "", False
        self._denied &= ahead == "its" or ahead in RELATIONS
