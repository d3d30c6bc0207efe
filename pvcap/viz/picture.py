"""One scene, with labelled boxes, as an image."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvcap.geometry import corners
from pvcap.scene import Scene
from pvcap.viz.camera import Camera

SIZE = (760, 600)
MOST_LABELS = 24
"""In a crowded scene, only this many of the largest boxes get a label."""

_OVERSAMPLE = 2
_OUTLINE = (0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4)  # one stroke over all twelve edges

Rectangle = tuple[float, float, float, float]


def class_colour(index: int) -> tuple[int, int, int]:
    """Hues a golden angle apart, dark enough for white text."""
    rgb = colorsys.hsv_to_rgb((0.58 + 0.382 * index) % 1, 0.85, 0.7 - 0.14 * (index % 2))
    return round(255 * rgb[0]), round(255 * rgb[1]), round(255 * rgb[2])


def draw_scene(
    scene: Scene,
    boxes: np.ndarray | None = None,
    classes: Sequence[int] | np.ndarray = (),
    labels: Sequence[str] = (),
    title: str = "",
) -> Image.Image:
    """`scene` with `boxes`, coloured by class and labelled. By default they are its objects."""
    if boxes is None:
        boxes, classes, labels = scene.objects.boxes, scene.objects.classes, scene.objects.names
    camera = Camera.framing(scene.xyz, boxes, (SIZE[0] * _OVERSAMPLE, SIZE[1] * _OVERSAMPLE))
    image = Image.fromarray(camera.render(scene))
    pen = ImageDraw.Draw(image)
    outlines = camera.project(corners(boxes).reshape(-1, 3)).reshape(-1, 8, 3)[..., :2]
    colours = [class_colour(int(category)) for category in classes]
    largest = np.argsort(-np.linalg.norm(boxes[:, 3:], axis=1), kind="stable")[
        :MOST_LABELS
    ].tolist()
    for row, outline in enumerate(outlines):
        stroke = outline[list(_OUTLINE)].ravel().tolist()
        pen.line(stroke, colours[row], width=3 if row in largest else 1)

    image = image.reduce(_OVERSAMPLE)
    pen = ImageDraw.Draw(image)
    heading = ImageFont.load_default(16)
    pen.text((10, 8), title, "#222", heading, stroke_width=2, stroke_fill="white")
    taken: list[Rectangle] = [pen.textbbox((10, 8), title, heading)]
    font = ImageFont.load_default(12)
    for row in reversed(largest):
        label, colour = labels[row], colours[row]
        tag = _free_spot(outlines[row] / _OVERSAMPLE, font.getlength(label) + 6, 15, taken)
        taken.append(tag)
        pen.rounded_rectangle(tag, 2, colour)
        pen.text((tag[0] + 3, tag[1]), label, "white", font)
    return image


def _free_spot(
    outline: np.ndarray, width: float, height: float, taken: list[Rectangle]
) -> Rectangle:
    """Where on a box's corners a tag hides least of the tags before it."""

    def hidden(tag: Rectangle) -> float:
        return sum(
            max(0, min(tag[2], other[2]) - max(tag[0], other[0]))
            * max(0, min(tag[3], other[3]) - max(tag[1], other[1]))
            for other in taken
        )

    tags = []
    for x, y in outline[np.argsort(outline[:, 1])].tolist():
        for left in (x, x - width):
            left, top = max(0, min(left, SIZE[0] - width)), max(0, y - height)
            tags.append((left, top, left + width, top + height))
    return min(tags, key=hidden)
