"""Find where points fall in a frame's colour image, and whether its camera could see them."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry import transform_points
from pvcap.io.rgbd.frames import Frame, Intrinsics


class Projection(NamedTuple):
    """N points, as one frame shows them."""

    pixels: np.ndarray
    """(N, 2) float32 column and row in the colour image. NaN for a point behind the camera."""
    visible: np.ndarray
    """(N,) bool: whether the point is inside both images, and passes the depth test."""
    depth: np.ndarray
    """(N,) float32 metres along the depth camera's z."""


def project_points(
    frame: Frame,
    xyz: np.ndarray,
    *,
    depth_image: np.ndarray | None = None,
    tolerance: float = 0.03,
    relative_tolerance: float = 0.01,
) -> Projection:
    """Project points into a frame, with a depth test.

    A point passes if the depth that was measured at its pixel is about its own. One at a pixel
    with no measurement fails.

    Args:
        frame: The frame.
        xyz: (N, 3) points in metres, in the coordinates of the frame's pose. For a scene's points,
            take the frame from `frames.transformed(scene.transform)`.
        depth_image: What `frame.read_depth()` returned, to save reading it again.
        tolerance: The metres by which the two depths may differ.
        relative_tolerance: The fraction of the point's depth that is added to `tolerance`.
    """
    if depth_image is None:
        depth_image = frame.read_depth()
    in_camera = transform_points(np.ascontiguousarray(xyz), np.linalg.inv(frame.camera_to_world))
    depth = in_camera[:, 2]
    pixels = frame.colour_camera.project(transform_points(in_camera, frame.depth_to_colour))
    gaps = abs(measured_depths(frame.depth_camera, depth_image, in_camera) - depth)
    passes_depth_test = gaps <= tolerance + relative_tolerance * depth
    visible = passes_depth_test & frame.colour_camera.contains(pixels)
    return Projection(pixels.astype(np.float32, copy=False), visible, depth)


def measured_depths(camera: Intrinsics, depth_image: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Look up the depth at each point's pixel.

    Args:
        camera: The depth camera.
        depth_image: (height, width), with 0 where nothing was measured.
        xyz: (N, 3) points in that camera's frame.

    Returns:
        (N,) float32, with NaN outside the image, and where nothing was measured.
    """
    pixels = camera.project(xyz)
    is_inside = camera.contains(pixels)
    columns, rows = np.rint(pixels[is_inside]).astype(np.intp).T
    measured = np.zeros(len(xyz), np.float32)
    measured[is_inside] = depth_image[rows, columns]
    return np.where(measured > 0, measured, np.nan)
