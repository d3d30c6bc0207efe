"""A training run: its stages in order, each followed by a checkpoint and an evaluation."""

import copy
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch

from pvcap.augment import Mixer
from pvcap.db import Store, open_store
from pvcap.errors import PvcapError, count, some
from pvcap.metrics.splits import choose_corpus
from pvcap.model import Checkpoint, VoxelCapNet
from pvcap.model.checkpoint import choose_device
from pvcap.model.heads import CAGroupHead
from pvcap.model.sparse import choose_backend
from pvcap.model.teacher import Teacher
from pvcap.text import Vocabulary
from pvcap.train.evaluate import Evaluation, check_classes, check_unseen, evaluate
from pvcap.train.presets import STAGES, TrainConfig
from pvcap.train.run_folder import RunFolder
from pvcap.train.samples import Samples, StoredFrames
from pvcap.train.stage import run_stage

log = logging.getLogger("pvcap")


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    model: VoxelCapNet
    evaluation: Evaluation
    """Of the last stage."""


def train(
    db: Store,
    config: TrainConfig,
    output: str | PathLike[str],
    *,
    stages: Sequence[str] = STAGES,
    frames: Store | None = None,
    init: Checkpoint | None = None,
    corpus: str | None = None,
    max_steps: int | None = None,
    device: str | None = None,
) -> Run:
    """Train on the database's `train` split, and fill the run folder `output`.

    Pseudo frames come from `frames`, or else fresh from the mixer. `max_steps` caps each stage.
    """
    stages = [stage.strip() for stage in stages.split(",")] if isinstance(stages, str) else stages
    frames = frames and open_store(frames.path, db.path)  # with the captions that it has now
    _check(db, stages, frames, init)
    scans, place = db.split("train"), choose_device(device)
    corpus = choose_corpus(db, corpus)
    sentences = [
        c.tokens for s in scans for rows in db.objects(s).caption_rows(corpus) for c in rows
    ]
    if not sentences:
        log.info("The training scans have no captions, so only the detector is trained.")
    if frames and frames.manifest.teacher and frames.manifest.teacher.corpus != corpus:
        raise PvcapError(
            f"{frames.path}: its teacher learned {frames.manifest.teacher.corpus}, not {corpus}"
        )
    pseudo_frame, mix = None, config.mix.updated({"seed": config.mix.seed + config.seed})
    if "pseudocap" in stages:
        pseudo_frame = StoredFrames(frames, config.seed) if frames else Mixer(db, mix).frame
    split = "val" if db.split("val") else "train"
    if split == "train":
        log.warning("There are no validation scans, so scores will be on the training scans.")
    backend = choose_backend(config.backend, place)
    folder = RunFolder(Path(output))
    folder.claim(stages, init)

    with torch.random.fork_rng([place] if place.type == "cuda" else []):
        torch.manual_seed(config.seed)
        model = _starting_model(db, config, sentences, init).to(place)
        model.backend = config.backend
        model.seen = frozenset(map(db.checksum, scans)).union(init.model.seen if init else ())
        log.info(
            "%.1f M parameters, on %s with the %s back end. %s, %s.",
            sum(parameter.numel() for parameter in model.parameters()) / 1e6,
            place,
            backend.name,
            count(len(scans), "training scan"),
            count(len(sentences), "sentence"),
        )
        for stage in stages:
            torch.manual_seed(config.seed * len(STAGES) + STAGES.index(stage))
            steps = math.ceil(getattr(config, stage).epochs * len(scans) / config.batch_size)
            steps = min(steps, max_steps or steps)
            log.info("Stage %s: %s, batch size %d.", stage, count(steps, "step"), config.batch_size)
            frame = pseudo_frame if stage == "pseudocap" else None
            teacher = _teacher(model, config, frames) if frame else None
            samples = Samples(db, config, corpus, stage, steps * config.batch_size, frame)
            history = run_stage(model, samples, config, stage, teacher)
            if teacher is not None:
                log.info("%s", teacher.outcomes)
            settings = config.model_dump(mode="json", exclude={"model", "backend", "workers"})
            learned = corpus if sentences else init and init.corpus
            folder.save_weights(stage, Checkpoint(model, learned, settings))
            evaluation = evaluate(model, db, split, corpus)
            folder.save_results(stage, history, evaluation, db)
    return Run(folder, model, evaluation)


def _check(db: Store, stages: Sequence[str], frames: Store | None, init: Checkpoint | None) -> None:
    db.require_database()
    db.require_points()
    if not stages or list(stages) != [stage for stage in STAGES if stage in stages]:
        raise PvcapError(
            f"The stages are {' and '.join(STAGES)}, in that order, not '{','.join(stages)}'."
        )
    if "mle" not in stages and init is None:
        raise PvcapError("PseudoCap starts from a trained model. Name one with --init.")
    if not db.scene_table.objects[db.split("train")].any():
        raise PvcapError(f"{db.path}: has no training scan with objects")
    if init is not None:
        check_classes(init.model, db)
        check_unseen(init.model, db, "val")
    if frames is not None:
        frames.check_source(db)
        if "pseudocap" not in stages:
            log.warning("%s is not read: only the pseudocap stage uses frames.", frames.path)


def _starting_model(
    db: Store, config: TrainConfig, sentences: list[tuple[str, ...]], init: Checkpoint | None
) -> VoxelCapNet:
    vocabulary = Vocabulary.from_sentences(sentences)
    if init is not None and init.model.captioner is not None:
        if new := [word for word in vocabulary.words if word not in init.model.vocabulary]:
            log.warning("The starting model cannot learn words that it lacks: %s.", some(new))
        vocabulary = init.model.vocabulary
    model = VoxelCapNet(config.model, db.label_set, vocabulary)
    if init is not None:
        weights, own = init.model.state_dict(), model.state_dict()
        misfits = [n for n in weights if n not in own or weights[n].shape != own[n].shape]
        misfits += [n for n in own if n not in weights and not n.startswith("captioner.")]
        ours, theirs = config.model, init.model.config
        misfits += [n for n in ("voxel", "inputs") if getattr(ours, n) != getattr(theirs, n)]
        if misfits:
            raise PvcapError(
                "The starting model does not fit these model settings "
                f"({some(misfits, 2)}). Without --preset, its own are used."
            )
        model.load_state_dict(weights, strict=False)  # a detector gains a new caption head
    elif isinstance(model.head, CAGroupHead):
        training = (db.scene_table.split == "train").repeat(db.scene_table.objects)
        boxes, classes = db.object_table.box[training], db.object_table.category[training]
        model.head.fit_cells(torch.from_numpy(boxes), torch.from_numpy(classes))
    return model


def _teacher(model: VoxelCapNet, config: TrainConfig, frames: Store | None) -> Teacher | None:
    """A frozen copy of `model`, unless the frames are labelled already or it has no words."""
    if frames is not None and frames.manifest.teacher is not None:
        log.info(
            "%s has %s, so no teacher runs and the mix and teacher settings do not apply.",
            frames.path,
            count(sum(frames.manifest.corpora.values()), "pseudo caption"),
        )
        return None
    if model.captioner is None:
        return None
    if frames is not None:
        log.info("%s is not labelled, so the teacher runs at every step.", frames.path)
    return Teacher(copy.deepcopy(model), config.teacher)
