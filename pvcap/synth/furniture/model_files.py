"""Furniture from a folder: Sweet Home 3D's libraries, and meshes in a subfolder for each kind.

A model is one 3D mesh of furniture, and its kind is its class name, a key of `OBJECT_KINDS`. An
asset is a model in the simulator's frame: on z = 0, centred on x = 0, with its back at y = 0, and
facing +y.
"""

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
from pvcap.synth.asset import Asset
from pvcap.synth.furniture.catalogue import OBJECT_KINDS, ImportedModels
from pvcap.synth.furniture.sweet_home import KIND_OF_MODEL
from pvcap.synth.materials import Material

_MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".ply")
_CATALOGUE_FILE = "PluginFurnitureCatalog.properties"
_MERGE_CELL_METRES = 0.022  # the side of a grid's cells. The vertices in one cell merge.
_MAX_LIBRARY_BYTES = 4 << 30  # once unpacked
_MIN_MODELS_PER_PROCESS = 24
_PACKED_FIELDS = ("vertices", "faces", "face_material", "materials")  # of `Asset`


class _ModelSource(NamedTuple):
    """A mesh file, and how to turn it into an asset.

    Attributes:
        kind: The class name.
        path: A mesh that has y up and faces +z, after `rotation`.
        rotation: (3, 3) to apply to the mesh first, or None.
        size: (3,) the width, depth and height in metres. With None, the mesh is scaled to its
            class's usual height.
    """

    kind: str
    path: Path
    rotation: np.ndarray | None = None
    size: np.ndarray | None = None


def pack_models(folder: Path, scratch: Path, workers: int | None) -> Path:
    """Read and simplify all the furniture in a folder, and save it as one file.

    Args:
        folder: The folder to search, with its subfolders.
        scratch: A temporary folder, for unpacked libraries and for the result.
        workers: The number of processes, or None for one for each core.

    Returns:
        The file, for `unpack_models`.

    Raises:
        PvcapError: If the folder is missing, holds no furniture, or holds a damaged file.
    """
    if not folder.is_dir():
        raise PvcapError(f"{folder}: no such folder of furniture")
    sources = list(_find_sources(folder, scratch))
    if not sources:
        raise PvcapError(
            f"{folder}: holds no furniture. pvcap looks for Sweet Home 3D's .sh3f libraries, and "
            f"for meshes ({', '.join(_MESH_SUFFIXES)}) in folders named for their kind, "
            "such as chair/."
        )
    tasks = [(source,) for source in sources]
    arrays: dict[str, Any] = {"kinds": [source.kind for source in sources]}
    assets = run_tasks(_read_model, tasks, "Reading furniture", workers, _MIN_MODELS_PER_PROCESS)
    for number, asset in enumerate(assets):
        arrays |= {f"{name}{number}": getattr(asset, name) for name in _PACKED_FIELDS}
    path = scratch / "furniture.npz"
    np.savez(path, **arrays)
    return path


@lru_cache(1)
def unpack_models(path: Path | None) -> ImportedModels:
    """Load packed furniture. The last result is cached, so each process reads the file once.

    Args:
        path: A file from `pack_models`, or None for no models.
    """
    models = defaultdict(list)
    if path is not None:
        with np.load(path) as file:
            for number, kind in enumerate(file["kinds"].tolist()):
                vertices, faces, face_material, material_table = (
                    file[f"{name}{number}"] for name in _PACKED_FIELDS
                )
                materials = [Material(*row) for row in material_table.tolist()]
                models[kind].append(Asset(kind, vertices, faces, face_material, materials))
    return dict(models)


def _find_sources(folder: Path, scratch: Path) -> Iterator[_ModelSource]:
    for number, path in enumerate(sorted(folder.rglob("*"))):
        kind = path.parent.name.lower().replace("_", " ")
        if path.suffix.lower() == ".sh3f":
            yield from _unpack_library(path, scratch / str(number))
        elif path.suffix.lower() in _MESH_SUFFIXES and kind in OBJECT_KINDS:
            yield _ModelSource(kind, path)


def _unpack_library(path: Path, target_folder: Path) -> list[_ModelSource]:
    """Unpack a Sweet Home 3D library, and list its models whose class is known."""
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    sources = []
    with (
        reading(path, "a Sweet Home 3D library", zipfile.BadZipFile),
        zipfile.ZipFile(path) as archive,
    ):
        if sum(member.file_size for member in archive.infolist()) > _MAX_LIBRARY_BYTES:
            raise ValueError("it unpacks to over 4 GiB")
        catalogue = archive.read(_CATALOGUE_FILE).decode("latin-1")
        # The catalogue's lines are `<key>#<the model's number>=<value>`.
        for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*)", catalogue, re.MULTILINE):
            entries[number][key] = value.strip()
        archive.extractall(target_folder)
        for entry in entries.values():
            if kind := KIND_OF_MODEL.get(entry.get("id", "")):
                rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float)
                centimetres = [entry[side] for side in ("width", "depth", "height")]
                size_metres = np.array(centimetres, float) / 100
                mesh = target_folder / entry["model"].lstrip("/")
                sources.append(_ModelSource(kind, mesh, rotation.reshape(3, 3), size_metres))
    return sources


def _read_model(source: _ModelSource) -> Asset:
    """Read a mesh, move it into an asset's frame, scale it and simplify it."""
    import trimesh  # imported here, since that takes longer than importing all of pvcap

    with reading(source.path, "a readable mesh", AttributeError, EOFError):
        loaded = trimesh.load_scene(source.path, process=False).dump()
        parts = [part for part in loaded if isinstance(part, trimesh.Trimesh) and len(part.faces)]
        if not parts:
            raise ValueError("it has no faces")
        offsets = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
        vertices = np.concatenate([part.vertices for part in parts])
        faces = np.concatenate(
            [part.faces + offset for part, offset in zip(parts, offsets, strict=True)]
        )
        face_material = np.arange(len(parts)).repeat([len(part.faces) for part in parts])
        materials = [Material(*_mean_colour(part.visual)) for part in parts]
        if not np.isfinite(vertices).all() or not np.ptp(vertices, axis=0).all():
            raise ValueError("it is flat, or has vertices that are not finite")

    if source.rotation is not None:
        vertices = vertices @ source.rotation.T
    # From y up and facing +z, to z up and facing +y.
    vertices = (vertices - vertices.min(axis=0))[:, [0, 2, 1]] * (-1, 1, 1)
    extent = np.ptp(vertices, axis=0)
    size = source.size
    if size is None:
        size = extent * np.mean(OBJECT_KINDS[source.kind].height) / extent[2]
    vertices = (vertices / extent + (0.5, 0, 0)) * size

    kept_vertices, new_index = voxel_downsample(vertices, _MERGE_CELL_METRES)
    faces = np.sort(new_index[faces], axis=1)
    faces, kept_faces = np.unique(faces, axis=0, return_index=True)
    has_area = (np.diff(faces, axis=1) > 0).all(axis=1)  # no two of the corners merged
    face_material = face_material[kept_faces][has_area].astype(np.int32)
    return Asset(source.kind, vertices[kept_vertices], faces[has_area], face_material, materials)


def _mean_colour(visual: Any) -> list[float]:
    """Return the mean RGB of a trimesh visual, from its texture if it has one."""
    material = getattr(visual, "material", visual)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    if image is not None:
        return list(image.convert("RGB").resize((1, 1)).getpixel((0, 0)))
    return material.main_color[:3].tolist()
