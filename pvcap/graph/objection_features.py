"""The features from which `objections` decides whether a sentence can be about an object.

Changing any of them means running `python -m benchmarks.objection_fit` again.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pvcap.graph.grounding import Ranking
from pvcap.graph.layout import BoxLayout
from pvcap.graph.naming import NameMatch
from pvcap.graph.ranking import SELECTING
from pvcap.graph.relations import FALSE, TRUE
from pvcap.graph.scorer import PLAUSIBILITY, RANKING
from pvcap.graph.verification import Verifier
from pvcap.text.claims import Claim, Entity
from pvcap.text.nouns import (
    FURNITURE,
    OFTEN_MISSED,
    SELDOM_MISSED,
    head_noun,
    head_nouns,
    name_words,
)

Features = dict[str, float]
"""Values by name, mostly between -2 and 2. A feature that is left out is 0."""

NeighbourRates = Mapping[str, Mapping[str, float]]
"""For an anchor's head noun, how often one is near an object with each head noun, from 0 to 1."""

ANY_NOUN = "*"
"""In `NeighbourRates`, the key for the nouns that are not listed."""

MIN_RATE = 0.001
"""The least of the `NeighbourRates`, and that of an anchor that is not listed."""

NEIGHBOUR_METRES = 0.6
"""The widest gap between the footprints of two objects that count as near each other."""

_RELATIONS_BY_GROUP = {
    "adjacent": ("next", "at", "around"),
    "near": ("near", "with", "facing"),
    "vertical": ("on", "supports", "in", "above", "under"),
    "lateral": ("left", "right"),
    "depth": ("front", "behind", "fronted", "backed"),
    "between": ("between", "middle", "end"),
    "closest": ("closest",),
    "far": ("far", "farthest", "across", "averted"),
}
_GROUPS = {name: group for group, names in _RELATIONS_BY_GROUP.items() for name in names}
_PLACES = frozenset(["wall", "corner", "central", "floor"])
_ABSENT_METRES = 9.0  # the gap to an anchor that has no box
_FAR_METRES = 3.0  # all wider gaps count alike
_LOOSE_NAME_METRES = 0.6  # added to the gap of an anchor that the noun fits only loosely


class MeasuredClaim(NamedTuple):
    """What the boxes show about one claim, for one object."""

    claim: Claim
    """The claim."""
    features: Features
    """Its features."""
    verdict: int | None
    """The rules' verdict, or None if they were not asked."""
    is_ruled_out: bool
    """Whether it cannot hold, even if loosely meant."""
    is_unknowable: bool
    """Whether its anchor is not among the names, but may well be there all the same."""


class MeasuredSentence(NamedTuple):
    """What the boxes show about one sentence, for one object."""

    claims: list[MeasuredClaim]
    """Its claims, apart from colours."""
    features: Features
    """Those of the whole sentence."""
    deficit: float
    """By how much the best namesake outscores the object, in log-probability. At least 0."""

    @property
    def is_unknowable(self) -> bool:
        """Whether it makes no claim but about anchors that may be unlabelled."""
        return all(claim.is_unknowable for claim in self.claims)


def is_superlative(claim: Claim, has_viewpoint: bool) -> bool:
    """Return whether a claim can be true of only one of several namesakes.

    Args:
        claim: The claim.
        has_viewpoint: Whether the sentence says what its speaker faces, which settles a side.
    """
    is_side = has_viewpoint and claim.relation in ("left", "right") and not claim.anchors
    is_extreme = any(word.endswith("st") for word in claim.wording.split()[:1])
    return claim.relation in SELECTING and (claim.rank > 0 or is_side or is_extreme)


class SentenceMeasurer:
    """Measures sentences against the objects of one scene.

    Args:
        layout: The scene's geometry.
        verifier: The judge of claims about the scene.
        neighbour_rates: How often each kind of anchor is near each kind of object in real rooms.
    """

    def __init__(
        self, layout: BoxLayout, verifier: Verifier, neighbour_rates: NeighbourRates
    ) -> None:
        self._layout = layout
        self._verifier = verifier
        self._neighbour_rates = neighbour_rates

    def measure(self, ranking: Ranking, row: int) -> MeasuredSentence:
        """Return the features of a sentence and of its claims.

        Args:
            ranking: The sentence's scores.
            row: The object that it should describe, which is among the candidates.
        """
        description = ranking.description
        subject = description.subject
        levels = self._verifier.name_levels(subject.noun)
        place = ranking.candidates.rows.tolist().index(row)
        name_fits = ranking.candidates.log_likelihoods
        is_namesake = name_fits == name_fits[place]
        num_others = int(is_namesake.sum()) - 1

        claims = []
        anchor_nouns = set()
        total_scores = np.zeros(len(name_fits))
        for claim, evidence, scores in ranking.terms:
            if claim is None or claim.relation == "colour":
                continue
            total_scores += scores[:, RANKING]
            is_checkable = bool(evidence.factors[PLAUSIBILITY])
            is_direct = claim in subject.claims and claim.relation != "mentioned"
            verdict = None
            if is_direct and (is_checkable or claim.is_negated):
                verdict = int(self._verifier.judge_claim(claim, levels)[row])
            is_ruled_out = is_direct and self._verifier.rules_out(claim, row)
            features = {
                "ranking score": _clip(scores[place, RANKING], 6) / 3,
                "true": float(verdict == TRUE),
                "false": float(verdict == FALSE),
                "ruled out": float(is_ruled_out),
                "superlative": float(is_superlative(claim, description.facing is not None)),
                "rank beyond the namesakes": float(claim.rank > num_others),
            }
            plausibility = _clip(scores[place, PLAUSIBILITY], 4) / 2
            anchor = self._farthest_anchor(claim, row)
            if anchor is not None and head_noun(anchor.noun) in anchor_nouns:
                # An anchor that is missing or far is one mistake, however often it is named.
                features["repeated anchor"] = 1
                features["plausibility when repeated"] = plausibility
            else:
                features["plausibility"] = plausibility
                features["negative plausibility"] = min(plausibility, 0)
                features["direct"] = float(is_direct)
                if anchor is None:
                    features[f"attribute {_attribute_group(claim)}"] = 1
                else:
                    anchor_nouns.add(head_noun(anchor.noun))
                    features |= self._anchor_features(claim, anchor, row)
            if anchor is not None and not claim.is_negated:
                features |= self._direction_features(claim, anchor, row)
            is_unknowable = anchor is not None and self._may_be_unlabelled(anchor, row)
            claims.append(MeasuredClaim(claim, features, verdict, is_ruled_out, is_unknowable))

        deficits = total_scores[is_namesake] - total_scores[place]  # with the object's own 0
        log_mean_deficit = np.logaddexp.reduce(deficits) - math.log(len(deficits))
        features = {
            "bias": 1.0,
            "no namesakes": float(num_others == 0),
            "log namesakes": math.log1p(num_others) / 2,
            "mean deficit": _clip(deficits.sum() / max(num_others, 1), 5) / 2,
            "log mean exp deficit": _clip(log_mean_deficit, 5) / 2,
        }
        return MeasuredSentence(claims, features, float(deficits.max()))

    def _anchor_levels(self, anchor: Entity, row: int) -> np.ndarray:
        """(K,) the `NameMatch` of each object, where `row` cannot be its own anchor."""
        levels = self._verifier.name_levels(anchor.noun).copy()
        if not self._layout.names.has_fine_names:  # any of the 'others' may then be meant
            levels[levels == NameMatch.GENERIC] = NameMatch.PARTIAL
        levels[row] = NameMatch.NONE
        return levels

    def _may_be_unlabelled(self, anchor: Entity, row: int) -> bool:
        """Whether an anchor that no name fits may have no box, or be a nameless neighbour."""
        levels = self._verifier.name_levels(anchor.noun)
        if levels.min() < NameMatch.GENERIC:
            return False
        is_near = self._layout.floor_gaps[row] < NEIGHBOUR_METRES
        is_near[row] = False
        return self._verifier.may_lack_box(anchor) or NameMatch.GENERIC in levels[is_near]

    def _farthest_anchor(self, claim: Claim, row: int) -> Entity | None:
        """The anchor of a claim. Of the two for 'between', the farther tells more."""
        if len(claim.anchors) < 2:
            return claim.anchors[0] if claim.anchors else None

        def gap_to(anchor: Entity) -> float:
            is_anchor = self._anchor_levels(anchor, row) < NameMatch.GENERIC
            return self._layout.floor_gaps[row, is_anchor].min(initial=_ABSENT_METRES)

        return max(claim.anchors, key=gap_to)

    def _anchor_features(self, claim: Claim, anchor: Entity, row: int) -> Features:
        """Whether the anchor is there, how near it is, and how much of a coincidence that is."""
        levels = self._anchor_levels(anchor, row)
        best_level = int(levels.min())
        is_absent = best_level >= NameMatch.GENERIC
        may_be_anchor = levels < NameMatch.GENERIC
        floor_gaps = self._layout.floor_gaps[row]
        gap = floor_gaps[may_be_anchor].min(initial=_ABSENT_METRES)
        exact_gap = floor_gaps[levels <= NameMatch.NARROWER].min(initial=_ABSENT_METRES)
        gap_3d = self._layout.gaps[row, may_be_anchor].min(initial=_ABSENT_METRES)
        adjacency = math.exp(-gap / 0.3)
        nearness = math.exp(-gap)
        exact_nearness = math.exp(-exact_gap)

        noun = head_noun(anchor.noun)
        heads = head_nouns(anchor.noun)
        rates = self._neighbour_rates.get(noun, {})
        base_rate = rates.get(ANY_NOUN, MIN_RATE)
        object_noun = head_noun(name_words(self._layout.names.names[row]))
        surprise = -math.log(rates.get(object_noun, base_rate)) / 3
        # Annotators seldom label some things that people often mention, such as a tap.
        commonness = math.log(base_rate) / 2 + 2.5
        may_be_itself = self._verifier.name_levels(anchor.noun)[row] <= NameMatch.FAMILY
        num_anchors = int((levels <= NameMatch.SIBLING).sum())
        group = _GROUPS.get(claim.relation, "mentioned")

        features = {
            f"relation {group}": 1.0,
            "adjacency": adjacency,
            "adjacency in 3D": math.exp(-gap_3d / 0.3),
            "nearness": nearness,
            "exact nearness": exact_nearness,
            "exact adjacency": math.exp(-exact_gap / 0.3),
            f"adjacency for {group}": adjacency,
            f"nearness for {group}": nearness,
            "surprise": surprise,
            "near by surprise": surprise * math.exp(-exact_gap / NEIGHBOUR_METRES),
            "commonness": commonness,
            "far and common": commonness * (1 - exact_nearness),
            "far and furniture": bool(heads & FURNITURE) * (1 - nearness),
            "too few anchors": float(0 < num_anchors < max(anchor.count, 2 * anchor.is_plural)),
        }
        if is_absent:
            features["absent"] = 1
            features[f"absent for {group}"] = 1
            features["absent and common"] = commonness
            features["absent and seldom missed"] = float(bool(heads & SELDOM_MISSED))
            features["absent and often missed"] = float(bool(heads & OFTEN_MISSED))
            features["absent and unknown"] = float(not anchor.is_known)
            features["absent but for itself"] = float(may_be_itself)
            features[f"absent|{noun}"] = 2
        else:
            features["gap"] = min(gap, _FAR_METRES) / _FAR_METRES
            features["loose name"] = float(best_level >= NameMatch.SIBLING)
            features[f"near|{noun}" if gap < NEIGHBOUR_METRES else f"far|{noun}"] = 2
        return features

    def _direction_features(self, claim: Claim, anchor: Entity, row: int) -> Features:
        """Whether the object lies in the claimed direction from its likeliest anchor."""
        group = _GROUPS.get(claim.relation)
        if group not in ("lateral", "depth", "vertical") or claim.relation == "in":
            return {}
        layout = self._layout
        levels = self._anchor_levels(anchor, row)
        gaps = layout.gaps[row] + _LOOSE_NAME_METRES * (levels > NameMatch.NARROWER)
        gaps[levels >= NameMatch.GENERIC] = np.inf
        if gaps.min() == np.inf:
            return {}
        # Boxes that overlap all have a gap of 0, and then the nearer centre decides.
        anchor_row = (gaps + 1e-3 * layout.distances[row]).argmin()
        nearness = math.exp(-gaps[anchor_row])
        x, y, rise = layout.offsets[row, anchor_row].tolist()
        if group == "vertical":
            sign = 1 if claim.relation in ("on", "above") else -1
            shares = layout.footprint_shares
            overlap = max(shares[row, anchor_row], shares[anchor_row, row])
            return {"stacked as claimed": sign * math.tanh(rise / 0.3) * math.sqrt(overlap)}

        scale = nearness / math.sqrt(x * x + y * y + 0.01)
        front_x, front_y = layout.fronts[row].tolist()
        anchor_front_x, anchor_front_y = layout.fronts[anchor_row].tolist()
        if group == "depth":
            if claim.relation in ("front", "backed"):
                return {"ahead as claimed": scale * (x * anchor_front_x + y * anchor_front_y)}
            return {"ahead as claimed": -scale * (x * front_x + y * front_y)}
        sign = 1 if claim.relation == "left" else -1
        bearing = math.tanh(layout.bearings[row, anchor_row] / 15)
        return {
            "side from the room's middle": sign * nearness * bearing,
            "side facing the object": sign * scale * (front_y * x - front_x * y),
            "side facing the anchor": sign * scale * (anchor_front_y * x - anchor_front_x * y),
        }


def _attribute_group(claim: Claim) -> str:
    if claim.relation in _PLACES:
        return claim.relation
    if claim.relation in ("middle", "end"):
        return "in a row"
    return "selecting" if claim.relation in SELECTING else "other"


def _clip(value: float, limit: float) -> float:
    return max(-limit, min(float(value), limit))
