"""VoxelCapNet: a sparse backbone, a detection head and a caption head."""

from pvcap.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from pvcap.model.config import (
    CaptionConfig,
    HeadConfig,
    ModelConfig,
    PTv2Config,
    Swin3DConfig,
    UNetConfig,
)
from pvcap.model.voxelcapnet import Described, VoxelCapNet

__all__ = [
    "CaptionConfig",
    "Checkpoint",
    "Described",
    "HeadConfig",
    "ModelConfig",
    "PTv2Config",
    "Swin3DConfig",
    "UNetConfig",
    "VoxelCapNet",
    "load_checkpoint",
    "save_checkpoint",
]
