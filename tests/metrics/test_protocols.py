import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pvcap.metrics import Predictions, average_precision, match_boxes, protocol, score_scenes
from pvcap.scene import Caption, Objects


def cubes(*xs):
    return np.array([[x, 0, 0, 1, 1, 1] for x in xs], np.float32).reshape(-1, 6)


def truth(xs, classes, sentences=()):
    table = [
        Caption("scan", id_, "scanrefer", "0", text, tuple(text.split()))
        for id_, own in enumerate(sentences)
        for text in own
    ]
    ids = np.arange(len(xs))
    return Objects(ids, cubes(*xs), np.array(classes), caption_table=tuple(table))


def said(xs, classes, scores, captions=None):
    class_scores = np.eye(3)[np.array(classes, int)] * np.array(scores)[:, None]
    return Predictions(cubes(*xs), class_scores, captions or [""] * len(xs))


def test_a_worked_example_with_one_miss():
    references = [
        ["this is a brown chair . it is next to the table .", "a wooden chair near the window ."],
        ["a white door . it is left of the sink ."],
        ["the black monitor is on the desk ."],
        [],
    ]
    captions = [
        "this is a wooden chair . it is next to the window .",
        "a white door . it is right of the sink .",
        "an object that nobody described",
        "a box on nothing",
    ]
    scores = score_scenes(
        [said([0, 5, 15, 20], [1, 1, 1, 1], [0.9, 0.8, 0.7, 0.6], captions)],
        [truth([0, 5, 10, 15], [0, 0, 0, 0], references)],
        protocol(),
        "scanrefer",
    )
    found = [scores[f"{name}@0.5"] for name in ("cider", "bleu4", "rouge_l")]
    assert found == pytest.approx([372.3195, 58.9758, 70.0094], abs=1e-4)


def test_a_box_speaks_only_for_the_object_that_it_overlaps_most():
    assert match_boxes(cubes(0.1, 0.05), cubes(0, 0.3), 0.25).tolist() == [1, -1]


def test_the_overlap_must_exceed_the_threshold():
    assert match_boxes(cubes(0.5), cubes(0), 0.33).tolist() == [0]
    assert match_boxes(cubes(0.5), cubes(0), 0.34).tolist() == [-1]


def test_a_class_without_objects_is_left_out_and_a_repeat_is_false():
    predictions = [said([0, 0.1, 5, 9], [0, 0, 0, 2], [0.9, 0.8, 0.7, 0.95]), said([], [], [])]
    scores = score_scenes(predictions, [truth([0, 5], [0, 0]), truth([0], [0])], protocol(), None)
    assert scores["map@0.5"] == pytest.approx(100 * (1 + 2 / 3) / 3)
    assert scores["ar@0.5"] == pytest.approx(100 * 2 / 3)


def test_no_predictions_score_zero():
    objects = truth([0, 5], [0, 1], [["a chair"], ["a bed"]])
    scores = score_scenes([said([], [], [])], [objects], protocol(), "scanrefer")
    assert scores["map@0.25"] == scores["cider@0.5"] == 0
    assert np.isfinite(list(scores.values())).all()


def test_empty_faint_and_repeated_boxes_are_dropped():
    found = said([0, 0.2, 0.2, 5, 9], [0, 0, 1, 0, 0], [0.9, 0.8, 0.7, 0.9, 0.04])
    xyz = np.repeat(cubes(0, 5, 9)[:, :3], [5, 4, 5], axis=0)
    assert protocol().survivors(found.boxes, found.class_scores, xyz).tolist() == [0, 2]


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0.1, 0.5, 0.9])), max_size=15))
def test_average_precision_is_the_area_under_the_envelope(detections):
    claimed, curve = set(), []
    for rank, (nearest, iou) in enumerate(detections, 1):
        claimed |= {nearest} if iou > 0.5 else set()
        curve.append((len(claimed), len(claimed) / rank))
    area = sum(max((p for found, p in curve if found >= n), default=0) for n in range(1, 6)) / 5

    nearest, iou = np.array(detections).reshape(-1, 2).T
    got = average_precision(-np.arange(len(iou)), nearest, iou, 5, 0.5)
    assert got == pytest.approx((area, len(claimed) / 5))
