"""A model's answers about a user's own file, in that file's frame and units."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pvcap.io import boxes_in_file
from pvcap.scene import Scene
from pvcap.viz.splats import downsample_scene
from pvcap.viz.view import View

if TYPE_CHECKING:
    from pvcap.model import Network


class ScanFile(NamedTuple):
    """A user's scan, as it was read."""

    path: Path
    """Its file."""
    scene: Scene
    """Its points, upright and in metres."""
    assumptions: list[str]
    """What had to be assumed to read it, as sentences."""


class ScanReport(NamedTuple):
    """The answers about one scan."""

    record: dict[str, Any]
    """For JSON."""
    views: list[View]
    """For a page, a picture or a window."""


def caption(
    model: "Network", scan: ScanFile, max_view_points: int, min_score: float | None
) -> ScanReport:
    """Find and describe the objects of a scan.

    Args:
        model: The network.
        scan: The user's scan.
        max_view_points: The most points that its view shows. With 0 there is no view.
        min_score: Fainter boxes are left out. By default the model's own threshold.
    """
    if min_score is None:
        min_score = model.config.head.min_score
    result = model.caption(scan.scene, min_score=min_score)
    record = _scan_record(scan) | {"objects": _object_records(model, scan.scene, result)}
    views = _make_views(model, scan, [str(scan.path)], [result], max_view_points)
    return ScanReport(record, [replace(view, min_score=min_score) for view in views])


def ground(
    model: "Network", scan: ScanFile, max_view_points: int, texts: Sequence[str], top: int
) -> ScanReport:
    """Find the object that each sentence means. One that cannot be read gets an error instead.

    Args:
        model: The network.
        scan: The user's scan.
        max_view_points: The most points that each view shows. With 0 there are no views.
        texts: The sentences.
        top: How many boxes to give for each.
    """
    from pvcap.model.inference.grounding import unknown_words_warning, why_unreadable

    faults = {text: why_unreadable(model, text) for text in texts}
    readable = [text for text in texts if not faults[text]] or texts  # if none, the model says why
    result_of = dict(zip(readable, model.ground(scan.scene, readable, top=top), strict=True))
    any_result = result_of[readable[0]]
    empty_result = type(any_result)(*(column[:0] for column in any_result))
    results = [result_of.get(text, empty_result) for text in texts]

    sentences = []
    for text, result in zip(texts, results, strict=True):
        if faults[text]:
            sentences.append({"text": text, "error": faults[text]})
        else:
            objects: Any = _object_records(model, scan.scene, result)
            sentences.append({"text": text, "objects": objects})
    views = [
        _as_answer(view, faults[view.title] or unknown_words_warning(model, view.title))
        for view in _make_views(model, scan, texts, results, max_view_points)
    ]
    return ScanReport(_scan_record(scan) | {"sentences": sentences}, views)


def _as_answer(view: View, warning: str) -> View:
    """Its first box stands out. It shows at first those that are at least half as likely."""
    boxes = [box._replace(faint=rank > 0) for rank, box in enumerate(view.predicted or ())]
    half_best = max((box.score or 0 for box in boxes), default=0) / 2
    return replace(view, predicted=boxes, min_score=half_best, is_grounding=True, warning=warning)


def _scan_record(scan: ScanFile) -> dict[str, Any]:
    transform = scan.scene.transform.tolist()
    return {"file": str(scan.path), "assumed": scan.assumptions, "transform": transform}


def _object_records(model: "Network", scene: Scene, result: Any) -> list[dict[str, Any]]:
    columns = {
        "class": [model.label_set.classes[category] for category in result.classes],
        "score": result.scores.astype(float).round(4).tolist(),
    }
    if hasattr(result, "captions"):
        columns["caption"] = result.captions
    for name, column in boxes_in_file(scene, result.boxes)._asdict().items():
        columns[name] = (column.round(6) + 0).tolist()  # adding 0 turns -0.0 into 0.0
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _make_views(
    model: "Network", scan: ScanFile, titles: Sequence[str], results: Sequence[Any], max_points: int
) -> list[View]:
    if not max_points:
        return []
    scene = downsample_scene(scan.scene, max_points)
    note = " ".join(scan.assumptions)
    return [
        replace(View.of(scene, result, model.label_set.classes, title=title), note=note)
        for title, result in zip(titles, results, strict=True)
    ]
