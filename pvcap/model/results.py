"""What a model answers. A box is a centre and three full sizes, in the scene's frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class CaptionResult:
    """A scene's K objects, best first. It unpacks into its first four fields."""

    boxes: np.ndarray
    """(K, 6), in metres."""
    classes: np.ndarray
    """(K,) indices into the model's `label_set.classes`."""
    scores: np.ndarray
    """(K,) from 0 to 1."""
    captions: list[str]
    """A sentence for each. They are empty if the model does not caption."""
    names: list[str]
    """Each object's class, by name."""
    instance: np.ndarray
    """(N,) int32: for each of the scene's points, its object's row here, or -1."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.boxes, self.classes, self.scores, self.captions))


class GroundingResult(NamedTuple):
    """The K objects that a sentence may mean, likeliest first."""

    boxes: np.ndarray
    """(K, 6), in metres."""
    classes: np.ndarray
    """(K,) indices into the model's `label_set.classes`."""
    scores: np.ndarray
    """(K,). Over all the scene's objects they sum to 1, even if the sentence fits none."""


class ScoredCaption(NamedTuple):
    """One caption that a search found."""

    tokens: tuple[str, ...]
    """Its words."""
    confidence: float
    """Their geometric mean probability."""
