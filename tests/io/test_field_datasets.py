"""S3DIS, ScanNet++, 3RScan and ARKitScenes: the faults and the splits of each download."""

import json
import shutil

import numpy as np
import pytest
from scipy.spatial import Delaunay

from pvcap import PvcapError
from pvcap.augment import Mixer
from pvcap.io.datasets import Thinning
from tests.io import field_layouts as layouts


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def notes(store):
    return " ".join(store.manifest.notes)


def splits(store):
    return dict(zip(store.names, store.scene_table.split, strict=True))


def label_names(scene):
    return np.array(scene.label_set.labels)[scene.semantic]


def test_s3dis_holds_out_area_5_and_can_be_mixed(db, data, shell, build):
    for area, scene in zip((1, 5, 6), db, strict=False):
        layouts.write_s3dis_room(data / f"Area_{area}" / "office_1", scene)
    built = build(data)
    assert built.label_set.name == "s3dis"
    assert list(splits(built).values()) == ["train", "val", "train"]
    frame = Mixer(built, {"mode": "plausible"}).frame(0)
    assert len(frame.objects) > 3 and {"floor", "wall"} < set(label_names(frame))
    assert "val 1" in shell("pvcap-db build data --val Area_6*").stdout.replace("\xa0", " ")

    shutil.rmtree(data / "Area_6/office_1/Annotations")
    with pytest.raises(PvcapError, match=r"missing.*\n.*Area_6.office_1.Annotations"):
        build(data)


def test_s3dis_with_the_faults_of_its_release(db, data, build):
    wanted = layouts.write_s3dis_room(data / "Area_1" / "office_1", db[0])
    folder = data / "Area_1/office_1/Annotations"
    wall = (folder / "wall_1.txt").read_bytes()
    damaged = b"22.350 6.692 3.048 185\x00187 182\n0.5775 -12.4 2.6 167.\x1000000 175.0 177.0\n"
    (folder / "wall_1.txt").write_bytes(b"\n" + wall.replace(b"\n", b"\n" + damaged, 1))
    (folder / "wall_1 (1).txt").write_bytes(wall)
    (folder / "floor_1.txt").rename(folder / "foor_1.txt")
    (folder / "window_999.txt").write_text("")
    for stray in ("Icon", ".DS_Store", "._wall_1.txt"):
        (folder / stray).write_bytes(b"\0\5\x16\7")
    (folder.parent / "office_1.txt").write_bytes(b"19.302 -9.1\x160 1.785 146 137 106\n")

    for _ in ("read", "reused from its receipt"):
        built = build(data, spacing=0)
        assert "In 1 scan (Area_1_office_1), a few damaged lines were left out." in notes(built)
    for name in ("xyz", "rgb", "semantic", "instance"):
        assert (getattr(built[0], name) == getattr(wanted, name)).all()


def test_s3dis_stairs_are_clutter_that_keeps_its_name(db, data, build):
    layouts.write_s3dis_room(data / "Area_1" / "hallway_1", db[0])
    folder = data / "Area_1/hallway_1/Annotations"
    min(folder.glob("clutter_*")).rename(folder / "stairs_1.txt")

    def class_of_stairs(store):
        objects = store[0].objects
        return store.label_set.classes[objects.classes[objects.names.index("stairs")]]

    assert class_of_stairs(build(data)) == "clutter"
    (data / "classes.txt").write_text("floor\nwall\nstairs\nclutter\n")
    assert class_of_stairs(build(data)) == "stairs"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5 2,5 3,5 4 5 6\n" * 50, "line 1 should have x, y and z .* not '1,5 2,5"),
        ("1 2 3 4 5 6\n" * 50 + "1 2 3 4 5\n" * 50, "line 51 should have"),
        ("1 2 3\n" * 50, "each line should have"),
        ("1 2 3 0.5 0.5 0.5\n", "from 0 to 255"),
        ("1 2 nan 4 5 6\n", "NaN"),
    ],
)
def test_s3dis_text_of_another_form_is_refused(data, build, text, cause):
    (data / "Area_1/office_1/Annotations").mkdir(parents=True)
    (data / "Area_1/office_1/Annotations/chair_1.txt").write_text(text)
    with pytest.raises(PvcapError, match=rf"chair_1\.txt: .*{cause}"):
        build(data)


def test_s3dis_is_turned_to_its_walls_unless_it_is_the_aligned_release(db, data, build):
    layouts.write_s3dis_room(data / "Area_1" / "office_1", db[0], degrees=25)
    transform = build(data)[0].transform
    assert np.degrees(np.arctan2(transform[1, 0], transform[0, 0])) == pytest.approx(-25, abs=1)
    release = data.rename(data.with_name("Stanford3dDataset_v1.2_Aligned_Version"))
    assert (build(release)[0].transform == np.eye(4)).all()


def test_thinning_keeps_each_objects_voxels_and_its_box(db, rooms, build):
    def occupied(scene):
        keys = np.column_stack([np.floor(scene.xyz.astype(float) / 0.25), scene.instance])
        return np.unique(keys, axis=0)

    built = build(rooms, spacing=0.25)
    assert "thinned to a spacing of 25 cm" in notes(built)
    assert np.array_equal(occupied(built[0]), occupied(db[0]))
    assert len(built[0].xyz) == len(occupied(db[0]))
    assert (built[0].objects.boxes == db[0].objects.boxes).all()
    assert len(build(rooms)[0].xyz) == len(db[0].xyz)
    assert 1000 < len(Thinning(0.02, max_points=2000).apply(db[0]).xyz) <= 2000
    with pytest.raises(PvcapError, match="spacing is in metres"):
        build(rooms, spacing=2)


def test_dense_datasets_are_thinned_unless_told_not_to(db, data, build):
    doubled = db[0].with_points(np.arange(len(db[0].xyz)).repeat(2))
    layouts.write_s3dis_room(data / "Area_1" / "office_1", doubled)
    assert len(build(data)[0].xyz) <= len(db[0].xyz)
    assert len(build(data, spacing=0)[0].xyz) == len(doubled.xyz)


def test_scannetpp_needs_no_class_list_and_its_chunks_are_not_scans(db, data, build):
    layouts.write_scannetpp_scan(data / "train" / "0a5c013435", db[0])
    layouts.write_scannetpp_scan(data / "val" / "7b6477cb95", db[1])
    (data / "test/c0f5742640").mkdir(parents=True)
    np.save(data / "test/c0f5742640/coord.npy", db[2].xyz)
    chunks = data / "train_grid1mm_chunk6x6_stride3x3"
    for row, name in enumerate(["0a5c013435_0", "0a5c013435_1", "1a8e0d78c0_0", "1a8e0d78c0_1"]):
        layouts.write_scannetpp_scan(chunks / name, db[row + 3])
    built = build(data)
    assert splits(built) == {"0a5c013435": "train", "7b6477cb95": "val", "c0f5742640": "test"}
    assert built.label_set.name == "scannetpp" and built[0].aligned
    assert len(Mixer(built, {"mode": "plausible"}).frame(0).objects) > 3

    first, second, third, fourth = splits(build(chunks)).values()
    assert first == second != third == fourth

    shutil.copytree(data / "test/c0f5742640", data / "Area_1/office_1")
    np.save(data / "Area_1/office_1/segment.npy", np.ones(len(db[2].xyz), int))
    with pytest.raises(PvcapError, match="have different labels"):
        build(data)


def write_room_list(path, *rooms):
    """Each room is its type, its reference scan, and its rescans."""
    records = [
        {"type": type_, "reference": first, "scans": [{"reference": name} for name in rescans]}
        for type_, first, *rescans in rooms
    ]
    path.write_text(json.dumps(records))


def test_3rscans_rescans_stay_with_their_room(db, data, build):
    for name, scene in zip("abcdef", db, strict=False):
        layouts.write_3rscan_scan(data / "scans" / name, scene)
    (data / "classes.txt").write_text("armchair\nbackpack\n")  # 3DSSG's
    built = build(data)
    assert set(splits(built).values()) == {"train"}
    assert "no validation scans were chosen. Put the dataset's 3RScan.json" in notes(built)

    write_room_list(data / "3RScan.json", ["train", "a", "d"], ["validation", "absent", "b", "e"])
    assert build(data).split("val") == [1, 4] == build(data / "scans").split("val")
    assert build(data, val=["a"]).split("val") == [0, 3]
    write_room_list(data / "3RScan.json", *(["train", *names] for names in ("ad", "be", "cf")))
    assert build(data).split("val") in ([0, 3], [1, 4], [2, 5])

    (data / "3RScan.json").write_text('[{"reference": "a"}]')
    with pytest.raises(PvcapError, match=r"3RScan\.json: not .* 'type' is missing"):
        build(data)


def test_3rscans_colours_come_from_its_texture_and_its_names_from_its_list(db, data, build):
    scene = db[0].with_points(np.arange(0, len(db[0].xyz), 2))
    layouts.write_3rscan_scan(data / "a", scene, degrees=-20)
    built = build(data)
    assert built[0].rgb is None and "In 1 scan (a), there is no colour" in notes(built)
    assert built[0].objects.names == scene.objects.names and built[0].aligned
    np.testing.assert_allclose(built[0].xyz, scene.xyz, atol=0.1)

    xyz = layouts.turned(scene.xyz, -20)
    layouts.write_3rscan_texture(data / "a", xyz + 1, scene.rgb)  # another scan's
    assert build(data)[0].rgb is None
    layouts.write_3rscan_texture(data / "a", xyz, scene.rgb)
    shutil.copytree(data / "a", data / "b", ignore=shutil.ignore_patterns("labels*", "semseg*"))
    labelled, hidden = build(data)
    assert (labelled.rgb == scene.rgb).all()
    assert (hidden.labelled, hidden.split) == (False, "test")

    write_room_list(data / "3RScan.json", ["train", "a", "b"])
    with pytest.raises(PvcapError, match=r"missing.*\n.*b.labels\.instances"):
        build(data)


def test_arkitscenes_points_belong_to_the_smallest_turned_box(db, data, build):
    xyz = np.random.default_rng(0).uniform([-2, -2, 0.3], [2, 2, 1.4], (20_000, 3))
    xyz = np.concatenate([xyz, xyz * [1, 1, 0]]).astype(np.float32)  # and a floor
    boxes = [
        layouts.arkit_box("sink", [0.2, 0.2, 0.8], [0.5, 0.4, 0.4], 50),
        layouts.arkit_box("build_in_thing", [0, 0, 0.5], [1, 1, 1]),
        layouts.arkit_box("cabinet", [0, 0, 0.45], [3, 0.8, 1], 35),
        layouts.arkit_box("tv monitor", [-1, 1, 1], [1, 0.3, 0.5], -70),
        layouts.arkit_box("bed", [9, 9, 0.5], [2, 1, 1]),
    ]
    layouts.write_arkitscenes_files(data / "41", xyz, np.full(xyz.shape, 9, np.uint8), boxes)
    wanted = np.full(len(xyz), -1)
    for id_ in (2, 3, 0):
        box = boxes[id_]["segments"]["obbAligned"]
        corners = (np.indices((2, 2, 2)).reshape(3, 8).T - 0.5) * np.add(box["axesLengths"], 2e-4)
        corners = corners @ np.reshape(box["normalizedAxes"], (3, 3)) + box["centroid"]
        wanted[(Delaunay(corners).find_simplex(xyz) >= 0) & (xyz[:, 2] > 0)] = id_

    built = build(data, spacing=0)
    assert (built[0].instance == wanted).all()
    assert built[0].objects.names == ("sink", "cabinet", "tv_monitor")
    assert ((label_names(built[0]) == "floor") == (xyz[:, 2] == 0)).all()
    assert "some boxes hold no points" in notes(built) and "classes were left out" in notes(built)

    boxes[0]["segments"]["obbAligned"]["normalizedAxes"] = [1] * 9
    layouts.write_arkitscenes_files(data / "41", xyz, np.full(xyz.shape, 9, np.uint8), boxes)
    with pytest.raises(PvcapError, match=r"41_3dod_annotation\.json: .* right angles"):
        build(data)


def test_arkitscenes_boxes_turn_with_the_room(db, data, build):
    scene = db[0]
    row = np.flatnonzero(scene.objects.boxes[:, 2] < 1)[0]
    centre, size = scene.objects.boxes[row].reshape(2, 3)
    box = layouts.arkit_box("bed", layouts.turned(centre, 30).tolist(), (size + 0.02).tolist(), 30)
    layouts.write_arkitscenes_files(data / "41", layouts.turned(scene.xyz, 30), scene.rgb, [box])
    got = build(data, spacing=0)[0]
    np.testing.assert_allclose(got.xyz, scene.xyz, atol=0.1)
    is_inside = (abs(scene.xyz - centre) <= size / 2 + 0.0101).all(axis=1)
    assert ((got.instance == 0) == (is_inside & (label_names(got) != "floor"))).all()


def test_arkitscenes_walls_are_found_though_they_were_scanned_only_to_the_waist(data, build):
    rng = np.random.default_rng(0)
    floor = rng.random((8000, 3)) * [3, 3, 0]
    wall = rng.random((6000, 3)) * [3, 0, 0.95] + [0, 0, 0.2]
    side_of_a_bin = rng.random((600, 3)) * [0.4, 0, 0.4] + [1, 1, 0.2]
    xyz = np.concatenate([floor, wall, side_of_a_bin])
    boxes = [layouts.arkit_box("bed", [2, 2, 0.5], [1, 1, 0.2])]
    layouts.write_arkitscenes_files(data / "41", xyz, np.full(xyz.shape, 9, np.uint8), boxes)
    wanted = np.repeat(["floor", "wall", "unannotated"], [8000, 6000, 600])
    assert (label_names(build(data, spacing=0)[0]) == wanted).all()


def test_arkitscenes_videos_of_one_visit_share_a_split(db, data, build):
    folds = {"11": "Training", "12": "Training", "13": "Training", "14": "Validation"}
    for (video, fold), scene in zip(folds.items(), db, strict=False):
        layouts.write_arkitscenes_video(data / fold / video, scene)
    frames = data / "Training/11/11_frames"
    frames.mkdir()
    (frames / "lowres_wide").symlink_to("nowhere")  # which is an error wherever the build looks
    layouts.write_arkitscenes_files(data / "Training/15", db[5].xyz, db[5].rgb, [], skipped=True)
    built = build(data)
    assert list(splits(built).values()) == ["train", "train", "train", "val", "test"]
    assert "Put the dataset's metadata.csv" in notes(built)
    frame = Mixer(built, {"mode": "plausible", "keep_objects": True}).frame(0)
    assert {"floor", "wall", "table"} < set(label_names(frame))

    rows = ["11,NA,Up,Training", "12,381879.0,Up,Training", "13,NA,Left,Training"]
    rows += ["14,381879,Up,Validation"]
    (data / "metadata.csv").write_text("\n".join(["video_id,visit_id,sky_direction,fold", *rows]))
    assert list(splits(build(data)).values()) == ["train", "val", "train", "val", "test"]
    assert build(data / "Training").split("val") in ([0, 2], [1])

    (data / "Training/11/11_3dod_annotation.json").unlink()
    with pytest.raises(PvcapError, match=r"missing.*\n.*11_3dod_annotation"):
        build(data)
