"""CSV, PLY and GLB files from the included model, opened with other people's readers."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks.storeys import on_origin, stacked

Y_UP = Rotation.from_euler("zx", [25, -90], degrees=True).as_matrix()
BLENDERS_TURN = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # of glTF and OBJ, on import


def read_csv(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_vertices(name):
    return trimesh.load(name, process=False).metadata["_ply_raw"]["vertex"]["data"]


def read_classes(name):
    lines = Path(name).read_text(encoding="utf-8").splitlines()[1:]
    return {int(label): text for label, text in (line.split(" ", 1) for line in lines)}


def only_scan(name):
    [scan] = json.loads(Path(name).read_text(encoding="utf-8"))["scans"]
    return scan


@pytest.fixture
def cloud(db, shell):
    """A y-up cloud in millimetres, which starts with a NaN and a stray point."""
    xyz = np.vstack([[np.nan] * 3, [90, 0, 0], db[4].xyz]) @ Y_UP.T * 1000
    np.save("=room.npy", np.c_[xyz, np.vstack([np.ones((2, 3)), db[4].rgb])])
    return xyz


def test_every_export_tells_the_same(shell, cloud):
    printed = shell("pvcap caption =room.npy -o a.json -o a.csv -o a.ply -o a.glb").stdout
    scan = only_scan("a.json")
    objects = scan["objects"]
    assert "square metres of floor" in printed and sum(scan["counts"].values()) == len(objects) > 5
    ids = [entry["id"] for entry in objects]
    assert scan["relations"] and all(a in ids and b in ids for a, _, b in scan["relations"])
    assert len(Path("a.json").read_bytes()) < 900 * len(objects)

    vertices = read_vertices("a.ply")
    np.testing.assert_array_equal(np.c_[vertices["x"], vertices["y"], vertices["z"]], cloud)
    assert vertices["label"][:2].tolist() == [0, 0] and (vertices["instance"][:2] == -1).all()
    names = read_classes("classes.txt")
    boxes = trimesh.load("a.glb")
    for entry, row in zip(objects, read_csv("a.csv"), strict=True):
        assert (row["file"], row["class"], row["caption"]) == (
            "'=room.npy",
            entry["class"],
            entry["caption"],
        )
        is_own = vertices["instance"] == entry["id"]
        if is_own.sum() < 50:
            continue
        assert {names[label] for label in vertices["label"][is_own]} == {entry["class"]}
        centre = [float(row[key]) for key in "xyz"]
        size = [float(row[key]) for key in ("length", "height", "width")]
        turn = Rotation.from_euler("y", -float(row["angle"]), degrees=True)
        in_box = turn.apply(cloud[is_own] - centre)
        assert np.ptp(in_box, axis=0) == pytest.approx(size, abs=100)
        assert (abs(in_box) < np.array(size) / 2 + 100).all()

        matrix, _ = boxes.graph[f"{entry['class']} {entry['id']}"]
        in_cube = trimesh.transform_points(cloud[is_own] @ BLENDERS_TURN, np.linalg.inv(matrix))
        assert (abs(in_cube) < 0.56).all(axis=1).mean() > 0.95

    again = shell(f"pvcap ground --boxes a.csv --up y --units mm 'the {objects[0]['class']}' --all")
    assert objects[0]["class"] in again.stdout and "nothing fits" not in again.stdout


def test_a_resampled_mesh_keeps_its_vertices_and_faces(shell, room_mesh, db):
    mesh = room_mesh.copy()
    mesh.vertices = mesh.vertices @ Y_UP.T
    mesh.export("room.glb")
    assert "points were sampled" in shell("pvcap caption room.glb -o a.ply -o a.glb").stdout
    written = trimesh.load("a.ply", process=False)
    np.testing.assert_allclose(written.vertices, mesh.vertices, atol=1e-5)
    assert (written.faces == mesh.faces).all()
    vertices = read_vertices("a.ply")
    is_floor = db[4].semantic == 2
    assert (vertices["label"][is_floor] == 2).mean() > 0.8
    assert is_floor[vertices["label"] == 2].mean() > 0.85  # vertices on its edge may go either way

    boxes = trimesh.load("a.glb")  # a GLB scan and its boxes are turned alike
    [name] = [name for name in boxes.graph.nodes_geometry if name.endswith(" 1")]
    points = mesh.vertices[vertices["instance"] == 1]
    in_cube = trimesh.transform_points(points, np.linalg.inv(boxes.graph[name][0]))
    assert (abs(in_cube) < 0.56).all(axis=1).mean() > 0.95
    assert all(cube.volume == pytest.approx(1) for cube in boxes.geometry.values())


def test_ground_exports_its_answers(shell, cloud):
    shell("pvcap caption =room.npy -o all.json")
    first = only_scan("all.json")["objects"][0]
    texts = f"'the {first['class']}' '@the bathtub'"
    shell(f"pvcap ground =room.npy {texts} --all -o a.json -o a.csv -o a.ply -o a.glb")
    answers = only_scan("a.json")["sentences"][0]["objects"]
    [same] = [entry for entry in answers if entry["id"] == 1]
    assert (same["fitted"], same["on"]) == (first["fitted"], first["on"])
    ids = {entry["id"] for entry in answers}
    assert set(read_vertices("a.ply")["instance"]) == {-1, *ids}
    assert len(trimesh.load("a.glb").graph.nodes_geometry) == len(ids)
    *_, nothing = read_csv("a.csv")
    assert (nothing["text"], nothing["id"]) == ("'@the bathtub", "")
    assert "bathtub" in nothing["reason"]

    shell(f"pvcap ground --boxes all.json {texts} -o b.csv -o b.glb")
    assert read_csv("b.csv")[0]["class"] == first["class"]
    assert "model's masks" in shell(f"pvcap ground --boxes all.json {texts} -o b.ply", 1).stderr


def test_a_scan_in_which_nothing_is_found(shell, cloud):
    printed = shell("pvcap caption =room.npy --min-score 1 -o a.csv -o a.ply -o a.glb").stdout
    assert "Found 0 objects." in printed and read_csv("a.csv") == []
    assert not trimesh.load("a.glb").geometry
    assert set(read_vertices("a.ply")["label"]) <= {0, 1, 2, 3}


@pytest.mark.parametrize("name", ["a.csv", "a.ply", "a.glb"])
def test_a_file_of_the_users_is_kept(shell, name):
    Path(name).write_bytes(b"mine")
    assert "was kept" in shell(f"pvcap caption room.ply -o {name}", 1).stderr
    assert Path(name).read_bytes() == b"mine"


def test_storeys_are_read_one_by_one_and_built_apart(shell, db):
    storeys = stacked([on_origin(db[4]), on_origin(db[2])], slab=0.3)
    np.save("house.npy", np.c_[np.vstack(storeys), np.vstack([db[4].rgb, db[2].rgb])])
    np.save("upstairs.npy", np.c_[storeys[1], db[2].rgb])
    printed = shell("pvcap caption house.npy --up z -o house.json -o labelled").stdout
    assert "Storey 2," in printed
    objects = only_scan("house.json")["objects"]
    upper_floor = storeys[1][:, 2].min()
    assert all(entry["storey"] == 1 + (entry["centre"][2] > upper_floor) for entry in objects)
    shell("pvcap caption upstairs.npy --up z -o upstairs.json")
    alone = [entry for entry in only_scan("upstairs.json")["objects"] if entry["score"] > 0.7]
    upstairs = {entry["class"] for entry in objects if entry["storey"] == 2}
    assert alone and {entry["class"] for entry in alone} <= upstairs

    assert "2 (train 1, val 1)" in shell("pvcap-db build labelled").stdout
    Path("labelled/house.ply").rename("labelled/renamed.ply")
    assert "several storeys" in shell("pvcap-db build labelled --up z", 1).stderr
