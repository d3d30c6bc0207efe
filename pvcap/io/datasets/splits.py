"""What a dataset's folder says of its splits."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.datasets.reader import S3DIS_NAME, ScanFiles

_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_WORDS |= dict.fromkeys(("val", "valid", "validation"), "val")
_OFFICIAL_LIST = re.compile(r"scannetv2_(train|val|test)\.txt", re.I)
_OTHER_SCANNET_LIST = re.compile(r"(?:scannet|scanrefer_filtered)_(train|val|test)\.txt", re.I)
_OWN_LIST = re.compile(rf"({'|'.join(_WORDS)})(_(list|split|scans|scenes))?\.(txt|lst)", re.I)
_SEPARATORS = r"[\s,;\"']+"

Entry = tuple[str, str, Path]
"""A scan's name, its split, and the list that says so."""


def scannet_lists(files: Sequence[Path]) -> dict[str, str]:
    """The official lists come first: VoteNet's own `scannet_train.txt` names every scan."""

    def entries(pattern: re.Pattern[str]) -> Iterator[Entry]:
        for line, split, path in _lines(files, pattern):
            yield from ((name, split, path) for name in re.split(_SEPARATORS, line) if name)

    official = _once(entries(_OFFICIAL_LIST))
    return official | _once(e for e in entries(_OTHER_SCANNET_LIST) if e[0] not in official)


def own_lists(
    files: Sequence[Path], scans: Sequence[ScanFiles]
) -> tuple[dict[str, str], list[str]]:
    """The splits from lists such as `val.txt`, and notes on the entries that name no scan."""
    by_spelling = defaultdict(list)
    for scan in scans:
        by_spelling[spelling(scan.name)].append(scan.name)

    def named(entry: str) -> list[str]:
        """An entry may be a path, written on any system."""
        path = Path(entry.strip(" \t,;\"'\xa0").replace("\\", "/"))
        forms = path.name, path.stem, "_".join(path.parts[-2:]), path.parent.name
        for form in forms:
            if names := by_spelling.get(spelling(form)):
                return [form] if form in names else names
        return []

    entries, unmatched = list[Entry](), defaultdict[str, list[str]](list)
    for line, split, path in _lines(files, _OWN_LIST):
        # A line is one name with spaces, or names between commas, or names between spaces.
        for cell in [line] if named(line) else re.split(r"[,;\t]", line):
            words = [cell] if named(cell) else re.split(_SEPARATORS, cell)
            names = [name for word in words for name in named(word)]
            entries += [(name, split, path) for name in names]
            lost = [word for word in words if word and not named(word)]
            unmatched[path.name] += lost if names else [cell.strip()] * bool(lost)
    notes = [
        f"{file} lists what is no scan here: {first_few(lost)}."
        for file, lost in unmatched.items()
        if lost
    ]
    return _once(entries), notes


def spelling(name: str) -> str:
    """The same for names that differ in case, in their accents' encoding, or in `_` for a space."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def by_folder(scans: Sequence[ScanFiles]) -> dict[str, str]:
    """From the innermost folder with one split in its name, below the one that holds every scan."""
    common, splits = os.path.commonpath([scan.path.parent for scan in scans]), {}
    for scan in scans:
        for folder in scan.path.parent.relative_to(common).parts:
            named = {_WORDS.get(word) for word in re.findall("[a-z]+", folder.lower())} - {None}
            if len(named) == 1:
                splits[scan.name] = str(*named)
    return splits


def by_custom(scans: Sequence[ScanFiles]) -> dict[str, str]:
    """S3DIS is validated on area 5."""
    areas = {scan.name: S3DIS_NAME.fullmatch(scan.name) for scan in scans}
    return {name: "val" for name, area in areas.items() if area and area[1] == "5"}


def _lines(files: Sequence[Path], pattern: re.Pattern[str]) -> Iterator[Entry]:
    for path in files:
        if match := pattern.fullmatch(path.name):
            with reading(path, "a list of scan names in UTF-8"):
                lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
            split = _WORDS[match[1].lower()]
            yield from ((line, split, path) for line in lines if not line.startswith("#"))


def _once(entries: Iterable[Entry]) -> dict[str, str]:
    origin: dict[str, tuple[str, Path]] = {}
    for name, split, path in entries:
        if origin.setdefault(name, (split, path))[0] != split:
            raise PvcapError(f"{name} is listed in both {origin[name][1]} and {path}")
    return {name: split for name, (split, _) in origin.items()}
