"""Things: the sightings from several photos that agree in place, size and looks."""

from collections.abc import Sequence

import numpy as np

from pvcap.geometry import bounding_box
from pvcap.photos.photo import Photo
from pvcap.photos.sightings import Sightings

# Two sightings of one thing may lie apart by a share of its diagonal, plus a share of their depth.
_OFFSET_PER_DIAGONAL = 0.3
_OFFSET_PER_DEPTH = 0.04
_MAX_SIZE_RATIO = 1.6
_MIN_SIMILARITY = 0.5  # the cosine between their embeddings
_CUT_OFF_PENALTY = 2.0  # on the objectness

_SAME_PLACE = 0.4  # of the larger diagonal: two things with nearer centres are in one place

_VOTES = 3  # a thing's logit is the mean of so many of its best sightings'
_MISSING_VOTE_PENALTY = 1.5

_MAX_CARVING_VIEWS = 8
_MIN_CARVING_SHARE = 0.7  # of the views that have a point in sight, those that must enclose it
_REACH_PER_DIAGONAL = 0.55  # a thing's points are no farther from its centre
_MIN_POINTS = 20
_MIN_SIDE_METRES = 0.02


def group_sightings(sightings: Sightings) -> list[np.ndarray]:
    """Group `sightings` into things, greedily from the clearest.

    Returns:
        For each thing, the rows of its sightings: at most one from each photo, the clearest first.
    """
    embeddings = sightings.weights[:, :-1]
    embeddings = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    diagonals = sightings.diagonals
    reach = _OFFSET_PER_DIAGONAL * diagonals + _OFFSET_PER_DEPTH * sightings.depths
    clarity = sightings.objectness - _CUT_OFF_PENALTY * sightings.is_cut_off
    is_free = np.ones(len(clarity), bool)
    things = []
    for seed in np.argsort(-clarity, kind="stable"):
        if not is_free[seed]:
            continue
        rows = np.flatnonzero(is_free)
        offsets = np.linalg.norm(sightings.centres[rows] - sightings.centres[seed], axis=1)
        offsets /= np.maximum(reach[rows], reach[seed])
        is_near = offsets < 1
        rows = rows[is_near]
        # Each mismatch is 1 at its limit.
        mismatches = np.array(
            [
                offsets[is_near],
                abs(np.log(diagonals[rows] / diagonals[seed])) / np.log(_MAX_SIZE_RATIO),
                (1 - embeddings[rows] @ embeddings[seed]) / (1 - _MIN_SIMILARITY),
            ]
        )
        is_alike = mismatches.max(axis=0) < 1
        closest_first = np.argsort(mismatches.sum(axis=0)[is_alike], kind="stable")
        rows = rows[is_alike][closest_first]
        _, closest_in_photo = np.unique(sightings.photos[rows], return_index=True)
        rows = rows[closest_in_photo]
        is_free[rows] = False
        things.append(rows[np.argsort(-clarity[rows], kind="stable")])
    return things


def pool_logits(logits: np.ndarray, things: Sequence[np.ndarray]) -> np.ndarray:
    """Give each of the `things` one logit from its sightings' (S,) `logits`.

    A thing that few photos show gets less, since one photo may mislead.
    """
    pooled = np.empty(len(things))
    for thing, rows in enumerate(things):
        best = np.sort(logits[rows])[-_VOTES:]
        pooled[thing] = best.mean() - _MISSING_VOTE_PENALTY * (1 - len(best) / _VOTES)
    return pooled


def share_place(sightings: Sightings, rows: np.ndarray, other_rows: np.ndarray) -> bool:
    """Tell whether two things, with these `rows` and `other_rows` of `sightings`, overlap much."""
    centre, extent = sightings.median_place(rows)
    other_centre, other_extent = sightings.median_place(other_rows)
    diagonal = np.linalg.norm([extent, other_extent], axis=1).max()
    return bool(np.linalg.norm(centre - other_centre) < _SAME_PLACE * diagonal)


def carve(
    xyz: np.ndarray, photos: Sequence[Photo], sightings: Sightings, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find a thing's box and points, as those that fall in its regions from most sides.

    Args:
        xyz: (N, 3) the scene's points.
        photos: The scan's photos.
        sightings: All the sightings in them.
        rows: The thing's, the clearest first.

    Returns:
        Its (6,) centre and size, and the rows of its points. A thing with few points, such as one
        of glass, gets the box that its regions suggest.
    """
    rows = sightings.prefer_whole(rows)[:_MAX_CARVING_VIEWS]
    centre, (width, height) = sightings.median_place(rows)
    reach = _REACH_PER_DIAGONAL * np.hypot(width, height)
    points = np.flatnonzero(np.linalg.norm(xyz - centre, axis=1) < reach)

    num_in_sight = np.zeros(len(points))
    num_enclosing = np.zeros(len(points))
    for row in rows:
        positions = photos[sightings.photos[row]].locate(xyz[points])
        low, high = sightings.rectangles[row].reshape(2, 2)
        num_in_sight += ((positions >= 0) & (positions <= 1)).all(axis=1)
        num_enclosing += ((positions >= low) & (positions <= high)).all(axis=1)
    points = points[num_enclosing > _MIN_CARVING_SHARE * num_in_sight]

    box = np.array([*centre, width, width, height])
    if len(points) >= _MIN_POINTS:
        box = bounding_box(xyz[points]).astype(float)
    box[3:] = box[3:].clip(_MIN_SIDE_METRES)
    return box, points
