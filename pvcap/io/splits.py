"""What a dataset's folder says of its splits."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pvcap.errors import PvcapError, reading
from pvcap.io.scan import S3DIS_NAME, ScanFiles

_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_WORDS |= dict.fromkeys(("val", "valid", "validation"), "val")
_SCANNET_LIST = re.compile(r"(?:scannet(?:v2)?|scanrefer_filtered)_(train|val|test)\.txt", re.I)
_OWN_LIST = re.compile(rf"({'|'.join(_WORDS)})(_(list|split|scans|scenes))?\.(txt|lst)", re.I)


def scannet_lists(files: Sequence[Path]) -> dict[str, str]:
    return _once(_entries(files, _SCANNET_LIST))


def own_lists(files: Sequence[Path], scans: Sequence[ScanFiles]) -> dict[str, str]:
    """Such as `val.txt`, whose lines may be paths. Only what names one of `scans` counts."""
    names = {scan.name for scan in scans}
    return _once(
        (name, split, path)
        for entry, split, path in _entries(files, _OWN_LIST)
        for name in names & {Path(entry).name, Path(entry).stem, entry.replace("/", "_")}
    )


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


def _entries(files: Sequence[Path], pattern: re.Pattern[str]) -> Iterator[tuple[str, str, Path]]:
    for path in files:
        if match := pattern.fullmatch(path.name):
            with reading(path, "a list of scan names in UTF-8"):
                names = re.findall(r"[^\s,;\"']+", path.read_text("utf-8-sig"))
            yield from ((name, _WORDS[match[1].lower()], path) for name in names)


def _once(entries: Iterator[tuple[str, str, Path]]) -> dict[str, str]:
    origin: dict[str, tuple[str, Path]] = {}
    for name, split, path in entries:
        if origin.setdefault(name, (split, path))[0] != split:
            raise PvcapError(f"{name} is listed in both {origin[name][1]} and {path}")
    return {name: split for name, (split, _) in origin.items()}
