"""The mixer's two modes. Each chooses objects for a room, and places them with its own kernel.

A layout lists the chosen objects' rows in the database, and how each is moved. Its background, the
scan whose room the new scene has, is left for the mixer to fill in. An object's elevation, stored
as `lift`, is the height of its underside above the floor.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pvcap.augment.config import MixConfig
from pvcap.augment.names import look_up_classes
from pvcap.augment.paper import place_randomly
from pvcap.augment.plausible import ObjectPoses, RoomGeometry, place_plausibly
from pvcap.augment.sampler import ObjectSampler
from pvcap.db import FrameLayout, Store
from pvcap.db.placements import NO_BACKGROUND
from pvcap.errors import PvcapError
from pvcap.room import Room
from pvcap.room.poses import HEIGHT_MAP_SIZE, POSE_DTYPE, UNSUPPORTED
from pvcap.room.walls import WALL_DTYPE

_NEAR_FLOOR_METRES = 0.2  # a floor class has most of its objects below this elevation

_KernelArrays = TypeVar("_KernelArrays", ObjectPoses, RoomGeometry)


class TargetRoom(NamedTuple):
    """A room that objects are to be pasted into."""

    box: np.ndarray
    """(6,) float32 centre and size of the scan."""
    floor_grid: np.ndarray
    """A coarse grid of floor heights across `box`."""
    geometry: Room | None
    """The room's walls and supports. Only the plausible mode needs them."""
    furnished: bool
    """Whether the room keeps the objects that it was scanned with."""
    object_boxes: np.ndarray
    """(K, 6) float32 boxes of the objects that the room keeps."""
    object_names: Sequence[str]
    """The names of those objects."""


class PaperMode:
    """Gives each object a random position, and rejects it if its box overlaps another.

    Args:
        db: The database.
        config: The mixer's settings.
        is_usable: A bool for each row of the object table: whether that object may be pasted.

    Attributes:
        floor_classes: The classes whose objects keep their height above the floor.
    """

    def __init__(self, db: Store, config: MixConfig, is_usable: np.ndarray) -> None:
        objects = db.object_table
        class_names = db.label_set.classes
        assert objects.lift is not None
        self._config = config
        self._boxes = objects.box
        self._elevations = objects.lift
        self._sampler = ObjectSampler(db, config, is_usable)

        if config.floor_classes is None:
            is_near_floor = is_usable & (objects.lift < _NEAR_FLOOR_METRES)
            near_counts = np.bincount(objects.category[is_near_floor], minlength=len(class_names))
            is_floor_class = near_counts > self._sampler.class_counts / 2
        else:
            chosen = look_up_classes(db, config.floor_classes, "floor_classes")
            is_floor_class = np.isin(np.arange(len(class_names)), chosen)
        self.floor_classes = tuple(class_names[k] for k in np.flatnonzero(is_floor_class))
        self._is_on_floor = is_floor_class[objects.category]

    def arrange(self, target: TargetRoom, rng: np.random.Generator) -> FrameLayout:
        """Choose and place objects, and return them as a layout without a background.

        Args:
            target: The room to furnish.
            rng: The frame's generator.
        """
        config = self._config
        wanted_pools = self._sampler.sample_pools(target.box, rng)
        rows = self._sampler.sample_objects(wanted_pools, rng)
        position_draws = rng.random((len(rows), config.attempts, 3))
        boxes = self._boxes[rows]
        yaws = scales = None
        if config.yaw or config.scale:
            limits = np.array([[np.radians(config.yaw)], [config.scale]])
            yaw_draws, scale_draws = rng.uniform(-limits, limits, (2, len(rows)))
            yaws = yaw_draws.astype(np.float32)
            scales = (1 + scale_draws).astype(np.float32)
            boxes = _transformed_boxes(boxes, yaws, scales)

        # The copies are writable whatever their source, so Numba compiles the kernel only once.
        is_placed, shifts = place_randomly(
            boxes,
            self._elevations[rows],
            self._is_on_floor[rows],
            target.object_boxes.copy(),
            target.box.copy(),
            target.floor_grid.copy(),
            position_draws,
            config.max_iou,
        )
        return FrameLayout(
            background=NO_BACKGROUND,
            rows=rows[is_placed],
            shifts=shifts[is_placed],
            yaws=None if yaws is None else yaws[is_placed],
            scales=None if scales is None else scales[is_placed],
            rejected=self._sampler.classes_of(wanted_pools[~is_placed]),
        )


def _transformed_boxes(boxes: np.ndarray, yaws: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the axis-aligned box round each box, after a turn about the z axis and a scaling."""
    x, y, z, width, depth, height = boxes.T
    cos = np.cos(yaws)
    sin = np.sin(yaws)
    centres = cos * x - sin * y, sin * x + cos * y, z
    sizes = abs(cos) * width + abs(sin) * depth, abs(sin) * width + abs(cos) * depth, height
    return np.stack([*centres, *sizes], axis=1) * scales[:, None]


class PlausibleMode:
    """Places each object as it was in its own scan: on the floor, at a wall or on another object.

    Args:
        db: The database.
        config: The mixer's settings.
        is_usable: A bool for each row of the object table: whether that object may be pasted.

    Attributes:
        floor_classes: Always empty, since supports go by the object and not by its class.
    """

    floor_classes = ()

    def __init__(self, db: Store, config: MixConfig, is_usable: np.ndarray) -> None:
        poses, height_maps = _load_poses(db, is_usable)
        is_usable = is_usable & (poses["support"] != UNSUPPORTED)
        if not is_usable.any():
            raise PvcapError(f"{db.path}: has no training object on a floor, a wall or another")
        names = db.object_table.name
        self._config = config
        self._name_ids = {name: name_id for name_id, name in enumerate(dict.fromkeys(names))}
        self._database = self._object_poses(poses, height_maps, names)
        self._no_objects = self._object_poses(poses[:0], height_maps[:0], ())
        self._sampler = ObjectSampler(db, config, is_usable)

    def arrange(self, target: TargetRoom, rng: np.random.Generator) -> FrameLayout:
        """Choose and place objects, and return them as a layout without a background.

        Args:
            target: The room to furnish, with its `geometry`.
            rng: The frame's generator.
        """
        room = target.geometry
        assert room is not None
        existing = self._no_objects
        if target.furnished:
            poses = np.frombuffer(room.poses, POSE_DTYPE)
            existing = self._object_poses(poses, room.tops, target.object_names)
        state = int(target.furnished)  # a `Room` has the bare state first, then the furnished
        geometry = RoomGeometry(
            box=room.box,
            floor_grid=room.ground,
            blocked=room.blocked[state],
            walls=np.frombuffer(room.walls, WALL_DTYPE),
            depth_maps=room.faces[state],
        )

        wanted_pools = self._sampler.sample_pools(target.box, rng)
        seed = int(rng.random() * 2**53)  # all 53 random bits of a float64
        rows, yaws, scales, shifts, is_placed = place_plausibly(
            wanted_pools,
            self._sampler.rows_by_pool,
            self._sampler.pool_starts,
            self._database,
            _read_only(geometry),
            existing,
            np.radians(self._config.yaw),
            self._config.scale,
            seed,
        )
        return FrameLayout(
            background=NO_BACKGROUND,
            rows=rows,
            shifts=shifts,
            yaws=yaws,
            scales=scales,
            patched=not target.furnished,  # fill the holes that removed objects leave
            rejected=self._sampler.classes_of(wanted_pools[~is_placed]),
        )

    def _object_poses(
        self, poses: np.ndarray, height_maps: np.ndarray, names: Sequence[str] | np.ndarray
    ) -> ObjectPoses:
        """Bundle objects for the kernel, which takes each name as a number, or -1 if unknown."""
        name_ids = np.array([self._name_ids.get(name, -1) for name in names], np.int64)
        return _read_only(ObjectPoses(poses, height_maps, name_ids))


def _load_poses(db: Store, is_usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every object's pose and height map. Scans without a usable object are left as 0."""
    poses = np.zeros(len(is_usable), POSE_DTYPE)
    height_maps = np.zeros((len(is_usable), HEIGHT_MAP_SIZE, HEIGHT_MAP_SIZE), np.uint8)
    for scan in range(len(db)):
        rows = slice(db.first_object[scan], db.first_object[scan + 1])
        if is_usable[rows].any():
            pose_table, height_maps[rows] = db.poses(scan)
            poses[rows] = np.frombuffer(pose_table, POSE_DTYPE)
            partners = poses["partner"][rows]  # a view: what each object rests on or faces, or -1
            partners[partners >= 0] += rows.start  # from the scan's rows to the database's
    return poses, height_maps


def _read_only(arrays: _KernelArrays) -> _KernelArrays:
    """Return read-only views of a record's arrays.

    Memory-mapped arrays are read-only and fresh ones are not, and Numba would compile the kernel
    again for each combination.
    """
    views = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return type(arrays)(*views)
