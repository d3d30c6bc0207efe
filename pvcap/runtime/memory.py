"""A setting of the C library's allocator, which holds for the whole process."""

import ctypes
import sys
from functools import cache


@cache
def keep_freed_memory() -> None:
    """Make glibc keep freed arrays for the next ones, since faulting them in again is slow."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD
        mallopt(-1, 256 << 20)  # M_TRIM_THRESHOLD
