"""The simulated camera and its fusion, against exact geometry."""

import numpy as np
import pytest

from pvcap.geometry.rendering import WorldMesh, render_depth
from pvcap.synth.scanner import fusion, trajectory
from pvcap.synth.scanner.surface_nets import extract_mesh
from pvcap.synth.scanner.volume import empty_volume

FOCAL = 50.0
SHAPE = (48, 64)


def world_of(triangles):
    vertices = np.array(triangles, np.float32).reshape(-1, 3)
    faces = np.arange(len(vertices), dtype=np.int32).reshape(-1, 3)
    offsets = np.array([[0, 0], [len(vertices), len(faces)]])
    return WorldMesh(vertices, faces, offsets, np.array([[0, 0, 0, 1e3]], np.float32))


def camera(eye, yaw, pitch):
    [rotation] = trajectory.camera_rotations(np.array([yaw]), np.array([pitch]))
    return np.array(eye, np.float32), rotation.astype(np.float32)


def cast_rays(triangles, eye, rotation):
    """The plain twin: each pixel's ray, solved against each triangle."""
    rows, columns = np.indices(SHAPE) - (np.array(SHAPE)[:, None, None] - 1) / 2
    rays = np.dstack([columns / FOCAL, rows / FOCAL, np.ones(SHAPE)]) @ rotation
    depths = []
    for corners in triangles:
        weights = rays @ np.linalg.inv(corners - eye)
        depths.append(np.where((weights >= 0).all(axis=2), 1 / weights.sum(axis=2), np.inf))
    return np.min(depths, axis=0)


@pytest.mark.parametrize("seed", range(4))
def test_depths_are_those_of_cast_rays_though_faces_pass_behind_the_camera(seed):
    np_rng = np.random.default_rng(seed)
    triangles = np_rng.normal(0, 3, (25, 3, 3))
    eye, rotation = camera(np_rng.normal(0, 1, 3), *np_rng.normal(0, 0.5, 2))
    inverse_depth, _ = render_depth(world_of(triangles), eye, rotation, FOCAL, SHAPE)
    expected = 1 / cast_rays(triangles, eye, rotation)
    assert (expected > 0).mean() > 0.3
    assert np.isclose(inverse_depth, expected, rtol=1e-3).mean() > 0.995


def test_a_fused_floor_lies_on_the_true_one_and_is_missing_where_it_was_hidden():
    floor = [[[0, 0, 10.3], [200, 0, 10.3], [0, 200, 10.3]]]
    screen = [[[50, 0, 0], [50, 400, 0], [50, 0, 400]]]
    world = world_of(floor + screen)
    normals = np.array([[0, 0, 1], [1, 0, 0]], np.float32)
    sensor = fusion.DepthSensor(FOCAL, near=1.0, far=200.0, truncation=2.0, carving_weight=0.5)
    volume = empty_volume(np.array([100, 100, 60]))
    for frame, yaw in enumerate((-0.3, 0, 0.3), 1):
        eye, rotation = camera((15, 45, 35), yaw, -0.7)
        image = render_depth(world, eye, rotation, FOCAL, SHAPE)
        fusion.integrate(volume, image, normals, (eye, rotation, rotation), sensor, frame)
    xyz, source_face, faces = extract_mesh(volume, 0.03, 3.0)

    errors = np.where(source_face == 0, xyz[:, 2] - 10.3, xyz[:, 0] - 50)
    assert min(np.bincount(source_face)) > 300 and np.mean(abs(errors) < 0.3) > 0.95
    assert xyz[:, 0].max() < 52
    a, b, c = xyz[faces[(source_face[faces] == 0).all(axis=1)].T]
    assert (np.cross(b - a, c - a)[:, 2] > 0).mean() > 0.98
