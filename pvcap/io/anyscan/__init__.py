"""A user's own scan, in any usual format, units and way up, as a scene that a model can take."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import (
    bounds,
    estimate_normals,
    face_open_space,
    mesh_normals,
    thin,
    transform_points,
    turn_normals,
)
from pvcap.io import scannet
from pvcap.io.anyscan import bearings, clouds, meshes, models, text
from pvcap.io.anyscan.bearings import UNITS, UPS, Survey
from pvcap.io.anyscan.surface import Surface
from pvcap.io.limits import MAX_POINTS, MAX_SCAN_BYTES, check_point_count
from pvcap.labels import SCANREFER18
from pvcap.progress import log
from pvcap.scene import Scene

READERS: dict[str, Callable[[Path], Surface]] = {
    ".ply": meshes.read_ply,
    **dict.fromkeys((".obj", ".glb", ".gltf"), models.read_model),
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
    up: str | None = None,
    units: str | None = None,
    align: bool = True,
) -> Scene:
    """A mesh, a point cloud or a ScanNet scan's folder: in metres, z up, walls along the axes.

    What was assumed is logged, and `Scene.transform` leads from the file's frame to the scene's.
    Without `align` it is not levelled, turned or moved. A file that shows no room is left as it is.
    """
    scene, assumed = open_scan(Path(path), up, units, align, insist=False)
    log.info("%s: %s", path, " ".join(assumed))
    return scene


def open_scan(
    path: Path, up: str | None, units: str | None, align: bool = True, insist: bool = True
) -> tuple[Scene, list[str]]:
    """The scene, and what was assumed. With `insist`, one that shows no room needs both options."""
    check_options(up, units)
    if path.is_dir():
        return _read_folder(path, up, units, align)
    surface = whole = _read_file(path)
    if align and surface.faces is None:
        surface = surface.only(bearings.in_the_scan(surface.xyz), "that stray far from the rest")
    try:
        matrix, found = _find_frame(surface, up, units, align, insist)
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


def check_options(up: str | None, units: str | None) -> None:
    for name, given, choices in (("up", up, UPS), ("units", units, UNITS)):
        if given is not None and given not in choices:
            raise PvcapError(f"--{name} is one of {', '.join(choices)}, not '{given}'.")


def _read_file(path: Path) -> Surface:
    kind = path.suffix.lower()
    with reading(path, f"a readable {kind[1:].upper()} file", EOFError, AttributeError):
        if (size := path.stat().st_size) > MAX_SCAN_BYTES:
            raise PvcapError(f"{path}: has {size / 2**30:.1f} GiB, and the limit is 4")
        if kind not in READERS:
            raise PvcapError(f"{path}: a scan's name ends in one of {' '.join(READERS)}")
        if size == 0:
            raise PvcapError(f"{path}: is empty")
        surface = READERS[kind](path)
        if (faces := surface.faces) is not None:
            if len(faces) and not 0 <= faces.min() <= faces.max() < len(surface.xyz):
                raise ValueError("a face names a vertex that it does not have")
            surface = surface._replace(faces=faces.astype(np.int32) if len(faces) else None)
    if surface.xyz.dtype not in (np.float32, np.float64):
        surface = surface._replace(xyz=surface.xyz.astype(np.float64))
    surface = surface.only(np.isfinite(surface.xyz).all(axis=1), "without coordinates")
    check_point_count(path, len(surface.xyz))
    if max(-surface.xyz.min(), surface.xyz.max()) > 1e15:
        raise PvcapError(f"{path}: has coordinates past 1e15, so it is probably damaged")
    return surface


def _find_frame(
    surface: Surface, up: str | None, units: str | None, align: bool, insist: bool
) -> tuple[np.ndarray | None, list[str]]:
    """The 4×4 matrix from the file's frame to the scene's, and what it does in words."""
    plain = Surface(surface.xyz, faces=surface.faces)
    if plain.faces is not None and plain.face_vectors().any():
        plain = plain.sampled(max(100_000, min(len(plain.xyz), 500_000)))
    survey = Survey.of(plain.xyz)
    step = np.spacing(np.abs(surface.xyz[:: 1 + len(surface.xyz) // 1000]).max())
    if align and step > 1.5 * survey.cell and len(surface.xyz) > 1000:
        raise PvcapError(
            f"so far from the origin, its 32-bit coordinates come in steps of {step:.2g}. "
            "Export it in double precision, or moved to the origin."
        )
    guessed = [name for name, given in (("up", up), ("units", units)) if given is None]
    if not (up := up or bearings.find_up(survey)):
        if insist or units is not None:
            wanted = " and ".join(f"--{name}" for name in guessed)
            raise PvcapError(f"it shows no floor to tell which way is up. Pass {wanted}.")
        return None, ["It shows no room."]
    turn = np.array(UPS[up], float)
    tilt = bearings.find_tilt(survey.turned(turn)) if align else np.eye(3)
    turn = tilt @ turn
    units = units or bearings.find_units(survey.turned(turn))
    by = f" ({' and '.join(f'--{name}' for name in guessed)} can change that)" * bool(guessed)
    notes = [f"Taken as {up} up, in {units}{by}."]
    if tilt[2, 2] < 1:
        notes.append(f"Levelled by {np.degrees(np.arccos(tilt[2, 2])):.0f}°.")
    if align and (yaw := bearings.find_yaw(survey.turned(turn))):
        cos, sin = np.cos(yaw), np.sin(yaw)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ turn
        notes.append(f"Turned by {np.degrees(yaw):.0f}°, to put the walls along the axes.")

    matrix, survey = np.eye(4), survey.turned(turn)
    matrix[:3, :3] = UNITS[units] * turn
    low, high = (survey.ends + survey.origin) * UNITS[units]
    if align and np.linalg.norm(middle := low + (high - low) * [0.5, 0.5, 0]) > _FAR:
        matrix[:3, 3] = -middle
        notes.append(f"Moved by {np.linalg.norm(middle):,.0f} m, to the origin.")
    if step * UNITS[units] > 0.005:
        notes.append(f"Its coordinates come in steps of {100 * step * UNITS[units]:.0f} cm.")
    return matrix, notes


def _normals(surface: Surface, xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    given = None if surface.normal is None else np.nan_to_num(surface.normal.astype(np.float32))
    if given is not None and given.any(axis=1).mean() > 0.5:
        return turn_normals(given, matrix)
    if surface.faces is not None:
        return mesh_normals(xyz, surface.faces)
    rows, places = thin(xyz, _SPACING * 0.8)  # closer than that, points show mostly noise
    normal = estimate_normals(xyz := xyz[rows])
    return (face_open_space(xyz, normal) if bounds(xyz)[3:].max() > _ROOM else normal)[places]


def _read_folder(
    folder: Path, up: str | None, units: str | None, align: bool
) -> tuple[Scene, list[str]]:
    """With its objects, if its annotations are there and the label map is in or above it."""
    found = sorted(folder.glob("*" + scannet.MESH))
    if len(found) != 1:
        raise PvcapError(f"{folder}: a folder must be one ScanNet scan, with one *{scannet.MESH}")
    scan = scannet.RawScan(found[0].name.removesuffix(scannet.MESH), folder, False)
    if not align or scan.alignment() is None:
        scene, notes = open_scan(scan.path, up or "z", units or "m", align)
        return replace(scene, name=scan.name), notes
    maps = [own / scannet.LABEL_MAP for own in (folder, *folder.resolve().parents[:2])]
    if (maps := list(filter(Path.exists, maps))) and not replace(scan, labelled=True).missing():
        scan = replace(scan, labelled=True, label_map=scannet.read_label_map(maps[0]))
    return scan.read(SCANREFER18).scene, ["A ScanNet scan, aligned as its own file says."]
