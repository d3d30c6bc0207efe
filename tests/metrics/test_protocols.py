import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pvcap import PvcapError
from pvcap.metrics import (
    PROTOCOLS,
    Predictions,
    SplitGroundTruth,
    compare,
    get_protocol,
    score_dense,
    score_grounding,
)
from pvcap.scene import Caption, Objects


def cubes(*xs):
    return np.array([[x, 0, 0, 1, 1, 1] for x in xs], np.float32).reshape(-1, 6)


def objects(xs, classes, sentences=(), scan="s0", corpus="scanrefer"):
    table = [
        Caption(scan, id_, corpus, str(number), text, tuple(text.split()))
        for id_, texts in enumerate(sentences)
        for number, text in enumerate(texts)
    ]
    return Objects(
        np.arange(len(xs)), cubes(*xs), np.array(classes, int), caption_table=tuple(table)
    )


def truth(*scans):
    corpus = next((c.corpus for scan in scans for c in scan.caption_table), None)
    return SplitGroundTruth([f"s{k}" for k in range(len(scans))], scans, ("a", "b", "c"), corpus)


def predicted(xs, classes, scores, captions=None):
    class_scores = np.eye(3)[np.array(classes, int)] * np.array(scores)[:, None]
    return Predictions(cubes(*xs), class_scores, captions or [""] * len(xs))


def worked_example(rules, **options):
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
    predictions = predicted([0, 5, 15, 20], [1, 1, 1, 1], [0.9, 0.8, 0.7, 0.6], captions)
    return score_dense(
        [predictions],
        truth(objects([0, 5, 10, 15], [0, 0, 2, 0], references)),
        get_protocol(rules),
        **options,
    )


POOLED = {"cider": 372.3195, "bleu4": 58.9758, "rouge_l": 70.0094, "meteor": 39.0921}
PRINTED = {"cider": 372.3195, "bleu4": 51.6224, "rouge_l": 60.0907, "meteor": 32.8980}


@pytest.mark.parametrize(
    ("rules", "wanted"), [("vote2cap", POOLED), ("scan2cap", POOLED), ("formula", PRINTED)]
)
def test_a_worked_example_with_one_miss(rules, wanted):
    with_meteor = bool(shutil.which("java")) and rules != "scan2cap"
    values = worked_example(rules, meteor=with_meteor).values
    for name in list(wanted)[: 3 + with_meteor]:
        assert values[f"{name}@0.5"] == pytest.approx(wanted[name], abs=1e-4)


def test_the_benchmark_divides_by_predictions_and_by_objects():
    values = worked_example("benchmark").values
    for name in ("cider", "bleu4", "rouge_l"):
        precision, recall = PRINTED[name] * 3 / 4, PRINTED[name]
        found = [values[f"{name}_{part}@0.5"] for part in ("precision", "recall", "f1")]
        assert found == pytest.approx(
            [precision, recall, 2 / (1 / precision + 1 / recall)], abs=1e-4
        )


def test_breakdowns_add_up():
    scores = worked_example("formula")
    a, c = scores.per_class()
    assert (a["class"], a["count"], c["class"], c["cider@0.5"]) == ("a", 3, "c", 0)
    assert a["cider@0.5"] * 2 / 3 == pytest.approx(scores.values["cider@0.5"])
    assert (a["map@0.5"] + c["map@0.5"]) / 2 == pytest.approx(scores.values["map@0.5"])
    rows = scores.per_object()
    assert [(row["object"], round(row["iou"])) for row in rows] == [(0, 1), (1, 1), (2, 0), (3, 1)]
    assert rows[2]["caption@0.5"] is None and "caption@0.5" not in rows[3]
    assert np.mean([row["bleu4@0.5"] for row in rows[:3]]) == pytest.approx(
        PRINTED["bleu4"], abs=1e-4
    )


@pytest.mark.parametrize(
    ("rules", "wanted"), [("vote2cap", [0, -1]), ("scan2cap", [1, -1]), ("benchmark", [0, 1])]
)
def test_who_gets_two_boxes_on_one_of_two_objects(rules, wanted):
    assert get_protocol(rules).match(cubes(0.05, 0.1), cubes(0, 0.3), 0.25).tolist() == wanted


@pytest.mark.parametrize("rules", PROTOCOLS)
def test_an_overlap_equal_to_the_threshold_counts_only_in_the_benchmark(rules):
    half = np.float32([[0, 0, 0, 1, 1, 0.5]])
    assert get_protocol(rules).match(half, cubes(0), 0.5).tolist() == [
        0 if rules == "benchmark" else -1
    ]


def test_references_are_cut_and_nr3d_is_split_as_each_program_does():
    long = Caption("s", 0, "scanrefer", "0", "", ("a",) * 40)
    assert [len(rules.reference_sentence(long).split()) for rules in PROTOCOLS.values()] == [
        32,
        32,
        42,
        32,
    ]
    nr3d = Caption("s", 0, "nr3d", "0", "It's L-shaped", ("it", "is", "l", "shaped"))
    assert get_protocol("vote2cap").reference_sentence(nr3d) == "sos it ' s l - shaped eos"
    assert get_protocol("scan2cap").reference_sentence(nr3d) == "sos it is l shaped eos"


def test_a_described_object_without_a_box_is_a_miss():
    predictions = predicted([0, 5], [0, 0], [1, 1], ["a red bed", "the big desk"])
    scan = objects([0, 5], [0, 0], [["a red bed"], ["the big desk"], ["a wall"]])
    scores = score_dense([predictions], truth(scan), get_protocol("formula"))
    assert scores.values["rouge_l@0.5"] == pytest.approx(200 / 3)


def test_a_class_without_objects_is_left_out_and_a_repeat_is_false():
    predictions = [
        predicted([0, 0.1, 5, 9], [0, 0, 0, 2], [0.9, 0.8, 0.7, 0.95]),
        predicted([], [], []),
    ]
    scans = truth(objects([0, 5], [0, 0]), objects([0], [0]))
    values = score_dense(predictions, scans, get_protocol()).values
    assert values["map@0.5"] == pytest.approx(100 * (1 + 2 / 3) / 3)
    assert values["ar@0.5"] == pytest.approx(100 * 2 / 3)


@pytest.mark.parametrize("rules", PROTOCOLS)
def test_no_predictions_score_zero(rules):
    scans = truth(objects([0, 5], [0, 1], [["a chair"], ["a bed"]]), objects([], []))
    scores = score_dense([predicted([], [], [])] * 2, scans, get_protocol(rules))
    for key, value in scores.values.items():
        if key.startswith(("contradicted", "leads_back")):  # which are shares of no caption
            assert value is None
            continue
        earns_for_markers = key.startswith("rouge") and get_protocol(rules).pooling == "corpus"
        assert value > 0 if earns_for_markers else value == pytest.approx(0, abs=1e-4)
    assert np.isfinite(list(scores.intervals.values())).all()


def test_empty_faint_and_repeated_boxes_are_dropped():
    found = predicted([0, 0.2, 0.2, 5, 9], [0, 0, 1, 0, 0], [0.9, 0.8, 0.7, 0.9, 0.04])
    xyz = np.repeat(cubes(0, 5, 9)[:, :3], [5, 4, 5], axis=0)
    assert get_protocol().select_boxes(found.boxes, found.class_scores, xyz).tolist() == [0, 2]


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0, 0.1, 0.6])), max_size=15))
def test_average_precision_is_the_area_under_the_envelope(detections):
    claimed, curve = set(), []
    for rank, (nearest, shift) in enumerate(detections, 1):
        claimed |= {nearest} if shift < 0.3 else set()
        curve.append((len(claimed), len(claimed) / rank))
    area = sum(max((p for found, p in curve if found >= n), default=0) for n in range(1, 6)) / 5

    xs = [3 * nearest + shift for nearest, shift in detections]
    predictions = predicted(xs, [0] * len(xs), 1 / np.arange(1, len(xs) + 1))
    values = score_dense(
        [predictions], truth(objects(range(0, 15, 3), [0] * 5)), get_protocol()
    ).values
    assert (values["map@0.5"], values["ar@0.5"]) == pytest.approx((100 * area, 20 * len(claimed)))


def random_scans(seed, scans, skill):
    random, words = np.random.default_rng(seed), list("abcdefgh")
    layout, predictions, truths = np.random.default_rng(0), [], []
    for scan in range(scans):
        size = layout.integers(1, 6)
        xs, classes = 3 * np.arange(size), layout.integers(3, size=size)
        texts = [" ".join(layout.choice(words, 6)) for _ in xs]
        truths.append(objects(xs, classes, [[text] for text in texts], f"s{scan}"))
        captions = [text if random.random() < skill else "a b c" for text in texts]
        scores = random.random((size, 3)) * 0.5 + 0.4 * np.eye(3)[classes]
        predictions.append(Predictions(cubes(*xs + random.normal(0, 0.3, size)), scores, captions))
    return predictions, truths


@pytest.mark.parametrize("rules", PROTOCOLS)
def test_a_resample_scores_as_those_scans_would(rules):
    predictions, truths = random_scans(1, 6, 0.6)
    scores, rows = score_dense(predictions, truth(*truths), get_protocol(rules)), [0, 0, 0, 2, 5, 5]
    again = score_dense(
        [predictions[k] for k in rows], truth(*(truths[k] for k in rows)), get_protocol(rules)
    )
    weights = np.bincount(rows, minlength=6)[:, None].astype(float)
    for accumulator in scores.accumulators:
        for key, value in accumulator.values(weights).items():
            if not key.startswith("cider"):  # which keeps the weights of the whole corpus
                assert 100 * value[0] == pytest.approx(again.values[key]), key


def test_the_interval_of_a_mean_is_the_textbooks():
    predictions, truths = random_scans(1, 200, 0.6)
    scores = score_dense(predictions, truth(*truths), get_protocol("formula"))
    sums, sizes = np.zeros(200), np.array(list(map(len, truths)))
    for row in scores.per_object():
        sums[int(row["scene"][1:])] += row["cider@0.5"]
    mean = sums.sum() / sizes.sum()
    error = np.linalg.norm(sums - mean * sizes) / sizes.sum()
    assert scores.intervals["cider@0.5"] == pytest.approx(
        (mean - 1.96 * error, mean + 1.96 * error), abs=0.25 * error
    )


def test_a_paired_comparison_tells_a_gain_from_noise():
    def scores(seed, skill, scans=60):
        predictions, truths = random_scans(seed, scans, skill)
        return score_dense(predictions, truth(*truths), get_protocol())

    base = scores(1, 0.5)
    assert compare(base, base)["cider@0.5"] == (0, 0, 0, 1)
    small = compare(scores(1, 0.58), base)["cider@0.5"]
    low, high = base.intervals["cider@0.5"]
    assert small.low > 0 and small.p < 0.05 and small.high - small.low < high - low
    noise = compare(scores(2, 0.5), base)["cider@0.5"]
    assert noise.low < 0 < noise.high and noise.p > 0.05
    with pytest.raises(PvcapError, match="same data"):
        compare(scores(1, 0.5, 59), base)


def test_grounding_counts_sentences_and_only_described_objects_make_a_class_multiple():
    scan = objects([0, 3, 6, 9], [0, 0, 1, 1], [["x", "y"], ["x"], ["x", "y"], []])
    half = [0, 0, 0, 1, 1, 0.5]
    boxes = {("s0", 0, "0"): half, ("s0", 0, "1"): cubes(3)[0], ("s0", 2, "0"): cubes(6.5)[0]}
    scores = score_grounding(boxes | {("s0", 7, "0"): half}, truth(scan))
    assert scores.values == pytest.approx(
        {"acc_unique@0.25": 50, "acc_unique@0.5": 0, "acc@0.25": 40, "acc@0.5": 20}
        | {"acc_multiple@0.25": 100 / 3, "acc_multiple@0.5": 100 / 3}
    )
    assert scores.counts == {"sentences": 5, "unique": 2, "multiple": 3}
    assert "2 sentences" in scores.notes[0] and "s0/7/0" in scores.notes[1]


def test_grounding_has_no_scores_if_every_sentence_is_left_out():
    sentence = Caption("s0", 0, "nr3d", "0", "that one", ("that", "one"), names_class=False)
    scan = Objects(np.arange(1), cubes(0), np.zeros(1, int), caption_table=(sentence,))
    scores = score_grounding({}, truth(scan))
    assert set(scores.values.values()) == {None} and "1 sentence whose" in scores.notes[0]
