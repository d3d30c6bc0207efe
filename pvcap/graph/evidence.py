"""The evidence for each kind of claim, as features for the scorer."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pvcap.graph.features import PROPERTIES, SceneFeatures, contrast
from pvcap.graph.layout import softmax
from pvcap.graph.naming import Candidates, NameMatch
from pvcap.graph.scorer import Evidence
from pvcap.text.claims import Claim
from pvcap.text.colour_names import COLOUR_NAMES

AWAY_RELATIONS = frozenset(["far", "farthest", "across"])
"""Relations that fit better with distance."""

ATTRIBUTE_PROPERTIES = {
    "large": ("volume", 1),
    "small": ("volume", -1),
    "tall": ("height", 1),
    "short": ("height", -1),
    "long": ("length", 1),
    "narrow": ("length", -1),
    "square": ("squareness", 1),
    "oblong": ("squareness", -1),
    "wall": ("wall", -1),
    "corner": ("corner", -1),
    "central": ("off centre", -1),
    "floor": ("elevation", -1),
    "hung": ("elevation", 1),
    "empty": ("load", -1),
    "cluttered": ("load", 1),
    "dark": ("brightness", -1),
    "light": ("brightness", 1),
}
"""The property that an attribute is about, and whether more or less of it fits."""

_NAME_WEIGHT = 3.0  # of the noun, in deciding which candidates are rivals
_RANK_EMPHASIS = 4.0
_NO_CUES = np.zeros((1, 0))
_SIDE = re.compile("left|right")


class Referents(NamedTuple):
    """The A objects that an anchor may be."""

    rows: np.ndarray
    """(A,) their rows."""
    cues: np.ndarray
    """(A, 4) the fit of the name, of the claims and of the ambiguous claims, and their sizes."""

    @property
    def probabilities(self) -> np.ndarray:
        """(A,) how likely each is, before any candidate is considered."""
        return softmax(self.cues[:, 0] + self.cues[:, 1])


def claim_keys(claim: Claim, contexts: tuple[str, ...]) -> tuple[str, ...]:
    """Name a `claim` by its relation, alone and with its wording and each of its `contexts`."""
    relation = _SIDE.sub("lateral", claim.relation)  # so that a mirrored room scores the same
    details = (_SIDE.sub("lateral", claim.wording), *contexts)
    return ("*", relation, *contexts, *(f"{relation}|{detail}" for detail in details))


class EvidenceBuilder:
    """Measures claims for the C candidates of one noun.

    Args:
        scene: The scene's features.
        candidates: The objects that the noun may mean.
    """

    def __init__(self, scene: SceneFeatures, candidates: Candidates) -> None:
        self.scene = scene
        self.layout = scene.layout
        self.candidates = candidates
        self.rows = candidates.rows
        self.namesakes = self._rivalry(_NAME_WEIGHT * candidates.log_likelihoods)
        self.rivals = self.namesakes
        self.probabilities = softmax(_NAME_WEIGHT * candidates.log_likelihoods)

    def _rivalry(self, scores: np.ndarray) -> np.ndarray:
        """(C, C): another candidate is a full rival if it scores nearly as well."""
        rivalry = np.exp(np.minimum(scores - scores[:, None] + 1, 0))
        np.fill_diagonal(rivalry, 0)
        return rivalry

    def narrow(self, scores: np.ndarray) -> None:
        """Weigh the rivals by the (C,) `scores` of the claims so far.

        'The leftmost pillow on the bed' need not be left of the pillows on the sofa.
        """
        scores = scores + _NAME_WEIGHT * self.candidates.log_likelihoods
        self.rivals = self._rivalry(scores)
        self.probabilities = softmax(scores)

    @cached_property
    def _isolation(self) -> np.ndarray:
        """(C,) metres to the nearest namesake, up to 3."""
        gaps = self.layout.gaps[self.rows[:, None], self.rows]
        return np.minimum(gaps + 3 * (1 - self.namesakes), 3).min(axis=1)

    @cached_property
    def _object_features(self) -> np.ndarray:
        """(C, 26) each candidate's placement, and its properties beside its namesakes'."""
        properties = np.column_stack([self.scene.properties[self.rows], 2 * self._isolation])
        num_namesakes = self.namesakes.sum(axis=1, keepdims=True)
        excess = properties * num_namesakes - self.namesakes @ properties
        relative = np.tanh(excess / (num_namesakes + 0.5) / 1.5)
        is_unique = np.exp(-num_namesakes)
        return np.hstack([self.scene.placements[self.rows], relative, is_unique])

    def with_object_features(self, *features: np.ndarray) -> np.ndarray:
        """Join some (C, H, F) `features` with those that each candidate has under any claim."""
        shared = self._object_features[:, None].repeat(features[0].shape[1], axis=1)
        return np.concatenate([*features, shared], axis=2)

    def of_name(self, keys: tuple[str, ...]) -> Evidence:
        """Return the evidence of the noun itself, under these `keys`."""
        log_likelihoods = self.candidates.log_likelihoods
        class_ids = self.layout.names.class_ids[self.rows]
        counts = (class_ids[:, None] == class_ids).sum(axis=1)
        deficits = log_likelihoods - log_likelihoods.max()
        num_verbatim = self.candidates.matches[:, NameMatch.VERBATIM].sum()
        is_outdone = np.tanh(2 * deficits)
        columns = [deficits, counts == 1, np.log(counts) / 2, is_outdone]
        columns += [2 * is_outdone * np.clip(num_verbatim - least, 0, 1) for least in (0, 1)]
        features = np.column_stack([*columns, self.candidates.matches])
        return Evidence("name", keys, features[:, None], _NO_CUES)

    def of_words(self, keys: tuple[str, ...]) -> Evidence:
        """Return the evidence of words that make no claim, which are the `keys`."""
        return Evidence("words", keys, self._object_features[:, None], _NO_CUES)

    def of_attribute(self, claim: Claim, keys: tuple[str, ...]) -> Evidence:
        """Return the evidence for a `claim` such as 'tall' or 'red', under these `keys`."""
        absolute = np.zeros(len(self.rows))
        if claim.relation == "colour":
            column = COLOUR_NAMES.index(claim.wording)
            measure = np.log(self.scene.colour_probabilities[self.rows, column] + 0.005)
            absolute = measure / 2 + 1
        elif claim.relation in ATTRIBUTE_PROPERTIES:
            name, sign = ATTRIBUTE_PROPERTIES[claim.relation]
            measure = sign * self.scene.properties[self.rows, PROPERTIES.index(name)]
        else:
            measure = 2 * self._isolation if claim.relation == "alone" else absolute
        compared = contrast(measure[:, None, None], self.rivals[..., None], claim.rank)
        features = self.with_object_features(compared, absolute[:, None, None])
        return Evidence("attribute", keys, features, _NO_CUES)

    def of_relation(self, claim: Claim, anchors: Referents, keys: tuple[str, ...]) -> Evidence:
        """Return the evidence for a `claim` about one of the `anchors`, under these `keys`."""
        pairs = self.rows[:, None], anchors.rows
        is_excluded = self.rows[:, None] == anchors.rows
        floor_gaps = self.layout.floor_gaps[pairs]
        distances = self.layout.distances[pairs]
        blend = (self.layout.gaps[pairs] + distances) / 2
        # 'Far from the windows' is about the nearest of them.
        doubt = anchors.cues[:, :2].sum(axis=1)
        nearest = (blend + 0.5 * (doubt.max() - doubt) + 9 * is_excluded).min(axis=1, keepdims=True)
        metres = np.stack([floor_gaps, distances, blend, nearest + 0 * blend], axis=2)
        sign = 1 if claim.relation in AWAY_RELATIONS else -1
        measures = np.where(is_excluded[..., None], -50, sign * metres / 0.5)
        rivalry = np.stack([self.namesakes, self.namesakes, self.rivals, self.rivals], axis=2)
        compared = contrast(measures, rivalry, claim.rank)[..., :12]
        features = self.with_object_features(
            compared, self.scene.pairs(self.rows, anchors.rows), self.anchor_features(anchors)
        )
        if claim.rank:  # being near is no merit in the second closest
            features[..., :4] *= _RANK_EMPHASIS
            features[..., 4:] = 0
        return Evidence("relation", keys, features, anchors.cues, is_excluded)

    def anchor_features(self, anchors: Referents) -> np.ndarray:
        """Return (C, A, 2) how well the noun fits each of the `anchors`, and how many they are."""
        features = np.empty((len(self.rows), len(anchors.rows), 2))
        features[..., 0] = anchors.cues[:, 0] / 4
        features[..., 1] = np.log(np.exp(anchors.cues[:, 0] - anchors.cues[:, 0].max()).sum()) / 2
        return features

    def of_between(self, first: Referents, second: Referents, keys: tuple[str, ...]) -> Evidence:
        """Return the evidence for lying between a `first` and a `second` anchor, under `keys`."""
        layout = self.layout
        first_places, second_places = np.nonzero(first.rows[:, None] != second.rows)
        firsts = first.rows[first_places]
        seconds = second.rows[second_places]
        rows = self.rows[:, None]
        positions, strays = layout.segment_positions(self.rows, firsts, seconds)
        widths = layout.sizes[rows, :2].mean(axis=2)
        off_centre = np.abs(positions - 0.5)
        span = layout.distances[firsts, seconds]
        detour = layout.distances[rows, firsts] + layout.distances[rows, seconds] - span
        is_inside = 1 / (1 + np.exp(np.minimum(12 * (off_centre - 0.5), 30)))
        in_band = (1 - np.tanh(2 * strays / widths)) / 2
        columns = [
            is_inside * in_band,
            is_inside,
            in_band,
            np.exp(-2 * off_centre),
            np.tanh(strays),
            np.exp(-detour / 0.3),
            np.exp(-detour / 1.5),
            np.exp(-span / 3) + 0 * detour,
        ]
        to_first = self.scene.pairs(self.rows, first.rows)[:, first_places, :12]
        to_second = self.scene.pairs(self.rows, second.rows)[:, second_places, :12]
        is_excluded = (rows == firsts) | (rows == seconds)
        measures = np.where(is_excluded, -50, -detour / 0.4)[..., None]
        features = [
            np.stack(columns, axis=2),
            contrast(measures, self.namesakes[..., None])[..., :3],
            np.minimum(to_first, to_second),
            np.maximum(to_first, to_second),
            np.ones((*detour.shape, 1)),
        ]
        cues = first.cues[first_places] + second.cues[second_places]
        return Evidence("between", keys, np.concatenate(features, axis=2), cues, is_excluded)
