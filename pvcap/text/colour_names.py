"""The plain English name of an object's colour."""

import numpy as np

from pvcap.runtime import jit

COLOUR_NAMES = (
    *("black", "gray", "white", "brown", "beige", "red"),
    *("orange", "yellow", "green", "blue", "purple", "pink"),
)
"""The basic colour terms."""

_BLACK, _GRAY, _WHITE, _BROWN, _BEIGE, _RED, _ORANGE, _YELLOW, _GREEN, _BLUE, _PURPLE, _PINK = (
    range(len(COLOUR_NAMES))
)


def object_colours(
    rgb: np.ndarray, rows: np.ndarray, objects: int, min_share: float = 0.5
) -> list[str | None]:
    """Name each object's colour.

    Args:
        rgb: (N, 3) uint8 colours of the points.
        rows: (N,) each point's object, or -1.
        objects: The number of objects.
        min_share: The share of an object's points that must have one colour.

    Returns:
        For each object, that colour, or None if there is none.
    """
    counts = np.zeros((objects, len(COLOUR_NAMES)), np.int64)
    _count_colours(rgb, rows.astype(np.int64), counts)
    has_majority = counts.max(axis=1) >= np.maximum(min_share * counts.sum(axis=1), 1)
    commonest = counts.argmax(axis=1)
    return [
        COLOUR_NAMES[colour] if is_clear else None
        for colour, is_clear in zip(commonest, has_majority, strict=True)
    ]


@jit.kernel(allocates=False)
def _count_colours(rgb: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> None:
    for point, row in enumerate(rows):
        if row >= 0:
            colour = _classify(rgb[point, 0] / 255, rgb[point, 1] / 255, rgb[point, 2] / 255)
            counts[row, colour] += 1


@jit.inner_kernel
def _classify(red: float, green: float, blue: float) -> int:
    """By hue, saturation and value. Indoor light is warm, so a faint warm tint counts as none."""
    value = max(red, green, blue)
    chroma = value - min(red, green, blue)
    if value < 0.24 and chroma < 0.1:
        return _BLACK
    hue = np.degrees(np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue)) % 360
    saturation = chroma / value
    if saturation < 0.24:
        return _WHITE if value > 0.62 else _GRAY
    if hue < 12 or hue >= 325:
        return _PINK if value > 0.65 and saturation < 0.45 else _RED
    if hue < 68:
        if value > 0.55 and saturation < 0.48:
            return _BEIGE
        if value > 0.6 and hue > 44:
            return _YELLOW
        return _ORANGE if value > 0.75 and saturation > 0.72 else _BROWN
    if hue < 170:
        return _GREEN
    return _BLUE if hue < 258 else _PURPLE
