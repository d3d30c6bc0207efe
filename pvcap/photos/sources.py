"""Where a scan's photos come from: its posed frames, or renderings of its textured mesh."""

from os import PathLike
from pathlib import Path
from typing import Any

from pvcap.errors import PvcapError
from pvcap.io.scans.formats import FRAME_FILE_SUFFIXES, read_scan_file
from pvcap.io.scans.surface import ScanSurface
from pvcap.photos.scan_photos import Photos
from pvcap.scene import Scene
from pvcap.vision.features import frames_of_scan


class NoPhotosError(PvcapError):
    """A scan has neither posed frames with colour nor a fine texture."""


def read_photos(
    path: str | PathLike[str], scene: Scene, *, surface: ScanSurface | None = None, **options: Any
) -> Photos:
    """Open a scan's photos. No model is loaded until a sentence or a caption needs it.

    Args:
        path: What `read_scan` was given: posed RGB-D frames, a scan that has those beside it, or a
            mesh with a texture.
        scene: What `read_scan` returned.
        surface: The mesh in that file, to save reading it again.
        **options: The keywords of `Photos`.

    Raises:
        PvcapError: If the scan has no photos.
    """
    path = Path(path)
    frames = frames_of_scan(path)
    if frames is not None and frames.has_colour:
        return Photos(scene, frames.transformed(scene.transform), **options)

    if surface is None and not path.is_dir() and path.suffix.lower() not in FRAME_FILE_SUFFIXES:
        surface = read_scan_file(path, None)
    if surface is not None and surface.textures:
        from pvcap.photos.mesh_views import render_views  # on use: SciPy is slow to import

        if (frames := render_views(path, surface, scene)) is not None:
            return Photos(scene, frames, **options)
    raise NoPhotosError(
        f"{path}: has no photos. Give posed RGB-D frames with colour, "
        "or a room's mesh whose texture has pixels of 2 cm or finer."
    )
