"""Scoring anyone's submission files against a database."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pvcap.db import Store, open_store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.geometry import box_iou
from pvcap.metrics import protocols, splits
from pvcap.metrics.protocols import Protocol
from pvcap.metrics.records import Predictions, keyed
from pvcap.metrics.scores import Scores, Truth, score_dense, score_grounding
from pvcap.metrics.submissions import Dense, Grounded, boxes_round, read_submission, upright

SCANS = ("all", "described")


def score_files(
    paths: Sequence[str | PathLike[str]],
    db: Store | Location,
    *,
    split: str = "val",
    corpus: str | None = None,
    protocol: str | Protocol = "vote2cap",
    scans: str | None = None,
    frame: str | None = None,
    tokenise: bool = False,
    meteor: bool = True,
) -> list[Scores]:
    """Score each file on the same scans, so that any two can be compared.

    `scans` is `all` the split's, or those `described`. By default all, unless no file has any
    other than described ones.
    """
    db = db if isinstance(db, Store) else open_store(db)
    rules, corpus = protocols.protocol(protocol), splits.choose_corpus(db, corpus)
    rows, frame = splits.labelled_scans(db, split), splits.choose_frame(frame, split)
    if scans not in (None, *SCANS):
        raise PvcapError(f"The scans to score are {' or '.join(SCANS)}, not '{scans}'.")
    if isinstance(paths, str | PathLike):
        paths = [paths]
    if not paths:
        raise PvcapError("There is no file to score.")
    if scans == "all" and rules.described_only:
        raise PvcapError(f"The {rules.name} protocol scores only the described scans.")
    files = [read_submission(Path(path), len(db.label_set.classes)) for path in paths]
    if len(set(map(type, files))) > 1:
        raise PvcapError(f"{paths[0]} and {paths[-1]} are for different tasks")

    notes, with_text = [], splits.described_scans(db, rows, corpus)
    others = {db.scene_table.name[row] for row in set(rows) - set(with_text)}
    if isinstance(files[0], Grounded) or rules.described_only or scans == "described":
        if rows and not with_text:
            raise PvcapError(
                f"{db.path}: has no {corpus or 'ScanRefer'} sentences in its {split} split"
            )
        rows = with_text
    elif scans is None and with_text and others and not any(others & _scans(f) for f in files):
        rows = with_text
        if any(isinstance(file, Dense) and file.has_classes for file in files):
            notes.append(
                f"No scan without sentences has predictions, so mAP is on the other {len(rows):,}. "
                f"--scans all counts those {len(others):,} as missed."
            )
    truth, results = splits.truth_of(db, rows, split, corpus), []
    if frame == "mesh" and _along_the_meshs_axes(files, db, truth):
        truth, frame = splits.in_mesh_frame(db, truth), "aligned"  # so nothing is turned
        notes.append("The boxes lie along the meshes' axes, so the true ones were drawn so too.")
    for path, file in zip(paths, files, strict=True):
        own = [*notes, *_check_scans(path, file, db, truth), *_check_frame(file, db, truth, frame)]
        if isinstance(file, Grounded):
            scores = _grounding(path, file, db, truth, frame)
        else:
            scores = _dense(path, file, db, truth, rules, frame, tokenise, meteor)
        results.append(scores.noting(*own))
    return results


def score_file(path: str | PathLike[str], db: Store | Location, **options: object) -> Scores:
    """`score_files` for one."""
    return score_files([path], db, **options)[0]  # type: ignore[arg-type]


def _along_the_meshs_axes(files: list[Dense | Grounded], db: Store, truth: Truth) -> bool:
    """Such a box swells when it is turned and boxed again, and even a perfect one would miss."""
    matrices = {name: splits.into_scene(db, name, "mesh") for name in truth.scans}
    if truth.aligned and all(np.array_equal(matrix, np.eye(4)) for matrix in matrices.values()):
        raise PvcapError(
            f"{db.path}: was built from aligned files, and does not know the meshes' frames. "
            "Build it from the raw scans."
        )
    turned = [name for name, m in matrices.items() if np.abs(m[:3, :3]).max(axis=1).min() < 0.9999]
    corners = [_corners(file, name) for file in files for name in turned]
    return any(map(len, corners)) and all(map(upright, corners))


def _corners(file: Dense | Grounded, name: str) -> np.ndarray:
    if isinstance(file, Dense):
        return file.scans[name].boxes if name in file.scans else np.empty((0, 8, 3))
    return np.reshape([own for key, own in file.corners.items() if key[0] == name], (-1, 8, 3))


def _grounding(path: object, file: Grounded, db: Store, truth: Truth, frame: str) -> Scores:
    matrices = {name: splits.into_scene(db, name, frame) for name in truth.scans}
    boxes = {
        key: boxes_round(corners[None], matrices.get(key[0], np.eye(4)))[0]
        for key, corners in file.corners.items()
    }
    asked = {key for objects in truth.objects for key in keyed(objects, truth.corpus)}
    answered = [key in asked for key in boxes if key[0] in matrices]
    if len(corpora := list(db.manifest.corpora)) > 1 and sum(answered) < 0.9 * len(answered):
        raise PvcapError(
            f"{path}: {answered.count(False):,} of its answers are to no sentence of "
            f"{truth.corpus}. Is it for another --corpus? There are {first_few(corpora)}."
        )
    return score_grounding(boxes, truth)


def _dense(
    path: object,
    file: Dense,
    db: Store,
    truth: Truth,
    rules: Protocol,
    frame: str,
    tokenise: bool,
    meteor: bool,
) -> Scores:
    nothing = Predictions(np.empty((0, 8, 3)), np.empty((0, len(truth.classes))), [])
    predictions, notes = [], []
    for name in truth.scans:
        said = file.scans.get(name, nothing)
        captions = said.captions
        if tokenise:
            captions = [" ".join(rules.tokens(text, truth.corpus)) for text in captions]
        boxes = boxes_round(said.boxes, splits.into_scene(db, name, frame))
        predictions.append(replace(said, boxes=boxes, captions=captions))
    captions = [caption for said in predictions for caption in said.captions]
    if sum(bool(re.search(r"[A-Z]|\w[.,]($| )", text)) for text in captions) > len(captions) / 10:
        notes.append(
            "Many captions have capitals or attached punctuation, which match no reference. They "
            "are scored as given, as the reference programs do. --tokenise splits them first."
        )
    if file.has_captions and truth.corpus is None:
        if not file.has_classes:
            raise PvcapError(f"{path}: has only captions, and the {truth.split} split has none")
        notes.append(f"The {truth.split} split has no sentences, so only detection is scored.")
    if file.has_classes and not file.has_objectness:
        notes.append("The records have no obj_prob, so sem_prob alone ranks the boxes.")
    options = {"captions": file.has_captions, "detection": file.has_classes, "meteor": meteor}
    return score_dense(predictions, truth, rules, **options).noting(*notes)


def _scans(file: Dense | Grounded) -> set[str]:
    return set(file.scans) if isinstance(file, Dense) else {key[0] for key in file.corners}


def _check_scans(path: object, file: Dense | Grounded, db: Store, truth: Truth) -> list[str]:
    given, notes = _scans(file), []
    if given and not given & set(truth.scans):
        name = min(given)
        where = (
            f"is in its {db.scene_table.split[db.row(name)]} split"
            if name in db
            else "is not in it"
        )
        raise PvcapError(
            f"{path}: has no scan of the {truth.split} split of {db.path}. {name} {where}."
        )
    if isinstance(file, Dense) and (omitted := [name for name in truth.scans if name not in given]):
        notes.append(
            f"Counted as missed, for want of predictions: "
            f"{pluralise(len(omitted), 'scan')} ({first_few(omitted, 3)}). "
            "--scans described leaves out those without sentences."
        )
    if isinstance(file, Dense) and (strays := sorted(given - set(truth.scans))):
        notes.append(
            f"Not scored: the predictions for {pluralise(len(strays), 'other scan')} "
            f"({first_few(strays, 3)})."
        )
    return notes


def _check_frame(file: Dense | Grounded, db: Store, truth: Truth, frame: str) -> list[str]:
    """Boxes in the wrong frame score near 0, and look like a bad model."""
    fit = dict.fromkeys(splits.FRAMES, 0)
    for name, objects in list(zip(truth.scans, truth.objects, strict=True))[:20]:
        corners = _corners(file, name)
        for candidate in fit:
            boxes = boxes_round(corners, splits.into_scene(db, name, candidate))
            fit[candidate] += int((box_iou(boxes, objects.boxes) > 0.25).any(axis=0).sum())
    best = max(fit, key=fit.__getitem__)
    if fit[best] > 3 * fit[frame] + 3:
        return [f"These boxes fit the scans far better in the {best} frame. Pass --frame {best}."]
    return []
