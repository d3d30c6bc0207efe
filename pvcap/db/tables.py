"""A store's tables of scenes, objects and captions, and how each lies in a group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from pvcap.db.groups import Group, write_group
from pvcap.db.mapping import map_array
from pvcap.db.storage import Storage
from pvcap.scene import Caption

_OPTIONAL = ("supplied", "names_class", "label")  # stored only if some row needs them


def strings(values: Iterable[str]) -> np.ndarray:
    """A column of text."""
    return np.array(list(values), dtype=object)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Text is stored as indices into a list in the attributes."""

    def columns(self) -> dict[str, np.ndarray]:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in columns.items() if column is not None}

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        names = tables[0].columns()
        return cls(**{name: np.concatenate([getattr(t, name) for t in tables]) for name in names})

    def as_json(self) -> dict[str, Any]:
        columns = self.columns().items()
        return {name: [c.dtype.name, c.shape, c.ravel().tolist()] for name, c in columns}

    @classmethod
    def from_json(cls, columns: dict[str, Any]) -> Self:
        return cls(
            **{
                name: np.array(values, dtype).reshape(shape)
                for name, (dtype, shape, values) in columns.items()
            }
        )

    def write(self, root: Storage) -> Group:
        writer = TableWriter()
        writer.append(self)
        return writer.write(root)

    @classmethod
    def read(cls, root: Storage, group: Group) -> Self:
        columns = {name: map_array(root, group, name) for name in group.arrays}
        for name, texts in group.attributes(root)["strings"].items():
            columns[name] = strings(texts)[columns[name]]
        return cls(**columns)


@dataclass(frozen=True, eq=False)
class SceneTable(Table):
    """One row per scan or frame."""

    name: np.ndarray
    split: np.ndarray
    labelled: np.ndarray
    aligned: np.ndarray
    transform: np.ndarray
    part: np.ndarray
    first_point: np.ndarray
    """Where its points start in the part's arrays."""
    points: np.ndarray
    background_points: np.ndarray
    """How many of them are walls, floor and ceiling. They come first."""
    objects: np.ndarray
    """How many rows it has in the object table, which follows the order of this one."""
    room: np.ndarray | None = None
    """Scans only: the box of all its points."""
    floor: np.ndarray | None = None
    """Scans only: a grid of floor heights across `room`."""
    background: np.ndarray | None = None
    """Frames only: the row, in the database, of the scan whose walls and floor it has."""
    patched: np.ndarray | None = None
    """Frames only: whether the holes in those are patched."""
    kept: np.ndarray | None = None
    """Frames that keep their scan's own objects: how many those are. They come first."""


@dataclass(frozen=True, eq=False)
class ObjectTable(Table):
    """One row per object."""

    id: np.ndarray
    box: np.ndarray
    category: np.ndarray
    name: np.ndarray
    source_scan: np.ndarray
    source_id: np.ndarray
    first_point: np.ndarray
    """Where its points start in the part's arrays."""
    points: np.ndarray
    lift: np.ndarray | None = None
    """Scans only: the height of its box's bottom above the floor under it."""
    source_row: np.ndarray | None = None
    """Frames only: its row in the database's object table."""
    shift: np.ndarray | None = None
    """Frames only: what was added to its points, after they were turned and scaled."""
    yaw: np.ndarray | None = None
    """Frames only: the radians by which they were turned about the z axis, if any were."""
    scale: np.ndarray | None = None


class TableWriter:
    """Gathers a table's rows as the bytes that it will store, and so in the least memory."""

    def __init__(self) -> None:
        self._bytes: dict[str, bytearray] = defaultdict(bytearray)
        self._like: dict[str, np.ndarray] = {}
        self._codes: dict[str, dict[str, int]] = defaultdict(dict)

    def append(self, table: Table) -> None:
        for name, column in table.columns().items():
            if column.dtype == object:
                codes = self._codes[name]
                column = np.array([codes.setdefault(text, len(codes)) for text in column], np.int32)
            self._bytes[name] += column.tobytes()
            self._like[name] = column

    def write(self, root: Storage) -> Group:
        """Write the rows, and let go of them."""
        arrays = {
            name: np.frombuffer(self._bytes.pop(name), like.dtype).reshape(-1, *like.shape[1:])
            for name, like in self._like.items()
        }
        texts = {name: list(codes) for name, codes in self._codes.items()}
        return write_group(root, "tables", arrays, {"strings": texts})


def write_captions(root: Storage, captions: Sequence[Caption]) -> Group:
    columns: dict[str, Any] = dict(zip(Caption._fields, zip(*captions, strict=True), strict=True))
    columns["tokens"] = [" ".join(tokens) for tokens in columns["tokens"]]
    for name in _OPTIONAL:
        if set(columns[name]) == {Caption._field_defaults[name]}:
            del columns[name]
    return write_group(root, "captions", {}, columns)


def read_captions(root: Storage, group: Group) -> list[Caption]:
    columns = group.attributes(root)
    columns["tokens"] = [tuple(tokens.split()) for tokens in columns["tokens"]]
    for name in _OPTIONAL:
        columns.setdefault(name, [Caption._field_defaults[name]] * len(columns["tokens"]))
    columns["supplied"] = map(tuple, columns["supplied"])
    return list(map(Caption, *(columns[name] for name in Caption._fields)))
