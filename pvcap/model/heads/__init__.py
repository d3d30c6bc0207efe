"""The heads that detect, caption and ground."""

from pvcap.model.heads.cagroup import CAGroupHead
from pvcap.model.heads.caption import CaptionHead
from pvcap.model.heads.enhancement import Enhancement, Slate
from pvcap.model.heads.faces import FacesHead
from pvcap.model.heads.flat import FlatHead
from pvcap.model.heads.grounding import GroundingHead
from pvcap.model.heads.records import Proposals, Truth, Voxels
from pvcap.model.heads.recurrent import RecurrentHead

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
