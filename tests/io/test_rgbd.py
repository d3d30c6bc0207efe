"""Fusing posed RGB-D frames, projecting into them, choosing among them, and finding up."""

import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.rgbd import in_memory, share_covered, share_near_mesh, simulate
from pvcap import PvcapError
from pvcap.geometry import transform_points
from pvcap.geometry.orientation import find_up_from_cameras
from pvcap.io import read_scan
from pvcap.io.rgbd import (
    Frame,
    Intrinsics,
    PosedFrames,
    choose_frames,
    fuse_frames,
    fusion,
    open_frames,
    project_points,
    tsdf,
    write_frames,
)
from pvcap.synth.frames import RGBDCamera
from tests.io import rgbd_layouts as layouts

CAMERA = RGBDCamera(160, 160, 68, 68)
SMALL = Intrinsics(60.0, 60.0, 31.5, 23.5, 64, 48)


@pytest.fixture(scope="module")
def room():
    frames, mesh = simulate(0, 1, 30, CAMERA)
    return in_memory(frames), mesh


@pytest.fixture(scope="module")
def frames(room):
    return room[0]


def rigid(rotation_vector, shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation_vector).as_matrix()
    matrix[:3, 3] = shift
    return matrix


def changed(frames, change):
    return replace(frames, frames=tuple(change(frame) for frame in frames))


def turned_in_the_hand(frame):
    """The frame of a camera that is rolled by a quarter turn."""
    fx, fy, cx, cy, width, height = frame.depth_camera
    camera = Intrinsics(fy, fx, cy, width - 1 - cx, height, width)
    depth = np.rot90(frame.load_depth()).copy()
    pose = frame.camera_to_world @ rigid([0, 0, np.pi / 2])
    return Frame(frame.name, pose, camera, camera, lambda: depth, None)


def screen_before_a_wall(baseline=0.0):
    """A red screen at 1 m fills the depth image's left half, before a blue wall at 2 m."""
    depth = np.where(np.arange(64) < 32, 1000, 2000) * np.ones((48, 1), np.uint16)
    depth[:4] = 0
    is_red = np.arange(64) < 32 - 60 * baseline
    colour = np.where(is_red[:, None], [255, 0, 0], [0, 0, 255]) * np.ones((48, 1, 1))
    to_colour = rigid([0, 0, 0], [-baseline, 0, 0])
    loaders = (lambda: depth), (lambda: colour.astype(np.uint8))
    return Frame("0", np.eye(4), SMALL, SMALL, *loaders, depth_to_colour=to_colour)


def test_fused_points_lie_on_the_true_surfaces_and_cover_them(room):
    frames, mesh = room
    xyz = fuse_frames(frames).xyz
    assert share_near_mesh(xyz, mesh, 0.02) >= 0.99
    assert share_near_mesh(xyz + 0.025, mesh, 0.02) < 0.7
    exact_frames, _ = simulate(0, 1, 30, CAMERA._replace(depth_noise=0))
    assert share_covered(xyz, exact_frames, 0.03) >= 0.97


def test_fusion_keeps_colours_and_leaves_nothing_between_two_surfaces():
    frames = PosedFrames(Path("screen"), (screen_before_a_wall(baseline=0.1),))
    surface = fuse_frames(frames)
    on_screen = abs(surface.xyz[:, 2] - 1) < 0.005
    on_wall = abs(surface.xyz[:, 2] - 2) < 0.005
    assert min(on_screen.sum(), on_wall.sum()) > 500
    assert (on_screen | on_wall).mean() > 0.98
    assert (surface.rgb[on_screen] == [255, 0, 0]).all()
    assert (surface.rgb[on_wall] == [0, 0, 255]).all()
    assert np.median(surface.normal[:, 2]) == -1


def test_the_field_equals_a_plain_sum_over_voxels():
    rng = np.random.default_rng(0)
    depth = rng.uniform(18, 22, (48, 64)).astype(np.float32) * (rng.random((48, 64)) > 0.1)
    world_to_pixel = layouts.padded(SMALL) @ rigid([0.1, 0.2, 0.3], [0.3, 0.1, 19.2])
    voxels = np.indices((32, 32, 32), np.int32).reshape(3, -1).T.copy() - 16
    volume = tsdf.Volume.empty(1024)
    block_of_voxel, blocks = tsdf.find_blocks(volume, voxels, 1)
    assert len(blocks) == 512
    tsdf.integrate(volume, blocks, depth, world_to_pixel)

    u, v, z = transform_points(voxels.astype(float), world_to_pixel).T
    pixels = np.rint([u / z, v / z]).astype(int)
    measured = depth[pixels[1].clip(0, 47), pixels[0].clip(0, 63)]
    is_seen = SMALL.contains(pixels.T) & (z > 0) & (measured > 0)
    weight = is_seen * (1 + (measured - z) / tsdf.TRUNCATION).clip(0, 1) / measured.clip(1)
    expected = np.column_stack([weight * np.minimum(measured - z, tsdf.TRUNCATION), weight])
    found = volume.field[block_of_voxel, :, (voxels & 3) @ [16, 4, 1]]
    assert (weight > 0).sum() > 1000
    assert np.isclose(found, expected, atol=1e-4).all(axis=1).mean() > 0.999  # some round otherwise


def test_memory_does_not_grow_with_the_number_of_frames(frames):
    def peak_bytes(repeats):
        tracemalloc.start()
        fuse_frames(frames.take([0, 1] * repeats))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    few = peak_bytes(1)
    assert peak_bytes(50) - few < 10 * frames[0].read_depth().nbytes


def test_a_surface_too_large_for_the_volume_is_fused_coarsely_or_refused(room, monkeypatch):
    frames, mesh = room
    monkeypatch.setattr(fusion, "MAX_FUSED_BLOCKS", 16384)
    surface = fuse_frames(frames)
    assert "4 cm apart" in surface.notes[-1]
    assert share_near_mesh(surface.xyz, mesh, 0.04, samples=300) > 0.98
    monkeypatch.setattr(fusion, "MAX_FUSED_BLOCKS", 256)
    with pytest.raises(PvcapError, match="too much surface"):
        fuse_frames(frames)


@given(st.tuples(*[st.floats(-3, 3)] * 6), st.floats(0.5, 2))
def test_only_points_that_a_camera_saw_are_visible_in_any_coordinates(motion, scale):
    points = {
        (-0.2, 0.1, 1): True,
        (0.4, 0.2, 2): True,
        (-0.4, 0.2, 2): False,  # behind the screen
        (0.2, 0.1, 1): False,  # in the air
        (0.2, -0.1, -1): False,  # behind the camera
        (3, 0, 2): False,  # outside both images
        (-0.5, 0, 1): False,  # outside the colour image
        (0.4, -0.75, 2): False,  # where no depth was measured
    }
    transform = rigid(motion[:3], motion[3:]) @ np.diag([scale, scale, scale, 1])
    frame = screen_before_a_wall(baseline=0.1).transformed(transform)
    found = project_points(frame, transform_points(np.array(list(points), float), transform))
    assert found.visible.tolist() == list(points.values())
    np.testing.assert_allclose(found.pixels[:2], [[13.5, 29.5], [40.5, 29.5]], atol=0.01)
    np.testing.assert_allclose(found.depth[:2], [scale, 2 * scale], atol=1e-4)


def test_chosen_frames_show_more_than_evenly_spaced_ones(frames):
    xyz = fuse_frames(frames).xyz[::20]

    def coverage(chosen):
        return np.any([project_points(frame, xyz).visible for frame in chosen], axis=0).mean()

    assert coverage(choose_frames(frames, 6)) > 1.2 * coverage(frames.take(range(0, 30, 5)))
    lingering = frames.take([0] * 500 + [1, 2])
    assert [frame.name for frame in choose_frames(lingering, 6)] == ["0", "1", "2"]


@pytest.mark.parametrize("quarter_turns", [0, 1, 3])
def test_a_capture_comes_out_upright_however_it_was_held(quarter_turns, room, tmp_path):
    frames, mesh = room
    frames = changed(frames, lambda frame: replace(frame, load_colour=None))
    for _ in range(quarter_turns):
        frames = changed(frames, turned_in_the_hand)
    world = rigid([2, -1, 0.5], [4e5, 5e6, 30])
    write_frames(tmp_path, frames.transformed(world))
    scene = read_scan(tmp_path)
    assert (scene.transform @ world)[2, 2] > np.cos(np.radians(1.5))
    assert scene.rgb is None
    in_room = transform_points(scene.xyz, np.linalg.inv(scene.transform @ world))
    assert share_near_mesh(in_room, mesh, 0.02, samples=300) > 0.97
    cameras = open_frames(tmp_path).transformed(scene.transform)
    assert np.any([project_points(f, scene.xyz[::50]).visible for f in cameras], 0).mean() > 0.97


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_a_few_turned_images_are_stood_upright_or_refused(quarter_turns):
    world = rigid([1, 1, 0])
    for index in range(20):
        frames, _ = simulate(1, index, 30, RGBDCamera(depth_width=128))
        one_way = frames.take(np.argsort(frames.poses[:, 0, 2])[:6]).transformed(world)
        surface = fuse_frames(in_memory(one_way, colour=False), voxel_size=0.04)
        poses = one_way.poses @ rigid([0, 0, quarter_turns * np.pi / 2])
        try:
            up = find_up_from_cameras(poses, surface.xyz, surface.normal)
        except PvcapError as error:
            assert "--up" in str(error)
        else:
            assert up @ world[:3, 2] > 0.99, index


def test_upside_down_images_are_settled_by_the_files_axes_or_by_the_user(frames, tmp_path):
    frames = changed(changed(frames, turned_in_the_hand), turned_in_the_hand)
    write_frames(tmp_path / "level", frames)
    assert read_scan(tmp_path / "level").transform[2, 2] > 0.999
    world = rigid([1, 1, 0])
    write_frames(tmp_path / "oblique", frames.transformed(world))
    with pytest.raises(PvcapError, match=r"upside down.*--up"):
        read_scan(tmp_path / "oblique")
    assert (read_scan(tmp_path / "oblique", up=world[:3, 2]).transform @ world)[2, 2] > 0.999


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.linalg.inv, "contradict each other"),
        (lambda pose: pose @ np.diag([1, -1, -1, 1]), "contradict each other"),
        (lambda pose: pose * np.where(np.arange(4) < 3, 1, [[1e3]] * 3 + [[1]]), "in metres"),
    ],
)
def test_poses_of_another_convention_are_refused(spoil, message, frames, tmp_path):
    spoilt = changed(frames, lambda f: replace(f, camera_to_world=spoil(f.camera_to_world)))
    with pytest.raises(PvcapError, match=message):
        read_scan(layouts.write_sens(tmp_path / "a.sens", spoilt, compressed=False))


def test_units_apply_to_poses_and_depths_alike(frames, tmp_path):
    in_feet = frames.take(range(8)).transformed(np.diag([*[1 / 0.3048] * 3, 1]))
    scene = read_scan(layouts.write_sens(tmp_path / "a.sens", in_feet), units="ft", align=False)
    distances, _ = KDTree(fuse_frames(frames).xyz).query(scene.xyz[::50])
    assert np.median(distances) < 0.02
    assert scene.transform[2, 2] == pytest.approx(0.3048)


def test_simulated_frames_fit_their_scan_and_the_commands_take_them(shell):
    for _ in range(2):  # the second run replaces the first
        shell("pvcap synth rooms --scenes 1 --seed 39 --spacing 0.05 --frames 16")
    folder = Path("rooms/scans/scene0000_00")
    scan = read_scan(folder)
    assert len(scan.objects) > 0  # the mesh, and not the frames
    frames = open_frames(folder).transformed(scan.transform)
    assert np.any([project_points(frame, scan.xyz).visible for frame in frames], 0).mean() > 0.5

    (folder / "scene0000_00_vh_clean_2.ply").unlink()
    outputs = [f"out.{suffix}" for suffix in ("json", "csv", "ply", "glb", "html", "png")]
    shell(f"pvcap caption {folder} --checkpoint indoor -o " + " -o ".join(outputs))
    assert all(Path(name).stat().st_size > 100 for name in outputs)

    # The answers are in the poses' coordinates.
    chair = scan.objects.names.index("chair")
    centre = transform_points(scan.objects.boxes[[chair], :3], np.linalg.inv(scan.transform))
    answer = shell(f"pvcap ground {folder} 'the chair' --checkpoint indoor --json").stdout
    [sentence] = json.loads(answer)["scans"][0]["sentences"]
    assert np.linalg.norm(sentence["objects"][0]["centre"] - centre) < 0.3
    assert "holds no images" in shell("pvcap synth rooms.zarr --frames 2", status=1).output
