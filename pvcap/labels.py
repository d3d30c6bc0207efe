"""Label sets: which of a source's point labels are objects, and of which class."""

from dataclasses import dataclass

import numpy as np

from pvcap.errors import PvcapError

NYU40 = (
    *("unannotated", "wall", "floor", "cabinet", "bed", "chair", "sofa", "table", "door"),
    *("window", "bookshelf", "picture", "counter", "blinds", "desk", "shelves", "curtain"),
    *("dresser", "pillow", "mirror", "floor mat", "clothes", "ceiling", "books", "refrigerator"),
    *("television", "paper", "towel", "shower curtain", "box", "whiteboard", "person"),
    *("night stand", "toilet", "sink", "lamp", "bathtub", "bag", "otherstructure"),
    *("otherfurniture", "otherprop"),
)
"""The name of each NYU40 id."""


@dataclass(frozen=True)
class LabelSet:
    name: str
    classes: tuple[str, ...]
    class_of_label: tuple[int, ...]
    """For each of the source's labels, an index into `classes`, or -1 if it makes no object."""
    floor: tuple[int, ...]
    """The source's labels for the floor."""
    background: tuple[int, ...]
    """The source's labels for the bare room: walls, floor and ceiling."""

    def classify(self, labels: np.ndarray) -> np.ndarray:
        """The class of each of the source's `labels`, or -1."""
        return np.array(self.class_of_label, np.int32)[labels]


def _on_nyu40(name: str, last_class: str, members: set[str]) -> LabelSet:
    """ScanNet's 17 named classes, and one more that gathers `members`."""
    named = (
        *("cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf", "picture"),
        *("counter", "desk", "curtain", "refrigerator", "shower curtain", "toilet", "sink"),
        "bathtub",
    )
    index = dict.fromkeys(members, len(named)) | {label: i for i, label in enumerate(named)}
    return LabelSet(
        name,
        (*named, last_class),
        tuple(index.get(label, -1) for label in NYU40),
        floor=(NYU40.index("floor"),),
        background=tuple(map(NYU40.index, ("wall", "floor", "ceiling"))),
    )


SCANREFER18 = _on_nyu40(
    "scanrefer18", "others", set(NYU40) - {"unannotated", "wall", "floor", "ceiling"}
)
SCANNET18 = _on_nyu40("scannet18", "otherfurniture", {"otherfurniture"})
LABEL_SETS = {labels.name: labels for labels in (SCANREFER18, SCANNET18)}


def label_set(name: str) -> LabelSet:
    if name not in LABEL_SETS:
        raise PvcapError(f"There is no label set '{name}'. Choose from {', '.join(LABEL_SETS)}.")
    return LABEL_SETS[name]
