"""The heads that detect, caption and ground."""

from pvcap.model.heads.captioning.recurrent import RecurrentHead
from pvcap.model.heads.captioning.transformer import CaptionHead
from pvcap.model.heads.detection.cagroup import CAGroupHead
from pvcap.model.heads.detection.faces import FacesHead
from pvcap.model.heads.detection.flat import FlatHead
from pvcap.model.heads.enhancement import Enhancement, Slate
from pvcap.model.heads.grounding.cross_attention import GroundingHead
from pvcap.model.heads.records import Proposals, Truth, Voxels

__all__ = [
    "CAGroupHead",
    "CaptionHead",
    "Enhancement",
    "FacesHead",
    "FlatHead",
    "GroundingHead",
    "Proposals",
    "RecurrentHead",
    "Slate",
    "Truth",
    "Voxels",
]
