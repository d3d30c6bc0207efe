"""The lenient check of people's sentences."""

from typing import Literal

import numpy as np

from pvcap.graph.grounding import Ranking
from pvcap.graph.naming import NameMatch, match_name
from pvcap.graph.ranking import SELECTING
from pvcap.graph.relations import FALSE, TRUE, UNSURE
from pvcap.graph.scorer import PLAUSIBILITY, RANKING
from pvcap.graph.verification import Verifier
from pvcap.text.claims import Claim, Description
from pvcap.text.nouns import FURNITURE, KNOWN_NOUNS, OFTEN_MISSED, head_nouns, name_words

Objection = Literal["subject", "neighbour", "relation"]
"""What can be wrong with a sentence."""

_MERELY_NEAR = frozenset(["next", "near", "at", "around", "facing", "with", "mentioned"])
# Credits are roughly log-odds. These were chosen on ScanRefer's training sentences.
_VERDICT_CREDITS = {TRUE: 0.4, UNSURE: 0.0, FALSE: -0.8}
_MAX_SUPERLATIVE_DEFICIT = 1.2  # in log-probability, below the best namesake
_NAMESAKE_WEIGHT = 0.55
_MIN_CREDIT = -1.1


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

    Each claim gains or loses credit from the scorer and from the rules. The sentence also loses
    credit if it fits the object's namesakes better.

    Args:
        ranking: The sentence's scores.
        row: The object that it should describe, which is among the candidates.
        verifier: The judge of claims about the scene.
    """
    subject = ranking.description.subject
    levels = verifier.name_levels(subject.noun)
    place = np.flatnonzero(ranking.candidates.rows == row)[0]
    claims = []
    credits = []
    rankings = []
    for claim, evidence, scores in ranking.terms:
        if claim is None or claim.relation == "colour":
            continue
        credit = scores[place, PLAUSIBILITY]
        is_direct = claim in subject.claims and claim.relation != "mentioned"
        if is_direct and evidence.factors[PLAUSIBILITY]:
            verdict = verifier.judge_claim(claim, levels)[row]
            if verdict == FALSE and claim.relation == "end" and _is_superlative(claim, False):
                return "relation"
            credit += _VERDICT_CREDITS[verdict]
            credit = max(credit, 0.0) if verdict == TRUE else credit
        if is_direct and verifier.rules_out(claim, row):
            return _kind(claim)
        claims.append(claim)
        credits.append(credit)
        rankings.append(scores[:, RANKING])
    if not claims:
        return None

    name_fits = ranking.candidates.log_likelihoods
    is_namesake = name_fits == name_fits[place]
    is_namesake[place] = False
    deficits = np.array(rankings)[:, is_namesake] - np.array(rankings)[:, place, None]
    blames = -np.array(credits)
    total = sum(credits)
    if is_namesake.any():
        total -= _NAMESAKE_WEIGHT * np.log1p(np.exp(deficits.sum(axis=0)).mean())
        blames += _NAMESAKE_WEIGHT * deficits.mean(axis=1)
        is_viewed = ranking.description.facing is not None
        is_unique = any(_is_superlative(claim, is_viewed) for claim in claims)
        if is_unique and deficits.sum(axis=0).max() > _MAX_SUPERLATIVE_DEFICIT:
            return "relation"
    return _kind(claims[blames.argmax()]) if total < _MIN_CREDIT else None


def _is_superlative(claim: Claim, is_viewed: bool) -> bool:
    """Whether a claim can be true of only one of several namesakes."""
    is_side = is_viewed and claim.relation in ("left", "right") and not claim.anchors
    is_extreme = any(word.endswith("st") for word in claim.wording.split()[:1])
    return claim.relation in SELECTING and (claim.rank > 0 or is_side or is_extreme)


def _kind(claim: Claim) -> Objection:
    return "neighbour" if claim.relation in _MERELY_NEAR else "relation"
