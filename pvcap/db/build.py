"""From a dataset's folder, or from scenes, to an instance database.

The database stores each scan with every object's points together, so that objects can be pasted
into other rooms. Its notes are lines that tell the user what the build assumed or left out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path

from pvcap import labels
from pvcap.db.database_manifest import make_database_manifest
from pvcap.db.ingest import StoredScan, ingest_scans, store_scan
from pvcap.db.storage import Location, Storage, storage_at
from pvcap.db.store import Store, open_store
from pvcap.db.writer import commit, lock_for_writing
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.captions.files import gather_captions
from pvcap.io.datasets import DatasetReader, ScanContents
from pvcap.io.datasets.classes import read_class_list
from pvcap.io.datasets.folder import DatasetIndex, DatasetOptions, index_dataset
from pvcap.io.datasets.scan_names import is_valid_scan_name, normalise_name
from pvcap.io.from_arrays import checked_scene
from pvcap.io.scans.hints import ScanHints, UnitsOption, UpOption
from pvcap.labels import LabelSet
from pvcap.scene import Scene
from pvcap.vision.choice import pin_settings, read_recipe
from pvcap.vision.recipe import FeatureRecipe, FeatureSettings, PinnedSettings

_MIN_SPACING_METRES = 0.001
_MAX_SPACING_METRES = 0.5


def build_database(
    folder: str | PathLike[str] | Iterable[Scene],
    output: Location,
    *,
    reader: str | DatasetReader | None = None,
    captions: Sequence[str | PathLike[str]] | PathLike[str] = (),
    label_map: str | PathLike[str] | None = None,
    label_set: str | LabelSet | None = None,
    classes: str | PathLike[str] | None = None,
    background: Sequence[str] | None = None,
    multiview: str | PathLike[str] | bool = True,
    features: str | PathLike[str] | FeatureSettings | None = None,
    features_from: str | PathLike[str] | FeatureRecipe | None = None,
    up: UpOption = None,
    units: UnitsOption = None,
    spacing: float | None = None,
    val: Sequence[str] = (),
    hold_out: float = 0.2,
    skip_bad: bool = False,
    notes: Sequence[str] = (),
    workers: int | None = None,
    ray: str | None = None,
) -> Store:
    """Build a database, replacing any at that path atomically. Unchanged scans are not read again.

    Args:
        folder: A dataset's folder, or scenes. With scenes, only `captions`, `val`, `hold_out` and
            `notes` apply.
        output: The database's folder or URL.
        reader: The only dataset reader to use: a name in `pvcap.io.datasets.DATASET_READERS`, a
            path such as `my_package:MyReader`, which is imported, or an instance. By default all
            the built-in readers are tried.
        captions: ScanRefer JSON, or Nr3D or Sr3D CSV files, in place of those in the folder.
        label_map: ScanNet's `scannetv2-labels.combined.tsv`, if it is not in the folder.
        label_set: A label set or its name. By default, the one that fits the scans.
        classes: A file of your own labels, with a line for each, such as `3 chair`.
        background: The names of the bare room's labels, such as `["wall", "floor"]`.
        multiview: An HDF5 file of multiview features. True looks for one in the folder, and False
            goes without.
        features: An image model with which to compute multiview features from the scans' posed
            RGB-D frames: a Hugging Face id, a folder or `default`. Or such a model's settings.
        features_from: In place of `features`, a checkpoint or its recipe, whose features to
            compute. That model can then be evaluated on the database, or trained further.
        up: The up direction of PLY files, as in `read_scan`.
        units: The units of PLY files, as in `read_scan`.
        spacing: Keep one point of each object in each voxel of this side, in metres. 0 keeps every
            point. The default is 0.02 for S3DIS, ScanNet++ and ARKitScenes, and else 0.
        val: The names of all the validation scans. They may have wildcards.
        hold_out: The share of the rooms to validate on, from 0 to 1, if no scan is marked for it.
        skip_bad: Whether to finish without the scans that cannot be read.
        notes: Lines of text to keep in the database's notes.
        workers: The number of processes. By default all cores, if the job gains from them.
        ray: The address of a Ray cluster to run on.

    Returns:
        The database, open.

    Raises:
        PvcapError: If the input is bad or the output cannot be written. An earlier database at
            that path is then as it was.
    """
    if not 0 <= hold_out <= 1:
        raise PvcapError(f"hold_out is a share of the rooms, from 0 to 1, not {hold_out}.")
    if spacing and not _MIN_SPACING_METRES <= spacing <= _MAX_SPACING_METRES:
        raise PvcapError(
            f"spacing is in metres, from {_MIN_SPACING_METRES} to {_MAX_SPACING_METRES}, "
            f"or 0 to keep every point. It cannot be {spacing:g}."
        )
    computes_features = features is not None or features_from is not None
    if sum([features is not None, features_from is not None, not isinstance(multiview, bool)]) > 1:
        raise PvcapError("Pass only one of --features, --features-from and --multiview.")
    if computes_features:
        multiview = False
    caption_files = [captions] if isinstance(captions, str | PathLike) else captions
    options = DatasetOptions(
        caption_files=[Path(path) for path in caption_files],
        label_map=Path(label_map).absolute() if label_map else None,
        label_set=_choose_label_set(label_set, classes),
        multiview=multiview if isinstance(multiview, bool) else Path(multiview),
        hints=ScanHints.parse(up, units),
        spacing=spacing,
        reader=reader,
    )
    val_patterns = [val] if isinstance(val, str) else val
    storage = storage_at(output)

    if isinstance(folder, str | PathLike):
        index = index_dataset(Path(folder), replace(options, names_val_scans=bool(val_patterns)))
        if background is not None:
            index = replace(index, label_set=index.label_set.with_background(background))
        index = _apply_val_patterns(index, [scan.name for scan in index.scans], val_patterns)
        index = _drop_incomplete_scans(index, skip_bad)
    elif (
        options != DatasetOptions(caption_files=options.caption_files)
        or background is not None
        or ray is not None
        or computes_features
    ):
        raise PvcapError(
            "Scenes bring their own label set and extras, and are stored by this process. "
            "With them, only captions, val and hold_out apply."
        )

    if computes_features and isinstance(folder, str | PathLike):
        from pvcap.db.features import find_dataset_photos, store_with_features  # on use: kernels

        index = replace(index, notes=[*notes, *index.notes])
        index, photos = find_dataset_photos(Path(folder), index, skip_bad, workers)
        chosen = _choose_features(features, features_from)
        with lock_for_writing(storage, kind="database"):
            manifest = store_with_features(
                storage,
                index,
                photos,
                chosen,
                hold_out=hold_out,
                skip_bad=skip_bad,
                workers=workers,
                ray=ray,
            )
            commit(storage, manifest)
        return open_store(output)

    with lock_for_writing(storage, kind="database"):
        if isinstance(folder, str | PathLike):
            index, scans = ingest_scans(index, storage, skip_bad, workers, ray)
        else:
            index, scans = _store_scenes(folder, storage, options.caption_files)
            index = _apply_val_patterns(index, [scan.name for scan in scans], val_patterns)
        index = replace(index, notes=[*notes, *index.notes])
        commit(storage, make_database_manifest(storage, index, scans, hold_out))
    return open_store(output)


def _choose_features(
    features: str | PathLike[str] | FeatureSettings | None,
    features_from: str | PathLike[str] | FeatureRecipe | None,
) -> PinnedSettings | FeatureRecipe:
    if isinstance(features_from, FeatureRecipe):
        return features_from
    if features_from is not None:
        return read_recipe(features_from)
    assert features is not None
    return pin_settings(features)


def _choose_label_set(
    label_set: str | LabelSet | None, class_list: str | PathLike[str] | None
) -> LabelSet | None:
    if label_set and class_list:
        raise PvcapError("Name a label set or a file of classes, not both.")
    if class_list:
        return read_class_list(Path(class_list))
    return labels.get_label_set(label_set) if label_set else None


def _apply_val_patterns(
    index: DatasetIndex, scan_names: Sequence[str], patterns: Sequence[str]
) -> DatasetIndex:
    """Make the scans that match `patterns` the whole val split. Other val scans go to test."""
    if not patterns:
        return index
    val_names = set()
    for pattern in patterns:
        matches = [
            name
            for name in scan_names
            if fnmatchcase(normalise_name(name), normalise_name(pattern))
        ]
        if not matches:
            raise PvcapError(
                f"--val {pattern}: matches no scan. They are {first_few(scan_names, limit=3)}."
            )
        val_names.update(matches)
    displaced = [
        name for name in scan_names if index.splits.get(name) == "val" and name not in val_names
    ]
    notes = list(index.notes)
    if displaced:
        notes.append(f"Marked val, but not named by --val, so put in test: {first_few(displaced)}.")
    splits = index.splits | dict.fromkeys(displaced, "test") | dict.fromkeys(val_names, "val")
    return replace(index, splits=splits, notes=notes)


def _drop_incomplete_scans(index: DatasetIndex, skip_bad: bool) -> DatasetIndex:
    """Leave out the scans that lack files.

    Without `skip_bad`, or if no scan would be left, list every missing file in one error instead.
    """
    missing_by_scan = {}
    for scan in index.scans:
        if missing := scan.missing_files():
            missing_by_scan[scan.name] = missing
    complete_scans = [scan for scan in index.scans if scan.name not in missing_by_scan]
    if missing_by_scan and not (skip_bad and complete_scans):
        lines = "".join(f"\n  {path}" for missing in missing_by_scan.values() for path in missing)
        raise PvcapError(
            f"These files are missing, from {pluralise(len(missing_by_scan), 'scan')}:{lines}"
        )
    notes = [
        f"Left out {name}: it lacks {missing[0].name}" for name, missing in missing_by_scan.items()
    ]
    return replace(index, scans=complete_scans, notes=index.notes + notes)


def _store_scenes(
    scenes: Iterable[Scene], storage: Storage, caption_files: Sequence[Path]
) -> tuple[DatasetIndex, list[StoredScan]]:
    """Store scenes one at a time, so that a generator need never hold them all."""
    captions, splits, notes = gather_captions(folder_files=(), chosen_files=caption_files)
    stored: dict[str, StoredScan] = {}
    label_set = None
    for scene in [scenes] if isinstance(scenes, Scene) else scenes:
        scene = checked_scene(scene)
        label_set = label_set or scene.label_set
        if not is_valid_scan_name(scene.name) or scene.name in stored:
            raise PvcapError(
                f"'{scene.name}': each scene needs a name of its own: text that is fit for a file"
            )
        if scene.label_set != label_set:
            raise PvcapError(f"{scene.name}: has another label set than the scenes before it")
        stored[scene.name] = store_scan(ScanContents(scene), storage)
        if scene.split != "train":
            splits[scene.name] = scene.split
    if label_set is None:
        raise PvcapError("There are no scenes to store.")
    index = DatasetIndex(
        scans=[],
        label_set=label_set,
        captions=captions,
        splits=splits,
        has_train_list=False,
        notes=notes,
    )
    return index, list(stored.values())
