"""Writing a store's scenes as one plain, chunked, compressed Zarr group, for other tools.

`pvcap.io.datasets.zarr_group` describes the layout, and reads it back.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import TypeAdapter

from pvcap.db.store import Store
from pvcap.errors import PvcapError, reading
from pvcap.io.datasets.zarr_group import FORMAT_NAME, FORMAT_VERSION, GROUP_MEMBERS, METADATA_FILE
from pvcap.labels import LabelSet
from pvcap.runtime.files import (
    DRAFT_PREFIX,
    LOCK_FILE,
    draft_beside,
    file_digest,
    lock_folder,
    remove_drafts,
)
from pvcap.runtime.progress import track

_CHUNK_BYTES = 1 << 20  # before compression
_ZSTD_LEVEL = 3


def export_zarr_group(store: Store, folder: Path, num_scenes: int) -> None:
    """Make a folder the Zarr group of a store's first scenes.

    The group is written to a draft, a temporary folder, and its own `zarr.json` is the last file to
    move into place, so an interrupted export never opens. Memory holds one scene, and one chunk of
    each array.

    Args:
        store: A database or a frame store.
        folder: A folder that is new or empty, or that holds all or part of the same export.
        num_scenes: How many scenes to write.

    Raises:
        PvcapError: If the folder holds anything else, or if an extra's type differs between scenes.
    """
    attributes = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "source_fingerprint": store.fingerprint,
        "scene_names": store.scene_table.name[:num_scenes].tolist(),
        "splits": store.scene_table.split[:num_scenes].tolist(),
        "class_names": list(store.label_set.classes),
        "label_names": list(store.label_set.labels),
        "label_set": TypeAdapter(LabelSet).dump_python(store.label_set, mode="json"),
    }
    try:
        _check_folder(folder, attributes)
        with lock_folder(folder):
            remove_drafts(folder)
            with draft_beside(folder / METADATA_FILE) as draft:
                _write_group(store, draft, num_scenes, attributes)
                _move_into_place(draft, folder)
    except OSError as error:
        raise PvcapError(f"{folder}: cannot be written: {error.strerror or error}") from error


def _check_folder(folder: Path, attributes: dict[str, Any]) -> None:
    """Refuse, before any work, a folder that plainly holds something else than this export."""
    if not folder.exists():
        return
    metadata_path = folder / METADATA_FILE
    if metadata_path.exists():
        with reading(metadata_path, "a Zarr group's metadata", AttributeError):
            existing = orjson.loads(metadata_path.read_bytes()).get("attributes", {})
            is_same_export = all(existing.get(key) == value for key, value in attributes.items())
        if not is_same_export:
            raise _conflict(metadata_path)
        return
    for path in sorted(folder.iterdir()):
        may_be_leftover = path.name in (*GROUP_MEMBERS, LOCK_FILE)
        if not may_be_leftover and not path.name.startswith((".", DRAFT_PREFIX)):
            raise PvcapError(
                f"{folder}: holds {path.name}, and a Zarr group needs a folder to itself. "
                "Export to a new folder."
            )


def _conflict(path: Path) -> PvcapError:
    return PvcapError(
        f"{path}: is there already, with other contents, and was kept. Export to a new folder."
    )


def _move_into_place(draft: Path, folder: Path) -> None:
    """Move the files that the folder lacks, unless it has any that differ from the draft's."""
    for member in GROUP_MEMBERS:
        for path in (folder / member, *(folder / member).rglob("*")):
            if path.name.startswith(".") or not path.is_file():
                continue
            if file_digest(path) != file_digest(draft / path.relative_to(folder)):
                raise _conflict(path)
    names = [path.relative_to(draft) for path in draft.rglob("*") if path.is_file()]
    # Zarr reads a missing chunk as zeros. So chunks go first, then metadata from the inside out.
    names.sort(key=lambda name: (name.name == METADATA_FILE, -len(name.parts)))
    for name in names:
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).rename(folder / name)


def _write_group(store: Store, folder: Path, num_scenes: int, attributes: dict[str, Any]) -> None:
    import zarr  # on use: it is slow to import

    group = zarr.create_group(folder, zarr_format=3)
    point_offsets = np.concatenate([[0], store.scene_table.points[:num_scenes].cumsum()])
    is_present = _write_point_arrays(store, group, point_offsets)

    scenes = store.scene_table
    objects = store.object_table
    num_objects = store.first_object[num_scenes]
    columns = {
        "point_offsets": point_offsets,
        "object_offsets": store.first_object[: num_scenes + 1],
        "scenes/transform": scenes.transform[:num_scenes],
        "scenes/labelled": scenes.labelled[:num_scenes],
        "scenes/aligned": scenes.aligned[:num_scenes],
        "objects/id": objects.id[:num_objects],
        "objects/box": objects.box[:num_objects],
        "objects/class": objects.category[:num_objects],
        "objects/name": objects.name[:num_objects],
        "objects/source_scan": objects.source_scan[:num_objects],
        "objects/source_id": objects.source_id[:num_objects],
    }
    columns |= {f"present/{name}": flags for name, flags in is_present.items() if not flags.all()}
    for name, column in columns.items():
        _write_column(group, name, column)
    group.update_attributes(attributes | {"arrays": sorted([*is_present, *columns])})


def _write_point_arrays(
    store: Store, group: Any, point_offsets: np.ndarray
) -> dict[str, np.ndarray]:
    """Write every per-point array. Returns, by array, a bool for each scene: whether it has it."""
    num_scenes = len(point_offsets) - 1
    num_points = int(point_offsets[-1])
    writers: dict[str, _ChunkWriter] = {}
    is_present: dict[str, np.ndarray] = {}
    for row in track(range(num_scenes), "Exporting", num_scenes):
        scene = store[row]
        arrays = {f"points/{name}": array for name, array in scene.arrays.items()}
        arrays |= {f"extras/{name}": array for name, array in scene.extras.items()}
        for name, array in arrays.items():
            if name not in writers:
                writers[name] = _ChunkWriter(group, name, num_points, like=array)
                is_present[name] = np.zeros(num_scenes, bool)
            if not writers[name].accepts(array):
                first_scene = store.scene_table.name[is_present[name].argmax()]
                raise PvcapError(
                    f"{store.path}: {name} has another type or shape in {scene.name} than in "
                    f"{first_scene}, so one array cannot hold both. Export in another format."
                )
            writers[name].write(int(point_offsets[row]), array)
            is_present[name][row] = True
    for writer in writers.values():
        writer.finish()
    return is_present


def _write_column(group: Any, name: str, column: np.ndarray) -> None:
    """Text becomes indices into the attribute `strings`, since not every tool reads Zarr's text."""
    attributes = {}
    if column.dtype == object:
        strings = list(dict.fromkeys(column))
        index_of_string = {text: index for index, text in enumerate(strings)}
        column = np.fromiter((index_of_string[text] for text in column), np.int32, len(column))
        attributes["strings"] = strings
    writer = _ChunkWriter(group, name, len(column), like=column, attributes=attributes)
    writer.write(start=0, rows=column)
    writer.finish()


class _ChunkWriter:
    """Fills a new Zarr array from its first row to its last, compressing each chunk only once.

    Args:
        group: The Zarr group to make the array in.
        name: The array's path in the group.
        num_rows: Its length.
        like: Rows with its dtype and row shape.
        attributes: Its Zarr attributes.
    """

    def __init__(
        self,
        group: Any,
        name: str,
        num_rows: int,
        like: np.ndarray,
        attributes: dict[str, Any] | None = None,
    ) -> None:
        from zarr.codecs import ZstdCodec

        row_shape = like.shape[1:]
        row_bytes = max(like.itemsize * math.prod(row_shape), 1)
        chunk_rows = max(min(_CHUNK_BYTES // row_bytes, num_rows), 1)
        self._array = group.create_array(
            name,
            shape=(num_rows, *row_shape),
            dtype=like.dtype,
            chunks=(chunk_rows, *(max(length, 1) for length in row_shape)),
            compressors=ZstdCodec(level=_ZSTD_LEVEL, checksum=True),
            attributes=attributes,
            config={"write_empty_chunks": True},  # so that a missing chunk is always a fault
        )
        self._num_rows = num_rows
        self._chunk = np.zeros((chunk_rows, *row_shape), like.dtype)
        self._chunk_start = 0

    def accepts(self, rows: np.ndarray) -> bool:
        return rows.dtype == self._chunk.dtype and rows.shape[1:] == self._chunk.shape[1:]

    def write(self, start: int, rows: np.ndarray) -> None:
        """Write `rows` at `start`, which is past all earlier rows. Skipped rows are zero."""
        while len(rows):
            while start >= self._chunk_start + len(self._chunk):
                self._flush_chunk()
            offset = start - self._chunk_start
            count = min(len(rows), len(self._chunk) - offset)
            self._chunk[offset : offset + count] = rows[:count]
            rows = rows[count:]
            start += count

    def finish(self) -> None:
        while self._chunk_start < self._num_rows:
            self._flush_chunk()

    def _flush_chunk(self) -> None:
        stop = min(self._chunk_start + len(self._chunk), self._num_rows)
        self._array[self._chunk_start : stop] = self._chunk[: stop - self._chunk_start]
        self._chunk.fill(0)
        self._chunk_start += len(self._chunk)
