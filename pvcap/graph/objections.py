"""The lenient check of people's sentences.

A logistic regression tells a sentence on its own object from one that was moved to a namesake.
`python -m benchmarks.objection_fit` fits its weights and its thresholds.
"""

from collections.abc import Mapping
from functools import cache
from typing import Literal, NamedTuple

from pvcap.graph.naming import NameMatch, match_name
from pvcap.graph.objection_features import (
    Features,
    MeasuredSentence,
    NeighbourRates,
    is_superlative,
)
from pvcap.graph.relations import FALSE
from pvcap.graph.scorer import load_weights
from pvcap.text.claims import Claim, Description
from pvcap.text.nouns import FURNITURE, KNOWN_NOUNS, OFTEN_MISSED, head_nouns, name_words

Objection = Literal["subject", "neighbour", "relation"]
"""What can be wrong with a sentence."""

_MERELY_NEAR = frozenset(["next", "near", "at", "around", "facing", "with", "mentioned"])
_MAX_SUPERLATIVE_DEFICIT = 1.2  # in log-probability, below the best namesake
_MAX_SIMPLE_CLAIMS = 2  # a sentence with more is too often misread for one rule to reject it


class ObjectionModel(NamedTuple):
    """The fitted part of the check."""

    weights: Mapping[str, float]
    """For each feature, by name."""
    neighbour_rates: NeighbourRates
    """How often each kind of anchor is near each kind of object."""
    threshold: float
    """The log-odds below which a sentence is rejected."""
    complete_threshold: float
    """The same, for a scene in which every object has its whole box."""

    def log_odds(self, features: Features) -> float:
        """Return how much some `features` speak for a sentence being about its object."""
        weights = self.weights
        return sum(weights.get(name, 0) * value for name, value in features.items())


@cache
def default_objection_model() -> ObjectionModel:
    """Return the model that ships with the package."""
    return ObjectionModel(**load_weights()["objections"])


def misnames(description: Description, name: str, is_complete: bool) -> bool:
    """Return whether a `description` has the wrong subject for an object of the class `name`.

    People are loose about small things, so unless the scene `is_complete` only furniture counts.
    """
    noun = description.subject.noun
    heads = head_nouns(noun)
    name_heads = head_nouns(name_words(name))
    if not (heads & KNOWN_NOUNS and name_heads & KNOWN_NOUNS):
        return False
    level = match_name(noun, name)
    if is_complete:
        return level in (NameMatch.PARTIAL, NameMatch.NONE)
    is_plain = bool((heads | name_heads) & FURNITURE) and not heads & OFTEN_MISSED
    return level == NameMatch.NONE and is_plain


def broken_rule(
    description: Description, measured: MeasuredSentence, is_complete: bool
) -> Objection | None:
    """Return what is so plainly wrong with a sentence that nothing else makes up for it, or None.

    Args:
        description: The parsed sentence.
        measured: What the boxes show about it.
        is_complete: Whether every object has its whole box. If not, most rules hold only for a
            short sentence that the parser understood in full.
    """
    is_simple = description.is_complete and len(measured.claims) <= _MAX_SIMPLE_CLAIMS
    is_strict = is_simple or is_complete
    is_outscored = is_strict and measured.deficit > _MAX_SUPERLATIVE_DEFICIT
    for measured_claim in measured.claims:
        claim = measured_claim.claim
        if is_strict and measured_claim.is_ruled_out:
            return _kind(claim)
        is_elsewhere_in_row = claim.relation == "end" and measured_claim.verdict == FALSE
        is_unique = is_superlative(claim, description.facing is not None)
        if is_unique and (is_outscored or is_elsewhere_in_row):
            return "relation"
    return None


def find_objection(
    description: Description, measured: MeasuredSentence, model: ObjectionModel, is_complete: bool
) -> Objection | None:
    """Return what is wrong with the claims of a sentence, or None.

    Args:
        description: The parsed sentence.
        measured: What the boxes show about it.
        model: Weighs that evidence. The claim that weighs least takes the blame.
        is_complete: Whether every object has its whole box.
    """
    if measured.is_unknowable:
        return None
    objection = broken_rule(description, measured, is_complete)
    if objection is not None:
        return objection
    claim_log_odds = [model.log_odds(claim.features) for claim in measured.claims]
    threshold = model.complete_threshold if is_complete else model.threshold
    if model.log_odds(measured.features) + sum(claim_log_odds) >= threshold:
        return None
    return _kind(measured.claims[claim_log_odds.index(min(claim_log_odds))].claim)


def _kind(claim: Claim) -> Objection:
    return "neighbour" if claim.relation in _MERELY_NEAR else "relation"
