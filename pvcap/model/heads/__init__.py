"""Detection heads, and the caption head."""

from pvcap.model.heads.cagroup import CAGroupHead
from pvcap.model.heads.caption import CaptionHead
from pvcap.model.heads.flat import FlatHead
from pvcap.model.heads.records import Proposals, Truth, Voxels

__all__ = ["CAGroupHead", "CaptionHead", "FlatHead", "Proposals", "Truth", "Voxels"]
