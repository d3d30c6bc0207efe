"""Assets of furniture and other objects: generated procedurally, or read from files."""

from pvcap.synth.furniture.catalogue import OBJECT_KINDS, AssetCatalogue, ImportedModels

__all__ = ["OBJECT_KINDS", "AssetCatalogue", "ImportedModels"]
