"""Bringing several tensors to the host at the cost of one wait."""

import numpy as np
from torch import Tensor


def download(*tensors: Tensor) -> list[np.ndarray]:
    """The `tensors`, which share a device, as arrays. On a CPU, they may share their memory."""
    copies = [tensor.contiguous().to("cpu", non_blocking=True) for tensor in tensors]
    tensors[0].new_empty(1).cpu()  # a blocking copy ends only after those that are queued before it
    return [copy.numpy() for copy in copies]
