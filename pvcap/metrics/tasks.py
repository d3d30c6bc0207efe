"""Scoring a split's predictions, for dense captioning with detection and for grounding."""

from collections.abc import Mapping, Sequence

from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.metrics.accumulator import MetricAccumulator
from pvcap.metrics.caption_metric import CaptionMetric, MetricChoices, resolve_metrics
from pvcap.metrics.captioning import CaptioningAccumulator
from pvcap.metrics.detection import DetectionAccumulator
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.grounding import GroundingAccumulator
from pvcap.metrics.grounding_protocols import (
    GroundingAnswer,
    GroundingProtocol,
    get_grounding_protocol,
)
from pvcap.metrics.protocols import ScoringProtocol
from pvcap.metrics.records import Predictions, SentenceKey, described_objects
from pvcap.metrics.scores import SplitScores
from pvcap.metrics.truth import TruthAccumulator
from pvcap.scene import Objects

STANDARD_METRICS = ("cider", "bleu4", "meteor", "rouge_l")
"""The caption metrics that papers on dense captioning report, in their usual order."""


def score_dense(
    predictions: Sequence[Predictions],
    ground_truth: SplitGroundTruth,
    protocol: ScoringProtocol,
    *,
    captions: bool = True,
    detection: bool = True,
    truth: bool = True,
    meteor: bool = False,
    extra_metrics: MetricChoices = (),
) -> SplitScores:
    """Score dense captioning and detection. The boxes are taken as already filtered.

    Args:
        predictions: The boxes and captions for each scan of `ground_truth`, in its order.
        ground_truth: What to score against.
        protocol: How boxes are matched, and how the captions' scores are pooled.
        captions: Whether to score the captions. They are skipped anyway if there is no corpus.
        detection: Whether to compute mAP and average recall.
        truth: Whether to check the matched captions against the true objects, for `contradicted`
            and `leads_back`. It takes about 1 ms for each caption.
        meteor: Whether to compute METEOR, which needs Java and takes some seconds.
        extra_metrics: Caption metrics to report after the standard ones: built-in names such as
            `bleu1`, paths such as `my_package:MyMetric`, or instances of `CaptionMetric`.

    Returns:
        The scores, under keys such as `cider@0.5`, `my_package:MyMetric@0.5` and `map@0.25`.
    """
    extras = resolve_metrics(extra_metrics)
    scene_objects = ground_truth.objects
    if protocol.described_only:
        scene_objects = [_keep_described(objects, ground_truth.corpus) for objects in scene_objects]

    accumulators: list[MetricAccumulator] = []
    counts = {
        "objects": sum(map(len, scene_objects)),
        "predictions": sum(map(len, predictions)),
    }
    notes = _small_sample_notes(ground_truth)
    if captions and ground_truth.corpus is not None and _has_references(ground_truth):
        standard_names = [name for name in STANDARD_METRICS if meteor or name != "meteor"]
        metrics = resolve_metrics(standard_names) | extras
        captioning = CaptioningAccumulator(
            predictions, scene_objects, protocol, ground_truth.corpus, metrics
        )
        accumulators.append(captioning)
        counts["described"] = len(captioning)
        notes += captioning.notes + _missing_box_notes(ground_truth)
        if truth:
            truth_check = TruthAccumulator(captioning.matched, ground_truth)
            accumulators.append(truth_check)
            notes += truth_check.notes
    else:
        notes += unused_metric_notes(extras)
    if detection:
        accumulators.append(DetectionAccumulator(predictions, scene_objects))
    return SplitScores(ground_truth, protocol.name, accumulators, counts, notes)


def score_grounding(
    answers: Mapping[SentenceKey, GroundingAnswer],
    truth: SplitGroundTruth,
    protocol: str | GroundingProtocol = "scanrefer",
) -> SplitScores:
    """Score visual grounding.

    Args:
        answers: The answer to each sentence, under the key that the protocol's `sentences` gives
            it. `scanrefer` takes a (6,) box: centre and full sizes, in metres. `referit3d` takes an
            object's id, or a box, which picks the object that it overlaps most. `multi3drefer`
            takes (K, 6) boxes, where K may be 0.
        truth: What to score against.
        protocol: `scanrefer`, `referit3d` or `multi3drefer`.

    Returns:
        The scores, under keys such as `acc_unique@0.25`, `acc_hard` or `f1_mt@0.5`.

    Raises:
        PvcapError: If the split has no sentences, or an answer is not what the protocol takes.
    """
    protocol = get_grounding_protocol(protocol)
    if truth.corpus is None:
        raise PvcapError(f"The {truth.split} split has no sentences to score grounding on.")
    grounding = GroundingAccumulator(answers, truth, protocol)

    notes = _small_sample_notes(truth)
    for reason, count in grounding.exclusions.items():
        notes.append(f"Left out, as in ReferIt3D: {pluralise(count, 'sentence')} {reason}.")
    num_without_single_target = sum(
        caption.corpus == truth.corpus and not caption.has_single_target
        for objects in truth.objects
        for caption in objects.caption_table
    )
    if num_without_single_target and not protocol.takes_several_boxes:
        notes.append(
            f"Left out {pluralise(num_without_single_target, 'sentence')} about no object or "
            "several. The multi3drefer protocol scores those."
        )
    num_unanswered = sum(outcome.answer is None for outcome in grounding.outcomes)
    if num_unanswered:
        lacking = "a box" if protocol.name == "scanrefer" else "an answer"
        unanswered = pluralise(num_unanswered, "sentence")
        notes.append(f"Counted as wrong, for want of {lacking}: {unanswered}.")
    if grounding.unknown_keys:
        unknown = ["/".join(map(str, key)) for key in grounding.unknown_keys]
        notes.append(
            f"Left out {pluralise(len(unknown), 'answer')} to no sentence of {truth.corpus}'s "
            f"{truth.split} split ({first_few(unknown, 2)})."
        )
    notes += protocol.caveats([outcome.sentence for outcome in grounding.outcomes])
    notes += _missing_box_notes(truth)
    return SplitScores(truth, protocol.name, [grounding], grounding.counts, notes)


def unused_metric_notes(metrics: Mapping[str, CaptionMetric]) -> list[str]:
    """Write the note for caption `metrics` that were asked for where no caption is scored."""
    if not metrics:
        return []
    return [f"Not computed, since no captions are scored: {', '.join(metrics)}."]


def _has_references(truth: SplitGroundTruth) -> bool:
    """Whether any sentence of the corpus means a single object."""
    return any(described_objects(objects, truth.corpus) for objects in truth.objects)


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
    num_without_box = 0
    for objects in truth.objects:
        sentences = [caption for caption in objects.caption_table if caption.corpus == truth.corpus]
        target_ids = {target for sentence in sentences for target in sentence.target_ids}
        num_without_box += len(target_ids.difference(objects.ids.tolist()))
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
