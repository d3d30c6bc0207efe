"""How the included model's classes group into families, and answer to other label sets."""

import numpy as np

from pvcap.label_names import INDOOR, NYU40
from pvcap.labels import LABEL_SETS, LabelSet

_OTHER_NAMES = {
    "sofa": "couch",
    "bookshelf": "bookcase",
    "whiteboard": "board",
    "books": "book",
    "shoes": "shoe",
    "door frame": "doorframe",
    "computer": "computer tower",
    "dispenser": "paper towel dispenser",
    "partition": "divider",
}
_CATCH_ALLS = ("others", "other", "clutter", "object")


def is_indoor(label_set: LabelSet) -> bool:
    return label_set.classes == LABEL_SETS["indoor"].classes


def class_map(source: LabelSet, target: LabelSet) -> np.ndarray | None:
    """For each of `source`'s classes, one of `target`'s or -1. None if there is no such map.

    There is one from any set to itself, and from `indoor` to any set.
    """
    if source.classes == target.classes:
        return np.arange(len(source.classes))
    if not is_indoor(source):
        return None
    if target.labels == NYU40:
        return target.classify(np.array([NYU40.index(INDOOR[name]) for name in source.classes]))
    index = {name.lower().replace("_", " "): k for k, name in enumerate(target.classes)}
    options = (
        (name, _OTHER_NAMES.get(name), INDOOR[name], *_CATCH_ALLS) for name in source.classes
    )
    return np.array([next((index[n] for n in names if n in index), -1) for names in options])


def summed_scores(class_scores: np.ndarray, mapping: np.ndarray, classes: int) -> np.ndarray:
    """(K, `classes`), from (K, C) scores and the (C,) class that each is mapped to, or -1."""
    membership = mapping[:, None] == np.arange(classes)
    return (class_scores @ membership.astype(class_scores.dtype)).clip(max=1)


def best_classes(class_scores: np.ndarray, label_set: LabelSet) -> tuple[np.ndarray, np.ndarray]:
    """Each of K boxes' class and score, from its (K, C) class scores.

    In `indoor`, the kinds of chair, table, cabinet and door each form a family. A box gets its best
    family's summed score, so that doubt between two kinds of chair does not hide a chair.
    """
    if not is_indoor(label_set):
        return class_scores.argmax(axis=1), class_scores.max(axis=1)
    families = [name if label.startswith("other") else label for name, label in INDOOR.items()]
    family = np.unique(families, return_inverse=True)[1]
    totals = summed_scores(class_scores, family, family.max() + 1)
    in_best = family == totals.argmax(axis=1)[:, None]
    return np.where(in_best, class_scores, -1).argmax(axis=1), totals.max(axis=1)
