"""A room, and the ways to put a piece in it. Lengths are in metres, and angles in radians."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pvcap.runtime import jit
from pvcap.synth.dice import Dice
from pvcap.synth.furniture import Catalogue
from pvcap.synth.shapes import Piece, Point, Pose, Span

STRUCTURE = ("wall", "floor", "ceiling", "")
"""The names of the pieces that are not objects. What has no name is left unannotated."""

_TRIES = 12
_TOLERANCE = 0.03  # by which two things' bounds may overlap


class Bounds(NamedTuple):
    low: Point
    high: Point

    @classmethod
    def of(cls, pose: Pose, x: Span, y: Span, z: Span) -> "Bounds":
        """Of a cuboid that is given in the frame of `pose`."""
        middle = pose.at((x[0] + x[1]) / 2, (y[0] + y[1]) / 2)
        cos, sin = abs(math.cos(pose.yaw)), abs(math.sin(pose.yaw))
        width, depth = abs(x[1] - x[0]), abs(y[1] - y[0])
        shrink = 2 + cos * sin  # a turned thing does not fill its corners
        reach_x, reach_y = (
            (cos * width + sin * depth) / shrink,
            (sin * width + cos * depth) / shrink,
        )
        low = middle.x - reach_x, middle.y - reach_y, pose.z + z[0]
        return cls(low, (middle.x + reach_x, middle.y + reach_y, pose.z + z[1]))

    def overlaps(self, other: "Bounds") -> bool:
        (x0, y0, z0), (x1, y1, z1) = self
        (a0, b0, c0), (a1, b1, c1) = other
        return (
            min(x1 - a0, a1 - x0) > _TOLERANCE
            and min(y1 - b0, b1 - y0) > _TOLERANCE
            and min(z1 - c0, c1 - z0) > _TOLERANCE / 3
        )


@dataclass(eq=False)
class Item:
    """A piece in its place."""

    piece: Piece
    pose: Pose
    bounds: Bounds
    support: "Item | None" = None
    """What it rests on, if that is not the floor."""
    hangs: bool = False
    """Whether it is fixed to a wall."""

    @property
    def name(self) -> str:
        return self.piece.name


@dataclass(eq=False)
class Wall:
    pose: Pose
    """Of one end. x runs along the wall, and y into the room."""
    length: float
    openings: list[tuple[Span, Span]] = field(default_factory=list)
    """Each one's span along the wall, and in height."""
    shared: bool = False
    """Whether another room is behind it."""


@dataclass(eq=False)
class Room:
    kind: str
    bounds: Bounds
    dice: Dice
    catalogue: Catalogue
    mess: float = 1.0
    """How much clutter it has, as a multiple of the usual."""
    walls: list[Wall] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    solids: list[Bounds] = field(default_factory=list)
    """Pillars, and the corners that are not a part of the room."""
    kept_free: list[Bounds] = field(default_factory=list)
    """The space in front of doors and furniture."""

    @property
    def size(self) -> Point:
        (x0, y0, z0), (x1, y1, z1) = self.bounds
        return x1 - x0, y1 - y0, z1 - z0

    @property
    def area(self) -> float:
        return self.size[0] * self.size[1]

    def has_space(self, bounds: Bounds, touching: Collection[Item] = ()) -> bool:
        """Whether they are inside the room, and clear of everything but `touching`."""
        for axis in range(3):
            if bounds.low[axis] < self.bounds.low[axis] - 0.08:
                return False
            if bounds.high[axis] > self.bounds.high[axis] + 0.08:
                return False
        if any(map(bounds.overlaps, self.solids)):
            return False
        return not any(bounds.overlaps(i.bounds) and i not in touching for i in self.items)

    def add(
        self, piece: Piece, pose: Pose, support: Item | None = None, hangs: bool = False
    ) -> Item:
        """Without asking whether it fits."""
        item = Item(piece, pose, Bounds.of(pose, *piece.extent), support, hangs)
        self.items.append(item)
        return item

    def put(self, piece: Piece, pose: Pose, touching: Collection[Item] = ()) -> Item | None:
        """If it fits. It may stand in front of what it is `touching`."""
        bounds = Bounds.of(pose, *piece.extent)
        if not touching and any(map(bounds.overlaps, self.kept_free)):
            return None
        return self.add(piece, pose) if self.has_space(bounds, touching) else None

    def find_wall(
        self, width: float, depth: float, z: Span, corner: float = 0.3
    ) -> tuple[Wall, float] | None:
        """A wall, and how far along it a free space has its middle.

        `corner` is the chance that each try is at one of the wall's ends.
        """
        dice, half = self.dice, width / 2
        walls = [wall for wall in self.walls if wall.length >= width]
        for wall in dice.choices(walls, [w.length for w in walls], k=_TRIES) if walls else ():
            ends = half, wall.length - half
            along = dice.choice(ends) if dice.chance(corner) else dice.uniform(*ends)
            bounds = Bounds.of(wall.pose.at(along), (-half, half), (0, max(depth, 0.1)), z)
            if self.has_space(bounds) and not any(map(bounds.overlaps, self.kept_free)):
                return wall, along
        return None

    def at_wall(self, piece: Piece, clearance: float = 0.25, corner: float = 0.3) -> Item | None:
        """On the floor, with its back to a wall and `clearance` free in front."""
        x, _, z = piece.extent
        gap = min(self.dice.expovariate(25), 0.25)
        found = self.find_wall(piece.width, gap + piece.depth + clearance, z, corner)
        if found is None:
            return None
        pose = found[0].pose.at(found[1] - sum(x) / 2, gap, 0, self.dice.about(0.3 * gap))
        self.kept_free.append(Bounds.of(pose, x, (piece.depth, piece.depth + clearance), z))
        return self.add(piece, pose)

    def hang(self, piece: Piece, lowest: float) -> Item | None:
        """On a wall, with its lower edge at that height."""
        z = (lowest, lowest + piece.height)
        found = self.find_wall(piece.width + 0.1, piece.depth, z, corner=0)
        if found is None:
            return None
        pose = found[0].pose.at(found[1], 0, lowest)
        self.kept_free.append(Bounds.of(pose, piece.extent[0], (0, 0.15), (0, piece.height)))
        return self.add(piece, pose, hangs=True)

    def in_the_open(self, piece: Piece, margin: float = 0.0, skew: float = 0.04) -> Item | None:
        """With `margin` free all round it. `skew` is how far from square with the walls it is."""
        dice, (low, high) = self.dice, self.bounds
        (left, right), _, z = piece.extent
        for _ in range(2 * _TRIES):
            yaw = dice.randrange(4) * math.pi / 2 + dice.about(skew)
            middle = Pose(dice.uniform(low[0], high[0]), dice.uniform(low[1], high[1]), 0, yaw)
            pose = middle.at(0, -piece.depth / 2)
            around = (left - margin, right + margin), (-margin, piece.depth + margin)
            if self.has_space(Bounds.of(pose, *around, z)) and (item := self.put(piece, pose)):
                return item
        return None

    def on(
        self,
        support: Item | None,
        piece: Piece,
        x: float | None = None,
        y: float | None = None,
        below: float = math.inf,
        skew: float = 0.2,
    ) -> Item | None:
        """On the highest of `support`'s surfaces that is `below` a height.

        `x` and `y` are in its frame. By default they are drawn.
        """
        if support is None:
            return None
        dice, base = self.dice, support.piece
        spare_x = max(base.width - piece.width, 0) / 2
        spare_y = max(base.depth - piece.depth, 0)
        touching = [support, *filter(None, [support.support])]
        for _ in range(3):
            across = dice.uniform(-spare_x, spare_x) if x is None else x
            back = dice.uniform(0, spare_y) if y is None else y
            z = _surface_height(base.vertices, base.faces, across, back + piece.depth / 2, below)
            pose = support.pose.at(across, back, z, dice.about(skew))
            if z > 0.02 and self.has_space(Bounds.of(pose, *piece.extent), touching):
                return self.add(piece, pose, support)
        return None


@jit.kernel
def _surface_height(
    vertices: np.ndarray, faces: np.ndarray, x: float, y: float, below: float
) -> float:
    """Of the highest face over (x, y) that is `below` a height, or 0."""
    highest = 0.0
    for face in faces:
        a, b, c = vertices[face[0]], vertices[face[1]], vertices[face[2]]
        u = (b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)
        v = (c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)
        w = (a[0] - x) * (b[1] - y) - (a[1] - y) * (b[0] - x)
        if abs(u + v + w) > 1e-9 and (min(u, v, w) >= 0 or max(u, v, w) <= 0):
            z = (u * a[2] + v * b[2] + w * c[2]) / (u + v + w)
            if highest < z < below:
                highest = z
    return highest
