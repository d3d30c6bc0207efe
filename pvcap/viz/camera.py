"""An orthographic view from above a room's corner, and points drawn through it."""

from typing import NamedTuple, Self

import numba
import numpy as np

from pvcap.geometry import corners, transform_points
from pvcap.scene import Scene

BACKGROUND = (255, 255, 255)

_AZIMUTH, _ELEVATION = np.radians(28), np.radians(50)
_RIGHT = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), 0])
_AWAY = np.append(np.cos(_ELEVATION) * np.cross([0, 0, 1], _RIGHT)[:2], -np.sin(_ELEVATION))
_AXES = np.array([_RIGHT, np.cross(_AWAY, _RIGHT), _AWAY])  # right, down, away
_LIGHT = np.array([0.35, -0.45, 0.82])


class Camera(NamedTuple):
    matrix: np.ndarray
    """(4, 4): from metres to column, row and depth, in pixels."""
    size: tuple[int, int]

    @classmethod
    def framing(cls, xyz: np.ndarray, boxes: np.ndarray, size: tuple[int, int]) -> Self:
        """The view that shows all of `xyz` and `boxes`, with a margin."""
        flat = np.concatenate([xyz[::7], corners(boxes).reshape(-1, 3)]) @ _AXES.T
        low, high = (flat.min(axis=0), flat.max(axis=0)) if len(flat) else (np.zeros(3),) * 2
        scale = 0.92 * (size / np.maximum(high - low, 0.1)[:2]).min()
        matrix = np.eye(4)
        matrix[:3, :3] = scale * _AXES
        matrix[:3, 3] = np.array([*size, 0]) / 2 - scale * (low + high) / 2
        return cls(matrix, size)

    def project(self, xyz: np.ndarray) -> np.ndarray:
        return transform_points(np.ascontiguousarray(xyz, np.float32), self.matrix)

    def render(self, scene: Scene) -> np.ndarray:
        """(rows, columns, 3) uint8. The near walls and the ceiling are cut away."""
        rgb = np.full(scene.xyz.shape, 170, np.uint8) if scene.rgb is None else scene.rgb
        shown = np.ones(len(scene.xyz), bool)
        if scene.normal is not None:
            shown = (scene.normal @ _AWAY < 0.05) | (scene.instance >= 0)
            rgb = (rgb * (0.72 + 0.33 * np.abs(scene.normal @ _LIGHT))[:, None]).clip(0, 255)
        # Points lie on surfaces, so those in a 10 cm cell share about 0.01 square metres.
        cells = len(np.unique(np.floor(scene.xyz / 0.1).astype(np.int64) @ [1 << 40, 1 << 20, 1]))
        spacing = 0.1 * np.sqrt(cells / max(len(scene.xyz), 1))
        radius = np.clip(0.8 * spacing * np.linalg.norm(self.matrix[0, :3]), 1, 16)
        image = np.full((self.size[1], self.size[0], 3), BACKGROUND, np.uint8)
        _splat(self.project(scene.xyz[shown]), rgb[shown].astype(np.uint8), float(radius), image)
        return image


@numba.njit(cache=True)
def _splat(points: np.ndarray, rgb: np.ndarray, radius: float, image: np.ndarray) -> None:
    rows, columns, _ = image.shape
    nearest = np.full((rows, columns), np.inf, np.float32)
    for i in range(len(points)):
        x, y, depth = points[i, 0], points[i, 1], points[i, 2]
        for row in range(max(0, int(y - radius)), min(rows, int(y + radius) + 1)):
            for column in range(max(0, int(x - radius)), min(columns, int(x + radius) + 1)):
                off_centre = ((column - x) ** 2 + (row - y) ** 2) / radius
                if off_centre <= radius and depth + off_centre < nearest[row, column]:
                    nearest[row, column] = depth + off_centre
                    for channel in range(3):
                        image[row, column, channel] = rgb[i, channel]
