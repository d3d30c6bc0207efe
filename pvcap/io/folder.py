"""Finding the scans, label map, split lists and caption files in a dataset's folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pvcap.errors import PvcapError, count, reading, some
from pvcap.io import arrays, scannet
from pvcap.io.scan import ScanFiles
from pvcap.io.scanrefer import read_captions
from pvcap.scene import Caption

GENERATED = "GENERATED.txt"
"""Marks a folder of procedural rooms."""

_RAW = re.compile(
    "(.+?)(" + "|".join(map(re.escape, (scannet.MESH, scannet.SEGMENTS, scannet.AGGREGATION))) + ")"
)
_ARRAYS = re.compile(r"(.+?)(_aligned_vert|_vert|_sem_label|_ins_label)\.npy")
_SCAN_FOLDER = re.compile(r"scene\d{4}_\d\d")
_SPLIT_LIST = re.compile(r"(?:scannet(?:v2)?|scanrefer_filtered)_(train|val|test)\.txt", re.I)
_CAPTIONS = re.compile(r"scanrefer(?!.*(organized|vocabulary|weights)).*\.json", re.I)
_SPLIT_IN_NAME = re.compile(r"(?:^|[_-])(train|val|test)(?:[_.-])", re.I)
# ScanNet's extracted video frames: millions of files, and none that we read.
_FRAME_FOLDERS = {"color", "depth", "pose", "label", "label-filt", "instance", "instance-filt"}


@dataclass(frozen=True)
class Folder:
    scans: list[ScanFiles]
    """Sorted by name."""
    captions: list[Caption]
    splits: dict[str, str]
    """The split of each scan that a list, or else the name of a caption file, assigns."""
    train_listed: bool
    """Whether a list names the training scans."""
    notes: list[str]


def survey(root: Path, captions: Sequence[Path] = (), label_map: Path | None = None) -> Folder:
    """Everything under `root`, checked for missing files. What is named replaces what is found."""
    if root.is_file():
        raise PvcapError(f"{root}: is a file. Name the folder that holds the scans.")
    if not root.is_dir():
        raise PvcapError(f"{root}: no such folder. To try pvcap without data, see `pvcap synth`.")
    files = list(_walk(root))
    found = [path for path in files if _CAPTIONS.fullmatch(path.name)]
    sentences = {path: read_captions(path) for path in captions or found}
    # ScanRefer's download overlaps: ScanRefer_filtered.json is train and val together.
    merged = list(dict.fromkeys(caption for own in sentences.values() for caption in own))
    notes = [f"Captions are from {some([path.name for path in sentences])}."] if sentences else []

    for path in set(found) - set(sentences):  # not wanted, but they still tell what is held out
        with suppress(PvcapError):
            sentences[path] = read_captions(path)
    implied: dict[str, str] = {}
    for path in sorted(sentences):
        if (split := _SPLIT_IN_NAME.search(path.name)) is not None:
            held = {scene: own for scene, own in implied.items() if own != "train"}
            implied |= {caption.scene: split[1].lower() for caption in sentences[path]} | held
    lists = _split_lists(files)
    scans = _scans(root, files, implied | lists, label_map)

    names = {scan.name for scan in scans}
    if absent := [name for name, split in lists.items() if split != "test" and name not in names]:
        notes.append(f"Listed but not here: {count(len(absent), 'scan')} ({some(absent, 3)}).")
    if any(path.name == GENERATED for path in files):
        notes.append("These rooms and sentences are generated. They are not ScanNet or ScanRefer.")
    return Folder(scans, merged, implied | lists, "train" in lists.values(), notes)


def _walk(root: Path) -> Iterator[Path]:
    """Every file, through links too: datasets are often put together from them.

    An empty scan folder stands for the mesh that it lacks.
    """
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not (
                name.startswith((".", "__")) or name.endswith(".zarr") or name in _FRAME_FOLDERS
            )
        )
        if not names and not subfolders and _SCAN_FOLDER.fullmatch(name := Path(folder).name):
            names = [name + scannet.MESH]
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _split_lists(files: list[Path]) -> dict[str, str]:
    origin: dict[str, tuple[str, Path]] = {}
    for path in files:
        if match := _SPLIT_LIST.fullmatch(path.name):
            with reading(path, "a list of scan names in UTF-8"):
                names = re.findall(r"[^\s,;\"']+", path.read_text("utf-8-sig"))
            for name in names:
                split, first = origin.setdefault(name, (match[1].lower(), path))
                if split != match[1].lower():
                    raise PvcapError(f"{name} is listed in both {first} and {path}")
    return {name: split for name, (split, _) in origin.items()}


def _scans(
    root: Path, files: list[Path], splits: dict[str, str], label_map: Path | None
) -> list[ScanFiles]:
    raw: dict[tuple[str, Path], set[str]] = defaultdict(set)
    npy: dict[tuple[str, Path], set[str]] = defaultdict(set)
    for path in files:
        if (match := _RAW.fullmatch(path.name)) and not match[1].endswith("_vh_clean"):
            raw[match[1], path.parent].add(match[2])
        elif match := _ARRAYS.fullmatch(path.name):
            npy[match[1], path.parent].add(f"{match[2]}.npy")
        elif _SCAN_FOLDER.fullmatch(path.parent.name) and path.name == f"{path.parent.name}.txt":
            raw[path.stem, path.parent].add(scannet.INFO)

    def labelled(name: str, suffixes: set[str], label_files: set[str]) -> bool:
        return bool(suffixes & label_files) or splits.get(name, "test") != "test"

    raw_labels = {
        key: labelled(key[0], suffixes, {scannet.SEGMENTS, scannet.AGGREGATION})
        # ScanNet aligns only the scans that it labels.
        or (key[0] not in splits and scannet.RawScan(*key, False).alignment() is not None)
        for key, suffixes in raw.items()
    }
    mapping = _label_map(root, files, label_map) if any(raw_labels.values()) else {}
    found: list[ScanFiles] = [scannet.RawScan(*key, raw_labels[key], mapping) for key in raw]
    _refuse_repeats(found)
    from_arrays: list[ScanFiles] = [
        arrays.ArrayScan(*key, labelled(key[0], suffixes, {arrays.SEMANTIC, arrays.INSTANCE}))
        for key, suffixes in npy.items()
    ]
    # A scan in both layouts is read from the raw files if they are whole: they have every point.
    whole = {scan.name for scan in found if not scan.missing()}
    from_arrays = [scan for scan in from_arrays if scan.name not in whole]
    _refuse_repeats(from_arrays)
    scans = {scan.name: scan for scan in (*found, *from_arrays)}
    if not scans:
        raise PvcapError(
            f"{root}: holds no scans. Raw ScanNet has files named <scan>{scannet.MESH}, "
            f"and VoteNet's and ScanRefer's layouts have <scan>{arrays.VERTICES}."
        )
    if gaps := [missing for scan in scans.values() if (missing := scan.missing())]:
        lines = "".join(f"\n  {path}" for missing in gaps for path in missing)
        raise PvcapError(f"These files are missing, from {count(len(gaps), 'scan')}:{lines}")
    return [scans[name] for name in sorted(scans)]


def _refuse_repeats(scans: list[ScanFiles]) -> None:
    first: dict[str, ScanFiles] = {}
    for scan in scans:
        if first.setdefault(scan.name, scan) is not scan:
            raise PvcapError(
                f"{scan.name} is in both {first[scan.name].path.parent} and {scan.path.parent}. "
                "Build from a folder that holds it once."
            )


def _label_map(root: Path, files: list[Path], named: Path | None) -> dict[str, int]:
    path = named or next((path for path in files if path.name == scannet.LABEL_MAP), None)
    if path is None:
        raise PvcapError(
            f"{root}: raw scans need ScanNet's {scannet.LABEL_MAP}. "
            "Put it in this folder, or name it with --label-map."
        )
    return scannet.read_label_map(path)
