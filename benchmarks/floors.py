"""What this machine allows: the seconds that some arithmetic, or a copy, takes at best."""

from functools import cache

import numpy as np
import torch

from benchmarks.timing import seconds, waited


@cache
def _rate(device: torch.device) -> float:
    """Operations a second in a large dense product, by the faster of torch and NumPy."""
    side = 2048 if device.type == "cpu" else 8192
    a, before = torch.randn(side, side, device=device), torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32
    ways = [waited(lambda: a @ a)] + [lambda: a.numpy() @ a.numpy()] * (device.type == "cpu")
    best = min(seconds(way) for way in ways for _ in range(4))
    torch.backends.cuda.matmul.allow_tf32 = before
    return 2 * side**3 / best


def arithmetic(operations: float, device: torch.device) -> float:
    return operations / _rate(device)


def copying(size: float) -> float:
    """Of so many bytes, on one core."""
    source = np.ones(int(size), np.uint8)
    return min(seconds(source.copy) for _ in range(20))
