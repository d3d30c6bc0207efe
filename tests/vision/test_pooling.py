"""Which points get a frame's features, and from which pixels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.features import simulate_sightings
from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.rgbd import Frame, Intrinsics, PosedFrames, open_frames
from pvcap.scene import Scene
from pvcap.vision.choice import pin_settings
from pvcap.vision.features import with_features
from pvcap.vision.pooling import pool_features
from pvcap.vision.projection import Moments, fit_projection
from pvcap.vision.recipe import FeatureRecipe, FeatureSettings

CAMERA = Intrinsics(100.0, 100.0, 79.5, 59.5, 160, 120)
PANEL_HALF_SIDE = 0.2


def panel_before_wall(eye_x, depth_mask=True):
    """A frame that looks along z, at a square panel at z = 1 and a wall at z = 2."""
    rows, columns = np.mgrid[:120, :160]
    x = eye_x + (columns - CAMERA.cx) / CAMERA.fx
    y = (rows - CAMERA.cy) / CAMERA.fy
    depth = np.where(np.maximum(abs(x), abs(y)) < PANEL_HALF_SIDE, 1000, 2000) * depth_mask
    pose = np.eye(4)
    pose[0, 3] = eye_x
    colour_camera = CAMERA.resized(320, 240)
    return Frame(str(eye_x), pose, CAMERA, colour_camera, lambda: depth, None)


@pytest.fixture(scope="module")
def scene():
    """The wall, the panel's front, and its back, which is only 1 cm further."""
    rng = np.random.default_rng(0)
    layers = [(20_000, 2.0, 2.0), (300, PANEL_HALF_SIDE, 1.0), (300, PANEL_HALF_SIDE, 1.01)]
    xyz = np.float32(
        np.vstack([np.c_[rng.uniform(-side, side, (n, 2)), np.full(n, z)] for n, side, z in layers])
    )
    normal = np.zeros_like(xyz)
    normal[:, 2] = np.where(xyz[:, 2] == np.float32(1.01), 1, -1)
    return Scene.unlabelled("panel", xyz, None, normal)


def pool(scene, frames, grids):
    grid_of = dict(zip(frames, np.float32(grids), strict=True)).get
    return pool_features(scene, PosedFrames(Path("frames"), frames), grid_of, len(grids[0][0][0]))


def test_a_point_gets_the_mean_of_exactly_the_frames_that_see_it(scene):
    eyes = (0.0, 0.137, -0.403)
    features, num_views = pool(scene, tuple(map(panel_before_wall, eyes)), np.eye(3)[:, None, None])
    x, y, z = scene.xyz.T
    for eye_x, channel in zip(eyes, features.T, strict=True):
        on_panel = np.maximum(abs(eye_x + (x - eye_x) / z), abs(y / z)) < PANEL_HALF_SIDE
        is_in_view = (abs(x - eye_x) / z < 0.8) & (abs(y) / z < 0.6)
        is_visible = is_in_view & ((z == 1) | ((z == 2) & ~on_panel))
        assert not channel[~is_visible].any()
        assert (channel[is_visible] > 0).mean() > 0.97
        np.testing.assert_allclose(channel[channel > 0], 1 / num_views[channel > 0], atol=1e-3)


def test_a_feature_comes_from_the_points_own_pixel(scene):
    centres = np.stack(np.meshgrid(np.arange(8) + 0.5, np.arange(6) + 0.5), axis=2)
    features, num_views = pool(scene, (panel_before_wall(0),), [centres])
    in_patches = scene.xyz[:, :2] / scene.xyz[:, 2:] * 5 + [4, 3]
    expected = in_patches.clip(0.5, [7.5, 5.5])
    np.testing.assert_allclose(features[num_views > 0], expected[num_views > 0], atol=0.01)


def test_sparse_depth_and_normals_of_any_sign_cost_no_further_points(scene):
    rng = np.random.default_rng(0)
    _, usual = pool(scene, (panel_before_wall(0),), [[[[1]]]])
    unsigned = replace(scene, normal=scene.normal * rng.choice([-1, 1], (len(scene.xyz), 1)))
    _, sparse = pool(unsigned, (panel_before_wall(0, rng.random((120, 160)) < 0.5),), [[[[1]]]])
    assert sparse.sum() == pytest.approx(usual.sum() / 2, rel=0.1)


@pytest.mark.parametrize("shift", [(0, 0, -0.5), (50, 0, 0)])
def test_frames_in_other_coordinates_are_refused(scene, shift):
    moved = replace(scene, xyz=scene.xyz + np.float32(shift))
    if shift[2]:
        moved.xyz[:2000] = scene.xyz[:2000]  # some points fit even so, as a floor does
    with pytest.raises(PvcapError, match="frames: its depth images do not show the points"):
        pool(moved, (panel_before_wall(0),), [[[[1]]]])


def test_the_far_side_of_a_panel_that_fills_a_frame_gets_no_feature(scene):
    close_up = replace(panel_before_wall(0), load_depth=lambda: np.full((120, 160), 200))
    close_up.camera_to_world[2, 3] = 0.8
    features, _ = pool(scene, (close_up, panel_before_wall(0)), np.eye(2)[:, None, None])
    z = scene.xyz[:, 2]
    assert features[z == 1, 0].any()
    assert not features[z == np.float32(1.01)].any()


def test_a_wall_just_behind_a_picture_gets_no_feature(scene):
    xyz = np.where(scene.xyz[:, 2:] == 1, scene.xyz + np.float32([0, 0, 0.03]), scene.xyz)
    _, num_views = pool(replace(scene, xyz=xyz), (panel_before_wall(0),), [[[[1]]]])
    assert not num_views[scene.xyz[:, 2] == 1].any()


def test_in_a_simulated_room_features_reach_hardly_any_hidden_point():
    scanned, exact = simulate_sightings(seed=7, num_frames=4, points_per_frame=200)
    for sightings in (scanned, exact):
        assert len(sightings.hidden_depth) > 600
        assert not sightings.faces_away.any()
        assert sightings.hidden_depth.max() < 0.07
    assert (exact.hidden_depth > 0.002).mean() < 0.01


def test_the_projection_is_centred_and_keeps_the_largest_components():
    rng = np.random.default_rng(0)
    rotation = Rotation.random(random_state=0).as_matrix()
    vectors = rng.normal(size=(5000, 3)) * [1, 8, 4] @ rotation + 100
    matrix = fit_projection(Moments.of(vectors[:1000]) + Moments.of(vectors[1000:]), channels=2)
    reduced = vectors @ matrix[:-1] + matrix[-1]
    np.testing.assert_allclose(reduced.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(np.cov(reduced.T), np.diag([1, 0.25]), atol=0.02)


def test_a_photo_on_its_side_gives_the_same_features(photographed_rooms, image_model):
    def on_its_side(frame):
        def turned(camera):
            fx, fy, cx, cy, width, height = camera
            return Intrinsics(fy, fx, cy, width - 1 - cx, height, width)

        turn = np.eye(4)
        turn[:2, :2] = [[0, -1], [1, 0]]
        return replace(
            frame,
            camera_to_world=frame.camera_to_world @ turn,
            depth_camera=turned(frame.depth_camera),
            colour_camera=turned(frame.colour_camera),
            load_depth=lambda: np.rot90(frame.load_depth()),
            load_colour=lambda: np.rot90(frame.load_colour()),
        )

    folder = photographed_rooms / "scans" / "scene0000_00"
    frames = open_frames(folder)
    sideways = replace(frames, frames=tuple(map(on_its_side, frames)))
    settings = pin_settings(FeatureSettings(model=str(image_model), channels=16, image_side=56))
    recipe = FeatureRecipe.of(settings, np.eye(17, 16))
    usual, turned = (
        with_features(read_scan(folder), given, recipe).extras["multiview"]
        for given in (frames, sideways)
    )
    assert usual.any(axis=1).mean() > 0.1
    assert (abs(usual - turned).max(axis=1) < 0.01).mean() > 0.999
