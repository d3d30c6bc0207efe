"""Backbones: from a scene's inputs to features, on voxels or on points."""

from pvcap.model.backbones.interface import (
    BACKBONES,
    Backbone,
    BackboneConfig,
    InputSpec,
    PointBackbone,
    VoxelBackbone,
)

__all__ = ["BACKBONES", "Backbone", "BackboneConfig", "InputSpec", "PointBackbone", "VoxelBackbone"]
