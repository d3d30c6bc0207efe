"""Check that a capture's frames show the same surfaces in the same places.

They do not if its poses are inverted, follow another convention, or are in other units than its
depths. Such frames would fuse into a fog.
"""

import numpy as np
from scipy.spatial import KDTree

from pvcap.errors import PvcapError
from pvcap.geometry import transform_points
from pvcap.io.rgbd.coverage import distinct_views, sample_surface, view_vectors
from pvcap.io.rgbd.frames import Frame, PosedFrames
from pvcap.io.rgbd.projection import measured_depths

_NUM_PAIRS = 12
_MIN_PAIR_DISTANCE_METRES = 0.6  # between two views. Nearer ones agree under any convention.
_TOLERANCE_METRES = 0.05
_RELATIVE_TOLERANCE = 0.03  # of the depth
_MIN_COMPARED_POINTS = 1000  # with fewer, the frames overlap too little to tell
_MAX_CONFLICT_FRACTION = 0.3
# Cameras are implausibly far apart if, of enough frames, most have no other within this distance.
_MAX_CAMERA_GAP_METRES = 4.0
_MIN_FRAMES_FOR_GAP = 10


def conflict_fraction(frames: PosedFrames) -> float:
    """Measure how far pairs of `frames` with neighbouring views contradict each other.

    Returns:
        Of the points of one frame that the other should see, the fraction that it sees through.
            It is 0 if there are too few such points.
    """
    poses = frames.poses
    views = view_vectors(poses)
    counts = np.zeros(2, int)
    for row in distinct_views(poses, _NUM_PAIRS):
        distances = np.linalg.norm(views - views[row], axis=1)
        distances[distances < _MIN_PAIR_DISTANCE_METRES] = np.inf
        if np.isfinite(distances).any():
            pair = [(frames[k], frames[k].read_depth()) for k in (row, int(distances.argmin()))]
            counts += _compare(*pair[0], *pair[1])
            counts += _compare(*pair[1], *pair[0])
    num_agreeing, num_conflicting = counts
    total = num_agreeing + num_conflicting
    return float(num_conflicting / total) if total >= _MIN_COMPARED_POINTS else 0.0


def check_agreement(frames: PosedFrames) -> None:
    """Raise a `PvcapError` if the `frames` contradict each other too much to be fused."""
    if len(frames) >= _MIN_FRAMES_FOR_GAP:
        eyes = frames.poses[:, :3, 3]
        gap = np.median(KDTree(eyes).query(eyes, k=[2])[0])
        if gap > _MAX_CAMERA_GAP_METRES:
            raise PvcapError(
                f"{frames.path}: its cameras are typically {gap:,.0f} m from the nearest other. "
                "Give the poses in metres."
            )
    fraction = conflict_fraction(frames)
    if fraction > _MAX_CONFLICT_FRACTION:
        raise PvcapError(
            f"{frames.path}: its frames contradict each other at {fraction:.0%} of their shared "
            "points. Check that the poses lead from the camera to the world, have this layout's "
            "camera axes, and are in metres, and that the depths are in millimetres."
        )


def _compare(
    frame: Frame, depth_image: np.ndarray, other: Frame, other_depth_image: np.ndarray
) -> tuple[int, int]:
    """Count the points of a frame that the other sees, and those that it sees through."""
    to_other = np.linalg.inv(other.camera_to_world) @ frame.camera_to_world
    in_other = transform_points(sample_surface(frame.depth_camera, depth_image), to_other)
    measured = measured_depths(other.depth_camera, other_depth_image, in_other)
    gaps = (measured - in_other[:, 2]) / (_TOLERANCE_METRES + _RELATIVE_TOLERANCE * measured)
    return int((abs(gaps) <= 1).sum()), int((gaps > 1).sum())
