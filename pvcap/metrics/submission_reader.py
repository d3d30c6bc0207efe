"""Reading Scan2Cap's and ScanRefer's submission files: `pred.json`, alone or in a zip.

In Scan2Cap's format, `sem_prob` is a box's probability for each class, and `obj_prob` the pair of
probabilities that it is background and that it is an object. The second is its objectness.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.metrics.grounding_submissions import (
    GroundingSubmission,
    parse_grounding,
    read_grounding_folder,
)
from pvcap.metrics.submission_json import CORNERS_SHAPE, MAX_BOXES_PER_SCAN, parse_field, read_json

MAX_WORDS_PER_CAPTION = 1000
"""The most words that a caption may have, with its markers and padding."""

_START_MARKERS = {"sos", "<sos>", "<bos>", "<s>"}
_END_MARKERS_AND_PADDING = {"eos", "<eos>", "</s>", "pad_", "<pad>"}
# Probabilities may stray this far from 0 and 1 through rounding. Anything further is a logit.
_MIN_PROBABILITY = -1e-6
_MAX_PROBABILITY = 1.01


class SubmittedScan(NamedTuple):
    """The K records that a file in Scan2Cap's format has for one scan."""

    corners: np.ndarray
    """(K, 8, 3): each box's corners in any order, in metres, in the file's own frame."""
    class_scores: np.ndarray
    """(K, C): `sem_prob` times the objectness. Zeros if the file has no classes."""
    captions: list[str]
    """K captions without markers or padding. Empty strings if the file has no captions."""


@dataclass(frozen=True)
class DenseSubmission:
    """A file in Scan2Cap's format, for dense captioning and detection."""

    scans: dict[str, SubmittedScan]
    """The records under each scan's name."""
    has_captions: bool
    """Whether the records have a `caption`."""
    has_classes: bool
    """Whether the records have a `sem_prob`."""
    has_objectness: bool
    """Whether the records have an `obj_prob`."""

    @property
    def scan_names(self) -> set[str]:
        """The scans that the file mentions."""
        return set(self.scans)

    def corners_in(self, scan_name: str) -> np.ndarray:
        """Get the (K, 8, 3) corners of all the file's boxes in the scan called `scan_name`."""
        if scan_name not in self.scans:
            return np.empty((0, *CORNERS_SHAPE))
        return self.scans[scan_name].corners


Submission = DenseSubmission | GroundingSubmission
"""A submission for either task."""


def read_submission(path: Path, num_classes: int) -> Submission:
    """Read and check a submission. A mapping from scans is Scan2Cap's format, a list grounding.

    Args:
        path: A JSON file, a zip that holds one, or Multi3DRefer's folder of a file for each scan.
        num_classes: How many numbers each `sem_prob` must have.

    Raises:
        PvcapError: If the file is no valid submission. The message names the faulty record.
    """
    if path.is_dir():
        return read_grounding_folder(path)
    content = read_json(path)
    if isinstance(content, dict):
        return _parse_dense(path, content, num_classes)
    return parse_grounding(path, content)


def _parse_dense(path: Path, content: dict[str, Any], num_classes: int) -> DenseSubmission:
    for scan_name, records in content.items():
        _check_record_list(f"{path}: {scan_name}", records)
    fields = {field for records in content.values() for record in records for field in record}
    # A file without records lacks nothing: it scores 0 on every task.
    has_captions = "caption" in fields or not fields
    has_classes = "sem_prob" in fields or not fields
    has_objectness = "obj_prob" in fields or not fields
    if not has_captions and not has_classes:
        raise PvcapError(f"{path}: its records have neither a caption nor sem_prob")

    scans = {}
    for scan_name, records in content.items():
        location = f"{path}: {scan_name}"
        class_scores = np.zeros((len(records), num_classes))
        if has_classes:
            class_scores = _parse_class_scores(location, records, num_classes, "obj_prob" in fields)
        captions = [
            _parse_caption(location, number, record) if has_captions else ""
            for number, record in enumerate(records, 1)
        ]
        corners = parse_field(location, records, "box", CORNERS_SHAPE)
        scans[scan_name.strip()] = SubmittedScan(corners, class_scores, captions)
    return DenseSubmission(scans, has_captions, has_classes, has_objectness)


def _check_record_list(location: str, records: object) -> None:
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise PvcapError(f"{location}: should be a list of records, each with a box")
    if len(records) > MAX_BOXES_PER_SCAN:
        raise PvcapError(
            f"{location}: has {len(records):,} boxes. The limit is {MAX_BOXES_PER_SCAN:,}."
        )


def _parse_class_scores(
    location: str, records: Sequence[Any], num_classes: int, has_objectness: bool
) -> np.ndarray:
    """(K, C): `sem_prob`, times the second of `obj_prob`'s (background, object)."""
    scores = parse_field(location, records, "sem_prob", (num_classes,))
    if has_objectness:
        scores *= parse_field(location, records, "obj_prob", (2,))[:, 1:]
    if scores.min(initial=0) < _MIN_PROBABILITY or scores.max(initial=0) > _MAX_PROBABILITY:
        raise PvcapError(f"{location}: sem_prob and obj_prob should be probabilities, not logits")
    return scores


def _parse_caption(location: str, number: int, record: dict[str, Any]) -> str:
    """A record's caption without its padding, and without its markers, which scoring puts back."""
    caption = record.get("caption")
    if not isinstance(caption, str):
        raise PvcapError(f"{location}: record {number} needs a caption that is one string")
    words = caption.split()
    if len(words) > MAX_WORDS_PER_CAPTION:
        raise PvcapError(
            f"{location}: record {number} has {len(words):,} words. "
            f"The limit is {MAX_WORDS_PER_CAPTION:,}."
        )
    while words and words[-1] in _END_MARKERS_AND_PADDING:
        words.pop()
    if words and words[0] in _START_MARKERS:
        del words[0]
    return " ".join(words)
