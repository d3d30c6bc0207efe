"""The included model's figures, on a database of real scans.

python -m benchmarks.indoor DB [--checkpoint indoor] [--rooms even|odd]

A scan's room is the first number in its name. The simulator and the model were developed on the
even rooms alone.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import trimesh
import typer

import pvcap
from pvcap import metrics
from pvcap.class_map import class_map
from pvcap.db import open_store
from pvcap.geometry import box_corners, box_iou
from pvcap.io import read_scan
from pvcap.metrics.detection import DetectionAccumulator
from pvcap.model import Network
from pvcap.scene import Scene
from pvcap.train.predictions import predict_scan

_IOU = 0.25
_FAINTEST = 0.05


class Verdicts(NamedTuple):
    """For each prediction of all the scans."""

    classes: np.ndarray
    scores: np.ndarray
    right: np.ndarray


def predicted(model: Network, scene: Scene) -> metrics.Predictions:
    """What `pvcap eval` scores."""
    return predict_scan(model, scene, metrics.get_protocol(), caption=False).predictions


def through_a_file(model: Network, scene: Scene, yaw: float) -> metrics.Predictions:
    """As `predicted`, from a y-up PLY in millimetres that is read as `pvcap caption` reads it."""
    to_file = trimesh.transformations.euler_matrix(yaw, 0, -np.pi / 2, "szyx")
    to_file = np.diag([1e3, 1e3, 1e3, 1]) @ to_file
    with tempfile.TemporaryDirectory() as scratch:
        cloud = trimesh.PointCloud(scene.xyz, scene.rgb).apply_transform(to_file)
        cloud.export(path := Path(scratch, "scan.ply"))
        try:
            read = read_scan(path)
        except pvcap.PvcapError as error:  # it counts as a scan in which nothing was found
            print(f"{scene.name}: {error}")
            return metrics.Predictions(
                np.zeros((0, 6)), np.zeros((0, len(scene.label_set.classes))), []
            )
    found = predicted(model, read.with_label_set(scene.label_set))
    # Each box goes back with its own sides, on whichever of the scan's axes they now lie nearest.
    back = np.linalg.inv(read.transform @ to_file)
    centres = box_corners(found.boxes, back).mean(axis=1)
    sizes = found.boxes[:, 3:][:, abs(back[:3, :3]).argmax(axis=1)] * np.linalg.norm(back[0, :3])
    return replace(found, boxes=np.hstack([centres, sizes]))


def average_precisions(
    predictions: Sequence[metrics.Predictions], scenes: Sequence[Scene], category: int | None = None
) -> tuple[float, float]:
    """In per cent, at an IoU of 0.25 and of 0.5."""
    detection = DetectionAccumulator(predictions, [scene.objects for scene in scenes])
    values = detection.values(np.ones((len(scenes), 1)), category)
    return 100 * float(values["map@0.25"][0]), 100 * float(values["map@0.5"][0])


def judged(
    model: Network, scenes: Sequence[Scene], min_score: float | None, masks: bool
) -> Verdicts:
    """`model.caption`'s objects. Each true object counts once, for the best that overlaps it."""
    rows = []
    for scene in scenes:
        found, truth = model.caption(scene, min_score=min_score), scene.objects
        classes = class_map(model.label_set, scene.label_set)[found.classes]
        iou = (
            _mask_iou(found.instance, len(classes), scene)
            if masks
            else box_iou(found.boxes, truth.boxes)
        )
        iou *= classes[:, None] == truth.classes
        for category, score, overlaps in zip(classes, found.scores, iou, strict=True):
            is_right = overlaps.max() > _IOU
            if is_right:
                iou[:, overlaps.argmax()] = 0
            rows.append((category, score, is_right))
    return Verdicts(*map(np.array, zip(*rows, strict=True)))


def _mask_iou(instance: np.ndarray, found: int, scene: Scene) -> np.ndarray:
    shared = np.zeros((found + 1, len(scene.objects) + 1))
    np.add.at(shared, (instance, scene.objects.rows_of(scene.instance)), 1)
    union = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared / union.clip(1))[:-1, :-1]


def _mask_precisions(verdicts: Verdicts, counts: np.ndarray) -> Iterator[float]:
    """Each class's AP: the area under its precision's envelope."""
    for category in np.flatnonzero(counts):
        rows = verdicts.classes == category
        hits = verdicts.right[rows][np.argsort(-verdicts.scores[rows], kind="stable")]
        precision = hits.cumsum() / np.arange(1, len(hits) + 1)
        yield 100 * np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / counts[category]


def main(
    db: str,
    checkpoint: str = "indoor",
    rooms: Annotated[str | None, typer.Option(help="even or odd. By default all.")] = None,
    quick: Annotated[bool, typer.Option(help="Leave out colourless scans and files.")] = False,
    precision: Annotated[str, typer.Option(help="float32 or bf16.")] = "float32",
) -> None:
    model, store = pvcap.load(checkpoint, precision=precision), open_store(db)
    parities = {None: (0, 1), "even": (0,), "odd": (1,)}[rooms]
    scenes = [
        store[name] for name in store.names if int(re.search(r"\d+", name)[0]) % 2 in parities
    ]
    classes = store.label_set.classes
    counts = np.bincount(
        np.concatenate([s.objects.classes for s in scenes]), minlength=len(classes)
    )
    print(f"{len(scenes)} scans, {counts.sum()} objects. Each pair is at IoU 0.25 / 0.5.")

    predictions = [predicted(model, scene) for scene in scenes]
    by_class = {k: average_precisions(predictions, scenes, k) for k in np.flatnonzero(counts)}
    figures = {
        "mAP": average_precisions(predictions, scenes),
        "AP weighted by objects": np.average([*by_class.values()], 0, counts[[*by_class]]),
    }
    if not quick:
        grey = [predicted(model, replace(scene, rgb=None)) for scene in scenes]
        yaws = np.random.default_rng(0).uniform(0, 2 * np.pi, len(scenes))
        from_files = [through_a_file(model, *pair) for pair in zip(scenes, yaws, strict=True)]
        figures["mAP without colour"] = average_precisions(grey, scenes)
        figures["mAP from y-up files in mm"] = average_precisions(from_files, scenes)
    figures |= {f"  {classes[k]} ({counts[k]})": pair for k, pair in by_class.items()}
    for title, (loose, strict) in figures.items():
        print(f"{title:28}{loose:5.1f} / {strict:.1f}")

    masks = np.mean([*_mask_precisions(judged(model, scenes, _FAINTEST, masks=True), counts)])
    print(f"{'Mask AP@0.25':28}{masks:5.1f}")
    listed = judged(model, scenes, None, masks=False)
    named = listed.classes < len(classes) - 1
    hits = listed.right[named].sum()
    print(
        f"At the default threshold of {model.config.head.min_score}, without '{classes[-1]}': "
        f"precision {100 * hits / named.sum():.1f}, recall {100 * hits / counts[:-1].sum():.1f}"
    )
    every = judged(model, scenes, _FAINTEST, masks=False)
    named = every.classes < len(classes) - 1
    for low, high in pairwise((0.05, 0.2, 0.4, 0.6, 0.8, 1)):
        right = every.right[named & (every.scores > low) & (every.scores <= high)]
        print(f"  Scores from {low} to {high}: {right.sum()} of {len(right)} are right")


if __name__ == "__main__":
    typer.run(main)
