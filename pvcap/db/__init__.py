"""Zarr stores: the instance database, and stores of pseudo frames.

Each name is imported on first use, so that opening a store loads no dataset reader.

The database holds real scans, with each object's points together. A pseudo frame is a training
scene that is mixed from those scans' rooms and objects.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pvcap.db.build import build_database
    from pvcap.db.exporting import export
    from pvcap.db.inspection import summarise, verify
    from pvcap.db.placements import FrameLayout
    from pvcap.db.store import Store, open_store

__all__ = ["FrameLayout", "Store", "build_database", "export", "open_store", "summarise", "verify"]

# No submodule may share one of these names: importing it would hide the function or class.
_MODULE_OF_NAME = {
    "FrameLayout": "placements",
    "Store": "store",
    "build_database": "build",
    "export": "exporting",
    "open_store": "store",
    "summarise": "inspection",
    "verify": "inspection",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
