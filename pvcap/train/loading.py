"""Batches from worker processes, which need no shared memory and never outlive a failure."""

import gc
import os
import signal
import threading
from collections.abc import Iterable
from typing import Any, Self

import joblib
import torch
from torch.utils.data import DataLoader

from pvcap.model.records import SceneTensors
from pvcap.train.samples import Sample, TrainingSamples

_MAX_DEFAULT_WORKERS = 8


class SampleBatch:
    """Some `samples`, with their scenes packed end to end, so that each field is one upload.

    They travel between processes as arrays in a pipe. Tensors would go through shared memory, of
    which Docker gives 64 MB. And since this is no tuple or list, a loader that pins memory leaves
    the samples' own tuples alone.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._labels = [sample._asdict() for sample in samples]
        scenes = [labels.pop("scene") for labels in self._labels]
        fields = list(zip(*scenes, strict=True))
        self._lengths = [[len(tensor) for tensor in field] for field in fields]
        self._packed = SceneTensors(*map(torch.cat, fields))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_packed": [tensor.numpy() for tensor in self._packed]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._packed = SceneTensors(*map(torch.from_numpy, state["_packed"]))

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
        collate_fn=SampleBatch,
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
