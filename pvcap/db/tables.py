"""A store's tables of scenes, objects and captions, and how each lies in a group.

A table's fields are named as its stored columns are. Shapes: S scenes, K objects.

A scene is a real scan, or a frame: a training scene that is mixed from several scans. A group is a
Zarr group, and a part is the group that holds the per-point arrays of one scan or of several
frames.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from pvcap.db.groups import Group, write_group
from pvcap.db.memory_maps import map_array
from pvcap.db.storage import Storage
from pvcap.scene import Caption, Objects

# Fields of `Caption` that are stored only if some caption's value is not the default.
_OPTIONAL_CAPTION_COLUMNS = ("supplied", "names_class", "label", "subset", "several_ids")


def text_column(values: Iterable[str]) -> np.ndarray:
    """Return `values` as a column of text, which is an array of Python strings."""
    return np.array(list(values), dtype=object)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Text is stored as indices into a list in the group's attributes."""

    def columns(self) -> dict[str, np.ndarray]:
        """Return the columns that the table has, by name."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in columns.items() if column is not None}

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Join the rows of `tables`, which must have the same columns."""
        columns = {
            name: np.concatenate([getattr(table, name) for table in tables])
            for name in tables[0].columns()
        }
        return cls(**columns)

    def as_json(self) -> dict[str, Any]:
        """Return each column's dtype, shape and values, as JSON can hold them."""
        return {
            name: [column.dtype.name, column.shape, column.ravel().tolist()]
            for name, column in self.columns().items()
        }

    @classmethod
    def from_json(cls, columns: dict[str, Any]) -> Self:
        """Make a table of the `columns` that `as_json` returned."""
        arrays = {
            name: np.array(values, dtype).reshape(shape)
            for name, (dtype, shape, values) in columns.items()
        }
        return cls(**arrays)

    def write(self, storage: Storage) -> Group:
        """Write the table to `storage`, and return its entry for the manifest."""
        writer = TableWriter()
        writer.append(self)
        return writer.write(storage)

    @classmethod
    def read(cls, storage: Storage, group: Group) -> Self:
        """Read the table that `group` holds in `storage`. Its numeric columns are read-only."""
        columns = {name: map_array(storage, group, name) for name in group.arrays}
        for name, strings in group.read_attributes(storage)["strings"].items():
            columns[name] = text_column(strings)[columns[name]]
        return cls(**columns)


@dataclass(frozen=True, eq=False)
class SceneTable(Table):
    """One row per scan or frame."""

    name: np.ndarray
    """(S,) text: the scene's name."""
    split: np.ndarray
    """(S,) text: `train`, `val` or `test`."""
    labelled: np.ndarray
    """(S,) bool: whether its objects are known."""
    aligned: np.ndarray
    """(S,) bool: whether its walls follow the axes."""
    transform: np.ndarray
    """(S, 4, 4) float64: the matrix from its file's coordinates to its own."""
    part: np.ndarray
    """(S,) int64: the number of the part that holds its points."""
    first_point: np.ndarray
    """(S,) int64: where its points start in the part's arrays."""
    points: np.ndarray
    """(S,) int64: how many points it has."""
    background_points: np.ndarray
    """(S,) int64: how many of those are walls, floor and ceiling. They come first."""
    objects: np.ndarray
    """(S,) int64: how many rows it has in the object table, which follows this table's order."""
    room: np.ndarray | None = None
    """Scans only, (S, 6) float32: the centre and sizes of the box of its points, in metres."""
    floor: np.ndarray | None = None
    """Scans only, (S, 16, 16) float32: a grid of floor heights across `room`, in metres."""
    background: np.ndarray | None = None
    """Frames only, (S,) int64: the database's row of the scan whose walls and floor it has."""
    patched: np.ndarray | None = None
    """Frames only, (S,) bool: whether the holes in those walls and that floor are patched."""
    kept: np.ndarray | None = None
    """Frames that keep their scan's objects, (S,) int64: how many it keeps. They come first."""


@dataclass(frozen=True, eq=False)
class ObjectTable(Table):
    """One row per object."""

    id: np.ndarray
    """(K,) int32: the object's id in its scene."""
    box: np.ndarray
    """(K, 6) float32: the centre and sizes of its box, in metres."""
    category: np.ndarray
    """(K,) int32: its class, as an index into the label set's `classes`."""
    name: np.ndarray
    """(K,) text: its raw name, such as 'office chair'."""
    source_scan: np.ndarray
    """(K,) text: the name of the scan that it came from."""
    source_id: np.ndarray
    """(K,) int32: its id in that scan."""
    first_point: np.ndarray
    """(K,) int64: where its points start in the part's arrays."""
    points: np.ndarray
    """(K,) int64: how many points it has."""
    lift: np.ndarray | None = None
    """Scans only, (K,) float32: the metres from the floor under it to the bottom of its box."""
    source_row: np.ndarray | None = None
    """Frames only, (K,) int64: its row in the database's object table."""
    shift: np.ndarray | None = None
    """Frames only, (K, 3) float32: what was added to its points, after turning and scaling."""
    yaw: np.ndarray | None = None
    """Frames with turned objects, (K,) float32: its turn about the z axis, in radians."""
    scale: np.ndarray | None = None
    """Frames with turned objects, (K,) float32: the factor by which it was scaled."""

    def to_objects(self, rows: slice, captions: Sequence[Caption] = ()) -> Objects:
        """Copy these `rows` into the `Objects` of a scene that has these `captions`."""
        return Objects(
            ids=self.id[rows].copy(),
            boxes=self.box[rows].copy(),
            classes=self.category[rows].copy(),
            names=tuple(self.name[rows]),
            source=tuple(zip(self.source_scan[rows], self.source_id[rows].tolist(), strict=True)),
            caption_table=tuple(captions),
        )


class TableWriter:
    """Gathers a table's rows as the bytes that it will store, and so in the least memory."""

    def __init__(self) -> None:
        self._column_bytes: dict[str, bytearray] = defaultdict(bytearray)
        self._latest_rows: dict[str, np.ndarray] = {}  # for each column's dtype and row shape
        self._string_indices: dict[str, dict[str, int]] = defaultdict(dict)

    def append(self, table: Table) -> None:
        """Add the rows of `table`."""
        for name, column in table.columns().items():
            if column.dtype == object:
                index_of_string = self._string_indices[name]
                indices = [
                    index_of_string.setdefault(text, len(index_of_string)) for text in column
                ]
                column = np.array(indices, np.int32)
            self._column_bytes[name] += column.tobytes()
            self._latest_rows[name] = column

    def write(self, storage: Storage) -> Group:
        """Write the rows to `storage`, let go of them, and return the entry for the manifest."""
        arrays = {}
        for name, rows in self._latest_rows.items():
            values = np.frombuffer(self._column_bytes.pop(name), rows.dtype)
            arrays[name] = values.reshape(-1, *rows.shape[1:])
        strings = {name: list(indices) for name, indices in self._string_indices.items()}
        return write_group(storage, "tables", arrays, attributes={"strings": strings})


def write_captions(storage: Storage, captions: Sequence[Caption]) -> Group:
    """Write one part's `captions` to `storage`, as a group's attributes, and return its entry."""
    column_values = zip(*captions, strict=True)
    columns: dict[str, Any] = dict(zip(Caption._fields, column_values, strict=True))
    columns["tokens"] = [" ".join(tokens) for tokens in columns["tokens"]]
    for name in _OPTIONAL_CAPTION_COLUMNS:
        if set(columns[name]) == {Caption._field_defaults[name]}:
            del columns[name]
    return write_group(storage, "captions", arrays={}, attributes=columns)


def read_captions(storage: Storage, group: Group) -> list[Caption]:
    """Read the captions that `group` holds in `storage`."""
    columns = group.read_attributes(storage)
    columns["tokens"] = [tuple(tokens.split()) for tokens in columns["tokens"]]
    for name in _OPTIONAL_CAPTION_COLUMNS:
        columns.setdefault(name, [Caption._field_defaults[name]] * len(columns["tokens"]))
    columns["supplied"] = map(tuple, columns["supplied"])
    columns["several_ids"] = map(tuple, columns["several_ids"])
    rows = zip(*(columns[name] for name in Caption._fields), strict=True)
    return [Caption._make(row) for row in rows]
