"""The contract of a caption metric, and what a metric from another package gets."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pvcap.metrics
from pvcap import PvcapError
from pvcap.geometry import box_corners
from pvcap.metrics import (
    CAPTION_METRICS,
    PROTOCOLS,
    TITLES,
    CaptionBatch,
    CaptionMetric,
    MetricUnavailableError,
    Predictions,
    compare,
    ngrams,
    resolve_metrics,
    score_captions,
    score_dense,
    score_file,
    score_files,
    score_sentences,
    splits,
    tables,
)
from pvcap.metrics.submission_writer import dense_records, grounding_record, write_submission

EXAMPLE = "my_metric:WordRecall"
CANDIDATES = ["a red chair by the door", "the bed is a large bed", "zzz"]
REFERENCES = [
    ["a red chair by the door"],
    ["the bed is a small bed here", "a large bed"],
    ["one lamp on that desk"],
]


@pytest.fixture(autouse=True)
def examples_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    yield
    sys.modules.pop("my_metric", None)


@pytest.fixture
def truth(db):
    return splits.load_ground_truth(db, db.split("val"), "val", "scanrefer")


def predict(truth, step):
    """Every `step`-th object of each scan, with the first eight words of its first sentence."""
    return [
        Predictions(
            objects.boxes[::step],
            np.eye(len(truth.classes))[objects.classes[::step]],
            [" ".join(rows[0].tokens[:8]) for rows in objects.caption_rows()[::step]],
        )
        for objects in truth.objects
    ]


def save(path, truth, step):
    records = [dense_records(predictions, np.eye(4)) for predictions in predict(truth, step)]
    write_submission(path, dict(zip(truth.scans, records, strict=True)))
    return path


class Returns(CaptionMetric):
    """Gives a fixed result, or raises it."""

    def __init__(self, result):
        self.result = result

    def measure(self, batch):
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


class ThroughThePublicInterface(CaptionMetric):
    """ROUGE-L from the strings alone, as another package would see them."""

    def measure(self, batch):
        return score_sentences(batch.candidates, batch.references, ["rouge_l"])["rouge_l"]


class LengthRatio(CaptionMetric):
    """A ratio of sums, which is no mean of the captions' ratios."""

    def measure(self, batch):
        return [(len(text.split()), len(references[0].split())) for text, references in batch]

    def score(self, sums, num_captions):
        return sums[:, 0] / sums[:, 1]


@pytest.mark.parametrize("name", [*CAPTION_METRICS, EXAMPLE])
def test_every_metric_keeps_the_contract(name):
    if name == "meteor" and not shutil.which("java"):
        pytest.skip("needs Java")
    [metric] = resolve_metrics([name]).values()
    assert isinstance(metric, CaptionMetric)
    assert list(resolve_metrics([metric])) == [name]
    assert name in TITLES or name == EXAMPLE

    # Each candidate comes twice, as it does for a split's two thresholds.
    rows = np.array([0, 1, 2, 2, 1, 0])
    batch = CaptionBatch([CANDIDATES[row] for row in rows], REFERENCES, rows)
    statistics = metric.measure(batch)
    assert len(statistics) == len(batch) and np.isfinite(statistics).all()
    np.testing.assert_array_equal(statistics, statistics[::-1])
    assert metric.caveats(batch) == []

    exact, close, unrelated = metric.score(statistics[:3], np.ones(3))
    assert exact > close > unrelated == pytest.approx(0, abs=1e-6)

    # A corpus's score stays the same when each of its captions is drawn twice.
    sums = statistics[:3].sum(axis=0)
    once, twice = metric.score(np.stack([sums, 2 * sums]), np.array([3.0, 6.0]))
    assert unrelated < once < exact and twice == pytest.approx(once)


def test_the_built_in_metrics_share_one_pass_over_the_ngrams(monkeypatch):
    calls = []

    def count_calls(name):
        kernel = getattr(ngrams, name)
        monkeypatch.setattr(ngrams, name, lambda *args: calls.append(name) or kernel(*args))

    count_calls("weigh_references")
    count_calls("compare_ngrams")
    score_captions(CANDIDATES, REFERENCES, [name for name in CAPTION_METRICS if name != "meteor"])
    assert calls == ["weigh_references", "compare_ngrams"]


def test_the_example_is_imported_by_its_name_and_scores_sentences():
    assert "my_metric" not in sys.modules
    each = score_sentences(CANDIDATES, REFERENCES, [EXAMPLE])[EXAMPLE]
    assert each == pytest.approx([1, 5 / 7, 0])
    whole = score_captions(CANDIDATES, REFERENCES, ["cider", EXAMPLE])
    assert list(whole) == ["cider", EXAMPLE] and whole[EXAMPLE] == pytest.approx(each.mean())


def test_statistics_are_pooled_before_they_are_scored():
    [whole] = score_captions(CANDIDATES, REFERENCES, [LengthRatio()]).values()
    [each] = score_sentences(CANDIDATES, REFERENCES, [LengthRatio()]).values()
    assert whole == pytest.approx(13 / 18) and each == pytest.approx([1, 6 / 7, 1 / 5])


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_an_outside_metric_is_treated_as_a_built_in_one(truth, protocol):
    extras = resolve_metrics([ThroughThePublicInterface()])
    [name] = extras
    scores = score_dense(predict(truth, 2), truth, protocol, extra_metrics=extras)
    baseline = score_dense(predict(truth, 3), truth, protocol, extra_metrics=extras)
    results = [scores.values, scores.intervals, compare(scores, baseline)]
    for result in [*results, *scores.per_class(), *scores.per_object()]:
        keys = [key for key in result if key.startswith("rouge_l")]
        assert keys
        for key in keys:
            assert result[key.replace("rouge_l", name)] == result[key]
    plain = score_dense(predict(truth, 2), truth, protocol)
    assert plain.as_json().items() < scores.as_json().items()


def test_extra_metrics_reach_files_and_tables(db, truth, tmp_path):
    paths = [save(tmp_path / "new.json", truth, 1), save(tmp_path / "old.json", truth, 2)]
    options = {"meteor": False, "extra_metrics": [EXAMPLE, "bleu1", "cider"]}
    new, old = score_files(paths, db, **options)
    assert [key.removesuffix("@0.5") for key in new.values if key.endswith("@0.5")] == [
        *("cider", "bleu4", "rouge_l", EXAMPLE, "bleu1", "contradicted", "leads_back", "map", "ar")
    ]
    assert compare(new, old)[f"{EXAMPLE}@0.5"].low > 0
    assert "\n  WordRecall  " in tables.format_summary(new, "new")
    assert "| WordRecall@0.5 | BLEU-1@0.5 |" in tables.format_summary(new, "new", "markdown")
    assert "WordRecall@0.5" in tables.format_comparison(new, old, compare(new, old))
    benchmark = score_file(paths[0], db, protocol="benchmark", **options)
    assert "WordRecall F1@0.5" in tables.format_summary(benchmark, "new", "latex")


def test_a_metric_that_cannot_run_leaves_the_other_scores(truth):
    metric = Returns(MetricUnavailableError("It needs a parser."))
    scores = score_dense(predict(truth, 1), truth, PROTOCOLS["vote2cap"], extra_metrics=[metric])
    [name] = resolve_metrics([metric])
    assert scores.values[f"{name}@0.5"] is None and scores.values["cider@0.5"] > 0
    assert "It needs a parser." in scores.notes
    assert "not computed" in tables.format_summary(scores, "")


def test_a_note_tells_of_a_metric_that_has_no_captions_to_score(db, truth, tmp_path):
    note = f"Not computed, since no captions are scored: {EXAMPLE}."
    detection = score_dense(
        predict(truth, 1), truth, PROTOCOLS["vote2cap"], captions=False, extra_metrics=[EXAMPLE]
    )
    assert note in detection.notes
    objects = truth.objects[0]
    key = (truth.scans[0], objects.ids[0], "0")
    answer = grounding_record(key, box_corners(objects.boxes)[0], False, False)
    write_submission(tmp_path / "pred.json", [answer])
    assert note in score_file(tmp_path / "pred.json", db, extra_metrics=[EXAMPLE]).notes


class ScoresOnlyOneSet(CaptionMetric):
    def measure(self, batch):
        return np.ones(len(batch))

    def score(self, sums, num_captions):
        return sums.sum() / num_captions.sum()


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        (["spice"], "no caption metric 'spice'. Choose from cider, "),
        (["no_such_package:Metric"], "Cannot import no_such_package"),
        (["my_metric:Missing"], "must be a class derived from"),
        (["my_metric:CaptionMetric"], "lacks measure"),
        ([f"{__name__}:Returns"], "cannot be built from its name"),
        ([LengthRatio], "or an instance"),
        ([LengthRatio(), LengthRatio()], "Two of the metrics"),
        ([Returns(0.5)], r"Returns must return .* 3 captions.*shape \(\)"),
        ([Returns([1, 2])], r"shape \(2,\)"),
        ([Returns(["a", "b", "c"])], "no array of numbers"),
        ([Returns([0, 1, np.nan])], "'zzz' is not finite"),
        ([Returns(np.ones((3, 2)))], "needs a `score` method"),
        ([ScoresOnlyOneSet()], "one score for each row"),
    ],
)
def test_a_faulty_metric_is_named_with_its_fault(metrics, cause):
    with pytest.raises(PvcapError, match=cause):
        score_captions(CANDIDATES, REFERENCES, metrics)


def test_scoring_sentences_loads_no_reader_and_no_store():
    code = (
        "import sys; from pvcap.metrics import CaptionMetric, score_captions;"
        "score_captions(['a', 'b'], [['a'], ['b']]); print(*sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert set(process.stdout.decode().split()).isdisjoint({"pvcap.io", "pvcap.db", "torch"})


def test_every_exported_name_can_be_imported():
    assert all(hasattr(pvcap.metrics, name) for name in pvcap.metrics.__all__)
    assert set(pvcap.metrics.__all__) <= set(dir(pvcap.metrics))
    assert not hasattr(pvcap.metrics, "score_caption")
