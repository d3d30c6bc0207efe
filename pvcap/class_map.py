"""Mapping the included model's classes onto other label sets, and grouping them into families."""

import numpy as np

from pvcap.label_names import INDOOR, NYU40
from pvcap.labels import LABEL_SETS, LabelSet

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
}
_CATCH_ALL_CLASSES = ("others", "other", "clutter", "object")


def is_indoor(label_set: LabelSet) -> bool:
    """Test whether a label set has the classes of `indoor`, the included model's set.

    Args:
        label_set: The set to test. Its name does not matter.
    """
    return label_set.classes == LABEL_SETS["indoor"].classes


def class_map(source: LabelSet, target: LabelSet) -> np.ndarray | None:
    """Map one label set's classes onto another's.

    There is a map from any set to itself, and from `indoor` to any set.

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
        nyu40_labels = [NYU40.index(INDOOR[name]) for name in source.classes]
        return target.classify(np.array(nyu40_labels))
    class_of_name = {
        name.lower().replace("_", " "): class_id for class_id, name in enumerate(target.classes)
    }
    return np.array([_closest_class(name, class_of_name) for name in source.classes])


def _closest_class(indoor_name: str, class_of_name: dict[str, int]) -> int:
    """The class of that name, or of a synonym, or of its NYU40 label, or a catch-all, or -1."""
    for name in (indoor_name, _SYNONYMS.get(indoor_name), INDOOR[indoor_name], *_CATCH_ALL_CLASSES):
        if name in class_of_name:
            return class_of_name[name]
    return -1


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
    families, family_of_class = np.unique(family_names, return_inverse=True)
    family_scores = map_class_scores(class_scores, family_of_class, len(families))
    is_in_best_family = family_of_class == family_scores.argmax(axis=1)[:, None]
    classes = np.where(is_in_best_family, class_scores, -1).argmax(axis=1)
    return classes, family_scores.max(axis=1)
