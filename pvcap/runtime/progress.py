"""Progress on standard error: a bar on a terminal, and now and then a log line elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, Self, TypeVar

log = logging.getLogger("pvcap")
"""The one logger of the whole package."""

T = TypeVar("T")

# For the log lines that stand in for the bar, where there is no terminal.
_SECONDS_BEFORE_FIRST_LINE = 5
_SECONDS_BETWEEN_LINES = 30


class Progress:
    """A context manager that counts steps and shows the time left.

    It is silent unless the `pvcap` logger is enabled for INFO.

    Args:
        title: What is being done, such as `Reading scans`.
        total: How many steps there will be.
    """

    def __init__(self, title: str, total: int) -> None:
        self._title = title
        self._total = total
        self._num_done = 0
        self._bar: Any = None
        # Timing starts when the first step ends: it may compile, so it says nothing of the rest.
        self._start_time = 0.0
        self._next_line_time = 0.0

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
            self._task_id = self._bar.add_task(self._title, total=self._total, status="")
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, detail: str = "") -> None:
        """Count one more step as done.

        Args:
            detail: Text to show before the time left, such as the latest loss.
        """
        self._num_done += 1
        now = time.monotonic()
        if self._num_done == 1:
            self._start_time = now
            self._next_line_time = now + _SECONDS_BEFORE_FIRST_LINE
        seconds_per_step = (now - self._start_time) / max(self._num_done - 1, 1)
        time_left = timedelta(seconds=round(seconds_per_step * (self._total - self._num_done)))
        status = f"{detail}, {time_left} left" if detail else f"{time_left} left"
        if self._bar is not None:
            self._bar.update(self._task_id, completed=self._num_done, status=status)
        elif now >= self._next_line_time:
            log.info("%s: %d/%d, %s", self._title, self._num_done, self._total, status)
            self._next_line_time = now + _SECONDS_BETWEEN_LINES


def track(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Iterate with a `Progress` that advances after each item.

    Args:
        items: What to iterate over.
        title: What is being done, such as `Reading scans`.
        total: How many items there will be.

    Yields:
        The items, unchanged.
    """
    with Progress(title, total) as progress:
        for item in items:
            yield item
            progress.advance()
