"""Farthest-point sampling and ball query on a GPU, each in one launch."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def farthest(axes: Tensor, rows: Tensor) -> None:
    """`axes` is (B, 3, N)."""
    nearest, size = torch.full_like(axes[:, 0], torch.inf).contiguous(), axes.shape[2]
    with torch.cuda.device_of(axes):
        block = min(triton.next_power_of_2(size), 8192)
        _farthest[(len(axes),)](axes, nearest, rows, size, rows.shape[1], block, num_warps=16)


def within(axes: Tensor, centres: Tensor, radius: float, rows: Tensor) -> None:
    scenes, balls, count = rows.shape
    with torch.cuda.device_of(axes):
        shape = axes.shape[2], balls, count, triton.next_power_of_2(count), 1024
        _within[balls, scenes](axes, centres, rows, radius**2, *shape)


@triton.jit
def _squared(
    axes: tl.tensor, size: int, points: tl.tensor, centre: tl.tensor, step: int
) -> tl.tensor:
    """From each of `points` to the one whose coordinates lie `step` apart at `centre`."""
    x = tl.load(axes + points, points < size, 0.0) - tl.load(centre)
    y = tl.load(axes + size + points, points < size, 0.0) - tl.load(centre + step)
    z = tl.load(axes + 2 * size + points, points < size, 0.0) - tl.load(centre + 2 * step)
    return x * x + y * y + z * z


@triton.jit
def _farthest(
    axes: tl.tensor, nearest: tl.tensor, rows: tl.tensor, size: int, count: int, BLOCK: tl.constexpr
) -> None:
    scene = tl.program_id(0)
    axes, nearest, last = axes + 3 * size * scene, nearest + size * scene, scene * 0
    for k in range(1, count):
        centre, best = axes + last, tl.full((), -1.0, tl.float32)
        for start in range(0, size, BLOCK):
            points = start + tl.arange(0, BLOCK)
            before = tl.load(nearest + points, points < size, -1.0)
            now = tl.minimum(before, _squared(axes, size, points, centre, size))
            tl.store(nearest + points, now, points < size)
            most, where = tl.max(now, 0, return_indices=True)
            last, best = tl.where(most > best, start + where, last), tl.maximum(most, best)
        tl.store(rows + count * scene + k, last)
        tl.debug_barrier()


@triton.jit
def _within(
    axes: tl.tensor,
    centres: tl.tensor,
    rows: tl.tensor,
    limit: float,
    size: int,
    balls: int,
    count: int,
    SLOTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    scene = tl.program_id(1)
    ball = scene * balls + tl.program_id(0)
    axes, rows = axes + 3 * size * scene, rows + count * ball
    start, found, first = scene * 0, scene * 0, scene * 0 + size
    while (start < size) & (found < count):
        points = start + tl.arange(0, BLOCK)
        inside = (points < size) & (_squared(axes, size, points, centres + 3 * ball, 1) < limit)
        slot = found + tl.cumsum(inside.to(tl.int32), 0) - 1
        tl.store(rows + slot, points, inside & (slot < count))
        first = tl.minimum(first, tl.min(tl.where(inside, points, size), 0))
        start, found = start + BLOCK, found + tl.sum(inside.to(tl.int32), 0)
    slots = tl.arange(0, SLOTS)
    tl.store(rows + slots, slots * 0 + first % size, (slots >= found) & (slots < count))
