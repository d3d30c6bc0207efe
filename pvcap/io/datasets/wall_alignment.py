"""Turning an upright scan whose dataset gives no alignment, so that its walls follow the axes."""

from dataclasses import replace

import numpy as np

from pvcap.geometry import rotate_normals, transform_points
from pvcap.geometry.orientation import UniformSample, find_yaw
from pvcap.scene import Scene


def align_with_walls(scene: Scene) -> Scene:
    """Turn a scan about the z axis, by the angle that `read_scan` would estimate.

    Args:
        scene: A scene in metres with z up, which has no objects yet.

    Returns:
        An aligned copy. It is not turned if the angle is under a degree, or if the walls share
        no direction.
    """
    yaw = find_yaw(UniformSample.from_points(scene.xyz))
    if not yaw:
        return replace(scene, aligned=True)
    turn = np.eye(4)
    turn[:2, :2] = [[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]
    return replace(
        scene,
        xyz=transform_points(scene.xyz, turn),
        normal=None if scene.normal is None else rotate_normals(scene.normal, turn),
        transform=turn @ scene.transform,
        aligned=True,
    )
