"""Files that appear whole or not at all, their checksums, and the lock on a folder."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from pvcap.errors import PvcapError

DRAFT_PREFIX = "draft-"
"""Begins the name of a file or folder that is still being written."""
LOCK_FILE = "write.lock"
"""The name of the file that `lock_folder` keeps in a folder while it is locked."""

Digest = tuple[int, str]
"""A file's size in bytes, and its XXH3-64 checksum."""


def digest(data: Any) -> Digest:
    """The size and checksum of `data`: bytes, or any flat buffer of them."""
    return len(data), xxhash.xxh3_64_hexdigest(data)


def file_digest(path: Path) -> Digest | None:
    """The size and checksum of the file at `path`, or None if there is no such file."""
    try:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            return size, hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def write_atomically(path: Path, data: bytes, durable: bool = True) -> None:
    """Replace a file in one step, so that no reader sees it half written.

    Args:
        path: The file. Its folder is made if need be.
        data: Its new content.
        durable: Whether to wait until the content is on the disk, so that it survives a power cut.
    """
    with draft_beside(path) as draft:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        try:
            draft.replace(path)
        except PermissionError as error:  # on Windows, while a spreadsheet or a viewer has it open
            raise PvcapError(
                f"{path}: cannot be replaced. If another program has it open, close it there."
            ) from error


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """A new path in the same folder as `path`, to write to and then rename.

    Whatever is left at the new path is deleted on exit, so that a full disk gets its space back.
    """
    draft = path.with_name(DRAFT_PREFIX + uuid.uuid4().hex)
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    finally:
        remove(draft)


def remove_drafts(folder: Path) -> None:
    """Delete the drafts that a killed process left under `folder`, at any depth."""
    for draft in list(folder.rglob(DRAFT_PREFIX + "[0-9a-f]" * 32)):
        remove(draft)


def remove(path: Path) -> None:
    """Delete the file or folder at `path`, if there is one."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Hold the only right to write in `folder`. The lock ends with the process at the latest.

    Raises:
        PvcapError: If another process holds the lock.
    """
    import filelock  # on use: it brings in asyncio, and readers never need it

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise PvcapError(f"{folder}: another process is writing to it") from error
    try:
        yield
    finally:
        remove(folder / LOCK_FILE)  # Zarr warns of stray files
        lock.release()
