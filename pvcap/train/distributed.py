"""The processes of one job, as torchrun or Slurm's srun starts them."""

import atexit
import io
import logging
import os
import subprocess
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from pvcap.errors import PvcapError
from pvcap.model.devices import choose_device

T = TypeVar("T")

_TIMEOUT = timedelta(hours=2)  # the others wait while the main process scores and saves


@dataclass(frozen=True)
class Job:
    """This process's place among those that share a job. By default it is alone, on the CPU."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009
    """This process's device."""
    rank: int = 0
    """Its number, from 0."""
    world_size: int = 1
    """How many processes there are."""

    @property
    def is_main(self) -> bool:
        """Whether this is the process that writes and prints."""
        return self.rank == 0

    def share(self, items: list[T]) -> list[T]:
        """This process's part of `items`. Each item is in exactly one part."""
        return items[self.rank :: self.world_size]

    def gather(self, value: T) -> list[T]:
        """Every process's `value`, by rank. It returns once all have called it.

        `value` may hold only tensors and plain Python: torch's own gather would unpickle anything.
        """
        if self.world_size == 1:
            return [value]
        buffer = io.BytesIO()
        torch.save(value, buffer)
        device = "cuda" if dist.get_backend() == "nccl" else "cpu"
        sizes = torch.zeros(self.world_size, dtype=torch.int64, device=device)
        sizes[self.rank] = buffer.tell()
        dist.all_reduce(sizes)
        padded = bytearray(buffer.getvalue().ljust(int(sizes.max())))
        parts = [torch.empty(len(padded), dtype=torch.uint8, device=device) for _ in sizes]
        dist.all_gather(parts, torch.frombuffer(padded, dtype=torch.uint8).to(device))
        return [
            torch.load(io.BytesIO(part[:size].cpu().numpy().tobytes()), weights_only=True)
            for part, size in zip(parts, sizes.tolist(), strict=True)
        ]

    def barrier(self) -> None:
        """Wait until every process has come here."""
        self.gather(None)

    def sum(self, values: Tensor) -> Tensor:
        """The sum of `values` over all the processes, with gradients."""
        return _AllReduce.apply(values) if self.world_size > 1 else values

    def any(self, condition: bool) -> bool:
        """Whether `condition` holds in any process, so that all can act together."""
        if self.world_size == 1:
            return condition
        return bool(self.sum(torch.tensor(float(condition), device=self.device)))


SINGLE_PROCESS = Job()
"""The job of a process that works alone."""


def join_job(device: str | None = None) -> Job:
    """Meet the other processes that torchrun or srun started, if any. It may be called again.

    All but the main process then log only errors.

    Args:
        device: Such as `cpu` or `cuda`. By default this process's own GPU, if there is one.
    """
    chosen = choose_device(device)
    if "RANK" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        os.environ.update(_torchrun_variables_from_slurm())  # which `init_process_group` reads
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Job(chosen)
    if chosen.type == "cuda":
        if chosen.index is None:
            # Slurm may show each task only its own GPU.
            local_rank = int(os.environ.get("LOCAL_RANK", 0))
            chosen = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(chosen)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if chosen.type == "cuda" else "gloo", timeout=_TIMEOUT)
        atexit.register(dist.destroy_process_group)
    job = Job(chosen, dist.get_rank(), dist.get_world_size())
    if not job.is_main:
        logging.getLogger("pvcap").setLevel(logging.ERROR)
    return job


def _torchrun_variables_from_slurm() -> dict[str, str]:
    env = os.environ
    address = env.get("MASTER_ADDR")
    if not address:
        try:
            command = ["scontrol", "show", "hostnames", env["SLURM_STEP_NODELIST"]]
            hosts = subprocess.run(command, capture_output=True, check=True, text=True).stdout
            address = hosts.split()[0]
        except (OSError, KeyError, IndexError, subprocess.CalledProcessError) as error:
            raise PvcapError(
                f"Slurm's first node is not known ({error}). Set MASTER_ADDR."
            ) from error
    return {
        "RANK": env["SLURM_PROCID"],
        "LOCAL_RANK": env["SLURM_LOCALID"],
        "WORLD_SIZE": env["SLURM_STEP_NUM_TASKS"],
        "MASTER_ADDR": address,
        # Every task of a job derives the same port, from 15,000 to 29,999.
        "MASTER_PORT": env.get("MASTER_PORT") or str(15_000 + int(env["SLURM_JOB_ID"]) % 15_000),
    }


class _AllReduce(torch.autograd.Function):
    """The sum over all processes. Its gradient is summed over them too."""

    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        summed = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(summed)
        return summed

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return _AllReduce.apply(gradient)
