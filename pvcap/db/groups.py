"""Immutable Zarr v3 groups, named by their contents and checked when first read.

Each array is one uncompressed chunk, so a run of rows is a run of bytes. We write and map those
bytes ourselves, because one zarr-python call costs more than mixing a whole frame.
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

METADATA = "zarr.json"


class Group(Config):
    """How the manifest lists a group."""

    path: Annotated[str, StringConstraints(pattern=r"^[a-z]+/[0-9a-f]{16}$")]
    files: dict[Annotated[str, StringConstraints(pattern=r"^(\w+/)?\w[\w.]*$")], Digest]
    """The size and the checksum of each file in it."""

    @property
    def arrays(self) -> list[str]:
        return [name.split("/")[0] for name in self.files if name.endswith(f"/{METADATA}")]

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())

    def faults(self, root: Storage, names: Iterable[str] = ()) -> list[str]:
        """What is wrong with its files: those named, or else all."""
        names = list(names or self.files)
        return self._faults(root, names, root.digests(f"{self.path}/{name}" for name in names))

    def checked(self, root: Storage, name: str) -> Path:
        """One of its files, on this machine and as the manifest lists it."""
        mirror = root.mirror
        faults = self.faults(mirror, [name])
        if faults and mirror is not root:
            contents = root.read(f"{self.path}/{name}" for name in self.files)
            found = [None if data is None else digest(data) for data in contents]
            if not (faults := self._faults(root, self.files, found)):
                mirror.write_folder(self.path, dict(zip(self.files, contents, strict=True)))
        if faults:
            raise PvcapError(
                f"{faults[0]}. The store is damaged, or was rebuilt while it was open."
            )
        return mirror.path / self.path / name

    def attributes(self, root: Storage) -> dict[str, Any]:
        return orjson.loads(self.checked(root, METADATA).read_bytes())["attributes"]

    def _faults(
        self, root: Storage, names: Iterable[str], digests: Iterable[Digest | None]
    ) -> list[str]:
        faults = []
        for name, found in zip(names, digests, strict=True):
            path, listed = f"{root}/{self.path}/{name}", self.files[name]
            if found is None:
                faults.append(f"{path}: is missing")
            elif found[0] != listed[0]:
                faults.append(f"{path}: has {found[0]:,} bytes, and should have {listed[0]:,}")
            elif found != listed:
                faults.append(f"{path}: does not match its checksum")
        return faults


def checksum(content: Any) -> str:
    """Of anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    return orjson.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def write_group(
    root: Storage, folder: str, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]
) -> Group:
    """Write `root/folder/<checksum>`, unless it is there and whole."""
    contents: dict[str, Any] = {METADATA: group_metadata(attributes)}
    for name, array in arrays.items():
        contents[f"{name}/{METADATA}"] = _array_metadata(array)
        contents[f"{name}/{chunk_name(array.ndim)}"] = (
            np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        )
    files = {name: digest(data) for name, data in contents.items()}
    group = Group(path=f"{folder}/{checksum(files)}", files=files)
    if group.faults(root, [METADATA]) or group.faults(root):
        root.write_folder(group.path, contents)
    return group


def chunk_name(dimensions: int) -> str:
    return "c" + ".0" * dimensions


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
