"""What the readers of labelled scans have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from pvcap.geometry import group_boxes
from pvcap.labels import LabelSet
from pvcap.scene import Objects, Scene


@dataclass(frozen=True)
class Reading:
    scene: Scene
    aliases: Mapping[int, int] = field(default_factory=dict)
    """For an object that the source lists twice: from the id dropped to the id kept."""


class ScanFiles(Protocol):
    """One scan on disk, found but not yet read."""

    @property
    def name(self) -> str: ...

    @property
    def path(self) -> Path: ...

    @property
    def labelled(self) -> bool: ...

    def missing(self) -> list[Path]:
        """The files that it needs and lacks."""

    def read(self, labels: LabelSet) -> Reading: ...


def with_objects(
    scene: Scene,
    group: np.ndarray,
    semantic: np.ndarray,
    ids: np.ndarray,
    group_labels: np.ndarray,
    names: Sequence[str],
) -> Scene:
    """Crop `scene` by mask. `group` is each point's row in `ids`, or -1.

    A group becomes an object if it has points, and its label has a class in the scene's set.
    """
    classes = scene.label_set.classify(group_labels)
    points = np.bincount(group + 1, minlength=len(ids) + 1)[1:]
    rows = np.flatnonzero((classes >= 0) & (points > 0))
    rows = rows[np.argsort(ids[rows])]
    id_of_group = np.full(len(ids) + 1, -1, np.int32)
    id_of_group[rows] = ids[rows]
    objects = Objects(
        ids=id_of_group[rows],
        boxes=group_boxes(scene.xyz, group, len(ids))[rows],
        classes=classes[rows],
        names=tuple(names[row] for row in rows.tolist()),
        source=tuple((scene.name, id_) for id_ in ids[rows].tolist()),
    )
    return replace(
        scene,
        instance=id_of_group.take(group),
        semantic=semantic.astype(np.int16, copy=False),
        objects=objects,
        labelled=True,
    )
