"""Saving views to a file, in the format that its suffix names.

A view is a scene with annotated boxes. Each file carries the text `MADE_BY` near its start, and a
file with other content is never overwritten.
"""

import io
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from pvcap.errors import PvcapError
from pvcap.io.ply import ply_bytes
from pvcap.runtime.files import write_atomically
from pvcap.viz.figure import draw_figure
from pvcap.viz.splats import Splats
from pvcap.viz.style import box_outlines, class_colour
from pvcap.viz.view import View
from pvcap.viz.viewer import MADE_BY, render_page

_MAX_VIEWS = {".png": 20, ".html": 200, ".ply": 200}
_HEADER_BYTES = 512  # in which `MADE_BY` is looked for
_SCENE_GAP_METRES = 1.0  # between the scenes in a PLY file
_EDGE_POINT_SPACING_METRES = 0.01  # of the points that draw a box in a PLY file


def check_output_path(
    path: Path, num_views: int, suffixes: Sequence[str] = tuple(_MAX_VIEWS)
) -> None:
    """Check that views can be saved to a path, so as to refuse before any work is done.

    Args:
        path: The file to write.
        num_views: How many views it will hold.
        suffixes: The suffixes to accept, in lower case and with their dots.

    Raises:
        PvcapError: If the suffix is wrong, the format cannot hold so many views, or the path is a
            folder or a file that pvcap did not make.
    """
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise PvcapError(f"{path}: its name must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise PvcapError(f"{path}: is a folder")
    if suffix in _MAX_VIEWS and num_views > _MAX_VIEWS[suffix]:
        raise PvcapError(
            f"{path}: can show {_MAX_VIEWS[suffix]} scenes or sentences, not {num_views:,}"
        )
    if path.exists() and path.stat().st_size:  # such as a scan's texture
        with path.open("rb") as file:
            if MADE_BY.encode() not in file.read(_HEADER_BYTES):
                raise PvcapError(f"{path}: is there already, and is not pvcap's, so it was kept")


def save(views: View | Sequence[View], path: str | PathLike[str]) -> None:
    """Save views as an interactive page, a picture or a point cloud.

    Args:
        views: One view or several: at most 20 for a picture, and else 200.
        path: A file whose name ends in `.html` for the viewer, `.png` for a picture, or `.ply` for
            the points with their boxes drawn in.

    Raises:
        PvcapError: If the suffix is any other, there are too many views, or the path is a
            folder or a file that pvcap did not make.
    """
    if isinstance(views, View):
        views = [views]
    path = Path(path)
    check_output_path(path, len(views))
    suffix = path.suffix.lower()
    if suffix == ".png":
        save_picture(draw_figure(views), path)
    elif suffix == ".html":
        write_atomically(path, render_page(views).encode(), durable=False)
    else:
        write_atomically(path, _encode_ply(views), durable=False)


def save_picture(picture: Image.Image, path: Path) -> None:
    """Save an image as a PNG, atomically.

    Args:
        picture: The image.
        path: A file whose name ends in `.png`.

    Raises:
        PvcapError: If the suffix is wrong, or the path is a folder or a file that pvcap did not
            make.
    """
    check_output_path(path, num_views=1, suffixes=(".png",))
    metadata = PngInfo()
    metadata.add_text("Comment", MADE_BY)
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", dpi=(300, 300), compress_level=3, pnginfo=metadata)
    write_atomically(path, buffer.getvalue(), durable=False)


def _encode_ply(views: Sequence[View]) -> bytes:
    """One point cloud, with the views in a row along x."""
    xyz_parts = []
    rgb_parts = []
    next_x = 0.0
    for view in views:
        xyz, rgb = _points_with_boxes(view)
        xyz = xyz - xyz.min(axis=0) + [next_x, 0, 0]
        xyz_parts.append(xyz)
        rgb_parts.append(rgb)
        next_x = xyz[:, 0].max() + _SCENE_GAP_METRES
    x, y, z = np.concatenate(xyz_parts).astype(np.float32).T
    red, green, blue = np.concatenate(rgb_parts).T
    return ply_bytes({"x": x, "y": y, "z": z, "red": red, "green": green, "blue": blue}, MADE_BY)


def _points_with_boxes(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Positions and uint8 colours of the points below the ceiling, and of the boxes' edges."""
    splats = Splats.from_scene(view.scene)
    is_kept = splats.is_below_ceiling
    xyz_parts = [splats.xyz[is_kept]]
    rgb_parts = [splats.rgb[is_kept].astype(np.uint8, copy=False)]
    for annotation in view.shown:
        edge_xyz = _sample_polyline(box_outlines(annotation.box)[0])
        colour = np.array(class_colour(annotation.class_id), np.uint8)
        xyz_parts.append(edge_xyz)
        rgb_parts.append(np.tile(colour, (len(edge_xyz), 1)))
    return np.concatenate(xyz_parts), np.concatenate(rgb_parts)


def _sample_polyline(vertices: np.ndarray) -> np.ndarray:
    """(M, 3) evenly spaced points along the polyline through (V, 3) vertices."""
    segment_lengths = np.linalg.norm(np.diff(vertices, axis=0), axis=1)
    vertex_distances = np.append(0, segment_lengths.cumsum())
    distances = np.arange(0, vertex_distances[-1], _EDGE_POINT_SPACING_METRES)
    return np.column_stack([np.interp(distances, vertex_distances, axis) for axis in vertices.T])
