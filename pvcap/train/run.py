"""A training run: its stages in order, each followed by a checkpoint and an evaluation."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import safetensors.torch
import torch

from pvcap.db import Store, open_store
from pvcap.errors import PvcapError, pluralise
from pvcap.model import Checkpoint, Network, load_checkpoint
from pvcap.model.ops.sparse import choose_backend
from pvcap.runtime.progress import log
from pvcap.train import checks
from pvcap.train.callbacks import Callback
from pvcap.train.comparison import Comparison, scores_to_compare
from pvcap.train.config import TrainConfig
from pvcap.train.corpora import choose_corpora
from pvcap.train.distributed import Job, join_job
from pvcap.train.evaluate import Evaluation, evaluate
from pvcap.train.leaks import check_unseen, training_scan_signatures
from pvcap.train.loggers import TensorBoardLogger
from pvcap.train.plan import RunPlan
from pvcap.train.run_folder import RunFolder
from pvcap.train.start import build_model, training_sentences
from pvcap.train.trainer import Trainer

# A checkpoint holds the model's settings apart, and these others belong to one machine.
_NOT_IN_CHECKPOINT = {"model", "backend", "workers", "pretrained", "glove"}


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: RunFolder
    """Its files, such as `folder.model` and `folder.report`."""
    model: Network
    """The model after the last stage, in evaluation mode."""
    evaluation: Evaluation
    """That model's scores."""
    comparison: Comparison | None = None
    """The main scores before and after, if the run started from a checkpoint."""


def train(
    db: Store,
    config: TrainConfig,
    output: str | PathLike[str],
    *,
    model: Network | None = None,
    callbacks: Sequence[Callback] = (),
    stages: Sequence[str] | None = None,
    frames: Store | None = None,
    init: Checkpoint | None = None,
    corpus: str | None = None,
    max_steps: int | None = None,
    device: str | None = None,
    resume: bool = False,
) -> Run:
    """Train a model, and fill a run folder. Under torchrun or srun, the processes share the work.

    Args:
        db: The database. Its `train` split is learned, and its `val` split scored.
        config: The settings, such as `preset("tiny")`.
        output: The run's folder. It must hold no other run.
        model: A network to train in place, such as one from `build_model`. Its own settings then
            replace `config.model`. By default a new one is built.
        callbacks: They are told of every step and every validation.
        stages: Any of `mle`, `pseudocap` and `scst`, in that order. By default `config.stages`.
        frames: A store of pseudo frames. By default they come fresh from the mixer.
        init: A checkpoint whose weights are copied into the new model, in place of `model`.
            It is scored first, and counts as a candidate for the best weights.
        corpus: Whose sentences to learn. By default ScanRefer's, or the database's only corpus.
            Of several, such as `scanrefer,nr3d`, the first is scored.
        max_steps: A cap on each stage. The learning rate's schedule is fitted to it.
        device: Such as `cpu` or `cuda`. By default the GPU, if there is one.
        resume: Whether to go on with a run of these settings that `output` holds, if it has one.

    Raises:
        PvcapError: Before any training, if the arguments do not fit together.
    """
    if model is not None and (init is not None or config.pretrained or config.glove):
        raise PvcapError("Give a model, or what to build one from (init, pretrained, glove).")
    if model is not None:
        config = config.model_copy(update={"model": model.config})
    if isinstance(stages, str):
        stages = [stage.strip() for stage in stages.split(",")]
    stages = config.stages if stages is None else stages
    # The store is opened afresh, since it may have been labelled after the caller opened it.
    frames = frames and open_store(frames.path, db.path)
    corpora = choose_corpora(db, corpus)
    corpus = ",".join(corpora) or None
    scored_corpus = corpora[0] if corpora else None
    job = join_job(device)
    folder = RunFolder(Path(output), job)

    plan = RunPlan.of(db, config, stages, frames, corpus, max_steps, init or model)
    earlier_plan = folder.plan() if resume else None
    is_resumed = earlier_plan is not None
    if earlier_plan is not None:
        plan.check_continues(earlier_plan, folder.path)
    given_model = init.model if init else model
    if given_model is not None and (given_model.training_scans or given_model.feature_recipe):
        checks.check_features(given_model, db)  # a new network may learn any features
    checks.check_database(db, config)
    checks.check_stages(stages, has_trained_model=given_model is not None or is_resumed)
    checks.check_batch_size(config, job)
    if config.finetune.enabled and not is_resumed:
        checks.check_fine_tuning(init)
    if given_model is not None and not config.finetune.enabled:
        checks.check_classes(given_model, db)
    if given_model is not None:
        check_unseen(given_model, db, "val")
    if frames is not None:
        checks.check_frames(frames, db, stages, scored_corpus)
    num_sentences = len(training_sentences(db, corpora))
    stages = _runnable_stages(stages, db, config, model, num_sentences)
    backend = choose_backend(config.backend, job.device)

    gpus = [job.device] if job.device.type == "cuda" else []
    with folder.claimed(), torch.random.fork_rng(gpus):
        finished = [stage for stage in stages if is_resumed and folder.record(stage).exists()]
        if is_resumed:
            start = _restore(folder.weights(finished[-1]) if finished else folder.start, model)
        else:
            folder.check_free(stages, given_model)
            model = build_model(db, config, corpus, init) if model is None else model
            start = Checkpoint(model, corpus=init and init.corpus, training={})
        model = start.model.to(job.device).eval()
        model.backend = config.backend
        model.training_scans |= training_scan_signatures(db)
        if "multiview" in model.config.inputs:
            model.feature_recipe = db.manifest.features
        _log_start(model, db, job, backend.name, num_sentences)

        settings = config.model_dump(mode="json", exclude=_NOT_IN_CHECKPOINT)
        checkpoint = Checkpoint(model, scored_corpus if num_sentences else start.corpus, settings)
        callbacks = [TensorBoardLogger(folder.tensorboard), *callbacks] if job.is_main else []
        trainer = Trainer(db, config, corpora, frames, folder, checkpoint, max_steps, callbacks)
        trainer.dry_run(stages)
        if not is_resumed:
            folder.begin(checkpoint)
            if init is not None:
                _score_start(trainer, init)
            folder.save_plan(plan)
        evaluation = None
        for stage in stages[len(finished) :]:
            evaluation = trainer.run_stage(stage, is_resumed)
            folder.write_results(evaluation, db)
        if evaluation is None:  # it was stopped between its last stage and its results
            evaluation = trainer.validate()
            folder.write_results(evaluation, db)
        comparison = _compare_with_start(trainer, evaluation)
        folder.finish()
    return Run(folder, model, evaluation, comparison)


def _score_start(trainer: Trainer, init: Checkpoint) -> None:
    """Score the checkpoint that the run starts from, as a candidate for the best weights."""
    job = trainer.folder.job
    model = copy.deepcopy(init.model).to(job.device)
    model.backend = trainer.config.backend
    evaluation = evaluate(model, trainer.db, trainer.validation_split, trainer.corpus, job=job)
    log.info("Before training, %s is %.2f.", *evaluation.headline)
    trainer.folder.keep_if_best(init, evaluation, "start", step=0)
    trainer.folder.save_start_scores(scores_to_compare(model, evaluation, trainer.config))


def _compare_with_start(trainer: Trainer, evaluation: Evaluation) -> Comparison | None:
    """The scores before and after, if the run started from a trained model."""
    before = trainer.folder.start_scores()
    if before is None or not trainer.folder.job.is_main:
        return None
    after = scores_to_compare(trainer.model, evaluation, trainer.config)
    comparison = Comparison.of(before, after, evaluation)
    for warning in comparison.warnings(trainer.folder.weights("best")):
        log.warning("%s", warning)
    return comparison


def _runnable_stages(
    stages: Sequence[str], db: Store, config: TrainConfig, model: Network | None, num_sentences: int
) -> Sequence[str]:
    """The stages, without SCST if there is no caption to improve."""
    if not num_sentences and not config.finetune.enabled:
        log.info("The training scans have no captions, so only the detector is trained.")
    has_captioner = config.model.caption.enabled if model is None else model.captioner is not None
    if not (num_sentences and has_captioner):
        stages = [stage for stage in stages if stage != "scst"]
    if not stages:
        raise PvcapError(f"{db.path}: SCST needs training sentences, and a caption head")
    return stages


def _restore(path: Path, model: Network | None) -> Checkpoint:
    """The checkpoint at `path`, or the caller's own model with that one's weights."""
    if model is None:
        return load_checkpoint(path, "cpu")
    safetensors.torch.load_model(model, path)
    return Checkpoint(model, corpus=None, training={})


def _log_start(model: Network, db: Store, job: Job, backend: str, num_sentences: int) -> None:
    log.info(
        "%.1f M parameters, on %s%s with the %s back end. %s, %s.",
        sum(parameter.numel() for parameter in model.parameters()) / 1e6,
        job.device,
        f" and {job.world_size - 1} more" if job.world_size > 1 else "",
        backend,
        pluralise(len(db.split("train")), "training scan"),
        pluralise(num_sentences, "sentence"),
    )
