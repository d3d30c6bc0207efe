"""The mesh of one object, before and after it is placed in a room. Lengths are in metres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pvcap.synth.materials import Material
from pvcap.synth.spatial import Bounds, Interval, Pose


@dataclass(frozen=True, eq=False)
class Asset:
    """One object's mesh, in its local frame.

    An asset stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y.

    Attributes:
        name: The class name. An asset with an empty name is left unannotated.
        vertices: (V, 3) positions.
        faces: (F, 3) indices into `vertices`, wound either way.
        face_material: (F,) indices into `materials`.
        materials: The materials that the faces use.
        adjective: A word that is true of the object, such as "round", or an empty string.
        shelf_heights: The heights of the object's empty shelves.
    """

    name: str
    vertices: np.ndarray
    faces: np.ndarray
    face_material: np.ndarray
    materials: Sequence[Material]
    adjective: str = ""
    shelf_heights: Sequence[float] = ()

    @cached_property
    def extent(self) -> tuple[Interval, Interval, Interval]:
        """The intervals that the vertices cover in x, y and z."""
        columns = np.ascontiguousarray(self.vertices.T)
        x, y, z = zip(columns.min(axis=1).tolist(), columns.max(axis=1).tolist(), strict=True)
        return x, y, z

    @property
    def width(self) -> float:
        """The size along x."""
        return self.extent[0][1] - self.extent[0][0]

    @property
    def depth(self) -> float:
        """The distance from y = 0 to the front."""
        return self.extent[1][1]

    @property
    def height(self) -> float:
        """The distance from z = 0 to the top."""
        return self.extent[2][1]

    def renamed(self, name: str) -> Self:
        """Return the same mesh as an object of another class.

        Args:
            name: The new class name.
        """
        return replace(self, name=name)


@dataclass(eq=False)
class PlacedAsset:
    """An asset at its place in a room: one of the room's items.

    Attributes:
        asset: The mesh, which several items may share.
        pose: The asset's frame, in the scan's frame.
        bounds: The space that other items must keep out of.
        support: The item that this one rests on, or None for the floor.
        wall_mounted: Whether the item is fixed to a wall.
    """

    asset: Asset
    pose: Pose
    bounds: Bounds
    support: "PlacedAsset | None" = None
    wall_mounted: bool = False

    @property
    def name(self) -> str:
        """The asset's class name."""
        return self.asset.name
