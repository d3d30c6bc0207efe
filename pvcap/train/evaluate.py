"""Running a model over a split, and scoring it."""

import logging
from dataclasses import dataclass

from pvcap import metrics
from pvcap.db import Store
from pvcap.db.splits import room_of
from pvcap.errors import PvcapError, count, some
from pvcap.io import scanrefer
from pvcap.metrics import Predictions, Protocol
from pvcap.model import VoxelCapNet
from pvcap.model.inputs import prepare
from pvcap.progress import track
from pvcap.scene import Objects, Scene

log = logging.getLogger("pvcap")


@dataclass(frozen=True)
class Evaluation:
    split: str
    protocol: Protocol
    corpus: str | None
    scans: list[int]
    """Positions in the database."""
    predictions: list[Predictions]
    truths: list[Objects]
    scores: dict[str, float]
    aligned: bool = True

    @property
    def rules(self) -> str:
        """The protocol's name. Boxes of unaligned scans are not the benchmark's, and it says so."""
        return self.protocol.name + ("" if self.aligned else "-unaligned")

    def as_json(self) -> dict[str, float | str]:
        """The scores, and what they are scores of. Flat."""
        about = {"split": self.split, "protocol": self.rules}
        return self.scores | about | ({"corpus": self.corpus} if self.corpus else {})


def choose_corpus(db: Store, name: str | None) -> str | None:
    """The one corpus to train on or score against. None if the database has no captions."""
    corpora = db.manifest.corpora
    if name is None:
        return scanrefer.CORPUS if scanrefer.CORPUS in corpora else min(corpora, default=None)
    if name.lower() not in corpora:
        has = f"It has {', '.join(corpora)}." if corpora else "It has no captions."
        raise PvcapError(f"{db.path}: has no corpus '{name}'. {has}")
    return name.lower()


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


def predict(model: VoxelCapNet, scene: Scene, rules: Protocol) -> Predictions:
    """Only the boxes that the protocol will score get a caption."""
    [found] = model.detect([prepare(scene, model.config)], rules.min_score)
    found = found.take(rules.survivors(found.boxes, found.class_scores, scene.xyz))
    sentences, _ = model.describe(found, rules.beams)
    return Predictions(found.boxes, found.class_scores, [" ".join(s) for s in sentences])


def evaluate(
    model: VoxelCapNet,
    db: Store,
    split: str = "val",
    corpus: str | None = None,
    protocol: str = "vote2cap",
) -> Evaluation:
    """Every point of every scan is used, and nothing is drawn at random."""
    db.require_database()
    check_classes(model, db)
    check_unseen(model, db, split)
    rules, corpus = metrics.protocol(protocol), choose_corpus(db, corpus)
    scans = [row for row in db.split(split) if db.scene_table.labelled[row]]
    if not scans:
        raise PvcapError(f"{db.path}: has no labelled scans in its {split} split")
    if unaligned := int((~db.scene_table.aligned[scans]).sum()):
        log.warning(
            "%s unaligned, so these scores are not the benchmark's.", count(unaligned, "scan")
        )
    truths = [db.objects(row) for row in scans]
    if model.captioner is None:
        corpus = None
    elif not any(any(truth.caption_rows(corpus)) for truth in truths):
        log.info("The %s split has no captions, so only detection is scored.", split)
        corpus = None
    model.eval()
    predictions = [predict(model, db[row], rules) for row in track(scans, "Evaluating", len(scans))]
    scores = metrics.score_scenes(predictions, truths, rules, corpus)
    return Evaluation(split, rules, corpus, scans, predictions, truths, scores, not unaligned)
