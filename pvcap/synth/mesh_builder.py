"""Triangle meshes built from simple solids. Lengths are in metres.

An extent is a (start, end) interval along one axis. An asset is one object's finished mesh.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from pvcap.synth.asset import Asset
from pvcap.synth.materials import Material
from pvcap.synth.spatial import Interval, Point, Pose


class MeshBuilder:
    """Collects solids, and joins them into one asset. Solids may intersect."""

    def __init__(self) -> None:
        self._vertices: list[np.ndarray] = []
        self._faces: list[np.ndarray] = []
        self._face_materials: list[np.ndarray] = []
        self._materials: list[Material] = []
        self._num_vertices = 0

    def add_triangles(self, vertices: np.ndarray, faces: np.ndarray, material: Material) -> None:
        """Add a triangle mesh.

        Args:
            vertices: (V, 3) positions.
            faces: (F, 3) indices into `vertices`.
            material: The surface's material.
        """
        self._append(vertices, faces, np.zeros(len(faces), np.int32), [material])

    def add_asset(self, asset: Asset, pose: Pose) -> None:
        """Add another asset as a part of this one.

        Args:
            asset: The part.
            pose: The part's frame, in this mesh's frame.
        """
        vertices = pose.transform(asset.vertices)
        self._append(vertices, asset.faces, asset.face_material, asset.materials)

    def add_box(
        self, x: Interval, y: Interval, z: Interval, material: Material, lean: float = 0.0
    ) -> None:
        """Add a cuboid.

        Args:
            x: The extent along x.
            y: The extent along y.
            z: The extent along z.
            material: The surface's material.
            lean: How far the top is sheared back, towards -y.
        """
        levels = ((z[0], 0.0), (z[1], lean))
        corners = [
            (corner_x, corner_y - shear, corner_z)
            for corner_x in x
            for corner_y in y
            for corner_z, shear in levels
        ]
        self.add_triangles(np.array(corners), _BOX_FACES, material)

    def add_rounded_box(
        self,
        x: Interval,
        y: Interval,
        z: Interval,
        material: Material,
        radius: float,
        lean: float = 0.0,
    ) -> None:
        """Add a cuboid with rounded edges, such as a cushion.

        Args:
            x: The extent along x.
            y: The extent along y.
            z: The extent along z.
            material: The surface's material.
            radius: The edges' radius. Along each axis it is limited to half the size.
            lean: How far the top is sheared back, towards -y.
        """
        intervals = np.array([x, y, z])
        half_size = abs(intervals[:, 1] - intervals[:, 0]) / 2
        radii = np.minimum(half_size, radius)
        # Each eighth of a sphere moves out to its own corner of the box.
        vertices = _OCTANT_SIGNS * (half_size - radii) + _SPHERE_POINTS * radii
        vertices[:, 1] -= lean * (vertices[:, 2] / (2 * half_size[2]) + 0.5)
        centre = (intervals[:, 0] + intervals[:, 1]) / 2
        self.add_triangles(vertices + centre, _ROUNDED_BOX_FACES, material)

    def add_lathe(
        self,
        centre: tuple[float, float],
        profile: Sequence[tuple[float, float]],
        material: Material,
        stretch: float = 1.0,
        squareness: float = 0.0,
    ) -> None:
        """Add a surface of revolution about a vertical axis.

        Args:
            centre: The x and y of the vertical axis.
            profile: The radius and height of each ring. A radius of 0 closes the surface.
            material: The surface's material.
            stretch: How many times as long a ring is in y as in x.
            squareness: A ring's shape, from a circle (0) to a square (1).
        """
        outline = _unit_ring(squareness)
        radii, heights = np.array(profile).T
        grid = np.empty((len(profile), len(outline), 3))
        grid[..., :2] = radii[:, None, None] * (outline * (1, stretch)) + centre
        grid[..., 2] = heights[:, None]
        self.add_grid(grid, material)

    def add_rim(
        self,
        centre: tuple[float, float],
        radii: Interval,
        height: float,
        material: Material,
        stretch: float,
        squareness: float,
    ) -> None:
        """Add a basin's level rim, which reaches from a ring of `add_lathe` out to a rectangle.

        Args:
            centre: The x and y of the vertical axis.
            radii: The ring's radius, and half the rectangle's width.
            height: The surface's z.
            material: The surface's material.
            stretch: How many times as long a ring is in y as in x.
            squareness: A ring's shape, from a circle (0) to a square (1).
        """
        inner = radii[0] * _unit_ring(squareness)
        outer = radii[1] * _UNIT_SQUARE
        grid = np.full((2, len(inner), 3), height)
        grid[..., :2] = np.array([inner, outer]) * (1, stretch) + centre
        self.add_grid(grid, material)

    def add_cylinder(
        self, centre: tuple[float, float], radius: float, z: Interval, material: Material
    ) -> None:
        """Add an upright, closed cylinder.

        Args:
            centre: The x and y of the vertical axis.
            radius: The cylinder's radius.
            z: The extent along z.
            material: The surface's material.
        """
        bottom, top = z
        self.add_lathe(centre, [(0, bottom), (radius, bottom), (radius, top), (0, top)], material)

    def add_rod(self, start: Point, end: Point, thickness: float, material: Material) -> None:
        """Add a square bar in any direction.

        Args:
            start: The centre of one end.
            end: The centre of the other end.
            thickness: The side of the cross-section.
            material: The surface's material.
        """
        main_axis = max(range(3), key=lambda axis: abs(end[axis] - start[axis]))
        section = _CROSS_SECTIONS[main_axis] * thickness
        self.add_triangles(np.concatenate([section + start, section + end]), _BOX_FACES, material)

    def add_grid(self, grid: np.ndarray, material: Material) -> None:
        """Add a surface through a grid of points.

        Args:
            grid: (rows, columns, 3) positions.
            material: The surface's material.
        """
        self.add_triangles(grid.reshape(-1, 3), _grid_faces(*grid.shape[:2]), material)

    def add_frame(
        self, x: Interval, y: Interval, z: Interval, border: float, material: Material
    ) -> None:
        """Add four bars along the inside of an upright rectangle, as in a picture frame.

        Args:
            x: The extent along x.
            y: The extent along y.
            z: The extent along z.
            border: The width of each bar.
            material: The surface's material.
        """
        for side_x in (x[0], x[0] + border), (x[1] - border, x[1]):
            self.add_box(side_x, y, z, material)
        for level_z in (z[0], z[0] + border), (z[1] - border, z[1]):
            self.add_box(x, y, level_z, material)

    def to_asset(
        self, name: str = "", adjective: str = "", shelf_heights: Sequence[float] = ()
    ) -> Asset:
        """Join all the solids into one asset.

        Args:
            name: The class name.
            adjective: A word that is true of the object, such as "round".
            shelf_heights: The heights of the object's empty shelves.
        """
        return Asset(
            name=name,
            vertices=np.concatenate(self._vertices),
            faces=np.concatenate(self._faces),
            face_material=np.concatenate(self._face_materials),
            materials=self._materials,
            adjective=adjective,
            shelf_heights=shelf_heights,
        )

    def _append(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        face_material: np.ndarray,
        materials: Sequence[Material],
    ) -> None:
        self._vertices.append(vertices)
        self._faces.append(faces + self._num_vertices)
        self._face_materials.append(face_material + len(self._materials))
        self._materials += materials
        self._num_vertices += len(vertices)


def _unit_ring(squareness: float) -> np.ndarray:
    """Return a closed (17, 2) outline between a circle (0) and a square (1)."""
    return _UNIT_CIRCLE + squareness * (_UNIT_SQUARE - _UNIT_CIRCLE)


@cache
def _grid_faces(rows: int, columns: int) -> np.ndarray:
    """Return the (F, 3) triangles of a row-major grid of points."""
    top_left = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
    corners = top_left + np.array([0, 1, columns + 1, 0, columns + 1, columns])
    return corners.reshape(-1, 3).astype(np.int32)


def _triangulate(quads: Sequence[Sequence[int]]) -> np.ndarray:
    return np.array(quads, np.int32)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _split_sphere() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Build a unit sphere whose octants can move apart, to become a rounded box's corners.

    Returns:
        The (V, 3) points, the (V, 3) signs of each point's octant, and the (F, 3) faces.
    """
    quarter = np.array([0, 0.5, 1]) * np.pi / 2
    longitude = np.concatenate([quarter + k * np.pi / 2 for k in range(4)] + [[0]])
    latitude = np.concatenate([quarter - np.pi / 2, quarter])[:, None]
    coordinates = np.broadcast_arrays(
        np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)
    )
    points = np.stack(coordinates, axis=2).reshape(-1, 3)

    quadrants = [(1, 1)] * 3 + [(-1, 1)] * 3 + [(-1, -1)] * 3 + [(1, -1)] * 3 + [(1, 1)]
    octant_signs = [(x, y, z) for z in (-1, -1, -1, 1, 1, 1) for x, y in quadrants]

    # Each pole splits into four points, and the quad between them is the box's bottom or top.
    pole_starts = (0, (len(latitude) - 1) * len(longitude))
    caps = _triangulate([[start + k for k in (0, 3, 6, 9)] for start in pole_starts])
    faces = np.concatenate([_grid_faces(len(latitude), len(longitude)), caps])
    return points, np.array(octant_signs, float), faces


# Corner k of a box is at the high end of x if k & 4, of y if k & 2, and of z if k & 1.
_BOX_FACES = _triangulate(
    [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]]
)
# For each axis, the (4, 3) corners of a unit square that is perpendicular to it.
_CROSS_SECTIONS = [
    np.insert([*product((-0.5, 0.5), repeat=2)], axis, 0, axis=1) for axis in range(3)
]
_SPHERE_POINTS, _OCTANT_SIGNS, _ROUNDED_BOX_FACES = _split_sphere()
# A ring has 16 sides, and its last point repeats its first.
_RING_ANGLES = np.linspace(0, 2 * np.pi, 17)
_UNIT_CIRCLE = np.column_stack([np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)])
_UNIT_SQUARE = _UNIT_CIRCLE / abs(_UNIT_CIRCLE).max(axis=1, keepdims=True)
