"""Immutable Zarr v3 groups, named by their contents and checked when first read.

Each array is one uncompressed chunk, so a run of rows is a run of bytes. We write and map those
bytes ourselves, because one zarr-python call costs more than mixing a whole frame.
"""

import hashlib
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
import xxhash
from pydantic import StringConstraints

from pvcap.config import Config
from pvcap.errors import PvcapError

METADATA = "zarr.json"


class Group(Config):
    """How the manifest lists a group."""

    path: Annotated[str, StringConstraints(pattern=r"^[a-z]+/[0-9a-f]{16}$")]
    files: dict[Annotated[str, StringConstraints(pattern=r"^(\w+/)?\w[\w.]*$")], tuple[int, str]]
    """The size and the checksum of each file in it."""

    @property
    def arrays(self) -> list[str]:
        return [name.split("/")[0] for name in self.files if name.endswith(f"/{METADATA}")]

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())

    def damage(self, root: Path, name: str) -> str | None:
        """What is wrong with one of its files, if anything."""
        path = root / self.path / name
        size, digest = self.files[name]
        if not path.is_file():
            return f"{path}: is missing"
        if (found := path.stat().st_size) != size:
            return f"{path}: has {found:,} bytes, and should have {size:,}"
        with path.open("rb", buffering=0) as file:
            if hashlib.file_digest(file, xxhash.xxh3_64).hexdigest() != digest:
                return f"{path}: does not match its checksum"
        return None

    def checked(self, root: Path, name: str) -> Path:
        if damage := self.damage(root, name):
            raise PvcapError(f"{damage}. The store is damaged, or was rebuilt while it was open.")
        return root / self.path / name

    def attributes(self, root: Path) -> dict[str, Any]:
        return orjson.loads(self.checked(root, METADATA).read_bytes())["attributes"]


def checksum(content: Any) -> str:
    """Of anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    return orjson.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def write_group(
    root: Path, folder: str, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]
) -> Group:
    """Write `root/folder/<checksum>`, which appears whole or not at all."""
    contents: dict[str, Any] = {METADATA: group_metadata(attributes)}
    for name, array in arrays.items():
        contents[f"{name}/{METADATA}"] = _array_metadata(array)
        contents[f"{name}/{chunk_name(array.ndim)}"] = (
            np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        )
    files = {name: (len(data), xxhash.xxh3_64_hexdigest(data)) for name, data in contents.items()}
    group = Group(path=f"{folder}/{checksum(files)}", files=files)
    if not any(group.damage(root, name) for name in files):
        return group
    draft = root / folder / f"draft-{uuid.uuid4().hex}"
    draft.mkdir()
    for name in arrays:
        (draft / name).mkdir()
    for name, data in contents.items():
        (draft / name).write_bytes(data)
    shutil.rmtree(root / group.path, ignore_errors=True)  # a damaged copy
    draft.rename(root / group.path)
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
