"""Scoring a split's predictions, for dense captioning with detection and for grounding."""

from collections.abc import Mapping, Sequence

import numpy as np

from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.metrics.accumulator import MetricAccumulator
from pvcap.metrics.caption_metric import CaptionMetric, MetricChoices, resolve_metrics
from pvcap.metrics.captioning import CaptioningAccumulator
from pvcap.metrics.detection import DetectionAccumulator
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.grounding import GroundingAccumulator
from pvcap.metrics.protocols import ScoringProtocol
from pvcap.metrics.records import Predictions, SentenceKey, described_objects
from pvcap.metrics.scores import SplitScores
from pvcap.scene import Objects

STANDARD_METRICS = ("cider", "bleu4", "meteor", "rouge_l")
"""The caption metrics that papers on dense captioning report, in their usual order."""


def score_dense(
    predictions: Sequence[Predictions],
    truth: SplitGroundTruth,
    protocol: ScoringProtocol,
    *,
    captions: bool = True,
    detection: bool = True,
    meteor: bool = False,
    extra_metrics: MetricChoices = (),
) -> SplitScores:
    """Score dense captioning and detection. The boxes are taken as already filtered.

    Args:
        predictions: The boxes and captions for each scan of `truth`, in its order.
        truth: What to score against.
        protocol: How boxes are matched, and how the captions' scores are pooled.
        captions: Whether to score the captions. They are skipped anyway if `truth` has no corpus.
        detection: Whether to compute mAP and average recall.
        meteor: Whether to compute METEOR, which needs Java and takes some seconds.
        extra_metrics: Caption metrics to report after the standard ones: built-in names such as
            `bleu1`, paths such as `my_package:MyMetric`, or instances of `CaptionMetric`.

    Returns:
        The scores, under keys such as `cider@0.5`, `my_package:MyMetric@0.5` and `map@0.25`.
    """
    extras = resolve_metrics(extra_metrics)
    scene_objects = truth.objects
    if protocol.described_only:
        scene_objects = [_keep_described(objects, truth.corpus) for objects in scene_objects]

    accumulators: list[MetricAccumulator] = []
    counts = {
        "objects": sum(map(len, scene_objects)),
        "predictions": sum(map(len, predictions)),
    }
    notes = _small_sample_notes(truth)
    if captions and truth.corpus is not None:
        standard_names = [name for name in STANDARD_METRICS if meteor or name != "meteor"]
        metrics = resolve_metrics(standard_names) | extras
        captioning = CaptioningAccumulator(
            predictions, scene_objects, protocol, truth.corpus, metrics
        )
        accumulators.append(captioning)
        counts["described"] = len(captioning)
        notes += captioning.notes + _missing_box_notes(truth)
    else:
        notes += unused_metric_notes(extras)
    if detection:
        accumulators.append(DetectionAccumulator(predictions, scene_objects))
    return SplitScores(truth, protocol.name, accumulators, counts, notes)


def score_grounding(
    boxes: Mapping[SentenceKey, np.ndarray], truth: SplitGroundTruth
) -> SplitScores:
    """Score visual grounding, under ScanRefer's rules.

    Args:
        boxes: For each answered sentence, a (6,) box: centre and full sizes, in metres.
        truth: What to score against.

    Returns:
        The scores, under keys such as `acc_unique@0.25` and `acc@0.5`.

    Raises:
        PvcapError: If the split has no sentences.
    """
    if truth.corpus is None:
        raise PvcapError(f"The {truth.split} split has no sentences to score grounding on.")
    boxes = {key: np.asarray(box, float) for key, box in boxes.items()}
    grounding = GroundingAccumulator(boxes, truth.objects, truth.corpus, truth.classes)

    notes = _small_sample_notes(truth)
    if grounding.excluded_keys:
        excluded = pluralise(len(grounding.excluded_keys), "sentence")
        notes.append(f"Left out, as in ReferIt3D: {excluded} whose mentions_target_class is false.")
    if grounding.num_unanswered:
        unanswered = pluralise(grounding.num_unanswered, "sentence")
        notes.append(f"Counted as wrong, for want of a box: {unanswered}.")
    if grounding.unknown_keys:
        unknown = ["/".join(map(str, key)) for key in grounding.unknown_keys]
        notes.append(
            f"Left out {pluralise(len(unknown), 'answer')} to no sentence of {truth.corpus}'s "
            f"{truth.split} split ({first_few(unknown, 2)})."
        )
    notes += _missing_box_notes(truth)
    return SplitScores(truth, "scanrefer", [grounding], grounding.counts, notes)


def unused_metric_notes(metrics: Mapping[str, CaptionMetric]) -> list[str]:
    """Write the note for caption `metrics` that were asked for where no caption is scored."""
    if not metrics:
        return []
    return [f"Not computed, since no captions are scored: {', '.join(metrics)}."]


def _small_sample_notes(truth: SplitGroundTruth) -> list[str]:
    """A note if the scans are no more than half of the benchmark's split."""
    if truth.official_scans is None or 2 * len(truth.scans) > truth.official_scans:
        return []
    return [
        f"These scores are of a sample: {pluralise(len(truth.scans), 'scan')} of the "
        f"{truth.official_scans:,} in the official {truth.split} split."
    ]


def _missing_box_notes(truth: SplitGroundTruth) -> list[str]:
    """A note if any described object has no ground-truth box."""
    num_without_box = sum(
        described.row < 0
        for objects in truth.objects
        for described in described_objects(objects, truth.corpus)
    )
    if not num_without_box:
        return []
    return [
        f"The database has no box for {pluralise(num_without_box, 'described object')}, which can "
        "only be missed. Its label set may omit them."
    ]


def _keep_described(objects: Objects, corpus: str | None) -> Objects:
    """A scene's objects without those that have no sentence in `corpus`."""
    rows = [row for _, row, _ in described_objects(objects, corpus) if row >= 0]
    return Objects(
        ids=objects.ids[rows],
        boxes=objects.boxes[rows],
        classes=objects.classes[rows],
        caption_table=objects.caption_table,
    )
