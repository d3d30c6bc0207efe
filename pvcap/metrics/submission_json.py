"""Loading a submission's JSON, alone or in a zip, and checking the numbers in its records."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pvcap.errors import PvcapError, reading

MAX_FILE_BYTES = 1 << 30
"""The largest JSON file that is read, after unpacking."""
MAX_BOXES_PER_SCAN = 10_000
"""The most boxes that a submission may have for one scan, or in answer to one sentence."""
ZIP_MEMBER_NAME = "pred.json"
"""What the benchmarks call the JSON file inside a zip."""
CORNERS_SHAPE = (8, 3)
"""The shape of one box in a submission."""

_MAX_MAGNITUDE = 1e30  # of any number in a record


def read_json(path: Path) -> dict[str, Any] | list[Any]:
    """Read the mapping or the list in `path`, which is a JSON file or a zip that holds one."""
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
    return content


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


def parse_field(
    location: str, records: Sequence[Any], field: str, shape: tuple[int, ...]
) -> np.ndarray:
    """Parse one numeric field of every record.

    Args:
        location: Where the records are, for messages.
        records: K records.
        field: The field's name.
        shape: The shape that each record's value must have.

    Returns:
        (K, *shape) float64 values.
    """
    column = np.empty((len(records), *shape))
    for row, record in enumerate(records):
        value = as_numbers(record.get(field))
        if value.shape != shape:
            wanted = "8 corners of 3 numbers" if shape == CORNERS_SHAPE else f"{shape[0]} numbers"
            raise PvcapError(f"{location}: record {row + 1} needs {field} to be {wanted}")
        column[row] = value
    return column


def as_numbers(value: object) -> np.ndarray:
    """Convert a JSON `value` to float64. Anything but finite numbers gives an array of no axes."""
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        return np.array(np.nan)
    return numbers if (np.abs(numbers) < _MAX_MAGNITUDE).all() else np.array(np.nan)
