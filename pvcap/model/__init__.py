"""VoxelCapNet and 3DJCG: a detector, with heads that caption and ground."""

from pvcap.model import torch_version  # noqa: F401  (first, since it explains an old torch)
from pvcap.model.checkpoint import Checkpoint, load_checkpoint, make_network, save_checkpoint
from pvcap.model.config import ModelConfig
from pvcap.model.network import Network
from pvcap.results import CaptionResult, GroundingResult

__all__ = [
    "CaptionResult",
    "Checkpoint",
    "GroundingResult",
    "ModelConfig",
    "Network",
    "load_checkpoint",
    "make_network",
    "save_checkpoint",
]
