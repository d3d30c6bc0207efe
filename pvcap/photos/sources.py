"""Where a scan's photos come from: its posed frames, or renderings of its textured mesh."""

from os import PathLike
from pathlib import Path
from typing import Any

from pvcap.errors import PvcapError
from pvcap.io.rgbd import find_frames
from pvcap.io.scans.formats import FRAME_FILE_SUFFIXES, read_scan_file
from pvcap.io.scans.surface import ScanSurface
from pvcap.photos.scan_photos import Photos
from pvcap.scene import Scene


def read_photos(path: str | PathLike[str], scene: Scene, **options: Any) -> Photos:
    """Open a scan's photos. No model is loaded until a sentence or a caption needs it.

    Args:
        path: What `read_scan` was given: posed RGB-D frames, a ScanNet scan's folder that has
            those, or a mesh with a photographic texture.
        scene: What `read_scan` returned.
        **options: The keywords of `Photos`.

    Raises:
        PvcapError: If the scan has no photos.
    """
    photos = find_photos(Path(path), scene, **options)
    if photos is None:
        raise PvcapError(no_photos_message(path))
    return photos


def find_photos(
    path: Path, scene: Scene, surface: ScanSurface | None = None, **options: Any
) -> Photos | None:
    """As `read_photos`, but return None for a scan that has no photos.

    Args:
        path: The scan's file or folder.
        scene: Its scene.
        surface: The file's own surface, to save reading it again.
        **options: The keywords of `Photos`.
    """
    if path.is_dir() or path.suffix.lower() in FRAME_FILE_SUFFIXES:
        frames = find_frames(path)
        if frames is None or not frames.has_colour:
            return None
        return Photos(scene, frames.transformed(scene.transform), **options)

    if surface is None:
        surface = read_scan_file(path, None)
    if not surface.textures:
        return None
    from pvcap.photos.mesh_views import render_views  # on use: it defines kernels

    frames = render_views(path, surface, scene)
    return None if frames is None else Photos(scene, frames, **options)


def no_photos_message(path: str | PathLike[str]) -> str:
    """Say that the scan at `path` has no photos, and what would do."""
    return (
        f"{path}: has no photos. Give posed RGB-D frames with colour, "
        "or a mesh whose texture has pixels of 2 cm or finer."
    )
