"""Open3D's desktop viewer."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import bounds
from pvcap.runtime.extras import import_optional
from pvcap.viz.paint import AZIMUTH, ELEVATION, Dots, class_colour, outlines
from pvcap.viz.view import View


def require_window() -> None:
    """It imports no Open3D yet, whose copy of TBB makes Numba warn."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise PvcapError("There is no display for a window. Write a page with -o FILE.html.")
    if find_spec("open3d") is None:
        import_optional("open3d", "open3d", "A window")


def window(views: Sequence[View]) -> None:
    """It returns when the window is closed. Its Actions menu lists the views."""
    require_window()
    open3d = import_optional("open3d", "open3d", "A window")
    application = open3d.visualization.gui.Application.instance
    try:
        application.initialize()
        frame = open3d.visualization.O3DVisualizer(f"pvcap: {views[0].title}", 1280, 860)
    except RuntimeError as error:
        raise PvcapError(
            f"Open3D cannot open a window: {error} On Debian, install mesa-vulkan-drivers."
        ) from error
    frame.show_skybox(False)
    frame.point_size = 7
    frame.set_background(np.ones(4, np.float32), None)
    frame.scene.view.set_post_processing(False)
    for view in views if len(views) > 1 else ():
        frame.add_action(view.title, partial(_fill, open3d, view))
    _fill(open3d, views[0], frame)
    application.add_window(frame)
    application.run()


def _fill(open3d: Any, view: View, frame: Any) -> None:
    frame.clear_3d_labels()
    for name in ("points", "boxes"):
        frame.remove_geometry(name)
    dots, vectors = Dots.of(view.scene, view.boxes), open3d.utility.Vector3dVector
    under = dots.xyz[:, 2] < dots.ceiling
    cloud = open3d.geometry.PointCloud(vectors(dots.xyz[under].astype(float)))
    cloud.colors = vectors(dots.rgb[under] / 255)
    points, lines = (open3d.visualization.rendering.MaterialRecord() for _ in range(2))
    points.shader, points.point_size = "defaultUnlit", frame.point_size
    lines.shader, lines.line_width = "unlitLine", 3
    frame.add_geometry("points", cloud, points)
    if view.shown:
        strokes = outlines(view.boxes).astype(float)
        starts = np.arange(strokes.size // 3).reshape(len(strokes), -1)[:, :-1]
        edges = open3d.utility.Vector2iVector(starts.reshape(-1, 1) + np.array([0, 1]))
        boxes = open3d.geometry.LineSet(vectors(strokes.reshape(-1, 3)), edges)
        colours = np.array([class_colour(mark.category) for mark in view.shown]) / 255
        boxes.colors = vectors(colours.repeat(starts.shape[1], axis=0))
        frame.add_geometry("boxes", boxes, lines)
    for number, mark in enumerate(view.shown, 1):
        frame.add_3d_label(mark.box[:3], f"{number} {mark.name}")
    room, (turn, tilt) = bounds(dots.xyz), np.radians([AZIMUTH, ELEVATION])
    toward = np.array([np.sin(turn) * np.cos(tilt), -np.cos(turn) * np.cos(tilt), np.sin(tilt)])
    frame.setup_camera(60, room[:3], room[:3] + 0.95 * np.linalg.norm(room[3:]) * toward, [0, 0, 1])
    frame.title = f"pvcap: {view.title}"
