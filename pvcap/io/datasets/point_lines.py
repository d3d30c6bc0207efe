"""S3DIS's text files, in which each line is a point's x, y, z, red, green and blue.

There are hundreds of millions of lines, and a few are damaged. So a kernel parses them, one block
of the file at a time, and skips any line that is not a point.
"""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.columns import MAX_COORDINATE_METRES
from pvcap.io.limits import check_point_count
from pvcap.runtime import jit

_BLOCK_BYTES = 1 << 20
_MAX_LINE_BYTES = 1000
_MIN_LINE_BYTES = len("0 0 0 0 0 0\n")
_POINTS_PER_DAMAGED_LINE = 100  # with fewer, the file is taken to be in another format
_QUOTED_BYTES = 60  # of a damaged line, in an error
_NUM_COLUMNS = 6
_MAX_COLOUR = 255
_POWERS_OF_TEN = 10.0 ** np.arange(100)

_NEWLINE, _RETURN, _TAB, _SPACE = b"\n\r\t "
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _LOWER_E, _UPPER_E = b"+-.09eE"


class PointLines(NamedTuple):
    """The N points of a text file."""

    xyz: np.ndarray
    """(N, 3) float32 positions."""
    rgb: np.ndarray
    """(N, 3) uint8 colours."""
    num_damaged: int
    """How many lines were skipped, besides the blank ones."""


def read_point_lines(path: Path) -> PointLines:
    """Read the text file at `path`, which may be empty.

    Raises:
        PvcapError: If it has too many points, or more than a few lines that are not points.
    """
    xyz_blocks = [np.empty((0, 3), np.float32)]
    rgb_blocks = [np.empty((0, 3), np.uint8)]
    num_points = 0
    num_damaged = 0
    first_damaged_line = b""
    for block in _read_blocks(path):
        xyz = np.empty((len(block) // _MIN_LINE_BYTES, 3), np.float32)
        rgb = np.empty(xyz.shape, np.uint8)
        text = np.frombuffer(block, np.uint8)
        num_parsed, num_skipped, first_skipped = _parse_lines(text, xyz, rgb)
        xyz_blocks.append(xyz[:num_parsed].copy())
        rgb_blocks.append(rgb[:num_parsed].copy())
        if num_skipped and not num_damaged:
            first_damaged_line = block[first_skipped:].partition(b"\n")[0].rstrip()
        num_points += num_parsed
        num_damaged += num_skipped
        if num_damaged > min(num_points, 1 + num_points // _POINTS_PER_DAMAGED_LINE):
            quoted = first_damaged_line[:_QUOTED_BYTES].decode(errors="replace")
            raise PvcapError(
                f"{path}: has lines such as {quoted!r}. Each should be x, y and z in metres, then "
                "red, green and blue from 0 to 255, with spaces between them. Mend or remove it."
            )
        if num_points:
            check_point_count(path, num_points)
    return PointLines(np.concatenate(xyz_blocks), np.concatenate(rgb_blocks), num_damaged)


def _read_blocks(path: Path) -> Iterator[bytes]:
    """Yield the file in blocks of whole lines. Each block ends with a newline."""
    with reading(path, "readable"), path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            rest_of_line = file.readline(_MAX_LINE_BYTES)
            yield b"".join([block.removeprefix(codecs.BOM_UTF8), rest_of_line, b"\n"])


@jit.kernel
def _parse_lines(text: np.ndarray, xyz: np.ndarray, rgb: np.ndarray) -> tuple[int, int, int]:
    """Fill `xyz` and `rgb` from `text`, which must end with a newline.

    Returns the number of points, the number of damaged lines, and where the first of those starts.
    """
    values = np.empty(_NUM_COLUMNS)
    num_points = 0
    num_damaged = 0
    first_damaged = 0
    position = 0
    while position < len(text):
        line_start = position
        num_values = 0
        is_damaged = False
        while _byte_at(text, position) != _NEWLINE:
            if is_damaged or _is_blank(_byte_at(text, position)):
                position += 1
                continue
            value, position = _parse_number(text, position)
            is_damaged = not _fits_column(value, num_values)
            if not is_damaged:
                values[num_values] = value
                num_values += 1
        position += 1

        if is_damaged or 0 < num_values < _NUM_COLUMNS:
            if not num_damaged:
                first_damaged = line_start
            num_damaged += 1
        elif num_values:
            for axis in range(3):
                xyz[num_points, axis] = values[axis]
                rgb[num_points, axis] = values[3 + axis]
            num_points += 1
    return num_points, num_damaged, first_damaged


@jit.kernel(inline="always")
def _fits_column(value: float, column: int) -> bool:
    """Whether a value can stand in this column of a line. NaN cannot."""
    if column < 3:
        return abs(value) <= MAX_COORDINATE_METRES
    return column < _NUM_COLUMNS and 0 <= value <= _MAX_COLOUR and value == int(value)


@jit.kernel(inline="always")
def _parse_number(text: np.ndarray, start: int) -> tuple[float, int]:
    """The decimal number at `start`, or NaN if that word is none; and where parsing stopped."""
    sign, whole_start = _parse_sign(text, start)
    digits, position = _parse_digits(text, whole_start, 0.0)
    has_digits = position > whole_start
    exponent = 0.0
    if _byte_at(text, position) == _POINT:
        fraction_start = position + 1
        digits, position = _parse_digits(text, fraction_start, digits)
        has_digits |= position > fraction_start
        exponent -= position - fraction_start
    byte = _byte_at(text, position)
    if byte == _LOWER_E or byte == _UPPER_E:  # noqa: SIM109
        exponent_sign, exponent_start = _parse_sign(text, position + 1)
        written_exponent, position = _parse_digits(text, exponent_start, 0.0)
        has_digits &= position > exponent_start
        exponent += exponent_sign * written_exponent
        byte = _byte_at(text, position)

    ends_word = byte == _NEWLINE or _is_blank(byte)
    if not (has_digits and ends_word and abs(exponent) < len(_POWERS_OF_TEN)):
        return np.nan, position
    power = _POWERS_OF_TEN[int(abs(exponent))]
    return sign * (digits / power if exponent < 0 else digits * power), position


@jit.kernel(inline="always")
def _parse_sign(text: np.ndarray, position: int) -> tuple[float, int]:
    """1 or -1, and the position after any sign."""
    byte = _byte_at(text, position)
    if byte == _MINUS:
        return -1.0, position + 1
    return 1.0, position + int(byte == _PLUS)


@jit.kernel(inline="always")
def _parse_digits(text: np.ndarray, position: int, value: float) -> tuple[float, int]:
    """`value` with the digits at `position` appended, and the position after them."""
    while _ZERO <= _byte_at(text, position) <= _NINE:
        value = 10 * value + (_byte_at(text, position) - _ZERO)
        position += 1
    return value, position


@jit.kernel(inline="always")
def _byte_at(text: np.ndarray, position: int) -> int:
    return text[np.uint64(position)]  # unsigned, to save the test for a negative index


@jit.kernel(inline="always")
def _is_blank(byte: int) -> bool:
    return byte == _SPACE or byte == _TAB or byte == _RETURN
