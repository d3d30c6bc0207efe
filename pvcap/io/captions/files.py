"""Find caption files, read them whatever their corpus, and infer the scans' splits from them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.captions import multi3drefer, referit, scanrefer
from pvcap.io.limits import MAX_CAPTION_BYTES
from pvcap.scene import Caption

_CAPTION_FILE_NAME = re.compile(
    r"(scanrefer|multi3drefer)(?!.*(organized|vocabulary|weights)).*\.json|[ns]r3d.*\.[ct]sv",
    re.IGNORECASE,
)
_SPLIT_IN_FILE_NAME = re.compile(r"(?:^|[_-])(train|val|test)(?:[_.-])", re.IGNORECASE)
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")


class GatheredCaptions(NamedTuple):
    """The captions of several files, and what those files say about the splits."""

    captions: list[Caption]
    """The captions, without those that repeat another file's."""
    splits: dict[str, str]
    """The split of each scan for which a file implies one, by the scan's name."""
    notes: list[str]
    """Sentences that tell the user which files were read."""


class _CaptionFile(NamedTuple):
    captions: list[Caption]
    splits: dict[str, str]  # the split that the file implies, by the scan's name


def gather_captions(folder_files: Iterable[Path], chosen_files: Sequence[Path]) -> GatheredCaptions:
    """Read the caption files that the user chose, or else those of a dataset folder.

    Args:
        folder_files: Files of any kind. The ones that are named like ScanRefer's, Nr3D's, Sr3D's or
            Multi3DRefer's are caption files, and imply splits even if they are not chosen.
        chosen_files: The caption files to use, under any names. If empty, the folder's are used.

    Raises:
        PvcapError: If a file that is used cannot be read.
    """
    discovered = [path for path in folder_files if _CAPTION_FILE_NAME.fullmatch(path.name)]
    contents = {path: _read_caption_file(path) for path in chosen_files or discovered}
    notes = []
    if contents:
        notes.append(f"Captions are from {first_few([path.name for path in contents])}.")
    captions = _deduplicate(content.captions for content in contents.values())

    for path in set(discovered) - set(contents):  # not chosen, but they still tell what is held out
        with suppress(PvcapError):
            contents[path] = _read_caption_file(path)
    splits: dict[str, str] = {}
    for path in sorted(contents):
        for scan, split in contents[path].splits.items():
            if splits.get(scan, "train") == "train":  # a scan that is held out stays so
                splits[scan] = split
    return GatheredCaptions(captions, splits, notes)


def _read_caption_file(path: Path) -> _CaptionFile:
    suffix = path.suffix.lower()
    with reading(path, "a caption file"):
        if path.stat().st_size > MAX_CAPTION_BYTES:
            raise ValueError("it is over the limit of 1 GiB")
        if suffix in _WORKBOOK_SUFFIXES:
            raise ValueError("it is a workbook. Save it as CSV, in UTF-8.")
    held_out_scans: set[str] = set()
    if suffix in _TABLE_SUFFIXES:
        captions, held_out_scans = referit.read_table(path)
    else:
        captions = scanrefer.read_captions(path)

    splits = {}
    if match := _SPLIT_IN_FILE_NAME.search(path.name):
        split = match[1].lower()
        for caption in captions:  # what Nr3D and Sr3D test on is ScanNet's val split
            is_referit_test = split == "test" and caption.corpus in ("nr3d", "sr3d")
            splits[caption.scene] = "val" if is_referit_test else split
    splits |= dict.fromkeys(sorted(held_out_scans), "val")
    return _CaptionFile(captions, splits)


def _deduplicate(captions_by_file: Iterable[list[Caption]]) -> list[Caption]:
    """Keep one copy of each caption that several files hold.

    Downloads overlap: ScanRefer_filtered.json is train and val together, and so is nr3d.csv.
    """
    unique: dict[object, Caption] = {}
    for captions in captions_by_file:
        occurrences: Counter[object] = Counter()
        for caption in captions:
            key: object
            if caption.corpus in (scanrefer.CORPUS, multi3drefer.CORPUS):
                key = caption._replace(label="")
            else:
                # Copies of Nr3D differ in whether they have annotation ids, and two annotators may
                # write the same words. So the nth such sentence of a file matches another's nth.
                sentence = (caption.scene, caption.object_id, caption.corpus, caption.text)
                occurrences[sentence] += 1
                key = (sentence, occurrences[sentence])
            first_copy = unique.setdefault(key, caption)
            if first_copy is not caption:  # not every copy has these two columns
                unique[key] = first_copy._replace(
                    names_class=first_copy.names_class and caption.names_class,
                    subset=first_copy.subset or caption.subset,
                )
    return list(unique.values())
