"""Scoring submissions once read: choosing the scans, and moving boxes into the scans' frames."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import NamedTuple

import numpy as np

from pvcap.db import Store
from pvcap.errors import PvcapError
from pvcap.metrics import splits
from pvcap.metrics.caption_metric import CaptionMetric
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.grounding_protocols import (
    GroundingAnswer,
    GroundingProtocol,
)
from pvcap.metrics.grounding_submissions import GroundingSubmission
from pvcap.metrics.protocols import ScoringProtocol
from pvcap.metrics.records import Predictions, SentenceKey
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
    Submission,
    SubmittedScan,
)
from pvcap.metrics.tasks import score_dense, score_grounding, unused_metric_notes

_CAPITAL_OR_ATTACHED_PUNCTUATION = re.compile(r"[A-Z]|\w[.,]($| )")
_MAX_UNTOKENISED_SHARE = 0.1  # of the captions, before a note suggests --tokenise


class ScoringOptions(NamedTuple):
    """The options that hold for every task. `score_files` describes each in full.

    Attributes:
        split: The split to score on.
        corpus: The user's choice of corpus, if any.
        scans: `all`, `described`, or None to go by what the files cover.
        frame: The frame of the boxes, `aligned` or `mesh`.
        tokenise: Whether to split the captions as the references are.
        truth: Whether to check the captions against the true objects.
        meteor: Whether to compute METEOR.
        extra_metrics: Further caption metrics, by name.
    """

    split: str
    corpus: str | None
    scans: str | None
    frame: str
    tokenise: bool
    truth: bool
    meteor: bool
    extra_metrics: Mapping[str, CaptionMetric]


def score_submissions(
    submissions: Mapping[str | PathLike[str], Submission],
    db: Store,
    protocol: ScoringProtocol | GroundingProtocol,
    options: ScoringOptions,
) -> dict[str | PathLike[str], SplitScores]:
    """Score the files of one task, all on the same scans.

    Args:
        submissions: Each file's contents, under its path.
        db: The database with the ground truth.
        protocol: A protocol for that task.
        options: The user's other choices.
    """
    split = options.split
    if isinstance(protocol, GroundingProtocol):
        corpus = splits.choose_corpus(db, options.corpus, protocol.corpora)
        if protocol.takes_several_boxes:  # Multi3DRefer, whose keys fit no other corpus
            corpus = splits.choose_corpus(db, options.corpus or protocol.corpora[0])
        selection: str | None = "described"
    else:
        corpus = splits.choose_corpus(db, options.corpus)
        if options.scans == "all" and protocol.described_only:
            raise PvcapError(f"The {protocol.name} protocol scores only the described scans.")
        selection = "described" if protocol.described_only else options.scans

    contents = list(submissions.values())
    labelled_rows = splits.labelled_scans(db, split)
    rows, shared_notes = _select_scans(db, labelled_rows, contents, selection, split, corpus)
    needs_colours = options.truth and isinstance(protocol, ScoringProtocol)
    truth = splits.load_ground_truth(db, rows, split, corpus, colours=needs_colours)
    frame = options.frame
    if frame == "mesh" and lie_along_mesh_axes(contents, db, truth):
        truth = splits.refit_in_mesh_frame(db, truth)
        frame = "aligned"  # the boxes are in the ground truth's frame now, and need no transform
        shared_notes.append(
            "The boxes lie along the meshes' axes, so the true ones were drawn so too."
        )
    to_scene = {name: splits.frame_to_scene_matrix(db, name, frame) for name in truth.scans}

    results = {}
    for path, submission in submissions.items():
        notes = list(shared_notes)
        notes += check_scans(path, submission, db, truth)
        notes += check_frame(submission, db, truth, frame)
        if isinstance(submission, GroundingSubmission):
            assert isinstance(protocol, GroundingProtocol)
            check_corpus(path, submission, db, truth, protocol)
            notes += unused_metric_notes(options.extra_metrics)
            scores = score_grounding(_answers_in_scene(submission, to_scene), truth, protocol)
        else:
            assert isinstance(protocol, ScoringProtocol)
            scores = _score_dense_submission(path, submission, truth, to_scene, protocol, options)
        results[path] = scores.with_notes(*notes)
    return results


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


def _answers_in_scene(
    submission: GroundingSubmission, to_scene: Mapping[str, np.ndarray]
) -> dict[SentenceKey, GroundingAnswer]:
    """The ids, and the boxes in their scans' frames, by each scan's (4, 4) matrix `to_scene`."""
    answers: dict[SentenceKey, GroundingAnswer] = dict(submission.object_ids)
    for key, corners in submission.corners.items():
        scan_name, _, _ = key
        matrix = to_scene.get(scan_name, np.eye(4))  # answers for other scans only get a note
        if submission.has_box_lists:
            answers[key] = enclosing_boxes(corners, matrix)
        else:
            answers[key] = enclosing_boxes(corners[None], matrix)[0]
    return answers


def _score_dense_submission(
    path: str | PathLike[str],
    submission: DenseSubmission,
    truth: SplitGroundTruth,
    to_scene: Mapping[str, np.ndarray],
    protocol: ScoringProtocol,
    options: ScoringOptions,
) -> SplitScores:
    """Score captions and detection. `to_scene` has each scan's (4, 4) matrix for the boxes."""
    empty_scan = SubmittedScan(
        corners=np.empty((0, 8, 3)), class_scores=np.empty((0, len(truth.classes))), captions=[]
    )
    predictions = []
    for name in truth.scans:
        scan = submission.scans.get(name, empty_scan)
        captions = scan.captions
        if options.tokenise:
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
        truth=options.truth,
        meteor=options.meteor,
        extra_metrics=options.extra_metrics,
    )
    return scores.with_notes(*notes)


def _look_untokenised(predictions: Sequence[Predictions]) -> bool:
    """Whether many of the captions are written as prose, and not as tokens."""
    captions = [caption for predicted in predictions for caption in predicted.captions]
    num_untokenised = sum(bool(_CAPITAL_OR_ATTACHED_PUNCTUATION.search(text)) for text in captions)
    return num_untokenised > _MAX_UNTOKENISED_SHARE * len(captions)
