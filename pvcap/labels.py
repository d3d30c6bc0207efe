"""Label sets: which of a source's point labels are objects, and of which class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pvcap.errors import PvcapError, first_few
from pvcap.label_names import INDOOR, NYU40, S3DIS, SCANNET20, SCANNET200

MAX_LABEL = 32_767

_ROOM = ("wall", "floor", "ceiling")
_NO_LABEL = {"", "unannotated", "unlabelled", "unlabeled", "unclassified", "ignore", "void"}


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
    labels: tuple[str, ...] = NYU40
    """The name of each of the source's labels. A negative label means none."""

    @classmethod
    def named(
        cls,
        labels: Sequence[str] | Mapping[int, str],
        background: Iterable[str] | None = None,
        name: str = "own",
    ) -> Self:
        """One class for each named label that is not `background`.

        A list is numbered from 0. The default background is whichever of wall, floor and ceiling
        there are.
        """
        by_id = dict(labels if isinstance(labels, Mapping) else enumerate(labels))
        if not by_id or min(by_id) < 0 or max(by_id) > MAX_LABEL:
            raise PvcapError(f"A label set needs labels with ids from 0 to {MAX_LABEL:,}.")
        names = tuple(by_id.get(id_, "") for id_ in range(max(by_id) + 1))
        if background is None:
            background = [label for label in names if _singular(label) in _ROOM]
        background = [background] if isinstance(background, str) else list(background)
        objects = (n for n in names if n not in background and n.lower() not in _NO_LABEL)
        index = {label: number for number, label in enumerate(dict.fromkeys(objects))}
        class_of_label = tuple(index.get(label, -1) for label in names)
        return cls(name, tuple(index), class_of_label, (), (), names)._with_room(background)

    def with_background(self, names: Sequence[str]) -> Self:
        """With these labels, and no others, as the bare room.

        Where each class is one label, those of the old background become classes in turn.
        """
        if self.labels == NYU40:
            return self._with_room(names)
        return self.named(self.labels, names, self.name)

    def _with_room(self, names: Sequence[str]) -> Self:
        if unknown := [name for name in names if name not in self.labels]:
            raise PvcapError(
                f"The background cannot include '{unknown[0]}': the labels are "
                f"{first_few([label for label in self.labels if label], 50)}."
            )
        background = tuple(id_ for id_, label in enumerate(self.labels) if label in names)
        return replace(
            self,
            class_of_label=tuple(
                -1 if id_ in background else c for id_, c in enumerate(self.class_of_label)
            ),
            floor=tuple(id_ for id_ in background if _is(self.labels[id_], "floor")),
            background=background,
        )

    @property
    def ceiling(self) -> tuple[int, ...]:
        return tuple(id_ for id_ in self.background if _is(self.labels[id_], "ceiling"))

    @property
    def walls(self) -> tuple[int, ...]:
        """The rest of the background."""
        return tuple(id_ for id_ in self.background if id_ not in self.floor + self.ceiling)

    @property
    def no_label(self) -> int:
        """What a point has that nobody labelled."""
        return 0 if self.labels[0].lower() in _NO_LABEL else -1

    def classify(self, labels: np.ndarray) -> np.ndarray:
        """The class of each of the source's `labels`, or -1."""
        return np.array([*self.class_of_label, -1], np.int32)[np.maximum(labels, -1)]

    def label_of(self, classes: np.ndarray) -> np.ndarray:
        """A label of the source for each of `classes`: the last, where several share one."""
        last = {category: label for label, category in enumerate(self.class_of_label)}
        return np.array([last.get(c, self.no_label) for c in classes.tolist()], np.int16)


def _singular(label: str) -> str:
    return label.lower().removesuffix("s")


def _is(label: str, word: str) -> bool:
    return word in map(_singular, label.replace("_", " ").split())


def _on_nyu40(name: str, last_class: str, members: set[str]) -> LabelSet:
    """ScanNet's 17 named classes, and one more that gathers `members`."""
    named = SCANNET20[2:-1]
    index = dict.fromkeys(members, len(named)) | {label: i for i, label in enumerate(named)}
    class_of_label = tuple(index.get(label, -1) for label in NYU40)
    return LabelSet(name, (*named, last_class), class_of_label, (), ())._with_room(_ROOM)


SCANREFER18 = _on_nyu40("scanrefer18", "others", set(NYU40[1:]))
SCANNET18 = _on_nyu40("scannet18", "otherfurniture", {"otherfurniture"})
LABEL_SETS = {
    labels.name: labels
    for labels in (
        SCANREFER18,
        SCANNET18,
        LabelSet.named(("unannotated", *_ROOM, *INDOOR), name="indoor"),
        LabelSet.named(SCANNET200, name="scannet200"),
        LabelSet.named(S3DIS, (*_ROOM, "beam", "column"), "s3dis"),
    )
}


def label_set(name: "str | LabelSet") -> LabelSet:
    if isinstance(name, LabelSet):
        return name
    if name not in LABEL_SETS:
        raise PvcapError(f"There is no label set '{name}'. Choose from {', '.join(LABEL_SETS)}.")
    return LABEL_SETS[name]
