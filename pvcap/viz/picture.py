"""One scene, with labelled boxes, as an image."""

import textwrap
from collections.abc import Collection, Sequence
from itertools import product

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvcap.scene import Scene
from pvcap.viz.camera import Camera
from pvcap.viz.paint import FAINT, Dots, class_colour, outlines

SIZE = (760, 600)
MOST_LABELS = 24
"""In a crowded scene, only this many of the largest boxes get a label."""

_OVERSAMPLE = 2
_TITLE_LETTERS = 90

Rectangle = tuple[float, float, float, float]


def draw_scene(
    scene: Scene,
    boxes: np.ndarray | None = None,
    classes: Sequence[int] | np.ndarray = (),
    labels: Sequence[str] = (),
    title: str = "",
    *,
    scale: int = 1,
    faint: Collection[int] = (),
) -> Image.Image:
    """`scene` with `boxes`, coloured by class and labelled. By default they are its objects.

    The rows `faint` are drawn thin and grey. No label hides another: one with no room is left out.
    """
    if boxes is None:
        boxes, classes, labels = scene.objects.boxes, scene.objects.classes, scene.objects.names
    size = SIZE[0] * scale, SIZE[1] * scale
    camera = Camera.framing(scene.xyz, boxes, (size[0] * _OVERSAMPLE, size[1] * _OVERSAMPLE))
    image = Image.fromarray(camera.render(Dots.of(scene, boxes)))
    pen = ImageDraw.Draw(image)
    strokes = camera.project(outlines(boxes).reshape(-1, 3)).reshape(-1, 16, 3)[..., :2]
    colours = [FAINT if k in faint else class_colour(int(c)) for k, c in enumerate(classes)]
    by_size = np.argsort(-np.linalg.norm(boxes[:, 3:], axis=1), kind="stable").tolist()
    largest = [row for row in by_size if labels[row]][:MOST_LABELS]
    for row, stroke in enumerate(strokes):
        is_bold = row in largest and row not in faint
        pen.line(stroke.ravel().tolist(), colours[row], width=scale * (3 if is_bold else 1))

    image = image.reduce(_OVERSAMPLE)
    pen, corner = ImageDraw.Draw(image), (10 * scale, 8 * scale)
    heading, font = ImageFont.load_default(16 * scale), ImageFont.load_default(12 * scale)
    title = textwrap.fill(title, _TITLE_LETTERS, max_lines=4, placeholder="...")
    pen.text(corner, title, "#222", heading, stroke_width=2, stroke_fill="white")
    taken: list[Rectangle] = [pen.textbbox(corner, title, heading)]
    for row in reversed(largest):
        width = font.getlength(labels[row]) + 6 * scale
        tag = _free_spot(strokes[row] / _OVERSAMPLE, width, 15 * scale, size[0], taken)
        if tag is None:
            continue
        taken.append(tag)
        pen.rounded_rectangle(tag, 2 * scale, colours[row])
        pen.text((tag[0] + 3 * scale, tag[1]), labels[row], "white", font)
    return image


def _free_spot(
    outline: np.ndarray, width: float, height: float, edge: int, taken: list[Rectangle]
) -> Rectangle | None:
    """The highest place at one of a box's corners where a tag hides none of those before it."""

    def is_clear(tag: Rectangle, other: Rectangle) -> bool:
        return tag[0] > other[2] or other[0] > tag[2] or tag[1] > other[3] or other[1] > tag[3]

    corners = outline[np.argsort(outline[:, 1])].tolist()
    for rise, (x, y), shift in product((height, 0, 2 * height), corners, (0, width)):
        left, top = max(0, min(x - shift, edge - width)), max(0, y - rise)
        tag = left, top, left + width, top + height
        if all(is_clear(tag, other) for other in taken):
            return tag
    return None
