"""A user's list of label names."""

import csv
import re
import unicodedata
from pathlib import Path

from pvcap.errors import PvcapError, reading
from pvcap.labels import LABEL_SETS, LabelSet

NAMES = ("classes.txt", "class_names.txt")

_SEPARATOR = r"""["']?\s*[\s,;:=]\s*["']?"""
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6,8}[,;\t])")  # but not a colour in the first column
_TITLES = ("id", "index", "label_id", "class_id", "value"), ("name", "class", "label", "category")
_COLOUR_AFTER = re.compile(r"""["']?[\s,;]+["']?(#[0-9a-fA-F]{6,8}|\(?\d+([\s,;]+\d+){2,3}\)?)$""")
_NUMBERED = re.compile(rf"(?P<id>-?\d+)(?:\.0)?{_SEPARATOR}(?P<name>.+)")


def label_set_in(path: Path) -> LabelSet:
    """Ours, if it lists the labels of one of ours, as an export's does."""
    names = _read_names(path)
    for known in LABEL_SETS.values():
        if names == dict(enumerate(known.labels)):
            return known
    with reading(path, "a list of classes", PvcapError):
        return LabelSet.named(names)


def _read_names(path: Path) -> dict[int, str]:
    """Lines of an id and a name; a table with a header; or names alone, which count from 0."""
    with reading(path, "a list of classes in UTF-8"):
        text = unicodedata.normalize("NFC", path.read_text("utf-8-sig"))
        lines = [line.strip(" \t,;\xa0") for line in text.rstrip().splitlines()]
        lines = [line for line in lines if not _COMMENT.match(line)]
        if not any(lines):
            raise ValueError("it is empty")
        rows = _table_rows(list(filter(None, lines)))
        if not rows:
            return _plain_names([line.strip("\"'") for line in lines])
        names: dict[int, str] = {}
        for id_, name in rows:
            if names.setdefault(id_, name) != name:
                raise ValueError(f"the id {id_} has two names")
        return {id_: name for id_, name in names.items() if id_ >= 0}


def _table_rows(lines: list[str]) -> list[tuple[int, str]]:
    """Each line's id and name. Empty if the lines are names alone."""
    for delimiter in ",;\t":
        header, *cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        header = [title.strip().lower() for title in header]
        ids, names = ([header.index(t) for t in titles if t in header] for titles in _TITLES)
        if ids and names:
            return [(int(float(row[ids[0]])), row[names[0]].strip()) for row in cells]
    matches = [_NUMBERED.fullmatch(line.strip("\"'")) for line in lines]
    first = next((k for k, match in enumerate(matches) if match), len(lines))
    # What comes before the first id is a heading. But '3 seater sofa' among names is a name.
    counts_from_zero = matches[0] is not None and int(matches[0]["id"]) == 0
    if sum(map(bool, matches)) <= len(lines) / 2 and not counts_from_zero:
        return []
    if None in matches[first:]:
        raise ValueError(f"'{lines[matches.index(None, first)]}' has no id, and other lines have")
    return [(int(match["id"]), _COLOUR_AFTER.sub("", match["name"])) for match in matches if match]


def _plain_names(lines: list[str]) -> dict[int, str]:
    if numbered := [line for line in lines if re.search(r"[\t,;:=]\s*\d+$", line)]:
        raise ValueError(f"write the id before the name, not '{numbered[0]}'")
    if "" in lines:
        raise ValueError(
            f"line {lines.index('') + 1} is blank, and may or may not stand for a label. "
            "Remove it, or write each name's id before it."
        )
    return dict(enumerate(lines))


def classes_file(labels: LabelSet) -> bytes:
    return "".join(f"{id_} {name}\n" for id_, name in enumerate(labels.labels) if name).encode()
