"""Batches from worker processes, which need no shared memory and never outlive a failure."""

import gc
import os
import signal
import tempfile
import threading
from collections.abc import Iterable
from multiprocessing import reduction
from typing import Any, Self

import joblib
import numpy as np
import torch
from torch.utils.data import DataLoader

from pvcap.errors import PvcapError
from pvcap.model.records import SceneTensors
from pvcap.train.samples import Sample, TrainingSamples

_MAX_DEFAULT_WORKERS = 8


class SampleBatch:
    """Some `samples`, with their scenes packed end to end, so that each field is one upload.

    Since this is no tuple or list, a loader that pins memory leaves the samples' own tuples alone.

    From a worker, the scenes travel in a temporary file that has no name. Tensors would go through
    shared memory, of which Docker gives 64 MB. And a pipe is read in small pieces, each of which
    waits for the training loop to let go of Python's global lock.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._labels = [sample._asdict() for sample in samples]
        scenes = [labels.pop("scene") for labels in self._labels]
        fields = list(zip(*scenes, strict=True))
        self._lengths = [[len(tensor) for tensor in field] for field in fields]
        self._packed = SceneTensors(*map(torch.cat, fields))
        self._file: Any = None

    @classmethod
    def for_another_process(cls, samples: Iterable[Sample]) -> Self:
        """A batch of `samples` that is of use only once it has been pickled, and loaded again."""
        batch = cls(samples)
        try:
            with tempfile.TemporaryFile() as file:
                for tensor in batch._packed:
                    np.save(file, tensor.numpy())
                file.seek(0)
                batch._file = reduction.DupFd(file.fileno())
        except OSError as error:
            raise PvcapError(
                f"{tempfile.gettempdir()}: a loader cannot write a batch there ({error}). "
                "Set TMPDIR to a folder that has room, or pass --set workers=0."
            ) from error
        del batch._packed
        return batch

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with os.fdopen(self._file.detach(), "rb") as file:
            arrays = [np.load(file) for _ in SceneTensors._fields]
        self._packed = SceneTensors(*map(torch.from_numpy, arrays))

    def pin_memory(self) -> Self:
        """Move the scenes to page-locked memory. torch's loader calls this."""
        self._packed = SceneTensors(*(tensor.pin_memory() for tensor in self._packed))
        return self

    def samples_on(self, device: torch.device) -> list[Sample]:
        """The samples, with their scenes on `device`."""
        fields = map(torch.split, self._packed.to(device), self._lengths)
        scenes = map(SceneTensors, *fields)
        return [Sample(scene, **labels) for scene, labels in zip(scenes, self._labels, strict=True)]


def make_loader(
    samples: TrainingSamples, indices: Iterable[list[int]], workers: int | None, on_gpu: bool
) -> DataLoader[Any]:
    """A loader of `SampleBatch`es.

    Args:
        samples: The stage's samples.
        indices: Which of them each batch has.
        workers: How many processes load them. By default, only a GPU gets any.
        on_gpu: Whether the batches are for a GPU.
    """
    if workers is None:
        workers = default_workers() if on_gpu else 0
    return DataLoader(
        samples,
        batch_sampler=indices,
        collate_fn=SampleBatch.for_another_process if workers else SampleBatch,
        num_workers=workers,
        pin_memory=on_gpu,
        generator=torch.Generator(),
        worker_init_fn=start_worker,
    )


def default_workers() -> int:
    """How many loader processes fit this process's share of the node's cores."""
    env = os.environ
    cores = min(int(env.get("SLURM_CPUS_PER_TASK") or joblib.cpu_count()), joblib.cpu_count())
    if "LOCAL_WORLD_SIZE" in env:
        processes_sharing = int(env["LOCAL_WORLD_SIZE"])
    elif "SLURM_CPUS_PER_TASK" in env:
        processes_sharing = 1
    else:
        tasks_per_node = env.get("SLURM_STEP_TASKS_PER_NODE", "1")  # such as 4(x2),3
        processes_sharing = int(tasks_per_node.replace("(", ",").split(",")[0])
    return min(_MAX_DEFAULT_WORKERS, max(cores // processes_sharing - 1, 1))


def start_worker(_: int) -> None:
    """Prepare a loader's worker, which may be a fork of a process that uses a GPU."""
    gc.freeze()  # a fork cannot call CUDA, so collecting the parent's GPU tensors would abort it
    _take_signals_only_from_parent()


def _take_signals_only_from_parent() -> None:
    """Ctrl-C and a scheduler's SIGTERM reach the workers too, before the state is saved.

    But Python ends its workers with SIGTERM as well, and would wait for ever if they ignored it.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):
        return

    def exit_when_parent_asks() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=exit_when_parent_asks, daemon=True).start()
