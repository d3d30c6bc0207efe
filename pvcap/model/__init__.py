"""VoxelCapNet and 3DJCG: a detector, with heads that caption and ground."""

from pvcap.model.checkpoint import Checkpoint, load_checkpoint, make_network, save_checkpoint
from pvcap.model.config import (
    CaptionConfig,
    HeadConfig,
    ModelConfig,
    PTv2Config,
    Swin3DConfig,
    UNetConfig,
)
from pvcap.model.jcg import JCG
from pvcap.model.network import Network
from pvcap.model.results import Described, Grounded
from pvcap.model.voxelcapnet import VoxelCapNet

__all__ = [
    "JCG",
    "CaptionConfig",
    "Checkpoint",
    "Described",
    "Grounded",
    "HeadConfig",
    "ModelConfig",
    "Network",
    "PTv2Config",
    "Swin3DConfig",
    "UNetConfig",
    "VoxelCapNet",
    "load_checkpoint",
    "make_network",
    "save_checkpoint",
]
