"""A rectangular room, and the ways to put a piece of furniture in it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pvcap.synth.furniture import KINDS, Part

_TRIES = 12


@dataclass(eq=False)
class Item:
    name: str
    colour: str
    parts: list[Part]
    origin: np.ndarray
    """(3,) where the piece's own origin lies in the room."""
    yaw: float
    """Radians."""
    clearance: float = 0.0
    """Metres that stay free in front of it."""
    support: "Item | None" = None
    """What it rests on, if not the floor or a wall."""
    hangs: bool = False

    @cached_property
    def extent(self) -> np.ndarray:
        """(3, 2): the lowest and highest x, y and z, in the piece's own frame."""
        spans = np.array([part[:3] for part in self.parts])
        return np.stack([spans[..., 0].min(axis=0), spans[..., 1].max(axis=0)], axis=1)

    def to_room(self, points: np.ndarray) -> np.ndarray:
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + self.origin

    def limits(self, in_front: float = 0.0) -> np.ndarray:
        """(2, 3): its low and high corner in the room, with `in_front` metres more."""
        (x0, x1), (y0, y1), (z0, z1) = self.extent
        y1 += in_front
        points = self.to_room(np.array([[x0, y0, z0], [x1, y0, z0], [x0, y1, z1], [x1, y1, z1]]))
        return np.stack([points.min(axis=0), points.max(axis=0)])

    @cached_property
    def solid(self) -> np.ndarray:
        return self.limits()

    @cached_property
    def keep_out(self) -> np.ndarray:
        return self.limits(self.clearance)


def _overlap(a: np.ndarray, b: np.ndarray) -> bool:
    return bool((np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]) > 1e-3).all())


@dataclass
class Room:
    """The floor spans 0 to `width` in x, and 0 to `depth` in y."""

    kind: str
    width: float
    depth: float
    random: np.random.Generator
    items: list[Item] = field(default_factory=list)

    def design(self, name: str, parts: list[Part] | None = None) -> tuple[str, str, list[Part]]:
        """A piece's name, colour and parts, not yet placed."""
        kind = KINDS[name]
        return name, str(self.random.choice(kind.colours.split())), parts or kind.build(self.random)

    def add(self, item: Item, touching: Item | None = None) -> Item | None:
        """Keep `item` if it is inside the room and clear of all but `touching`."""
        low, high = item.keep_out
        if min(low[0], low[1], self.width - high[0], self.depth - high[1]) < -1e-3:
            return None
        allowed = (touching, touching and touching.support)
        for other in self.items:
            if other not in allowed and (
                _overlap(item.keep_out, other.solid) or _overlap(item.solid, other.keep_out)
            ):
                return None
        self.items.append(item)
        return item

    def at_wall(
        self, name: str, clearance: float = 0.5, z: float = 0.0, parts: list[Part] | None = None
    ) -> Item | None:
        """With its back to a wall, `z` metres up."""
        design = self.design(name, parts)
        ends = np.array(
            [[0, 0], [self.width, 0], [self.width, self.depth], [0, self.depth], [0, 0]]
        )
        for _ in range(_TRIES):
            wall, share = self.random.integers(4), self.random.random()
            origin = np.append(ends[wall] + share * (ends[wall + 1] - ends[wall]), z)
            item = Item(*design, origin, wall * np.pi / 2, clearance, hangs=z > 0)
            if self.add(item):
                return item
        return None

    def in_the_open(self, name: str, margin: float) -> Item | None:
        """Away from the walls by `margin` metres, roughly square with them."""
        design = self.design(name)
        for _ in range(2 * _TRIES):
            origin = self.random.random(3) * [self.width, self.depth, 0]
            item = Item(*design, origin, self.random.integers(4) * np.pi / 2 + self.skew(0.04))
            low, high = item.solid
            to_walls = min(low[0], low[1], self.width - high[0], self.depth - high[1])
            if to_walls > margin and self.add(item):
                return item
        return None

    def by(
        self,
        other: Item,
        design: tuple[str, str, list[Part]],
        at: tuple[float, float, float],
        yaw: float = 0.0,
    ) -> Item | None:
        """At a point and angle in `other`'s own frame. Off the floor, it rests on `other`."""
        origin = other.to_room(np.array(at))
        support = other if at[2] > 0 else None
        return self.add(Item(*design, origin, other.yaw + yaw, support=support), touching=other)

    def on(self, other: Item | None, name: str, y: float | None = None) -> Item | None:
        """On `other`'s first part, which is its top, seat or mattress; `y` from the back."""
        if other is None:
            return None
        design, top = self.design(name), other.parts[0]
        (_, half), (_, depth), _ = Item(*design, other.origin, 0).extent
        rim = 0.0 if top.taper is None else 0.15 * (top.x[1] - top.x[0])
        spare_x, spare_y = top.x[1] - rim - half, top.y[1] - top.y[0] - 2 * rim - depth
        for _ in range(4 if min(spare_x, spare_y) > 0 else 0):
            back = top.y[0] + rim + self.random.random() * spare_y if y is None else y
            at = self.random.uniform(-spare_x, spare_x), back, top.z[1]
            if item := self.by(other, design, at, self.skew(0.1)):
                return item
        return None

    def skew(self, radians: float) -> float:
        """People don't put things down straight."""
        return self.random.normal(0, radians)

    def times(self, fewest: int, most: int) -> range:
        return range(self.random.integers(fewest, most + 1))
