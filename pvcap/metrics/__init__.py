"""Caption and detection scores."""

from pvcap.metrics.captions import score_captions
from pvcap.metrics.detection import average_precision
from pvcap.metrics.protocol import PROTOCOLS, Predictions, Protocol, protocol, score_scenes

__all__ = [
    "PROTOCOLS",
    "Predictions",
    "Protocol",
    "average_precision",
    "protocol",
    "score_captions",
    "score_scenes",
]
