"""What `pvcap train` does: fill in what the user left unsaid, and start or resume a run."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from pvcap import weights
from pvcap.db import Store, open_store
from pvcap.errors import PvcapError, reading
from pvcap.model import Checkpoint, load_checkpoint
from pvcap.runtime.progress import log
from pvcap.train.checks import can_fine_tune
from pvcap.train.config import TrainConfig
from pvcap.train.distributed import Job, join_job
from pvcap.train.finetune.settings import finetune_config
from pvcap.train.plan import RunPlan
from pvcap.train.presets import preset
from pvcap.train.run import Run, train
from pvcap.train.run_folder import PLAN_FILE, RunFolder


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """The options of `pvcap train`. One that is None comes from the resumed run, or a default."""

    db: str | None = None
    """The database's path or URL."""
    frames: str | None = None
    """The path or URL of a store of pseudo frames: scenes mixed from the database's scans."""
    preset: str | None = None
    """A preset's name."""
    config_file: Path | None = None
    """A TOML file of changes to the preset."""
    overrides: Sequence[str] = ()
    """Further changes, such as `mle.epochs=10`."""
    corpus: str | None = None
    """Whose sentences to learn."""
    init: Path | None = None
    """The checkpoint of a whole pvcap model, to start from."""
    pretrained: Path | None = None
    """A Pointcept SpUNet checkpoint, for the backbone alone."""
    glove: Path | None = None
    """A text file of word vectors."""
    stages: str | None = None
    """The names of the stages to run, between commas."""
    resume: bool = False
    """Whether to go on with the run in `output`, or else with the latest."""
    max_steps: int | None = None
    """The most steps that each stage takes."""
    device: str | None = None
    """Such as `cpu` or `cuda`."""
    output: Path | None = None
    """The run's folder."""


def launch(request: RunRequest, default_db: str, runs_folder: Path) -> Run:
    """Start or resume a run.

    Args:
        request: What the user asked for.
        default_db: The database, if neither the request nor a resumed run names one.
        runs_folder: Where a new run's folder is made, and where the latest run is looked for.
    """
    output = request.output
    if request.resume and output is None:
        output = _latest_run(runs_folder)
    job = join_job(request.device)  # the processes that train together, or this one alone
    plan = RunFolder(output).plan() if request.resume and output else None
    if plan is not None:
        request = _completed_from(plan, request)
    init = load_checkpoint(request.init, "cpu") if request.init else None
    db = open_store(request.db or default_db)
    if init is not None and _is_fine_tuning(request, plan, init, db):
        run_name, config = "finetune", finetune_config(db, init)
    else:
        run_name, config = _starting_settings(request.preset, plan, init, job)
    files = {"pretrained": request.pretrained, "glove": request.glove}
    config = config.updated({key: str(path) for key, path in files.items() if path})
    config = config.overridden(request.config_file, request.overrides)
    frames = open_store(request.frames) if request.frames else None

    with ExitStack() as stack:
        if output is None and job.is_main:
            folder = RunFolder.new_in(runs_folder, run_name)
            stack.callback(folder.remove_if_empty)
            output = folder.path
        return train(
            db,
            config,
            job.gather(str(output))[0],  # the folder that the main process chose
            stages=request.stages or None,
            frames=frames,
            init=init,
            corpus=request.corpus,
            max_steps=request.max_steps,
            device=request.device,
            resume=request.resume,
        )


def _latest_run(runs_folder: Path) -> Path:
    plans = list(runs_folder.glob(f"*/{PLAN_FILE}"))
    if not plans:
        raise PvcapError(f"{runs_folder}: holds no run to resume. Name its folder with -o.")
    return max(plans, key=lambda path: path.stat().st_mtime).parent


def _completed_from(plan: RunPlan, request: RunRequest) -> RunRequest:
    """The request, with what it leaves unsaid taken from the resumed run's plan."""
    return replace(
        request,
        db=request.db or plan.db,
        frames=request.frames or plan.frames,
        corpus=request.corpus or plan.corpus,
        stages=request.stages or ",".join(plan.stages),
        max_steps=request.max_steps or plan.max_steps,
    )


def _is_fine_tuning(request: RunRequest, plan: RunPlan | None, init: Checkpoint, db: Store) -> bool:
    """Whether the fine-tuning preset is named, or suits better than the checkpoint's settings."""
    if request.preset is not None or plan is not None:
        return request.preset == "finetune"
    is_included = request.init is not None and weights.locate(request.init) == weights.PATH
    was_fine_tuned = init.training.get("finetune", {}).get("enabled", False)
    has_other_classes = init.model.label_set.classes != db.label_set.classes
    return can_fine_tune(init.model) and (is_included or was_fine_tuned or has_other_classes)


def _starting_settings(
    preset_name: str | None, plan: RunPlan | None, init: Checkpoint | None, job: Job
) -> tuple[str, TrainConfig]:
    """A name for a new run's folder, and the settings before the user's changes."""
    if preset_name is not None:
        return preset_name, preset(preset_name)
    if plan is not None:
        return "resumed", plan.config
    if init is not None:
        log.info("Using the settings that the starting checkpoint was trained with.")
        # `updated` imports any module that the settings name, which a checkpoint must not cause.
        with reading("the checkpoint's settings", "valid training settings"):
            config = TrainConfig.model_validate(init.training | {"model": init.model.config})
        return "continued", config
    on_gpu = job.device.type == "cuda"
    preset_name = "large" if on_gpu else "small"
    log.info("Using the preset '%s', which suits a %s.", preset_name, "GPU" if on_gpu else "CPU")
    return preset_name, preset(preset_name)
