"""Turning the claims that the parser gathered into a tree below the subject."""

from pvcap.text.claims import INVERSE_RELATIONS, Claim, Description, Entity
from pvcap.text.parser_state import ParserState

_MAX_DEPTH = 3  # of anchors of anchors
# What an ordinal may count along, by preference.
_RANKED = (
    *("left", "right", "closest", "farthest", "top", "bottom", "end", "front", "behind"),
    *("large", "small", "tall", "short", "long"),
)


def build_description(state: ParserState, unknown_words: tuple[str, ...]) -> Description:
    """Return the description that a finished `state` holds, with its `unknown_words`."""
    for entity in state.entities:
        _apply_ordinals(entity)
    visited = {state.subject}
    _orient(state, state.subject, visited, depth=1)
    for entity in state.viewpoint.values():
        if entity not in visited:
            visited.add(entity)
            _orient(state, entity, visited, depth=2)
    unattached = [entity for entity in state.entities if entity not in visited]
    for entity in unattached:
        entity.claims = [claim for claim in entity.claims if not claim.anchors]
    return Description(
        subject=state.subject,
        facing=state.viewpoint.get("facing"),
        standing=state.viewpoint.get("standing"),
        unattached=tuple(entity for entity in unattached if entity.noun),
        nouns=tuple(entity.noun for entity in state.entities if entity.noun),
        unknown_words=unknown_words,
        is_complete=state.is_complete and not unattached,
    )


def _orient(state: ParserState, entity: Entity, visited: set[Entity], depth: int) -> None:
    """Turn the claims into a tree below `entity`, inverting those that point at it."""
    for other in state.entities:
        for claim in other.claims if other not in visited else ():
            if entity in claim.anchors:
                relation = INVERSE_RELATIONS.get(claim.relation, "near")
                other.claims = [kept for kept in other.claims if kept is not claim]
                span = (min(claim.span[0], other.span[0]), max(claim.span[1], other.span[1]))
                inverted = Claim(relation, (other,), "", span, is_inverted=True)
                entity.claims.append(inverted._replace(is_negated=claim.is_negated))
    kept = [claim for claim in entity.claims if visited.isdisjoint(claim.anchors)]
    if depth > _MAX_DEPTH:
        kept = [claim for claim in kept if not claim.anchors]
    state.is_complete &= len(kept) == len(entity.claims)
    entity.claims = kept
    anchors = dict.fromkeys(anchor for claim in kept for anchor in claim.anchors)
    visited.update(anchors)
    for anchor in anchors:
        _orient(state, anchor, visited, depth + 1)


def _apply_ordinals(entity: Entity) -> None:
    """Join 'second' and 'from the left' into one claim."""
    ordinals = [claim for claim in entity.claims if claim.relation == "ordinal"]
    if not ordinals:
        return
    ordinal = ordinals[0]
    claims = [claim for claim in entity.claims if claim.relation != "ordinal"]
    ranked = [
        place
        for relation in _RANKED
        for place, claim in enumerate(claims)
        if claim.relation == relation and (not claim.anchors or relation in ("closest", "farthest"))
    ]
    if ranked:
        claims[ranked[0]] = claims[ranked[0]]._replace(rank=ordinal.rank)
    else:
        claims.append(ordinal._replace(relation="end", wording="ordinal"))
    entity.claims = claims
