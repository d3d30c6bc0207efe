"""Results as a CSV file for a spreadsheet, with a row for each object."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.io.results.records import Record, decimals_for, metres_per_unit

_BOX_COLUMNS = ("x", "y", "z", "length", "width", "height", "angle", "dx", "dy", "dz")
_OBJECT_COLUMNS = ("storey", "colour_name", "on", "on_id", *_BOX_COLUMNS, "metres_per_unit", *"rgb")
_CAPTION_COLUMNS = ("file", "id", "class", "score", *_OBJECT_COLUMNS, "caption", "relations")
_GROUNDING_COLUMNS = ("file", "text", "id", "class", "score", "fits", *_OBJECT_COLUMNS, "reason")
_ENCODING = "utf-8-sig"  # without the byte order mark, Excel takes the system's code page
# What a spreadsheet would take for a formula, or for a number or a date.
_NOT_PLAIN_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|\d[\d\s.,:/%eE+-]*$")
_STEP_METRES = 0.001


def encode_table(scans: Sequence[Record]) -> bytes:
    """Return the contents of a CSV file of the objects in the records of `scans`."""
    is_grounding = any("sentences" in scan for scan in scans)
    text = io.StringIO()
    columns = _GROUNDING_COLUMNS if is_grounding else _CAPTION_COLUMNS
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    for scan in scans:
        for row in _grounding_rows(scan) if is_grounding else _caption_rows(scan):
            row["file"] = scan["file"]
            writer.writerow({column: _as_cell(value) for column, value in row.items()})
    return text.getvalue().encode(_ENCODING, "backslashreplace")


def is_own_table(path: Path) -> bool:
    """Return whether the file at `path` has exactly the header that `encode_table` writes."""
    headers = [",".join(columns) + "\r\n" for columns in (_CAPTION_COLUMNS, _GROUNDING_COLUMNS)]
    with path.open("rb") as file:
        return file.readline(1024) in [header.encode(_ENCODING) for header in headers]


def _caption_rows(scan: Record) -> Iterator[Record]:
    class_of_id = {entry["id"]: entry["class"] for entry in scan["objects"]}
    relations = defaultdict(list)
    for object_id, relation, anchor_id in scan["relations"]:
        relations[object_id].append(f"{relation} {class_of_id[anchor_id]} {anchor_id}")
    for entry in scan["objects"]:
        row = _object_row(entry, scan["transform"])
        if row["on_id"]:
            row["on"] = class_of_id[row["on_id"]]
        yield row | {"relations": ", ".join(relations[entry["id"]])}


def _grounding_rows(scan: Record) -> Iterator[Record]:
    """A sentence without an answer has one row, which says why."""
    for sentence in scan["sentences"]:
        about = {"text": sentence["text"], "reason": sentence.get("error") or sentence["reason"]}
        rows = [_object_row(entry, scan["transform"]) for entry in sentence.get("objects", ())]
        yield from (row | about for row in rows or [{}])


def _object_row(entry: Record, transform: list[list[float]]) -> Record:
    box = entry["fitted"]
    axes = np.array(box["axes"])
    extents = (box["size"] @ abs(axes)).round(decimals_for(_STEP_METRES, transform))
    numbers = [*box["centre"], *box["size"], _angle_degrees(axes), *extents.tolist()]
    row = entry | dict(zip(_BOX_COLUMNS, numbers, strict=True))
    row |= dict(zip("rgb", entry.get("colour") or (), strict=False))
    row["metres_per_unit"] = float(f"{metres_per_unit(transform):.6g}")
    row["on_id"] = None
    if isinstance(entry.get("on"), int):
        row |= {"on": "object", "on_id": entry["on"]}
    return row


def _angle_degrees(axes: np.ndarray) -> int:
    """From the file's x axis, or y if x is up, to a box's length, anticlockwise from above."""
    along, across, up = axes
    reference = 1 if abs(up).argmax() == 0 else 0
    return round(np.degrees(np.arctan2(-across[reference], along[reference]))) % 180


def _as_cell(value: Any) -> Any:
    """An apostrophe keeps text as text."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"'{value}" if isinstance(value, str) and _NOT_PLAIN_TEXT.match(value) else value
