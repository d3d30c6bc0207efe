"""A model's answers about a user's own file, in that file's frame and units."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pvcap.io import boxes_in_file
from pvcap.scene import Scene
from pvcap.viz.paint import thinned
from pvcap.viz.view import View

if TYPE_CHECKING:
    from pvcap.model import Network


class Scan(NamedTuple):
    path: Path
    scene: Scene
    assumed: list[str]


class Answer(NamedTuple):
    record: dict[str, Any]
    """For JSON."""
    views: list[View]


def caption(model: "Network", scan: Scan, min_score: float | None, points: int) -> Answer:
    """Its view has at most `points`. With 0 there is none."""
    min_score = model.config.head.min_score if min_score is None else min_score
    found = model.caption(scan.scene, min_score=min_score)
    views = _views(model, scan, [str(scan.path)], [found], points)
    record = _about(scan) | {"objects": _objects(model, scan.scene, found)}
    return Answer(record, [replace(view, min_score=min_score) for view in views])


def ground(model: "Network", scan: Scan, texts: Sequence[str], top: int, points: int) -> Answer:
    """A view shows at first the boxes that are at least half as likely as the best."""
    faults = {text: fault for text in texts if (fault := model.cannot_read(text))}
    asked = [text for text in texts if text not in faults] or texts
    answers = model.ground(scan.scene, asked, top=top)
    results: dict[str, Any] = {text: {"error": fault} for text, fault in faults.items()}
    for text, found in zip(asked, answers, strict=True):
        results[text] = {"objects": _objects(model, scan.scene, found)}
    sentences = [{"text": text} | results[text] for text in texts]
    nothing = type(answers[0])(*(column[:0] for column in answers[0]))
    by_text = dict(zip(asked, answers, strict=True))
    views = _views(model, scan, texts, [by_text.get(text, nothing) for text in texts], points)
    views = [
        _as_answer(view, faults.get(view.title) or model.unknown_words(view.title))
        for view in views
    ]
    return Answer(_about(scan) | {"sentences": sentences}, views)


def _as_answer(view: View, warning: str) -> View:
    """Its first box is the answer, and the others are faint."""
    marks = [mark._replace(faint=rank > 0) for rank, mark in enumerate(view.predicted or ())]
    half_best = max((mark.score or 0 for mark in marks), default=0) / 2
    return replace(view, predicted=marks, min_score=half_best, is_grounding=True, warning=warning)


def _about(scan: Scan) -> dict[str, Any]:
    transform = scan.scene.transform.tolist()
    return {"file": str(scan.path), "assumed": scan.assumed, "transform": transform}


def _objects(model: "Network", scene: Scene, found: Any) -> list[dict[str, Any]]:
    columns = {"class": [model.label_set.classes[k] for k in found.classes]}
    columns |= {"score": found.scores.astype(float).round(4).tolist()}
    columns |= {"caption": found.captions} if hasattr(found, "captions") else {}
    for name, column in boxes_in_file(scene, found.boxes)._asdict().items():
        columns[name] = (column.round(6) + 0).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _views(
    model: "Network", scan: Scan, titles: Sequence[str], answers: Sequence[Any], points: int
) -> list[View]:
    if not points:
        return []
    scene, classes = thinned(scan.scene, points), model.label_set.classes
    return [
        replace(View.of(scene, found, classes, title=title), note=" ".join(scan.assumed))
        for title, found in zip(titles, answers, strict=True)
    ]
