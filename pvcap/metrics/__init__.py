"""Caption, detection and grounding scores. Nothing here needs a model, points or torch.

Each name is imported on first use, so that scoring sentences loads no reader and no store.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pvcap.metrics.caption_batch import CaptionBatch
    from pvcap.metrics.caption_metric import (
        CAPTION_METRICS,
        CaptionMetric,
        MetricUnavailableError,
        resolve_metrics,
    )
    from pvcap.metrics.captions import score_captions, score_sentences
    from pvcap.metrics.comparison import ScoreDifference, compare
    from pvcap.metrics.files import score_file, score_files
    from pvcap.metrics.ground_truth import SplitGroundTruth
    from pvcap.metrics.grounding_protocols import (
        GROUNDING_PROTOCOLS,
        GroundingProtocol,
        get_grounding_protocol,
    )
    from pvcap.metrics.meteor import MeteorConfig, MeteorMetric
    from pvcap.metrics.ngrams import References
    from pvcap.metrics.protocols import (
        PROTOCOLS,
        THRESHOLDS,
        ScoringProtocol,
        get_protocol,
        match_boxes,
    )
    from pvcap.metrics.records import Predictions
    from pvcap.metrics.results import MethodResult, gather_results
    from pvcap.metrics.scores import SplitScores
    from pvcap.metrics.tables import TITLES
    from pvcap.metrics.tasks import score_dense, score_grounding

__all__ = [
    "CAPTION_METRICS",
    "GROUNDING_PROTOCOLS",
    "PROTOCOLS",
    "THRESHOLDS",
    "TITLES",
    "CaptionBatch",
    "CaptionMetric",
    "GroundingProtocol",
    "MeteorConfig",
    "MeteorMetric",
    "MethodResult",
    "MetricUnavailableError",
    "Predictions",
    "References",
    "ScoreDifference",
    "ScoringProtocol",
    "SplitGroundTruth",
    "SplitScores",
    "compare",
    "gather_results",
    "get_grounding_protocol",
    "get_protocol",
    "match_boxes",
    "resolve_metrics",
    "score_captions",
    "score_dense",
    "score_file",
    "score_files",
    "score_grounding",
    "score_sentences",
]

_MODULE_OF_NAME = {
    "CAPTION_METRICS": "caption_metric",
    "GROUNDING_PROTOCOLS": "grounding_protocols",
    "PROTOCOLS": "protocols",
    "THRESHOLDS": "protocols",
    "TITLES": "tables",
    "CaptionBatch": "caption_batch",
    "CaptionMetric": "caption_metric",
    "GroundingProtocol": "grounding_protocols",
    "MeteorConfig": "meteor",
    "MeteorMetric": "meteor",
    "MethodResult": "results",
    "MetricUnavailableError": "caption_metric",
    "Predictions": "records",
    "References": "ngrams",
    "ScoreDifference": "comparison",
    "ScoringProtocol": "protocols",
    "SplitGroundTruth": "ground_truth",
    "SplitScores": "scores",
    "compare": "comparison",
    "gather_results": "results",
    "get_grounding_protocol": "grounding_protocols",
    "get_protocol": "protocols",
    "match_boxes": "protocols",
    "resolve_metrics": "caption_metric",
    "score_captions": "captions",
    "score_dense": "tasks",
    "score_file": "files",
    "score_files": "files",
    "score_grounding": "tasks",
    "score_sentences": "captions",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF_NAME[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
