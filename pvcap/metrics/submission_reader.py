"""Reading Scan2Cap's and ScanRefer's submission files: `pred.json`, alone or in a zip."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from pvcap.errors import PvcapError, reading
from pvcap.io.captions.scanrefer import parse_whole_number
from pvcap.metrics.records import SentenceKey

MAX_FILE_BYTES = 1 << 30
"""The largest JSON file that is read, after unpacking."""
MAX_BOXES_PER_SCAN = 10_000
"""The most boxes that a submission may have for one scan."""
MAX_WORDS_PER_CAPTION = 1000
"""The most words that a caption may have, with its markers and padding."""
ZIP_MEMBER_NAME = "pred.json"
"""What the benchmarks call the JSON file inside a zip."""

_START_MARKERS = {"sos", "<sos>", "<bos>", "<s>"}
_END_MARKERS_AND_PADDING = {"eos", "<eos>", "</s>", "pad_", "<pad>"}
_CORNERS_SHAPE = (8, 3)
_MAX_MAGNITUDE = 1e30  # of any number in a record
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
            return np.empty((0, *_CORNERS_SHAPE))
        return self.scans[scan_name].corners


@dataclass(frozen=True)
class GroundingSubmission:
    """A file in ScanRefer's format, for grounding."""

    corners: dict[SentenceKey, np.ndarray]
    """For each answered sentence, its box's (8, 3) corners, in metres, in the file's own frame."""

    @property
    def scan_names(self) -> set[str]:
        """The scans that the file mentions."""
        return {scan_name for scan_name, _, _ in self.corners}

    def corners_in(self, scan_name: str) -> np.ndarray:
        """Get the (K, 8, 3) corners of all the file's boxes in the scan called `scan_name`."""
        in_scan = [corners for (name, _, _), corners in self.corners.items() if name == scan_name]
        return np.reshape(in_scan, (-1, *_CORNERS_SHAPE))


Submission = DenseSubmission | GroundingSubmission
"""A submission for either task."""


def read_submission(path: Path, num_classes: int) -> Submission:
    """Read and check a submission. A mapping from scans is Scan2Cap's format, a list ScanRefer's.

    Args:
        path: A JSON file, or a zip that holds one.
        num_classes: How many numbers each `sem_prob` must have.

    Raises:
        PvcapError: If the file is no valid submission. The message names the faulty record.
    """
    archive_errors = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError)
    with reading(path, "a JSON file of predictions in UTF-8", *archive_errors):
        text = _read_json_bytes(path).decode("utf-8-sig")
        try:
            content = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            if text.startswith(("NaN", "Infinity", "-Infinity"), error.pos):
                raise ValueError(f"line {error.lineno} has a number that is not finite") from None
            raise
        if not isinstance(content, dict | list):
            raise ValueError("it should map scans to their boxes, or list a box for each sentence")
    if isinstance(content, dict):
        return _parse_dense(path, content, num_classes)
    return _parse_grounding(path, content)


def _read_json_bytes(path: Path) -> bytes:
    """The bytes of the file, or of the one JSON file in it if it is a zip."""
    suffix = path.suffix.lower()
    if suffix == ".7z":
        raise ValueError("it is a 7z archive. Unpack it, or make it a zip.")
    if suffix != ".zip":
        _check_size(path.stat().st_size)
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        json_names = [
            name
            for name in archive.namelist()
            if name.endswith(".json") and not Path(name).name.startswith(".")
        ]
        names = [name for name in json_names if Path(name).name == ZIP_MEMBER_NAME] or json_names
        if len(names) != 1:
            raise ValueError(
                f"it should hold one {ZIP_MEMBER_NAME}, and has {len(names)} JSON files"
            )
        _check_size(archive.getinfo(names[0]).file_size)
        return archive.read(names[0])


def _check_size(num_bytes: int) -> None:
    if num_bytes > MAX_FILE_BYTES:
        raise ValueError("it is over the limit of 1 GiB")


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
        corners = _parse_field(location, records, "box", _CORNERS_SHAPE)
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
    scores = _parse_field(location, records, "sem_prob", (num_classes,))
    if has_objectness:
        scores *= _parse_field(location, records, "obj_prob", (2,))[:, 1:]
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


def _parse_grounding(path: Path, records: list[Any]) -> GroundingSubmission:
    record_numbers: dict[SentenceKey, int] = {}
    for number, record in enumerate(records, 1):
        with reading(f"{path}: record {number}", "an answer in ScanRefer's format"):
            object_id = parse_whole_number(record["object_id"], "object_id")
            scan_name = str(record["scene_id"]).strip()
            annotation_id = str(record["ann_id"]).strip().removesuffix(".0")
        key = (scan_name, object_id, annotation_id)
        if key in record_numbers:
            raise PvcapError(
                f"{path}: records {record_numbers[key]} and {number} answer the same sentence"
            )
        record_numbers[key] = number
    corners = _parse_field(str(path), records, "bbox", _CORNERS_SHAPE)
    return GroundingSubmission(dict(zip(record_numbers, corners, strict=True)))


def _parse_field(
    location: str, records: Sequence[Any], field: str, shape: tuple[int, ...]
) -> np.ndarray:
    """(K, *shape) float64: one numeric field of every record."""
    column = np.empty((len(records), *shape))
    for row, record in enumerate(records):
        try:
            value = np.array(record[field], float)
        except (KeyError, TypeError, ValueError):
            value = np.empty(0)  # which is refused below
        if value.shape != shape or not (np.abs(value) < _MAX_MAGNITUDE).all():
            wanted = "8 corners of 3 numbers" if shape == _CORNERS_SHAPE else f"{shape[0]} numbers"
            raise PvcapError(f"{location}: record {row + 1} needs {field} to be {wanted}")
        column[row] = value
    return column
