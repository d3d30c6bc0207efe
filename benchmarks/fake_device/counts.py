"""Counting waits and launches, by the line of pvcap that causes each."""

import inspect
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import torch

import pvcap

Kind = Literal["wait", "launch"]

_PACKAGE = f"{Path(pvcap.__file__).parent}/"
_open_counts: list["Counts"] = []


class Counts(Counter[tuple[Kind, str, str]]):
    """How often each kind of event happened, by its kind, its line and its operator."""

    @property
    def waits(self) -> int:
        """How often the host waited for the device."""
        return self.by_line("wait").total()

    @property
    def launches(self) -> int:
        """How many operators and kernels ran on the device."""
        return self.by_line("launch").total()

    def by_line(self, kind: Kind) -> Counter[str]:
        """The events of one `kind`, by their line. A wait's line ends with its operator."""
        lines: Counter[str] = Counter()
        for (event_kind, line, operator), count in self.items():
            if event_kind == kind:
                lines[f"{line} {operator}" if kind == "wait" else line] += count
        return lines

    def report(self, top: int = 15) -> str:
        """The totals, each with the `top` lines that add most to it."""
        text = []
        for kind in ("wait", "launch"):
            lines = self.by_line(kind)
            text.append(f"{kind}: {lines.total()}")
            text += [f"{count:7} {line}" for line, count in lines.most_common(top)]
        return "\n".join(text)


@contextmanager
def counting() -> Iterator[Counts]:
    """Count what the device does within the block. Blocks may be nested."""
    counts = Counts()
    _open_counts.append(counts)
    try:
        yield counts
    finally:
        _open_counts.pop()


def record(kind: Kind, operator: str) -> None:
    """Add an event of this `kind`, by this `operator`, to the counts of every open block."""
    if _open_counts:
        line = _current_line()
        for counts in _open_counts:
            counts[kind, line, operator] += 1


def _current_line() -> str:
    """The node that autograd is running, or else the innermost line of pvcap."""
    if node := torch._C._current_autograd_node():
        return f"backward {node.name()}"
    frame = inspect.currentframe()
    while frame and not frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.removeprefix(_PACKAGE)}:{frame.f_lineno}" if frame else "?"
