"""What a run leaves on disk."""

import io
import pickle
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import orjson
import torch

from pvcap.config import Config
from pvcap.db import Store
from pvcap.db.groups import checksum
from pvcap.db.storage import is_url
from pvcap.errors import PvcapError, first_few, reading
from pvcap.model import Checkpoint, load_checkpoint, ranks, save_checkpoint
from pvcap.runtime.files import lock_folder, remove_drafts, write_atomically
from pvcap.train.config import OF_THE_MACHINE, STAGES, TrainConfig
from pvcap.train.evaluate import Evaluation
from pvcap.viz.report import StageRecord, render_report

_STATE = "resume.pt"
_OTHER_FILES = "run.json", "best.json", "best.safetensors", "last.safetensors"


class Plan(Config):
    """What a run was asked to do, so that it can be resumed without being told again."""

    config: TrainConfig
    stages: tuple[str, ...]
    corpus: str | None
    max_steps: int | None
    db: str
    frames: str | None
    data: str
    """A checksum of both stores, with their captions."""

    @classmethod
    def of(
        cls,
        db: Store,
        config: TrainConfig,
        stages: Sequence[str],
        frames: Store | None,
        corpus: str | None,
        max_steps: int | None,
    ) -> Self:
        stores = [store for store in (db, frames) if store is not None]
        return cls(
            config=config,
            stages=tuple(stages),
            corpus=corpus,
            max_steps=max_steps,
            db=str(db.storage),
            frames=str(frames.storage) if frames else None,
            data=checksum(
                [[s.fingerprint, *(g.path for g in s.manifest.captions.values())] for s in stores]
            ),
        )

    def check_continues(self, earlier: Self, folder: Path) -> None:
        new, old = (
            plan.model_dump(exclude={"config", "db", "frames"})
            | plan.config.model_dump(exclude=OF_THE_MACHINE)
            for plan in (self, earlier)
        )
        if changed := [key for key in new if new[key] != old[key]]:
            raise PvcapError(
                f"{folder}: was started with other {first_few(changed)}, so it cannot be resumed with "
                "these. Pass only --resume and -o, or start a new run with --init."
            )


@dataclass(frozen=True)
class RunFolder:
    """Each stage has its weights and a record. The model, metrics and report are the last one's.

    Every file appears whole or not at all. Of a job's processes, only the first writes.
    """

    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def start(self) -> Path:
        """The weights that an unfinished run began with."""
        return self.path / "start.safetensors"

    @property
    def board(self) -> Path:
        return self.path / "tensorboard"

    def plan(self) -> Plan | None:
        if not (path := self.path / "run.json").exists():
            return None
        with reading(path, "a run's settings"):
            plan = Plan.model_validate_json(path.read_bytes())
        moved = {"db": self._found(plan.db), "frames": plan.frames and self._found(plan.frames)}
        return plan.model_copy(update=moved)

    def _found(self, store: str) -> str:
        """Where a store is now, if it has moved together with this folder."""
        if is_url(store) or Path(store).exists():
            return store
        parts, above = Path(store).parts, self.path.resolve().parents
        places = (folder.joinpath(*parts[k:]) for k in range(1, len(parts)) for folder in above)
        return str(next(filter(Path.exists, places), store))

    @classmethod
    def new_in(cls, runs: Path, name: str) -> Self:
        """Make `name`, or else `name-2` and so on. No two processes get the same."""
        for number in count(1):
            with suppress(FileExistsError):
                (path := runs / (name if number == 1 else f"{name}-{number}")).mkdir(parents=True)
                break
            if runs.is_file():
                raise PvcapError(f"{runs}: is a file, not a folder")
        return cls(path)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """While it is held, another run in this folder is refused. One left empty is removed."""
        with ExitStack() as stack:
            if ranks.rank() == 0:
                stack.callback(self.remove_if_empty)
                with reading(self.path, "a folder"):
                    stack.enter_context(lock_folder(self.path))
            yield

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()

    def weights(self, stage: str) -> Path:
        return self.path / f"{stage}.safetensors"

    def record(self, stage: str) -> Path:
        return self.path / f"{stage}.json"

    def check_free(self, stages: Sequence[str], init: Checkpoint | None) -> None:
        """Refuse before any work if `stages` would replace weights. A later stage may be added."""
        done = [stage for stage in STAGES if self.weights(stage).exists()]
        at_risk = [
            self.weights(stage) for stage in done if STAGES.index(stage) >= STAGES.index(stages[0])
        ]
        if (self.path / _STATE).exists():
            raise PvcapError(
                f"{self.path}: holds an unfinished run. "
                "Pass --resume, or choose another folder with -o."
            )
        if not done and not self.start.exists():
            own = self.model, self.metrics, self.report, *map(self.path.joinpath, _OTHER_FILES)
            at_risk = [path for path in own if path.exists()]
        if at_risk:
            raise PvcapError(f"{at_risk[0]}: exists already. Choose another run folder with -o.")
        if done and not (
            init and _same_weights(init, load_checkpoint(self.weights(done[-1]), "cpu"))
        ):
            raise PvcapError(
                f"{self.path}: holds another run. Continue from its own model, "
                "or choose another run folder with -o."
            )

    def begin(self, plan: Plan, start: Checkpoint) -> None:
        ranks.gather(None)  # every process has looked at the folder as it was
        if ranks.rank() == 0:
            with reading(self.path, "a folder"):
                save_checkpoint(start, self.start)
                self._write("run.json", plan.model_dump_json(indent=2).encode())

    def finish(self, evaluation: Evaluation, db: Store, published: bool) -> None:
        if ranks.rank() == 0:
            if not published:
                self.publish(evaluation, db)
            for path in (self.start, self.path / _STATE):
                path.unlink(missing_ok=True)
            remove_drafts(self.path)
        ranks.gather(None)

    def clear(self) -> None:
        """Delete what a run writes, and nothing else."""
        per_stage = [path for stage in STAGES for path in (self.weights(stage), self.record(stage))]
        others = map(self.path.joinpath, (_STATE, *_OTHER_FILES))
        for path in (*per_stage, *others, self.start, self.model, self.metrics, self.report):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.board, ignore_errors=True)

    def save_state(self, state: dict[str, Any], checkpoint: Checkpoint) -> None:
        if ranks.rank() == 0:
            torch.save(state, buffer := io.BytesIO())
            self._write(_STATE, buffer.getvalue())
            save_checkpoint(checkpoint, self.path / "last.safetensors")

    def state(self, stage: str) -> dict[str, Any] | None:
        if not (path := self.path / _STATE).exists():
            return None
        with reading(path, "a run's saved state", pickle.UnpicklingError, RuntimeError, EOFError):
            state = torch.load(path, "cpu", weights_only=True)
            return state if state["stage"] == stage else None

    def keep_if_best(
        self, checkpoint: Checkpoint, evaluation: Evaluation, stage: str, step: int
    ) -> None:
        (key, value), path = evaluation.headline, self.path / "best.json"
        if ranks.rank() == 0:
            with reading(path, "a run's best score"):
                best = orjson.loads(path.read_bytes()) if path.exists() else {}
            if best.get("data") != evaluation.result.about["data"] or value > best.get(key, -1):
                save_checkpoint(checkpoint, self.path / "best.safetensors")
                about = {"stage": stage, "step": step} | evaluation.as_json()
                self._write(path.name, orjson.dumps(about, option=orjson.OPT_INDENT_2))

    def save_stage(
        self,
        stage: str,
        checkpoint: Checkpoint,
        history: list[dict[str, float]],
        evaluation: Evaluation,
        db: Store,
    ) -> None:
        """Its record marks a stage as finished."""
        if ranks.rank() == 0:
            save_checkpoint(checkpoint, self.weights(stage))
            save_checkpoint(checkpoint, self.model)
            losses = [{name: round(value, 4) for name, value in step.items()} for step in history]
            self._write(
                self.record(stage).name,
                orjson.dumps({"scores": evaluation.scores, "losses": losses}),
            )
            (self.path / _STATE).unlink(missing_ok=True)
            self.publish(evaluation, db)

    def _write(self, name: str, data: bytes) -> None:
        write_atomically(self.path / name, data)

    def publish(
        self, evaluation: Evaluation, db: Store, checks: dict[str, tuple[str, float]] | None = None
    ) -> None:
        """Write the metrics and the report. `checks` are further figures, each with a title."""
        checks = checks or {}
        content: dict[str, Any] = evaluation.as_json() | {k: v for k, (_, v) in checks.items()}
        self._write(self.metrics.name, orjson.dumps(content, option=orjson.OPT_INDENT_2))
        records = [
            StageRecord(stage, **orjson.loads(self.record(stage).read_bytes()))
            for stage in STAGES
            if self.record(stage).exists()
        ]
        page = render_report(
            self.path.resolve().name,
            evaluation.result,
            evaluation.result.intervals
            | (evaluation.grounding.intervals if evaluation.grounding else {}),
            records,
            dict(checks.values()),
            db.manifest.notes,
            lambda place: (db[evaluation.scans[place]], evaluation.predictions[place]),
        )
        self._write(self.report.name, page.encode())


def _same_weights(a: Checkpoint, b: Checkpoint) -> bool:
    first, second = a.model.state_dict(), b.model.state_dict()
    return first.keys() == second.keys() and all(
        first[n].cpu().equal(second[n].cpu()) for n in first
    )
