"""A group's arrays as read-only memory maps, which all the processes on a machine share."""

import ctypes
import math
import mmap
import os
import weakref
from functools import cache
from pathlib import Path

import numpy as np
import orjson

from pvcap.db.groups import METADATA, Group, chunk_name
from pvcap.db.storage import Storage
from pvcap.errors import reading


def map_array(root: Storage, group: Group, name: str) -> np.ndarray:
    """Check the array against the manifest, and map it."""
    metadata = orjson.loads(group.checked(root, f"{name}/{METADATA}").read_bytes())
    shape, dtype = metadata["shape"], np.dtype(metadata["data_type"])
    path = group.checked(root, f"{name}/{chunk_name(len(shape))}")
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    with reading(path, "an array of the listed shape"):
        return np.frombuffer(_map(path), dtype).reshape(shape)


def resident_file_bytes() -> int:
    """How much of the files that this process has mapped counts towards its resident size."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[2]) * mmap.PAGESIZE
    except FileNotFoundError:  # not Linux
        return 0


def release(array: np.ndarray) -> None:
    """Stop counting a mapped array's pages. They stay in the file cache, and it stays valid."""
    if array.size:
        _libc().madvise(array.ctypes.data, array.nbytes, mmap.MADV_DONTNEED)


def _map(path: Path) -> memoryview:
    """Python's own `mmap` holds a file open, and ScanNet has more arrays than a process may."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, _libc().munmap, address, size).atexit = False
    return memoryview(memory).toreadonly()


@cache
def _libc() -> ctypes.CDLL:
    libc, pointer, size = ctypes.CDLL(None, use_errno=True), ctypes.c_void_p, ctypes.c_size_t
    libc.mmap.restype = pointer
    libc.mmap.argtypes = [pointer, size, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    libc.munmap.argtypes = [pointer, size]
    libc.madvise.argtypes = [pointer, size, ctypes.c_int]
    return libc
