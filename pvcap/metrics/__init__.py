"""Caption and detection scores."""

from pvcap.metrics.captions import score_captions
from pvcap.metrics.detection import average_precision
from pvcap.metrics.protocols import (
    PROTOCOLS,
    THRESHOLDS,
    TITLES,
    Predictions,
    Protocol,
    match_boxes,
    protocol,
    score_scenes,
)

__all__ = [
    "PROTOCOLS",
    "THRESHOLDS",
    "TITLES",
    "Predictions",
    "Protocol",
    "average_precision",
    "match_boxes",
    "protocol",
    "score_captions",
    "score_scenes",
]
