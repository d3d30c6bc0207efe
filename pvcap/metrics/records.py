"""One scene's predictions, and the sentences that they are scored against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pvcap.scene import Caption, Objects

SentenceKey = tuple[str, int, str]
"""What identifies a sentence: its scan's name, its object's id and its annotation id."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """The K objects that a model predicts in one scene."""

    boxes: np.ndarray
    """(K, 6): centre and full sizes in metres, along the axes."""
    class_scores: np.ndarray
    """(K, C): each box's score for each class, from 0 to 1."""
    captions: Sequence[str]
    """K captions, as tokens joined by spaces. Empty strings if the model only detects."""

    def __len__(self) -> int:
        """The number of boxes."""
        return len(self.boxes)

    @property
    def classes(self) -> np.ndarray:
        """(K,) each box's likeliest class."""
        return self.class_scores.argmax(axis=1)

    @property
    def scores(self) -> np.ndarray:
        """(K,) each box's score for its likeliest class."""
        return self.class_scores.max(axis=1)


class DescribedObject(NamedTuple):
    """An object that has at least one sentence in a corpus."""

    object_id: int
    """The dataset's id for the object."""
    row: int
    """Its row among the scene's objects, or -1 if it has no box."""
    sentences: list[Caption]
    """Its sentences in that corpus."""


def described_objects(objects: Objects, corpus: str | None) -> list[DescribedObject]:
    """Group a scene's sentences by object, in order of object id.

    A sentence that means no object, or several, describes none of them and is left out.

    Args:
        objects: The scene's objects and sentences.
        corpus: The corpus whose sentences count, such as `scanrefer`.
    """
    sentences: dict[int, list[Caption]] = {}
    for caption in objects.caption_table:
        if caption.corpus == corpus and caption.has_single_target:
            sentences.setdefault(caption.object_id, []).append(caption)
    row_of_id = {object_id: row for row, object_id in enumerate(objects.ids.tolist())}
    return [
        DescribedObject(object_id, row_of_id.get(object_id, -1), sentences[object_id])
        for object_id in sorted(sentences)
    ]


def sentences_by_key(objects: Objects, corpus: str | None) -> dict[SentenceKey, Caption]:
    """Index a scene's sentences as a grounding submission does.

    If an object's sentences lack distinct annotation ids, they are numbered from 0.

    Args:
        objects: The scene's objects and sentences.
        corpus: The corpus whose sentences count.
    """
    by_key = {}
    for object_id, _, sentences in described_objects(objects, corpus):
        annotation_ids = {sentence.annotation_id for sentence in sentences}
        has_distinct_ids = "" not in annotation_ids and len(annotation_ids) == len(sentences)
        for position, sentence in enumerate(sentences):
            annotation_id = sentence.annotation_id if has_distinct_ids else str(position)
            by_key[sentence.scene, object_id, annotation_id] = sentence
    return by_key


def has_sentences(objects: Objects, corpus: str | None) -> bool:
    """Tell whether any of a scene's sentences, which `objects` holds, belongs to `corpus`."""
    return any(caption.corpus == corpus for caption in objects.caption_table)
