"""How points and boxes look, in a picture and on a page alike."""

from typing import Any, NamedTuple, Self

import numpy as np

from pvcap.geometry import corners, downsample_to, smallest_box
from pvcap.scene import Scene

AZIMUTH, ELEVATION = 28, 56
"""Degrees: the view is from above a corner."""

_CELL = 0.12  # metres
_LIGHT = np.array([0.35, -0.45, 0.82], np.float32)
# Chosen to be told apart, and dark enough for white text.
_PALETTE = (
    *((31, 102, 196), (125, 60, 170), (205, 40, 40), (25, 130, 60), (210, 105, 0), (120, 72, 30)),
    *((0, 135, 150), (205, 40, 145), (125, 120, 0), (25, 35, 115), (125, 20, 55), (100, 100, 240)),
    *((15, 70, 50), (160, 105, 160), (190, 95, 95), (0, 145, 215), (30, 30, 30), (85, 100, 115)),
)
FAINT = (110, 115, 122)
_OUTLINE = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]


class Dots(NamedTuple):
    xyz: np.ndarray
    rgb: np.ndarray
    """(N, 3) uint8, shaded."""
    radius: np.ndarray
    """(N,) metres, at which they just close the surface."""
    facing: np.ndarray
    """(N, 2): for a wall, its normal on the floor plan. Zero for what is never cut away."""
    ceiling: float
    """What is higher is cut away. It is infinite if there is no ceiling."""

    @classmethod
    def of(cls, scene: Scene, boxes: Any = ()) -> Self:
        """Neither the scene's objects nor what is in `boxes` is taken for a wall."""
        rgb = np.full(scene.xyz.shape, 190, np.uint8) if scene.rgb is None else scene.rgb
        facing, ceiling, z = np.zeros((len(rgb), 2), np.float32), np.inf, scene.xyz[:, 2]
        if scene.normal is not None and len(z):
            light = 0.72 + 0.33 * np.abs(scene.normal @ _LIGHT)
            rgb = (rgb * light[:, None]).clip(0, 255).astype(np.uint8)
            level, background = abs(scene.normal[:, 2]) > 0.7, scene.instance < 0
            if not scene.labelled and len(boxes := np.reshape(boxes, (-1, 6)).astype(np.float32)):
                any_class = np.full(len(z), -2), np.zeros(len(boxes), int)
                background = smallest_box(scene.xyz, any_class[0], boxes, any_class[1]) < 0
            facing = scene.normal[:, :2] * (background & ~level)[:, None]
            high = z[level & background & (z > np.percentile(z, 1) + 2)]
            if len(high) > 0.01 * len(z):
                ceiling = float(np.percentile(high, 20)) - 0.1
        return cls(scene.xyz, rgb, 0.95 * _spacings(scene), facing, ceiling)


def class_colour(index: int) -> tuple[int, int, int]:
    """Colours come round again after 18 classes."""
    return _PALETTE[index % len(_PALETTE)]


def outlines(boxes: Any) -> np.ndarray:
    """(K, 16, 3): for each box, one stroke over all twelve edges."""
    return corners(np.reshape(boxes, (-1, 6)))[:, _OUTLINE]


def thinned(scene: Scene, most: int) -> Scene:
    """With at most so many points."""
    return scene if len(scene.xyz) <= most else scene.with_points(downsample_to(scene.xyz, most)[0])


def _spacings(scene: Scene) -> np.ndarray:
    """(N,) metres between points, per object: a frame's objects come from scans of any density."""
    cells = np.floor(scene.xyz / _CELL).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    owner = scene.objects.rows_of(scene.instance) + 1
    occupied = np.unique(cells * (len(scene.objects) + 1) + owner, return_index=True)[1]
    # Points lie on surfaces, so those in one cell share about the area of its face.
    per_cell = np.bincount(owner).clip(1) / np.bincount(owner[occupied]).clip(1)
    return (_CELL / np.sqrt(per_cell))[owner]
