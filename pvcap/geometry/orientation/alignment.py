"""Find the small rotations that level a scan's floor and put its walls along the axes."""

import numpy as np

from pvcap.geometry.orientation.axes import smallest_rotation_to_z
from pvcap.geometry.orientation.sample import ROBUST_MIN_MAX_PERCENTILES, UniformSample

_MIN_CORRECTION_RADIANS = np.radians(1)  # a smaller error is left as it is
# Each estimate is refined several times, from the normals within a narrowing tolerance of it.
_TILT_TOLERANCES_DEGREES = (25, 15, 8, 4, 4)
_YAW_TOLERANCES_DEGREES = (8, 5, 3, 3)
_MIN_FLOOR_FRACTION = 0.03  # of all points
_YAW_HISTOGRAM_BINS = 36  # over a quarter turn of the walls' azimuth
# A wall point is aligned if its normal is within the tolerance of the estimated wall directions.
_MIN_ALIGNED_WALL_POINTS = 50
_MIN_ALIGNED_WALL_FRACTION = 0.12  # of the points on vertical surfaces


def find_tilt(upright: UniformSample, min_radians: float = _MIN_CORRECTION_RADIANS) -> np.ndarray:
    """Estimate the smallest rotation that makes the floor horizontal and the walls vertical.

    The ceiling is ignored, since it may slope.

    Args:
        upright: The scan's evenly spaced points and normals, rotated so that z is roughly up.
        min_radians: A smaller tilt is left as it is. By default, one degree.

    Returns:
        (3, 3) rotation matrix. It is the identity if the tilt is that small, or if too little
            floor is seen.
    """
    up = np.array([0.0, 0, 1])
    for degrees in _TILT_TOLERANCES_DEGREES:
        tolerance = np.radians(degrees)
        cosines = abs(upright.normal @ up)
        heights = upright.xyz @ up
        mid_height = np.mean(np.percentile(heights, ROBUST_MIN_MAX_PERCENTILES))
        is_in_lower_half = heights < mid_height
        floor_normals = upright.normal[is_in_lower_half & (cosines > np.cos(tolerance))]
        wall_normals = upright.normal[cosines < np.sin(tolerance)]
        if len(floor_normals) < _MIN_FLOOR_FRACTION * len(cosines):
            return np.eye(3)
        # The top eigenvector is most along the floor's normals, and least along the walls'.
        scatter = floor_normals.T @ floor_normals - wall_normals.T @ wall_normals
        _, eigenvectors = np.linalg.eigh(scatter)
        up = eigenvectors[:, -1]
        up *= np.sign(up[2])
    tilt = np.arccos(up[2].clip(max=1))
    return smallest_rotation_to_z(up) if tilt >= min_radians else np.eye(3)


def find_yaw(levelled: UniformSample) -> float:
    """Estimate the rotation about z that puts most walls along the x and y axes.

    Args:
        levelled: The scan, rotated so that its floor is horizontal.

    Returns:
        The angle in radians, within 45 degrees either way. It is 0 if that is under a degree, or
            if the walls share no direction.
    """
    normal_x, normal_y, _ = levelled.normal[levelled.vertical_mask()].T
    # As unit complex numbers at four times the azimuth, walls at right angles coincide.
    phases = np.exp(4j * np.arctan2(normal_y, normal_x))
    counts, bin_edges = np.histogram(np.angle(phases), _YAW_HISTOGRAM_BINS, (-np.pi, np.pi))
    # Start from the edge between the fullest two adjacent bins, as a peak may straddle an edge.
    adjacent_pair_counts = counts + np.roll(counts, 1)
    peak = np.exp(1j * bin_edges[adjacent_pair_counts.argmax()])
    for degrees in _YAW_TOLERANCES_DEGREES:
        is_aligned = abs(np.angle(phases / peak)) < 4 * np.radians(degrees)
        if is_aligned.sum() < _MIN_ALIGNED_WALL_POINTS:
            return 0.0
        peak = phases[is_aligned].mean()
    yaw = -float(np.angle(peak)) / 4
    if abs(yaw) >= _MIN_CORRECTION_RADIANS and is_aligned.mean() > _MIN_ALIGNED_WALL_FRACTION:
        return yaw
    return 0.0
