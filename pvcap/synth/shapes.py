"""Triangle meshes built from simple solids. Lengths are in metres, and angles in radians.

A piece stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from pvcap.synth.materials import Material

Span = tuple[float, float]
Point = tuple[float, float, float]


def centred(length: float, middle: float = 0.0) -> Span:
    return middle - length / 2, middle + length / 2


def divided(span: Span, parts: int, gap: float = 0.0) -> list[Span]:
    """Equal parts of a span, each shortened by `gap` at both ends."""
    step = (span[1] - span[0]) / parts
    return [(span[0] + k * step + gap, span[0] + (k + 1) * step - gap) for k in range(parts)]


class Pose(NamedTuple):
    """A place, and a turn about z."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def at(self, x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: float = 0.0) -> "Pose":
        """Another pose, given in this one's frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return Pose(
            self.x + cos * x - sin * y, self.y + sin * x + cos * y, self.z + z, self.yaw + yaw
        )

    def apply(self, points: np.ndarray) -> np.ndarray:
        """(N, 3), from this pose's frame to its parent's."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + self[:3]


@dataclass(frozen=True, eq=False)
class Piece:
    """One object's mesh, not yet placed."""

    name: str
    vertices: np.ndarray
    """(V, 3)."""
    faces: np.ndarray
    """(F, 3), wound either way."""
    face_material: np.ndarray
    """(F,) rows of `materials`."""
    materials: Sequence[Material]
    adjective: str = ""
    """A word that is true of it, such as 'round'."""
    shelves: Sequence[float] = ()
    """The heights of its empty shelves."""

    @cached_property
    def extent(self) -> tuple[Span, Span, Span]:
        """Its span in x, y and z."""
        columns = np.ascontiguousarray(self.vertices.T)
        x, y, z = zip(columns.min(axis=1).tolist(), columns.max(axis=1).tolist(), strict=True)
        return x, y, z

    @property
    def width(self) -> float:
        return self.extent[0][1] - self.extent[0][0]

    @property
    def depth(self) -> float:
        return self.extent[1][1]

    @property
    def height(self) -> float:
        return self.extent[2][1]

    def named(self, name: str) -> Self:
        return replace(self, name=name)


class Builder:
    """Collects solids, and joins them into a piece."""

    def __init__(self) -> None:
        self._vertices: list[np.ndarray] = []
        self._faces: list[np.ndarray] = []
        self._face_materials: list[np.ndarray] = []
        self._materials: list[Material] = []
        self._count = 0

    def mesh(self, vertices: np.ndarray, faces: np.ndarray, material: Material) -> None:
        self._append(vertices, faces, np.zeros(len(faces), np.int32), [material])

    def add(self, piece: Piece, pose: Pose) -> None:
        """Make another piece a part of this one."""
        self._append(pose.apply(piece.vertices), piece.faces, piece.face_material, piece.materials)

    def _append(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        face_material: np.ndarray,
        materials: Sequence[Material],
    ) -> None:
        self._vertices.append(vertices)
        self._faces.append(faces + self._count)
        self._face_materials.append(face_material + len(self._materials))
        self._materials += materials
        self._count += len(vertices)

    def block(self, x: Span, y: Span, z: Span, material: Material, lean: float = 0.0) -> None:
        """A cuboid, whose top is moved back by `lean`."""
        shifts = (z[0], 0.0), (z[1], lean)
        corners = [(a, b - shift, c) for a in x for b in y for c, shift in shifts]
        self.mesh(np.array(corners), _BLOCK_FACES, material)

    def cushion(
        self, x: Span, y: Span, z: Span, material: Material, radius: float, lean: float = 0.0
    ) -> None:
        """A cuboid with its edges rounded by `radius`, whose top is moved back by `lean`."""
        spans = np.array([x, y, z])
        half = abs(spans[:, 1] - spans[:, 0]) / 2
        radii = np.minimum(half, radius)
        vertices = _OCTANT * (half - radii) + _SPHERE * radii
        vertices[:, 1] -= lean * (vertices[:, 2] / (2 * half[2]) + 0.5)
        self.mesh(vertices + (spans[:, 0] + spans[:, 1]) / 2, _CUSHION_FACES, material)

    def lathe(
        self,
        centre: tuple[float, float],
        profile: Sequence[tuple[float, float]],
        material: Material,
        stretch: float = 1.0,
        squareness: float = 0.0,
    ) -> None:
        """A surface through rings, each a (radius, height). A radius of 0 closes it.

        The rings are `stretch` times as long in y. With a `squareness` of 1 they are squares.
        """
        outline = _CIRCLE + squareness * (_SQUARE - _CIRCLE)
        radii, heights = np.array(profile).T
        grid = np.empty((len(profile), len(outline), 3))
        grid[..., :2] = radii[:, None, None] * (outline * (1, stretch)) + centre
        grid[..., 2] = heights[:, None]
        self.sheet(grid, material)

    def collar(
        self,
        centre: tuple[float, float],
        radii: Span,
        height: float,
        material: Material,
        stretch: float,
        squareness: float,
    ) -> None:
        """A level surface from one of `lathe`'s rings out to a rectangle."""
        inner = radii[0] * (_CIRCLE + squareness * (_SQUARE - _CIRCLE))
        grid = np.full((2, len(inner), 3), height)
        grid[..., :2] = np.array([inner, radii[1] * _SQUARE]) * (1, stretch) + centre
        self.sheet(grid, material)

    def drum(self, centre: tuple[float, float], radius: float, z: Span, material: Material) -> None:
        """An upright cylinder."""
        self.lathe(centre, [(0, z[0]), (radius, z[0]), (radius, z[1]), (0, z[1])], material)

    def rod(self, start: Point, end: Point, thickness: float, material: Material) -> None:
        """A square bar in any direction."""
        steepest = max(range(3), key=lambda axis: abs(end[axis] - start[axis]))
        section = _SECTIONS[steepest] * thickness
        self.mesh(np.concatenate([section + start, section + end]), _BLOCK_FACES, material)

    def sheet(self, grid: np.ndarray, material: Material) -> None:
        """A surface through a (rows, columns, 3) grid of points."""
        self.mesh(grid.reshape(-1, 3), _grid_faces(*grid.shape[:2]), material)

    def frame(self, x: Span, y: Span, z: Span, border: float, material: Material) -> None:
        """Four bars round an upright rectangle, on its inside."""
        for side in (x[0], x[0] + border), (x[1] - border, x[1]):
            self.block(side, y, z, material)
        for level in (z[0], z[0] + border), (z[1] - border, z[1]):
            self.block(x, y, level, material)

    def piece(self, name: str = "", adjective: str = "", shelves: Sequence[float] = ()) -> Piece:
        arrays = map(np.concatenate, (self._vertices, self._faces, self._face_materials))
        vertices, faces, face_material = arrays
        return Piece(name, vertices, faces, face_material, self._materials, adjective, shelves)


@cache
def _grid_faces(rows: int, columns: int) -> np.ndarray:
    first = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
    corners = first + np.array([0, 1, columns + 1, 0, columns + 1, columns])
    return corners.reshape(-1, 3).astype(np.int32)


def _triangles(quads: Sequence[Sequence[int]]) -> np.ndarray:
    return np.array(quads, np.int32)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _rounded_solid() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sphere cut into octants that can move apart: its points, their octants, and its faces."""
    quarter = np.array([0, 0.5, 1]) * np.pi / 2
    longitude = np.concatenate([quarter + k * np.pi / 2 for k in range(4)] + [[0]])
    latitude = np.concatenate([quarter - np.pi / 2, quarter])[:, None]
    sphere = np.broadcast_arrays(
        np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)
    )
    quadrants = [(1, 1)] * 3 + [(-1, 1)] * 3 + [(-1, -1)] * 3 + [(1, -1)] * 3 + [(1, 1)]
    octants = [(x, y, z) for z in (-1, -1, -1, 1, 1, 1) for x, y in quadrants]
    lids = _triangles([[first + k for k in (0, 3, 6, 9)] for first in (0, 5 * len(quadrants))])
    faces = np.concatenate([_grid_faces(6, len(quadrants)), lids])
    return np.stack(sphere, axis=2).reshape(-1, 3), np.array(octants, float), faces


_BLOCK_FACES = _triangles(
    [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]]
)
_SECTIONS = [np.insert([*product((-0.5, 0.5), repeat=2)], axis, 0, axis=1) for axis in range(3)]
_SPHERE, _OCTANT, _CUSHION_FACES = _rounded_solid()
_ANGLES = np.linspace(0, 2 * np.pi, 17)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SQUARE = _CIRCLE / abs(_CIRCLE).max(axis=1, keepdims=True)
