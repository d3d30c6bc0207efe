"""Batches from worker processes, which need no shared memory and never outlive a failure."""

import os
import signal
import threading
from collections.abc import Iterable
from typing import Any, Self

import joblib
import numpy as np
import torch
from torch.utils.data import DataLoader

from pvcap.model.inputs import Cloud
from pvcap.train.samples import Sample, Samples

_MOST_WORKERS = 8


class Batch:
    """Samples, which travel between processes as arrays in a pipe.

    Tensors would go through shared memory, of which Docker gives 64 MB. And since it is no tuple
    or list, a loader that pins memory leaves the samples' own tuples alone.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self.samples = list(samples)

    def __getstate__(self) -> list[tuple[list[np.ndarray], Sample]]:
        return [([t.numpy() for t in s.cloud], s._replace(cloud=None)) for s in self.samples]  # type: ignore[arg-type]

    def __setstate__(self, state: list[tuple[list[np.ndarray], Sample]]) -> None:
        self.samples = [s._replace(cloud=Cloud(*map(torch.from_numpy, a))) for a, s in state]

    def pin_memory(self) -> Self:
        pinned = (Cloud(*(tensor.pin_memory() for tensor in s.cloud)) for s in self.samples)
        return type(self)(s._replace(cloud=c) for s, c in zip(self.samples, pinned, strict=True))


def make_loader(
    samples: Samples, indices: Iterable[list[int]], workers: int | None, on_gpu: bool
) -> DataLoader[Any]:
    """It yields a `Batch` for each list of `indices`. By default, only a GPU gets `workers`."""
    if workers is None:
        workers = default_workers() if on_gpu else 0
    return DataLoader(
        samples,
        batch_sampler=indices,
        collate_fn=Batch,
        num_workers=workers,
        pin_memory=on_gpu,
        generator=torch.Generator(),
        worker_init_fn=_heed_only_the_parent,
    )


def default_workers() -> int:
    """From the cores that this process may use, less those of the job's others on this node."""
    sharing = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK") or joblib.cpu_count())
    if "SLURM_CPUS_PER_TASK" not in os.environ and "LOCAL_WORLD_SIZE" not in os.environ:
        tasks = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "1")  # such as 4(x2),3
        sharing = int(tasks.replace("(", ",").split(",")[0])
    return min(_MOST_WORKERS, max(min(cores, joblib.cpu_count()) // sharing - 1, 1))


def _heed_only_the_parent(_: int) -> None:
    """Ctrl-C and a scheduler's SIGTERM reach the workers too, before the state is saved.

    But Python ends its workers with SIGTERM as well, and would wait for ever if they ignored it.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):
        return

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait, daemon=True).start()
