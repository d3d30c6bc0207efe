"""Read captions from a table: ReferIt3D's Nr3D and Sr3D files, or ScanRefer saved as CSV."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pvcap.errors import PvcapError, reading
from pvcap.io.captions import scanrefer
from pvcap.io.captions.fields import parse_whole_number
from pvcap.scene import Caption
from pvcap.text import tokenize

# The column names under which each field may appear, the preferred one first.
_COLUMN_NAMES = {
    "scene": ("scan_id", "scene_id"),
    "object_id": ("target_id", "object_id"),
    "text": ("utterance", "description"),
    "annotation_id": ("assignmentid", "assignment_id", "ann_id"),
    "tokens": ("tokens", "token"),
    "names_class": ("mentions_target_class",),
    "object_name": ("object_name",),
    "corpus": ("dataset",),
    "is_train": ("is_train",),
    "stimulus": ("stimulus_id",),
}
_REQUIRED_FIELDS = ("scene", "object_id", "text")
# Columns that only one corpus has.
_CORPUS_OF_COLUMN = {
    "assignmentid": "nr3d",
    "speaker_id": "nr3d",
    "reference_type": "sr3d",
    "description": scanrefer.CORPUS,
}
# A string literal. Group 1 is its text if it is in single quotes, and group 2 if in double.
_PYTHON_STRING = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_MAX_HEADER_LINE = 20  # the last that may be the header, since titles may come before it
_FALSE_SPELLINGS = ("false", "0", "0.0", "no")
# A stimulus_id is the scan, the raw name, how many objects have that name, and then their ids.
_STIMULUS_ID = re.compile(r"[^-]+-.+?-(?P<num_namesakes>\d{1,6})-\d")
_MAX_EASY_NAMESAKES = 2


def read_table(path: Path) -> tuple[list[Caption], set[str]]:
    """Read a table with one caption in each row.

    Args:
        path: A UTF-8 file whose cells are separated by commas, semicolons or tabs.

    Returns:
        The captions, and the names of the scans that the column `is_train` holds out.

    Raises:
        PvcapError: If the table or one of its rows is malformed, or its corpus is not clear.
    """
    with reading(path, "a table of sentences in UTF-8", csv.Error):
        header, rows = _parse_csv(path.read_text("utf-8-sig"))
        column_of_field = {field: _find_column(header, field) for field in _COLUMN_NAMES}
        file_corpus = scanrefer.corpus_from_file_name(path) or _corpus_from_header(header)
        captions = []
        held_out_scans = set()
        for line_number, row in rows:
            fields = {
                field: "" if column is None or column >= len(row) else row[column].strip()
                for field, column in column_of_field.items()
            }
            try:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise ValueError("it has more cells than the header. Is a sentence unquoted?")
                captions.append(_parse_caption(fields, file_corpus))
            except ValueError as error:
                raise PvcapError(f"{path}: line {line_number}: {error}") from error
            if fields["is_train"].lower() in _FALSE_SPELLINGS:
                held_out_scans.add(fields["scene"])
        if not captions:
            raise ValueError("it has a header and no rows")
    return captions, held_out_scans


def difficulty(num_namesakes: int) -> str:
    """Tell whether ReferIt3D calls a sentence `easy` or `hard`.

    Args:
        num_namesakes: How many of the scan's objects have the raw name of the sentence's target,
            counting the target itself.
    """
    return "easy" if num_namesakes <= _MAX_EASY_NAMESAKES else "hard"


def _parse_csv(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Return the column names, and the rows below them with their line numbers.

    The header is the first line that, cut at commas, semicolons or tabs, names the required
    columns. Blank rows and repeats of the header are skipped.
    """
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for header_row in islice(reader, _MAX_HEADER_LINE):
            header = ["_".join(cell.lower().split()) for cell in header_row]
            if all(_find_column(header, field) is not None for field in _REQUIRED_FIELDS):
                rows = (
                    (reader.line_num, row)
                    for row in reader
                    if "".join(row).strip() and row != header_row
                )
                return header, rows
    raise ValueError("no line names the columns scan_id, target_id and utterance")


def _find_column(header: list[str], field: str) -> int | None:
    return next((header.index(name) for name in _COLUMN_NAMES[field] if name in header), None)


def _corpus_from_header(header: list[str]) -> str | None:
    return next((corpus for name, corpus in _CORPUS_OF_COLUMN.items() if name in header), None)


def _parse_caption(fields: dict[str, str], file_corpus: str | None) -> Caption:
    if not fields["scene"] or not fields["text"]:
        raise ValueError("it lacks its scan or its sentence")
    row_corpus = re.search("[ns]r3d|scanrefer", fields["corpus"].lower())
    corpus = row_corpus[0] if row_corpus else file_corpus
    if corpus is None:
        raise ValueError("nothing says whether it is of Nr3D or Sr3D. Put that in the file's name.")
    tokens = _parse_token_list(fields["tokens"]) or tokenize(fields["text"])
    stimulus = _STIMULUS_ID.match(fields["stimulus"])
    caption = Caption(
        scene=fields["scene"],
        object_id=parse_whole_number(fields["object_id"], "its object's id"),
        corpus=corpus,
        annotation_id=re.sub(r"\.0+$", "", fields["annotation_id"]),  # as in "7.0"
        text=" ".join(fields["text"].split()),
        tokens=tuple(map(sys.intern, tokens)),
        names_class=fields["names_class"].lower() not in _FALSE_SPELLINGS,
        label=fields["object_name"],
        subset=difficulty(int(stimulus["num_namesakes"])) if stimulus else "",
    )
    return scanrefer.with_nr3d_retokenized(caption)


def _parse_token_list(cell: str) -> list[str]:
    """Parse a cell that is empty, or holds a Python list of strings."""
    if cell and not (cell.startswith("[") and cell.endswith("]")):
        raise ValueError("its tokens are not a list such as ['a', 'chair']")
    strings = (
        single_quoted or double_quoted
        for single_quoted, double_quoted in _PYTHON_STRING.findall(cell)
    )
    return " ".join(strings).replace("\\'", "'").split()
