"""Immutable Zarr v3 groups, named by their contents and checked when first read.

Each array is one uncompressed chunk, so a run of rows is a run of bytes. We write and map those
bytes ourselves, because one zarr-python call costs more than mixing a whole frame.

The manifest is the store's list of its groups. A `Digest` is a file's size in bytes and its
checksum.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
import xxhash
from pydantic import StringConstraints

from pvcap.config import Config
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError
from pvcap.runtime.files import Digest, digest

METADATA_FILE = "zarr.json"
"""The file in which Zarr describes a group or an array."""


class Group(Config):
    """The manifest's entry for one Zarr group."""

    path: Annotated[str, StringConstraints(pattern=r"^[a-z]+/[0-9a-f]{16}$")]
    """The group's folder in the store, such as `parts/<checksum>`."""
    files: dict[Annotated[str, StringConstraints(pattern=r"^(\w+/)?\w[\w.]*$")], Digest]
    """The size and the checksum of each file in it."""

    @property
    def arrays(self) -> list[str]:
        """The names of the group's arrays."""
        return [name.split("/")[0] for name in self.files if name.endswith(f"/{METADATA_FILE}")]

    @property
    def size(self) -> int:
        """The bytes in all of the group's files."""
        return sum(size for size, _ in self.files.values())

    def find_faults(self, storage: Storage, names: Iterable[str] = ()) -> list[str]:
        """Compare the group's files with this entry.

        Args:
            storage: The store.
            names: The files to check. By default all.

        Returns:
            One line for each file that is missing or damaged.
        """
        names = list(names or self.files)
        digests = storage.digests(f"{self.path}/{name}" for name in names)
        return self._compare_digests(storage, names, digests)

    def fetch(self, storage: Storage, name: str) -> Path:
        """Return the path on this machine of one of the group's files, after checking it.

        Args:
            storage: The store. If it is remote, the group is downloaded unless it is cached.
            name: The file's name in the group.

        Raises:
            PvcapError: If the file is missing or damaged.
        """
        local = storage.local
        faults = self.find_faults(local, [name])
        if faults and local is not storage:
            contents = storage.read(f"{self.path}/{file_name}" for file_name in self.files)
            digests = [None if data is None else digest(data) for data in contents]
            faults = self._compare_digests(storage, self.files, digests)
            if not faults:
                local.write_folder(self.path, dict(zip(self.files, contents, strict=True)))
        if faults:
            raise PvcapError(
                f"{faults[0]}. The store is damaged, or was rebuilt while it was open."
            )
        return local.path / self.path / name

    def read_attributes(self, storage: Storage) -> dict[str, Any]:
        """Read the group's Zarr attributes from `storage`."""
        return orjson.loads(self.fetch(storage, METADATA_FILE).read_bytes())["attributes"]

    def _compare_digests(
        self, storage: Storage, names: Iterable[str], digests: Iterable[Digest | None]
    ) -> list[str]:
        faults = []
        for name, actual in zip(names, digests, strict=True):
            path = f"{storage}/{self.path}/{name}"
            expected = self.files[name]
            if actual is None:
                faults.append(f"{path}: is missing")
            elif actual[0] != expected[0]:
                faults.append(f"{path}: has {actual[0]:,} bytes, and should have {expected[0]:,}")
            elif actual != expected:
                faults.append(f"{path}: does not match its checksum")
        return faults


def checksum(content: Any) -> str:
    """Return the XXH3-64 checksum, in 16 hex digits, of any `content` that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    """Return the `zarr.json` of a group that has these `attributes`."""
    return orjson.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def write_group(
    storage: Storage, folder: str, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]
) -> Group:
    """Write the group `folder/<checksum>`, unless it is there and whole.

    Args:
        storage: The store.
        folder: The store's folder for this kind of group, such as `parts`.
        arrays: The group's arrays, by name.
        attributes: The group's Zarr attributes.

    Returns:
        Its entry for the manifest.
    """
    contents: dict[str, Any] = {METADATA_FILE: group_metadata(attributes)}
    for name, array in arrays.items():
        chunk = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        contents[f"{name}/{METADATA_FILE}"] = _array_metadata(array)
        contents[f"{name}/{chunk_name(array.ndim)}"] = chunk
    files = {name: digest(data) for name, data in contents.items()}
    group = Group(path=f"{folder}/{checksum(files)}", files=files)
    # One file shows that a new group is absent, without asking for all the others.
    if group.find_faults(storage, [METADATA_FILE]) or group.find_faults(storage):
        storage.write_folder(group.path, contents)
    return group


def chunk_name(num_dimensions: int) -> str:
    """Return the file name of the only chunk of an array with `num_dimensions` axes."""
    return "c" + ".0" * num_dimensions


def _array_metadata(array: np.ndarray) -> bytes:
    chunk_shape = [max(1, length) for length in array.shape]
    return orjson.dumps(
        {
            "zarr_format": 3,
            "node_type": "array",
            "shape": array.shape,
            "data_type": array.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
            "fill_value": array.dtype.type(0).item(),
        }
    )
