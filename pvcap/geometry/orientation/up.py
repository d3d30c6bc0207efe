"""Find which way is up, by scoring how much a scan looks like a room on each of its six sides.

The six candidates for up are both ways along the scan's Manhattan axes: the three perpendicular
directions that most of its surfaces face. A prior, added to each score, favours the usual up axes.
"""

from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import voxel_downsample
from pvcap.geometry.orientation.axes import direction_name, rotation_to_z, snap_to_axis
from pvcap.geometry.orientation.sample import UniformSample
from pvcap.geometry.orientation.stacks import find_stack

# Priors and margins are in the units of `_room_score`.
_AXIS_PRIORS = {"z": 0.25, "y": 0.25, "x": 0.0}  # for the positive axes only
_OTHER_PRIOR = -0.25  # for a negative axis, or an oblique direction
_MIN_MARGIN = 0.2  # of the best direction over the second
_NARROW_ROOM_MARGIN = 0.7  # added, since a narrow room on its side still looks like a room
_TWO_USUAL_AXES_MARGIN = 0.25  # added, if y and z lead, since no prior then guards the choice
_TYPICAL_ROOM_SCORE = 1.4  # of a single room. The best score's shortfall is added to the margin.
_MAX_NARROW_ASPECT_RATIO = 1.6  # of a scan's second shortest side to its shortest

# For `find_manhattan_axes`. A seed is a normal that is tried as an axis.
_MAX_NORMALS = 4000
_MAX_SEED_NORMALS = 200
_MAX_DIRECTION_PAIRS = 300
_MIN_PARALLEL_COSINE = np.cos(np.radians(8))
_MAX_PERPENDICULAR_COSINE = 0.1

# For `_room_score`. The footprint is the cells of the floor plan that hold any point.
_MIN_ROOM_POINTS = 500
_MIN_AXIS_ALIGNED_FRACTION = 0.6  # of the points, on horizontal or vertical surfaces
_MIN_WALL_FRACTION = 0.05  # of the points
_MIN_FLOOR_COVERAGE = 0.12  # of the footprint
_MIN_ENCLOSED_COVERAGE = 0.25  # of the footprint, by the floor and by the ceiling alike
_MAX_FLOOR_HEIGHT_FRACTION = 0.1  # of the scan's height
_MIN_CEILING_HEIGHT_FRACTION = 0.9
_VOXELS_PER_FOOTPRINT_CELL = 3  # along a side
_MIN_HEIGHT_TO_WIDTH = 0.2  # a flatter scan scores no better


class _UpCandidate(NamedTuple):
    direction: np.ndarray
    room_score: float
    score_with_prior: float


def find_up(sample: UniformSample, scale: float | None = None) -> np.ndarray | None:
    """Estimate a scan's up direction.

    Args:
        sample: The scan's evenly spaced points and normals, in its file's frame.
        scale: The metres in one unit, if they are known. They help to recognise storeys.

    Returns:
        (3,) unit vector, snapped to one of the file's axes if it is near one. None if the scan
            does not look like a room any way up.

    Raises:
        PvcapError: If two directions are about as likely. The message does not name the file.
    """
    manhattan_axes = find_manhattan_axes(sample.normal)
    candidates = [
        _score_candidate(sample, up, scale) for axis in manhattan_axes for up in (axis, -axis)
    ]
    candidates.sort(key=lambda candidate: -candidate.score_with_prior)
    best, runner_up = candidates[:2]
    if best.room_score == -np.inf:
        return None

    required_margin = _MIN_MARGIN + max(_TYPICAL_ROOM_SCORE - best.room_score, 0)
    is_usual_axis = direction_name(best.direction) in _AXIS_PRIORS
    if not is_usual_axis and _is_narrow(sample, manhattan_axes):
        required_margin += _NARROW_ROOM_MARGIN
    if {direction_name(best.direction), direction_name(runner_up.direction)} == {"y", "z"}:
        required_margin += _TWO_USUAL_AXES_MARGIN
    is_close = best.score_with_prior - runner_up.score_with_prior < required_margin

    # The prior may settle a near tie, but must not overturn clear evidence.
    most_roomlike = max(candidates, key=lambda candidate: candidate.room_score)
    contradicts_geometry = most_roomlike.room_score - best.room_score > _MIN_MARGIN
    if is_close or contradicts_geometry:
        rival = runner_up if most_roomlike is best else most_roomlike
        raise PvcapError(
            f"{direction_name(best.direction)} or {direction_name(rival.direction)} could be up. "
            "Say which with --up."
        )
    return best.direction


def _score_candidate(sample: UniformSample, up: np.ndarray, scale: float | None) -> _UpCandidate:
    upright = sample.rotated(rotation_to_z(up))
    room_score = _room_score(upright)
    stack = find_stack(upright, scale)
    if stack is not None and stack.is_usual:
        room_score = max(room_score, float(np.mean([_room_score(part) for part in stack.storeys])))
    direction = snap_to_axis(up)
    prior = _AXIS_PRIORS.get(direction_name(direction), _OTHER_PRIOR)
    return _UpCandidate(direction, room_score, score_with_prior=room_score + prior)


def _is_narrow(sample: UniformSample, manhattan_axes: np.ndarray) -> bool:
    """Whether either of the scan's two shorter sides could be its height."""
    extent = np.ptp(sample.rotated(manhattan_axes).robust_bounds(), axis=0)
    shortest, second_shortest, _ = np.sort(extent)
    return bool(second_shortest < _MAX_NARROW_ASPECT_RATIO * shortest)


def find_manhattan_axes(normals: np.ndarray) -> np.ndarray:
    """Find the three perpendicular unit vectors that most (N, 3) `normals` follow, as rows."""
    normals = normals[:: 1 + len(normals) // _MAX_NORMALS].astype(float)
    seeds = normals[:: 1 + len(normals) // _MAX_SEED_NORMALS]

    # Each seed proposes the mean of the normals that are parallel to it, whichever way they face.
    cosines = seeds @ normals.T
    is_parallel = abs(cosines) > _MIN_PARALLEL_COSINE
    directions = (is_parallel * np.sign(cosines)) @ normals
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    votes = is_parallel.sum(axis=1)

    pairs = np.argwhere(abs(directions @ directions.T) < _MAX_PERPENDICULAR_COSINE)
    if not len(pairs):
        return np.eye(3)
    by_votes = np.argsort(-votes[pairs].sum(axis=1), kind="stable")
    pairs = pairs[by_votes[:: 1 + len(pairs) // _MAX_DIRECTION_PAIRS]]

    # The best pair, counting the surfaces that face along its third direction too.
    third_axes = np.cross(directions[pairs[:, 0]], directions[pairs[:, 1]])
    third_votes = (abs(third_axes @ normals.T) > _MIN_PARALLEL_COSINE).sum(axis=1)
    best_pair = (votes[pairs].sum(axis=1) + third_votes).argmax()
    first_axis = directions[pairs[best_pair, 0]]
    third_axis = third_axes[best_pair] / np.linalg.norm(third_axes[best_pair])
    return np.array([first_axis, np.cross(third_axis, first_axis), third_axis])


def _room_score(sample: UniformSample) -> float:
    """Score how much a scan looks like a room with z up, or return -inf if it cannot be one.

    A room has a floor under most of it, is fuller low down, and is wider than it is high.
    """
    bottom, top = sample.robust_bounds()[:, 2]
    is_horizontal = sample.horizontal_mask()
    is_vertical = sample.vertical_mask()
    if (
        len(sample.xyz) < _MIN_ROOM_POINTS
        or (is_horizontal | is_vertical).mean() < _MIN_AXIS_ALIGNED_FRACTION
        or is_vertical.mean() < _MIN_WALL_FRACTION
        or bottom == top
    ):
        return -np.inf

    height = (sample.xyz[:, 2] - bottom) / (top - bottom)  # from 0 to 1
    cell_size = _VOXELS_PER_FOOTPRINT_CELL * sample.voxel_size
    footprint_cells, cell_of_point = voxel_downsample(sample.xyz * [1, 1, 0], cell_size)

    def coverage(is_selected: np.ndarray) -> float:
        return len(np.unique(cell_of_point[is_selected])) / len(footprint_cells)

    floor_coverage = coverage(is_horizontal & (height < _MAX_FLOOR_HEIGHT_FRACTION))
    ceiling_coverage = coverage(is_horizontal & (height > _MIN_CEILING_HEIGHT_FRACTION))
    bottom_heaviness = 0.5 - height.mean()
    if min(floor_coverage, ceiling_coverage) > _MIN_ENCLOSED_COVERAGE:
        # Furniture hides the floor and not the ceiling, so in a scan that has both, coverage and
        # bottom-heaviness could favour upside down. Make them the same either way up.
        floor_coverage = max(floor_coverage, ceiling_coverage)
        bottom_heaviness = 0
    if floor_coverage < _MIN_FLOOR_COVERAGE:
        return -np.inf

    is_mid_height = (height > _MAX_FLOOR_HEIGHT_FRACTION) & (height < _MIN_CEILING_HEIGHT_FRACTION)
    is_furniture_top = is_horizontal & is_mid_height
    furniture_heights = height[is_furniture_top]
    furniture_lowness = 0.5 - furniture_heights.mean() if len(furniture_heights) else 0
    height_to_width = (top - bottom) / (cell_size * np.sqrt(len(footprint_cells)))
    return (
        floor_coverage
        + 3 * bottom_heaviness
        + 1.5 * furniture_lowness
        - 0.6 * np.log(max(height_to_width, _MIN_HEIGHT_TO_WIDTH))
    )
