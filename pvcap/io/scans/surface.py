"""A file's point cloud or mesh, before anything is known of its units or which way is up."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from pvcap.errors import pluralise
from pvcap.geometry import mesh_normals, rotate_normals
from pvcap.io.scans.column_names import canonical_columns, find_colours

_NORMAL_COLUMNS = ("nx", "ny", "nz")
_NORMALS_TO_INSPECT = 1000
_MIN_NONZERO_NORMAL_FRACTION = 0.5  # with fewer, a file's normals are only placeholders
_GOLDEN_RATIO_FRACTION = 0.618033988749895  # its multiples, modulo 1, spread evenly from 0 to 1


class MeshTexture(NamedTuple):
    """An image, and the faces of a mesh that it colours."""

    faces: slice
    """The rows of `ScanSurface.faces` that use the image."""
    image: np.ndarray
    """(height, width, 3) uint8 sRGB."""


class SurfaceSource(NamedTuple):
    """The way back from N selected or sampled points to the vertices of their file."""

    surface: "ScanSurface"
    """The file's own surface."""
    rows: np.ndarray
    """(N,) the vertex that each point is, or else the nearest corner of the face that it is on."""
    is_sampled: bool
    """Whether the points were sampled from faces."""


class ScanSurface(NamedTuple):
    """What every format's reader returns: N points, and for a mesh F triangles."""

    xyz: np.ndarray
    """(N, 3) float32 or float64: positions in the file's frame and units."""
    rgb: np.ndarray | None = None
    """(N, 3) uint8 sRGB, or None if the file has no colour."""
    normal: np.ndarray | None = None
    """(N, 3): the file's normals, of any length, or None if it has none."""
    faces: np.ndarray | None = None
    """(F, 3) vertex indices, or None for a point cloud."""
    uv: np.ndarray | None = None
    """(N, 2) texture coordinates with v running upward, if there are `textures`."""
    textures: Sequence[MeshTexture] = ()
    """The images that colour the faces."""
    notes: Sequence[str] = ()
    """Sentences that tell the user what was left out or changed."""
    source: "SurfaceSource | None" = None
    """Where the points came from, if they are no longer the file's own."""

    @classmethod
    def from_columns(cls, columns: Mapping[str, np.ndarray]) -> Self:
        """Build a point cloud from named columns.

        Args:
            columns: (N,) arrays under their names in the file. They must include x, y and z, and
                may include colours and normals. Others are ignored.
        """
        rgb = find_colours(columns)
        columns = canonical_columns(columns)
        normal = None
        if all(name in columns for name in _NORMAL_COLUMNS):
            normal = np.column_stack([columns[name] for name in _NORMAL_COLUMNS])
        xyz = np.column_stack([columns[axis] for axis in "xyz"])
        return cls(xyz, rgb, normal)

    def find_source(self) -> SurfaceSource:
        """Return `source`, or for a file's own points, a way that leads back to themselves."""
        return self.source or SurfaceSource(self, np.arange(len(self.xyz)), is_sampled=False)

    def checked(self) -> Self:
        """Convert the positions to floats and the faces to int32, or to None if there are none.

        Raises:
            ValueError: If a face's vertex index is out of range.
        """
        xyz = self.xyz if self.xyz.dtype in (np.float32, np.float64) else self.xyz.astype(float)
        if self.faces is None or not len(self.faces):
            return self._replace(xyz=xyz, faces=None)
        if not 0 <= self.faces.min() <= self.faces.max() < len(xyz):
            raise ValueError("a face names a vertex that it does not have")
        return self._replace(xyz=xyz, faces=self.faces.astype(np.int32, copy=False))

    def known_normals(self, scene_xyz: np.ndarray, transform: np.ndarray) -> np.ndarray | None:
        """Take the file's normals into the scene's frame, or else compute them from the faces.

        Args:
            scene_xyz: (N, 3) float32: the positions after `transform`.
            transform: (4, 4) matrix from the file's frame to the scene's.

        Returns:
            (N, 3) float32 unit normals, or None for a point cloud that has none.
        """
        if self.normal is not None:
            normal = np.nan_to_num(self.normal.astype(np.float32))
            inspected = normal[:: 1 + len(normal) // _NORMALS_TO_INSPECT]
            if inspected.any(axis=1).mean() > _MIN_NONZERO_NORMAL_FRACTION:
                return rotate_normals(normal, transform)
        if self.faces is None:
            return None
        return mesh_normals(scene_xyz, self.faces.view(np.uint32))

    def select_points(self, is_kept: np.ndarray, reason: str) -> Self:
        """Drop some points, and add a note that says so.

        Args:
            is_kept: (N,) bool.
            reason: The end of the note "Left out 3 points ...".
        """
        if is_kept.all():
            return self
        faces = self.faces
        if faces is not None:
            # A face that loses a corner shrinks to nothing. It keeps its row, for the textures.
            new_index = is_kept.cumsum() - 1
            is_intact = is_kept[faces].all(axis=1, keepdims=True)
            faces = np.where(is_intact, new_index[faces], 0)
        num_dropped = int((~is_kept).sum())
        source = self.find_source()
        return self._replace(
            xyz=self.xyz[is_kept],
            rgb=None if self.rgb is None else self.rgb[is_kept],
            normal=None if self.normal is None else self.normal[is_kept],
            faces=faces,
            uv=None if self.uv is None else self.uv[is_kept],
            notes=[*self.notes, f"Left out {pluralise(num_dropped, 'point')} {reason}."],
            source=source._replace(rows=source.rows[is_kept]),
        )

    def area_vectors(self) -> np.ndarray:
        """Compute each face's normal, scaled to the face's area, as (F, 3) float64."""
        assert self.faces is not None
        a, b, c = (self.xyz.take(corner, axis=0) for corner in self.faces.T)
        return np.cross(b - a, c - a).astype(np.float64) / 2

    def sample_points(self, num_points: int) -> "ScanSurface":
        """Spread points evenly over a mesh's faces. The points are the same every time.

        Args:
            num_points: How many points to sample.

        Returns:
            A point cloud with the faces' normals, and with the textures' or the vertices' colours.
        """
        assert self.faces is not None
        area_vectors = self.area_vectors()
        areas = np.linalg.norm(area_vectors, axis=1)
        cumulative_areas = areas.cumsum()
        steps = np.arange(num_points) + 0.5
        area_positions = steps * (cumulative_areas[-1] / num_points)
        face_of_point = np.searchsorted(cumulative_areas, area_positions)

        # Within a face, one coordinate advances evenly, and the other by the golden ratio.
        area_fraction = (cumulative_areas[face_of_point] - area_positions) / areas[face_of_point]
        radial = np.sqrt(area_fraction.clip(0, 1))  # from the first corner to the opposite edge
        lateral = steps * _GOLDEN_RATIO_FRACTION % 1  # from the second corner's side to the third's
        barycentric = (1 - radial, radial * (1 - lateral), radial * lateral)
        corners = [corner[face_of_point] for corner in self.faces.T]

        def interpolate(vertex_values: np.ndarray) -> np.ndarray:
            a, b, c = (
                vertex_values.take(corner, axis=0) * weight[:, None]
                for corner, weight in zip(corners, barycentric, strict=True)
            )
            return a + b + c

        rgb = None if self.rgb is None else interpolate(self.rgb).round().astype(np.uint8)
        if rgb is not None and self.uv is not None:
            uv = interpolate(self.uv)
            for faces, image in self.textures:
                start, stop = np.searchsorted(face_of_point, [faces.start, faces.stop])
                rgb[start:stop] = sample_texture(image, uv[start:stop])
        normal = area_vectors[face_of_point] / areas[face_of_point, None]
        nearest_corner = np.choose(np.argmax(barycentric, axis=0), corners)
        source = self.find_source()
        source = source._replace(rows=source.rows[nearest_corner], is_sampled=True)
        return ScanSurface(interpolate(self.xyz), rgb, normal, notes=self.notes, source=source)


def sample_texture(image: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """Look up the nearest pixel for each texture coordinate.

    Args:
        image: (height, width, 3) uint8.
        uv: (N, 2) coordinates, with v running upward. Outside 0 to 1, the image repeats.

    Returns:
        (N, 3) uint8.
    """
    uv = np.nan_to_num(uv)
    u, v = np.where((uv < 0) | (uv > 1), uv % 1, uv).T
    height, width = image.shape[:2]
    row = ((1 - v) * height).astype(int).clip(0, height - 1)
    column = (u * width).astype(int).clip(0, width - 1)
    return image[row, column]
