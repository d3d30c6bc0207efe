"""Pointcept's, mmdetection3d's and PLY inputs, written here as their makers would write them."""

from dataclasses import replace

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.augment import MixConfig, Mixer
from pvcap.db import build_database, export
from pvcap.geometry import box_iou
from pvcap.label_names import NYU40, S3DIS, SCANNET20, SCANNET200

FINE = {"sofa": "couch", "television": "tv", "night stand": "nightstand", "otherprop": "monitor"}
FINE |= {"floor mat": "mat", "shelves": "shelf", "books": "book"}


def renumbered(scene, names, synonyms=None, otherwise=-1):
    names_here = [(synonyms or {}).get(name, name) for name in NYU40]
    return np.array([names.index(n) if n in names else otherwise for n in names_here])[
        scene.semantic
    ]


def with_room_ids(scene):
    is_room = (scene.instance < 0) & (scene.semantic > 0)
    return np.where(is_room, 100 + scene.semantic, scene.instance).astype(np.int64)


def save(folder, **arrays):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        (array.tofile if name.endswith(".bin") else lambda p, a=array: np.save(p, a))(folder / name)


def write_pointcept(folder, scene, **arrays):
    save(folder, coord=scene.xyz, color=scene.rgb, instance=with_room_ids(scene), **arrays)


def write_bins(root, name, scene, semantic, xyz=None):
    table = np.hstack([scene.xyz if xyz is None else xyz, scene.rgb], dtype=np.float32)
    for folder, array in (
        ("points", table),
        ("semantic_mask", semantic.astype(np.int64)),
        ("instance_mask", with_room_ids(scene) + 1),
    ):
        save(root / folder, **{f"{name}.bin": array})


def write_ply(path, scene, **properties):
    columns = dict(zip("xyz", scene.xyz.T, strict=True)) | properties
    header = "".join(f"property float {name}\n" for name in columns)
    header = f"ply\nformat ascii 1.0\nelement vertex {len(scene.xyz)}\n{header}end_header"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(list(columns.values())), "%.13g", header=header, comments="")


def assert_same_objects(got, scene):
    assert (got.instance == scene.instance).all()
    np.testing.assert_allclose(got.objects.boxes, scene.objects.boxes, atol=1e-4)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_pointcepts_scannet_with_20_or_200_classes(db, data, build):
    for scene in (db[0], db[1], db[4]):
        segments = renumbered(scene, SCANNET20), renumbered(scene, SCANNET200, FINE, 170)
        folder = data / scene.split / scene.name
        write_pointcept(
            folder, scene, normal=scene.normal, segment20=segments[0], segment200=segments[1]
        )
    save(data / "test" / "scene0707_00", coord=scene.xyz, color=scene.rgb)
    built = build(data)
    assert [s.split for s in built] == ["train", "train", "val", "test"]
    for got in (built[0], built[1]):
        assert_same_objects(got, db[got.name])
        assert (got.objects.classes == db[got.name].objects.classes).all() and not got.aligned
    assert "segment200" in Mixer(built, MixConfig(mode="plausible")).frame(0).extras

    fine = build(data, label_set="scannet200")[2]
    assert_same_objects(fine, scene)
    assert (fine.semantic == segments[1]).all()
    assert [fine.label_set.classes[c] for c in fine.objects.classes] == list(fine.objects.names)


@pytest.mark.parametrize("layout", ["pointcept", "mmdet3d"])
def test_s3dis_holds_out_area_5_or_the_one_named(db, data, build, layout):
    for area, scene in zip((1, 5, 6), db, strict=False):
        segment = renumbered(scene, S3DIS, otherwise=S3DIS.index("clutter"))
        if layout == "pointcept":
            write_pointcept(data / f"Area_{area}" / "office_1", scene, segment=segment[:, None])
        else:
            write_bins(data, f"Area_{area}_office_1", scene, segment)
    built = build(data)
    assert built.label_set.name == "s3dis"
    assert [scene.split for scene in built] == ["train", "val", "train"]
    assert_same_objects(built["Area_1_office_1"], db[0])
    assert build(data, val=["Area_6*"]).split("val") == [2]
    with pytest.raises(PvcapError, match="matches no scan"):
        build(data, val=["Area_7*"])


@pytest.mark.parametrize("layout", ["bin", "npy"])
def test_mmdetection3ds_scannet_is_aligned_only_with_its_matrix(db, data, build, layout):
    scene = db[0]
    inverse = np.linalg.inv(scene.transform)
    xyz = scene.xyz @ inverse[:3, :3].T + inverse[:3, 3]
    write_bins(data, scene.name, scene, scene.semantic, xyz)
    got = build(data)[0]
    assert not got.aligned and (got.instance == scene.instance).all()

    arrays = {"axis_align_matrix": scene.transform}
    if layout == "npy":
        arrays |= {
            "vert": np.hstack([xyz, scene.rgb]),
            "sem_label": scene.semantic,
            "ins_label": scene.instance + 1,
        }
    save(data / "scannet_instance_data", **{f"{scene.name}_{k}": a for k, a in arrays.items()})
    got = build(data)[0]
    assert got.aligned and (got.transform == scene.transform).all()
    assert_same_objects(got, scene)


def test_a_bin_file_that_was_cut_short_is_named(db, data, build):
    write_bins(data, "scene0000_00", db[0], db[0].semantic)
    path = data / "points" / "scene0000_00.bin"
    path.write_bytes(path.read_bytes()[:-24])
    with pytest.raises(PvcapError, match=r"points/scene0000_00\.bin: holds .* floats"):
        build(data)


USER_CLASSES = ["ground", "partition", "seat", "thing"]


def user_labels(scene):
    return np.select([scene.semantic == 2, scene.semantic == 1, scene.semantic == 5], [0, 1, 2], 3)


@pytest.mark.parametrize(
    "listing",
    [
        "ground\npartition\nseat\nthing\n",
        "\ufeffid;name\r\n0;ground\r\n1;partition\r\n\r\n3;thing\r\n2;seat;\r\n",
        '# labels\n-1 none\n0: ground\n1, "partition"\n2\tseat \n3.0 thing',
    ],
)
def test_ply_with_the_users_own_classes_and_background(db, data, build, listing):
    scene = db[1]
    write_ply(
        data / "lab.ply",
        scene,
        scalar_Label=user_labels(scene),
        instance_id=scene.instance,
        heat=scene.xyz[:, 0],
    )
    with pytest.raises(PvcapError, match=r"lab\.ply: nothing says what its labels mean"):
        build(data)
    (data / "classes.txt").write_text(listing, newline="")
    built = build(data, background=["ground", "partition"])
    assert built.label_set.classes == ("seat", "thing")
    assert_same_objects(built["lab"], scene)
    frame = Mixer(built, MixConfig(mode="plausible")).frame(0)
    assert len(frame.objects) > 4 and set(frame.semantic[frame.instance < 0]) == {0, 1}
    assert frame.extras["heat"].shape == frame.semantic.shape


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        ("", "empty"),
        ("floor,0\nwall,1", "id before the name"),
        ("0 a\n0 b", "two names"),
        ("0 a\nb", "no id"),
        ("a\nb", "has the label 3"),
    ],
)
def test_a_bad_list_of_classes_is_explained(db, data, build, listing, cause):
    write_ply(data / "lab.ply", db[1], label=user_labels(db[1]))
    (data / "classes.txt").write_text(listing)
    with pytest.raises(PvcapError, match=cause):
        build(data)


def test_labels_without_instances_are_clustered(db, data, build):
    write_ply(data / "scene0001_00.ply", db[1], label=db[1].semantic)
    built = build(data)
    assert (box_iou(db[1].objects.boxes, built[0].objects.boxes).max(axis=1) > 0.7).mean() > 0.6
    assert any("touching points" in note for note in built.manifest.notes)


def test_instance_ids_that_restart_in_each_class_are_refused(db, data, build):
    write_ply(
        data / "scene0001_00.ply", db[1], label=db[1].semantic, instance=db[1].instance.clip(max=0)
    )
    with pytest.raises(PvcapError, match="an id of its own"):
        build(data)


def test_boxes_alone_crop_objects_and_the_room_is_guessed(db, data, build):
    scene = db[1]
    labels = [scene.semantic[scene.instance == id_][0] for id_ in scene.objects.ids]
    arrays = {
        "vert": np.hstack([scene.xyz, scene.rgb]),
        "bbox": np.column_stack([scene.objects.boxes, labels]),
    }
    save(data, **{f"{scene.name}_{name}": array for name, array in arrays.items()})
    built = build(data)
    got = built[0]
    assert (got.objects.boxes == scene.objects.boxes).all()
    assert (
        got.objects.rows_of(got.instance) == scene.objects.rows_of(scene.instance)
    ).mean() > 0.95
    assert (got.semantic == scene.semantic).mean() > 0.8
    assert (got.instance[scene.semantic == 2] < 0).mean() > 0.95
    assert any("cropped by their boxes" in note for note in built.manifest.notes)


@pytest.mark.parametrize("format", ["pointcept", "votenet", "scanrefer", "ply", "zarr"])
def test_exported_frames_read_back(tagged, data, tmp_path, format, contents):
    frames = Mixer(tagged, MixConfig(mode="plausible")).write(tmp_path / "frames.zarr", 4)
    assert export(frames, data, format, 3) == 3
    built = build_database(data, tmp_path / "again.zarr", hold_out=0)
    assert len(built) == 3
    for got, frame in zip(built, frames, strict=False):
        assert (got.xyz == frame.xyz).all() and (got.rgb == frame.rgb).all()
        known = np.isin(frame.semantic, [NYU40.index(n) for n in SCANNET20]) | (
            format != "pointcept"
        )
        assert (got.semantic == frame.semantic)[known].all() and (got.instance == frame.instance)[
            known
        ].all()
        if format in ("pointcept", "ply", "zarr"):
            assert (got.extras["home"] == frame.extras["home"]).all()

    before = contents(data)
    export(frames, data, format, 3)
    other = Mixer(tagged, MixConfig(seed=1)).write(tmp_path / "frames.zarr", 1)
    with pytest.raises(PvcapError, match="other contents, and was kept"):
        export(other, data, format)
    assert contents(data) == before


def test_a_votenet_export_keeps_to_its_loaders_boxes_and_loses_no_point(db, data, tmp_path, caplog):
    config = MixConfig(counts={"chair": 100, "others": 20}, max_iou=1)
    frames = Mixer(db, config).write(tmp_path / "frames.zarr", 1)
    export(frames, data, "votenet")
    boxes, instance, semantic = (
        np.load(data / f"frame000000_{n}.npy") for n in ("bbox", "ins_label", "sem_label")
    )
    assert boxes.shape == (64, 7) and set(boxes[:, 6]) <= {5, 39}
    assert len(instance) == len(frames[0].xyz)
    assert f"lack {len(set(instance[np.isin(semantic, (5, 39))])) - 64} objects" in caplog.text


def test_frames_exported_beside_the_scans_are_not_taken_for_scans(db, own_rooms, build, tmp_path):
    export(Mixer(db).write(tmp_path / "frames.zarr", 2), own_rooms, "pointcept")
    assert build(own_rooms).fingerprint == db.fingerprint


@pytest.mark.parametrize(
    "held", ["val/d/site1_004", "validation/site1_004", "ply_valid/site1_004", "val.txt"]
)
def test_the_ways_that_people_mark_validation_scans(db, tmp_path, build, held):
    data = tmp_path / "my_test" / "data"
    names = "train/site1_001", "train/site1_002", "site1_004" if held == "val.txt" else held
    for name, scan in zip(names, (db[0], db[1], db[3]), strict=True):
        write_ply(data / f"{name}.ply", scan, label=user_labels(scan), instance=scan.instance)
    (data / "classes.txt").write_text("\n".join(USER_CLASSES))
    if held == "val.txt":
        (data / held).write_text("data/site1_004.ply\n")
    assert [scene.split for scene in build(data.parent)] == ["train", "train", "val"]


def test_naming_the_val_split_never_moves_the_listed_one_into_training(rooms, build, caplog):
    built = build(rooms, val=["scene0003*"])
    assert (built.split("val"), built.split("test")) == ([3], [4, 9])
    build(rooms)
    assert "now for training: scene0003_00" in caplog.text


def test_own_classes_outrank_a_name_like_scannets_and_far_coordinates_are_kept(db, data, build):
    scene = replace(db[1], xyz=db[1].xyz + np.array([4e5, 5.4e6, 300]))
    write_ply(
        path := data / "scene0001_00.ply", scene, label=user_labels(scene), instance=scene.instance
    )
    path.write_text(path.read_text().replace("property float", "property double"))
    (data / "classes.txt").write_text("\n".join(USER_CLASSES))
    got = build(data, background=USER_CLASSES[:2])[0]
    assert got.label_set.classes == ("seat", "thing")
    np.testing.assert_allclose(got.xyz - got.transform[:3, 3], scene.xyz, rtol=0, atol=1e-4)
