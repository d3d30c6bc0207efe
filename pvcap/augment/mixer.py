"""The mixer, which makes pseudo frames: a real scan's room with objects from other scans.

A scan's background, or bare room, is its walls, floor and ceiling. A frame's layout says which room
and objects the frame has and where each object goes, and holds no points.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pvcap.augment.config import MixConfig
from pvcap.augment.join import join_scenes
from pvcap.augment.modes import PaperMode, PlausibleMode, TargetRoom
from pvcap.augment.sampler import select_source_scans
from pvcap.db import FrameLayout, Store, open_store
from pvcap.db.frames import write_frames
from pvcap.db.packing import pack_scene
from pvcap.db.placements import frame_name, unused_id
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.io.from_arrays import checked_scene
from pvcap.scene import Scene

MAX_FRAMES = 1_000_000
"""The most frames that one frame store holds."""


class Mixer:
    """Makes new training scenes (frames) from the rooms and objects of a database's training scans.

    A frame depends on the database, the settings and its index, and on nothing else. So it is the
    same in every process, and a mixer can be handed to a data loader's workers.

    Example:
        ```python
        mixer = Mixer("pvcap-work/db.zarr", MixConfig(mode="plausible"))
        frame = mixer.frame(7)  # a scan's bare room, furnished afresh
        scene = mixer.paste(mixer.db[0], 7)  # any scene, with objects added
        ```

    Args:
        db: The database, or its path or URL.
        config: The settings, as a `MixConfig` or a mapping of changes to the defaults.

    Attributes:
        db: The opened database.
        config: The settings.
        floor_classes: In the paper mode, the classes that are put on the floor.
        num_validated_samples: How many samples from other programs have passed the checks of
            units, axes and labels. Those checks stop after the first few.

    Raises:
        PvcapError: If the database has no training objects to paste.
    """

    def __init__(
        self, db: Store | Location, config: MixConfig | Mapping[str, Any] | None = None
    ) -> None:
        self.db = db = db if isinstance(db, Store) else open_store(db)
        self.config = config if isinstance(config, MixConfig) else MixConfig().updated(config or {})
        self.num_validated_samples = 0
        db.require_database()
        db.require_points()

        # In the tables, `objects`, `points` and `background_points` are counts.
        scenes = db.scene_table
        is_source = select_source_scans(db, self.config.scans)
        if not scenes.objects[is_source].any():
            raise PvcapError(f"{db.path}: has no training scan with objects, so nothing to mix")
        self._background_scans = np.flatnonzero(is_source & (scenes.background_points > 0))
        is_usable = is_source.repeat(scenes.objects) & (db.object_table.points > 0)

        self._is_plausible = self.config.mode == "plausible"
        mode_class = PlausibleMode if self._is_plausible else PaperMode
        self._mode = mode_class(db, self.config, is_usable)
        self.floor_classes: tuple[str, ...] = self._mode.floor_classes

    def __reduce__(self) -> tuple[Callable[..., "Mixer"], tuple[Any, ...]]:
        """Pickle as a path and settings, from which a worker builds its mixer only once."""
        return _unpickle_mixer, (self.db, self.config.model_dump_json())

    def frame(self, index: int, sentences: bool = True) -> Scene:
        """Make one frame: a random training scan's room, with objects pasted into it.

        Args:
            index: The frame's number, from 0. It seeds every random choice.
            sentences: With `keep_objects`, whether the frame keeps the captions of its scan that
                are still true.
        """
        return self.db.assemble(self.plan(index), frame_name(index), sentences=sentences)

    def plan(self, index: int) -> FrameLayout:
        """Choose a frame's room, objects and placements, without reading any points.

        Args:
            index: The frame's number, from 0.

        Raises:
            PvcapError: If no training scan has walls or a floor.
        """
        db = self.db
        rng = self._rng(index)
        if len(self._background_scans) == 0:
            raise PvcapError(
                f"{db.path}: has no training scan with walls or floor to furnish. Its label set "
                "needs labels for them, and `background` must name those. `paste` works without."
            )
        scan = int(self._background_scans[int(rng.random() * len(self._background_scans))])
        furnished = self.config.keep_objects
        scan_rows = slice(db.first_object[scan], db.first_object[scan + 1])  # of the object table
        kept_rows = scan_rows if furnished else slice(0)
        scenes = db.scene_table
        objects = db.object_table
        assert scenes.room is not None and scenes.floor is not None
        target = TargetRoom(
            box=scenes.room[scan],
            floor_grid=scenes.floor[scan],
            geometry=db.room(scan) if self._is_plausible else None,
            furnished=furnished,
            object_boxes=objects.box[kept_rows],
            object_names=objects.name[kept_rows].tolist(),
        )
        return self._mode.arrange(target, rng)._replace(background=scan, furnished=furnished)

    def paste(self, scene: Scene, index: int) -> Scene:
        """Add objects from the database to any scene.

        Args:
            scene: A scene in metres with z up, which has the database's label set.
            index: A number from 0 that seeds every random choice, as a frame's index does.

        Returns:
            A new scene, in which the points and objects of `scene` come first and are unchanged.
            Captions that the new objects may have made false are dropped.
        """
        scene = checked_scene(scene)
        return join_scenes(scene, self.objects_to_paste(scene, index))

    def objects_to_paste(self, scene: Scene, index: int, min_id: int = 0) -> Scene:
        """Return only the objects that `paste` would add, as a scene.

        Args:
            scene: The scene to paste into, whose arrays have been checked already.
            index: A number from 0 that seeds every random choice.
            min_id: The least id for a new object. Ids are also past all that `scene` uses.

        Raises:
            PvcapError: If the scene's label set is not the database's.
        """
        label_set = self.db.label_set
        if (
            scene.label_set.labels != label_set.labels
            or scene.label_set.classes != label_set.classes
        ):
            raise PvcapError(
                f"{scene.name}: has the label set {scene.label_set.name}, "
                f"and {self.db.path} has {label_set.name}"
            )
        # Packing gives the scene the box and the floor grid that a stored scan has.
        packed = pack_scene(replace(scene, rgb=None, normal=None, extras={}))
        assert packed.scenes.room is not None and packed.scenes.floor is not None
        objects = scene.objects
        target = TargetRoom(
            box=packed.scenes.room[0],
            floor_grid=packed.scenes.floor[0],
            geometry=packed.measure_room(scene.label_set, patched=False)
            if self._is_plausible
            else None,
            furnished=True,
            object_boxes=objects.boxes,
            object_names=objects.names,
        )
        first_id = max(
            unused_id(objects.ids, objects.caption_table), int(scene.instance.max()) + 1, min_id
        )
        layout = self._mode.arrange(target, self._rng(index))
        return self.db.assemble(layout, scene.name, first_id)

    def write(
        self,
        path: Location,
        count: int,
        *,
        layouts_only: bool = False,
        workers: int | None = None,
        ray: str | None = None,
    ) -> Store:
        """Write frames to a frame store, atomically replacing any frame store that is there.

        Args:
            path: The store's path or URL.
            count: The number of frames, which are those from index 0.
            layouts_only: Whether to store only placements. Frames are then put together from the
                database as they are read.
            workers: The number of worker processes. None uses every core, if there is enough work.
            ray: The address of a Ray cluster to run on, in place of this machine.

        Returns:
            The new store, opened.
        """
        if not 0 < count <= MAX_FRAMES:
            raise PvcapError(f"A store holds 1 to {MAX_FRAMES:,} frames, not {count:,}.")
        self.frame(0)  # faults show before anything is written, and workers find kernels compiled
        return write_frames(self, count, path, layouts_only, workers, ray)

    def _rng(self, index: int) -> np.random.Generator:
        if index < 0:
            raise PvcapError(f"Frames are numbered from 0, so there is no frame {index}.")
        return np.random.default_rng((self.config.seed, index))


@lru_cache(maxsize=4)
def _unpickle_mixer(db: Store, config_json: str) -> Mixer:
    return Mixer(db, MixConfig.model_validate_json(config_json))
