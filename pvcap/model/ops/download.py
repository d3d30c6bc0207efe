"""Bringing several tensors to the host at the cost of one wait."""

import numpy as np
from torch import Tensor


def download(*tensors: Tensor) -> list[np.ndarray]:
    """The `tensors`, which share a device, as arrays. On a CPU, they may share their memory."""
    # A blocking copy ends only after those that are queued before it, unless it is empty.
    last = max((index for index, tensor in enumerate(tensors) if tensor.numel()), default=0)
    copies = [
        tensor.contiguous().to("cpu", non_blocking=index != last)
        for index, tensor in enumerate(tensors)
    ]
    return [copy.numpy() for copy in copies]
