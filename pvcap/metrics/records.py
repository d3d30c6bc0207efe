"""What a model says, and what it is scored against."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pvcap.scene import Caption, Objects

SentenceKey = tuple[str, int, str]
"""A scan, an object's id and an annotation's id."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model says of one scene."""

    boxes: np.ndarray
    """(K, 6)."""
    class_scores: np.ndarray
    """(K, classes), each between 0 and 1."""
    captions: Sequence[str]
    """Tokens joined by spaces. Empty strings, if the model only detects."""

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def classes(self) -> np.ndarray:
        return self.class_scores.argmax(axis=1)

    @property
    def scores(self) -> np.ndarray:
        return self.class_scores.max(axis=1)


def described(truth: Objects, corpus: str | None) -> Iterator[tuple[int, int, list[Caption]]]:
    """Each described object's id, its row in `truth` or -1 if it has no box, and its sentences."""
    sentences: dict[int, list[Caption]] = {}
    for caption in truth.caption_table:
        if caption.corpus == corpus:
            sentences.setdefault(caption.object_id, []).append(caption)
    rows = {id_: row for row, id_ in enumerate(truth.ids.tolist())}
    return ((id_, rows.get(id_, -1), sentences[id_]) for id_ in sorted(sentences))


def keyed(truth: Objects, corpus: str | None) -> dict[SentenceKey, Caption]:
    """A scan's sentences. Where they have no ids of their own, each object's count from 0."""
    found = {}
    for id_, _, captions in described(truth, corpus):
        ids = Counter(caption.annotation_id for caption in captions)
        own_ids = "" not in ids and len(ids) == len(captions)
        for number, caption in enumerate(captions):
            found[caption.scene, id_, caption.annotation_id if own_ids else str(number)] = caption
    return found
