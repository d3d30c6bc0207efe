"""ScanNet's segment file: JSON that is almost all one long list of integers."""

import re
from pathlib import Path

import numpy as np
import orjson

from pvcap.errors import reading
from pvcap.io.limits import MAX_POINTS
from pvcap.runtime import jit

_LIST = re.compile(rb'"segIndices"\s*:\s*\[')
_ZERO, _NINE, _COMMA, _SPACE = b"09, "


def read_segments(path: Path) -> np.ndarray:
    """(vertices,) int32.

    Making a Python integer of each would take a third of the time that a whole scan does.
    """
    with reading(path, "a ScanNet segment file"):
        data = path.read_bytes()
        if (opening := _LIST.search(data)) is None:
            raise KeyError("segIndices")
        if (end := data.find(b"]", opening.end())) < 0:
            raise ValueError("it is cut short")
        orjson.loads((data[: opening.end()] + data[end:]).decode("utf-8-sig"))  # checks the rest
        listed = np.frombuffer(data, np.uint8)[opening.end() : end]
        segments = np.empty(len(listed) // 2 + 1, np.int32)
        if (count := _parse(listed, segments)) < 0:
            raise ValueError(f"segIndices should be whole numbers from 0 to {MAX_POINTS:,}")
    return segments[:count]


@jit.kernel
def _parse(text: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` with comma-separated numbers. Return how many, or -1 if `text` is not that."""
    count, value, closed = 0, -1, False
    for byte in text:
        if _ZERO <= byte <= _NINE and not closed and value <= MAX_POINTS:
            value = 10 * max(value, 0) + byte - _ZERO
        elif byte == _COMMA and 0 <= value <= MAX_POINTS:
            out[count] = value
            count, value, closed = count + 1, -1, False
        elif byte <= _SPACE:
            closed = value >= 0
        else:
            return -1
    out[count] = value
    return count + 1 if 0 <= value <= MAX_POINTS else -1
