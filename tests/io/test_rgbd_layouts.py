"""Each layout of posed RGB-D frames gives back the frames that were written in it."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import brentq

from benchmarks.rgbd import in_memory, simulate
from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.rgbd import Intrinsics, find_frames, open_frames, write_frames
from pvcap.synth.frames import RGBDCamera
from tests.io import rgbd_layouts as layouts
from tests.io.rgbd_layouts import edit_transforms


@pytest.fixture(scope="module")
def registered():
    """Frames whose depth shows what their colour shows, at half its size."""
    return in_memory(simulate(0, 1, 11, RGBDCamera(48, 96, 68, 68))[0])


@pytest.fixture(scope="module")
def two_cameras():
    return in_memory(simulate(0, 1, 11, RGBDCamera(48, 96, 60, 70, baseline=0.05))[0])


@pytest.fixture
def capture(registered, tmp_path):
    return layouts.write_nerfstudio(tmp_path / "capture", registered.take(range(3)))


def export(folder, frames):
    write_frames(folder, frames)
    return folder


def assert_same_frames(found, expected):
    assert len(found) == len(expected)
    for frame, truth in zip(found, expected, strict=True):
        for name in ("camera_to_world", "depth_to_colour", "depth_camera", "colour_camera"):
            np.testing.assert_allclose(getattr(frame, name), getattr(truth, name), atol=1e-4)
        np.testing.assert_allclose(frame.read_depth(), truth.read_depth(), atol=1e-5)
        assert abs(frame.read_colour().astype(int) - truth.read_colour()).mean() < 5


@pytest.mark.parametrize(
    "write",
    [
        export,
        layouts.write_cpp_export,
        lambda folder, frames: layouts.write_sens(folder / "a.sens", frames),
        lambda folder, frames: layouts.write_sens(folder / "a.sens", frames).parent,
        lambda folder, frames: layouts.write_sens(
            folder / "a.sens", frames, compressed=False, depth_shift=5000
        ),
    ],
)
def test_scannets_layouts_keep_both_cameras(write, two_cameras, tmp_path):
    frames = open_frames(write(tmp_path, two_cameras))
    assert_same_frames(pickle.loads(pickle.dumps(frames)), two_cameras)  # as workers get them


@pytest.mark.parametrize(
    "write",
    [
        layouts.write_3dmatch,
        layouts.write_nerfstudio,
        lambda folder, frames: layouts.write_nerfstudio(folder, frames) / "transforms.json",
    ],
)
def test_layouts_of_registered_frames(write, registered, tmp_path):
    assert any((frame.read_depth() == 0).any() for frame in registered.take(range(3)))
    assert_same_frames(open_frames(write(tmp_path, registered)), registered)


def test_a_sequence_finds_its_scenes_intrinsics(registered, tmp_path):
    sequence = layouts.write_3dmatch(tmp_path, registered) / "seq-01"
    assert_same_frames(open_frames(sequence), registered.take(range(3)))
    (tmp_path / "camera-intrinsics.txt").unlink()
    with pytest.raises(PvcapError, match=r"needs camera-intrinsics\.txt"):
        open_frames(sequence)


def test_7_scenes_has_a_kinects_two_cameras(tmp_path):
    frames, _ = simulate(0, 1, 1, RGBDCamera(640, 640))
    [frame] = open_frames(layouts.write_sequence(tmp_path, frames))
    assert frame.depth_camera == (585, 585, 320, 240, 640, 480)
    assert frame.colour_camera == (525, 525, 320, 240, 640, 480)
    assert frame.depth_to_colour[0, 3] == -0.025


def test_images_that_scannets_exporter_shrank_get_their_own_intrinsics(registered, tmp_path):
    write_frames(tmp_path, registered)
    shutil.rmtree(tmp_path / "intrinsic")
    for name, size in (("depth", (640, 480)), ("color", (1296, 968))):
        camera = registered[0].depth_camera.resized(*size)
        np.savetxt(tmp_path / f"intrinsics_{name}.txt", layouts.padded(camera))
    assert_same_frames(open_frames(tmp_path), registered)


def test_frames_with_a_lost_pose_or_a_missing_file_are_left_out(registered, tmp_path):
    folder = export(tmp_path / "export", registered)
    np.savetxt(folder / "pose/0.txt", layouts.LOST)
    (folder / "pose/1.txt").write_text("-1.#INF " * 16)
    (folder / "color/2.jpg").unlink()
    sens = layouts.write_sens(tmp_path / "a.sens", registered, lost=(0, 1, 2))

    def lose(document):
        document["frames"][0]["transform_matrix"] = np.full((4, 4), np.nan).tolist()
        document["frames"][1]["transform_matrix"] = None
        del document["frames"][2]["depth_file_path"]

    transforms = edit_transforms(layouts.write_nerfstudio(tmp_path / "phone", registered), lose)
    for path in (folder, sens, transforms):
        frames = open_frames(path)
        assert_same_frames(frames, registered.take(range(3, 11)))
        assert "Left out 3 frames" in frames.notes[0]


@pytest.mark.parametrize(
    ("write", "removed", "message"),
    [
        (export, "depth/*", "has no depth images, such as depth/0.png"),
        (export, "pose/*", r"can be used: 11 with no pose file \(first 0\)"),
        (layouts.write_3dmatch, "*/*.depth.png", "has no depth images, such as frame-"),
        (layouts.write_nerfstudio, "depth/*", "can be used: 11 with no depth image"),
        (layouts.write_nerfstudio, "transforms.json", "has no camera poses"),
    ],
)
def test_an_incomplete_capture_is_told_what_it_lacks(write, removed, message, registered, tmp_path):
    write(tmp_path, registered)
    for path in tmp_path.glob(removed):
        path.unlink()
    with pytest.raises(PvcapError, match=message):
        read_scan(tmp_path)


def test_each_reason_to_leave_a_frame_out_is_counted(registered, tmp_path):
    export(tmp_path, registered)
    np.savetxt(tmp_path / "pose/4.txt", layouts.LOST)
    for name in ("0", "7"):
        (tmp_path / f"depth/{name}.png").unlink()
    assert open_frames(tmp_path).notes == (
        "Left out 3 frames: 2 with no depth image (first 0), 1 with a lost pose (first 4).",
    )


def test_a_first_photo_of_another_size_is_the_one_that_is_named(registered, tmp_path):
    export(tmp_path, registered)
    Image.new("RGB", (48, 36)).save(tmp_path / "color/0.jpg")
    with pytest.raises(PvcapError, match=r"0\.jpg: is 48 × 36, and .* are 96 × 72"):
        read_scan(tmp_path)


def test_each_frame_may_have_its_own_camera(registered, tmp_path):
    zoomed, _ = simulate(0, 1, 1, RGBDCamera(32, 64, 40, 40))
    frames = replace(registered, frames=(registered[0], zoomed[0]))
    assert_same_frames(
        open_frames(layouts.write_nerfstudio(tmp_path, frames, per_frame=True)), frames
    )


@pytest.mark.parametrize(
    ("scale", "dtype", "stated"),
    [(1, "f4", {}), (1000, "f4", {}), (5000, "u2", {"integer_depth_scale": 1 / 5000})],
)
def test_depths_in_other_units(scale, dtype, stated, registered, capture):
    def convert(document):
        document.update(stated)
        for frame, entry in zip(registered, document["frames"], strict=False):
            depth = np.round(scale * frame.read_depth(), 3 if scale == 1 else 0).astype(dtype)
            if dtype == "f4":
                depth[depth == 0] = np.nan
            entry["depth_path"] = entry.pop("depth_file_path") + ".npy"
            entry["file_path"] = entry["file_path"].removesuffix(".jpg").replace("/", "\\")
            np.save(capture / entry["depth_path"], depth[..., None])

    assert_same_frames(open_frames(edit_transforms(capture, convert)), registered.take(range(3)))


def test_a_mask_hides_depth(registered, capture):
    mask = np.zeros((72, 96), np.uint8)
    mask[:, 48:] = 255
    Image.fromarray(mask).save(capture / "mask.png")
    edit_transforms(capture, lambda document: document["frames"][0].update(mask_path="mask.png"))
    depth = open_frames(capture)[0].read_depth()
    assert not depth[:, :24].any()
    np.testing.assert_allclose(depth[:, 24:], registered[0].read_depth()[:, 24:], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "distorted_radius"),
    [
        ({"k1": -0.2, "k2": 0.1}, lambda r: r * (1 - 0.2 * r**2 + 0.1 * r**4)),
        (
            {"distortion_params": [0.2, 0, 0.1, 0, 0, 0]},
            lambda r: r * (1 + 0.2 * r**2 + 0.1 * r**6),
        ),
        (
            {"camera_model": "OPENCV_FISHEYE", "k1": 0.1},
            lambda r: np.arctan(r) * (1 + 0.1 * np.arctan(r) ** 2),
        ),
    ],
)
def test_lens_distortion_is_removed(settings, distorted_radius, capture):
    """Each pixel of the file holds the true radius of its ray."""
    camera = open_frames(capture)[0].depth_camera
    rows, columns = np.indices((camera.height, camera.width))
    radii = np.hypot((columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy)
    true_radii = np.vectorize(lambda seen: brentq(lambda r: distorted_radius(r) - seen, 0, 3))(
        radii
    )
    Image.fromarray(np.rint(1000 + 1000 * true_radii).astype("u2")).save(capture / "depth/0.png")
    depth = open_frames(edit_transforms(capture, lambda d: d.update(settings)))[0].read_depth()
    assert (depth > 0).mean() > 0.8
    assert abs(depth - 1 - radii)[depth > 0].max() < 1 / camera.fx < abs(true_radii - radii).max()


def test_tangential_distortion_is_removed(capture):
    ramp = 1000 + np.arange(36 * 48, dtype="u2").reshape(36, 48)
    Image.fromarray(ramp).save(capture / "depth/0.png")
    settings = {"fl_x": 80, "fl_y": 80, "cx": 49, "cy": 37, "p1": 0.2, "p2": -0.1}
    frame = open_frames(edit_transforms(capture, lambda d: d.update(settings)))[0]
    assert frame.depth_camera == Intrinsics(40, 40, 24, 18, 48, 36)
    # (0.5, 0) goes to (0.5 + 3 × 0.25 p2, 0.25 p1), which is 3 pixels left and 2 down.
    assert frame.load_depth()[18, 44] == ramp[20, 41]


def first_frame(**changes):
    return lambda document: document["frames"][0].update(changes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.pop("frames"), "no list of frames"),
        (lambda d: d.pop("fl_x"), "frame 0: .*'fl_x' is missing"),
        (lambda d: d.update(fl_x="wide"), "fl_x is 'wide'"),
        (lambda d: d.update(fl_x=0.9, cx=0.5), "do not fit images of 96 × 72"),
        (lambda d: d.update(w=72, h=96, cx=36, cy=48), "turned or cropped"),
        (lambda d: d.update(camera_model="EQUIRECTANGULAR"), "camera_model"),
        (lambda d: [e.pop("depth_file_path") for e in d["frames"]], "photos alone"),
        (lambda d: [e.update(file_path="gone") for e in d["frames"]], "none of its frames"),
        (first_frame(depth_file_path="images/0.jpg"), "picture of depth"),
        (first_frame(depth_file_path="transforms.json"), "not a readable image"),
        (first_frame(file_path="../other.jpg"), "outside the folder"),
        (first_frame(transform_matrix=[1, 2]), "4 rows of 4 numbers"),
        (first_frame(transform_matrix=np.diag([2, 2, 2, 1]).tolist()), "scales or mirrors"),
        (first_frame(transform_matrix=(np.eye(4) + np.eye(4, k=-3)).tolist()), "transposed"),
    ],
)
def test_a_bad_transforms_file_is_refused(change, message, capture):
    with pytest.raises(PvcapError, match=message):
        read_scan(edit_transforms(capture, change))


def test_a_damaged_sens_file_gives_frames_or_a_clear_error(registered, tmp_path):
    path = layouts.write_sens(tmp_path / "a.sens", registered.take([0]))
    whole = path.read_bytes()
    for length in (0, 10, 100, 330, len(whole) - 20):
        path.write_bytes(whole[:length])
        with pytest.raises(PvcapError, match="cut short"):
            open_frames(path)
    messages = set()
    for position in [*range(3, 410, 2), len(whole) - 40]:
        path.write_bytes(whole[:position] + b"\x7f" + whole[position + 1 :])
        try:
            for frame in open_frames(path):
                frame.read_depth(), frame.read_colour()
        except PvcapError as error:
            messages.add(str(error))
    assert len(messages) > 10
    assert all(message.startswith(str(path)) for message in messages)


def test_other_paths_have_no_frames(rooms, tmp_path):
    scan = rooms / "scans/scene0000_00"
    for path in (scan, scan / "scene0000_00_vh_clean_2.ply", tmp_path, tmp_path / "missing"):
        assert find_frames(path) is None
    with pytest.raises(PvcapError, match="or hold posed RGB-D frames"):
        read_scan(tmp_path)
