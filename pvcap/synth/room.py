"""A room, and the ways to place an asset in it. Lengths are in metres, and angles in radians.

An asset is one object's mesh in its own frame, with its back at y = 0 and facing +y. An item
(`PlacedAsset`) is an asset that has been placed. A `Pose` is a local frame, and `Bounds` is an
axis-aligned box.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pvcap.runtime import jit
from pvcap.synth.asset import Asset, PlacedAsset
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Bounds, Interval, Point, Pose, midpoint

STRUCTURE_NAMES = ("wall", "floor", "ceiling")
"""The classes that are annotated, but are not objects."""

NON_OBJECT_NAMES = (*STRUCTURE_NAMES, "")
"""The names of all assets that are not objects. An asset with no name is left unannotated."""

# How many random positions are tried for one asset: at a wall, on the floor, and on another item.
_WALL_ATTEMPTS = 12
_FLOOR_ATTEMPTS = 24
_SURFACE_ATTEMPTS = 3
_MAX_PROTRUSION_METRES = 0.08  # beyond the room's bounds
_MIN_SURFACE_HEIGHT_METRES = 0.02  # above an item's base, for a surface to carry anything


@dataclass(eq=False)
class Wall:
    """One straight wall of a room.

    Attributes:
        pose: The frame at one end. x runs along the wall, and y into the room.
        length: The wall's length.
        openings: Each door's or window's extent along the wall, and in height.
        is_shared: Whether another room is behind the wall.
    """

    pose: Pose
    length: float
    openings: list[tuple[Interval, Interval]] = field(default_factory=list)
    is_shared: bool = False


class WallSlot(NamedTuple):
    """A free space at a wall.

    Attributes:
        wall: The wall.
        position: The distance along the wall to the middle of the space.
    """

    wall: Wall
    position: float

    @property
    def pose(self) -> Pose:
        """The frame at the foot of the wall, in the middle of the space. y points into the room."""
        return self.wall.pose.offset(x=self.position)


@dataclass(eq=False)
class SimulatedRoom:
    """A room that is being furnished.

    Assets are placed by rejection sampling. A method that finds no free space returns None.

    Attributes:
        kind: A key of `ROOM_KINDS`, such as "bedroom".
        bounds: The room's interior, in the scan's frame.
        rng: The source of all random choices.
        catalogue: The source of new assets.
        clutter_level: How much clutter the room has, as a multiple of the usual amount.
        walls: The walls, in order round the room.
        items: Everything that has been placed so far.
        obstacles: Space inside `bounds` that nothing may occupy, such as the missing corner of an
            L-shaped room.
        clearances: Space that is kept free in front of doors and furniture.
    """

    kind: str
    bounds: Bounds
    rng: ScalarRNG
    catalogue: AssetCatalogue
    clutter_level: float = 1.0
    walls: list[Wall] = field(default_factory=list)
    items: list[PlacedAsset] = field(default_factory=list)
    obstacles: list[Bounds] = field(default_factory=list)
    clearances: list[Bounds] = field(default_factory=list)

    @property
    def size(self) -> Point:
        """The width, depth and height."""
        low, high = self.bounds
        return high[0] - low[0], high[1] - low[1], high[2] - low[2]

    @property
    def height(self) -> float:
        """The ceiling's height."""
        return self.size[2]

    @property
    def area(self) -> float:
        """The floor area of `bounds`, in square metres."""
        width, depth, _ = self.size
        return width * depth

    def has_space(self, bounds: Bounds, may_touch: Collection[PlacedAsset] = ()) -> bool:
        """Test whether a box is inside the room, and clear of obstacles and items.

        Args:
            bounds: The box to test.
            may_touch: Items that the box may overlap.
        """
        for axis in range(3):
            if bounds.low[axis] < self.bounds.low[axis] - _MAX_PROTRUSION_METRES:
                return False
            if bounds.high[axis] > self.bounds.high[axis] + _MAX_PROTRUSION_METRES:
                return False
        if any(map(bounds.overlaps, self.obstacles)):
            return False
        return not any(
            bounds.overlaps(item.bounds) and item not in may_touch for item in self.items
        )

    def blocks_access(self, bounds: Bounds) -> bool:
        """Test whether a box reaches into any of the room's `clearances`.

        Args:
            bounds: The box to test.
        """
        return any(map(bounds.overlaps, self.clearances))

    def add(
        self,
        asset: Asset,
        pose: Pose,
        support: PlacedAsset | None = None,
        wall_mounted: bool = False,
    ) -> PlacedAsset:
        """Place an asset at a pose, with no test for collisions.

        Args:
            asset: The asset to place.
            pose: The asset's frame, in the scan's frame.
            support: The item that the asset rests on, or None for the floor.
            wall_mounted: Whether the asset is fixed to a wall.
        """
        item = PlacedAsset(asset, pose, Bounds.from_box(pose, *asset.extent), support, wall_mounted)
        self.items.append(item)
        return item

    def try_place(
        self,
        asset: Asset,
        pose: Pose,
        may_touch: Collection[PlacedAsset] = (),
        wall_mounted: bool = False,
    ) -> PlacedAsset | None:
        """Place an asset at a pose, if it fits there.

        Args:
            asset: The asset to place.
            pose: The asset's frame, in the scan's frame.
            may_touch: Items that the asset may overlap. If there are any, clearances are ignored
                too, so that the asset can stand in front of those items.
            wall_mounted: Whether the asset is fixed to a wall.
        """
        bounds = Bounds.from_box(pose, *asset.extent)
        if not may_touch and self.blocks_access(bounds):
            return None
        if not self.has_space(bounds, may_touch):
            return None
        return self.add(asset, pose, wall_mounted=wall_mounted)

    def find_wall_slot(
        self, width: float, depth: float, z: Interval, corner_chance: float = 0.3
    ) -> WallSlot | None:
        """Search for a free space at a random wall.

        Args:
            width: The size of the space along the wall.
            depth: How far the space reaches into the room.
            z: The heights that must be free.
            corner_chance: The probability that each attempt is at one of a wall's ends.
        """
        rng = self.rng
        walls = [wall for wall in self.walls if wall.length >= width]
        if not walls:
            return None
        half_width = width / 2
        x = (-half_width, half_width)
        y = (0, max(depth, 0.1))
        for wall in rng.choices(walls, [wall.length for wall in walls], k=_WALL_ATTEMPTS):
            ends = (half_width, wall.length - half_width)
            position = rng.choice(ends) if rng.chance(corner_chance) else rng.uniform(*ends)
            bounds = Bounds.from_box(wall.pose.offset(x=position), x, y, z)
            if self.has_space(bounds) and not self.blocks_access(bounds):
                return WallSlot(wall, position)
        return None

    def place_at_wall(
        self, asset: Asset, clearance: float = 0.25, corner_chance: float = 0.3
    ) -> PlacedAsset | None:
        """Stand an asset on the floor, with its back to a wall.

        Args:
            asset: The asset to place.
            clearance: The depth to keep free in front of the asset.
            corner_chance: The probability that each attempt is at one of a wall's ends.
        """
        x, _, z = asset.extent
        gap = min(self.rng.expovariate(25), 0.25)  # to the wall: 4 cm on average
        slot = self.find_wall_slot(
            width=asset.width, depth=gap + asset.depth + clearance, z=z, corner_chance=corner_chance
        )
        if slot is None:
            return None
        yaw = self.rng.gauss(0, 0.3 * gap)
        pose = slot.wall.pose.offset(x=slot.position - midpoint(x), y=gap, yaw=yaw)
        self.clearances.append(Bounds.from_box(pose, x, (asset.depth, asset.depth + clearance), z))
        return self.add(asset, pose)

    def hang_on_wall(self, asset: Asset, bottom: float) -> PlacedAsset | None:
        """Fix an asset to a wall.

        Args:
            asset: The asset to place.
            bottom: The height of the asset's lower edge.
        """
        z = (bottom, bottom + asset.height)
        slot = self.find_wall_slot(width=asset.width + 0.1, depth=asset.depth, z=z, corner_chance=0)
        if slot is None:
            return None
        pose = slot.pose.offset(z=bottom)
        self.clearances.append(Bounds.from_box(pose, asset.extent[0], (0, 0.15), (0, asset.height)))
        return self.add(asset, pose, wall_mounted=True)

    def place_freestanding(
        self, asset: Asset, margin: float = 0.0, yaw_std: float = 0.04
    ) -> PlacedAsset | None:
        """Stand an asset anywhere on the floor.

        Args:
            asset: The asset to place.
            margin: The distance that must be free all round the asset.
            yaw_std: The standard deviation of the asset's angle from square with the walls.
        """
        rng = self.rng
        low, high = self.bounds
        (left, right), _, z = asset.extent
        padded_x = (left - margin, right + margin)
        padded_y = (-margin, asset.depth + margin)
        for _ in range(_FLOOR_ATTEMPTS):
            yaw = rng.randrange(4) * math.pi / 2 + rng.gauss(0, yaw_std)
            centre = Pose(x=rng.uniform(low[0], high[0]), y=rng.uniform(low[1], high[1]), yaw=yaw)
            pose = centre.offset(y=-asset.depth / 2)
            if self.has_space(Bounds.from_box(pose, padded_x, padded_y, z)):
                item = self.try_place(asset, pose)
                if item is not None:
                    return item
        return None

    def place_on(
        self,
        support: PlacedAsset | None,
        asset: Asset,
        x: float | None = None,
        y: float | None = None,
        below: float = math.inf,
        yaw_std: float = 0.2,
    ) -> PlacedAsset | None:
        """Rest an asset on the highest surface of another item.

        Args:
            support: The item underneath. With None, nothing is placed.
            asset: The asset to place.
            x: The asset's x in the support's frame. By default it is random.
            y: The asset's y in the support's frame. By default it is random.
            below: Only surfaces below this height in the support's frame count. It picks one of
                several shelves, for example.
            yaw_std: The standard deviation of the asset's angle from square with the support.
        """
        if support is None:
            return None
        rng = self.rng
        support_asset = support.asset
        max_x = max(support_asset.width - asset.width, 0) / 2
        max_y = max(support_asset.depth - asset.depth, 0)
        may_touch = [support]
        if support.support is not None:
            may_touch.append(support.support)
        for _ in range(_SURFACE_ATTEMPTS):
            local_x = rng.uniform(-max_x, max_x) if x is None else x
            local_y = rng.uniform(0, max_y) if y is None else y
            z = _surface_height(
                support_asset.vertices,
                support_asset.faces,
                local_x,
                local_y + asset.depth / 2,
                below,
            )
            pose = support.pose.offset(local_x, local_y, z, yaw=rng.gauss(0, yaw_std))
            has_surface = z > _MIN_SURFACE_HEIGHT_METRES
            if has_surface and self.has_space(Bounds.from_box(pose, *asset.extent), may_touch):
                return self.add(asset, pose, support)
        return None


@jit.kernel
def _surface_height(
    vertices: np.ndarray, faces: np.ndarray, x: float, y: float, below: float
) -> float:
    """Return the height at (x, y) of the highest face that is lower than `below`, or 0."""
    highest = 0.0
    for face in faces:
        a, b, c = vertices[face[0]], vertices[face[1]], vertices[face[2]]
        # The barycentric coordinates of (x, y), not normalised.
        u = (b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)
        v = (c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)
        w = (a[0] - x) * (b[1] - y) - (a[1] - y) * (b[0] - x)
        if abs(u + v + w) > 1e-9 and (min(u, v, w) >= 0 or max(u, v, w) <= 0):
            z = (u * a[2] + v * b[2] + w * c[2]) / (u + v + w)
            if highest < z < below:
                highest = z
    return highest
