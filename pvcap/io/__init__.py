"""Readers and writers, one module per outside format."""

from pvcap.io.own import make_scene
from pvcap.io.ply import read_scan

__all__ = ["make_scene", "read_scan"]
