"""A split's scores, with their provenance, their confidence intervals and their breakdowns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pvcap.metrics.accumulator import MetricAccumulator, ResampledScores
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.records import has_sentences
from pvcap.scene import NO_SINGLE_OBJECT

NUM_RESAMPLES = 2000
"""How many bootstrap resamples of the scans an interval rests on."""

TRUTH_SCORES = ("contradicted", "leads_back")
"""The names of the scores that come from checking captions against the true objects."""
LOWER_IS_BETTER = ("contradicted",)
"""The names of the scores that a better model lowers."""

_INTERVAL_PERCENTILES = (2.5, 97.5)
_DETECTION_KEY_PREFIXES = ("map@", "ar@")


@dataclass(frozen=True, eq=False, repr=False)
class SplitScores:
    """The scores of one set of predictions on one split. Each is computed when first asked for."""

    truth: SplitGroundTruth
    """What the predictions were scored against."""
    protocol_name: str
    """The name of the protocol."""
    accumulators: Sequence[MetricAccumulator]
    """Each task's outcomes. Captioning comes first, then the captions' truth, then detection."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """How many objects, predictions or sentences were scored."""
    notes: Sequence[str] = ()
    """What a reader of these scores should know, such as that scans were missing."""

    def __repr__(self) -> str:
        return f"SplitScores({self.metadata}, {self.values})"

    @cached_property
    def metadata(self) -> dict[str, str | int]:
        """The split, protocol, corpus, label set, data fingerprint and counts behind the scores."""
        truth = self.truth
        metadata: dict[str, str | int] = {"split": truth.split}
        # The boxes of unaligned scans are not the benchmark's, so the protocol's name says so.
        metadata["protocol"] = self.protocol_name + ("" if truth.aligned else "-unaligned")
        if truth.corpus:
            metadata["corpus"] = truth.corpus
        if truth.label_set:
            metadata["label_set"] = truth.label_set
        if any(score_name(key) in TRUTH_SCORES for key in self.values):
            metadata["checked_against"] = truth.evidence
        return metadata | {"data": truth.fingerprint, "scans": len(truth.scans), **self.counts}

    @cached_property
    def values(self) -> dict[str, float | None]:
        """Each score times 100, under a key such as `cider@0.5`. None if it was not computed."""
        return self._point_estimates(class_id=None)

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% bootstrap interval of each score that `resampled` has."""
        return {key: percentile_interval(samples) for key, samples in self.resampled.items()}

    @cached_property
    def resampled(self) -> ResampledScores:
        """Each score times 100 on every bootstrap resample of the scans: (NUM_RESAMPLES,).

        The same scans are drawn for any predictions, so that two sets can be compared in pairs. A
        score is left out unless at least two scans count towards it.
        """
        num_scans = len(self.truth.scans)
        if num_scans < 2:
            return {}
        probabilities = np.full(num_scans, 1 / num_scans)
        draws = np.random.default_rng(0).multinomial(num_scans, probabilities, NUM_RESAMPLES)
        weights = np.ascontiguousarray(draws.T, float)
        num_described_scans = sum(
            has_sentences(objects, self.truth.corpus) for objects in self.truth.objects
        )
        return {
            key: samples
            for key, samples in self._percentages(weights, class_id=None).items()
            if self.values[key] is not None
            and (num_described_scans > 1 or key.startswith(_DETECTION_KEY_PREFIXES))
        }

    def per_class(self) -> list[dict[str, Any]]:
        """Break the scores down by class. CIDEr keeps the weights of the whole corpus.

        Returns:
            A row for each class that has objects, with its `class` name, its `count` and its
            scores. If both captions and detection were scored, `described` counts the objects
            that have sentences.
        """
        task_counts = [
            Counter(row["class"] for row in accumulator.rows()) for accumulator in self.accumulators
        ]
        counts = task_counts[-1]  # detection's if it was scored, since that has every object
        has_detection = any(key.startswith(_DETECTION_KEY_PREFIXES) for key in self.values)
        rows = []
        for class_id, class_name in enumerate(self.truth.classes):
            if not counts[class_id]:
                continue
            row: dict[str, Any] = {"class": class_name, "count": counts[class_id]}
            if has_detection and len(task_counts) > 1:
                row["described"] = task_counts[0][class_id]
            rows.append(row | self._point_estimates(class_id))
        return rows

    def per_object(self) -> list[dict[str, Any]]:
        """Break the scores down by object, or in grounding by sentence.

        Returns:
            Rows in order of scan and object id, each with its `scene` name, `object` id and
            `class` name, and then its IoU, captions and scores. An object without a box has the
            class None. A sentence that means no object, or several, has the object None.
        """
        merged: dict[object, dict[str, Any]] = {}
        for accumulator in reversed(self.accumulators):  # so that the IoU precedes the captions
            for row in accumulator.rows():
                key = (row["scene"], row["object"], row.get("sentence"))
                merged.setdefault(key, {}).update(row)
        class_names = [*self.truth.classes, None]  # the class id -1 finds the None
        rows = sorted(merged.values(), key=lambda row: (row["scene"], row["object"]))
        for row in rows:
            row["scene"] = self.truth.scans[row["scene"]]
            row["class"] = class_names[row["class"]]
            if row["object"] == NO_SINGLE_OBJECT:
                row["object"] = None
        return rows

    def as_json(self, other_task: "SplitScores | None" = None) -> dict[str, Any]:
        """Flatten the values, the ends of their intervals, the metadata and the notes into a dict.

        Args:
            other_task: Another task's scores, which add the keys that these lack.
        """
        content: dict[str, Any] = dict(self.values)
        for key, (low, high) in self.intervals.items():
            content[f"{key}_low"] = low
            content[f"{key}_high"] = high
        content |= self.metadata
        notes = self.notes
        if other_task is not None:
            notes = (*notes, *other_task.notes)
            for key, value in other_task.as_json().items():
                content.setdefault(key, value)
        if notes:
            content["notes"] = " ".join(dict.fromkeys(notes))
        return content

    def with_notes(self, *notes: str) -> "SplitScores":
        """Return a copy that has `notes` ahead of its present notes."""
        return replace(self, notes=(*notes, *self.notes))

    def _point_estimates(self, class_id: int | None) -> dict[str, float | None]:
        """The scores of the split as it is, with every scan counted once."""
        weights = np.ones((len(self.truth.scans), 1))
        return {
            key: None if np.isnan(value) else float(value)
            for key, [value] in self._percentages(weights, class_id).items()
        }

    def _percentages(self, weights: np.ndarray, class_id: int | None) -> ResampledScores:
        return {
            key: 100 * fractions
            for accumulator in self.accumulators
            for key, fractions in accumulator.values(weights, class_id).items()
        }


def score_name(key: str) -> str:
    """Drop the IoU threshold from a score's `key`, so that `cider@0.5` gives `cider`."""
    return key.partition("@")[0]


def percentile_interval(samples: np.ndarray) -> tuple[float, float]:
    """Find the ends of the middle 95% of (B,) `samples`, ignoring NaN."""
    low, high = np.nanpercentile(samples, _INTERVAL_PERCENTILES).tolist()
    return low, high
