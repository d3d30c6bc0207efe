"""Changing a store atomically: write new groups beside the old ones, then swap the manifest."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pvcap.db.groups import METADATA, group_metadata
from pvcap.db.manifest import Kind, Manifest, read_header, write_header
from pvcap.errors import PvcapError

_FOLDERS = ("parts", "tables", "captions")
_LOCK = "write.lock"
_NOUNS = {"database": "database", "frames": "frame store"}


@contextmanager
def writing(root: Path, kind: Kind) -> Iterator[None]:
    """Hold the only right to write to `root`. Readers see nothing new until `commit`."""
    import filelock  # on use: it brings in asyncio, and readers never need it

    try:
        _check_ours(root, kind)
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / _LOCK, blocking=False):
            if not (root / METADATA).exists():
                write_header(root, kind)
            for folder in _FOLDERS:
                (root / folder).mkdir(exist_ok=True)
                (root / folder / METADATA).write_bytes(group_metadata({}))
            yield
            with suppress(OSError):  # Zarr warns of stray files
                (root / _LOCK).unlink()
    except filelock.Timeout as error:
        raise PvcapError(f"{root}: another process is writing to it") from error
    except OSError as error:
        raise PvcapError(f"{root}: cannot be written: {error.strerror or error}") from error


def commit(root: Path, manifest: Manifest) -> None:
    """Make `manifest` the store's contents, then delete the groups that it does not list."""
    write_header(root, manifest.kind, manifest)
    listed = {root / group.path for group in manifest.groups}
    for folder in _FOLDERS:
        for path in (root / folder).iterdir():
            if path.is_dir() and path not in listed:
                shutil.rmtree(path)


def _check_ours(root: Path, kind: Kind) -> None:
    """Make sure that whatever `root` holds is ours to replace."""
    if root.is_file() or {path.name for path in root.glob("*")} - {_LOCK, f"{METADATA}.draft"}:
        try:
            found = read_header(root)["kind"]
        except PvcapError as error:
            raise PvcapError(f"{error}\nIt was left as it is. Choose another path.") from error
        if found != kind:
            raise PvcapError(f"{root}: is a {_NOUNS[found]}, not a {_NOUNS[kind]}. It was kept.")
