"""Caption heads: from an object's feature and its context to words."""

from pvcap.model.heads.captioning.interface import (
    CAPTION_HEADS,
    CaptionHead,
    CaptionHeadConfig,
    CaptionSpec,
    Decoder,
)

__all__ = ["CAPTION_HEADS", "CaptionHead", "CaptionHeadConfig", "CaptionSpec", "Decoder"]
