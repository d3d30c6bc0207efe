"""Dense captioning's m@kIoU: each described object's caption counts if a box found the object.

m@kIoU is a caption metric m, such as CIDEr, where a box must overlap by the IoU k to find an
object. A described object is one that has a reference sentence in the corpus.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pvcap.metrics.accumulator import ResampledScores, divide_or_nan, weighted_sum
from pvcap.metrics.caption_batch import CaptionBatch
from pvcap.metrics.caption_metric import CaptionMeasurements, CaptionMetric, MetricUnavailableError
from pvcap.metrics.protocols import THRESHOLDS, ScoringProtocol, with_markers
from pvcap.metrics.records import Predictions, described_objects
from pvcap.scene import Objects


class MatchedCaptions(NamedTuple):
    """A split's N described objects, and the captions that were matched to them."""

    scene_ids: np.ndarray
    """(N,) the index of each object's scan."""
    object_ids: np.ndarray
    """(N,) each object's id."""
    class_ids: np.ndarray
    """(N,) each object's class, or -1 if it has no box."""
    captions: Mapping[float, Sequence[str | None]]
    """For each IoU threshold, N captions. A missed object has None."""


class _ThresholdResults(NamedTuple):
    """The outcome for the N described objects at one IoU threshold."""

    captions: list[str | None]  # None for a missed object
    is_matched: np.ndarray  # (N,) bool
    measurements: dict[str, CaptionMeasurements]  # of the metrics that could be computed


class CaptioningAccumulator:
    """The caption scores of every described object, at each IoU threshold.

    A described object that has no ground-truth box is never found, but counts, as in the
    benchmarks' own programs.

    Args:
        predictions: Each scene's boxes and captions.
        ground_truth: Each scene's objects and reference sentences.
        protocol: How boxes are matched, and how the captions' scores are pooled.
        corpus: The corpus whose sentences are the references, such as `scanrefer`.
        metrics: The caption metrics by name, in the order in which they are reported.

    Attributes:
        notes: The metrics' caveats, and the reason why any was not computed.
        matched: Each described object's caption at each threshold.
    """

    def __init__(
        self,
        predictions: Sequence[Predictions],
        ground_truth: Sequence[Objects],
        protocol: ScoringProtocol,
        corpus: str,
        metrics: Mapping[str, CaptionMetric],
    ) -> None:
        self.notes: list[str] = []
        self._pooling = protocol.pooling
        self._metric_names = list(metrics)
        self._predictions_per_scene = np.array(list(map(len, predictions)))

        scene_ids = []
        object_ids = []
        class_ids = []
        references = []
        captions: dict[float, list[str | None]] = {threshold: [] for threshold in THRESHOLDS}
        for scene, (predicted, objects) in enumerate(zip(predictions, ground_truth, strict=True)):
            matches = {
                threshold: protocol.match(predicted.boxes, objects.boxes, threshold)
                for threshold in THRESHOLDS
            }
            for object_id, row, sentences in described_objects(objects, corpus):
                has_box = row >= 0
                scene_ids.append(scene)
                object_ids.append(object_id)
                class_ids.append(objects.classes[row] if has_box else -1)
                references.append(list(map(protocol.reference_sentence, sentences)))
                for threshold in THRESHOLDS:
                    match = matches[threshold][row] if has_box else -1
                    captions[threshold].append(predicted.captions[match] if match >= 0 else None)
        self._scene_ids = np.array(scene_ids, np.int64)
        self._object_ids = np.array(object_ids, np.int64)
        self._class_ids = np.array(class_ids, np.int64)
        self.matched = MatchedCaptions(self._scene_ids, self._object_ids, self._class_ids, captions)
        self._results = self._measure(captions, references, metrics)

    def _measure(
        self,
        captions: Mapping[float, list[str | None]],
        references: list[list[str]],
        metrics: Mapping[str, CaptionMetric],
    ) -> dict[float, _ThresholdResults]:
        """Run each metric once, on the captions of all thresholds together."""
        candidates = [
            with_markers((caption or "").split())
            for threshold in THRESHOLDS
            for caption in captions[threshold]
        ]
        object_rows = np.tile(np.arange(len(references)), len(THRESHOLDS))
        batch = CaptionBatch(candidates, references, object_rows)

        results = {}
        for threshold in THRESHOLDS:
            is_matched = np.array([caption is not None for caption in captions[threshold]])
            results[threshold] = _ThresholdResults(captions[threshold], is_matched, {})
        for name, metric in metrics.items():
            self.notes += metric.caveats(batch)
            try:
                measurements = CaptionMeasurements.take(name, metric, batch)
            except MetricUnavailableError as error:
                self.notes.append(str(error))
                continue
            per_threshold = np.split(measurements.statistics, len(THRESHOLDS))
            for threshold, statistics in zip(THRESHOLDS, per_threshold, strict=True):
                results[threshold].measurements[name] = measurements._replace(statistics=statistics)
        return results

    def __len__(self) -> int:
        """The number of described objects."""
        return len(self._object_ids)

    def values(self, weights: np.ndarray, class_id: int | None = None) -> ResampledScores:
        """Compute each metric at each IoU threshold, under keys such as `cider@0.5`.

        Args:
            weights: (S, B) how often each scene counts in each resample.
            class_id: Score only the objects of this class. Under `f1` pooling that gives recalls,
                since matching takes no notice of a prediction's class.
        """
        selected = slice(None) if class_id is None else self._class_ids == class_id
        scene_ids = self._scene_ids[selected]
        num_objects = weighted_sum(np.ones(len(scene_ids)), scene_ids, weights)
        num_predictions = self._predictions_per_scene @ weights

        scores = {}
        for threshold, results in self._results.items():
            for name in self._metric_names:
                # The total is a score times the number of objects.
                measurements = results.measurements.get(name)
                if measurements is None:
                    total = np.full_like(num_objects, np.nan)
                elif self._pooling == "corpus":
                    sums = weighted_sum(measurements.statistics[selected], scene_ids, weights)
                    total = measurements.score_sums(sums, num_objects) * num_objects
                else:
                    matched_scores = measurements.sentence_scores() * results.is_matched
                    total = weighted_sum(matched_scores[selected], scene_ids, weights)

                if self._pooling == "f1" and class_id is None:
                    f1 = divide_or_nan(2 * total, num_predictions + num_objects)
                    scores[f"{name}_precision@{threshold}"] = total / np.maximum(num_predictions, 1)
                    scores[f"{name}_recall@{threshold}"] = divide_or_nan(total, num_objects)
                    scores[f"{name}_f1@{threshold}"] = f1
                else:
                    scores[f"{name}@{threshold}"] = divide_or_nan(total, num_objects)
        return scores

    def rows(self) -> list[dict[str, Any]]:
        """List each described object, with its caption and scores times 100 at each threshold."""
        columns: dict[str, list[Any]] = {
            "scene": self._scene_ids.tolist(),
            "object": self._object_ids.tolist(),
            "class": self._class_ids.tolist(),
        }
        for threshold, results in self._results.items():
            # Under corpus pooling, even a missed object earns something for `sos` and `eos`.
            is_counted = results.is_matched | (self._pooling == "corpus")
            for name, measurements in results.measurements.items():
                percentages = 100 * measurements.sentence_scores() * is_counted
                columns[f"{name}@{threshold}"] = percentages.tolist()
            columns[f"caption@{threshold}"] = results.captions
        return [{key: column[row] for key, column in columns.items()} for row in range(len(self))]
