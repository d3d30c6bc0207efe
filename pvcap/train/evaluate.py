"""Running a model over a split, saving what it says, and scoring that."""

from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import tensor

from pvcap import metrics
from pvcap.db import Store
from pvcap.db.splits import room_of
from pvcap.errors import PvcapError, count, some
from pvcap.metrics import Predictions, Protocol, Scores, splits, submissions
from pvcap.metrics.grounding import kinds
from pvcap.metrics.records import SentenceKey, keyed
from pvcap.model import VoxelCapNet, ranks
from pvcap.model.inputs import prepare
from pvcap.model.voxelcapnet import Detections
from pvcap.progress import log, track
from pvcap.scene import Objects, Scene
from pvcap.text import detokenize

TASKS = ("caption", "ground")


@dataclass(frozen=True)
class Evaluation:
    result: Scores
    protocol: Protocol
    scans: list[int]
    """Positions in the database."""
    predictions: list[Predictions]
    """Empty for grounding."""

    @property
    def scores(self) -> dict[str, float]:
        """Those that were computed."""
        return {key: value for key, value in self.result.values.items() if value is not None}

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
        key = "cider@0.5" if "cider@0.5" in self.scores else "map@0.5"
        return key, self.scores.get(key, 0.0)

    def as_json(self) -> dict[str, Any]:
        return self.result.as_json()


def check_classes(model: VoxelCapNet, store: Store) -> None:
    if model.label_set.classes != store.label_set.classes:
        raise PvcapError(
            f"{store.path}: has the classes of {store.label_set.name}, "
            f"but the model learned those of {model.label_set.name}"
        )


def check_unseen(model: VoxelCapNet, db: Store, split: str) -> None:
    """A database built again, from more scans say, may hold out rooms that a model has learned."""
    learned = {room_of(name) for row, name in enumerate(db.names) if db.checksum(row) in model.seen}
    held_out = {room_of(db.scene_table.name[row]) for row in db.split(split)}
    if split != "train" and (leaked := sorted(learned & held_out)):
        raise PvcapError(
            f"{db.path}: its {split} split has rooms that the model trained on: {some(leaked)}. "
            "Build it with split lists that keep those in train."
        )


def evaluate(
    model: VoxelCapNet,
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
    model: VoxelCapNet,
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

    Every point of every scan is used, and nothing is drawn at random. None if no scan has labels.
    """
    labelled, frame = splits.labelled_scans(db, split), splits.choose_frame(frame, split)
    db.require_points()
    check_classes(model, db)
    check_unseen(model, db, split)
    rules, corpus = metrics.protocol(protocol), splits.choose_corpus(db, corpus)
    if task not in TASKS:
        raise PvcapError(f"There is no task '{task}'. Choose from {', '.join(TASKS)}.")
    if task == "ground" and model.captioner is None:
        raise PvcapError("This model only detects, so it cannot ground sentences.")
    if output is not None:
        submissions.check_writable(Path(output), len(db.label_set.classes))
    rows = db.split(split) if output else labelled
    if task == "ground" or rules.described_only:
        labelled = splits.described_scans(db, labelled, corpus)
        rows = splits.described_scans(db, rows, corpus) if task == "ground" or not output else rows
    if not rows:
        lacking = "labelled scans" if not splits.labelled_scans(db, split) else "sentences"
        hint = " To write predictions for it, pass -o." if db.split(split) and not output else ""
        raise PvcapError(f"{db.path}: has no {lacking} in its {split} split.{hint}")

    model.eval()
    mine = ranks.share(rows)
    names, scenes = db.scene_table.name, (db[row] for row in track(mine, "Evaluating", len(mine)))
    out_of = {row: np.linalg.inv(splits.into_scene(db, names[row], frame)) for row in rows}
    said, boxes = dict[int, Predictions](), dict[SentenceKey, np.ndarray]()
    if task == "caption":
        said = {
            row: predict(model, scene, rules, corpus)
            for row, scene in zip(mine, scenes, strict=True)
        }
    else:
        boxes = {
            key: box
            for scene in scenes
            for key, box in _ground(model, scene, rules, corpus).items()
        }
    said, boxes = _from_all_processes(said, boxes)
    if output is not None and ranks.rank() == 0:
        content = (
            [r for row in rows for r in _answers(db, row, corpus, boxes, out_of[row])]
            if task == "ground"
            else {names[row]: submissions.dense_records(said[row], out_of[row]) for row in rows}
        )
        submissions.write_submission(Path(output), content)
        log.info("Wrote %s, for %s in the %s frame.", output, count(len(rows), "scan"), frame)
    if not labelled:
        return None

    truth = splits.truth_of(db, labelled, split, corpus if model.captioner else None)
    if task == "ground":
        own = {key: box for key, box in boxes.items() if key[0] in truth.scans}
        return Evaluation(metrics.score_grounding(own, truth), rules, labelled, [])
    if model.captioner is not None and truth.corpus is None:
        log.info("The %s split has no captions, so only detection is scored.", split)
    predictions = [said[row] for row in labelled]
    result = metrics.score_dense(predictions, truth, rules, meteor=meteor and ranks.rank() == 0)
    return Evaluation(result, rules, labelled, predictions)


def _from_all_processes(
    said: dict[int, Predictions], boxes: dict[SentenceKey, np.ndarray]
) -> tuple[dict[int, Predictions], dict[SentenceKey, np.ndarray]]:
    if ranks.world() == 1:
        return said, boxes
    sent = [(row, tensor(p.boxes), tensor(p.class_scores), p.captions) for row, p in said.items()]
    said = {
        row: Predictions(own.numpy(), scores.numpy(), captions)
        for row, own, scores, captions in chain(*ranks.gather(sent))
    }
    answers = ranks.gather([(key, box.tolist()) for key, box in boxes.items()])
    return said, {key: np.array(box) for key, box in chain(*answers)}


def predict(
    model: VoxelCapNet, scene: Scene, rules: Protocol, corpus: str | None = None
) -> Predictions:
    """Only the boxes that the protocol will score get a caption."""
    found = _detect(model, scene, rules)
    sentences, _ = model.describe(found, rules.beams)
    if corpus == "nr3d" and rules.splits_nr3d:
        sentences = [rules.tokens(detokenize(tokens), corpus) for tokens in sentences]
    return Predictions(found.boxes, found.class_scores, [" ".join(s) for s in sentences])


def _detect(model: VoxelCapNet, scene: Scene, rules: Protocol) -> Detections:
    [found] = model.detect([prepare(scene, model.config)], rules.min_score)
    return found.take(rules.survivors(found.boxes, found.class_scores, scene.xyz))


def _ground(
    model: VoxelCapNet, scene: Scene, rules: Protocol, corpus: str | None
) -> dict[SentenceKey, np.ndarray]:
    """For each sentence, the box that is likeliest to be an object and to be described so."""
    found, sentences = _detect(model, scene, rules), keyed(scene.objects, corpus)
    if not len(found.boxes):
        return dict.fromkeys(sentences, np.zeros(6))
    odds = model.likelihoods(found, [caption.tokens for caption in sentences.values()])
    best = (odds + np.log(found.class_scores.max(axis=1))).argmax(axis=1)
    return dict(zip(sentences, found.boxes[best], strict=True))


def _answers(
    db: Store,
    row: int,
    corpus: str | None,
    boxes: dict[SentenceKey, np.ndarray],
    matrix: np.ndarray,
) -> list[dict[str, Any]]:
    objects, others = db.objects(row), len(db.label_set.classes) - 1
    kind, records = kinds(objects, corpus, others), []
    for key in keyed(objects, corpus):
        _, category, multiple = kind[key[1]]
        corners = submissions.corners_in(boxes[key][None], matrix)[0]
        records.append(submissions.grounded_record(key, corners, multiple, category == others))
    return records
