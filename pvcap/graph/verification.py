"""Judging a sentence's claims by rule, in three-valued logic."""

import numpy as np

from pvcap.graph.evidence import ATTRIBUTE_PROPERTIES
from pvcap.graph.features import PROPERTIES, SceneFeatures
from pvcap.graph.naming import NameMatch, match_name
from pvcap.graph.relations import FALSE, TRUE, UNSURE, RelationRules, verdicts
from pvcap.text.claims import Claim, Description, Entity
from pvcap.text.colour_names import COLOUR_NAMES
from pvcap.text.nouns import OFTEN_MISSED, SELDOM_MISSED, SPACES, head_nouns

SIZES = frozenset(["large", "small", "tall", "short", "long", "narrow"])
"""Attributes that compare an object with its namesakes."""

_ORDERING = SIZES | {"closest", "farthest", "top", "bottom", "middle", "end"}
_NEVER_RULED_OUT = ("closest", "farthest", "far", "mentioned", "with")
_TOUCHING_WORDS = ("against", "up against", "adjacent", "touch", "attached", "connected", "right")
_MIN_COLOUR_PROBABILITY = 0.35  # for a colour to be true
_MAX_WRONG_COLOUR_PROBABILITY = 0.02
_CLEAR_METRES = 0.1  # by which one object is closer than another
_CLEAR_SIZE = 0.6  # in the units of `SceneFeatures.properties`: 1.4 times the volume
_MAX_ROW_WIDTH = 0.4  # as a share of the spacing along the row
_MAX_PAIRS = 2_000  # of anchors, for 'between'
_SLACK = 1.5  # on gaps in a real scan, where a box holds only the part that was seen


class Verifier:
    """Judges claims about the K objects of a scene. Every verdict is (K,), as from `verdicts`.

    Args:
        scene: The scene's features.
        is_complete: Whether every object has a box, however small it is.
    """

    def __init__(self, scene: SceneFeatures, is_complete: bool) -> None:
        self.rules = RelationRules(scene.layout)
        self._scene = scene
        self._layout = scene.layout
        self.is_complete = is_complete
        self._levels: dict[tuple[str, ...], np.ndarray] = {}
        self._noun_verdicts: dict[tuple[tuple[str, ...], int, bool], np.ndarray] = {}

    def name_levels(self, noun: tuple[str, ...]) -> np.ndarray:
        """Return (K,) the `NameMatch` of a `noun` with each object's name."""
        if noun not in self._levels:
            names = self._layout.names
            levels = [
                match_name(noun, name) if noun else NameMatch.NARROWER for name in names.classes
            ]
            self._levels[noun] = np.array(levels, int)[names.class_ids]
        return self._levels[noun]

    def confirms(self, description: Description, row: int) -> bool:
        """Return whether all of a `description` is plainly true of the object in `row`."""
        subject = description.subject
        if not description.is_complete or description.facing or description.standing:
            return False
        if description.unknown_words or subject.modifiers or not self.is_named(subject, row):
            return False
        return not self.unconfirmed_claims(subject, row)

    def unconfirmed_claims(self, entity: Entity, row: int) -> list[Claim]:
        """Return the claims about an `entity` that are not plainly true of the object in `row`."""
        return [
            claim
            for claim, verdict in zip(entity.claims, self.judge(entity), strict=True)
            if verdict[row] != TRUE or not all(self._is_distinct(a, row) for a in claim.anchors)
        ]

    def _is_distinct(self, anchor: Entity, row: int) -> bool:
        """Whether an anchor says 'other' just where it should: a chair is by 'another chair'."""
        level = self.name_levels(anchor.noun)[row]
        if anchor.determiner == "other":
            return bool(level <= NameMatch.SIBLING)
        return bool(level > NameMatch.SYNONYM or anchor.determiner != "the" or anchor.claims)

    def confirms_placement(self, description: Description, row: int) -> bool:
        """Return whether all of a `description` but its colours is plainly true of `row`."""
        subject = description.subject
        levels = self.name_levels(subject.noun)
        claims = (claim for claim in subject.claims if claim.relation != "colour")
        is_true = all(self.judge_claim(claim, levels)[row] == TRUE for claim in claims)
        return is_true and not description.unattached and description.facing is None

    def is_named(self, entity: Entity, row: int) -> bool:
        """Return whether the noun and the number of an `entity` are true of the object in `row`."""
        if entity.is_plural and not self._layout.names.names[row].endswith("s"):
            return False
        return bool(self.name_levels(entity.noun)[row] <= NameMatch.BROADER)

    def judge(self, entity: Entity, is_rival: np.ndarray | bool = True) -> list[np.ndarray]:
        """Return the verdicts on each claim about an `entity`.

        A superlative is judged among the objects where the (K,) mask `is_rival` is true.
        """
        levels = np.where(is_rival, self.name_levels(entity.noun), NameMatch.NONE)
        results = {
            place: self.judge_claim(claim, levels)
            for place, claim in enumerate(entity.claims)
            if claim.relation not in _ORDERING
        }
        for verdict in list(results.values()):  # 'the taller red chair' has only red rivals
            levels = np.where(verdict == FALSE, NameMatch.NONE, levels)
        return [
            results[place] if place in results else self.judge_claim(claim, levels)
            for place, claim in enumerate(entity.claims)
        ]

    def judge_claim(self, claim: Claim, levels: np.ndarray) -> np.ndarray:
        """Return the verdicts on a `claim` about an entity whose noun has these (K,) `levels`."""
        if not claim.anchors:
            verdict = self._judge_attribute(claim, levels)
        elif claim.relation in ("closest", "farthest"):
            verdict = self._judge_distance(claim, levels)
        elif claim.relation == "between":
            verdict = self._judge_between(claim)
        else:
            anchors = self._anchor_verdicts(claim.anchors[0], levels)
            verdict = np.minimum(self.rules.holds(_rule_name(claim)), anchors).max(axis=1)
            if self.may_lack_box(claim.anchors[0]):
                verdict = np.maximum(verdict, UNSURE)
        return -verdict if claim.is_negated else verdict

    def rules_out(self, claim: Claim, row: int) -> bool:
        """Return whether a `claim` cannot hold of the object in `row`, even if loosely meant."""
        if claim.is_negated or claim.relation in _NEVER_RULED_OUT:
            return False
        slack = 1 if self.is_complete else _SLACK
        for anchor in claim.anchors:
            if self.may_lack_box(anchor) or (anchor.modifiers and not self.is_complete):
                continue
            is_anchor = self.name_levels(anchor.noun) < NameMatch.NONE
            if not is_anchor.any() and not self.is_complete:
                if head_nouns(anchor.noun) & SELDOM_MISSED:
                    return True
                continue
            is_anchor[row] = False
            is_out = self.rules.is_ruled_out(claim.relation, slack)[row, is_anchor].all()
            if is_out and (is_anchor.any() or self.is_complete):
                return True
        if claim.relation == "between" and len(claim.anchors) == 2:
            is_there = [(self.name_levels(a.noun) < NameMatch.NONE).any() for a in claim.anchors]
            return all(is_there) and bool(self._judge_between(claim)[row] == FALSE)
        return False

    def may_lack_box(self, entity: Entity) -> bool:
        """Return whether an `entity` can well be in the room although no box has its name."""
        heads = head_nouns(entity.noun)
        if not heads or not entity.is_known or heads & SPACES:
            return True
        return bool(heads & OFTEN_MISSED) and not self.is_complete

    def _anchor_verdicts(
        self, anchor: Entity, source_levels: np.ndarray | None = None
    ) -> np.ndarray:
        """(K,) whether each object is the anchor.

        With `source_levels` it is (K, K) or (K,): a claim that may be about either object is true
        if it is true of one.
        """
        verdict = self._judge_noun(anchor)
        if not anchor.claims:
            return verdict
        for claim, of_anchor in zip(anchor.claims, self.judge(anchor), strict=True):
            if claim.is_ambiguous and source_levels is not None:
                of_source = self.judge_claim(claim, source_levels)[:, None]
                if claim.relation in _ORDERING and (verdict > FALSE).sum(axis=-1).max() == 1:
                    of_anchor = of_source  # nobody chooses among one
                of_anchor = np.maximum(of_anchor, of_source)
            verdict = np.minimum(verdict, of_anchor)
        return verdict

    def _judge_noun(self, anchor: Entity) -> np.ndarray:
        """(K,) read-only: whether each object is the anchor, leaving aside the claims about it."""
        key = anchor.noun, anchor.count, bool(anchor.modifiers)
        if key not in self._noun_verdicts:
            levels = self.name_levels(anchor.noun)
            is_named = levels <= NameMatch.BROADER
            verdict = verdicts(is_named, levels == NameMatch.NONE)
            if is_named.any():  # 'the desk' is no table, if there is a desk
                verdict[levels > NameMatch.SIBLING] = FALSE
            if anchor.modifiers or anchor.count > is_named.sum():
                verdict = np.minimum(verdict, UNSURE)
            verdict.flags.writeable = False
            self._noun_verdicts[key] = verdict
        return self._noun_verdicts[key]

    def _judge_between(self, claim: Claim) -> np.ndarray:
        first = self._anchor_verdicts(claim.anchors[0])
        second = self._anchor_verdicts(claim.anchors[-1])
        is_pair = (first[:, None] > FALSE) & (second > FALSE) & ~np.eye(len(first), dtype=bool)
        firsts, seconds = np.nonzero(is_pair)
        if len(firsts) > _MAX_PAIRS:
            return np.zeros_like(first)
        table = self.rules.between(np.arange(len(first)), firsts, seconds)
        table = np.minimum(table, np.minimum(first[firsts], second[seconds]))
        is_open = any(self.may_lack_box(anchor) for anchor in claim.anchors)
        return table.max(axis=1, initial=UNSURE if is_open else FALSE)

    def _judge_distance(self, claim: Claim, levels: np.ndarray) -> np.ndarray:
        anchors = self._anchor_verdicts(claim.anchors[0])
        best = anchors.max()
        if best == FALSE:
            return anchors * (not self.may_lack_box(claim.anchors[0]))
        is_anchor = (anchors == best) & ~np.eye(len(anchors), dtype=bool)
        sign = 1 if claim.relation == "farthest" else -1
        by_centre, by_gap = (
            np.where(is_anchor.any(axis=1), sign * np.where(is_anchor, metres, 99).min(axis=1), -99)
            for metres in (self._layout.distances, self._layout.gaps)
        )
        verdict = _judge_rank(by_centre / _CLEAR_METRES, levels, claim.rank)
        gap_verdict = _judge_rank(by_gap / _CLEAR_METRES, levels, claim.rank)
        is_true = (verdict == TRUE) & (gap_verdict > FALSE) & _rivals(levels).any(axis=1)
        is_true &= claim.anchors[0].is_plural or (anchors == best).sum() == 1  # else which one?
        return np.minimum(verdicts(is_true, verdict + gap_verdict < UNSURE), best)

    def _judge_attribute(self, claim: Claim, levels: np.ndarray) -> np.ndarray:
        relation = claim.relation
        if relation == "colour":
            probabilities = self._scene.colour_probabilities
            stated = probabilities[:, COLOUR_NAMES.index(claim.wording)]
            is_true = (stated > _MIN_COLOUR_PROBABILITY) & self._scene.has_colour
            return verdicts(is_true, stated < _MAX_WRONG_COLOUR_PROBABILITY)
        if relation in SIZES:
            name, sign = ATTRIBUTE_PROPERTIES[relation]
            sizes = sign * self._scene.properties[:, PROPERTIES.index(name)] / _CLEAR_SIZE
            verdict = _judge_rank(sizes, levels, claim.rank)
            if not claim.wording.endswith(("er", "est")):  # several may be large
                verdict[(verdict == FALSE) & (_judge_rank(-sizes, levels, 0) != TRUE)] = UNSURE
            return np.where(_rivals(levels).any(axis=1), verdict, UNSURE)
        if relation in ("top", "bottom") and claim.wording.endswith(("er", "est")):
            heights = self._layout.centres[:, 2] / 0.25 * (1 if relation == "top" else -1)
            return np.where(
                _rivals(levels).any(axis=1), _judge_rank(heights, levels, claim.rank), 0
            )
        if relation in ("middle", "end") and not claim.wording.endswith(("room", "wall")):
            return self._judge_place_in_row(claim, levels)
        is_hung = claim.wording == "on wall"
        return self.rules.place("hung" if is_hung else relation)

    def _judge_place_in_row(self, claim: Claim, levels: np.ndarray) -> np.ndarray:
        """'The middle one' and 'the last' have a verdict only if all the namesakes form a row."""
        verdict = np.zeros(len(levels), np.int8)
        rows = np.flatnonzero(levels <= NameMatch.BROADER)
        if len(rows) < 3:
            return verdict
        offsets = self._layout.centres[rows] - self._layout.centres[rows].mean(axis=0)
        along, across, _ = (offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, ::-1]).T
        if np.abs(across).max() < _MAX_ROW_WIDTH * np.ptp(along) / len(rows):
            places = along.argsort().argsort()
            from_end = np.minimum(places, len(rows) - 1 - places)
            if claim.relation == "end":
                verdict[rows] = verdicts(from_end == claim.rank, True)
            else:
                verdict[rows] = verdicts(from_end == from_end.max(), from_end == 0)
        return verdict


def _rule_name(claim: Claim) -> str:
    """The rule for a claim, which its wording may narrow."""
    if claim.relation == "near" and claim.wording == "by":
        return "by"
    if claim.relation == "next" and claim.wording.startswith(_TOUCHING_WORDS):
        return "touching"
    return claim.relation


def _rivals(levels: np.ndarray) -> np.ndarray:
    """(K, K) whether the noun fits the column at least as well as the row."""
    fits = np.clip(levels, NameMatch.SYNONYM, NameMatch.GENERIC)
    is_rival = (fits <= fits[:, None]) & (levels < NameMatch.NONE)
    np.fill_diagonal(is_rival, False)
    return is_rival


def _judge_rank(measures: np.ndarray, levels: np.ndarray, rank: int) -> np.ndarray:
    """Whether exactly `rank` rivals have a higher measure, where 1 is a clear difference."""
    is_rival = _rivals(levels)
    differences = measures - measures[:, None]
    clearly_ahead = (is_rival & (differences > 1)).sum(axis=1)
    perhaps_ahead = (is_rival & (differences > -1)).sum(axis=1)
    is_true = (clearly_ahead == rank) & (perhaps_ahead == rank)
    return verdicts(is_true, (clearly_ahead > rank) | (perhaps_ahead < rank))
