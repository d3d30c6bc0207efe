"""The colours, viewing angle and box outlines that pictures, pages and windows share."""

import numpy as np
from numpy.typing import ArrayLike

from pvcap.geometry import box_corners

Colour = tuple[int, int, int]
"""Red, green and blue, from 0 to 255."""

AZIMUTH_DEGREES = 28
"""How far the camera is turned about z, anticlockwise from looking along y."""
ELEVATION_DEGREES = 56
"""How far the camera is above the horizon."""
BACKGROUND_COLOUR = (255, 255, 255)
"""The colour behind a scene."""
FAINT_COLOUR = (110, 115, 122)
"""The grey of a box that should not stand out."""

# Chosen to be told apart, and dark enough for white text.
_PALETTE = (
    *((31, 102, 196), (125, 60, 170), (205, 40, 40), (25, 130, 60), (210, 105, 0), (120, 72, 30)),
    *((0, 135, 150), (205, 40, 145), (125, 120, 0), (25, 35, 115), (125, 20, 55), (100, 100, 240)),
    *((15, 70, 50), (160, 105, 160), (190, 95, 95), (0, 145, 215), (30, 30, 30), (85, 100, 115)),
)
# Vivid ones, for colouring points by object. None is near the viewer's grey or amber.
_OBJECT_PALETTE = (
    *((31, 102, 196), (205, 40, 40), (25, 130, 60), (125, 60, 170), (0, 135, 150), (205, 40, 145)),
    *((125, 120, 0), (120, 72, 30), (25, 35, 115), (200, 85, 20), (100, 100, 240), (125, 20, 55)),
)
# A path along all of a box's edges, as indices into the corners that `box_corners` gives.
_OUTLINE_CORNERS = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]


def class_colour(class_id: int) -> Colour:
    """Choose the colour of a class's boxes.

    Args:
        class_id: The class's index. Colours come round again after 18 classes.
    """
    return _PALETTE[class_id % len(_PALETTE)]


def object_colours(boxes: np.ndarray) -> list[Colour]:
    """Choose a colour for each object, such that those which share one are far apart.

    Args:
        boxes: (K, 6) centres and sizes.
    """
    # From each box to the nearest one that has each colour so far.
    distances = np.full((len(boxes), len(_OBJECT_PALETTE)), np.inf)
    colours = []
    for row, centre in enumerate(boxes[:, :3]):
        choice = distances[row].argmax()
        colours.append(_OBJECT_PALETTE[choice])
        to_centre = np.linalg.norm(boxes[:, :3] - centre, axis=1)
        distances[:, choice] = np.minimum(distances[:, choice], to_centre)
    return colours


def box_outlines(boxes: ArrayLike) -> np.ndarray:
    """Trace each box with one polyline that covers all twelve edges.

    Args:
        boxes: (K, 6) centres and sizes, or (6,) for one box.

    Returns:
        (K, 16, 3) vertices. The first four are the top corners.
    """
    return box_corners(np.reshape(boxes, (-1, 6)))[:, _OUTLINE_CORNERS]
