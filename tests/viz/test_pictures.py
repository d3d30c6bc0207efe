from dataclasses import replace

import numpy as np

from pvcap.augment import MixConfig, Mixer
from pvcap.metrics import Predictions
from pvcap.scene import Scene
from pvcap.viz import draw_scene, preview
from pvcap.viz.picture import class_colour
from pvcap.viz.report import StageRecord, render_report


def where(image, rgb):
    """The mean (row, column) of the pixels near a colour."""
    return np.argwhere(np.abs(np.asarray(image) - np.array(rgb)).max(axis=2) < 50).mean(axis=0)


def test_the_view_is_upright_and_not_mirrored():
    grid = np.mgrid[0:0.3:0.02, 0:0.3:0.02, 0:1].reshape(3, -1).T
    xyz = np.concatenate(
        [grid, grid + np.array([2, 0, 0]), grid + np.array([0, 2, 0]), grid + np.array([0, 0, 2])]
    )
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]
    scene = Scene.unlabelled("axes", np.float32(xyz), np.uint8(colours).repeat(len(grid), 0), None)
    origin, x, y, z = (where(draw_scene(scene), colour) for colour in colours)
    (x_down, x_right), (y_down, y_right) = x - origin, y - origin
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


def test_text_in_a_report_stays_text(db):
    nasty = "<script>alert(1)</script>"
    scene = replace(db[0], name=nasty)
    said = Predictions(scene.objects.boxes[:1], np.ones((1, 18)), [nasty])
    stage = StageRecord("mle", {"map@0.25": 1.0, "map@0.5": 2.0}, [{"box": 1.0}])
    page = render_report(nasty, "val", 1, "vote2cap", None, [stage], {}, [nasty], [(scene, said)])
    assert "<script" not in page
    assert "<td>&lt;script&gt;" in page
