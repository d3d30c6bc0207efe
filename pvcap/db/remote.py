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

from pvcap.db.storage import Disk
from pvcap.errors import PvcapError
from pvcap.runtime.files import LOCK_FILE, Digest, digest
from pvcap.runtime.progress import log

HEARTBEAT = 3.0
"""Seconds between a writer's renewals of its lock. One that misses five is taken for dead."""


class Remote:
    def __init__(self, url: str) -> None:
        self._url = url
        self._holder: bytes | None = None

    def __str__(self) -> str:
        return self._url

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Remote, (self._url,)

    @property
    def mirror(self) -> Disk:
        """Groups are named by their contents, so all stores can share one cache."""
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return Disk(Path(os.environ.get("PVCAP_CACHE") or caches / "pvcap").resolve())

    def exists(self) -> bool:
        with self._files() as (files, root):
            return files.exists(root)

    def is_file(self) -> bool:
        with self._files() as (files, root):
            return files.isfile(root)

    def names(self, folder: str = "") -> list[str]:
        with self._files() as (files, root), suppress(FileNotFoundError):
            path = f"{root}/{folder}".rstrip("/")
            listed = {name.rstrip("/") for name in files.ls(path, detail=False)} - {path}
            return sorted(name.rpartition("/")[2] for name in listed)
        return []

    def read(self, names: Iterable[str]) -> list[bytes | None]:
        with self._files() as (files, root):
            paths = [f"{root}/{name}" for name in names]
            found = files.cat_ranges(paths, [None] * len(paths), [None] * len(paths))
            for data in found:
                if isinstance(data, Exception) and not isinstance(data, FileNotFoundError):
                    raise data
        return [None if isinstance(data, Exception) else data for data in found]

    def digests(self, names: Iterable[str]) -> list[Digest | None]:
        return [None if data is None else digest(data) for data in self.read(names)]

    def write(self, name: str, data: bytes) -> None:
        if self._holder and not self._holds_lock():
            raise PvcapError(f"{self}: another process has taken over writing to it")
        self.write_folder("", {name: data})

    def write_folder(self, folder: str, contents: Mapping[str, Any]) -> None:
        with self._files() as (files, root):
            paths = {f"{root}/{Path(folder, name)}": bytes(data) for name, data in contents.items()}
            if not files.async_impl:  # object stores have no folders, and would make a bucket
                for parent in {path.rpartition("/")[0] for path in paths}:
                    files.makedirs(parent, exist_ok=True)
            files.pipe(paths)

    def remove(self, name: str) -> None:
        with self._files() as (files, root), suppress(FileNotFoundError):
            files.rm(f"{root}/{name}", recursive=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """A lease: the holder keeps changing the lock file, so no two clocks need agree."""
        [before] = self.read([LOCK_FILE])
        if before is not None:
            log.info("%s is locked. Waiting to see whether its writer is alive.", self)
            for _ in range(5):
                time.sleep(HEARTBEAT)
                if self.read([LOCK_FILE]) != [before]:
                    raise PvcapError(f"{self}: another process is writing to it")
        holder, stop = uuid.uuid4().hex.encode(), threading.Event()
        self.write(LOCK_FILE, holder)
        self._holder = holder

        def renew() -> None:
            while not stop.wait(HEARTBEAT):
                with suppress(PvcapError):  # the next `write` tells the writer, if it matters
                    self.write(LOCK_FILE, b"%s %d" % (holder, time.monotonic_ns()))

        heart = threading.Thread(target=renew, daemon=True)
        heart.start()
        try:
            yield
        finally:
            stop.set()
            heart.join()
            with suppress(PvcapError):
                if self._holds_lock():
                    self.remove(LOCK_FILE)
            self._holder = None

    def _holds_lock(self) -> bool:
        [found] = self.read([LOCK_FILE])
        return found is not None and found.partition(b" ")[0] == self._holder

    @contextmanager
    def _files(self) -> Iterator[tuple[Any, str]]:
        """Looked up on each use: fsspec keeps one for each process, and none survives a fork."""
        try:
            files, root = fsspec.url_to_fs(self._url)
            files.invalidate_cache()
            yield files, root.rstrip("/")
        except Exception as error:  # each back end has its own
            raise PvcapError(f"{self}: {error or type(error).__name__}") from error
