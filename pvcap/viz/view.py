"""What every picture, page and window shows: a scene, and boxes with words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pvcap.class_map import class_map
from pvcap.db.frames import TEACHER_CORPUS
from pvcap.labels import LabelSet
from pvcap.scene import Scene


class Mark(NamedTuple):
    box: np.ndarray
    category: int
    """It decides the colour."""
    kind: str
    """The name of the class that it is filtered and judged by."""
    name: str
    text: str = ""
    score: float | None = None
    note: str = ""
    faint: bool = False
    """Whether it is drawn thin and grey, so that the others stand out."""


@dataclass(frozen=True, eq=False)
class View:
    scene: Scene
    title: str
    predicted: Sequence[Mark] | None = None
    """Best first. None if no model was asked."""
    known: Sequence[Mark] = ()
    note: str = ""
    min_score: float = 0
    """Predictions below it are hidden at first, and left out of a picture."""
    is_grounding: bool = False
    """Whether its title is a sentence, to which its first prediction is the answer."""
    warning: str = ""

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
        """A scene with its own objects, and with what `model.caption` or `model.ground` `found`.

        `classes` are the model's names for them, if those are not the scene's.
        """
        known = _known(scene, corpus)
        view = cls(scene, scene.name if title is None else title, None, known)
        if found is None:
            return view
        classes = classes or scene.label_set.classes
        kinds = _kinds(classes, scene)
        texts = getattr(found, "captions", [""] * len(found.boxes))
        predicted = [
            Mark(box, int(category), kinds[category], classes[category], text, float(score))
            for box, category, score, text in zip(
                found.boxes, found.classes, found.scores, texts, strict=True
            )
        ]
        return replace(view, predicted=predicted)

    @property
    def shown(self) -> Sequence[Mark]:
        """The boxes that are seen first."""
        if self.predicted is None:
            return self.known
        return [mark for mark in self.predicted if (mark.score or 0) >= self.min_score]

    @property
    def boxes(self) -> np.ndarray:
        """(K, 6), of those."""
        return np.reshape([mark.box for mark in self.shown], (-1, 6))

    def _repr_html_(self) -> str:
        from pvcap.viz.viewer import inline

        return inline([self])


def _known(scene: Scene, corpus: str | None) -> list[Mark]:
    own, marks = scene.objects, []
    for row, sentences in enumerate(own.caption_rows(corpus)):
        (scan, id_), category = own.source[row], int(own.classes[row])
        notes = [f"From {scan}, object {id_}."] * (scan != scene.name)
        if taught := [said for said in sentences if said.corpus == TEACHER_CORPUS]:
            sentences = taught
            notes.append(f"The teacher's caption, with confidence {sentences[0].confidence:.2f}.")
        text = sentences[0].text if sentences else ""
        kind = scene.label_set.classes[category]
        marks.append(
            Mark(own.boxes[row], category, kind, own.names[row], text, None, " ".join(notes))
        )
    return marks


def _kinds(classes: Sequence[str], scene: Scene) -> Sequence[str]:
    """What a model's classes count as, beside a scene's known objects."""
    mapping = class_map(LabelSet.named(classes, ()), scene.label_set) if scene.labelled else None
    if mapping is None:
        return classes
    theirs = scene.label_set.classes
    return [theirs[k] if k >= 0 else name for k, name in zip(mapping, classes, strict=True)]
