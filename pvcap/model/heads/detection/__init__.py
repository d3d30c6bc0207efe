"""Detection heads: from a backbone's features to boxes."""

from pvcap.model.heads.detection.interface import (
    DETECTION_HEADS,
    DetectionHead,
    DetectionHeadConfig,
    DetectionSpec,
    NMSHeadConfig,
)

__all__ = [
    "DETECTION_HEADS",
    "DetectionHead",
    "DetectionHeadConfig",
    "DetectionSpec",
    "NMSHeadConfig",
]
