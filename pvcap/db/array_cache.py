"""The arrays that an open store has mapped, and the bound on the memory that they take.

A part is a stored group of per-point arrays: those of one scan, or of several mixed scenes. A
`Room` is a scan's measured geometry, as a tuple of arrays.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pvcap.db.manifest import Manifest
from pvcap.db.memory_maps import map_array, release_array_pages, resident_file_bytes
from pvcap.db.storage import Storage
from pvcap.room import Room

# Limits for each store. A room takes 9 memory maps, and Linux by default allows a process 65,530.
_MAX_MAPPED_ARRAYS = 10_000
_MAX_CACHED_ROOMS = 2_000
_MAX_RESIDENT_BYTES = 400 << 20  # of growth since the last release of pages


class ArrayCache:
    """Maps a store's arrays on first use, and drops the oldest when there are too many.

    Args:
        storage: The store's files.
        manifest: The store's list of its parts and rooms.
    """

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self._storage = storage
        self._manifest = manifest
        self._arrays: dict[tuple[int, str], np.ndarray] = {}
        self._rooms: dict[int, Room] = {}
        self._used_since_release: dict[int, np.ndarray] = {}  # by each array's `id`
        self._resident_bytes_at_release = resident_file_bytes()

    def array(self, part: int, name: str) -> np.ndarray:
        """Return the per-point array called `name` of the part numbered `part`, read-only."""
        array = self._arrays.get((part, name))
        if array is None:
            if len(self._arrays) >= _MAX_MAPPED_ARRAYS:
                oldest = self._arrays.pop(next(iter(self._arrays)))
                self._used_since_release.pop(id(oldest), None)
            array = map_array(self._storage, self._manifest.parts[part], name)
            self._arrays[part, name] = array
        self._used_since_release[id(array)] = array
        return array

    def room(self, part: int, measure: Callable[[], Room]) -> Room:
        """Return the room of one of a database's scans.

        Args:
            part: The number of the scan's part.
            measure: Computes the room, for a database of format 1, which stores none.
        """
        room = self._rooms.get(part)
        if room is None:
            if len(self._rooms) >= _MAX_CACHED_ROOMS:
                for array in self._rooms.pop(next(iter(self._rooms))):
                    self._used_since_release.pop(id(array), None)
            if self._manifest.rooms:
                group = self._manifest.rooms[part]
                room = Room(*(map_array(self._storage, group, name) for name in Room._fields))
            else:
                room = measure()
            self._rooms[part] = room
        if self._manifest.rooms:
            for large_array in (room.blocked, room.patch, room.donors):
                self._used_since_release[id(large_array)] = large_array
        return room

    def release_pages(self) -> None:
        """Bound the resident size, however large the store: mapped pages count towards it."""
        if not self._is_large:
            return
        if resident_file_bytes() > self._resident_bytes_at_release + _MAX_RESIDENT_BYTES:
            while self._used_since_release:
                _, array = self._used_since_release.popitem()
                release_array_pages(array)
            self._resident_bytes_at_release = resident_file_bytes()

    @cached_property
    def _is_large(self) -> bool:
        return sum(group.size for group in self._manifest.groups) > _MAX_RESIDENT_BYTES
