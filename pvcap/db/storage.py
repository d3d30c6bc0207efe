"""Where a store's files lie: in a folder, or at an fsspec URL.

A store is a database of scans, or a set of training scenes that were mixed from one.
"""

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
"""The path of a folder, or an fsspec URL."""


class Storage(Protocol):
    """The files of one store.

    File names are relative to the store, with slashes. `str()` gives its absolute location.
    """

    @property
    def local(self) -> "LocalStorage":
        """Where its files are mapped into memory from: itself, or a cache on this machine."""

    def exists(self) -> bool:
        """Return whether anything is at the store's location."""

    def is_file(self) -> bool:
        """Return whether a file, and not a folder, is at the store's location."""

    def list_names(self, folder: str = "") -> list[str]:
        """Return the sorted names of what lies directly in `folder`."""

    def read(self, names: Iterable[str]) -> list[bytes | None]:
        """Return the contents of the files called `names`, with None for one that is missing."""

    def digests(self, names: Iterable[str]) -> list[Digest | None]:
        """Return the size and checksum of the files called `names`, or None if one is missing."""

    def write(self, name: str, data: bytes) -> None:
        """Replace the file called `name` by `data`, in one step."""

    def write_folder(self, folder: str, contents: Mapping[str, Any]) -> None:
        """Write `contents`, bytes by file name, into `folder`. No file is seen half written."""

    def remove(self, name: str) -> None:
        """Delete the file or folder called `name`, if there is one."""

    def lock(self) -> AbstractContextManager[None]:
        """Hold the only right to write to the store. It ends with the process at the latest."""


def is_url(location: Location) -> bool:
    """Return whether `location` is a URL other than a `file://` one."""
    return isinstance(location, str) and "://" in location.removeprefix("file://")


def parse_location(location: Location) -> Path | str:
    """Return `location` as a path, or as text if it is a URL. A relative path stays relative."""
    if is_url(location):
        return str(location).rstrip("/")
    return Path(os.fspath(location).removeprefix("file://"))


def storage_at(location: Location) -> Storage:
    """Return the storage for `location`, which need not exist yet."""
    path_or_url = parse_location(location)
    if isinstance(path_or_url, Path):
        return LocalStorage(path_or_url.resolve())
    from pvcap.db.remote import RemoteStorage  # on use: it imports fsspec

    return RemoteStorage(path_or_url)


class LocalStorage:
    """A `Storage` in a folder on this machine.

    Args:
        path: The folder's absolute path.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def local(self) -> "LocalStorage":
        """This storage itself."""
        return self

    def exists(self) -> bool:
        """Return whether anything is at the path."""
        return self.path.exists()

    def is_file(self) -> bool:
        """Return whether a file is at the path."""
        return self.path.is_file()

    def list_names(self, folder: str = "") -> list[str]:
        """Return the sorted names of what lies directly in `folder`."""
        return sorted(path.name for path in (self.path / folder).glob("*"))

    def read(self, names: Iterable[str]) -> list[bytes | None]:
        """Return the contents of the files called `names`, with None for one that is missing."""
        paths = (self.path / name for name in names)
        return [path.read_bytes() if path.is_file() else None for path in paths]

    def digests(self, names: Iterable[str]) -> list[Digest | None]:
        """Return the size and checksum of the files called `names`, or None if one is missing."""
        return [file_digest(self.path / name) for name in names]

    def write(self, name: str, data: bytes) -> None:
        """Replace the file called `name` by `data`, in one step that survives a power cut."""
        write_atomically(self.path / name, data)

    def write_folder(self, folder: str, contents: Mapping[str, Any]) -> None:
        """Write `contents`, bytes by file name, to a temporary folder, then rename it `folder`."""
        target = self.path / folder
        subfolders = {name.rpartition("/")[0] for name in contents} - {""}
        with draft_beside(target) as draft:
            draft.mkdir()
            for name in subfolders:
                (draft / name).mkdir()
            for name, data in contents.items():
                (draft / name).write_bytes(data)
            try:
                draft.rename(target)
            except OSError:  # a damaged copy is there, or another process was quicker
                for name in subfolders:
                    (target / name).mkdir(exist_ok=True)
                for name in contents:
                    (draft / name).replace(target / name)

    def remove(self, name: str) -> None:
        """Delete the file or folder called `name`, if there is one."""
        remove(self.path / name)

    def lock(self) -> AbstractContextManager[None]:
        """Hold the only right to write in the folder."""
        return lock_folder(self.path)
