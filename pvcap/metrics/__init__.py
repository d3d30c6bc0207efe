"""Caption, detection and grounding scores. Nothing here needs a model, points or torch."""

from pvcap.metrics.captions import score_captions, score_sentences
from pvcap.metrics.files import score_file, score_files
from pvcap.metrics.ngrams import References, bleu
from pvcap.metrics.protocols import PROTOCOLS, THRESHOLDS, Protocol, match_boxes, protocol
from pvcap.metrics.records import Predictions
from pvcap.metrics.scores import Scores, Truth, compare, score_dense, score_grounding
from pvcap.metrics.tables import TITLES

__all__ = [
    "PROTOCOLS",
    "THRESHOLDS",
    "TITLES",
    "Predictions",
    "Protocol",
    "References",
    "Scores",
    "Truth",
    "bleu",
    "compare",
    "match_boxes",
    "protocol",
    "score_captions",
    "score_dense",
    "score_file",
    "score_files",
    "score_grounding",
    "score_sentences",
]
