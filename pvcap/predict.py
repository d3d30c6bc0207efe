"""Answers about a user's own file, in that file's frame and units."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import assign_points_to_boxes, mean_colours
from pvcap.geometry.boxes import ANY_CLASS
from pvcap.geometry.orientation import AXES, direction_name, rotation_to_z
from pvcap.graph import MAX_OBJECTS, MAX_TOKENS, SceneGraph
from pvcap.inventory import Inventory, take_inventory
from pvcap.io.box_file import BoxFile
from pvcap.io.results.labelled_points import write_labelled_points
from pvcap.io.results.records import answers_to, object_records, scan_record
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.reader import ScanFile, open_scan
from pvcap.results import GroundingResult
from pvcap.runtime.progress import log
from pvcap.scene import Scene
from pvcap.text import tokenize
from pvcap.viz.view import View, downsample_views

if TYPE_CHECKING:
    from pvcap.model import Network

_MAX_USUAL_SIDE_METRES = 15


class ScanReport(NamedTuple):
    """The answers about one scan."""

    record: dict[str, Any]
    """For JSON."""
    views: list[View]
    """For a page, a picture or a window."""
    write_points: Callable[[Path], None] | None = None
    """Writes the scan's labelled points to a PLY file. None if the answers have no masks."""


class PhotoUse(NamedTuple):
    """How a command uses a scan's photos."""

    is_required: bool
    """Whether it is an error if they cannot be used. If not, the command goes on without them."""
    options: dict[str, str]
    """The keywords of `Photos`."""


def caption(
    model: "Network",
    scan: ScanFile,
    max_view_points: int,
    photo_use: PhotoUse | None = None,
    **options: Any,
) -> ScanReport:
    """Find and describe the objects of a scan.

    Args:
        model: The network.
        scan: The user's scan.
        max_view_points: The most points that its view shows. With 0 there is no view.
        photo_use: How to use its photos, if at all.
        **options: The keywords of `Network.caption`.
    """
    result = _with_photos(
        partial(model.caption, _network_input(model, scan), **options), scan, photo_use
    )
    class_names = model.label_set.classes
    inventory = take_inventory(scan.scene, result)
    record = scan_record(scan, inventory) | {
        "counts": inventory.counts,
        "objects": object_records(scan.scene, result, class_names, inventory),
        "relations": inventory.relations,
    }
    write_points = partial(
        write_labelled_points, scan=scan, inventory=inventory, label_set=model.label_set
    )
    views = _make_views(scan, [str(scan.path)], [result], class_names, max_view_points)
    min_score = options.get("min_score")
    min_score = model.config.head.min_score if min_score is None else min_score
    return ScanReport(record, [replace(view, min_score=min_score) for view in views], write_points)


def ground(
    model: "Network",
    scan: ScanFile,
    max_view_points: int,
    texts: Sequence[str],
    photo_use: PhotoUse | None = None,
    **options: Any,
) -> ScanReport:
    """Find the objects that each sentence means. One that cannot be read gets an error instead.

    Args:
        model: The network.
        scan: The user's scan.
        max_view_points: The most points that each view shows. With 0 there are no views.
        texts: The sentences.
        photo_use: How to use its photos, if at all.
        **options: The keywords of `Network.ground`.
    """
    from pvcap.model.inference.grounding import why_unreadable

    faults = {text: why_unreadable(model, text, options.get("checked", True)) for text in texts}
    readable = [text for text in texts if not faults[text]] or texts  # if none, the model says why
    scene = _network_input(model, scan)
    found = _with_photos(partial(model.ground, scene, readable, **options), scan, photo_use)
    results = dict(zip(readable, found, strict=True))
    answers = [faults[text] or results[text] for text in texts]
    candidates = results[readable[0]].candidates
    assert candidates is not None
    inventory = take_inventory(scan.scene, candidates)
    class_names = model.label_set.classes
    report = _grounding_report(scan, texts, answers, class_names, max_view_points, inventory)
    ids = [entry["id"] for sentence in report.record["sentences"] for entry in answers_to(sentence)]
    write_points = partial(
        write_labelled_points,
        scan=scan,
        inventory=inventory,
        label_set=model.label_set,
        only_ids=ids,
    )
    return report._replace(write_points=write_points)


def _with_photos(answer: Callable[..., Any], scan: ScanFile, use: PhotoUse | None) -> Any:
    """Call `answer` with the scan's photos, or without if those are optional and fail."""
    if use is None:
        return answer()
    from pvcap.photos import NoPhotosError, read_photos  # on use: it needs torch

    assert scan.source is not None
    try:
        photos = read_photos(scan.path, scan.scene, surface=scan.source.surface, **use.options)
        return answer(photos=photos)
    except PvcapError as error:
        if use.is_required:
            raise
        result = answer()  # which raises the same error, if the photos were not its cause
        if not isinstance(error, NoPhotosError):
            log.warning("The photos were not searched. %s", error)
        return result


def _network_input(model: "Network", scan: ScanFile) -> Scene:
    """The scan's scene, with features from its photos if the model takes those."""
    if model.feature_recipe is None:
        return scan.scene
    from pvcap.vision.features import with_features  # on use: few models need it

    return with_features(scan.scene, scan.path, model.feature_recipe)


def read_frame_of_boxes(box_file: BoxFile, hints: ScanHints, is_scan: bool, path: Path) -> ScanFile:
    """Find what takes a file's boxes to metres with z up.

    Args:
        box_file: The boxes.
        hints: The user's `--up` and `--units`.
        is_scan: Whether `path` is the scan that they were found in. If not, it is their own file,
            and the result has no points.
        path: That file.
    """
    if is_scan:  # turning the scan would leave plain boxes askew to its axes
        align = box_file.transform is not None
        return open_scan(path, hints, align=align)
    if hints.room_height is not None:
        raise PvcapError(f"{path}: --room-height needs the scan. Pass --units.")
    transform = box_file.transform
    assumptions = ["Its own transform gives the frame."]
    if transform is None:
        up = np.array(hints.up or AXES["z"], float)
        scale = hints.scale or 1.0
        transform = np.eye(4)
        transform[:3, :3] = scale * rotation_to_z(up)
        assumptions = [f"Taken with {direction_name(up)} up, in units of {scale:g} m."]
    scene = Scene.unlabelled(path.stem, np.zeros((0, 3), np.float32), None, None)
    return ScanFile(path, replace(scene, transform=transform), assumptions)


def ground_boxes(
    box_file: BoxFile, scan: ScanFile, max_view_points: int, texts: Sequence[str], top: int | None
) -> ScanReport:
    """As `ground`, among another detector's boxes, by the scene graph alone. It needs no torch.

    Args:
        box_file: The boxes, in the frame of the scan's file.
        scan: It gives that frame, and the colour in each box if it has points.
        max_view_points: The most points that each view shows. With 0 there are no views.
        texts: The sentences.
        top: How many boxes to give for each, or None for all that it is true of.
    """
    boxes = box_file.boxes(scan.scene.transform)
    if len(boxes) > MAX_OBJECTS:
        raise PvcapError(f"{scan.path}: has {len(boxes):,} boxes, and the limit is {MAX_OBJECTS:,}")
    if len(boxes) and np.median(boxes[:, 3:].max(axis=1)) > _MAX_USUAL_SIDE_METRES:
        raise PvcapError(f"{scan.path}: its boxes are too large to be in metres. Pass --units.")
    colours = np.where(np.isnan(box_file.colours), _colours_in(scan.scene, boxes), box_file.colours)
    graph = SceneGraph(box_file.names, boxes, colours, scores=box_file.scores)
    class_names, classes = np.unique(np.array(box_file.names, str), return_inverse=True)

    answers: list[GroundingResult | str] = []
    for text in texts:
        if len(tokenize(text)) > MAX_TOKENS:
            answers.append(f"{text[:80]!r} is over the limit of {MAX_TOKENS} words.")
        else:
            result = GroundingResult.from_graph(graph.ground(text), boxes, classes)
            answers.append(result.best(top))
    return _grounding_report(scan, texts, answers, class_names.tolist(), max_view_points)


def _colours_in(scene: Scene, boxes: np.ndarray) -> np.ndarray:
    """(K, 3) the mean colour of the points in each box, or NaN."""
    if scene.rgb is None or not len(boxes):
        return np.full((len(boxes), 3), np.nan)
    point_classes = np.full(len(scene.xyz), ANY_CLASS, np.int32)
    box_classes = np.zeros(len(boxes), np.int32)
    masks = assign_points_to_boxes(scene.xyz, point_classes, boxes.astype(np.float32), box_classes)
    return mean_colours(scene.rgb, masks, len(boxes))


def _grounding_report(
    scan: ScanFile,
    texts: Sequence[str],
    answers: Sequence[GroundingResult | str],
    class_names: Sequence[str],
    max_view_points: int,
    inventory: Inventory | None = None,
) -> ScanReport:
    """An answer that is a string is an error."""
    sentences: list[dict[str, Any]] = []
    results = []
    for text, answer in zip(texts, answers, strict=True):
        if isinstance(answer, str):
            sentences.append({"text": text, "error": answer})
            results.append(GroundingResult.empty())
            continue
        objects = object_records(scan.scene, answer, class_names, inventory)
        sentences.append({"text": text, "reason": answer.reason, "objects": objects})
        results.append(answer)
    views = _make_views(scan, texts, results, class_names, max_view_points)
    views = [
        replace(view, warning=sentence.get("error", view.warning))
        for view, sentence in zip(views, sentences, strict=False)  # there may be no views
    ]
    return ScanReport(scan_record(scan, inventory) | {"sentences": sentences}, views)


def _make_views(
    scan: ScanFile,
    titles: Sequence[str],
    results: Sequence[Any],
    class_names: Sequence[str],
    max_points: int,
) -> list[View]:
    if not max_points:
        return []
    note = " ".join(scan.assumptions)
    views = [
        replace(View.of(scan.scene, result, class_names, title=title), note=note)
        for title, result in zip(titles, results, strict=True)
    ]
    return downsample_views(views, max_points)
