"""A scene's points, prepared for drawing as shaded discs (splats)."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pvcap.geometry import assign_points_to_boxes
from pvcap.geometry.boxes import ANY_CLASS
from pvcap.scene import Scene

_DEFAULT_GREY = 190  # for a scan without colour
_LIGHT_DIRECTION = np.array([0.35, -0.45, 0.82], np.float32)  # towards the light
# A colour is multiplied by the ambient light, plus up to the diffuse light if it faces the light.
_AMBIENT_LIGHT = 0.72
_DIFFUSE_LIGHT = 0.33
_RADIUS_PER_SPACING = 0.95  # a disc's radius, over the distance between neighbouring points
_DENSITY_VOXEL_METRES = 0.12  # the voxels in which points are counted, to find that distance
_MIN_LEVEL_NORMAL_Z = 0.7  # a surface within about 45 degrees of level
_MIN_CEILING_HEIGHT_METRES = 2  # above the floor
_MIN_CEILING_FRACTION = 0.01  # of all the points
_CEILING_MARGIN_METRES = 0.1  # the cut is this far below the ceiling


class Splats(NamedTuple):
    """N points to draw, with what is needed to cut away the ceiling and the near walls."""

    xyz: np.ndarray
    """(N, 3) positions, in metres."""
    rgb: np.ndarray
    """(N, 3) uint8 colours, shaded."""
    brightness: np.ndarray
    """(N,) the light on each point, by which its colour was multiplied."""
    radius: np.ndarray
    """(N,) radii in metres, at which the discs just close the surface."""
    wall_normal: np.ndarray
    """(N, 2): x and y of the normal of a point on a wall. Zero for one that is never cut away."""
    ceiling: float
    """The z above which points are cut away. It is infinite if there is no ceiling."""

    @classmethod
    def from_scene(cls, scene: Scene, boxes: ArrayLike = ()) -> Self:
        """Shade and size a scene's points, and find its walls and ceiling.

        Args:
            scene: The scene. Its objects are never taken for a wall or the ceiling. Without
                normals, nothing is shaded or cut away.
            boxes: (K, 6) boxes that stand in for the objects, if the scene is unlabelled.
        """
        rgb = np.full(scene.xyz.shape, _DEFAULT_GREY, np.uint8) if scene.rgb is None else scene.rgb
        wall_normal = np.zeros((len(rgb), 2), np.float32)
        brightness = np.ones(len(rgb), np.float32)
        ceiling = np.inf
        if scene.normal is not None and len(scene.xyz):
            brightness = _AMBIENT_LIGHT + _DIFFUSE_LIGHT * np.abs(scene.normal @ _LIGHT_DIRECTION)
            rgb = (rgb * brightness[:, None]).clip(0, 255).astype(np.uint8)
            is_level = abs(scene.normal[:, 2]) > _MIN_LEVEL_NORMAL_Z
            is_background = _find_background(scene, boxes)
            wall_normal = scene.normal[:, :2] * (is_background & ~is_level)[:, None]
            ceiling = _find_ceiling(scene.xyz[:, 2], is_level & is_background)
        radius = _RADIUS_PER_SPACING * _point_spacing(scene)
        return cls(scene.xyz, rgb, brightness, radius, wall_normal, ceiling)

    @property
    def is_below_ceiling(self) -> np.ndarray:
        """(N,) bool: the points that are left when the ceiling is cut away."""
        return self.xyz[:, 2] < self.ceiling


def _find_background(scene: Scene, boxes: ArrayLike) -> np.ndarray:
    """(N,) bool: the points of no object, or in an unlabelled scene those outside all `boxes`."""
    if scene.labelled or not np.size(boxes):
        return scene.instance < 0
    box_array = np.reshape(boxes, (-1, 6)).astype(np.float32)
    point_classes = np.full(len(scene.xyz), ANY_CLASS)
    box_classes = np.zeros(len(box_array), int)
    return assign_points_to_boxes(scene.xyz, point_classes, box_array, box_classes) < 0


def _find_ceiling(z: np.ndarray, is_level_background: np.ndarray) -> float:
    """A z just under most of the level background that is overhead, or infinity if it is scant."""
    floor_z = np.percentile(z, 1)
    overhead_z = z[is_level_background & (z > floor_z + _MIN_CEILING_HEIGHT_METRES)]
    if len(overhead_z) > _MIN_CEILING_FRACTION * len(z):
        return float(np.percentile(overhead_z, 20)) - _CEILING_MARGIN_METRES
    return np.inf


def _point_spacing(scene: Scene) -> np.ndarray:
    """(N,) metres between points, per object: pasted objects come from scans of any density."""
    voxels = np.floor(scene.xyz / _DENSITY_VOXEL_METRES).astype(np.int64)
    voxel_keys = voxels @ [1 << 40, 1 << 20, 1]
    groups = scene.objects.rows_of(scene.instance) + 1  # 0 is the background
    num_groups = len(scene.objects) + 1
    _, one_row_per_voxel = np.unique(voxel_keys * num_groups + groups, return_index=True)
    points_per_voxel = np.bincount(groups).clip(1) / np.bincount(groups[one_row_per_voxel]).clip(1)
    # Points lie on surfaces, so those in one voxel share about the area of its face.
    return (_DENSITY_VOXEL_METRES / np.sqrt(points_per_voxel))[groups]
