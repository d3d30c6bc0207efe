"""Mapping the included model's classes onto other label sets, and grouping them into families."""

from functools import lru_cache

import numpy as np

from pvcap.label_names import INDOOR, NYU40
from pvcap.labels import LABEL_SETS, LabelSet
from pvcap.text.nouns import canonical, name_words

# What other datasets call some of the `indoor` classes.
_SYNONYMS = {
    "sofa": "couch",
    "bookshelf": "bookcase",
    "whiteboard": "board",
    "books": "book",
    "shoes": "shoe",
    "door frame": "doorframe",
    "computer": "computer tower",
    "dispenser": "paper towel dispenser",
    "partition": "divider",
    "tv": "tv monitor",
    "monitor": "tv monitor",
    "washing machine": "washer",
}
# The class that a public dataset labels these with, if it has none of their own name.
_BROADER_CLASSES = {
    "desk": "table",
    "bookshelf": "shelf",
    **dict.fromkeys(["dresser", "nightstand", "wardrobe"], "cabinet"),
}
_CATCH_ALL_CLASSES = ("others", "other", "clutter", "object")


def is_indoor(label_set: LabelSet) -> bool:
    """Test whether a label set starts with the classes of `indoor`, the included model's set.

    Fine-tuning may have added further classes after those.

    Args:
        label_set: The set to test. Its name does not matter.
    """
    return label_set.classes[: len(INDOOR)] == LABEL_SETS["indoor"].classes


def class_map(source: LabelSet, target: LabelSet) -> np.ndarray | None:
    """Map one label set's classes onto another's.

    There is a map from any set to itself, and from `indoor`, with any added classes, to any set.

    Args:
        source: The set to map from, such as a model's, with C classes.
        target: The set to map to, such as a dataset's.

    Returns:
        (C,) an index into the target's classes, or -1, for each class. None if there is no map.
    """
    if source.classes == target.classes:
        return np.arange(len(source.classes))
    if not is_indoor(source):
        return None
    if target.labels == NYU40:
        nyu40_labels = [NYU40.index(_nyu40_label(name)) for name in source.classes]
        return target.classify(np.array(nyu40_labels))
    return np.array([_closest_class(name, target) for name in source.classes])


def _nyu40_label(name: str) -> str:
    return INDOOR.get(name, name if name in NYU40 else "otherprop")


def _closest_class(name: str, target: LabelSet) -> int:
    """The class of that name, or of a synonym, or of its NYU40 label, or a catch-all, or -1."""
    names = [name, _SYNONYMS.get(name, name), _nyu40_label(name)]
    if target.name in LABEL_SETS:
        names.append(_BROADER_CLASSES.get(name, name))
    for wanted in (*names, *_CATCH_ALL_CLASSES):
        class_id = find_class(wanted, target.classes)
        if class_id >= 0:
            return class_id
    return -1


@lru_cache(1 << 14)
def find_class(name: str, classes: tuple[str, ...]) -> int:
    """Find a class by its name, or else by a plural or a synonym, as `Fridges` for `refrigerator`.

    Args:
        name: The name to look for.
        classes: The classes' names.

    Returns:
        An index into `classes`, or -1.
    """
    if name in classes:
        return classes.index(name)
    words = name_words(name)
    words_of_class = [name_words(class_name) for class_name in classes]
    if not words:
        return -1
    if words in words_of_class:
        return words_of_class.index(words)
    nouns = [canonical(class_words) for class_words in words_of_class]
    return nouns.index(canonical(words)) if canonical(words) in nouns else -1


def map_class_scores(class_scores: np.ndarray, mapping: np.ndarray, num_classes: int) -> np.ndarray:
    """Sum the scores of the classes that map to the same class.

    Args:
        class_scores: (K, C) scores.
        mapping: (C,) the class that each maps to, or -1, as from `class_map`.
        num_classes: How many classes there are to map to.

    Returns:
        (K, `num_classes`) scores, clipped to 1.
    """
    membership = mapping[:, None] == np.arange(num_classes)
    return (class_scores @ membership.astype(class_scores.dtype)).clip(max=1)


def best_classes(class_scores: np.ndarray, label_set: LabelSet) -> tuple[np.ndarray, np.ndarray]:
    """Choose each box's class and score.

    In `indoor`, the kinds of chair, table, cabinet and door each form a family. A box gets its best
    family's summed score, so that doubt between two kinds of chair does not hide a chair, and the
    best class in that family. In any other set it gets its best class and that class's score.

    Args:
        class_scores: (K, C) scores.
        label_set: The set that the C classes belong to.

    Returns:
        The (K,) class indices, and the (K,) scores.
    """
    if not is_indoor(label_set):
        return class_scores.argmax(axis=1), class_scores.max(axis=1)
    # A family shares an NYU40 label, unless that is a catch-all such as `otherprop`.
    family_names = [name if label.startswith("other") else label for name, label in INDOOR.items()]
    family_names += label_set.classes[len(INDOOR) :]  # an added class is a family of its own
    families, family_of_class = np.unique(family_names, return_inverse=True)
    family_scores = map_class_scores(class_scores, family_of_class, len(families))
    is_in_best_family = family_of_class == family_scores.argmax(axis=1)[:, None]
    classes = np.where(is_in_best_family, class_scores, -1).argmax(axis=1)
    return classes, family_scores.max(axis=1)
