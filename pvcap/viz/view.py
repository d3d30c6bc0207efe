"""What every picture, page and window shows: a scene, with annotated boxes.

A corpus is one source of captions, such as `scanrefer`. The teacher is a frozen copy of a model,
which captions the scenes that are made by pasting objects from other scans into a room.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pvcap.class_map import class_map
from pvcap.db.frame_captions import TEACHER_CORPUS
from pvcap.labels import LabelSet
from pvcap.scene import Scene


class BoxAnnotation(NamedTuple):
    """One box to draw, with its words."""

    box: np.ndarray
    """(6,) centre and size, in metres."""
    class_id: int
    """The class index, which decides the colour."""
    class_name: str
    """The class by which the viewer filters the box, and matches it with the ground truth."""
    name: str
    """The text of the box's label: the dataset's raw name, or the model's class."""
    caption: str = ""
    """A sentence about the object."""
    score: float | None = None
    """A prediction's score, from 0 to 1. None for the ground truth."""
    note: str = ""
    """Small print under the caption, such as the scan that a pasted object came from."""
    faint: bool = False
    """Whether the box is drawn thin and grey, so that the others stand out."""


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
    """Whether the title is a sentence, to which the first prediction is the answer."""
    warning: str = ""
    """A warning to show with the heading, such as the words that the model does not know."""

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
            corpus: The corpus to take the objects' sentences from. By default any.
        """
        view = cls(
            scene,
            title=scene.name if title is None else title,
            known=_annotate_ground_truth(scene, corpus),
        )
        if found is None:
            return view
        model_classes = classes or scene.label_set.classes
        scene_classes = _to_scene_classes(model_classes, scene)
        captions = getattr(found, "captions", [""] * len(found.boxes))
        predicted = [
            BoxAnnotation(
                box,
                class_id=int(class_id),
                class_name=scene_classes[class_id],
                name=model_classes[class_id],
                caption=caption,
                score=float(score),
            )
            for box, class_id, score, caption in zip(
                found.boxes, found.classes, found.scores, captions, strict=True
            )
        ]
        return replace(view, predicted=predicted)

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


def _annotate_ground_truth(scene: Scene, corpus: str | None) -> list[BoxAnnotation]:
    """A scene's objects, each with the teacher's caption if it has one, or else its first."""
    objects = scene.objects
    annotations = []
    for row, captions in enumerate(objects.caption_rows(corpus)):
        notes = []
        source_scan, source_id = objects.source[row]
        if source_scan != scene.name:
            notes.append(f"From {source_scan}, object {source_id}.")
        pseudo_captions = [caption for caption in captions if caption.corpus == TEACHER_CORPUS]
        if pseudo_captions:
            captions = pseudo_captions
            notes.append(f"The teacher's caption, with confidence {captions[0].confidence:.2f}.")
        class_id = int(objects.classes[row])
        annotations.append(
            BoxAnnotation(
                objects.boxes[row],
                class_id,
                class_name=scene.label_set.classes[class_id],
                name=objects.names[row],
                caption=captions[0].text if captions else "",
                note=" ".join(notes),
            )
        )
    return annotations


def _to_scene_classes(model_classes: Sequence[str], scene: Scene) -> Sequence[str]:
    """For each of a model's classes, the name of the scene's matching class, or else its own."""
    if not scene.labelled:
        return model_classes
    mapping = class_map(LabelSet.named(model_classes, background=()), scene.label_set)
    if mapping is None:
        return model_classes
    return [
        scene.label_set.classes[class_id] if class_id >= 0 else name
        for class_id, name in zip(mapping, model_classes, strict=True)
    ]
