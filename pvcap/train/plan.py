"""What a run was asked to do, so that it can be resumed without being told again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import orjson

from pvcap.config import Config
from pvcap.db import Store
from pvcap.db.groups import checksum
from pvcap.db.storage import is_url
from pvcap.errors import PvcapError, first_few, reading
from pvcap.model import Checkpoint, ModelConfig, Network
from pvcap.train.config import MACHINE_SETTINGS, TrainConfig


class RunPlan(Config):
    """The content of a run's `run.json`."""

    config: TrainConfig
    """The settings."""
    stages: tuple[str, ...]
    """The stages to run."""
    corpus: str | None
    """Whose sentences are learned."""
    max_steps: int | None
    """A cap on each stage."""
    db: str
    """The database's path or URL."""
    frames: str | None
    """The frame store's, if there is one."""
    data: str
    """A checksum of both stores, with their captions."""
    started_from: str | None = None
    """The name of the checkpoint that the run started from, for its model card."""

    @classmethod
    def of(
        cls,
        db: Store,
        config: TrainConfig,
        stages: Sequence[str],
        frames: Store | None,
        corpus: str | None,
        max_steps: int | None,
        start: Checkpoint | Network | None = None,
    ) -> Self:
        """The plan for `train`'s `db`, `config`, `stages`, `frames`, `corpus` and `max_steps`.

        `start` is its `init` or its `model`, if it was given either.
        """
        started_from = None
        if start is not None:
            started_from = getattr(start, "source", None) or "a model made in Python"
        contents = [
            [store.fingerprint, *(group.path for group in store.manifest.captions.values())]
            for store in (db, frames)
            if store is not None
        ]
        return cls(
            config=config,
            stages=tuple(stages),
            corpus=corpus,
            max_steps=max_steps,
            db=str(db.storage),
            frames=str(frames.storage) if frames else None,
            data=checksum(contents),
            started_from=started_from,
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """The plan in the file `path`. Like a checkpoint, it never causes an import."""
        with reading(path, "a run's settings"):
            values = orjson.loads(path.read_bytes())
            try:
                values["config"]["model"] = ModelConfig.from_stored(values["config"]["model"])
            except PvcapError as error:
                raise PvcapError(f"{path}: {error}") from error
            plan = cls.model_validate(values)
        db = _present_location(plan.db, path.parent)
        frames = plan.frames and _present_location(plan.frames, path.parent)
        return plan.model_copy(update={"db": db, "frames": frames})

    def check_continues(self, earlier: Self, folder: Path) -> None:
        """Refuse to resume the `earlier` plan of the run in `folder` with anything changed."""
        before = earlier._fixed_values()
        changed = [key for key, value in self._fixed_values().items() if value != before[key]]
        if changed:
            raise PvcapError(
                f"{folder}: was started with other {first_few(changed)}, so it cannot be resumed "
                "with these. Pass only --resume and -o, or start a new run with --init."
            )

    def _fixed_values(self) -> dict[str, Any]:
        """All that must stay the same when the run resumes."""
        settings = self.config.model_dump(exclude=MACHINE_SETTINGS)
        return self.model_dump(exclude={"config", "db", "frames", "started_from"}) | settings


def _present_location(store: str, run_folder: Path) -> str:
    """Where a store is now, if it has moved together with the run's folder."""
    if is_url(store) or Path(store).exists():
        return store
    # Look for ever shorter tails of the old path, under each folder above the run's.
    parts = Path(store).parts
    for first_kept in range(1, len(parts)):
        for ancestor in run_folder.resolve().parents:
            candidate = ancestor.joinpath(*parts[first_kept:])
            if candidate.exists():
                return str(candidate)
    return store
