"""Views as a file, of the kind that its name asks for."""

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
from pvcap.viz.figure import figure
from pvcap.viz.paint import Dots, class_colour, outlines
from pvcap.viz.view import View
from pvcap.viz.viewer import MADE_BY, page

MOST_VIEWS = {".png": 20, ".html": 200, ".ply": 200}

_GAP, _STEP = 1.0, 0.01  # metres: between scenes, and between the points of an edge


def check_output(path: Path, views: int, kinds: Sequence[str] = tuple(MOST_VIEWS)) -> None:
    """Refuse before any work is done."""
    if (kind := path.suffix.lower()) not in kinds:
        raise PvcapError(f"{path}: its name must end in {' or '.join(kinds)}")
    if path.is_dir():
        raise PvcapError(f"{path}: is a folder")
    if views > MOST_VIEWS.get(kind, views):
        raise PvcapError(f"{path}: can show {MOST_VIEWS[kind]} scenes or sentences, not {views:,}")
    if path.exists() and path.stat().st_size:  # such as a scan's own texture
        with path.open("rb") as file:
            if MADE_BY.encode() not in file.read(512):
                raise PvcapError(f"{path}: is there already, and is not pvcap's, so it was kept")


def save(views: View | Sequence[View], path: str | PathLike[str]) -> None:
    """As the viewer (.html), a picture (.png), or points with their boxes drawn in (.ply)."""
    views, path = [views] if isinstance(views, View) else views, Path(path)
    check_output(path, len(views))
    if path.suffix.lower() == ".png":
        save_picture(figure(views), path)
    else:
        data = page(views).encode() if path.suffix.lower() == ".html" else _in_a_row(views)
        write_atomically(path, data, durable=False)


def save_picture(picture: Image.Image, path: Path) -> None:
    """As a PNG, in one step. It replaces no file but pvcap's own."""
    check_output(path, 1, (".png",))
    about, buffer = PngInfo(), io.BytesIO()
    about.add_text("Comment", MADE_BY)
    picture.save(buffer, "PNG", dpi=(300, 300), compress_level=3, pnginfo=about)
    write_atomically(path, buffer.getvalue(), durable=False)


def _in_a_row(views: Sequence[View]) -> bytes:
    places, colours, right = [], [], 0.0
    for view in views:
        dots = Dots.of(view.scene)
        under = dots.xyz[:, 2] < dots.ceiling
        xyz, rgb = [dots.xyz[under]], [dots.rgb[under]]
        for mark in view.shown:
            [stroke] = outlines(mark.box)
            along = np.append(0, np.linalg.norm(np.diff(stroke, axis=0), axis=1).cumsum())
            steps = np.arange(0, along[-1], _STEP)
            xyz.append(np.column_stack([np.interp(steps, along, axis) for axis in stroke.T]))
            rgb.append(np.tile(class_colour(mark.category), (len(steps), 1)))
        own = np.concatenate(xyz)
        places.append(own - own.min(axis=0) + [right, 0, 0])
        colours += rgb
        right = places[-1][:, 0].max() + _GAP
    columns = *np.concatenate(places).astype("f4").T, *np.concatenate(colours).astype("u1").T
    return ply_bytes(
        dict(zip(("x", "y", "z", "red", "green", "blue"), columns, strict=True)), MADE_BY
    )
