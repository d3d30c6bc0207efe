"""What a run leaves on disk."""

import io
import pickle
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson
import torch

from pvcap.db import Store
from pvcap.errors import PvcapError, reading
from pvcap.model import Checkpoint, Network, load_checkpoint, save_checkpoint
from pvcap.runtime.files import lock_folder, remove_drafts, write_atomically
from pvcap.train.config import STAGES
from pvcap.train.distributed import SINGLE_PROCESS, Job
from pvcap.train.evaluate import Evaluation
from pvcap.train.model_card import render_model_card, write_model_card
from pvcap.train.plan import RunPlan
from pvcap.viz.report import StageRecord, render_report

PLAN_FILE = "run.json"
"""The name of the file that holds a run's `RunPlan`."""

_STATE_FILE = "resume.pt"  # an unfinished stage's weights, optimisers and history
_START_SCORES_FILE = "start.json"  # of the checkpoint that the run started from
# The files of a run that no property or method of `RunFolder` names.
_OTHER_FILES = PLAN_FILE, _START_SCORES_FILE, "best.json", "best.safetensors", "last.safetensors"


class ExtraFigure(NamedTuple):
    """A figure to show beside a run's scores."""

    title: str
    """What it is, for the report."""
    value: float
    """The figure."""


@dataclass(frozen=True)
class RunFolder:
    """Each stage has its weights and a record. The model, metrics and report are the last one's.

    Every file appears whole or not at all.
    """

    path: Path
    """The folder."""
    job: Job = SINGLE_PROCESS
    """The processes that share it. Only the main one writes."""

    @property
    def model(self) -> Path:
        """The weights after the last stage."""
        return self.path / "model.safetensors"

    @property
    def metrics(self) -> Path:
        """The scores after the last stage, as JSON."""
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        """The page with scores, curves and examples."""
        return self.path / "report.html"

    @property
    def card(self) -> Path:
        """The model card, for the Hugging Face Hub."""
        return self.path / "README.md"

    @property
    def start(self) -> Path:
        """The weights that an unfinished run began with."""
        return self.path / "start.safetensors"

    @property
    def tensorboard(self) -> Path:
        """The folder of TensorBoard's events."""
        return self.path / "tensorboard"

    def weights(self, stage: str) -> Path:
        """The weights after `stage`."""
        return self.path / f"{stage}.safetensors"

    def record(self, stage: str) -> Path:
        """The scores and losses of `stage`. It exists once that stage has finished."""
        return self.path / f"{stage}.json"

    def plan(self) -> RunPlan | None:
        """What the run here was asked to do, or None if there is no run."""
        path = self.path / PLAN_FILE
        return RunPlan.read(path) if path.exists() else None

    @classmethod
    def new_in(cls, runs: Path, name: str) -> Self:
        """Make the folder `name` in `runs`, or else `name-2` and so on. No two get the same."""
        for number in count(1):
            path = runs / (name if number == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                path.mkdir(parents=True)
                break
            if runs.is_file():
                raise PvcapError(f"{runs}: is a file, not a folder")
        return cls(path)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """While this is held, another run in the folder is refused. One left empty is removed."""
        with ExitStack() as stack:
            if self.job.is_main:
                stack.callback(self.remove_if_empty)
                with reading(self.path, "a folder"):
                    stack.enter_context(lock_folder(self.path))
            yield

    def remove_if_empty(self) -> None:
        """Delete the folder, unless it holds anything."""
        with suppress(OSError):
            self.path.rmdir()

    def check_free(self, stages: Sequence[str], starting_model: Network | None) -> None:
        """Refuse, before any work, if running `stages` here would replace weights.

        A later stage may be added to a run, if `starting_model` is that run's own.
        """
        if (self.path / _STATE_FILE).exists():
            raise PvcapError(
                f"{self.path}: holds an unfinished run. "
                "Pass --resume, or choose another folder with -o."
            )
        finished = [stage for stage in STAGES if self.weights(stage).exists()]
        if finished or self.start.exists():
            at_risk = [self.weights(stage) for stage in STAGES[STAGES.index(stages[0]) :]]
        else:
            at_risk = [self.model, self.metrics, self.report]
            at_risk += [self.path / name for name in _OTHER_FILES]
        for path in filter(Path.exists, at_risk):
            raise PvcapError(f"{path}: exists already. Choose another run folder with -o.")
        if finished and not (starting_model and self._has_weights(finished[-1], starting_model)):
            raise PvcapError(
                f"{self.path}: holds another run. Continue from its own model, "
                "or choose another run folder with -o."
            )

    def _has_weights(self, stage: str, model: Network) -> bool:
        saved = load_checkpoint(self.weights(stage), "cpu").model.state_dict()
        given = model.state_dict()
        return saved.keys() == given.keys() and all(
            saved[name].equal(given[name].cpu()) for name in saved
        )

    def begin(self, start: Checkpoint) -> None:
        """Record the weights at the `start`."""
        self.job.barrier()  # every process has looked at the folder as it was
        if self.job.is_main:
            with reading(self.path, "a folder"):
                save_checkpoint(start, self.start)

    def save_plan(self, plan: RunPlan) -> None:
        """Record the `plan`. From then on the run can be resumed."""
        if self.job.is_main:
            if self.model.exists() and (earlier := self.plan()):  # a stage is added to that run
                plan = plan.model_copy(update={"started_from": earlier.started_from})
            self._write(PLAN_FILE, plan.model_dump_json(indent=2).encode())

    def save_start_scores(self, scores: Mapping[str, Mapping[str, float]]) -> None:
        """Record the `scores` of the checkpoint that the run starts from."""
        if self.job.is_main:
            self._write(_START_SCORES_FILE, orjson.dumps(scores, option=orjson.OPT_INDENT_2))

    def start_scores(self) -> dict[str, dict[str, float]] | None:
        """What `save_start_scores` saved, if anything."""
        path = self.path / _START_SCORES_FILE
        with reading(path, "a run's starting scores"):
            return orjson.loads(path.read_bytes()) if path.exists() else None

    def finish(self) -> None:
        """Delete what only an unfinished run needs."""
        if self.job.is_main:
            self.start.unlink(missing_ok=True)
            (self.path / _STATE_FILE).unlink(missing_ok=True)
            remove_drafts(self.path)
        self.job.barrier()

    def clear(self) -> None:
        """Delete what a run writes, and nothing else."""
        paths = [self.start, self.model, self.metrics, self.report]
        paths += [self.path / name for name in (_STATE_FILE, *_OTHER_FILES)]
        for stage in STAGES:
            paths += [self.weights(stage), self.record(stage)]
        for path in paths:
            path.unlink(missing_ok=True)
        shutil.rmtree(self.tensorboard, ignore_errors=True)

    def save_state(self, state: dict[str, Any], checkpoint: Checkpoint) -> None:
        """Save a stage's `state` for resuming, and the `checkpoint` as `last.safetensors`."""
        if self.job.is_main:
            buffer = io.BytesIO()
            torch.save(state, buffer)
            self._write(_STATE_FILE, buffer.getvalue())
            save_checkpoint(checkpoint, self.path / "last.safetensors")

    def saved_state(self, stage: str) -> dict[str, Any] | None:
        """What `save_state` last saved, if that was during `stage`."""
        path = self.path / _STATE_FILE
        if not path.exists():
            return None
        with reading(path, "a run's saved state", pickle.UnpicklingError, RuntimeError, EOFError):
            state = torch.load(path, map_location="cpu", weights_only=True)
            return state if state["stage"] == stage else None

    def keep_if_best(
        self, checkpoint: Checkpoint, evaluation: Evaluation, stage: str, step: int
    ) -> None:
        """Save `checkpoint` as the best, if its `evaluation` at this `step` of `stage` is."""
        if not self.job.is_main:
            return
        key, score = evaluation.headline
        path = self.path / "best.json"
        with reading(path, "a run's best score"):
            best = orjson.loads(path.read_bytes()) if path.exists() else {}
        # `data` is the fingerprint of the ground truth that was scored against.
        is_comparable = best.get("data") == evaluation.result.metadata["data"]
        if not is_comparable or score > best.get(key, -1):
            save_checkpoint(checkpoint, self.path / "best.safetensors")
            content = {"stage": stage, "step": step} | evaluation.as_json()
            self._write(path.name, orjson.dumps(content, option=orjson.OPT_INDENT_2))

    def save_stage(
        self,
        stage: str,
        checkpoint: Checkpoint,
        history: list[dict[str, float]],
        evaluation: Evaluation,
    ) -> None:
        """Mark `stage` as finished, with its `checkpoint`, `history` of losses and `evaluation`."""
        if not self.job.is_main:
            return
        save_checkpoint(checkpoint, self.weights(stage))
        save_checkpoint(checkpoint, self.model)
        losses = [{name: round(value, 4) for name, value in step.items()} for step in history]
        record = {"scores": evaluation.scores, "losses": losses}
        self._write(self.record(stage).name, orjson.dumps(record))
        (self.path / _STATE_FILE).unlink(missing_ok=True)

    def write_results(
        self, evaluation: Evaluation, db: Store, extras: Mapping[str, ExtraFigure] | None = None
    ) -> None:
        """Write the metrics, report and card of an `evaluation` on `db`, with `extras` by key."""
        if not self.job.is_main:
            return
        extras = extras or {}
        content = evaluation.as_json() | {key: figure.value for key, figure in extras.items()}
        self._write(self.metrics.name, orjson.dumps(content, option=orjson.OPT_INDENT_2))
        records = [
            StageRecord(stage, **orjson.loads(self.record(stage).read_bytes()))
            for stage in STAGES
            if self.record(stage).exists()
        ]
        page = render_report(
            self.path.resolve().name,
            evaluation.result,
            evaluation.intervals,
            records,
            {figure.title: figure.value for figure in extras.values()},
            db.manifest.notes,
            lambda index: (db[evaluation.scans[index]], evaluation.predictions[index]),
            grounding=evaluation.grounding,
        )
        self._write(self.report.name, page.encode())
        if plan := self.plan():
            stages = [stage for stage in STAGES if self.record(stage).exists()]
            card = render_model_card(self.path.resolve().name, plan, stages, db, evaluation)
            write_model_card(self.card, card)

    def _write(self, name: str, data: bytes) -> None:
        write_atomically(self.path / name, data)
