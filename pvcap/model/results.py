"""What a model answers. Boxes are a centre and three full sizes, in the scene's frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_STEEPNESS = 3  # a box's odds of being right grow as this power of its raw score


@dataclass(frozen=True, eq=False)
class Described:
    """A scene's K objects, best first. It unpacks into its first four fields."""

    boxes: np.ndarray
    """(K, 6), in metres."""
    classes: np.ndarray
    """(K,) indices into the model's `label_set.classes`."""
    scores: np.ndarray
    """(K,) from 0 to 1."""
    captions: list[str]
    """Empty strings, if the model does not caption."""
    names: list[str]
    """Each object's class, by name."""
    instance: np.ndarray
    """(N,) int32: for each of the scene's points, its object's row here, or -1."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.boxes, self.classes, self.scores, self.captions))


class Candidate(NamedTuple):
    """One caption that a search found."""

    tokens: tuple[str, ...]
    confidence: float
    """Their geometric mean probability."""


class Grounded(NamedTuple):
    """The objects that a sentence may mean, likeliest first."""

    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    """Over all the scene's objects they sum to 1, even if the sentence fits none."""


def calibrated(scores: np.ndarray, even_odds: float | None) -> np.ndarray:
    """The chance that each box is right, if the raw score `even_odds` stands for one half."""
    if even_odds is None:
        return scores
    odds = (scores / even_odds) ** _STEEPNESS
    return odds / (1 + odds)
