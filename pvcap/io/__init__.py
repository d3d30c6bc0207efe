"""Readers and writers of outside formats: scans, datasets, captions and results.

The names below are imported on first use, so that reading captions does not load the scan readers.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pvcap.io.from_arrays import make_scene
    from pvcap.io.results.boxes import boxes_in_file
    from pvcap.io.scans.reader import read_scan

__all__ = ["boxes_in_file", "make_scene", "read_scan"]

_MODULE_OF_NAME = {
    "boxes_in_file": "pvcap.io.results.boxes",
    "make_scene": "pvcap.io.from_arrays",
    "read_scan": "pvcap.io.scans.reader",
}

if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF_NAME[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
