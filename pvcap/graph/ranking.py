"""Scoring the candidates of a description, from its innermost anchors up to its subject."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pvcap.graph.evidence import (
    EvidenceBuilder,
    Referents,
    claim_keys,
)
from pvcap.graph.features import SceneFeatures
from pvcap.graph.naming import Candidates, NameMatch
from pvcap.graph.scorer import RANKING, Evidence, Scorer
from pvcap.graph.viewpoints import (
    VIEWED_ATTRIBUTES,
    VIEWED_RELATIONS,
    Viewpoint,
    place_evidence,
    side_evidence,
)
from pvcap.text.claims import Claim, Description, Entity
from pvcap.text.nouns import OFTEN_MISSED, PARTS, SELDOM_MISSED, canonical, head_noun, head_nouns

SELECTING = VIEWED_ATTRIBUTES | {"large", "small", "tall", "short", "long", "narrow"}
"""Relations and attributes that choose among the objects that the other claims leave."""

# Without a viewpoint or a rival, other attributes are true of almost any object.
_CHECKABLE_ATTRIBUTES = frozenset(["wall", "corner", "central", "floor", "middle", "alone"])
_NEGATION_FACTOR = -0.7
_MAX_COMPARISONS = 400_000  # candidates x rivals x anchors, to bound the memory
_MIN_ANCHORS = 4
_MAX_BETWEEN_ANCHORS = 12  # on each side


_ClaimInContext = tuple[Claim, tuple[str, ...]]  # with keys for how it stands in the sentence


class ScoredClaim(NamedTuple):
    """One term of the candidates' scores."""

    claim: Claim | None
    """None for the evidence of the noun and of loose words."""
    evidence: Evidence
    """What the scorer was given."""
    scores: np.ndarray
    """(C, 2) what it returned."""


def depends_on_namesakes(entity: Entity) -> bool:
    """Return whether a claim about an `entity` or its anchors selects or denies."""
    for claim in entity.claims:
        is_beside_anchor = bool(claim.anchors) and claim.relation in VIEWED_RELATIONS
        if claim.is_negated or claim.relation == "alone":
            return True
        if claim.relation in SELECTING and not is_beside_anchor:
            return True
        if any(depends_on_namesakes(anchor) for anchor in claim.anchors):
            return True
    return False


def _best_fit(candidates: Candidates) -> int:
    return int(candidates.matches.argmax(axis=1).min())


class Ranker:
    """Scores the objects of a scene against one description.

    Args:
        scene: The scene's features.
        confidences: (K,) the detector's confidence in each object.
        scorer: The learned model.
        description: The parsed sentence.
    """

    def __init__(
        self,
        scene: SceneFeatures,
        confidences: np.ndarray,
        scorer: Scorer,
        description: Description,
    ) -> None:
        self._scene = scene
        self._confidences = confidences
        self._scorer = scorer
        self._description = description
        self._has_fine_names = scene.layout.names.has_fine_names
        self._referents: dict[Entity, Referents | None] = {}
        self._viewpoint = Viewpoint()  # for the claims about the viewpoint's anchors
        self._viewpoint = self._find_viewpoint()

    def score_subject(self, candidates: Candidates) -> list[ScoredClaim]:
        """Score the subject's `candidates`, of which there must be some. The terms add up."""
        description = self._description
        subject = description.subject
        builder = EvidenceBuilder(self._scene, candidates)
        distinct = {claim._replace(span=(0, 0)): claim for claim in subject.claims}
        claims: list[_ClaimInContext] = [(claim, ()) for claim in distinct.values()]
        claims += self._inherited(subject, 0)
        for entity in description.unattached:
            claims.append((Claim("mentioned", (entity,)), ("unattached",)))
        for viewed in (description.facing, description.standing):
            if viewed and viewed is not subject and self.referents(viewed) is None:
                claims.append((Claim("mentioned", (viewed,)), ("viewed",)))
        if len(claims) == 1:
            claims = [(claims[0][0], ("only claim",))]

        noun_key = f"noun {head_noun(subject.noun)}"
        name_keys = (
            "*",
            noun_key,
            f"claims={min(len(claims), 2)}",
            f"plural={subject.is_plural}",
        )
        terms = [self._scored(None, builder.of_name(name_keys)._replace(factors=(1, 0)))]
        if words := [*subject.modifiers, *canonical(subject.noun)[:-1]]:
            evidence = builder.of_words(("*", *sorted(set(words))))
            terms.append(self._scored(None, evidence._replace(factors=(1, 0))))
        return terms + self._score_claims(builder, subject, claims)

    def referents(self, entity: Entity) -> Referents | None:
        """Return the objects that an anchor `entity` may be, or None if the scene has none."""
        if entity not in self._referents:
            self._referents[entity] = self._resolve(entity)
        return self._referents[entity]

    def _resolve(self, entity: Entity) -> Referents | None:
        layout = self._scene.layout
        candidates = layout.names.candidates(entity.noun)
        rows = candidates.rows
        if len(rows) == 0 or (self._has_fine_names and _best_fit(candidates) == NameMatch.GENERIC):
            return None
        cues = np.zeros((len(rows), 4))
        cues[:, 0] = candidates.log_likelihoods + np.log(self._confidences[rows] + 0.01)
        cues[:, 3] = np.log(layout.volumes[rows]) / 3
        if entity.claims and len(rows) > 1:
            builder = EvidenceBuilder(self._scene, candidates)
            for term in self._score_claims(builder, entity, [(c, ()) for c in entity.claims]):
                is_ambiguous = term.claim is not None and term.claim.is_ambiguous
                scores = term.scores[:, RANKING]
                cues[:, 2 if is_ambiguous else 1] += scores - scores.max()
        return Referents(rows, cues)

    def _find_viewpoint(self) -> Viewpoint:
        description = self._description
        referents = []
        keys = []
        for role, entity in (("facing", description.facing), ("standing", description.standing)):
            is_elsewhere = entity is not None and entity is not description.subject
            referents.append(self.referents(entity) if entity and is_elsewhere else None)
            if entity and referents[-1]:
                keys += [role, f"{role} {head_noun(entity.noun)}"]
            elif entity:
                keys.append(f"{role} absent" if is_elsewhere else f"{role} subject")
        return Viewpoint(referents[0], referents[1], tuple(keys) or ("no viewpoint",))

    def _inherited(self, entity: Entity, depth: int) -> Iterator[_ClaimInContext]:
        """The claims about anchors, which may be meant of the subject or say where it is."""
        for claim in entity.claims:
            for anchor in claim.anchors if not claim.is_negated else ():
                referents = self.referents(anchor)
                is_settled = referents is None or referents.probabilities.max() > 0.9
                contexts: tuple[str, ...] = (
                    "inherited",
                    f"via {claim.relation}".replace("right", "left"),
                )
                contexts += ("anchor settled" if is_settled else "anchor open",)
                for inner in anchor.claims:
                    if inner.is_ambiguous or inner.anchors:
                        yield inner, contexts
                if depth == 0:
                    yield from self._inherited(anchor, depth + 1)

    def _score_claims(
        self, builder: EvidenceBuilder, entity: Entity, claims: list[_ClaimInContext]
    ) -> list[ScoredClaim]:
        """Score the claims that restrict, and then those that select among what is left."""
        terms: list[ScoredClaim] = []
        for selects in (False, True):
            stage = [pair for pair in claims if (pair[0].relation in SELECTING) == selects]
            if stage and terms:
                builder.narrow(np.sum([term.scores[:, RANKING] for term in terms], axis=0))
            for claim, contexts in stage:
                evidence = self._evidence(
                    builder, claim, (*contexts, f"noun {head_noun(entity.noun)}")
                )
                terms.append(self._scored(claim, evidence._replace(factors=_factors(claim))))
        return terms

    def _scored(self, claim: Claim | None, evidence: Evidence) -> ScoredClaim:
        return ScoredClaim(claim, evidence, self._scorer(evidence))

    def _evidence(
        self, builder: EvidenceBuilder, claim: Claim, contexts: tuple[str, ...]
    ) -> Evidence:
        viewpoint = self._viewpoint
        if claim.rank:
            contexts += ("ranked",)
        if not claim.anchors:
            if claim.relation in VIEWED_ATTRIBUTES:
                keys = claim_keys(claim, contexts + viewpoint.keys)
                return place_evidence(builder, claim, viewpoint, keys)
            return builder.of_attribute(claim, claim_keys(claim, contexts))

        limit = max(_MAX_COMPARISONS // len(builder.rows) ** 2, _MIN_ANCHORS)
        present = [anchor for anchor in claim.anchors if self.referents(anchor)]
        if len(present) < len(claim.anchors):
            contexts += ("one absent",)
        if not present:
            keys = ("*", *_absence_keys(claim, contexts))
            if self._scene.layout.names.candidates(claim.anchors[0].noun).rows.size:
                keys += ("absent or unnamed",)
            return builder.of_words(keys)
        anchor = present[0]
        anchors = self._likeliest(anchor, limit)
        contexts += (
            f"anchor {head_noun(anchor.noun)}",
            "plural" if anchor.is_plural else "singular",
        )
        fit = _best_fit(self._scene.layout.names.candidates(anchor.noun))
        if fit >= NameMatch.FAMILY:  # the anchor itself may be absent
            contexts += (f"fit={fit}", f"doubtful={_absence_keys(claim, ())[0]}")
        if claim.is_inverted:
            contexts += ("inverted",)
        if claim.relation == "between" and (len(present) > 1 or len(claim.anchors) == 1):
            limit = min(int(limit**0.5), _MAX_BETWEEN_ANCHORS)
            first = self._likeliest(present[0], limit)
            second = self._likeliest(present[-1], limit)
            if (first.rows[:, None] != second.rows).any():
                return builder.of_between(first, second, claim_keys(claim, contexts))
        if claim.relation in VIEWED_RELATIONS:
            if claim.wording.startswith(("on ", "at ", "in ")):  # perhaps within the anchor
                contexts += ("part",)
            is_faced = anchor is self._description.facing
            contexts += ("facing anchor",) if is_faced else viewpoint.keys
            viewpoint = viewpoint._replace(facing=None) if is_faced else viewpoint
            return side_evidence(builder, claim, anchors, viewpoint, claim_keys(claim, contexts))
        return builder.of_relation(claim, anchors, claim_keys(claim, contexts))

    def _likeliest(self, anchor: Entity, limit: int) -> Referents:
        referents = self.referents(anchor)
        assert referents is not None
        if len(referents.rows) <= limit:
            return referents
        kept = np.lexsort((-referents.cues[:, 3], -referents.probabilities))[:limit]
        return Referents(referents.rows[kept], referents.cues[kept])


def _factors(claim: Claim) -> tuple[float, float]:
    """How a claim counts in the ranking, and in the plausibility."""
    if claim.is_negated:
        return _NEGATION_FACTOR, 0
    if claim.anchors:
        anchor = claim.anchors[0]
        is_part = not anchor.is_known or bool(head_nouns(anchor.noun) & PARTS)
        is_unseen = (is_part and claim.relation == "with") or claim.relation == "averted"
        return 1, float(not is_unseen)
    is_ordering = claim.rank > 0 or claim.wording.endswith("st")
    return 1, float(is_ordering or claim.relation in _CHECKABLE_ATTRIBUTES)


def _absence_keys(claim: Claim, contexts: tuple[str, ...]) -> tuple[str, ...]:
    """Name a claim whose anchor has no box, by how surprising that is."""
    anchor = claim.anchors[0]
    heads = head_nouns(anchor.noun)
    if not anchor.is_known:
        kind = "unknown"
    elif heads & SELDOM_MISSED:
        kind = "large"
    else:
        kind = "small" if heads & OFTEN_MISSED else "known"
    keys: tuple[str, ...] = (f"absent {kind}", f"absent noun {head_noun(anchor.noun)}")
    keys += (f"absent for {claim.relation.replace('right', 'left')}",)
    if claim.wording == "in room":
        keys += ("absent room",)
    return (*keys, "absent inherited") if "inherited" in contexts else keys
