"""Carrying each frame's grid of features to the points that it shows, and averaging over frames."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.sparse import csr_array

from pvcap.errors import PvcapError
from pvcap.geometry import transform_points
from pvcap.io.rgbd import Frame, Intrinsics, PosedFrames, project_points
from pvcap.io.rgbd.projection import measured_depths
from pvcap.scene import Scene

_POINTS_PER_BLOCK = 16_384  # whose features are interpolated at once

# A point is at an outline if the depth steps nearer by so much, within this angle of it.
_OUTLINE_RADIANS = 0.005
_OUTLINE_STEP_METRES = 0.03
_OUTLINE_RELATIVE_STEP = 0.02  # of the point's depth, added to that

# A frame trusts the signs of a scan's normals if this share of the points that pass face it.
_MIN_FACING_SHARE = 0.85
_MIN_FACING_COSINE = -0.1  # a little past edge-on, since normals are noisy

# For telling that frames belong to another scan, or to other coordinates.
_CHECKED_POINTS = 5000
_FLOATING_METRES = 0.15  # a point so far in front of the measured surface is in empty space
_MAX_FLOATING_SHARE = 0.3  # of the points that are either seen or floating


class PooledFeatures(NamedTuple):
    """The features of N points."""

    features: np.ndarray
    """(N, C) float16: the mean over the frames that see each point, or zeros if none does."""
    num_views: np.ndarray
    """(N,) int32: how many frames see each point."""


def pool_features(
    scene: Scene, frames: PosedFrames, grid_of: Callable[[Frame], np.ndarray], channels: int
) -> PooledFeatures:
    """Average, for each point, the features at its pixel in every frame that sees it.

    Only one frame's images are in memory at a time.

    Args:
        scene: The points.
        frames: The frames to use, in the coordinates of `scene.xyz`.
        grid_of: Gives (rows, columns, C) features that tile a frame's colour image.
        channels: C.

    Raises:
        PvcapError: If the frames' depth images contradict the points.
    """
    sums = np.zeros((len(scene.xyz), channels), np.float32)
    num_views = np.zeros(len(scene.xyz), np.int32)
    checked = slice(None, None, 1 + len(scene.xyz) // _CHECKED_POINTS)
    num_floating = 0
    for frame in frames:
        depth_image = frame.read_depth()
        num_floating += (
            _depth_gaps(frame, depth_image, scene.xyz[checked]) > _FLOATING_METRES
        ).sum()
        rows, pixels = _seen_points(frame, depth_image, scene)
        if not len(rows):
            continue
        grid = grid_of(frame)
        num_views[rows] += 1
        for first in range(0, len(rows), _POINTS_PER_BLOCK):
            block = slice(first, first + _POINTS_PER_BLOCK)
            sums[rows[block]] += _interpolate(grid, pixels[block], frame.colour_camera)

    num_sightings = num_floating + num_views[checked].sum()
    if not num_views.any() or num_floating > _MAX_FLOATING_SHARE * num_sightings:
        raise PvcapError(
            f"{frames.path}: its depth images do not show the points of {scene.name}. "
            "The poses must be in the coordinates and units of the scan's own file."
        )
    sums /= np.maximum(num_views, 1)[:, None].astype(np.float32)
    return PooledFeatures(sums.astype(np.float16), num_views)


def _seen_points(
    frame: Frame, depth_image: np.ndarray, scene: Scene
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the M points that the frame sees, and their (M, 2) pixels in its colour image."""
    projection = project_points(frame, scene.xyz, depth_image=depth_image)
    rows = np.flatnonzero(projection.visible)

    # Beside the outline of something nearer, a point's pixel may miss what hides the point.
    steps = -_depth_gaps(frame, _nearest_around(depth_image, frame.depth_camera), scene.xyz[rows])
    rows = rows[steps < _OUTLINE_STEP_METRES + _OUTLINE_RELATIVE_STEP * projection.depth[rows]]

    # The far side of a thin panel is within the depth test's tolerance. Only its normals tell.
    if scene.normal is not None and len(rows):
        to_camera = frame.camera_to_world[:3, 3] - scene.xyz[rows]
        cosines = (to_camera * scene.normal[rows]).sum(axis=1) / np.linalg.norm(to_camera, axis=1)
        is_facing = cosines > _MIN_FACING_COSINE
        if is_facing.mean() >= _MIN_FACING_SHARE:
            rows = rows[is_facing]
    return rows, projection.pixels[rows]


def _nearest_around(depth_image: np.ndarray, camera: Intrinsics) -> np.ndarray:
    """The least depth around each pixel. It is 0 beside a hole, since outlines often are holes."""
    size = 1 + 2 * max(1, round(_OUTLINE_RADIANS * camera.fx))
    nearest = minimum_filter(depth_image, size)
    is_sparse = 2 * np.count_nonzero(nearest) < np.count_nonzero(depth_image)
    if is_sparse:  # as from a lidar, whose holes mean nothing
        return minimum_filter(np.where(depth_image > 0, depth_image, np.inf), size)
    return nearest


def _depth_gaps(frame: Frame, depth_image: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """(N,) the metres by which each point is nearer than its pixel's depth, or NaN without one."""
    in_camera = transform_points(np.ascontiguousarray(xyz), np.linalg.inv(frame.camera_to_world))
    return measured_depths(frame.depth_camera, depth_image, in_camera) - in_camera[:, 2]


def _interpolate(grid: np.ndarray, pixels: np.ndarray, camera: Intrinsics) -> np.ndarray:
    """(M, C): a grid that tiles the camera's image, sampled bilinearly at (M, 2) `pixels`."""
    num_rows, num_columns, channels = grid.shape
    size = np.array([num_columns, num_rows])
    position = ((pixels + 0.5) * size / [camera.width, camera.height] - 0.5).clip(0, size - 1)
    low = position.astype(np.intp)
    high = np.minimum(low + 1, size - 1)
    fraction = (position - low).astype(np.float32)
    corners = [(low, 1 - fraction), (high, fraction)]
    cells = [y[:, 1] * num_columns + x[:, 0] for x, _ in corners for y, _ in corners]
    weights = [x[:, 0] * y[:, 1] for _, x in corners for _, y in corners]
    row_starts = 4 * np.arange(len(pixels) + 1)
    matrix = csr_array(
        (np.column_stack(weights).ravel(), np.column_stack(cells).ravel(), row_starts),
        shape=(len(pixels), num_rows * num_columns),
    )
    return matrix @ grid.reshape(-1, channels)
