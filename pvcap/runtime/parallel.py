"""Independent tasks, on local processes or on a Ray cluster."""

import logging
import os
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pvcap.errors import PvcapError
from pvcap.runtime.extras import import_optional
from pvcap.runtime.progress import track

T = TypeVar("T")

_IN_FLIGHT = 4  # tasks on Ray for each of its cores, so that results do not pile up


def run_tasks(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    title: str,
    workers: int | None,
    worth_a_process: int,
    ray: str | None = None,
) -> Iterator[T]:
    """Yield `function(*task)` for each task, in order, with progress.

    With `workers` None every core is used, but a process takes about a second to start, so
    there is at most one for each `worth_a_process` tasks. `ray` is a cluster's address.
    """
    if ray is not None:
        return track(_on_ray(function, tasks, workers, ray), title, len(tasks))
    import joblib

    if workers is None:
        workers = min(joblib.cpu_count(), len(tasks) // worth_a_process)
    pool = joblib.Parallel(
        max(1, min(workers, len(tasks))), backend="loky", return_as="generator", max_nbytes=None
    )
    calls = (joblib.delayed(_call)(os.getpid(), function, *task) for task in tasks)
    return track(pool(calls), title, len(tasks))


def _call(parent: int, function: Callable[..., T], *arguments: Any) -> T:
    if os.getpid() != parent and os.name == "posix":
        _end_with(parent)
    return function(*arguments)


@cache
def _end_with(parent: int) -> None:
    """A worker whose parent is killed would go on, and then wait for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_ray(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], workers: int | None, address: str
) -> Iterator[T]:
    ray = import_optional("ray", "ray", "--ray")

    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                _knock(address)
                if address == "local":
                    stack.enter_context(_unknown_to_clouds())
                ray.init(address, logging_level=logging.ERROR)
            except (OSError, ValueError) as error:
                raise PvcapError(f"No Ray cluster answers at {address}: {error}") from error
            stack.callback(ray.shutdown)
        remote, waiting = ray.remote(function), deque[Any]()
        stack.callback(lambda: [ray.cancel(task) for task in waiting])
        most = workers or _IN_FLIGHT * max(int(ray.cluster_resources().get("CPU", 0)), 8)
        try:
            for task in tasks:
                waiting.append(remote.remote(*task))
                if len(waiting) >= most:
                    yield ray.get(waiting.popleft())
            while waiting:
                yield ray.get(waiting.popleft())
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, PvcapError | OSError):
                raise error.cause from None
            raise
        except ray.exceptions.RayError as error:
            raise PvcapError(f"Ray at {address}: {error}") from error


@contextmanager
def _unknown_to_clouds() -> Iterator[None]:
    """Without this file in its home, a new Ray head asks the clouds' metadata addresses."""
    home = Path.home()
    with tempfile.TemporaryDirectory() as stand_in:
        Path(stand_in, "ray_bootstrap_config.yaml").write_text("{}")
        for path in home.glob(".*"):  # credentials and caches stay where they are
            Path(stand_in, path.name).symlink_to(path)
        os.environ["HOME"] = stand_in
        try:
            yield
        finally:
            os.environ["HOME"] = str(home)


def _knock(address: str) -> None:
    """Ray keeps trying a wrong address for many minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port is not None:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
