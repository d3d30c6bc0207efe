"""Any detector's boxes, as JSON or CSV, for `pvcap ground --boxes`."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from pvcap.errors import PvcapError, reading
from pvcap.geometry import box_corners, box_from_min_max

MAX_BOX_FILE_BYTES = 64 << 20
"""A larger file is refused."""

_NAME_KEYS = ("class", "name", "label")
_CENTRE_KEYS = ("centre", "center")
_COLOUR_KEYS = ("colour", "color")
_CENTRE_COLUMNS = ("x", "y", "z")
_SIZE_COLUMNS = ("dx", "dy", "dz")
_COLOUR_COLUMNS = ("r", "g", "b")
_LAYOUT = "a list of boxes, each with a class, and a centre and a size (x, y, z, dx, dy, dz)"


class BoxFile(NamedTuple):
    """K objects, in the file's own frame and units."""

    names: list[str]
    """Each one's class."""
    corners: np.ndarray
    """(K, 8, 3) its box."""
    scores: np.ndarray
    """(K,) from 0 to 1. They are 1 where the file has none."""
    colours: np.ndarray
    """(K, 3) RGB from 0 to 255, or NaN where the file has none."""
    transform: np.ndarray | None
    """(4, 4) to metres with z up, in a file that `pvcap caption` wrote."""

    def boxes(self, transform: np.ndarray) -> np.ndarray:
        """(K, 6) centres and sizes along the axes, after the (4, 4) `transform`."""
        corners = self.corners @ transform[:3, :3].T + transform[:3, 3]
        return box_from_min_max(corners.min(axis=1), corners.max(axis=1))


def read_box_file(path: Path) -> BoxFile:
    """Read the `.json` or `.csv` file at `path`.

    JSON is what `pvcap caption` writes for one scan, or a list of objects with `class`, `centre`,
    `size`, and optionally `score` and `colour`. CSV has the columns class, x, y, z, dx, dy, dz, and
    optionally score, r, g and b.

    Raises:
        PvcapError: If it is neither, or a box is not whole.
    """
    with reading(path, _LAYOUT, csv.Error, AttributeError):
        if path.stat().st_size > MAX_BOX_FILE_BYTES:
            raise PvcapError(f"{path}: is over the limit of {MAX_BOX_FILE_BYTES >> 20} MiB")
        text = path.read_text("utf-8-sig")
        if not text.strip():
            raise PvcapError(f"{path}: is empty")
        records, transform = (
            _parse_json(text) if path.suffix.lower() == ".json" else _parse_csv(text)
        )
        objects = []
        for number, record in enumerate(records, 1):
            try:
                objects.append(_parse_object(record))
            except (ValueError, TypeError) as error:
                raise PvcapError(f"{path}: box {number}: {error}") from error
    return BoxFile(
        names=[name for name, _, _, _ in objects],
        corners=np.reshape([corners for _, corners, _, _ in objects], (-1, 8, 3)),
        scores=np.array([score for _, _, score, _ in objects], float),
        colours=np.reshape([colour for _, _, _, colour in objects], (-1, 3)),
        transform=transform,
    )


def _parse_json(text: str) -> tuple[list[Any], np.ndarray | None]:
    content = orjson.loads(text)
    if isinstance(content, list):
        return content, None
    if "scans" in content:
        if len(content["scans"]) != 1:
            raise ValueError("it has the results of several scans")
        [content] = content["scans"]
    transform = (
        np.array(content["transform"], float).reshape(4, 4) if "transform" in content else None
    )
    return content["objects"], transform


def _parse_csv(text: str) -> tuple[list[Any], None]:
    header = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t", key=header.count)
    rows = csv.DictReader(io.StringIO(text.lstrip(), newline=""), delimiter=delimiter)
    records = []
    for row in rows:
        cells = {key.strip().lower(): (cell or "").strip() for key, cell in row.items() if key}
        if None in row and any(row[None]):
            raise ValueError(f"line {rows.line_num} has more cells than the header")
        if not any(cells.values()):
            continue
        if delimiter != ",":  # so the decimal mark may be a comma
            cells |= {k: cell.replace(",", ".") for k, cell in cells.items() if k not in _NAME_KEYS}
        record: dict[str, Any] = {key: cell for key, cell in cells.items() if cell}
        record["centre"] = [cells[column] for column in _CENTRE_COLUMNS]
        record["size"] = [cells[column] for column in _SIZE_COLUMNS]
        if all(column in record for column in _COLOUR_COLUMNS):
            record["colour"] = [cells[column] for column in _COLOUR_COLUMNS]
        records.append(record)
    return records, None


def _parse_object(record: Mapping[str, Any]) -> tuple[str, np.ndarray, float, np.ndarray]:
    """Its name, (8, 3) corners, score and (3,) colour."""
    name = _first_present(record, _NAME_KEYS)
    if not isinstance(name, str) or not any(character.isalpha() for character in name):
        raise ValueError("its class must be a name, such as chair")
    if any(character < " " for character in name.strip()):
        raise ValueError(f"its class has a control character: {name!r}")
    if "corners" in record:
        corners = _numbers(record["corners"], (8, 3), "corners")
    else:
        centre = _numbers(_first_present(record, _CENTRE_KEYS), (3,), "centre")
        size = _numbers(record.get("size"), (3,), "size")
        if (size < 0).any():
            raise ValueError("its size is negative")
        [corners] = box_corners(np.concatenate([centre, size])[None])
    score = float(_numbers(record.get("score", 1), (), "score"))
    if not 0 <= score <= 1:
        raise ValueError("its score must be from 0 to 1")
    colour = _first_present(record, _COLOUR_KEYS)
    rgb = np.full(3, np.nan) if colour is None else _numbers(colour, (3,), "colour")
    return name.strip(), corners, score, rgb


def _first_present(record: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if key in record), None)


def _numbers(values: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    expected = f"its {what} must be {' × '.join(map(str, shape)) or 'one'} finite number"
    try:
        array = np.array(values, float)
    except (ValueError, TypeError):
        array = np.full(shape, np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{expected}{'s' if shape else ''}, not {str(values)[:60]}")
    return array
