"""A dataset's PLY file as a scene's points, every one of them and in the file's order."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pvcap.errors import reading
from pvcap.geometry import estimate_normals, transform_points
from pvcap.io import ply
from pvcap.io.limits import check_finite
from pvcap.io.scans.meshes import surface_from_ply
from pvcap.io.scans.surface import ScanSurface
from pvcap.scene import Scene


def read_surface(path: Path) -> tuple[ScanSurface, ply.PlyColumns]:
    """Read the PLY file at `path`.

    Returns:
        Its vertices and faces, and each of its vertex properties by name.
    """
    with reading(path, "a readable PLY file"):
        content = ply.read_ply(path)
        surface = surface_from_ply(content).checked()
    check_finite(path, surface.xyz)
    return surface, content.vertices


def scene_from_surface(name: str, surface: ScanSurface, transform: np.ndarray) -> Scene:
    """Make an unlabelled scene of a surface's vertices.

    Args:
        name: The scene's name.
        surface: The vertices, in the file's coordinates. Normals are estimated if the surface
            gives none.
        transform: (4, 4) rotation, translation and scale, from those coordinates to the scene's.
    """
    xyz = transform_points(surface.xyz, transform)
    normal = surface.known_normals(xyz, transform)
    if normal is None:
        normal = estimate_normals(xyz)
    return replace(Scene.unlabelled(name, xyz, surface.rgb, normal), transform=transform)
