"""Writing predictions in Scan2Cap's and ScanRefer's submission formats."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pvcap.errors import PvcapError, reading
from pvcap.geometry import box_corners
from pvcap.metrics.protocols import with_markers
from pvcap.metrics.records import Predictions, SentenceKey
from pvcap.metrics.submission_json import ZIP_MEMBER_NAME
from pvcap.metrics.submission_reader import read_submission
from pvcap.runtime.files import write_atomically

_MIN_OBJECTNESS = 1e-30  # it is a divisor
_ZIP_MEMBER_PERMISSIONS = 0o644 << 16  # a zip keeps the Unix mode in the upper 16 bits


def dense_records(predictions: Predictions, scene_to_frame: np.ndarray) -> list[dict[str, Any]]:
    """Convert one scan's predictions to Scan2Cap's format.

    Each class score is split into a `sem_prob` and an objectness, whose product gives it back.

    Args:
        predictions: The scan's boxes, class scores and captions.
        scene_to_frame: (4, 4) matrix from the scan's frame to the submission's.

    Returns:
        A record for each box, with `caption`, `box`, `sem_prob` and `obj_prob`.
    """
    class_scores = predictions.class_scores.astype(float)
    objectness = class_scores.sum(axis=1).clip(_MIN_OBJECTNESS, 1)
    class_probabilities = class_scores / objectness[:, None]
    columns = zip(
        predictions.captions,
        box_corners(predictions.boxes, scene_to_frame).tolist(),
        class_probabilities.tolist(),
        objectness.tolist(),
        strict=True,
    )
    return [
        {
            "caption": with_markers(caption.split()),
            "box": corners,
            "sem_prob": probabilities,
            "obj_prob": [1 - object_probability, object_probability],
        }
        for caption, corners, probabilities, object_probability in columns
    ]


def grounding_record(
    key: SentenceKey, box_corners: np.ndarray, is_multiple: bool, is_others_class: bool
) -> dict[str, Any]:
    """Convert one sentence's answer to ScanRefer's format.

    Args:
        key: The sentence's scan, object id and annotation id.
        box_corners: (8, 3) corners of the chosen box, in metres, in the submission's frame.
        is_multiple: Whether another described object of the scan has the same class.
        is_others_class: Whether the object's class is the catch-all, `others`.
    """
    scan_name, object_id, annotation_id = key
    return {
        "scene_id": str(scan_name),
        "object_id": str(object_id),
        "ann_id": str(annotation_id),
        "bbox": box_corners.tolist(),
        "unique_multiple": int(is_multiple),
        "others": int(is_others_class),
    }


def referit3d_record(key: SentenceKey, predicted_id: int) -> dict[str, Any]:
    """Convert one sentence's answer to the format that the `referit3d` protocol takes.

    Args:
        key: The sentence's scan, object id and annotation id.
        predicted_id: The id of the object that was picked.
    """
    scan_name, object_id, annotation_id = key
    return {
        "scene_id": str(scan_name),
        "object_id": str(object_id),
        "ann_id": str(annotation_id),
        "predicted_id": int(predicted_id),
    }


def multi3drefer_record(key: SentenceKey, box_corners: np.ndarray) -> dict[str, Any]:
    """Convert one sentence's answer to Multi3DRefer's format, with the scan's name added.

    Args:
        key: The sentence's key under the `multi3drefer` protocol.
        box_corners: (K, 8, 3) corners of the chosen boxes, in metres. K may be 0.
    """
    scan_name, _, annotation_id = key
    return {"scene_id": str(scan_name), "ann_id": str(annotation_id), "aabb": box_corners.tolist()}


def check_writable(path: Path, num_classes: int) -> None:
    """Check that a submission may be written. Only an earlier submission may be replaced.

    Args:
        path: Where the submission is to go.
        num_classes: How many classes an earlier submission there must have.

    Raises:
        PvcapError: If the name does not end in .json or .zip, or something else is there.
    """
    if path.suffix.lower() not in (".json", ".zip") or path.is_dir():
        raise PvcapError(f"{path}: predictions go to a file whose name ends in .json or .zip")
    if path.exists() and not _holds_only_a_submission(path, num_classes):
        raise PvcapError(f"{path}: holds something other than predictions, so it was kept.")


def _holds_only_a_submission(path: Path, num_classes: int) -> bool:
    try:
        read_submission(path, num_classes)
    except PvcapError:
        return False
    if not zipfile.is_zipfile(path):
        return True
    with zipfile.ZipFile(path) as archive:
        return archive.namelist() == [ZIP_MEMBER_NAME]


def write_submission(path: Path, content: Mapping[str, Any] | Sequence[Any]) -> None:
    """Write a submission atomically.

    Args:
        path: A .json file, or a .zip, which gets the one member `pred.json`.
        content: Each scan's `dense_records` under its name, or a list of grounding records.
    """
    data = orjson.dumps(content)
    if path.suffix.lower() == ".zip":
        member = zipfile.ZipInfo(ZIP_MEMBER_NAME)  # undated, so the same input gives the same file
        member.external_attr = _ZIP_MEMBER_PERMISSIONS
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
        data = buffer.getvalue()
    with reading(path, "a file"):
        write_atomically(path, data)
