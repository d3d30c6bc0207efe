"""Reading a database or a frame store."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.db.crop import EXTRA, crop, uncrop
from pvcap.db.manifest import read_manifest
from pvcap.db.mapping import map_array, release, resident_file_bytes
from pvcap.db.placements import NO_BACKGROUND, Layout, assemble
from pvcap.db.storage import Location, as_given, is_url, storage_at
from pvcap.db.tables import ObjectTable, SceneTable, read_captions
from pvcap.errors import PvcapError
from pvcap.io.datasets.folder import GENERATED_NOTE
from pvcap.room import Room
from pvcap.scene import SPLITS, Caption, Objects, Scene

_MOST_MAPS, _MOST_ROOMS = 10_000, 2_000  # per store. A room has 9, and a process may have 65,530
_MOST_RESIDENT = 400 << 20  # bytes


def open_store(path: Location, database: Location | None = None) -> "Store":
    """Open a database or a frame store, in a folder or at an fsspec URL.

    A store of layouts alone needs its database. Name it if the two no longer lie as they did.
    """
    return Store(path, database)


class NoSuchScene(PvcapError, KeyError, IndexError):
    __str__ = Exception.__str__  # KeyError's would quote the message


class Store:
    """A sequence of scenes, by position or by name. Each read gives fresh, writable arrays."""

    def __init__(self, path: Location, database: Location | None = None) -> None:
        self.path, self.storage = as_given(path), storage_at(path)
        self.manifest = read_manifest(self.storage)
        self.label_set = self.manifest.label_set
        self._database_path = str(storage_at(database)) if database else None
        self.scene_table = SceneTable.read(self.storage, self.manifest.scenes)
        self.object_table = ObjectTable.read(self.storage, self.manifest.objects)
        self.first_object = np.concatenate([[0], self.scene_table.objects.cumsum()])
        self._maps: dict[tuple[int, str], np.ndarray] = {}
        self._rooms: dict[int, Room] = {}
        self._used: dict[int, np.ndarray] = {}
        self._resident = resident_file_bytes()
        self._last_captions: tuple[int, list[Caption]] = -1, []

    def __len__(self) -> int:
        return len(self.scene_table.name)

    def __iter__(self) -> Iterator[Scene]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, {self.manifest.kind}, {len(self):,} scenes)"

    def __reduce__(self) -> tuple[Callable[..., "Store"], tuple[Any, ...]]:
        """Travel to a worker as a path, which the worker opens and checks only once."""
        groups = tuple(group.path for group in self.manifest.captions.values())
        return _reopen, (str(self.storage), self._database_path, self.fingerprint, groups)

    def __getitem__(self, key: int | str) -> Scene:
        """A scan's points come in its file's order."""
        return self.read(key)

    def read(self, key: int | str, ordered: bool = True) -> Scene:
        """Unless `ordered`, each object's points lie together, which is quicker."""
        row = self.row(key)
        table = self.scene_table
        part, first, points = table.part[row], table.first_point[row], table.points[row]
        if names := self.manifest.parts[part].arrays:
            arrays = {name: self.array(part, name)[first : first + points] for name in names}
            arrays = uncrop({n: a for n, a in arrays.items() if ordered or n != "vertex"})
        else:
            db = self.database
            arrays = assemble(db, self.layout(row), "", db.pasteable_arrays).arrays
            if len(arrays["xyz"]) != points:
                raise PvcapError(
                    f"{self.path}: was mixed before {db.path} was rebuilt with other patches. "
                    "Run `pvcap-mix build` again."
                )
            db.release_pages()
        self.release_pages()
        return self._scene(
            table.name[row],
            arrays,
            self.objects(row),
            split=table.split[row],
            labelled=bool(table.labelled[row]),
            aligned=bool(table.aligned[row]),
            transform=table.transform[row].copy(),
        )

    def refreshed(self) -> "Store":
        """The same scenes, with the captions that the store has now."""
        return _open_same(str(self.storage), self._database_path, self.fingerprint)

    @property
    def names(self) -> list[str]:
        return self.scene_table.name.tolist()

    @property
    def is_generated(self) -> bool:
        """Whether its rooms are the simulator's."""
        return GENERATED_NOTE in self.manifest.notes

    @cached_property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    def split(self, name: str) -> list[int]:
        """The positions of the scenes in `train`, `val` or `test`."""
        if name not in SPLITS:
            raise PvcapError(f"There is no split '{name}'. Choose from {', '.join(SPLITS)}.")
        return np.flatnonzero(self.scene_table.split == name).tolist()

    def checksum(self, row: int) -> str:
        """Tells one scan from every other, whatever their names and whichever database."""
        return Path(self.manifest.parts[self.scene_table.part[row]].path).name

    def objects(self, key: int | str) -> Objects:
        """A scene's objects and captions, without reading its points."""
        row = self.row(key)
        part, name = int(self.scene_table.part[row]), self.scene_table.name[row]
        cached_part, rows = self._last_captions
        if cached_part != part:
            group = self.manifest.captions.get(part)
            rows = read_captions(self.storage, group) if group else []
            self._last_captions = part, rows
        captions = [caption for caption in rows if caption.scene == name]
        return _objects(self.object_table, self._object_rows(row), captions)

    def layout(self, key: int | str) -> Layout:
        """A frame's placements."""
        row, scenes, objects = self.row(key), self.scene_table, self.object_table
        if scenes.background is None or objects.source_row is None or objects.shift is None:
            raise PvcapError(f"{self.path}: is a database, and only frames have layouts")
        kept = 0 if scenes.kept is None else scenes.kept[row]
        rows = slice(self.first_object[row] + kept, self.first_object[row + 1])
        return Layout(
            int(scenes.background[row]),
            objects.source_row[rows].copy(),
            objects.shift[rows].copy(),
            None if objects.yaw is None else objects.yaw[rows].copy(),
            None if objects.scale is None else objects.scale[rows].copy(),
            patched=scenes.patched is not None and bool(scenes.patched[row]),
            furnished=scenes.kept is not None,
        )

    def assemble(
        self, layout: Layout, name: str, first_id: int = 0, sentences: bool = True
    ) -> Scene:
        """The frame that `layout` makes of this database's rooms and objects.

        It is quicker without `sentences`: those of the scan's own objects that are still true.
        """
        frame = assemble(self, layout, name, self.pasteable_arrays, first_id)
        scan, captions = layout.background, frame.true_captions() if sentences else ()
        objects = _objects(frame.objects, slice(None), captions)
        aligned = scan == NO_BACKGROUND or bool(self.scene_table.aligned[scan])
        self.release_pages()
        return self._scene(name, frame.arrays, objects, aligned=aligned)

    def room(self, row: int) -> Room:
        """A scan's outline, walls and supports. A database of format 1 has them measured now."""
        if (room := self._rooms.get(row)) is None:
            if len(self._rooms) >= _MOST_ROOMS:
                for array in self._rooms.pop(next(iter(self._rooms))):
                    self._used.pop(id(array), None)
            if self.manifest.rooms:
                group = self.manifest.rooms[self.scene_table.part[row]]
                room = Room(*(map_array(self.storage, group, name) for name in Room._fields))
            else:
                room = crop(self[row]).room(self.label_set)
            self._rooms[row] = room
        if self.manifest.rooms:
            self._used |= {id(array): array for array in (room.blocked, room.patch, room.donors)}
        return room

    def poses(self, row: int) -> tuple[np.ndarray, ...]:
        """The `poses` and `tops` of a scan's room, without reading the rest of it."""
        if not self.manifest.rooms:
            return self.room(row).poses, self.room(row).tops
        group = self.manifest.rooms[self.scene_table.part[row]]
        return tuple(map_array(self.storage, group, name).copy() for name in ("poses", "tops"))

    def release_pages(self) -> None:
        """Bound the resident size, however large the store: mapped pages count towards it."""
        if self._is_large and resident_file_bytes() > self._resident + _MOST_RESIDENT:
            while self._used:
                release(self._used.popitem()[1])
            self._resident = resident_file_bytes()

    @cached_property
    def _is_large(self) -> bool:
        return sum(group.size for group in self.manifest.groups) > _MOST_RESIDENT

    @cached_property
    def database(self) -> "Store":
        """The database that these frames were mixed from."""
        if self.manifest.database is None:
            return self
        path = self._database_path or self.manifest.database.path
        if not is_url(path):
            path = str(Path(str(self.storage), path).resolve())
        if not storage_at(path).exists():
            raise PvcapError(f"{self.path}: needs its database, which is no longer at {path}")
        db = open_store(path)
        self.check_source(db)
        return db

    def check_source(self, db: "Store") -> None:
        """Refuse frames from any other database: their objects could be this one's val split."""
        if self.manifest.database is None:
            raise PvcapError(f"{self.path}: is a database, not a frame store")
        if self.manifest.database.fingerprint != db.fingerprint:
            raise PvcapError(
                f"{self.path}: was not mixed from {db.path} as it is now. "
                "Run `pvcap-mix build` again."
            )

    def require_database(self) -> None:
        if self.manifest.kind != "database":
            raise PvcapError(f"{self.path}: is a frame store, not a database")

    def require_points(self) -> None:
        if not self.scene_table.points.any():
            raise PvcapError(f"{self.path}: has boxes and no points, so it serves only for scoring")

    def array(self, part: int, name: str) -> np.ndarray:
        """One of a part's arrays, mapped and read-only."""
        if (array := self._maps.get((part, name))) is None:
            if len(self._maps) >= _MOST_MAPS:
                self._used.pop(id(self._maps.pop(next(iter(self._maps)))), None)
            array = self._maps[part, name] = map_array(
                self.storage, self.manifest.parts[part], name
            )
        self._used[id(array)] = array
        return array

    @cached_property
    def part_of_object(self) -> np.ndarray:
        return self.scene_table.part.repeat(self.scene_table.objects)

    @cached_property
    def training_part(self) -> int:
        """One that has every pasteable array."""
        return int(self.scene_table.part[self.split("train")[0]])

    @cached_property
    def pasteable_arrays(self) -> list[str]:
        """The per-point arrays that every training scan has, and so every frame."""
        parts = self.scene_table.part[self.split("train")]
        shared = set.intersection(*(set(self.manifest.parts[part].arrays) for part in parts))
        return sorted(shared - {"instance", "vertex"})

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def row(self, key: int | str) -> int:
        """A scene's position."""
        row = self._rows.get(key, len(self)) if isinstance(key, str) else operator.index(key)
        if not -len(self) <= row < len(self):
            raise NoSuchScene(f"{self.path}: has no scene {key!r} among its {len(self):,}")
        return row % len(self)

    def _object_rows(self, row: int) -> slice:
        return slice(self.first_object[row], self.first_object[row + 1])

    def _scene(
        self, name: str, arrays: dict[str, np.ndarray], objects: Objects, **facts: Any
    ) -> Scene:
        return Scene(
            name,
            arrays["xyz"],
            arrays.get("rgb"),
            arrays.get("normal"),
            arrays["instance"],
            arrays["semantic"],
            objects,
            {key.removeprefix(EXTRA): arrays[key] for key in arrays if key.startswith(EXTRA)},
            self.label_set,
            **facts,
        )


def _objects(table: ObjectTable, rows: slice, captions: Sequence[Caption] = ()) -> Objects:
    return Objects(
        table.id[rows].copy(),
        table.box[rows].copy(),
        table.category[rows].copy(),
        tuple(table.name[rows]),
        tuple(zip(table.source_scan[rows], table.source_id[rows].tolist(), strict=True)),
        tuple(captions),
    )


@lru_cache(maxsize=4)
def _reopen(root: str, database: str | None, fingerprint: str, _captions: object) -> Store:
    return _open_same(root, database, fingerprint)


def _open_same(root: str, database: str | None, fingerprint: str) -> Store:
    store = Store(root, database)
    if store.fingerprint != fingerprint:
        raise PvcapError(f"{root}: was rebuilt while it was open")
    return store
