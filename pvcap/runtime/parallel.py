"""Running independent tasks, on local processes or on a Ray cluster."""

import logging
import os
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pvcap.errors import PvcapError
from pvcap.runtime.extras import import_optional
from pvcap.runtime.progress import track

T = TypeVar("T")

_WATCHDOG_THREAD_NAME = "pvcap-parent-watchdog"
_WATCHDOG_INTERVAL_SECONDS = 0.25
_RAY_TASKS_PER_CORE = 4  # pending at once, so that results do not pile up
_MIN_RAY_CORES = 8  # assumed, however few the cluster reports
_CONNECT_TIMEOUT_SECONDS = 10


def run_tasks(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    title: str,
    workers: int | None,
    min_tasks_per_process: int,
    ray: str | None = None,
) -> Iterator[T]:
    """Call a function on each task in parallel, and show progress.

    Args:
        function: What to call. It and its arguments must be picklable.
        tasks: The positional arguments of each call.
        title: The label of the progress bar.
        workers: How many processes to use, or on Ray how many tasks to have pending. None uses
            every core.
        min_tasks_per_process: With `workers` None, at most one local process is started for this
            many tasks, since a process takes about a second to start.
        ray: The address of a Ray cluster to run on, or `local` to start one.

    Returns:
        An iterator over `function(*task)`, in the order of `tasks`.

    Raises:
        PvcapError: While iterating, if Ray is not installed, cannot be reached, or fails.
    """
    if ray is not None:
        return track(_run_on_ray(function, tasks, workers, ray), title, len(tasks))
    import joblib

    if workers is None:
        workers = min(joblib.cpu_count(), len(tasks) // min_tasks_per_process)
    num_processes = max(1, min(workers, len(tasks)))
    pool = joblib.Parallel(num_processes, backend="loky", return_as="generator", max_nbytes=None)
    calls = (joblib.delayed(_run_task)(os.getpid(), function, *task) for task in tasks)
    return track(pool(calls), title, len(tasks))


def _run_task(parent_pid: int, function: Callable[..., T], *arguments: Any) -> T:
    """Run one task, in a worker or, with a single process, in the parent itself."""
    if os.getpid() != parent_pid and os.name == "posix":
        _start_watchdog(parent_pid)
    return function(*arguments)


def _start_watchdog(parent_pid: int) -> None:
    """Make this worker exit when its parent dies. An orphan would finish, then idle for minutes.

    Every task calls this, since joblib before 1.5 has no initialiser for its workers.
    """
    if any(thread.name == _WATCHDOG_THREAD_NAME for thread in threading.enumerate()):
        return

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_WATCHDOG_INTERVAL_SECONDS)
        os._exit(1)

    threading.Thread(target=exit_when_orphaned, name=_WATCHDOG_THREAD_NAME, daemon=True).start()


def _run_on_ray(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    max_pending: int | None,
    address: str,
) -> Iterator[T]:
    """Yield the results in order. A connection to Ray that was already open is used, and kept."""
    ray = import_optional("ray", extra="ray", purpose="--ray")

    with ExitStack() as cleanup:
        if not ray.is_initialized():
            try:
                _check_reachable(address)
                if address == "local":
                    cleanup.enter_context(_without_cloud_detection())
                ray.init(address, logging_level=logging.ERROR)
            except (OSError, ValueError) as error:
                raise PvcapError(f"No Ray cluster answers at {address}: {error}") from error
            cleanup.callback(ray.shutdown)

        remote_function = ray.remote(function)
        pending: deque[Any] = deque()

        @cleanup.callback
        def cancel_pending() -> None:
            for future in pending:
                ray.cancel(future)

        if not max_pending:
            num_cores = int(ray.cluster_resources().get("CPU", 0))
            max_pending = _RAY_TASKS_PER_CORE * max(num_cores, _MIN_RAY_CORES)
        try:
            for task in tasks:
                pending.append(remote_function.remote(*task))
                if len(pending) >= max_pending:
                    yield ray.get(pending.popleft())
            while pending:
                yield ray.get(pending.popleft())
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, PvcapError | OSError):
                raise error.cause from None
            raise
        except ray.exceptions.RayError as error:
            raise PvcapError(f"Ray at {address}: {error}") from error


@contextmanager
def _without_cloud_detection() -> Iterator[None]:
    """Keep a new Ray head from querying the clouds' metadata addresses.

    Ray queries them unless the home folder holds `ray_bootstrap_config.yaml`, and Ray's processes
    inherit this process's HOME. So HOME names a temporary folder with that file while Ray runs.
    """
    home = Path.home()
    previous_value = os.environ.get("HOME")
    with tempfile.TemporaryDirectory() as temporary_home:
        Path(temporary_home, "ray_bootstrap_config.yaml").write_text("{}")
        for path in home.glob(".*"):  # credentials and caches stay where they are
            Path(temporary_home, path.name).symlink_to(path)
        os.environ["HOME"] = temporary_home
        try:
            yield
        finally:
            if previous_value is None:
                del os.environ["HOME"]
            else:
                os.environ["HOME"] = previous_value


def _check_reachable(address: str) -> None:
    """Raise OSError if nothing listens at a host and port. Ray would retry for many minutes."""
    url = urlsplit(address if "://" in address else f"//{address}")
    if url.port is not None:
        socket.create_connection((url.hostname, url.port), timeout=_CONNECT_TIMEOUT_SECONDS).close()
