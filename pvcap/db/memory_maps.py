"""A group's arrays as read-only memory maps, which all the processes on a machine share.

A group is a folder of Zarr arrays in a store. The store's manifest lists each file's checksum.
"""

import ctypes
import math
import mmap
import os
import weakref
from functools import cache
from pathlib import Path

import numpy as np
import orjson

from pvcap.db.groups import METADATA_FILE, Group, chunk_name
from pvcap.db.storage import Storage
from pvcap.errors import reading

_MAP_FAILED = ctypes.c_void_p(-1).value  # what C's `mmap` returns on an error


def map_array(storage: Storage, group: Group, name: str) -> np.ndarray:
    """Check an array against the manifest, and map it into memory, read-only.

    Args:
        storage: The store.
        group: The manifest's entry for the group that holds the array.
        name: The array's name in that group.
    """
    metadata = orjson.loads(group.fetch(storage, f"{name}/{METADATA_FILE}").read_bytes())
    shape = metadata["shape"]
    dtype = np.dtype(metadata["data_type"])
    path = group.fetch(storage, f"{name}/{chunk_name(len(shape))}")
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    with reading(path, "an array of the listed shape"):
        return np.frombuffer(_map_file(path), dtype).reshape(shape)


def resident_file_bytes() -> int:
    """Return how much of the files that this process has mapped counts to its resident size."""
    try:
        shared_pages = int(Path("/proc/self/statm").read_bytes().split()[2])
    except FileNotFoundError:  # not Linux
        return 0
    return shared_pages * mmap.PAGESIZE


def release_array_pages(array: np.ndarray) -> None:
    """Stop counting a mapped `array` as resident. It stays valid, and in the file cache."""
    if array.size:
        _libc().madvise(array.ctypes.data, array.nbytes, mmap.MADV_DONTNEED)


def _map_file(path: Path) -> memoryview:
    """Map a file with C's `mmap`.

    Python's `mmap` holds a file open, and ScanNet has more arrays than a process may open.
    """
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_char * size).from_address(address)
    unmap = weakref.finalize(memory, _libc().munmap, address, size)
    unmap.atexit = False
    return memoryview(memory).toreadonly()


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    pointer = ctypes.c_void_p
    size = ctypes.c_size_t
    libc.mmap.restype = pointer
    libc.mmap.argtypes = [pointer, size, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    libc.munmap.argtypes = [pointer, size]
    libc.madvise.argtypes = [pointer, size, ctypes.c_int]
    return libc
