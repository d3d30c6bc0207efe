"""Changing a store atomically: write new groups beside the old ones, then swap the manifest.

A group is a folder of Zarr arrays that is named by its checksum. The manifest is the root's list of
the groups. A draft is a temporary file or folder, which an interrupted write may leave behind.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pvcap.db.groups import METADATA_FILE, group_metadata
from pvcap.db.manifest import (
    FORMAT_VERSION,
    Manifest,
    StoreKind,
    placeholder_metadata,
    read_header,
    root_metadata,
)
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError
from pvcap.runtime.files import DRAFT_PREFIX, LOCK_FILE

GROUP_FOLDERS = ("parts", "rooms", "receipts", "tables", "captions")
"""The folders in which a store keeps its groups."""
FOLDER_METADATA = group_metadata({})
"""The `zarr.json` of each of those folders."""

_NOUN_OF_KIND = {"database": "database", "frames": "frame store"}
_DRAFT_NAME = re.compile(DRAFT_PREFIX + "[0-9a-f]{32}")
_GROUP_NAME = re.compile("[0-9a-f]{16}")


@contextmanager
def lock_for_writing(storage: Storage, kind: StoreKind) -> Iterator[None]:
    """Hold the only right to write to a store. Readers see nothing new until `commit`.

    Args:
        storage: The store. It is made if need be.
        kind: What the store is to hold: a `database` of scans, or `frames` mixed from one.

    Raises:
        PvcapError: If anything but a store of that kind is there, if another process is writing
            to it, or if a write fails.
    """
    try:
        _check_replaceable(storage, kind)
        with storage.lock():
            if storage.read([METADATA_FILE]) == [None]:
                storage.write(METADATA_FILE, placeholder_metadata(kind))
            names = [f"{folder}/{METADATA_FILE}" for folder in GROUP_FOLDERS]
            for name, data in zip(names, storage.read(names), strict=True):
                if data != FOLDER_METADATA:
                    storage.write(name, FOLDER_METADATA)
            yield
    except OSError as error:
        raise PvcapError(f"{storage}: cannot be written: {error.strerror or error}") from error


def commit(storage: Storage, manifest: Manifest) -> None:
    """Make `manifest` the contents of `storage`, then delete the groups that it does not list.

    Files that pvcap did not write are left alone.
    """
    manifest_json = manifest.model_dump(mode="json") | {"format_version": FORMAT_VERSION}
    if manifest.features is None:
        del manifest_json["features"]  # so that releases which lack this key can open the store
    storage.write(METADATA_FILE, root_metadata(manifest_json))
    listed_paths = {group.path for group in manifest.groups}
    for folder in ("", *GROUP_FOLDERS):
        for name in storage.list_names(folder):
            path = f"{folder}/{name}".lstrip("/")
            is_unlisted_group = folder and _GROUP_NAME.fullmatch(name) and path not in listed_paths
            if is_unlisted_group or _DRAFT_NAME.fullmatch(name):
                storage.remove(path)


def _check_replaceable(storage: Storage, kind: StoreKind) -> None:
    """Make sure that `storage` is empty, or is a store of this kind."""
    is_empty = not storage.is_file() and all(
        name == LOCK_FILE or _DRAFT_NAME.fullmatch(name) for name in storage.list_names()
    )
    if is_empty:
        return
    try:
        existing_kind = read_header(storage)["kind"]
    except PvcapError as error:
        raise PvcapError(f"{error}\nIt was left as it is. Choose another path.") from error
    if existing_kind != kind:
        raise PvcapError(
            f"{storage}: is a {_NOUN_OF_KIND[existing_kind]}, not a {_NOUN_OF_KIND[kind]}. "
            "It was kept."
        )
