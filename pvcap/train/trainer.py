"""Setting up each stage of a run, and validating and saving round it.

A frame is a pseudo frame: a scene mixed from the training scans, which a teacher model captions.
"""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from pvcap import metrics
from pvcap.db import Store
from pvcap.db.frame_captions import TEACHER_CORPUS
from pvcap.errors import pluralise
from pvcap.metrics.records import sentences_by_key
from pvcap.metrics.splits import labelled_scans, load_ground_truth
from pvcap.model import Checkpoint, load_checkpoint
from pvcap.runtime.progress import log
from pvcap.scene import Scene
from pvcap.train.callbacks import Callback
from pvcap.train.config import TrainConfig
from pvcap.train.corpora import Corpora
from pvcap.train.evaluate import Evaluation, evaluate
from pvcap.train.finetune.averaging import average_with_start
from pvcap.train.finetune.samples import FineTuningSamples
from pvcap.train.objectives import Objective, SupervisedObjective
from pvcap.train.predictions import predict_scan
from pvcap.train.pseudocap.teacher import Teacher
from pvcap.train.run_folder import RunFolder
from pvcap.train.samples import StoredFrames, TrainingSamples, epoch_items, make_mixer
from pvcap.train.scst import CiderReward, SelfCriticalObjective
from pvcap.train.stage import Stage


@dataclass
class Trainer:
    """Runs the stages that `train` asks for."""

    db: Store
    """The database."""
    config: TrainConfig
    """The run's settings."""
    corpora: Corpora
    """Whose sentences are learned. The first is scored."""
    frames: Store | None
    """A store of pseudo frames, or None to mix them as needed."""
    folder: RunFolder
    """Where the run is saved. It knows the job's processes."""
    checkpoint: Checkpoint
    """The model that is trained, with what is saved beside it."""
    max_steps: int | None
    """The most steps that each stage takes."""
    callbacks: Sequence[Callback]
    """This process's callbacks."""

    def __post_init__(self) -> None:
        self.model = self.checkpoint.model
        self.corpus = self.corpora[0] if self.corpora else None
        has_val_objects = self.db.scene_table.objects[self.db.split("val")].any()
        self.validation_split = "val" if has_val_objects else "train"

    def dry_run(self, stages: Sequence[str]) -> None:
        """Validate on one scan, and mix a frame if `stages` need any, so that a fault shows now."""
        split = self.validation_split
        if split == "train":
            log.warning("There are no validation objects, so scores will be on the training scans.")
        row = labelled_scans(self.db, split)[0]
        protocol = metrics.get_protocol()
        scene = self.db[row]
        sentences = sentences_by_key(scene.objects, self.corpus) if self.model.grounder else {}
        scan = predict_scan(
            self.model,
            scene,
            protocol,
            corpus=self.corpus,
            sentences={key: sentence.tokens for key, sentence in sentences.items()},
            checked=self.model.config.score_checked,
        )
        truth = load_ground_truth(self.db, [row], split, self.corpus)
        metrics.score_dense([scan.predictions], truth, protocol).as_json()
        if "pseudocap" in stages:
            make_frame = self._frame_source()
            make_frame(0)

    def validate(self) -> Evaluation:
        """Score the model, and leave each of its modules in the mode that it had."""
        modes = [(module, module.training) for module in self.model.modules()]
        split = self.validation_split
        evaluation = evaluate(self.model, self.db, split, self.corpus, job=self.folder.job)
        for module, mode in modes:
            module.training = mode
        return evaluation

    def run_stage(self, name: str, resume: bool) -> Evaluation:
        """Run the stage `name`, from its saved state if `resume`. Returns its last scores."""
        config = self.config
        steps_per_epoch = len(epoch_items(self.db, config, name, self.corpora)) / config.batch_size
        num_steps = math.ceil(config.stage(name).epochs * steps_per_epoch)
        num_steps = min(num_steps, self.max_steps or num_steps)
        validation_interval = math.ceil(config.validate_epochs * steps_per_epoch)
        log.info(
            "Stage %s: %s, batch size %d.", name, pluralise(num_steps, "step"), config.batch_size
        )

        make_frame = self._frame_source() if name == "pseudocap" else None
        teacher = self._teacher() if name == "pseudocap" else None
        num_samples = num_steps * config.batch_size
        samples = self._samples(name, num_samples, make_frame)
        stage = Stage(name, self._objective(name, teacher), samples, config, self.folder.job)
        state = self.folder.saved_state(name) if resume else None
        if state:
            stage.load_state_dict(state)

        def save() -> None:
            self.folder.save_state(stage.state_dict(), self.checkpoint)

        with ExitStack() as stack:
            for callback in self.callbacks:
                callback.on_stage_start(name, len(stage.history) + 1, self.model)
                stack.callback(callback.on_stage_end, name)
            stage.run(partial(self._after_step, stage, validation_interval), save)
            self.model.eval().requires_grad_(True)
            if teacher is not None and teacher.outcomes:
                log.info("%s", teacher.outcomes)
                teacher.outcomes.warn_if_useless()
            save()  # validating may take long, or fail
            if config.finetune.enabled and name == "mle":
                start = load_checkpoint(self.folder.start, "cpu").model
                average_with_start(self.model, start, config.finetune.start_share)
            evaluation = self._validate_and_record(stage)
        self.folder.save_stage(name, self.checkpoint, stage.history, evaluation)
        return evaluation

    def _after_step(self, stage: Stage, validation_interval: int) -> None:
        step = len(stage.history)
        step_metrics = stage.history[-1] | {"learning_rate": stage.learning_rate(step - 1)}
        for callback in self.callbacks:
            callback.on_step(stage.name, step, step_metrics)
        if validation_interval and step % validation_interval == 0 and step < stage.num_steps:
            key, score = self._validate_and_record(stage).headline
            log.info("After step %s of %s: %s is %.2f.", f"{step:,}", stage.name, key, score)

    def _validate_and_record(self, stage: Stage) -> Evaluation:
        step = len(stage.history)
        evaluation = self.validate()
        self.folder.keep_if_best(self.checkpoint, evaluation, stage.name, step)
        for callback in self.callbacks:
            callback.on_validation(stage.name, step, evaluation)
        return evaluation

    def _samples(
        self, stage: str, length: int, make_frame: Callable[[int], Scene] | None
    ) -> TrainingSamples:
        arguments = self.db, self.config, self.corpora, stage, length, make_frame
        if self.config.finetune.enabled:
            return FineTuningSamples(*arguments, label_set=self.model.label_set)
        return TrainingSamples(*arguments)

    def _objective(self, stage: str, teacher: Teacher | None) -> Objective:
        if stage == "scst":
            reward = CiderReward(self.db, self.corpus, self.model.vocabulary)
            return SelfCriticalObjective(self.model, self.config.scst, reward)
        return SupervisedObjective(self.model, self.config, teacher, is_first_stage=stage == "mle")

    def _frame_source(self) -> Callable[[int], Scene]:
        """From an index to a pseudo frame."""
        if self.frames:
            return StoredFrames(self.frames, self.config.seed)
        mixer = make_mixer(self.db, self.config)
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
