"""An orthographic view from above a room's corner, and points drawn through it."""

from typing import NamedTuple, Self

import numpy as np

from pvcap.geometry import corners, transform_points
from pvcap.runtime import jit
from pvcap.viz.paint import AZIMUTH, ELEVATION, Dots

BACKGROUND = (255, 255, 255)

_AZIMUTH, _ELEVATION = np.radians([AZIMUTH, ELEVATION])
_RIGHT = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), 0])
_AWAY = np.append(np.cos(_ELEVATION) * np.cross([0, 0, 1], _RIGHT)[:2], -np.sin(_ELEVATION))
_AXES = np.array([_RIGHT, np.cross(_AWAY, _RIGHT), _AWAY])  # right, down, away


class Camera(NamedTuple):
    matrix: np.ndarray
    """(4, 4): from metres to column, row and depth, in pixels."""
    size: tuple[int, int]

    @classmethod
    def framing(cls, xyz: np.ndarray, boxes: np.ndarray, size: tuple[int, int]) -> Self:
        """The view that shows all of `xyz` and `boxes`, with a margin."""
        flat = np.concatenate([xyz[::7], corners(boxes).reshape(-1, 3)]) @ _AXES.T
        low, high = (flat.min(axis=0), flat.max(axis=0)) if len(flat) else (np.zeros(3),) * 2
        scale = 0.89 * (size / np.maximum(high - low, 0.1)[:2]).min()
        matrix = np.eye(4)
        matrix[:3, :3] = scale * _AXES
        matrix[:3, 3] = np.array([*size, 0]) * [0.5, 0.53, 0] - scale * (low + high) / 2
        return cls(matrix, size)

    def project(self, xyz: np.ndarray) -> np.ndarray:
        return transform_points(np.ascontiguousarray(xyz, np.float32), self.matrix)

    def render(self, dots: Dots) -> np.ndarray:
        """(rows, columns, 3) uint8. The near walls and the ceiling are cut away."""
        scale = np.linalg.norm(self.matrix[0, :3])
        shown = (dots.facing @ _AWAY[:2] < 0.05) & (dots.xyz[:, 2] < dots.ceiling)
        radii = np.clip(scale * dots.radius[shown], 1, self.size[0] / 95).astype(np.float32)
        image = np.full((self.size[1], self.size[0], 3), BACKGROUND, np.uint8)
        depth = _splat(self.project(dots.xyz[shown]), dots.rgb[shown], radii, image)

        # Darken what lies just in front of a step in depth, so that white things have an outline.
        around = np.pad(depth, 2, "edge")
        behind = np.maximum.reduce(
            [around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:]]
        )
        edge = behind > depth + 0.15 * scale
        image[edge] = image[edge] * 0.7
        return image


@jit.kernel
def _splat(points: np.ndarray, rgb: np.ndarray, radii: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Draw each point as a small dome, and return the depth at each pixel."""
    rows, columns, _ = image.shape
    nearest = np.full((rows, columns), np.inf, np.float32)
    for i in range(len(points)):
        x, y, depth, radius = points[i, 0], points[i, 1], points[i, 2], radii[i]
        for row in range(max(0, int(y - radius)), min(rows, int(y + radius) + 1)):
            for column in range(max(0, int(x - radius)), min(columns, int(x + radius) + 1)):
                off_centre = ((column - x) ** 2 + (row - y) ** 2) / radius
                if off_centre <= radius and depth + off_centre < nearest[row, column]:
                    nearest[row, column] = depth + off_centre
                    for channel in range(3):
                        image[row, column, channel] = rgb[i, channel]
    return nearest
