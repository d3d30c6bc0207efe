"""A dataset's PLY file as a scene's points, every one of them and in the file's order."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.geometry import estimate_normals, transform_points
from pvcap.io import ply
from pvcap.io.limits import check_finite
from pvcap.io.scans.meshes import surface_from_ply
from pvcap.io.scans.surface import ScanSurface
from pvcap.scene import Scene

LABEL_PROPERTY = re.compile(
    r"(scalar_)?(sem(antic)?(_?(label|class))?|label|class(ification)?|category)(s|_?id)?", re.I
)
"""Matches the name of a vertex property that holds semantic labels."""
INSTANCE_PROPERTY = re.compile(r"(scalar_)?((ins|inst|instance)(_?label)?|object)(s|_?id)?", re.I)
"""Matches the name of a vertex property that holds instance ids."""


def find_property(path: Path, pattern: re.Pattern[str], names: Iterable[str]) -> str | None:
    """Return the one of `names` that `pattern` matches, if any, in the PLY file at `path`.

    Raises:
        PvcapError: If several match.
    """
    matches = [name for name in names if pattern.fullmatch(name)]
    if len(matches) > 1:
        raise PvcapError(f"{path}: has both {matches[0]} and {matches[1]}. Rename one.")
    return matches[0] if matches else None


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
