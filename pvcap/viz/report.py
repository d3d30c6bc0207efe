"""A run's report: one HTML file that needs nothing else."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pvcap.metrics import THRESHOLDS, TITLES, Predictions, Scores
from pvcap.scene import Scene
from pvcap.text import detokenize
from pvcap.viz.view import View
from pvcap.viz.viewer import TEMPLATES, inline

_SHOWN_SCORE = 0.25
_SCANS, _CAPTIONS = 2, 5  # at each end
_CURVE_POINTS = 120
_PLOT = (290, 130)
_CURVES = {
    "Detection loss": ("semantic", "vote", "class", "quality", "box"),
    "Caption loss": ("caption",),
    "Grounding loss": ("place", "subject"),
    "Share with a teacher's caption": ("teacher_kept",),
    "Reward: CIDEr-D of greedy captions": ("reward",),
}
"""Each is the sum of these of a step's figures."""


class StageRecord(NamedTuple):
    name: str
    scores: Mapping[str, float]
    losses: Sequence[Mapping[str, float]]


def render_report(
    run: str,
    scores: Scores,
    intervals: Mapping[str, tuple[float, float]],
    stages: Sequence[StageRecord],
    checks: Mapping[str, float],
    notes: Sequence[str],
    example: Callable[[int], tuple[Scene, Predictions]],
) -> str:
    """`intervals` are the last stage's. `example` takes a scan's place among those scored."""
    objects, last = scores.per_object(), stages[-1].scores
    return TEMPLATES.get_template("report.html").render(
        run=run,
        about=scores.about,
        stages=stages,
        checks=checks,
        notes=notes,
        titles={
            key: f"Grounding, {title.lower()}" if key.startswith("acc") else title
            for key, title in TITLES.items()
            if f"{key}@0.5" in last
        },
        intervals=intervals,
        thresholds=THRESHOLDS,
        plot=_PLOT,
        curves=[curve for title in _CURVES if (curve := _curve(stages, title))],
        captions=_captions(scores, objects),
        viewer=inline(_scans(scores, objects, example)),
    )


def _curve(stages: Sequence[StageRecord], title: str) -> dict[str, Any] | None:
    """One figure through all the stages, smoothed, as SVG coordinates."""
    lines, steps = {}, 0
    per_bin = 1 + sum(len(stage.losses) for stage in stages) // _CURVE_POINTS
    for stage in stages:
        points = [
            (steps + step, sum(terms))
            for step, losses in enumerate(stage.losses)
            if (terms := [value for name, value in losses.items() if name in _CURVES[title]])
        ]
        if points:
            bins = np.array_split(points, -(-len(points) // per_bin))
            lines[stage.name] = np.array([values.mean(axis=0) for values in bins])
        steps += len(stage.losses)
    if not lines:
        return None
    top = np.ceil(max(1, *(line[:, 1].max() for line in lines.values())))
    scale = _PLOT[0] / steps, -_PLOT[1] / top
    drawn = {stage: (line * scale + (0, _PLOT[1])).round(1) for stage, line in lines.items()}
    return {"title": title, "top": int(top), "steps": steps, "lines": drawn}


def _ends(ranked: Sequence[Any], most: int) -> dict[str, Sequence[Any]]:
    """The first and the last few, with none in both."""
    best = min(most, (len(ranked) + 1) // 2)
    return {"Best": ranked[:best], "Worst": ranked[best:][::-1][:most]}


def _captions(scores: Scores, objects: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Of the described objects that were found."""
    found = [row for row in objects if row.get("caption@0.5") and row.get("iou", 0) >= 0.5]
    ends = _ends(sorted(found, key=lambda row: -row["cider@0.5"]), _CAPTIONS)

    def shown(row: Mapping[str, Any]) -> dict[str, Any]:
        own = scores.truth.objects[list(scores.truth.scans).index(row["scene"])]
        known = own.caption_rows(scores.truth.corpus)[own.ids.tolist().index(row["object"])]
        return {**row, "said": detokenize(row["caption@0.5"].split()), "known": known[0].text}

    return {end: list(map(shown, rows)) for end, rows in ends.items() if rows}


def _scans(
    scores: Scores,
    objects: Sequence[Mapping[str, Any]],
    example: Callable[[int], tuple[Scene, Predictions]],
) -> list[View]:
    """Ranked by their objects' mean CIDEr, or without captions by their mean IoU."""
    key = "cider@0.5" if any("cider@0.5" in row for row in objects) else "iou"
    values = defaultdict[str, list[float]](list)
    for row in objects:
        values[row["scene"]] += [row[key]] if key in row else []
    means = {k: np.mean(values[name]) for k, name in enumerate(scores.truth.scans) if values[name]}
    means, views = means or {0: np.float64(0)}, []
    for end, places in _ends(sorted(means, key=lambda k: -means[k]), _SCANS).items():
        for place in places:
            scene, said = example(place)
            captions = [detokenize(caption.split()) for caption in said.captions]
            found = SimpleNamespace(
                boxes=said.boxes, classes=said.classes, scores=said.scores, captions=captions
            )
            measure = "mean IoU" if key == "iou" else "CIDEr@0.5"
            title = f"{end}: {scene.name}, with a {measure} of {means[place]:.3g}"
            view = View.of(scene, found, title=title, corpus=scores.truth.corpus)
            views.append(replace(view, min_score=_SHOWN_SCORE))
    return views
