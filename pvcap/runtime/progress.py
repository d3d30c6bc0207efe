"""Progress on standard error: a bar on a terminal, and now and then a log line elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, Self, TypeVar

log = logging.getLogger("pvcap")

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """Counts to `total`, and shows the time left. Silent unless the `pvcap` log is at INFO."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._bar: Any = None
        self._first = 0.0  # when the first step ended: it compiles, so it says nothing of the rest
        self._next_line = 0.0

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(bar_width=24),
                progress.MofNCompleteColumn(),
                progress.TextColumn("{task.fields[status]}", markup=False),
                console=console.Console(stderr=True),
                refresh_per_second=4,
            )
            self._task = self._bar.add_task(self._title, total=self._total, status="")
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, detail: str = "") -> None:
        self._done += 1
        now = time.monotonic()
        if self._done == 1:
            self._first, self._next_line = now, now + 5
        pace = (now - self._first) / max(self._done - 1, 1)
        left = timedelta(seconds=round(pace * (self._total - self._done)))
        status = f"{detail}, {left} left" if detail else f"{left} left"
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done, status=status)
        elif now >= self._next_line:
            log.info("%s: %d/%d, %s", self._title, self._done, self._total, status)
            self._next_line = now + _SECONDS_BETWEEN_LINES


def track(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Yield `items`, and show how far they have come."""
    with Progress(title, total) as progress:
        for item in items:
            yield item
            progress.advance()
