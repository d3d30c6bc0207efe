"""Where a store's files lie: in a folder, or at an fsspec URL."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import xxhash

from pvcap.errors import PvcapError

DRAFT = "draft-"
"""Begins the name of a file or folder that is still being written."""
LOCK = "write.lock"

Location = str | PathLike[str]
Digest = tuple[int, str]
"""A file's size and checksum."""


def digest(data: Any) -> Digest:
    return len(data), xxhash.xxh3_64_hexdigest(data)


def file_digest(path: Path) -> Digest | None:
    try:
        with path.open("rb", buffering=0) as file:
            return os.fstat(file.fileno()).st_size, hashlib.file_digest(
                file, xxhash.xxh3_64
            ).hexdigest()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


class Storage(Protocol):
    """Names are relative to the store, with slashes. `str()` gives its absolute location."""

    @property
    def mirror(self) -> "Disk":
        """Where its files are mapped from: itself, or a cache on this machine."""

    def exists(self) -> bool: ...

    def is_file(self) -> bool: ...

    def names(self, folder: str = "") -> list[str]:
        """What is directly in a folder."""

    def read(self, names: Iterable[str]) -> list[bytes | None]:
        """None for a file that is missing."""

    def digests(self, names: Iterable[str]) -> list[Digest | None]: ...

    def write(self, name: str, data: bytes) -> None:
        """Replace a file in one step."""

    def write_folder(self, folder: str, contents: Mapping[str, Any]) -> None:
        """No file is ever seen half written."""

    def remove(self, name: str) -> None: ...

    def lock(self) -> AbstractContextManager[None]:
        """The only right to write. It ends with the process."""


def is_url(location: Location) -> bool:
    return isinstance(location, str) and "://" in location.removeprefix("file://")


def as_given(location: Location) -> Path | str:
    """A path, or a URL as text."""
    if is_url(location):
        return str(location).rstrip("/")
    return Path(os.fspath(location).removeprefix("file://"))


def storage_at(location: Location) -> Storage:
    if isinstance(given := as_given(location), Path):
        return Disk(given.resolve())
    from pvcap.db.remote import Remote

    return Remote(given)


class Disk:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def mirror(self) -> "Disk":
        return self

    def exists(self) -> bool:
        return self.path.exists()

    def is_file(self) -> bool:
        return self.path.is_file()

    def names(self, folder: str = "") -> list[str]:
        return sorted(path.name for path in (self.path / folder).glob("*"))

    def read(self, names: Iterable[str]) -> list[bytes | None]:
        paths = (self.path / name for name in names)
        return [path.read_bytes() if path.is_file() else None for path in paths]

    def digests(self, names: Iterable[str]) -> list[Digest | None]:
        return [file_digest(self.path / name) for name in names]

    def write(self, name: str, data: bytes, durable: bool = True) -> None:
        with self._draft(name) as draft:
            with draft.open("wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(self.path / name)

    def write_folder(self, folder: str, contents: Mapping[str, Any]) -> None:
        target, inner = self.path / folder, {name.rpartition("/")[0] for name in contents} - {""}
        with self._draft(folder) as draft:
            for name in ("", *inner):
                (draft / name).mkdir()
            for name, data in contents.items():
                (draft / name).write_bytes(data)
            try:
                draft.rename(target)
            except OSError:  # a damaged copy is there, or another process was quicker
                for name in inner:
                    (target / name).mkdir(exist_ok=True)
                for name in contents:
                    (draft / name).replace(target / name)

    def remove(self, name: str) -> None:
        _remove(self.path / name)

    def remove_drafts(self) -> None:
        """Those that a killed process left, at any depth."""
        for draft in list(self.path.rglob(DRAFT + "[0-9a-f]" * 32)):
            _remove(draft)

    @contextmanager
    def lock(self) -> Iterator[None]:
        import filelock  # on use: it brings in asyncio, and readers never need it

        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise PvcapError(f"{self}: another process is writing to it") from error
        try:
            yield
        finally:
            self.remove(LOCK)  # Zarr warns of stray files
            lock.release()

    @contextmanager
    def _draft(self, name: str) -> Iterator[Path]:
        """A new path beside `name`. What is left there goes, so a full disk gets its space back."""
        draft = (self.path / name).with_name(DRAFT + uuid.uuid4().hex)
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
        finally:
            _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
