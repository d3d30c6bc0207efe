"""People's own folders: no scan leaks into training, is misread or vanishes without a word."""

import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.db import build_database, export
from pvcap.io import make_scene
from pvcap.io.datasets.classes import read_class_list
from pvcap.io.ply import ply_bytes
from pvcap.labels import LABEL_SETS
from pvcap.text import tokenize

NYU40 = {"label_set": "scanrefer18"}


def write(path, scene, xyz=None, **columns):
    xyz = scene.xyz if xyz is None else xyz
    given = dict(zip(["x", "y", "z", "red", "green", "blue"], [*xyz.T, *scene.rgb.T], strict=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        ply_bytes(given | {"label": scene.semantic, "instance": scene.instance} | columns)
    )


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "scans"


def held_out(store):
    return {store.names[row] for row in store.split("val")}


@pytest.mark.parametrize(
    "listed",
    [
        "living room\nOffice\n{decomposed}\nscans\\kitchen.ply\nattic\n",
        '"Living Room", office.PLY; {decomposed}.ply\r\nC:\\data\\KITCHEN\r\n# a remark\r\nattic',
        "living_room office {decomposed} ./kitchen attic",
    ],
)
def test_a_list_holds_out_names_however_they_are_typed(db, folder, build, listed):
    names = ["living room", "office", "Küche", "kitchen", "hall"]
    for name, scene in zip(names, db, strict=False):
        write(folder / f"{name}.ply", scene)
    text = listed.format(decomposed=unicodedata.normalize("NFD", "Küche"))
    (folder / "val.txt").write_text(text, "utf-8")
    store = build(folder, **NYU40)
    assert held_out(store) == set(names[:4])
    assert "val.txt lists what is no scan here: attic." in store.manifest.notes


def test_a_copy_of_a_held_out_scan_is_held_out(db, folder, build):
    write(folder / "train" / "a - Copy.ply", db[0])
    write(folder / "train" / "moved.ply", db[0].with_points(np.arange(len(db[0].xyz))[::-1]))
    write(folder / "train" / "b.ply", db[1])
    write(folder / "val" / "a.ply", db[0])
    assert held_out(build(folder, **NYU40)) == {"a", "a - Copy", "moved"}


def test_scannets_two_meshes_are_one_scan(db, rooms, folder, build):
    scene, name = db[0], db[0].name
    shutil.copytree(rooms / "scans" / name, folder / name, ignore=shutil.ignore_patterns("*.json"))
    back = np.linalg.inv(scene.transform)
    in_file = np.float32(scene.xyz @ back[:3, :3].T + back[:3, 3])
    write(
        folder / name / f"{name}_vh_clean_2.labels.ply",
        replace(scene, rgb=scene.rgb // 64),
        in_file,
    )
    [read] = build(folder)
    assert (
        read.aligned and (read.rgb == scene.rgb).all() and (read.semantic == scene.semantic).all()
    )
    np.testing.assert_allclose(read.objects.boxes, scene.objects.boxes, atol=1e-3)


def test_the_official_lists_outrank_votenets_list_of_all_scans(db, own_rooms, build):
    (own_rooms / "scannet_train.txt").write_text("\n".join(db.names))
    assert held_out(build(own_rooms)) == held_out(db)


def test_labelled_plys_are_put_upright_and_in_metres(db, folder, build):
    scene = db[0]
    write(folder / "a.ply", scene, scene.xyz[:, [0, 2, 1]] * np.float32([1000, 1000, -1000]))
    np.testing.assert_allclose(build(folder, **NYU40)[0].xyz, scene.xyz, atol=1e-4)
    write(folder / "a.ply", scene, scene.xyz / np.float32(0.3048))
    with pytest.raises(PvcapError, match=r"a\.ply.*--units"):
        build(folder, **NYU40)
    np.testing.assert_allclose(build(folder, units="ft", **NYU40)[0].xyz, scene.xyz, atol=1e-4)
    write(folder / "a.ply", scene, scene.xyz + np.float32([5e5, 5e6, 0]))
    with pytest.raises(PvcapError, match="double precision"):
        build(folder, **NYU40)


@pytest.mark.parametrize(
    ("stray", "kind"), [(50, "u2"), (255, "u1"), (2**32 - 1, "u4"), (np.nan, "f4")]
)
def test_points_with_no_usable_label_are_unlabelled_and_counted(db, folder, build, stray, kind):
    labels = db[0].semantic.astype(kind)
    labels[rows := np.flatnonzero(labels == 1)[:30]] = stray
    write(folder / "a.ply", db[0], label=labels)
    store = build(folder, **NYU40)
    assert (store[0].semantic[rows] == 0).all()
    assert any("30 points whose label names nothing" in note for note in store.manifest.notes)


def test_a_dangling_link_is_an_error_and_dropped_scans_are_named(
    db, folder, build, tmp_path, caplog
):
    write(folder / "a.ply", db[0])
    write(tmp_path / "disk" / "b.ply", db[1])
    (folder / "more").symlink_to(tmp_path / "disk")
    assert len(build(folder, **NYU40)) == 2
    shutil.rmtree(tmp_path / "disk")
    with pytest.raises(PvcapError, match="more: is a link to"):
        build(folder, **NYU40)
    (folder / "more").unlink()
    build(folder, **NYU40)
    assert "No longer in the database: 1 scan (b)" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "wall\nfloor\n3 seater sofa\n\n",
        "id,name,color\n0,wall,#aec7e8\n1,floor,#98df8a\n2,3 seater sofa,#000000",
        "Name;R;G;B;ID\r\nwall;1;2;3;0\r\nfloor;1;2;3;1\r\n3 seater sofa;1;2;3;2\r\n",
        "color,name,id\n#aec7e8,wall,0\n#98df8a,floor,1\n#000000,3 seater sofa,2",
        "\n0 wall 174 199 232\n1 floor 1 2 3\n2 3 seater sofa 4 5 6",
    ],
)
def test_lists_of_classes(tmp_path, text):
    (tmp_path / "classes.txt").write_text(text)
    assert read_class_list(tmp_path / "classes.txt").labels == ("wall", "floor", "3 seater sofa")


def test_a_blank_line_among_unnumbered_classes_is_ambiguous(tmp_path):
    (tmp_path / "classes.txt").write_text("\nwall\nfloor\n")
    with pytest.raises(PvcapError, match="line 1 is blank"):
        read_class_list(tmp_path / "classes.txt")


def test_exports_lose_no_object_or_point_and_tidy_up(db, tmp_path, build, caplog):
    draft = tmp_path / "pointcept" / "train" / f"draft-{'0' * 32}"
    draft.parent.mkdir(parents=True)
    draft.touch()
    export(db, tmp_path / "pointcept", "pointcept")
    assert not draft.exists()
    assert (
        build(tmp_path / "pointcept").object_table.category.tolist()
        == db.object_table.category.tolist()
    )

    xyz, ids = db[0].xyz, np.arange(len(db[0].xyz)) % 70
    crowded = make_scene("scene0000_00", xyz, semantic=0 * ids + 5, instance=ids, aligned=True)
    export(build_database([crowded], tmp_path / "crowded.zarr"), tmp_path / "votenet", "votenet")
    assert "lack 6 objects" in caplog.text
    [read] = build_database(tmp_path / "votenet", tmp_path / "back.zarr")
    assert (len(read.xyz), len(read.objects)) == (len(xyz), 70)


def test_another_label_set_keeps_what_it_can_name(db):
    scene = db[0].with_label_set(LABEL_SETS["s3dis"])
    assert ((scene.semantic == scene.label_set.labels.index("wall")) == (db[0].semantic == 1)).all()
    doors = [db[0].label_set.classes[k] for k in db[0].objects.classes].count("door")
    assert [scene.label_set.classes[k] for k in scene.objects.classes].count("door") == doors
    assert set(scene.instance) == {-1, *scene.objects.ids}


def test_normals_are_made_unit_and_accents_composed():
    scene = make_scene("a", np.eye(3), normal=[[0, 0, 5], [3, 4, 0], [0, 0, 0]])
    np.testing.assert_allclose(scene.normal, [[0, 0, 1], [0.6, 0.8, 0], [0, 0, 1]])
    assert tokenize(unicodedata.normalize("NFD", "die grüne")) == ("die", "grüne")


def test_a_scan_without_its_label_map_says_that_its_truth_is_left_out(rooms, tmp_path, shell):
    shutil.copytree(rooms / "scans" / "scene0000_00", tmp_path / "a" / "b" / "c" / "scene0000_00")
    assert "ground truth is left out" in shell("pvcap caption a/b/c/scene0000_00").stdout


def test_an_objects_lift_is_float32_arithmetic_under_any_numpy(db):
    from pvcap.geometry import floor_height

    scenes, objects = db.scene_table, db.object_table
    for (x, y, z, _, _, height), lift in zip(
        objects.box[: scenes.objects[0]], objects.lift, strict=False
    ):
        floor = np.float32(floor_height(scenes.floor[0], scenes.room[0], x, y))
        assert lift == z - height / np.float32(2) - floor
