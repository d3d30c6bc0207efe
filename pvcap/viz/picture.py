"""One scene, with labelled boxes, as an image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvcap.scene import Scene
from pvcap.viz.camera import Camera
from pvcap.viz.paint import Dots, class_colour, outlines

SIZE = (760, 600)
MOST_LABELS = 24
"""In a crowded scene, only this many of the largest boxes get a label."""

_OVERSAMPLE = 2

Rectangle = tuple[float, float, float, float]


def draw_scene(
    scene: Scene,
    boxes: np.ndarray | None = None,
    classes: Sequence[int] | np.ndarray = (),
    labels: Sequence[str] = (),
    title: str = "",
    *,
    scale: int = 1,
) -> Image.Image:
    """`scene` with `boxes`, coloured by class and labelled. By default they are its objects."""
    if boxes is None:
        boxes, classes, labels = scene.objects.boxes, scene.objects.classes, scene.objects.names
    size = SIZE[0] * scale, SIZE[1] * scale
    camera = Camera.framing(scene.xyz, boxes, (size[0] * _OVERSAMPLE, size[1] * _OVERSAMPLE))
    image = Image.fromarray(camera.render(Dots.of(scene, boxes)))
    pen = ImageDraw.Draw(image)
    strokes = camera.project(outlines(boxes).reshape(-1, 3)).reshape(-1, 16, 3)[..., :2]
    colours = [class_colour(int(category)) for category in classes]
    by_size = np.argsort(-np.linalg.norm(boxes[:, 3:], axis=1), kind="stable").tolist()
    largest = [row for row in by_size if labels[row]][:MOST_LABELS]
    for row, stroke in enumerate(strokes):
        pen.line(stroke.ravel().tolist(), colours[row], width=scale * (3 if row in largest else 1))

    image = image.reduce(_OVERSAMPLE)
    pen, corner = ImageDraw.Draw(image), (10 * scale, 8 * scale)
    heading, font = ImageFont.load_default(16 * scale), ImageFont.load_default(12 * scale)
    pen.text(corner, title, "#222", heading, stroke_width=2, stroke_fill="white")
    taken: list[Rectangle] = [pen.textbbox(corner, title, heading)]
    for row in reversed(largest):
        width = font.getlength(labels[row]) + 6 * scale
        tag = _free_spot(strokes[row] / _OVERSAMPLE, width, 15 * scale, size[0], taken)
        taken.append(tag)
        pen.rounded_rectangle(tag, 2 * scale, colours[row])
        pen.text((tag[0] + 3 * scale, tag[1]), labels[row], "white", font)
    return image


def _free_spot(
    outline: np.ndarray, width: float, height: float, edge: int, taken: list[Rectangle]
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
            left, top = max(0, min(left, edge - width)), max(0, y - height)
            tags.append((left, top, left + width, top + height))
    return min(tags, key=hidden)
