"""Scans a second in `train` itself, loading included; and then the time of `model.caption`.

python -m benchmarks.training DB --preset large --stages mle,pseudocap --profile FOLDER

An untrained head groups almost no voxels, and is too fast. So each stage learns before it is timed.
"""

import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
import typer
from torch.autograd import DeviceType
from torch.profiler import profile

from benchmarks.network import score_of_box
from benchmarks.scan_files import resampled
from benchmarks.timing import compare, waited
from pvcap.db import Store, open_store
from pvcap.metrics import tables
from pvcap.model import Network
from pvcap.model.devices import choose_device
from pvcap.scene import Scene
from pvcap.train.callbacks import Callback
from pvcap.train.config import TrainConfig
from pvcap.train.presets import preset
from pvcap.train.run import train
from pvcap.train.start import build_model

_PROFILED_STEPS = 3
_CAPTIONED_BOXES = 20


class _Measured(Exception):
    """Ends a run before it validates."""


class _StepTimer(Callback):
    """After the `warm_up` steps, times so many `steps`, and then profiles a few more."""

    def __init__(self, warm_up: int, steps: int) -> None:
        self.last_step = warm_up + steps + _PROFILED_STEPS
        self.profiler = profile()
        self.step_seconds = 0.0
        self._warm_up = warm_up
        self._steps = steps
        self._start = 0.0

    def on_step(self, stage: str, step: int, metrics: dict[str, float]) -> None:
        """Start or stop a clock after this `step` of any `stage`, whatever its `metrics`."""
        if step == self._warm_up:
            self._start = time.perf_counter()
        if step == self._warm_up + self._steps:
            self.step_seconds = (time.perf_counter() - self._start) / self._steps
            self.profiler.start()
        if step == self.last_step:
            self.profiler.stop()
            raise _Measured

    def idle_share(self) -> float:
        """The share of a step in which the GPU ran nothing. The profiler slows only the host."""
        microseconds = sum(
            event.time_range.elapsed_us()
            for event in self.profiler.events()
            if event.device_type == DeviceType.CUDA and not event.is_user_annotation
        )
        return max(1 - microseconds / 1e6 / _PROFILED_STEPS / self.step_seconds, 0)


def _run_stage(
    db: Store, config: TrainConfig, model: Network, stage: str, timer: _StepTimer
) -> None:
    # The learning rate stays high to the end, and nothing is validated on the way.
    epochs = 2 * timer.last_step * config.batch_size / len(db.split("train"))
    config = config.updated({stage: {"epochs": epochs}, "validate_epochs": 0})
    options = {"model": model, "callbacks": [timer], "stages": stage, "device": str(model.device)}
    with tempfile.TemporaryDirectory() as folder, suppress(_Measured):
        train(db, config, folder, **options)


def _stage_row(
    title: str, batch_size: int, timer: _StepTimer, device: torch.device
) -> dict[str, object]:
    row: dict[str, object] = {
        "Work": title,
        "Step, ms": round(1000 * timer.step_seconds),
        "Scans a second": batch_size / timer.step_seconds,
    }
    if device.type == "cuda":
        row["GPU idle"] = f"{timer.idle_share():.0%}"
        row["Peak, GB"] = torch.cuda.max_memory_allocated(device) / 1e9
    return row


def _save_profile(profiler: profile, stem: Path, device: torch.device) -> None:
    """A trace for Perfetto, and a table of the costliest operators."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    profiler.export_chrome_trace(f"{stem}.json.gz")
    cost = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
    Path(f"{stem}.txt").write_text(profiler.key_averages().table(cost, row_limit=60))


def _caption_rows(name: str, model: Network, scene: Scene) -> Sequence[dict[str, object]]:
    min_score = score_of_box(model, scene, _CAPTIONED_BOXES)
    rows = []
    for checked in (False, True):
        caption = partial(model.caption, scene, min_score=min_score, checked=checked)
        work = (
            f"`{name}`, {len(scene.xyz):,} points to {len(caption().boxes)} boxes with "
            f"{'checked' if checked else 'unchecked'} captions"
        )
        rows.append({"Work": work, "ms": 1000 * compare(work, waited(caption), repeats=10).ours})
    return rows


def main(
    db: str,
    name: Annotated[str, typer.Option("--preset")] = "pvcap-sparseunet",
    stages: Annotated[str, typer.Option(help="Each goes on from the one before.")] = "mle",
    warm_up: Annotated[int, typer.Option(min=1, help="Steps before the timed ones.")] = 50,
    steps: Annotated[int, typer.Option(min=1, help="Timed steps.")] = 20,
    points: Annotated[int, typer.Option(help="In the scan to caption. 0 for none.")] = 150_000,
    folder: Annotated[Path | None, typer.Option("--profile", help="For the profiles.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    """Print a row for each stage, and then those of captioning."""
    store = open_store(db)
    config = preset(name).overridden(None, settings or ())
    device = choose_device()
    model = build_model(store, config).to(device)
    for stage in stages.split(","):
        timer = _StepTimer(warm_up, steps)
        _run_stage(store, config, model, stage, timer)
        title = f"`{name}`, {stage}, batch {config.batch_size}, {config.precision}, {device.type}"
        row = _stage_row(title, config.batch_size, timer, device)
        print(tables.format_rows([row], "markdown"), flush=True)
        if folder is not None:
            _save_profile(timer.profiler, folder / f"{name}-{stage}-{config.precision}", device)
    if points:
        rows = _caption_rows(name, model.eval(), resampled(store[0], points))
        print(tables.format_rows(rows, "markdown"))


if __name__ == "__main__":
    typer.run(main)
