"""Read a point cloud from text: a point on each line, below any titles, counts and column names."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from pvcap.io.limits import MAX_POINTS, check_point_count
from pvcap.io.number_tables import read_plain_table
from pvcap.io.scans.column_names import canonical_name
from pvcap.io.scans.surface import ScanSurface
from pvcap.io.scans.tables import surface_from_table

_NUMBER = re.compile(r"\s*[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)\s*", re.IGNORECASE)
# What is not part of the names in a header line: units such as "(m)", and a leading # or //.
_UNITS_OR_COMMENT_MARK = re.compile(r" ?[(\[].*?[)\]]|^[#/ ]+")
_SPREADSHEET_ERROR = re.compile(r"#(N/A\b|(DIV/0|NULL|NUM|REF|VALUE)!|NAME\?)")  # not a comment
_MAX_HEADER_LINES = 100
_COLMAP_COLUMNS = ("id", "x", "y", "z", "r", "g", "b")  # then an error, and a track of any length
_LEICA_COLUMNS = ("x", "y", "z", "intensity", "r", "g", "b")  # of a seven-column PTS file
_NUMERIC_COLUMNS = ("x", "y", "z", "r", "g", "b")  # which may not hold text
_BLANK_CHARACTERS = " \t\r\n,;"  # a line of only these is skipped
_DOS_END_OF_FILE = "\x1a"


class _TextLayout(NamedTuple):
    """What a text file's lines show, up to its first point."""

    header_lines: list[str]
    """All the lines before the first point."""
    first_row: str
    """The first point's line."""
    separator: str | None
    """What stands between cells. None for whitespace."""
    is_numeric: list[bool]
    """For each cell of the first row, whether it is a number."""

    @property
    def first_row_number(self) -> int:
        """The first point's line number, counting from 1."""
        return len(self.header_lines) + 1


def read_text(path: Path, column_names: Sequence[str] | None = None) -> ScanSurface:
    """Read a point cloud from a text file such as XYZ, PTS or CSV, or COLMAP's points3D.txt.

    Args:
        path: A UTF-8 file whose cells are separated by whitespace, commas or semicolons.
        column_names: The names of its first columns. Later ones are ignored, and may vary in
            number. By default the names come from the file's header, or are inferred.

    Raises:
        ValueError: If a line is malformed, or the columns are ambiguous.
    """
    with path.open(encoding="utf-8-sig") as file:
        layout = _read_layout(path, file)
        if column_names is None and _is_colmap(path, layout):
            column_names = _COLMAP_COLUMNS
        names = _choose_column_names(path, layout, column_names)
        is_numeric = layout.is_numeric[: len(names)] if column_names else layout.is_numeric
        _check_first_row(layout, names)
        numeric_columns = np.flatnonzero(is_numeric).tolist()

        rows = _PointRows(file, layout, len(is_numeric), allow_more_cells=bool(column_names))
        table = _parse_plain_table(path, layout)
        if table is None:
            table = _parse_rows(rows, layout, is_numeric)
        else:
            table = table[:, : len(is_numeric)]

    check_point_count(path, len(table))
    num_declared = sum(rows.declared_counts)
    if len(table) < num_declared:
        raise ValueError(f"it declares {num_declared:,} points, and holds {len(table):,}")
    if not names:
        return surface_from_table(table)
    numeric_names = [names[column] for column in numeric_columns]
    return ScanSurface.from_columns(dict(zip(numeric_names, table.T, strict=True)))


def _parse_plain_table(path: Path, layout: _TextLayout) -> np.ndarray | None:
    """Parse a file that has only rows of numbers below its header, or else return None.

    What the kernel leaves, such as long numbers, goes to NumPy. Given a path, that reads in blocks,
    three times as fast as lines can pass through Python.
    """
    if not all(layout.is_numeric):
        return None
    num_header_lines = len(layout.header_lines)
    table = read_plain_table(path, len(layout.is_numeric), layout.separator, num_header_lines)
    if table is not None:
        return table
    try:
        with warnings.catch_warnings(action="ignore"):  # that blank lines do not count as rows
            return np.loadtxt(
                path,
                delimiter=layout.separator,
                comments=None,
                skiprows=num_header_lines,
                encoding="utf-8-sig",
                ndmin=2,
                max_rows=MAX_POINTS + 1,
            )
    except ValueError:
        return None


def _parse_rows(rows: "_PointRows", layout: _TextLayout, is_numeric: list[bool]) -> np.ndarray:
    """Parse the numeric columns a line at a time, which allows for comments, text and commas."""
    try:
        return np.loadtxt(
            iter(rows),
            delimiter=layout.separator,
            usecols=np.flatnonzero(is_numeric).tolist(),
            quotechar='"',
            ndmin=2,
            max_rows=MAX_POINTS + 1,
        )
    except ValueError:
        raise ValueError(
            f"line {rows.line_number:,} should have {len(is_numeric)} columns like line "
            f"{layout.first_row_number}, and not {rows.line.strip()[:60]!r}"
        ) from None


class _PointRows:
    """Iterates over the lines that hold points, with decimal commas turned into full stops.

    It remembers the latest line, for an error, and the point counts that the file declares.
    """

    def __init__(
        self, file: TextIO, layout: _TextLayout, num_cells: int, allow_more_cells: bool
    ) -> None:
        self._lines = enumerate(chain([layout.first_row], file), layout.first_row_number)
        self._separator = layout.separator
        self._num_cells = num_cells
        self._allow_more_cells = allow_more_cells
        self.line_number = 0
        self.line = ""
        header_counts = [int(line) for line in layout.header_lines if line.strip().isdecimal()]
        self.declared_counts = header_counts[-1:]

    def __iter__(self) -> Iterator[str]:
        separator = self._separator
        for line_number, line in self._lines:
            self.line_number = line_number
            self.line = line
            if _SPREADSHEET_ERROR.match(line):
                raise ValueError("a line starts with something that is not a number")
            surplus_cells = len(line.replace('"', "").split(separator)) - self._num_cells
            if surplus_cells == 0 or (surplus_cells > 0 and self._allow_more_cells):
                row = line if separator == "," else line.replace(",", ".")
                if row.strip(_BLANK_CHARACTERS):
                    yield row
            elif line.strip().isdecimal() and self.declared_counts:  # a PTS file's next block
                self.declared_counts.append(int(line))
            elif line.strip(_BLANK_CHARACTERS + _DOS_END_OF_FILE) and not line.startswith("#"):
                raise ValueError("a line has the wrong number of cells")


def _read_layout(path: Path, file: TextIO) -> _TextLayout:
    """Read up to and including the first line that has three numbers."""
    header_lines: list[str] = []
    for line_number, line in enumerate(file, 1):
        if _SPREADSHEET_ERROR.match(line):
            raise ValueError(f"line {line_number} has something that is not a number")
        if not line.startswith("#"):
            separator = _guess_separator(line)
            is_numeric = _mark_numeric_cells(line, separator)
            if sum(is_numeric) >= 3:
                layout = _TextLayout(header_lines, line, separator, is_numeric)
                _check_header_has_no_point(layout)
                return layout
        if line.strip().isdecimal():
            check_point_count(path, int(line))
        header_lines.append(line)
        if len(header_lines) > _MAX_HEADER_LINES:
            raise ValueError(f"none of its first {_MAX_HEADER_LINES} lines has three numbers")
    raise ValueError("no line has three numbers")


def _guess_separator(line: str) -> str | None:
    """Choose ";", "," or None for whitespace."""
    if ";" in line:
        return ";"
    # Between numbers that are already apart, a comma is a decimal one.
    if "," in line and not re.search(r"\d,\d+\s+[-+\d]", line):
        return ","
    return None


def _mark_numeric_cells(line: str, separator: str | None) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell)) for cell in line.replace('"', "").split(separator)]


def _check_header_has_no_point(layout: _TextLayout) -> None:
    """Refuse a damaged point, such as "1 2 n/a", that would otherwise pass for a title."""
    for line_number, line in enumerate(layout.header_lines, 1):
        if line.startswith("#"):
            continue
        is_numeric = _mark_numeric_cells(line, layout.separator)
        if len(is_numeric) == len(layout.is_numeric) and sum(is_numeric) > 1:
            raise ValueError(f"line {line_number} has something that is not a number")


def _is_colmap(path: Path, layout: _TextLayout) -> bool:
    return path.name == "points3D.txt" or "POINT3D_ID" in "".join(layout.header_lines)


def _choose_column_names(
    path: Path, layout: _TextLayout, given_names: Sequence[str] | None
) -> Sequence[str]:
    """Take the given names, or else the header's, or else the format's. There may be none."""
    num_columns = len(layout.is_numeric)
    names = given_names or _names_in_header(layout)
    if len(names) > num_columns:
        raise ValueError(f"it has {num_columns} columns, not the {len(names)} that were named")
    if not names and path.suffix.lower() == ".pts" and num_columns == len(_LEICA_COLUMNS):
        return _LEICA_COLUMNS
    return names


def _names_in_header(layout: _TextLayout) -> list[str]:
    """Split the last header line that names x, y and z. Without one, return no names."""
    num_columns = len(layout.is_numeric)
    for line in reversed(layout.header_lines):
        line = _UNITS_OR_COMMENT_MARK.sub("", line.rstrip("\r\n"))
        # Names may hold spaces, and be set apart otherwise than the numbers are.
        separator = layout.separator or next((mark for mark in "\t," if mark in line), None)
        names = line.split(separator)
        if {"x", "y", "z"} <= {canonical_name(name) for name in names}:
            if len(names) != num_columns:
                raise ValueError(f"it names {len(names)} columns, and has {num_columns}")
            return names
    return []


def _check_first_row(layout: _TextLayout, names: Sequence[str]) -> None:
    """Check that the first point has numbers for its coordinates and colours."""
    if not names and not all(layout.is_numeric[:3]):
        raise ValueError(f"line {layout.first_row_number} should start with three numbers")
    for name, is_number in zip(names, layout.is_numeric, strict=False):
        if not is_number and canonical_name(name) in _NUMERIC_COLUMNS:
            raise ValueError(f"line {layout.first_row_number} has no number for {name.strip()}")
