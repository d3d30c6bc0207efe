"""A store's tables of scenes, objects and captions, and how each lies in a group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from pvcap.db.groups import Group, write_group
from pvcap.db.mapping import map_array
from pvcap.scene import Caption


def strings(values: Iterable[str]) -> np.ndarray:
    """A column of text."""
    return np.array(list(values), dtype=object)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Text is stored as indices into a list in the attributes."""

    def _columns(self) -> dict[str, np.ndarray]:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in columns.items() if column is not None}

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        names = tables[0]._columns()
        return cls(**{name: np.concatenate([getattr(t, name) for t in tables]) for name in names})

    def write(self, root: Path) -> Group:
        arrays, texts = self._columns(), {}
        for name, column in arrays.items():
            if column.dtype == object:
                codes = {text: code for code, text in enumerate(dict.fromkeys(column))}
                arrays[name] = np.fromiter(map(codes.get, column), np.int32, len(column))
                texts[name] = list(codes)
        return write_group(root, "tables", arrays, {"strings": texts})

    @classmethod
    def read(cls, root: Path, group: Group) -> Self:
        columns = {name: map_array(root, group, name).copy() for name in group.arrays}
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
    """Frames only: what was added to its points."""


def write_captions(root: Path, captions: Sequence[Caption]) -> Group:
    columns: dict[str, Any] = dict(zip(Caption._fields, zip(*captions, strict=True), strict=True))
    columns["tokens"] = [" ".join(tokens) for tokens in columns["tokens"]]
    return write_group(root, "captions", {}, columns)


def read_captions(root: Path, group: Group) -> list[Caption]:
    columns = group.attributes(root)
    columns["tokens"] = [tuple(tokens.split()) for tokens in columns["tokens"]]
    return list(map(Caption, *(columns[name] for name in Caption._fields)))
