"""Changing a store atomically: write new groups beside the old ones, then swap the manifest."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pvcap.db.groups import METADATA, group_metadata
from pvcap.db.manifest import (
    FORMAT_VERSION,
    Kind,
    Manifest,
    claim_metadata,
    read_header,
    root_metadata,
)
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError
from pvcap.runtime.files import DRAFT_PREFIX, LOCK_FILE

FOLDERS = ("parts", "rooms", "receipts", "tables", "captions")
FOLDER_METADATA = group_metadata({})

_NOUNS = {"database": "database", "frames": "frame store"}
_DRAFT = re.compile(DRAFT_PREFIX + "[0-9a-f]{32}")
_GROUP = re.compile("[0-9a-f]{16}")


@contextmanager
def writing(root: Storage, kind: Kind) -> Iterator[None]:
    """Hold the only right to write to `root`. Readers see nothing new until `commit`."""
    try:
        _check_ours(root, kind)
        with root.lock():
            if root.read([METADATA]) == [None]:
                root.write(METADATA, claim_metadata(kind))
            names = [f"{folder}/{METADATA}" for folder in FOLDERS]
            for name, found in zip(names, root.read(names), strict=True):
                if found != FOLDER_METADATA:
                    root.write(name, FOLDER_METADATA)
            yield
    except OSError as error:
        raise PvcapError(f"{root}: cannot be written: {error.strerror or error}") from error


def commit(root: Storage, manifest: Manifest) -> None:
    """Make `manifest` the store's contents, then delete our groups that it does not list."""
    content = manifest.model_dump(mode="json") | {"format_version": FORMAT_VERSION}
    root.write(METADATA, root_metadata(content))
    listed = {group.path for group in manifest.groups}
    for folder in ("", *FOLDERS):
        for name in root.names(folder):
            path = f"{folder}/{name}".lstrip("/")
            if _DRAFT.fullmatch(name) or (folder and _GROUP.fullmatch(name) and path not in listed):
                root.remove(path)


def _check_ours(root: Storage, kind: Kind) -> None:
    """Make sure that whatever `root` holds is ours to replace."""
    if not root.is_file() and all(n == LOCK_FILE or _DRAFT.fullmatch(n) for n in root.names()):
        return
    try:
        found = read_header(root)["kind"]
    except PvcapError as error:
        raise PvcapError(f"{error}\nIt was left as it is. Choose another path.") from error
    if found != kind:
        raise PvcapError(f"{root}: is a {_NOUNS[found]}, not a {_NOUNS[kind]}. It was kept.")
