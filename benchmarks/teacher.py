"""The CPU time that PseudoCap's teacher takes from the training process, for each batch.

python -m benchmarks.teacher DB [--batches 6]

The teacher is the included model, with the settings of `large`. The network's time is given apart,
since a GPU would do that work.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

import pvcap
from pvcap.db import Store, open_store
from pvcap.metrics import tables
from pvcap.model import Network
from pvcap.train.config import TrainConfig
from pvcap.train.corpora import choose_corpora
from pvcap.train.presets import preset
from pvcap.train.pseudocap.ahead import label_ahead
from pvcap.train.pseudocap.choice import FrameDrafts
from pvcap.train.pseudocap.teacher import KnownFrame, Teacher
from pvcap.train.samples import Sample, TrainingSamples, make_mixer

_BATCH_SIZE = 8


class _TimedTeacher(Teacher):
    network_seconds = 0.0

    def draft(self, frames: Sequence[KnownFrame]) -> list[FrameDrafts]:
        start = time.process_time()
        drafts = super().draft(frames)
        self.network_seconds += time.process_time() - start
        return drafts


def _load_batches(db: Store, config: TrainConfig, count: int) -> list[list[Sample]]:
    make_frame = partial(make_mixer(db, config).frame, sentences=False)
    corpora = choose_corpora(db, None)
    samples = TrainingSamples(db, config, corpora, "pseudocap", count * _BATCH_SIZE, make_frame)
    firsts = range(0, len(samples), _BATCH_SIZE)
    return [[samples[first + place] for place in range(_BATCH_SIZE)] for first in firsts]


def _row(
    model: Network, config: TrainConfig, batches: list[list[Sample]], workers: int
) -> dict[str, object]:
    """The first batch is not timed, since it starts the workers and loads the kernels."""
    teacher = _TimedTeacher(model, config.teacher)
    labelled = label_ahead(teacher, batches, workers, dtype=None)
    next(labelled)
    teacher.network_seconds = 0
    start = time.process_time()
    num_timed = sum(1 for _ in labelled)
    other_seconds = time.process_time() - start - teacher.network_seconds
    num_drafted = num_timed - workers  # the others were drafted before the clock started
    return {
        "Workers": workers,
        "Network, ms": round(1000 * teacher.network_seconds / num_drafted),
        "All else, ms": round(1000 * other_seconds / num_timed, 1),
        "Objects captioned": teacher.outcomes.num_captioned,
    }


def main(db: str, batches: Annotated[int, typer.Option(min=3)] = 6) -> None:
    """Label so many `batches` mixed from `db`, first without a worker and then with one."""
    model = pvcap.load("indoor", device="cpu")
    config = preset("large").model_copy(update={"model": model.config})
    store = open_store(db)
    rows = [
        _row(model, config, _load_batches(store, config, batches), workers) for workers in (0, 1)
    ]
    print(tables.format_rows(rows, "markdown"))


if __name__ == "__main__":
    typer.run(main)
