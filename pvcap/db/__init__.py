"""Zarr stores: the instance database, and stores of pseudo frames."""

from pvcap.db.build import build_database
from pvcap.db.export import export
from pvcap.db.inspect import summarise, verify
from pvcap.db.placements import Layout
from pvcap.db.store import Store, open_store

__all__ = ["Layout", "Store", "build_database", "export", "open_store", "summarise", "verify"]
