"""What this machine allows: the seconds that some arithmetic, or a copy, takes at best."""

from functools import cache

import numpy as np
import torch

from benchmarks.timing import seconds, waited
from pvcap.model.ops.tf32 import tf32_products


@cache
def _rate(device: torch.device) -> float:
    """Operations a second in a large dense product, by the faster of torch and NumPy."""
    side = 2048 if device.type == "cpu" else 8192
    a = torch.randn(side, side, device=device)
    ways = [waited(lambda: a @ a)]
    if device.type == "cpu":
        ways.append(lambda: a.numpy() @ a.numpy())
    with tf32_products(device):
        best = min(seconds(way) for way in ways for _ in range(4))
    return 2 * side**3 / best


def arithmetic(operations: float, device: torch.device) -> float:
    return operations / _rate(device)


def copying(size: float) -> float:
    """Of so many bytes, on one core."""
    source = np.ones(int(size), np.uint8)
    return min(seconds(source.copy) for _ in range(20))
