"""Readers and writers, one module per outside format."""

from pvcap.io.anyscan import read_scan
from pvcap.io.anyscan.frames import boxes_in_file
from pvcap.io.own import make_scene

__all__ = ["boxes_in_file", "make_scene", "read_scan"]
