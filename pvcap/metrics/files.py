"""Scoring anyone's submission files against a database."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.db import Store, open_store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.metrics import splits
from pvcap.metrics.caption_metric import CaptionMetric, MetricChoices, resolve_metrics
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.protocols import ScoringProtocol, get_protocol
from pvcap.metrics.records import Predictions
from pvcap.metrics.scores import SplitScores
from pvcap.metrics.submission_checks import (
    check_corpus,
    check_frame,
    check_scans,
    enclosing_boxes,
    lie_along_mesh_axes,
)
from pvcap.metrics.submission_reader import (
    DenseSubmission,
    GroundingSubmission,
    Submission,
    SubmittedScan,
    read_submission,
)
from pvcap.metrics.tasks import score_dense, score_grounding, unused_metric_notes

SCAN_SELECTIONS = ("all", "described")
"""Which of a split's scans can be scored: all, or those that have sentences."""

_CAPITAL_OR_ATTACHED_PUNCTUATION = re.compile(r"[A-Z]|\w[.,]($| )")
_MAX_UNTOKENISED_SHARE = 0.1  # of the captions, before a note suggests --tokenise


def score_files(
    paths: Sequence[str | PathLike[str]],
    db: Store | Location,
    *,
    split: str = "val",
    corpus: str | None = None,
    protocol: str | ScoringProtocol = "vote2cap",
    scans: str | None = None,
    frame: str | None = None,
    tokenise: bool = False,
    meteor: bool = True,
    extra_metrics: MetricChoices = (),
) -> list[SplitScores]:
    """Score submission files, all on the same scans, so that any two can be compared.

    Args:
        paths: JSON or zip files, either all in Scan2Cap's format or all in ScanRefer's.
        db: The database with the ground truth, or its path. It needs no points.
        split: The split to score on.
        corpus: The corpus of reference sentences. By default ScanRefer, or the only one there is.
        protocol: `vote2cap`, `scan2cap`, `benchmark`, `formula`, or a protocol of your own.
        scans: `all` of the split's scans, or only those `described`. By default all, unless no
            file has predictions for a scan without sentences.
        frame: The frame of the boxes, `aligned` or `mesh`. By default `aligned`, and `mesh` for
            the test split.
        tokenise: Whether to lower the captions' case and split them as the references are.
        meteor: Whether to compute METEOR, which needs Java and takes some seconds.
        extra_metrics: Caption metrics to report after the standard ones: built-in names such as
            `bleu1`, paths such as `my_package:MyMetric`, or instances of `CaptionMetric`.

    Returns:
        The scores of each file, in order.

    Raises:
        PvcapError: If an option or a file is invalid, or a file does not belong to the split.
    """
    db = db if isinstance(db, Store) else open_store(db)
    protocol = get_protocol(protocol)
    extras = resolve_metrics(extra_metrics)
    corpus = splits.choose_corpus(db, corpus)
    labelled_rows = splits.labelled_scans(db, split)
    frame = splits.choose_frame(frame, split)
    if scans not in (None, *SCAN_SELECTIONS):
        raise PvcapError(f"The scans to score are {' or '.join(SCAN_SELECTIONS)}, not '{scans}'.")
    if isinstance(paths, str | PathLike):
        paths = [paths]
    if not paths:
        raise PvcapError("There is no file to score.")
    if scans == "all" and protocol.described_only:
        raise PvcapError(f"The {protocol.name} protocol scores only the described scans.")

    submissions = [read_submission(Path(path), len(db.label_set.classes)) for path in paths]
    if len(set(map(type, submissions))) > 1:
        raise PvcapError(f"{paths[0]} and {paths[-1]} are for different tasks")
    if protocol.described_only or isinstance(submissions[0], GroundingSubmission):
        scans = "described"

    rows, shared_notes = _select_scans(db, labelled_rows, submissions, scans, split, corpus)
    truth = splits.load_ground_truth(db, rows, split, corpus)
    if frame == "mesh" and lie_along_mesh_axes(submissions, db, truth):
        truth = splits.refit_in_mesh_frame(db, truth)
        frame = "aligned"  # the boxes are in the ground truth's frame now, and need no transform
        shared_notes.append(
            "The boxes lie along the meshes' axes, so the true ones were drawn so too."
        )
    to_scene = {name: splits.frame_to_scene_matrix(db, name, frame) for name in truth.scans}

    results = []
    for path, submission in zip(paths, submissions, strict=True):
        notes = list(shared_notes)
        notes += check_scans(path, submission, db, truth)
        notes += check_frame(submission, db, truth, frame)
        if isinstance(submission, GroundingSubmission):
            check_corpus(path, submission, db, truth)
            notes += unused_metric_notes(extras)
            scores = _score_grounding_submission(submission, truth, to_scene)
        else:
            scores = _score_dense_submission(
                path, submission, truth, to_scene, protocol, tokenise, meteor, extras
            )
        results.append(scores.with_notes(*notes))
    return results


def score_file(path: str | PathLike[str], db: Store | Location, **options: Any) -> SplitScores:
    """Score one submission file.

    Args:
        path: A JSON or zip file in Scan2Cap's format or in ScanRefer's.
        db: The database with the ground truth, or its path.
        **options: Any keyword of `score_files`, such as `protocol` or `extra_metrics`.
    """
    return score_files([path], db, **options)[0]


def _select_scans(
    db: Store,
    labelled_rows: list[int],
    submissions: Sequence[Submission],
    selection: str | None,
    split: str,
    corpus: str | None,
) -> tuple[list[int], list[str]]:
    """The rows of the scans to score, and notes on that choice."""
    if selection == "all":
        return labelled_rows, []
    described_rows = splits.described_scans(db, labelled_rows, corpus)
    if selection == "described":
        if labelled_rows and not described_rows:
            raise PvcapError(
                f"{db.path}: has no {corpus or 'ScanRefer'} sentences in its {split} split"
            )
        return described_rows, []

    # ScanRefer describes under half of ScanNet's scans, and many programs predict only on those.
    undescribed = {db.scene_table.name[row] for row in set(labelled_rows) - set(described_rows)}
    predicts_undescribed = any(undescribed & submission.scan_names for submission in submissions)
    if predicts_undescribed or not undescribed or not described_rows:
        return labelled_rows, []
    notes = []
    if any(
        isinstance(submission, DenseSubmission) and submission.has_classes
        for submission in submissions
    ):
        notes.append(
            "No scan without sentences has predictions, so mAP is on the other "
            f"{len(described_rows):,}. --scans all counts those {len(undescribed):,} as missed."
        )
    return described_rows, notes


def _score_grounding_submission(
    submission: GroundingSubmission, truth: SplitGroundTruth, to_scene: Mapping[str, np.ndarray]
) -> SplitScores:
    """`to_scene` has the (4, 4) matrix from the submission's frame for each scored scan."""
    boxes = {}
    for key, corners in submission.corners.items():
        scan_name, _, _ = key
        matrix = to_scene.get(scan_name, np.eye(4))  # answers for other scans only get a note
        boxes[key] = enclosing_boxes(corners[None], matrix)[0]
    return score_grounding(boxes, truth)


def _score_dense_submission(
    path: str | PathLike[str],
    submission: DenseSubmission,
    truth: SplitGroundTruth,
    to_scene: Mapping[str, np.ndarray],
    protocol: ScoringProtocol,
    tokenise: bool,
    meteor: bool,
    extra_metrics: Mapping[str, CaptionMetric],
) -> SplitScores:
    """`to_scene` has the (4, 4) matrix from the submission's frame for each scored scan."""
    empty_scan = SubmittedScan(np.empty((0, 8, 3)), np.empty((0, len(truth.classes))), [])
    predictions = []
    for name in truth.scans:
        scan = submission.scans.get(name, empty_scan)
        captions = scan.captions
        if tokenise:
            captions = [" ".join(protocol.tokenize(text, truth.corpus)) for text in captions]
        boxes = enclosing_boxes(scan.corners, to_scene[name])
        predictions.append(Predictions(boxes, scan.class_scores, captions))

    notes = []
    if _look_untokenised(predictions):
        notes.append(
            "Many captions have capitals or attached punctuation, which match no reference. They "
            "are scored as given, as the reference programs do. --tokenise splits them first."
        )
    if submission.has_captions and truth.corpus is None:
        if not submission.has_classes:
            raise PvcapError(f"{path}: has only captions, and the {truth.split} split has none")
        notes.append(f"The {truth.split} split has no sentences, so only detection is scored.")
    if submission.has_classes and not submission.has_objectness:
        notes.append("The records have no obj_prob, so sem_prob alone ranks the boxes.")
    scores = score_dense(
        predictions,
        truth,
        protocol,
        captions=submission.has_captions,
        detection=submission.has_classes,
        meteor=meteor,
        extra_metrics=extra_metrics,
    )
    return scores.with_notes(*notes)


def _look_untokenised(predictions: Sequence[Predictions]) -> bool:
    """Whether many of the captions are written as prose, and not as tokens."""
    captions = [caption for predicted in predictions for caption in predicted.captions]
    num_untokenised = sum(bool(_CAPITAL_OR_ATTACHED_PUNCTUATION.search(text)) for text in captions)
    return num_untokenised > _MAX_UNTOKENISED_SHARE * len(captions)
