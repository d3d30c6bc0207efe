"""Choosing which classes a frame asks for, and drawing objects of those classes.

A frame is a scene that the mixer makes: a real scan's room with objects from other scans.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np

from pvcap.augment.config import MAX_OBJECTS, MixConfig
from pvcap.db import Store
from pvcap.errors import PvcapError, first_few
from pvcap.geometry import sort_by_group

_SIMILAR_SCANS_SHARE = 0.05  # the share of the scans, either side, that count as of a room's size
_MIN_SIMILAR_SCANS = 2  # likewise on either side, in the order of floor area


def select_source_scans(db: Store, patterns: Iterable[str] | None) -> np.ndarray:
    """Select the training scans that a mixer may take rooms and objects from.

    Args:
        db: The database.
        patterns: Scan names, which may have wildcards. None selects every training scan.

    Returns:
        A bool for each scan of the database.

    Raises:
        PvcapError: If no training scan matches.
    """
    is_source = db.scene_table.split == "train"
    if patterns is None:
        return is_source
    names = set(patterns)
    wildcards = [pattern for pattern in patterns if set(pattern) & set("*?[")]
    is_source &= [
        name in names or any(fnmatchcase(name, pattern) for pattern in wildcards)
        for name in db.names
    ]
    if not is_source.any():
        raise PvcapError(f"scans: {db.path} has no training scan named {first_few(sorted(names))}")
    return is_source


def look_up_classes(db: Store, names: Iterable[str], setting: str) -> list[int]:
    """Return the index of each named class in a database's label set.

    Args:
        db: The database.
        names: Class names.
        setting: The setting that gave the names, for the error message.

    Raises:
        PvcapError: If a name is not a class.
    """
    classes = db.label_set.classes
    unknown = set(names) - set(classes)
    if unknown:
        raise PvcapError(
            f"{setting}: {db.label_set.name} has no class '{min(unknown)}'. "
            f"Choose from {first_few(classes, 40)}."
        )
    return [classes.index(name) for name in names]


class ObjectSampler:
    """Samples a frame's classes as `MixConfig.counts` says, and then objects of those classes.

    Args:
        db: The database.
        config: The mixer's settings.
        is_usable: A bool for each row of the object table: whether that object may be pasted.

    Attributes:
        rows_by_class: The usable rows of the object table, sorted by class.
        class_starts: (C + 1,) offsets of each class in `rows_by_class`.
        class_counts: (C,) number of usable objects of each class.
    """

    def __init__(self, db: Store, config: MixConfig, is_usable: np.ndarray) -> None:
        self._config = config
        self._rule = config.effective_counts
        rows = np.flatnonzero(is_usable)
        classes = db.object_table.category[rows]
        order, self.class_starts = sort_by_group(classes, len(db.label_set.classes))
        self.rows_by_class = rows[order]
        self.class_counts = np.diff(self.class_starts)
        self._available_classes = np.flatnonzero(self.class_counts)

        self._fixed_classes = None
        if isinstance(self._rule, dict):
            self._fixed_classes = self._expand_counts(db, self._rule)

        # A class's chance goes by its number of objects, or if balanced, by one over the root.
        exponent = -0.5 if self._rule == "balanced" else 1
        weights = self.class_counts[self._available_classes].astype(float) ** exponent
        self._cumulative_weights = weights.cumsum()

        # Each scan's floor area and the classes of its objects, from the smallest scan up.
        scenes = db.scene_table
        assert scenes.room is not None
        scan_of_object = np.arange(len(db)).repeat(scenes.objects)[rows]  # `objects` are counts
        scans, first_objects = np.unique(scan_of_object, return_index=True)
        scan_classes = np.split(classes.astype(np.int64), first_objects[1:])
        areas = scenes.room[scans, 3] * scenes.room[scans, 4]  # each box's x size by its y size
        by_area = np.argsort(areas, kind="stable")
        self._scan_areas = areas[by_area]
        self._scan_classes = [scan_classes[k] for k in by_area]

    def sample_classes(self, room_box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the class of each object that a frame asks for, in a random order.

        Args:
            room_box: (6,) centre and size of the room to furnish.
            rng: The frame's generator.
        """
        if self._rule == "per_class":
            return rng.permutation(self._available_classes).repeat(self._config.per_class)
        if self._fixed_classes is not None:
            return rng.permutation(self._fixed_classes)

        scan_classes = self._classes_of_similar_scan(room_box[3] * room_box[4], rng)
        num_objects = self._config.objects
        if num_objects is None:
            if self._rule == "database":
                return rng.permutation(scan_classes)[:MAX_OBJECTS]
            num_objects = min(len(scan_classes), MAX_OBJECTS)
        draws = rng.random(num_objects) * self._cumulative_weights[-1]
        return self._available_classes[self._cumulative_weights.searchsorted(draws)]

    def sample_objects(self, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the object table's row for one random object of each class.

        Args:
            classes: (K,) classes that have usable objects.
            rng: The frame's generator.
        """
        draws = (rng.random(len(classes)) * self.class_counts[classes]).astype(np.int64)
        return self.rows_by_class[self.class_starts[classes] + draws]

    def _expand_counts(self, db: Store, counts: dict[str, int]) -> np.ndarray:
        """Turn a table of counts by class name into one class for each object."""
        classes = np.array(look_up_classes(db, counts, "counts"), np.int64)
        classes = classes.repeat(list(counts.values()))
        missing = {db.label_set.classes[k] for k in classes if not self.class_counts[k]}
        if missing:
            raise PvcapError(f"counts: {db.path} has no {min(missing)} that can be pasted")
        return classes

    def _classes_of_similar_scan(self, area: float, rng: np.random.Generator) -> np.ndarray:
        """Return the classes of the objects in a random scan of about this floor area.

        One scan's contents keep what goes together, and a like size keeps what fits.
        """
        num_scans = len(self._scan_areas)
        radius = min(max(_MIN_SIMILAR_SCANS, round(_SIMILAR_SCANS_SHARE * num_scans)), num_scans)
        step = int(rng.random() * (2 * radius + 1)) - radius
        rank = (int(self._scan_areas.searchsorted(area)) + step) % (2 * num_scans)
        return self._scan_classes[min(rank, 2 * num_scans - 1 - rank)]  # mirrored at both ends
