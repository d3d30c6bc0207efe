"""Raw scans, as `pvcap-db build` reads them."""

import json
import shutil

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.datasets.segments import read_segments

NAME = "scene0000_00"
MESH, SEGMENTS = "_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json"
LABEL_MAP, SENTENCES = "scannetv2-labels.combined.tsv", "ScanRefer_filtered_train.json"


def file(folder, suffix, name=NAME):
    return folder / "scans" / name / (name + suffix)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_scan_equals_a_plain_reading_of_its_files(rooms, db):
    scene, mesh = db[NAME], trimesh.load(file(rooms, MESH), process=False)
    numbers = file(rooms, ".txt").read_text().splitlines()[0].split()[2:]
    matrix = np.array(numbers, float).reshape(4, 4)
    mesh.apply_transform(matrix)
    assert scene.aligned and (scene.transform == matrix).all()
    assert scene.xyz == pytest.approx(mesh.vertices, abs=1e-5)
    assert (scene.rgb == mesh.visual.vertex_colors[:, :3]).all()
    assert np.median((scene.normal * mesh.vertex_normals).sum(axis=1)) > 0.999

    segments = np.array(json.loads(file(rooms, SEGMENTS).read_text())["segIndices"])
    groups = json.loads(file(rooms, ".aggregation.json").read_text())["segGroups"]
    objects = [group for group in groups if group["label"] not in ("wall", "floor", "ceiling")]
    assert scene.objects.ids.tolist() == [group["objectId"] for group in objects]
    assert scene.objects.names == tuple(group["label"] for group in objects)
    for group, box in zip(objects, scene.objects.boxes, strict=True):
        is_inside = np.isin(segments, group["segments"])
        assert ((scene.instance == group["objectId"]) == is_inside).all()
        low = mesh.vertices[is_inside].min(axis=0)
        high = mesh.vertices[is_inside].max(axis=0)
        assert box == pytest.approx([*(low + high) / 2, *(high - low)], abs=1e-5)
    assert set(scene.semantic[scene.instance < 0]) <= {0, 1, 2, 22}


def test_objects_listed_twice_are_kept_once_with_both_ids_captions(own_rooms, build, db):
    def repeat(content):
        content["segGroups"] += [
            g | {"objectId": g["objectId"] + 100} for g in content["segGroups"]
        ]

    def renumber(records):
        for record in records[::2]:
            if record["scene_id"] == NAME:
                record["object_id"] = str(int(record["object_id"]) + 100)

    edit(file(own_rooms, ".aggregation.json"), repeat)
    edit(own_rooms / SENTENCES, renumber)
    built = build(own_rooms)
    assert (built[NAME].instance == db[NAME].instance).all()
    assert built[NAME].objects.captions == db[NAME].objects.captions
    assert any(NAME in note and "twice" in note for note in built.manifest.notes)


def test_a_test_scan_is_unlabelled_and_unaligned_and_keeps_its_sentences(own_rooms, build):
    folder = own_rooms / "scans_test" / "scene0707_00"
    folder.mkdir(parents=True)
    shutil.copy(file(own_rooms, MESH), folder / f"scene0707_00{MESH}")
    (folder / "scene0707_00.txt").write_text("colorWidth = 1296\n")
    record = {"scene_id": "scene0707_00", "object_id": "3", "description": "A bin."}
    (own_rooms / "ScanRefer_filtered_test.json").write_text(json.dumps([record]))
    scene = build(own_rooms)["scene0707_00"]
    assert (scene.split, scene.labelled, scene.aligned, len(scene.objects)) == (
        "test",
        False,
        False,
        0,
    )
    assert (scene.instance == -1).all()
    assert [caption.tokens for caption in scene.objects.caption_table] == [("a", "bin", ".")]


def test_one_message_lists_every_missing_file_before_any_work(own_rooms, build, tmp_path):
    suffixes = [MESH, SEGMENTS, ".aggregation.json", ".txt"] * 3
    gone = [file(own_rooms, suffixes[i], f"scene{i:04d}_00") for i in range(10)]
    for path in gone:
        path.unlink()
    with pytest.raises(PvcapError, match="10 scans") as error:
        build(own_rooms)
    assert all(str(path) in str(error.value) for path in gone)
    assert not (tmp_path / "db.zarr").exists()


@pytest.mark.parametrize(
    ("suffix", "spoil", "cause"),
    [
        (MESH, lambda data: data[:-100], "cut short"),
        (MESH, lambda data: b"", "start with 'ply'"),
        (MESH, lambda data: data.replace(b"vertex ", b"vertex 99999", 1), "limit"),
        (SEGMENTS, lambda data: data.replace(b"[", b"[1,"), "vertices"),
        (SEGMENTS, lambda data: data[:50], "segment file"),
        (".aggregation.json", lambda data: data.replace(b"segGroups", b"groups"), "segGroups"),
        (".aggregation.json", lambda data: data.replace(b"door", b"portal"), "lacks portal"),
        (".txt", lambda data: data.replace(b"= ", b"= 1 ", 1), "17 numbers"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(own_rooms, build, suffix, spoil, cause):
    path = file(own_rooms, suffix)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(PvcapError, match=f"{path.name}.*{cause}"):
        build(own_rooms)


def test_files_saved_on_windows_read_the_same(own_rooms, build, db):
    for pattern in ("*.txt", "*.tsv", "*.json"):
        for path in own_rooms.rglob(pattern):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    built = build(own_rooms)
    assert (built.fingerprint, built.manifest.captions) == (db.fingerprint, db.manifest.captions)


def test_a_label_map_and_captions_can_lie_elsewhere(own_rooms, build, db, tmp_path):
    label_map = (own_rooms / LABEL_MAP).rename(tmp_path / "map.tsv")
    with pytest.raises(PvcapError, match="--label-map"):
        build(own_rooms)
    sentences = (own_rooms / SENTENCES).rename(tmp_path / "mine.json")
    built = build(own_rooms, label_map=label_map, captions=[sentences, sentences])
    assert built[0].objects.captions == db[0].objects.captions
    assert built[4].objects.caption_table == ()


def test_a_bad_sentence_is_named_by_its_record(own_rooms, build):
    edit(own_rooms / SENTENCES, lambda records: records[2].update(object_id="chair"))
    with pytest.raises(PvcapError, match=f"{SENTENCES}: record 3: object_id"):
        build(own_rooms)


def test_scannet18_drops_the_objects_that_it_has_no_class_for(rooms, build, db):
    def names(store):
        return {name for scene in store for name in scene.objects.names}

    assert names(db) - names(build(rooms, label_set="scannet18")) >= {"pillow", "monitor"}


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_ply_of_coordinates_alone_gets_normals(tmp_path, encoding):
    xyz = np.random.default_rng(0).random((500, 3)) * [1, 1, 0]
    trimesh.PointCloud(xyz).export(tmp_path / "floor.ply", encoding=encoding)
    scene = read_scan(tmp_path / "floor.ply")
    assert scene.rgb is None
    assert scene.xyz == pytest.approx(xyz, abs=1e-6)
    assert scene.normal[:, 2] == pytest.approx(1)


@given(st.lists(st.sampled_from(["0", "7", "81368", ",", ",", " ", "\n", "-", "x"])).map("".join))
def test_the_segment_parser_agrees_with_a_plain_one(tmp_path_factory, listed):
    path = tmp_path_factory.getbasetemp() / "segs.json"
    path.write_text(f'{{"params": {{}}, "segIndices": [{listed}]}}')
    try:
        wanted = [int(number) for number in listed.split(",")]
    except ValueError:
        wanted = [-1]
    if "-" not in listed and 0 <= min(wanted) <= max(wanted) <= 20_000_000:
        assert read_segments(path).tolist() == wanted
    else:
        with pytest.raises(PvcapError, match="whole numbers"):
            read_segments(path)


def test_an_unlisted_scan_that_lost_its_labels_or_all_its_files_is_reported(own_rooms, build):
    for path in [*own_rooms.glob("scannetv2_*.txt"), *own_rooms.glob("*.json")]:
        path.unlink()
    for path in [
        *own_rooms.glob("scans/scene0001_00/*"),
        *own_rooms.glob("scans/scene0002_00/*.json"),
    ]:
        path.unlink()
    with pytest.raises(PvcapError, match=r"(?s)2 scans.*scene0001_00.*scene0002_00"):
        build(own_rooms)


def test_a_plys_own_normals_are_kept(tmp_path):
    properties = "".join(f"property float {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz"))
    header = f"ply\nformat ascii 1.0\nelement vertex 2\n{properties}end_header\n"
    (tmp_path / "a.ply").write_text(header + "0 0 0 0 0 -2\n1 0 0 1 0 0\n")
    assert read_scan(tmp_path / "a.ply").normal.tolist() == [[0, 0, -1], [1, 0, 0]]
