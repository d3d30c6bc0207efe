"""Parse text that is a plain table of short decimal numbers, several times as fast as NumPy.

The plain twin is `np.loadtxt`, and the values are the same, bit for bit. A number's digits and its
power of ten are both exact in float64, so that one product or quotient rounds correctly (Clinger,
1990). Any other text gives None: longer numbers, `nan`, comments, or rows of another length. The
caller then turns to NumPy, which also finds what is wrong with a damaged file.
"""

import codecs
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from pvcap.io.limits import MAX_POINTS
from pvcap.runtime import jit

_BLOCK_BYTES = 1 << 20  # of a file at a time
_MAX_DIGITS = 18  # that an int64 always holds
_MAX_EXACT_INTEGER = 1 << 53
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # all the exact ones
_NOT_PLAIN = -1

_TAB, _NEWLINE, _RETURN, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _LOWER_E, _UPPER_E = b"\t\n\r +-.0eE"


def parse_plain_table(
    text: bytes, num_rows: int, num_columns: int, skipped_bytes: int = 0
) -> np.ndarray | None:
    """Parse lines of numbers that have spaces or tabs between them.

    Args:
        text: The lines.
        num_rows: How many of them are not blank.
        num_columns: How many numbers each should have.
        skipped_bytes: The length of a keyword that starts every line.

    Returns:
        (num_rows, num_columns) float64, or None if the text is not such a table.
    """
    max_rows = min(num_rows + 1, _max_rows(len(text), num_columns))  # one more shows a surplus
    table = _parse_blocks([text], (max_rows, num_columns), None, skipped_bytes)
    return table if table is not None and len(table) == num_rows else None


def read_plain_table(
    path: Path, num_columns: int, separator: str | None = None, num_header_lines: int = 0
) -> np.ndarray | None:
    """Read a file of numbers. It stops at the first row past `MAX_POINTS`.

    Args:
        path: The file.
        num_columns: How many numbers each line should have, unless it is blank.
        separator: The character between them. By default, spaces or tabs.
        num_header_lines: How many lines to skip first.

    Returns:
        (rows, num_columns) float64, or None if the file is not such a table.
    """
    max_rows = min(MAX_POINTS + 1, _max_rows(path.stat().st_size, num_columns))
    with path.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        header = b"".join(islice(file, num_header_lines))
        if len(header.splitlines()) != num_header_lines:  # a bare \r also ends a line
            return None
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(), b"")
        return _parse_blocks(blocks, (max_rows, num_columns), separator, 0)


def _max_rows(num_bytes: int, num_columns: int) -> int:
    """More rows than fit in so many bytes. Memory that is never written is never mapped."""
    return num_bytes // max(2 * num_columns, 1) + 2


def _parse_blocks(
    blocks: Iterable[bytes], shape: tuple[int, int], separator: str | None, skipped_bytes: int
) -> np.ndarray | None:
    """Parse blocks of whole lines, until the table of this `shape` is full."""
    table = np.empty(shape)
    mark = ord(separator or " ")
    num_rows = 0
    for block in blocks:
        text = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        num_new_rows = _parse_rows(text, mark, skipped_bytes, table[num_rows:])
        if num_new_rows == _NOT_PLAIN:
            return None
        num_rows += num_new_rows
        if num_rows == len(table):
            break
    return table[:num_rows]


@jit.kernel(allocates=False, error_model="numpy")
def _parse_rows(text: np.ndarray, separator: int, skipped_bytes: int, out: np.ndarray) -> int:
    """Fill rows of `out`, and return how many. `text` ends in a newline, which stops each scan."""
    at = np.int64(0)
    row = 0
    while at + skipped_bytes < len(text) and row < len(out):
        at = _skip_blanks(text, at + skipped_bytes)
        if text[at] != _NEWLINE and text[at] != _RETURN:
            for column in range(out.shape[1]):
                if column > 0 and separator != _SPACE:
                    if text[at] != separator:
                        return _NOT_PLAIN
                    at = _skip_blanks(text, at + 1)
                value, end = _parse_number(text, at)
                if np.isnan(value) or (text[end] > _SPACE and text[end] != separator):
                    return _NOT_PLAIN
                out[row, column] = value
                at = _skip_blanks(text, end)
            if text[at] != _NEWLINE and text[at] != _RETURN:
                return _NOT_PLAIN
            row += 1
        at += 1
        if text[at - 1] == _RETURN and text[at] == _NEWLINE:
            at += 1
    return row


@jit.inner_kernel(allocates=False, error_model="numpy", forceinline=True)
def _parse_number(text: np.ndarray, start: int) -> tuple[float, int]:
    """The number at `start`, or NaN if it is not a plain one; and where it ends."""
    sign, first_digit = _parse_sign(text, start)
    digits, at = _append_digits(text, first_digit, np.int64(0))
    num_digits = at - first_digit
    exponent = 0
    if text[np.uint64(at)] == _POINT:
        first_decimal = at + 1
        digits, at = _append_digits(text, first_decimal, digits)
        exponent = first_decimal - at
        num_digits -= exponent
    if text[np.uint64(at)] == _LOWER_E or text[np.uint64(at)] == _UPPER_E:
        power_sign, first_digit = _parse_sign(text, at + 1)
        power, at = _append_digits(text, first_digit, np.int64(0))
        if not 0 < at - first_digit <= _MAX_DIGITS:
            return np.nan, at
        exponent += power_sign * power
    is_exact = 0 < num_digits <= _MAX_DIGITS and digits <= _MAX_EXACT_INTEGER
    if not is_exact or abs(exponent) >= len(_POWERS_OF_TEN):
        return np.nan, at
    if exponent < 0:
        return sign * (digits / _POWERS_OF_TEN[-exponent]), at
    return sign * (digits * _POWERS_OF_TEN[exponent]), at


@jit.inner_kernel(allocates=False, error_model="numpy", forceinline=True)
def _parse_sign(text: np.ndarray, at: int) -> tuple[int, int]:
    """1 or -1, and where the digits start."""
    is_negative = text[np.uint64(at)] == _MINUS
    return 1 - 2 * is_negative, at + (is_negative | (text[np.uint64(at)] == _PLUS))


@jit.inner_kernel(allocates=False, error_model="numpy", forceinline=True)
def _append_digits(text: np.ndarray, at: int, number: int) -> tuple[int, int]:
    """Extend `number` by the digits from `at` on, and say where they end."""
    while _ZERO <= text[np.uint64(at)] <= _ZERO + 9:
        number = 10 * number + (text[np.uint64(at)] - _ZERO)
        at += 1
    return number, at


@jit.inner_kernel(allocates=False, error_model="numpy", forceinline=True)
def _skip_blanks(text: np.ndarray, at: int) -> int:
    while text[np.uint64(at)] == _SPACE or text[np.uint64(at)] == _TAB:
        at += 1
    return at
