"""The evidence for claims that depend on which way the speaker looks."""

from typing import NamedTuple

import numpy as np

from pvcap.graph.evidence import EvidenceBuilder, Referents
from pvcap.graph.features import contrast
from pvcap.graph.layout import DIRECTIONS, LEFTWARDS, unit
from pvcap.graph.scorer import Evidence
from pvcap.text.claims import Claim

VIEWED_RELATIONS = frozenset(["left", "right", "front", "behind"])
"""Relations to an anchor that depend on the direction of view."""

VIEWED_ATTRIBUTES = VIEWED_RELATIONS | {"top", "bottom", "middle", "end", "closest", "farthest"}
"""Attributes that order a group along some direction."""

# The results of `contrast` that change sign with a sideways measure, for the first three of four.
_ONE_SIDED_COLUMNS = [0, 1, 2, 4, 5, 6, 8, 9, 10]


class Viewpoint(NamedTuple):
    """What a sentence says of where its speaker is."""

    facing: Referents | None = None
    """What they look at."""
    standing: Referents | None = None
    """What they stand at or sit on."""
    keys: tuple[str, ...] = ()
    """Names for this kind of viewpoint."""


def _view_cues(builder: EvidenceBuilder, viewpoint: Viewpoint) -> np.ndarray:
    """(8, 41) signs that the speaker looks in each direction."""
    layout = builder.layout
    centroid = builder.probabilities @ layout.xy[builder.rows]
    spread = builder.probabilities @ ((layout.xy[builder.rows] - centroid) @ LEFTWARDS.T) ** 2
    outwards = centroid - layout.room_bounds.mean(axis=0)
    columns = [
        np.tensordot(builder.probabilities, layout.view_cues[builder.rows], 1),
        2 * spread / (spread + np.roll(spread, 2) + 0.01) - 1,
        DIRECTIONS @ unit(outwards, 0.5),
    ]
    for referents in (viewpoint.facing, viewpoint.standing):
        if referents is None:
            columns.append(np.zeros((len(DIRECTIONS), layout.view_cues.shape[2] + 3)))
            continue
        weights = referents.probabilities
        offset = weights @ layout.xy[referents.rows] - centroid
        alignment = DIRECTIONS @ unit(offset, 0.5)
        columns += [np.tensordot(weights, layout.view_cues[referents.rows], 1), alignment]
        columns += [alignment**2, DIRECTIONS @ unit(offset, 2.0)]
    return np.column_stack(columns)


def place_evidence(
    builder: EvidenceBuilder, claim: Claim, viewpoint: Viewpoint, keys: tuple[str, ...]
) -> Evidence:
    """Return the evidence for a place within a group, such as 'leftmost'.

    Args:
        builder: The candidates and their rivals.
        claim: Its relation is one of `VIEWED_ATTRIBUTES`.
        viewpoint: What is known of the speaker. Each of 8 directions is a hypothesis.
        keys: Names for the claim.
    """
    layout = builder.layout
    xy = layout.from_centre[builder.rows]
    depths = xy @ DIRECTIONS.T
    laterals = xy @ LEFTWARDS.T * (-1 if claim.relation == "right" else 1)
    heights = layout.centres[builder.rows, 2, None] + 0 * depths
    if claim.relation in ("top", "bottom"):
        sign = 1 if claim.relation == "top" else -1
        measure = sign * heights / 0.25
        alternative = sign * depths / 0.5  # as on a map
    elif claim.relation in ("front", "behind", "closest", "farthest"):
        sign = 1 if claim.relation in ("behind", "farthest") else -1
        measure = sign * depths / 0.3
        alternative = sign * np.linalg.norm(xy, axis=1, keepdims=True) / 0.3 + 0 * depths
    elif claim.relation in ("middle", "end"):
        measure = laterals / 0.4
        alternative = heights / 0.25
    else:
        measure = laterals / 0.4
        alternative = 4 * np.arctan2(laterals, np.maximum(depths + 1.5, 0.3))
    pairs = builder.rows[:, None], builder.rows
    nearby = builder.rivals * np.minimum(1.5 * np.exp(-layout.gaps[pairs]), 1)
    rivalry = np.stack([builder.rivals, builder.namesakes, nearby, builder.rivals], axis=2)
    measures = np.stack([measure, measure, measure, alternative], axis=2)

    from_group = xy - builder.probabilities @ xy
    radii = np.linalg.norm(from_group, axis=1, keepdims=True)
    columns = [
        np.tanh(measure / 3) * (claim.relation not in ("top", "bottom", "middle", "end")),
        np.tanh(from_group @ DIRECTIONS.T),
        np.tanh(radii / (builder.probabilities @ radii + 0.05) - 1) + 0 * depths,
        np.zeros_like(depths),
    ]
    if viewpoint.facing is not None and claim.relation in ("left", "right"):
        seen = viewpoint.facing.probabilities @ layout.from_centre[viewpoint.facing.rows]
        columns[-1] = np.tanh(laterals - LEFTWARDS @ seen * (1 - 2 * (claim.relation == "right")))
    compared = contrast(measures, rivalry, claim.rank)
    if claim.relation in ("middle", "end"):  # neither tells left from right
        compared[..., _ONE_SIDED_COLUMNS] = 0
    features = builder.with_object_features(compared, np.stack(columns, axis=2))
    return Evidence("place", keys, features, _view_cues(builder, viewpoint))


def side_evidence(
    builder: EvidenceBuilder,
    claim: Claim,
    anchors: Referents,
    viewpoint: Viewpoint,
    keys: tuple[str, ...],
) -> Evidence:
    """Return the evidence for being to one side of an anchor.

    Args:
        builder: The candidates and their rivals.
        claim: Its relation is one of `VIEWED_RELATIONS`.
        anchors: The A objects that the anchor may be. Each gives 8 hypotheses.
        viewpoint: What is known of the speaker.
        keys: Names for the claim.
    """
    layout = builder.layout
    pairs = builder.rows[:, None], anchors.rows
    axes = {"left": LEFTWARDS, "right": -LEFTWARDS, "front": -DIRECTIONS, "behind": DIRECTIONS}
    axis = axes[claim.relation]
    cross_axis = np.roll(axis, 2, axis=0)
    offsets = layout.offsets[pairs][..., :2]
    along = offsets @ axis.T
    across = np.abs(offsets @ cross_axis.T)
    half_sizes = layout.sizes[anchors.rows, :2] / 2
    beyond = along - half_sizes @ np.abs(axis.T)
    astray = across - half_sizes @ np.abs(cross_axis.T)
    cosines = along / np.sqrt(along**2 + across**2 + 0.01)
    nearness = np.exp(-layout.gaps[pairs])[..., None]
    side = {"left": 1, "right": -1}.get(claim.relation, 0)
    bearings = side * np.tanh(layout.bearings[pairs] / 15)[..., None]
    columns = [
        cosines,
        cosines * nearness,
        np.tanh(along / 0.2),
        np.tanh(beyond / 0.3),
        np.tanh(astray / 0.4),
        np.tanh((beyond - astray) / 0.4),
        np.exp(-across / 0.5),
        bearings + 0 * along,
        bearings * nearness + 0 * along,
    ]
    shape = len(builder.rows), -1
    is_excluded = (builder.rows[:, None] == anchors.rows).repeat(len(DIRECTIONS), axis=1)
    fit = (2 * cosines + 2 * nearness).reshape(shape)
    measures = np.stack([fit, along.reshape(shape) / 0.4], axis=2)
    measures[is_excluded] = -50
    undirected = [builder.scene.pairs(builder.rows, anchors.rows), builder.anchor_features(anchors)]
    features = [
        np.stack(columns, axis=3).reshape(*shape, len(columns)),
        contrast(measures, builder.rivals[..., None], claim.rank)[..., :6],
        np.concatenate(undirected, axis=2).repeat(len(DIRECTIONS), axis=1),
        np.ones((*fit.shape, 1)),
    ]
    cues = [
        anchors.cues.repeat(len(DIRECTIONS), axis=0),
        layout.view_cues[anchors.rows].reshape(fit.shape[1], -1),
        np.tile(_view_cues(builder, viewpoint), (len(anchors.rows), 1)),
    ]
    return Evidence("side", keys, np.concatenate(features, axis=2), np.hstack(cues), is_excluded)
