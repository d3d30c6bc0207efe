"""Readers, one module per outside format."""

from pvcap.io.ply import read_scan

__all__ = ["read_scan"]
