"""What `pvcap eval` writes is what `pvcap score` reads."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import Delaunay

from pvcap import PvcapError
from pvcap.db import build_database
from pvcap.metrics import PROTOCOLS, meteor, score_file
from pvcap.scene import Scene
from pvcap.train.evaluate import evaluate, run_split


@pytest.fixture(scope="module")
def by_heart(learned, one_room):
    return learned("tiny").model, one_room


@pytest.mark.parametrize("frame", ["aligned", "mesh"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_saved_captions_score_as_they_did(by_heart, tmp_path, protocol, frame):
    (model, db), path = by_heart, tmp_path / "pred.zip"
    done = evaluate(model, db, "train", protocol=protocol, output=path, frame=frame)
    again = score_file(path, db, split="train", protocol=protocol, frame=frame, meteor=False)
    assert again.as_json() == pytest.approx(done.result.as_json()) and done.scores["map@0.25"] > 50
    [record, *_] = json.loads(zipfile.ZipFile(path).read("pred.json"))["scene0000_00"]
    assert record["caption"].startswith("sos ") and record["caption"].endswith(" eos")
    assert np.shape(record["box"]) == (8, 3) and sum(record["obj_prob"]) == pytest.approx(1)


def test_saved_groundings_score_as_they_did(by_heart, tmp_path):
    (model, db), path = by_heart, tmp_path / "pred.json"
    done = evaluate(model, db, "train", task="ground", output=path)
    assert score_file(path, db, split="train").as_json() == pytest.approx(done.result.as_json())
    assert done.scores["acc@0.25"] > 50
    records = json.loads(path.read_text())
    assert sum(record["unique_multiple"] for record in records) == done.result.counts["multiple"]


def test_a_test_scans_boxes_hold_its_points_in_the_meshs_frame(by_heart, tmp_path):
    (model, db), path = by_heart, tmp_path / "pred.json"
    scan = db[0].with_points(np.arange(1, len(db[0].xyz)))  # an exact copy would be refused
    test = replace(
        Scene.unlabelled("scene0707_00", scan.xyz, scan.rgb, scan.normal), transform=scan.transform
    )
    test_db = build_database([test], tmp_path / "db.zarr")
    with pytest.raises(PvcapError, match="pass -o"):
        run_split(model, test_db, "test", None, "vote2cap")
    assert run_split(model, test_db, "test", None, "vote2cap", output=path) is None
    mesh = trimesh.load(next(db.path.parent.rglob("*.ply")), process=False).vertices
    for record in json.loads(path.read_text())["scene0707_00"]:
        assert (Delaunay(record["box"]).find_simplex(mesh) >= 0).sum() >= 5


def test_predictions_are_saved_before_meteor_runs(by_heart, tmp_path, monkeypatch):
    def stopped(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(meteor, "align", stopped)
    with pytest.raises(KeyboardInterrupt):
        evaluate(*by_heart, "train", output=tmp_path / "pred.json", meteor=True)
    assert json.loads((tmp_path / "pred.json").read_text())["scene0000_00"]


def test_only_an_earlier_submission_is_replaced(by_heart, tmp_path):
    (model, db), path = by_heart, tmp_path / "pred.json"
    for _ in range(2):
        evaluate(model, db, "train", output=path)
    path.write_text(mine := '[{"scene_id": "a", "object_id": 0, "ann_id": 0}]')
    with pytest.raises(PvcapError, match="so it was kept"):
        evaluate(model, db, "train", output=path)
    assert path.read_text() == mine


@pytest.mark.parametrize(("protocol", "key"), [("referit3d", "acc"), ("multi3drefer", "f1@0.25")])
def test_the_other_grounding_protocols_score_what_they_save(
    protocol, key, learned, one_room, shell
):
    room = one_room[0]
    # ScanRefer numbers each object's sentences from 0, and Multi3DRefer numbers a scan's.
    sentences = tuple(
        sentence._replace(annotation_id=str(number))
        for number, sentence in enumerate(room.objects.caption_table)
    )
    build_database(
        [replace(room, objects=replace(room.objects, caption_table=sentences))], "db.zarr"
    )
    options = f"--db db.zarr --split train --corpus scanrefer --protocol {protocol} --json"
    model = learned("tiny").folder.model
    evaluated = json.loads(shell(f"pvcap eval {model} {options} -o a.json").stdout)
    scored = json.loads(shell(f"pvcap score a.json {options}").stdout)
    assert evaluated["protocol"] == protocol and scored[key] == pytest.approx(evaluated[key])
    assert evaluated[key] > 55
