"""Running a model over a split, saving what it says, and scoring that."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pvcap import metrics
from pvcap.class_map import class_map
from pvcap.db import Store
from pvcap.errors import PvcapError, pluralise
from pvcap.geometry import corners
from pvcap.metrics import Predictions, Protocol, Scores, splits, submissions
from pvcap.metrics.grounding import kinds
from pvcap.model import Network, ranks
from pvcap.runtime.progress import log, track
from pvcap.scene import Objects
from pvcap.train.answers import Answers, answer, from_all_processes
from pvcap.train.leaks import check_unseen

TASKS = ("caption", "ground")


@dataclass(frozen=True)
class Evaluation:
    result: Scores
    protocol: Protocol
    scans: list[int]
    """Positions in the database."""
    predictions: list[Predictions]
    """Empty if the task was grounding."""
    grounding: Scores | None = None
    """Beside the captions' scores, for a model that has the head."""

    @property
    def scores(self) -> dict[str, float]:
        """Those that were computed."""
        values = self.result.values | (self.grounding.values if self.grounding else {})
        return {key: value for key, value in values.items() if value is not None}

    @property
    def split(self) -> str:
        return self.result.truth.split

    @property
    def corpus(self) -> str | None:
        return self.result.truth.corpus

    @property
    def truths(self) -> list[Objects]:
        return list(self.result.truth.objects)

    @property
    def headline(self) -> tuple[str, float]:
        """The score that picks the best checkpoint."""
        key = next((key for key in ("cider@0.5", "acc@0.5") if key in self.scores), "map@0.5")
        return key, self.scores.get(key, 0.0)

    def as_json(self) -> dict[str, Any]:
        return self.result.as_json(self.grounding)


def check_classes(model: Network, store: Store) -> None:
    if model.label_set.classes != store.label_set.classes:
        raise PvcapError(
            f"{store.path}: has the classes of {store.label_set.name}, "
            f"but the model learned those of {model.label_set.name}"
        )


def evaluate(
    model: Network,
    db: Store,
    split: str = "val",
    corpus: str | None = None,
    protocol: str = "vote2cap",
    **options: Any,
) -> Evaluation:
    """`run_split`, where the split has labels to score against."""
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
) -> Evaluation | None:
    """Save the predictions as a submission, if there is an `output`, and only then score them.

    Nothing is drawn at random. None if no scan has labels.
    """
    labelled, frame = splits.labelled_scans(db, split), splits.choose_frame(frame, split)
    db.require_points()
    if class_map(model.label_set, db.label_set) is None:
        check_classes(model, db)
    check_unseen(model, db, split)
    rules, corpus = metrics.protocol(protocol), splits.choose_corpus(db, corpus)
    if task not in TASKS:
        raise PvcapError(f"There is no task '{task}'. Choose from {', '.join(TASKS)}.")
    if output is not None:
        submissions.check_writable(Path(output), len(db.label_set.classes))
    rows = db.split(split) if output else labelled
    if task == "ground" or rules.described_only:
        labelled = splits.described_scans(db, labelled, corpus)
        rows = splits.described_scans(db, rows, corpus) if task == "ground" or not output else rows
    if not rows:
        lacking = "sentences" if splits.labelled_scans(db, split) else "labelled scans"
        lacking = lacking if db.split(split) else "scans"
        hint = " To write predictions for it, pass -o." if db.split(split) and not output else ""
        raise PvcapError(f"{db.path}: has no {lacking} in its {split} split.{hint}")

    model.eval()
    caption, mine = task == "caption", ranks.share(rows)
    ground = not caption or model.grounder is not None
    answers = from_all_processes(
        {
            row: answer(model, db[row], rules, corpus, caption, ground)
            for row in track(mine, "Evaluating", len(mine))
        }
    )
    if output is not None and ranks.rank() == 0:
        _save(Path(output), db, {row: answers[row] for row in rows}, corpus, task, frame)
    if not labelled:
        return None

    grounding = None
    if ground and (described := splits.described_scans(db, labelled, corpus)):
        boxes = {key: box for row in described for key, box in answers[row].located.items()}
        grounding = metrics.score_grounding(boxes, splits.truth_of(db, described, split, corpus))
    if grounding and not caption:
        return Evaluation(grounding, rules, labelled, [])
    truth = splits.truth_of(db, labelled, split, corpus if model.captioner else None)
    if model.captioner is not None and truth.corpus is None:
        log.info("The %s split has no captions, so only detection is scored.", split)
    predictions = [answers[row].said for row in labelled]
    result = metrics.score_dense(predictions, truth, rules, meteor=meteor and ranks.rank() == 0)
    return Evaluation(result, rules, labelled, predictions, grounding)


def _save(
    path: Path, db: Store, answers: dict[int, Answers], corpus: str | None, task: str, frame: str
) -> None:
    dense, grounded, others = {}, [], len(db.label_set.classes) - 1
    for row, (said, located) in answers.items():
        name = db.scene_table.name[row]
        matrix = np.linalg.inv(splits.into_scene(db, name, frame))
        if task == "caption":
            dense[name] = submissions.dense_records(said, matrix)
            continue
        kind = kinds(db.objects(row), corpus, db.label_set.classes)
        for key, box in located.items():
            (_, category, multiple), [ends] = kind[key[1]], corners(box[None], matrix)
            grounded.append(submissions.grounded_record(key, ends, multiple, category == others))
    submissions.write_submission(path, dense or grounded)
    log.info("Wrote %s, for %s in the %s frame.", path, pluralise(len(answers), "scan"), frame)
