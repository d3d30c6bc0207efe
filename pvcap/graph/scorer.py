"""The small learned model that scores the evidence for one claim.

A claim may hold under several hypotheses: which object its anchor is, and which way the speaker
looks. A linear model gives each hypothesis a probability. A network with one hidden layer scores
each candidate under each hypothesis, and the hypotheses are summed out. The last layer of both is
a sum of vectors, one for each of the claim's keys, such as its relation and its wording.

`python -m benchmarks.graph_fit` fits the weights.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

WEIGHTS_FILE = Path(__file__).with_name("weights.json")

WEIGHT_STEP = 0.01
"""The scorer's weights are stored as whole multiples of this."""

RANKING, PLAUSIBILITY = range(2)
"""The two outputs: which object is meant, and whether the sentence is about this room at all."""

EXCLUDED = -30.0
"""The log-probability of an impossible hypothesis."""

_MAX_CACHED_KEYS = 1 << 14


class Evidence(NamedTuple):
    """What the boxes show about one claim, for C candidates and H hypotheses."""

    family: str
    """The kind of claim, which decides the features and the network."""
    keys: tuple[str, ...]
    """Names for the claim. Each that was seen in training has weights."""
    features: np.ndarray
    """(C, H, F)."""
    cues: np.ndarray
    """(H, G) features of the hypotheses."""
    is_excluded: np.ndarray | None = None
    """(C, H) where the candidate would be its own anchor."""
    factors: tuple[float, float] = (1, 1)
    """Multiply the two outputs: negative for a denial, and 0 where the claim does not count."""


class Scorer:
    """Scores evidence.

    Args:
        families: For each family, `hidden`, an (F, D) matrix, and `keys`. Each key has one vector:
            (F + D + 1) weights for each output, and then G for the cues.
    """

    def __init__(self, families: Mapping[str, Any]) -> None:
        self._hidden = {
            name: WEIGHT_STEP * np.array(family["hidden"]) for name, family in families.items()
        }
        self._vectors = {name: family["keys"] for name, family in families.items()}
        self._sums: dict[tuple[str, tuple[str, ...]], tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, evidence: Evidence) -> np.ndarray:
        """Return (C, 2) log-likelihood ratios for `evidence`: `RANKING` and `PLAUSIBILITY`."""
        if evidence.family not in self._hidden:  # before the first fit
            return np.zeros((len(evidence.features), 2))
        output_weights, cue_weights = self._last_layer(evidence.family, evidence.keys)
        features = evidence.features
        hidden = np.maximum(features @ self._hidden[evidence.family], 0)
        scores = np.concatenate([features, hidden], axis=2) @ output_weights[:-1]
        if len(evidence.cues) > 1:
            logits = evidence.cues @ cue_weights
            scores += (logits - np.logaddexp.reduce(logits))[:, None]
        if evidence.is_excluded is not None:
            scores[evidence.is_excluded] = EXCLUDED
        # The last weight stands for a claim that was misspoken or misread.
        totals = np.log(np.exp(scores).sum(axis=1) + np.exp(output_weights[-1]))
        return totals * evidence.factors

    def _last_layer(self, family: str, keys: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        vectors = self._vectors[family]
        known = tuple(key for key in keys if key in vectors)
        if (family, known) not in self._sums:
            if len(self._sums) > _MAX_CACHED_KEYS:
                self._sums.clear()
            total = WEIGHT_STEP * np.sum([vectors[key] for key in known], axis=0)
            num_outputs = 2 * (sum(self._hidden[family].shape) + 1)
            self._sums[family, known] = total[:num_outputs].reshape(2, -1).T, total[num_outputs:]
        return self._sums[family, known]


@cache
def load_weights() -> dict[str, Any]:
    """Read the fitted weights that ship with the package."""
    return json.loads(WEIGHTS_FILE.read_bytes())


@cache
def default_scorer() -> Scorer:
    """Return the scorer with the weights that ship with the package."""
    return Scorer(load_weights()["families"])
