"""Scores, with what they are scores of, how sure they are, and their breakdowns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pvcap.db.groups import checksum
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.metrics.captioning import Captioning
from pvcap.metrics.detection import Detection
from pvcap.metrics.grounding import Grounding
from pvcap.metrics.protocols import Protocol
from pvcap.metrics.records import Predictions, SentenceKey, described
from pvcap.metrics.tally import MetricAccumulator
from pvcap.scene import Objects

RESAMPLES = 2000


class Truth(NamedTuple):
    """What predictions are scored against."""

    scans: Sequence[str]
    objects: Sequence[Objects]
    classes: Sequence[str]
    corpus: str | None
    split: str = "val"
    aligned: bool = True
    label_set: str | None = None
    official_scans: int | None = None
    """How many the benchmark's own split has, where these are of one."""

    @property
    def fingerprint(self) -> str:
        """Of the scans' names, boxes, classes and sentences, however the database was built."""
        scans = []
        for name, own in zip(self.scans, self.objects, strict=True):
            sentences = [
                (id_, sorted(c.supplied or c.tokens for c in rows))
                for id_, _, rows in described(own, self.corpus)
            ]
            objects = sorted(
                zip(*(a.tolist() for a in (own.ids, own.classes, own.boxes)), strict=True)
            )
            scans.append((name, objects, sentences))
        return checksum([self.classes, sorted(scans)])


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """Values from 0 to 100, under keys such as `cider@0.5`. None for one that was not computed."""

    truth: Truth
    rules: str
    tallies: Sequence[MetricAccumulator]
    counts: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"Scores({self.about}, {self.values})"

    @cached_property
    def about(self) -> dict[str, str | int]:
        """Boxes of unaligned scans are not the benchmark's, so the protocol's name says so."""
        truth = self.truth
        about: dict[str, str | int] = {"split": truth.split}
        about["protocol"] = self.rules + ("" if truth.aligned else "-unaligned")
        about |= {"corpus": truth.corpus} if truth.corpus else {}
        about |= {"label_set": truth.label_set} if truth.label_set else {}
        return about | {"data": truth.fingerprint, "scans": len(truth.scans), **self.counts}

    @cached_property
    def values(self) -> dict[str, float | None]:
        return self._plain(None)

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The middle 95% of each score over resamples of the scans. It takes two that count."""
        return {key: interval(sample) for key, sample in self.resampled.items()}

    @cached_property
    def resampled(self) -> dict[str, np.ndarray]:
        """The same scans are drawn for any predictions, so that two can be compared in pairs."""
        scans = len(self.truth.scans)
        if scans < 2:
            return {}
        weights = np.random.default_rng(0).multinomial(scans, np.full(scans, 1 / scans), RESAMPLES)
        values = self._values(np.ascontiguousarray(weights.T, float), None)
        corpus = self.truth.corpus
        with_text = sum(
            any(c.corpus == corpus for c in o.caption_table) for o in self.truth.objects
        )
        return {
            key: sample
            for key, sample in values.items()
            if self.values[key] is not None and (with_text > 1 or key.startswith(("map@", "ar@")))
        }

    def per_class(self) -> list[dict[str, Any]]:
        """A row for each class that has objects. CIDEr keeps the weights of the whole corpus."""
        *others, counts = (Counter(row["class"] for row in own.rows()) for own in self.tallies)
        return [
            {"class": name, "count": counts[category]}
            | ({"described": others[0][category]} if others else {})
            | self._plain(category)
            for category, name in enumerate(self.truth.classes)
            if counts[category]
        ]

    def per_object(self) -> list[dict[str, Any]]:
        """A row for each object, or in grounding for each sentence."""
        merged: dict[object, dict[str, Any]] = {}
        for row in (row for tally in reversed(self.tallies) for row in tally.rows()):
            merged.setdefault((row["scene"], row["object"], row.get("sentence")), {}).update(row)
        classes = [*self.truth.classes, None]
        return [
            row | {"scene": self.truth.scans[row["scene"]], "class": classes[row["class"]]}
            for row in sorted(merged.values(), key=lambda row: (row["scene"], row["object"]))
        ]

    def as_json(self, beside: "Scores | None" = None) -> dict[str, Any]:
        """Flat: each value, then the ends of its interval, then what they are scores of.

        Another task's scores, from `beside`, add the keys that these lack.
        """
        ends = {
            f"{key}_{end}": value
            for key, pair in self.intervals.items()
            for end, value in zip(("low", "high"), pair, strict=True)
        }
        own = self.values | ends | self.about
        own |= {"notes": " ".join(self.notes)} if self.notes else {}
        return own | (beside.as_json() if beside else {}) | own

    def noting(self, *notes: str) -> "Scores":
        return replace(self, notes=(*notes, *self.notes))

    def _plain(self, category: int | None) -> dict[str, float | None]:
        values = self._values(np.ones((len(self.truth.scans), 1)), category)
        return {key: None if np.isnan(v[0]) else float(v[0]) for key, v in values.items()}

    def _values(self, weights: np.ndarray, category: int | None) -> dict[str, np.ndarray]:
        found = (tally.values(weights, category) for tally in self.tallies)
        return {key: 100 * value for values in found for key, value in values.items()}


class Difference(NamedTuple):
    gain: float
    low: float
    high: float
    p: float
    """Two-sided: twice the share of resamples in which the gain is 0 or has the other sign."""


def compare(scores: Scores, baseline: Scores) -> dict[str, Difference]:
    """By how much `scores` beat `baseline`, over the same resamples of the same scans."""
    if (scores.about["data"], scores.rules) != (baseline.about["data"], baseline.rules):
        raise PvcapError("Only scores of the same data, under the same protocol, can be compared.")
    if not scores.resampled:
        raise PvcapError("A comparison resamples the scans, so it needs at least two.")
    found = {}
    for key in filter(baseline.resampled.__contains__, scores.resampled):
        gains = scores.resampled[key] - baseline.resampled[key]
        gains = gains[~np.isnan(gains)].round(9)
        tail = (1 + min((gains <= 0).sum(), (gains >= 0).sum())) / (1 + len(gains))
        gain = (scores.values[key] or 0) - (baseline.values[key] or 0)
        found[key] = Difference(gain, *interval(gains), min(2 * float(tail), 1.0))
    if not found:
        raise PvcapError("The two have no score in common: one lacks captions, the other classes.")
    return found


def interval(sample: np.ndarray) -> tuple[float, float]:
    low, high = np.nanpercentile(sample, [2.5, 97.5]).tolist()
    return low, high


def score_dense(
    predictions: Sequence[Predictions],
    truth: Truth,
    rules: Protocol,
    *,
    captions: bool = True,
    detection: bool = True,
    meteor: bool = False,
) -> Scores:
    """Captions and boxes, for each scan of `truth`. They are taken as already filtered."""
    objects = [
        _described_only(own, truth.corpus) if rules.described_only else own for own in truth.objects
    ]
    tallies, notes = list[MetricAccumulator](), _sample_notes(truth)
    counts = {"objects": sum(map(len, objects)), "predictions": sum(map(len, predictions))}
    if captions and truth.corpus is not None:
        captioning = Captioning(predictions, objects, rules, truth.corpus, meteor)
        tallies, counts["described"] = [captioning], len(captioning)
        notes += captioning.notes + _without_boxes(truth)
    if detection:
        tallies.append(Detection(predictions, objects))
    return Scores(truth, rules.name, tallies, counts, notes)


def score_grounding(boxes: Mapping[SentenceKey, np.ndarray], truth: Truth) -> Scores:
    """A box for each sentence, under ScanRefer's rules."""
    if truth.corpus is None:
        raise PvcapError(f"The {truth.split} split has no sentences to score grounding on.")
    boxes = {key: np.asarray(box, float) for key, box in boxes.items()}
    tally, notes = (
        Grounding(boxes, truth.objects, truth.corpus, truth.classes),
        _sample_notes(truth),
    )
    if tally.filtered:
        notes.append(
            f"Left out, as in ReferIt3D: {pluralise(len(tally.filtered), 'sentence')} whose "
            "mentions_target_class is false."
        )
    if tally.unanswered:
        notes.append(
            f"Counted as wrong, for want of a box: {pluralise(tally.unanswered, 'sentence')}."
        )
    if strays := ["/".join(map(str, key)) for key in tally.strays]:
        notes.append(
            f"Left out {pluralise(len(strays), 'answer')} to no sentence of {truth.corpus}'s "
            f"{truth.split} split ({first_few(strays, 2)})."
        )
    return Scores(truth, "scanrefer", [tally], tally.counts, notes + _without_boxes(truth))


def _sample_notes(truth: Truth) -> list[str]:
    if truth.official_scans is None or 2 * len(truth.scans) > truth.official_scans:
        return []
    return [
        f"These scores are of a sample: {pluralise(len(truth.scans), 'scan')} of the "
        f"{truth.official_scans:,} in the official {truth.split} split."
    ]


def _without_boxes(truth: Truth) -> list[str]:
    lacking = sum(row < 0 for own in truth.objects for _, row, _ in described(own, truth.corpus))
    cause = "The database has no box for {}, which can only be missed. Its label set may omit them."
    return [cause.format(pluralise(lacking, "described object"))] if lacking else []


def _described_only(truth: Objects, corpus: str | None) -> Objects:
    rows = [row for _, row, _ in described(truth, corpus) if row >= 0]
    return Objects(
        truth.ids[rows], truth.boxes[rows], truth.classes[rows], (), (), truth.caption_table
    )
