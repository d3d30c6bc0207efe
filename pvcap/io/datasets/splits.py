"""What a dataset's folder says of its splits: in lists, in folder names, or by convention."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.datasets.scan_files import ScanFiles
from pvcap.io.datasets.scan_names import S3DIS_NAME, normalise_name

_SPLIT_OF_WORD = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "val",
    "valid": "val",
    "validation": "val",
}
_OFFICIAL_LIST = re.compile(r"scannetv2_(train|val|test)\.txt", re.I)
_OTHER_SCANNET_LIST = re.compile(r"(?:scannet|scanrefer_filtered)_(train|val|test)\.txt", re.I)
_USER_LIST = re.compile(
    rf"({'|'.join(_SPLIT_OF_WORD)})(_(list|split|scans|scenes))?\.(txt|lst)", re.I
)
_WORD_SEPARATOR = re.compile(r"[\s,;\"']+")
_CELL_SEPARATOR = re.compile(r"[,;\t]")
_S3DIS_VAL_AREA = "5"


class _ListEntry(NamedTuple):
    text: str  # a whole line, or one scan's name
    split: str
    path: Path  # of the list


def read_scannet_lists(files: Sequence[Path]) -> dict[str, str]:
    """Return the split of each scan that one of ScanNet's lists among `files` names.

    The official lists take precedence, since VoteNet's `scannet_train.txt` names every scan.
    """
    official = _index_by_name(_read_names(files, _OFFICIAL_LIST))
    others = _read_names(files, _OTHER_SCANNET_LIST)
    return official | _index_by_name(entry for entry in others if entry.text not in official)


def read_user_lists(
    files: Sequence[Path], scans: Sequence[ScanFiles]
) -> tuple[dict[str, str], list[str]]:
    """Read lists such as `val.txt`, whose entries may be names or paths, loosely spelled.

    Args:
        files: The dataset's files.
        scans: The scans that the entries may refer to.

    Returns:
        The split of each scan that is listed, and notes on the entries that name no scan.
    """
    names_by_normal_form = defaultdict(list)
    for scan in scans:
        names_by_normal_form[normalise_name(scan.name)].append(scan.name)

    def match_scans(text: str) -> list[str]:
        """The scans that `text` refers to. It may be a path, written on any system."""
        path = Path(text.strip(" \t,;\"'\xa0").replace("\\", "/"))
        # The third candidate joins a folder to a name, as in S3DIS's "Area_1/office_1".
        for candidate in (path.name, path.stem, "_".join(path.parts[-2:]), path.parent.name):
            names = names_by_normal_form.get(normalise_name(candidate))
            if names:
                return [candidate] if candidate in names else names
        return []

    entries: list[_ListEntry] = []
    unmatched_by_file: dict[str, list[str]] = defaultdict(list)
    for line in _read_lines(files, _USER_LIST):
        unmatched = unmatched_by_file[line.path.name]
        # A line is one name with spaces, or names between commas, or names between spaces.
        cells = [line.text] if match_scans(line.text) else _CELL_SEPARATOR.split(line.text)
        for cell in cells:
            words = [cell] if match_scans(cell) else _WORD_SEPARATOR.split(cell)
            names = [name for word in words for name in match_scans(word)]
            entries += [line._replace(text=name) for name in names]
            unmatched_words = [word for word in words if word and not match_scans(word)]
            if names:
                unmatched += unmatched_words
            elif unmatched_words:
                unmatched.append(cell.strip())
    notes = [
        f"{file_name} lists what is no scan here: {first_few(unmatched)}."
        for file_name, unmatched in unmatched_by_file.items()
        if unmatched
    ]
    return _index_by_name(entries), notes


def infer_from_folder_names(scans: Sequence[ScanFiles]) -> dict[str, str]:
    """Return the split of each of `scans` that lies in a folder such as `train`.

    Only folders below the one that holds every scan count. Of those whose names mention exactly
    one split, the innermost decides.
    """
    shared_folder = os.path.commonpath([scan.path.parent for scan in scans])
    splits = {}
    for scan in scans:
        for folder_name in scan.path.parent.relative_to(shared_folder).parts:
            words = re.findall("[a-z]+", folder_name.lower())
            named_splits = {_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD}
            if len(named_splits) == 1:
                splits[scan.name] = named_splits.pop()
    return splits


def infer_from_convention(scans: Sequence[ScanFiles]) -> dict[str, str]:
    """Return `val` for each of `scans` that is in area 5 of S3DIS, as is usual."""
    splits = {}
    for scan in scans:
        match = S3DIS_NAME.fullmatch(scan.name)
        if match and match[1] == _S3DIS_VAL_AREA:
            splits[scan.name] = "val"
    return splits


def _read_lines(files: Sequence[Path], list_name: re.Pattern[str]) -> Iterator[_ListEntry]:
    for path in files:
        if match := list_name.fullmatch(path.name):
            with reading(path, "a list of scan names in UTF-8"):
                lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
            split = _SPLIT_OF_WORD[match[1].lower()]
            yield from (_ListEntry(line, split, path) for line in lines if not line.startswith("#"))


def _read_names(files: Sequence[Path], list_name: re.Pattern[str]) -> Iterator[_ListEntry]:
    for line in _read_lines(files, list_name):
        yield from (line._replace(text=name) for name in _WORD_SEPARATOR.split(line.text) if name)


def _index_by_name(entries: Iterable[_ListEntry]) -> dict[str, str]:
    """Each name's split. A name that is listed for two splits is an error."""
    first_entry: dict[str, _ListEntry] = {}
    for entry in entries:
        first = first_entry.setdefault(entry.text, entry)
        if first.split != entry.split:
            raise PvcapError(f"{entry.text} is listed in both {first.path} and {entry.path}")
    return {name: entry.split for name, entry in first_entry.items()}
