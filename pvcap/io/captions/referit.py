"""Sentences as a table: Nr3D's and Sr3D's CSV files, or ScanRefer's records saved as one."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pvcap.errors import PvcapError, reading
from pvcap.io.captions import scanrefer
from pvcap.scene import Caption
from pvcap.text import tokenize

_COLUMNS = {
    "scene": ("scan_id", "scene_id"),
    "object": ("target_id", "object_id"),
    "text": ("utterance", "description"),
    "annotation": ("assignmentid", "assignment_id", "ann_id"),
    "tokens": ("tokens", "token"),
    "names_class": ("mentions_target_class",),
    "name": ("object_name",),
}
_CORPUS_OF_COLUMN = {"assignmentid": "nr3d", "speaker_id": "nr3d", "reference_type": "sr3d"}
_CORPUS_OF_COLUMN |= {"description": scanrefer.CORPUS}
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_TITLE_LINES = 20
_NO = ("false", "0", "0.0", "no")


def read_table(path: Path) -> tuple[list[Caption], set[str]]:
    """The sentences, and the scans that the column `is_train` holds out."""
    with reading(path, "a table of sentences in UTF-8", csv.Error):
        header, rows = _rows(path.read_text("utf-8-sig"))
        column = {
            role: next((header.index(name) for name in names if name in header), None)
            for role, names in {**_COLUMNS, "corpus": ("dataset",), "train": ("is_train",)}.items()
        }
        corpus = scanrefer.corpus_by_name(path) or next(
            (corpus for name, corpus in _CORPUS_OF_COLUMN.items() if name in header), None
        )
        captions, held_out = [], set()
        for line, row in rows:
            cells = {
                role: "" if k is None or k >= len(row) else row[k].strip()
                for role, k in column.items()
            }
            try:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise ValueError("it has more cells than the header. Is a sentence unquoted?")
                captions.append(_caption(cells, corpus))
            except ValueError as error:
                raise PvcapError(f"{path}: line {line}: {error}") from error
            if cells["train"].lower() in _NO:
                held_out.add(cells["scene"])
        if not captions:
            raise ValueError("it has a header and no rows")
    return captions, held_out


def _rows(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header is the first line that, cut at commas, semicolons or tabs, names our columns."""
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for row in islice(reader, _TITLE_LINES):
            header = ["_".join(cell.lower().split()) for cell in row]
            if all(set(_COLUMNS[role]) & set(header) for role in ("scene", "object", "text")):
                return header, (
                    (reader.line_num, cells)
                    for cells in reader
                    if "".join(cells).strip() and cells != row
                )
    raise ValueError("no line names the columns scan_id, target_id and utterance")


def _caption(cells: dict[str, str], corpus: str | None) -> Caption:
    if not cells["scene"] or not cells["text"]:
        raise ValueError("it lacks its scan or its sentence")
    named = re.search("[ns]r3d|scanrefer", cells["corpus"].lower())
    if not named and corpus is None:
        raise ValueError("nothing says whether it is of Nr3D or Sr3D. Put that in the file's name.")
    if cells["tokens"] and not (cells["tokens"][0] == "[" and cells["tokens"][-1] == "]"):
        raise ValueError("its tokens are not a list such as ['a', 'chair']")
    words = (
        " ".join(a or b for a, b in _QUOTED.findall(cells["tokens"])).replace("\\'", "'").split()
    )
    caption = Caption(
        cells["scene"],
        scanrefer.whole_number(cells["object"], "its object's id"),
        named[0] if named else str(corpus),
        re.sub(r"\.0+$", "", cells["annotation"]),
        " ".join(cells["text"].split()),
        tuple(map(sys.intern, words or tokenize(cells["text"]))),
        names_class=cells["names_class"].lower() not in _NO,
        label=cells["name"],
    )
    return scanrefer.with_training_tokens(caption)
