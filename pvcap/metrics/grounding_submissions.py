"""Reading grounding submissions: a box, an object's id, or a list of boxes for each sentence."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.captions.fields import parse_annotation_id, parse_whole_number
from pvcap.metrics.records import SentenceKey
from pvcap.metrics.submission_json import (
    CORNERS_SHAPE,
    MAX_BOXES_PER_SCAN,
    as_numbers,
    parse_field,
    read_json,
)
from pvcap.scene import NO_SINGLE_OBJECT


@dataclass(frozen=True)
class GroundingSubmission:
    """The answers in a grounding file. Corners are in metres, in the file's own frame."""

    corners: dict[SentenceKey, np.ndarray] = field(default_factory=dict)
    """For each sentence, its box's (8, 3) corners, or with `has_box_lists` (K, 8, 3)."""
    object_ids: dict[SentenceKey, int] = field(default_factory=dict)
    """For each sentence, the id of the object that was picked, if the file has ids."""
    has_box_lists: bool = False
    """Whether the file is in Multi3DRefer's format."""
    has_ids: bool = False
    """Whether the file answers with ids, even if each is null."""

    @property
    def keys(self) -> list[SentenceKey]:
        """The sentences that the file answers."""
        return [*self.corners, *self.object_ids]

    @property
    def protocol_names(self) -> tuple[str, ...]:
        """The protocols that can score these answers. The first is the default."""
        if self.has_box_lists:
            return ("multi3drefer",)
        if self.has_ids:
            return ("referit3d",)
        if self.corners:
            return ("scanrefer", "referit3d")
        return ("scanrefer", "referit3d", "multi3drefer")

    @property
    def scan_names(self) -> set[str]:
        """The scans that the file mentions."""
        return {scan_name for scan_name, _, _ in self.keys}

    def corners_in(self, scan_name: str) -> np.ndarray:
        """Get the (K, 8, 3) corners of all the file's boxes in the scan called `scan_name`."""
        in_scan = [
            corners.reshape(-1, *CORNERS_SHAPE)
            for (name, _, _), corners in self.corners.items()
            if name == scan_name
        ]
        return np.concatenate([np.empty((0, *CORNERS_SHAPE)), *in_scan])


def parse_grounding(path: Path, records: list[Any]) -> GroundingSubmission:
    """Check and convert a grounding file's records.

    Args:
        path: The file, for messages.
        records: Each has a `bbox`, as in ScanRefer; a `predicted_id`; or an `aabb`, as in
            Multi3DRefer. Where there are an id and a box, only the id counts.

    Raises:
        PvcapError: If a record is malformed, or two answer the same sentence.
    """
    fields = {name for record in records if isinstance(record, dict) for name in record}
    if "aabb" in fields and not fields & {"bbox", "predicted_id"}:
        return GroundingSubmission(_parse_box_lists(path, records), has_box_lists=True)
    keys = _parse_keys(path, records, has_object_ids=True)
    if "predicted_id" not in fields:
        corners = parse_field(str(path), records, "bbox", CORNERS_SHAPE)
        return GroundingSubmission(dict(zip(keys, corners, strict=True)))

    object_ids = {}
    for number, (key, record) in enumerate(zip(keys, records, strict=True), 1):
        with reading(f"{path}: record {number}", "an answer with an object's id"):
            if record["predicted_id"] not in (None, -1, "-1"):  # which mean that there is no answer
                object_ids[key] = parse_whole_number(record["predicted_id"], "predicted_id")
    return GroundingSubmission(object_ids=object_ids, has_ids=True)


def read_grounding_folder(folder: Path) -> GroundingSubmission:
    """Read Multi3DRefer's predictions as its own program saves them.

    Args:
        folder: It has a `<scan>.json` for each scan, which lists each `ann_id` with its `aabb`.

    Raises:
        PvcapError: If the folder has no such files, or a record is malformed.
    """
    not_a_run_or_predictions = (
        f"{folder}: is not a finished run, which has a metrics.json, nor Multi3DRefer's "
        "predictions, which are a <scan>.json with a list of answers for each scan"
    )
    paths = sorted(path for path in folder.glob("*.json") if not path.name.startswith("."))
    if not paths:
        raise PvcapError(not_a_run_or_predictions)
    corners: dict[SentenceKey, np.ndarray] = {}
    for path in paths:
        records = read_json(path)
        if not isinstance(records, list):
            raise PvcapError(f"{not_a_run_or_predictions}. {path.name} is no list.")
        box_lists = _parse_box_lists(path, records)
        if not corners.keys().isdisjoint(box_lists):
            raise PvcapError(f"{path}: answers sentences that another file there answers too")
        corners |= box_lists
    return GroundingSubmission(corners, has_box_lists=True)


def _parse_keys(path: Path, records: list[Any], has_object_ids: bool) -> list[SentenceKey]:
    """Each record's key. Multi3DRefer's have no object id, and the file may name the scan."""
    expected = f"an answer in {'ScanRefer' if has_object_ids else 'Multi3DRefer'}'s format"
    record_numbers: dict[SentenceKey, int] = {}
    for number, record in enumerate(records, 1):
        with reading(f"{path}: record {number}", expected):
            annotation_id = parse_annotation_id(record["ann_id"])
            if has_object_ids:
                object_id = parse_whole_number(record["object_id"], "object_id")
                scan_name = record["scene_id"]
            else:
                object_id = NO_SINGLE_OBJECT
                scan_name = record.get("scene_id", path.stem)
        key = (str(scan_name).strip(), object_id, annotation_id)
        if key in record_numbers:
            raise PvcapError(
                f"{path}: records {record_numbers[key]} and {number} answer the same sentence"
            )
        record_numbers[key] = number
    return list(record_numbers)


def _parse_box_lists(path: Path, records: list[Any]) -> dict[SentenceKey, np.ndarray]:
    """Each sentence's (K, 8, 3) corners."""
    box_lists = {}
    keys = _parse_keys(path, records, has_object_ids=False)
    for number, (key, record) in enumerate(zip(keys, records, strict=True), 1):
        corners = as_numbers(record.get("aabb"))
        if corners.shape != (0,) and corners.shape[1:] != CORNERS_SHAPE:
            raise PvcapError(
                f"{path}: record {number} needs aabb to be a list of boxes, each 8 corners of 3 "
                "numbers, or [] for no object"
            )
        if len(corners) > MAX_BOXES_PER_SCAN:
            raise PvcapError(
                f"{path}: record {number} has {len(corners):,} boxes. "
                f"The limit is {MAX_BOXES_PER_SCAN:,}."
            )
        box_lists[key] = corners.reshape(-1, *CORNERS_SHAPE)
    return box_lists
