"""The interactive viewer: one HTML page on deck.gl that needs nothing else.

This module packs the data. The page is `viewer.html`, and its scripts are in `js/`.
"""

import base64
import html
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np

from pvcap.scene import Scene
from pvcap.viz.splats import Splats, downsample_scene
from pvcap.viz.style import AZIMUTH_DEGREES, ELEVATION_DEGREES, box_outlines, class_colour
from pvcap.viz.view import BoxAnnotation, View

MADE_BY = "Made by pvcap"
"""A signature near the start of each file that pvcap draws. Only such a file is ever replaced."""

_POINTS_PER_PAGE = 1_500_000
_MIN_POINTS_PER_SCENE = 50_000
_MAX_POINTS_PER_SCENE = 1_000_000

# js/points.js undoes these two quantisations: steps across the scene, and steps round a circle.
_POSITION_STEPS = 65535
_WALL_DIRECTION_STEPS = 254


def max_points_per_scene(num_scenes: int) -> int:
    """Share out a page's points, so that the view turns smoothly and the page stays near 25 MB.

    Only a page of dozens of scenes grows larger.

    Args:
        num_scenes: How many different scenes the page has.
    """
    return min(max(_POINTS_PER_PAGE // num_scenes, _MIN_POINTS_PER_SCENE), _MAX_POINTS_PER_SCENE)


def render_page(views: Sequence[View]) -> str:
    """Render the viewer as a whole HTML page.

    Args:
        views: At least one view. Views of the same `Scene` object share its points.
    """
    from pydeck.io.html import cdn_picker

    scenes = list({id(view.scene): view.scene for view in views}.values())
    clouds = []
    for scene in scenes:
        boxes = np.concatenate([view.boxes for view in views if view.scene is scene])
        small_scene = downsample_scene(scene, max_points_per_scene(len(scenes)))
        clouds.append(_pack_cloud(small_scene, boxes))
    content = {
        "azimuth": AZIMUTH_DEGREES,
        "elevation": ELEVATION_DEGREES,
        "clouds": clouds,
        "views": [_pack_view(view, scenes.index(view.scene)) for view in views],
    }
    return render_template(
        "viewer.html",
        made_by=MADE_BY,
        title=views[0].title,
        content=content,
        deck_gl_script=cdn_picker(offline=True),
    )


def render_iframe(views: Sequence[View]) -> str:
    """Render the viewer as an `<iframe>`, to stand inside a notebook or another page.

    Args:
        views: At least one view.
    """
    style = "width: 100%; height: 640px; border: 1px solid #d5d8dc"
    page = html.escape(render_page(views))
    return f'<iframe title="Viewer" style="{style}" srcdoc="{page}"></iframe>'


def render_template(name: str, **variables: Any) -> str:
    """Fill in one of this package's Jinja templates.

    Args:
        name: The template's file name, such as `report.html`.
        **variables: What the template refers to. Text is escaped for HTML.
    """
    return _jinja_environment().get_template(name).render(**variables)


@cache
def _jinja_environment() -> jinja2.Environment:
    """The templates' environment. It is cached, so that each template is compiled once."""
    return jinja2.Environment(loader=jinja2.PackageLoader("pvcap.viz", ""), autoescape=True)


def _pack_cloud(scene: Scene, boxes: np.ndarray) -> dict[str, Any]:
    """A scene's points for the page, quantised to eleven bytes each, in base64.

    In an unlabelled scene, the points inside the (K, 6) `boxes` are never taken for a wall.
    """
    splats = Splats.from_scene(scene, boxes)
    xyz = splats.xyz if len(splats.xyz) else np.zeros((1, 3))
    origin = xyz.min(axis=0)
    step = np.ptp(xyz, axis=0).clip(1e-3) / _POSITION_STEPS

    # A wall's direction is a code from 1 to 255 round the circle. 0 is for a point on no wall.
    is_wall = splats.wall_normal.any(axis=1)
    turns = np.arctan2(splats.wall_normal[:, 1], splats.wall_normal[:, 0]) / (2 * np.pi) % 1
    wall_direction = np.where(is_wall, 1 + turns * _WALL_DIRECTION_STEPS, 0)
    radius_millimetres = (splats.radius * 1000).clip(1, 255)
    return {
        "origin": origin.tolist(),
        "step": step.tolist(),
        "bounds": np.percentile(xyz, (0.1, 99.9), axis=0).tolist(),  # without stray points
        "ceiling": splats.ceiling if np.isfinite(splats.ceiling) else None,
        "xyz": _to_base64(((splats.xyz - origin) / step).round().astype("<u2")),
        "rgb": _to_base64(splats.rgb),
        "radius": _to_base64(radius_millimetres.astype(np.uint8)),
        "wallDirection": _to_base64(wall_direction.astype(np.uint8)),
    }


def _to_base64(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _pack_view(view: View, cloud_index: int) -> dict[str, Any]:
    return {
        "cloud": cloud_index,
        "title": view.title,
        "note": view.note,
        "warning": view.warning,
        "isGrounding": view.is_grounding,
        "minScore": view.min_score,
        "predicted": None if view.predicted is None else _pack_annotations(view.predicted),
        "known": _pack_annotations(view.known),
    }


def _pack_annotations(annotations: Sequence[BoxAnnotation]) -> list[dict[str, Any]]:
    """Boxes for the page, to the millimetre."""
    outlines = box_outlines([annotation.box for annotation in annotations])
    return [
        {
            "box": annotation.box.astype(float).round(3).tolist(),
            "outline": outline.astype(float).round(3).tolist(),
            "colour": class_colour(annotation.class_id),
            "className": annotation.class_name,
            "name": annotation.name,
            "caption": annotation.caption,
            "score": annotation.score,
            "note": annotation.note,
            "faint": annotation.faint,
        }
        for annotation, outline in zip(annotations, outlines, strict=True)
    ]
