"""ScanNet's segment file: JSON that is almost all one long list of integers.

A segment is a small patch of the mesh. The list gives the number of each vertex's segment.
"""

import re
from pathlib import Path

import numpy as np
import orjson

from pvcap.errors import reading
from pvcap.io.limits import MAX_POINTS
from pvcap.runtime import jit

_LIST_OPENING = re.compile(rb'"segIndices"\s*:\s*\[')
_ZERO = ord("0")
_NINE = ord("9")
_COMMA = ord(",")
_SPACE = ord(" ")


def read_segments(path: Path) -> np.ndarray:
    """Read the segment file at `path`.

    The list is parsed by a kernel, since making a Python integer of each entry would take a third
    of the time that a whole scan does.

    Returns:
        (N,) int32: the segment of each vertex.
    """
    with reading(path, "a ScanNet segment file"):
        data = path.read_bytes()
        opening = _LIST_OPENING.search(data)
        if opening is None:
            raise KeyError("segIndices")
        start = opening.end()
        end = data.find(b"]", start)
        if end < 0:
            raise ValueError("it is cut short")
        orjson.loads((data[:start] + data[end:]).decode("utf-8-sig"))  # checks the rest
        list_text = np.frombuffer(data, np.uint8)[start:end]
        # Every number but the last takes at least two bytes: a digit and a comma.
        segments = np.empty(len(list_text) // 2 + 1, np.int32)
        count = _parse_integers(list_text, segments)
        if count < 0:
            raise ValueError(f"segIndices should be whole numbers from 0 to {MAX_POINTS:,}")
    return segments[:count]


@jit.kernel
def _parse_integers(text: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` with comma-separated numbers. Return how many, or -1 if `text` is not that."""
    count = 0
    value = -1  # until the number's first digit
    number_has_ended = False
    for byte in text:
        if _ZERO <= byte <= _NINE and not number_has_ended and value <= MAX_POINTS:
            value = 10 * max(value, 0) + byte - _ZERO
        elif byte == _COMMA and 0 <= value <= MAX_POINTS:
            out[count] = value
            count += 1
            value = -1
            number_has_ended = False
        elif byte <= _SPACE:  # white space, or another control character
            number_has_ended = value >= 0
        else:
            return -1
    out[count] = value
    return count + 1 if 0 <= value <= MAX_POINTS else -1
