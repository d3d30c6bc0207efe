"""Scenes and views as the compact JSON that the viewer's scripts unpack.

A page holds each scene's points once, as a cloud, however many views show them.
"""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from pvcap.graph import MAX_OBJECTS, SceneGraph
from pvcap.scene import Objects
from pvcap.viz.annotations import BoxAnnotation
from pvcap.viz.splats import Splats
from pvcap.viz.style import box_outlines, class_colour, object_colours
from pvcap.viz.view import View

# The scripts undo these quantisations: steps across the scene, round a circle, and to full light.
_POSITION_STEPS = 65535
_WALL_DIRECTION_STEPS = 254
_BRIGHTNESS_STEPS = 200


def order_by_object(views: Sequence[View]) -> np.ndarray:
    """Sort a scene's points by object, so that their ids come in a few runs and take no room.

    Args:
        views: All the views of that scene.

    Returns:
        (N,) the points' rows.
    """
    instances = [view.instance for view in views if view.instance is not None]
    return np.lexsort([*instances, views[0].scene.instance])


def pack_cloud(views: Sequence[View], order: np.ndarray) -> dict[str, Any]:
    """Pack a scene's points, at eleven bytes each in base64, or eight without colour.

    Args:
        views: All the views of that scene. If it is unlabelled, the points inside their boxes are
            never taken for a wall.
        order: (N,) the points' rows, from `order_by_object`.
    """
    scene = views[0].scene
    splats = Splats.from_scene(scene, np.concatenate([view.boxes for view in views]))
    xyz = splats.xyz if len(splats.xyz) else np.zeros((1, 3))
    origin = xyz.min(axis=0)
    step = np.ptp(xyz, axis=0).clip(1e-3) / _POSITION_STEPS
    has_colour = scene.rgb is not None and bool((scene.rgb != scene.rgb[:1]).any())

    # A wall's direction is a code from 1 to 255 round the circle. 0 is for a point on no wall.
    is_wall = splats.wall_normal.any(axis=1)
    turns = np.arctan2(splats.wall_normal[:, 1], splats.wall_normal[:, 0]) / (2 * np.pi) % 1
    wall_direction = np.where(is_wall, 1 + turns * _WALL_DIRECTION_STEPS, 0)
    radius_millimetres = (splats.radius * 1000).clip(1, 255).astype(np.uint8)

    def encode(array: np.ndarray, dtype: str) -> str:
        return base64.b64encode(array.astype(dtype).take(order, axis=0).tobytes()).decode()

    return {
        "origin": origin.tolist(),
        "step": step.tolist(),
        "bounds": np.percentile(xyz, (0.1, 99.9), axis=0).tolist(),  # without stray points
        "ceiling": splats.ceiling if np.isfinite(splats.ceiling) else None,
        "xyz": encode(((splats.xyz - origin) / step).round(), "<u2"),
        "rgb": encode(splats.rgb, "u1") if has_colour else None,
        "brightness": encode(splats.brightness * _BRIGHTNESS_STEPS, "u1"),
        "wallDirection": encode(wall_direction, "u1"),
        "radius": _run_lengths(radius_millimetres[order]),
        "instance": _run_lengths(scene.instance[order]) if (scene.instance >= 0).any() else None,
        "relations": _true_relations(scene.objects),
    }


def pack_view(view: View, cloud_index: int, order: np.ndarray) -> dict[str, Any]:
    """Pack all of a view but its points.

    Args:
        view: The view.
        cloud_index: Which of the page's clouds it shows.
        order: (N,) the rows of that cloud's points.
    """
    return {
        "cloud": cloud_index,
        "title": view.title,
        "note": view.note,
        "warning": view.warning,
        "isGrounding": view.is_grounding,
        "minScore": view.min_score,
        "predicted": None if view.predicted is None else _pack_annotations(view.predicted),
        "known": _pack_annotations(view.known),
        "instance": None if view.instance is None else _run_lengths(view.instance[order]),
        "relations": view.relations,
    }


def _run_lengths(values: np.ndarray) -> list[list[int]]:
    """A pair of a value and a count for each run of equal `values`."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan))
    return np.column_stack([values[starts], np.diff(starts, append=len(values))]).tolist()


def _true_relations(objects: Objects) -> list[tuple[int, str, int]] | None:
    """The scene graph's triples, with the objects' ids. None if there are too many objects."""
    if len(objects) > MAX_OBJECTS:
        return None
    if not len(objects):
        return []
    ids = objects.ids.tolist()
    graph = SceneGraph(objects.names, objects.boxes, encoder=False)
    return [(ids[row], phrase, ids[anchor]) for row, phrase, anchor in graph.relations]


def _pack_annotations(annotations: Sequence[BoxAnnotation]) -> list[dict[str, Any]]:
    """Boxes for the page, to the millimetre."""
    boxes = np.reshape([annotation.box for annotation in annotations], (-1, 6))
    return [
        {
            "box": annotation.box.astype(float).round(3).tolist(),
            "outline": outline.astype(float).round(3).tolist(),
            "colour": class_colour(annotation.class_id),
            "ownColour": own_colour,
            "id": annotation.object_id,
            "label": annotation.label,
            "role": annotation.role,
            "className": annotation.class_name,
            "name": annotation.name,
            "caption": annotation.caption,
            "score": annotation.score,
            "note": annotation.note,
            "faint": annotation.faint,
        }
        for annotation, outline, own_colour in zip(
            annotations, box_outlines(boxes), object_colours(boxes), strict=True
        )
    ]
