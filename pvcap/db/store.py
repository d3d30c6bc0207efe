"""Reading a database or a frame store.

A database holds real scans. A frame store holds frames: training scenes that are mixed from a
database's rooms and objects. A frame's layout says which objects go where, and a store of layouts
alone puts the points together when they are read. A part is the stored per-point arrays of one
scan, or of several frames. A patch is the new points that fill the holes in a room's walls and
floor.
"""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.db.array_cache import ArrayCache
from pvcap.db.assembly import assemble_frame
from pvcap.db.manifest import read_manifest
from pvcap.db.memory_maps import map_array
from pvcap.db.packing import EXTRA_PREFIX, VERTEX_ARRAY, pack_scene, unpack_arrays
from pvcap.db.placements import NO_BACKGROUND, FrameLayout
from pvcap.db.storage import Location, is_url, parse_location, storage_at
from pvcap.db.tables import ObjectTable, SceneTable, read_captions
from pvcap.errors import PvcapError
from pvcap.room import Room
from pvcap.scene import SPLITS, Caption, Objects, Scene


def open_store(path: Location, database: Location | None = None) -> "Store":
    """Open a database or a frame store.

    Args:
        path: The store's folder, or an fsspec URL.
        database: For a store of layouts alone, where its database is, if either of them has moved.

    Raises:
        PvcapError: If there is no finished store there, or its manifest or tables are damaged.
    """
    return Store(path, database)


class NoSuchScene(PvcapError, KeyError, IndexError):
    """A store has no scene with that name or position."""

    __str__ = Exception.__str__  # KeyError's would quote the message


class Store:
    """A sequence of scenes, by position or by name. Each read gives fresh, writable arrays.

    Args:
        path: The store's folder, or an fsspec URL.
        database: As in `open_store`.

    Attributes:
        path: The store's location, as it was given.
        storage: Its files.
        manifest: The list of its parts, tables and captions, with their checksums.
        label_set: The labels and classes of its S scenes.
        scene_table: One row for each scene. A scene's position is its row.
        object_table: One row for each object, scene after scene.
        first_object: (S + 1,) int64: where each scene's objects start in `object_table`.
        cache: Its per-point arrays, as read-only memory maps.
    """

    def __init__(self, path: Location, database: Location | None = None) -> None:
        self.path = parse_location(path)
        self.storage = storage_at(path)
        self.manifest = read_manifest(self.storage)
        self.label_set = self.manifest.label_set
        self.scene_table = SceneTable.read(self.storage, self.manifest.scenes)
        self.object_table = ObjectTable.read(self.storage, self.manifest.objects)
        self.first_object = np.concatenate([[0], self.scene_table.objects.cumsum()])
        self.cache = ArrayCache(self.storage, self.manifest)
        self._database_path = str(storage_at(database)) if database else None
        self._last_part_and_captions: tuple[int, list[Caption]] = (-1, [])

    def __len__(self) -> int:
        return len(self.scene_table.name)

    def __iter__(self) -> Iterator[Scene]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._row_by_name

    def __getitem__(self, key: int | str) -> Scene:
        """Read the scene with this position or name. A scan's points are in its file's order."""
        return self.read(key)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, {self.manifest.kind}, {len(self):,} scenes)"

    def __reduce__(self) -> tuple[Callable[..., "Store"], tuple[Any, ...]]:
        """Travel to a worker as a path, which the worker opens and checks only once."""
        caption_groups = tuple(group.path for group in self.manifest.captions.values())
        arguments = (str(self.storage), self._database_path, self.fingerprint, caption_groups)
        return _unpickle_store, arguments

    @property
    def names(self) -> list[str]:
        """The scenes' names, in order."""
        return self.scene_table.name.tolist()

    @property
    def is_generated(self) -> bool:
        """Whether the scenes are simulated rooms, and not real scans."""
        from pvcap.io.datasets.generated import GENERATED_NOTE  # on use: reading needs no `io`

        return GENERATED_NOTE in self.manifest.notes

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of the points, objects, classes and splits, but not of the captions."""
        return self.manifest.fingerprint

    def row(self, key: int | str) -> int:
        """Return the position of the scene that `key` names or counts to, from either end."""
        row = self._row_by_name.get(key, len(self)) if isinstance(key, str) else operator.index(key)
        if not -len(self) <= row < len(self):
            raise NoSuchScene(f"{self.path}: has no scene {key!r} among its {len(self):,}")
        return row % len(self)

    def split(self, name: str) -> list[int]:
        """Return the positions of the scenes in the split `name`: `train`, `val` or `test`."""
        if name not in SPLITS:
            raise PvcapError(f"There is no split '{name}'. Choose from {', '.join(SPLITS)}.")
        return np.flatnonzero(self.scene_table.split == name).tolist()

    def checksum(self, row: int) -> str:
        """Return a checksum that tells the scan in this `row` from every other, in any database."""
        return Path(self.manifest.parts[self.scene_table.part[row]].path).name

    def read(self, key: int | str, ordered: bool = True) -> Scene:
        """Read one scene.

        Args:
            key: Its position or name.
            ordered: Whether a scan's points come in its file's order. Otherwise each object's
                points lie together, which is quicker.
        """
        row = self.row(key)
        table = self.scene_table
        part = table.part[row]
        array_names = self.manifest.parts[part].arrays
        if array_names:
            points = slice(table.first_point[row], table.first_point[row] + table.points[row])
            arrays = {name: self.cache.array(part, name)[points] for name in array_names}
            if not ordered:
                arrays.pop(VERTEX_ARRAY, None)
            arrays = unpack_arrays(arrays)
        else:
            arrays = self._assemble_stored_layout(row)
        self.cache.release_pages()
        return self._make_scene(
            table.name[row],
            arrays,
            self.objects(row),
            split=table.split[row],
            labelled=bool(table.labelled[row]),
            aligned=bool(table.aligned[row]),
            transform=table.transform[row].copy(),
        )

    def objects(self, key: int | str) -> Objects:
        """Read the objects and captions of the scene with this `key`, without its points."""
        row = self.row(key)
        part = int(self.scene_table.part[row])
        cached_part, part_captions = self._last_part_and_captions
        if cached_part != part:
            group = self.manifest.captions.get(part)
            part_captions = read_captions(self.storage, group) if group else []
            self._last_part_and_captions = (part, part_captions)
        name = self.scene_table.name[row]
        captions = [caption for caption in part_captions if caption.scene == name]
        object_rows = slice(self.first_object[row], self.first_object[row + 1])
        return self.object_table.to_objects(object_rows, captions)

    def layout(self, key: int | str) -> FrameLayout:
        """Return the placements of the frame with this `key`. A database has none."""
        row = self.row(key)
        scenes = self.scene_table
        objects = self.object_table
        if scenes.background is None or objects.source_row is None or objects.shift is None:
            raise PvcapError(f"{self.path}: is a database, and only frames have layouts")
        num_kept = 0 if scenes.kept is None else scenes.kept[row]
        pasted = slice(self.first_object[row] + num_kept, self.first_object[row + 1])
        return FrameLayout(
            background=int(scenes.background[row]),
            rows=objects.source_row[pasted].copy(),
            shifts=objects.shift[pasted].copy(),
            yaws=None if objects.yaw is None else objects.yaw[pasted].copy(),
            scales=None if objects.scale is None else objects.scale[pasted].copy(),
            patched=scenes.patched is not None and bool(scenes.patched[row]),
            furnished=scenes.kept is not None,
        )

    def assemble(
        self, layout: FrameLayout, name: str, first_id: int = 0, sentences: bool = True
    ) -> Scene:
        """Make a frame of this database's rooms and objects.

        Args:
            layout: The frame's placements.
            name: The frame's name.
            first_id: The id of the first pasted object, unless the scan keeps its own objects.
            sentences: Whether to keep those of the scan's captions that are still true. It is
                quicker without.
        """
        frame = assemble_frame(self, layout, name, self.pasteable_arrays, first_id)
        captions = frame.true_captions() if sentences else ()
        objects = frame.objects.to_objects(slice(None), captions)
        scan = layout.background
        aligned = scan == NO_BACKGROUND or bool(self.scene_table.aligned[scan])
        self.cache.release_pages()
        return self._make_scene(name, frame.arrays, objects, aligned=aligned)

    def room(self, row: int) -> Room:
        """Return the outline, walls and supports of the scan in this `row`."""
        part = int(self.scene_table.part[row])
        return self.cache.room(part, lambda: pack_scene(self[row]).measure_room(self.label_set))

    def poses(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return only the `poses` and `tops` (height maps) of the `room` of the scan at `row`."""
        if not self.manifest.rooms:
            room = self.room(row)
            return room.poses, room.tops
        group = self.manifest.rooms[self.scene_table.part[row]]
        poses = map_array(self.storage, group, "poses").copy()
        tops = map_array(self.storage, group, "tops").copy()
        return poses, tops

    def reopen(self) -> "Store":
        """Open the same scenes again, with the captions that the store has now."""
        return _open_unchanged(str(self.storage), self._database_path, self.fingerprint)

    @cached_property
    def database(self) -> "Store":
        """The database that these frames were mixed from. A database gives itself."""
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
        """Refuse frames from any database but `db`: their objects could be in its val split."""
        if self.manifest.database is None:
            raise PvcapError(f"{self.path}: is a database, not a frame store")
        if self.manifest.database.fingerprint != db.fingerprint:
            raise PvcapError(
                f"{self.path}: was not mixed from {db.path} as it is now. "
                "Run `pvcap-mix build` again."
            )

    def require_database(self) -> None:
        """Raise a `PvcapError` if this is a frame store."""
        if self.manifest.kind != "database":
            raise PvcapError(f"{self.path}: is a frame store, not a database")

    def require_points(self) -> None:
        """Raise a `PvcapError` if this is a database of boxes alone."""
        if not self.scene_table.points.any():
            raise PvcapError(f"{self.path}: has boxes and no points, so it serves only for scoring")

    @cached_property
    def part_of_object(self) -> np.ndarray:
        """For each row of `object_table`, the number of the part that holds its points."""
        return self.scene_table.part.repeat(self.scene_table.objects)

    @cached_property
    def training_part(self) -> int:
        """The part of the first training scan, which has every pasteable array."""
        return int(self.scene_table.part[self.split("train")[0]])

    @cached_property
    def pasteable_arrays(self) -> list[str]:
        """The names of the per-point arrays that every training scan has, and so every frame."""
        parts = self.scene_table.part[self.split("train")]
        shared = set.intersection(*(set(self.manifest.parts[part].arrays) for part in parts))
        return sorted(shared - {"instance", VERTEX_ARRAY})

    @cached_property
    def _row_by_name(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def _assemble_stored_layout(self, row: int) -> dict[str, np.ndarray]:
        """The per-point arrays of a frame that is stored without its points."""
        db = self.database
        layout = self.layout(row)
        arrays = assemble_frame(db, layout, name="", array_names=db.pasteable_arrays).arrays
        if len(arrays["xyz"]) != self.scene_table.points[row]:
            raise PvcapError(
                f"{self.path}: was mixed before {db.path} was rebuilt with other patches. "
                "Run `pvcap-mix build` again."
            )
        db.cache.release_pages()
        return arrays

    def _make_scene(
        self, name: str, arrays: dict[str, np.ndarray], objects: Objects, **other_fields: Any
    ) -> Scene:
        extras = {
            array_name.removeprefix(EXTRA_PREFIX): array
            for array_name, array in arrays.items()
            if array_name.startswith(EXTRA_PREFIX)
        }
        return Scene(
            name=name,
            xyz=arrays["xyz"],
            rgb=arrays.get("rgb"),
            normal=arrays.get("normal"),
            instance=arrays["instance"],
            semantic=arrays["semantic"],
            objects=objects,
            extras=extras,
            label_set=self.label_set,
            **other_fields,
        )


@lru_cache(maxsize=4)
def _unpickle_store(
    location: str, database: str | None, fingerprint: str, _caption_groups: object
) -> Store:
    """The caption groups are only part of the cache's key, so that new captions are seen."""
    return _open_unchanged(location, database, fingerprint)


def _open_unchanged(location: str, database: str | None, fingerprint: str) -> Store:
    store = Store(location, database)
    if store.fingerprint != fingerprint:
        raise PvcapError(f"{location}: was rebuilt while it was open")
    return store
