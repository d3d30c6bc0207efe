"""What every picture, page and window shows: a scene, with annotated boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pvcap.errors import first_few
from pvcap.geometry import downsample_to
from pvcap.graph import MAX_OBJECTS
from pvcap.results import CaptionResult, GroundingResult
from pvcap.scene import Scene
from pvcap.viz.annotations import (
    ANSWER,
    FIRST_ID,
    BoxAnnotation,
    annotate_ground_truth,
    annotate_predictions,
    mark_answers,
)

_MIN_SHOWN_SHARE = 0.5  # of the best score, for a guess to be seen at first


@dataclass(frozen=True, eq=False)
class View:
    """A scene with predicted boxes, ground-truth boxes, or both.

    Make one with `View.of`, and pass it to `save` or `window`. A notebook shows it in the viewer.
    """

    scene: Scene
    """The scene whose points are drawn."""
    title: str
    """The heading."""
    predicted: Sequence[BoxAnnotation] | None = None
    """A model's boxes, best first. None if no model was run."""
    known: Sequence[BoxAnnotation] = ()
    """The ground-truth boxes."""
    note: str = ""
    """Small print under the viewer's heading."""
    min_score: float = 0
    """Predictions below this score are hidden at first in the viewer, and left out of a picture."""
    is_grounding: bool = False
    """Whether the title is a sentence, and the predictions are its answers and guesses."""
    warning: str = ""
    """A warning to show with the heading, such as the words that the model does not know."""
    instance: np.ndarray | None = None
    """(N,) the id of each point's prediction, or -1. If None, a box has the points inside it."""
    relations: Sequence[tuple[int, str, int]] | None = None
    """(id, relation, id) triples among the predictions, or None if they are not known."""

    @classmethod
    def of(
        cls,
        scene: Scene,
        found: Any = None,
        classes: Sequence[str] | None = None,
        *,
        title: str | None = None,
        corpus: str | None = None,
    ) -> Self:
        """Make a view of a scene's objects, and of a model's predictions.

        Args:
            scene: The scene. Its objects are the ground truth.
            found: The predictions, from `model.caption` or `model.ground`; or any object with
                (K, 6) `boxes`, (K,) `classes`, (K,) `scores` and, optionally, K `captions`.
            classes: The names of the model's classes, if those are not the scene's.
            title: The heading. By default the scene's name.
            corpus: The source of the objects' sentences, such as `scanrefer`. By default any.
        """
        view = cls(
            scene,
            title=scene.name if title is None else title,
            known=annotate_ground_truth(scene, corpus),
        )
        if found is None:
            return view
        predicted = annotate_predictions(scene, found, classes or scene.label_set.classes)
        if isinstance(found, GroundingResult):
            return view._with_answers(mark_answers(predicted, found), found)
        if isinstance(found, CaptionResult):
            return view._with_objects(predicted, found)
        return replace(view, predicted=predicted)

    def _with_objects(self, predicted: Sequence[BoxAnnotation], result: CaptionResult) -> Self:
        """Add the result's relations, and its points unless the scene has since been thinned."""
        instance = None
        if len(result.instance) == len(self.scene.xyz):
            instance = np.where(result.instance < 0, -1, result.instance + FIRST_ID)
        relations = None
        if len(predicted) <= MAX_OBJECTS:
            relations = [
                (row + FIRST_ID, phrase, anchor + FIRST_ID)
                for row, phrase, anchor in result.graph.relations
            ]
        return replace(self, predicted=predicted, instance=instance, relations=relations)

    def _with_answers(self, predicted: Sequence[BoxAnnotation], result: GroundingResult) -> Self:
        """Show at first the answers and the likelier guesses, and say what is amiss."""
        is_answer = np.array([annotation.role == ANSWER for annotation in predicted], bool)
        min_guess_score = _MIN_SHOWN_SHARE * result.scores.max(initial=0)
        min_score = float(result.scores[is_answer].min(initial=min_guess_score))
        warnings = []
        if result.reason:
            warnings += ["Nothing fits.", result.reason]
        if result.reason and predicted:
            warnings.append("The boxes are only guesses.")
        if result.unknown_words:
            warnings.append(f"The model does not know: {first_few(result.unknown_words)}.")
        warning = " ".join(warnings)
        return replace(
            self, predicted=predicted, min_score=min_score, is_grounding=True, warning=warning
        )

    @property
    def shown(self) -> Sequence[BoxAnnotation]:
        """What is seen first: the predictions that reach `min_score`, or else the ground truth."""
        if self.predicted is None:
            return self.known
        return [
            annotation for annotation in self.predicted if (annotation.score or 0) >= self.min_score
        ]

    @property
    def boxes(self) -> np.ndarray:
        """(K, 6) centres and sizes of the boxes in `shown`."""
        return np.reshape([annotation.box for annotation in self.shown], (-1, 6))

    def _repr_html_(self) -> str:
        from pvcap.viz.viewer import render_iframe

        return render_iframe([self])


def downsample_views(views: Sequence[View], max_points: int) -> list[View]:
    """Thin a scene's points evenly, if it has too many to draw.

    Args:
        views: At least one view, all of the same scene. Those returned share theirs too.
        max_points: The most points to keep.
    """
    if len(views[0].scene.xyz) <= max_points:
        return list(views)
    rows, _ = downsample_to(views[0].scene.xyz, max_points)
    scene = views[0].scene.with_points(rows)
    return [
        replace(view, scene=scene, instance=None if view.instance is None else view.instance[rows])
        for view in views
    ]
