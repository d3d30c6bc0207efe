"""Sending the host's values to a device, without waiting for the work that is queued there."""

from typing import Any

import torch
from torch import Tensor


def upload(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A list, an array or a CPU tensor of `values` on `device`, as `dtype` if that is given.

    `torch.tensor(values, device=device)` would wait until a GPU had finished all its earlier work.
    On a CPU, the result may share the memory of `values`.
    """
    tensor = torch.as_tensor(values, dtype=dtype)
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)
