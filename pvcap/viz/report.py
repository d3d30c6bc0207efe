"""A training run's report: one HTML file that needs nothing else.

A run trains in stages: maximum likelihood (`mle`), a teacher model's captions of mixed scenes
(`pseudocap`), and self-critical training (`scst`). A score's key is its name, and after any @ its
IoU threshold. `object_scores` holds a row for each true object, from `SplitScores.per_object`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pvcap.metrics import TITLES, Predictions, SplitScores
from pvcap.metrics.scores import LOWER_IS_BETTER, score_name
from pvcap.metrics.tables import score_title
from pvcap.scene import Scene
from pvcap.text import detokenize
from pvcap.viz.failures import failure_view, find_failures
from pvcap.viz.view import View
from pvcap.viz.viewer import render_iframe, render_template

T = TypeVar("T")

_MIN_SHOWN_SCORE = 0.25  # the viewer at first hides predictions that score less
_NUM_EXAMPLE_SCANS = 2  # of the best, and as many of the worst
_NUM_EXAMPLE_CAPTIONS = 5  # of the best, and as many of the worst
_NUM_LISTED_FAILURES = 12  # a failure is a sentence that grounding got wrong
_NUM_VIEWED_FAILURES = 4  # shown in the 3D viewer
_MAX_LISTED_FAILURES = 10_000  # in the list that opens on a click
_POINTS_PER_CURVE = 120
_PLOT_WIDTH = 290  # in SVG units
_PLOT_HEIGHT = 130
# For each plot's title, the names of the logged values whose sum it shows.
_TERMS_OF_PLOT = {
    "Detection loss": ("semantic", "vote", "class", "quality", "box"),
    "Caption loss": ("caption",),
    "Grounding loss": ("place", "subject"),
    "Share with a teacher's caption": ("teacher_kept",),
    "Reward: CIDEr-D of greedy captions": ("reward",),
}


class StageRecord(NamedTuple):
    """The results of one stage of training."""

    name: str
    """`mle`, `pseudocap` or `scst`."""
    scores: Mapping[str, float]
    """The scores after the stage, under keys such as `cider@0.5`."""
    losses: Sequence[Mapping[str, float]]
    """For each training step, the values that it logged, by name."""


class _Plot(NamedTuple):
    title: str
    y_max: int
    num_steps: int
    curves: dict[str, np.ndarray]
    """For each stage, (P, 2) SVG coordinates."""


class _CaptionExample(NamedTuple):
    scene: str
    object_id: int
    cider: float
    predicted: str
    reference: str
    objection: str | None
    """What the scene contradicts in the caption: its `subject`, a `neighbour` or a `relation`."""


class _ScoreLine(NamedTuple):
    title: str
    threshold: str
    """The IoU threshold, such as `0.5`, or empty."""
    values: list[float | None]
    """The score after each stage."""
    interval: tuple[float, float] | None
    """The 95% confidence interval of the last value."""


def render_report(
    run_name: str,
    scores: SplitScores,
    intervals: Mapping[str, tuple[float, float]],
    stages: Sequence[StageRecord],
    checks: Mapping[str, float],
    notes: Sequence[str],
    load_example: Callable[[int], tuple[Scene, Predictions]],
    grounding: SplitScores | None = None,
) -> str:
    """Render a page of scores, training curves, and the best and worst captions and scans.

    Args:
        run_name: The run's name, for the heading.
        scores: The last stage's evaluation, from which the examples are chosen.
        intervals: The 95% confidence intervals of the last stage's scores, by key.
        stages: The stages that have finished, in order. There is at least one.
        checks: Further figures to list under the scores, by title.
        notes: Sentences about the data, to show above the scores.
        load_example: Gives a scan and its predictions, from its index among the scored scans.
        grounding: The same model's grounding scores. The sentences that it failed on are listed,
            and a few are shown in the viewer.

    Returns:
        The page's HTML.
    """
    object_scores = scores.per_object()
    load_example = cache(load_example)  # so that the views of one scan share its points
    views = _example_views(scores, object_scores, load_example)
    failures = find_failures(grounding) if grounding else []
    index_of_scan = {name: index for index, name in enumerate(scores.truth.scans)}
    viewed_failures = [
        failure for failure in failures[:_NUM_VIEWED_FAILURES] if failure.scene in index_of_scan
    ]
    for failure in viewed_failures:
        scene, _ = load_example(index_of_scan[failure.scene])
        views.append(failure_view(failure, scene))
    plots = [_make_plot(stages, title, terms) for title, terms in _TERMS_OF_PLOT.items()]
    return render_template(
        "report.html",
        run_name=run_name,
        about=scores.metadata,
        stages=stages,
        checks=checks,
        notes=notes,
        score_lines=_score_lines(stages, scores, grounding, intervals),
        intervals=intervals,
        plot_width=_PLOT_WIDTH,
        plot_height=_PLOT_HEIGHT,
        plots=[plot for plot in plots if plot is not None],
        captions=_example_captions(scores, object_scores),
        grounding=grounding.metadata if grounding else None,
        num_failures=len(failures),
        first_failures=failures[:_NUM_LISTED_FAILURES],
        other_failures=failures[_NUM_LISTED_FAILURES:_MAX_LISTED_FAILURES],
        num_viewed_failures=len(viewed_failures),
        viewer=render_iframe(views),
    )


def _score_lines(
    stages: Sequence[StageRecord],
    scores: SplitScores,
    grounding: SplitScores | None,
    intervals: Mapping[str, tuple[float, float]],
) -> list[_ScoreLine]:
    """A line for each score of the last stage. Metrics that `TITLES` lacks come last."""
    evaluated = scores.values | (grounding.values if grounding else {})
    latest = {key: value for key, value in evaluated.items() if value is not None}
    latest |= stages[-1].scores
    lines = []
    for name in dict.fromkeys([*TITLES, *map(score_name, latest)]):
        title = score_title(name)
        family = name.partition("_")[0]
        if family == "acc":
            title = f"Grounding, {title.lower()}"
        elif family == "f1":
            title = f"Grounding, {title}"
        if name in LOWER_IS_BETTER:
            title += " (lower is better)"
        for key in sorted(key for key in latest if score_name(key) == name):
            values = [*(stage.scores.get(key) for stage in stages[:-1]), latest[key]]
            lines.append(_ScoreLine(title, key.partition("@")[2], values, intervals.get(key)))
            title = ""  # it heads only the first threshold's line
    return lines


def _make_plot(stages: Sequence[StageRecord], title: str, terms: Sequence[str]) -> _Plot | None:
    """The sum of `terms` through all the stages, averaged in bins. None if none was logged."""
    num_steps = sum(len(stage.losses) for stage in stages)
    steps_per_bin = 1 + num_steps // _POINTS_PER_CURVE
    curves = {}
    first_step = 0
    for stage in stages:
        points = []
        for step, losses in enumerate(stage.losses, first_step):
            values = [value for name, value in losses.items() if name in terms]
            if values:
                points.append((step, sum(values)))
        if points:
            bins = np.array_split(points, math.ceil(len(points) / steps_per_bin))
            curves[stage.name] = np.array([bin_points.mean(axis=0) for bin_points in bins])
        first_step += len(stage.losses)
    if not curves:
        return None

    y_max = np.ceil(max(1, *(curve[:, 1].max() for curve in curves.values())))
    scale = (_PLOT_WIDTH / num_steps, -_PLOT_HEIGHT / y_max)  # SVG's y runs downward
    origin = (0, _PLOT_HEIGHT)
    svg_curves = {name: (curve * scale + origin).round(1) for name, curve in curves.items()}
    return _Plot(title, int(y_max), num_steps, svg_curves)


def _best_and_worst(ranked: Sequence[T], count: int) -> dict[str, Sequence[T]]:
    """Up to `count` items from each end of a ranking, by heading, with none in both."""
    num_best = min(count, (len(ranked) + 1) // 2)
    worst_first = ranked[num_best:][::-1]
    return {"Best": ranked[:num_best], "Worst": worst_first[:count]}


def _example_captions(
    scores: SplitScores, object_scores: Sequence[Mapping[str, Any]]
) -> dict[str, list[_CaptionExample]]:
    """The best and worst captions by CIDEr, among the described objects that were detected."""
    detected = [row for row in object_scores if row.get("caption@0.5") and row.get("iou", 0) >= 0.5]
    ranked = sorted(detected, key=lambda row: -row["cider@0.5"])
    return {
        heading: [_caption_example(scores, row) for row in rows]
        for heading, rows in _best_and_worst(ranked, _NUM_EXAMPLE_CAPTIONS).items()
        if rows
    }


def _caption_example(scores: SplitScores, row: Mapping[str, Any]) -> _CaptionExample:
    """One object's predicted caption, beside its first reference sentence."""
    objects = scores.truth.objects[list(scores.truth.scans).index(row["scene"])]
    object_row = objects.ids.tolist().index(row["object"])
    references = objects.caption_rows(scores.truth.corpus)[object_row]
    return _CaptionExample(
        scene=row["scene"],
        object_id=row["object"],
        cider=row["cider@0.5"],
        predicted=detokenize(row["caption@0.5"].split()),
        reference=references[0].text,
        objection=row.get("objection@0.5"),
    )


def _example_views(
    scores: SplitScores,
    object_scores: Sequence[Mapping[str, Any]],
    load_example: Callable[[int], tuple[Scene, Predictions]],
) -> list[View]:
    """The best and worst scans by their objects' mean CIDEr, or without captions their mean IoU."""
    has_captions = any("cider@0.5" in row for row in object_scores)
    metric_key = "cider@0.5" if has_captions else "iou"
    metric_title = "CIDEr@0.5" if has_captions else "mean IoU"
    values_by_scan = defaultdict(list)
    for row in object_scores:
        if metric_key in row:
            values_by_scan[row["scene"]].append(row[metric_key])
    scan_means = {
        index: np.mean(values_by_scan[name])
        for index, name in enumerate(scores.truth.scans)
        if name in values_by_scan
    }
    if not scan_means:  # with nothing to rank by, the first scan is shown
        scan_means = {0: np.float64(0)}
    ranked = sorted(scan_means, key=lambda index: -scan_means[index])

    views = []
    for heading, indices in _best_and_worst(ranked, _NUM_EXAMPLE_SCANS).items():
        for index in indices:
            scene, predictions = load_example(index)
            detections = SimpleNamespace(
                boxes=predictions.boxes,
                classes=predictions.classes,
                scores=predictions.scores,
                captions=[detokenize(caption.split()) for caption in predictions.captions],
            )
            title = f"{heading}: {scene.name}, with a {metric_title} of {scan_means[index]:.3g}"
            view = View.of(scene, detections, title=title, corpus=scores.truth.corpus)
            views.append(replace(view, min_score=_MIN_SHOWN_SCORE))
    return views
