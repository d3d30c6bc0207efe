"""Where a training step's time goes, and its peak memory.

python -m benchmarks.steps DB --preset pvcap-sparseunet --points 150000
"""

import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import torch
import typer

from benchmarks.scan_files import resampled
from benchmarks.timing import waited
from pvcap.db import build_database, open_store
from pvcap.metrics import tables
from pvcap.model.devices import choose_device
from pvcap.train.corpora import choose_corpora
from pvcap.train.objectives import SupervisedObjective
from pvcap.train.presets import preset
from pvcap.train.samples import TrainingSamples
from pvcap.train.start import build_model


def main(
    db: str,
    name: Annotated[str, typer.Option("--preset")] = "tiny",
    points: Annotated[int, typer.Option(help="The first scan is brought to this many.")] = 150_000,
    steps: Annotated[int, typer.Option(min=1, help="Timed, after one that is not.")] = 2,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    """Each step has one scan."""
    config, store, spent = preset(name).overridden(None, settings or ()), open_store(db), Counter()
    config, device = config.updated({"hide_normals": 0}), choose_device()

    def now() -> float:
        waited(time.time)()
        return time.perf_counter()

    @contextmanager
    def clock(part: str) -> Iterator[None]:
        spent[part] -= now()
        yield
        spent[part] += now()

    with tempfile.TemporaryDirectory() as scratch:
        scan = resampled(store[store.split("train")[0]], points)
        store = build_database([scan], scratch, hold_out=0)
        model = build_model(store, config).to(device)
        model.backend, objective = config.backend, SupervisedObjective(model, config, None, False)
        model.backbone.register_forward_pre_hook(lambda *_: spent.subtract(Backbone=now()))
        model.backbone.register_forward_hook(lambda *_: spent.update(Backbone=now()))
        samples = TrainingSamples(store, config, choose_corpora(store, None), "mle", steps + 1)
        optimiser = torch.optim.AdamW(model.parameters(), fused=True)
        for step in range(steps + 1):
            with clock("Loading"):
                sample = samples[step]
            with clock("Heads"):
                loss, _ = objective([sample], 0)
            with clock("Backward"):
                loss.backward()
            with clock("Optimiser"):
                optimiser.step()
                optimiser.zero_grad()
            if step == 0:
                spent.clear()
    spent["Heads"] -= spent["Backbone"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if device.type == "cuda" else peak
    row = {"Preset": name, "Points": f"{points:,}", "Step, s": spent.total() / steps}
    for part in ("Loading", "Backbone", "Heads", "Backward", "Optimiser"):
        row[part] = f"{spent[part] / spent.total():.0%}"
    print(tables.format_rows([row | {"Peak, GB": f"{peak / 1e9:.1f}"}], "markdown"))


if __name__ == "__main__":
    typer.run(main)
