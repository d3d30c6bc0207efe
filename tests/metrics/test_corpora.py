"""What is particular to ScanRefer's test split, to Nr3D, and to small splits."""

import json
from dataclasses import replace

import numpy as np
import pytest

import pvcap
from pvcap import metrics
from pvcap.geometry import box_corners
from pvcap.metrics import splits
from pvcap.train.evaluate import run_split


def test_a_test_submission_is_marked_from_the_objects_names(own_rooms, build, tmp_path):
    name = "scene0009_00"
    for path in (own_rooms / "scans" / name).glob("*.json"):
        path.unlink()
    for path in own_rooms.glob("*_val.*"):
        path.unlink()
    (own_rooms / "scannetv2_test.txt").write_text(name)
    names = ["office_chair", "armchair", "coffee_table", "trash_can"]
    records = [
        {
            "scene_id": name,
            "object_id": k,
            "ann_id": 0,
            "object_name": raw,
            "description": "a chair",
        }
        for k, raw in enumerate(names)
    ]
    (own_rooms / "ScanRefer_filtered_test.json").write_text(json.dumps(records))
    model, output = pvcap.load(), tmp_path / "pred.json"
    run_split(model, build(own_rooms), "test", None, "vote2cap", task="ground", output=output)
    marks = [
        (record["unique_multiple"], record["others"]) for record in json.loads(output.read_text())
    ]
    assert marks == [(1, 0), (1, 0), (0, 0), (0, 1)]


@pytest.fixture
def nr3d(db, own_rooms, build):
    """Two sentences for each object of a validation scan. The second does not name its class."""
    scene = db["scene0004_00"]
    rows = ["assignmentid,scan_id,target_id,utterance,tokens,mentions_target_class"]
    for id_ in scene.objects.ids:
        rows.append(f"{id_}0,{scene.name},{id_},It's the grey chiar.,\"['it', 'is', 'gray']\",True")
        rows.append(f"{id_}1,{scene.name},{id_},that one,\"['that', 'one']\",False")
    (own_rooms / "nr3d.csv").write_text("\n".join(rows))
    return build(own_rooms, captions=own_rooms / "nr3d.csv")


def test_nr3d_is_learned_in_the_tokens_that_it_is_scored_in(nr3d):
    caption = nr3d.objects("scene0004_00").caption_table[0]
    assert caption.tokens == ("it", "'", "s", "the", "grey", "chiar", ".")
    assert (
        metrics.get_protocol().reference_sentence(caption) == f"sos {' '.join(caption.tokens)} eos"
    )
    assert metrics.get_protocol("scan2cap").reference_sentence(caption) == "sos it is gray eos"


def test_grounding_leaves_out_what_referit3d_does_and_says_so(nr3d, tmp_path):
    objects = nr3d.objects("scene0004_00")
    answers = [
        {"scene_id": "scene0004_00", "object_id": id_, "ann_id": f"{id_}0", "bbox": box.tolist()}
        for id_, box in zip(objects.ids.tolist(), box_corners(objects.boxes), strict=True)
    ]
    (tmp_path / "pred.json").write_text(json.dumps(answers))
    scores = metrics.score_file(tmp_path / "pred.json", nr3d)
    assert scores.values["acc@0.5"] == 100 and "mentions_target_class" in " ".join(scores.notes)


def test_one_described_scan_gives_no_interval_and_a_small_split_is_a_sample(nr3d, build, tmp_path):
    def scored(store):
        truth = splits.load_ground_truth(store, store.split("val"), "val", "nr3d")
        predictions = [
            metrics.Predictions(
                o.boxes[::2], np.eye(18)[o.classes[::2]], ["that one"] * len(o.boxes[::2])
            )
            for o in truth.objects
        ]
        return metrics.score_dense(predictions, truth, metrics.get_protocol())

    scores = scored(nr3d)
    assert "map@0.5" in scores.intervals and "cider@0.5" not in scores.intervals
    assert "cider@0.5" not in metrics.compare(scores, scores)
    assert not any("sample" in note for note in scores.notes)
    unmarked = build([replace(scene) for scene in nr3d])
    assert any("sample: 2 scans of the 141" in note for note in scored(unmarked).notes)
