"""Backbones: from input voxels to features at half their resolution; and PointNet++."""

from pvcap.model.backbones.ptv2 import PTv2
from pvcap.model.backbones.sparse_unet import SparseUNet
from pvcap.model.backbones.swin3d import Swin3D
from pvcap.model.config import ModelConfig, PTv2Config, Swin3DConfig, UNetConfig

__all__ = ["Backbone", "PTv2", "SparseUNet", "Swin3D", "make_backbone"]

Backbone = SparseUNet | PTv2 | Swin3D


def make_backbone(config: ModelConfig) -> Backbone:
    if isinstance(config.backbone, PTv2Config):
        return PTv2(config.channels, config.backbone, config.voxel)
    if isinstance(config.backbone, Swin3DConfig):
        return Swin3D(config.channels, config.backbone)
    assert isinstance(config.backbone, UNetConfig)
    return SparseUNet(len(config.channels), config.backbone)
