"""What OBJ and glTF share: several parts, each with its own material, and files beside them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.errors import first_few, pluralise
from pvcap.io.scans.surface import Surface, Texture

_GREY = 128


class Beside:
    """The files that a model names, in its own folder or under it. trimesh takes it too."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.missing = folder, list[str]()

    def __getitem__(self, name: str) -> bytes:
        name = (name.split()[-1] if name.startswith("-") else name.strip()).replace("\\", "/")
        for path in (Path(name), Path(Path(name).name)):
            if not path.is_absolute() and ".." not in path.parts:
                with suppress(OSError):
                    return (self.folder / path).read_bytes()
        self.missing.append(name)
        raise OSError(f"{name}, which it needs, is not beside it")

    get = __getitem__


class Part(NamedTuple):
    matrix: np.ndarray
    """(4, 4), into the file's frame."""
    xyz: np.ndarray
    faces: np.ndarray | None
    rgb: np.ndarray | None
    uv: np.ndarray | None = None
    image: np.ndarray | None = None


def joined(parts: Sequence[Part], beside: Beside) -> Surface:
    """Of meshes and clouds, the kind with more vertices counts."""
    meshes = [part for part in parts if part.faces is not None]
    clouds = [part for part in parts if part.faces is None]
    lesser, parts = sorted((clouds, meshes), key=lambda kind: sum(len(p.xyz) for p in kind))
    notes = [f"Left out {pluralise(len(lesser), 'small part')} of another kind."] if lesser else []
    if beside.missing:
        notes.append(f"Could not find {first_few(beside.missing)}.")

    xyz, rgb, uv, faces, textures = [], [], [], [], []
    points = triangles = 0
    for part in parts:
        xyz.append(part.xyz @ part.matrix[:3, :3].T + part.matrix[:3, 3])
        rgb.append(np.full(part.xyz.shape, _GREY, np.uint8) if part.rgb is None else part.rgb)
        uv.append(np.zeros((len(part.xyz), 2)) if part.uv is None else part.uv)
        if part.faces is not None:
            is_mirrored = np.linalg.det(part.matrix[:3, :3]) < 0
            faces.append((part.faces[:, ::-1] if is_mirrored else part.faces) + points)
            if part.image is not None:
                textures.append(Texture(slice(triangles, triangles + len(part.faces)), part.image))
            points += len(part.xyz)
            triangles += len(part.faces)
    colours = np.concatenate(rgb)
    # One colour throughout, with a file missing, is only what stands in for a texture.
    is_plain = not any(part.rgb is not None for part in parts) or (
        beside.missing and not textures and not np.ptp(colours, axis=0).any()
    )
    return Surface(
        xyz=np.concatenate(xyz),
        rgb=None if is_plain else colours,
        faces=np.concatenate(faces) if faces else None,
        uv=np.concatenate(uv) if textures else None,
        textures=textures,
        notes=notes,
    )
