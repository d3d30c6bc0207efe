"""Finding caption files, reading them whatever their corpus, and what they say of the splits."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.captions import referit, scanrefer
from pvcap.io.limits import MAX_CAPTION_BYTES
from pvcap.scene import Caption

_FOUND = re.compile(
    r"scanrefer(?!.*(organized|vocabulary|weights)).*\.json|[ns]r3d.*\.[ct]sv", re.I
)
_SPLIT_IN_NAME = re.compile(r"(?:^|[_-])(train|val|test)(?:[_.-])", re.I)


def gather(
    files: Iterable[Path], named: Sequence[Path]
) -> tuple[list[Caption], dict[str, str], list[str]]:
    """The sentences of `named`, or else of those found; the splits that any imply; and notes."""
    found = [path for path in files if _FOUND.fullmatch(path.name)]
    read = {path: _read(path) for path in named or found}
    notes = [f"Captions are from {first_few([path.name for path in read])}."] if read else []
    captions = _once(own for own, _ in read.values())
    for path in set(found) - set(read):  # not wanted, but they still tell what is held out
        with suppress(PvcapError):
            read[path] = _read(path)
    splits: dict[str, str] = {}
    for path in sorted(read):
        splits |= read[path][1] | {
            scan: split for scan, split in splits.items() if split != "train"
        }
    return captions, splits, notes


def _read(path: Path) -> tuple[list[Caption], dict[str, str]]:
    with reading(path, "a caption file"):
        if path.stat().st_size > MAX_CAPTION_BYTES:
            raise ValueError("it is over the limit of 1 GiB")
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise ValueError("it is a workbook. Save it as CSV, in UTF-8.")
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        captions, held_out = referit.read_table(path)
    else:
        captions, held_out = scanrefer.read_captions(path), set()
    splits = {}
    if match := _SPLIT_IN_NAME.search(path.name):
        split = match[1].lower()
        for caption in captions:  # what Nr3D and Sr3D test on is ScanNet's val split
            is_val = split == "test" and caption.corpus != scanrefer.CORPUS
            splits[caption.scene] = "val" if is_val else split
    return captions, splits | dict.fromkeys(sorted(held_out), "val")


def _once(files: Iterable[list[Caption]]) -> list[Caption]:
    """Downloads overlap: ScanRefer_filtered.json is train and val together, and so is nr3d.csv.

    Copies of Nr3D differ in whether they have annotation ids, and two of its people may agree.
    """
    kept: dict[object, Caption] = {}
    for captions in files:
        seen = Counter[object]()
        for caption in captions:
            key: object = caption._replace(label="")
            if caption.corpus != scanrefer.CORPUS:
                seen[key := (caption.scene, caption.object_id, caption.corpus, caption.text)] += 1
                key = key, seen[key]
            first = kept.setdefault(key, caption)
            if first.names_class and not caption.names_class:  # not every copy has that column
                kept[key] = first._replace(names_class=False)
    return list(kept.values())
