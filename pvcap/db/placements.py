"""Frames as placements: a background scan, and where each pasted object goes.

A frame is a training scene that is mixed from a database of scans. The bare room is a scan's walls,
floor and ceiling, which have holes where its objects hid them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pvcap.scene import Caption

NO_BACKGROUND = -1
"""The `background` of a layout that has pasted objects alone."""


class FrameLayout(NamedTuple):
    """All that is needed to put one frame together from its database. It pastes K objects."""

    background: int
    """The database's row of the scan whose room the frame has, or `NO_BACKGROUND`."""
    rows: np.ndarray
    """(K,) int64: the pasted objects' rows in the database's object table."""
    shifts: np.ndarray
    """(K, 3) float32: the metres that are added to each object's points, last of all."""
    yaws: np.ndarray | None = None
    """(K,) float32: the radians by which each object is turned about the z axis, if any is."""
    scales: np.ndarray | None = None
    """(K,) float32: the factor by which each object is scaled, if there are `yaws`."""
    patched: bool = False
    """Whether the holes in the bare room are patched."""
    furnished: bool = False
    """Whether the scan keeps all its points, and so its own objects."""
    rejected: tuple[int, ...] = ()
    """The class of each object that was wanted and found no place. Stores keep only totals."""


def frame_name(index: int) -> str:
    """Return the name of the frame with this `index`, such as `frame000007`."""
    return f"frame{index:06d}"


def unused_id(ids: np.ndarray, captions: Sequence[Caption]) -> int:
    """Return the first id for objects that are pasted into a scene.

    Args:
        ids: (K,) the ids of the scene's own objects.
        captions: The scene's captions. The ids that they refer to are skipped too, so that no
            pasted object inherits a caption.
    """
    caption_ids = [object_id for caption in captions for object_id in caption.target_ids]
    return max([int(ids.max(initial=-1)), *caption_ids]) + 1
