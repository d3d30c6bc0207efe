"""How often the host waits for a GPU, and how much it launches there. It needs no GPU.

python -m benchmarks.device_counts [--only backbone,step,caption,pseudocap] [--lines 20]

The counts depend on a network's depth, and not on its widths or on a scan's size. So the presets
keep every layer, but are made narrow, and get coarse rooms.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import torch
import typer

from benchmarks import fake_device
from benchmarks.fake_device import Counts, counting
from pvcap.db import Store, build_database
from pvcap.metrics import tables
from pvcap.model import Network
from pvcap.model.inputs import prepare_scene, voxelise
from pvcap.model.ops import sparse
from pvcap.synth import write_dataset
from pvcap.text import Vocabulary
from pvcap.train.callbacks import Callback
from pvcap.train.config import TrainConfig
from pvcap.train.presets import preset
from pvcap.train.run import train
from pvcap.train.start import build_model

_WIDTH = 16
_CAPTIONED_BOXES = 20


def narrowed(name: str) -> TrainConfig:
    """The preset `name`, which has a SparseUNet, with narrow layers and large voxels."""
    config = preset(name)
    model = {
        "voxel": 0.15,
        "backbone": {"stem": _WIDTH, "widths": (_WIDTH,) * len(config.model.backbone.widths)},
        "head": {"width": _WIDTH},
        "caption": {"width": _WIDTH, "max_tokens": 32},
    }
    # An untrained teacher is sure of nothing, and would leave the student no captions to learn.
    return config.updated({"model": model, "workers": 0, "teacher": {"min_confidence": 0}})


def untrained_model(db: Store, config: TrainConfig) -> Network:
    """The network of `config` for `db`, on the device. It never ends a caption early."""
    model = build_model(db, config)
    with torch.no_grad():
        model.captioner.embedding.weight[Vocabulary.END] = 0
    return model.to(fake_device.install()).eval()


@torch.no_grad()
def backbone_counts(db: Store, _: Path) -> Counts:
    """The wide SparseUNet's forward pass on a scan of `db`, with its neighbour tables."""
    model = untrained_model(db, narrowed("pvcap-sparseunet"))
    scene = prepare_scene(db[0], model.config).to(model.device)
    for _call in range(2):  # the first fills caches
        grid, features, _ = voxelise([scene], sparse.choose_backend("auto", model.device))
        with counting() as counts:
            model.backbone(features, grid)
    return counts


def caption_counts(db: Store, _: Path) -> Counts:
    """`model.caption` on a scan of `db`, with captions of 32 words."""
    model = untrained_model(db, narrowed("pvcap-sparseunet"))
    with torch.no_grad():
        model.head.out.bias[: len(db.label_set.classes)] = 0  # so that it detects something
    scores = model.caption(db[0], min_score=0, beams=1, checked=False).scores
    min_score = float(scores[:_CAPTIONED_BOXES].min())
    model.caption(db[0], min_score=min_score)
    with counting() as counts:
        found = model.caption(db[0], min_score=min_score)
    assert len(found.boxes), "There was nothing to caption."
    return counts


class _Counted(Exception):
    """Ends a run before it validates."""


class _SecondStep(Callback):
    """Counts all that happens from the end of the first step to the end of the second."""

    def __init__(self, stack: ExitStack) -> None:
        self.counts = Counts()
        self._stack = stack

    def on_step(self, stage: str, step: int, metrics: dict[str, float]) -> None:
        """Begin to count after `step` 1 of any `stage`, whatever its `metrics`."""
        if step > 1:
            raise _Counted
        self.counts = self._stack.enter_context(counting())


def step_counts(
    db: Store, folder: Path, name: str = "pvcap-sparseunet", stage: str = "mle", batch_size: int = 8
) -> Counts:
    """One step of `train`, from the loader's batch to the new weights.

    Args:
        db: The scans.
        folder: An empty one, for the run.
        name: The preset.
        stage: The stage.
        batch_size: The scans in a step.
    """
    config = narrowed(name).updated({"batch_size": batch_size})
    model = untrained_model(db, config)
    with ExitStack() as stack, suppress(_Counted):
        step = _SecondStep(stack)
        train(db, config, folder, model=model, callbacks=[step], stages=stage, device="fake")
    return step.counts


def pseudocap_counts(db: Store, folder: Path) -> Counts:
    """A PseudoCap step of `large` on `db`, the teacher included, as a run in `folder`."""
    return step_counts(db, folder, "large", "pseudocap")


class _Work(NamedTuple):
    title: str
    count: Callable[[Store, Path], Counts]


_WORK = {
    "backbone": _Work("Backbone forward", backbone_counts),
    "step": _Work("`pvcap-sparseunet` step, batch 8", step_counts),
    "caption": _Work("`model.caption`, 32 words", caption_counts),
    "pseudocap": _Work("`large` PseudoCap step, batch 8", pseudocap_counts),
}
_ALL_WORK = ",".join(_WORK)


def main(
    only: Annotated[str, typer.Option(help="Which rows to count.")] = _ALL_WORK,
    lines: Annotated[int, typer.Option(help="Also list so many of the costliest lines.")] = 0,
) -> None:
    """Print a table of the rows that `only` names, after the costliest `lines` of each."""
    if unknown := set(only.split(",")) - _WORK.keys():
        raise typer.BadParameter(f"There is no row '{min(unknown)}'. Choose from {_ALL_WORK}.")
    fake_device.install()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_dataset(scratch / "rooms", 10, spacing=0.07)
        db = build_database(scratch / "rooms", scratch / "db.zarr")
        for key in only.split(","):
            work = _WORK[key]
            counts = work.count(db, scratch / key)
            if lines:
                print(f"{work.title}\n{counts.report(lines)}\n")
            totals = {"Waits": f"{counts.waits:,}", "Launches": f"{counts.launches:,}"}
            rows.append({"Work": work.title} | totals)
    print(tables.format_rows(rows, "markdown"))


if __name__ == "__main__":
    typer.run(main)
