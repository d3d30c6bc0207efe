"""Sightings: the regions of photos that may show something, each with a place in the scene."""

from typing import NamedTuple, Self

import numpy as np

from pvcap.geometry import box_from_min_max, nms, transform_points
from pvcap.photos.encoders import Regions
from pvcap.photos.photo import Photo

_MIN_OBJECTNESS = -4.0  # a logit
_MAX_IOU = 0.6
_MAX_PER_PHOTO = 150
_MIN_SIDE = 0.005  # as a fraction of the photo's
_BORDER = 0.008  # a region that comes within this fraction of the photo's edge is cut off

# Dark and shiny things return no depth. So the window that gives a region's depth grows, as a
# multiple of its sides, until enough of it was measured.
_DEPTH_WINDOWS = (0.5, 1.0, 1.5)
_MIN_MEASURED_SHARE = 0.25
_DEPTH_QUANTILE = 0.35  # below the median, since the background shows round a thing


class Sightings(NamedTuple):
    """S sightings. Every field has a row for each."""

    photos: np.ndarray
    """(S,) the photo that each is in."""
    rectangles: np.ndarray
    """(S, 4) as in `Regions`."""
    weights: np.ndarray
    """(S, D + 1) as in `Regions`."""
    objectness: np.ndarray
    """(S,) the highest logit that any common noun has."""
    centres: np.ndarray
    """(S, 3) in metres, in the scene's frame."""
    extents: np.ndarray
    """(S, 2) the width and height across the view, in metres."""
    depths: np.ndarray
    """(S,) metres from the camera."""

    @property
    def diagonals(self) -> np.ndarray:
        """(S,) the size across the view, in metres."""
        return np.hypot(*self.extents.T)

    @property
    def is_cut_off(self) -> np.ndarray:
        """(S,) whether each reaches its photo's edge."""
        return (abs(self.rectangles - 0.5) > 0.5 - _BORDER).any(axis=1)

    def prefer_whole(self, rows: np.ndarray) -> np.ndarray:
        """Return those of the `rows` that are not cut off, or all of them if each one is."""
        is_whole = ~self.is_cut_off[rows]
        return rows[is_whole] if is_whole.any() else rows

    def median_place(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the median (3,) centre and (2,) extent of the sightings at these `rows`."""
        return np.median(self.centres[rows], axis=0), np.median(self.extents[rows], axis=0)

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """The sightings of all the `parts`, of which there is at least one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def lift_regions(photo: Photo, number: int, regions: Regions, nouns: np.ndarray) -> Sightings:
    """Place a photo's likeliest regions in the scene.

    Args:
        photo: The photo.
        number: Its row among the scan's photos.
        regions: All that the region model proposed in it.
        nouns: (T, D + 1) the embeddings of common nouns.
    """
    objectness = (regions.weights @ nouns.T).max(axis=1)
    lows, highs = np.split(regions.rectangles, 2, axis=1)
    is_likely = (objectness > _MIN_OBJECTNESS) & (highs - lows > _MIN_SIDE).all(axis=1)
    rows = np.flatnonzero(is_likely)
    # As slabs of one thickness, rectangles keep their IoU.
    slabs = box_from_min_max(
        np.insert(lows[rows], 2, 0, axis=1), np.insert(highs[rows], 2, 1, axis=1)
    )
    kept = nms(slabs, objectness[rows], np.zeros(len(rows)), _MAX_IOU)
    rows = rows[kept[:_MAX_PER_PHOTO]]

    depths = np.array([_depth_of(photo.depth, regions.rectangles[row]) for row in rows])
    rows = rows[depths > 0]
    depths = depths[depths > 0]
    pixels = (lows[rows] + highs[rows]) / 2 * photo.size - 0.5
    sides = (highs[rows] - lows[rows]) * photo.size
    return Sightings(
        photos=np.full(len(rows), number),
        rectangles=regions.rectangles[rows],
        weights=regions.weights[rows],
        objectness=objectness[rows],
        centres=transform_points(photo.camera.unproject(pixels, depths), photo.pose),
        extents=sides / [photo.camera.fx, photo.camera.fy] * depths[:, None],
        depths=depths,
    )


def _depth_of(depth_image: np.ndarray, rectangle: np.ndarray) -> float:
    """The depth of what a rectangle shows, or 0 if too little near it was measured."""
    low, high = rectangle.reshape(2, 2) * depth_image.shape[::-1]
    for window in _DEPTH_WINDOWS:
        half_sides = window * (high - low) / 2
        left, top = np.floor((low + high) / 2 - half_sides).clip(0).astype(int)
        right, bottom = np.ceil((low + high) / 2 + half_sides).astype(int)
        depths = depth_image[top:bottom, left:right]
        if np.count_nonzero(depths) > _MIN_MEASURED_SHARE * depths.size:
            return float(np.quantile(depths[depths > 0], _DEPTH_QUANTILE, method="lower"))
    return 0.0
