"""The two modes: each turns a room and a database into a layout, with its own kernel."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pvcap.augment.config import MixConfig
from pvcap.augment.paper import place
from pvcap.augment.plausible import Site, Things, furnish
from pvcap.augment.stock import Stock, class_numbers
from pvcap.db import Layout, Store
from pvcap.db.placements import NO_BACKGROUND
from pvcap.errors import PvcapError
from pvcap.room import Room
from pvcap.room.poses import POSE, TOP_CELLS, UNSUPPORTED
from pvcap.room.walls import LINE

_NEAR_FLOOR = 0.2  # metres

Arrays = TypeVar("Arrays", Things, Site)


class Target(NamedTuple):
    """A room to be furnished."""

    box: np.ndarray
    floor: np.ndarray
    room: Room | None
    """For the plausible mode."""
    furnished: bool
    boxes: np.ndarray
    """Of the objects that it keeps."""
    names: Sequence[str]


class PaperMode:
    def __init__(self, db: Store, config: MixConfig, usable: np.ndarray) -> None:
        objects, classes = db.object_table, db.label_set.classes
        assert objects.lift is not None
        self._config, self._boxes, self._lift = config, objects.box, objects.lift
        self.stock = Stock(db, config, usable)
        if config.floor_classes is None:
            near = objects.category[usable & (objects.lift < _NEAR_FLOOR)]
            on_floor = np.bincount(near, minlength=len(classes)) > self.stock.counts / 2
        else:
            chosen = class_numbers(db, config.floor_classes, "floor_classes")
            on_floor = np.isin(np.arange(len(classes)), chosen)
        self.floor_classes = tuple(name for name, on in zip(classes, on_floor, strict=True) if on)
        self._stands = on_floor[objects.category]

    def arrange(self, target: Target, random: np.random.Generator) -> Layout:
        config, wanted = self._config, self.stock.wanted(target.box, random)
        rows = self.stock.draw(wanted, random)
        spots = random.random((len(rows), config.attempts, 3))
        boxes, turns = self._boxes[rows], None
        if config.yaw or config.scale:
            most = np.array([[np.radians(config.yaw)], [config.scale]])
            turns = (random.uniform(-most, most, (2, len(rows))) + [[0], [1]]).astype(np.float32)  # noqa: RUF005
            boxes = _turned(boxes, *turns)
        fits, shifts = place(
            boxes,
            self._lift[rows],
            self._stands[rows],
            target.boxes.copy(),
            target.box.copy(),
            target.floor.copy(),
            spots,
            config.max_iou,
        )
        yaws, scales = (None, None) if turns is None else (turns[0][fits], turns[1][fits])
        rejected = tuple(wanted[~fits].tolist())
        return Layout(NO_BACKGROUND, rows[fits], shifts[fits], yaws, scales, rejected=rejected)


def _turned(boxes: np.ndarray, yaws: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The box round each box, after a turn about the z axis and a scaling."""
    (x, y, z, width, depth, height), cos, sin = boxes.T, np.cos(yaws), np.sin(yaws)
    sizes = abs(cos) * width + abs(sin) * depth, abs(sin) * width + abs(cos) * depth, height
    return np.stack([cos * x - sin * y, sin * x + cos * y, z, *sizes], axis=1) * scales[:, None]


class PlausibleMode:
    floor_classes = ()

    def __init__(self, db: Store, config: MixConfig, usable: np.ndarray) -> None:
        poses = np.zeros(len(usable), POSE)
        tops = np.zeros((len(usable), TOP_CELLS, TOP_CELLS), np.uint8)
        for scan in range(len(db)):
            rows = slice(db.first_object[scan], db.first_object[scan + 1])
            if usable[rows].any():
                own, tops[rows] = db.poses(scan)
                poses[rows] = _records(own, POSE)
                poses["partner"][rows] += rows.start * (poses["partner"][rows] >= 0)
        usable = usable & (poses["support"] != UNSUPPORTED)
        if not usable.any():
            raise PvcapError(f"{db.path}: has no training object on a floor, a wall or another")
        names = db.object_table.name
        self._codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
        self._things = self._named(poses, tops, names)
        self._nothing = self._named(poses[:0], tops[:0], ())
        self._config, self.stock = config, Stock(db, config, usable)

    def arrange(self, target: Target, random: np.random.Generator) -> Layout:
        room, config, stock, own = target.room, self._config, self.stock, self._nothing
        assert room is not None
        if target.furnished:
            own = self._named(_records(room.poses, POSE), room.tops, target.names)
        state = int(target.furnished)
        walls = _records(room.walls, LINE)
        site = Site(room.box, room.ground, room.blocked[state], walls, room.faces[state])
        wanted = stock.wanted(target.box, random)
        rows, moves, found = furnish(
            wanted,
            stock.pool,
            stock.starts,
            self._things,
            _read_only(site),
            own,
            np.radians(config.yaw),
            config.scale,
            int(random.random() * 2**53),
        )
        yaws, scales, shifts = moves[:, 0].copy(), moves[:, 1].copy(), moves[:, 2:].copy()
        rejected = tuple(wanted[~found].tolist())
        return Layout(
            NO_BACKGROUND, rows, shifts, yaws, scales, not target.furnished, False, rejected
        )

    def _named(
        self, poses: np.ndarray, tops: np.ndarray, names: Sequence[str] | np.ndarray
    ) -> Things:
        codes = np.array([self._codes.get(name, -1) for name in names], np.int64)
        return _read_only(Things(poses, tops, codes))


def _records(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(table, dtype)


def _read_only(arrays: Arrays) -> Arrays:
    """Mapped arrays are read-only and fresh ones are not, and Numba would compile for each mix."""
    views = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return type(arrays)(*views)
