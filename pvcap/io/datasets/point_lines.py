"""S3DIS's text files, in which each line is a point's x, y, z, red, green and blue.

A few lines of the release have a control character among their digits. Only a file with such a
line is read the slow way, which tests each line and leaves out those that are not points.
"""

import codecs
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.columns import checked_coordinates
from pvcap.io.limits import MAX_POINTS
from pvcap.io.number_tables import read_plain_table

_NUM_COLUMNS = 6
_NUMBER = rb"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+"
_POINT_LINE = re.compile(rb"\s*+" + rb"[ \t]++".join([_NUMBER] * _NUM_COLUMNS) + rb"\s*+")
_MAX_DAMAGED_LINES = 10  # with more, the file is taken to be in another format
_QUOTED_BYTES = 60  # of a damaged line, in an error
_FORMAT = "x, y and z in metres, then red, green and blue from 0 to 255, with spaces between them"


class PointLines(NamedTuple):
    """The N points of a text file."""

    xyz: np.ndarray
    """(N, 3) float32 positions."""
    rgb: np.ndarray
    """(N, 3) uint8 colours."""
    num_damaged: int
    """How many lines were left out, besides the blank ones."""


def read_point_lines(path: Path) -> PointLines:
    """Read the text file at `path`, which may be empty.

    Raises:
        PvcapError: If it has too many points, or more than a few lines that are not points.
    """
    damaged_lines: list[tuple[int, bytes]] = []
    with reading(path, "a list of points"):
        try:
            table = read_plain_table(path, _NUM_COLUMNS)
            if table is None:
                table = _parse_table(path)
        except ValueError:
            with path.open("rb") as file:
                table = _parse_table(_intact_lines(file, damaged_lines))
    if len(damaged_lines) > min(_MAX_DAMAGED_LINES, len(table)):
        line_number, line = damaged_lines[0]
        quoted = line.strip()[:_QUOTED_BYTES].decode(errors="replace")
        raise PvcapError(f"{path}: line {line_number:,} should have {_FORMAT}, and not {quoted!r}")
    if not len(table):
        return PointLines(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8), 0)

    with np.errstate(invalid="ignore"):
        rgb = table[:, 3:].astype(np.uint8)
    if table.shape[1] != _NUM_COLUMNS or (rgb != table[:, 3:]).any():
        raise PvcapError(f"{path}: each line should have {_FORMAT}")
    return PointLines(checked_coordinates(path, table[:, :3]), rgb, len(damaged_lines))


def _parse_table(source: Path | Iterable[bytes]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of blank lines
        return np.loadtxt(source, ndmin=2, max_rows=MAX_POINTS + 1, encoding="utf-8")


def _intact_lines(file: BinaryIO, damaged_lines: list[tuple[int, bytes]]) -> Iterator[bytes]:
    """Yield the lines that are points. List the others with their numbers, until too many."""
    for line_number, line in enumerate(file, 1):
        line = line.removeprefix(codecs.BOM_UTF8)
        if _POINT_LINE.fullmatch(line):
            yield line.strip()
        elif line.strip():
            damaged_lines.append((line_number, line))
            if len(damaged_lines) > _MAX_DAMAGED_LINES:
                return
