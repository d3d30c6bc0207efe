"""The best views of a thing or an object: the crops that the image-text model is shown."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pvcap.io.rgbd import project_points
from pvcap.photos.photo import Photo, sharpness

_NUM_VIEWS = 3
_SHARPNESS_SIDE = 64  # pixels. A smaller crop is enlarged, and so counts as blurred.

_MAX_PROJECTED_POINTS = 500
_DEPTH_TOLERANCE_METRES = 0.06
_MIN_VISIBLE_SHARE = 0.25  # of an object's points, the rest of which may face away
_MIN_RELATIVE_SHARE = 0.7  # of the share that its fullest view shows
_MIN_VIEW_SIDE = 24  # pixels
_OUTLINE_PERCENTILES = (1, 99)

VIEW_CANDIDATES = 6
"""How many of the clearest crops compete on sharpness to be the best views."""


class Crop(NamedTuple):
    """A part of a photo."""

    photo: int
    """Its row among the scan's photos."""
    rectangle: tuple[float, ...]
    """Its left, top, right and bottom, as fractions of the photo's width and height."""

    def cut(self, photos: Sequence[Photo]) -> np.ndarray:
        """Return its (h, w, 3) uint8 pixels, from the scan's `photos`."""
        return photos[self.photo].crop(np.array(self.rectangle))


def sharpest_views(photos: Sequence[Photo], crops: Sequence[Crop]) -> list[Crop]:
    """Choose up to three of the `crops` of one thing in the `photos`, the sharpest first."""
    ranked = sorted(crops, key=lambda crop: -sharpness(crop.cut(photos), _SHARPNESS_SIDE))
    return ranked[:_NUM_VIEWS]


def object_views(photos: Sequence[Photo], xyz: np.ndarray) -> list[Crop]:
    """Choose up to three crops of the `photos` that show much of an object's (N, 3) points."""
    xyz = _subsample(xyz)
    share_of_crop = {}
    for number, photo in enumerate(photos):
        seen = project_points(photo.frame, xyz, tolerance=_DEPTH_TOLERANCE_METRES)
        if seen.visible.sum() <= _MIN_VISIBLE_SHARE * len(xyz):
            continue
        corners = np.percentile(seen.pixels[seen.visible], _OUTLINE_PERCENTILES, axis=0) + 0.5
        if (corners[1] - corners[0]).max() >= _MIN_VIEW_SIDE:
            rectangle = tuple((corners / photo.size).ravel().tolist())
            share_of_crop[Crop(number, rectangle)] = seen.visible.mean()
    min_share = _MIN_RELATIVE_SHARE * max(share_of_crop.values(), default=0)
    crops = [crop for crop, share in share_of_crop.items() if share >= min_share]
    crops.sort(key=lambda crop: -share_of_crop[crop])
    return sharpest_views(photos, crops[:VIEW_CANDIDATES])


def share_seen(photos: Sequence[Photo], xyz: np.ndarray) -> float:
    """Return the share of a scene's (N, 3) points that any of the `photos` shows."""
    xyz = _subsample(xyz)
    is_visible = [project_points(photo.frame, xyz).visible for photo in photos]
    return float(np.any(is_visible, axis=0).mean())


def _subsample(xyz: np.ndarray) -> np.ndarray:
    return xyz[:: 1 + len(xyz) // _MAX_PROJECTED_POINTS]
