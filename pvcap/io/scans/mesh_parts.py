"""What OBJ, glTF and USD share: several parts with a material each, and further files beside them.

A part is a piece of a file's geometry that has one material. A frame is a coordinate frame.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.errors import first_few, pluralise
from pvcap.io.scans.surface import MeshTexture, ScanSurface

DEFAULT_GREY = 128
"""Each channel of a point without colour, among points that have some."""
SUFFIXES_WITH_SIDECARS = (".obj", ".gltf", ".glb", ".ply", ".usd", ".usda", ".usdc")
"""The formats whose files may name further files."""

_SIDECAR = re.compile(r".*\.(mtl|bin|jpe?g|png|webp|bmp|tga|tiff?|usd[acz]?)", re.IGNORECASE)
# An app's export of all its data also has the camera's frames, which are many and are no textures.
_CAMERA_FRAME = re.compile(r"(.*/)?(keyframes/.*|(frame|depth|conf)_\d{5}\.\w+)")


def is_sidecar(name: str) -> bool:
    """Tell whether a file may be a mesh's material, texture, buffer or layer.

    Args:
        name: The file's path, with forward slashes.
    """
    return bool(_SIDECAR.fullmatch(name)) and not _CAMERA_FRAME.fullmatch(name)


class SidecarFiles:
    """Loads the materials, textures and buffers that a mesh file names.

    It reads only from the file's folder and below. It also serves as a resolver for trimesh.

    Args:
        folder: The folder that holds the mesh file.

    Attributes:
        missing: The names that were asked for and could not be read.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.missing: list[str] = []

    def get(self, name: str) -> bytes:
        """Read a file at its relative path, or else by its bare name.

        Args:
            name: The path as the mesh file gives it, with either kind of slash.

        Raises:
            OSError: If there is no such file.
        """
        # In an MTL file, options such as "-s 1 1 1" may come before the name.
        name = name.split()[-1] if name.startswith("-") else name.strip()
        name = name.replace("\\", "/")
        for path in (Path(name), Path(Path(name).name)):
            if not path.is_absolute() and ".." not in path.parts:
                with suppress(OSError):
                    return (self.folder / path).read_bytes()
        self.missing.append(name)
        raise OSError(f"{name}, which it needs, is not beside it")

    __getitem__ = get  # trimesh uses both


class MeshPart(NamedTuple):
    """A mesh or a point cloud with one material, as one of several in a file."""

    transform: np.ndarray
    """(4, 4) matrix from the part's frame to the file's."""
    xyz: np.ndarray
    """(N, 3) positions in the part's frame."""
    faces: np.ndarray | None
    """(F, 3) vertex indices, or None for a point cloud."""
    rgb: np.ndarray | None
    """(N, 3) uint8 sRGB, or None if the part has no colour."""
    uv: np.ndarray | None = None
    """(N, 2) texture coordinates with v running upward, if there is an `image`."""
    image: np.ndarray | None = None
    """(height, width, 3) uint8: the part's texture."""


def merge_parts(parts: Sequence[MeshPart], missing_files: Sequence[str]) -> ScanSurface:
    """Merge a file's parts into one surface, in the file's frame.

    If there are both meshes and point clouds, only the kind with more vertices is kept.

    Args:
        parts: One or more parts.
        missing_files: The names of the materials and textures that could not be read.
    """
    meshes = [part for part in parts if part.faces is not None]
    clouds = [part for part in parts if part.faces is None]
    dropped_parts, kept_parts = sorted((clouds, meshes), key=count_vertices)
    notes = []
    if dropped_parts:
        notes.append(f"Left out {pluralise(len(dropped_parts), 'small part')} of another kind.")
    if missing_files:
        notes.append(f"Could not find {first_few(missing_files)}.")

    xyz = []
    rgb = []
    uv = []
    faces = []
    textures = []
    vertex_offset = 0
    face_offset = 0
    for part in kept_parts:
        linear = part.transform[:3, :3]  # without the translation
        xyz.append(part.xyz @ linear.T + part.transform[:3, 3])
        if part.rgb is None:
            rgb.append(np.full(part.xyz.shape, DEFAULT_GREY, np.uint8))
        else:
            rgb.append(part.rgb)
        uv.append(np.zeros((len(part.xyz), 2)) if part.uv is None else part.uv)
        if part.faces is None:
            continue
        is_mirrored = np.linalg.det(linear) < 0
        outward_faces = part.faces[:, ::-1] if is_mirrored else part.faces
        faces.append(outward_faces + vertex_offset)
        if part.image is not None:
            face_rows = slice(face_offset, face_offset + len(part.faces))
            textures.append(MeshTexture(face_rows, part.image))
        vertex_offset += len(part.xyz)
        face_offset += len(part.faces)

    colours = np.concatenate(rgb)
    has_colour = any(part.rgb is not None for part in kept_parts)
    if has_colour and missing_files and not textures:
        # One colour throughout, with a file missing, is only what stands in for a texture.
        has_colour = bool(np.ptp(colours, axis=0).any())
    return ScanSurface(
        xyz=np.concatenate(xyz),
        rgb=colours if has_colour else None,
        faces=np.concatenate(faces) if faces else None,
        uv=np.concatenate(uv) if textures else None,
        textures=textures,
        notes=notes,
    )


def count_vertices(parts: Sequence[MeshPart]) -> int:
    """Count the vertices of several parts together.

    Args:
        parts: Meshes or point clouds.
    """
    return sum(len(part.xyz) for part in parts)
