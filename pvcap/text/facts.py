"""Whether a sentence can be true of an object, given the names and boxes of all in its scene."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pvcap.errors import PvcapError
from pvcap.text.claims import Claim, Thing
from pvcap.text.layout import STRICT, Layout
from pvcap.text.nouns import (
    FURNITURE,
    KNOWN,
    NAMED_BY_CLASS,
    OFTEN_MISSED,
    PARTS,
    SELDOM_MISSED,
    callings,
    heads,
    noun_at,
    singular,
    untold,
)
from pvcap.text.reading import read
from pvcap.text.sides import mirror_tokens
from pvcap.text.tokens import tokenize

Objection = Literal["subject", "neighbour", "relation"]

MAX_OBJECTS = 2_000

_MERELY_NEAR = frozenset(["beside", "near", "around", "facing", "with"])
_VAGUE = frozenset(["around", "facing", "with", "across"])
_CHOOSING = frozenset(
    ["closest", "farthest", "leftmost", "rightmost", "inner", "outer", "wallward"]
)
_MARKED = (KNOWN - PARTS - OFTEN_MISSED) | NAMED_BY_CLASS
_SLIP = 0.015  # the odds that a claim is misspoken or misread
_SLACK = 1.5  # on gaps, in a real scan, where a box holds only the part that was seen
_TRIED = 3  # neighbours, to mend a sentence
# These are misfits, as in `Layout`.
_CLEARLY = 0.35  # by which the others of its name must do better
_OTHER_NAME = 1.5  # of an anchor, where another has the very noun; again, the very adjectives
_UNMARKED = 1.5  # the most, where the thing that was meant may have no box
_OF_ANCHOR = 2.0  # the most, for each claim about an anchor


def contradicts(
    sentence: str, index: int, names: Sequence[str], boxes: np.ndarray | Sequence[Sequence[float]]
) -> bool:
    """Whether the boxes rule out the sentence for object `index`, or show that it means another.

    `names` are plain, such as 'office chair', and `boxes` are (K, 6) in metres, with z up.
    What it cannot judge, such as a colour, does not count.
    """
    return Facts(names, boxes).objection(tokenize(sentence), index) is not None


class Facts:
    """One scene, to judge many sentences against."""

    def __init__(
        self,
        names: Sequence[str],
        boxes: np.ndarray | Sequence[Sequence[float]],
        complete: bool = False,
    ) -> None:
        """If it is `complete`, as a pseudo frame is, not even a small thing lacks its box."""
        boxes = np.asarray(boxes, float)
        if boxes.shape != (len(names), 6) or not np.isfinite(boxes).all():
            raise PvcapError(f"Give {len(names)} finite boxes of 6 numbers, one for each name.")
        if len(names) > MAX_OBJECTS:
            raise PvcapError(f"A scene may have {MAX_OBJECTS:,} objects, not {len(names):,}.")
        self._names, self._layout, self._complete = np.array(names), Layout(boxes), complete
        self._words = [[*map(singular, tokenize(name.replace("_", " ")))] for name in names]
        self._called = dict[tuple[str, ...], tuple[np.ndarray, np.ndarray]]()

    def objection(self, tokens: Sequence[str], index: int) -> Objection | None:
        """What is wrong: its `subject`, a `neighbour` that is not near, or another `relation`."""
        if not 0 <= index < len(self._names):
            raise PvcapError(f"There is no object {index} among {len(self._names)}.")
        (subject, topics), name = read(tuple(tokens)), self._names[index]
        if subject.noun and (own := callings(name)) and subject.noun not in own:
            if own & topics and not self._complete:  # people may start with something else
                subject = read(tuple(tokens), min(own & topics)).subject
            elif self._misnames(subject, name):
                return "subject"
        wrong = next((claim for claim in subject.claims if self._rules_out(claim, index)), None)
        if wrong := wrong or self._fits_others(subject.claims, index):
            return "neighbour" if wrong.relation in _MERELY_NEAR else "relation"
        return None

    def mended(self, tokens: Sequence[str], index: int) -> tuple[str, ...] | None:
        """The sentence about the nearest object that makes it true, if it names one neighbour."""
        own, (before, after) = np.array([index]), _around_neighbour(tuple(tokens))
        for row in self._layout.nearest(index)[:_TRIED] if before else ():
            other = ["other"] * (self._names[row] == self._names[index] and before[-1] == "the")
            named = (*before, *other, *tokenize(self._names[row].replace("_", " ")), *after)
            for said in (named, mirror_tokens(named)) if heads(self._names[row]) else ():
                claims = [claim for claim in read(said or ()).subject.claims if claim.things]
                fits = claims and sum(self._misfit(claim, own)[0] for claim in claims) <= _CLEARLY
                if said and fits and not self.objection(said, index):
                    return said
        return None

    def _misnames(self, subject: Thing, name: str) -> bool:
        """People are loose about small things, and may name a part, as in 'a toilet seat'."""
        partly = "of" in subject.words or callings(name) & {*map(singular, subject.words)}
        plain = subject.noun not in OFTEN_MISSED and FURNITURE & {subject.noun, *heads(name)}
        return self._complete or bool(plain and not partly)

    def _rules_out(self, claim: Claim, index: int) -> bool:
        sides = []
        for thing in claim.things if claim.relation in STRICT else ():
            anchors, _ = self._anchors(thing)
            others, certain = anchors[anchors != index], self._complete and thing.noun in KNOWN
            if len(others) and (certain or thing.noun in _MARKED):
                sides.append(others)
            elif certain or (thing.noun in SELDOM_MISSED and len(anchors) == 0):
                return True
        if claim.relation == "between" and len(sides) == 1 and len(sides[0]) > 1:
            sides *= 1 + (len(claim.things) == 1 and claim.things[0].plural)
        return not self._layout.allows(
            claim.relation, index, sides, 1 if self._complete else _SLACK
        )

    def _fits_others(self, claims: Sequence[Claim], index: int) -> Claim | None:
        """If the others of its name are likelier, on average: the claim that most makes them so."""
        rows = np.flatnonzero(self._names == self._names[index])
        if len(rows) == 1 or not claims:
            return None
        misfits = -np.log(_SLIP + np.exp([-self._misfit(claim, rows) for claim in claims]))
        leads = misfits[:, rows == index] - misfits[:, rows != index]
        if np.logaddexp.reduce(leads.sum(axis=0)) - np.log(len(rows) - 1) <= _CLEARLY:
            return None
        return claims[leads.mean(axis=1).argmax()]

    def _anchors(self, thing: Thing) -> tuple[np.ndarray, np.ndarray]:
        """The rows that it may mean, and the misfit of their names."""
        if (key := (noun := thing.noun, *thing.words)) not in self._called:
            unnamed, said = noun in KNOWN - NAMED_BY_CLASS, {*map(singular, thing.words)}
            found = [
                (row, noun in heads(name) or noun in words, len(words) > 1 and said >= {*words})
                for row, (name, words) in enumerate(zip(self._names, self._words, strict=True))
                if noun in callings(name) or noun in words[-1:] or (unnamed and untold(name))
            ]
            rows, by_noun, in_full = np.array(found, int).reshape(-1, 3).T
            outdone = (own.max(initial=0) - own for own in (by_noun | in_full, in_full))
            self._called[key] = rows, _OTHER_NAME * np.add(*outdone)
        return self._called[key]

    def _candidates(self, thing: Thing, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its anchors, and for (rows, anchors) the misfit of all that is said of it."""
        anchors, misfits = self._anchors(thing)
        misfits = np.where(rows[:, None] == anchors, np.inf, misfits)
        for claim in thing.claims if len(anchors) else ():
            own = np.minimum(self._misfit(claim, anchors), _OF_ANCHOR)
            if claim.loose:  # nobody chooses among one
                share = 0.1 if claim.relation in _CHOOSING and len(anchors) == 1 else 0.5
                of_rows = np.exp(-self._misfit(claim, rows))[:, None]
                own = -np.log(share * np.exp(-own) + (1 - share) * of_rows)
            misfits += np.minimum(own - own.min(), _OF_ANCHOR)
        return anchors, misfits

    def _misfit(self, claim: Claim, rows: np.ndarray) -> np.ndarray:
        """(rows,)."""
        if not claim.things:
            return self._layout.place(claim, rows)
        relation, thing = claim.relation, claim.things[-1]
        sides = [self._candidates(own, rows) for own in claim.things]
        if not (sides := [side for side in sides if np.isfinite(side[1]).any(axis=1).all()]):
            said = [self._misfit(own, rows) for own in thing.claims if own.loose and own.things]
            return np.minimum(sum(said, np.zeros(len(rows))), _OF_ANCHOR)
        anchors, misfits = sides[-1]
        if relation in ("closest", "farthest"):
            return self._outdone(claim, self._layout.remoteness(rows, anchors), 2 * misfits)
        both = relation in ("between", "middle") and (len(sides) > 1 or thing.plural)
        if both and np.isfinite(own := self._layout.between(rows, sides[0], sides[-1])).all():
            return own
        own = self._layout.misfit(relation, rows, anchors)
        unmarked = not self._complete and (thing.noun in OFTEN_MISSED or thing.noun not in KNOWN)
        if unmarked or relation in _VAGUE:
            own = np.minimum(own, _UNMARKED)
        return (own + misfits).min(axis=1)

    @staticmethod
    def _outdone(claim: Claim, metres: np.ndarray, misfits: np.ndarray) -> np.ndarray:
        if claim.relation == "farthest":
            return (2.5 * (metres.max(axis=0) - metres) + misfits).min(axis=1)
        far = (2 * metres + misfits).min(axis=1)
        return abs(far - np.sort(far)[min(claim.rank, len(far) - 1)])


def _around_neighbour(tokens: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words before the one neighbour that it names, and those after. Else both are empty.

    A neighbour that is described does not count, since another would not fit that.
    """
    things = [thing for claim in read(tokens).subject.claims for thing in claim.things]
    if len(things) == 1 and not things[0].claims:
        words, end = things[0].words, things[0].end
        bare = noun_at(words, 1 + ("other" in words))
        if words[0] in ("the", "a") and bare == (things[0].noun, len(words)):
            return tokens[: end - len(words) + 1], tokens[end:]
    return (), ()
