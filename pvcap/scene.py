"""The one record that a real scan, a pseudo frame and a user's own file all share.

Shapes: N points, K objects. Metres, z up, right-handed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pvcap.labels import SCANREFER18, LabelSet

SPLITS = ("train", "val", "test")
POINT_ARRAYS = ("xyz", "rgb", "normal", "instance", "semantic")


class Caption(NamedTuple):
    """One row of the caption table."""

    scene: str
    object_id: int
    corpus: str
    annotation_id: str
    text: str
    tokens: tuple[str, ...]
    confidence: float = 1.0
    supplied: tuple[str, ...] = ()
    """The file's own tokens, where some are blank. The benchmarks count those as words."""
    names_class: bool = True
    """False for a sentence of Nr3D that does not mention its object's class."""
    label: str = ""
    """Only in a scan without labels: the label of its object's name, if that is known."""


@dataclass(frozen=True, eq=False)
class Objects:
    """One row per foreground object. Walls, floors and ceilings are background."""

    ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """(K,) int32: the dataset's own ids, which `Scene.instance` and the captions use."""
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 6), np.float32))
    """(K, 6) float32: centre and full sizes, axis-aligned."""
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """(K,) int32: indices into the label set's `classes`."""
    names: tuple[str, ...] = ()
    """The source's raw name for each object, such as 'office chair'."""
    source: tuple[tuple[str, int], ...] = ()
    """The scan and the id that each object came from."""
    caption_table: tuple[Caption, ...] = ()
    """The scene's rows of the caption table. A test scan has sentences but no objects."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def captions(self) -> list[list[str]]:
        """One list of sentences per object."""
        return [[caption.text for caption in rows] for rows in self.caption_rows()]

    def caption_rows(self, corpus: str | None = None) -> list[list[Caption]]:
        """One list of table rows per object, from one corpus or from all."""
        rows: dict[int, list[Caption]] = {id_: [] for id_ in self.ids.tolist()}
        for caption in self.caption_table:
            if caption.object_id in rows and corpus in (None, caption.corpus):
                rows[caption.object_id].append(caption)
        return list(rows.values())

    def take(self, rows: np.ndarray) -> Self:
        """Only the objects in these rows, with the whole caption table."""
        arrays = {name: getattr(self, name)[rows] for name in ("ids", "boxes", "classes")}
        names = tuple(self.names[row] for row in rows if self.names)
        source = tuple(self.source[row] for row in rows if self.source)
        return replace(self, **arrays, names=names, source=source)

    def rows_of(self, instance: np.ndarray) -> np.ndarray:
        """(N,) int32: the row of each id in `instance`, or -1 where no object has that id."""
        table = np.full(self.ids.max(initial=0) + 3, -1, np.int32)
        table[self.ids + 1] = np.arange(len(self))
        return table.take(np.add(instance, 1, dtype=np.intp), mode="clip")


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    name: str
    xyz: np.ndarray
    """(N, 3) float32."""
    rgb: np.ndarray | None
    """(N, 3) uint8."""
    normal: np.ndarray | None
    """(N, 3) float32, of unit length."""
    instance: np.ndarray
    """(N,) int32: the id of each point's object, or -1."""
    semantic: np.ndarray
    """(N,) int16: the source's own label. For ScanNet that is NYU40, with 0 for none."""
    objects: Objects = field(default_factory=Objects)
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further per-point arrays, by name."""
    label_set: LabelSet = SCANREFER18
    split: str = "train"
    labelled: bool = True
    """False where nobody has marked the objects, as in ScanNet's test scans."""
    aligned: bool = True
    """Whether the walls follow the axes, as the benchmarks' boxes assume."""
    transform: np.ndarray = field(default_factory=lambda: np.eye(4))
    """(4, 4) float64: from the file's frame to the scene's."""

    @classmethod
    def unlabelled(
        cls, name: str, xyz: np.ndarray, rgb: np.ndarray | None, normal: np.ndarray | None
    ) -> Self:
        """A scene of points alone, in its file's own frame."""
        instance, semantic = np.full(len(xyz), -1, np.int32), np.zeros(len(xyz), np.int16)
        return cls(
            name, xyz, rgb, normal, instance, semantic, split="test", labelled=False, aligned=False
        )

    def with_label_set(self, label_set: LabelSet) -> Self:
        """The same scene under another label set. Labels and classes carry over by their names.

        Those that the new set lacks become unlabelled, and such objects become background.
        """
        numbers = {name: number for number, name in enumerate(label_set.labels) if name}
        labels = [numbers.get(name, label_set.no_label) for name in self.label_set.labels]
        labels[0] = label_set.no_label if self.label_set.no_label == 0 else labels[0]
        semantic = np.array([*labels, label_set.no_label], np.int16)[self.semantic]
        scene, objects = replace(self, label_set=label_set, semantic=semantic), self.objects
        if not len(objects):
            return scene
        old_names = [self.label_set.classes[category] for category in objects.classes]
        new_labels = [
            numbers.get(a, numbers.get(b, -1))
            for a, b in zip(objects.names, old_names, strict=True)
        ]
        classes = label_set.classify(np.array(new_labels))
        kept = replace(objects, classes=classes).take(np.flatnonzero(classes >= 0))
        instance = np.where(kept.rows_of(self.instance) >= 0, self.instance, np.int32(-1))
        return replace(scene, objects=kept, instance=instance)

    def first_objects(self, count: int) -> Self:
        """Without the later objects, and without their points."""
        kept = self.objects.take(np.arange(min(count, len(self.objects))))
        return replace(self.with_points(self.objects.rows_of(self.instance) < count), objects=kept)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Those of `POINT_ARRAYS` that it has."""
        return {name: a for name in POINT_ARRAYS if (a := getattr(self, name)) is not None}

    def with_points(self, rows: np.ndarray) -> Self:
        """With only these of its points, and all its objects."""
        arrays: dict[str, Any] = {name: array[rows] for name, array in self.arrays.items()}
        return replace(self, **arrays, extras={n: array[rows] for n, array in self.extras.items()})

    def _repr_html_(self) -> str:
        from pvcap.viz import View

        return View.of(self)._repr_html_()

    def __repr__(self) -> str:
        return (
            f"Scene({self.name!r}, {self.split}, {len(self.xyz):,} points, "
            f"{len(self.objects)} objects, {len(self.objects.caption_table)} captions)"
        )
