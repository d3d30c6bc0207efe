"""Pseudo frames: a real scan's walls and floor, furnished with objects from other scans."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from pvcap.augment.paper import place
from pvcap.config import Config
from pvcap.db import Layout, Store
from pvcap.db.frames import write_frames
from pvcap.db.placements import frame_name
from pvcap.errors import PvcapError
from pvcap.geometry import group_order
from pvcap.scene import Scene

MAX_FRAMES = 1_000_000

_NEAR_FLOOR = 0.2  # metres


class MixConfig(Config):
    mode: Literal["paper"] = "paper"
    seed: int = Field(default=0, ge=0)
    per_class: int = Field(default=1, ge=1, le=100)
    """How many objects of each class are drawn for a frame."""
    max_iou: float = Field(default=0.0, ge=0, le=1)
    """An object is rejected if its box overlaps a placed one by more. 0 rejects any overlap."""
    attempts: int = Field(default=1, ge=1, le=1000)
    """How many positions are tried for each object. The paper tries one."""
    floor_classes: tuple[str, ...] | None = None
    """Classes put on the floor. By default, those that mostly stand on it in the database."""


class Mixer:
    """Makes frame after frame from a database's training scans.

    A frame depends on the database, the settings and its index, and on nothing else.
    """

    def __init__(self, db: Store, config: MixConfig | None = None) -> None:
        db.require_database()
        self.db, self.config = db, config or MixConfig()
        scenes, objects = db.scene_table, db.object_table
        assert scenes.room is not None and scenes.floor is not None and objects.lift is not None
        self._room, self._floor, self._lift = scenes.room, scenes.floor, objects.lift

        training = scenes.split == "train"
        self._backgrounds = np.flatnonzero(training & (scenes.background_points > 0))
        pool = np.flatnonzero(training.repeat(scenes.objects))
        if len(pool) == 0 or len(self._backgrounds) == 0:
            lacking = "objects" if len(pool) == 0 else "walls or floor"
            raise PvcapError(f"{db.path}: has no training scan with {lacking}, so nothing to mix")

        classes = db.label_set.classes
        order, starts = group_order(objects.category[pool], len(classes))
        self._pool, self._starts, self._counts = pool[order], starts[:-1], np.diff(starts)
        self._present = np.flatnonzero(self._counts)
        if self.config.floor_classes is None:
            near = np.bincount(objects.category[pool], self._lift[pool] < _NEAR_FLOOR, len(classes))
            on_floor = near > self._counts / 2
        elif unknown := set(self.config.floor_classes) - set(classes):
            raise PvcapError(
                f"floor_classes: {db.label_set.name} has no class '{min(unknown)}'. "
                f"Choose from {', '.join(classes)}."
            )
        else:
            on_floor = np.array([name in self.config.floor_classes for name in classes])
        self.floor_classes = tuple(name for name, on in zip(classes, on_floor, strict=True) if on)
        self._stands = on_floor[objects.category]

    def frame(self, index: int) -> Scene:
        return self.db.assemble(self.plan(index), frame_name(index))

    def plan(self, index: int) -> Layout:
        """Choose frame `index`'s background and placements. No points are read."""
        if index < 0:
            raise PvcapError(f"Frames are numbered from 0, so there is no frame {index}.")
        config = self.config
        random = np.random.default_rng((config.seed, index))
        room = int(self._backgrounds[int(random.random() * len(self._backgrounds))])
        queue = random.permutation(self._present).repeat(config.per_class)
        draws = (random.random(len(queue)) * self._counts[queue]).astype(np.int64)
        rows, shifts = place(
            self._pool[self._starts[queue] + draws],
            self.db.object_table.box,
            self._lift,
            self._stands,
            self._room[room],
            self._floor[room],
            random.random((len(queue), config.attempts, 3)),
            config.max_iou,
        )
        return Layout(room, rows, shifts)

    def shortfall(self, layouts: Iterable[Layout]) -> dict[str, int]:
        """For each class, how many of the objects drawn for `layouts` found no place."""
        missed = np.zeros(len(self._counts), np.int64)
        for layout in layouts:
            missed[self._present] += self.config.per_class
            missed -= np.bincount(self.db.object_table.category[layout.rows], None, len(missed))
        return {self.db.label_set.classes[c]: int(missed[c]) for c in self._present}

    def write(
        self,
        path: str | PathLike[str],
        count: int,
        *,
        layouts_only: bool = False,
        workers: int | None = None,
    ) -> Store:
        """Store frames 0 to `count` - 1, replacing any frame store at `path` atomically."""
        if not 0 < count <= MAX_FRAMES:
            raise PvcapError(f"A store holds 1 to {MAX_FRAMES:,} frames, not {count:,}.")
        layouts = [self.plan(index) for index in range(count)]
        settings = self.config.model_dump(mode="json")
        return write_frames(self.db, layouts, Path(path), settings, layouts_only, workers)
