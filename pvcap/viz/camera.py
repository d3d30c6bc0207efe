"""A software renderer: an orthographic camera above a room's corner, which draws splats.

A splat is a point drawn as a shaded disc.
"""

from typing import NamedTuple, Self

import numpy as np

from pvcap.geometry import box_corners, transform_points
from pvcap.runtime import jit
from pvcap.viz.splats import Splats
from pvcap.viz.style import AZIMUTH_DEGREES, BACKGROUND_COLOUR, ELEVATION_DEGREES

_AZIMUTH, _ELEVATION = np.radians([AZIMUTH_DEGREES, ELEVATION_DEGREES])
# The camera's axes, as unit vectors in the scene's coordinates.
_RIGHT = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), 0])
_FORWARD = np.append(np.cos(_ELEVATION) * np.cross([0, 0, 1], _RIGHT)[:2], -np.sin(_ELEVATION))
_DOWN = np.cross(_FORWARD, _RIGHT)
_ROTATION = np.array([_RIGHT, _DOWN, _FORWARD])  # from the scene's frame to the camera's

_FRAMING_STRIDE = 7  # one point in this many is enough to frame a scene
_MIN_EXTENT_METRES = 0.1  # a smaller scene is framed as if it were this large
_FILLED_FRACTION = 0.89  # of the image's width or height
_IMAGE_CENTRE = (0.5, 0.53, 0)  # as fractions of the image: a little low, to clear the title
_BACK_FACE_COSINE = 0.05  # a wall is cut away if its normal · `_FORWARD`, in x and y, reaches this
_IMAGE_WIDTH_IN_MAX_RADII = 95  # a splat's radius is at most the image's width over this
_EDGE_DEPTH_METRES = 0.15  # a larger step in depth gets an outline
_EDGE_BRIGHTNESS = 0.7  # multiplies the colour of an outline's pixels


class OrthographicCamera(NamedTuple):
    """A camera that looks down on a scene from above one corner."""

    matrix: np.ndarray
    """(4, 4): the transform from metres to column, row and depth, all in pixels."""
    size: tuple[int, int]
    """The image's width and height, in pixels."""

    @classmethod
    def fit(cls, xyz: np.ndarray, boxes: np.ndarray, size: tuple[int, int]) -> Self:
        """Make the camera that shows all the points and boxes, with a margin.

        Args:
            xyz: (N, 3) points, in metres.
            boxes: (K, 6) centres and sizes.
            size: The image's width and height, in pixels.
        """
        points = np.concatenate([xyz[::_FRAMING_STRIDE], box_corners(boxes).reshape(-1, 3)])
        camera_xyz = points @ _ROTATION.T
        low = high = np.zeros(3)
        if len(camera_xyz):
            low = camera_xyz.min(axis=0)
            high = camera_xyz.max(axis=0)
        extent = np.maximum(high - low, _MIN_EXTENT_METRES)
        pixels_per_metre = _FILLED_FRACTION * (size / extent[:2]).min()
        matrix = np.eye(4)
        matrix[:3, :3] = pixels_per_metre * _ROTATION
        matrix[:3, 3] = np.array([*size, 0]) * _IMAGE_CENTRE - pixels_per_metre * (low + high) / 2
        return cls(matrix, size)

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """Project points onto the image.

        Args:
            xyz: (N, 3) points, in metres.

        Returns:
            (N, 3) float32 column, row and depth, in pixels.
        """
        return transform_points(np.ascontiguousarray(xyz, np.float32), self.matrix)

    def render(self, splats: Splats) -> np.ndarray:
        """Draw points, with the near walls and the ceiling cut away.

        Args:
            splats: The points to draw.

        Returns:
            A (height, width, 3) uint8 image.
        """
        width, height = self.size
        pixels_per_metre = np.linalg.norm(self.matrix[0, :3])
        is_front_facing = splats.wall_normal @ _FORWARD[:2] < _BACK_FACE_COSINE
        is_drawn = is_front_facing & splats.is_below_ceiling
        radii = pixels_per_metre * splats.radius[is_drawn]
        radii = np.clip(radii, 1, width / _IMAGE_WIDTH_IN_MAX_RADII).astype(np.float32)
        image = np.full((height, width, 3), BACKGROUND_COLOUR, np.uint8)
        depth = _rasterise(self.project(splats.xyz[is_drawn]), splats.rgb[is_drawn], radii, image)

        # Darken what lies just in front of a step in depth, so that white objects have an outline.
        padded = np.pad(depth, pad_width=2, mode="edge")
        neighbours = [padded[:-4, 2:-2], padded[4:, 2:-2], padded[2:-2, :-4], padded[2:-2, 4:]]
        is_edge = np.maximum.reduce(neighbours) > depth + _EDGE_DEPTH_METRES * pixels_per_metre
        image[is_edge] = image[is_edge] * _EDGE_BRIGHTNESS
        return image


@jit.kernel
def _rasterise(
    projected: np.ndarray, rgb: np.ndarray, radii: np.ndarray, image: np.ndarray
) -> np.ndarray:
    """Draw each projected point into `image` as a small dome, and return the depth buffer."""
    height, width, _ = image.shape
    depth_buffer = np.full((height, width), np.inf, np.float32)
    for i in range(len(projected)):
        x, y, depth = projected[i, 0], projected[i, 1], projected[i, 2]
        radius = radii[i]
        for row in range(max(0, int(y - radius)), min(height, int(y + radius) + 1)):
            for column in range(max(0, int(x - radius)), min(width, int(x + radius) + 1)):
                # The dome falls away from its centre, by as much as its radius at the rim.
                extra_depth = ((column - x) ** 2 + (row - y) ** 2) / radius
                if extra_depth <= radius and depth + extra_depth < depth_buffer[row, column]:
                    depth_buffer[row, column] = depth + extra_depth
                    for channel in range(3):
                        image[row, column, channel] = rgb[i, channel]
    return depth_buffer
