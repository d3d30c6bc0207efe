"""What a run leaves on disk."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from pvcap.db import Store
from pvcap.errors import PvcapError, reading
from pvcap.model import Checkpoint, load_checkpoint, save_checkpoint
from pvcap.train.evaluate import Evaluation
from pvcap.train.presets import STAGES
from pvcap.viz.report import StageRecord, render_report

_EXAMPLES = 4


@dataclass(frozen=True)
class RunFolder:
    """Each stage has its weights and a record. The model, metrics and report are the last one's."""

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

    def weights(self, stage: str) -> Path:
        return self.path / f"{stage}.safetensors"

    def record(self, stage: str) -> Path:
        return self.path / f"{stage}.json"

    def claim(self, stages: Sequence[str], init: Checkpoint | None) -> None:
        """Refuse before any work if `stages` would replace weights. A later stage may be added."""
        done = [stage for stage in STAGES if self.weights(stage).exists()]
        at_risk = [
            self.weights(stage) for stage in done if STAGES.index(stage) >= STAGES.index(stages[0])
        ]
        if not done:
            at_risk = [path for path in (self.model, self.metrics, self.report) if path.exists()]
        if at_risk:
            raise PvcapError(f"{at_risk[0]}: exists already. Choose another run folder with -o.")
        if done and not (
            init and _same_weights(init, load_checkpoint(self.weights(done[-1]), "cpu"))
        ):
            raise PvcapError(
                f"{self.path}: holds another run. Continue from its own model, "
                "or choose another run folder with -o."
            )
        with reading(self.path, "a folder"):
            self.path.mkdir(parents=True, exist_ok=True)

    def clear(self) -> None:
        """Delete what a run writes, and nothing else."""
        per_stage = [path for stage in STAGES for path in (self.weights(stage), self.record(stage))]
        for path in (*per_stage, self.model, self.metrics, self.report):
            path.unlink(missing_ok=True)

    def save_weights(self, stage: str, checkpoint: Checkpoint) -> None:
        save_checkpoint(checkpoint, self.weights(stage))
        draft = shutil.copyfile(self.weights(stage), self.model.with_suffix(".draft"))
        draft.replace(self.model)

    def save_results(
        self, stage: str, history: list[dict[str, float]], evaluation: Evaluation, db: Store
    ) -> None:
        losses = [{name: round(value, 4) for name, value in step.items()} for step in history]
        self.record(stage).write_bytes(
            orjson.dumps({"scores": evaluation.scores, "losses": losses})
        )
        self.publish(evaluation, db)

    def publish(
        self, evaluation: Evaluation, db: Store, checks: dict[str, tuple[str, float]] | None = None
    ) -> None:
        """Write the metrics and the report. `checks` are further figures, each with a title."""
        checks = checks or {}
        content: dict[str, Any] = evaluation.as_json() | {k: v for k, (_, v) in checks.items()}
        self.metrics.write_bytes(orjson.dumps(content, option=orjson.OPT_INDENT_2))
        records = [
            StageRecord(stage, **orjson.loads(self.record(stage).read_bytes()))
            for stage in STAGES
            if self.record(stage).exists()
        ]
        # The first scans, those with captions before the others: nothing is picked for looks.
        rows = sorted(
            range(len(evaluation.scans)), key=lambda i: not evaluation.truths[i].caption_table
        )
        examples = [(db[evaluation.scans[i]], evaluation.predictions[i]) for i in rows[:_EXAMPLES]]
        about = evaluation.result.about
        page = render_report(
            self.path.resolve().name,
            evaluation.split,
            len(evaluation.scans),
            f"{about['protocol']} protocol, on the data {about['data']}",
            evaluation.corpus,
            records,
            dict(checks.values()),
            db.manifest.notes,
            examples,
        )
        self.report.write_text(page, "utf-8")


def _same_weights(a: Checkpoint, b: Checkpoint) -> bool:
    return a.model.backbone.stem.weight.cpu().equal(b.model.backbone.stem.weight.cpu())
