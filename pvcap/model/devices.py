"""Choosing the device that a network runs on."""

import torch

from pvcap.errors import PvcapError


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
