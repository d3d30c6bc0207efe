"""One scan of a dataset: its files on disk, and what reading them gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, Self

from pvcap.io.datasets.thinning import Thinning
from pvcap.labels import LabelSet
from pvcap.scene import Scene


class Assumption(Enum):
    """What a reader had to assume about a scan. Each value completes the note 'In 3 scans, …'."""

    CROPPED_BY_BOXES = "objects were cropped by their boxes, for want of masks"
    """The scan has boxes with object ids, and no instance masks."""
    CROPPED_BY_BOXES_WITHOUT_IDS = "objects were cropped by their boxes, which have no ids"
    """The scan has boxes without object ids, and no instance masks."""
    CROPPED_BY_TURNED_BOXES = (
        "objects were cropped by their turned boxes, and floor, walls and ceiling were guessed"
    )
    """The scan has oriented boxes, and no labels."""
    CLUSTERED_BY_LABEL = (
        "there are no instance ids, so touching points of one label count as one object"
    )
    """The scan has semantic labels alone."""
    UNLABELLED_INSTANCES_DROPPED = "some instances have no label, and so make no object"
    """Some of the scan's instances have no semantic label."""

    @property
    def invents_object_ids(self) -> bool:
        """Whether pvcap numbered the objects itself, so that no caption can refer to one."""
        return self in (Assumption.CROPPED_BY_BOXES_WITHOUT_IDS, Assumption.CLUSTERED_BY_LABEL)


@dataclass(frozen=True)
class ScanContents:
    """The result of reading one scan.

    Attributes:
        scene: The scan's points and objects. Captions in its `objects.caption_table` are stored
            too, beside those of the dataset's caption files.
        duplicate_ids: For each object that the files list twice, from the id that was dropped
            to the id that was kept.
        assumption: What the reader had to assume, if anything. The database's notes report it.
        num_invalid_labels: How many points had a label outside the label set, and so have none.
        notes: Anything else to tell the user. Each completes the note 'In 2 scans (a, b), …'.
    """

    scene: Scene
    duplicate_ids: Mapping[int, int] = field(default_factory=dict)
    assumption: Assumption | None = None
    num_invalid_labels: int = 0
    notes: Sequence[str] = ()


class ScanInputs(NamedTuple):
    """All that reading a scan depends on. A build skips a scan whose inputs are unchanged.

    Attributes:
        files: The files whose contents matter. Some may be absent.
        settings: Everything else that matters, as any value that JSON can hold.
    """

    files: list[Path]
    settings: Any = None


@dataclass(frozen=True)
class ScanFiles(ABC):
    """One scan on disk, found but not yet read.

    A subclass implements `read`. Instances are pickled and sent to worker processes, so they
    should hold paths and settings, and no points or open files.

    Attributes:
        name: The scan's name, which caption files and split lists refer to.
        path: The scan's main file, or its folder.
        labelled: Whether the scan has, or ought to have, ground-truth objects.
        label_set: The label set that its files are known to use, or that set's name. With None,
            the user must give one, or the dataset's folder must have a `classes.txt`.
        split: `train`, `val` or `test`, if the layout records that. Split lists overrule it.
        room: The name of the room that it shows, if its own name does not tell. The scans of one
            room are never split between training and validation.
        missing_room_list: The name of the file that would give `room`, if the dataset lacks it.
            The build then asks for that file, and holds out no scans by chance.
        thinning: How the build thins the scan's points, unless the user gives a spacing. By
            default it keeps them all.
    """

    name: str
    path: Path
    labelled: bool = True
    _: KW_ONLY
    label_set: str | LabelSet | None = None
    split: str | None = None
    room: str | None = None
    missing_room_list: str | None = None
    thinning: Thinning | None = None

    @abstractmethod
    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the scan, in metres with z up. `pvcap.io.make_scene` does most of the work.

        Args:
            label_set: The database's label set, which the scene must have.

        Raises:
            PvcapError: If a file is damaged. The message names the file and the cause.
        """

    def missing_files(self) -> list[Path]:
        """Return the files that the scan needs and lacks. A build lists them before any work."""
        return [] if self.path.exists() else [self.path]

    def inputs(self) -> ScanInputs:
        """Return all that `read` depends on: by default `path`, or every file in that folder."""
        if self.path.is_dir():
            return ScanInputs(sorted(self.path.rglob("*")))
        return ScanInputs([self.path])

    def accepts_class_list(self, path: Path) -> bool:
        """Return whether the `classes.txt` that was found at `path` may name this scan's labels."""
        return True


@dataclass(frozen=True, kw_only=True)
class WrappedScan(ScanFiles):
    """The base of scans that add a step to the reading of another scan.

    Attributes:
        inner: The scan that is wrapped.
    """

    inner: ScanFiles

    @classmethod
    def wrap(cls, inner: ScanFiles, **fields: Any) -> Self:
        """Wrap the scan `inner`, and give the wrapper its own further `fields`."""
        return cls(
            inner.name,
            inner.path,
            inner.labelled,
            label_set=inner.label_set,
            split=inner.split,
            room=inner.room,
            missing_room_list=inner.missing_room_list,
            thinning=inner.thinning,
            inner=inner,
            **fields,
        )

    def missing_files(self) -> list[Path]:
        """Return the files that the wrapped scan lacks."""
        return self.inner.missing_files()

    def accepts_class_list(self, path: Path) -> bool:
        """Return whether the wrapped scan accepts the list of classes at `path`."""
        return self.inner.accepts_class_list(path)
