"""A user's list of label names."""

import re
from pathlib import Path

from pvcap.errors import PvcapError, reading
from pvcap.labels import LABEL_SETS, LabelSet

NAMES = ("classes.txt", "class_names.txt")

_SEPARATOR = r"""["']?\s*[\s,;:=]\s*["']?"""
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
    """Lines of an id and a name; or names alone, which count from 0."""
    with reading(path, "a list of classes in UTF-8"):
        lines = [line.strip(" \t,;\"'\xa0") for line in path.read_text("utf-8-sig").splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
        matches = [_NUMBERED.fullmatch(line) for line in lines]
        if not lines:
            raise ValueError("it is empty")
        if not any(matches):
            if numbered := [line for line in lines if re.search(r"[\t,;:=]\s*\d+$", line)]:
                raise ValueError(f"write the id before the name, not '{numbered[0]}'")
            return dict(enumerate(lines))
        names: dict[int, str] = {}
        for line, match in zip(lines, matches, strict=True):
            if match is None and names:  # what comes before the first id is a heading
                raise ValueError(f"'{line}' has no id, and the lines before it have")
            if match and names.setdefault(int(match["id"]), match["name"]) != match["name"]:
                raise ValueError(f"the id {match['id']} has two names")
        return {id_: name for id_, name in names.items() if id_ >= 0}


def classes_file(labels: LabelSet) -> bytes:
    return "".join(f"{id_} {name}\n" for id_, name in enumerate(labels.labels) if name).encode()
