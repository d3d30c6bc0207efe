"""Where a store's files lie: in a folder, or at an fsspec URL."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from pvcap.runtime.files import (
    Digest,
    draft_beside,
    file_digest,
    lock_folder,
    remove,
    write_atomically,
)

Location = str | PathLike[str]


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
        write_atomically(self.path / name, data, durable)

    def write_folder(self, folder: str, contents: Mapping[str, Any]) -> None:
        target, inner = self.path / folder, {name.rpartition("/")[0] for name in contents} - {""}
        with draft_beside(target) as draft:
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
        remove(self.path / name)

    def lock(self) -> AbstractContextManager[None]:
        return lock_folder(self.path)
