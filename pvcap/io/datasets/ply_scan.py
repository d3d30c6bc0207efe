"""A dataset's PLY file as a scene's points, every one of them and in the file's order."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pvcap.errors import reading
from pvcap.geometry import estimate_normals, transform_points
from pvcap.io import ply
from pvcap.io.limits import check_finite
from pvcap.io.scans.meshes import surface_of
from pvcap.io.scans.surface import Surface
from pvcap.scene import Scene


def read_surface(path: Path) -> tuple[Surface, ply.Rows]:
    """Its surface, and all that the file has for each vertex."""
    with reading(path, "a readable PLY file"):
        content = ply.read_ply(path)
        surface = surface_of(content).checked()
    check_finite(path, surface.xyz)
    return surface, content.vertices


def scene_of(name: str, surface: Surface, matrix: np.ndarray) -> Scene:
    """Without labels, after a 4×4 `matrix` that turns, moves and scales."""
    xyz = transform_points(surface.xyz, matrix)
    normal = surface.known_normals(xyz, matrix)
    scene = Scene.unlabelled(
        name, xyz, surface.rgb, estimate_normals(xyz) if normal is None else normal
    )
    return replace(scene, transform=matrix)
