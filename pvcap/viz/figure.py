"""A view as a picture for print, with its captions beside it."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvcap.viz.camera import BACKGROUND
from pvcap.viz.paint import class_colour
from pvcap.viz.picture import MOST_LABELS, draw_scene
from pvcap.viz.view import View

_SCALE = 2
_KEY_WIDTH, _LETTERS, _LINE = 900, 54, 36  # pixels, letters, pixels


def figure(views: Sequence[View]) -> Image.Image:
    """One under another."""
    panels = list(map(_panel, views))
    tops = np.cumsum([0, *(panel.height for panel in panels)]).tolist()
    sheet = Image.new("RGB", (max(panel.width for panel in panels), tops[-1]), BACKGROUND)
    for panel, top in zip(panels, tops, strict=False):
        sheet.paste(panel, (0, top))
    return sheet


def _panel(view: View) -> Image.Image:
    marks = view.shown
    labels = [f"{number} {mark.name}" for number, mark in enumerate(marks[:MOST_LABELS], 1)]
    if not any(mark.text for mark in marks) and view.predicted is not None:
        labels = [f"{mark.name} {mark.score:.2f}" for mark in marks[:MOST_LABELS]]
    classes = [mark.category for mark in marks]
    labels += [""] * (len(marks) - len(labels))
    faint = [row for row, mark in enumerate(marks) if mark.faint]
    title = f"{view.title} ({view.warning})" if view.warning else view.title
    picture = draw_scene(view.scene, view.boxes, classes, labels, title, scale=_SCALE, faint=faint)
    entries = [
        (number, mark, textwrap.wrap(mark.text, _LETTERS, max_lines=4, placeholder="..."))
        for number, mark in enumerate(marks[:MOST_LABELS], 1)
        if mark.text.strip()
    ]
    if not entries:
        return picture

    height = sum(_LINE * len(lines) + 12 for *_, lines in entries)
    size = picture.width + _KEY_WIDTH, max(picture.height, height + 2 * _LINE)
    panel = Image.new("RGB", size, BACKGROUND)
    panel.paste(picture, (0, (panel.height - picture.height) // 2))
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(28)
    left, top = picture.width, (panel.height - height) // 2
    for number, mark, lines in entries:
        pen.rounded_rectangle(
            (left, top, left + 48, top + _LINE - 2), 4, class_colour(mark.category)
        )
        pen.text((left + 24, top), str(number), "white", font, "ma")
        for line in lines:
            pen.text((left + 62, top), line, "#1c1e21", font)
            top += _LINE
        top += 12
    return panel
