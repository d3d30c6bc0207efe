"""Finding the scans, their label set, split lists and caption files in a dataset's folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pvcap import labels
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.captions.files import gather_captions
from pvcap.io.datasets import classes, multiview, scannet, splits
from pvcap.io.datasets.discovery import discover_scans, make_readers
from pvcap.io.datasets.file_listing import list_files
from pvcap.io.datasets.generated import GENERATED_MARKER_FILE, GENERATED_NOTE
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import ScanFiles, WrappedScan
from pvcap.io.datasets.thinning import Thinning
from pvcap.io.scans.hints import ScanHints
from pvcap.label_names import NYU40
from pvcap.labels import LabelSet
from pvcap.scene import Caption

# The name of a pseudo frame: a training scene that pvcap mixed from real scans.
_EXPORTED_FRAME_NAME = re.compile(r"frame\d{6}")


@dataclass(frozen=True)
class DatasetOptions:
    """What a user says of a dataset. Each option replaces what would be found in its folder.

    Attributes:
        caption_files: The caption files to read.
        label_map: ScanNet's table from raw names to NYU40 labels.
        label_set: The scans' label set.
        multiview: The file of multiview features. True looks for one, and False goes without.
        hints: The up direction and the units of PLY files.
        spacing: The side in metres of the voxels to thin the scans by. 0 keeps every point.
        reader: The only reader to try, or its name. By default every built-in one is tried.
        names_val_scans: Whether the user names the validation scans, so that no convention applies.
    """

    caption_files: Sequence[Path] = ()
    label_map: Path | None = None
    label_set: LabelSet | None = None
    multiview: Path | bool = True
    hints: ScanHints = field(default_factory=ScanHints)
    spacing: float | None = None
    reader: str | DatasetReader | None = None
    names_val_scans: bool = False


@dataclass(frozen=True)
class DatasetIndex:
    """All that is known of a dataset before its scans are read.

    Attributes:
        scans: The scans, sorted by name. Some may lack files.
        label_set: Their label set.
        captions: The sentences of the dataset's caption files.
        splits: The split of each scan that a list, or else its folder or a caption file, assigns.
        has_train_list: Whether a list names the training scans.
        notes: What was assumed or left out, for the database's notes.
    """

    scans: list[ScanFiles]
    label_set: LabelSet
    captions: list[Caption]
    splits: dict[str, str]
    has_train_list: bool
    notes: list[str]


def index_dataset(root: Path, options: DatasetOptions | None = None) -> DatasetIndex:
    """Find everything in a dataset's folder, without reading any scan.

    Args:
        root: The folder.
        options: What the user says of the dataset.

    Raises:
        PvcapError: If it holds no scans, or if its labels or splits are unknown or contradictory.
    """
    options = options or DatasetOptions()
    if root.is_file():
        raise PvcapError(f"{root}: is a file. Name the folder that holds the scans.")
    if not root.is_dir():
        raise PvcapError(f"{root}: no such folder. To try pvcap without data, see `pvcap synth`.")
    files = list(list_files(root.absolute()))
    captions, caption_splits, notes = gather_captions(files, options.caption_files)
    scannet_splits = splits.read_scannet_lists(files)
    folder = DatasetFolder(root, files, splits=caption_splits | scannet_splits)
    scans, scan_notes = _find_scans(folder, options)
    notes += scan_notes

    names = {scan.name for scan in scans}
    absent = [
        name for name, split in scannet_splits.items() if split != "test" and name not in names
    ]
    if absent:
        notes.append(
            f"Listed but not here: {pluralise(len(absent), 'scan')} ({first_few(absent, limit=3)})."
        )
    if any(path.name == GENERATED_MARKER_FILE for path in files):
        notes.append(GENERATED_NOTE)
    user_splits, list_notes = splits.read_user_lists(files, scans)
    notes += list_notes
    listed_splits = user_splits | scannet_splits

    label_set = options.label_set
    class_list = _find_class_list(files, scans) if label_set is None else None
    if class_list is not None:
        label_set = classes.read_class_list(class_list)
        notes.append(f"The labels' names are from {class_list.name}.")
    return DatasetIndex(
        scans=scans,
        label_set=label_set or _shared_label_set(root, scans),
        captions=_label_test_captions(captions, scans, files, options.label_map),
        splits=_infer_splits(scans, caption_splits, options) | listed_splits,
        has_train_list="train" in listed_splits.values(),
        notes=notes,
    )


def _find_scans(
    folder: DatasetFolder, options: DatasetOptions
) -> tuple[list[ScanFiles], list[str]]:
    """The scans to read, with any multiview features, and notes on the choice."""
    feature_file = None
    if isinstance(options.multiview, Path):
        feature_file = options.multiview.absolute()
    elif options.multiview:
        feature_file = multiview.find_feature_file(folder.files)

    settings: dict[str, Any] = {}
    if options.label_map is not None:
        settings["label_map"] = options.label_map
    if options.hints != ScanHints():
        settings["hints"] = options.hints
    readers = make_readers(options.reader, settings)
    if feature_file is not None:
        # Raw files have every point, but the features belong to the subsampled arrays.
        readers.sort(key=lambda reader: not reader.matches_multiview)
    scans = discover_scans(folder, readers, has_hints="hints" in settings)

    notes = []
    real_scans = [scan for scan in scans if not _EXPORTED_FRAME_NAME.fullmatch(scan.name)]
    if 0 < len(real_scans) < len(scans):
        num_frames = len(scans) - len(real_scans)
        notes.append(f"Left out {pluralise(num_frames, 'exported pseudo frame')}.")
        scans = real_scans
    if feature_file is not None:
        scans = multiview.attach_features(scans, feature_file)
        notes.append(f"Multiview features are from {feature_file.name}.")
    if options.spacing is not None:
        thinning = Thinning(options.spacing) if options.spacing else None
        scans = [_with_thinning(scan, thinning) for scan in scans]
    thinnings = dict.fromkeys(scan.thinning for scan in scans if scan.thinning)
    notes += [thinning.note for thinning in thinnings]
    return scans, notes


def _with_thinning(scan: ScanFiles, thinning: Thinning | None) -> ScanFiles:
    if isinstance(scan, WrappedScan):
        scan = replace(scan, inner=_with_thinning(scan.inner, thinning))
    return replace(scan, thinning=thinning)


def _infer_splits(
    scans: list[ScanFiles], caption_splits: Mapping[str, str], options: DatasetOptions
) -> dict[str, str]:
    """The splits that no list gives. Later sources win, but none moves a scan into training."""
    sources = [
        caption_splits,
        {scan.name: scan.split for scan in scans if scan.split is not None},
        splits.infer_from_folder_names(scans),
    ]
    if not options.names_val_scans:
        sources.append(splits.infer_from_convention(scans))
    inferred: dict[str, str] = {}
    for source in sources:
        for name, split in source.items():
            if split != "train" or name not in inferred:
                inferred[name] = split
    return inferred


def _label_test_captions(
    captions: list[Caption], scans: list[ScanFiles], files: list[Path], label_map: Path | None
) -> list[Caption]:
    """Turn the `label` of unlabelled scans' captions from a raw object name into an NYU40 name.

    A test scan has no objects, so only its sentences tell the class of what they refer to.
    """
    unlabelled_scans = {scan.name for scan in scans if not scan.labelled}

    def needs_label(caption: Caption) -> bool:
        return bool(caption.label) and caption.scene in unlabelled_scans

    label_map = label_map or scannet.find_label_map(files)
    if label_map is None or not any(map(needs_label, captions)):
        return captions
    nyu40_names = {name: NYU40[label] for name, label in scannet.read_label_map(label_map).items()}
    labelled_captions = []
    for caption in captions:
        if needs_label(caption):
            raw_name = caption.label.replace("_", " ").lower()
            caption = caption._replace(label=nyu40_names.get(raw_name, "otherprop"))
        labelled_captions.append(caption)
    return labelled_captions


def _find_class_list(files: list[Path], scans: list[ScanFiles]) -> Path | None:
    """The first list of classes that every scan accepts. ScanNet's layouts fix their labels."""
    for path in files:
        is_class_list = path.name.lower() in classes.CLASS_LIST_FILES
        if is_class_list and all(scan.accepts_class_list(path) for scan in scans):
            return path
    return None


def _shared_label_set(root: Path, scans: list[ScanFiles]) -> LabelSet:
    """The label set that all the labelled scans are known to use."""
    scan_by_label_set: dict[LabelSet, ScanFiles] = {}
    unknown_scans = [scan for scan in scans if scan.labelled and scan.label_set is None]
    if unknown_scans:
        raise PvcapError(
            f"{unknown_scans[-1].path}: nothing says what its labels mean. List their names in "
            f"{root / classes.CLASS_LIST_FILE}, one to a line, such as '0 wall'. For ScanNet's or "
            "S3DIS's labels, pass --label-set scanrefer18 or s3dis."
        )
    for scan in scans:
        if scan.labelled and scan.label_set is not None:
            scan_by_label_set[labels.get_label_set(scan.label_set)] = scan
    if len(scan_by_label_set) > 1:
        first, second, *_ = scan_by_label_set.values()
        raise PvcapError(
            f"{first.path} and {second.path} have different labels. Build a database of each."
        )
    return next(iter(scan_by_label_set), labels.SCANREFER18)
