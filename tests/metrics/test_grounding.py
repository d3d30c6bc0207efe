"""ReferIt3D's and Multi3DRefer's protocols, failed sentences, and tables of several results."""

import json
import subprocess
import sys

import numpy as np
import pytest
from pvcap_cli.main import app
from typer.testing import CliRunner

from pvcap import PvcapError
from pvcap.db import build_database
from pvcap.geometry import box_corners
from pvcap.metrics import (
    Predictions,
    get_protocol,
    score_dense,
    score_file,
    score_grounding,
    splits,
)
from pvcap.metrics.submission_writer import multi3drefer_record, referit3d_record
from pvcap.scene import Objects
from pvcap.viz.report import StageRecord, render_report

SCAN = "scene0011_00"
BOXES = np.array([[2 * x, 0, 0.5, 1, 1, 1] for x in range(5)], float)  # 3 chairs, then 2 tables
NYU40_LABELS = [5, 5, 5, 7, 7]
CORNERS = box_corners(BOXES)
NR3D = f"""assignmentid,stimulus_id,scan_id,target_id,utterance,tokens,mentions_target_class
1,{SCAN}-chair-3-0-1-2,{SCAN},0,The <b>lft</b> chair,"['the', 'left', 'chair']",True
2,{SCAN}-office_chair-2-1-2,{SCAN},1,The middle chair,"['the', 'middle', 'chair']",True
3,{SCAN}-table-2-3-4,{SCAN},3,Table{" ." * 30},"{["table"] * 24}",True
4,{SCAN}-table-2-3-4,{SCAN},3,Too long,"{["table"] * 25}",True
5,{SCAN}-table-2-4-3,{SCAN},4,That one,"['that', 'one']",False
"""
TARGETS = {"zt_wo_d": [], "zt_w_d": [], "st_wo_d": [3], "st_w_d": [1], "mt": [0, 1, 2]}
MULTI3DREFER = [
    {"scene_id": SCAN, "ann_id": number, "description": f"About {ids}.", "object_name": "chair"}
    | {"object_ids": ids, "eval_type": subset}
    for number, (subset, ids) in enumerate(TARGETS.items())
]


@pytest.fixture
def build_boxes(tmp_path):
    def build(nr3d=NR3D, multi3drefer=MULTI3DREFER):
        folder = tmp_path / "boxes"
        folder.mkdir(exist_ok=True)
        table = np.column_stack([BOXES, NYU40_LABELS, range(5)])
        np.save(folder / f"{SCAN}_aligned_bbox.npy", table)
        (folder / "nr3d_test.csv").write_text(nr3d)
        (folder / "multi3drefer_val.json").write_text(json.dumps(multi3drefer))
        return build_database(folder, tmp_path / "db.zarr")

    return build


@pytest.fixture
def boxes_db(build_boxes):
    return build_boxes()


@pytest.fixture
def save(tmp_path):
    def write(content, name="pred.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return write


PICKED_IDS = [
    referit3d_record((SCAN, target, annotation_id), picked)
    for target, annotation_id, picked in [(0, "1", 2), (1, "2", 1), (3, "3", 3), (3, "4", 0)]
]
PICKED_BOXES = [
    {key: record[key] for key in ("scene_id", "object_id", "ann_id")}
    | {"bbox": (CORNERS[record["predicted_id"]] + [0.9, 0, 0]).tolist()}
    for record in PICKED_IDS
]


@pytest.mark.parametrize("records", [PICKED_IDS, PICKED_BOXES])
def test_referit3d_filters_and_groups_by_the_files_tokens_and_stimuli(boxes_db, save, records):
    scores = score_file(save(records), boxes_db, protocol="referit3d")
    assert scores.values == {
        "acc_easy": 100,
        "acc_hard": 0,
        "acc_view_dependent": 0,
        "acc_view_independent": 100,
        "acc": pytest.approx(200 / 3),
    }
    notes = " ".join(scores.notes)
    assert "1 sentence of over 24 tokens" in notes and "1 sentence whose mentions" in notes
    assert "stimulus_id" not in notes and "to no sentence" not in notes


def test_without_stimuli_namesakes_are_counted_and_a_note_says_so(build_boxes, save):
    scores = score_file(save(PICKED_IDS), build_boxes(NR3D.replace("stimulus_id", "other")))
    assert (scores.counts["easy"], scores.counts["hard"]) == (1, 2)
    assert "stimulus_id" in scores.notes[-1]


def test_no_id_an_unknown_id_and_a_box_on_nothing_are_wrong(boxes_db, save):
    records = [PICKED_IDS[0] | {"predicted_id": None}, PICKED_IDS[1] | {"predicted_id": 99}]
    scores = score_file(save(records), boxes_db)
    assert scores.values["acc"] == 0 and "for want of an answer: 2 sentences" in scores.notes[-1]
    assert [row["chosen"] for row in scores.per_object()] == [None, 99, None]
    far_away = {(SCAN, 0, "1"): np.array([50, 0, 0, 1, 1, 1])}
    assert score_grounding(far_away, scores.truth, "referit3d").values["acc"] == 0


def test_a_failed_sentence_is_listed_with_what_was_chosen(boxes_db, save, shell):
    row = score_file(save(PICKED_BOXES), boxes_db, corpus="nr3d").per_object()[0]
    assert (row["chosen"], row["chosen_name"], row["correct"]) == (2, "chair", False)
    assert (row["iou"], row["chosen_iou"]) == pytest.approx((0, 0.1 / 1.9))
    assert row["chosen_box"] == pytest.approx([4.9, 0, 0.5, 1, 1, 1])
    output = shell("pvcap score pred.json --db db.zarr --protocol referit3d --per-object").stdout
    [line] = [line for line in output.splitlines() if line.endswith("The <b>lft</b> chair")]
    assert line.split()[-7:-3] == ["2", "chair", "0.05", "no"]
    assert "View-independent" in output


def test_sentences_without_a_single_target_are_no_objects_captions(boxes_db):
    objects = boxes_db.objects(SCAN)
    sentences = [caption for caption in objects.caption_table if caption.corpus == "multi3drefer"]
    assert {sentence.subset: list(sentence.target_ids) for sentence in sentences} == TARGETS
    assert list(map(len, objects.caption_rows("multi3drefer"))) == [0, 1, 0, 1, 0]
    assert "no foreground object" not in " ".join(boxes_db.manifest.notes)

    truth = splits.load_ground_truth(boxes_db, [0], "val", "multi3drefer")
    predictions = Predictions(BOXES, np.ones((5, 18)), ["a chair"] * 5)
    assert score_dense([predictions], truth, get_protocol()).counts["described"] == 2
    scores = score_grounding({}, truth)
    assert scores.counts["sentences"] == 2 and "3 sentences about no object" in scores.notes[1]


def test_multi3drefers_f1_from_its_folder_or_from_one_file(boxes_db, save):
    loose = CORNERS[[1]] + [0.5, 0, 0]  # an IoU of 1/3
    answers = [CORNERS[:0], CORNERS[:1], CORNERS[[3, 3]], loose, CORNERS[[2, 4]]]
    records = [multi3drefer_record((SCAN, -1, str(n)), boxes) for n, boxes in enumerate(answers)]
    scores = score_file(save(records), boxes_db)
    wanted = dict(zip(TARGETS, [100, 0, 200 / 3, 100, 40], strict=True))
    assert {subset: scores.values[f"f1_{subset}@0.25"] for subset in TARGETS} == pytest.approx(
        wanted
    )
    assert scores.values["f1@0.25"] - scores.values["f1@0.5"] == pytest.approx(20)
    [row] = [row for row in scores.per_object() if row["subset"] == "mt"]
    assert (row["object"], row["targets"], row["chosen"]) == (None, [0, 1, 2], [2, 4])

    own_format = [{"ann_id": n, "aabb": boxes.tolist()} for n, boxes in enumerate(answers)]
    folder = save(own_format, f"val/{SCAN}.json").parent
    assert score_file(folder, boxes_db, protocol="multi3drefer").as_json() == scores.as_json()
    assert score_file(save(records[1:]), boxes_db).values["f1_zt_wo_d@0.5"] == 0


def test_the_fingerprint_covers_sentences_with_several_targets(build_boxes, save):
    def fingerprint(records):
        db = build_boxes(multi3drefer=records)
        return score_file(save([]), db, protocol="multi3drefer").metadata["data"]

    changed = [*MULTI3DREFER[:-1], MULTI3DREFER[-1] | {"object_ids": [0, 1]}]
    assert fingerprint(MULTI3DREFER) == fingerprint(MULTI3DREFER[::-1]) != fingerprint(changed)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"object_ids": 3}, "should be a list"), ({"eval_type": "many"}, "eval_type is 'many'")],
)
def test_a_bad_multi3drefer_record_is_named(build_boxes, change, cause):
    with pytest.raises(PvcapError, match=f"multi3drefer_val.json: record 1: .*{cause}"):
        build_boxes(multi3drefer=[MULTI3DREFER[0] | change])


@pytest.mark.parametrize(
    ("content", "protocol", "cause"),
    [
        (PICKED_IDS, "scanrefer", "are for the referit3d protocol"),
        (PICKED_BOXES, "multi3drefer", "not for multi3drefer"),
        ({SCAN: []}, "referit3d", "is a protocol for grounding"),
        ([], "nr3d", "Choose from .*referit3d"),
        ([PICKED_IDS[0] | {"predicted_id": "chair"}], "referit3d", "record 1: .*predicted_id"),
        ([{"ann_id": 0, "aabb": CORNERS[0].tolist()}], "multi3drefer", "a list of boxes"),
        ([{"ann_id": 0, "aabb": None}], "multi3drefer", "a list of boxes"),
    ],
)
def test_answers_that_do_not_fit_the_protocol_say_why(boxes_db, save, content, protocol, cause):
    with pytest.raises(PvcapError, match=cause):
        score_file(save(content), boxes_db, protocol=protocol)


RUN = {"cider@0.5": 41.5, "cider@0.5_low": 40.0, "protocol": "vote2cap", "data": "abc", "scans": 2}


def test_run_folders_need_no_database_and_no_torch(save, tmp_path):
    save(RUN, "a/metrics.json")
    save(RUN | {"cider@0.5": 50.0, "map@0.5": 7.0}, "b_2/metrics.json")
    code = "import sys; sys.modules['torch'] = None; from pvcap_cli.main import app; app()"
    command = [sys.executable, "-c", code, "score", "a", "b_2", "--format", "latex"]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert output.splitlines()[:3] == [
        r"Method & CIDEr@0.5 & mAP@0.5 \\",
        r"a & 41.50 & - \\",
        r"b\_2 & 50.00 & 7.00 \\",
    ]
    assert "cannot be compared" not in output


def test_a_table_of_runs_and_submissions_says_what_differs(boxes_db, save, shell):
    save(RUN, "run/metrics.json")
    save(PICKED_IDS, "a/pred.json")
    save(PICKED_BOXES, "b/pred.json")
    command = "pvcap score a/pred.json run b/pred.json --db db.zarr --corpus nr3d"
    for style in ("table", "markdown", "latex"):
        output = shell(f"{command} --format {style}").stdout
        assert "protocols differ: referit3d (a/pred.json); vote2cap (run); scanrefer" in output
        assert "data fingerprints differ" in output and "66.67" in output
    content = json.loads(shell(f"{command} --json").stdout)
    assert content["results"][1] == {"name": "run"} | RUN and len(content["warnings"]) == 2


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("metrics.json", RUN, "--per-class", "take one submission"),
        ("metrics.json", [1], "", "should name its protocol"),
        ("metrics.json", RUN | {"cider@0.5": "high"}, "", "not a run's scores"),
        ("plan.json", {}, "", "not a finished run"),
    ],
)
def test_a_folder_that_cannot_be_tabulated_says_why(boxes_db, save, name, content, options, cause):

    folder = save(content, f"run/{name}").parent
    result = CliRunner().invoke(
        app, ["score", str(folder), "--db", boxes_db.path, *options.split()]
    )
    assert result.exit_code and cause in result.output


def test_the_report_has_truth_outside_metrics_and_failed_sentences_as_text(db):
    rows = db.split("val")
    truth = splits.load_ground_truth(db, rows, "val", "scanrefer")
    predictions = [
        Predictions(objects.boxes, np.eye(18)[objects.classes], ["a bathtub ."] * len(objects))
        for objects in truth.objects
    ]
    extra_metric = "pvcap.metrics.ngram_metrics:Bleu1Metric"
    scores = score_dense(predictions, truth, get_protocol(), extra_metrics=[extra_metric])

    objects = truth.objects[0]
    sentence = objects.caption_table[0]._replace(text="<script>alert(1)</script>")
    one_sentence = Objects(
        objects.ids, objects.boxes, objects.classes, objects.names, (), (sentence,)
    )
    grounding = score_grounding(
        {(sentence.scene, sentence.object_id, sentence.annotation_id): objects.boxes[-1]},
        truth._replace(scans=truth.scans[:1], objects=[one_sentence]),
    )
    stage = StageRecord("mle", {"cider@0.5": 1.0}, [])

    def load_example(index):
        return db[rows[index]], predictions[index]

    page = render_report("run", scores, scores.intervals, [stage], {}, [], load_example, grounding)
    assert "Contradicted (lower is better)" in page and "Bleu1Metric" in page
    assert f"on {objects.names[-1]} {objects.ids[-1]} (IoU 1.00)" in page
    assert "<td>&lt;script&gt;alert(1)" in page and "<script>" not in page
    assert "Failed: " in page
