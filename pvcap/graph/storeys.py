"""The objects of a building, as one scene graph for each storey."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from pvcap.graph.grounding import GraphAnswer
from pvcap.graph.inputs import MAX_OBJECTS
from pvcap.graph.scene_graph import SceneGraph

_UNLIKELY_STOREY_WEIGHT = 1e-3  # beside a storey that has a better answer


class StoreyGraphs:
    """The scene graphs of K objects on one or more storeys. Rows count all K objects.

    Args:
        storeys: (K,) each object's storey. The objects are in order of confidence, best first.
        make_graph: Makes the graph of the objects in the given rows.
    """

    def __init__(self, storeys: np.ndarray, make_graph: Callable[[np.ndarray], SceneGraph]) -> None:
        self._num_objects = len(storeys)
        self._rows = [np.flatnonzero(storeys == storey) for storey in np.unique(storeys)]
        self._rows = self._rows or [np.empty(0, int)]
        self._make_graph = make_graph

    @cached_property
    def relations(self) -> list[tuple[int, str, int]]:
        """As `SceneGraph.relations`, among the best `MAX_OBJECTS` objects of each storey."""
        return [
            (int(rows[row]), relation, int(rows[anchor]))
            for rows in self._rows
            for row, relation, anchor in self._make_graph(rows[:MAX_OBJECTS]).relations
        ]

    def ground(
        self, sentence: str | Sequence[str], candidates: Sequence[int] | None = None
    ) -> GraphAnswer:
        """Find the objects that a `sentence` means, reading it on each storey in turn.

        So "the chair closest to the door" may match one chair on each. Only the rows in
        `candidates` may be the answer, if those are given.
        """
        is_allowed = np.full(self._num_objects, candidates is None)
        is_allowed[list(candidates or ())] = True
        answers = [
            graph.ground(sentence, np.flatnonzero(is_allowed[rows]))
            for graph, rows in zip(self._graphs, self._rows, strict=True)
        ]
        if len(answers) == 1:
            return answers[0]
        # A storey with a match is better than one with guesses, and that than one with nothing.
        merits = [(len(answer.matches) > 0, len(set(answer.scores)) > 1) for answer in answers]
        merits = [(has_match, has_match or has_guess) for has_match, has_guess in merits]
        best = max(
            range(len(answers)), key=lambda place: (merits[place], len(answers[place].rows) > 0)
        )
        probabilities = np.zeros(self._num_objects)
        is_match = np.zeros(self._num_objects, bool)
        for rows, answer, merit in zip(self._rows, answers, merits, strict=True):
            weight = 1.0 if merit == max(merits) else _UNLIKELY_STOREY_WEIGHT
            probabilities[rows] = weight * np.exp(answer.log_likelihoods)
            is_match[rows[answer.matches]] = True
        if not any(max(merits)):
            probabilities[:] = is_allowed
        probabilities /= probabilities.sum() or 1
        order = np.argsort(-probabilities, kind="stable")[: is_allowed.sum()]
        log_likelihoods = np.full(self._num_objects, -np.inf)
        np.log(probabilities, out=log_likelihoods, where=is_allowed)
        return answers[best]._replace(
            rows=order,
            scores=probabilities[order],
            matches=order[is_match[order]],
            log_likelihoods=log_likelihoods,
        )

    @cached_property
    def _graphs(self) -> list[SceneGraph]:
        return [self._make_graph(rows) for rows in self._rows]
