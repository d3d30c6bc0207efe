"""Sort an OBJ file's lines by their keyword, and parse all those of one kind at once."""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.io.number_tables import parse_plain_table

_INDENT = re.compile(rb"^[ \t]+", re.MULTILINE)
_NEWLINE = ord("\n")
_SPACE = ord(" ")  # tabs and line ends come before it
# Slashes part indices as spaces do. What only a fraction has becomes a character of no number.
_FOR_INDICES = bytes.maketrans(b"/\v\f.eE", b"   ???")
_MAX_INDEX = np.iinfo(np.int32).max - 1
_INDICES_IN_CORNER = 3  # at most: of a position, a texture coordinate and a normal


class Polygons(NamedTuple):
    """P faces that are written alike, with C corners each."""

    lines: np.ndarray
    """(P,) their line indices."""
    indices: np.ndarray
    """(P, C, 1 to 3) each corner's v, vt and vn, as the file numbers them. 0 stands for none."""


class ObjStatements:
    """An OBJ file's lines. A statement is a line that starts with a keyword, such as `v` or `f`.

    Args:
        path: The file.
    """

    def __init__(self, path: Path) -> None:
        text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if b"\\" in text:
            text = text.replace(b"\\\n", b" ")  # a line that goes on
        self._index_lines(text if text.endswith(b"\n") else text + b"\n")
        if np.isin(self._first_bytes, list(b" \t")).any():
            self._index_lines(_INDENT.sub(b"", self._text))

    def _index_lines(self, text: bytes) -> None:
        self._text = text
        self._bytes = np.frombuffer(text, np.uint8)
        line_ends = np.flatnonzero(self._bytes == _NEWLINE)
        self._starts = np.append(0, line_ends + 1)  # the last one is the text's end
        self._first_bytes = self._bytes[self._starts[:-1]]

    def find(self, keyword: str) -> np.ndarray:
        """Return the indices of the lines that start with `keyword`, in ascending order."""
        lines = np.flatnonzero(self._first_bytes == ord(keyword[0]))
        for offset, letter in enumerate(keyword[1:], 1):  # no match runs past a line's end
            lines = lines[self._bytes[self._starts[lines] + offset] == ord(letter)]
        return lines[self._bytes[self._starts[lines] + len(keyword)] <= _SPACE]

    def argument(self, line: int) -> str:
        """Return what follows the keyword on the line with the index `line`, such as a name."""
        _, *rest = self._line(line).decode(errors="replace").split(None, 1)
        return "".join(rest).strip()

    def read_numbers(self, lines: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
        """Parse statements that list numbers, such as `v` and `vt`.

        Args:
            lines: (N,) ascending line indices, at least one.
            widths: How many numbers to take, in descending order. The first that every line has
                is taken.

        Returns:
            (N, width) float64.

        Raises:
            ValueError: If a line has too few numbers, or something else in their place.
        """
        text = self._join(lines)
        keyword, *words = self._line(lines[0]).partition(b"#")[0].split()
        width = _fitting_width(len(words), widths)
        table = parse_plain_table(text, len(lines), len(words), skipped_bytes=len(keyword))
        if table is not None and width <= len(words):
            return table[:, :width]
        try:
            return self._parse_numbers(text, len(words), widths)
        except ValueError:
            fewest = min(len(self._words(line)) for line in lines)
        try:
            return self._parse_numbers(text, fewest, widths)
        except ValueError:
            raise self._explain(lines, _fitting_width(fewest, widths)) from None

    def read_faces(self, lines: np.ndarray) -> Iterator[Polygons]:
        """Parse `f` statements, in groups that are written alike.

        Args:
            lines: (F,) ascending line indices, at least one.

        Raises:
            ValueError: If a corner is not one to three whole numbers between slashes.
        """
        try:
            yield self._parse_alike_faces(lines)
            return
        except ValueError:
            lines_by_form = defaultdict(list)
        for line, text in zip(lines.tolist(), self._join(lines).splitlines(), strict=True):
            text = text.partition(b"#")[0]
            lines_by_form[len(text.split()), text.count(b"/"), text.count(b"//")].append(line)
        for (num_words, _, _), alike_lines in lines_by_form.items():
            if num_words > 3:  # with the keyword. Anything less than a triangle is left out.
                yield self._parse_face_group(np.array(alike_lines))

    def _parse_face_group(self, lines: np.ndarray) -> Polygons:
        """Parse faces of one form, and if that fails, halve them until the bad line is found."""
        try:
            return self._parse_alike_faces(lines)
        except ValueError:
            if len(lines) == 1:
                raise self._bad_line(lines[0], "a face's corners") from None
        for half in np.array_split(lines, 2):
            self._parse_face_group(half)
        raise ValueError("its faces' corners are written in ways that do not match")

    def _parse_alike_faces(self, lines: np.ndarray) -> Polygons:
        """Parse faces that all have the first one's form, or raise a `ValueError`."""
        corners = self._words(lines[0])
        text = self._join(lines)
        if b"#" in text:
            text = re.sub(rb"#.*", b"", text)
        slashes_per_face = b"".join(corners).count(b"/")
        has_as_many_slashes = _count(text, "/") == slashes_per_face * len(lines)
        if len(corners) < 3 or not has_as_many_slashes:
            raise ValueError("the faces differ in form")
        num_indices = len(b" ".join(corners).replace(b"//", b"/0/").replace(b"/", b" ").split())
        if b"//" in corners[0]:
            text = text.replace(b"//", b"/0/")
        text = text.translate(_FOR_INDICES)
        table = parse_plain_table(text, len(lines), num_indices, skipped_bytes=len("f"))
        if table is None or max(-table.min(), table.max()) > _MAX_INDEX:
            raise ValueError("the faces differ in length, or an index is far too large")
        indices = table.astype(np.int32).reshape(len(lines), len(corners), -1)
        if not 1 <= indices.shape[2] <= _INDICES_IN_CORNER:
            raise ValueError("a corner has too few numbers, or too many")
        return Polygons(lines, indices)

    def _parse_numbers(self, text: bytes, available: int, widths: tuple[int, ...]) -> np.ndarray:
        columns = range(1, 1 + _fitting_width(available, widths))
        return np.loadtxt(io.BytesIO(text), usecols=columns, ndmin=2, encoding="latin-1")

    def _explain(self, lines: np.ndarray, width: int) -> ValueError:
        """Name the first line that does not have `width` numbers."""
        for line in lines:
            try:
                np.array(self._words(line)[:width], float).reshape(width)
            except ValueError:
                return self._bad_line(line, f"{width} numbers")
        return ValueError("it has something that is not a number")

    def _bad_line(self, line: int, expected: str) -> ValueError:
        text = self._line(line).decode(errors="replace").strip()
        return ValueError(f"line {line + 1:,} should have {expected}, and not {text[:60]!r}")

    def _line(self, line: int) -> bytes:
        return self._text[self._starts[line] : self._starts[line + 1]]

    def _words(self, line: int) -> list[bytes]:
        """The words between a line's keyword and any comment."""
        return self._line(line).partition(b"#")[0].split()[1:]

    def _join(self, lines: np.ndarray) -> bytes:
        """Copy lines into one text, a run of adjacent ones at a time."""
        last_in_run = np.append(np.flatnonzero(np.diff(lines) > 1), len(lines) - 1)
        first_in_run = np.append(0, last_in_run[:-1] + 1)
        starts = self._starts[lines[first_in_run]].tolist()
        stops = self._starts[lines[last_in_run] + 1].tolist()
        return b"".join([self._text[start:stop] for start, stop in zip(starts, stops, strict=True)])


def _count(text: bytes, character: str) -> int:
    """As `bytes.count`, but several times faster."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def _fitting_width(available: int, widths: tuple[int, ...]) -> int:
    return next((width for width in widths if width <= available), widths[-1])
