"""`Scene`, the one record that a real scan, a pseudo frame and a user's file all share.

In shapes, N is the number of points and K that of objects. Coordinates are in metres,
right-handed, with z up.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pvcap.labels import SCANREFER18, LabelSet

SPLITS = ("train", "val", "test")
"""The names that a scene's split can have."""
POINT_ARRAYS = ("xyz", "rgb", "normal", "instance", "semantic")
"""The fields of a `Scene` that have one row for each point."""
NO_SINGLE_OBJECT = -1
"""The `Caption.object_id` of a sentence that means no object, or several. No object has this id."""


class Caption(NamedTuple):
    """One sentence, as a rule about one object: a row of the caption table."""

    scene: str
    """The name of the scene that the object is in."""
    object_id: int
    """The object's id, as in `Objects.ids`. `NO_SINGLE_OBJECT` if it means none, or several."""
    corpus: str
    """The name of the set of sentences that this one is from, such as `scanrefer` or `nr3d`."""
    annotation_id: str
    """The corpus's id for this sentence, which tells it from others about the same object."""
    text: str
    """The sentence as it was written."""
    tokens: tuple[str, ...]
    """The sentence's words and punctuation."""
    confidence: float = 1.0
    """From 0 to 1: the teacher model's confidence in a pseudo caption. It is 1 for any other."""
    supplied: tuple[str, ...] = ()
    """The tokens exactly as the file supplied them, if they differ from `tokens`, and else empty.

    They differ where some are blank, which the benchmarks count as words, and where Nr3D has
    respelled them.
    """
    names_class: bool = True
    """Whether the sentence mentions its object's class. Some of Nr3D's do not."""
    label: str = ""
    """Only in a scan without labels: the label that the object's name maps to, if that is known."""
    subset: str = ""
    """The group in which its benchmark scores it, such as `hard` or `mt`, if its file says."""
    several_ids: tuple[int, ...] = ()
    """The ids of its objects if it means several, and else empty. `target_ids` serves any case."""

    @property
    def has_single_target(self) -> bool:
        """Whether it means exactly one object. Only then can it be that object's caption."""
        return self.object_id != NO_SINGLE_OBJECT

    @property
    def target_ids(self) -> tuple[int, ...]:
        """The ids of all the objects that it means: none, one or several."""
        return (self.object_id,) if self.has_single_target else self.several_ids

    def with_targets(self, object_ids: Iterable[int]) -> "Caption":
        """Return a copy that means the objects with these `object_ids`, each taken once."""
        distinct_ids = tuple(dict.fromkeys(object_ids))
        if len(distinct_ids) == 1:
            return self._replace(object_id=distinct_ids[0], several_ids=())
        return self._replace(object_id=NO_SINGLE_OBJECT, several_ids=distinct_ids)


@dataclass(frozen=True, eq=False)
class Objects:
    """A scene's foreground objects, one to a row. Walls, floors and ceilings are background."""

    ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """(K,) int32: the dataset's object ids, which `Scene.instance` and the captions use."""
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 6), np.float32))
    """(K, 6) float32: the centre and full size of each axis-aligned box, in metres."""
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """(K,) int32: indices into the label set's `classes`."""
    names: tuple[str, ...] = ()
    """The dataset's raw name for each object, such as `office chair`."""
    source: tuple[tuple[str, int], ...] = ()
    """The scan that each object came from, and its id there."""
    caption_table: tuple[Caption, ...] = ()
    """The scene's rows of the caption table. A test scan has sentences but no objects."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def captions(self) -> list[list[str]]:
        """One list of sentences for each object."""
        return [[caption.text for caption in captions] for captions in self.caption_rows()]

    def caption_rows(self, corpus: str | None = None) -> list[list[Caption]]:
        """Group the caption table by object, without the sentences that mean none or several.

        Args:
            corpus: The corpus to take sentences from. None takes them from all.

        Returns:
            One list of captions for each object, in the order of `ids`.
        """
        captions_by_id: dict[int, list[Caption]] = {
            object_id: [] for object_id in self.ids.tolist()
        }
        for caption in self.caption_table:
            if caption.object_id in captions_by_id and corpus in (None, caption.corpus):
                captions_by_id[caption.object_id].append(caption)
        return list(captions_by_id.values())

    def take(self, rows: np.ndarray) -> Self:
        """Select some of the objects. The caption table stays whole.

        Args:
            rows: The integer rows to keep, in the order wanted.
        """
        return replace(
            self,
            ids=self.ids[rows],
            boxes=self.boxes[rows],
            classes=self.classes[rows],
            names=tuple(self.names[row] for row in rows) if self.names else (),
            source=tuple(self.source[row] for row in rows) if self.source else (),
        )

    def rows_of(self, instance: np.ndarray) -> np.ndarray:
        """Convert object ids to rows.

        Args:
            instance: (N,) object ids, such as `Scene.instance`.

        Returns:
            (N,) int32: the row of each id, or -1 where no object has that id.
        """
        # The table has a -1 at each end, onto which the ids that are out of range are clipped.
        row_of_id = np.full(self.ids.max(initial=0) + 3, -1, np.int32)
        row_of_id[self.ids + 1] = np.arange(len(self))
        return row_of_id.take(np.add(instance, 1, dtype=np.intp), mode="clip")


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """A point cloud with its labels, objects and captions. A notebook shows it in the viewer."""

    name: str
    """The scan's or frame's name, such as `scene0000_00`."""
    xyz: np.ndarray
    """(N, 3) float32 positions, in metres."""
    rgb: np.ndarray | None
    """(N, 3) uint8 colours, or None if the scan has none."""
    normal: np.ndarray | None
    """(N, 3) float32 unit normals, or None if the scan has none."""
    instance: np.ndarray
    """(N,) int32: the id of each point's object, or -1."""
    semantic: np.ndarray
    """(N,) int16: each point's label in `label_set`. For ScanNet that is NYU40, with 0 for none."""
    objects: Objects = field(default_factory=Objects)
    """The foreground objects, with their boxes and captions."""
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further per-point arrays, by name."""
    label_set: LabelSet = SCANREFER18
    """What the numbers in `semantic` and `objects.classes` mean."""
    split: str = "train"
    """`train`, `val` or `test`."""
    labelled: bool = True
    """Whether the objects are annotated. Those of ScanNet's test scans are not."""
    aligned: bool = True
    """Whether the walls follow the axes, as the benchmarks' boxes assume."""
    transform: np.ndarray = field(default_factory=lambda: np.eye(4))
    """(4, 4) float64: the transform from the file's frame to the scene's."""

    @classmethod
    def unlabelled(
        cls, name: str, xyz: np.ndarray, rgb: np.ndarray | None, normal: np.ndarray | None
    ) -> Self:
        """Make a scene of points alone, in its file's frame and in the `test` split.

        Args:
            name: The scene's name.
            xyz: (N, 3) float32 positions.
            rgb: (N, 3) uint8 colours, or None.
            normal: (N, 3) float32 unit normals, or None.
        """
        return cls(
            name,
            xyz,
            rgb,
            normal,
            instance=np.full(len(xyz), -1, np.int32),
            semantic=np.zeros(len(xyz), np.int16),
            split="test",
            labelled=False,
            aligned=False,
        )

    def with_label_set(self, label_set: LabelSet) -> Self:
        """Convert the scene to another label set. Labels and classes carry over by their names.

        Args:
            label_set: The new set. Points whose label it lacks become unlabelled, and objects
                that it has no class for become background.
        """
        label_of_name = {name: label for label, name in enumerate(label_set.labels) if name}
        new_labels = [label_of_name.get(name, label_set.no_label) for name in self.label_set.labels]
        if self.label_set.no_label == 0:
            new_labels[0] = label_set.no_label
        new_labels.append(label_set.no_label)  # which the label -1 indexes
        semantic = np.array(new_labels, np.int16)[self.semantic]
        scene = replace(self, label_set=label_set, semantic=semantic)
        if not len(self.objects):
            return scene

        class_names = [self.label_set.classes[class_id] for class_id in self.objects.classes]
        object_labels = [
            label_of_name.get(raw_name, label_of_name.get(class_name, -1))
            for raw_name, class_name in zip(self.objects.names, class_names, strict=True)
        ]
        classes = label_set.classify(np.array(object_labels))
        objects = replace(self.objects, classes=classes).take(np.flatnonzero(classes >= 0))
        instance = np.where(objects.rows_of(self.instance) >= 0, self.instance, np.int32(-1))
        return replace(scene, objects=objects, instance=instance)

    def first_objects(self, count: int) -> Self:
        """Keep the background and the first objects, and drop the later ones with their points.

        Args:
            count: How many objects to keep.
        """
        objects = self.objects.take(np.arange(min(count, len(self.objects))))
        is_kept = self.objects.rows_of(self.instance) < count
        return replace(self.with_points(is_kept), objects=objects)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The per-point arrays by name, leaving out `extras` and any that is None."""
        arrays = {name: getattr(self, name) for name in POINT_ARRAYS}
        return {name: array for name, array in arrays.items() if array is not None}

    def with_points(self, rows: np.ndarray) -> Self:
        """Select some of the points. The objects and their boxes stay as they are.

        Args:
            rows: The integer rows to keep, or an (N,) bool mask.
        """
        arrays: dict[str, Any] = {name: array[rows] for name, array in self.arrays.items()}
        extras = {name: array[rows] for name, array in self.extras.items()}
        return replace(self, **arrays, extras=extras)

    def _repr_html_(self) -> str:
        from pvcap.viz import View

        return View.of(self)._repr_html_()

    def __repr__(self) -> str:
        return (
            f"Scene({self.name!r}, {self.split}, {len(self.xyz):,} points, "
            f"{len(self.objects)} objects, {len(self.objects.caption_table)} captions)"
        )
