"""A user's own scan, in any usual format, units and way up, as a scene that a model can take."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import (
    bounds,
    estimate_normals,
    face_open_space,
    orientation,
    transform_points,
    voxel_downsample,
)
from pvcap.io.limits import MAX_POINTS, MAX_SCAN_BYTES, check_point_count
from pvcap.io.scans import clouds, gltf, meshes, models, text
from pvcap.io.scans.frame_finding import find_frame
from pvcap.io.scans.hints import AXES, Hints, Units, Up
from pvcap.io.scans.surface import Surface
from pvcap.labels import SCANREFER18
from pvcap.runtime.progress import log
from pvcap.scene import Scene

READERS: dict[str, Callable[..., Surface]] = {
    ".ply": meshes.read_ply,
    ".obj": models.read_model,
    **dict.fromkeys((".glb", ".gltf"), gltf.read_gltf),
    ".off": meshes.read_off,
    **dict.fromkeys((".xyz", ".xyzrgb", ".xyzn", ".pts", ".txt", ".csv"), text.read_text),
    ".pcd": clouds.read_pcd,
    **dict.fromkeys((".las", ".laz"), clouds.read_las),
    ".npy": clouds.read_npy,
}

_SPACING = 0.025  # metres between the points of a sampled mesh, as in ScanNet
_COARSE = 0.003  # square metres: a face with sides of about 8 cm
_ROOM = 10  # metres, past which a scan was not taken from its middle
_FAR = 100  # metres from the origin


def read_scan(
    path: str | PathLike[str],
    *,
    up: Up = None,
    units: Units = None,
    room_height: float | None = None,
    columns: str | Sequence[str] | None = None,
    align: bool = True,
) -> Scene:
    """A mesh, a point cloud or a ScanNet scan's folder: in metres, z up, walls along the axes.

    What was assumed is logged, and `Scene.transform` leads from the file's frame to the scene's.
    A file that shows no room is left as it is.

    Args:
        path: The file or folder.
        up: One of z, y, x, -z, -y and -x, or a vector. By default it is worked out.
        units: One of m, cm, mm, in and ft, or the metres in one unit. By default worked out.
        room_height: In place of `units`, the scan's true height in metres.
        columns: The names of a text file's or an array's columns, such as "id,x,y,z,r,g,b".
        align: Without it, the scan is not levelled, turned or moved.
    """
    hints = Hints.parse(up, units, room_height, columns)
    scene, assumed = open_scan(Path(path), hints, align, insist=False)
    log.info("%s: %s", path, " ".join(assumed))
    return scene


def open_scan(
    path: Path, hints: Hints, align: bool = True, insist: bool = True
) -> tuple[Scene, list[str]]:
    """The scene, and what was assumed. With `insist`, one that shows no room needs hints."""
    if path.is_dir():
        return _read_folder(path, hints, align)
    surface = whole = _read_file(path, hints.columns)
    if align and surface.faces is None:
        surface = surface.only(orientation.in_the_scan(surface.xyz), "that stray far from the rest")
    try:
        far = _FAR if align else np.inf
        matrix, found = find_frame(surface, hints, align=align, insist=insist, far=far)
    except PvcapError as error:
        raise PvcapError(f"{path}: {error}") from None
    if matrix is None:
        log.warning("%s: shows no room, so it is taken as it is: in metres, with z up.", path)
        surface = whole
    notes = list(surface.notes)
    scale = 1 if matrix is None else np.linalg.norm(matrix[0, :3])
    if matrix is not None and surface.faces is not None:
        areas = np.linalg.norm(surface.face_vectors(), axis=1) * scale**2
        if areas[areas > _COARSE].sum() > 0.05 * areas.sum():
            if (size := int(areas.sum() / _SPACING**2) + 1) > MAX_POINTS:
                raise PvcapError(
                    f"{path}: has {areas.sum():,.0f} square metres of surface, and the limit is "
                    f"{MAX_POINTS * _SPACING**2:,.0f}. Are its units right?"
                )
            surface = surface.sampled(size)
            notes.append(f"The mesh is coarse, so {size:,} points were sampled from it.")

    matrix = np.eye(4) if matrix is None else matrix
    xyz = transform_points(np.ascontiguousarray(surface.xyz), matrix)
    normal = _normals(surface, xyz, matrix)
    scene = replace(Scene.unlabelled(path.stem, xyz, surface.rgb, normal), transform=matrix)
    return scene, found + notes + ["It has no colour."] * (surface.rgb is None)


def _read_file(path: Path, columns: Sequence[str] | None) -> Surface:
    kind = path.suffix.lower()
    with reading(path, f"a readable {kind[1:].upper()} file", EOFError, AttributeError):
        if (size := path.stat().st_size) > MAX_SCAN_BYTES:
            raise PvcapError(f"{path}: has {size / 2**30:.1f} GiB, and the limit is 4")
        if kind not in READERS:
            raise PvcapError(f"{path}: a scan's name ends in one of {' '.join(READERS)}")
        if size == 0:
            raise PvcapError(f"{path}: is empty")
        if columns is not None and READERS[kind] not in (text.read_text, clouds.read_npy):
            raise PvcapError(f"{path}: names its own columns, so --columns does not apply")
        surface = (READERS[kind](path, columns) if columns else READERS[kind](path)).checked()
    surface = surface.only(np.isfinite(surface.xyz).all(axis=1), "without coordinates")
    check_point_count(path, len(surface.xyz))
    if max(-surface.xyz.min(), surface.xyz.max()) > 1e15:
        raise PvcapError(f"{path}: has coordinates past 1e15, so it is probably damaged")
    return surface


def _normals(surface: Surface, xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if (known := surface.known_normals(xyz, matrix)) is not None:
        return known
    rows, places = voxel_downsample(
        xyz, _SPACING * 0.8
    )  # closer than that, points show mostly noise
    normal = estimate_normals(xyz := xyz[rows])
    return (face_open_space(xyz, normal) if bounds(xyz)[3:].max() > _ROOM else normal)[places]


def _read_folder(folder: Path, hints: Hints, align: bool) -> tuple[Scene, list[str]]:
    """With its objects, if its annotations are there and the label map is in or above it."""
    from pvcap.io.datasets import scannet  # on use: it reads its mesh with this package

    found = sorted(folder.glob("*" + scannet.MESH))
    if len(found) != 1:
        raise PvcapError(f"{folder}: a folder must be one ScanNet scan, with one *{scannet.MESH}")
    scan = scannet.RawScan(found[0].name.removesuffix(scannet.MESH), folder, False)
    if not align or scan.alignment() is None:
        scene, notes = open_scan(scan.path, Hints(hints.up or AXES["z"], hints.scale or 1.0), align)
        return replace(scene, name=scan.name), notes
    maps = [own / scannet.LABEL_MAP for own in (folder, *folder.resolve().parents[:2])]
    maps, notes = list(filter(Path.exists, maps)), ["A ScanNet scan, aligned as its own file says."]
    is_annotated = not replace(scan, labelled=True).missing()
    if is_annotated and maps:
        scan = replace(scan, labelled=True, label_map=scannet.read_label_map(maps[0]))
    elif is_annotated:
        notes.append(
            f"Its ground truth is left out, since {scannet.LABEL_MAP} is not in or above it."
        )
    return scan.read(SCANREFER18).scene, notes
