"""Pseudo frames: a real scan's room, furnished with objects from other scans."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pvcap.augment.config import MixConfig
from pvcap.augment.join import join
from pvcap.augment.modes import PaperMode, PlausibleMode, Target
from pvcap.augment.stock import source_scans
from pvcap.db import Layout, Store, open_store
from pvcap.db.crop import crop
from pvcap.db.frames import write_frames
from pvcap.db.placements import frame_name, unused_id
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.io.from_arrays import checked
from pvcap.scene import Scene

MAX_FRAMES = 1_000_000


class Mixer:
    """Makes frame after frame from a database's training scans.

    A frame depends on the database, the settings and its index, and on nothing else.
    """

    def __init__(
        self, db: Store | Location, config: MixConfig | Mapping[str, Any] | None = None
    ) -> None:
        self.db = db = db if isinstance(db, Store) else open_store(db)
        self.config = config if isinstance(config, MixConfig) else MixConfig().updated(config or {})
        db.require_database()
        db.require_points()
        scenes, sources = db.scene_table, source_scans(db, self.config.scans)
        self._backgrounds = np.flatnonzero(sources & (scenes.background_points > 0))
        if not scenes.objects[sources].any():
            raise PvcapError(f"{db.path}: has no training scan with objects, so nothing to mix")
        self._plausible = self.config.mode == "plausible"
        mode = PlausibleMode if self._plausible else PaperMode
        self._mode = mode(
            db, self.config, sources.repeat(scenes.objects) & (db.object_table.points > 0)
        )
        self.floor_classes: tuple[str, ...] = self._mode.floor_classes

    def __reduce__(self) -> tuple[Callable[..., "Mixer"], tuple[Any, ...]]:
        """Travel to a worker as a path and settings, from which it makes its own only once."""
        return _remake, (self.db, self.config.model_dump_json())

    def frame(self, index: int, sentences: bool = True) -> Scene:
        """With `keep_objects`, it has those of its scan's `sentences` that are still true."""
        return self.db.assemble(self.plan(index), frame_name(index), sentences=sentences)

    def plan(self, index: int) -> Layout:
        """Choose frame `index`'s background and placements. No points are read."""
        db, random, furnished = self.db, self._random(index), self.config.keep_objects
        scenes, objects = db.scene_table, db.object_table
        assert scenes.room is not None and scenes.floor is not None
        if len(self._backgrounds) == 0:
            raise PvcapError(
                f"{db.path}: has no training scan with walls or floor to furnish. Its label set "
                "needs labels for them, and `background` must name those. `paste` works without."
            )
        scan = int(self._backgrounds[int(random.random() * len(self._backgrounds))])
        own = slice(db.first_object[scan], db.first_object[scan + 1]) if furnished else slice(0)
        room = db.room(scan) if self._plausible else None
        names = objects.name[own].tolist()
        target = Target(
            scenes.room[scan], scenes.floor[scan], room, furnished, objects.box[own], names
        )
        return self._mode.arrange(target, random)._replace(background=scan, furnished=furnished)

    def paste(self, scene: Scene, index: int) -> Scene:
        """`scene` with objects added. Its own points and objects come first, unchanged.

        Its sentences stay, but for those that the new objects may have made false.
        """
        scene = checked(scene)
        return join(scene, self.additions(scene, index))

    def additions(self, scene: Scene, index: int, least_id: int = 0) -> Scene:
        """The objects that `paste` adds to a checked `scene`, as a scene of their own."""
        labels = self.db.label_set
        if (scene.label_set.labels, scene.label_set.classes) != (labels.labels, labels.classes):
            raise PvcapError(
                f"{scene.name}: has the label set {scene.label_set.name}, "
                f"and {self.db.path} has {labels.name}"
            )
        cropped = crop(replace(scene, rgb=None, normal=None, extras={}))
        assert cropped.scenes.room is not None and cropped.scenes.floor is not None
        room = cropped.room(scene.label_set, patched=False) if self._plausible else None
        box, floor, own = cropped.scenes.room[0], cropped.scenes.floor[0], scene.objects
        target = Target(box, floor, room, True, own.boxes, own.names)
        first_id = max(
            unused_id(own.ids, own.caption_table), int(scene.instance.max()) + 1, least_id
        )
        return self.db.assemble(
            self._mode.arrange(target, self._random(index)), scene.name, first_id
        )

    def write(
        self,
        path: Location,
        count: int,
        *,
        layouts_only: bool = False,
        workers: int | None = None,
        ray: str | None = None,
    ) -> Store:
        """Store frames 0 to `count` - 1, replacing any frame store at `path` atomically."""
        if not 0 < count <= MAX_FRAMES:
            raise PvcapError(f"A store holds 1 to {MAX_FRAMES:,} frames, not {count:,}.")
        self.frame(0)  # faults show before anything is written, and workers find kernels compiled
        return write_frames(self, count, path, layouts_only, workers, ray)

    def _random(self, index: int) -> np.random.Generator:
        if index < 0:
            raise PvcapError(f"Frames are numbered from 0, so there is no frame {index}.")
        return np.random.default_rng((self.config.seed, index))


@lru_cache(maxsize=4)
def _remake(db: Store, config: str) -> Mixer:
    return Mixer(db, MixConfig.model_validate_json(config))
