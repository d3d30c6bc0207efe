"""What a model answers. A box is a centre and three full sizes, in the scene's frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pvcap.graph import SceneGraph


@dataclass(frozen=True, eq=False)
class CaptionResult:
    """A scene's K objects, best first. An object's row is its id.

    It unpacks into its first four fields.
    """

    boxes: np.ndarray
    """(K, 6), in metres."""
    classes: np.ndarray
    """(K,) indices into the model's `label_set.classes`."""
    scores: np.ndarray
    """(K,) from 0 to 1."""
    captions: list[str]
    """A sentence for each."""
    names: list[str]
    """Each object's class, by name."""
    instance: np.ndarray
    """(N,) int32: for each of the scene's points, its object's row here, or -1."""
    _make_graph: Callable[[], SceneGraph] = field(repr=False)

    @cached_property
    def graph(self) -> SceneGraph:
        """The scene graph of these objects, with the same rows."""
        return self._make_graph()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.boxes, self.classes, self.scores, self.captions))


@dataclass(frozen=True, eq=False)
class GroundingResult:
    """The K objects that a sentence may mean, likeliest first.

    K is 0 if the scene has nothing of the kind that it names. It unpacks into its first three fields.
    """

    boxes: np.ndarray
    """(K, 6), in metres."""
    classes: np.ndarray
    """(K,) indices into the model's `label_set.classes`."""
    scores: np.ndarray
    """(K,) each one's probability, supposing that one of the scene's objects is meant."""
    ids: np.ndarray
    """(K,) each one's row in the result of `caption`."""
    is_match: np.ndarray
    """(K,) whether the scene graph finds the sentence true of it. The others are only guesses."""
    reason: str
    """Why no object matches, or an empty string."""
    unknown_words: tuple[str, ...]
    """The sentence's words that the model does not know."""

    def take(self, rows: np.ndarray | slice) -> Self:
        """Only the objects in these `rows`."""
        columns = ("boxes", "classes", "scores", "ids", "is_match")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def __iter__(self) -> Iterator[Any]:
        return iter((self.boxes, self.classes, self.scores))


class ScoredCaption(NamedTuple):
    """One caption that a search found."""

    tokens: tuple[str, ...]
    """Its words."""
    confidence: float
    """Their geometric mean probability."""
