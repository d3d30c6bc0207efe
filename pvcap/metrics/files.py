"""Scoring anyone's submission files against a database.

A frame here is a coordinate frame: that of the axis-aligned scan, or that of the scan's own file.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pvcap.db import Store, open_store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.metrics import splits
from pvcap.metrics.caption_metric import MetricChoices, resolve_metrics
from pvcap.metrics.grounding_protocols import GROUNDING_PROTOCOLS, GroundingProtocol
from pvcap.metrics.protocols import PROTOCOLS, ScoringProtocol, get_protocol
from pvcap.metrics.scores import SplitScores
from pvcap.metrics.submission_reader import (
    DenseSubmission,
    Submission,
    read_submission,
)
from pvcap.metrics.submission_scoring import ScoringOptions, score_submissions

SCAN_SELECTIONS = ("all", "described")
"""Which of a split's scans can be scored: all, or those that have sentences."""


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
    truth: bool = True,
    meteor: bool = True,
    extra_metrics: MetricChoices = (),
    same_task: bool = True,
) -> list[SplitScores]:
    """Score submission files, all on the same scans, so that any two can be compared.

    Args:
        paths: JSON or zip files, or folders of Multi3DRefer's predictions.
        db: The database with the ground truth, or its path. It needs no points.
        split: The split to score on.
        corpus: The corpus of reference sentences. By default a grounding protocol's own, or
            ScanRefer, or the only one there is.
        protocol: For captions `vote2cap`, `scan2cap`, `benchmark`, `formula`, or a protocol of your
            own. For grounding `scanrefer`, `referit3d` or `multi3drefer`; given any other, a file
            is scored under the one whose format it has.
        scans: `all` of the split's scans, or only those `described`. By default all, unless no
            file has predictions for a scan without sentences.
        frame: The frame of the boxes, `aligned` or `mesh`. By default `aligned`, and `mesh` for
            the test split.
        tokenise: Whether to lower the captions' case and split them as the references are.
        truth: Whether to check the captions against the true objects, at about 1 ms for each.
        meteor: Whether to compute METEOR, which needs Java and takes some seconds.
        extra_metrics: Caption metrics to report after the standard ones: built-in names such as
            `bleu1`, paths such as `my_package:MyMetric`, or instances of `CaptionMetric`.
        same_task: Whether to refuse files that are for different tasks. Otherwise each task's files
            are scored together.

    Returns:
        The scores of each file, in order.

    Raises:
        PvcapError: If an option or a file is invalid, or a file does not belong to the split.
    """
    db = db if isinstance(db, Store) else open_store(db)
    if isinstance(protocol, str) and protocol not in PROTOCOLS | GROUNDING_PROTOCOLS:
        names = ", ".join(PROTOCOLS | GROUNDING_PROTOCOLS)
        raise PvcapError(f"There is no protocol '{protocol}'. Choose from {names}.")
    options = ScoringOptions(
        split=split,
        corpus=corpus,
        scans=scans,
        frame=splits.choose_frame(frame, split),
        tokenise=tokenise,
        truth=truth,
        meteor=meteor,
        extra_metrics=resolve_metrics(extra_metrics),
    )
    if scans not in (None, *SCAN_SELECTIONS):
        raise PvcapError(f"The scans to score are {' or '.join(SCAN_SELECTIONS)}, not '{scans}'.")
    if isinstance(paths, str | PathLike):
        paths = [paths]
    if not paths:
        raise PvcapError("There is no file to score.")

    submissions = {path: read_submission(Path(path), len(db.label_set.classes)) for path in paths}
    protocols = {path: _choose_protocol(path, submissions[path], protocol) for path in paths}
    distinct_protocols = {rules.name: rules for rules in protocols.values()}
    if same_task and len(distinct_protocols) > 1:
        other = next(path for path in paths if protocols[path].name != protocols[paths[0]].name)
        raise PvcapError(f"{paths[0]} and {other} are for different tasks")
    results: dict[str | PathLike[str], SplitScores] = {}
    for rules in distinct_protocols.values():
        group = {path: submissions[path] for path in paths if protocols[path] is rules}
        results |= score_submissions(group, db, rules, options)
    return [results[path] for path in paths]


def score_file(path: str | PathLike[str], db: Store | Location, **options: Any) -> SplitScores:
    """Score one submission file.

    Args:
        path: A JSON or zip file, or a folder of Multi3DRefer's predictions.
        db: The database with the ground truth, or its path.
        **options: Any keyword of `score_files`, such as `protocol` or `extra_metrics`.
    """
    return score_files([path], db, **options)[0]


def _choose_protocol(
    path: str | PathLike[str], submission: Submission, asked: str | ScoringProtocol
) -> ScoringProtocol | GroundingProtocol:
    """The protocol that was asked for, or for a grounding file by default that of its format."""
    grounding = GROUNDING_PROTOCOLS.get(asked) if isinstance(asked, str) else None
    if isinstance(submission, DenseSubmission):
        if grounding is not None:
            raise PvcapError(
                f"{path}: has captions or detections, and {grounding.name} is a protocol for "
                f"grounding. Choose from {', '.join(PROTOCOLS)}."
            )
        return get_protocol(asked)
    if grounding is None:
        return GROUNDING_PROTOCOLS[submission.protocol_names[0]]
    if grounding.name not in submission.protocol_names:
        raise PvcapError(
            f"{path}: its answers are for the {' or '.join(submission.protocol_names)} protocol, "
            f"not for {grounding.name}."
        )
    return grounding
