"""The answer to a sentence: from the candidates' scores to an order and a set of matches."""

from typing import NamedTuple

import numpy as np

from pvcap.graph.describing import is_plural_name
from pvcap.graph.naming import Candidates, NameMatch
from pvcap.graph.ranking import SELECTING, ScoredClaim
from pvcap.graph.relations import FALSE, TRUE
from pvcap.graph.scorer import RANKING
from pvcap.graph.verification import Verifier
from pvcap.text.claims import Claim, Description, Entity

_UNNAMED_SHARE = 1e-3  # of the probability, for the objects that the noun does not fit
_MIN_NAME_PROBABILITY = 0.25  # for a detection to count as what the noun says
_RELATION_WORDS = {
    "closest": "closest to",
    "farthest": "farthest from",
    "next": "next to",
    "left": "left of",
    "right": "right of",
    "supports": "under",
    "fronted": "behind",
    "backed": "in front of",
}
# Where the rules leave a claim open, a match may fall so far below the best, in log-probability.
_MATCH_MARGIN = 0.7
_SELECTING_MARGIN = 0.3  # for a claim such as 'leftmost'
_PLURAL_MATCH_MARGIN = 2.0


class GraphAnswer(NamedTuple):
    """Which of a graph's K objects a sentence means."""

    rows: np.ndarray
    """All the candidates' rows, likeliest first."""
    scores: np.ndarray
    """The probability of each of `rows`, supposing that one of them is meant."""
    matches: np.ndarray
    """The rows that the sentence is true of, likeliest first: none, one or several."""
    log_likelihoods: np.ndarray
    """(K,) the logarithms of `scores`, by row. A row that is no candidate has minus infinity."""
    unknown_words: tuple[str, ...]
    """The sentence's words that are outside the lexicon."""
    reason: str
    """Why there are no `matches`, or ''."""


class Ranking(NamedTuple):
    """The scores of the C objects that a description's subject may mean."""

    description: Description
    """The parsed sentence."""
    candidates: Candidates
    """Those objects."""
    terms: list[ScoredClaim]
    """Their scores, claim by claim."""

    @property
    def scores(self) -> np.ndarray:
        """(C,) log-probabilities, but for a constant."""
        return np.sum([term.scores[:, RANKING] for term in self.terms], axis=0)

    def lead(self, row: int) -> float:
        """Return by how much the candidate in `row` outscores the best of the others."""
        is_row = self.candidates.rows == row
        scores = self.scores
        return float(scores[is_row][0] - scores[~is_row].max(initial=-np.inf))


def no_match(is_allowed: np.ndarray, description: Description, reason: str) -> GraphAnswer:
    """Return the answer that nothing fits a `description`, for a `reason`.

    The rows where the (K,) mask `is_allowed` is true are all equally likely.
    """
    rows = np.flatnonzero(is_allowed)
    scores = np.full(len(rows), 1 / max(len(rows), 1))
    log_likelihoods = np.where(is_allowed, -np.log(max(len(rows), 1)), -np.inf)
    return GraphAnswer(rows, scores, rows[:0], log_likelihoods, description.unknown_words, reason)


def to_grounding(
    ranking: Ranking, is_allowed: np.ndarray, confidences: np.ndarray, verifier: Verifier
) -> GraphAnswer:
    """Turn a ranking into an answer.

    Args:
        ranking: The scores of one or more candidates.
        is_allowed: (K,) whether each object may be the answer.
        confidences: (K,) the detector's confidence in each object.
        verifier: The judge of claims about the scene.
    """
    named = ranking.candidates.rows
    scores = ranking.scores + np.log(confidences[named] + 0.01)
    weights = np.exp(scores - scores.max())
    probabilities = is_allowed * (_UNNAMED_SHARE / is_allowed.sum())
    probabilities[named] += (1 - _UNNAMED_SHARE) * weights / weights.sum()
    log_likelihoods = np.log(probabilities, out=np.full(len(is_allowed), -np.inf), where=is_allowed)
    rows = np.argsort(-probabilities, kind="stable")[: is_allowed.sum()]

    is_match, reason = _find_matches(ranking, is_allowed, verifier)
    matches = named[is_match][np.argsort(-probabilities[named[is_match]], kind="stable")]
    unknown_words = ranking.description.unknown_words
    return GraphAnswer(rows, probabilities[rows], matches, log_likelihoods, unknown_words, reason)


def _find_matches(
    ranking: Ranking, is_allowed: np.ndarray, verifier: Verifier
) -> tuple[np.ndarray, str]:
    """(C,) whether the sentence is true of each candidate, and why if it is true of none."""
    description = ranking.description
    subject = description.subject
    noun = " ".join(subject.noun) or "object"
    rows = ranking.candidates.rows
    name_probabilities = ranking.candidates.matches[:, : NameMatch.FAMILY].sum(axis=1)
    is_match = name_probabilities >= _MIN_NAME_PROBABILITY
    if not is_match.any():
        return is_match, f"Nothing here is known to be called '{noun}'."
    fits = ranking.candidates.matches[:, : NameMatch.SIBLING].sum(axis=1) >= _MIN_NAME_PROBABILITY
    if fits.any():
        is_match = fits

    is_settled = True
    has_viewpoint = bool(description.facing or description.standing)
    verdicts = verifier.judge(subject, is_allowed)
    for claim, verdict in zip(subject.claims, verdicts, strict=True):
        is_viewed = has_viewpoint and claim.relation in ("left", "right")
        remaining = is_match & ((verdict[rows] != FALSE) | is_viewed)
        if not remaining.any():
            return remaining, _explain(claim, noun, verifier)
        is_match = remaining
        is_settled &= claim.relation not in SELECTING and (verdict[rows][is_match] == TRUE).all()
    if not is_settled:
        terms = [term.scores[:, RANKING] for term in ranking.terms if term.claim]
        scores = np.sum(terms, axis=0) if subject.is_plural else ranking.scores
        is_selecting = any(t.claim and t.claim.relation in SELECTING for t in ranking.terms)
        margin = _SELECTING_MARGIN if is_selecting else _MATCH_MARGIN
        if subject.is_plural:
            margin = _PLURAL_MATCH_MARGIN
        is_plain = np.all([verdict[rows] == TRUE for verdict in verdicts], axis=0)
        is_match &= (scores >= scores[is_match].max() - margin) | (is_plain & subject.is_plural)
    return is_match, ""


def explain_absence(entity: Entity) -> str:
    """Say that the scene has nothing that an `entity` could be."""
    noun = " ".join(entity.noun)
    if not entity.is_known:
        return f"Nothing here fits '{noun}'."
    return f"There {'are' if is_plural_name(noun) else 'is'} no {noun} here."


def _explain(claim: Claim, noun: str, verifier: Verifier) -> str:
    for anchor in claim.anchors:
        if (verifier.name_levels(anchor.noun) == NameMatch.NONE).all():
            return explain_absence(anchor)
    anchors = " and ".join(f"the {' '.join(anchor.noun)}" for anchor in claim.anchors)
    negation = "not" if claim.is_negated else ""
    is_quotable = (
        claim.wording and not claim.is_inverted and claim.relation not in ("closest", "farthest")
    )
    relation = claim.wording if is_quotable else _RELATION_WORDS.get(claim.relation, claim.relation)
    words = f"{negation} {relation} {anchors}".split()
    verb = "fit" if is_plural_name(noun) else "fits"
    return f"No {noun} here {verb} '{' '.join(words)}'."
