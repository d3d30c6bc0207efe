"""Submissions as other programs write them, scored against box files and sentences alone."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pvcap_cli.main import app
from typer.testing import CliRunner

from pvcap import PvcapError
from pvcap.augment import Mixer
from pvcap.db import build_database, verify
from pvcap.metrics import compare, get_protocol, score_file, score_files

SIGNS = np.array([[x, y, z] for x in (1, -1) for y in (-1, 1) for z in (1, -1)])


def corners(box):
    return (box[:3] + box[3:] / 2 * SIGNS).tolist()


@pytest.fixture(scope="module")
def boxes_only(db, rooms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    for scene in db:
        labels = [scene.semantic[scene.instance == id_][0] for id_ in scene.objects.ids]
        table = np.column_stack([scene.objects.boxes, labels, scene.objects.ids])
        np.save(folder / f"{scene.name}_aligned_bbox.npy", table[::-1])
    for path in rooms.glob("ScanRefer*"):
        shutil.copy(path, folder)
    return build_database(folder, folder / "db.zarr")


@pytest.fixture
def perfect(db):
    return {
        db.names[row]: [
            {
                "caption": f"sos {' '.join(rows[0].tokens)} eos",
                "box": corners(box),
                "sem_prob": np.eye(18)[category].tolist(),
                "obj_prob": [0.1, 0.9],
            }
            for box, category, rows in zip(
                objects.boxes, objects.classes, objects.caption_rows(), strict=True
            )
        ]
        for row in db.split("val")
        for objects in [db.objects(row)]
    }


@pytest.fixture
def save(tmp_path):
    def write(content, name="pred.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


@pytest.fixture
def score(boxes_only, save):
    return lambda content, **options: score_file(
        save(content), boxes_only, **{"meteor": False} | options
    )


def test_boxes_alone_score_as_the_scans_do_under_the_same_fingerprint(
    db, boxes_only, perfect, score, save
):
    scores = score(perfect, truth=False).as_json()
    assert scores["map@0.5"] == scores["rouge_l@0.5"] == pytest.approx(100)
    assert "sample: 2 scans of the 141" in scores.pop("notes")
    assert scores == score_file(save(perfect), db, meteor=False, truth=False).as_json()
    assert score({}, split="train").metadata["data"] != scores["data"]
    with pytest.raises(PvcapError, match="only for scoring"):
        Mixer(boxes_only)


def test_truth_uses_the_names_and_colours_that_there_are_and_says_which(db, perfect, score, save):
    from_boxes = score(perfect)
    from_scans = score_file(save(perfect), db, meteor=False)
    assert from_boxes.metadata["checked_against"] == "boxes and labels"
    assert from_scans.metadata["checked_against"] == "boxes, raw names and colours"
    assert from_scans.values["contradicted@0.5"] < 10 < from_scans.values["leads_back@0.5"]
    assert "cider@0.5" in compare(from_scans, from_boxes)
    assert "contradicted@0.5" not in compare(from_scans, from_boxes)
    scene = db[from_scans.truth.scans[0]]
    means = [scene.rgb[scene.instance == id_].mean(axis=0) for id_ in scene.objects.ids]
    assert from_scans.truth.colours[0] == pytest.approx(np.array(means), abs=3)


def test_boxes_alone_do_not_replace_whole_scans(db, boxes_only, tmp_path, contents):
    whole = shutil.copytree(db.path, tmp_path / "db.zarr")
    with pytest.raises(PvcapError, match="boxes alone"):
        build_database(Path(boxes_only.path).parent, whole)
    assert contents(db.path).items() <= contents(whole).items()
    assert verify(whole) == []


def test_an_omitted_scene_counts_as_missed(perfect, score):
    objects = list(map(len, perfect.values()))
    del perfect["scene0009_00"]
    scores = score(perfect, protocol="formula")
    assert scores.values["rouge_l@0.5"] == pytest.approx(100 * objects[0] / sum(objects))
    assert scores.values["ar@0.5"] < 80 and "scene0009_00" in scores.notes[0]


def test_a_submission_is_taken_as_already_filtered(perfect, score):
    faint = {
        scan: [r | {"obj_prob": [0.99, 0.01]} for r in records] * 2
        for scan, records in perfect.items()
    }
    values = score(faint, protocol="benchmark").values
    assert (values["rouge_l_recall@0.5"], values["rouge_l_precision@0.5"]) == pytest.approx(
        (100, 50)
    )
    assert values["ar@0.5"] == pytest.approx(100)


def test_the_ways_that_a_file_is_saved_do_not_matter(perfect, score, save, boxes_only, tmp_path):
    wanted = score(perfect).as_json()
    assert score("\ufeff" + json.dumps(perfect, indent=4).replace("\n", "\r\n")).as_json() == wanted
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("run/pred.json", json.dumps(perfect))
        archive.writestr("__MACOSX/run/._pred.json", "junk")
    assert score_file(tmp_path / "a.zip", boxes_only, meteor=False).as_json() == wanted
    for record in (record for records in perfect.values() for record in records):
        record["caption"] = record["caption"][4:-4].replace(" ", "\n", 1)
    assert score(perfect).as_json() == wanted
    padded = {
        scan: [r | {"caption": f"<sos> {r['caption']} eos pad_ pad_"} for r in records]
        for scan, records in perfect.items()
    }
    assert score(padded).as_json() == wanted

    for record in (record for records in perfect.values() for record in records):
        record["caption"] = record["caption"].replace(" .", ".").capitalize()
    assert "--tokenise" in score(perfect).notes[0]
    assert score(perfect, tokenise=True).as_json() == wanted


def test_boxes_in_the_meshs_frame_are_noticed(db, perfect, save):
    for scan, records in perfect.items():
        back = np.linalg.inv(db[scan].transform)
        for record in records:
            record["box"] = (record["box"] @ back[:3, :3].T + back[:3, 3]).tolist()
    path = save(perfect)
    assert "--frame mesh" in score_file(path, db, meteor=False).notes[0]
    assert score_file(path, db, meteor=False, frame="mesh").values["map@0.5"] == pytest.approx(100)


def test_boxes_along_the_meshs_axes_meet_true_ones_along_them(db, perfect, save, score):
    for scan, records in perfect.items():
        scene, back = db[scan], np.linalg.inv(db[scan].transform)
        for record, id_ in zip(records, scene.objects.ids, strict=True):
            xyz = scene.xyz[scene.instance == id_] @ back[:3, :3].T + back[:3, 3]
            record["box"] = np.where(SIGNS > 0, xyz.max(0), xyz.min(0)).tolist()
    scores = score_file(save(perfect), db, meteor=False, frame="mesh")
    assert scores.values["map@0.5"] == pytest.approx(100)
    assert scores.metadata["protocol"] == "vote2cap-unaligned"
    with pytest.raises(PvcapError, match="does not know the meshes' frames"):
        score(perfect, frame="mesh")


def test_a_label_set_that_drops_described_objects_says_so(rooms, build, perfect, save):
    scores = score_file(save(perfect), build(rooms, label_set="scannet18"), meteor=False)
    assert scores.metadata["label_set"] == "scannet18" and "no box for" in scores.notes[0]


def test_nr3d_is_split_as_its_references_are_and_never_taken_for_sr3d(
    rooms, build, perfect, save, db
):
    header, id_ = "scan_id,target_id,utterance\n", db.objects(4).ids[0]
    nr3d = save(header + f"scene0004_00,{id_},It's what you don't see\n", "nr3d.csv")
    sr3d = save(header + f"scene0004_00,{id_},the one\n" + f"scene0004_00,{id_},it\n", "sr3d.csv")
    both = build(rooms, captions=[nr3d, sr3d])
    path = save(
        {"scene0004_00": [perfect["scene0004_00"][0] | {"caption": "It's what you don't see"}]}
    )
    with pytest.raises(PvcapError, match="Choose one with --corpus"):
        score_file(path, both)
    scores = score_file(path, both, corpus="nr3d", tokenise=True, meteor=False)
    assert scores.values["rouge_l@0.5"] == pytest.approx(100)
    answer = {"scene_id": "scene0004_00", "object_id": int(id_), "bbox": SIGNS.tolist()}
    with pytest.raises(PvcapError, match="another --corpus"):
        score_file(save([answer | {"ann_id": k} for k in (0, 1)]), both, corpus="nr3d")


def test_a_file_for_the_described_scans_is_scored_on_those(own_rooms, build, perfect, save):
    path = own_rooms / "ScanRefer_filtered_val.json"
    path.write_text(
        json.dumps([r for r in json.loads(path.read_text()) if r["scene_id"] == "scene0004_00"])
    )
    db, whole = build(own_rooms), save(perfect, "whole.json")
    del perfect["scene0009_00"]
    scores = score_file(save(perfect), db, meteor=False)
    assert (scores.metadata["scans"], round(scores.values["map@0.5"])) == (1, 100)
    assert "--scans all" in scores.notes[0]
    assert score_file(save(perfect), db, meteor=False, scans="all").values["ar@0.5"] < 80
    assert [s.metadata["scans"] for s in score_files([save(perfect), whole], db, meteor=False)] == [
        2,
        2,
    ]


def test_blank_tokens_count_in_a_reference_but_are_not_trained_on(rooms, build, save):
    tokens = ["a", "  ", *["red"] * 40]
    record = {
        "scene_id": "scene0004_00",
        "object_id": "0",
        "description": "a  red",
        "token": tokens,
    }
    [caption] = build(rooms, captions=[save([record], "own.json")]).objects(4).caption_table
    assert caption.tokens == ("a", *["red"] * 40)
    assert get_protocol().reference_sentence(caption) == " ".join(["sos", *tokens[:30], "eos"])


def test_scanrefers_format(db, score):
    records = [
        {"scene_id": c.scene, "object_id": str(c.object_id), "ann_id": c.annotation_id}
        | {
            "bbox": corners(box + (c.annotation_id == "0") * np.array([9, 0, 0, 0, 0, 0])),
            "unique_multiple": 0,
            "others": 0,
        }
        for objects in map(db.objects, db.split("val"))
        for box, rows in zip(objects.boxes, objects.caption_rows(), strict=True)
        for c in rows
    ]
    scores = score(records)
    right = 100 * np.mean([record["ann_id"] != "0" for record in records])
    assert scores.values["acc@0.5"] == scores.values["acc@0.25"] == pytest.approx(right)
    assert scores.values["acc_unique@0.5"] == pytest.approx(80)
    assert 0 < scores.counts["multiple"] < scores.counts["sentences"] == len(records)
    with pytest.raises(PvcapError, match=f"records 1 and {len(records) + 1} answer the same"):
        score([*records, records[0]])
    with pytest.raises(PvcapError, match=r"record 1: .*'ann_id' is missing"):
        score([{"scene_id": "a", "object_id": 1}])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"box": [0, 0, 0, 1, 1, 1]}, "scene0004_00: record 2 needs box to be 8 corners"),
        ({"box": [[float("nan")] * 3] * 8}, "not finite"),
        ({"box": None}, "record 2 needs box"),
        ({"sem_prob": [0.1] * 19}, "sem_prob to be 18 numbers"),
        ({"sem_prob": [-3] * 18}, "not logits"),
        ({"sem_prob": [7] * 18}, "not logits"),
        ({"caption": ["a", "chair"]}, "one string"),
        ({"caption": "a " * 2000}, "limit is 1,000"),
    ],
)
def test_a_bad_record_is_named(perfect, score, change, cause):
    perfect["scene0004_00"][1] |= change
    with pytest.raises(PvcapError, match=f"pred.json.*{cause}"):
        score(perfect)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "pred.json", "not a JSON file"),
        ("3", "pred.json", "should map scans"),
        ('{"scene0004_00|3|chair": ["sos a chair eos"]}', "pred.json", "list of records"),
        ('{"scene0000_00": []}', "pred.json", "is in its train split"),
        ("{}", "pred.zip", "not a zip"),
        ("{}", "pred.7z", "Unpack it"),
    ],
)
def test_a_file_that_is_no_submission_says_why(boxes_only, save, content, name, cause):
    with pytest.raises(PvcapError, match=f"{name}.*{cause}"):
        score_file(save(content, name), boxes_only)


def test_the_manuals_example_runs(boxes_only, perfect, save, tmp_path, monkeypatch):
    save(perfect, "new.json"), save({}, "old.json")
    shutil.copytree(boxes_only.path, tmp_path / "pvcap-work" / "db.zarr")
    monkeypatch.chdir(tmp_path)
    page, namespace = (Path(__file__).parents[2] / "docs" / "how-to" / "score.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], namespace)
    assert namespace["new"].values["cider@0.5"] > namespace["old"].values["cider@0.5"]


def test_without_java_the_other_scores_come_and_torch_is_never_imported(boxes_only, perfect, save):
    code = "import sys; sys.modules['torch'] = None; from pvcap_cli.main import app; app()"
    command = [
        sys.executable,
        "-c",
        code,
        "score",
        save(perfect),
        "--db",
        boxes_only.path,
        "--json",
    ]
    scores = json.loads(
        subprocess.run(command, env={"PATH": ""}, capture_output=True, check=True).stdout
    )
    assert scores["meteor@0.5"] is None and "needs Java" in scores["notes"]
    assert scores["cider@0.5_low"] <= scores["cider@0.5"] <= scores["cider@0.5_high"]


def test_every_format_keeps_names_and_captions_as_text(boxes_only, perfect, save):
    perfect["scene0004_00"][0]["caption"] = "a | <b>50%</b> \\input{x} \x1b[2J"
    baseline, path = save({}, "none.json"), save(perfect, "my_run&co.json")

    def run(style):
        options = (
            f"--db {boxes_only.path} --no-meteor --per-class --per-object --against {baseline}"
        )
        return (
            CliRunner()
            .invoke(app, ["score", str(path), "--format", style, *options.split()])
            .stdout
        )

    table, markdown, latex = map(run, ("table", "markdown", "latex"))
    assert "Protocol vote2cap" in table and "better" in table and "\x1b" not in table
    assert r"| my\_run\&co |" in markdown and r"a \| \<b\>50%" in markdown
    assert latex.splitlines()[1].startswith(r"my\_run\&co & ") and r"\input" not in latex
    assert latex.splitlines()[2].startswith("% Protocol vote2cap")
    content = json.loads(run("json"))
    assert content["gains"]["map@0.5"]["gain"] == pytest.approx(100)
    assert (
        len(content["per_object"])
        == content["objects"]
        == sum(r["count"] for r in content["per_class"])
    )
