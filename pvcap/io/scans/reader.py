"""Read a scan as a scene that a model can take: in metres, with z up, and with normals.

A frame here is a coordinate frame. A file "shows no room" if no way up makes it look like one.
"""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import (
    bounding_box,
    estimate_normals,
    orient_normals,
    orientation,
    transform_points,
    voxel_downsample,
)
from pvcap.io.limits import MAX_POINTS
from pvcap.io.scans.formats import FRAME_FILE_SUFFIXES, read_hinted_scan, read_scan_file
from pvcap.io.scans.frame_finding import find_frame
from pvcap.io.scans.hints import ScanHints, UnitsOption, UpOption
from pvcap.io.scans.surface import ScanSurface, SurfaceSource
from pvcap.labels import SCANREFER18
from pvcap.runtime.progress import log
from pvcap.scene import Scene

_POINT_SPACING_METRES = 0.025  # in a sampled mesh, as in ScanNet
_NORMAL_VOXEL_METRES = 0.8 * _POINT_SPACING_METRES  # finer detail is mostly noise
_MAX_FINE_FACE_SQUARE_METRES = 0.003  # a face with sides of about 8 cm
_MAX_COARSE_AREA_FRACTION = 0.05  # with more of its area in larger faces, a mesh is sampled
_MAX_SINGLE_ROOM_METRES = 10  # a longer scan's normals face open space, rather than its middle

MAX_OFFSET_METRES = 100
"""A scan that is farther from the origin is moved there."""


class ScanFile(NamedTuple):
    """A user's scan, as it was read."""

    path: Path
    """Its file."""
    scene: Scene
    """Its points, upright and in metres."""
    assumptions: list[str]
    """What had to be assumed to read it, as sentences."""
    source: SurfaceSource | None = None
    """The way back from the scene's points to the file's. None if it has no points."""


def read_scan(
    path: str | PathLike[str],
    *,
    up: UpOption = None,
    units: UnitsOption = None,
    room_height: float | None = None,
    columns: str | Sequence[str] | None = None,
    align: bool = True,
) -> Scene:
    """Read a mesh, a point cloud, posed RGB-D frames or a ScanNet scan's folder as a scene.

    The scene is in metres, with z up and the walls along the axes. What was assumed is logged. A
    file that shows no room is left as it is, with a warning.

    Args:
        path: The file or folder. Frames are fused, unless a ScanNet scan's mesh lies beside them.
        up: One of z, y, x, -z, -y and -x, or a vector. By default it is estimated.
        units: One of m, cm, mm, in and ft, or the metres in one unit. By default it is estimated.
        room_height: In place of `units`, the scan's true height in metres.
        columns: The names of a text file's or an array's columns, such as "id,x,y,z,r,g,b".
        align: Whether to level the scan, turn its walls onto the axes, drop a cloud's outliers,
            and move it to the origin if it lies far away.

    Returns:
        The scene, whose `transform` leads from the file's frame to the scene's.

    Raises:
        PvcapError: If the file cannot be read, or if its up direction or units are ambiguous.
    """
    hints = ScanHints.parse(up, units, room_height, columns)
    scene, notes = read_scan_with_notes(Path(path), hints, align=align, require_room=False)
    log.info("%s: %s", path, " ".join(notes))
    return scene


def read_scan_with_notes(
    path: Path, hints: ScanHints, *, align: bool = True, require_room: bool = True
) -> tuple[Scene, list[str]]:
    """Read a scan as `read_scan` does, but return what was assumed instead of logging it.

    Args:
        path: The file or folder.
        hints: What the user has said about the file.
        align: As in `read_scan`.
        require_room: Whether it is an error if the file shows no room and `hints` give no up.

    Returns:
        The scene, and sentences that tell the user what was assumed or changed.

    Raises:
        PvcapError: If the file cannot be read, or if its up direction or units are ambiguous.
    """
    scan = open_scan(path, hints, align=align, require_room=require_room)
    return scan.scene, scan.assumptions


def open_scan(
    path: Path, hints: ScanHints, *, align: bool = True, require_room: bool = True
) -> ScanFile:
    """Read a scan as `read_scan_with_notes` does, and keep the way back to the file's points.

    Args:
        path: The file or folder.
        hints: What the user has said about the file.
        align: As in `read_scan`.
        require_room: Whether it is an error if the file shows no room and `hints` give no up.
    """
    name = path.stem
    if path.is_dir() or path.suffix.lower() in FRAME_FILE_SUFFIXES:
        # On use: the first reads its mesh with this package, and the second defines kernels.
        from pvcap.io.datasets import scannet
        from pvcap.io.scans.posed_frames import capture_name, read_fused_frames

        if any(path.glob("*" + scannet.MESH)):
            return _read_scannet_folder(path, hints, align)
        name = capture_name(path)
        whole_surface, hints = read_fused_frames(path, hints)
    else:
        whole_surface, hints = read_hinted_scan(path, hints)
    surface = whole_surface
    if align:
        surface = without_outliers(surface)
    max_offset = MAX_OFFSET_METRES if align else np.inf
    try:
        frame = find_frame(
            surface, hints, align=align, require_room=require_room, max_offset_metres=max_offset
        )
    except PvcapError as error:
        raise PvcapError(f"{path}: {error}") from None

    if frame.matrix is None:
        log.warning("%s: shows no room, so it is taken as it is: in metres, with z up.", path)
        transform = np.eye(4)
        surface = whole_surface
    else:
        transform = frame.matrix
        surface = sample_if_coarse(path, surface, transform)

    notes = [*frame.notes, *surface.notes]
    if surface.rgb is None:
        notes.append("It has no colour.")
    return ScanFile(path, to_scene(name, surface, transform), notes, surface.find_source())


def without_outliers(surface: ScanSurface) -> ScanSurface:
    """Drop the points of a cloud that stray far from the rest. A mesh's `surface` stays whole."""
    if surface.faces is not None:
        return surface
    is_inlier = orientation.inlier_mask(surface.xyz)
    return surface.select_points(is_inlier, reason="that stray far from the rest")


def to_scene(name: str, surface: ScanSurface, transform: np.ndarray) -> Scene:
    """Make an unlabelled scene of a surface's points, with normals.

    Args:
        name: The scene's name.
        surface: The points, in the file's coordinates.
        transform: (4, 4) from those coordinates to the scene's.
    """
    xyz = transform_points(np.ascontiguousarray(surface.xyz), transform)
    normal = surface.known_normals(xyz, transform)
    if normal is None:
        normal = _estimate_cloud_normals(xyz)
    return replace(Scene.unlabelled(name, xyz, surface.rgb, normal), transform=transform)


def sample_if_coarse(path: Path, surface: ScanSurface, transform: np.ndarray) -> ScanSurface:
    """Replace a mesh whose vertices are too far apart with points sampled from its faces.

    Args:
        path: The file to name in an error.
        surface: Its points or mesh.
        transform: (4, 4) from the file's coordinates to metres.
    """
    if surface.faces is None:
        return surface
    metres_per_unit = np.linalg.norm(transform[0, :3])
    face_areas = np.linalg.norm(surface.area_vectors(), axis=1) * metres_per_unit**2
    total_area = face_areas.sum()
    coarse_area = face_areas[face_areas > _MAX_FINE_FACE_SQUARE_METRES].sum()
    is_coarse = coarse_area > _MAX_COARSE_AREA_FRACTION * total_area
    if not is_coarse:
        return surface

    area_per_point = _POINT_SPACING_METRES**2
    num_points = int(total_area / area_per_point) + 1
    if num_points > MAX_POINTS:
        raise PvcapError(
            f"{path}: has {total_area:,.0f} square metres of surface, and the limit is "
            f"{MAX_POINTS * area_per_point:,.0f}. Are its units right?"
        )
    note = f"The mesh is coarse, so {num_points:,} points were sampled from it."
    return surface.sample_points(num_points)._replace(notes=[*surface.notes, note])


def _estimate_cloud_normals(xyz: np.ndarray) -> np.ndarray:
    """Estimate one normal for each voxel, and give it to all of the voxel's points."""
    kept_rows, voxel_of_point = voxel_downsample(xyz, _NORMAL_VOXEL_METRES)
    voxel_xyz = xyz[kept_rows]
    voxel_normals = estimate_normals(voxel_xyz)
    if bounding_box(voxel_xyz)[3:].max() > _MAX_SINGLE_ROOM_METRES:
        voxel_normals = orient_normals(voxel_xyz, voxel_normals)
    return voxel_normals[voxel_of_point]


def _read_scannet_folder(folder: Path, hints: ScanHints, align: bool) -> ScanFile:
    """Read a ScanNet scan, with its objects if it has annotations and a label map is near.

    The label map is ScanNet's table from raw object names to NYU40 labels. It is looked for in the
    folder and in the two above.
    """
    from pvcap.io.datasets import scannet  # on use: it reads its mesh with this package

    meshes = sorted(folder.glob("*" + scannet.MESH))
    if len(meshes) != 1:
        raise PvcapError(f"{folder}: a folder must be one ScanNet scan, with one *{scannet.MESH}")
    scan = scannet.ScanNetScan.in_folder(
        meshes[0].name.removesuffix(scannet.MESH), folder, labelled=False
    )
    if not align or scan.read_alignment() is None:
        # ScanNet's meshes are in metres, with z up.
        mesh_hints = ScanHints(up=hints.up or orientation.AXES["z"], scale=hints.scale or 1.0)
        mesh = open_scan(scan.path, mesh_hints, align=align)
        return mesh._replace(path=folder, scene=replace(mesh.scene, name=scan.name))

    notes = ["A ScanNet scan, aligned as its own file says."]
    if hints != ScanHints():
        notes.append("So the options for up, units and columns do not apply.")
    searched_folders = (folder, *folder.resolve().parents[:2])
    candidates = [searched / scannet.LABEL_MAP for searched in searched_folders]
    label_maps = [path for path in candidates if path.exists()]
    is_annotated = not replace(scan, labelled=True).missing_files()
    if is_annotated and label_maps:
        scan = replace(scan, labelled=True, label_map=scannet.read_label_map(label_maps[0]))
    elif is_annotated:
        notes.append(
            f"Its ground truth is left out, since {scannet.LABEL_MAP} is not in or above it."
        )
    source = read_scan_file(scan.path, None).find_source()
    return ScanFile(folder, scan.read(SCANREFER18).scene, notes, source)
