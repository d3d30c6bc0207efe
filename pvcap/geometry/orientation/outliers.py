"""Find the points of a cloud that lie far from the scanned surfaces."""

import numpy as np

from pvcap.geometry import voxel_downsample

_MIN_POINTS = 1000  # with fewer, every point is kept
_MAX_SAMPLE_POINTS = 500_000
# The core is the box between these percentiles on each axis. Its size is its longest side.
_CORE_PERCENTILES = (5, 95)
_MAX_DISTANCE_IN_CORE_SIZES = 20  # from the core, for a point to count as dense
_VOXELS_PER_CORE_SIZE = 12
_MAX_SPARSE_VOXEL_POINTS = 3  # a voxel with more points is always dense
_CORE_SIZE_IN_MARGINS = 40  # a margin is added round the dense points' box


def inlier_mask(xyz: np.ndarray) -> np.ndarray:
    """Mark the points that lie within the bounding box of the cloud's dense parts.

    Repeated points at exactly (0, 0, 0) are outliers too: sensors write them for no return.

    Args:
        xyz: (N, 3) finite positions, in any units.

    Returns:
        (N,) bool, false for the outliers.
    """
    is_zero = (xyz[:, 0] == 0) & (xyz[:, 1] == 0) & (xyz[:, 2] == 0)
    is_inlier = ~is_zero if is_zero.sum() > 1 else np.ones(len(xyz), bool)
    sample = xyz[is_inlier][:: 1 + len(xyz) // _MAX_SAMPLE_POINTS].astype(np.float64)
    if len(sample) < _MIN_POINTS:
        return np.ones(len(xyz), bool)

    # The units are unknown, so every length is relative to the size of the cloud's core.
    low, high = np.percentile(sample, _CORE_PERCENTILES, axis=0)
    core_size = (high - low).max() or 1.0
    max_distance = _MAX_DISTANCE_IN_CORE_SIZES * core_size
    sample = sample[((sample > low - max_distance) & (sample < high + max_distance)).all(axis=1)]

    _, voxel_of_point = voxel_downsample(sample - low, core_size / _VOXELS_PER_CORE_SIZE)
    density = np.bincount(voxel_of_point)[voxel_of_point]
    dense_points = sample[density > min(_MAX_SPARSE_VOXEL_POINTS, np.median(density) / 10)]

    margin = core_size / _CORE_SIZE_IN_MARGINS
    for column, dense_column in zip(xyz.T, dense_points.T, strict=True):
        is_inlier &= (column > dense_column.min() - margin) & (column < dense_column.max() + margin)
    return is_inlier
