"""Find where points fall in a frame's colour image, and whether its camera could see them."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry import transform_points
from pvcap.io.rgbd.frames import Frame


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
    depth_pixels = frame.depth_camera.project(in_camera)
    pixels = frame.colour_camera.project(transform_points(in_camera, frame.depth_to_colour))
    visible = frame.depth_camera.contains(depth_pixels) & frame.colour_camera.contains(pixels)

    columns, rows = np.rint(depth_pixels[visible]).astype(np.intp).T
    measured = depth_image[rows, columns]
    max_gap = tolerance + relative_tolerance * depth[visible]
    visible[visible] = (measured > 0) & (abs(measured - depth[visible]) <= max_gap)
    return Projection(pixels.astype(np.float32, copy=False), visible, depth)
