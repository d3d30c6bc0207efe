"""Grounding heads: from proposals and a sentence to a score for each proposal."""

from pvcap.model.heads.grounding.interface import (
    GROUNDING_HEADS,
    GroundingHead,
    GroundingHeadConfig,
    GroundingLogits,
    GroundingSpec,
)

__all__ = [
    "GROUNDING_HEADS",
    "GroundingHead",
    "GroundingHeadConfig",
    "GroundingLogits",
    "GroundingSpec",
]
