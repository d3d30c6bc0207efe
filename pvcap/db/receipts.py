"""Receipts: records of finished work, each named by a checksum of its inputs."""

from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from pvcap.db.groups import METADATA_FILE, Group, group_metadata
from pvcap.db.storage import Storage
from pvcap.runtime.files import digest


class Receipt(NamedTuple):
    """A receipt that was found whole."""

    record: dict[str, Any]
    """What it holds."""
    group: Group
    """Its entry for the manifest."""


def write_receipt(storage: Storage, name: str, record: dict[str, Any]) -> Group:
    """Keep a `record` in `storage` under a `name` of 16 hex digits, in place of any other."""
    data = _encode(record)
    storage.write_folder(f"receipts/{name}", {METADATA_FILE: data})
    return _group(name, data)


def read_receipt(storage: Storage, name: str) -> Receipt | None:
    """Read the receipt of this `name` from `storage`, if it is there and whole."""
    [data] = storage.read([f"receipts/{name}/{METADATA_FILE}"])
    with suppress(ValueError, KeyError, TypeError):  # a damaged receipt only costs the work
        record = orjson.loads(data or b"")["attributes"]["record"]
        if data == _encode(record):
            return Receipt(record, _group(name, data))
    return None


def _encode(record: dict[str, Any]) -> bytes:
    _, record_checksum = digest(orjson.dumps(record))
    return group_metadata({"checksum": record_checksum, "record": record})


def _group(name: str, data: bytes | None) -> Group:
    return Group(path=f"receipts/{name}", files={METADATA_FILE: digest(data)})
