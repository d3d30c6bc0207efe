"""Carrying each frame's grid of features to the points that it shows, and averaging over frames."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pvcap.errors import PvcapError
from pvcap.geometry import transform_points
from pvcap.io.rgbd import Frame, Intrinsics, PosedFrames, project_points
from pvcap.scene import Scene

_POINTS_PER_BLOCK = 16_384  # whose features are interpolated at once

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
        num_floating += _count_floating(frame, depth_image, scene.xyz[checked])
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
    """The rows of the M points that the frame sees, and their (M, 2) pixels in its colour image.

    The far side of a thin panel is within the depth test's tolerance, so only its normals tell.
    """
    projection = project_points(frame, scene.xyz, depth_image=depth_image)
    rows = np.flatnonzero(projection.visible)
    if scene.normal is not None and len(rows):
        to_camera = frame.camera_to_world[:3, 3] - scene.xyz[rows]
        cosines = (to_camera * scene.normal[rows]).sum(axis=1) / np.linalg.norm(to_camera, axis=1)
        is_facing = cosines > _MIN_FACING_COSINE
        if is_facing.mean() >= _MIN_FACING_SHARE:
            rows = rows[is_facing]
    return rows, projection.pixels[rows]


def _count_floating(frame: Frame, depth_image: np.ndarray, xyz: np.ndarray) -> int:
    """How many of the points the camera saw straight through."""
    in_camera = transform_points(np.ascontiguousarray(xyz), np.linalg.inv(frame.camera_to_world))
    pixels = frame.depth_camera.project(in_camera)
    is_inside = frame.depth_camera.contains(pixels)
    columns, rows = np.rint(pixels[is_inside]).astype(np.intp).T
    return int((depth_image[rows, columns] > in_camera[is_inside, 2] + _FLOATING_METRES).sum())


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
