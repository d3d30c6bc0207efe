"""A training run: its stages in order, each followed by a checkpoint and an evaluation."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import torch

from pvcap import metrics
from pvcap.augment import Mixer
from pvcap.db import Store, open_store
from pvcap.db.crop import EXTRA
from pvcap.db.frames import TEACHER_CORPUS
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.metrics import splits
from pvcap.model import Checkpoint, Network, load_checkpoint, ranks
from pvcap.model.checkpoint import choose_device
from pvcap.model.inputs import MAX_POINTS
from pvcap.model.ops.sparse import choose_backend
from pvcap.runtime.progress import log
from pvcap.scene import Scene
from pvcap.train.answers import answer
from pvcap.train.config import STAGES, TrainConfig
from pvcap.train.evaluate import Evaluation, check_classes, evaluate
from pvcap.train.leaks import check_unseen
from pvcap.train.objectives import Objective, Rewards, SelfCritical, Supervised
from pvcap.train.pseudocap.teacher import Teacher
from pvcap.train.run_folder import Plan, RunFolder
from pvcap.train.samples import Samples, StoredFrames, an_epoch
from pvcap.train.stage import Stage
from pvcap.train.start import starting_model
from pvcap.train.tensorboard_logger import TensorBoardLogger


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    model: Network
    evaluation: Evaluation
    """Of the last stage."""


def train(
    db: Store,
    config: TrainConfig,
    output: str | PathLike[str],
    *,
    stages: Sequence[str] | None = None,
    frames: Store | None = None,
    init: Checkpoint | None = None,
    corpus: str | None = None,
    max_steps: int | None = None,
    device: str | None = None,
    resume: bool = False,
) -> Run:
    """Train on the database's `train` split, and fill the run folder `output`.

    Pseudo frames come from `frames`, or else fresh from the mixer. `max_steps` caps each stage.
    With `resume`, a run of these settings that `output` holds goes on from where it was saved.
    """
    stages = [stage.strip() for stage in stages.split(",")] if isinstance(stages, str) else stages
    stages = config.stages if stages is None else stages
    frames = frames and open_store(frames.path, db.path)  # with the captions that it has now
    place, folder = ranks.join(choose_device(device)), RunFolder(Path(output))
    corpus, earlier = splits.choose_corpus(db, corpus), folder.plan() if resume else None
    plan = Plan.of(db, config, stages, frames, corpus, max_steps)
    if earlier is not None:
        plan.check_continues(earlier, folder.path)
    _check(db, config, stages, frames, corpus, init, resumed=earlier is not None)
    sentences = [
        caption.tokens
        for row in db.split("train")
        for captions in db.objects(row).caption_rows(corpus)
        for caption in captions
    ]
    if not sentences:
        log.info("The training scans have no captions, so only the detector is trained.")
    if not (sentences and config.model.caption.enabled) and "scst" in stages:
        stages = stages[:-1]
    if not stages:
        raise PvcapError(f"{db.path}: SCST needs training sentences, and a caption head")
    backend = choose_backend(config.backend, place)

    with folder.claimed(), torch.random.fork_rng([place] if place.type == "cuda" else []):
        done = [stage for stage in stages if earlier and folder.record(stage).exists()]
        if earlier is None:
            folder.check_free(stages, init)
            start = Checkpoint(
                starting_model(db, config, sentences, init), init and init.corpus, {}
            )
        else:
            start = load_checkpoint(folder.weights(done[-1]) if done else folder.start, "cpu")
        model = start.model.to(place).eval()
        model.backend = config.backend
        log.info(
            "%.1f M parameters, on %s%s with the %s back end. %s, %s.",
            sum(parameter.numel() for parameter in model.parameters()) / 1e6,
            place,
            f" and {ranks.world() - 1} more" if ranks.world() > 1 else "",
            backend.name,
            pluralise(len(db.split("train")), "training scan"),
            pluralise(len(sentences), "sentence"),
        )
        settings = config.model_dump(
            mode="json", exclude={"model", "backend", "workers", "pretrained", "glove"}
        )
        checkpoint = Checkpoint(model, corpus if sentences else start.corpus, settings)
        trainer = _Trainer(db, config, corpus, frames, folder, checkpoint, max_steps)
        trainer.try_everything(stages)
        if earlier is None:
            folder.begin(plan, checkpoint)
        evaluations = [trainer.run(stage, earlier is not None) for stage in stages[len(done) :]]
        evaluation = evaluations[-1] if evaluations else trainer.validate()
        folder.finish(evaluation, db, published=bool(evaluations))
    return Run(folder, model, evaluation)


@dataclass
class _Trainer:
    db: Store
    config: TrainConfig
    corpus: str | None
    frames: Store | None
    folder: RunFolder
    checkpoint: Checkpoint
    max_steps: int | None

    def __post_init__(self) -> None:
        self.model = self.checkpoint.model
        self.split = "val" if self.db.scene_table.objects[self.db.split("val")].any() else "train"

    def try_everything(self, stages: Sequence[str]) -> None:
        """Validate on one scan and mix one frame, so that a fault shows now, not after days."""
        if self.split == "train":
            log.warning("There are no validation objects, so scores will be on the training scans.")
        row, rules = splits.labelled_scans(self.db, self.split)[0], metrics.protocol()
        truth = splits.truth_of(self.db, [row], self.split, self.corpus)
        ground = self.model.grounder is not None
        said, _ = answer(self.model, self.db[row], rules, self.corpus, True, ground)
        metrics.score_dense([said], truth, rules).as_json()
        if "pseudocap" in stages:
            self._frames()(0)

    def validate(self) -> Evaluation:
        modes = [(module, module.training) for module in self.model.modules()]
        evaluation = evaluate(self.model, self.db, self.split, self.corpus)
        for module, mode in modes:
            module.training = mode
        return evaluation

    def run(self, name: str, resume: bool) -> Evaluation:
        config, folder = self.config, self.folder
        epoch = len(an_epoch(self.db, config, name, self.corpus)) / config.batch_size
        steps = math.ceil(getattr(config, name).epochs * epoch)
        steps, between = (
            min(steps, self.max_steps or steps),
            math.ceil(config.validate_epochs * epoch),
        )
        log.info("Stage %s: %s, batch size %d.", name, pluralise(steps, "step"), config.batch_size)
        frame = self._frames() if name == "pseudocap" else None
        teacher = self._teacher() if frame else None
        objective: Objective = (
            SelfCritical(
                self.model, config.scst, Rewards(self.db, self.corpus, self.model.vocabulary)
            )
            if name == "scst"
            else Supervised(self.model, config, teacher, first_stage=name == "mle")
        )
        samples = Samples(self.db, config, self.corpus, name, steps * config.batch_size, frame)
        stage = Stage(name, objective, samples, config)
        if resume and (state := folder.state(name)):
            stage.restore(state)

        with ExitStack() as stack:
            board = None
            if ranks.rank() == 0:
                board = stack.enter_context(
                    closing(TensorBoardLogger(folder.board / name, len(stage.history) + 1))
                )

            def validate() -> Evaluation:
                evaluation = self.validate()
                folder.keep_if_best(self.checkpoint, evaluation, name, len(stage.history))
                if board:
                    board.validation(len(stage.history), evaluation)
                return evaluation

            def after_step() -> None:
                step = len(stage.history)
                if board:
                    board.step(
                        step, stage.history[-1] | {"learning_rate": stage.learning_rate(step - 1)}
                    )
                if between and step % between == 0 and step < steps:
                    key, value = validate().headline
                    log.info("After step %s of %s: %s is %.2f.", f"{step:,}", name, key, value)

            stage.run(after_step, lambda: folder.save_state(stage.state(), self.checkpoint))
            self.model.eval().requires_grad_(True)
            if teacher is not None and teacher.outcomes:
                log.info("%s", teacher.outcomes)
                teacher.outcomes.warn_if_useless()
            folder.save_state(stage.state(), self.checkpoint)  # validating may take long, or fail
            evaluation = validate()
        folder.save_stage(name, self.checkpoint, stage.history, evaluation, self.db)
        return evaluation

    def _frames(self) -> Callable[[int], Scene]:
        if self.frames:
            return StoredFrames(self.frames, self.config.seed)
        mix = self.config.mix
        mixer = Mixer(self.db, mix.updated({"seed": mix.seed + self.config.seed}))
        return partial(mixer.frame, sentences=False)  # the teacher gives them

    def _teacher(self) -> Teacher | None:
        """A frozen copy of the model, unless the frames are labelled already or it has no words."""
        frames = self.frames
        if frames is not None and frames.manifest.teacher is not None:
            log.info(
                "%s has %s, so no teacher runs and the mix and teacher settings do not apply.",
                frames.path,
                pluralise(frames.manifest.corpora.get(TEACHER_CORPUS, 0), "pseudo caption"),
            )
            return None
        if self.model.captioner is None:
            return None
        if frames is not None:
            log.info("%s is not labelled, so the teacher runs at every step.", frames.path)
        return Teacher(copy.deepcopy(self.model), self.config.teacher)


def _check(
    db: Store,
    config: TrainConfig,
    stages: Sequence[str],
    frames: Store | None,
    corpus: str | None,
    init: Checkpoint | None,
    resumed: bool,
) -> None:
    db.require_database()
    db.require_points()
    if not stages or list(stages) != [stage for stage in STAGES if stage in stages]:
        raise PvcapError(
            f"The stages are {', '.join(STAGES)}, in that order, not '{','.join(stages)}'."
        )
    if "mle" not in stages and init is None and not resumed:
        raise PvcapError(f"{stages[0]} starts from a trained model. Name one with --init.")
    if not db.scene_table.objects[db.split("train")].any():
        raise PvcapError(f"{db.path}: has no training scan with objects")
    if config.batch_size % (parts := ranks.world() * config.accumulate):
        raise PvcapError(
            f"batch_size is {config.batch_size} over all processes, so it must be a multiple of "
            f"their number times accumulate, which is {parts}."
        )
    used = [*db.split("train"), *db.split("val")]
    if large := [
        db.scene_table.name[row] for row in used if db.scene_table.points[row] > MAX_POINTS
    ]:
        raise PvcapError(
            f"{db.path}: the model takes up to {MAX_POINTS:,} points, and not {first_few(large)}"
        )
    arrays = (db.manifest.parts[db.scene_table.part[row]].arrays for row in used)
    if "multiview" in config.model.inputs and not all(EXTRA + "multiview" in own for own in arrays):
        raise PvcapError(f"{db.path}: has no multiview features. Build it with --multiview.")
    if init is not None:
        check_classes(init.model, db)
        check_unseen(init.model, db, "val")
    if frames is not None:
        frames.check_source(db)
        if (teacher := frames.manifest.teacher) and teacher.corpus != corpus:
            raise PvcapError(f"{frames.path}: its teacher learned {teacher.corpus}, not {corpus}")
        if "pseudocap" not in stages:
            log.warning("%s is not read: only the pseudocap stage uses frames.", frames.path)
