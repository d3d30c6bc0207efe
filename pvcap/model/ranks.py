"""The processes of one job, as torchrun or Slurm's srun starts them. Until `join`, there is one."""

import atexit
import io
import logging
import os
import subprocess
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from pvcap.errors import PvcapError

T = TypeVar("T")

_PATIENCE = timedelta(hours=2)  # the others wait while the first scores and saves
_joined = False


def join(device: torch.device) -> torch.device:
    """Meet this job's other processes, if it has any. Returns the device that is this one's."""
    global _joined
    if "RANK" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        os.environ.update(_from_slurm())
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return device
    if device.type == "cuda" and device.index is None:
        # Slurm may show each task only its own GPU.
        device = torch.device(
            "cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        )
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
        atexit.register(dist.destroy_process_group)
    _joined = True
    if rank():
        logging.getLogger("pvcap").setLevel(logging.ERROR)
    return device


def _from_slurm() -> dict[str, str]:
    env = os.environ
    if not (address := env.get("MASTER_ADDR")):
        try:
            command = ["scontrol", "show", "hostnames", env["SLURM_STEP_NODELIST"]]
            address = subprocess.run(
                command, capture_output=True, check=True, text=True
            ).stdout.split()[0]
        except (OSError, KeyError, IndexError, subprocess.CalledProcessError) as error:
            raise PvcapError(
                f"Slurm's first node is not known ({error}). Set MASTER_ADDR."
            ) from error
    return {
        "RANK": env["SLURM_PROCID"],
        "LOCAL_RANK": env["SLURM_LOCALID"],
        "WORLD_SIZE": env["SLURM_STEP_NUM_TASKS"],
        "MASTER_ADDR": address,
        "MASTER_PORT": env.get("MASTER_PORT") or str(15_000 + int(env["SLURM_JOB_ID"]) % 15_000),
    }


def rank() -> int:
    return dist.get_rank() if _joined else 0


def world() -> int:
    return dist.get_world_size() if _joined else 1


def share(items: list[T]) -> list[T]:
    """This process's part. Each item is in exactly one."""
    return items[rank() :: world()]


def gather(value: T) -> list[T]:
    """Every process's `value`, by rank. It returns once all have called it.

    It may hold only tensors and plain Python, since torch's own way would unpickle anything.
    """
    if not _joined:
        return [value]
    torch.save(value, buffer := io.BytesIO())
    device = "cuda" if dist.get_backend() == "nccl" else "cpu"
    sizes = torch.zeros(world(), dtype=torch.int64, device=device)
    sizes[rank()] = buffer.tell()
    dist.all_reduce(sizes)
    own = bytearray(buffer.getvalue().ljust(int(sizes.max())))
    parts = [torch.empty(len(own), dtype=torch.uint8, device=device) for _ in sizes]
    dist.all_gather(parts, torch.frombuffer(own, dtype=torch.uint8).to(device))
    return [
        torch.load(io.BytesIO(part[:size].cpu().numpy().tobytes()), weights_only=True)
        for part, size in zip(parts, sizes.tolist(), strict=True)
    ]


def total(x: Tensor) -> Tensor:
    """The sum over all processes, with gradients."""
    return _Total.apply(x) if _joined else x


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: Tensor) -> Tensor:
        dist.all_reduce(summed := x.clone(memory_format=torch.contiguous_format))
        return summed

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return _Total.apply(gradient)
