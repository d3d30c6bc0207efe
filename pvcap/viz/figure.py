"""Views as one picture for print, each with a legend of its captions.

A view is a scene with annotated boxes. Its `shown` are the annotations to draw.
"""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from pvcap.viz.picture import MAX_LABELS, draw_scene
from pvcap.viz.style import BACKGROUND_COLOUR, Colour, class_colour
from pvcap.viz.view import View

_SCALE = 2  # times the default size of `draw_scene`'s picture
_LETTERS_PER_LINE = 54
_MAX_LINES_PER_CAPTION = 4
_TEXT_COLOUR = "#1c1e21"

# The legend's layout, in pixels.
_LEGEND_WIDTH = 900
_FONT_SIZE = 28
_LINE_HEIGHT = 36
_ENTRY_GAP = 12
_BADGE_WIDTH = 48  # a badge is the coloured tag that holds a caption's number
_TEXT_INDENT = 62


class _LegendEntry(NamedTuple):
    number: int | None
    colour: Colour
    lines: list[str]


def draw_figure(views: Sequence[View]) -> Image.Image:
    """Draw views one under another.

    Args:
        views: At least one view.
    """
    panels = [_draw_panel(view) for view in views]
    width = max(panel.width for panel in panels)
    height = sum(panel.height for panel in panels)
    figure = Image.new("RGB", (width, height), BACKGROUND_COLOUR)
    top = 0
    for panel in panels:
        figure.paste(panel, (0, top))
        top += panel.height
    return figure


def _draw_panel(view: View) -> Image.Image:
    """One view, with a legend if it has captions."""
    annotations = view.shown
    picture = draw_scene(
        view.scene,
        view.boxes,
        classes=[annotation.class_id for annotation in annotations],
        labels=_box_labels(view),
        title=f"{view.title} ({view.warning})" if view.warning else view.title,
        scale=_SCALE,
        faint=[row for row, annotation in enumerate(annotations) if annotation.faint],
    )
    entries = [
        _LegendEntry(
            annotation.object_id, class_colour(annotation.class_id), _wrap(annotation.caption)
        )
        for annotation in annotations[:MAX_LABELS]
        if annotation.caption.strip()
    ]
    return _add_legend(picture, entries) if entries else picture


def _box_labels(view: View) -> list[str]:
    """The labels of the first boxes. Those of bare detections have their scores too."""
    annotations = view.shown
    labelled = annotations[:MAX_LABELS]
    has_captions = any(annotation.caption for annotation in annotations)
    if view.predicted is not None and not has_captions and not view.is_grounding:
        labels = [f"{annotation.label}, {annotation.score:.2f}" for annotation in labelled]
    else:
        labels = [annotation.label for annotation in labelled]
    return labels + [""] * (len(annotations) - len(labels))


def _wrap(caption: str) -> list[str]:
    return textwrap.wrap(
        caption, _LETTERS_PER_LINE, max_lines=_MAX_LINES_PER_CAPTION, placeholder="..."
    )


def _add_legend(picture: Image.Image, entries: Sequence[_LegendEntry]) -> Image.Image:
    """A wider image, with the numbered captions to the right of the picture."""
    legend_height = sum(_LINE_HEIGHT * len(entry.lines) + _ENTRY_GAP for entry in entries)
    height = max(picture.height, legend_height + 2 * _LINE_HEIGHT)
    panel = Image.new("RGB", (picture.width + _LEGEND_WIDTH, height), BACKGROUND_COLOUR)
    panel.paste(picture, (0, 0))

    draw = ImageDraw.Draw(panel)
    font = ImageFont.load_default(_FONT_SIZE)
    left = picture.width
    top = (height - legend_height) // 2
    for entry in entries:
        badge = (left, top, left + _BADGE_WIDTH, top + _LINE_HEIGHT - 2)
        draw.rounded_rectangle(badge, radius=4, fill=entry.colour)
        draw.text((left + _BADGE_WIDTH // 2, top), str(entry.number), "white", font, anchor="ma")
        for line in entry.lines:
            draw.text((left + _TEXT_INDENT, top), line, _TEXT_COLOUR, font)
            top += _LINE_HEIGHT
        top += _ENTRY_GAP
    return panel
