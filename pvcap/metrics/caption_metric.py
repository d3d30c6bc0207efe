"""The interface of a caption metric, and the table of the built-in ones."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.metrics.caption_batch import CaptionBatch
from pvcap.runtime.registry import Registry


class MetricUnavailableError(PvcapError):
    """A metric cannot run here, as when a program that it needs is missing.

    When a split is scored, the metric is reported as not computed, the message becomes a note, and
    the other scores still come. `score_captions` and `score_sentences` let the error through.
    """


class CaptionMetric(ABC):
    """A measure of how well captions agree with their references. Higher is better.

    Most metrics implement only `measure`, and return a score for each caption. A corpus then scores
    their mean. A metric such as BLEU, whose corpus score is no mean, returns a row of additive
    statistics for each caption, and overrides `score` too. Either way each caption is measured
    once, and m@kIoU, per-class scores, intervals and comparisons follow from sums of the rows.

    A class of your own is named by its path, `my_package:MyMetric`, wherever a metric is named. It
    is then built without arguments. A metric with settings takes a `Config` of its own as an
    optional argument, as `MeteorMetric` does. To change them, pass an instance in place of a name.

    Example:
        ```python
        class ExactMatch(CaptionMetric):
            def measure(self, batch):
                return np.array([candidate in references for candidate, references in batch])
        ```
    """

    @abstractmethod
    def measure(self, batch: CaptionBatch) -> np.ndarray:
        """Compare each candidate with its references.

        Args:
            batch: K candidates with their references. When a split is scored, it holds one
                candidate for each described object and IoU threshold. Every sentence then starts
                with `sos` and ends with `eos`, and a missed object's candidate is `sos eos`.

        Returns:
            (K,) scores, or (K, D) statistics for `score`. All must be finite. The scores of a
            split are reported times 100, so the usual range is 0 to 1.

        Raises:
            MetricUnavailableError: If the metric cannot run here.
        """

    def score(self, sums: np.ndarray, num_captions: np.ndarray) -> np.ndarray:
        """Score B sets of captions at once. By default, each set's score is its mean.

        A set may be one caption, the corpus, one class, or a bootstrap resample. The score of an
        empty set is ignored.

        Args:
            sums: (B,) or (B, D), the rows from `measure`, summed over each set.
            num_captions: (B,) the size of each set.

        Returns:
            (B,) scores.
        """
        return sums / num_captions

    def caveats(self, batch: CaptionBatch) -> list[str]:
        """List any warnings that should go with the scores of `batch`. By default, none."""
        return []


_BUILT_IN_PATHS = {
    "cider": "pvcap.metrics.ngram_metrics:CiderMetric",
    "bleu1": "pvcap.metrics.ngram_metrics:Bleu1Metric",
    "bleu2": "pvcap.metrics.ngram_metrics:Bleu2Metric",
    "bleu3": "pvcap.metrics.ngram_metrics:Bleu3Metric",
    "bleu4": "pvcap.metrics.ngram_metrics:Bleu4Metric",
    "meteor": "pvcap.metrics.meteor:MeteorMetric",
    "rouge_l": "pvcap.metrics.ngram_metrics:RougeLMetric",
}

CAPTION_METRICS: Registry[CaptionMetric] = Registry(
    "caption metric", CaptionMetric, _BUILT_IN_PATHS
)
"""The caption metrics, by name."""

MetricChoices = Sequence[str | CaptionMetric] | Mapping[str, CaptionMetric]
"""Built-in names, paths such as `my_package:MyMetric`, or instances. What `resolve_metrics` returns
is accepted too, so that a metric that is slow to build is built once."""


def resolve_metrics(choices: MetricChoices) -> dict[str, CaptionMetric]:
    """Build the chosen metrics, importing the module of any that is named by its path.

    Args:
        choices: Built-in names, paths such as `my_package:MyMetric`, or instances. Since modules
            are imported, the names must come from the user, and never from a file.

    Returns:
        Each metric under the name that its scores get: the name as given, or for an instance the
        built-in name or the path of its class.

    Raises:
        PvcapError: If a choice is no caption metric, or two different ones would share a name.
    """
    if isinstance(choices, Mapping):
        return dict(choices)
    if isinstance(choices, str | CaptionMetric):
        choices = [choices]
    choices_by_name: dict[str, str | CaptionMetric] = {}
    for choice in choices:
        name = _name_of(choice)
        if choices_by_name.setdefault(name, choice) != choice:
            raise PvcapError(
                f"Two of the metrics would be reported as {name}. Leave one out, or give it a "
                "subclass of its own."
            )
    return {
        name: _build_metric(choice) if isinstance(choice, str) else choice
        for name, choice in choices_by_name.items()
    }


def _name_of(choice: object) -> str:
    if isinstance(choice, str):
        return choice
    if not isinstance(choice, CaptionMetric):
        raise PvcapError(
            f"{choice!r} is no caption metric. Pass a name, such as cider or my_package:MyMetric, "
            "or an instance of a class derived from CaptionMetric."
        )
    path = f"{type(choice).__module__}:{type(choice).__name__}"
    return next((name for name, built_in in _BUILT_IN_PATHS.items() if built_in == path), path)


def _build_metric(name: str) -> CaptionMetric:
    metric_class = CAPTION_METRICS.lookup(name, may_import=True)
    try:
        inspect.signature(metric_class).bind()
    except TypeError as error:
        raise PvcapError(
            f"The caption metric {name} cannot be built from its name: {error}. Give each of its "
            "arguments a default, or pass an instance."
        ) from error
    return metric_class()


class CaptionMeasurements(NamedTuple):
    """What one metric measured on K captions, with checks on all that the metric returns."""

    name: str
    """The metric's name, for messages."""
    metric: CaptionMetric
    """The metric, which turns sums of the statistics into scores."""
    statistics: np.ndarray
    """(K,) or (K, D) float64: a row for each caption."""

    @classmethod
    def take(cls, name: str, metric: CaptionMetric, batch: CaptionBatch) -> "CaptionMeasurements":
        """Run a metric on a batch.

        Args:
            name: The metric's name.
            metric: The metric to run.
            batch: The K captions to measure.

        Raises:
            PvcapError: If the metric does not return a finite row for each caption.
        """
        result = metric.measure(batch)
        requirement = (
            f"The caption metric {name} must return a number, or a row of numbers, for each of the "
            f"{len(batch):,} captions."
        )
        try:
            statistics = np.asarray(result, float)
        except (TypeError, ValueError) as error:
            raise PvcapError(f"{requirement} Its result is no array of numbers.") from error
        if statistics.ndim not in (1, 2) or len(statistics) != len(batch):
            raise PvcapError(f"{requirement} Its result has the shape {statistics.shape}.")
        if not np.isfinite(statistics).all():
            row = np.argwhere(~np.isfinite(statistics))[0, 0]
            raise PvcapError(
                f"{requirement} Its result for {batch.candidates[row]!r} is not finite."
            )
        if statistics.ndim == 2 and type(metric).score is CaptionMetric.score:
            raise PvcapError(
                f"The caption metric {name} returns a row of numbers for each caption, so it needs "
                "a `score` method that turns their sums into one score."
            )
        return cls(name, metric, statistics)

    def score_sums(self, sums: np.ndarray, num_captions: np.ndarray) -> np.ndarray:
        """Score B sets of captions.

        Args:
            sums: (B,) or (B, D), the statistics summed over each set.
            num_captions: (B,) the size of each set.

        Returns:
            (B,) scores.
        """
        with np.errstate(invalid="ignore", divide="ignore"):  # a resample may have no caption
            scores = np.asarray(self.metric.score(sums, num_captions), float)
        if scores.shape != num_captions.shape:
            raise PvcapError(
                f"The `score` method of the caption metric {self.name} must return one score for "
                f"each row of its sums: the shape {num_captions.shape}, not {scores.shape}."
            )
        return scores

    def sentence_scores(self) -> np.ndarray:
        """Score each caption alone, giving (K,) scores."""
        return self.score_sums(self.statistics, np.ones(len(self.statistics)))

    def corpus_score(self) -> float:
        """Score all the captions together."""
        sums = self.statistics.sum(axis=0, keepdims=True)
        num_captions = np.array([len(self.statistics)], float)
        return float(self.score_sums(sums, num_captions)[0])
