"""Label sets: which of a dataset's point labels are objects, and of which class.

A label is the semantic id that a dataset gives a point, such as one of NYU40's. A class is what a
detector predicts for an object. Several labels may share a class, and walls and floors have none.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pvcap.errors import PvcapError, first_few
from pvcap.label_names import ARKITSCENES, INDOOR, NYU40, S3DIS, SCANNET20, SCANNET200, SCANNETPP

MAX_LABEL = 32_767
"""The highest label id, since `Scene.semantic` is int16."""

_DEFAULT_BACKGROUND = ("wall", "floor", "ceiling")
_UNLABELLED_NAMES = {"", "unannotated", "unlabelled", "unlabeled", "unclassified", "ignore", "void"}


@dataclass(frozen=True)
class LabelSet:
    """A dataset's point labels, and the object classes that they map to.

    Make one with `LabelSet.named`, or take one from `LABEL_SETS`.
    """

    name: str
    """The set's name, such as `scanrefer18`."""
    classes: tuple[str, ...]
    """The name of each object class."""
    class_of_label: tuple[int, ...]
    """For each label, an index into `classes`, or -1 if its points make no object."""
    floor: tuple[int, ...]
    """The labels of the floor."""
    background: tuple[int, ...]
    """The labels of the bare room: walls, floor and ceiling."""
    labels: tuple[str, ...] = NYU40
    """The name of each label, from 0. A point with a negative label is unlabelled."""

    @classmethod
    def named(
        cls,
        labels: Sequence[str] | Mapping[int, str],
        background: Iterable[str] | None = None,
        name: str = "own",
    ) -> Self:
        """Make a label set with one class for each label that is not background.

        Args:
            labels: The labels' names, by id or as a list that is numbered from 0. A name such as
                `unannotated` or `void` gets no class, and labels of the same name share one.
            background: The names of the labels of the bare room. By default, whichever of wall,
                floor and ceiling there are.
            name: The set's name.

        Raises:
            PvcapError: If there are no labels, an id is out of range, or `background` has a name
                that is not a label's.
        """
        name_of_label = dict(labels if isinstance(labels, Mapping) else enumerate(labels))
        if not name_of_label or min(name_of_label) < 0 or max(name_of_label) > MAX_LABEL:
            raise PvcapError(f"A label set needs labels with ids from 0 to {MAX_LABEL:,}.")
        label_names = tuple(name_of_label.get(label, "") for label in range(max(name_of_label) + 1))

        if background is None:
            background = [
                label_name
                for label_name in label_names
                if _singular(label_name) in _DEFAULT_BACKGROUND
            ]
        background = [background] if isinstance(background, str) else list(background)

        class_of_name: dict[str, int] = {}
        for label_name in label_names:
            if label_name not in background and label_name.lower() not in _UNLABELLED_NAMES:
                class_of_name.setdefault(label_name, len(class_of_name))
        return cls(
            name,
            classes=tuple(class_of_name),
            class_of_label=tuple(class_of_name.get(label_name, -1) for label_name in label_names),
            floor=(),
            background=(),
            labels=label_names,
        )._mark_background(background)

    def with_background(self, names: Sequence[str]) -> Self:
        """Make a copy with another background.

        Where each class is one label, the labels that leave the background become classes in turn.
        A set on NYU40's labels keeps its list of classes.

        Args:
            names: The names of all the labels of the bare room.

        Raises:
            PvcapError: If a name is not a label's.
        """
        if self.labels == NYU40:
            return self._mark_background(names)
        return self.named(self.labels, names, self.name)

    def _mark_background(self, names: Sequence[str]) -> Self:
        """A copy in which these labels are the background and have no class. `classes` stays."""
        unknown_names = [name for name in names if name not in self.labels]
        if unknown_names:
            raise PvcapError(
                f"The background cannot include '{unknown_names[0]}': the labels are "
                f"{first_few([name for name in self.labels if name], 50)}."
            )
        background = tuple(label for label, name in enumerate(self.labels) if name in names)
        class_of_label = tuple(
            -1 if label in background else class_id
            for label, class_id in enumerate(self.class_of_label)
        )
        floor = tuple(label for label in background if _has_word(self.labels[label], "floor"))
        return replace(self, class_of_label=class_of_label, floor=floor, background=background)

    @property
    def ceiling(self) -> tuple[int, ...]:
        """The labels of the ceiling."""
        return tuple(label for label in self.background if _has_word(self.labels[label], "ceiling"))

    @property
    def walls(self) -> tuple[int, ...]:
        """The labels of the background that are neither floor nor ceiling."""
        return tuple(label for label in self.background if label not in self.floor + self.ceiling)

    @property
    def no_label(self) -> int:
        """The label of an unlabelled point: 0 if the set reserves it for that, and else -1."""
        return 0 if self.labels[0].lower() in _UNLABELLED_NAMES else -1

    def require_nyu40(self, source: object) -> None:
        """Raise a `PvcapError` unless this set is over NYU40's labels, which `source` has."""
        if self.labels != NYU40:
            raise PvcapError(
                f"{source}: has ScanNet's NYU40 labels, "
                f"which the label set {self.name} does not use"
            )

    def classify(self, labels: np.ndarray) -> np.ndarray:
        """Convert labels to classes.

        Args:
            labels: Label ids, in an array of any shape. A negative one means unlabelled.

        Returns:
            int32 indices into `classes`, or -1 for a label that has no class.
        """
        return np.array([*self.class_of_label, -1], np.int32)[np.maximum(labels, -1)]

    def label_of(self, classes: np.ndarray) -> np.ndarray:
        """Convert classes to labels. Where several labels share a class, the last is taken.

        Args:
            classes: (K,) class indices.

        Returns:
            (K,) int16 label ids, or `no_label` for a class that no label maps to.
        """
        last_label = {class_id: label for label, class_id in enumerate(self.class_of_label)}
        labels = [last_label.get(class_id, self.no_label) for class_id in classes.tolist()]
        return np.array(labels, np.int16)


def _singular(name: str) -> str:
    return name.lower().removesuffix("s")


def _has_word(name: str, word: str) -> bool:
    """Whether a label's name holds a word or its plural, as `Wooden_Floors` holds `floor`."""
    return any(_singular(part) == word for part in name.replace("_", " ").split())


def _scannet_label_set(name: str, catch_all: str, catch_all_labels: set[str]) -> LabelSet:
    """ScanNet's 17 named classes, and an 18th for whichever of `catch_all_labels` they leave."""
    named_classes = SCANNET20[2:-1]  # without wall, floor and otherfurniture
    class_of_name = dict.fromkeys(catch_all_labels, len(named_classes))
    class_of_name |= {class_name: class_id for class_id, class_name in enumerate(named_classes)}
    return LabelSet(
        name,
        classes=(*named_classes, catch_all),
        class_of_label=tuple(class_of_name.get(label_name, -1) for label_name in NYU40),
        floor=(),
        background=(),
    )._mark_background(_DEFAULT_BACKGROUND)


SCANREFER18 = _scannet_label_set("scanrefer18", "others", set(NYU40[1:]))
"""ScanRefer's and Scan2Cap's 18 classes, in which `others` takes every remaining object."""
SCANNET18 = _scannet_label_set("scannet18", "otherfurniture", {"otherfurniture"})
"""The 18 classes of ScanNet's detection benchmark, which leaves the remaining objects out."""
LABEL_SETS = {
    built_in.name: built_in
    for built_in in (
        SCANREFER18,
        SCANNET18,
        LabelSet.named(("unannotated", *_DEFAULT_BACKGROUND, *INDOOR), name="indoor"),
        LabelSet.named(SCANNET200, name="scannet200"),
        LabelSet.named(S3DIS, background=(*_DEFAULT_BACKGROUND, "beam", "column"), name="s3dis"),
        LabelSet.named(
            SCANNETPP, background=(*_DEFAULT_BACKGROUND, "shower wall"), name="scannetpp"
        ),
        LabelSet.named(("unannotated", *_DEFAULT_BACKGROUND, *ARKITSCENES), name="arkitscenes"),
    )
}
"""The built-in label sets, by name."""


def get_label_set(name: str | LabelSet) -> LabelSet:
    """Look up a built-in label set.

    Args:
        name: A key of `LABEL_SETS`; or a label set, which is returned as it is.

    Raises:
        PvcapError: If no set has that name.
    """
    if isinstance(name, LabelSet):
        return name
    if name not in LABEL_SETS:
        raise PvcapError(f"There is no label set '{name}'. Choose from {', '.join(LABEL_SETS)}.")
    return LABEL_SETS[name]
