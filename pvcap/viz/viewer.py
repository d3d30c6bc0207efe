"""The viewer: one HTML page that needs nothing else, on deck.gl."""

import base64
import html
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from pvcap.scene import Scene
from pvcap.viz.paint import AZIMUTH, ELEVATION, Dots, class_colour, outlines, thinned
from pvcap.viz.view import Mark, View

MADE_BY = "Made by pvcap"
"""Near a file's start, it lets that file be replaced."""
TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("pvcap.viz", ""), autoescape=True)


def points_for_each(scenes: int) -> int:
    """So that a page turns smoothly, and stays near 25 MB unless it has dozens of scenes."""
    return min(max(1_500_000 // scenes, 50_000), 1_000_000)


def page(views: Sequence[View]) -> str:
    """Views of one scene share its points."""
    from pydeck.io.html import cdn_picker

    scenes = list({id(view.scene): view.scene for view in views}.values())
    content = {
        "azimuth": AZIMUTH,
        "elevation": ELEVATION,
        "clouds": [
            _cloud(
                thinned(scene, points_for_each(len(scenes))),
                np.concatenate([view.boxes for view in views if view.scene is scene]),
            )
            for scene in scenes
        ],
        "views": [
            {
                "cloud": scenes.index(view.scene),
                "title": view.title,
                "note": view.note,
                "warning": view.warning,
                "isGrounding": view.is_grounding,
                "minScore": view.min_score,
                "predicted": None if view.predicted is None else _marks(view.predicted),
                "known": _marks(view.known),
            }
            for view in views
        ],
    }
    return TEMPLATES.get_template("viewer.html").render(
        made_by=MADE_BY, title=views[0].title, content=content, library=cdn_picker(offline=True)
    )


def inline(views: Sequence[View]) -> str:
    """The same, to stand inside a notebook or another page."""
    style = "width: 100%; height: 640px; border: 1px solid #d5d8dc"
    return f'<iframe title="Viewer" style="{style}" srcdoc="{html.escape(page(views))}"></iframe>'


def _cloud(scene: Scene, boxes: np.ndarray) -> dict[str, Any]:
    """Eleven bytes a point."""
    dots = Dots.of(scene, boxes)
    xyz = dots.xyz if len(dots.xyz) else np.zeros((1, 3))
    low, step = xyz.min(axis=0), np.ptp(xyz, axis=0).clip(1e-3) / 65535
    turns = np.arctan2(dots.facing[:, 1], dots.facing[:, 0]) / (2 * np.pi) % 1
    arrays = {
        "xyz": ((dots.xyz - low) / step).round().astype("<u2"),
        "rgb": dots.rgb,
        "radius": (dots.radius * 1000).clip(1, 255).astype(np.uint8),
        "facing": np.where(dots.facing.any(axis=1), 1 + turns * 254, 0).astype(np.uint8),
    }
    return {
        "low": low.tolist(),
        "step": step.tolist(),
        "ends": np.percentile(xyz, (0.1, 99.9), axis=0).tolist(),
        "ceiling": dots.ceiling if np.isfinite(dots.ceiling) else None,
    } | {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}


def _marks(marks: Sequence[Mark]) -> list[dict[str, Any]]:
    return [
        mark._asdict()
        | {
            "box": mark.box.astype(float).round(3).tolist(),
            "outline": outline.astype(float).round(3).tolist(),
            "colour": class_colour(mark.category),
        }
        for mark, outline in zip(marks, outlines([mark.box for mark in marks]), strict=True)
    ]
