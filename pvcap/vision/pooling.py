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

# A point is hidden if it lies this far behind the depth at its pixel. A scan's own error needs some
# tolerance. It is half of that in front, where nothing can hide the point.
_MAX_BEHIND_METRES = 0.015
_MAX_RELATIVE_BEHIND = 0.005  # of the point's depth, added to that

# A point is at an outline if the depth steps nearer by so much, within this angle of it.
_OUTLINE_RADIANS = 0.005
_OUTLINE_STEP_METRES = 0.02
_OUTLINE_RELATIVE_STEP = 0.015  # of the point's depth, added to that

# The signs of a scan's normals are trusted if this share of the points that pass a depth test face
# their camera. It is counted over all frames, since a thin panel can fill any one of them.
_MIN_FACING_SHARE = 0.8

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
    has_signed_normals = _check_frames(scene, frames)
    normal = scene.normal if has_signed_normals else None
    sums = np.zeros((len(scene.xyz), channels), np.float32)
    num_views = np.zeros(len(scene.xyz), np.int32)
    for frame in frames:
        rows, pixels = _seen_points(frame, scene.xyz, normal)
        if not len(rows):
            continue
        grid = grid_of(frame)
        num_views[rows] += 1
        for first in range(0, len(rows), _POINTS_PER_BLOCK):
            block = slice(first, first + _POINTS_PER_BLOCK)
            sums[rows[block]] += _interpolate(grid, pixels[block], frame.colour_camera)
    sums /= np.maximum(num_views, 1)[:, None].astype(np.float32)
    return PooledFeatures(sums.astype(np.float16), num_views)


def _check_frames(scene: Scene, frames: PosedFrames) -> bool:
    """Refuse frames that contradict a scene. Return whether its normals face their cameras."""
    checked = slice(None, None, 1 + len(scene.xyz) // _CHECKED_POINTS)
    xyz = scene.xyz[checked]
    num_visible = 0
    num_floating = 0
    num_facing = 0
    for frame in frames:
        depth_image = frame.read_depth()
        is_visible = project_points(frame, xyz, depth_image=depth_image).visible
        num_visible += is_visible.sum()
        num_floating += (_depth_behind(frame, depth_image, xyz) < -_FLOATING_METRES).sum()
        if scene.normal is not None:
            num_facing += (is_visible & _faces_camera(frame, xyz, scene.normal[checked])).sum()
    if not num_visible or num_floating > _MAX_FLOATING_SHARE * (num_visible + num_floating):
        raise PvcapError(
            f"{frames.path}: its depth images do not show the points of {scene.name}. "
            "The poses must be in the coordinates and units of the scan's own file."
        )
    return num_facing >= _MIN_FACING_SHARE * num_visible


def _seen_points(
    frame: Frame, xyz: np.ndarray, normal: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the M points that the frame sees, and their (M, 2) pixels in its colour image."""
    depth_image = frame.read_depth()
    projection = project_points(frame, xyz, depth_image=depth_image)
    rows = np.flatnonzero(projection.visible)
    xyz = xyz[rows]
    depth = projection.depth[rows]

    behind_pixel = _depth_behind(frame, depth_image, xyz)
    is_seen = behind_pixel < _MAX_BEHIND_METRES + _MAX_RELATIVE_BEHIND * depth

    # Beside the outline of something nearer, a point's pixel may miss what hides the point.
    behind_neighbours = _depth_behind(frame, _nearest_around(depth_image, frame.depth_camera), xyz)
    is_seen &= behind_neighbours < _OUTLINE_STEP_METRES + _OUTLINE_RELATIVE_STEP * depth

    # The far side of a thin panel is within the depth test's tolerance. Only its normals tell.
    if normal is not None:
        is_seen &= _faces_camera(frame, xyz, normal[rows])
    rows = rows[is_seen]
    return rows, projection.pixels[rows]


def _faces_camera(frame: Frame, xyz: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(N,) whether each point's normal points to the camera's side of its surface."""
    to_camera = frame.camera_to_world[:3, 3] - xyz
    return (to_camera * normal).sum(axis=1) > 0


def _nearest_around(depth_image: np.ndarray, camera: Intrinsics) -> np.ndarray:
    """The least depth around each pixel. It is 0 beside a hole, since outlines often are holes."""
    size = 1 + 2 * max(1, round(_OUTLINE_RADIANS * camera.fx))
    nearest = minimum_filter(depth_image, size)
    is_sparse = 2 * np.count_nonzero(nearest) < np.count_nonzero(depth_image)
    if is_sparse:  # as from a lidar, whose holes mean nothing
        return minimum_filter(np.where(depth_image > 0, depth_image, np.inf), size)
    return nearest


def _depth_behind(frame: Frame, depth_image: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """(N,) the metres by which each point is beyond its pixel's depth, or NaN without one."""
    in_camera = transform_points(np.ascontiguousarray(xyz), np.linalg.inv(frame.camera_to_world))
    return in_camera[:, 2] - measured_depths(frame.depth_camera, depth_image, in_camera)


def _interpolate(grid: np.ndarray, pixels: np.ndarray, camera: Intrinsics) -> np.ndarray:
    """(M, C): a grid that tiles the camera's image, sampled bilinearly at (M, 2) `pixels`."""
    num_rows, num_columns, channels = grid.shape
    size = np.array([num_columns, num_rows])
    position = ((pixels + 0.5) * size / [camera.width, camera.height] - 0.5).clip(0, size - 1)
    low = position.astype(np.intp)
    high = np.minimum(low + 1, size - 1)
    fraction = (position - low).astype(np.float32)
    cells = []
    weights = []
    for column, column_weight in ((low[:, 0], 1 - fraction[:, 0]), (high[:, 0], fraction[:, 0])):
        for row, row_weight in ((low[:, 1], 1 - fraction[:, 1]), (high[:, 1], fraction[:, 1])):
            cells.append(row * num_columns + column)
            weights.append(column_weight * row_weight)
    row_starts = 4 * np.arange(len(pixels) + 1)
    matrix = csr_array(
        (np.column_stack(weights).ravel(), np.column_stack(cells).ravel(), row_starts),
        shape=(len(pixels), num_rows * num_columns),
    )
    return matrix @ grid.reshape(-1, channels)
