"""The boxes that a view shows, with their words: true objects, predictions and answers.

A corpus is one source of captions, such as `scanrefer`. The teacher is a frozen copy of a model,
which captions the scenes that are made by pasting objects from other scans into a room.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pvcap.class_map import class_map
from pvcap.db.frame_captions import TEACHER_CORPUS
from pvcap.labels import LabelSet
from pvcap.results import GroundingResult
from pvcap.scene import Scene

FIRST_ID = 1
"""The id of a result's first row, as in the terminal and in JSON."""
ANSWER = "Answer"
"""The role of an object that a sentence means."""
GUESS = "Guess"
"""The role of an object that a sentence may mean, though it does not fit."""


class BoxAnnotation(NamedTuple):
    """One box to draw, with its words."""

    box: np.ndarray
    """(6,) centre and size, in metres."""
    class_id: int
    """The class index, which decides the colour."""
    class_name: str
    """The class by which the viewer filters the box, and matches it with the ground truth."""
    name: str
    """What the object is called: the dataset's raw name, or the model's class."""
    caption: str = ""
    """A sentence about the object."""
    score: float | None = None
    """A prediction's score, from 0 to 1. None for the ground truth."""
    note: str = ""
    """Small print under the caption, such as the scan that a pasted object came from."""
    faint: bool = False
    """Whether the box is drawn thin and grey, so that the others stand out."""
    object_id: int | None = None
    """A prediction's row in the result of `caption`, from 1; or a true object's id in its scene."""
    role: str = ""
    """What the box is to a sentence that was grounded: `ANSWER` or `GUESS`."""

    @property
    def label(self) -> str:
        """The text beside the box, such as `7 chair` or `Answer: 7 chair, 0.93`."""
        label = self.name if self.object_id is None else f"{self.object_id} {self.name}"
        return f"{self.role}: {label}, {self.score:.2f}" if self.role else label


def annotate_ground_truth(scene: Scene, corpus: str | None) -> list[BoxAnnotation]:
    """Annotate a scene's objects, each with the teacher's caption or else its first.

    Args:
        scene: The scene.
        corpus: The corpus to take sentences from, or None for any.
    """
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
                object_id=int(objects.ids[row]),
            )
        )
    return annotations


def annotate_predictions(scene: Scene, found: Any, classes: Sequence[str]) -> list[BoxAnnotation]:
    """Annotate a model's boxes, in their order.

    Args:
        scene: The scene that they were found in.
        found: The predictions, as `View.of` takes them.
        classes: The names of the model's classes.
    """
    extra_classes = getattr(found, "extra_classes", ())
    scene_classes = [*_to_scene_classes(classes, scene), *extra_classes]
    classes = [*classes, *extra_classes]
    captions = getattr(found, "captions", [""] * len(found.boxes))
    rows = found.rows if isinstance(found, GroundingResult) else range(len(found.boxes))
    return [
        BoxAnnotation(
            box,
            class_id=int(class_id),
            class_name=scene_classes[class_id],
            name=classes[class_id],
            caption=caption,
            score=float(score),
            object_id=int(row) + FIRST_ID,
        )
        for box, class_id, score, caption, row in zip(
            found.boxes, found.classes, found.scores, captions, rows, strict=True
        )
    ]


def mark_answers(
    annotations: Sequence[BoxAnnotation], result: GroundingResult
) -> list[BoxAnnotation]:
    """Tell the answers to a sentence from the guesses, which are faint beside an answer.

    The answers are the objects that the sentence is true of. If it was not checked, so that there
    is neither a match nor a reason for the lack of one, the likeliest object is the answer.

    Args:
        annotations: One for each of the result's objects.
        result: The objects that the sentence may mean.
    """
    is_answer = result.is_match.copy()
    if not is_answer.any() and not result.reason:
        is_answer[:1] = True
    has_answer = bool(is_answer.any())
    return [
        annotation._replace(role=ANSWER if fits else GUESS, faint=has_answer and not fits)
        for annotation, fits in zip(annotations, is_answer, strict=True)
    ]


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
