"""Choosing which kinds of object a frame asks for, and drawing objects of those kinds.

A frame is a scene that the mixer makes: a real scan's room with objects from other scans. A pool is
the objects that one draw chooses from. Each class is a pool, under its own index. The objects of a
name that `counts` asks for, such as `pillow`, are a further one.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np

from pvcap.augment.config import MAX_OBJECTS, MixConfig
from pvcap.augment.names import find_class, find_named_objects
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


class ObjectSampler:
    """Samples a frame's pools as `MixConfig.counts` says, and then an object from each.

    Args:
        db: The database.
        config: The mixer's settings.
        is_usable: A bool for each row of the object table: whether that object may be pasted.

    Attributes:
        rows_by_pool: The usable rows of the object table, one pool after another.
        pool_starts: (P + 1,) offsets of each pool in `rows_by_pool`.
        class_counts: (C,) number of usable objects of each class.
    """

    def __init__(self, db: Store, config: MixConfig, is_usable: np.ndarray) -> None:
        self._config = config
        self._rule = config.effective_counts
        self._is_usable = is_usable
        rows = np.flatnonzero(is_usable)
        classes = db.object_table.category[rows]
        order, self.pool_starts = sort_by_group(classes, len(db.label_set.classes))
        self.rows_by_pool = rows[order]
        self.class_counts = np.diff(self.pool_starts)
        self._pool_sizes = self.class_counts
        self._class_of_pool = np.arange(len(self.class_counts))
        self._available_classes = np.flatnonzero(self.class_counts)

        self._fixed_pools = None
        if isinstance(self._rule, dict):
            self._fixed_pools = self._expand_counts(db, self._rule)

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

    def sample_pools(self, room_box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the pool of each object that a frame asks for, in a random order.

        Args:
            room_box: (6,) centre and size of the room to furnish.
            rng: The frame's generator.
        """
        if self._rule == "per_class":
            return rng.permutation(self._available_classes).repeat(self._config.per_class)
        if self._fixed_pools is not None:
            return rng.permutation(self._fixed_pools)

        scan_classes = self._classes_of_similar_scan(room_box[3] * room_box[4], rng)
        num_objects = self._config.objects
        if num_objects is None:
            if self._rule == "database":
                return rng.permutation(scan_classes)[:MAX_OBJECTS]
            num_objects = min(len(scan_classes), MAX_OBJECTS)
        draws = rng.random(num_objects) * self._cumulative_weights[-1]
        return self._available_classes[self._cumulative_weights.searchsorted(draws)]

    def sample_objects(self, pools: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the object table's row for one random object from each pool.

        Args:
            pools: (K,) pools that have usable objects.
            rng: The frame's generator.
        """
        draws = (rng.random(len(pools)) * self._pool_sizes[pools]).astype(np.int64)
        return self.rows_by_pool[self.pool_starts[pools] + draws]

    def classes_of(self, pools: np.ndarray) -> tuple[int, ...]:
        """Return the class of each of these (K,) `pools`."""
        return tuple(self._class_of_pool[pools].tolist())

    def _expand_counts(self, db: Store, counts: dict[str, int]) -> np.ndarray:
        """Turn a table of counts by name into one pool for each object."""
        pools = []
        for name, count in counts.items():
            pool = find_class(db, name)
            if pool is None:
                pool = self._add_pool(db, find_named_objects(db, name, "counts"))
            if count and not self._pool_sizes[pool]:
                raise PvcapError(
                    f"counts: {db.path} has no {name} that can be pasted, "
                    "in the training scans that the mixer may use"
                )
            pools += [pool] * count
        return np.array(pools, np.int64)

    def _add_pool(self, db: Store, is_member: np.ndarray) -> int:
        """Add a pool of the usable objects that a mask over the object table marks."""
        rows = np.flatnonzero(is_member & self._is_usable)
        commonest_class = np.bincount(db.object_table.category[is_member]).argmax()
        self.rows_by_pool = np.concatenate([self.rows_by_pool, rows])
        self.pool_starts = np.append(self.pool_starts, len(self.rows_by_pool))
        self._pool_sizes = np.diff(self.pool_starts)
        self._class_of_pool = np.append(self._class_of_pool, commonest_class)
        return len(self._class_of_pool) - 1

    def _classes_of_similar_scan(self, area: float, rng: np.random.Generator) -> np.ndarray:
        """Return the classes of the objects in a random scan of about this floor area.

        One scan's contents keep what goes together, and a like size keeps what fits.
        """
        num_scans = len(self._scan_areas)
        radius = min(max(_MIN_SIMILAR_SCANS, round(_SIMILAR_SCANS_SHARE * num_scans)), num_scans)
        step = int(rng.random() * (2 * radius + 1)) - radius
        rank = (int(self._scan_areas.searchsorted(area)) + step) % (2 * num_scans)
        return self._scan_classes[min(rank, 2 * num_scans - 1 - rank)]  # mirrored at both ends
