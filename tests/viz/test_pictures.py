from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from pvcap.augment import MixConfig, Mixer
from pvcap.scene import Objects, Scene
from pvcap.viz import View, draw_scene, preview, preview_views, save
from pvcap.viz.style import class_colour


def mean_position(image, rgb):
    """The mean (row, column) of the pixels near a colour."""
    return np.argwhere(np.abs(np.asarray(image) - np.array(rgb)).max(axis=2) < 50).mean(axis=0)


def test_the_view_is_upright_and_not_mirrored():
    grid = np.mgrid[0:0.3:0.02, 0:0.3:0.02, 0:1].reshape(3, -1).T
    xyz = np.concatenate(
        [grid, grid + np.array([2, 0, 0]), grid + np.array([0, 2, 0]), grid + np.array([0, 0, 2])]
    )
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]
    scene = Scene.unlabelled("axes", np.float32(xyz), np.uint8(colours).repeat(len(grid), 0), None)
    origin, x, y, z = (mean_position(draw_scene(scene), colour) for colour in colours)
    x_down, x_right = x - origin
    y_down, y_right = y - origin
    assert x_right > 0 and y_down < 0 and x_down * y_right - x_right * y_down > 0
    assert z[0] < origin[0] and abs(z[1] - origin[1]) < 3


def test_boxes_are_drawn_in_their_class_colour(db):
    scene = db[0]
    pixels = {tuple(p) for p in np.asarray(draw_scene(scene)).reshape(-1, 3).tolist()}
    assert {class_colour(int(c)) for c in scene.objects.classes} <= pixels


def test_a_preview_follows_its_seed_and_shows_a_frame_store(db, tmp_path):
    first = preview(db, rows=1)
    assert (
        first.tobytes()
        == preview(db, rows=1).tobytes()
        != preview(db, MixConfig(seed=1), 1).tobytes()
    )
    assert preview(Mixer(db).write(tmp_path / "frames.zarr", 1)).tobytes() == first.tobytes()


def test_a_picture_of_a_view_has_its_captions_beside_it(db, tmp_path):
    save(View.of(db[0]), tmp_path / "captioned.png")
    save(View.of(replace(db[0], objects=Objects())), tmp_path / "bare.png")
    captioned, bare = (
        np.asarray(Image.open(tmp_path / name)) for name in ("captioned.png", "bare.png")
    )
    assert bare.shape == (1200, 1520, 3) and captioned[:, 1520:].min() < 50


def test_a_preview_as_a_cloud_replaces_no_scan(shell, db):
    for _ in range(2):
        shell(f"pvcap-mix preview {db.path} --rows 1 -o a.ply")
    frame, scan = (view.scene for view in preview_views(db, rows=1))
    assert len(trimesh.load("a.ply").vertices) > len(frame.xyz) + len(scan.xyz)
    before = trimesh.PointCloud(scan.xyz).export("mine.ply")
    assert "was kept" in shell(f"pvcap-mix preview {db.path} -o mine.ply", 1).stderr
    assert Path("mine.ply").read_bytes() == before


def test_a_preview_replaces_no_picture_but_its_own(shell, db):
    Image.new("RGB", (4, 4)).save("texture.png")
    assert "was kept" in shell(f"pvcap-mix preview {db.path} -o texture.png", 1).stderr
    for _ in range(2):
        shell(f"pvcap-mix preview {db.path} --rows 1 -o mine.png")


def test_a_preview_tells_pasted_objects_from_the_rooms_own(db):
    frame, scan = preview_views(db, MixConfig(mode="plausible", keep_objects=True), rows=1)
    faint = [annotation.faint for annotation in frame.known]
    assert sum(faint) == len(scan.known) < len(faint) and faint == sorted(faint, reverse=True)


def test_class_colours_are_far_apart():
    colours = np.array([class_colour(index) for index in range(18)])
    assert np.sort(np.linalg.norm(colours[:, None] - colours, axis=2))[:, 1].min() > 45


def test_a_window_needs_a_display(shell, db, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "no display" in shell(f"pvcap-mix preview {db.path} --window", 1).stderr
