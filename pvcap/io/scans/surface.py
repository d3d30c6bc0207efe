"""A file's points or mesh, before anything is known of its units or which way is up."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from pvcap.errors import pluralise
from pvcap.geometry import mesh_normals, turn_normals
from pvcap.io.colours import eight_bit

_NAMES = {
    alias: name[0]
    for name in ("red", "green", "blue")
    for alias in (name, f"diffuse{name}", f"{name[0]}f")
} | {f"normal{axis}": f"n{axis}" for axis in "xyz"}
_SPLAT = ("f_dc_0", "f_dc_1", "f_dc_2")
_HARMONIC = 0.28209479  # a Gaussian splat's colour is 0.5 and this times its f_dc


class Texture(NamedTuple):
    faces: slice
    image: np.ndarray
    """(rows, columns, 3) uint8."""


class Surface(NamedTuple):
    xyz: np.ndarray
    """(N, 3) float32 or float64, as in the file."""
    rgb: np.ndarray | None = None
    """(N, 3) uint8."""
    normal: np.ndarray | None = None
    faces: np.ndarray | None = None
    """(F, 3)."""
    uv: np.ndarray | None = None
    """(N, 2), if there are `textures`."""
    textures: Sequence[Texture] = ()
    notes: Sequence[str] = ()

    @classmethod
    def of_columns(cls, columns: Mapping[str, np.ndarray]) -> Self:
        rgb = colours_in(columns)
        columns = _plain(columns)
        has_normals = {"nx", "ny", "nz"} <= {*columns}
        normal = np.column_stack([columns["n" + axis] for axis in "xyz"]) if has_normals else None
        return cls(np.column_stack([columns[axis] for axis in "xyz"]), rgb, normal)

    def checked(self) -> Self:
        """With float coordinates, and int32 faces that are all in range."""
        xyz = self.xyz if self.xyz.dtype in (np.float32, np.float64) else self.xyz.astype(float)
        if self.faces is None or not len(self.faces):
            return self._replace(xyz=xyz, faces=None)
        if not 0 <= self.faces.min() <= self.faces.max() < len(xyz):
            raise ValueError("a face names a vertex that it does not have")
        return self._replace(xyz=xyz, faces=self.faces.astype(np.int32, copy=False))

    def known_normals(self, xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
        """The file's own, or else its faces'. `xyz` are its points after the 4×4 `matrix`."""
        if self.normal is not None:
            given = np.nan_to_num(self.normal.astype(np.float32))
            if given[:: 1 + len(given) // 1000].any(axis=1).mean() > 0.5:
                return turn_normals(given, matrix)
        return None if self.faces is None else mesh_normals(xyz, self.faces.view(np.uint32))

    def only(self, kept: np.ndarray, others: str) -> Self:
        """`others` completes the note 'Left out 3 points'."""
        if kept.all():
            return self
        rgb, normal, uv = (a if a is None else a[kept] for a in (self.rgb, self.normal, self.uv))
        faces = self.faces
        if faces is not None:  # a face that loses a corner shrinks to nothing, and keeps its place
            faces = (kept.cumsum() - 1)[faces] * kept[faces].all(axis=1, keepdims=True)
        notes = [*self.notes, f"Left out {pluralise(int((~kept).sum()), 'point')} {others}."]
        return type(self)(self.xyz[kept], rgb, normal, faces, uv, self.textures, notes)

    def face_vectors(self) -> np.ndarray:
        """(F, 3): each face's normal, as long as the face is large."""
        assert self.faces is not None
        a, b, c = (self.xyz.take(corner, axis=0) for corner in self.faces.T)
        return np.cross(b - a, c - a).astype(np.float64) / 2

    def sampled(self, size: int) -> "Surface":
        """So many points, spread evenly over the faces. They are the same every time."""
        assert self.faces is not None
        columns = self.faces.T
        vectors, steps = self.face_vectors(), np.arange(size) + 0.5
        areas = np.linalg.norm(vectors, axis=1)
        face = np.searchsorted(ends := areas.cumsum(), steps * (ends[-1] / size))
        # Within a face, one coordinate advances evenly, and the other by the golden ratio.
        far = np.sqrt(((ends[face] - steps * (ends[-1] / size)) / areas[face]).clip(0, 1))
        side = steps * 0.618033988749895 % 1
        weights = 1 - far, far * (1 - side), far * side

        def mixed(values: np.ndarray) -> np.ndarray:
            corners = (values.take(corner[face], axis=0) for corner in columns)
            a, b, c = (own * w[:, None] for own, w in zip(corners, weights, strict=True))
            return a + b + c

        rgb = None if self.rgb is None else mixed(self.rgb).round().astype(np.uint8)
        if rgb is not None and self.uv is not None:
            uv = mixed(self.uv)
            for faces, image in self.textures:
                own = slice(*np.searchsorted(face, [faces.start, faces.stop]))
                rgb[own] = look_up(image, uv[own])
        return Surface(mixed(self.xyz), rgb, vectors[face] / areas[face, None], notes=self.notes)


def colours_in(columns: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """(N, 3) uint8, under any of their usual names, or as a Gaussian splat has them."""
    plain = _plain(columns)
    if {*"rgb"} <= {*plain}:
        return eight_bit(np.column_stack([plain[channel] for channel in "rgb"]))
    if {*_SPLAT} <= {*columns}:
        harmonics = np.column_stack([columns[name] for name in _SPLAT])
        return eight_bit((0.5 + _HARMONIC * harmonics).clip(0, 1))
    return None


def _plain(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of two columns with one plain name, the first counts."""
    return {plain_name(name): column for name, column in reversed([*columns.items()])}


def plain_name(column: str) -> str:
    name = re.sub(r"[(\[].*|[^a-z]", "", column.lower())  # without units, as in 'X (m)'
    return _NAMES.get(name, name)


def look_up(image: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """The image repeats, and v runs upward."""
    uv = np.nan_to_num(uv)
    u, v = np.where((uv < 0) | (uv > 1), uv % 1, uv).T
    rows, columns = image.shape[:2]
    row, column = ((1 - v) * rows).astype(int), (u * columns).astype(int)
    return image[row.clip(0, rows - 1), column.clip(0, columns - 1)]
