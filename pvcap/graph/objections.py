"""The lenient check of people's sentences."""

from typing import Literal

import numpy as np

from pvcap.graph.grounding import Ranking
from pvcap.graph.naming import NameMatch, match_name
from pvcap.graph.scorer import PLAUSIBILITY, RANKING
from pvcap.graph.verification import Verifier
from pvcap.text.claims import Claim, Description
from pvcap.text.nouns import FURNITURE, KNOWN_NOUNS, OFTEN_MISSED, head_nouns, name_words

Objection = Literal["subject", "neighbour", "relation"]
"""What can be wrong with a sentence."""

_MERELY_NEAR = frozenset(["next", "near", "at", "around", "facing", "with", "mentioned"])
_MIN_PLAUSIBILITY = -0.8  # the log-odds that the sentence was said of this object, in this room
_MAX_DEFICIT = 1.5  # in log-probability, below the mean of the object's namesakes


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


def find_objection(ranking: Ranking, row: int, verifier: Verifier) -> Objection | None:
    """Return what is wrong with the claims of a sentence, or None.

    Args:
        ranking: The sentence's scores.
        row: The object that it should describe, which is among the candidates.
        verifier: The judge of claims about the scene.
    """
    for claim in ranking.description.subject.claims:
        if verifier.rules_out(claim, row):
            return _kind(claim)

    terms = [t for t in ranking.terms if t.claim is None or t.claim.relation != "colour"]
    claims = [term.claim for term in terms if term.claim]
    if not claims:
        return None
    candidates = ranking.candidates
    is_row = candidates.rows == row
    plausibility = sum(term.scores[is_row, PLAUSIBILITY][0] for term in terms)
    scores = np.array([term.scores for term in terms if term.claim])
    if plausibility < _MIN_PLAUSIBILITY:
        return _kind(claims[scores[:, is_row, PLAUSIBILITY].argmin()])

    is_namesake = (candidates.log_likelihoods == candidates.log_likelihoods[is_row]) & ~is_row
    if is_namesake.any():
        deficits = scores[:, is_namesake, RANKING] - scores[:, is_row, RANKING]
        if np.log(np.exp(deficits.sum(axis=0)).mean()) > _MAX_DEFICIT:
            return _kind(claims[deficits.mean(axis=1).argmax()])
    return None


def _kind(claim: Claim) -> Objection:
    return "neighbour" if claim.relation in _MERELY_NEAR else "relation"
