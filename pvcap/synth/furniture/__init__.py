"""Furniture: built from parts, or read from files."""

from pvcap.synth.furniture.catalogue import KINDS, Catalogue, Models

__all__ = ["KINDS", "Catalogue", "Models"]
