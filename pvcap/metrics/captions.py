"""Caption scores from strings, with the values and scale of pycocoevalcap 1.2."""

from collections.abc import Mapping, Sequence

import numpy as np

from pvcap.errors import PvcapError
from pvcap.metrics.caption_batch import CaptionBatch
from pvcap.metrics.caption_metric import CaptionMeasurements, MetricChoices, resolve_metrics
from pvcap.runtime.progress import log


def score_captions(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: MetricChoices = ("cider", "bleu4", "rouge_l"),
) -> dict[str, float]:
    """Score one candidate for each object against that object's references, as a corpus.

    Strings are scored as given, split at spaces.

    Args:
        candidates: K captions.
        references: For each candidate, one or more reference sentences. CIDEr's weights come from
            all of them.
        metrics: Any of `cider`, `bleu1` to `bleu4`, `meteor` and `rouge_l`, paths such as
            `my_package:MyMetric`, or instances of `CaptionMetric`.

    Returns:
        The corpus's score under each metric's name.

    Raises:
        PvcapError: If the arguments do not fit together, or a metric is unknown or cannot run.
    """
    results = _measure(candidates, references, metrics)
    return {result.name: result.corpus_score() for result in results}


def score_sentences(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: MetricChoices = ("cider", "bleu4", "rouge_l"),
) -> dict[str, np.ndarray]:
    """Score each candidate separately. A corpus's BLEU and METEOR are not the means of these.

    Args:
        candidates: K captions.
        references: For each candidate, one or more reference sentences. CIDEr's weights come from
            all of them.
        metrics: The metrics to compute, as for `score_captions`.

    Returns:
        (K,) float64 scores under each metric's name.

    Raises:
        PvcapError: If the arguments do not fit together, or a metric is unknown or cannot run.
    """
    results = _measure(candidates, references, metrics)
    return {result.name: result.sentence_scores() for result in results}


def _measure(
    candidates: Sequence[str], references: Sequence[Sequence[str]], choices: MetricChoices
) -> list[CaptionMeasurements]:
    """Run each chosen metric on the captions, and log its caveats."""
    metrics = resolve_metrics(choices)
    _check_sentences(candidates, references)
    batch = CaptionBatch(candidates, references)
    for metric in metrics.values():
        for caveat in metric.caveats(batch):
            log.warning(caveat)
    return [CaptionMeasurements.take(name, metric, batch) for name, metric in metrics.items()]


def _check_sentences(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    if isinstance(candidates, Mapping) or isinstance(references, Mapping):
        raise PvcapError("Pass the candidates and references as two lists in one order, not dicts.")
    if len(candidates) != len(references) or len(candidates) == 0:
        raise PvcapError(
            "Scoring needs one list of references for each candidate, and at least one. "
            f"There are {len(candidates)} candidates and {len(references)} lists."
        )
    for index, (candidate, sentences) in enumerate(zip(candidates, references, strict=True)):
        if (
            isinstance(sentences, str)
            or len(sentences) == 0
            or not all(isinstance(sentence, str) for sentence in sentences)
        ):
            raise PvcapError(f"references[{index}] should be a list of one or more strings.")
        if not isinstance(candidate, str):
            raise PvcapError(f"candidates[{index}] should be one string.")
