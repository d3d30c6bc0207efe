"""Running a model over a split, saving its predictions, and scoring them."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pvcap import metrics
from pvcap.class_map import class_map
from pvcap.db import Store
from pvcap.errors import PvcapError
from pvcap.metrics import Predictions, ScoringProtocol, SplitScores, splits, submission_writer
from pvcap.metrics.grounding_protocols import GroundingAnswer
from pvcap.metrics.records import SentenceKey
from pvcap.model import Network
from pvcap.runtime.progress import log, track
from pvcap.scene import Objects
from pvcap.train.checks import check_classes, check_features
from pvcap.train.distributed import SINGLE_PROCESS, Job
from pvcap.train.leaks import check_unseen
from pvcap.train.predictions import (
    GROUNDING_MODES,
    gather_predictions,
    grounding_answers,
    predict_scan,
)
from pvcap.train.submissions import write_dense_submission, write_grounding_submission

TASKS = ("caption", "ground")
"""What a model can be scored on."""

# The first of these scores that a model has picks its best checkpoint. Failing all, mAP does.
_HEADLINE_KEYS = ("cider@0.5", "acc@0.5", "acc", "f1@0.5")


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on a split, and the predictions that they came of."""

    result: SplitScores
    """The scores of the task that was asked for."""
    protocol: ScoringProtocol
    """How they were computed."""
    scans: list[int]
    """The scored scans' rows in the database."""
    predictions: list[Predictions]
    """For each of those scans. Empty if the task was grounding."""
    grounding: SplitScores | None = None
    """Beside the captions' scores, for a model that has a grounding head."""

    @property
    def scores(self) -> dict[str, float]:
        """Every score that was computed, from 0 to 100, by keys such as `cider@0.5`."""
        values = self.result.values | (self.grounding.values if self.grounding else {})
        return {key: value for key, value in values.items() if value is not None}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% intervals of `scores`, by the same keys."""
        return self.result.intervals | (self.grounding.intervals if self.grounding else {})

    @property
    def split(self) -> str:
        """The split that was scored."""
        return self.result.truth.split

    @property
    def corpus(self) -> str | None:
        """The corpus of its references."""
        return self.result.truth.corpus

    @property
    def truths(self) -> list[Objects]:
        """The true objects of each scan."""
        return list(self.result.truth.objects)

    @property
    def headline(self) -> tuple[str, float]:
        """The key and the value of the score that picks the best checkpoint."""
        key = next((key for key in _HEADLINE_KEYS if key in self.scores), "map@0.5")
        return key, self.scores.get(key, 0.0)

    def as_json(self) -> dict[str, Any]:
        """What `pvcap eval --json` prints."""
        return self.result.as_json(self.grounding)


def evaluate(
    model: Network,
    db: Store,
    split: str = "val",
    corpus: str | None = None,
    protocol: str = "vote2cap",
    **options: Any,
) -> Evaluation:
    """Score a model on a split. Nothing is drawn at random.

    Args:
        model: It is put in evaluation mode.
        db: A database of whole scans.
        split: `val` or `train`.
        corpus: Whose sentences are the references. By default ScanRefer's, or the only corpus.
        protocol: `vote2cap`, `scan2cap`, `benchmark` or `formula`; or a grounding protocol.
        **options: The keywords of `run_split`.

    Raises:
        PvcapError: If the split has no labels, or has a room that the model has learned.
    """
    if not splits.labelled_scans(db, split):
        raise PvcapError(f"{db.path}: has no labelled scans in its {split} split")
    evaluation = run_split(model, db, split, corpus, protocol, **options)
    assert evaluation is not None
    return evaluation


def run_split(
    model: Network,
    db: Store,
    split: str,
    corpus: str | None,
    protocol: str,
    *,
    task: str = "caption",
    output: str | PathLike[str] | None = None,
    frame: str | None = None,
    meteor: bool = False,
    truth: bool = True,
    extra_metrics: Sequence[str] = (),
    checked: bool | None = None,
    job: Job = SINGLE_PROCESS,
) -> Evaluation | None:
    """Save a model's predictions for a split as a submission, and only then score them.

    Args:
        model: It is put in evaluation mode.
        db: A database of whole scans.
        split: `val`, `train` or `test`.
        corpus: Whose sentences are the references, or None for the default.
        protocol: `vote2cap`, `scan2cap`, `benchmark` or `formula`; or for grounding alone,
            `scanrefer`, `referit3d` or `multi3drefer`.
        task: `caption`, which also scores a grounding head if there is one; or `ground` alone.
        output: The submission to write, a `.json` or `.zip`. By default none.
        frame: Its boxes' frame: `aligned` or `mesh`. By default `mesh` for the test split.
        meteor: Whether to compute METEOR, which needs Java.
        truth: Whether to check the captions against the true objects' scene graph.
        extra_metrics: Further caption metrics, such as `bleu1` or `my_package:MyMetric`.
        checked: Whether to score what `caption` and `ground` give, after the scene graph's check,
            and not the heads' own output. By default the model's setting `score_checked`.
        job: The processes that share the scans. All of them must call this.

    Returns:
        The scores, or None if no scan has labels.
    """
    labelled = splits.labelled_scans(db, split)
    frame = splits.choose_frame(frame, split)
    db.require_points()
    if class_map(model.label_set, db.label_set) is None:
        check_classes(model, db)
    check_features(model, db)
    check_unseen(model, db, split)
    grounding_rules = metrics.get_grounding_protocol()
    if protocol in metrics.GROUNDING_PROTOCOLS:
        task = "ground"
        grounding_rules = metrics.get_grounding_protocol(protocol)
        rules = metrics.get_protocol()
        corpus = splits.choose_corpus(db, corpus, grounding_rules.corpora)
    else:
        rules = metrics.get_protocol(protocol)
        corpus = splits.choose_corpus(db, corpus)
    resolved_metrics = metrics.resolve_metrics(extra_metrics)
    if task not in TASKS:
        raise PvcapError(f"There is no task '{task}'. Choose from {', '.join(TASKS)}.")
    if output is not None:
        submission_writer.check_writable(Path(output), len(db.label_set.classes))

    # `labelled`, `scored` and `predicted` are scans, as rows of the database.
    scored = labelled
    if task == "ground" or rules.described_only:
        scored = splits.described_scans(db, labelled, corpus)
    predicted = db.split(split) if output else scored
    if task == "ground":
        predicted = splits.described_scans(db, predicted, corpus)
    if not predicted:
        raise PvcapError(_why_nothing_to_predict(db, split, has_output=output is not None))

    if grounding_rules.name == "referit3d" and set(predicted) - set(labelled):
        raise PvcapError(f"{db.path}: referit3d needs true boxes, which its {split} split lacks")
    model.eval()
    caption = task == "caption"
    ground = task == "ground" or model.grounder is not None
    share = job.share(predicted)
    by_scan = {}
    for row in track(share, "Evaluating", len(share)):
        scene = db[row]
        sentences = grounding_rules.sentences(scene.objects, corpus) if ground else {}
        by_scan[row] = predict_scan(
            model,
            scene,
            rules,
            corpus=corpus,
            caption=caption,
            sentences={key: sentence.tokens for key, sentence in sentences.items()},
            grounding_mode=GROUNDING_MODES[grounding_rules.name],
            checked=model.config.score_checked if checked is None else checked,
        )
    by_scan = gather_predictions(by_scan, job)
    if output is not None and job.is_main:
        in_order = {row: by_scan[row] for row in predicted}
        if caption:
            write_dense_submission(Path(output), db, in_order, frame)
        else:
            write_grounding_submission(Path(output), db, in_order, frame, corpus, grounding_rules)
    if not scored:
        return None

    grounding = None
    described = splits.described_scans(db, scored, corpus) if ground else []
    if described:
        answers: dict[SentenceKey, GroundingAnswer] = {}
        for row in described:
            answers |= grounding_answers(by_scan[row], db.objects(row), grounding_rules)
        ground_truth = splits.load_ground_truth(db, described, split, corpus, colours=False)
        grounding = metrics.score_grounding(answers, ground_truth, grounding_rules)
    if grounding and not caption:
        return Evaluation(grounding, rules, scored, predictions=[])

    caption_corpus = corpus if model.captioner else None
    ground_truth = splits.load_ground_truth(db, scored, split, caption_corpus, colours=truth)
    if model.captioner is not None and ground_truth.corpus is None:
        log.info("The %s split has no captions, so only detection is scored.", split)
    predictions = [by_scan[row].predictions for row in scored]
    result = metrics.score_dense(
        predictions,
        ground_truth,
        rules,
        truth=truth,
        meteor=meteor and job.is_main,
        extra_metrics=resolved_metrics,
    )
    return Evaluation(result, rules, scored, predictions, grounding)


def _why_nothing_to_predict(db: Store, split: str, has_output: bool) -> str:
    if not db.split(split):
        return f"{db.path}: has no scans in its {split} split."
    lacking = "sentences" if splits.labelled_scans(db, split) else "labelled scans"
    hint = "" if has_output else " To write predictions for it, pass -o."
    return f"{db.path}: has no {lacking} in its {split} split.{hint}"
