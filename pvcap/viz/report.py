"""A run's report: one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from pvcap.metrics import THRESHOLDS, TITLES, Predictions, match_boxes
from pvcap.scene import Scene
from pvcap.text import detokenize
from pvcap.viz.picture import MOST_LABELS, class_colour, draw_scene

_SHOWN_SCORE = 0.25
_CURVE_POINTS = 120
_PLOT = (440, 150)
_CURVES = {
    "Detection loss": ("semantic", "vote", "class", "quality", "box"),
    "Caption loss": ("caption",),
    "Share of objects with a teacher's caption": ("teacher_kept",),
    "Reward: CIDEr-D of greedy captions": ("reward",),
}
"""Each is the sum of these of a step's figures."""


class StageRecord(NamedTuple):
    name: str
    scores: Mapping[str, float]
    losses: Sequence[Mapping[str, float]]


def render_report(
    run: str,
    split: str,
    scans: int,
    protocol: str,
    corpus: str | None,
    stages: Sequence[StageRecord],
    checks: Mapping[str, float],
    notes: Sequence[str],
    examples: Sequence[tuple[Scene, Predictions]],
) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("pvcap.viz", ""), autoescape=True)
    return pages.get_template("report.html").render(
        run=run,
        split=split,
        scans=scans,
        protocol=protocol,
        corpus=corpus,
        stages=stages,
        checks=checks,
        notes=notes,
        titles={key: title for key, title in TITLES.items() if f"{key}@0.5" in stages[-1].scores},
        thresholds=THRESHOLDS,
        plot=_PLOT,
        curves=[curve for title in _CURVES if (curve := _curve(stages, title))],
        shown_score=_SHOWN_SCORE,
        most_boxes=MOST_LABELS,
        examples=[_example(scene, said, corpus) for scene, said in examples],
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


def _example(scene: Scene, said: Predictions, corpus: str | None) -> dict[str, Any]:
    truth, names = scene.objects, scene.label_set.classes
    shown = min(int((said.scores >= _SHOWN_SCORE).sum()), MOST_LABELS)
    boxes, classes = said.boxes[:shown], said.classes[:shown]
    matches = match_boxes(boxes, truth.boxes, THRESHOLDS[0]).tolist()
    references = truth.caption_rows(corpus)
    rows = []
    for row, category in enumerate(classes.tolist()):
        match = matches.index(row) if row in matches else None
        rows.append(
            {
                "label": f"{row + 1} {names[category]}",
                "colour": "#{:02x}{:02x}{:02x}".format(*class_colour(category)),
                "score": said.scores[row],
                "caption": detokenize(said.captions[row].split()),
                "name": None if match is None else truth.names[match],
                "reference": references[match][0].text
                if match is not None and references[match]
                else "",
            }
        )
    labels = [str(row["label"]) for row in rows]
    return {
        "name": scene.name,
        "predicted": _data_url(draw_scene(scene, boxes, classes, labels, "Predicted")),
        "truth": _data_url(draw_scene(scene, title="Ground truth")),
        "rows": rows,
        "missed": [name for name, row in zip(truth.names, matches, strict=True) if row < 0],
    }


def _data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
