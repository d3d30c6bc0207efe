"""What a model answers. A box is a centre and three full sizes, in the scene's frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pvcap.graph import GraphAnswer, SceneGraph
from pvcap.graph.storeys import StoreyGraphs

_MIN_GUESS_SHARE = 0.01  # of the best score, for an object that is no match to be listed
_MATCH_BONUS = 1.0  # in log-probability, for an object that the sentence is true of


@dataclass(frozen=True, eq=False)
class CaptionResult:
    """A scene's K objects, best first.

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
    storeys: np.ndarray
    """(K,) each object's storey, from 0 for the lowest."""
    _make_graph: Callable[[np.ndarray], SceneGraph] = field(repr=False)

    @cached_property
    def graph(self) -> SceneGraph:
        """The scene graph of these objects, with the same rows."""
        return self._make_graph(np.arange(len(self.boxes)))

    @cached_property
    def storey_graphs(self) -> StoreyGraphs:
        """A scene graph for each storey. Unlike `graph`, they relate nothing through a floor."""
        return StoreyGraphs(self.storeys, self._make_graph)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.boxes, self.classes, self.scores, self.captions))


@dataclass(frozen=True, eq=False)
class GroundingResult:
    """The K objects that a sentence may mean, likeliest first.

    K is 0 if the scene has nothing of the kind that it names. It unpacks into its first three
    fields.
    """

    boxes: np.ndarray
    """(K, 6), in metres."""
    classes: np.ndarray
    """(K,) indices into the model's `label_set.classes`, and on into `extra_classes`."""
    scores: np.ndarray
    """(K,) each one's probability, supposing that one of the scene's objects is meant."""
    rows: np.ndarray
    """(K,) each one's row in the result of `caption`. What only photos show has a later row."""
    is_match: np.ndarray
    """(K,) whether the scene graph finds the sentence true of it. The others are only guesses."""
    reason: str
    """Why no object matches, or an empty string."""
    unknown_words: tuple[str, ...]
    """The sentence's words that the model does not know."""
    candidates: CaptionResult | None = field(default=None, repr=False)
    """From a model: all the scene's objects, which `rows` index. Their captions are empty."""
    extra_classes: tuple[str, ...] = ()
    """The phrases that named things in the scan's photos."""

    @classmethod
    def from_log_probs(cls, log_probs: np.ndarray, boxes: np.ndarray, classes: np.ndarray) -> Self:
        """All of a scene's `boxes` and `classes`, in the order of their `log_probs`."""
        rows = np.argsort(-log_probs, kind="stable")
        no_match = np.zeros(len(rows), bool)
        return cls(boxes[rows], classes[rows], np.exp(log_probs[rows]), rows, no_match, "", ())

    @classmethod
    def from_graph(
        cls,
        answer: GraphAnswer,
        boxes: np.ndarray,
        classes: np.ndarray,
        head_log_probs: np.ndarray | None = None,
    ) -> Self:
        """The objects that a graph's answer finds plausible, in its order. There may be none.

        Args:
            answer: The scene graph's.
            boxes: (K, 6) all the graph's objects.
            classes: (K,) their classes.
            head_log_probs: (K,) a second opinion, to be joined with the graph's.
        """
        is_match = np.isin(np.arange(len(boxes)), answer.matches)
        logits = answer.log_likelihoods + _MATCH_BONUS * is_match
        if head_log_probs is not None:
            logits = logits + head_log_probs
        result = cls.from_log_probs(log_softmax(logits), boxes, classes)
        result = replace(
            result,
            is_match=is_match[result.rows],
            reason=answer.reason,
            unknown_words=answer.unknown_words,
        )
        has_candidate = is_match.any() or len(np.unique(answer.scores)) > 1
        is_plausible = result.is_match | (result.scores >= _MIN_GUESS_SHARE * result.scores[:1])
        return result.take(is_plausible & has_candidate)

    @classmethod
    def empty(cls) -> Self:
        """A result without objects."""
        return cls.from_log_probs(np.zeros(0), np.zeros((0, 6)), np.zeros(0, int))

    def take(self, selection: np.ndarray | slice) -> Self:
        """Only the objects that `selection` picks."""
        columns = ("boxes", "classes", "scores", "rows", "is_match")
        return replace(self, **{name: getattr(self, name)[selection] for name in columns})

    def best(self, top: int | None) -> Self:
        """The `top` likeliest objects, or with None, all that the sentence is true of."""
        return self.take(self.is_match if top is None else slice(top))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.boxes, self.classes, self.scores))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """The log-probabilities of (K,) `logits`. K may be 0."""
    log_total = np.logaddexp.reduce(logits, dtype=float, initial=-np.inf)  # float32 would drift
    return (logits - log_total).astype(logits.dtype)


class ScoredCaption(NamedTuple):
    """One caption that a search found."""

    tokens: tuple[str, ...]
    """Its words."""
    confidence: float
    """Their geometric mean probability."""
