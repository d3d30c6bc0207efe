"""Timing two things side by side."""

import os
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch


class Row(NamedTuple):
    work: str
    ours: float
    """Seconds."""
    peer_name: str = ""
    peer: float | None = None
    first_call: float = 0.0
    """Ours, with compiling or loading the compiled kernels."""
    floor: float | None = None
    """What the same arithmetic or copy takes at this machine's best."""


def cpu_clock() -> float:
    """CPU seconds of this process and its finished children, which other work barely moves."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def seconds(
    function: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    began = clock()
    function()
    return clock() - began


def compare(
    work: str,
    ours: Callable[[], object],
    peer_name: str = "",
    peer: Callable[[], object] | None = None,
    repeats: int = 5,
    per: int = 1,
) -> Row:
    """Medians after a first call, taking turns so that drift hits both. A call does `per` jobs."""
    functions = [ours] if peer is None else [ours, peer]
    times = [[seconds(function) for function in functions] for _ in range(1 + repeats)]
    medians = [statistics.median(column) / per for column in zip(*times[1:], strict=True)]
    return Row(work, medians[0], peer_name, medians[1] if peer else None, times[0][0])


def waited(function: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run
