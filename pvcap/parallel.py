"""Independent tasks on local processes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from pvcap.progress import track

T = TypeVar("T")


def run_tasks(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    title: str,
    workers: int | None,
    worth_a_process: int,
) -> Iterator[T]:
    """Yield `function(*task)` for each task, in order, with progress.

    With `workers` None every core is used, but a process takes about a second to start, so
    there is at most one for each `worth_a_process` tasks.
    """
    import joblib

    if workers is None:
        workers = min(joblib.cpu_count(), len(tasks) // worth_a_process)
    pool = joblib.Parallel(max(1, min(workers, len(tasks))), return_as="generator", max_nbytes=None)
    return track(pool(joblib.delayed(function)(*task) for task in tasks), title, len(tasks))
