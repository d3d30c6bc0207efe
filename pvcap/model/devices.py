"""Choosing the device that a network runs on, and the type that it computes in."""

import torch

from pvcap.errors import PvcapError
from pvcap.runtime.cpu import HAS_BF16_DOT

_HALF_PRECISION_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str | None = None) -> torch.device:
    """The device called `name`, such as `cpu` or `cuda:0`. By default the GPU, if there is one.

    Raises:
        PvcapError: If this machine has no such device.
    """
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = torch.device("meta")  # no real device, so that it is refused below
    num_gpus = torch.cuda.device_count()
    if device.type == "cpu" or (device.type == "cuda" and (device.index or 0) < num_gpus):
        return device
    choices = ", ".join(["cpu", *(f"cuda:{index}" for index in range(num_gpus))])
    raise PvcapError(f"There is no device '{name}' here. Choose from {choices}.")


def autocast_type(precision: str, device: torch.device) -> torch.dtype | None:
    """The type for `torch.autocast`, or None to compute in float32.

    A CPU without bf16 dot products keeps to float32, since it would only be slower in bf16.

    Args:
        precision: `float32`, `bf16` or `fp16`.
        device: Where the network is.
    """
    if precision == "bf16" and device.type == "cpu" and not HAS_BF16_DOT:
        return None
    return _HALF_PRECISION_TYPES.get(precision)
