"""Where the exports go, and which files they may replace."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pvcap.errors import PvcapError
from pvcap.io.datasets.prelabel_files import is_unedited
from pvcap.io.results.named_boxes import is_own_boxes
from pvcap.io.results.table import is_own_table

_PER_SCAN_SUFFIXES = (".ply", ".glb")  # the formats in which a file holds one scan
_IS_OWN = {".csv": is_own_table, ".ply": is_unedited, ".glb": is_own_boxes}
_SCANNET_MESH_ENDING = "_vh_clean_2"  # a file so named would be taken for a part of a raw scan


def is_per_scan(output: Path) -> bool:
    """Return whether `output` names a PLY file, a GLB file, or a folder for PLY files."""
    return output.suffix.lower() in ("", *_PER_SCAN_SUFFIXES)


def paths_for_scans(output: Path, scans: Sequence[Path]) -> list[Path]:
    """Return the file that each scan is written to.

    Args:
        output: A folder, which gets `NAME.ply` for each scan. Or a file, such as `boxes.glb`,
            which for several scans stands for `boxes/NAME.glb`.
        scans: The scans' files.

    Raises:
        PvcapError: If a file has the name of that folder.
    """
    suffix = output.suffix.lower()
    if suffix not in _PER_SCAN_SUFFIXES:
        folder = output
        suffix = ".ply"
    elif len(scans) > 1:
        folder = output.with_suffix("")
    else:
        return [output]
    if folder.is_file():
        raise PvcapError(f"{folder}: is a file, where a folder is needed for the scans")
    return [folder / (name + suffix) for name in _distinct_names(scans)]


def check_replaceable(path: Path) -> None:
    """Refuse to write a CSV, PLY or GLB file at `path` if someone's work would be lost.

    Raises:
        PvcapError: If it is a folder, or a file that is not as pvcap wrote it.
    """
    if path.is_dir():
        raise PvcapError(f"{path}: is a folder")
    if path.exists() and path.stat().st_size and not _IS_OWN[path.suffix.lower()](path):
        raise PvcapError(
            f"{path}: is there already, and is not as pvcap wrote it, so it was kept. "
            "Choose another name."
        )


def _distinct_names(scans: Sequence[Path]) -> list[str]:
    """Phone apps give every export one name. Those get their folder's too, and else a number."""
    paths = [scan.resolve() if scan.name in ("", "..") else scan.absolute() for scan in scans]
    names = [path.stem.removesuffix(_SCANNET_MESH_ENDING) for path in paths]
    counts = Counter(name.casefold() for name in names)  # some file systems ignore case
    taken = set()
    distinct_names = []
    for path, name in zip(paths, names, strict=True):
        base = name if counts[name.casefold()] == 1 else f"{path.parent.name}-{name}"
        name = base
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{base}-{number}"
        taken.add(name.casefold())
        distinct_names.append(name)
    return distinct_names
