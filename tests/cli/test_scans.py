"""`pvcap caption` and `pvcap ground`, on one room saved in many ways."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pvcap
from benchmarks.scan_files import CLOUDS, MESHES, write
from pvcap.geometry import box_iou, estimate_normals, orient_normals
from pvcap.model.inference.tiles import split_into_tiles
from pvcap.scene import Objects, Scene


def matrix(yaw=0, y_up=False, scale=1, shift=(0, 0, 0)):
    own = np.eye(4)
    own[:3, :3] = scale * Rotation.from_euler("zx", [yaw, -90 * y_up], degrees=True).as_matrix()
    own[:3, 3] = scale * np.array(shift)
    return own


FRAMES = {
    "plain": matrix(),
    "y up": matrix(y_up=True),
    "mm": matrix(scale=1000),
    "cm": matrix(scale=100),
    "turned": matrix(30),
    "far": matrix(shift=(300e3, 400e3, 120)),
    "all": matrix(30, True, 1000, (300e3, 400e3, 120)),
}


@pytest.fixture(scope="module")
def folder(one_room):
    return next(Path(one_room.path).parent.glob("rooms/scans/*"))


@pytest.fixture
def saved(one_room, folder, tmp_path):
    scene, faces = one_room[0], trimesh.load(next(folder.glob("*.ply")), process=False).faces

    def save(name, frame="plain"):
        xyz = trimesh.transform_points(scene.xyz, FRAMES[frame])
        write(tmp_path / name, xyz, scene.rgb, faces)
        return name

    return save


@pytest.fixture
def run(shell, learned):
    return lambda line, *status: shell(
        f"{line} --checkpoint {learned('tiny').folder.path}", *status
    )


def boxes_of(objects, frame):
    """Back in the room's own frame."""
    corners = np.array([own["corners"] for own in objects])
    corners = trimesh.transform_points(corners.reshape(-1, 3), np.linalg.inv(frame))
    corners = corners.reshape(-1, 8, 3)
    return np.hstack([corners.mean(axis=1), np.ptp(corners, axis=1)])


def assert_finds_each_once(boxes, classes, truth):
    right = (box_iou(boxes, truth.boxes) > 0.25) & (np.array(classes)[:, None] == truth.classes)
    assert right.sum(axis=0).tolist() == [1] * len(truth) and len(boxes) <= len(truth) + 1


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        *((name, "plain") for name in MESHES + CLOUDS),
        *(("double.ply", frame) for frame in FRAMES if frame != "plain"),
        *((name, "all") for name in ("a.obj", "a.off", "a.xyz", "a.laz", "a.npy")),
        ("a.ply", "far"),
        ("a.glb", "y up"),
        ("a.pcd", "mm"),
    ],
)
def test_the_same_objects_in_the_right_place(name, frame, saved, run, one_room):
    [scan] = json.loads(run(f"pvcap caption {saved(name, frame)} --json").stdout)["scans"]
    classes = [one_room.label_set.classes.index(own["class"]) for own in scan["objects"]]
    assert_finds_each_once(boxes_of(scan["objects"], FRAMES[frame]), classes, one_room[0].objects)
    for own in scan["objects"]:
        local = (np.array(own["corners"]) - own["centre"]) @ np.transpose(own["axes"])
        assert abs(local) == pytest.approx(np.tile(own["size"], (8, 1)) / 2, rel=1e-3)
        assert own["caption"] and np.diagonal(own["axes"]).min() > 0.8


def test_a_scannet_folder_is_answered_in_its_meshs_frame(run, folder, one_room):
    [scan] = json.loads(run(f"pvcap caption {folder} --json").stdout)["scans"]
    boxes = boxes_of(scan["objects"], np.linalg.inv(one_room[0].transform))
    assert box_iou(boxes, one_room[0].objects.boxes).max(axis=0).min() > 0.25


def test_ground_ranks_boxes_for_each_sentence(saved, run, one_room):
    truth, line = one_room[0].objects, f"pvcap ground {saved('a.xyz', 'all')} --top 2 -o a.json"
    texts = [own[0] for own in truth.captions]
    printed = run(f"{line} -o a.html -o a.png " + " ".join(f'"{text}"' for text in texts)).stdout
    assert "y up, in mm" in printed and texts[-1] in printed and Path("a.png").exists()
    [scan] = json.loads(Path("a.json").read_text())["scans"]
    assert [sentence["text"] for sentence in scan["sentences"]] == texts
    assert {len(sentence["objects"]) for sentence in scan["sentences"]} == {1, 2}
    best = boxes_of([own["objects"][0] for own in scan["sentences"]], FRAMES["all"])
    assert (box_iou(best, truth.boxes).diagonal() > 0.25).mean() > 0.6


def test_a_bad_file_loses_no_other_and_the_model_loads_once(saved, run, monkeypatch):
    loads, load = [], pvcap.model.load_checkpoint
    monkeypatch.setattr(pvcap.model, "load_checkpoint", lambda *a: loads.append(a) or load(*a))
    Path("bad.ply").write_text("ply\n")
    np.savetxt("bare.xyz", np.load(saved("a.npy"))[:, :3])
    result = run("pvcap caption a.npy bad.ply gone.obj bare.xyz -o out/a.json -o a.html", 1)
    assert "bad.ply: not a readable PLY" in result.stderr and "2 of 4" in result.stderr
    scans = json.loads(Path("out/a.json").read_text())["scans"]
    assert ["error" in scan for scan in scans] == [False, True, True, False]
    assert scans[3]["objects"] and "It has no colour." in scans[3]["assumed"]
    assert len(loads) == 1 and "bare.xyz" in Path("a.html").read_text(encoding="utf-8")


def test_the_latest_run_or_the_included_model_is_the_default_and_mistakes_are_named(
    saved, shell, learned
):
    assert "the included model" in shell(f"pvcap caption {saved('a.npy')}").stderr
    for name, used in (("demo", "the included model"), ("mine", "runs/mine/model")):
        Path("pvcap-work/runs", name).mkdir(parents=True)
        shutil.copy(learned("tiny").folder.model, Path("pvcap-work/runs", name))
        assert used in shell("pvcap caption a.npy").stderr
    assert "must end in .json or" in shell("pvcap caption a.npy -o a.npy", 1).stderr
    Path("texture.png").write_bytes(b"mine")
    assert "was kept" in shell("pvcap caption a.npy -o texture.png", 1).stderr
    for _ in range(2):
        shell("pvcap caption a.npy -o a.png -o a.html -o a.json")
    mixed = shell("pvcap ground a.npy 'the Stuhl' 'a mauve door' --unchecked", 1)
    assert "no word of 'the Stuhl'" in mixed.stderr and "not know: mauve" in mixed.stderr
    assert "door" in mixed.stdout
    assert "--up is one of" in shell("pvcap caption a.npy --up Z+", 1).stderr
    assert "no such checkpoint" in shell("pvcap caption a.npy --checkpoint x", 1).stderr


def test_a_floor_is_read_in_tiles_and_no_object_twice(learned, one_room):
    room, model = one_room[0], learned("tiny").model
    step = np.ceil((np.ptp(room.xyz, axis=0) + 0.3) / 0.8) * 0.8 * [1, 1, 0]
    shifts = np.float32([step * [x, y, 0] for x in range(6) for y in range(2)])
    xyz = (room.xyz + shifts[:, None]).reshape(-1, 3)
    floor = Scene.unlabelled("floor", xyz, *(np.tile(a, (12, 1)) for a in (room.rgb, room.normal)))
    assert len(sizes := [len(tile.scene.xyz) for tile in split_into_tiles(floor)]) > 2
    assert max(sizes) < 0.6 * len(xyz)
    boxes = (room.objects.boxes + np.pad(shifts, ((0, 0), (0, 3)))[:, None]).reshape(-1, 6)
    truth = Objects(np.arange(len(boxes)), boxes, np.tile(room.objects.classes, 12))
    found = model.caption(floor, beams=1)
    hits = (box_iou(found.boxes, boxes) > 0.25) & (found.classes[:, None] == truth.classes)
    assert hits.sum(axis=0).max() == 1 and hits.any(axis=0).mean() > 0.9
    meant = model.ground(floor, room.objects.captions[0][0], top=1000, checked=False)
    assert meant.scores.sum() == pytest.approx(1)
    assert ((box_iou(meant.boxes, boxes) > 0.5).sum(axis=0) <= 1).all()

    guessed = orient_normals(xyz, estimate_normals(xyz))
    assert ((guessed * floor.normal).sum(axis=1) > 0).mean() > 0.85
    stray = replace(room, xyz=np.vstack([room.xyz[:-1], np.float32([[9e4, 0, 0]])]))
    assert len(model.caption(stray).boxes) == len(model.caption(room).boxes)
