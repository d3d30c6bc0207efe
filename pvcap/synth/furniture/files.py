"""Furniture from a folder: Sweet Home 3D's libraries, and meshes in a subfolder for each kind."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import voxel_downsample
from pvcap.runtime.parallel import run_tasks
from pvcap.synth.furniture.catalogue import KINDS, Models
from pvcap.synth.furniture.sweet_home import KIND_OF_MODEL
from pvcap.synth.materials import Material
from pvcap.synth.shapes import Piece

_MESHES = (".obj", ".glb", ".gltf", ".ply")
_CATALOGUE = "PluginFurnitureCatalog.properties"
_DETAIL = 0.022  # metres: vertices that are closer merge
_MAX_UNPACKED = 4 << 30  # bytes in one library
_ARRAYS = ("vertices", "faces", "face_material", "materials")


class _Source(NamedTuple):
    kind: str
    path: Path
    """A mesh with y up, that faces +z."""
    rotation: np.ndarray | None = None
    """(3, 3), which first makes it so."""
    size: np.ndarray | None = None
    """(3,) its width, depth and height in metres. By default it gets its kind's usual height."""


def pack_models(folder: Path, scratch: Path, workers: int | None) -> Path:
    """Read and simplify all the furniture in `folder`, into one file in `scratch`."""
    if not folder.is_dir():
        raise PvcapError(f"{folder}: no such folder of furniture")
    sources = list(_sources(folder, scratch))
    if not sources:
        raise PvcapError(
            f"{folder}: holds no furniture. pvcap looks for Sweet Home 3D's .sh3f libraries, and "
            f"for meshes ({', '.join(_MESHES)}) in folders named for their kind, such as chair/."
        )
    tasks = [(source,) for source in sources]
    arrays: dict[str, Any] = {"kinds": [source.kind for source in sources]}
    for number, piece in enumerate(run_tasks(_read, tasks, "Reading furniture", workers, 24)):
        arrays |= {f"{name}{number}": getattr(piece, name) for name in _ARRAYS}
    np.savez(path := scratch / "furniture.npz", **arrays)
    return path


@lru_cache(1)
def unpack_models(path: Path | None) -> Models:
    """What `pack_models` wrote. Each process reads it once."""
    models = defaultdict(list)
    if path is not None:
        with np.load(path) as file:
            for number, kind in enumerate(file["kinds"].tolist()):
                vertices, faces, face_material, table = (file[f"{n}{number}"] for n in _ARRAYS)
                materials = [Material(*row) for row in table.tolist()]
                models[kind].append(Piece(kind, vertices, faces, face_material, materials))
    return dict(models)


def _sources(folder: Path, scratch: Path) -> Iterator[_Source]:
    for number, path in enumerate(sorted(folder.rglob("*"))):
        kind = path.parent.name.lower().replace("_", " ")
        if path.suffix.lower() == ".sh3f":
            yield from _library(path, scratch / str(number))
        elif path.suffix.lower() in _MESHES and kind in KINDS:
            yield _Source(kind, path)


def _library(path: Path, unpacked: Path) -> list[_Source]:
    """Those of a library's models whose kind we know."""
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    sources = []
    with (
        reading(path, "a Sweet Home 3D library", zipfile.BadZipFile),
        zipfile.ZipFile(path) as archive,
    ):
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED:
            raise ValueError("it unpacks to over 4 GiB")
        catalogue = archive.read(_CATALOGUE).decode("latin-1")
        for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*)", catalogue, re.MULTILINE):
            entries[number][key] = value.strip()
        archive.extractall(unpacked)
        for entry in entries.values():
            if kind := KIND_OF_MODEL.get(entry.get("id", "")):
                rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float)
                size = np.array([entry[side] for side in ("width", "depth", "height")], float) / 100
                mesh = unpacked / entry["model"].lstrip("/")
                sources.append(_Source(kind, mesh, rotation.reshape(3, 3), size))
    return sources


def _read(source: _Source) -> Piece:
    import trimesh  # on use: it takes longer than all of pvcap

    with reading(source.path, "a readable mesh", AttributeError, EOFError):
        loaded = trimesh.load_scene(source.path, process=False).dump()
        parts = [part for part in loaded if isinstance(part, trimesh.Trimesh) and len(part.faces)]
        if not parts:
            raise ValueError("it has no faces")
        firsts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        vertices = np.concatenate([part.vertices for part in parts])
        faces = np.concatenate([p.faces + first for p, first in zip(parts, firsts, strict=False)])
        face_material = np.arange(len(parts)).repeat([len(part.faces) for part in parts])
        materials = [Material(*_mean_colour(part.visual)) for part in parts]
        if not np.isfinite(vertices).all() or not np.ptp(vertices, axis=0).all():
            raise ValueError("it is flat, or has vertices that are not finite")

    if source.rotation is not None:
        vertices = vertices @ source.rotation.T
    vertices = (vertices - vertices.min(axis=0))[:, [0, 2, 1]] * (-1, 1, 1)
    extent = np.ptp(vertices, axis=0)
    size = source.size
    if size is None:
        size = extent * np.mean(KINDS[source.kind].height) / extent[2]
    vertices = (vertices / extent + (0.5, 0, 0)) * size

    kept, merged = voxel_downsample(vertices, _DETAIL)
    faces = np.sort(merged[faces], axis=1)
    faces, rows = np.unique(faces, axis=0, return_index=True)
    solid = (np.diff(faces, axis=1) > 0).all(axis=1)
    face_material = face_material[rows][solid].astype(np.int32)
    return Piece(source.kind, vertices[kept], faces[solid], face_material, materials)


def _mean_colour(visual: Any) -> list[float]:
    material = getattr(visual, "material", visual)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    if image is not None:
        return list(image.convert("RGB").resize((1, 1)).getpixel((0, 0)))
    return material.main_color[:3].tolist()
