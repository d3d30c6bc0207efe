"""Views in a desktop window, with Open3D."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import bounding_box
from pvcap.runtime.extras import import_optional
from pvcap.viz.splats import Splats
from pvcap.viz.style import AZIMUTH_DEGREES, ELEVATION_DEGREES, box_outlines, class_colour
from pvcap.viz.view import View

_WINDOW_SIZE = (1280, 860)
_POINT_SIZE_PIXELS = 7
_LINE_WIDTH_PIXELS = 3
_FIELD_OF_VIEW_DEGREES = 60
_CAMERA_DISTANCE = 0.95  # in diagonals of the room's box


def require_window() -> None:
    """Check that a window can be opened, so as to refuse before any work is done.

    Open3D is not imported yet, since its copy of TBB makes Numba warn.

    Raises:
        PvcapError: If there is no display, or Open3D is not installed.
    """
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise PvcapError("There is no display for a window. Write a page with -o FILE.html.")
    if find_spec("open3d") is None:  # the import then fails, and says how to install it
        import_optional("open3d", extra="open3d", purpose="A window")


def window(views: Sequence[View]) -> None:
    """Show views in a desktop window, and return when it is closed.

    Args:
        views: At least one view. The first is shown, and the Actions menu lists them all.

    Raises:
        PvcapError: If there is no display, or Open3D is not installed or cannot start.
    """
    require_window()
    open3d = import_optional("open3d", extra="open3d", purpose="A window")
    application = open3d.visualization.gui.Application.instance
    try:
        application.initialize()
        visualiser = open3d.visualization.O3DVisualizer(f"pvcap: {views[0].title}", *_WINDOW_SIZE)
    except RuntimeError as error:
        raise PvcapError(
            f"Open3D cannot open a window: {error} On Debian, install mesa-vulkan-drivers."
        ) from error
    visualiser.show_skybox(False)
    visualiser.point_size = _POINT_SIZE_PIXELS
    visualiser.set_background(np.ones(4, np.float32), None)  # white, with no image
    visualiser.scene.view.set_post_processing(False)
    if len(views) > 1:
        for view in views:
            visualiser.add_action(view.title, partial(_show_view, open3d, view))
    _show_view(open3d, views[0], visualiser)
    application.add_window(visualiser)
    application.run()


def _show_view(open3d: Any, view: View, visualiser: Any) -> None:
    """Replace whatever the window shows with this view."""
    visualiser.clear_3d_labels()
    for name in ("points", "boxes"):
        visualiser.remove_geometry(name)
    _add_points(open3d, view, visualiser)
    if view.shown:
        _add_boxes(open3d, view, visualiser)
    for annotation in view.shown:
        visualiser.add_3d_label(annotation.box[:3], annotation.label)
    _aim_camera(view.scene.xyz, visualiser)
    visualiser.title = f"pvcap: {view.title}"


def _add_points(open3d: Any, view: View, visualiser: Any) -> None:
    splats = Splats.from_scene(view.scene, view.boxes)
    is_drawn = splats.is_below_ceiling
    points = open3d.utility.Vector3dVector(splats.xyz[is_drawn].astype(float))
    cloud = open3d.geometry.PointCloud(points)
    cloud.colors = open3d.utility.Vector3dVector(splats.rgb[is_drawn] / 255)
    material = open3d.visualization.rendering.MaterialRecord()
    material.shader = "defaultUnlit"
    material.point_size = visualiser.point_size
    visualiser.add_geometry("points", cloud, material)


def _add_boxes(open3d: Any, view: View, visualiser: Any) -> None:
    outlines = box_outlines(view.boxes).astype(float)
    vertices = outlines.reshape(-1, 3)
    # A segment joins each vertex of an outline but the last to the next.
    segment_starts = np.arange(len(vertices)).reshape(len(outlines), -1)[:, :-1]
    segments = segment_starts.reshape(-1, 1) + np.array([0, 1])
    line_set = open3d.geometry.LineSet(
        open3d.utility.Vector3dVector(vertices), open3d.utility.Vector2iVector(segments)
    )
    box_colours = np.array([class_colour(annotation.class_id) for annotation in view.shown]) / 255
    segment_colours = box_colours.repeat(segment_starts.shape[1], axis=0)
    line_set.colors = open3d.utility.Vector3dVector(segment_colours)
    material = open3d.visualization.rendering.MaterialRecord()
    material.shader = "unlitLine"
    material.line_width = _LINE_WIDTH_PIXELS
    visualiser.add_geometry("boxes", line_set, material)


def _aim_camera(xyz: np.ndarray, visualiser: Any) -> None:
    """Look at the points' centre, from the same direction as the pictures do."""
    room_box = bounding_box(xyz)
    centre, size = room_box[:3], room_box[3:]
    azimuth, elevation = np.radians([AZIMUTH_DEGREES, ELEVATION_DEGREES])
    to_camera = np.array(
        [
            np.sin(azimuth) * np.cos(elevation),
            -np.cos(azimuth) * np.cos(elevation),
            np.sin(elevation),
        ]
    )
    eye = centre + _CAMERA_DISTANCE * np.linalg.norm(size) * to_camera
    up = [0, 0, 1]
    visualiser.setup_camera(_FIELD_OF_VIEW_DEGREES, centre, eye, up)
