"""An orthographic view from above a room's corner, and points drawn through it."""

from typing import NamedTuple, Self

import numba
import numpy as np

from pvcap.geometry import corners, transform_points
from pvcap.scene import Scene

BACKGROUND = (255, 255, 255)

_AZIMUTH, _ELEVATION = np.radians(28), np.radians(56)
_RIGHT = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), 0])
_AWAY = np.append(np.cos(_ELEVATION) * np.cross([0, 0, 1], _RIGHT)[:2], -np.sin(_ELEVATION))
_AXES = np.array([_RIGHT, np.cross(_AWAY, _RIGHT), _AWAY])  # right, down, away
_CELL = 0.12  # metres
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
        scale = 0.89 * (size / np.maximum(high - low, 0.1)[:2]).min()
        matrix = np.eye(4)
        matrix[:3, :3] = scale * _AXES
        matrix[:3, 3] = np.array([*size, 0]) * [0.5, 0.53, 0] - scale * (low + high) / 2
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
        scale = np.linalg.norm(self.matrix[0, :3])
        radii = np.clip(0.95 * scale * _spacings(scene), 1, 16).astype(np.float32)
        image = np.full((self.size[1], self.size[0], 3), BACKGROUND, np.uint8)
        depth = _splat(
            self.project(scene.xyz[shown]), rgb[shown].astype(np.uint8), radii[shown], image
        )

        # Darken what lies just in front of a step in depth, so that white things have an outline.
        around = np.pad(depth, 2, "edge")
        behind = np.maximum.reduce(
            [around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:]]
        )
        edge = behind > depth + 0.15 * scale
        image[edge] = image[edge] * 0.7
        return image


def _spacings(scene: Scene) -> np.ndarray:
    """(N,) metres between points, per object: a frame's objects come from scans of any density."""
    cells = np.floor(scene.xyz / _CELL).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    owner = scene.objects.rows_of(scene.instance) + 1
    occupied = np.unique(cells * (len(scene.objects) + 1) + owner, return_index=True)[1]
    # Points lie on surfaces, so those in one cell share about the area of its face.
    per_cell = np.bincount(owner).clip(1) / np.bincount(owner[occupied]).clip(1)
    return (_CELL / np.sqrt(per_cell))[owner]


@numba.njit(cache=True)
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
