"""Remove lens distortion from images, so that every frame has a pinhole camera."""

from typing import NamedTuple

import numpy as np

from pvcap.io.rgbd.frames import Intrinsics


class Lens(NamedTuple):
    """OpenCV's models of distortion. `k1` to `k4` weigh the 2nd to the 8th power of the radius."""

    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    p1: float = 0.0
    """The first tangential coefficient. A fisheye lens has none."""
    p2: float = 0.0
    """The second."""
    is_fisheye: bool = False
    """Whether the radius is a ray's angle from the axis, and not that angle's tangent."""

    def distort(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move the points `x`, `y` of the plane z = 1 to where the lens shows them."""
        if self.is_fisheye:
            tangent = np.maximum(np.hypot(x, y), 1e-9)
            angle = np.arctan(tangent)
            factor = angle / tangent * self._radial_factor(angle * angle)
            return x * factor, y * factor
        squared_radius = x * x + y * y
        factor = self._radial_factor(squared_radius)
        return (
            x * factor + 2 * self.p1 * x * y + self.p2 * (squared_radius + 2 * x * x),
            y * factor + 2 * self.p2 * x * y + self.p1 * (squared_radius + 2 * y * y),
        )

    def undistort_image(self, image: np.ndarray, camera: Intrinsics) -> np.ndarray:
        """Resample an image as a pinhole camera with the same intrinsics would have taken it.

        Each pixel takes the nearest one's value, since a mean of two depths lies on no surface.

        Args:
            image: (height, width) or (height, width, channels).
            camera: Its intrinsics.

        Returns:
            An image like it, with 0 where the lens saw nothing.
        """
        if self == Lens():
            return image
        x = (np.arange(camera.width, dtype=np.float32) - camera.cx) / camera.fx
        y = (np.arange(camera.height, dtype=np.float32) - camera.cy) / camera.fy
        x, y = self.distort(x[None], y[:, None])
        pixels = np.stack([x.ravel() * camera.fx + camera.cx, y.ravel() * camera.fy + camera.cy]).T
        is_seen = camera.contains(pixels)
        columns, rows = np.rint(pixels[is_seen]).astype(np.intp).T
        undistorted = np.zeros(image.shape, image.dtype)
        undistorted[is_seen.reshape(x.shape)] = image[rows, columns]
        return undistorted

    def _radial_factor(self, squared_radius: np.ndarray) -> np.ndarray:
        factor = np.zeros_like(squared_radius)
        for coefficient in (self.k4, self.k3, self.k2, self.k1):
            factor = (factor + coefficient) * squared_radius
        return 1 + factor
