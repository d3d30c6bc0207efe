"""Finding the scans, their label set, split lists and caption files in a dataset's folder."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from pvcap import labels
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.captions.files import gather
from pvcap.io.datasets import (
    arrays,
    boxes,
    classes,
    labelled_ply,
    mmdet3d,
    multiview,
    pointcept,
    scannet,
    splits,
)
from pvcap.io.datasets.reader import SCANNET_NAME, ScanFiles
from pvcap.io.scans.hints import Hints
from pvcap.label_names import NYU40
from pvcap.labels import LabelSet
from pvcap.scene import Caption

GENERATED = "GENERATED.txt"
"""Marks a folder of simulated rooms."""
GENERATED_NOTE = "These rooms and sentences are generated. They are not ScanNet or ScanRefer."
"""Marks a database of them."""

_EXPORTED = re.compile(r"frame\d{6}")
# ScanNet's extracted video frames: millions of files, and none that we read.
_FRAME_FOLDERS = {"color", "depth", "pose", "label", "label-filt", "instance", "instance-filt"}
_FRAME_FOLDERS |= {"posed_images"}


@dataclass(frozen=True)
class Named:
    """What a user names. Each replaces what would be found in the folder."""

    captions: Sequence[Path] = ()
    label_map: Path | None = None
    label_set: LabelSet | None = None
    multiview: Path | bool = True
    """True to look for it, and False to go without."""
    hints: Hints = field(default_factory=Hints)
    """For PLY files."""
    has_val: bool = False
    """Whether they name the validation scans, so that no custom need."""


@dataclass(frozen=True)
class Folder:
    scans: list[ScanFiles]
    """Sorted by name. Some may lack files."""
    label_set: LabelSet
    captions: list[Caption]
    splits: dict[str, str]
    """The split of each scan that a list, or else its folder or a caption file, assigns."""
    train_listed: bool
    """Whether a list names the training scans."""
    notes: list[str]


def survey(root: Path, named: Named | None = None) -> Folder:
    """Everything under `root`. No scan is read yet."""
    named = named or Named()
    if root.is_file():
        raise PvcapError(f"{root}: is a file. Name the folder that holds the scans.")
    if not root.is_dir():
        raise PvcapError(f"{root}: no such folder. To try pvcap without data, see `pvcap synth`.")
    files = list(_walk(root.absolute()))
    captions, implied, notes = gather(files, named.captions)
    lists = splits.scannet_lists(files)
    features = _multiview_file(files, named.multiview)
    scans = _scans(root, files, implied | lists, named, features is not None)
    if named.hints != Hints() and not any(isinstance(s, labelled_ply.PlyScan) for s in scans):
        raise PvcapError(
            f"{root}: --up and --units are for PLY files, and its scans are not those."
        )
    if real := [scan for scan in scans if not _EXPORTED.fullmatch(scan.name)]:
        if len(real) < len(scans):
            notes.append(f"Left out {pluralise(len(scans) - len(real), 'exported pseudo frame')}.")
        scans = real
    if features is not None:
        scans = _with_multiview(scans, features)
        notes.append(f"Multiview features are from {features.name}.")

    names = {scan.name for scan in scans}
    if absent := [name for name, split in lists.items() if split != "test" and name not in names]:
        notes.append(
            f"Listed but not here: {pluralise(len(absent), 'scan')} ({first_few(absent, 3)})."
        )
    if any(path.name == GENERATED for path in files):
        notes.append(GENERATED_NOTE)
    own_lists, list_notes = splits.own_lists(files, scans)
    lists = own_lists | lists
    notes += list_notes
    hints = implied, splits.by_folder(scans), {} if named.has_val else splits.by_custom(scans)
    known = {name: split for hint in hints for name, split in hint.items()}
    known |= {name: split for hint in hints for name, split in hint.items() if split != "train"}
    if (label_set := named.label_set) is None and (path := _classes_file(files, scans)):
        label_set = classes.label_set_in(path)
        notes.append(f"The labels' names are from {path.name}.")
    label_set = label_set or _known_label_set(root, scans)
    captions = _with_labels(captions, scans, files, named.label_map)
    return Folder(scans, label_set, captions, known | lists, "train" in lists.values(), notes)


def _with_labels(
    captions: list[Caption], scans: list[ScanFiles], files: list[Path], label_map: Path | None
) -> list[Caption]:
    """A test scan has no objects, so its sentences' raw names stand in, by ScanNet's label map."""
    unlabelled = {scan.name for scan in scans if not scan.labelled}
    label_map = label_map or next((path for path in files if path.name == scannet.LABEL_MAP), None)
    if label_map is None or not any(c.label and c.scene in unlabelled for c in captions):
        return captions
    labels = {name: NYU40[id_] for name, id_ in scannet.read_label_map(label_map).items()}
    return [
        caption._replace(label=labels.get(caption.label.replace("_", " ").lower(), "otherprop"))
        if caption.label and caption.scene in unlabelled
        else caption
        for caption in captions
    ]


def _walk(root: Path) -> Iterator[Path]:
    """Every file, through links too: datasets are often put together from them.

    An empty scan folder stands for the mesh that it lacks.
    """
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=_refuse_folder, followlinks=True):
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            if path.is_symlink() and not path.exists():  # its scans would vanish without a word
                raise PvcapError(f"{path}: is a link to {path.readlink()}, which is not there")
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
        if not names and not subfolders and SCANNET_NAME.fullmatch(name := Path(folder).name):
            names = [name + scannet.MESH]
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _refuse_folder(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise PvcapError(f"{error.filename}: {error.strerror}") from error


def _scans(
    root: Path, files: list[Path], known: dict[str, str], named: Named, subsampled: bool
) -> list[ScanFiles]:
    """A scan in several layouts is read from the first that is whole.

    Raw files have every point, but multiview features belong to the `subsampled` arrays.
    """
    raw, npy = scannet.find(files, known, named.label_map), arrays.find(files, known)
    layouts: list[Sequence[ScanFiles]] = [npy, raw] if subsampled else [raw, npy]
    layouts += [pointcept.find(files, known), mmdet3d.find(files, known)]
    if all(scan.missing() for layout in layouts for scan in layout):
        layouts.append(labelled_ply.find(files, named.hints))
    else:  # beside other scans, PLY files are by-products, unless they are ScanNet's own
        meshes = [path for path in files if path.name.endswith(scannet.LABELLED_MESH)]
        layouts.append(labelled_ply.find(meshes, Hints()))
    if not any(layouts):
        layouts.append(boxes.find(files))
    whole: dict[str, ScanFiles] = {}
    broken: dict[str, ScanFiles] = {}
    for layout in layouts:
        new = [scan for scan in layout if scan.name not in whole]
        _refuse_repeats(new)
        whole |= {scan.name: scan for scan in new if not scan.missing()}
        broken = {scan.name: scan for scan in new} | broken
    scans = broken | whole
    if not scans:
        raise PvcapError(
            f"{root}: holds no scans. pvcap looks for <scan>{scannet.MESH} (raw ScanNet), "
            f"<scan>{arrays.VERTICES} (VoteNet, ScanRefer), <scan>/{pointcept.COORDINATES} "
            "(Pointcept), points/<scan>.bin (mmdetection3d), and PLY files whose vertices have a "
            "property named label. For scoring, <scan>_aligned_bbox.npy alone will do. "
            "It opens no .pth or .pkl file, since those can run code."
        )
    if any(
        isinstance(s, scannet.RawScan) and s.labelled and s.label_map is None
        for s in scans.values()
    ):
        raise PvcapError(
            f"{root}: raw scans need ScanNet's {scannet.LABEL_MAP}. "
            "Put it in this folder, or name it with --label-map."
        )
    return [scans[name] for name in sorted(scans)]


def _refuse_repeats(scans: Sequence[ScanFiles]) -> None:
    first: dict[str, ScanFiles] = {}
    for scan in scans:
        if first.setdefault(scan.name, scan) is not scan:
            raise PvcapError(
                f"{scan.name} is in both {first[scan.name].path.parent} and {scan.path.parent}. "
                "Build from a folder that holds it once."
            )


def _classes_file(files: list[Path], scans: list[ScanFiles]) -> Path | None:
    """ScanNet's own layouts fix their labels, and its arrays do unless the file lies among them."""
    for path in (path for path in files if path.name.lower() in classes.NAMES):
        fixed = (
            isinstance(scan, scannet.RawScan | boxes.BoxScan)
            or (scan.path.name.endswith(arrays.VERTICES) and scan.path.parent != path.parent)
            or any(
                scan.path.parent.glob("segment20*.npy")
                if scan.path.name == pointcept.COORDINATES
                else ()
            )
            for scan in scans
        )
        if not any(fixed):
            return path
    return None


def _known_label_set(root: Path, scans: list[ScanFiles]) -> LabelSet:
    known = {scan.label_set: scan for scan in scans if scan.labelled} or {"scanrefer18": scans[0]}
    if None in known:
        raise PvcapError(
            f"{known[None].path}: nothing says what its labels mean. List their names in "
            f"{root / classes.NAMES[0]}, one to a line, such as '0 wall'. For ScanNet's or S3DIS's "
            "labels, pass --label-set scanrefer18 or s3dis."
        )
    if len(known) > 1:
        first, second, *_ = (scan.path for scan in known.values())
        raise PvcapError(f"{first} and {second} have different labels. Build a database of each.")
    return labels.label_set(str(*known))


def _multiview_file(files: list[Path], named: Path | bool) -> Path | None:
    if isinstance(named, Path):
        return named.absolute()
    found = [path for path in files if named and multiview.NAME.fullmatch(path.name)]
    return max(found, key=lambda path: "maxpool" in path.name, default=None)


def _with_multiview(scans: list[ScanFiles], path: Path) -> list[ScanFiles]:
    present = multiview.scans_in(path)
    if lacking := [scan.name for scan in scans if scan.labelled and scan.name not in present]:
        raise PvcapError(
            f"{path}: has no features for {first_few(lacking)}. To go without, pass --no-multiview."
        )
    return [
        cast(ScanFiles, multiview.WithMultiview(scan, path)) if scan.name in present else scan
        for scan in scans
    ]
