"""The objects that a mixer may use, and how many of each class a frame asks for."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np

from pvcap.augment.config import MAX_OBJECTS, MixConfig
from pvcap.db import Store
from pvcap.errors import PvcapError, first_few
from pvcap.geometry import group_order

_PEERS = 0.05  # the share of the scans, either side, that count as being of a room's size


def source_scans(db: Store, patterns: Iterable[str] | None) -> np.ndarray:
    """(scans,) bool: the training scans, or those of them that match."""
    chosen = db.scene_table.split == "train"
    if patterns is not None:
        names, wild = set(patterns), [text for text in patterns if set(text) & set("*?[")]
        chosen &= [n in names or any(fnmatchcase(n, text) for text in wild) for n in db.names]
        if not chosen.any():
            raise PvcapError(
                f"scans: {db.path} has no training scan named {first_few(sorted(names))}"
            )
    return chosen


def class_numbers(db: Store, names: Iterable[str], setting: str) -> list[int]:
    classes = db.label_set.classes
    if unknown := set(names) - set(classes):
        raise PvcapError(
            f"{setting}: {db.label_set.name} has no class '{min(unknown)}'. "
            f"Choose from {first_few(classes, 40)}."
        )
    return [classes.index(name) for name in names]


class Stock:
    def __init__(self, db: Store, config: MixConfig, usable: np.ndarray) -> None:
        """`usable` marks rows of the object table."""
        scenes, self._category = db.scene_table, db.object_table.category
        rows = np.flatnonzero(usable)
        order, self.starts = group_order(self._category[rows], len(db.label_set.classes))
        self.pool, self.counts = rows[order], np.diff(self.starts)
        """Class c's rows are `pool[starts[c] : starts[c + 1]]`."""
        self.present = np.flatnonzero(self.counts)
        self._config, self._fixed = config, None

        if isinstance(config.counting, dict):
            classes = np.array(class_numbers(db, config.counting, "counts"), np.int64)
            self._fixed = classes.repeat(list(config.counting.values()))
            if lacking := {db.label_set.classes[c] for c in self._fixed if not self.counts[c]}:
                raise PvcapError(f"counts: {db.path} has no {min(lacking)} that can be pasted")
        power = -0.5 if config.counting == "balanced" else 1
        self._odds = (self.counts[self.present].astype(float) ** power).cumsum()

        assert scenes.room is not None
        scan_of = np.arange(len(db)).repeat(scenes.objects)[rows]
        scans, firsts = np.unique(scan_of, return_index=True)
        contents = np.split(self._category[rows].astype(np.int64), firsts[1:])
        areas = scenes.room[scans, 3] * scenes.room[scans, 4]
        by_area = np.argsort(areas, kind="stable")
        self._areas, self._contents = areas[by_area], [contents[k] for k in by_area]

    def wanted(self, room: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The class of each object for a frame in the box `room`, in a random order."""
        config = self._config
        if config.counting == "per_class":
            return random.permutation(self.present).repeat(config.per_class)
        if self._fixed is not None:
            return random.permutation(self._fixed)
        # One scan's contents keep what goes together, and a like size keeps what fits.
        scans, rank = len(self._areas), int(self._areas.searchsorted(room[3] * room[4]))
        reach = min(max(2, round(_PEERS * scans)), scans)
        rank = (rank + int(random.random() * (2 * reach + 1)) - reach) % (2 * scans)
        contents = self._contents[min(rank, 2 * scans - 1 - rank)]  # mirrored at both ends
        if config.counting == "database" and config.objects is None:
            return random.permutation(contents)[:MAX_OBJECTS]
        total = min(len(contents), MAX_OBJECTS) if config.objects is None else config.objects
        return self.present[self._odds.searchsorted(random.random(total) * self._odds[-1])]

    def draw(self, classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A row of each of `classes`."""
        draws = (random.random(len(classes)) * self.counts[classes]).astype(np.int64)
        return self.pool[self.starts[classes] + draws]
