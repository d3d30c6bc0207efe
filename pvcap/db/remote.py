"""A store at an fsspec URL, such as s3://bucket/db.zarr."""

import os
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec

from pvcap.db.storage import LocalStorage
from pvcap.errors import PvcapError
from pvcap.runtime.files import LOCK_FILE, Digest, digest
from pvcap.runtime.progress import log

HEARTBEAT_SECONDS = 3.0
"""The time between a writer's renewals of its lock."""

_MAX_MISSED_HEARTBEATS = 5  # after which a writer is taken for dead


class RemoteStorage:
    """A `Storage` at a URL. Every fault of the file system becomes a `PvcapError`.

    Args:
        url: The store's URL, without a closing slash.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._lock_token: bytes | None = None  # our id in the lock file, while we hold the lock

    def __str__(self) -> str:
        return self._url

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return RemoteStorage, (self._url,)

    @property
    def local(self) -> LocalStorage:
        """The cache on this machine. Groups are named by their contents, so all stores share it."""
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return LocalStorage(Path(os.environ.get("PVCAP_CACHE") or user_cache / "pvcap").resolve())

    def exists(self) -> bool:
        """Return whether anything is at the URL."""
        with self._file_system() as (file_system, root):
            return file_system.exists(root)

    def is_file(self) -> bool:
        """Return whether a file is at the URL."""
        with self._file_system() as (file_system, root):
            return file_system.isfile(root)

    def list_names(self, folder: str = "") -> list[str]:
        """Return the sorted names of what lies directly in `folder`."""
        with self._file_system() as (file_system, root), suppress(FileNotFoundError):
            path = f"{root}/{folder}".rstrip("/")
            entries = {entry.rstrip("/") for entry in file_system.ls(path, detail=False)} - {path}
            return sorted(entry.rpartition("/")[2] for entry in entries)
        return []

    def read(self, names: Iterable[str]) -> list[bytes | None]:
        """Return the contents of the files called `names`, with None for one that is missing."""
        with self._file_system() as (file_system, root):
            paths = [f"{root}/{name}" for name in names]
            # With no starts and no ends, each range is a whole file.
            results = file_system.cat_ranges(paths, [None] * len(paths), [None] * len(paths))
            for result in results:
                if isinstance(result, Exception) and not isinstance(result, FileNotFoundError):
                    raise result
        return [None if isinstance(result, Exception) else result for result in results]

    def digests(self, names: Iterable[str]) -> list[Digest | None]:
        """Download the files called `names`, and return the size and checksum of each, or None."""
        return [None if data is None else digest(data) for data in self.read(names)]

    def write(self, name: str, data: bytes) -> None:
        """Replace the file called `name` by `data`, unless this writer has lost its lock."""
        if self._lock_token and not self._holds_lock():
            raise PvcapError(f"{self}: another process has taken over writing to it")
        self.write_folder("", {name: data})

    def write_folder(self, folder: str, contents: Mapping[str, Any]) -> None:
        """Upload `contents`, bytes by file name, into `folder`."""
        with self._file_system() as (file_system, root):
            files = {f"{root}/{Path(folder, name)}": bytes(data) for name, data in contents.items()}
            if not file_system.async_impl:  # object stores have no folders, and would make a bucket
                for parent in {path.rpartition("/")[0] for path in files}:
                    file_system.makedirs(parent, exist_ok=True)
            file_system.pipe(files)

    def remove(self, name: str) -> None:
        """Delete the file or folder called `name`, if there is one."""
        with self._file_system() as (file_system, root), suppress(FileNotFoundError):
            file_system.rm(f"{root}/{name}", recursive=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold a lease on the store. The holder keeps changing the lock file: no clocks need agree.

        Raises:
            PvcapError: If another process holds it.
        """
        self._wait_for_stale_lock()
        token = uuid.uuid4().hex.encode()
        self.write(LOCK_FILE, token)
        self._lock_token = token
        stop = threading.Event()

        def renew() -> None:
            while not stop.wait(HEARTBEAT_SECONDS):
                with suppress(PvcapError):  # the next `write` tells the writer, if it matters
                    self.write(LOCK_FILE, b"%s %d" % (token, time.monotonic_ns()))

        heartbeat = threading.Thread(target=renew, daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            stop.set()
            heartbeat.join()
            with suppress(PvcapError):
                if self._holds_lock():
                    self.remove(LOCK_FILE)
            self._lock_token = None

    def _wait_for_stale_lock(self) -> None:
        """Return once it is clear that no living writer holds the lock."""
        [first_seen] = self.read([LOCK_FILE])
        if first_seen is None:
            return
        log.info("%s is locked. Waiting to see whether its writer is alive.", self)
        for _ in range(_MAX_MISSED_HEARTBEATS):
            time.sleep(HEARTBEAT_SECONDS)
            if self.read([LOCK_FILE]) != [first_seen]:
                raise PvcapError(f"{self}: another process is writing to it")

    def _holds_lock(self) -> bool:
        [content] = self.read([LOCK_FILE])
        return content is not None and content.partition(b" ")[0] == self._lock_token

    @contextmanager
    def _file_system(self) -> Iterator[tuple[Any, str]]:
        """The fsspec file system, and the store's path in it.

        It is looked up on each use: fsspec keeps one for each process, and none survives a fork.
        """
        try:
            file_system, root = fsspec.url_to_fs(self._url)
            file_system.invalidate_cache()
            yield file_system, root.rstrip("/")
        except Exception as error:  # each back end has its own exception types
            raise PvcapError(f"{self}: {str(error) or type(error).__name__}") from error
