"""bf16 beside float32 on one thread of a CPU, in CPU time.

python -m benchmarks.precision DB

SparseUNet reads the database's first scan, beside spconv. `indoor` trains on its training scans.
"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import spconv.pytorch
import torch
import typer

from benchmarks.network import CPU_UNET, unet_and_voxels
from benchmarks.plain_spconv import PlainUNet
from benchmarks.timing import cpu_clock, seconds
from pvcap.db import Store, open_store
from pvcap.metrics import tables
from pvcap.model.devices import autocast_type
from pvcap.model.ops.sparse import VoxelGrid
from pvcap.scene import Scene
from pvcap.train.corpora import choose_corpora
from pvcap.train.objectives import SupervisedObjective
from pvcap.train.optimisers import make_optimisers
from pvcap.train.presets import preset
from pvcap.train.samples import Sample, TrainingSamples
from pvcap.train.start import build_model

_CPU = torch.device("cpu")
_PRECISIONS = ("float32", "bf16")

Rows = Iterator[dict[str, str]]


def _rows(work: str, turns: list[dict[str, float]]) -> Rows:
    """Medians without the first turn, which compiles. A turn starts with the baseline."""
    for name in turns[0]:
        time = statistics.median(turn[name] for turn in turns[1:])
        gain = statistics.median(next(iter(turn.values())) / turn[name] for turn in turns[1:])
        yield {"Work": work, "With": name, "ms": f"{1000 * time:,.0f}", "Speed-up": f"{gain:.2f}×"}


@torch.no_grad()
def _forward_rows(scene: Scene, repeats: int) -> list[dict[str, str]]:
    net, grid, features = unet_and_voxels(CPU_UNET, scene, _CPU)
    indices = torch.cat([grid.scene[:, None], grid.cells], 1).int()

    def ours(precision: str) -> None:
        with torch.autocast("cpu", enabled=precision == "bf16"):
            net(features, VoxelGrid(grid.keys, grid.backend))  # which builds its maps anew

    ways = {"spconv": partial(PlainUNet(net, spconv.pytorch).eval(), features, indices)}
    ways |= {precision: partial(ours, precision) for precision in _PRECISIONS}
    turns = [
        {name: seconds(way, cpu_clock) for name, way in ways.items()} for _ in range(1 + repeats)
    ]
    return list(_rows(f"SparseUNet's forward pass, {len(grid):,} voxels", turns))


def _training_step(db: Store, precision: str) -> Callable[[list[Sample], float], None]:
    config = preset("indoor").updated({"precision": precision})
    model = build_model(db, config)
    objective = SupervisedObjective(model, config, None, is_first_stage=True)
    optimisers, _ = make_optimisers(model, config)

    def step(batch: list[Sample], progress: float) -> None:
        with torch.autocast("cpu", enabled=precision == "bf16"):
            loss, _ = objective(batch, progress)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), config.gradient_clip)
        for optimiser in optimisers.values():
            optimiser.step()
            optimiser.zero_grad()

    return step


def _training_rows(db: Store, repeats: int) -> Rows:
    config = preset("indoor")
    size = config.batch_size
    samples = TrainingSamples(db, config, choose_corpora(db, None), "mle", size * (1 + repeats))
    steps = {precision: _training_step(db, precision) for precision in _PRECISIONS}
    for work, progress in (("the detector alone", 0), ("with the language heads", 1)):
        turns = []
        for turn in range(1 + repeats):
            batch = [samples[size * turn + index] for index in range(size)]
            calls = {name: partial(step, batch, progress) for name, step in steps.items()}
            turns.append({name: seconds(call, cpu_clock) for name, call in calls.items()})
        yield from _rows(f"A step of indoor, {work}", turns)


def main(
    db: str,
    repeats: Annotated[int, typer.Option(min=1, help="Turns, of which medians are shown.")] = 5,
    only: Annotated[str, typer.Option(help="Which parts to run.")] = "forward,training",
) -> None:
    if autocast_type("bf16", _CPU) is None:
        raise SystemExit("This CPU has no bf16 dot products.")
    torch.set_num_threads(1)
    store = open_store(db)
    rows = _forward_rows(store[0], repeats) if "forward" in only else []
    rows += _training_rows(store, repeats) if "training" in only else []
    print(tables.format_rows(rows, "markdown"))


if __name__ == "__main__":
    typer.run(main)
