"""One scene, with labelled boxes, as an image."""

import textwrap
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvcap.scene import Scene
from pvcap.viz.camera import OrthographicCamera
from pvcap.viz.splats import Splats
from pvcap.viz.style import FAINT_COLOUR, Colour, box_outlines, class_colour

PICTURE_SIZE = (760, 600)
"""A picture's width and height in pixels, at a scale of 1."""
MAX_LABELS = 24
"""In a crowded scene, only this many of the largest boxes get a label."""

_SUPERSAMPLING = 2  # points and boxes are drawn this many times too large, then shrunk
_TITLE_LETTERS_PER_LINE = 90

# In pixels, at a scale of 1.
_TITLE_FONT_SIZE = 16
_LABEL_FONT_SIZE = 12
_LABEL_HEIGHT = 15
_LABEL_PADDING = 3
_PIN_RADIUS = 2.5  # of the dot on the corner that a label belongs to


class _Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def is_clear_of(self, other: "_Rectangle") -> bool:
        return (
            self.left > other.right
            or other.left > self.right
            or self.top > other.bottom
            or other.top > self.bottom
        )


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
    """Draw a scene from above one corner, with boxes that are coloured by class and labelled.

    No label hides another: one with no room is left out.

    Args:
        scene: The scene. Its ceiling and near walls are cut away.
        boxes: (K, 6) centres and sizes. By default the scene's objects are drawn, with their
            classes and names, and `classes` and `labels` are ignored.
        classes: (K,) each box's class index, which decides its colour.
        labels: (K,) the text beside each box, or an empty string for none.
        title: The text at the top left.
        scale: The image is this many times 760 × 600 pixels.
        faint: The rows of the boxes to draw thin and grey.

    Returns:
        An RGB image.
    """
    if boxes is None:
        boxes = scene.objects.boxes
        classes = scene.objects.classes
        labels = scene.objects.names
    colours = [
        FAINT_COLOUR if row in faint else class_colour(int(class_id))
        for row, class_id in enumerate(classes)
    ]
    largest_first = np.argsort(-np.linalg.norm(boxes[:, 3:], axis=1), kind="stable").tolist()
    labelled_rows = [row for row in largest_first if labels[row]][:MAX_LABELS]

    width, height = (side * scale * _SUPERSAMPLING for side in PICTURE_SIZE)
    camera = OrthographicCamera.fit(scene.xyz, boxes, (width, height))
    image = Image.fromarray(camera.render(Splats.from_scene(scene, boxes)))
    draw = ImageDraw.Draw(image)
    outlines = box_outlines(boxes)
    pixel_outlines = camera.project(outlines.reshape(-1, 3)).reshape(outlines.shape)[..., :2]
    for row, outline in enumerate(pixel_outlines):
        is_bold = row in labelled_rows and row not in faint
        draw.line(outline.ravel().tolist(), colours[row], width=scale * (3 if is_bold else 1))

    image = image.reduce(_SUPERSAMPLING)
    draw = ImageDraw.Draw(image)
    occupied = [_draw_title(draw, title, scale)]
    font = ImageFont.load_default(_LABEL_FONT_SIZE * scale)
    padding = _LABEL_PADDING * scale
    for row in reversed(labelled_rows):
        place = _place_label(
            pixel_outlines[row] / _SUPERSAMPLING,
            width=font.getlength(labels[row]) + 2 * padding,
            height=_LABEL_HEIGHT * scale,
            image_width=image.width,
            occupied=occupied,
        )
        if place is None:
            continue
        rectangle, corner = place
        occupied.append(rectangle)
        draw.rounded_rectangle(rectangle, radius=2 * scale, fill=colours[row])
        draw.text((rectangle.left + padding, rectangle.top), labels[row], "white", font)
        _draw_pin(draw, rectangle, corner, colours[row], scale)
    return image


def _draw_title(draw: ImageDraw.ImageDraw, title: str, scale: int) -> _Rectangle:
    """Write the title at the top left, and return the area that it covers."""
    position = (10 * scale, 8 * scale)
    font = ImageFont.load_default(_TITLE_FONT_SIZE * scale)
    text = textwrap.fill(title, _TITLE_LETTERS_PER_LINE, max_lines=4, placeholder="...")
    draw.text(position, text, "#222", font, stroke_width=2, stroke_fill="white")
    return _Rectangle(*draw.textbbox(position, text, font))


def _draw_pin(
    draw: ImageDraw.ImageDraw, label: _Rectangle, corner: list[float], colour: Colour, scale: int
) -> None:
    """Tie a label to a corner of its box, with a line and a dot."""
    x, y = corner
    nearest = (min(max(x, label.left), label.right), min(max(y, label.top), label.bottom))
    draw.line([nearest, (x, y)], colour, width=scale)
    radius = _PIN_RADIUS * scale
    draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour, outline="white")


def _place_label(
    outline: np.ndarray, width: float, height: float, image_width: int, occupied: list[_Rectangle]
) -> tuple[_Rectangle, list[float]] | None:
    """The highest place by a box where a label is clear of all `occupied`, and the corner there."""
    corners = outline[np.argsort(outline[:, 1])].tolist()
    upward_shifts = (height, 0, 2 * height)
    leftward_shifts = (0, width)
    for upward, (x, y), leftward in product(upward_shifts, corners, leftward_shifts):
        left = max(0, min(x - leftward, image_width - width))
        top = max(0, y - upward)
        rectangle = _Rectangle(left, top, left + width, top + height)
        if all(rectangle.is_clear_of(other) for other in occupied):
            return rectangle, [x, y]
    return None
