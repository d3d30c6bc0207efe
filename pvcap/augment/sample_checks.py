"""Checks that another program's sample has the units, axes and labels that the mixer assumes."""

import re
from contextlib import suppress

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry.orientation import UniformSample, direction_name, find_up
from pvcap.scene import Scene

_ORIENTATION_POINTS = 20_000  # the most points that units and axes are judged by
_MAX_HEIGHT_METRES = 50
_MIN_FLOOR_POINTS = 100  # for a level, labelled floor to show that z is up
_MIN_UP_COSINE = 0.7  # between the estimated up and z: about 45 degrees

_LABEL_POINTS = 2000  # the most points that labels are judged by
_GROUND_BAND_METRES = 0.15  # above the lowest points
_CELL_METRES = 0.5  # the side of a cell of the coarse floor plan
# Low points look like a floor if they cover this many cells, and this share of the scene's cells.
_MIN_FLOOR_CELLS = 12
_MIN_FLOOR_CELL_SHARE = 0.4
_MIN_FLOOR_POINT_SHARE = 0.1  # of all points for a seeming floor, of low ones for a labelled one
# The names of labels that a floor's points may rightly have.
_MAY_COVER_A_FLOOR = re.compile(
    "floor|ground|mat|rug|carpet|stair|platform|other|object|clutter", re.I
)


def check_units_and_up(scene: Scene) -> None:
    """Check that a scene is in metres with z up. Where that is unclear, it is taken on trust.

    Args:
        scene: The sample to paste into.

    Raises:
        PvcapError: If the scene is far too large, or clearly has another axis up.
    """
    stride = len(scene.xyz) // _ORIENTATION_POINTS + 1
    xyz = scene.xyz[::stride]
    height = np.ptp(np.percentile(xyz, (1, 99), axis=0), axis=0).min()  # the shortest side
    if height > _MAX_HEIGHT_METRES:
        raise PvcapError(f"{scene.name}: is over {height:,.0f} high, so it is not in metres.")

    floor_xyz = xyz[np.isin(scene.semantic[::stride], scene.label_set.floor)]
    up = None
    with suppress(PvcapError):
        if len(floor_xyz) < _MIN_FLOOR_POINTS or _is_steep(floor_xyz):
            up = find_up(UniformSample.from_points(xyz))
    if up is not None and up[2] < _MIN_UP_COSINE:
        raise PvcapError(f"{scene.name}: has {direction_name(up)} up. Turn it so that z is up.")


def _is_steep(xyz: np.ndarray) -> bool:
    """Return whether the plane through some points is over 45 degrees from level."""
    _, eigenvectors = np.linalg.eigh(np.cov(xyz.T))
    normal = eigenvectors[:, 0]
    return normal[2] ** 2 < 0.5


def check_label_numbering(scene: Scene, db_path: object) -> bool:
    """Check that a scene's labels are the database's, by the label of its lowest points.

    With labels from another numbering, the floor seems to be a wall or a chair.

    Args:
        scene: The sample to paste into.
        db_path: The database's path, for the error message.

    Returns:
        True if the labels are confirmed or there are none, and False if this scene cannot tell.

    Raises:
        PvcapError: If the floor has the label of something that is no floor.
    """
    label_set = scene.label_set
    stride = len(scene.xyz) // _LABEL_POINTS + 1
    xyz = scene.xyz[::stride]
    semantic = scene.semantic[::stride]
    is_low = xyz[:, 2] < np.quantile(xyz[:, 2], 0.02) + _GROUND_BAND_METRES
    ground_label = int(np.bincount(semantic[is_low] + 1).argmax()) - 1  # the commonest, or -1
    if ground_label in label_set.floor or (scene.semantic == label_set.no_label).all():
        return True
    if not label_set.floor or ground_label in (-1, label_set.no_label):
        return False

    name = label_set.labels[ground_label]
    is_ground = is_low & (semantic == ground_label)
    # A wall's foot is as low and as long, but covers little of the plan.
    min_cells = max(_MIN_FLOOR_CELL_SHARE * _count_cells(xyz), _MIN_FLOOR_CELLS)
    is_like_a_floor = (
        _count_cells(xyz[is_ground]) > min_cells and is_ground.mean() > _MIN_FLOOR_POINT_SHARE
    )
    has_floor = np.isin(semantic[is_low], label_set.floor).mean() > _MIN_FLOOR_POINT_SHARE
    if is_like_a_floor and not has_floor and not _MAY_COVER_A_FLOOR.search(name):
        raise PvcapError(
            f"{scene.name}: its floor has the label {ground_label}, which in {db_path} is "
            f"'{name}'. Say what its labels mean with label_map, or paste before they are mapped."
        )
    return False


def _count_cells(xyz: np.ndarray) -> int:
    """Count the cells of a coarse floor plan that have points."""
    cells = xyz[:, :2] // _CELL_METRES
    return len(np.unique(cells @ [1, 1e4]))  # one number for each cell
