"""The shares of captions that the true objects contradict, and that lead back to their object."""

import numpy as np
import pytest

from pvcap.graph import MAX_OBJECTS, scene_graph
from pvcap.metrics import Predictions, SplitGroundTruth, compare, get_protocol, score_dense, tables
from pvcap.scene import Caption, Objects

NAMES = ("chair", "chair", "table", "bed")
BOXES = np.array(
    [
        [0, 0, 0.45, 0.5, 0.5, 0.9],
        [6, 0, 0.45, 0.5, 0.5, 0.9],
        [0.9, 0, 0.4, 1, 1, 0.8],
        [7.4, 0, 0.3, 2, 1.6, 0.6],
    ],
    np.float32,
)
TRUE = ["the chair next to the table .", "the chair next to the bed ."]
SWAPPED = TRUE[::-1]


def score(captions, protocol="vote2cap", boxes=BOXES, found=BOXES, num_scans=1, **options):
    """Only the two chairs are described."""
    names = (*NAMES, *["box"] * len(boxes))[: len(boxes)]
    references = tuple(Caption("s", 10 + row, "scanrefer", "0", "a", ("a",)) for row in (0, 1))
    classes = np.minimum(np.arange(len(boxes)), 1)
    objects = Objects(10 + np.arange(len(boxes)), boxes, classes, names, (), references)
    scans = [f"s{number}" for number in range(num_scans)]
    truth = SplitGroundTruth(scans, [objects] * num_scans, ["first", "rest"], "scanrefer")
    predictions = Predictions(found[: len(captions)], np.ones((len(captions), 2)), captions)
    return score_dense([predictions] * num_scans, truth, get_protocol(protocol), **options)


def shares(scores, threshold=0.5):
    return scores.values[f"contradicted@{threshold}"], scores.values[f"leads_back@{threshold}"]


@pytest.mark.parametrize("protocol", ["vote2cap", "benchmark"])
def test_captions_are_checked_against_all_objects_described_or_not(protocol):
    assert shares(score(TRUE, protocol)) == (0, 100)
    assert shares(score(SWAPPED, protocol)) == (100, 0)


def test_the_shares_are_of_the_matched_captions_at_each_threshold():
    loose = BOXES + np.outer([0, 1, 0, 0], [0.25, 0, 0, 0, 0, 0])
    scores = score([TRUE[0], "a bed ."], found=loose)
    assert shares(scores, 0.25) == (50, 50) and shares(scores, 0.5) == (0, 100)
    assert shares(score([])) == (None, None)

    row = scores.per_object()[1]
    assert (row["contradicted@0.25"], row["objection@0.25"]) == (100, "subject")
    assert row["contradicted@0.5"] is None
    assert [row["contradicted@0.25"] for row in scores.per_class()] == [0, 100]


def test_a_caption_that_says_nothing_is_not_contradicted_and_leads_nowhere():
    assert shares(score(["", "."])) == (0, 0)


def test_fewer_contradictions_are_a_gain():
    better = score(TRUE, num_scans=2)
    worse = score(SWAPPED, num_scans=2)
    assert better.intervals["contradicted@0.5"] == (0, 0)
    assert compare(better, worse)["contradicted@0.5"][:3] == (100, 100, 100)
    lines = tables.format_comparison(worse, better, compare(worse, better)).splitlines()
    [line] = [line for line in lines if "Contradicted@0.5 (lower is better)" in line]
    assert "-100.00" in line and line.endswith("worse")


def test_the_check_can_be_switched_off():
    content = score(TRUE, truth=False).as_json()
    assert "cider@0.5" in content and not {"contradicted@0.5", "checked_against"} & content.keys()


def test_the_graphs_limits_give_notes_and_no_error():
    scores = score([SWAPPED[0] + " ." * 900])
    assert shares(scores) == (100, 0) and "first 200 tokens only: 1 caption" in scores.notes[-1]
    crowded = np.vstack([BOXES, np.tile(BOXES[2], (MAX_OBJECTS, 1))])
    scores = score(TRUE, boxes=crowded)
    assert shares(scores) == (None, None) and "Not checked for truth: 1 scan" in scores.notes[-1]


def test_unknown_words_load_no_encoder(monkeypatch):
    monkeypatch.setattr(scene_graph, "default_encoder", lambda: pytest.fail("it was asked for"))
    assert score(["something to sit on", "the zorblax ."]).values["leads_back@0.5"] == 0
