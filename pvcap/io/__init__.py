"""Readers and writers, one module per outside format."""

from pvcap.io.from_arrays import make_scene
from pvcap.io.results.boxes import boxes_in_file
from pvcap.io.scans import read_scan

__all__ = ["boxes_in_file", "make_scene", "read_scan"]
