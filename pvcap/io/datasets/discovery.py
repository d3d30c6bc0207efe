"""Running the dataset readers over a folder, and choosing one layout for each scan.

A layout is the way in which a dataset arranges its files, and each has its own reader. A scan is
whole if it lacks none of its files.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from pvcap.config import explain
from pvcap.errors import PvcapError
from pvcap.io.datasets.external import wrap_external_scans
from pvcap.io.datasets.reader import DATASET_READERS, DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanFiles


def make_readers(
    choice: str | DatasetReader | None, settings: Mapping[str, Any]
) -> list[DatasetReader]:
    """Make the readers that a build will try, in order of precedence.

    Args:
        choice: A name in `DATASET_READERS`, the `my_package:MyReader` that the user typed, or a
            reader. With None, every reader in the table.
        settings: The build's options. Each reader gets the ones that its config has a field for.
    """
    choices: list[str | DatasetReader] = [*DATASET_READERS] if choice is None else [choice]
    readers = []
    for reader in choices:
        reader = copy.copy(reader) if isinstance(reader, DatasetReader) else _make_reader(reader)
        changes = {name: value for name, value in settings.items() if _has_setting(reader, name)}
        reader.config = reader.config.model_copy(update=changes)
        readers.append(reader)
    return readers


def _make_reader(name: str) -> DatasetReader:
    if not isinstance(name, str):
        raise PvcapError(f"reader is a name or an instance of DatasetReader, not {name!r}.")
    reader_class = DATASET_READERS.lookup(name, may_import=True)
    try:
        return reader_class()
    except ValidationError as error:
        raise PvcapError(
            f"The dataset reader {name} needs settings ({explain(error)}). "
            "Give them defaults, or pass build_database an instance of it."
        ) from error


def _has_setting(reader: DatasetReader, name: str) -> bool:
    return name in reader.config_class.model_fields


def discover_scans(
    folder: DatasetFolder, readers: Sequence[DatasetReader], has_hints: bool = False
) -> list[ScanFiles]:
    """Find the scans in a folder. One in several layouts is read from the first that is whole.

    Args:
        folder: The dataset's files.
        readers: The readers to try, in order of precedence.
        has_hints: Whether the user gave `--up` or `--units`, which some scan must then use.

    Returns:
        The scans, sorted by name. Some may lack files.

    Raises:
        PvcapError: If there are none, or if one layout has a scan twice.
    """
    scans_by_reader = []
    for reader in readers:
        scans = wrap_external_scans(reader, list(reader.find_scans(folder)))
        scans_by_reader.append(scans)
        folder = replace(folder, earlier_scans=[*folder.earlier_scans, *scans])

    whole: dict[str, ScanFiles] = {}
    first_found: dict[str, ScanFiles] = {}
    for scans in scans_by_reader:
        candidates = [scan for scan in scans if scan.name not in whole]
        _refuse_duplicates(candidates)
        for scan in candidates:
            first_found.setdefault(scan.name, scan)
            if not scan.missing_files():
                whole[scan.name] = scan
    chosen = first_found | whole
    if not chosen:
        raise PvcapError(f"{folder.root}: holds no scans. {_describe_layouts(readers)}")

    hints_are_used = False
    for reader, scans in zip(readers, scans_by_reader, strict=True):
        used_scans = [scan for scan in scans if chosen[scan.name] is scan]
        if used_scans:
            reader.check_scans(folder, used_scans)
            hints_are_used |= _has_setting(reader, "hints")
    if has_hints and not hints_are_used:
        raise PvcapError(
            f"{folder.root}: --up and --units are for PLY files, and its scans are not those."
        )
    return [chosen[name] for name in sorted(chosen)]


def _refuse_duplicates(scans: Sequence[ScanFiles]) -> None:
    scan_by_name: dict[str, ScanFiles] = {}
    for scan in scans:
        first = scan_by_name.setdefault(scan.name, scan)
        if first is not scan:
            raise PvcapError(
                f"{scan.name} is in both {first.path.parent} and {scan.path.parent}. "
                "Build from a folder that holds it once."
            )


def _describe_layouts(readers: Sequence[DatasetReader]) -> str:
    """What was looked for, for a user whose folder has none of it."""
    if len(readers) == 1:
        [reader] = readers
        verdict = f"looks for {reader.looks_for}" if reader.looks_for else "found none"
        return f"{type(reader).__name__} {verdict}."
    *layouts, last_layout = [reader.looks_for for reader in readers]
    return (
        f"pvcap looks for {', '.join(layouts)}, and {last_layout}. "
        "It opens no .pth or .pkl file, since those can run code. For another layout, see --reader."
    )
