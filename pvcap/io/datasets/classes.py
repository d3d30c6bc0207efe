"""A user's list of label names, such as `classes.txt`."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pvcap.errors import PvcapError, first_few, reading
from pvcap.labels import LABEL_SETS, LabelSet
from pvcap.runtime.files import write_atomically

CLASS_LIST_FILE = "classes.txt"
"""The name that exports give a list of classes."""
CLASS_LIST_FILES = (CLASS_LIST_FILE, "class_names.txt")
"""The names by which a list of classes is found in a dataset's folder."""

_PRELABEL_MARK = "# The labels of pvcap caption."
_PRELABEL_HEADING = f"{_PRELABEL_MARK} For a class of your own, add a line with a new number.\n"

# The titles that a table's two columns may have, the preferred one first.
_ID_HEADERS = ("id", "index", "label_id", "class_id", "value")
_NAME_HEADERS = ("name", "class", "label", "category")
_SEPARATOR = r"""["']?\s*[\s,;:=]\s*["']?"""  # between an id and its name
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6,8}[,;\t])")  # but not a colour in the first column
# A colour after a name, such as "#ff8800" or "(255, 136, 0)".
_TRAILING_COLOUR = re.compile(
    r"""["']?[\s,;]+["']?(#[0-9a-fA-F]{6,8}|\(?\d+([\s,;]+\d+){2,3}\)?)$"""
)
_NUMBERED_LINE = re.compile(rf"(?P<id>-?\d+)(?:\.0)?{_SEPARATOR}(?P<name>.+)")
_TRAILING_ID = re.compile(r"[\t,;:=]\s*\d+$")


def read_class_list(path: Path) -> LabelSet:
    """Read a list of label names.

    Args:
        path: A text file with lines of an id and a name, a table with a header, or names alone,
            which count from 0.

    Returns:
        A built-in label set if the file lists exactly its labels, as an export's does.
        Otherwise a new one.
    """
    name_by_id = _read_names(path)
    for label_set in LABEL_SETS.values():
        if name_by_id == dict(enumerate(label_set.labels)):
            return label_set
    with reading(path, "a list of classes", PvcapError):
        return LabelSet.named(name_by_id)


def encode_class_list(label_set: LabelSet) -> bytes:
    """Return the contents of a file that lists the labels of `label_set`, with their ids."""
    lines = [f"{label} {name}\n" for label, name in enumerate(label_set.labels) if name]
    return "".join(lines).encode()


def extend_class_list(
    folder: Path, label_set: LabelSet, names: Sequence[str]
) -> tuple[LabelSet, list[int]]:
    """Make sure that a folder of pre-labelled scans has a list of classes with some names.

    A list that is there keeps all its lines, so that the numbers in earlier scans stay right.

    Args:
        folder: The folder.
        label_set: The model's labels, with which a new list starts.
        names: The names of classes of that set, or of labels, such as `floor`.

    Returns:
        The list as it now is, and the label of each of `names`.

    Raises:
        PvcapError: If a list is there that pvcap did not start, and it lacks one of the names.
    """
    path = folder / CLASS_LIST_FILE
    if not path.exists():
        write_atomically(path, _PRELABEL_HEADING.encode() + encode_class_list(label_set))
    listed = read_class_list(path)

    # A class such as `others` is no label itself, but stands for several.
    label_name_of = {
        label_set.classes[category]: name
        for name, category in zip(label_set.labels, label_set.class_of_label, strict=True)
        if category >= 0 and label_set.classes[category] not in label_set.labels
    }
    names = [label_name_of.get(name, name) for name in names]
    missing = [name for name in dict.fromkeys(names) if name not in listed.labels]
    if missing and not is_prelabel_list(path):
        raise PvcapError(
            f"{path}: is not pvcap's, and lacks {first_few(missing)}. Write to another folder."
        )
    if missing:
        lines = [f"{label} {name}\n" for label, name in enumerate(missing, len(listed.labels))]
        write_atomically(path, path.read_bytes().rstrip() + "".join(["\n", *lines]).encode())
        listed = read_class_list(path)
    return listed, [listed.labels.index(name) for name in names]


def is_prelabel_list(path: Path) -> bool:
    """Return whether `path` is a list of classes that `extend_class_list` started."""
    return path.name == CLASS_LIST_FILE and _PRELABEL_MARK.encode() in path.read_bytes()


def _read_names(path: Path) -> dict[int, str]:
    with reading(path, "a list of classes in UTF-8"):
        text = unicodedata.normalize("NFC", path.read_text("utf-8-sig"))
        lines = [line.strip(" \t,;\xa0") for line in text.rstrip().splitlines()]
        lines = [line for line in lines if not _COMMENT.match(line)]
        if not any(lines):
            raise ValueError("it is empty")
        filled_lines = [line for line in lines if line]
        rows = _parse_table(filled_lines)
        if rows is None:
            rows = _parse_numbered_lines(filled_lines)
        if not rows:
            return _parse_plain_names([line.strip("\"'") for line in lines])
        name_by_id: dict[int, str] = {}
        for label, name in rows:
            if name_by_id.setdefault(label, name) != name:
                raise ValueError(f"the id {label} has two names")
        return {label: name for label, name in name_by_id.items() if label >= 0}


def _parse_table(lines: list[str]) -> list[tuple[int, str]] | None:
    """Each row's id and name, or None if the first line is no header that names both columns."""
    for delimiter in ",;\t":
        header, *rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        header = [title.strip().lower() for title in header]
        id_columns = [header.index(title) for title in _ID_HEADERS if title in header]
        name_columns = [header.index(title) for title in _NAME_HEADERS if title in header]
        if id_columns and name_columns:
            return [(int(float(row[id_columns[0]])), row[name_columns[0]].strip()) for row in rows]
    return None


def _parse_numbered_lines(lines: list[str]) -> list[tuple[int, str]]:
    """Each line's id and name. Empty if the lines are names alone."""
    matches = [_NUMBERED_LINE.fullmatch(line.strip("\"'")) for line in lines]
    numbered = [match for match in matches if match]
    # A name such as '3 seater sofa' looks numbered, so most lines must be, or the first must be 0.
    counts_from_zero = matches[0] is not None and int(matches[0]["id"]) == 0
    if len(numbered) <= len(lines) / 2 and not counts_from_zero:
        return []
    first_numbered = matches.index(numbered[0])  # what comes before it is a heading
    if None in matches[first_numbered:]:
        unnumbered_line = lines[matches.index(None, first_numbered)]
        raise ValueError(f"'{unnumbered_line}' has no id, and other lines have")
    return [(int(match["id"]), _TRAILING_COLOUR.sub("", match["name"])) for match in numbered]


def _parse_plain_names(lines: list[str]) -> dict[int, str]:
    for line in lines:
        if _TRAILING_ID.search(line):
            raise ValueError(f"write the id before the name, not '{line}'")
    if "" in lines:
        raise ValueError(
            f"line {lines.index('') + 1} is blank, and may or may not stand for a label. "
            "Remove it, or write each name's id before it."
        )
    return dict(enumerate(lines))
